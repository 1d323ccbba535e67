/* Putting a wreck's snapshots together from chunks, each of which says whose it is. */
#include "journal/lmdb/snapshots.h"
#include "base/hash.h"
#include "journal/lmdb/wreck/inside.h"

struct found_chunk {
    struct snapshot_chunk chunk;
    bool is_live;
};

static int compare_snapshots(const struct snapshot_chunk *a, const struct snapshot_chunk *b)
{
    const uint64_t first[] = {a->entry.name.size, ~a->entry.seq, a->content_hash};
    const uint64_t second[] = {b->entry.name.size, ~b->entry.seq, b->content_hash};
    int order =
        first[0] == second[0] ? memcmp(a->entry.name.data, b->entry.name.data, first[0]) : 0;
    return order ? order : rl_compare_numbers(first, second, COUNT_OF(first));
}

static int in_order(const void *left, const void *right)
{
    const struct found_chunk *a = left, *b = right;
    int order = compare_snapshots(&a->chunk, &b->chunk);
    const uint64_t first[] = {a->chunk.number, !a->is_live};
    const uint64_t second[] = {b->chunk.number, !b->is_live};
    return order ? order : rl_compare_numbers(first, second, COUNT_OF(first));
}

static void collect(const struct wreck *wreck, struct buffer *found)
{
    for (size_t i = 0; i < LENGTH(const uint8_t *, &wreck->chunks); i++) {
        const uint8_t *at = ITEMS(const uint8_t *, &wreck->chunks)[i];
        struct found_chunk one = {.is_live = rl_wreck_is_live(wreck, at)};
        size_t left = (size_t)(wreck->data.data + wreck->data.size - at);
        if (rl_snapshot_chunk_find(rl_slice(at, left), &one.chunk))
            rl_buffer_append(found, &one, sizeof one);
    }
    SORT(struct found_chunk, found, in_order);
}

relive_status rl_wreck_snapshots(struct wreck *wreck, wreck_snapshot_fn *each, void *context,
                                 relive_error *error)
{
    struct buffer found = rl_buffer(wreck->allocator), content = rl_buffer(wreck->allocator);
    collect(wreck, &found);
    const struct found_chunk *chunks = ITEMS(struct found_chunk, &found);
    size_t count = LENGTH(struct found_chunk, &found);
    uint64_t live = 0;
    relive_status status = found.failed ? rl_no_memory(error) : RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < count;) {
        const struct snapshot_chunk *first = &chunks[i].chunk;
        bool is_live = false;
        rl_buffer_clear(&content);
        for (uint32_t next = 0; i < count && compare_snapshots(first, &chunks[i].chunk) == 0; i++) {
            is_live |= chunks[i].is_live;
            if (chunks[i].chunk.number != next)
                continue;
            rl_buffer_append(&content, chunks[i].chunk.content.data, chunks[i].chunk.content.size);
            next++;
        }
        if (content.failed) {
            status = rl_no_memory(error);
        } else if (content.size == first->entry.bytes &&
                   rl_hash(rl_buffer_slice(&content), 0) == first->content_hash) {
            live += is_live;
            status = each(context, &first->entry, rl_buffer_slice(&content), is_live, error);
        }
    }
    wreck->facts.has_all_snapshots = wreck->is_state_last && live == wreck->state.snapshots;
    rl_buffer_free(&content);
    rl_buffer_free(&found);
    return status;
}
