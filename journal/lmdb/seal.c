/* Writing a sealed range: group the records by actor, cut them into chunks, train a dictionary on
 * some of those, compress them all, and store them in packs. */
#include "journal/lmdb/range.h"

#include "base/error.h"
#include "base/hash.h"
#include "journal/lmdb/generation.h"
#include "journal/lmdb/segments.h"

#include <zdict.h>
#include <zstd.h>

enum {
    /* A chunk ends with an actor once it has enough, and within one before it is full. Reading an
     * actor unpacks its neighbours too, so it has as few as still compress well. */
    CHUNK_ENOUGH_BYTES = 1536,
    CHUNK_ENOUGH_WITH_DICTIONARY_BYTES = 768,
    CHUNK_FULL_BYTES = 3072,
    COMPRESSION_LEVEL = 1,
    DICTIONARY_BYTES = 16 << 10,
    DICTIONARY_PAYS_FROM_BYTES = 512 << 10,
    SAMPLES = 512,
    SAMPLE_MAX_BYTES = 2 * CHUNK_FULL_BYTES,
};

struct sealer {
    const struct allocator *allocator;
    const uint8_t *store_id;
    struct generation *generation; /* that is being built; NULL in place */
    uint64_t key_mask;             /* these two only in place */
    struct fold *fold;
    const struct record_list *records;
    struct entry *order; /* by the hash of the name; `position` is an index into `records` */
    struct block header; /* what all the range's parts share */
    uint32_t chunks;
    uint64_t link;
    ZSTD_CCtx *context;
    struct buffer dictionary;
    struct buffer plain;
    struct buffer packed; /* the chunks of one pack */
    uint32_t ends[PACK_CHUNKS];
    struct buffer part;
    struct buffer puts;
};

static bool group_by_actor(struct sealer *sealer)
{
    const struct allocator *allocator = sealer->allocator;
    size_t count = sealer->records->count;
    struct entry *entries = rl_allocate(allocator, count * sizeof *entries);
    if (!entries)
        return false;
    for (size_t i = 0; i < count; i++)
        entries[i] = (struct entry){rl_hash(rl_record_list_get(sealer->records, i).name, 0), i, 0};
    sealer->order = rl_entries_sorted(allocator, entries, count);
    rl_release(allocator, entries);
    return sealer->order != NULL;
}

/* Fills `plain` with the chunk that starts at `next` in the order. Returns where the next starts.
 */
static size_t cut_chunk(struct sealer *sealer, size_t next)
{
    struct record_place previous = {0};
    struct buffer *plain = &sealer->plain;
    size_t enough =
        sealer->dictionary.size ? CHUNK_ENOUGH_WITH_DICTIONARY_BYTES : CHUNK_ENOUGH_BYTES;
    plain->size = 0;
    for (size_t start = next; next < sealer->records->count; next++) {
        size_t index = (size_t)sealer->order[next].position;
        struct slice bytes = rl_record_list_get(sealer->records, index).bytes;
        if (next > start &&
            (plain->size + bytes.size > CHUNK_FULL_BYTES ||
             (plain->size >= enough && sealer->order[next].key != sealer->order[next - 1].key)))
            break;
        rl_records_append(plain, &previous, &sealer->records->places[index], bytes);
    }
    return next;
}

/* A range that gives no dictionary is compressed without one. */
static bool train_dictionary(struct sealer *sealer)
{
    size_t count = sealer->records->count;
    if (sealer->records->bytes.size < DICTIONARY_PAYS_FROM_BYTES)
        return true;
    size_t sizes[SAMPLES];
    unsigned taken = 0;
    struct buffer *samples = &sealer->part;
    for (size_t next = 0; taken < SAMPLES && next < count; taken++) {
        size_t end = cut_chunk(sealer, next);
        sizes[taken] =
            sealer->plain.size < SAMPLE_MAX_BYTES ? sealer->plain.size : SAMPLE_MAX_BYTES;
        rl_buffer_append(samples, sealer->plain.data, sizes[taken]);
        next = end > next + count / SAMPLES ? end : next + count / SAMPLES;
    }
    uint8_t *room = rl_buffer_reserve(&sealer->dictionary, DICTIONARY_BYTES);
    if (!room || samples->failed || sealer->plain.failed)
        return false;
    size_t size = ZDICT_trainFromBuffer(room, DICTIONARY_BYTES, samples->data, sizes, taken);
    sealer->dictionary.size = ZDICT_isError(size) ? 0 : size;
    return true;
}

