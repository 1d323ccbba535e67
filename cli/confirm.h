/* Asking before a verb deletes. */
#ifndef RELIVE_CLI_CONFIRM_H
#define RELIVE_CLI_CONFIRM_H

#include <stdbool.h>
#include <stdint.h>

/* False off a terminal, after saying that `what`, such as "trim deletes events", needs --yes. */
bool confirm_is_possible(const char *what);
/* Asks, as in "Drop 3 snapshots?". False, after saying so, unless the answer is yes. */
bool confirm(const char *verb, uint64_t count, const char *noun);

#endif
