/* `relive recover` with --salvage or --accept-loss. */
#ifndef RELIVE_CLI_SALVAGE_H
#define RELIVE_CLI_SALVAGE_H

#include "cli/verb.h"

void salvage_run(const struct invocation *call);
void salvage_accept(const struct invocation *call);

#endif
