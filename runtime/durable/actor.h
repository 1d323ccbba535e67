/* A durable actor, as the files of this folder see it. All of it is for its own turns. */
#ifndef RELIVE_RUNTIME_DURABLE_ACTOR_H
#define RELIVE_RUNTIME_DURABLE_ACTOR_H

#include "recovery/replay.h"
#include "runtime/durable/durables.h"

struct durable {
    struct state state; /* none while it is not loaded, or after a failure has spoilt it */
    struct stream *stream;
    uint64_t seq;      /* with the turns that are not on disk yet */
    uint64_t failures; /* the writer's count when the state was loaded */
    uint64_t ticket;   /* of its last submission */
    uint64_t snapshot_seq;
    uint32_t era;  /* the stream's when the state was loaded */
    uint32_t mark; /* the cluster's, the same */
    uint8_t shard; /* 0 unless the store is shared */
    bool has_snapshot_timer;
    bool is_snapshot_wanted;
    bool is_finished;
    bool is_hollow; /* it was finished when it was loaded, so its state is only a fresh one */

    bool wants_place; /* to replay in */
    bool has_place;
    bool only_reads;   /* loaded while the store took no writes, so its stream was not */
    bool needs_writes; /* `recovered` stored something then, and would at each reload */
    bool has_waited_for_store;
    struct replay *replay;
    int64_t replay_began_ns;
    struct cell *cell;
    struct submission barrier; /* that it is parked on */
};

const struct actor_extension *rl_durable_extension(void);

/* load.c */
enum pace rl_durable_load(relive_turn *turn);
void rl_durable_unload(relive_turn *turn);
/* It is settled and unloaded. The next load opens it again. */
void rl_durable_close_stream(struct cell *cell);

/* places.c */
/* False if none is free. */
bool rl_durable_take_place(struct durables *durables, struct durable *durable);
/* Parks the actor until it has a place to replay in. */
void rl_durable_wait_for_place(struct cell *cell);
/* Hands its place, if it has one, to whoever has waited longest. */
void rl_durable_leave_place(struct durables *durables, struct durable *durable);

/* decide.c */
void rl_durable_handle(relive_turn *first);

/* gate.c */
bool rl_durable_is_settled(struct cell *cell);
/* Whether a commit has failed, an erasure has begun, writes have resumed, or its shard has been
 * away, since the state was loaded. */
bool rl_durable_is_stale(const struct cell *cell);
void rl_durable_emit(relive_turn *first);
/* Parks the actor until all that was submitted so far has completed. */
void rl_durable_wait_for_writer(struct cell *cell);

/* snapshots.c: adds a snapshot to the turn's outputs if one is due. */
void rl_durable_consider_snapshot(relive_turn *turn);
bool rl_durable_is_snapshot_due(const struct cell *cell);

#endif
