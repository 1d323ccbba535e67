/* Durable timers: messages that a durable actor sends to its later self. Room: runtime.
 *
 * A timer commits with the turn that sets it, and waits in the store. It wakes its actor, and comes
 * through `decide` as a durable message does (see <relive/mail.h>): it takes effect exactly once,
 * even a rejection consumes it, and it is parked if its handler keeps failing. Overdue timers fire
 * in the order of their times. One that was cancelled or replaced never arrives.
 *
 * On the nodes of a PostgreSQL store, the database's clock stands for both clocks named below. */
#ifndef RELIVE_SCHEDULE_H
#define RELIVE_SCHEDULE_H

#include <relive/turn.h>

RELIVE_BEGIN_DECLARATIONS

/* The longest delay or period: 1,000 years. */
#define RELIVE_MAX_DELAY_MS ((uint64_t)1000 * 366 * 24 * 3600 * 1000)

/* These three are for a durable actor's `decide` or `then`. A turn that rejects or fails changes no
 * timer, and a call that cannot record its wish fails the turn. A key is UTF-8 of 1 to
 * RELIVE_MAX_NAME_BYTES bytes; a timer replaces the actor's durable timer with the same key. With a
 * period other than 0 it fires again at each whole period after its first time, and periods that
 * were missed fire once. */

/* The delay runs on the monotonic clock while the system is open, and on the wall clock while it is
 * not. */
RELIVE_API relive_status relive_schedule_in(relive_turn *turn, const char *key,
                                            const ProtobufCMessage *message, uint64_t delay_ms,
                                            uint64_t period_ms);
/* Fires when the wall clock has reached `time`: microseconds since 1970 UTC, as relive_now gives,
 * in the years 1 to 9999. */
RELIVE_API relive_status relive_schedule_at(relive_turn *turn, const char *key,
                                            const ProtobufCMessage *message, int64_t time,
                                            uint64_t period_ms);
/* A key that has no timer is no error. */
RELIVE_API relive_status relive_unschedule(relive_turn *turn, const char *key);

/* The key of the durable timer whose message the turn handles, lent with the turn; else NULL. */
RELIVE_API const char *relive_turn_timer(const relive_turn *turn);

/* Ends the `hold_timers` of relive_options: the wall clock is right now. Safe from any thread and
 * from callbacks. It does nothing if timers are not held. */
RELIVE_API relive_status relive_trust_clock(relive_system *system, relive_error *error);

/* A durable timer in a listing. */
typedef struct relive_timer {
    const char *actor;
    const char *key;
    int64_t due; /* on the wall clock; for a relative timer, as that clock was last seen to run */
    uint64_t period_ms;
    bool relative; /* it was set with relive_schedule_in */
    const relive_message *message;
    uint64_t position; /* for relive_journal_schema */
} relive_timer;

/* Runs on the caller's thread, outside any transaction. The timer is lent. Any status but RELIVE_OK
 * ends the listing, which then returns it. */
typedef relive_status relive_timer_fn(void *context, const relive_timer *timer);

/* One actor's pending timers, or with NULL everyone's. Each actor's come together, in no other
 * order. It works on a journal opened with RELIVE_READ. If it meets damage it lists what it can,
 * then says so. */
RELIVE_API relive_status relive_list_timers(relive_journal *journal, const char *actor,
                                            relive_timer_fn *each, void *context,
                                            relive_error *error);

RELIVE_END_DECLARATIONS
#endif
