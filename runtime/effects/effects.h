/* The service that hands effects to the host, as the files of this folder see it.
 *
 * Invariants:
 * 1. An effect has at most one attempt in memory, and only that attempt changes its entries.
 * 2. Only the step adds attempts to the table and removes them, and only the step reads the agenda.
 *    So an entry that it has read, and that has no attempt, is as it was read.
 * 3. An attempt whose ending may or may not have been committed is submitted again only after the
 *    agenda of the reopened store has shown that it was not. So there is one result.
 * 4. On a shared store, an attempt stores something only if its key's shard has been held since its
 *    entries were read. Else it is dropped, and the holder makes another. */
#ifndef RELIVE_RUNTIME_EFFECTS_EFFECTS_H
#define RELIVE_RUNTIME_EFFECTS_EFFECTS_H

#include "base/table.h"
#include "journal/cluster.h"
#include "runtime/core/inbox.h"
#include "runtime/durable/durables.h"
#include "runtime/effects/stored.h"

enum attempt_stage {
    ATTEMPT_MARKING, /* its number is on its way to the disk */
    ATTEMPT_READY,   /* for the host */
    ATTEMPT_HELD,    /* by the host */
    ATTEMPT_ENDING,  /* the host has spoken, and that is not known to be on disk yet */
};

enum ending_kind {
    ENDING_RESULT,
    ENDING_FAILURE,
    ENDING_RETRY,
};

struct ending {
    enum ending_kind kind;
    struct payload payload; /* encoded; for a retry, its data is the cause, with a NUL */
    int64_t retry_at;
    void *memory; /* that the payload points into */
};

/* Its stage and link are under the lock. All else is for whoever has moved it to its stage. */
struct attempt {
    struct attempt *next;
    enum attempt_stage stage;
    struct effects *effects;
    uint64_t mark;               /* the cluster's, before its entries were read */
    struct agenda_entry request; /* its value is in `bytes` */
    struct progress progress;    /* and so is its cause */
    struct ending ending;
    struct submission submission;
    struct envelope_queue copies; /* of the result */
    uint8_t bytes[];
};

struct attempt_queue {
    struct attempt *first;
    struct attempt *last; /* means nothing while `first` is NULL */
};

/* How far a lane has been read. */
struct lane_cursor {
    int64_t time;
    struct place place;
    int64_t wanted_at; /* by rl_effects_now; INT64_MAX if nothing is known to lie ahead */
};

struct effects {
    struct durables *durables;
    const struct host *host;
    const struct cluster *cluster; /* NULL unless the store is shared */
    uint32_t max_attempts;
    int64_t skew;
    int64_t wall_at_zero; /* of the monotonic clock, as it was at the opening */
    struct inbox_feeder feeder;

    pthread_mutex_t lock;
    struct task *task; /* NULL until there is a taker, and after a halt */
    relive_inbox *inbox;
    bool is_halted;
    bool has_news; /* a request may have been committed */
    bool has_warned;
    shard_set shards; /* where attempts may begin */
    bool have_shards_changed;
    int64_t given_up_at[SHARD_COUNT]; /* for a shard that is lost: the end of its attempts' grace */
    struct table attempts;
    struct attempt_queue settled; /* their submissions have completed */
    struct attempt_queue ready;

    /* The step's own. */
    struct attempt_queue owed; /* their endings failed */
    shard_set scanned;         /* the shards that the lanes are read for */
    int64_t drop_at;           /* when the next grace ends */
    struct lane_cursor lanes[LANE_COUNT];
    enum effect_lane last_lane;
    size_t request_bytes;
    int64_t resume_at; /* after a failure */
    uint32_t backoff_ms;
};

static inline void rl_attempt_push(struct attempt_queue *queue, struct attempt *attempt)
{
    attempt->next = NULL;
    if (queue->first)
        queue->last->next = attempt;
    else
        queue->first = attempt;
    queue->last = attempt;
}

static inline struct attempt *rl_attempt_pop(struct attempt_queue *queue)
{
    struct attempt *attempt = queue->first;
    if (attempt)
        queue->first = attempt->next;
    return attempt;
}

/* The wall clock of the opening less the stored skew, moved on by the monotonic one, so that a
 * delay ignores a jump. Nodes go by the database's clock, and so need store no skew. */
static inline int64_t rl_effects_now(const struct effects *effects)
{
    int64_t at_zero = effects->cluster
                          ? atomic_load(&effects->cluster->clock_offset_us) - effects->skew
                          : effects->wall_at_zero;
    return at_zero + rl_monotonic_ns(effects->host) / 1000;
}

static inline unsigned rl_attempt_shard(const struct attempt *attempt)
{
    return rl_shard_of_owner(attempt->request.key.owner);
}

/* Whether another node may have had its shard. */
static inline bool rl_attempt_is_stale(const struct attempt *attempt)
{
    return !rl_cluster_has_held_since(attempt->effects->cluster, rl_attempt_shard(attempt),
                                      attempt->mark);
}

/* request.c */
/* RELIVE_INVALID if a request or a result is too large for the store's budget. */
relive_status rl_effect_check_size(const struct durables *durables, const struct payload *payload,
                                   relive_error *error);

/* service.c */
/* From any thread: a request may have been committed. */
void rl_effects_announce(struct effects *effects);
/* Under the lock. NULL if there is none. */
struct attempt *rl_attempt_find(const struct effects *effects, struct digest key);
/* Submits the draft as a system turn. The attempt belongs to the step from then on. */
void rl_attempt_submit(struct attempt *attempt, struct draft *draft, uint64_t failures);
/* The same for one whose turn could not be built. */
void rl_attempt_give_up(struct attempt *attempt);

/* intake.c, for the step */
void rl_intake_rewind(struct effects *effects);
/* An entry with this time was added to the lane. */
void rl_intake_note(struct effects *effects, enum effect_lane lane, int64_t time);
/* Begins attempts, as far as effects are due and there is room. */
relive_status rl_intake_run(struct effects *effects, relive_error *error);
/* When it has more to do, if nothing else happens. */
int64_t rl_intake_deadline(const struct effects *effects);
void rl_attempt_remove(struct attempt *attempt);

/* moves.c */
void rl_effects_gain(struct durables *durables, shard_set shards, shard_set unclean);
void rl_effects_lose(struct durables *durables, shard_set shards);
bool rl_effects_are_quiet(struct durables *durables, shard_set shards);
void rl_effects_hear(struct durables *durables, const struct cluster_news *news);
/* Under the lock: whether it is too late to offer the attempt, or, if the host has it, to end it.
 */
bool rl_attempt_has_moved(const struct attempt *attempt);
/* For the step: takes up the shards that were gained, and drops the attempts that have moved. */
void rl_effects_follow_moves(struct effects *effects);

/* ending.c */
/* For the step. Unless it fails, it takes the attempt, whose ending has failed before. */
relive_status rl_ending_repeat(struct attempt *attempt, relive_error *error);

#endif
