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
 * Without an offset it is in `zone`, or in UTC if that is NULL. Digits past microseconds are
 * dropped, and a leap second is the first of the next minute.
 *
 * A local time that a change of offset skips or repeats takes the offset from before the change. So
 * a repeated time is the first of the two, and a skipped 02:30 is the instant called 03:30. */
RELIVE_TOOL relive_status rl_time_parse(struct slice text, const struct time_zone *zone,
                                        int64_t *time, relive_error *error);

enum {
    NANO_DIGITS = 9
};

/* A point in time as protobuf has it. */
struct instant {
    int64_t seconds; /* since 1970 UTC */
    int32_t nanos;   /* 0 to 999,999,999 */
};

/* As rl_time_parse, but seconds and an offset are needed, and at most nine digits follow the point.
 */
bool rl_instant_parse(struct slice text, struct instant *instant);
/* In UTC, with 0, 3, 6 or 9 digits after the point. */
void rl_instant_write(struct buffer *to, struct instant instant);
/* Only the point and those digits. */
void rl_nanos_write(struct buffer *to, int32_t nanos);
/* What the digits after a point come to; those past the ninth are dropped. */
int32_t rl_nanos_of(struct slice digits);

#endif
