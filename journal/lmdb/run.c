/* A run's pages and its filter: reading and writing them. */
#include "journal/lmdb/run.h"

#include "base/error.h"
#include "journal/lmdb/generation.h"

#include <inttypes.h>

enum {
    KIND_ENTRIES = 0,
    KIND_FILTER = 1,
    PREFIX_BYTES = 9, /* of every key: the run's id, and the kind of page */
    FENCE_BYTES = 16,
    PAGE_HEADER_BYTES = CHECKSUM_BYTES + FENCE_BYTES,

    /* A key sets one bit in each eighth of one block, so that a test touches one cache line. */
    FILTER_BLOCK_BYTES = 64,
    FILTER_PROBES = 8,
    FILTER_BITS_PER_KEY = 12,
    FILTER_PAGE_BLOCKS = (PAGE_VALUE_BYTES - CHECKSUM_BYTES) / FILTER_BLOCK_BYTES,
};

static const struct entry highest = {UINT64_MAX, UINT64_MAX, 0};

static void put_fence(uint8_t *to, const struct entry *fence)
{
    rl_put_u64(to, fence->key);
    rl_put_u64(to + 8, fence->position);
}

static struct entry get_fence(const uint8_t *from)
{
    return (struct entry){rl_get_u64(from), rl_get_u64(from + 8), 0};
}

struct slice rl_run_page_key(struct run_key *key, uint64_t id, const struct entry *fence)
{
    rl_put_u64(key->bytes, id);
    key->bytes[8] = KIND_ENTRIES;
    put_fence(key->bytes + PREFIX_BYTES, fence);
    return rl_slice(key->bytes, sizeof key->bytes);
}

static struct slice filter_key(struct run_key *key, uint64_t id, size_t page)
{
    rl_put_u64(key->bytes, id);
    key->bytes[8] = KIND_FILTER;
    rl_put_u32(key->bytes + PREFIX_BYTES, (uint32_t)page);
    return rl_slice(key->bytes, PREFIX_BYTES + sizeof(uint32_t));
}

static relive_status fail_damaged(const struct run_shape *shape, relive_error *error)
{
    rl_error_set(error, RELIVE_DAMAGED,
                 "the index of positions %" PRIu64 " to %" PRIu64
                 " is damaged; no event is lost: run `relive recover` to rebuild it",
                 shape->first_position, shape->last_position);
    return RELIVE_DAMAGED;
}

size_t rl_run_filter_pages(const struct run_shape *shape)
{
    return ((size_t)shape->filter_blocks + FILTER_PAGE_BLOCKS - 1) / FILTER_PAGE_BLOCKS;
}

struct run *rl_run_create(const struct allocator *allocator, const struct run_shape *shape)
{
    struct run *run = rl_allocate_zeroed(
        allocator, 1, sizeof *run + rl_run_filter_pages(shape) * sizeof run->filter[0]);
    if (run)
        run->shape = *shape;
    return run;
}

void rl_run_free(const struct allocator *allocator, struct run *run)
{
    for (size_t i = 0; run && i < rl_run_filter_pages(&run->shape); i++)
        rl_release(allocator, atomic_load(&run->filter[i]));
    rl_release(allocator, run);
}

/* ---- The filter ---- */

/* It rises with the key, so the filter is written in the same pass as the entries. */
static size_t filter_block_of(const struct run_shape *shape, uint64_t key)
{
    return (size_t)((key >> 32) * shape->filter_blocks >> 32);
}

