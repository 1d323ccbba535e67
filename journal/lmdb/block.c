/* Blocks: their header, packing a commit into them, and walking their records. */
#include "journal/lmdb/block.h"

#include "base/error.h"
#include "base/hash.h"

static const uint8_t magic[] = {'R', 'L', 'V', 'B'};

enum {
    AT_CHECKSUM = 4,
    AT_FORMAT = 12, /* the checksum covers everything from here on */
    AT_CODEC = 13,
    AT_FLAGS = 14,
    AT_SPARE = 15,
    AT_STORE_ID = 16,
    AT_EPOCH = 32,
    AT_SIZE = 36,
    AT_FIRST = 40,
    AT_LAST = 48,
    AT_RECORDED = 56,
    AT_PREVIOUS = 64,
    PAYLOAD_BYTES = PAGE_VALUE_BYTES - BLOCK_HEADER_BYTES,
};

static uint64_t checksum_of(const uint8_t *header, size_t payload_bytes)
{
    return rl_hash(rl_slice(header + AT_FORMAT, BLOCK_HEADER_BYTES - AT_FORMAT + payload_bytes), 0);
}

uint64_t rl_block_seal(uint8_t *header, const uint8_t *store_id, const struct block *block)
{
    memcpy(header, magic, sizeof magic);
    header[AT_FORMAT] = STORE_FORMAT;
    header[AT_CODEC] = block->codec;
    header[AT_FLAGS] = block->flags;
    header[AT_SPARE] = 0;
    memcpy(header + AT_STORE_ID, store_id, STORE_ID_BYTES);
    rl_put_u32(header + AT_EPOCH, block->epoch);
    rl_put_u32(header + AT_SIZE, (uint32_t)block->payload.size);
    rl_put_u64(header + AT_FIRST, block->first);
    rl_put_u64(header + AT_LAST, block->last);
    rl_put_u64(header + AT_RECORDED, (uint64_t)block->recorded);
    rl_put_u64(header + AT_PREVIOUS, block->previous);
    uint64_t checksum = checksum_of(header, block->payload.size);
    rl_put_u64(header + AT_CHECKSUM, checksum);
    return checksum;
}

size_t rl_block_claimed_size(const uint8_t *header, const uint8_t *store_id)
{
    if (memcmp(header, magic, sizeof magic) != 0 || header[AT_FORMAT] != STORE_FORMAT ||
        memcmp(header + AT_STORE_ID, store_id, STORE_ID_BYTES) != 0)
        return 0;
    return BLOCK_HEADER_BYTES + (size_t)rl_get_u32(header + AT_SIZE);
}

struct block rl_block_parse(const uint8_t *header)
{
    return (struct block){
        .codec = header[AT_CODEC],
        .flags = header[AT_FLAGS],
        .epoch = rl_get_u32(header + AT_EPOCH),
        .first = rl_get_u64(header + AT_FIRST),
        .last = rl_get_u64(header + AT_LAST),
        .recorded = (int64_t)rl_get_u64(header + AT_RECORDED),
        .previous = rl_get_u64(header + AT_PREVIOUS),
        .checksum = rl_get_u64(header + AT_CHECKSUM),
        .payload = rl_slice(header + BLOCK_HEADER_BYTES, rl_get_u32(header + AT_SIZE)),
    };
}

/* Readers try each chunk that a range claims. A chunk holds a record, which takes a position. */
static bool has_possible_chunks(const struct block *description)
{
    struct reader payload = rl_reader(description->payload);
    return rl_read_u32(&payload) <= description->last - description->first + 1;
}

bool rl_block_read(struct slice bytes, const uint8_t *store_id, struct block *block)
{
    /* The size first: LMDB's own note of it is unchecked, and could lead outside the file. */
    if (bytes.size < BLOCK_HEADER_BYTES ||
        rl_block_claimed_size(bytes.data, store_id) != bytes.size)
        return false;
    *block = rl_block_parse(bytes.data);
    return block->checksum == checksum_of(bytes.data, block->payload.size) && block->first > 0 &&
           block->first <= block->last &&
           (block->codec != BLOCK_RANGE || has_possible_chunks(block));
}

unsigned rl_block_newer_format(struct slice bytes, const uint8_t *store_id)
{
    const uint8_t *header = bytes.data;
    if (bytes.size < BLOCK_HEADER_BYTES || memcmp(header, magic, sizeof magic) != 0 ||
        header[AT_FORMAT] <= STORE_FORMAT ||
        memcmp(header + AT_STORE_ID, store_id, STORE_ID_BYTES) != 0)
        return 0;
    size_t size = rl_get_u32(header + AT_SIZE);
    bool is_intact = size <= bytes.size - BLOCK_HEADER_BYTES &&
                     rl_get_u64(header + AT_CHECKSUM) == checksum_of(header, size);
    return is_intact ? header[AT_FORMAT] : 0;
}

bool rl_chain_extend(struct chain *chain, const struct block *block)
{
    if (block->codec != BLOCK_RECORDS || block->epoch != chain->epoch ||
        block->first != chain->position + 1 || block->previous != chain->checksum)
        return false;
    chain->position = block->last;
    chain->checksum = block->checksum;
    chain->recorded = block->recorded;
    return true;
}

