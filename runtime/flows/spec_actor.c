/* One item of a flow's `actors`: its name, type, group and copies. */
#include "runtime/flows/spec_check.h"

#include "base/error.h"
#include "base/text.h"

static const char *const type_names[NODE_USER + 1] = {"threshold", "filter", "stats", "window",
                                                      "zscore",    "fsm",    "log",   NULL};

const char *rl_check_name(struct checker *checker, const struct spot *object)
{
    struct spot spot = rl_spot_member(object, "name");
    const char *name = rl_check_filled_text(checker, &spot);
    if (!name)
        return NULL;
    size_t size = strlen(name);
    if (size > FLOW_MAX_NAME_BYTES)
        rl_check_error(checker, &spot, "is longer than %d bytes", FLOW_MAX_NAME_BYTES);
    for (size_t at = 0, step; at < size; at += step) {
        uint32_t code = 0;
        step = rl_utf8_decode(rl_slice(name + at, size - at), &code);
        if (!step || code == '/' || code == '#' || rl_code_is_unsafe(code)) {
            rl_check_error(checker, &spot, QUOTED " must not hold '/', '#' or a control code",
                           name);
            break;
        }
    }
    return name;
}

/* False if the type is unknown. */
static bool read_type(struct checker *checker, const struct spot *actor, struct flow_node *node,
                      struct user_type_facts *facts)
{
    const struct type_finder *types = checker->types;
    struct spot spot = rl_spot_member(actor, "type");
    const char *name = rl_check_text(checker, &spot);
    node->type = NODE_USER;
    node->type_name = name ? name : "";
    if (!name)
        return false;
    for (enum node_type type = NODE_THRESHOLD; type < NODE_USER; type++) {
        if (strcmp(name, type_names[type]) != 0)
            continue;
        node->type = type;
        facts->has_batch = type == NODE_STATS || type == NODE_ZSCORE;
        facts->stateful = facts->has_batch || type == NODE_WINDOW || type == NODE_FSM;
        return true;
    }
    if (types->find && types->find(types->context, name, facts)) {
        node->user_type = facts->type;
        return true;
    }
    if (types->accept_unknown)
        return false;
    struct suggestion near = {.typed = rl_slice_of(name)};
    const char *other;
    for (size_t i = 0; types->name_at && (other = types->name_at(types->context, i)); i++)
        rl_suggest_offer(&near, other);
    rl_check_unknown(checker, &spot, "type", near, type_names);
    return false;
}

/* Keeps the params without `group`, so that where that stands makes no difference. */
static void keep_params(struct checker *checker, const struct json *params, struct flow_node *node)
{
    const struct json *first = params && params->kind == JSON_OBJECT ? params->first : NULL;
    struct json *copy = rl_check_allocate(checker, first ? params->count + 1 : 1, sizeof *copy);
    if (!copy)
        return;
    copy->kind = JSON_OBJECT;
    struct json **end = &copy->first;
    for (const struct json *member = first; member; member = member->next) {
        if (rl_slice_equal(member->key, rl_slice_of("group")))
            continue;
        *end = &copy[++copy->count];
        **end = *member;
        end = &(*end)->next;
    }
    *end = NULL;
    node->params = copy;
    node->params_json = rl_check_json_text(checker, copy);
}

static void read_user_params(struct checker *checker, const struct spot *params,
                             struct flow_node *node)
{
    const struct type_finder *types = checker->types;
    if (params->json && !rl_check_kind(checker, params, JSON_OBJECT))
        return;
    const struct json *field = rl_json_member(params->json, "field");
    if (field && field->kind == JSON_STRING && field->text.size)
        node->number_field = (const char *)field->text.data;
    if (!node->user_type || !types->check || !node->params_json)
        return;
    relive_error error = {0};
    relive_status status = types->check(types->context, node->user_type, node->params_json, &error);
    checker->out_of_memory |= status == RELIVE_NO_MEMORY;
    if (status != RELIVE_OK)
        rl_check_error(checker, params, "%s",
                       error.message[0] ? error.message : "the type refuses them");
}

static void read_group(struct checker *checker, const struct spot *actor, const struct spot *params,
                       struct flow_node *node)
{
    struct spot beside = rl_spot_member(actor, "group"), inside = rl_spot_member(params, "group");
    if (beside.json && inside.json)
        rl_check_error(checker, &inside, "is also given beside 'params'; keep one of them");
    const struct spot *group = beside.json ? &beside : &inside;
    if (!group->json)
        return;
    struct spot by = rl_spot_member(group, "by");
    if (group->json->kind == JSON_STRING)
        node->group_by = rl_check_filled_text(checker, group);
    else if (rl_check_object(checker, group, WORDS("by")))
        node->group_by = rl_check_filled_text(checker, &by);
}

static void read_copies(struct checker *checker, const struct spot *actor, struct flow_node *node)
{
    struct spot copies = rl_spot_member(actor, "copies");
    struct spot routing = rl_spot_member(actor, "routing");
    int64_t count = copies.json ? rl_check_whole(checker, &copies, 1, FLOW_MAX_COPIES) : 1;
    node->has_copies = count > 1;
    node->copies = node->has_copies ? (uint32_t)count : 1;
    if (routing.json && rl_check_choice(checker, &routing, WORDS("round-robin", "broadcast")) == 1)
        node->broadcast = node->has_copies;
}

static void warn_of_drift(struct checker *checker, const struct spot *actor,
                          const struct flow_node *node, bool has_batch)
{
    struct spot copies = rl_spot_member(actor, "copies");
    if (node->has_copies && !node->broadcast && node->batch < LOG_BATCH)
        rl_check_warning(checker, &copies,
                         "these copies have only local state, and each sees a share of the events, "
                         "so they drift apart%s",
                         has_batch ? "; with log-batch they agree at each batch's end" : "");
}

void rl_check_actor(struct checker *checker, const struct spot *actor, struct flow_node *node)
{
    node->place = actor->index;
    node->type = NODE_USER;
    if (!rl_check_object(
            checker, actor,
            WORDS("name", "type", "params", "group", "state", "copies", "routing", "description")))
        return;
    node->name = rl_check_name(checker, actor);
    struct user_type_facts facts = {0};
    bool is_known = read_type(checker, actor, node, &facts);
    if (!is_known)
        facts = (struct user_type_facts){.stateful = true, .has_batch = true};
    struct spot params = rl_spot_member(actor, "params"), state = rl_spot_member(actor, "state");
    keep_params(checker, params.json, node);
    if (node->type == NODE_USER)
        read_user_params(checker, &params, node);
    else
        rl_check_params(checker, &params, node);
    read_group(checker, actor, &params, node);
    read_copies(checker, actor, node);
    rl_check_state(checker, &state, facts, node);
    if (!is_known || !facts.stateful)
        return;
    if (!node->enabled[CALC_LOCAL] && node->batch == CALC_LOCAL)
        rl_check_error(checker, &state, "all state functions are off; enable at least one");
    warn_of_drift(checker, actor, node, facts.has_batch);
}
