/* Checking a stage's settings, and spawning its collector. */
#include "runtime/core/spawn.h"

#include "base/error.h"
#include "base/options.h"
#include "runtime/core/core.h"
#include "runtime/stages/stage.h"

enum {
    DEFAULT_ATTEMPTS = 3
};

struct settings {
    relive_stage stage;
    relive_props performer;
    relive_spawn_options options;
};

/* What is wrong with the settings on their own, or NULL. */
static const char *fault_in(const struct settings *settings)
{
    const relive_props *performer = &settings->performer;
    if (!settings->stage.performer)
        return "`performer` is not set";
    if (performer->kind)
        return "a `performer` cannot have a `kind`; let it forward to a durable actor";
    if (!performer->receive_bulk || performer->receive)
        return "the `performer` needs `receive_bulk`, and no `receive`";
    if (performer->mailbox_capacity || performer->mailbox_policy)
        return "`mailbox_capacity` and `mailbox_policy` belong on the stage, not on its "
               "`performer`";
    if (settings->stage.performers > RELIVE_MAX_PERFORMERS)
        return "`performers` is more than RELIVE_MAX_PERFORMERS";
    if (settings->stage.mailbox_capacity &&
        performer->batch_size > settings->stage.mailbox_capacity)
        return "the performer's `batch_size` is more than `mailbox_capacity`";
    if (settings->stage.max_age_ms && performer->batch_size == 1)
        return "`max_age_ms` needs a `batch_size` above 1, or nothing ever waits";
    return NULL;
}

/* The same, for what takes the classes to see. */
static const char *fault_among(const struct stage *stage, const struct actor_class *collector)
{
    const struct mailbox_rules *rules = &collector->mailbox;
    const struct pool *pool = stage->performer_class->pool;
    if (rules->time_to_live_ns && stage->max_age_ns >= rules->time_to_live_ns)
        return "`max_age_ms` is not less than `time_to_live_ms`, so a lone request would expire";
    if (rules->target_wait_ns && stage->max_age_ns > rules->target_wait_ns)
        return "`max_age_ms` is more than `target_wait_ms`";
    if (!pool->shared && stage->performers + (collector->pool == pool) > pool->settings.threads)
        return "`performers` is more than their dispatcher has `threads` for";
    return NULL;
}

static relive_status refuse(const char *fault, relive_error *error)
{
    return fault ? rl_fail(error, RELIVE_INVALID, "relive_stage: %s", fault) : RELIVE_OK;
}

static relive_status read_settings(struct settings *settings, const relive_stage *given,
                                   const relive_spawn_options *options, relive_error *error)
{
    if (!given)
        return rl_fail(error, RELIVE_MISUSE, "the stage is NULL");
    relive_status status =
        rl_options_read(&settings->stage, sizeof settings->stage, given, "relive_stage", error);
    if (status == RELIVE_OK)
        status = rl_options_read(&settings->performer, sizeof settings->performer,
                                 settings->stage.performer, "relive_props", error);
    if (status == RELIVE_OK)
        status = rl_options_read(&settings->options, sizeof settings->options, options,
                                 "relive_spawn_options", error);
    return status == RELIVE_OK ? refuse(fault_in(settings), error) : status;
}

/* The two classes share one meter, which is that of the performers' dispatcher. */
static relive_status make_classes(relive_system *system, const struct settings *settings,
                                  struct stage *stage, struct actor_class *collector,
                                  relive_error *error)
{
    const relive_props props = {RELIVE_PROPS_INIT,
                                .receive = rl_receive_nothing,
                                .pre_start = rl_collector_start,
                                .supervision = settings->stage.supervision,
                                .mailbox_capacity = settings->stage.mailbox_capacity,
                                .mailbox_policy = settings->stage.mailbox_policy,
                                .dispatcher = settings->performer.dispatcher,
                                .stage = settings->performer.stage};
    struct actor_class performer;
    relive_status status =
        rl_class_from_props(system, &performer, &settings->performer, true, error);
    if (status == RELIVE_OK)
        status = rl_class_from_props(system, collector, &props, false, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_pool_find(system, settings->stage.collector_dispatcher, &collector->pool, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "relive_stage: `collector_dispatcher`");

    uint32_t capacity = collector->mailbox.capacity;
    /* Which is also the least that an adaptive bound shrinks to. */
    collector->batch_size = performer.batch_size < capacity ? performer.batch_size : capacity;
    collector->stage_hooks = &rl_collector_hooks;
    collector->ending = rl_collector_ending;
    performer.stage_hooks = &rl_performer_hooks;
    performer.ending = rl_performer_ending;
    return rl_class_keep(system, &performer, &stage->performer_class, error);
}

/* With RELIVE_OK, `birth->durable` is the stage, which its collector frees. */
static relive_status plan(relive_system *system, const relive_stage *given,
                          const relive_spawn_options *options, struct birth *birth,
                          relive_error *error)
{
    struct settings settings = {0};
    relive_status status = read_settings(&settings, given, options, error);
    if (status != RELIVE_OK)
        return status;
    const relive_stage *wanted = &settings.stage;
    struct stage stage = {.performers = wanted->performers ? wanted->performers : 1,
                          .max_attempts =
                              wanted->max_attempts ? wanted->max_attempts : DEFAULT_ATTEMPTS,
                          .max_age_ns = wanted->max_age_ms * NANOSECONDS_PER_MS,
                          .describe = wanted->describe,
                          .argument_size = settings.options.argument_size};
    struct actor_class collector;
    status = make_classes(system, &settings, &stage, &collector, error);
    if (status == RELIVE_OK)
        status = refuse(fault_among(&stage, &collector), error);
    if (status == RELIVE_OK)
        status = rl_class_keep(system, &collector, &birth->actor_class, error);
    if (status != RELIVE_OK)
        return status;
    stage.backlog = rl_backlog(&system->host, collector.batch_size);
    birth->durable = rl_copy_text(system->host.allocator, &stage, sizeof stage);
    return birth->durable ? RELIVE_OK : rl_no_memory(error);
}

relive_status relive_spawn_stage(relive_system *system, const relive_stage *stage,
                                 const relive_spawn_options *options, relive_ref *actor,
                                 relive_error *error)
{
    struct birth birth = {0};
    if (actor)
        *actor = (relive_ref){0};
    relive_status status = rl_system_check_open(system, error);
    if (status == RELIVE_OK)
        status = plan(system, stage, options, &birth, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_spawn(system, birth, NULL, options, actor, error);
    if (status != RELIVE_OK)
        rl_release(system->host.allocator, birth.durable);
    return status;
}

relive_status relive_turn_spawn_stage(relive_turn *turn, const relive_stage *stage,
                                      const relive_spawn_options *options, relive_ref *child)
{
    struct birth birth = {0};
    if (child)
        *child = (relive_ref){0};
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    relive_status status = plan(turn->system, stage, options, &birth, &turn->error);
    if (status == RELIVE_OK)
        status = rl_turn_spawn(turn, birth, NULL, options, child);
    if (status != RELIVE_OK)
        rl_release(turn->system->host.allocator, birth.durable);
    return status;
}
