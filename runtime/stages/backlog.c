/* A stage's queue. */
#include "runtime/stages/backlog.h"

#include "base/hash.h"
#include "base/host.h"

/* It lives for as long as it has requests. */
struct group {
    struct heap leaders;
    size_t leader_count;
    size_t ripe_count;
    struct heap_node by_urgency;
    bool is_due;
    uint32_t failures; /* not 0 for a batch that was given back, which no name leads to */
    uint64_t hash;
    size_t name_size;
    uint8_t name[];
};

struct backlog rl_backlog(const struct host *host, uint32_t batch_size)
{
    struct backlog backlog = {.allocator = host->allocator,
                              .batch_size = batch_size,
                              .groups = rl_table(host->allocator),
                              .leaders = rl_table(host->allocator)};
    /* Keys may come from outside, and must not be made to collide. */
    rl_random(host, &backlog.seed, sizeof backlog.seed);
    return backlog;
}

void rl_backlog_free(struct backlog *backlog)
{
    rl_table_free(&backlog->groups);
    rl_table_free(&backlog->leaders);
}

/* ---- Groups ---- */

/* NULL if memory runs out. */
static struct group *group_named(struct backlog *backlog, struct slice name)
{
    uint64_t hash = rl_hash(name, backlog->seed);
    struct table_search search = rl_table_search(&backlog->groups, hash);
    struct group *group;
    while ((group = rl_table_match(&backlog->groups, &search)))
        if (rl_slice_equal(name, rl_slice(group->name, group->name_size)))
            return group;
    group = rl_allocate(backlog->allocator, sizeof *group + name.size);
    if (!group || !rl_table_insert(&backlog->groups, hash, group)) {
        rl_release(backlog->allocator, group);
        return NULL;
    }
    *group = (struct group){.hash = hash, .name_size = name.size};
    rl_put_slice(group->name, name);
    return group;
}

/* After any change to a group: gives it its place among those that are due, or frees it. */
static void place_group(struct backlog *backlog, struct group *group)
{
    if (group->is_due)
        rl_heap_remove(&backlog->due, &group->by_urgency);
    const struct heap_node *first = group->leaders.first;
    if (!first) {
        if (!group->failures)
            rl_table_remove(&backlog->groups, group->hash, group);
        rl_release(backlog->allocator, group);
        return;
    }
    group->is_due = group->ripe_count || group->leader_count >= backlog->batch_size;
    group->by_urgency.rank = group->failures ? INT64_MIN : first->rank;
    group->by_urgency.number = first->number;
    if (group->is_due)
        rl_heap_add(&backlog->due, &group->by_urgency);
}

static void add_leader(struct request *leader)
{
    rl_heap_add(&leader->group->leaders, &leader->by_priority);
    leader->group->leader_count++;
}

static void remove_leader(struct request *leader)
{
    rl_heap_remove(&leader->group->leaders, &leader->by_priority);
    leader->group->leader_count--;
}

/* ---- Ages ---- */

static void add_by_age(struct backlog *backlog, struct request *request, bool is_ripe)
{
    request->is_ripe = is_ripe;
    rl_heap_add(is_ripe ? &backlog->ripe : &backlog->young, &request->by_age);
    request->group->ripe_count += is_ripe;
    backlog->count++;
}

static void remove_by_age(struct backlog *backlog, struct request *request)
{
    rl_heap_remove(request->is_ripe ? &backlog->ripe : &backlog->young, &request->by_age);
    request->group->ripe_count -= request->is_ripe;
    backlog->count--;
}

static struct request *oldest_in(const struct heap *heap)
{
    return heap->first ? CONTAINER_OF(heap->first, struct request, by_age) : NULL;
}

/* It is always a leader. */
static struct request *oldest_of_all(const struct backlog *backlog)
{
    struct request *young = oldest_in(&backlog->young), *ripe = oldest_in(&backlog->ripe);
    return !young || (ripe && ripe->by_age.number < young->by_age.number) ? ripe : young;
}

int64_t rl_backlog_young_since(const struct backlog *backlog)
{
    const struct request *request = oldest_in(&backlog->young);
    return request ? request->envelope->queued_at : DEADLINE_NEVER;
}

void rl_backlog_ripen(struct backlog *backlog, int64_t queued_by)
{
    for (struct request *request;
         (request = oldest_in(&backlog->young)) && request->envelope->queued_at <= queued_by;) {
        remove_by_age(backlog, request);
        add_by_age(backlog, request, true);
        if (!request->group->is_due)
            place_group(backlog, request->group);
    }
}

const struct envelope *rl_backlog_oldest(const struct backlog *backlog)
{
    const struct request *request = oldest_of_all(backlog);
    return request ? request->envelope : NULL;
}

