/* Whether a changed flow still fits what the stored one left.
 *
 * State is a replay of history under today's flow. So whatever turns events into state, or decides
 * which actor holds them, must stay. What only decides what is passed on may change. */
#include "runtime/flows/spec_check.h"

#include "base/array.h"
#include "base/error.h"
#include "runtime/flows/summary.h"

/* One actor in both flows. */
struct pair {
    struct checker *checker;
    struct spot actor;
    const struct flow_node *before, *after;
};

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_scalar(const struct json *a, const struct json *b)
{
    double x, y;
    if (rl_slice_equal(a->text, b->text))
        return true;
    return a->kind == JSON_NUMBER &&
           rl_number_read(a->kind, a->text, NULL, &x, NULL) == NUMBER_PLAIN &&
           rl_number_read(b->kind, b->text, NULL, &y, NULL) == NUMBER_PLAIN && x == y;
}

/* But for the order of keys, and how numbers are spelled. */
static bool same_json(struct checker *checker, const struct json *first, const struct json *second)
{
    struct values {
        const struct json *a, *b;
    } next = {first, second};
    struct buffer pending = rl_buffer(checker->arena->allocator);
    rl_buffer_append(&pending, &next, sizeof next);
    bool same = true;
    while (same && pending.size && !pending.failed) {
        pending.size -= sizeof next;
        struct values now = ITEMS(struct values, &pending)[LENGTH(struct values, &pending)];
        same = now.b && now.a->kind == now.b->kind && now.a->count == now.b->count &&
               same_scalar(now.a, now.b);
        if (!same)
            break;
        for (const struct json *a = now.a->first, *b = now.b->first; a; a = a->next, b = b->next) {
            bool in_place = rl_slice_equal(a->key, b->key);
            next =
                (struct values){a, in_place ? b : rl_json_member(now.b, (const char *)a->key.data)};
            rl_buffer_append(&pending, &next, sizeof next);
        }
    }
    checker->out_of_memory |= pending.failed;
    rl_buffer_free(&pending);
    return same;
}

static void refuse(const struct pair *pair, const struct spot *parent, const char *key,
                   const char *was, const char *reason)
{
    struct spot spot = {.parent = parent, .key = key};
    rl_check_error(pair->checker, &spot,
                   "no longer fits the stored actor " QUOTED ", which has %.400s: %s. Change it "
                   "back, or give the flow a new name",
                   pair->after->name, was, reason);
}

static void compare_params(const struct pair *pair)
{
    const struct flow_node *before = pair->before, *after = pair->after;
    struct spot params = {.parent = &pair->actor, .key = "params"};
    const char *was = before->params_json;
    bool differ = !same_json(pair->checker, before->params, after->params);
    switch (after->type) {
    case NODE_STATS:
    case NODE_ZSCORE:
        if (same_text(before->number_field, after->number_field))
            break;
        refuse(pair, &params, "field", was, "its statistics are of the old field");
        return;
    case NODE_WINDOW:
        if (!rl_span_equal(before->window, after->window))
            refuse(pair, &pair->actor, "params", was, "its events are cut into the old windows");
        return;
    case NODE_LOG:
        if (!same_text(before->file, after->file))
            refuse(pair, &params, "file", was, "what it has written is counted for the old place");
        return;
    case NODE_THRESHOLD:
        differ = !same_text(before->number_field, after->number_field) ||
                 before->threshold.op != after->threshold.op ||
                 before->threshold.value != after->threshold.value;
        break;
    case NODE_FILTER:
        break;
    case NODE_FSM:
    case NODE_USER:
        if (!differ || !(after->enabled[CALC_LOCAL] || after->batch != CALC_LOCAL))
            break;
        refuse(pair, &pair->actor, "params", was, "its state came from the old params");
        return;
    }
    if (differ)
        rl_check_warning(pair->checker, &params,
                         "changed; this applies only to rows still to come");
}

static void compare_actor(const struct pair *pair)
{
    const struct flow_node *before = pair->before, *after = pair->after;
    const struct spot *actor = &pair->actor;
    if (!same_text(before->type_name, after->type_name)) {
        refuse(pair, actor, "type", before->type_name, "its history is that of the old type");
        return;
    }
    compare_params(pair);
    if (!same_text(before->group_by, after->group_by))
        refuse(pair, actor, "group", before->group_by ? before->group_by : "none",
               "its events are stored by the old groups");
    if (before->copies != after->copies)
        refuse(pair, actor, "copies", before->copies < after->copies ? "fewer" : "more",
               "its events are shared out among the old copies");
    else if (before->broadcast != after->broadcast)
        refuse(pair, actor, "routing", before->broadcast ? "broadcast" : "round-robin",
               "its events are shared out in the old way");
    if (!rl_span_equal(before->update, after->update))
        refuse(pair, actor, "state", "another update", "its events are cut into the old batches");
    else if (memcmp(before->enabled, after->enabled, sizeof before->enabled) != 0 &&
             (before->type != NODE_USER || before->user_type || after->enabled[CALC_LOCAL] ||
              after->batch != CALC_LOCAL))
        refuse(pair, actor, "state", "other state functions", "its state came from those");
}

static bool same_targets(const struct flow_spec *stored, const struct flow_spec *changed,
                         const struct pair *pair)
{
    if (pair->before->target_count != pair->after->target_count)
        return false;
    for (size_t i = 0; i < pair->before->target_count; i++) {
        const char *name = stored->nodes[pair->before->targets[i]].name;
        bool found = false;
        for (size_t j = 0; j < pair->after->target_count && !found; j++)
            found = same_text(name, changed->nodes[pair->after->targets[j]].name);
        if (!found)
            return false;
    }
    return true;
}

relive_status rl_flow_spec_compare(const struct flow_spec *stored, const struct flow_spec *changed,
                                   struct flow_report *report)
{
    struct arena unused = rl_arena(changed->arena.allocator);
    struct checker checker = {.report = report, .arena = &unused};
    const struct spot root = {0}, actors = {.parent = &root, .key = "actors"};
    const struct spot links = {.parent = &root, .key = "links"};
    size_t errors = report->error_count;
    for (size_t i = 0; i < changed->node_count; i++) {
        const struct flow_node *node = &changed->nodes[i];
        struct pair pair = {.checker = &checker,
                            .actor = {.parent = &actors, .index = node->place},
                            .before = rl_flow_spec_node(stored, rl_slice_of(node->name)),
                            .after = node};
        if (!pair.before) {
            rl_check_warning(&checker, &pair.actor,
                             QUOTED " is new, and gets only rows still to come", node->name);
            continue;
        }
        compare_actor(&pair);
        if (!same_targets(stored, changed, &pair))
            rl_check_warning(&checker, &links,
                             "those from " QUOTED
                             " changed; this applies only to rows still to come",
                             node->name);
    }
    for (size_t i = 0; i < stored->node_count; i++)
        if (!rl_flow_spec_node(changed, rl_slice_of(stored->nodes[i].name)))
            rl_check_error(&checker, &actors,
                           "no longer fits the store, which holds the actor " QUOTED
                           ". Put it back, or give the flow a new name",
                           stored->nodes[i].name);
    return rl_check_outcome(&checker, errors);
}
