/* Expectations of states, and the check that replay gives the live one. */
#include "runtime/testkit/kit.h"

#include "runtime/durable/actor.h"

static bool is_awake(const struct cell *cell)
{
    if (cell->closed || !cell->actor_class->extension || cell->phase != PHASE_RUNNING)
        return false;
    const struct durable *durable = cell->durable;
    return durable->state.value && !durable->is_hollow && !rl_durable_is_stale(cell);
}

struct cell *rl_kit_find_awake(relive_kit *kit, const char *actor)
{
    relive_system *system = kit->system;
    struct cell *cell =
        rl_cell_at(&system->cells, rl_name_find(&system->names, NULL, rl_slice_of(actor)));
    return cell && is_awake(cell) ? cell : NULL;
}

static const struct state *state_of(const struct cell *cell)
{
    return &((const struct durable *)cell->durable)->state;
}

static void show_state(struct comparison *comparison, struct buffer *to, const struct model *model,
                       const struct state *state)
{
    relive_kit *kit = comparison->kit;
    if (comparison->status != RELIVE_OK)
        return;
    if (!rl_model_can_save(model)) {
        rl_buffer_append_text(to, "{\"hex\":\"");
        for (size_t i = 0; i < model->kind.state_size; i++)
            rl_buffer_printf(to, "%02x", ((const uint8_t *)state->value)[i]);
        rl_buffer_append_text(to, "\"}");
        return;
    }
    struct buffer saved = rl_buffer(kit->allocator);
    const ProtobufCMessageDescriptor *descriptor;
    comparison->status = rl_state_save(model, state, &saved, &descriptor, &kit->error);
    if (comparison->status == RELIVE_OK)
        rl_kit_show_stored(to, kit->system, rl_buffer_slice(&saved), descriptor);
    rl_buffer_free(&saved);
}

static void show_replayed(struct comparison *comparison, struct buffer *to,
                          const struct model *model, const char *actor, bool no_snapshot)
{
    relive_kit *kit = comparison->kit;
    const relive_replay_options options = {RELIVE_REPLAY_OPTIONS_INIT, .no_snapshot = no_snapshot};
    struct replay_result result = {0};
    if (comparison->status == RELIVE_OK)
        comparison->status = rl_replay_whole(relive_system_journal(kit->system), model,
                                             rl_slice_of(actor), &options, &result, &kit->error);
    show_state(comparison, to, model, &result.state);
    rl_state_free(model, &result.state);
}

/* What it has in memory, or would have if it were woken. */
static void show_current(struct comparison *comparison, struct buffer *to,
                         const struct model *model, const char *actor)
{
    const struct cell *cell = rl_kit_find_awake(comparison->kit, actor);
    if (cell)
        show_state(comparison, to, model, state_of(cell));
    else
        show_replayed(comparison, to, model, actor, false);
}

relive_status relive_kit_then_state(relive_kit *kit, const char *actor,
                                    const ProtobufCMessage *state)
{
    const struct durable_kind *kind;
    relive_status status = rl_kit_find_kind(kit, actor, &kind);
    if (status != RELIVE_OK)
        return status;
    if (!rl_model_can_save(&kind->model))
        return rl_kit_fail(kit, RELIVE_INVALID,
                           "the state of " QUOTED " cannot be shown: its kind has no `save`",
                           actor);
    struct comparison comparison = rl_comparison(kit, false);
    rl_comparison_expect(&comparison, state);
    show_current(&comparison, &comparison.actual, &kind->model, actor);
    return rl_comparison_end(&comparison, actor, "has another state");
}

static relive_status compare_replay(relive_kit *kit, const struct model *model, const char *actor,
                                    bool no_snapshot)
{
    struct comparison comparison = rl_comparison(kit, false);
    show_current(&comparison, &comparison.expected, model, actor);
    show_replayed(&comparison, &comparison.actual, model, actor, no_snapshot);
    return rl_comparison_end(
        &comparison, actor,
        no_snapshot ? "replays from its first event to another state than it has: see that only "
                      "`apply` changes the state, from nothing but its arguments"
                    : "replays from its snapshot to another state than it has: see that `load` "
                      "undoes `save`");
}

static relive_status check_actor(relive_kit *kit, const struct model *model, const char *actor)
{
    if (!rl_model_can_save(model) && model->kind.release)
        return rl_kit_fail(kit, RELIVE_INVALID,
                           "the states of " QUOTED
                           " cannot be compared: they point to memory, and its kind has no `save`",
                           actor);
    /* It gathers snapshots for a while, and the clock is standing still. */
    rl_snapshotter_flush(rl_durables(kit->system)->snapshotter);
    relive_head head;
    relive_status status = rl_kit_note(
        kit, relive_journal_head(relive_system_journal(kit->system), actor, &head, &kit->error));
    if (status != RELIVE_OK || head.gone)
        return status;
    if (!head.deleted_to)
        status = compare_replay(kit, model, actor, true);
    return status == RELIVE_OK ? compare_replay(kit, model, actor, false) : status;
}

relive_status relive_kit_check_replay(relive_kit *kit, const char *actor)
{
    const struct durable_kind *kind = NULL;
    relive_status status = actor ? rl_kit_find_kind(kit, actor, &kind) : rl_kit_settle(kit);
    if (status != RELIVE_OK)
        return status;
    if (actor)
        return check_actor(kit, &kind->model, actor);
    const struct cells *cells = &kit->system->cells;
    for (uint32_t index = 0; index < cells->used && status == RELIVE_OK; index++) {
        const struct cell *cell = rl_kit_cell(kit, index);
        if (is_awake(cell))
            status = check_actor(kit, &rl_kind_of_cell(cell)->model, cell->name);
    }
    return status;
}
