/* An effect as the agenda stores it: two entries, whose owner is the idempotency key.
 *
 *     major 0, progress := varint attempts, then the cause of the last retry and a NUL
 *     major 1, request  := a letter to the actor, whose extra is the u64 time of the request
 *
 * Only the progress has a due and is written again, so an attempt costs the same for any request.
 * The result is a letter whose label is the key, and whose extra is:
 *
 *     u8 1 for a failure or else 0, varint attempts, the request's payload */
#ifndef RELIVE_RUNTIME_EFFECTS_STORED_H
#define RELIVE_RUNTIME_EFFECTS_STORED_H

#include "base/host.h"
#include "journal/agenda.h"
#include "runtime/mail/letter.h"

#include <relive/effect.h>

/* These numbers are stored. */
enum effect_part {
    PART_PROGRESS = 0,
    PART_REQUEST = 1,
};

/* These too. */
enum effect_lane {
    LANE_BEGUN = 0,   /* an attempt was marked, and has not ended */
    LANE_PUT_OFF = 1, /* until the time of its due */
    LANE_NEW = 2,
    LANE_COUNT
};

static inline struct agenda_key rl_effect_entry(struct digest key, enum effect_part part)
{
    return (struct agenda_key){.list = LIST_EFFECTS, .owner = key, .major = part};
}

/* A UUID of version 7: random, so no copy of the store makes it again, but led by the time, so
 * that neighbours in the log are neighbours in the agenda. */
struct digest rl_effect_key_make(const struct host *host, int64_t now);
void rl_effect_key_print(struct digest key, char text[RELIVE_EFFECT_KEY_BYTES]);
/* False unless it is as printed. */
bool rl_effect_key_parse(struct digest *key, const char *text);

struct progress {
    uint32_t attempts;
    const char *cause; /* borrowed */
    struct due due;
};

relive_status rl_effect_put_progress(struct draft *draft, struct digest key,
                                     const struct progress *progress, relive_error *error);
/* RELIVE_DAMAGED if it is malformed; so too below. */
relive_status rl_effect_read_progress(struct progress *progress, const struct agenda_entry *entry,
                                      relive_error *error);

/* How far the wall clock was ahead of the one that the dues are on, at the latest retry. It is in
 * LIST_CLOCKS, and reads as 0 if it is absent or damaged. */
relive_status rl_effect_put_skew(struct draft *draft, int64_t skew, relive_error *error);
relive_status rl_effect_read_skew(relive_journal *journal, int64_t *skew, relive_error *error);

struct request {
    const char *actor;
    const char *correlation; /* or NULL */
    int64_t time;
    struct payload payload;
};

relive_status rl_effect_put_request(struct draft *draft, struct digest key,
                                    const struct request *request, relive_error *error);
/* It borrows from the entry's value. */
relive_status rl_effect_read_request(struct request *request, const struct agenda_entry *entry,
                                     relive_error *error);

/* What the host is shown. It must not move, and borrows from the entry, the progress and the arena.
 */
struct shown_effect {
    relive_effect effect;
    relive_message message;
};

relive_status rl_effect_show(struct shown_effect *shown, const struct agenda_entry *request_entry,
                             const struct progress *progress, struct arena *arena,
                             relive_error *error);

struct result_extra {
    bool has_failed;
    uint32_t attempts;
    relive_message request; /* ready for rl_message_lend */
};

void rl_effect_write_extra(struct buffer *to, bool has_failed, uint32_t attempts,
                           const struct payload *request);
/* False if it is malformed. */
bool rl_effect_parse_extra(struct result_extra *extra, struct slice stored);

#endif
