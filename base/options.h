/* A caller's struct that leads with its size, and may be older or newer than ours. A tool header.
 *
 * Such a struct grows only at its end, and never ends in padding. Fields that are added bring none
 * between them either, because an older library would take what lies there for a setting. */
#ifndef RELIVE_BASE_OPTIONS_H
#define RELIVE_BASE_OPTIONS_H

#include "base/tool.h"

#include <relive/status.h>

/* Copies `given` into `ours`, and zeroes the fields that it lacks; all of them if it is NULL.
 * RELIVE_INVALID if its size was never set, or it sets a field that this version does not know. */
RELIVE_TOOL relive_status rl_options_read(void *ours, size_t our_size, const void *given,
                                          const char *type_name, relive_error *error);

/* For one that a call fills in: RELIVE_INVALID if its size was never set. */
relive_status rl_result_check(const void *given, const char *type_name, relive_error *error);
/* After that check. It keeps its size, gets the fields that it has, and zero in those we lack. */
void rl_result_write(void *given, const void *ours, size_t our_size);

#endif
