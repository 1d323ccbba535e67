/* A zone's offsets from UTC, read from a TZif file (RFC 8536). Offsets are in seconds, east. */
#ifndef RELIVE_BASE_TIME_ZONE_H
#define RELIVE_BASE_TIME_ZONE_H

#include "base/allocator.h"
#include "base/bytes.h"

#include <relive/status.h>

/* One allocation, freed with rl_release. */
struct time_zone;

/* NULL if memory runs out. */
struct time_zone *rl_time_zone_fixed(int64_t offset, const struct allocator *allocator);
/* Version 2 or later, without leap seconds; else RELIVE_INVALID. */
relive_status rl_time_zone_decode(struct slice file, const struct allocator *allocator,
                                  struct time_zone **zone, relive_error *error);
/* By its name in the system's database. RELIVE_INVALID if there is none. */
relive_status rl_time_zone_read(const char *name, const struct allocator *allocator,
                                struct time_zone **zone, relive_error *error);

/* The offset for what local clocks show, as seconds since their 1970. In a gap or an overlap, it is
 * the one from before the change. */
int64_t rl_time_zone_offset(const struct time_zone *zone, int64_t local);

#endif
