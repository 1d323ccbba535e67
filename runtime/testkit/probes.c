/* Probes. A plain one keeps what it gets in memory; a durable one stores it as its events, so that
 * a crash takes back what it would take back from a real actor. */
#include "runtime/testkit/kit.h"

#include <relive/actor.h>

#define RECEIVED "relive.Received"

static relive_status store_message(relive_turn *turn, const void *state,
                                   const relive_message *message)
{
    (void)state;
    struct buffer shown = rl_buffer(turn->system->host.allocator);
    rl_kit_show_message(&shown, turn->system, message);
    rl_buffer_append_u8(&shown, 0);
    relive_status status = RELIVE_NO_MEMORY;
    if (!shown.failed) {
        relive_raw event = relive_bytes(RECEIVED, shown.data, shown.size - 1);
        status = relive_persist(turn, &event.base);
    }
    rl_buffer_free(&shown);
    return status;
}

static relive_status apply_nothing(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)state;
    (void)event;
    return RELIVE_OK;
}

relive_kind rl_kit_probe_kind(const char *name)
{
    static const char *const events[] = {RECEIVED, NULL};
    return (relive_kind){RELIVE_KIND_INIT,        .name = name,
                         .state_size = 1,         .raw_events = events,
                         .decide = store_message, .apply = apply_nothing};
}

static relive_status keep_message(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    struct probe *probe = relive_argument(turn);
    rl_kit_show_message(&probe->received, turn->system, message);
    return RELIVE_OK;
}

static struct probe *find_probe(const relive_kit *kit, const char *name)
{
    struct probe *probe = kit->probes;
    while (probe && strcmp(probe->name, name) != 0)
        probe = probe->next;
    return probe;
}

static struct probe *add_probe(relive_kit *kit, const char *name)
{
    size_t size = strlen(name) + 1;
    struct probe *probe = rl_allocate(kit->allocator, sizeof *probe + size);
    if (!probe)
        return NULL;
    *probe = (struct probe){.next = kit->probes, .received = rl_buffer(kit->allocator)};
    memcpy(probe->name, name, size);
    kit->probes = probe;
    return probe;
}

relive_status relive_kit_probe(relive_kit *kit, const char *name, relive_ref *actor)
{
    relive_status status = rl_kit_check(kit);
    if (status != RELIVE_OK)
        return status;
    if (!name || !actor || strchr(name, '/'))
        return rl_kit_fail(kit, RELIVE_INVALID,
                           "a probe needs a name without a slash, and a place for its reference");
    struct probe *probe = find_probe(kit, name);
    if (!probe && !(probe = add_probe(kit, name)))
        return rl_kit_note(kit, rl_no_memory(&kit->error));
    const struct cell *cell = rl_cell_at(&kit->system->cells, probe->actor);
    if (!cell || rl_cell_ref(cell).id != probe->actor.id) {
        const relive_props props = {RELIVE_PROPS_INIT, .receive = keep_message,
                                    .mailbox_capacity = RELIVE_MAX_PENDING};
        const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = name,
                                              .argument = probe};
        status = relive_spawn(kit->system, &props, &options, &probe->actor, &kit->error);
    }
    *actor = probe->actor;
    return rl_kit_note(kit, status);
}

relive_status relive_kit_then_received(relive_kit *kit, const char *name,
                                       const ProtobufCMessage *const *messages)
{
    const struct durable_kind *kind = NULL;
    bool is_durable = name && strchr(name, '/');
    relive_status status = is_durable ? rl_kit_find_kind(kit, name, &kind) : rl_kit_settle(kit);
    if (status != RELIVE_OK)
        return status;
    const struct probe *probe = name && !is_durable ? find_probe(kit, name) : NULL;
    if (is_durable ? kind->model.kind.decide != store_message : !probe)
        return rl_kit_fail(kit, RELIVE_INVALID,
                           QUOTED " is no probe: see relive_kit_probe and `probe_kinds`",
                           name ? name : "");
    struct comparison comparison = rl_comparison(kit, true);
    rl_comparison_expect_all(&comparison, messages);
    if (probe) {
        rl_buffer_append(&comparison.actual, probe->received.data, probe->received.size);
        comparison.actual.failed |= probe->received.failed;
    } else {
        rl_kit_show_events(&comparison, name, true);
    }
    return rl_comparison_end(&comparison, name, "received other messages");
}
