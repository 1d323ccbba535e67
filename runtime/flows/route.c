/* A chunk at one node: its inputs split by group, one command to each actor, and what they emit
 * put back in the order of the inputs. Inputs that are too much for one command, or for its reply,
 * go in parts. */
#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"
#include "runtime/flows/driver.h"
#include "runtime/flows/protocol.h"

#include <inttypes.h>
#include <relive/limits.h>
#include <stdio.h>

enum {
    MAX_GROUP_BYTES = 3600, /* leaves room in a name for the flow, the node, a hash and a copy */
    MAX_PART_BYTES = 16 << 20,
    ITEM_BYTES = 64, /* allowed for what goes with an event in a command or a reply */
    MAX_PART_WINDOWS = 500000,
    ID_BYTES = 64
};

/* The actors of one group. */
struct group {
    const char *name; /* without a copy's number */
    uint32_t copies;  /* 0 if it is one actor, with no number */
    bool is_due;
    struct buffer items;  /* of its Take */
    struct buffer places; /* size_t: of each item among the node's inputs */
    size_t first_call;
};

struct emission {
    uint64_t order[3]; /* the input's place plus one, or 0 for a timer; the copy; as they came */
    struct passage *passage;
};

/* An event of the windows that a reply tells of. */
struct member {
    struct slice json;
    uint64_t windows; /* that it has yet to be in */
};

/* Some of a node's inputs, from `first` up to `end`. */
struct part {
    size_t first, end;
};

struct routing {
    struct flow *flow;
    const struct chunk *chunk;
    const struct role *role;
    size_t index; /* of the node */
    const struct buffer *inputs;
    struct part part;
    struct table by_name;
    struct buffer groups; /* struct group * */
    struct buffer name, scratch, emissions, members, claims;
    size_t stem_size; /* of "flow/node" in `name` */
    relive_error *error;
};

static struct group *group_at(const struct routing *routing, size_t index)
{
    return index < routing->groups.size / sizeof(void *)
               ? ITEMS(struct group *, &routing->groups)[index]
               : NULL;
}

static struct group *find_group(struct routing *routing, struct slice name)
{
    uint64_t hash = rl_hash(name, 0);
    struct table_search search = rl_table_search(&routing->by_name, hash);
    struct group *group;
    while ((group = rl_table_match(&routing->by_name, &search)))
        if (rl_slice_equal(name, rl_slice_of(group->name)))
            return group;
    struct arena *arena = &routing->flow->arena;
    const struct flow_node *node = routing->role->node;
    const char *copy = rl_arena_copy_text(arena, name.data, name.size);
    group = rl_arena_allocate(arena, sizeof *group);
    if (!group || !copy || !rl_buffer_reserve(&routing->groups, sizeof(void *)) ||
        !rl_table_insert(&routing->by_name, hash, group))
        return NULL;
    bool has_no_group = node->group_by && name.size == routing->stem_size;
    *group = (struct group){.name = copy,
                            .copies = node->has_copies && !has_no_group ? node->copies : 0,
                            .items = rl_buffer(arena->allocator),
                            .places = rl_buffer(arena->allocator)};
    rl_append_pointer(&routing->groups, group);
    return group;
}

/* A value that cannot be part of a name is cut, and told from others by its hash. */
static void append_group(struct buffer *name, struct slice value)
{
    size_t size = strnlen((const char *)value.data, MAX_GROUP_BYTES);
    size = rl_utf8_valid_size(rl_slice(value.data, size));
    rl_buffer_append_u8(name, '/');
    rl_buffer_append(name, value.data, size);
    if (size == value.size)
        return;
    uint8_t hash[16];
    rl_hash_wide(value, hash);
    rl_buffer_printf(name, "~%016" PRIx64 "%016" PRIx64, rl_get_u64(hash), rl_get_u64(hash + 8));
}

static bool read_number(const struct routing *routing, const struct passage *passage, double *value)
{
    for (struct reader readings = rl_reader(passage->readings); readings.left;) {
        uint64_t node = rl_read_varint(&readings);
        *value = rl_number_load(&readings);
        if (node == routing->index)
            return true;
    }
    return rl_object_number(passage->tree, routing->role->node->number_field, value);
}