/* The chunk's own header and checksum say what zstd's would. */
static bool start_compressor(struct sealer *sealer)
{
    ZSTD_CCtx *context = sealer->context = ZSTD_createCCtx();
    return context &&
           !ZSTD_isError(
               ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, COMPRESSION_LEVEL)) &&
           !ZSTD_isError(ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, 0)) &&
           !ZSTD_isError(ZSTD_CCtx_setParameter(context, ZSTD_c_dictIDFlag, 0)) &&
           !ZSTD_isError(
               ZSTD_CCtx_loadDictionary(context, sealer->dictionary.data, sealer->dictionary.size));
}

static bool pack_chunk(struct sealer *sealer)
{
    struct slice plain = rl_buffer_slice(&sealer->plain);
    size_t bound = ZSTD_compressBound(plain.size);
    uint8_t *chunk =
        rl_buffer_reserve(&sealer->packed, CHECKSUM_BYTES + 1 + VARINT_MAX_BYTES + bound);
    if (!chunk || sealer->plain.failed)
        return false;
    uint8_t *body = rl_put_varint(chunk + CHECKSUM_BYTES + 1, plain.size);
    size_t size = ZSTD_compress2(sealer->context, body, bound, plain.data, plain.size);
    if (ZSTD_isError(size))
        return false;
    chunk[CHECKSUM_BYTES] = sealer->dictionary.size ? CHUNK_ZSTD_DICTIONARY : CHUNK_ZSTD;
    if (size >= plain.size) {
        chunk[CHECKSUM_BYTES] = CHUNK_PLAIN;
        size = (size_t)(rl_put_slice(body, plain) - body);
    }
    size += (size_t)(body - chunk);
    struct range_key key;
    rl_item_seal(rl_range_key(&key, sealer->header.last, sealer->chunks), chunk, size);
    sealer->packed.size += size;
    sealer->ends[sealer->chunks++ % PACK_CHUNKS] = (uint32_t)sealer->packed.size;
    return true;
}

static void begin_part(struct sealer *sealer)
{
    sealer->part.size = 0;
    rl_buffer_extend(&sealer->part, BLOCK_HEADER_BYTES);
}

/* Returns the part's checksum. */
static uint64_t put_part(struct sealer *sealer, uint32_t number)
{
    struct buffer *part = &sealer->part;
    if (part->failed) {
        sealer->puts.failed = true;
        return 0;
    }
    struct range_key key;
    struct block block = sealer->header;
    block.codec = number < RANGE_FIRST_PACK ? BLOCK_RANGE : BLOCK_PACK;
    block.payload.size = part->size - BLOCK_HEADER_BYTES;
    uint64_t checksum = rl_block_seal(part->data, sealer->store_id, &block);
    struct segments segments = {
        .whole = {rl_range_key(&key, block.last, number), rl_buffer_slice(part)}};
    if (sealer->generation)
        rl_puts_add(&sealer->puts, TABLE_SEALED, segments.whole.key, segments.whole.value);
    else
        for (struct item item; rl_segments_next(&segments, &item);)
            rl_puts_add(&sealer->puts, TABLE_SEALED, item.key, item.value);
    return checksum;
}

static void put_pack(struct sealer *sealer)
{
    uint32_t pack = (sealer->chunks - 1) / PACK_CHUNKS;
    uint32_t count = sealer->chunks - pack * PACK_CHUNKS;
    uint32_t start = PACK_HEADER_BYTES + (count + 1) * (uint32_t)sizeof(uint32_t);
    begin_part(sealer);
    rl_buffer_append_u32(&sealer->part, pack * PACK_CHUNKS);
    rl_buffer_append_u32(&sealer->part, count);
    rl_buffer_append_u32(&sealer->part, start);
    for (uint32_t i = 0; i < count; i++)
        rl_buffer_append_u32(&sealer->part, start + sealer->ends[i]);
    rl_buffer_append(&sealer->part, sealer->packed.data, sealer->packed.size);
    sealer->link = put_part(sealer, RANGE_FIRST_PACK + pack);
    sealer->packed.size = 0;
}