struct batch *rl_batch_allocate(const struct allocator *allocator, size_t bytes)
{
    struct batch *batch =
        rl_allocate(allocator, sizeof *batch + PAGE_BYTES + rl_whole_pages(bytes));
    if (!batch)
        return NULL;
    uint8_t *room = (uint8_t *)(batch + 1);
    *batch = (struct batch){.bytes = room + (PAGE_BYTES - (uintptr_t)room % PAGE_BYTES),
                            .may_change_agenda = true};
    return batch;
}

static void add_block(struct batch *batch, struct slice records, uint64_t last, uint8_t flags)
{
    uint8_t *header = batch->bytes + batch->size;
    rl_put_slice(header + BLOCK_HEADER_BYTES, records);
    struct block block = {.codec = BLOCK_RECORDS,
                          .flags = batch->size ? flags : flags | BLOCK_STARTS_BATCH,
                          .epoch = batch->end.epoch,
                          .first = batch->end.position + 1,
                          .last = last,
                          .recorded = batch->end.recorded,
                          .previous = batch->end.checksum,
                          .payload = records};
    batch->end.checksum = rl_block_seal(header, batch->end.store_id, &block);
    batch->end.position = last;
    batch->size += BLOCK_HEADER_BYTES + records.size;
}

static bool fill_batch(struct batch *batch, struct commit *commit)
{
    struct reader turns = rl_reader(commit->records);
    struct slice gathered = rl_slice(commit->records.data, 0);
    uint64_t position = batch->end.position;
    uint8_t all_flags = 0;
    for (size_t i = 0; i < commit->turn_count; i++) {
        struct reader turn = rl_reader(rl_read_bytes(&turns, commit->turns[i].size));
        while (turn.left) {
            struct record record;
            if (!rl_record_read(&turn, &record))
                return false;
            if (gathered.size && gathered.size + record.bytes.size > PAYLOAD_BYTES) {
                add_block(batch, gathered, position, 0);
                gathered = rl_slice(record.bytes.data, 0);
            }
            gathered.size += record.bytes.size;
            position += rl_record_positions(&record);
            batch->records++;
            all_flags |= record.flags;
        }
        commit->turns[i].position = position;
    }
    if (gathered.size)
        add_block(batch, gathered, position, BLOCK_ENDS_BATCH);
    batch->may_change_agenda = all_flags & RECORD_AGENDA;
    return !turns.failed && !turns.left;
}

relive_status rl_batch_pack(const struct allocator *allocator, const struct chain *chain,
                            struct commit *commit, struct batch **batch, relive_error *error)
{
    /* Any two neighbouring blocks hold more than one can. */
    size_t most_blocks = 2 * (commit->records.size / PAYLOAD_BYTES) + 2;
    struct batch *packed =
        rl_batch_allocate(allocator, commit->records.size + most_blocks * BLOCK_HEADER_BYTES);
    if (!packed)
        return rl_no_memory(error);
    packed->end = *chain;
    if (commit->now > chain->recorded)
        packed->end.recorded = commit->now;
    if (!fill_batch(packed, commit)) {
        rl_release(allocator, packed);
        return rl_fail(error, RELIVE_INVALID, "the commit holds a malformed record");
    }
    memset(packed->bytes + packed->size, 0, rl_whole_pages(packed->size) - packed->size);
    *batch = packed;
    return RELIVE_OK;
}

bool rl_batch_next(const struct batch *batch, size_t *offset, struct block *block)
{
    if (*offset >= batch->size)
        return false;
    *block = rl_block_parse(batch->bytes + *offset);
    *offset += BLOCK_HEADER_BYTES + block->payload.size;
    return true;
}

/* Differences wrap, and are stored zigzag so that small ones of either sign are short. */
static uint64_t read_difference(struct reader *reader)
{
    uint64_t zigzag = rl_read_varint(reader);
    return (zigzag >> 1) ^ (0 - (zigzag & 1));
}

static void append_difference(struct buffer *to, uint64_t difference)
{
    rl_buffer_append_varint(to, (difference << 1) ^ (0 - (difference >> 63)));
}

bool rl_records_next(struct records *records, struct record *record)
{
    struct reader *reader = &records->reader;
    if (!reader->left)
        return false;
    if (records->has_deltas) {
        records->position += read_difference(reader);
        records->recorded = (int64_t)((uint64_t)records->recorded + read_difference(reader));
    }
    if (!rl_record_read(reader, record)) {
        *reader = (struct reader){.failed = true};
        return false;
    }
    if (!records->has_deltas)
        records->position += rl_record_positions(record);
    return true;
}

void rl_records_append(struct buffer *chunk, struct record_place *previous,
                       const struct record_place *place, struct slice record)
{
    append_difference(chunk, place->position - previous->position);
    append_difference(chunk, (uint64_t)place->recorded - (uint64_t)previous->recorded);
    rl_buffer_append(chunk, record.data, record.size);
    *previous = *place;
}