/* Only as much of the event as the node needs. */
static void append_item(const struct routing *routing, const struct passage *passage,
                        bool is_skipped, struct buffer *to)
{
    const struct flow_node *node = routing->role->node;
    double value = 0;
    struct slice text = {0};
    if (node->type == NODE_FSM) {
        text = rl_object_text(passage->tree, node->fsm.key);
        is_skipped |= !text.size || memchr(text.data, 0, text.size);
    } else if (!node->number_field || node->type == NODE_USER) {
        text = rl_slice_of(passage->json);
    }
    is_skipped = is_skipped || (node->number_field && !read_number(routing, passage, &value));
    int flags = is_skipped ? ITEM_SKIPPED
                           : (node->number_field ? ITEM_VALUE : 0) | (text.data ? ITEM_TEXT : 0);
    rl_buffer_append_u8(to, (uint8_t)flags);
    rl_buffer_append_u64(to, (uint64_t)passage->time);
    if (flags & ITEM_VALUE)
        rl_number_save(to, value);
    if (flags & ITEM_TEXT)
        rl_buffer_append_sized(to, text);
}

static relive_status split(struct routing *routing)
{
    const struct flow_node *node = routing->role->node;
    bool reads_fields = node->group_by || node->number_field || node->type == NODE_FSM;
    struct group *group = NULL;
    for (size_t place = routing->part.first; place < routing->part.end; place++) {
        struct passage *passage = PASSAGES(routing->inputs)[place];
        relive_status status =
            reads_fields ? rl_passage_parse(routing->flow, passage, routing->error) : RELIVE_OK;
        if (status != RELIVE_OK)
            return status;
        struct slice value = {0};
        if (node->group_by && (value = rl_object_text(passage->tree, node->group_by)).data)
            append_group(&routing->name, value);
        if (!routing->name.failed && (node->group_by || !group))
            group = find_group(routing, rl_buffer_slice(&routing->name));
        if (routing->name.failed || !group)
            return rl_no_memory(routing->error);
        routing->name.size = routing->stem_size;
        append_item(routing, passage, node->group_by && !value.data, &group->items);
        rl_buffer_append(&group->places, &place, sizeof place);
    }
    return RELIVE_OK;
}

/* All of a group's copies hear of the time, whichever one's timer it was. */
static relive_status note_alarms(struct routing *routing)
{
    for (struct reader alarms = rl_reader(routing->chunk->alarms); alarms.left;) {
        const char *actor = rl_read_text(&alarms);
        if (alarms.failed || !actor || rl_cast_find(&routing->flow->cast, actor) != routing->role)
            continue;
        const char *mark = routing->role->node->has_copies ? strrchr(actor, '#') : NULL;
        struct group *group =
            find_group(routing, rl_slice(actor, mark ? (size_t)(mark - actor) : strlen(actor)));
        if (!group)
            return rl_no_memory(routing->error);
        group->is_due = true;
    }
    return RELIVE_OK;
}

static uint32_t actors_of(const struct group *group)
{
    return group->copies ? group->copies : 1;
}

/* It lasts until the next call; NULL if memory runs out. */
static const char *actor_of(struct routing *routing, const struct group *group, uint32_t copy)
{
    if (!group->copies)
        return group->name;
    rl_buffer_clear(&routing->name);
    rl_buffer_printf(&routing->name, "%s#%" PRIu32, group->name, copy);
    rl_buffer_append_u8(&routing->name, 0);
    return routing->name.failed ? NULL : (const char *)routing->name.data;
}

/* Calls every actor, in the order of the groups and then of the copies. */
static relive_status call_all(struct routing *routing, const char *type)
{
    struct flow *flow = routing->flow;
    const struct chunk_head *head = &routing->chunk->head;
    struct buffer *command = &routing->scratch;
    bool takes = strcmp(type, COMMAND_TAKE) == 0;
    char id[ID_BYTES];
    (void)snprintf(id, sizeof id, "%s-%" PRIu64 "-%zu", takes ? "take" : "score", head->number,
                   routing->part.first);
    relive_status status = RELIVE_OK;
    struct group *group;
    for (size_t i = 0; status == RELIVE_OK && (group = group_at(routing, i)); i++) {
        rl_buffer_clear(command);
        if (takes) {
            rl_buffer_append_u8(command, (uint8_t)((head->is_recorded ? TAKE_RECORDED : 0) |
                                                   (group->is_due ? TAKE_TICK : 0)));
            rl_buffer_append_u64(command, (uint64_t)head->now);
            rl_buffer_append(command, group->items.data, group->items.size);
            command->failed |= group->items.failed || group->places.failed;
            group->first_call = rl_flow_call_count(flow);
        }
        for (uint32_t copy = 0; status == RELIVE_OK && copy < actors_of(group); copy++) {
            const char *actor = actor_of(routing, group, copy);
            status = actor ? rl_flow_call(flow, actor, type, command, id, routing->error)
                           : rl_no_memory(routing->error);
        }
    }
    return status == RELIVE_OK ? rl_flow_await(flow, routing->error) : status;
}

