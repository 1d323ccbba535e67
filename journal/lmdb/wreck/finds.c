/* Scanning a wreck's bytes for blocks and for chunks of snapshots. */
#include "journal/lmdb/range.h"
#include "journal/lmdb/wreck/inside.h"

enum {
    MAGIC_BYTES = 4,
    AT_STORE_ID = 16,
    LOG_KEY_BYTES = 8,
    NUMBER_BYTES = 4,
    INDEX_KEY_BYTES = 25,
};

/* The next place, from `at` on, where a block or a snapshot's chunk may start; or NULL. */
static const uint8_t *next_magic(struct slice file, const uint8_t *at)
{
    size_t left = file.size ? (size_t)(file.data + file.size - at) : 0;
    return left >= MAGIC_BYTES ? memmem(at, left - 1, "RLV", MAGIC_BYTES - 1) : NULL;
}

static size_t left_in(struct slice file, const uint8_t *at)
{
    return (size_t)(file.data + file.size - at);
}

static bool take_id_from(struct wreck *wreck, struct slice file)
{
    for (const uint8_t *at = file.data; (at = next_magic(file, at)); at++) {
        struct block block;
        if (left_in(file, at) < BLOCK_HEADER_BYTES)
            break;
        size_t size = rl_block_claimed_size(at, at + AT_STORE_ID);
        if ((size <= left_in(file, at) &&
             rl_block_read(rl_slice(at, size), at + AT_STORE_ID, &block)) ||
            rl_block_newer_format(rl_slice(at, left_in(file, at)), at + AT_STORE_ID)) {
            memcpy(wreck->store_id, at + AT_STORE_ID, STORE_ID_BYTES);
            return true;
        }
    }
    return false;
}

static void take_id_of_state(struct wreck *wreck, const struct item *item)
{
    if (!wreck->has_state && rl_state_parse(item, &wreck->state)) {
        memcpy(wreck->store_id, wreck->state.chain.store_id, STORE_ID_BYTES);
        wreck->has_state = true;
    }
}

/* A state first, since an event may hold another store's block. */
bool rl_wreck_find_id(struct wreck *wreck)
{
    rl_wreck_each_item(wreck, take_id_of_state);
    return wreck->has_state || take_id_from(wreck, wreck->data) || take_id_from(wreck, wreck->ring);
}

/* ---- Items by key ---- */

static int compare_keys(struct slice a, struct slice b)
{
    if (a.size != b.size)
        return a.size < b.size ? -1 : 1;
    return memcmp(a.data, b.data, a.size);
}

static int by_key(const void *a, const void *b)
{
    return compare_keys(((const struct item *)a)->key, ((const struct item *)b)->key);
}

