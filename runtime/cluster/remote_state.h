/* What the parts of runtime/cluster/remote.h share. */
#ifndef RELIVE_RUNTIME_CLUSTER_REMOTE_STATE_H
#define RELIVE_RUNTIME_CLUSTER_REMOTE_STATE_H

#include "journal/exchange.h"
#include "runtime/durable/durables.h"

enum {
    REMOTE_BATCH = 1024,                  /* requests or replies in one call */
    REMOTE_MAX_BYTES = 256 * 1024 * 1024, /* of own errands; and again of those that were taken */
    KEPT_BATCH_BYTES = 1024 * 1024,
    NO_SHARD = SHARD_COUNT,
};

/* A command in the task's care: this node's own, or one that it has taken from the exchange. */
struct errand {
    struct answer_sink sink; /* of one that was taken */
    struct errand *next;
    struct remote *remote;
    struct envelope *envelope;
    const struct durable_kind *kind;
    uint64_t asker;  /* 0 if it is this node's own */
    uint64_t number; /* of its request; 0 until it has one */
    size_t bytes;
    int64_t refused_at; /* when it first found no room, or 0 */
    uint8_t shard;
    uint8_t origin_shard; /* of the durable actor that sent it, until it is posted; or NO_SHARD */
    bool is_patient;      /* it comes from `relive send`, which waits for room and prints replies */
    bool wants_reply;
    bool may_be_posted;
    char name[];
};

struct errands {
    struct errand *first;
    struct errand *last; /* means nothing while `first` is NULL */
};

static inline void rl_errands_append(struct errands *to, struct errands *from)
{
    if (!from->first)
        return;
    if (to->first)
        to->last->next = from->first;
    else
        to->first = from->first;
    to->last = from->last;
    from->first = NULL;
}

static inline void rl_errands_push(struct errands *to, struct errand *errand)
{
    errand->next = NULL;
    rl_errands_append(to, &(struct errands){errand, errand});
}

static inline struct errand *rl_errands_pop(struct errands *from)
{
    struct errand *errand = from->first;
    if (errand)
        from->first = errand->next;
    return errand;
}

/* The task's own account of a shard. */
struct shard_traffic {
    struct errands held; /* own, for an open shard, until those that were posted have been taken */
    size_t unposted;     /* in `to_post` */
    size_t posted;
    size_t in_lanes;
    size_t running;     /* taken, past the lanes, and not yet replied to */
    int64_t running_at; /* when a lane last saw any */
};

struct remote {
    struct switchboard switchboard;
    struct durables *durables;
    const struct host *host;
    struct cluster *cluster;

    _Atomic shard_set clear; /* nothing of this node's is on its way to these; set under the lock */
    /* Shards were gained, and what their actors sent from their last node may still be waiting. */
    atomic_bool has_newcomers;

    pthread_mutex_t lock;
    struct task *task;
    struct errands accepted;
    shard_set accepted_shards;
    struct errands answered;
    size_t own_count; /* own errands, wherever they are */
    size_t own_bytes;
    uint32_t own_for[SHARD_COUNT];
    uint32_t unposted_from[SHARD_COUNT + 1]; /* by `origin_shard` */
    shard_set lost;                          /* since the task last looked */
    shard_set busy;                          /* the task may touch their actors, or owes replies */
    uint64_t gains;
    bool has_requests;
    bool has_replies;
    bool is_halted;
    bool is_retiring;
    bool is_finishing;
    struct latch retired; /* what it took before `is_retiring` is in mailboxes */
    struct latch finished;

    /* The rest is the task's. */
    struct exchange *exchange;
    struct courier courier;
    shard_set served;    /* open, as of this step */
    shard_set caught_up; /* of those, where none of this node's requests is left to be taken */
    bool posts_all;      /* `has_newcomers`, as of this step */
    struct shard_traffic shards[SHARD_COUNT];
    struct errands to_post;
    struct table posted; /* by number, from when they have one */
    uint64_t last_number;
    struct lane *first_lane;
    struct table lanes;      /* by name */
    struct errands to_reply; /* one that is given back has no envelope */
    size_t waiting_bytes;    /* of those that were taken and are in the lanes */
    struct buffer bodies;    /* of one batch */
    struct buffer items;
    int64_t next_take;
    int64_t next_collect;
    int64_t next_try;
    int64_t troubled_since; /* 0 while the database answers */
};

/* ---- remote_out.c: this node's own commands ---- */

relive_status rl_remote_send(struct switchboard *switchboard, struct courier *courier,
                             const char *name, struct envelope *envelope, relive_error *error);
/* Sends each the way that its shard calls for, and with them those that were held. */
void rl_remote_sort(struct remote *remote, struct errands *accepted, bool posts_all);
void rl_remote_queue_post(struct remote *remote, struct errand *errand);
/* One batch each. */
relive_status rl_remote_post(struct remote *remote, relive_error *error);
relive_status rl_remote_collect(struct remote *remote, bool *has_more, relive_error *error);
/* Frees an own errand whose envelope has gone on. */
void rl_remote_retire(struct remote *remote, struct errand *errand);
/* Ends those that may have been posted as RELIVE_UNKNOWN; with `why`, also those that have not. */
void rl_remote_give_up(struct remote *remote, const char *cause, const relive_error *why);

/* ---- remote_in.c: those of other nodes, and the way into mailboxes ---- */

/* RELIVE_CONFLICT also if it has lost track of what it took. */
relive_status rl_remote_take(struct remote *remote, const struct exchange_wish *wish,
                             struct request_page *page, relive_error *error);
/* Offers it to its actor, behind any that wait for room there. */
void rl_remote_deliver(struct remote *remote, struct errand *errand);
void rl_remote_retry_lanes(struct remote *remote);
/* Takes errands of these shards out of the lanes: own ones to be posted, others to be given back.
 */
void rl_remote_evict(struct remote *remote, shard_set shards);
relive_status rl_remote_reply(struct remote *remote, relive_error *error);
void rl_remote_drop_replies(struct remote *remote);

/* ---- remote_wire.c: the bodies ---- */

void rl_command_write(struct buffer *to, const struct errand *errand);

/* It borrows from the body. */
struct remote_command {
    const char *name;
    const char *id;
    const char *correlation;
    uint16_t key_slot;
    bool is_patient;
    bool wants_reply;
    const struct durable_kind *kind;
    struct payload payload;
};

relive_status rl_command_read(const struct durables *durables,
                              const struct exchange_request *request,
                              struct remote_command *command, relive_error *error);

void rl_outcome_write(struct buffer *to, const struct errand *errand);

/* It borrows from the body. */
struct remote_outcome {
    relive_answer answer; /* without its reply */
    bool has_reply;
    struct payload reply;
    struct slice schema; /* of a reply whose type the kind does not list; or empty */
};

/* False if it is malformed. */
bool rl_outcome_read(const struct durable_kind *kind, struct slice body,
                     struct remote_outcome *outcome);

#endif
