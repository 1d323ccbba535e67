/* Checking props, and keeping one class for each distinct set of them. */
#include "runtime/core/class.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/options.h"
#include "runtime/core/core.h"

enum {
    DEFAULT_MAILBOX_CAPACITY = 10000,
    DEFAULT_MAILBOX_BYTES = 256 << 20,
    DEFAULT_HOLD_TIMEOUT_MS = 30000,
    DEFAULT_BATCH_SIZE = 256,
    DEFAULT_STASH_CAPACITY = 1000,
    DEFAULT_BACKOFF_MAX_MS = 30000,
};

void rl_classes_init(struct classes *classes, const struct allocator *allocator)
{
    *classes = (struct classes){.lock = BUSY_MUTEX_INITIALIZER, .table = rl_table(allocator)};
}

void rl_classes_free(struct classes *classes)
{
    rl_table_free_items(&classes->table);
}

static uint32_t or_default(uint32_t value, uint32_t otherwise)
{
    return value ? value : otherwise;
}

static relive_status check_backoff(const relive_supervision *given, relive_error *error)
{
    if (!given->backoff_min_ms &&
        (given->backoff_max_ms || given->backoff_reset_ms || given->backoff_jitter_percent))
        return rl_fail(error, RELIVE_INVALID, "relive_supervision: backoff needs backoff_min_ms");
    if (given->backoff_max_ms && given->backoff_max_ms < given->backoff_min_ms)
        return rl_fail(error, RELIVE_INVALID,
                       "relive_supervision: backoff_max_ms is less than backoff_min_ms");
    if (given->backoff_jitter_percent > 100)
        return rl_fail(error, RELIVE_INVALID,
                       "relive_supervision: backoff_jitter_percent is more than 100");
    return RELIVE_OK;
}

/* Field by field, because classes are compared as bytes and the caller's padding is anything. */
static relive_status read_supervision(relive_supervision *ours, const relive_supervision *theirs,
                                      relive_error *error)
{
    if (!theirs)
        return RELIVE_OK;
    relive_supervision given;
    relive_status status =
        rl_options_read(&given, sizeof given, theirs, "relive_supervision", error);
    if (status == RELIVE_OK)
        status = check_backoff(&given, error);
    if (status != RELIVE_OK)
        return status;

    bool has_count = given.has_max_restarts || given.max_restarts;
    ours->decider = given.decider;
    ours->all_for_one = given.all_for_one;
    ours->has_max_restarts = has_count || given.window_ms;
    ours->max_restarts = has_count ? given.max_restarts : 1;
    ours->window_ms = given.window_ms;
    ours->backoff_min_ms = given.backoff_min_ms;
    ours->backoff_max_ms = or_default(given.backoff_max_ms, DEFAULT_BACKOFF_MAX_MS);
    if (ours->backoff_max_ms < ours->backoff_min_ms)
        ours->backoff_max_ms = ours->backoff_min_ms;
    ours->backoff_reset_ms = or_default(given.backoff_reset_ms, ours->backoff_max_ms);
    ours->backoff_jitter_percent = given.backoff_jitter_percent;
    return RELIVE_OK;
}

static relive_status add_locked(struct table *table, uint64_t hash, struct slice wanted,
                                void **kept, relive_error *error)
{
    if (table->count >= RELIVE_MAX_DISTINCT_PROPS)
        return rl_fail(error, RELIVE_INVALID,
                       "the system keeps %d distinct props already; put what differs between "
                       "actors in their `argument`",
                       RELIVE_MAX_DISTINCT_PROPS);
    *kept = rl_copy_text(table->allocator, wanted.data, wanted.size);
    if (*kept && rl_table_insert(table, hash, *kept))
        return RELIVE_OK;
    rl_release(table->allocator, *kept);
    *kept = NULL;
    return rl_no_memory(error);
}

/* The one copy of these bytes; or NULL, and `status` says why. */
static const void *intern(struct classes *classes, struct slice wanted, relive_status *status,
                          relive_error *error)
{
    struct table *table = &classes->table;
    /* With the size in the hash, no comparison reads past a shorter item. */
    uint64_t hash = rl_hash(wanted, 0) >> 16 | (uint64_t)wanted.size << 48;
    pthread_mutex_lock(&classes->lock);
    struct table_search search = rl_table_search(table, hash);
    void *kept;
    while ((kept = rl_table_match(table, &search)) && memcmp(kept, wanted.data, wanted.size) != 0)
        continue;
    *status = kept ? RELIVE_OK : add_locked(table, hash, wanted, &kept, error);
    pthread_mutex_unlock(&classes->lock);
    return kept;
}

