/* Kinds, and names that wake. */
#include "runtime/durable/durables.h"

#include "base/error.h"
#include "journal/handle.h"
#include "runtime/core/family.h"
#include "runtime/core/mailbox.h"
#include "runtime/durable/actor.h"
#include "runtime/durable/residents.h"

size_t rl_kind_count(const relive_kind *const *kinds)
{
    size_t count = 0;
    while (kinds && kinds[count])
        count++;
    return count;
}

relive_status rl_durables_find_kind(const struct durables *durables, const char *name,
                                    struct slice *checked, const struct durable_kind **kind,
                                    relive_error *error)
{
    relive_status status =
        rl_name_check(name, RELIVE_MAX_NAME_BYTES, "the actor's name", checked, error);
    if (status != RELIVE_OK)
        return status;
    const char *slash = strchr(name, '/');
    if (!slash || !slash[1])
        return rl_fail(error, RELIVE_INVALID, "the name " QUOTED " is not of the form kind/id",
                       name);
    for (size_t i = 0; i < durables->kind_count; i++) {
        *kind = &durables->kinds[i];
        if (rl_slice_equal((*kind)->name, rl_slice(name, (size_t)(slash - name))))
            return RELIVE_OK;
    }
    return rl_fail(error, RELIVE_INVALID, "the kind of " QUOTED " is not among this system's kinds",
                   name);
}

static relive_status wake(struct directory *directory, const char *name, relive_ref *actor,
                          struct cell **woken, relive_error *error)
{
    struct durables *durables = CONTAINER_OF(directory, struct durables, directory);
    relive_system *system = durables->system;
    /* A name that is found was checked when it was woken. */
    *actor = rl_name_find(&system->names, NULL,
                          rl_slice(name, strnlen(name, RELIVE_MAX_NAME_BYTES + 1)));
    if (actor->id)
        return RELIVE_OK;

    struct birth birth = {0};
    const struct durable_kind *kind;
    relive_status status = rl_durables_find_kind(durables, name, &birth.name, &kind, error);
    if (status != RELIVE_OK)
        return status;
    if (!kind->guardian.id)
        return rl_fail(error, RELIVE_STOPPED,
                       QUOTED " is not alive, and its kind is spawned, not woken by name", name);
    birth.parent = kind->guardian;
    birth.actor_class = &kind->actor_class;
    bool is_shared = rl_cluster_is_shared(durables->cluster);
    status = is_shared ? rl_resident_enter(durables, birth.name, error) : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    status = kind->add(system, &birth, woken, actor, error);
    if (is_shared && status == RELIVE_OK)
        rl_resident_settle(durables, birth.name);
    else if (is_shared)
        rl_resident_leave(durables, birth.name);
    return status == RELIVE_EXISTS ? RELIVE_OK : status;
}

static relive_status class_of(struct directory *directory, const relive_kind *given,
                              const struct actor_class **actor_class, relive_error *error)
{
    const struct durables *durables = CONTAINER_OF(directory, struct durables, directory);
    for (size_t i = 0; i < durables->kind_count; i++) {
        const struct durable_kind *kind = &durables->kinds[i];
        if (kind->given != given)
            continue;
        if (kind->guardian.id)
            return rl_fail(error, RELIVE_INVALID,
                           "the kind " QUOTED " is woken by name; set `spawned` to spawn it",
                           kind->model.kind.name);
        *actor_class = &kind->actor_class;
        return RELIVE_OK;
    }
    return rl_fail(error, RELIVE_INVALID, "relive_props: `kind` is not among this system's kinds");
}

static relive_status check_name(const struct actor_class *actor_class, const char *name,
                                struct slice *checked, relive_error *error)
{
    const struct durable_kind *wanted = (const struct durable_kind *)(const void *)actor_class;
    const struct durable_kind *kind = NULL;
    relive_status status =
        name ? rl_durables_find_kind(wanted->durables, name, checked, &kind, error) : RELIVE_OK;
    if (status == RELIVE_OK && kind != wanted)
        return rl_fail(error, RELIVE_INVALID, "an actor of this kind needs a name like '%.200s/7'",
                       wanted->model.kind.name);
    return status;
}

static relive_status make_class(struct durable_kind *kind, relive_error *error)
{
    const relive_kind *settings = &kind->model.kind;
    if (!settings->decide == !settings->decide_bulk)
        return rl_fail(error, RELIVE_INVALID, "it needs one of `decide` and `decide_bulk`");
    if (settings->spawned && settings->guardian)
        return rl_fail(error, RELIVE_INVALID,
                       "it is `spawned`, so its parents supervise it and `guardian` cannot");
    const relive_props props = {RELIVE_PROPS_INIT,
                                .state_size = settings->context_size,
                                .pre_start = settings->pre_start,
                                .post_stop = settings->post_stop,
                                .pre_restart = settings->pre_restart,
                                .post_restart = settings->post_restart,
                                .release = settings->release_context,
                                .supervision = settings->supervision,
                                .mailbox_capacity = settings->mailbox_capacity,
                                .stash_capacity = settings->stash_capacity,
                                .mailbox_policy = settings->mailbox_policy,
                                .dispatcher = settings->dispatcher,
                                .batch_size = settings->batch_size,
                                .kind = kind->given,
                                .stage = settings->name};
    relive_status status = rl_class_from_props(kind->durables->system, &kind->actor_class, &props,
                                               settings->decide_bulk != NULL, error);
    kind->actor_class.extension = rl_durable_extension();
    kind->actor_class.lingers = !settings->spawned;
    return status;
}

