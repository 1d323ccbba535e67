/* The `params` of each built-in type. Each may also hold `group`, as Coral allows. */
#include "runtime/flows/spec_check.h"

#include "base/error.h"

#include <stdlib.h>

static const char *read_field(struct checker *checker, const struct spot *object, const char *key)
{
    struct spot field = rl_spot_member(object, key);
    return rl_check_filled_text(checker, &field);
}

static int read_choice(struct checker *checker, const struct spot *object, const char *key,
                       const char *const *words)
{
    struct spot choice = rl_spot_member(object, key);
    return rl_check_choice(checker, &choice, words);
}

static void read_threshold(struct checker *checker, const struct spot *params,
                           struct flow_node *node)
{
    node->number_field = read_field(checker, params, "key");
    struct spot threshold = rl_spot_member(params, "threshold");
    rl_check_number(checker, &threshold, &node->threshold.value);
    int op = -1;
    if (rl_spot_member(params, "op").json)
        op = read_choice(checker, params, "op", WORDS("<", "<=", ">", ">=", "==", "!="));
    node->threshold.op = op < 0 ? COMPARE_AT_LEAST : (enum comparison)op;
}

static void read_filters(struct checker *checker, const struct spot *params, struct flow_node *node)
{
    struct spot list = rl_spot_member(params, "filters");
    if (!rl_check_kind(checker, &list, JSON_ARRAY))
        return;
    struct prefix_filter *items = rl_check_allocate(checker, list.json->count, sizeof *items);
    node->filters.items = items;
    for (struct spot item = rl_spot_first(&list); items && item.json; rl_spot_next(&item)) {
        if (!rl_check_object(checker, &item, WORDS("type", "function", "field", "param")))
            continue;
        struct prefix_filter *filter = &items[node->filters.count++];
        struct spot param = rl_spot_member(&item, "param");
        read_choice(checker, &item, "type", WORDS("startswith"));
        filter->include = read_choice(checker, &item, "function", WORDS("include", "exclude")) == 0;
        filter->field = read_field(checker, &item, "field");
        filter->prefix = rl_check_text(checker, &param);
    }
}

static void read_stats(struct checker *checker, const struct spot *params, struct flow_node *node)
{
    node->number_field = read_field(checker, params, "field");
}

static void read_window(struct checker *checker, const struct spot *params, struct flow_node *node)
{
    bool by_count = read_choice(checker, params, "method", WORDS("count", "time")) == 0;
    int64_t most = by_count ? FLOW_MAX_WINDOW_EVENTS : FLOW_MAX_SPAN_MS;
    struct spot number = rl_spot_member(params, "number");
    struct spot sliding = rl_spot_member(params, "sliding");
    node->window.unit = by_count ? SPAN_EVENTS : SPAN_MS;
    node->window.size = rl_check_whole(checker, &number, 1, most);
    node->window.slide =
        sliding.json ? rl_check_whole(checker, &sliding, 1, most) : node->window.size;
    rl_check_overlap(checker, &sliding, node->window);
}

static void read_zscore(struct checker *checker, const struct spot *params, struct flow_node *node)
{
    node->number_field = read_field(checker, params, "field");
    struct spot score = rl_spot_member(params, "score");
    rl_check_number(checker, &score, &node->score);
}

/* Whether it is an object of a bounded size. Its keys must differ, and be C strings. */
static bool check_map(struct checker *checker, const struct spot *map)
{
    if (!rl_check_kind(checker, map, JSON_OBJECT))
        return false;
    if (map->json->count > FLOW_MAX_FSM_KEYS) {
        rl_check_error(checker, map, "has more than %d keys", FLOW_MAX_FSM_KEYS);
        return false;
    }
    for (struct spot member = rl_spot_first(map); member.json; rl_spot_next(&member)) {
        if (strlen(member.key) != member.json->key.size)
            rl_check_error(checker, &member, "a key must not hold a NUL");
        else if (rl_json_member(map->json, member.key) != member.json)
            rl_check_error(checker, &member, "is given twice");
    }
    return true;
}

static int compare_states(const void *a, const void *b)
{
    return strcmp(((const struct fsm_state *)a)->name, ((const struct fsm_state *)b)->name);
}

static int compare_moves(const void *a, const void *b)
{
    return strcmp(((const struct fsm_move *)a)->input, ((const struct fsm_move *)b)->input);
}