static bool is_below(const char *path, const char *top)
{
    size_t size = strlen(top);
    return strncmp(path, top, size) == 0 && path[size];
}

/* What is wrong with the policy, or NULL. */
static const char *fault_in(const relive_mailbox_policy *policy, bool is_for_kind)
{
    int redirects = (policy->redirect_to.id != 0) + (policy->redirect_path != NULL);
    if ((unsigned)policy->when_full > RELIVE_REDIRECT)
        return "`when_full` is no relive_when_full";
    if (policy->when_full == RELIVE_REDIRECT && redirects != 1)
        return "RELIVE_REDIRECT needs one of `redirect_to` and `redirect_path`";
    if (policy->when_full != RELIVE_REDIRECT && redirects)
        return "`redirect_to` and `redirect_path` need RELIVE_REDIRECT";
    if (policy->redirect_to.id && is_for_kind)
        return "no actor is there yet for a kind's `redirect_to`; use `redirect_path`";
    if (policy->redirect_path && !is_below(policy->redirect_path, "/user/") &&
        !is_below(policy->redirect_path, "/durable/"))
        return "`redirect_path` is not a path below /user/ or /durable/";
    if (policy->when_full != RELIVE_HOLD && policy->hold_timeout_ms)
        return "`hold_timeout_ms` needs RELIVE_HOLD";
    if (policy->time_to_live_ms && policy->target_wait_ms > policy->time_to_live_ms)
        return "`target_wait_ms` is more than `time_to_live_ms`, so what it lets in would expire";
    return NULL;
}

static relive_status read_policy(relive_system *system, struct mailbox_rules *rules,
                                 const relive_props *props, relive_error *error)
{
    relive_mailbox_policy policy;
    relive_status status = rl_options_read(&policy, sizeof policy, props->mailbox_policy,
                                           "relive_mailbox_policy", error);
    if (status != RELIVE_OK)
        return status;
    const char *fault = fault_in(&policy, props->kind != NULL);
    if (fault)
        return rl_fail(error, RELIVE_INVALID, "relive_mailbox_policy: %s", fault);
    rules->capacity = or_default(props->mailbox_capacity, DEFAULT_MAILBOX_CAPACITY);
    rules->when_full = policy.when_full;
    rules->max_bytes = policy.max_bytes ? policy.max_bytes : DEFAULT_MAILBOX_BYTES;
    rules->time_to_live_ns = policy.time_to_live_ms * NANOSECONDS_PER_MS;
    rules->target_wait_ns = policy.target_wait_ms * NANOSECONDS_PER_MS;
    if (policy.when_full == RELIVE_HOLD)
        rules->hold_timeout_ms = or_default(policy.hold_timeout_ms, DEFAULT_HOLD_TIMEOUT_MS);
    rules->redirect_to = policy.redirect_to;
    if (!policy.redirect_path)
        return RELIVE_OK;
    struct slice path;
    status = rl_name_check(policy.redirect_path, UINT16_MAX - 1, "`redirect_path`", &path, error);
    if (status == RELIVE_OK)
        rules->redirect_path =
            intern(&system->classes, rl_slice(path.data, path.size + 1), &status, error);
    return status;
}

static relive_status read_batch_size(struct actor_class *actor_class, const relive_props *props,
                                     bool takes_batches, relive_error *error)
{
    if (props->batch_size && !takes_batches)
        return rl_fail(error, RELIVE_INVALID, "`batch_size` needs a bulk handler");
    if (props->batch_size > RELIVE_MAX_BATCH)
        return rl_fail(error, RELIVE_INVALID, "`batch_size` is more than %d", RELIVE_MAX_BATCH);
    if (props->batch_size > actor_class->mailbox.capacity)
        return rl_fail(error, RELIVE_INVALID, "`batch_size` is more than `mailbox_capacity`");
    actor_class->batch_size = takes_batches ? or_default(props->batch_size, DEFAULT_BATCH_SIZE) : 1;
    return RELIVE_OK;
}

static relive_status find_meter(relive_system *system, struct actor_class *actor_class,
                                const relive_props *props, relive_error *error)
{
    struct slice checked;
    relive_status status = rl_pool_find(system, props->dispatcher, &actor_class->pool, error);
    if (status == RELIVE_OK && props->stage && !props->kind)
        status = rl_name_check(props->stage, RELIVE_MAX_TYPE_BYTES, "`stage`", &checked, error);
    if (status != RELIVE_OK)
        return status;
    return rl_meter_get(&system->meters, props->kind != NULL, props->stage ? props->stage : "",
                        actor_class->pool->name, &actor_class->meter, error);
}

