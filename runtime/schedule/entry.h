/* Timers and the clocks of their lanes, as entries of the agenda. docs/format.md has the bytes. */
#ifndef RELIVE_RUNTIME_SCHEDULE_ENTRY_H
#define RELIVE_RUNTIME_SCHEDULE_ENTRY_H

#include "journal/agenda.h"
#include "runtime/mail/letter.h"

#define MICROSECONDS_PER_MS ((int64_t)1000)

enum {
    WALL_LANE = 0, /* of absolute timers; it has no clock entry */
    MAX_LANES = 1024,
};

struct agenda_key rl_timer_key(struct slice actor, struct slice key);

/* A timer's `extra`. */
struct timer_terms {
    uint8_t bytes[VARINT_MAX_BYTES + 1];
};

/* `is_delayed` is for a relative timer in WALL_LANE. The result borrows `terms`. */
struct slice rl_timer_terms(struct timer_terms *terms, uint64_t period_ms, bool is_delayed);

relive_status rl_timer_put(struct draft *draft, const struct agenda_key *key, struct due due,
                           const struct letter *letter, relive_error *error);
/* RELIVE_DAMAGED unless the entry is a well-formed timer. */
relive_status rl_timer_parse(const struct agenda_entry *entry, struct letter *letter,
                             relive_error *error);
/* Of a letter that has passed that. */
uint64_t rl_timer_period_ms(const struct letter *letter);
bool rl_timer_is_relative(const struct letter *letter, struct due due);

/* A time in a lane, plus the lane's offset, is a time on the wall clock. */
struct lane_offsets {
    uint32_t lane_count; /* the highest lane that has an entry, plus 1 */
    int64_t of_lane[MAX_LANES];
};

relive_status rl_lane_offset_put(struct draft *draft, uint32_t lane, int64_t offset,
                                 relive_error *error);
/* With RELIVE_DAMAGED it has those that it could read, 0 for the others, and counts every lane. */
relive_status rl_lane_offsets_read(relive_journal *journal, struct lane_offsets *offsets,
                                   relive_error *error);

#endif