static relive_status settle_batches(struct routing *routing)
{
    relive_status status = RELIVE_OK;
    const struct group *group;
    for (size_t i = 0; status == RELIVE_OK && (group = group_at(routing, i)); i++) {
        const char *actor = actor_of(routing, group, 0);
        struct slice reply = rl_flow_reply(routing->flow, group->first_call);
        status = actor ? rl_claims_add(&routing->claims, routing->role, actor, group->copies > 0,
                                       reply, routing->error)
                       : rl_no_memory(routing->error);
    }
    return status == RELIVE_OK ? rl_batches_submit(routing->flow, &routing->claims, routing->error)
                               : status;
}

static relive_status mark_as_outlier(struct routing *routing, struct passage *passage)
{
    struct buffer *line = &routing->scratch;
    rl_buffer_clear(line);
    rl_buffer_append_u8(line, '{');
    for (const struct json *member = passage->tree->first; member; member = member->next) {
        if (rl_slice_equal(member->key, rl_slice_of("outlier")))
            continue;
        rl_json_write_string(line, member->key);
        rl_buffer_append_u8(line, ':');
        rl_json_write(line, member);
        rl_buffer_append_u8(line, ',');
    }
    rl_buffer_append_text(line, "\"outlier\":true}");
    passage->tree = NULL;
    passage->json =
        line->failed ? NULL : rl_arena_copy_text(&routing->flow->arena, line->data, line->size);
    return passage->json ? RELIVE_OK : rl_no_memory(routing->error);
}

/* A window has closed. The members for which it was the last are dropped. */
static void retire_members(struct routing *routing)
{
    struct member *members = ITEMS(struct member, &routing->members);
    size_t kept = 0;
    for (size_t i = 0; i < LENGTH(struct member, &routing->members); i++)
        if (--members[i].windows)
            members[kept++] = members[i];
    routing->members.size = kept * sizeof *members;
}

static void tell_left_out(struct routing *routing, const char *actor, uint8_t note,
                          struct reader *notes)
{
    struct flow *flow = routing->flow;
    uint64_t amount = rl_read_varint(notes);
    if (note == NOTE_EXCESS) {
        flow->left_out += amount;
        rl_log(&flow->host, RELIVE_LOG_ERROR, RELIVE_INVALID, actor,
               QUOTED ": its last %" PRIu64
                      " events for a chunk of rows are left out: the limit on what a "
                      "type emits for one is %zu bytes",
               actor, amount, FLOW_MAX_EMITTED_BYTES);
        return;
    }
    flow->left_out++;
    if (note == NOTE_TOO_DEEP) {
        rl_log(&flow->host, RELIVE_LOG_ERROR, RELIVE_INVALID, actor,
               QUOTED ": an event that it emitted is left out: it is nested more than %" PRIu64
                      " levels deep, the limit at this place in the flow",
               actor, amount);
        return;
    }
    retire_members(routing);
    rl_log(&flow->host, RELIVE_LOG_ERROR, RELIVE_INVALID, actor,
           QUOTED ": a window of %" PRIu64 " events and %" PRIu64
                  " bytes is left out: the limit is %zu "
                  "bytes and %d JSON values",
           actor, rl_read_varint(notes), amount, FLOW_MAX_WINDOW_BYTES, RELIVE_MAX_JSON_VALUES);
}

