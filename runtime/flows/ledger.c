/* What a flow remembers of itself. */
#include "runtime/flows/ledger.h"

#include "base/array.h"
#include "base/error.h"
#include "base/hash.h"

struct ledger rl_ledger(const struct allocator *allocator)
{
    struct buffer empty = rl_buffer(allocator);
    struct marks none = {rl_table(allocator), empty};
    return (struct ledger){.definition = empty, .chunk = empty, .sources = none, .files = none};
}

void rl_ledger_free(struct ledger *ledger)
{
    rl_buffer_free(&ledger->definition);
    rl_buffer_free(&ledger->chunk);
    rl_table_free_items(&ledger->sources.by_name);
    rl_buffer_free(&ledger->sources.in_order);
    rl_table_free_items(&ledger->files.by_name);
    rl_buffer_free(&ledger->files.in_order);
}

static struct mark *find(const struct marks *marks, const char *name)
{
    struct table_search search = rl_table_search(&marks->by_name, rl_hash(rl_slice_of(name), 0));
    struct mark *mark;
    do
        mark = rl_table_match(&marks->by_name, &search);
    while (mark && strcmp(mark->name, name) != 0);
    return mark;
}

const struct mark *rl_marks_find(const struct marks *marks, const char *name)
{
    return find(marks, name);
}

static bool set_mark(struct marks *marks, const char *name, struct flow_progress progress)
{
    struct mark *mark = find(marks, name);
    if (!mark) {
        const struct allocator *allocator = marks->in_order.allocator;
        mark = rl_allocate(allocator, sizeof *mark + strlen(name) + 1);
        if (!mark || !rl_buffer_reserve(&marks->in_order, sizeof(void *)) ||
            !rl_table_insert(&marks->by_name, rl_hash(rl_slice_of(name), 0), mark)) {
            rl_release(allocator, mark);
            return false;
        }
        memcpy(mark->name, name, strlen(name) + 1);
        rl_buffer_append(&marks->in_order, (const void *)&mark, sizeof(void *));
    }
    mark->progress = progress;
    return true;
}

void rl_chunk_head_write(struct buffer *to, const struct chunk_head *head)
{
    rl_buffer_append_u64(to, head->number);
    rl_buffer_append_u8(to, head->is_recorded);
    rl_buffer_append_u64(to, (uint64_t)head->now);
    rl_buffer_append_sized(to, rl_slice_with_nul(head->source));
    rl_buffer_append_u64(to, head->progress.rows);
    rl_buffer_append_u64(to, head->progress.hash);
}

struct chunk_head rl_chunk_head_read(struct reader *reader)
{
    struct chunk_head head = {.number = rl_read_u64(reader)};
    head.is_recorded = rl_read_u8(reader) != 0;
    head.now = (int64_t)rl_read_u64(reader);
    head.source = rl_read_text(reader);
    head.progress.rows = rl_read_u64(reader);
    head.progress.hash = rl_read_u64(reader);
    return head;
}

static bool replace(struct buffer *buffer, struct slice bytes)
{
    rl_buffer_clear(buffer);
    rl_buffer_append(buffer, bytes.data, bytes.size);
    return !buffer->failed;
}

relive_status rl_ledger_apply(struct ledger *ledger, const char *type, struct slice event,
                              relive_error *error)
{
    struct reader reader = rl_reader(event);
    bool has_room = true;
    if (strcmp(type, EVENT_DEFINED) == 0) {
        has_room = replace(&ledger->definition, event);
    } else if (strcmp(type, EVENT_CHUNK) == 0) {
        struct chunk_head head = rl_chunk_head_read(&reader);
        ledger->has_rows = true;
        ledger->is_recorded = head.is_recorded;
        ledger->now = head.now;
        has_room = replace(&ledger->chunk, event) &&
                   (reader.failed || !head.source ||
                    set_mark(&ledger->sources, head.source, head.progress));
    } else {
        if (strcmp(type, EVENT_DONE) == 0)
            rl_buffer_clear(&ledger->chunk);
        else
            reader.failed = strcmp(type, EVENT_LENGTHS) != 0;
        while (has_room && reader.left && !reader.failed) {
            const char *file = rl_read_text(&reader);
            struct flow_progress length = {.rows = rl_read_varint(&reader)};
            length.hash = rl_read_varint(&reader);
            has_room = reader.failed || !file || set_mark(&ledger->files, file, length);
        }
    }
    if (reader.failed)
        return rl_fail(error, RELIVE_INCOMPATIBLE, "it is no event of a flow's input");
    return has_room ? RELIVE_OK : rl_no_memory(error);
}

static void save_marks(const struct marks *marks, struct buffer *to)
{
    rl_buffer_append_varint(to, marks->by_name.count);
    for (size_t i = 0; i < marks->by_name.count; i++) {
        const struct mark *mark = ITEMS(struct mark *, &marks->in_order)[i];
        rl_buffer_append_sized(to, rl_slice_with_nul(mark->name));
        rl_buffer_append_varint(to, mark->progress.rows);
        rl_buffer_append_varint(to, mark->progress.hash);
    }
}

static bool load_marks(struct marks *marks, struct reader *reader)
{
    for (uint64_t left = rl_read_varint(reader); left; left--) {
        const char *name = rl_read_text(reader);
        struct flow_progress progress = {.rows = rl_read_varint(reader)};
        progress.hash = rl_read_varint(reader);
        if (reader->failed || !name || !set_mark(marks, name, progress))
            return false;
    }
    return !reader->failed;
}

void rl_ledger_save(const struct ledger *ledger, struct buffer *to)
{
    rl_buffer_append_u8(to, ledger->has_rows);
    rl_buffer_append_u8(to, ledger->is_recorded);
    rl_buffer_append_u64(to, (uint64_t)ledger->now);
    rl_buffer_append_sized(to, rl_buffer_slice(&ledger->definition));
    rl_buffer_append_sized(to, rl_buffer_slice(&ledger->chunk));
    save_marks(&ledger->sources, to);
    save_marks(&ledger->files, to);
}

bool rl_ledger_load(struct ledger *ledger, struct slice saved)
{
    struct reader reader = rl_reader(saved);
    ledger->has_rows = rl_read_u8(&reader) != 0;
    ledger->is_recorded = rl_read_u8(&reader) != 0;
    ledger->now = (int64_t)rl_read_u64(&reader);
    return replace(&ledger->definition, rl_read_sized(&reader)) &&
           replace(&ledger->chunk, rl_read_sized(&reader)) &&
           load_marks(&ledger->sources, &reader) && load_marks(&ledger->files, &reader);
}

static void show_marks(const char *key, const struct marks *marks, struct buffer *to)
{
    rl_buffer_printf(to, ",\"%s\":{", key);
    for (size_t i = 0; i < marks->by_name.count; i++) {
        const struct mark *mark = ITEMS(struct mark *, &marks->in_order)[i];
        rl_buffer_append_text(to, i ? "," : "");
        rl_json_write_string(to, rl_slice_of(mark->name));
        rl_buffer_append_u8(to, ':');
        rl_json_write_u64(to, mark->progress.rows);
    }
    rl_buffer_append_u8(to, '}');
}

void rl_ledger_show(const struct ledger *ledger, struct buffer *to)
{
    rl_buffer_append_text(to, "{\"flow\":");
    rl_buffer_append(to, ledger->definition.data, ledger->definition.size);
    rl_buffer_append_text(to, ledger->definition.size ? "" : "null");
    show_marks("rows", &ledger->sources, to);
    show_marks("log_bytes", &ledger->files, to);
    rl_buffer_append_u8(to, '}');
}