/* ---- Coming and going ---- */

static struct request *find_twin(const struct backlog *backlog, const struct request *request)
{
    struct slice key = rl_slice(request->key, request->key_size);
    struct table_search search = rl_table_search(&backlog->leaders, request->hash);
    for (struct request *leader; (leader = rl_table_match(&backlog->leaders, &search));)
        if (leader->group == request->group &&
            rl_slice_equal(key, rl_slice(leader->key, leader->key_size)) &&
            strcmp(leader->envelope->type, request->envelope->type) == 0)
            return leader;
    return NULL;
}

static void follow(struct request *leader, struct request *twin)
{
    leader->last_twin->next_twin = twin;
    leader->last_twin = twin;
    if (twin->by_priority.rank < leader->by_priority.rank) {
        remove_leader(leader);
        leader->by_priority.rank = twin->by_priority.rank;
        add_leader(leader);
    }
}

/* As a twin, or else as a leader. False if memory runs out. */
static bool join_group(struct backlog *backlog, struct request *request)
{
    if (request->can_merge) {
        request->hash = rl_hash(rl_slice(request->key, request->key_size), request->group->hash);
        struct request *leader = find_twin(backlog, request);
        if (leader) {
            follow(leader, request);
            return true;
        }
        if (!rl_table_insert(&backlog->leaders, request->hash, request))
            return false;
    }
    request->last_twin = request;
    add_leader(request);
    return true;
}

bool rl_backlog_add(struct backlog *backlog, struct envelope *envelope, const relive_traits *traits)
{
    struct request *request = rl_allocate(backlog->allocator, sizeof *request + traits->key_size);
    struct group *group =
        request ? group_named(backlog, rl_slice(traits->group, traits->group_size)) : NULL;
    bool is_added = false;
    if (group) {
        uint64_t number = ++backlog->arrivals;
        /* The rank reverses the order of priorities, without overflowing at the lowest. */
        *request =
            (struct request){.envelope = envelope,
                             .group = group,
                             .by_age = {.number = number},
                             .by_priority = {.rank = -1 - traits->priority, .number = number},
                             .can_merge = traits->key != NULL,
                             .key_size = traits->key_size};
        if (traits->key)
            rl_put_slice(request->key, rl_slice(traits->key, traits->key_size));
        is_added = join_group(backlog, request);
        place_group(backlog, group);
    }
    if (is_added)
        add_by_age(backlog, request, false);
    else
        rl_release(backlog->allocator, request);
    return is_added;
}

struct batch rl_backlog_take(struct backlog *backlog, size_t limit)
{
    if (!rl_backlog_is_due(backlog))
        return (struct batch){0};
    struct group *group = CONTAINER_OF(backlog->due.first, struct group, by_urgency);
    struct batch batch = {.failures = group->failures};
    struct request **end = &batch.first;
    for (size_t i = 0; i < limit && group->leaders.first; i++) {
        struct request *leader = CONTAINER_OF(group->leaders.first, struct request, by_priority);
        remove_leader(leader);
        if (leader->can_merge)
            rl_table_remove(&backlog->leaders, leader->hash, leader);
        for (struct request *each = leader; each; each = each->next_twin) {
            remove_by_age(backlog, each);
            each->can_merge = false;
        }
        *end = leader;
        end = &leader->next_in_batch;
    }
    *end = NULL;
    place_group(backlog, group);
    return batch;
}

bool rl_backlog_give_back(struct backlog *backlog, struct batch batch)
{
    struct group *group = rl_allocate(backlog->allocator, sizeof *group);
    if (!group)
        return false;
    *group = (struct group){.failures = batch.failures + 1};
    for (struct request *leader = batch.first; leader; leader = leader->next_in_batch) {
        leader->group = group;
        add_leader(leader);
        for (struct request *each = leader; each; each = each->next_twin) {
            each->group = group;
            add_by_age(backlog, each, true);
        }
    }
    place_group(backlog, group);
    return true;
}

struct envelope *rl_backlog_take_oldest(struct backlog *backlog)
{
    struct request *leader = oldest_of_all(backlog), *heir = leader->next_twin;
    remove_by_age(backlog, leader);
    remove_leader(leader);
    if (heir) {
        heir->by_priority = leader->by_priority;
        heir->last_twin = leader->last_twin;
        add_leader(heir);
    }
    if (leader->can_merge && heir)
        rl_table_replace(&backlog->leaders, leader->hash, leader, heir);
    else if (leader->can_merge)
        rl_table_remove(&backlog->leaders, leader->hash, leader);
    place_group(backlog, leader->group);
    struct envelope *envelope = leader->envelope;
    rl_release(backlog->allocator, leader);
    return envelope;
}
