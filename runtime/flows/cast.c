/* From a flow's text and users' types to the role of each node. */
#include "base/error.h"
#include "runtime/flows/flow.h"
#include "runtime/flows/types.h"

struct catalogue {
    const relive_flow_type *const *types;
    const struct allocator *allocator;
};

static size_t count_fields(const relive_flow_type *type)
{
    size_t count = 0;
    while (type->fields && type->fields[count])
        count++;
    return count;
}

static const char *name_at(void *context, size_t index)
{
    const relive_flow_type *const *types = ((const struct catalogue *)context)->types;
    for (size_t i = 0; types && types[i]; i++)
        if (i == index)
            return types[i]->name ? types[i]->name : "";
    return NULL;
}

static bool find_type(void *context, const char *name, struct user_type_facts *facts)
{
    const relive_flow_type *const *types = ((const struct catalogue *)context)->types;
    for (; types && *types; types++) {
        const relive_flow_type *type = *types;
        if (!type->name || strcmp(type->name, name) != 0)
            continue;
        *facts = (struct user_type_facts){type, count_fields(type) > 0, type->batch != NULL};
        return true;
    }
    return false;
}

static const char *flaw_in(const relive_flow_type *type)
{
    size_t fields = count_fields(type);
    if (fields > RELIVE_FLOW_MAX_FIELDS)
        return "has more `fields` than RELIVE_FLOW_MAX_FIELDS";
    if (fields && !type->update && !type->batch)
        return "has `fields`, so it needs `update` or `batch`";
    if (!fields && (type->update || type->batch))
        return "has `update` or `batch`, so it needs `fields`";
    if (!fields && !type->trigger)
        return "does nothing; give it a `trigger`, or `fields`";
    return NULL;
}

static relive_status check_type(void *context, const void *given, const char *params_json,
                                relive_error *error)
{
    const relive_flow_type *type = given;
    const char *flaw = flaw_in(type);
    if (flaw)
        return rl_fail(error, RELIVE_INVALID, "the plug-in's type " QUOTED " %s", type->name, flaw);
    struct arena arena = rl_arena(((const struct catalogue *)context)->allocator);
    relive_flow_object params;
    relive_status status = rl_object_parse(params_json, &arena, &params, error);
    if (status == RELIVE_OK && type->check && (flaw = type->check(&params)))
        status = rl_fail(error, RELIVE_INVALID, "%s", flaw);
    rl_arena_free(&arena);
    return status;
}

relive_status rl_flow_parse(struct slice text, const relive_flow_type *const *types,
                            const struct allocator *allocator, struct flow_spec **spec,
                            struct flow_report *report)
{
    struct catalogue catalogue = {types, allocator};
    struct type_finder finder = {find_type, name_at, check_type, &catalogue, false};
    return rl_flow_spec_parse(text, &finder, allocator, spec, report);
}

relive_status rl_flow_parse_stored(struct slice text, const relive_flow_type *const *types,
                                   const struct allocator *allocator, struct flow_spec **spec,
                                   relive_error *error)
{
    struct catalogue catalogue = {types, allocator};
    struct type_finder finder = {find_type, name_at, check_type, &catalogue, true};
    struct flow_report report = rl_flow_report(allocator);
    relive_status status = rl_flow_spec_parse(text, &finder, allocator, spec, &report);
    if (status == RELIVE_NO_MEMORY || report.errors.failed)
        status = rl_no_memory(error);
    else if (status != RELIVE_OK)
        status = rl_fail(error, RELIVE_INCOMPATIBLE, "the stored flow does not fit this code: %.*s",
                         (int)report.errors.size - 1, (const char *)report.errors.data);
    rl_flow_report_free(&report);
    return status;
}

static size_t words_of(const struct flow_node *node)
{
    switch (node->type) {
    case NODE_STATS:
    case NODE_ZSCORE:
        return offsetof(union figures, median) / sizeof(uint64_t) + 1;
    case NODE_FSM:
        return 1;
    case NODE_USER:
        return node->user_type ? count_fields(node->user_type) : 0;
    default:
        return 0;
    }
}

static struct role role_of(const struct flow_node *node, const struct allocator *allocator)
{
    struct role role = {.node = node, .allocator = allocator, .words = words_of(node)};
    bool is_window = node->type == NODE_WINDOW;
    role.user = node->type == NODE_USER ? node->user_type : NULL;
    role.is_stateful = role.words > 0 || is_window;
    role.has_trigger = node->type == NODE_ZSCORE || (role.user && role.user->trigger);
    role.cuts = is_window || node->batch != CALC_LOCAL;
    if (role.cuts)
        role.span = is_window ? node->window : node->update;
    if (role.span.unit == SPAN_MS) {
        role.span.size *= 1000;
        role.span.slide *= 1000;
    }
    /* To be up to date at each event, a batch of all events cannot be read back at each. With
     * log-batch it is read back once, as the actor wakes, and then kept. */
    bool is_all = role.span.unit == SPAN_ALL;
    role.holds = is_window || node->enabled[COLLECT_LOCAL] || (is_all && node->enabled[LOG_BATCH]);
    role.is_remote = node->batch >= (is_all ? SPARK_BATCH : LOG_BATCH);
    role.waits = role.is_remote && role.has_trigger && !is_all;
    role.shares = node->batch >= LOG_BATCH;
    return role;
}

relive_status rl_cast_init(struct cast *cast, const struct flow_spec *spec,
                           const struct allocator *allocator, relive_error *error)
{
    *cast = (struct cast){.spec = spec, .allocator = allocator, .arena = rl_arena(allocator)};
    cast->roles = rl_arena_allocate(&cast->arena, (spec->node_count + 1) * sizeof *cast->roles);
    relive_status status = cast->roles ? RELIVE_OK : rl_no_memory(error);
    for (size_t i = 0; status == RELIVE_OK && i < spec->node_count; i++) {
        struct role *role = &cast->roles[i];
        *role = role_of(&spec->nodes[i], allocator);
        if (role->user)
            status = rl_object_parse(role->node->params_json, &cast->arena, &role->params, error);
    }
    /* A node's targets come after it. */
    for (size_t i = spec->node_count; status == RELIVE_OK && i--;) {
        for (size_t j = 0; j < spec->nodes[i].target_count; j++) {
            unsigned wrapping = rl_role_input_wrapping(&cast->roles[spec->nodes[i].targets[j]]);
            if (wrapping > cast->roles[i].wrapping)
                cast->roles[i].wrapping = wrapping;
        }
    }
    return status;
}

void rl_cast_free(struct cast *cast)
{
    rl_arena_free(&cast->arena);
}

const struct role *rl_cast_find(const struct cast *cast, const char *actor)
{
    size_t size = strlen(cast->spec->name);
    if (strncmp(actor, cast->spec->name, size) != 0 || actor[size] != '/')
        return NULL;
    const char *name = actor + size + 1;
    const struct flow_node *node =
        rl_flow_spec_node(cast->spec, rl_slice(name, strcspn(name, "/#")));
    return node ? &cast->roles[node - cast->spec->nodes] : NULL;
}
