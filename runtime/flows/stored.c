/* Reading a flow back from its store. */
#include "base/error.h"
#include "runtime/flows/actor.h"

#include <relive/recovery.h>
#include <stdio.h>

struct stored_flow {
    struct flow_spec *spec;
    struct cast cast;
    relive_kind kind;
};

relive_status rl_ledger_read(relive_journal *journal, const char *flow_name, struct ledger *ledger,
                             relive_error *error)
{
    char actor[FLOW_MAX_NAME_BYTES + sizeof LEDGER_SUFFIX];
    (void)snprintf(actor, sizeof actor, "%.*s" LEDGER_SUFFIX, FLOW_MAX_NAME_BYTES, flow_name);
    struct cast cast = {.allocator = ledger->chunk.allocator};
    relive_kind kind = rl_flow_kind(flow_name, &cast);
    relive_replayed *replayed;
    relive_status status = relive_replay(journal, &kind, actor, NULL, &replayed, error);
    if (status != RELIVE_OK)
        return status;
    struct ledger *read = ((const struct flow_actor *)replayed->state)->ledger, fresh = *ledger;
    *ledger = *read;
    *read = fresh;
    ledger->seq = replayed->seq;
    relive_replayed_free(replayed);
    return RELIVE_OK;
}

static relive_status read_spec(relive_journal *journal, const char *actor,
                               const relive_flow_type *const *types, struct flow_spec **spec,
                               relive_error *error)
{
    char name[FLOW_MAX_NAME_BYTES + 1];
    size_t size = strcspn(actor, "/");
    struct ledger ledger = rl_ledger(rl_system_allocator());
    relive_status status = RELIVE_NOT_FOUND;
    if (size && size < sizeof name) {
        memcpy(name, actor, size);
        name[size] = 0;
        status = rl_ledger_read(journal, name, &ledger, error);
    }
    if (status == RELIVE_NOT_FOUND || (status == RELIVE_OK && !ledger.definition.size))
        status = rl_fail(error, RELIVE_NOT_FOUND, QUOTED " belongs to no stored flow", actor);
    if (status == RELIVE_OK)
        status = rl_flow_parse_stored(rl_buffer_slice(&ledger.definition), types,
                                      rl_system_allocator(), spec, error);
    rl_ledger_free(&ledger);
    return status;
}

relive_status rl_stored_flow_open(relive_journal *journal, const char *actor,
                                  const relive_flow_type *const *types, struct stored_flow **stored,
                                  relive_error *error)
{
    struct stored_flow *flow = rl_allocate_zeroed(rl_system_allocator(), 1, sizeof *flow);
    if (!flow)
        return rl_no_memory(error);
    relive_status status = read_spec(journal, actor, types, &flow->spec, error);
    if (status == RELIVE_OK)
        status = rl_cast_init(&flow->cast, flow->spec, rl_system_allocator(), error);
    if (status != RELIVE_OK) {
        rl_stored_flow_close(flow);
        return status;
    }
    flow->kind = rl_flow_kind(flow->spec->name, &flow->cast);
    *stored = flow;
    return RELIVE_OK;
}

void rl_stored_flow_close(struct stored_flow *stored)
{
    if (!stored)
        return;
    rl_cast_free(&stored->cast);
    rl_flow_spec_free(stored->spec);
    rl_release(rl_system_allocator(), stored);
}

const relive_kind *rl_stored_flow_kind(const struct stored_flow *stored)
{
    return &stored->kind;
}

const char *rl_stored_flow_missing_type(const struct stored_flow *stored)
{
    for (size_t i = 0; i < stored->spec->node_count; i++)
        if (stored->spec->nodes[i].type == NODE_USER && !stored->spec->nodes[i].user_type)
            return stored->spec->nodes[i].type_name;
    return NULL;
}
