/* How much a mailbox takes, and what happens past that. All of it needs the cell's lock. */
#ifndef RELIVE_RUNTIME_CORE_OVERFLOW_H
#define RELIVE_RUNTIME_CORE_OVERFLOW_H

#include "runtime/core/class.h"
#include "runtime/core/courier.h"

/* Nanoseconds a message, or 0 if neither it nor its like has been timed yet. */
static inline uint64_t rl_pace_of(const struct cell *cell)
{
    uint64_t pace = rl_cell_pace_ns(cell);
    return pace ? pace
                : atomic_load_explicit(&cell->actor_class->meter->service_ns, memory_order_relaxed);
}

/* Adds a sample, over `count` messages, of how long the mailbox takes to lose one. It needs no
 * lock. */
void rl_cell_note_pace(struct cell *cell, uint64_t sample_ns, uint64_t count);

uint32_t rl_adaptive_bound(const struct cell *cell);

/* In messages, as of now. */
static inline uint32_t rl_mailbox_bound(const struct cell *cell)
{
    const struct mailbox_rules *rules = &cell->actor_class->mailbox;
    return rules->target_wait_ns ? rl_adaptive_bound(cell) : rules->capacity;
}

static inline bool rl_mailbox_fits(const struct cell *cell, const struct envelope *envelope)
{
    return cell->mail_count < rl_mailbox_bound(cell) &&
           cell->mail_bytes + envelope->size <= cell->actor_class->mailbox.max_bytes;
}

/* Whether it has drained far enough for those it holds to go on. */
bool rl_mailbox_has_drained(const struct cell *cell);

/* As rl_mailbox_offer, for an envelope that does not fit. It unlocks the cell. RELIVE_END
 * means that the caller has waited, and is to offer it again. */
relive_status rl_overflow(struct courier *courier, struct cell *cell, struct envelope *envelope,
                          relive_error *error);

/* These two need no lock. The second takes the envelope. */
bool rl_has_expired(const struct actor_class *actor_class, const struct envelope *envelope,
                    int64_t now);
void rl_expire(struct courier *courier, const struct actor_class *actor_class,
               struct envelope *envelope);

#endif
