/* Reading a sealed range out of a wreck, chunk by chunk. A chunk says how long it is, and its
 * checksum says whose it is, so neither the pack's header nor its offsets are needed. */
#include "journal/lmdb/range.h"
#include "journal/lmdb/wreck/inside.h"

#include <zstd.h>

struct unpacking {
    struct wreck *wreck;
    const struct link *link;
    struct record_list *list;
    ZSTD_DCtx *context;
    ZSTD_DDict *dictionary;
    struct buffer plain;
    bool is_out_of_memory;
    uint64_t chunks;
    bool has_chunk[PACK_CHUNKS]; /* of the pack at hand */
};

struct chunk {
    uint8_t codec;
    uint64_t plain_size;
    struct slice body;
    struct slice whole;
};

static bool holds_records(struct slice plain)
{
    struct records records = {.reader = rl_reader(plain), .has_deltas = true};
    for (struct record record; rl_records_next(&records, &record);)
        continue;
    return plain.size && !records.reader.failed;
}

/* Whether the bytes start with the shape of a chunk. */
static bool parse_chunk(struct slice bytes, struct chunk *chunk)
{
    struct reader reader = rl_reader(bytes);
    (void)rl_read_u64(&reader);
    chunk->codec = rl_read_u8(&reader);
    chunk->plain_size = rl_read_varint(&reader);
    if (reader.failed || chunk->codec > CHUNK_ZSTD_DICTIONARY || !chunk->plain_size)
        return false;
    /* An error of zstd's is a size that no pack has. */
    chunk->body =
        rl_read_bytes(&reader, chunk->codec == CHUNK_PLAIN
                                   ? chunk->plain_size
                                   : ZSTD_findFrameCompressedSize(reader.at, reader.left));
    chunk->whole = rl_slice(bytes.data, bytes.size - reader.left);
    return !reader.failed && rl_chunk_may_give(chunk->body.size, chunk->plain_size) &&
           (chunk->codec != CHUNK_PLAIN || holds_records(chunk->body));
}

/* Its place in the pack, from `from` on; PACK_CHUNKS if it is damaged. */
static uint32_t identify(const struct chunk *chunk, const struct find *pack, uint32_t from)
{
    uint32_t base = (pack->part - RANGE_FIRST_PACK) * PACK_CHUNKS;
    for (; from < PACK_CHUNKS; from++) {
        struct range_key key;
        struct item item = {rl_range_key(&key, pack->block.last, base + from), chunk->whole};
        if (!rl_item_open(&item, SIZE_MAX).failed)
            break;
    }
    return from;
}

static bool unpack(struct unpacking *unpacking, const struct chunk *chunk)
{
    struct slice plain = chunk->body;
    if (chunk->codec != CHUNK_PLAIN) {
        bool needs_dictionary = chunk->codec == CHUNK_ZSTD_DICTIONARY;
        uint8_t *room = rl_buffer_reserve(&unpacking->plain, chunk->plain_size);
        unpacking->is_out_of_memory |= !room;
        if (!room || (needs_dictionary && !unpacking->dictionary) ||
            ZSTD_decompress_usingDDict(
                unpacking->context, room, chunk->plain_size, plain.data, plain.size,
                needs_dictionary ? unpacking->dictionary : NULL) != chunk->plain_size)
            return false;
        plain = rl_slice(room, chunk->plain_size);
    }
    struct records records = {.reader = rl_reader(plain), .has_deltas = true};
    for (struct record record; rl_records_next(&records, &record);)
        unpacking->is_out_of_memory |=
            !rl_record_list_add(unpacking->list, record.bytes, records.position, records.recorded);
    return !records.reader.failed;
}

static void read_pack(struct unpacking *unpacking, const struct find *pack)
{
    struct wreck *wreck = unpacking->wreck;
    struct slice bytes = rl_wreck_bytes(wreck, pack);
    bool may_be_old = !pack->is_live && (wreck->state.pass.stretches || unpacking->link->serial);
    uint32_t next = 0;
    for (size_t at = BLOCK_HEADER_BYTES + PACK_HEADER_BYTES; at < bytes.size; at++) {
        struct chunk chunk;
        uint32_t place = parse_chunk(rl_slice(bytes.data + at, bytes.size - at), &chunk)
                             ? identify(&chunk, pack, next)
                             : PACK_CHUNKS;
        if (place == PACK_CHUNKS)
            continue;
        if (!unpacking->has_chunk[place] && unpack(unpacking, &chunk)) {
            unpacking->has_chunk[place] = true;
            unpacking->chunks++;
            wreck->facts.has_old_parts |= may_be_old;
        }
        next = place + 1;
        at += chunk.whole.size - 1;
    }
}

static size_t first_part(const struct wreck *wreck, uint64_t last)
{
    size_t low = 0;
    for (size_t high = LENGTH(struct find, &wreck->parts); low < high;) {
        size_t middle = (low + high) / 2;
        if (ITEMS(struct find, &wreck->parts)[middle].block.last < last)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool describe(struct unpacking *unpacking, const struct find *description,
                     struct range *range)
{
    struct slice bytes = rl_wreck_bytes(unpacking->wreck, description);
    if (!bytes.size)
        return false;
    struct block block = rl_block_parse(bytes.data);
    *range = rl_range_parse(&block);
    if (range->dictionary.size)
        unpacking->is_out_of_memory |=
            rl_dictionary_digest(range->dictionary, &unpacking->dictionary) == RELIVE_NO_MEMORY;
    return true;
}

relive_status rl_wreck_read_range(struct wreck *wreck, const struct link *link,
                                  struct record_list *list, bool *is_whole, relive_error *error)
{
    struct unpacking unpacking = {.wreck = wreck,
                                  .link = link,
                                  .list = list,
                                  .context = ZSTD_createDCtx(),
                                  .plain = rl_buffer(wreck->allocator)};
    const struct find *parts = ITEMS(struct find, &wreck->parts);
    struct range range = {0};
    bool is_described = false;
    uint32_t settled = 0; /* the last pack of which an intact copy has been read */
    for (size_t i = first_part(wreck, link->last);
         unpacking.context && i < LENGTH(struct find, &wreck->parts) &&
         parts[i].block.last == link->last;
         i++) {
        const struct find *part = &parts[i];
        if (i && part->part != parts[i - 1].part)
            memset(unpacking.has_chunk, 0, sizeof unpacking.has_chunk);
        if (part->is_intact && part->block.first != link->first)
            continue;
        if (part->block.codec == BLOCK_RANGE && part->is_intact && !is_described &&
            part->serial == link->serial)
            is_described = describe(&unpacking, part, &range);
        if (part->part < RANGE_FIRST_PACK || part->part == settled ||
            (is_described &&
             (uint64_t)(part->part - RANGE_FIRST_PACK) * PACK_CHUNKS >= range.chunks))
            continue;
        read_pack(&unpacking, part);
        settled = part->is_intact ? part->part : settled;
    }
    *is_whole = is_described && unpacking.chunks == range.chunks && list->bytes.size == range.bytes;
    wreck->facts.has_old_parts |= !link->is_live && wreck->state.pass.stretches;
    rl_record_list_sort(list, 0);
    bool has_failed = !unpacking.context || unpacking.is_out_of_memory || wreck->joined.failed;
    ZSTD_freeDDict(unpacking.dictionary);
    ZSTD_freeDCtx(unpacking.context);
    rl_buffer_free(&unpacking.plain);
    return has_failed ? rl_no_memory(error) : RELIVE_OK;
}