static size_t find_state(struct checker *checker, const struct spot *spot,
                         const struct flow_node *node)
{
    struct fsm_state wanted = {.name = rl_check_text(checker, spot)};
    if (!wanted.name || !node->fsm.states)
        return 0;
    const struct fsm_state *found =
        bsearch(&wanted, node->fsm.states, node->fsm.state_count, sizeof wanted, compare_states);
    if (found)
        return (size_t)(found - node->fsm.states);
    struct suggestion near = {.typed = rl_slice_of(wanted.name)};
    for (size_t i = 0; i < node->fsm.state_count; i++)
        rl_suggest_offer(&near, node->fsm.states[i].name);
    rl_check_unknown(checker, spot, "state", near, NULL);
    return 0;
}

static void read_moves(struct checker *checker, const struct spot *row,
                       const struct flow_node *node, struct fsm_state *state)
{
    if (!check_map(checker, row))
        return;
    struct fsm_move *moves = rl_check_allocate(checker, row->json->count, sizeof *moves);
    if (!moves)
        return;
    for (struct spot move = rl_spot_first(row); move.json; rl_spot_next(&move))
        moves[move.index] = (struct fsm_move){move.key, find_state(checker, &move, node)};
    qsort(moves, row->json->count, sizeof *moves, compare_moves);
    state->moves = moves;
    state->move_count = row->json->count;
}

static bool has_state(const struct fsm_state *states, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(states[i].name, name) == 0)
            return true;
    return false;
}

/* The table's keys, and the states that it only leads to. Returns how many there are. */
static size_t list_states(struct checker *checker, const struct spot *table,
                          struct fsm_state *states)
{
    size_t count = 0;
    for (struct spot row = rl_spot_first(table); row.json; rl_spot_next(&row))
        states[count++].name = row.key;
    for (struct spot row = rl_spot_first(table); row.json; rl_spot_next(&row)) {
        for (struct spot move = rl_spot_first(&row); move.json; rl_spot_next(&move)) {
            const char *next = (const char *)move.json->text.data;
            if (move.json->kind != JSON_STRING || count == FLOW_MAX_FSM_KEYS ||
                has_state(states, count, next))
                continue;
            states[count++].name = next;
            rl_check_warning(checker, &move, QUOTED " has no row in the table, so it is never left",
                             next);
        }
    }
    return count;
}

static void read_table(struct checker *checker, const struct spot *table, struct flow_node *node)
{
    size_t room = table->json->count;
    for (const struct json *row = table->json->first; row; row = row->next)
        room += row->count;
    struct fsm_state *states = rl_check_allocate(checker, room, sizeof *states);
    if (!states)
        return;
    size_t count = list_states(checker, table, states);
    qsort(states, count, sizeof *states, compare_states);
    node->fsm.states = states;
    node->fsm.state_count = count;
    for (struct spot row = rl_spot_first(table); row.json; rl_spot_next(&row)) {
        struct fsm_state wanted = {.name = row.key};
        struct fsm_state *state = bsearch(&wanted, states, count, sizeof wanted, compare_states);
        if (state)
            read_moves(checker, &row, node, state);
    }
}

static void read_fsm(struct checker *checker, const struct spot *params, struct flow_node *node)
{
    node->fsm.key = read_field(checker, params, "key");
    struct spot table = rl_spot_member(params, "table"), start = rl_spot_member(params, "s0");
    if (check_map(checker, &table))
        read_table(checker, &table, node);
    node->fsm.start = find_state(checker, &start, node);
}

static void read_log(struct checker *checker, const struct spot *params, struct flow_node *node)
{
    if (rl_spot_member(params, "file").json)
        node->file = read_field(checker, params, "file");
    if (node->file && strcmp(node->file, "-") == 0)
        node->file = NULL;
}

void rl_check_params(struct checker *checker, const struct spot *params, struct flow_node *node)
{
    static const struct {
        void (*read)(struct checker *checker, const struct spot *params, struct flow_node *node);
        const char *keys[5];
    } types[NODE_USER] = {
        [NODE_THRESHOLD] = {read_threshold, {"key", "threshold", "op", "group"}},
        [NODE_FILTER] = {read_filters, {"filters", "group"}},
        [NODE_STATS] = {read_stats, {"field", "group"}},
        [NODE_WINDOW] = {read_window, {"method", "number", "sliding", "group"}},
        [NODE_ZSCORE] = {read_zscore, {"field", "score", "group"}},
        [NODE_FSM] = {read_fsm, {"key", "table", "s0", "group"}},
        [NODE_LOG] = {read_log, {"file", "group"}},
    };
    if (!params->json || rl_check_object(checker, params, types[node->type].keys))
        types[node->type].read(checker, params, node);
}
