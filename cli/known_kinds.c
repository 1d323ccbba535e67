/* Finding the flows in a store, by the names of their actors. */
#include "cli/known_kinds.h"

#include "base/error.h"
#include "cli/report.h"
#include "runtime/flows/flow.h"

#include <relive/recovery.h>

struct known_flow {
    struct known_flow *next;
    struct stored_flow *stored;
};

static relive_status open_flow(struct known_kinds *known, const char *actor,
                               const relive_kind **kind, relive_error *error)
{
    struct known_flow *flow = rl_allocate_zeroed(rl_system_allocator(), 1, sizeof *flow);
    if (!flow)
        return rl_no_memory(error);
    relive_status status =
        rl_stored_flow_open(known->journal, actor, known->call->types, &flow->stored, error);
    if (status != RELIVE_OK) {
        rl_release(rl_system_allocator(), flow);
        return status;
    }
    flow->next = known->flows;
    known->flows = flow;
    *kind = rl_stored_flow_kind(flow->stored);
    return RELIVE_OK;
}

static void pass_over(struct known_kinds *known, const char *actor)
{
    size_t size = strcspn(actor, "/") + 1;
    if (size < sizeof known->other) {
        memcpy(known->other, actor, size);
        known->other[size] = '\0';
    }
}

relive_status known_kinds_find(struct known_kinds *known, const char *actor,
                               const relive_kind **kind, relive_error *error)
{
    *kind = relive_kind_of(known->call->kinds, actor);
    for (const struct known_flow *flow = known->flows; flow && !*kind; flow = flow->next)
        *kind =
            relive_kind_of((const relive_kind *[]){rl_stored_flow_kind(flow->stored), NULL}, actor);
    if (*kind || !strchr(actor, '/') ||
        (known->other[0] && strncmp(actor, known->other, strlen(known->other)) == 0))
        return RELIVE_OK;
    relive_status status = open_flow(known, actor, kind, error);
    if (status != RELIVE_NOT_FOUND)
        return status;
    pass_over(known, actor);
    return RELIVE_OK;
}

bool known_kinds_is_flow(const struct known_kinds *known, const relive_kind *kind)
{
    for (const struct known_flow *flow = known->flows; flow; flow = flow->next)
        if (rl_stored_flow_kind(flow->stored) == kind)
            return true;
    return false;
}

bool known_kinds_is_ledger(struct known_kinds *known, const char *actor)
{
    const relive_kind *kind;
    relive_error error;
    return strcmp(actor + strcspn(actor, "/"), LEDGER_SUFFIX) == 0 &&
           known_kinds_find(known, actor, &kind, &error) == RELIVE_OK &&
           known_kinds_is_flow(known, kind);
}

static void look_for_flow(struct known_kinds *known, const char *actor)
{
    const relive_kind *kind;
    relive_error error;
    if (known_kinds_find(known, actor, &kind, &error) == RELIVE_OK)
        return;
    /* Damage is for the verb to find, and may hide whether this is a flow at all. */
    if (error.status != RELIVE_DAMAGED)
        report_note("the flow of " QUOTED " is not replayed: %s", actor, error.message);
    pass_over(known, actor);
}

static relive_status look_at_each(void *context, const relive_actor_info *info)
{
    look_for_flow(context, info->actor);
    return RELIVE_OK;
}

const relive_kind *const *known_kinds_list(struct known_kinds *known, const char *actor)
{
    const relive_kind *const *given = known->call->kinds;
    if (actor)
        look_for_flow(known, actor);
    else /* The verb meets whatever stops this, and reports it. */
        (void)relive_list_actors(known->journal, look_at_each, known, NULL);
    if (!known->flows)
        return given;
    size_t count = 0;
    while (given && given[count])
        count++;
    for (const struct known_flow *flow = known->flows; flow; flow = flow->next)
        count++;
    known->list = rl_allocate_zeroed(rl_system_allocator(), count + 1, sizeof(const relive_kind *));
    if (!known->list) {
        report_failure(RELIVE_NO_MEMORY, "there is no memory to replay the flows");
        return given;
    }
    const relive_kind **next = known->list;
    for (size_t i = 0; given && given[i]; i++)
        *next++ = given[i];
    for (const struct known_flow *flow = known->flows; flow; flow = flow->next) {
        const relive_kind *kind = rl_stored_flow_kind(flow->stored);
        const char *missing = rl_stored_flow_missing_type(flow->stored);
        if (missing && known->lists_only_whole)
            report_note("the flow " QUOTED " is not replayed: its type " QUOTED
                        " needs --plugin SO",
                        kind->name, missing);
        else
            *next++ = kind;
    }
    return known->list[0] ? known->list : NULL;
}

void known_kinds_free(struct known_kinds *known)
{
    while (known->flows) {
        struct known_flow *flow = known->flows;
        known->flows = flow->next;
        rl_stored_flow_close(flow->stored);
        rl_release(rl_system_allocator(), flow);
    }
    rl_release(rl_system_allocator(), (void *)known->list);
}
