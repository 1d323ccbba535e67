/* Spawning, from the host and from a turn. */
#include "runtime/core/spawn.h"

#include "base/error.h"
#include "base/options.h"
#include "runtime/core/core.h"

static relive_status check_plain_name(const char *name, struct slice *checked, relive_error *error)
{
    relive_status status =
        rl_name_check(name, RELIVE_MAX_NAME_BYTES, "the actor's name", checked, error);
    if (status == RELIVE_OK && (strchr(name, '/') || name[0] == '$' || strcmp(name, "..") == 0))
        return rl_fail(error, RELIVE_INVALID,
                       "the name " QUOTED " holds a slash, starts with $, or is two dots", name);
    return status;
}

relive_status rl_birth_plan(relive_system *system, const relive_props *props,
                            const relive_spawn_options *given, struct birth *birth,
                            relive_error *error)
{
    relive_spawn_options options;
    relive_status status =
        rl_options_read(&options, sizeof options, given, "relive_spawn_options", error);
    if (status == RELIVE_OK && !birth->actor_class)
        status = rl_class_for_props(system, props, &birth->actor_class, error);
    if (status != RELIVE_OK)
        return status;
    if ((options.argument_size && !options.argument) ||
        options.argument_size > RELIVE_MAX_PAYLOAD_BYTES)
        return rl_fail(error, RELIVE_INVALID,
                       "relive_spawn_options: argument_size is too large, or has no argument");
    birth->argument = options.argument;
    birth->argument_size = options.argument_size;
    if (birth->actor_class->extension)
        return system->directory->check_name(birth->actor_class, options.name, &birth->name, error);
    return options.name ? check_plain_name(options.name, &birth->name, error) : RELIVE_OK;
}

static relive_status create(relive_system *system, struct birth birth, const relive_props *props,
                            const relive_spawn_options *options, struct cell **cell,
                            relive_ref *actor, relive_error *error)
{
    relive_ref born = {0};
    relive_status status = rl_birth_plan(system, props, options, &birth, error);
    if (status == RELIVE_OK)
        status = rl_family_add(system, &birth, cell, &born, error);
    if (actor)
        *actor = status == RELIVE_OK ? born : (relive_ref){0};
    return status;
}

relive_status rl_spawn(relive_system *system, struct birth birth, const relive_props *props,
                       const relive_spawn_options *options, relive_ref *actor, relive_error *error)
{
    struct cell *cell;
    if (actor)
        *actor = (relive_ref){0};
    relive_status status = rl_system_check_open(system, error);
    if (status != RELIVE_OK)
        return status;
    birth.parent = system->guardians[0];
    status = create(system, birth, props, options, &cell, actor, error);
    if (status == RELIVE_OK)
        rl_schedule(NULL, cell);
    return status;
}

relive_status relive_spawn(relive_system *system, const relive_props *props,
                           const relive_spawn_options *options, relive_ref *actor,
                           relive_error *error)
{
    return rl_spawn(system, (struct birth){0}, props, options, actor, error);
}

void rl_birth_release(struct courier *courier, struct cell *child, bool is_wanted)
{
    if (!is_wanted) {
        child->must_start = false;
        rl_name_release(&courier->system->names, child);
        rl_family_stop(courier, rl_cell_ref(child));
    }
    rl_schedule(courier->worker, child);
}

/* The child of a turn that was dropped is not wanted. */
static void release_birth(struct courier *courier, struct envelope *envelope)
{
    struct cell *child = envelope->pointer;
    rl_envelope_free(envelope);
    rl_birth_release(courier, child, courier->status == RELIVE_OK);
}

relive_status rl_turn_spawn(relive_turn *turn, struct birth birth, const relive_props *props,
                            const relive_spawn_options *options, relive_ref *child)
{
    if (child)
        *child = (relive_ref){0};
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    relive_system *system = turn->system;
    struct envelope *start = NULL;
    if (turn->is_gated && !(start = rl_envelope_create(system, NULL, NULL, false)))
        return rl_no_memory(&turn->error);

    struct cell *cell;
    birth.parent = rl_cell_ref(turn->cell);
    birth.is_in_parents_turn = true;
    relive_status status = birth.actor_class
                               ? RELIVE_OK
                               : rl_class_recall(system, &turn->courier->worker->class_memo, props,
                                                 &birth.actor_class, &turn->error);
    if (status == RELIVE_OK)
        status = create(system, birth, props, options, &cell, child, &turn->error);
    if (status != RELIVE_OK) {
        rl_envelope_free(start);
    } else if (start) {
        start->pointer = cell;
        rl_turn_output(turn, start, release_birth);
    } else {
        rl_schedule(turn->courier->worker, cell);
    }
    return status;
}

relive_status relive_turn_spawn(relive_turn *turn, const relive_props *props,
                                const relive_spawn_options *options, relive_ref *child)
{
    return rl_turn_spawn(turn, (struct birth){0}, props, options, child);
}
