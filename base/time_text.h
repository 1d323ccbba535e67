/* Times as text. They are microseconds since 1970 UTC. A tool header. */
#ifndef RELIVE_BASE_TIME_TEXT_H
#define RELIVE_BASE_TIME_TEXT_H

#include "base/buffer.h"

#include <relive/status.h>

/* Such as 2011-10-11T11:45:40.276000Z. */
RELIVE_TOOL void rl_time_write(struct buffer *to, int64_t time);

/* Rules for times that come without an offset. */
struct time_zone;

/* "UTC", an offset such as "+02:00", or a name from the system's zone database. It touches neither
 * the environment nor the C library's zone. The zone is freed with rl_release. */
RELIVE_TOOL relive_status rl_time_zone_load(const char *name, const struct allocator *allocator,
                                            struct time_zone **zone, relive_error *error);

/* ISO 8601: a date, then optionally T or a space and a time, a fraction, and Z or an offset.
 * Without an offset it is in `zone`, or in UTC if that is NULL. */
RELIVE_TOOL relive_status rl_time_parse(struct slice text, const struct time_zone *zone,
                                        int64_t *time, relive_error *error);

#endif