/* The bit, counted from the start of the block, that a key sets for one probe. */
static unsigned filter_bit_of(uint64_t key, unsigned probe)
{
    uint64_t mixed = (key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return probe * 64 + (unsigned)(mixed >> (58 - 6 * probe) & 63);
}

static size_t filter_page_bytes(const struct run_shape *shape, size_t page)
{
    size_t blocks = shape->filter_blocks - page * FILTER_PAGE_BLOCKS;
    return (blocks < FILTER_PAGE_BLOCKS ? blocks : FILTER_PAGE_BLOCKS) * FILTER_BLOCK_BYTES;
}

static relive_status read_filter_page(struct view *view, const struct run_shape *shape, size_t page,
                                      struct slice *bits, relive_error *error)
{
    struct run_key key;
    struct item item;
    relive_status status =
        rl_view_get(view, TABLE_INDEX, filter_key(&key, shape->id, page), &item, error);
    if (status != RELIVE_OK)
        return status;
    struct reader reader = rl_item_open(&item, PAGE_VALUE_BYTES);
    *bits = rl_read_bytes(&reader, filter_page_bytes(shape, page));
    return reader.failed ? fail_damaged(shape, error) : RELIVE_OK;
}

relive_status rl_run_check_filter_page(struct view *view, const struct run *run, size_t page,
                                       relive_error *error)
{
    struct slice bits;
    return read_filter_page(view, &run->shape, page, &bits, error);
}

/* NULL if it cannot be had. The entries themselves then answer. */
static const uint8_t *load_filter_page(struct view *view, struct run *run, size_t page)
{
    const struct allocator *allocator = view->generation->host->allocator;
    struct slice bits;
    if (read_filter_page(view, &run->shape, page, &bits, NULL) != RELIVE_OK)
        return NULL;
    uint8_t *copy = rl_allocate(allocator, bits.size);
    if (!copy)
        return bits.data;
    rl_put_slice(copy, bits);
    uint8_t *loaded = NULL;
    if (atomic_compare_exchange_strong(&run->filter[page], &loaded, copy))
        return copy;
    rl_release(allocator, copy);
    return loaded;
}

void rl_run_prefetch_filter(const struct run *run, uint64_t key)
{
    size_t block = filter_block_of(&run->shape, key);
    const uint8_t *bits = atomic_load(&run->filter[block / FILTER_PAGE_BLOCKS]);
    if (!bits)
        return;
    /* A block may lie across two cache lines. */
    bits += block % FILTER_PAGE_BLOCKS * FILTER_BLOCK_BYTES;
    rl_prefetch(bits, 1);
    rl_prefetch(bits + FILTER_BLOCK_BYTES - 1, 1);
}

bool rl_run_may_hold(struct view *view, struct run *run, uint64_t key)
{
    size_t block = filter_block_of(&run->shape, key);
    const uint8_t *bits = atomic_load(&run->filter[block / FILTER_PAGE_BLOCKS]);
    if (!bits)
        bits = load_filter_page(view, run, block / FILTER_PAGE_BLOCKS);
    if (!bits)
        return true;
    bits += block % FILTER_PAGE_BLOCKS * FILTER_BLOCK_BYTES;
    unsigned all = 1;
    for (unsigned probe = 0; probe < FILTER_PROBES; probe++) {
        unsigned bit = filter_bit_of(key, probe);
        all &= (unsigned)bits[bit / 8] >> bit % 8;
    }
    return all;
}

/* ---- Reading entries ---- */

static size_t stride_of(const struct run_shape *shape)
{
    return sizeof(uint64_t) + shape->position_bytes + shape->chunk_bytes;
}

static uint64_t get_narrow(const uint8_t *from, size_t bytes)
{
    uint64_t value = 0;
    for (size_t i = 0; i < bytes; i++)
        value = value << 8 | from[i];
    return value;
}

static struct entry entry_at(const struct run_cursor *cursor, size_t index)
{
    const struct run_shape *shape = cursor->shape;
    const uint8_t *at = cursor->entries + index * stride_of(shape);
    return (struct entry){rl_get_u64(at),
                          shape->first_position + get_narrow(at + 8, shape->position_bytes),
                          (uint32_t)get_narrow(at + 8 + shape->position_bytes, shape->chunk_bytes)};
}

/* False unless the item is the intact page that has the target's place. */
static bool enter_page(const struct run_shape *shape, const struct item *item, struct entry target,
                       struct run_cursor *cursor)
{
    struct run_key key;
    rl_run_page_key(&key, shape->id, &target);
    if (item->key.size != sizeof key.bytes || memcmp(item->key.data, key.bytes, PREFIX_BYTES) != 0)
        return false;
    struct reader reader = rl_item_open(item, PAGE_VALUE_BYTES);
    struct slice lower = rl_read_bytes(&reader, FENCE_BYTES);
    if (!lower.size)
        return false;
    *cursor = (struct run_cursor){.shape = shape,
                                  .entries = reader.at,
                                  .count = reader.left / stride_of(shape),
                                  .lower = get_fence(lower.data),
                                  .upper = get_fence(item->key.data + PREFIX_BYTES)};
    if (!cursor->count || !rl_entry_before(&cursor->lower, &target) ||
        rl_entry_before(&cursor->upper, &target))
        return false;
    for (size_t high = cursor->count; cursor->index < high;) {
        size_t middle = (cursor->index + high) / 2;
        struct entry entry = entry_at(cursor, middle);
        if (rl_entry_before(&entry, &target))
            cursor->index = middle + 1;
        else
            high = middle;
    }
    return true;
}

static relive_status seek(struct view *view, const struct run_shape *shape, struct entry target,
                          struct run_cursor *cursor, relive_error *error)
{
    struct run_key key;
    struct item item;
    relive_status status =
        rl_view_seek(view, TABLE_INDEX, rl_run_page_key(&key, shape->id, &target), &item, error);
    if (status != RELIVE_OK)
        return status;
    return enter_page(shape, &item, target, cursor) ? RELIVE_OK : fail_damaged(shape, error);
}

bool rl_run_page_find(const struct run_shape *shape, const struct item *page, struct entry target,
                      struct entry *entry)
{
    struct run_cursor cursor;
    if (!enter_page(shape, page, target, &cursor))
        return false;
    *entry = cursor.index < cursor.count ? entry_at(&cursor, cursor.index) : (struct entry){0};
    return true;
}

relive_status rl_run_seek(struct view *view, const struct run *run, struct entry target,
                          struct run_cursor *cursor, relive_error *error)
{
    return seek(view, &run->shape, target, cursor, error);
}

relive_status rl_run_next(struct view *view, struct run_cursor *cursor, struct entry *entry,
                          relive_error *error)
{
    *entry = (struct entry){0};
    if (cursor->index == cursor->count && cursor->upper.position != highest.position) {
        struct entry target = {cursor->upper.key, cursor->upper.position + 1, 0};
        relive_status status = seek(view, cursor->shape, target, cursor, error);
        if (status != RELIVE_OK)
            return status;
    }
    if (cursor->index < cursor->count)
        *entry = entry_at(cursor, cursor->index++);
    return RELIVE_OK;
}

relive_status rl_run_find_before(struct view *view, const struct run *run, struct entry target,
                                 struct entry *entry, relive_error *error)
{
    struct run_cursor cursor;
    *entry = (struct entry){0};
    relive_status status = seek(view, &run->shape, target, &cursor, error);
    if (status != RELIVE_OK)
        return status;
    if (cursor.index > 0) {
        *entry = entry_at(&cursor, cursor.index - 1);
        return RELIVE_OK;
    }
    if (!cursor.lower.position || cursor.lower.key != target.key)
        return RELIVE_OK;
    status = seek(view, &run->shape, cursor.lower, &cursor, error);
    return status == RELIVE_OK ? rl_run_next(view, &cursor, entry, error) : status;
}

/* ---- Writing ---- */

static uint8_t bytes_for(uint64_t value)
{
    return (uint8_t)(value ? (71 - __builtin_clzll(value)) / 8 : 0);
}

static uint8_t *put_narrow(uint8_t *to, uint64_t value, size_t bytes)
{
    for (size_t i = bytes; i-- > 0; value >>= 8)
        to[i] = (uint8_t)value;
    return to + bytes;
}

void rl_run_writer_init(struct run_writer *writer, const struct run_shape *plan,
                        uint32_t highest_chunk)
{
    uint64_t blocks = plan->keys * FILTER_BITS_PER_KEY / 8 / FILTER_BLOCK_BYTES + 1;
    *writer = (struct run_writer){.shape = *plan, .page_size = PAGE_HEADER_BYTES};
    writer->shape.entries = writer->shape.keys = 0;
    writer->shape.filter_blocks = blocks < UINT32_MAX ? (uint32_t)blocks : UINT32_MAX;
    writer->shape.position_bytes = bytes_for(plan->last_position - plan->first_position);
    writer->shape.chunk_bytes = bytes_for(highest_chunk);
}

static void put_sealed(struct buffer *puts, struct slice key, uint8_t *value, size_t size)
{
    rl_item_seal(key, value, size);
    rl_puts_add(puts, TABLE_INDEX, key, rl_slice(value, size));
}

static void put_page(struct run_writer *writer, const struct entry *fence, struct buffer *puts)
{
    struct run_key key;
    put_sealed(puts, rl_run_page_key(&key, writer->shape.id, fence), writer->page,
               writer->page_size);
    put_fence(writer->page + CHECKSUM_BYTES, fence);
    writer->page_size = PAGE_HEADER_BYTES;
}

static void put_filter_before(struct run_writer *writer, size_t page, struct buffer *puts)
{
    for (; writer->filter_page < page; writer->filter_page++) {
        struct run_key key;
        put_sealed(puts, filter_key(&key, writer->shape.id, writer->filter_page), writer->filter,
                   CHECKSUM_BYTES + filter_page_bytes(&writer->shape, writer->filter_page));
        memset(writer->filter, 0, sizeof writer->filter);
    }
}

static void add_to_filter(struct run_writer *writer, uint64_t key, struct buffer *puts)
{
    size_t block = filter_block_of(&writer->shape, key);
    put_filter_before(writer, block / FILTER_PAGE_BLOCKS, puts);
    uint8_t *bits =
        writer->filter + CHECKSUM_BYTES + block % FILTER_PAGE_BLOCKS * FILTER_BLOCK_BYTES;
    for (unsigned probe = 0; probe < FILTER_PROBES; probe++) {
        unsigned bit = filter_bit_of(key, probe);
        bits[bit / 8] |= (uint8_t)(1U << bit % 8);
    }
    writer->shape.keys++;
}

void rl_run_writer_add(struct run_writer *writer, const struct entry *entry, struct buffer *puts)
{
    struct run_shape *shape = &writer->shape;
    if (!rl_entry_before(&writer->last, entry))
        return;
    if (!shape->entries || entry->key != writer->last.key)
        add_to_filter(writer, entry->key, puts);
    if (writer->page_size + stride_of(shape) > sizeof writer->page)
        put_page(writer, &writer->last, puts);
    uint8_t *at = writer->page + writer->page_size;
    rl_put_u64(at, entry->key);
    at = put_narrow(at + 8, entry->position - shape->first_position, shape->position_bytes);
    put_narrow(at, entry->chunk, shape->chunk_bytes);
    writer->page_size += stride_of(shape);
    writer->last = *entry;
    shape->entries++;
}

void rl_run_writer_finish(struct run_writer *writer, struct buffer *puts)
{
    put_page(writer, &highest, puts);
    put_filter_before(writer, rl_run_filter_pages(&writer->shape), puts);
}
