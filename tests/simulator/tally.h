/* What the simulator counts: the checks of each promise, and each feature and fault that it
 * reached. A run in which one of them stays at zero fails. */
#ifndef RELIVE_TESTS_SIMULATOR_TALLY_H
#define RELIVE_TESTS_SIMULATOR_TALLY_H

#include <stdint.h>

#define PROMISES(X)                                                                  \
    X(ON_DISK, "acknowledged means on disk")                                         \
    X(GATED, "nothing leaves an actor before the events behind it are durable")      \
    X(ATOMIC, "a turn is atomic")                                                    \
    X(REPLAY, "state equals replay")                                                 \
    X(NUMBERS, "numbers are never reused")                                           \
    X(RIGHT_OR_REFUSED, "right, or a named refusal")                                 \
    X(NOT_DROPPED, "nothing is dropped silently")                                    \
    X(NOT_DELETED, "nothing still needed is deleted")                                \
    X(BOUNDED, "everything is bounded")                                              \
    X(GUEST, "the library is a good guest")                                          \
    X(ONCE, "commands, messages, timers and results take effect once, and in order") \
    X(ON_TIME, "no timer fires early, or after it was cancelled")                    \
    X(FINISHES, "all work finishes once the faults stop")

/* clang-format off */
#define SIGHTS(X) \
    X(steps) X(commits) X(events) X(long_turns) X(batches) \
    X(plain_turns) X(named_turns) X(child_turns) \
    X(sends) X(blocking_asks) X(tells) X(asks_answered) X(rejections) X(duplicates) \
    X(posts_taken) X(posts_returned) X(parked) X(retried) X(discarded) \
    X(timers_fired) X(timers_repeated) X(timers_cancelled) X(memory_timers_fired) \
    X(effects_ended) X(effects_repeated) \
    X(events_viewed) X(events_viewed_again) X(events_projected) X(projections_stopped) \
    X(sleeps) X(snapshots) X(snapshots_loaded) X(trims) X(trims_held_back) X(compactions) X(erasures) \
    X(overloaded) X(dead_letters) X(full_mailboxes) X(all_awake) X(full_commits) X(stops) X(stops_refused) \
    X(failed_handlers) X(failed_applies) X(failed_thens) X(failed_starts) X(failed_views) \
    X(resumes) X(restarts) X(supervisor_stops) X(escalations) X(terminations) \
    X(refused_commits) X(unknown_lost) X(unknown_kept) X(slow_commits) X(failed_reopens) \
    X(failed_snapshots) X(failed_reads) X(slow_reads) X(slow_handlers) X(stalled_tasks) X(preemptions) \
    X(not_stored_answers) X(unknown_answers) X(failed_opens) \
    X(crashes) X(crashes_in_commits) X(shutdowns) X(jumps_forward) X(jumps_back) \
    X(damaged_records) X(damaged_snapshots) X(refused_damaged) X(refused_incompatible)
/* clang-format on */

enum promise {
#define X(name, text) name,
    PROMISES(X)
#undef X
    PROMISE_COUNT
};

enum sight {
#define X(name) SAW_##name,
    SIGHTS(X)
#undef X
    SIGHT_COUNT
};

struct tally {
    uint64_t checks[PROMISE_COUNT];
    uint64_t sights[SIGHT_COUNT];
};

extern const char *const promise_names[PROMISE_COUNT];
extern const char *const sight_names[SIGHT_COUNT];

#endif