static relive_status put_packs(struct sealer *sealer, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (size_t next = 0, count = sealer->records->count; next < count && status == RELIVE_OK;) {
        next = cut_chunk(sealer, next);
        if (!pack_chunk(sealer))
            return rl_no_memory(error);
        struct records records = {.reader = rl_reader(rl_buffer_slice(&sealer->plain)),
                                  .has_deltas = true};
        if (sealer->fold)
            status =
                rl_fold_records(sealer->key_mask, records, sealer->chunks - 1, sealer->fold, error);
        if (sealer->chunks % PACK_CHUNKS == 0 || next == count)
            put_pack(sealer);
        if (sealer->generation && sealer->puts.size >= BULK_BYTES)
            status = rl_generation_store(sealer->generation, &sealer->puts, NULL, error);
    }
    return status;
}

static void put_description(struct sealer *sealer, const struct range *range)
{
    const struct totals *carried = &range->carried;
    const uint64_t numbers[] = {range->link,      range->serial,   sealer->records->bytes.size,
                                carried->events,  carried->actors, carried->deletions,
                                carried->position};
    begin_part(sealer);
    rl_buffer_append_u32(&sealer->part, sealer->chunks);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        rl_buffer_append_u64(&sealer->part, numbers[i]);
    rl_buffer_append(&sealer->part, sealer->dictionary.data, sealer->dictionary.size);
    for (uint32_t copy = 0; copy < RANGE_FIRST_PACK; copy++)
        put_part(sealer, copy);
}

/* Free the sealer whatever this returns. */
static relive_status seal_records(struct sealer *sealer, relive_error *error)
{
    sealer->dictionary = sealer->plain = sealer->packed = sealer->part = sealer->puts =
        rl_buffer(sealer->allocator);
    bool ready = group_by_actor(sealer) && (!sealer->generation || train_dictionary(sealer)) &&
                 start_compressor(sealer);
    return ready ? put_packs(sealer, error) : rl_no_memory(error);
}

/* All but its puts. */
static void free_sealer(struct sealer *sealer)
{
    rl_buffer_free(&sealer->dictionary);
    rl_buffer_free(&sealer->plain);
    rl_buffer_free(&sealer->packed);
    rl_buffer_free(&sealer->part);
    ZSTD_freeCCtx(sealer->context);
    rl_release(sealer->allocator, sealer->order);
}

relive_status rl_range_seal(struct generation *generation, const struct record_list *records,
                            uint64_t last, const struct chain *log, const struct totals *carried,
                            relive_error *error)
{
    const struct chain *before = &generation->state.chain;
    struct sealer sealer = {.allocator = generation->host->allocator,
                            .store_id = generation->store_id,
                            .generation = generation,
                            .records = records,
                            .header = {.epoch = log->epoch,
                                       .first = before->position + 1,
                                       .last = last,
                                       .recorded = log->recorded,
                                       .previous = before->checksum},
                            .link = before->checksum};
    relive_status status = seal_records(&sealer, error);
    if (status == RELIVE_OK) {
        struct state state = generation->state;
        state.chain = *log;
        state.chain.position = state.sealed_to = last;
        if (last < log->position)
            state.chain.checksum = sealer.link;
        put_description(&sealer,
                        &(struct range){.link = state.chain.checksum, .carried = *carried});
        status = rl_generation_store(generation, &sealer.puts, &state, error);
    }
    rl_buffer_free(&sealer.puts);
    free_sealer(&sealer);
    return status;
}

bool rl_range_reseal(const struct reseal *plan, const struct record_list *records,
                     struct buffer *puts, struct fold *fold)
{
    struct sealer sealer = {.allocator = puts->allocator,
                            .store_id = plan->store_id,
                            .key_mask = plan->key_mask,
                            .fold = fold,
                            .records = records,
                            .header = plan->header};
    bool is_sealed = seal_records(&sealer, NULL) == RELIVE_OK;
    /* The description goes first, so that the puts are in the order of their keys. */
    struct buffer packs = sealer.puts;
    sealer.puts = *puts;
    if (is_sealed)
        put_description(&sealer, &plan->range);
    *puts = sealer.puts;
    rl_buffer_append(puts, packs.data, packs.size);
    is_sealed = is_sealed && !packs.failed && !puts->failed;
    rl_buffer_free(&packs);
    free_sealer(&sealer);
    return is_sealed;
}
