/* Reading sealed ranges. */
#include "journal/lmdb/range.h"

#include "base/error.h"
#include "journal/lmdb/generation.h"
#include "journal/lmdb/segments.h"

#include <inttypes.h>
#include <relive/limits.h>
#include <zstd.h>
#include <zstd_errors.h>

/* One record is at most a turn, with its name and headers. */
#define CHUNK_MAX_BYTES (2 * RELIVE_MAX_TURN_BYTES)

enum {
    UNPACKER_KEPT_BYTES = 64 << 10,
    /* A zstd block takes at least 4 bytes and gives at most 128 KB. */
    HIGHEST_RATIO = 32 * 1024,
};

/* A chunk's records, known by its checksum, which covers its key too. */
struct unpacked {
    struct buffer plain; /* empty if it holds none */
    uint64_t checksum;
};

struct unpacker {
    struct unpacker *next;
    ZSTD_DCtx *context;
    struct unpacked last;
    struct unpacked kept;
};

struct dictionary {
    uint64_t range_last;
    ZSTD_DDict *digested;
};

bool rl_chunk_may_give(size_t stored_bytes, uint64_t plain_bytes)
{
    return plain_bytes <= CHUNK_MAX_BYTES && plain_bytes / HIGHEST_RATIO <= stored_bytes;
}

relive_status rl_dictionary_digest(struct slice bytes, ZSTD_DDict **digested)
{
    *digested = ZSTD_createDDict(bytes.data, bytes.size);
    if (*digested)
        return RELIVE_OK;
    /* That call does not say why it failed, but using the bytes on an empty frame does. */
    static const uint8_t frame[] = {0x28, 0xb5, 0x2f, 0xfd, 0x20, 0, 1, 0, 0};
    ZSTD_DCtx *context = ZSTD_createDCtx();
    if (!context)
        return RELIVE_NO_MEMORY;
    size_t result =
        ZSTD_decompress_usingDict(context, NULL, 0, frame, sizeof frame, bytes.data, bytes.size);
    ZSTD_freeDCtx(context);
    return ZSTD_getErrorCode(result) == ZSTD_error_dictionary_corrupted ? RELIVE_DAMAGED
                                                                        : RELIVE_NO_MEMORY;
}

struct range rl_range_parse(const struct block *description)
{
    struct reader reader = rl_reader(description->payload);
    struct range range;
    range.chunks = rl_read_u32(&reader);
    range.link = rl_read_u64(&reader);
    range.serial = rl_read_u64(&reader);
    range.bytes = rl_read_u64(&reader);
    range.carried.events = rl_read_u64(&reader);
    range.carried.actors = rl_read_u64(&reader);
    range.carried.deletions = rl_read_u64(&reader);
    range.carried.position = rl_read_u64(&reader);
    range.dictionary = rl_slice(reader.at, reader.left);
    return range;
}

void rl_totals_carry(struct totals *totals, const struct totals *carried)
{
    totals->events += carried->events;
    totals->actors += carried->actors;
    totals->deletions += carried->deletions;
    if (totals->position < carried->position)
        totals->position = carried->position;
}

void rl_range_open_totals(const struct range *range, struct totals *totals)
{
    totals->events += TOTALS_BIAS;
    rl_totals_carry(totals, &range->carried);
}

void rl_range_close_totals(struct totals *totals)
{
    totals->events = totals->events > TOTALS_BIAS ? totals->events - TOTALS_BIAS : 0;
}

void rl_ranges_init(struct ranges *ranges, const struct allocator *allocator)
{
    *ranges = (struct ranges){.dictionaries = rl_table(allocator)};
    pthread_mutex_init(&ranges->mutex, NULL);
}

static void free_dictionary(const struct allocator *allocator, struct dictionary *dictionary)
{
    if (dictionary)
        ZSTD_freeDDict(dictionary->digested);
    rl_release(allocator, dictionary);
}

void rl_ranges_free(struct ranges *ranges)
{
    const struct allocator *allocator = ranges->dictionaries.allocator;
    for (size_t i = 0; i < ranges->dictionaries.capacity; i++)
        free_dictionary(allocator, ranges->dictionaries.slots[i].item);
    rl_table_free(&ranges->dictionaries);
    while (ranges->idle) {
        struct unpacker *unpacker = ranges->idle;
        ranges->idle = unpacker->next;
        ZSTD_freeDCtx(unpacker->context);
        rl_buffer_free(&unpacker->last.plain);
        rl_buffer_free(&unpacker->kept.plain);
        rl_release(allocator, unpacker);
    }
    pthread_mutex_destroy(&ranges->mutex);
}

void rl_ranges_take_back(struct ranges *ranges, struct unpacker *unpacker)
{
    rl_buffer_reset(&unpacker->last.plain, UNPACKER_KEPT_BYTES);
    pthread_mutex_lock(&ranges->mutex);
    unpacker->next = ranges->idle;
    ranges->idle = unpacker;
    pthread_mutex_unlock(&ranges->mutex);
}