/* Of all the members. */
static relive_status make_window(struct routing *routing, struct passage *passage)
{
    struct buffer *line = &routing->scratch;
    struct member *members = ITEMS(struct member, &routing->members);
    rl_buffer_clear(line);
    rl_buffer_append_text(line, "{\"data\":[");
    for (size_t i = 0; i < LENGTH(struct member, &routing->members); i++) {
        if (i)
            rl_buffer_append_u8(line, ',');
        rl_buffer_append(line, members[i].json.data, members[i].json.size);
    }
    rl_buffer_append_text(line, "]}");
    if (line->failed || routing->members.failed)
        return rl_no_memory(routing->error);
    retire_members(routing);
    *passage =
        (struct passage){.json = rl_arena_copy_text(&routing->flow->arena, line->data, line->size),
                         .time = passage->time,
                         .row = passage->row};
    return passage->json ? RELIVE_OK : rl_no_memory(routing->error);
}

/* Makes the event that a note tells of, from the one that caused it. */
static relive_status derive(struct routing *routing, uint8_t note, struct reader *notes,
                            struct passage **passage)
{
    struct arena *arena = &routing->flow->arena;
    const struct passage *cause = *passage;
    struct passage *made = *passage = rl_arena_allocate(arena, sizeof *made);
    if (!made)
        return rl_no_memory(routing->error);
    *made = cause ? *cause : (struct passage){.time = routing->chunk->head.now};
    if (note == NOTE_WINDOW)
        return make_window(routing, made);
    if (note == NOTE_OUTLIER && made->tree)
        return mark_as_outlier(routing, made);
    struct slice json = rl_read_sized(notes);
    /* A trigger that emits what it got passes it on, with its numbers' notation. */
    if (cause && rl_slice_equal(json, rl_slice_of(cause->json)))
        return RELIVE_OK;
    *made = (struct passage){.json = rl_arena_copy_text(arena, json.data, json.size),
                             .time = made->time,
                             .row = made->row};
    return made->json ? RELIVE_OK : rl_no_memory(routing->error);
}

/* `notes_call` is the Take, or the Score of a trigger that waited. */
static relive_status read_notes(struct routing *routing, const struct group *group, uint32_t copy,
                                size_t notes_call)
{
    struct reader take = rl_reader(rl_flow_reply(routing->flow, group->first_call + copy));
    struct reader notes = rl_reader(rl_flow_reply(routing->flow, notes_call));
    struct reply_head head = rl_reply_head_read(&take);
    (void)rl_reply_head_read(&notes);
    rl_buffer_clear(&routing->members);
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && notes.left) {
        uint8_t note = rl_read_u8(&notes);
        if (note == NOTE_MEMBER) {
            struct member member = {.windows = rl_read_varint(&notes)};
            member.json = rl_read_sized(&notes);
            rl_buffer_append(&routing->members, &member, sizeof member);
            continue;
        }
        if (note == NOTE_OVERSIZE || note == NOTE_EXCESS || note == NOTE_TOO_DEEP) {
            tell_left_out(routing, group->name, note, &notes);
            continue;
        }
        uint64_t ordinal = rl_read_varint(&notes);
        uint64_t item = head.first_item + (ordinal - head.first_ordinal) * head.stride;
        if (ordinal ? item >= LENGTH(size_t, &group->places) : note != NOTE_WINDOW)
            return rl_fail(routing->error, RELIVE_INCOMPATIBLE,
                           QUOTED " answered for an event that it was not sent", group->name);
        size_t place = ordinal ? ITEMS(size_t, &group->places)[item] : 0;
        struct emission emission = {{ordinal ? place + 1 : 0, copy, routing->emissions.size},
                                    ordinal ? PASSAGES(routing->inputs)[place] : NULL};
        if (note != NOTE_PASS)
            status = derive(routing, note, &notes, &emission.passage);
        rl_buffer_append(&routing->emissions, &emission, sizeof emission);
    }
    return status;
}

static int compare_emissions(const void *a, const void *b)
{
    return rl_compare_numbers(((const struct emission *)a)->order,
                              ((const struct emission *)b)->order, 3);
}

static relive_status collect(struct routing *routing, size_t call, struct buffer *emitted)
{
    relive_status status = RELIVE_OK;
    const struct group *group;
    size_t actors = 0;
    for (size_t i = 0; (group = group_at(routing, i)); i++)
        for (uint32_t copy = 0; status == RELIVE_OK && copy < actors_of(group); copy++)
            status = read_notes(routing, group, copy, call + actors++);
    if (status != RELIVE_OK || routing->emissions.failed)
        return status != RELIVE_OK ? status : rl_no_memory(routing->error);
    if (actors > 1)
        SORT(struct emission, &routing->emissions, compare_emissions);
    for (size_t i = 0; i < LENGTH(struct emission, &routing->emissions); i++)
        rl_append_pointer(emitted, ITEMS(struct emission, &routing->emissions)[i].passage);
    return RELIVE_OK;
}

