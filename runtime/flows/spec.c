/* A whole flow: its actors, the links between them, and their order. */
#include "runtime/flows/spec_check.h"

#include "base/error.h"

#include <relive/limits.h>

struct link {
    size_t from, to; /* places of actors */
    size_t place;
};

/* The flow as it stands in the file. */
struct graph {
    struct flow_node *nodes;
    size_t node_count;
    struct link *links;
    size_t link_count;
};

static const struct flow_node *find_node(const struct flow_node *nodes, size_t count,
                                         struct slice name)
{
    for (size_t i = 0; i < count; i++)
        if (nodes[i].name && rl_slice_equal(rl_slice_of(nodes[i].name), name))
            return &nodes[i];
    return NULL;
}

const struct flow_node *rl_flow_spec_node(const struct flow_spec *spec, struct slice name)
{
    return find_node(spec->nodes, spec->node_count, name);
}

static bool check_list(struct checker *checker, const struct spot *list, size_t most)
{
    if (!rl_check_kind(checker, list, JSON_ARRAY))
        return false;
    if (list->json->count > most)
        rl_check_error(checker, list, "has more than %zu items", most);
    return list->json->count <= most;
}

static void check_clashes(struct checker *checker, const struct spot *actor,
                          const struct flow_node *nodes)
{
    const struct flow_node *node = &nodes[actor->index];
    struct spot name = rl_spot_member(actor, "name"), params = rl_spot_member(actor, "params");
    const struct flow_node *twin =
        node->name ? find_node(nodes, actor->index, rl_slice_of(node->name)) : NULL;
    if (twin)
        rl_check_error(checker, &name, "duplicate name " QUOTED ", which actors[%zu] has too",
                       node->name, twin->place);
    if (node->type != NODE_LOG || !node->file)
        return;
    struct spot file = rl_spot_member(&params, "file");
    for (twin = nodes; twin < node; twin++) {
        if (twin->type == NODE_LOG && twin->file && strcmp(twin->file, node->file) == 0) {
            rl_check_error(checker, &file, "actors[%zu] writes this file too; link both to one log",
                           twin->place);
            return;
        }
    }
}

static void read_actors(struct checker *checker, const struct spot *actors, struct graph *graph)
{
    if (!check_list(checker, actors, FLOW_MAX_NODES))
        return;
    if (!actors->json->count)
        rl_check_error(checker, actors, "must hold at least one actor");
    graph->nodes = rl_check_allocate(checker, actors->json->count, sizeof *graph->nodes);
    for (struct spot actor = rl_spot_first(actors); graph->nodes && actor.json;
         rl_spot_next(&actor)) {
        rl_check_actor(checker, &actor, &graph->nodes[graph->node_count++]);
        check_clashes(checker, &actor, graph->nodes);
    }
}

static struct flow_node *read_end(struct checker *checker, const struct spot *link, const char *key,
                                  const struct graph *graph)
{
    struct spot end = rl_spot_member(link, key);
    const char *name = rl_check_text(checker, &end);
    if (!name || !graph->nodes)
        return NULL;
    const struct flow_node *node = find_node(graph->nodes, graph->node_count, rl_slice_of(name));
    if (node)
        return &graph->nodes[node->place];
    struct suggestion near = {.typed = rl_slice_of(name)};
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].name && checker->report->error_count < FLOW_MAX_PROBLEMS)
            rl_suggest_offer(&near, graph->nodes[i].name);
    rl_check_unknown(checker, &end, "actor", near, NULL);
    return NULL;
}

static void read_link(struct checker *checker, const struct spot *link, struct graph *graph)
{
    if (!rl_check_object(checker, link, WORDS("from", "to")))
        return;
    const struct flow_node *from = read_end(checker, link, "from", graph);
    struct flow_node *to = read_end(checker, link, "to", graph);
    if (!from || !to)
        return;
    for (size_t i = 0; i < graph->link_count; i++) {
        if (graph->links[i].from == from->place && graph->links[i].to == to->place) {
            rl_check_warning(checker, link, "repeats links[%zu]; events pass once",
                             graph->links[i].place);
            return;
        }
    }
    if (from->type == NODE_STATS || from->type == NODE_FSM || from->type == NODE_LOG)
        rl_check_warning(checker, link, "the type '%s' emits nothing, so no event takes this link",
                         from->type_name);
    graph->links[graph->link_count++] = (struct link){from->place, to->place, link->index};
    to->source_count++;
}

static void read_links(struct checker *checker, const struct spot *links, struct graph *graph)
{
    if (!links->json || !check_list(checker, links, FLOW_MAX_LINKS))
        return;
    graph->links = rl_check_allocate(checker, links->json->count, sizeof *graph->links);
    for (struct spot link = rl_spot_first(links); graph->links && link.json; rl_spot_next(&link))
        read_link(checker, &link, graph);
}

/* One level of a search in depth. */
struct visit {
    size_t node;
    size_t next_link;
};

static void report_cycle(struct checker *checker, const struct spot *links,
                         const struct graph *graph, const struct visit *path, size_t depth,
                         const struct link *closing)
{
    struct buffer names = rl_buffer(checker->arena->allocator);
    size_t first = 0;
    while (path[first].node != closing->to)
        first++;
    for (size_t i = first; i < depth; i++)
        rl_buffer_printf(&names, "%.200s -> ", graph->nodes[path[i].node].name);
    checker->out_of_memory |= names.failed;
    struct spot link = {.parent = links, .index = closing->place};
    if (!names.failed)
        rl_check_error(checker, &link, "closes a cycle: %.*s%.200s", (int)names.size,
                       (const char *)names.data, graph->nodes[closing->to].name);
    rl_buffer_free(&names);
}