void rl_range_keep_chunk(struct view *view)
{
    struct unpacker *unpacker = view->unpacker;
    if (!unpacker || !unpacker->last.plain.size ||
        unpacker->last.plain.capacity > UNPACKER_KEPT_BYTES)
        return;
    struct unpacked spare = unpacker->kept;
    unpacker->kept = unpacker->last;
    unpacker->last = spare;
    rl_buffer_clear(&unpacker->last.plain);
}

static struct unpacker *borrow_unpacker(struct ranges *ranges)
{
    const struct allocator *allocator = ranges->dictionaries.allocator;
    pthread_mutex_lock(&ranges->mutex);
    struct unpacker *unpacker = ranges->idle;
    if (unpacker)
        ranges->idle = unpacker->next;
    pthread_mutex_unlock(&ranges->mutex);
    if (unpacker)
        return unpacker;
    ZSTD_DCtx *context = ZSTD_createDCtx();
    unpacker = context ? rl_allocate(allocator, sizeof *unpacker) : NULL;
    if (unpacker)
        *unpacker = (struct unpacker){.context = context,
                                      .last.plain = rl_buffer(allocator),
                                      .kept.plain = rl_buffer(allocator)};
    else
        ZSTD_freeDCtx(context);
    return unpacker;
}

static relive_status fail_damaged(uint64_t last, const char *part, uint32_t number,
                                  relive_error *error)
{
    rl_error_set(error, RELIVE_DAMAGED,
                 "the log is damaged in %s %" PRIu32 " of the sealed range that ends at position "
                 "%" PRIu64 "; `relive verify` says what that touches, and a backup brings it back",
                 part, number, last);
    return RELIVE_DAMAGED;
}

relive_status rl_range_find(struct view *view, uint64_t position, uint64_t *last,
                            relive_error *error)
{
    struct range_key key;
    struct item item;
    /* From a pack's key, which the chunk is about to prove, so a description's may be damaged. */
    relive_status status =
        rl_view_seek(view, TABLE_SEALED, rl_range_key(&key, position, 0), &item, error);
    while (status == RELIVE_OK && item.key.size &&
           (item.key.size != RANGE_KEY_BYTES || rl_get_u32(item.key.data + 8) < RANGE_FIRST_PACK))
        status = rl_view_next(view, TABLE_SEALED, &item, error);
    if (status != RELIVE_OK)
        return status;
    if (!item.key.size)
        return rl_fail_damaged(position, position, error);
    *last = rl_get_u64(item.key.data);
    return RELIVE_OK;
}

bool rl_range_is_there(struct view *view, uint64_t last, uint64_t serial)
{
    struct piece piece;
    if (rl_view_piece(view, last - 1, &piece, NULL) != RELIVE_OK || piece.kind != PIECE_RANGE)
        return true;
    return piece.last == last && rl_range_parse(&piece.block).serial == serial;
}

relive_status rl_range_read_part(struct view *view, uint64_t last, uint32_t part,
                                 struct block *block, relive_error *error)
{
    struct range_key key;
    struct item item;
    relive_status status =
        rl_view_get(view, TABLE_SEALED, rl_range_key(&key, last, part), &item, error);
    if (status == RELIVE_OK)
        status = rl_segments_join(view, TABLE_SEALED, &item, error);
    if (status != RELIVE_OK)
        return status;
    if (!rl_block_read(item.value, view->generation->store_id, block) || block->last != last ||
        block->codec != (part < RANGE_FIRST_PACK ? BLOCK_RANGE : BLOCK_PACK))
        return fail_damaged(last, "part", part, error);
    return RELIVE_OK;
}

static uint64_t hash_of_position(uint64_t position)
{
    return position * UINT64_C(0x9e3779b97f4a7c15) >> 32;
}

/* The caller holds the mutex. */
static relive_status load_dictionary(struct view *view, uint64_t last, const ZSTD_DDict **digested,
                                     relive_error *error)
{
    struct table *dictionaries = &view->generation->ranges.dictionaries;
    struct table_search search = rl_table_search(dictionaries, hash_of_position(last));
    for (const struct dictionary *known; (known = rl_table_match(dictionaries, &search));) {
        if (known->range_last == last) {
            *digested = known->digested;
            return RELIVE_OK;
        }
    }
    struct block description;
    relive_status status = rl_range_read_part(view, last, 0, &description, NULL);
    if (status != RELIVE_OK)
        status = rl_range_read_part(view, last, 1, &description, error);
    if (status != RELIVE_OK)
        return status;
    struct dictionary *dictionary = rl_allocate(dictionaries->allocator, sizeof *dictionary);
    if (!dictionary)
        return rl_no_memory(error);
    dictionary->range_last = last;
    status = rl_dictionary_digest(rl_range_parse(&description).dictionary, &dictionary->digested);
    if (status != RELIVE_OK || !rl_table_insert(dictionaries, search.hash, dictionary)) {
        free_dictionary(dictionaries->allocator, dictionary);
        return status == RELIVE_DAMAGED ? fail_damaged(last, "part", 0, error)
                                        : rl_no_memory(error);
    }
    *digested = dictionary->digested;
    return RELIVE_OK;
}