size_t rl_wreck_seek(const struct wreck *wreck, struct slice key)
{
    const struct item *items = ITEMS(struct item, &wreck->items);
    size_t low = 0;
    for (size_t high = LENGTH(struct item, &wreck->items); low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_keys(items[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The live one if there is one. Empty if there is none of this size. */
static struct slice find_segment(const struct wreck *wreck, struct slice key, size_t size)
{
    const struct item *items = ITEMS(struct item, &wreck->items);
    struct slice found = {0};
    for (size_t i = rl_wreck_seek(wreck, key);
         i < LENGTH(struct item, &wreck->items) && rl_slice_equal(items[i].key, key); i++)
        if (items[i].value.size == size &&
            (!found.size || rl_wreck_is_live(wreck, items[i].value.data)))
            found = items[i].value;
    return found;
}

static struct slice key_of_segment(uint8_t *key, const struct find *find, size_t number)
{
    size_t size = find->block.codec == BLOCK_RECORDS ? LOG_KEY_BYTES : RANGE_KEY_BYTES;
    rl_put_u64(key, find->block.last);
    rl_put_u32(key + LOG_KEY_BYTES, find->part);
    rl_put_u32(key + size, (uint32_t)number);
    return rl_slice(key, size + NUMBER_BYTES);
}

struct slice rl_wreck_bytes(struct wreck *wreck, const struct find *find)
{
    if (!find->is_segmented)
        return rl_slice(find->at, find->size);
    wreck->joined.size = 0;
    uint8_t *room = rl_buffer_extend(&wreck->joined, find->size);
    if (!room)
        return rl_slice(NULL, 0);
    memset(room, 0, find->size);
    memcpy(room, find->at, PAGE_VALUE_BYTES);
    for (size_t at = PAGE_VALUE_BYTES; at < find->size; at += PAGE_VALUE_BYTES) {
        uint8_t key[RANGE_KEY_BYTES + NUMBER_BYTES];
        size_t size = find->size - at < PAGE_VALUE_BYTES ? find->size - at : PAGE_VALUE_BYTES;
        rl_put_slice(room + at,
                     find_segment(wreck, key_of_segment(key, find, at / PAGE_VALUE_BYTES), size));
    }
    return rl_buffer_slice(&wreck->joined);
}

/* ---- Blocks ---- */

static bool has_segments(const struct wreck *wreck, const struct find *find)
{
    uint8_t bytes[RANGE_KEY_BYTES + NUMBER_BYTES];
    struct slice key = key_of_segment(bytes, find, 1);
    size_t index = rl_wreck_seek(wreck, key);
    if (index == LENGTH(struct item, &wreck->items))
        return false;
    struct slice next = ITEMS(struct item, &wreck->items)[index].key;
    return next.size == key.size && memcmp(next.data, key.data, key.size - NUMBER_BYTES) == 0;
}

static void check(struct wreck *wreck, struct find *find)
{
    struct block block;
    find->is_intact = rl_block_read(rl_wreck_bytes(wreck, find), wreck->store_id, &block);
    if (find->is_intact && block.codec == BLOCK_RANGE)
        find->serial = rl_range_parse(&block).serial;
}

/* Returns how many bytes need no further look. */
static size_t take_block(struct wreck *wreck, struct slice file, const uint8_t *at)
{
    size_t left = left_in(file, at);
    size_t size = left >= BLOCK_HEADER_BYTES ? rl_block_claimed_size(at, wreck->store_id) : 0;
    if (!wreck->newer_format)
        wreck->newer_format = rl_block_newer_format(rl_slice(at, left), wreck->store_id);
    if (!size)
        return 1;
    struct find find = {.block = rl_block_parse(at),
                        .at = at,
                        .size = size < left ? size : left,
                        .is_in_ring = file.data == wreck->ring.data};
    find.is_live = !find.is_in_ring && rl_wreck_is_live(wreck, at);
    if (find.block.codec == BLOCK_PACK && find.size >= BLOCK_HEADER_BYTES + PACK_HEADER_BYTES)
        find.part = RANGE_FIRST_PACK + rl_get_u32(at + BLOCK_HEADER_BYTES) / PACK_CHUNKS;
    check(wreck, &find);
    if (!find.is_intact && !find.is_in_ring && find.size > PAGE_VALUE_BYTES - 1 &&
        size > PAGE_VALUE_BYTES && size <= file.size && has_segments(wreck, &find)) {
        find.is_segmented = true;
        find.size = size;
        check(wreck, &find);
    }
    rl_buffer_append(find.block.codec == BLOCK_RECORDS ? &wreck->blocks : &wreck->parts, &find,
                     sizeof find);
    return find.is_intact && !find.is_segmented ? size : 1;
}

static void scan_file(struct wreck *wreck, struct slice file)
{
    for (const uint8_t *at = file.data; (at = next_magic(file, at));) {
        if (at[MAGIC_BYTES - 1] == 'S' && file.data == wreck->data.data &&
            at - file.data >= CHECKSUM_BYTES) {
            const uint8_t *value = at - CHECKSUM_BYTES;
            rl_buffer_append(&wreck->chunks, (const void *)&value, sizeof value);
        }
        at += take_block(wreck, file, at);
    }
}

static void take_item(struct wreck *wreck, const struct item *item)
{
    size_t size = item->key.size;
    rl_wreck_consider_manifest(wreck, item);
    if (size == LOG_KEY_BYTES + NUMBER_BYTES || size == RANGE_KEY_BYTES + NUMBER_BYTES ||
        (size == INDEX_KEY_BYTES && !rl_item_open(item, PAGE_VALUE_BYTES).failed))
        rl_buffer_append(&wreck->items, item, sizeof *item);
}

/* A pack whose header is damaged is still known by its key. Its chunks prove themselves. */
static void take_pack_by_key(struct wreck *wreck, const struct item *item)
{
    struct block block;
    if (item->key.size != RANGE_KEY_BYTES || !rl_wreck_is_live(wreck, item->value.data) ||
        rl_get_u32(item->key.data + LOG_KEY_BYTES) < RANGE_FIRST_PACK ||
        rl_block_read(item->value, wreck->store_id, &block))
        return;
    struct find find = {.block = {.codec = BLOCK_PACK, .last = rl_get_u64(item->key.data)},
                        .at = item->value.data,
                        .size = item->value.size,
                        .is_live = true,
                        .part = rl_get_u32(item->key.data + LOG_KEY_BYTES)};
    rl_buffer_append(&wreck->parts, &find, sizeof find);
}

static int by_part(const void *left, const void *right)
{
    const struct find *a = left, *b = right;
    const uint64_t first[] = {a->block.last, a->part, !a->is_live, !a->is_intact, ~a->serial};
    const uint64_t second[] = {b->block.last, b->part, !b->is_live, !b->is_intact, ~b->serial};
    return rl_compare_numbers(first, second, COUNT_OF(first));
}

void rl_wreck_scan(struct wreck *wreck)
{
    rl_wreck_each_item(wreck, take_item);
    SORT(struct item, &wreck->items, by_key);
    scan_file(wreck, wreck->data);
    scan_file(wreck, wreck->ring);
    rl_wreck_each_item(wreck, take_pack_by_key);
    SORT(struct find, &wreck->parts, by_part);
}
