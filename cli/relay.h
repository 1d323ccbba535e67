/* `send` through the store's live owner. */
#ifndef RELIVE_CLI_RELAY_H
#define RELIVE_CLI_RELAY_H

#include "cli/commands.h"
#include "cli/remote.h"

/* Reports its failures. False if the owner shut down with commands still to send: it has answered
 * all that it took, so another may have the rest. `can_own` says that there is a plug-in. */
bool relay_commands(struct commands *commands, struct remote *remote, bool can_own);

#endif
