/* Checking props, and keeping one class for each distinct set of them. */
#include "runtime/core/class.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/options.h"
#include "runtime/core/core.h"

enum {
    DEFAULT_MAILBOX_CAPACITY = 10000,
    DEFAULT_STASH_CAPACITY = 1000,
    DEFAULT_BACKOFF_MAX_MS = 30000,
};

void rl_classes_init(struct classes *classes, const struct allocator *allocator)
{
    *classes = (struct classes){.lock = PTHREAD_MUTEX_INITIALIZER, .table = rl_table(allocator)};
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

relive_status rl_class_from_props(struct actor_class *actor_class, const relive_props *props,
                                  relive_error *error)
{
    memset(actor_class, 0, sizeof *actor_class);
    actor_class->receive = props->receive;
    actor_class->context_size = props->state_size;
    actor_class->mailbox_capacity = or_default(props->mailbox_capacity, DEFAULT_MAILBOX_CAPACITY);
    actor_class->stash_capacity = or_default(props->stash_capacity, DEFAULT_STASH_CAPACITY);
    actor_class->pre_start = props->pre_start;
    actor_class->post_stop = props->post_stop;
    actor_class->pre_restart = props->pre_restart;
    actor_class->post_restart = props->post_restart;
    actor_class->release = props->release;
    return read_supervision(&actor_class->supervision, props->supervision, error);
}

static const struct actor_class *intern_locked(struct table *table, struct slice wanted)
{
    uint64_t hash = rl_hash(wanted, 0);
    struct table_search search = rl_table_search(table, hash);
    for (const struct actor_class *known; (known = rl_table_match(table, &search));)
        if (rl_slice_equal(rl_slice(known, sizeof *known), wanted))
            return known;

    struct actor_class *copy = rl_allocate(table->allocator, sizeof *copy);
    if (copy && rl_table_insert(table, hash, copy))
        return memcpy(copy, wanted.data, sizeof *copy);
    rl_release(table->allocator, copy);
    return NULL;
}

static relive_status class_for_kind(relive_system *system, const relive_props *props,
                                    const struct actor_class **actor_class, relive_error *error)
{
    if (props->receive || props->state_size || props->pre_start || props->post_stop ||
        props->pre_restart || props->post_restart || props->release || props->supervision ||
        props->mailbox_capacity || props->stash_capacity)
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
    if (!props.receive)
        return rl_fail(error, RELIVE_INVALID, "relive_props: set `receive`, or `kind`");

    struct actor_class wanted;
    status = rl_class_from_props(&wanted, &props, error);
    if (status != RELIVE_OK)
        return status;
    pthread_mutex_lock(&system->classes.lock);
    *actor_class = intern_locked(&system->classes.table, rl_slice(&wanted, sizeof wanted));
    pthread_mutex_unlock(&system->classes.lock);
    return *actor_class ? RELIVE_OK : rl_no_memory(error);
}
