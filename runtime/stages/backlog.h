/* A stage's queue: requests by age, by key, and by priority within their groups. Its user locks it.
 *
 * A request is ripe once it is to wait no longer for others. A group is due when it has a ripe
 * request or a whole batch. Of the groups that are due, the one with the most urgent request goes
 * first. */
#ifndef RELIVE_RUNTIME_STAGES_BACKLOG_H
#define RELIVE_RUNTIME_STAGES_BACKLOG_H

#include "base/table.h"
#include "runtime/core/envelope.h"
#include "runtime/stages/heap.h"

#include <relive/stage.h>

/* One for each message. The oldest of a set of twins leads the others. */
struct request {
    struct envelope *envelope;
    struct request *next_twin;
    struct group *group;
    struct heap_node by_age;
    bool is_ripe;

    /* A leader's. */
    struct heap_node by_priority;
    struct request *last_twin;
    struct request *next_in_batch;

    bool can_merge;
    uint64_t hash;
    size_t key_size;
    uint8_t key[];
};

struct batch {
    struct request *first; /* NULL if none was due */
    uint32_t failures;     /* of it, so far */
};

struct backlog {
    const struct allocator *allocator;
    uint32_t batch_size;
    uint64_t seed;
    uint64_t arrivals;
    size_t count; /* of messages */
    struct table groups;
    struct table leaders; /* that can still merge */
    struct heap young;
    struct heap ripe;
    struct heap due;
};

struct backlog rl_backlog(const struct host *host, uint32_t batch_size);
/* Once it is empty. */
void rl_backlog_free(struct backlog *backlog);

/* Takes the envelope, unless memory runs out. Envelopes come in the order of their `queued_at`. */
bool rl_backlog_add(struct backlog *backlog, struct envelope *envelope,
                    const relive_traits *traits);

/* When the oldest request that is not ripe was queued; DEADLINE_NEVER if there is none. */
int64_t rl_backlog_young_since(const struct backlog *backlog);
/* Ripens all that was queued at or before this time. */
void rl_backlog_ripen(struct backlog *backlog, int64_t queued_by);

static inline bool rl_backlog_is_due(const struct backlog *backlog)
{
    return backlog->due.first != NULL;
}

/* Up to `limit` leaders of the group that goes first, with their twins. The caller frees each
 * request, or gives the whole batch back. */
struct batch rl_backlog_take(struct backlog *backlog, size_t limit);
/* It becomes a group of its own, which goes before all others. False if memory runs out. */
bool rl_backlog_give_back(struct backlog *backlog, struct batch batch);

/* NULL if it is empty. */
const struct envelope *rl_backlog_oldest(const struct backlog *backlog);
/* It is not empty. A twin takes the place of the one that leaves. */
struct envelope *rl_backlog_take_oldest(struct backlog *backlog);

#endif
