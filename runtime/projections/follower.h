/* One running projection: a task that reads the feed, hands batches over and saves its offset.
 *
 * Invariants:
 * 1. While its task runs, nobody else changes its stored offset.
 * 2. It has at most one commit in flight, and does nothing meanwhile.
 * 3. Its actors' messages and the offset past them are one turn. If that fails, all that it knows
 *    is read from the store again, so it does not matter whether the turn is there.
 * 4. Only actors' turns move its offset, so the commits of offsets do not cause more of them.
 * 5. An offset that says `must_clear` does not move.
 * 6. On a shared store it works only within a tenure of its name's shard, and stands by otherwise.
 */
#ifndef RELIVE_RUNTIME_PROJECTIONS_FOLLOWER_H
#define RELIVE_RUNTIME_PROJECTIONS_FOLLOWER_H

#include "journal/tenure.h"
#include "journal/writer.h"
#include "recovery/offsets.h"
#include "runtime/projections/batch.h"
#include "runtime/projections/window.h"

/* A thread in relive_await_projection. Whoever answers it takes it off the list.
 * RELIVE_OWNED says that the projection is another node's. */
struct progress_waiter {
    struct progress_waiter *next;
    struct follower *follower; /* NULL once it is answered */
    uint64_t position;
    relive_error answer;
    struct latch done;
};

/* What the task shows to other threads. */
struct progress {
    relive_projection_info info; /* without its name, lag and error's text */
    char last_error[RELIVE_ERROR_BYTES];
    uint64_t handled;         /* as `info.position`, but also past turns without events */
    uint64_t awaitable_below; /* all positions below this are handled, and that is on disk */
};

struct follower {
    struct follower *next;
    struct durables *durables;
    struct plan plan;

    /* Under this lock, which all followers of a system share. */
    pthread_mutex_t *lock;
    struct task *task; /* NULL while it is paused */
    struct progress_waiter *waiters;
    struct progress shown;
    bool has_completed; /* the commit in flight */

    /* The writer's, while a commit is in flight. */
    struct submission submission;
    struct envelope_queue copies;
    relive_error commit_failure;

    /* The rest is the task's own. */
    struct log_watch watch;
    struct tenure tenure; /* without shards unless the store is shared */
    bool is_parting;      /* it has tried to save its offset for the next holder */
    int64_t show_at;      /* while it stands by */
    bool is_loaded;
    struct offset offset; /* as it is to be saved next */
    char error_text[RELIVE_ERROR_BYTES];
    uint64_t log_end;      /* no event lies between the offset and this */
    relive_cursor *cursor; /* at the offset, or NULL */
    struct event_batch batch;
    struct window window;
    int64_t sweep_at; /* a full window is not searched again before this */

    struct draft draft;
    uint64_t failure_count; /* the writer's, when the step began */
    bool is_committing;
    size_t letters_committing;
    int64_t save_at; /* DEADLINE_NEVER while the store has all that `offset` says */

    relive_status trouble; /* RELIVE_OK, or why it waits for `retry_at` */
    int64_t retry_at;      /* 0 if it does not */
    uint32_t backoff_ms;
    uint64_t events;
    uint64_t failures;
};

/* It is paused, and does not touch the store. */
relive_status rl_follower_create(struct durables *durables, pthread_mutex_t *lock,
                                 const relive_projection *given, struct follower **follower,
                                 relive_error *error);
/* For one that is paused, and has no waiters. Takes NULL. */
void rl_follower_free(struct follower *follower);

/* The next three are for one thread at a time. This one starts the task, which has yet to run. */
relive_status rl_follower_prepare(struct follower *follower, relive_error *error);
/* Lets a prepared one run, from what the store says. */
void rl_follower_resume(struct follower *follower);
/* Waits for its step and its commit, and saves its offset. It is paused whatever this returns. */
relive_status rl_follower_pause(struct follower *follower, relive_error *error);

/* Whether trying again is unlikely to help. It is tried all the same: damage can be mended. */
static inline bool rl_is_stall(relive_status status)
{
    return status == RELIVE_DAMAGED || status == RELIVE_CONFLICT || status == RELIVE_INCOMPATIBLE ||
           status == RELIVE_INVALID;
}

/* For its step. Shows other threads how far it is, and answers waiters. Returns whether one of
 * those left waits only for the offset to be saved. */
bool rl_follower_publish(struct follower *follower);
/* With the lock held: answers all its waiters with a failure. */
void rl_follower_dismiss(struct follower *follower, relive_status status, const char *why);

#endif