relive_status rl_class_from_props(relive_system *system, struct actor_class *actor_class,
                                  const relive_props *props, bool takes_batches,
                                  relive_error *error)
{
    memset(actor_class, 0, sizeof *actor_class);
    actor_class->receive = props->receive;
    actor_class->receive_bulk = props->receive_bulk;
    actor_class->context_size = props->state_size;
    actor_class->stash_capacity = or_default(props->stash_capacity, DEFAULT_STASH_CAPACITY);
    actor_class->pre_start = props->pre_start;
    actor_class->post_stop = props->post_stop;
    actor_class->pre_restart = props->pre_restart;
    actor_class->post_restart = props->post_restart;
    actor_class->release = props->release;
    relive_status status = read_supervision(&actor_class->supervision, props->supervision, error);
    if (status == RELIVE_OK)
        status = read_policy(system, &actor_class->mailbox, props, error);
    if (status == RELIVE_OK)
        status = read_batch_size(actor_class, props, takes_batches, error);
    return status == RELIVE_OK ? find_meter(system, actor_class, props, error) : status;
}

static relive_status class_for_kind(relive_system *system, const relive_props *props,
                                    const struct actor_class **actor_class, relive_error *error)
{
    if (props->receive || props->state_size || props->pre_start || props->post_stop ||
        props->pre_restart || props->post_restart || props->release || props->supervision ||
        props->mailbox_capacity || props->stash_capacity || props->mailbox_policy ||
        props->dispatcher || props->stage || props->receive_bulk || props->batch_size)
        return rl_fail(error, RELIVE_INVALID,
                       "relive_props: with `kind` set, the other settings belong on the kind");
    if (!system->directory)
        return rl_fail(error, RELIVE_INVALID, "relive_props: this system has no durable kinds");
    return system->directory->class_of(system->directory, props->kind, actor_class, error);
}

relive_status rl_class_for_props(relive_system *system, const relive_props *given,
                                 const struct actor_class **actor_class, relive_error *error)
{
    if (!given)
        return rl_fail(error, RELIVE_MISUSE, "the props are NULL");
    relive_props props;
    relive_status status = rl_options_read(&props, sizeof props, given, "relive_props", error);
    if (status != RELIVE_OK)
        return status;
    if (props.kind)
        return class_for_kind(system, &props, actor_class, error);
    if (!props.receive == !props.receive_bulk)
        return rl_fail(error, RELIVE_INVALID,
                       "relive_props: set one of `receive`, `receive_bulk` and `kind`");

    struct actor_class wanted;
    status = rl_class_from_props(system, &wanted, &props, props.receive_bulk != NULL, error);
    return status == RELIVE_OK ? rl_class_keep(system, &wanted, actor_class, error) : status;
}

/* The caller's padding is anything, and the props have it only between these two places. */
#define PROPS_HEAD_BYTES (offsetof(relive_props, stash_capacity) + sizeof(uint32_t))
#define PROPS_TAIL_OFFSET offsetof(relive_props, mailbox_policy)

/* Whether their head says it all, and points to nothing that could have changed by the next spawn.
 * Fields that are added join the tail, so props that set one are never remembered. */
static bool stand_alone(const relive_props *props)
{
    static const uint8_t unset[sizeof *props - PROPS_TAIL_OFFSET];
    return props->size >= PROPS_TAIL_OFFSET && props->size <= sizeof *props && !props->kind &&
           !props->supervision &&
           memcmp((const uint8_t *)props + PROPS_TAIL_OFFSET, unset,
                  props->size - PROPS_TAIL_OFFSET) == 0;
}

relive_status rl_class_recall(relive_system *system, struct class_memo *memo,
                              const relive_props *given, const struct actor_class **actor_class,
                              relive_error *error)
{
    bool is_eligible = given && stand_alone(given);
    if (is_eligible && memcmp(given, &memo->props, PROPS_HEAD_BYTES) == 0) {
        *actor_class = memo->actor_class;
        return RELIVE_OK;
    }
    relive_status status = rl_class_for_props(system, given, actor_class, error);
    if (status == RELIVE_OK && is_eligible) {
        memcpy(&memo->props, given, PROPS_HEAD_BYTES);
        memo->actor_class = *actor_class;
    }
    return status;
}

relive_status rl_class_keep(relive_system *system, const struct actor_class *wanted,
                            const struct actor_class **actor_class, relive_error *error)
{
    relive_status status;
    *actor_class = intern(&system->classes, rl_slice(wanted, sizeof *wanted), &status, error);
    return status;
}
