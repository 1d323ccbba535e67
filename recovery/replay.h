/* Bringing one actor's state back, in steps, so that a long history holds no thread for long. */
#ifndef RELIVE_RECOVERY_REPLAY_H
#define RELIVE_RECOVERY_REPLAY_H

#include "recovery/state.h"

#include <relive/recovery.h>

struct replay;

struct replay_result {
    struct state state; /* the caller's, to free */
    uint64_t seq;
    uint64_t snapshot_seq; /* the snapshot that it started from, or 0 */
    uint64_t events;       /* applied */
    uint64_t highest_seq;  /* the actor's, whatever bound the replay had */
};

/* Does no I/O. It borrows the model and the name, which a NUL follows. `options` may be NULL. An
 * actor without events comes back as a fresh state at number 0. */
relive_status rl_replay_begin(relive_journal *journal, const struct model *model, struct slice name,
                              const relive_replay_options *options, struct replay **replay,
                              relive_error *error);

/* Applies a bounded number of events. RELIVE_OK: call again. RELIVE_END: `result` is filled in.
 * Else a refusal, as from relive_replay, that names the actor and the event; but RELIVE_FAILED if
 * the kind's own `init` or `apply` failed. */
relive_status rl_replay_step(struct replay *replay, struct replay_result *result,
                             relive_error *error);

/* Whether a refusal is only that the actor is finished and gone, which is nothing wrong. */
bool rl_replay_found_gone(relive_journal *journal, const char *actor, relive_status refusal);

/* At any point. Takes NULL. */
void rl_replay_free(struct replay *replay);

/* All the steps at once; RELIVE_OK when they are done. Here and in rl_replay_begin a NULL model
 * reads the same bytes, but makes no state and gives no warning. */
relive_status rl_replay_whole(relive_journal *journal, const struct model *model, struct slice name,
                              const relive_replay_options *options, struct replay_result *result,
                              relive_error *error);

#endif
