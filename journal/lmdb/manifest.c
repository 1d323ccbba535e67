/* The manifest's bytes. */
#include "journal/lmdb/manifest.h"

#include "base/error.h"
#include "journal/lmdb/generation.h"

enum {
    INDEX_VERSION = 1,
    MANIFEST_MAX_BYTES = 1 << 20,
};

/* In the place of a run with the id 0. */
static const uint8_t manifest_key[8] = {0};

void rl_manifest_put(const struct manifest *manifest, struct buffer *puts)
{
    const struct coverage *covered = &manifest->covered;
    const uint64_t head[] = {
        INDEX_VERSION,          covered->position,         covered->totals.events,
        covered->totals.actors, covered->totals.deletions, covered->totals.position,
        covered->hole.first,    covered->hole.last,        manifest->count};
    struct buffer value = rl_buffer(puts->allocator);
    rl_buffer_append_u64(&value, 0);
    for (size_t i = 0; i < COUNT_OF(head); i++)
        rl_buffer_append_varint(&value, head[i]);
    for (size_t i = 0; i < manifest->count; i++) {
        const struct run_shape *run = &manifest->runs[i]->shape;
        const uint64_t fields[] = {run->id,        run->first_position, run->last_position,
                                   run->entries,   run->keys,           run->filter_blocks,
                                   run->level,     run->position_bytes, run->chunk_bytes,
                                   run->clipped_to};
        for (size_t j = 0; j < COUNT_OF(fields); j++)
            rl_buffer_append_varint(&value, fields[j]);
    }
    if (value.failed) {
        puts->failed = true;
    } else {
        struct slice key = rl_slice(manifest_key, sizeof manifest_key);
        rl_item_seal(key, value.data, value.size);
        rl_puts_add(puts, TABLE_INDEX, key, rl_buffer_slice(&value));
    }
    rl_buffer_free(&value);
}

static void read_coverage(struct reader *reader, struct coverage *covered)
{
    covered->position = rl_read_varint(reader);
    covered->totals.events = rl_read_varint(reader);
    covered->totals.actors = rl_read_varint(reader);
    covered->totals.deletions = rl_read_varint(reader);
    covered->totals.position = rl_read_varint(reader);
    covered->hole.first = rl_read_varint(reader);
    covered->hole.last = rl_read_varint(reader);
}

static bool read_shape(struct reader *reader, struct run_shape *shape)
{
    shape->id = rl_read_varint(reader);
    shape->first_position = rl_read_varint(reader);
    shape->last_position = rl_read_varint(reader);
    shape->entries = rl_read_varint(reader);
    shape->keys = rl_read_varint(reader);
    shape->filter_blocks = (uint32_t)rl_read_varint(reader);
    shape->level = (uint8_t)rl_read_varint(reader);
    shape->position_bytes = (uint8_t)rl_read_varint(reader);
    shape->chunk_bytes = (uint8_t)rl_read_varint(reader);
    shape->clipped_to = rl_read_varint(reader);
    return !reader->failed && shape->filter_blocks > 0 && shape->level < RUN_LEVELS &&
           shape->position_bytes <= sizeof(uint64_t) && shape->chunk_bytes <= sizeof(uint32_t);
}

static relive_status parse(const struct generation *generation, struct reader *reader,
                           struct manifest *manifest)
{
    const struct allocator *allocator = generation->host->allocator;
    if (rl_read_varint(reader) != INDEX_VERSION)
        return RELIVE_DAMAGED;
    read_coverage(reader, &manifest->covered);
    uint64_t count = rl_read_varint(reader);
    /* Beside the mover, LMDB can hold a transaction whose batches the queue has yet to release. */
    uint64_t covered = manifest->covered.position;
    if (reader->failed || count > reader->left ||
        (covered > generation->queue.released_to &&
         covered > atomic_load(&generation->queue.committed)))
        return RELIVE_DAMAGED;
    manifest->runs = rl_allocate(allocator, (size_t)count * sizeof *manifest->runs);
    if (!manifest->runs)
        return RELIVE_NO_MEMORY;
    /* Each page of a filter takes memory here, and all but a run's last take a page of the file. */
    uint64_t pages_left = rl_database_file_bytes(&generation->database) / PAGE_BYTES + count;
    for (; manifest->count < count; manifest->count++) {
        struct run_shape shape;
        if (!read_shape(reader, &shape) || rl_run_filter_pages(&shape) > pages_left)
            return RELIVE_DAMAGED;
        pages_left -= rl_run_filter_pages(&shape);
        manifest->runs[manifest->count] = rl_run_create(allocator, &shape);
        if (!manifest->runs[manifest->count])
            return RELIVE_NO_MEMORY;
    }
    return RELIVE_OK;
}

relive_status rl_manifest_read(struct view *view, struct manifest *manifest, relive_error *error)
{
    *manifest = (struct manifest){0};
    struct item item;
    relive_status status =
        rl_view_get(view, TABLE_INDEX, rl_slice(manifest_key, sizeof manifest_key), &item, error);
    if (status != RELIVE_OK)
        return status;
    struct reader reader = rl_item_open(&item, MANIFEST_MAX_BYTES);
    status = parse(view->generation, &reader, manifest);
    if (status == RELIVE_OK)
        return RELIVE_OK;
    rl_manifest_free(view->generation->host->allocator, manifest);
    if (status == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    return rl_fail(error, RELIVE_DAMAGED,
                   "the index is missing, damaged or of another version; no event is lost: run "
                   "`relive recover` to rebuild it");
}

relive_status rl_manifest_explain(struct view *view, relive_error *error)
{
    struct item item;
    if (rl_view_get(view, TABLE_INDEX, rl_slice(manifest_key, sizeof manifest_key), &item, NULL) !=
        RELIVE_OK)
        return RELIVE_DAMAGED;
    struct reader reader = rl_item_open(&item, MANIFEST_MAX_BYTES);
    uint64_t version = rl_read_varint(&reader);
    if (reader.failed || version <= INDEX_VERSION)
        return RELIVE_DAMAGED;
    return rl_fail_newer(error, "the index, which `relive recover` can derive again,", version,
                         INDEX_VERSION);
}

void rl_manifest_free(const struct allocator *allocator, struct manifest *manifest)
{
    for (size_t i = 0; i < manifest->count; i++)
        rl_run_free(allocator, manifest->runs[i]);
    rl_release(allocator, manifest->runs);
    *manifest = (struct manifest){0};
}

size_t rl_manifest_find(const struct manifest *manifest, uint64_t id)
{
    size_t index = 0;
    while (index < manifest->count && manifest->runs[index]->shape.id != id)
        index++;
    return index;
}

bool rl_manifest_parse_alone(const struct item *item, struct coverage *covered,
                             struct buffer *shapes)
{
    if (!rl_slice_equal(item->key, rl_slice(manifest_key, sizeof manifest_key)))
        return false;
    struct reader reader = rl_item_open(item, MANIFEST_MAX_BYTES);
    if (rl_read_varint(&reader) != INDEX_VERSION)
        return false;
    read_coverage(&reader, covered);
    for (uint64_t count = rl_read_varint(&reader); count; count--) {
        struct run_shape shape;
        if (!read_shape(&reader, &shape))
            return false;
        rl_buffer_append(shapes, &shape, sizeof shape);
    }
    return !reader.failed;
}
