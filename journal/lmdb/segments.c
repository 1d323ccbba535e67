/* Cutting blocks into segments, and joining them. */
#include "journal/lmdb/segments.h"

#include "base/error.h"
#include "journal/lmdb/generation.h"

static struct slice key_of_segment(uint8_t *to, struct slice key, uint32_t number)
{
    rl_put_u32(rl_put_slice(to, key), number);
    return rl_slice(to, key.size + (number ? SEGMENT_NUMBER_BYTES : 0));
}

bool rl_segments_next(struct segments *segments, struct item *segment)
{
    struct slice value = segments->whole.value;
    size_t offset = (size_t)segments->next * PAGE_VALUE_BYTES;
    if (offset >= value.size)
        return false;
    size_t left = value.size - offset;
    segment->key = key_of_segment(segments->key, segments->whole.key, segments->next++);
    segment->value =
        rl_slice(value.data + offset, left < PAGE_VALUE_BYTES ? left : PAGE_VALUE_BYTES);
    return true;
}

/* Without a cursor, so that whoever is stepping through the table keeps their place. */
static struct slice get_segment(struct view *view, enum table_id table, struct slice key,
                                size_t number)
{
    uint8_t bytes[SEGMENT_KEY_MAX_BYTES];
    MDB_val wanted = rl_value_of(key_of_segment(bytes, key, (uint32_t)number)), value;
    int code =
        mdb_get(view->transaction, view->generation->database.tables[table], &wanted, &value);
    view->spoiled |= code != 0 && code != MDB_NOTFOUND;
    if (code != 0 || value.mv_size > PAGE_VALUE_BYTES)
        return rl_slice(NULL, 0);
    return rl_slice(value.mv_data, value.mv_size);
}

relive_status rl_segments_read(struct view *view, enum table_id table, const struct item *first,
                               size_t offset, size_t size, struct slice *bytes, relive_error *error)
{
    bool is_at_hand = offset + size <= first->value.size;
    *bytes = is_at_hand ? rl_slice(first->value.data + offset, size) : rl_slice(NULL, 0);
    if (is_at_hand || first->value.size != PAGE_VALUE_BYTES)
        return RELIVE_OK;
    struct buffer *joined = &view->joined;
    if (!joined->allocator)
        *joined = rl_buffer(view->generation->host->allocator);
    rl_buffer_clear(joined);
    /* It grows only by what is there, since the size may come from damaged bytes. */
    while (joined->size < size && !joined->failed) {
        size_t at = offset + joined->size, skipped = at % PAGE_VALUE_BYTES;
        struct slice segment = get_segment(view, table, first->key, at / PAGE_VALUE_BYTES);
        if (segment.size <= skipped)
            return RELIVE_OK;
        rl_buffer_append(joined, segment.data + skipped, segment.size - skipped);
    }
    if (joined->failed)
        return rl_no_memory(error);
    *bytes = rl_slice(joined->data, size);
    return RELIVE_OK;
}

relive_status rl_segments_join(struct view *view, enum table_id table, struct item *item,
                               relive_error *error)
{
    if (item->value.size != PAGE_VALUE_BYTES)
        return RELIVE_OK;
    size_t size = rl_block_claimed_size(item->value.data, view->generation->store_id);
    struct slice whole;
    relive_status status = rl_segments_read(view, table, item, 0, size, &whole, error);
    item->value = whole;
    return status;
}