/* Empty if the pack does not say where it is. The chunk's checksum proves the rest. */
static relive_status locate_chunk(struct view *view, const struct item *pack, uint32_t chunk,
                                  struct slice *bytes, relive_error *error)
{
    *bytes = rl_slice(NULL, 0);
    size_t at = PACK_HEADER_BYTES + chunk % PACK_CHUNKS * sizeof(uint32_t);
    size_t at_hand = pack->value.size;
    if (at_hand < BLOCK_HEADER_BYTES + at + 2 * sizeof(uint32_t))
        return RELIVE_OK;
    struct slice payload = rl_block_parse(pack->value.data).payload;
    size_t start = rl_get_u32(payload.data + at);
    size_t end = rl_get_u32(payload.data + at + sizeof(uint32_t));
    if ((at_hand != BLOCK_HEADER_BYTES + payload.size && at_hand != PAGE_VALUE_BYTES) ||
        start > end || end > payload.size)
        return RELIVE_OK;
    return rl_segments_read(view, TABLE_SEALED, pack, BLOCK_HEADER_BYTES + start, end - start,
                            bytes, error);
}

/* `plain` comes in with its size, and goes out with no data if the bytes do not come to that. */
static relive_status decompress(struct view *view, const ZSTD_DDict *dictionary,
                                struct slice packed, uint64_t checksum, struct slice *plain,
                                relive_error *error)
{
    if (!view->unpacker)
        view->unpacker = borrow_unpacker(&view->generation->ranges);
    struct unpacker *unpacker = view->unpacker;
    if (!unpacker)
        return rl_no_memory(error);
    if (unpacker->kept.checksum == checksum && unpacker->kept.plain.size == plain->size) {
        plain->data = unpacker->kept.plain.data;
        return RELIVE_OK;
    }
    struct unpacked *last = &unpacker->last;
    rl_buffer_clear(&last->plain);
    uint8_t *room = rl_buffer_reserve(&last->plain, plain->size);
    if (!room)
        return rl_no_memory(error);
    size_t size = ZSTD_decompress_usingDDict(unpacker->context, room, plain->size, packed.data,
                                             packed.size, dictionary);
    if (size == plain->size) {
        plain->data = room;
        last->plain.size = size;
        last->checksum = checksum;
    }
    return RELIVE_OK;
}

relive_status rl_range_read_chunk(struct view *view, uint64_t last, uint32_t chunk,
                                  struct records *records, relive_error *error)
{
    struct range_key key;
    struct item item;
    uint32_t part = RANGE_FIRST_PACK + chunk / PACK_CHUNKS;
    relive_status status =
        rl_view_get(view, TABLE_SEALED, rl_range_key(&key, last, part), &item, error);
    struct slice stored;
    if (status == RELIVE_OK)
        status = locate_chunk(view, &item, chunk, &stored, error);
    if (status != RELIVE_OK)
        return status;
    item = (struct item){rl_range_key(&key, last, chunk), stored};
    struct reader reader = rl_item_open(&item, SIZE_MAX);
    uint8_t codec = rl_read_u8(&reader);
    uint64_t size = rl_read_varint(&reader);
    if (reader.failed || codec > CHUNK_ZSTD_DICTIONARY || !rl_chunk_may_give(reader.left, size))
        return fail_damaged(last, "chunk", chunk, error);

    const ZSTD_DDict *dictionary = NULL;
    if (codec == CHUNK_ZSTD_DICTIONARY) {
        /* The chunk may lie in this buffer, where the dictionary would be joined over it. */
        struct buffer joined = view->joined;
        view->joined = rl_buffer(view->generation->host->allocator);
        pthread_mutex_lock(&view->generation->ranges.mutex);
        status = load_dictionary(view, last, &dictionary, error);
        pthread_mutex_unlock(&view->generation->ranges.mutex);
        rl_buffer_free(&view->joined);
        view->joined = joined;
    }
    struct reader whole = rl_reader(stored);
    uint64_t checksum = rl_read_u64(&whole);
    struct slice plain = rl_slice(NULL, (size_t)size);
    if (codec == CHUNK_PLAIN)
        plain = rl_read_bytes(&reader, size);
    else if (status == RELIVE_OK)
        status =
            decompress(view, dictionary, rl_slice(reader.at, reader.left), checksum, &plain, error);
    if (status != RELIVE_OK)
        return status;
    if (!plain.data)
        return fail_damaged(last, "chunk", chunk, error);
    *records = (struct records){.reader = rl_reader(plain), .has_deltas = true};
    return RELIVE_OK;
}