static void find_cycles(struct checker *checker, const struct spot *links,
                        const struct graph *graph)
{
    enum mark {
        UNSEEN,
        ON_PATH,
        DONE
    } *marks = rl_check_allocate(checker, graph->node_count, sizeof *marks);
    struct visit *path = rl_check_allocate(checker, graph->node_count, sizeof *path);
    for (size_t start = 0; marks && path && start < graph->node_count; start++) {
        size_t depth = marks[start] == UNSEEN;
        path[0] = (struct visit){start, 0};
        while (depth) {
            struct visit *visit = &path[depth - 1];
            marks[visit->node] = visit->next_link < graph->link_count ? ON_PATH : DONE;
            if (marks[visit->node] == DONE) {
                depth--;
                continue;
            }
            const struct link *link = &graph->links[visit->next_link++];
            if (link->from == visit->node && marks[link->to] == ON_PATH)
                report_cycle(checker, links, graph, path, depth, link);
            else if (link->from == visit->node && marks[link->to] == UNSEEN)
                path[depth++] = (struct visit){link->to, 0};
        }
    }
}

/* The graph has no cycle. */
static void put_in_order(struct checker *checker, const struct graph *graph, struct flow_spec *spec)
{
    size_t count = graph->node_count;
    struct flow_node *nodes = rl_check_allocate(checker, count, sizeof *nodes);
    size_t *waiting = rl_check_allocate(checker, count, sizeof *waiting);
    size_t *ranks = rl_check_allocate(checker, count, sizeof *ranks);
    size_t *targets = rl_check_allocate(checker, graph->link_count, sizeof *targets);
    if (!nodes || !waiting || !ranks || !targets)
        return;
    for (size_t place = 0; place < count; place++)
        waiting[place] = graph->nodes[place].source_count;
    size_t used = 0;
    for (size_t rank = 0; rank < count; rank++) {
        size_t place = 0;
        while (waiting[place])
            place++;
        waiting[place] = SIZE_MAX;
        ranks[place] = rank;
        nodes[rank] = graph->nodes[place];
        nodes[rank].targets = targets + used;
        for (size_t i = 0; i < graph->link_count; i++) {
            if (graph->links[i].from != place)
                continue;
            targets[used++] = graph->links[i].to;
            nodes[rank].target_count++;
            waiting[graph->links[i].to]--;
        }
    }
    for (size_t i = 0; i < used; i++)
        targets[i] = ranks[targets[i]];
    spec->nodes = nodes;
    spec->node_count = count;
}

static const struct json *read_json(struct checker *checker, struct slice text)
{
    static const char mark[] = "\xef\xbb\xbf", first_line[] = "bad JSON at column";
    const struct spot root = {0};
    if (text.size > FLOW_MAX_TEXT_BYTES) {
        rl_check_error(checker, &root, "a flow is at most %zu bytes long", FLOW_MAX_TEXT_BYTES);
        return NULL;
    }
    if (text.size >= strlen(mark) && memcmp(text.data, mark, strlen(mark)) == 0)
        text = rl_slice(text.data + strlen(mark), text.size - strlen(mark));
    const struct json *json = NULL;
    relive_error error;
    relive_status status = rl_json_parse(text, RELIVE_MAX_NESTING, checker->arena, &json, &error);
    if (status == RELIVE_NO_MEMORY)
        checker->out_of_memory = true;
    else if (status != RELIVE_OK && strncmp(error.message, first_line, strlen(first_line)) == 0)
        rl_check_error(checker, &root, "bad JSON at line 1, column%s",
                       error.message + strlen(first_line));
    else if (status != RELIVE_OK)
        rl_check_error(checker, &root, "%s", error.message);
    return json;
}

static relive_status read_flow(struct checker *checker, struct slice text, struct flow_spec *spec)
{
    size_t errors = checker->report->error_count;
    const struct spot root = {.json = read_json(checker, text)};
    /* The last three are Coral's, and mean nothing here. */
    if (!root.json || !rl_check_object(checker, &root,
                                       WORDS("name", "actors", "links", "description", "owner",
                                             "projectid", "distribution")))
        return rl_check_outcome(checker, errors);
    struct spot actors = rl_spot_member(&root, "actors"), links = rl_spot_member(&root, "links");
    struct graph graph = {0};
    spec->name = rl_check_name(checker, &root);
    read_actors(checker, &actors, &graph);
    read_links(checker, &links, &graph);
    find_cycles(checker, &links, &graph);
    if (rl_check_outcome(checker, errors) == RELIVE_OK) {
        put_in_order(checker, &graph, spec);
        spec->json = rl_check_json_text(checker, root.json);
    }
    return rl_check_outcome(checker, errors);
}

relive_status rl_flow_spec_parse(struct slice text, const struct type_finder *types,
                                 const struct allocator *allocator, struct flow_spec **spec,
                                 struct flow_report *report)
{
    static const struct type_finder no_types;
    *spec = NULL;
    struct flow_spec *made = rl_allocate_zeroed(allocator, 1, sizeof *made);
    if (!made)
        return RELIVE_NO_MEMORY;
    made->arena = rl_arena(allocator);
    struct checker checker = {report, &made->arena, types ? types : &no_types, false};
    relive_status status = read_flow(&checker, text, made);
    if (status == RELIVE_OK)
        *spec = made;
    else
        rl_flow_spec_free(made);
    return status;
}

void rl_flow_spec_free(struct flow_spec *spec)
{
    if (!spec)
        return;
    const struct allocator *allocator = spec->arena.allocator;
    rl_arena_free(&spec->arena);
    rl_release(allocator, spec);
}