static relive_status add_kind(struct durables *durables, const relive_kind *given,
                              relive_error *error)
{
    relive_system *system = durables->system;
    struct durable_kind *kind = &durables->kinds[durables->kind_count];
    relive_status status = rl_model_init(&kind->model, given, system->host.allocator, error);
    if (status != RELIVE_OK)
        return status;
    const relive_kind *settings = &kind->model.kind;
    kind->durables = durables;
    kind->given = given;
    kind->add = rl_family_add;
    kind->name = rl_slice_of(settings->name);
    for (size_t i = 0; i < durables->kind_count; i++)
        if (rl_slice_equal(durables->kinds[i].name, kind->name))
            return rl_fail(error, RELIVE_INVALID, "two kinds are named " QUOTED, settings->name);

    status = make_class(kind, error);
    if (status == RELIVE_OK && !settings->spawned)
        status =
            rl_core_add_guardian(system, "durable", settings->guardian, &kind->guardian, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the kind " QUOTED, settings->name);
    kind->own_places.free = system->options.max_recoveries;
    for (size_t i = 0; !kind->places; i++)
        if (durables->kinds[i].actor_class.pool == kind->actor_class.pool)
            kind->places = &durables->kinds[i].own_places;
    durables->kind_count++;
    return RELIVE_OK;
}

static void commit_here(struct directory *directory)
{
    rl_writer_commit_here(CONTAINER_OF(directory, struct durables, directory)->writer);
}

relive_status rl_durables_create(relive_system *system, relive_error *error)
{
    const relive_kind *const *kinds = system->options.kinds;
    size_t count = rl_kind_count(kinds);
    struct durables *durables = rl_allocate_zeroed(
        system->host.allocator, 1, sizeof *durables + count * sizeof(struct durable_kind));
    if (!durables)
        return rl_no_memory(error);
    durables->directory = (struct directory){wake, class_of, check_name, commit_here};
    durables->system = system;
    pthread_mutex_init(&durables->lock, NULL);
    system->directory = &durables->directory;

    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < count && status == RELIVE_OK; i++)
        status = add_kind(durables, kinds[i], error);
    return status;
}

static const struct model *model_of(const void *durables, const char *actor)
{
    struct slice checked;
    const struct durable_kind *kind;
    return rl_durables_find_kind(durables, actor, &checked, &kind, NULL) == RELIVE_OK ? &kind->model
                                                                                      : NULL;
}

relive_status rl_durables_attach(struct durables *durables, relive_journal *journal,
                                 relive_error *error)
{
    durables->journal = journal;
    journal->running.model_of = model_of;
    journal->running.context = durables;
    durables->writer = rl_journal_writer(journal);
    durables->cluster = rl_journal_cluster(journal);
    return rl_snapshotter_open(journal, &durables->snapshotter, error);
}

relive_status rl_durables_close(struct durables *durables, relive_error *error)
{
    if (!durables)
        return RELIVE_OK;
    rl_snapshotter_close(durables->snapshotter);
    relive_status status = relive_journal_close(durables->journal, error);
    pthread_mutex_destroy(&durables->lock);
    durables->system->directory = NULL;
    rl_release(durables->system->host.allocator, durables);
    return status;
}

relive_status relive_recreate(relive_system *system, const char *name, relive_error *error)
{
    relive_status status = rl_system_check_open(system, error);
    if (status != RELIVE_OK)
        return status;
    if (!system->directory)
        return rl_fail(error, RELIVE_INVALID, "this system has no store, and so no durable actors");
    struct slice checked;
    const struct durable_kind *kind;
    status = rl_durables_find_kind(rl_durables(system), name, &checked, &kind, error);
    if (status != RELIVE_OK)
        return status;
    if (!kind->guardian.id)
        return rl_fail(error, RELIVE_INVALID, "the kind of " QUOTED " is spawned: spawn it again",
                       name);

    struct courier courier = rl_courier(system);
    struct name_place place = rl_name_lock(&system->names, NULL, checked);
    if (place.cell) {
        rl_lock(&place.cell->lock);
        if (place.cell->closed) {
            rl_table_remove(&place.shard->table, place.hash, place.cell);
            rl_order_locked(&courier, place.cell, ORDER_FORGET);
        }
        rl_unlock(&place.cell->lock);
    }
    rl_name_unlock(&place);
    return RELIVE_OK;
}

relive_journal *relive_system_journal(relive_system *system)
{
    return system && system->directory ? rl_durables(system)->journal : NULL;
}
