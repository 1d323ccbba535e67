/* Reading a caller's struct that leads with its size, and may be older or newer than ours. */
#ifndef RELIVE_BASE_OPTIONS_H
#define RELIVE_BASE_OPTIONS_H

#include <relive/status.h>

/* Copies `given` into `ours`, and zeroes the fields that it lacks; all of them if it is NULL.
 * RELIVE_INVALID if its size was never set, or it sets a field that this version does not know. */
relive_status rl_options_read(void *ours, size_t our_size, const void *given, const char *type_name,
                              relive_error *error);

#endif