static relive_status route(struct routing *routing, struct buffer *emitted)
{
    const struct role *role = routing->role;
    relive_status status = routing->name.failed ? rl_no_memory(routing->error) : split(routing);
    if (status == RELIVE_OK && role->span.unit == SPAN_MS && !routing->part.first)
        status = note_alarms(routing);
    size_t notes_call = rl_flow_call_count(routing->flow);
    if (status == RELIVE_OK)
        status = call_all(routing, COMMAND_TAKE);
    if (status == RELIVE_OK && role->is_remote && role->span.unit != SPAN_ALL) {
        status = settle_batches(routing);
        if (status != RELIVE_OK || !role->waits)
            return status;
        notes_call = rl_flow_call_count(routing->flow);
        status = call_all(routing, COMMAND_SCORE);
    }
    return status == RELIVE_OK ? collect(routing, notes_call, emitted) : status;
}

static relive_status route_part(struct flow *flow, const struct chunk *chunk,
                                const struct role *role, struct part part, struct buffer *emitted,
                                relive_error *error)
{
    size_t index = (size_t)(role - flow->cast.roles), first_call = rl_flow_call_count(flow);
    struct routing routing = {.flow = flow,
                              .chunk = chunk,
                              .role = role,
                              .index = index,
                              .inputs = &flow->inputs[index],
                              .part = part,
                              .by_name = rl_table(flow->host.allocator),
                              .error = error};
    routing.groups = routing.name = routing.scratch = routing.emissions = routing.members =
        routing.claims = rl_buffer(flow->host.allocator);
    rl_buffer_printf(&routing.name, "%s/%s", flow->kind.name, role->node->name);
    routing.stem_size = routing.name.size;
    relive_status status = route(&routing, emitted);
    rl_flow_forget(flow, first_call);
    struct group *group;
    for (size_t i = 0; (group = group_at(&routing, i)); i++) {
        rl_buffer_free(&group->items);
        rl_buffer_free(&group->places);
    }
    rl_table_free(&routing.by_name);
    rl_buffer_free(&routing.groups);
    rl_buffer_free(&routing.name);
    rl_buffer_free(&routing.scratch);
    rl_buffer_free(&routing.emissions);
    rl_buffer_free(&routing.members);
    rl_claims_free(&routing.claims);
    return status;
}

/* It depends on the inputs alone, so a chunk that is run again has the same parts and ids.
 *
 * A reply has a note for each window or batch that closes. Beyond those that were open, there are
 * no more of them in time than the inputs fall in, nor than slides fit between their times. */
static size_t end_of_part(const struct role *role, const struct buffer *inputs, size_t first)
{
    const struct flow_span *span = &role->span;
    int64_t overlap = span->unit == SPAN_MS ? span->size / span->slide + 1 : 0;
    int64_t earliest = INT64_MAX, latest = INT64_MIN, windows = 0;
    size_t bytes = 0, end = first;
    for (; end < PASSAGE_COUNT(inputs); end++) {
        const struct passage *passage = PASSAGES(inputs)[end];
        bytes += strlen(passage->json) + ITEM_BYTES;
        windows += overlap;
        earliest = passage->time < earliest ? passage->time : earliest;
        latest = passage->time > latest ? passage->time : latest;
        bool closes_many =
            windows > MAX_PART_WINDOWS && (latest - earliest) / span->slide > MAX_PART_WINDOWS;
        if (end > first && (bytes > MAX_PART_BYTES || closes_many))
            break;
    }
    return end;
}

relive_status rl_flow_route(struct flow *flow, const struct chunk *chunk, const struct role *role,
                            struct buffer *emitted, relive_error *error)
{
    const struct buffer *inputs = &flow->inputs[role - flow->cast.roles];
    struct part part = {0};
    relive_status status;
    do {
        part = (struct part){part.end, end_of_part(role, inputs, part.end)};
        status = route_part(flow, chunk, role, part, emitted, error);
    } while (status == RELIVE_OK && part.end < PASSAGE_COUNT(inputs));
    return status == RELIVE_OK ? status
                               : rl_context(error, status, "actor " QUOTED, role->node->name);
}
