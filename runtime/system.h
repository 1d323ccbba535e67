/* Opening a system on any host and storage, for tests. */
#ifndef RELIVE_RUNTIME_SYSTEM_H
#define RELIVE_RUNTIME_SYSTEM_H

#include "journal/backend.h"

#include <relive/system.h>

/* As relive_open. A back end that is not NULL takes the place of the options' store; the call takes
 * it, whatever it returns. */
relive_status rl_system_open_on(const struct host *given_host, struct backend *backend,
                                const relive_options *given, relive_system **opened,
                                relive_error *error);

#endif
