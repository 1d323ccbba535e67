/* Blocks: the checksummed, self-describing pieces that the log is made of, the same in the ring and
 * in LMDB. docs/format.md has the bytes. */
#ifndef RELIVE_JOURNAL_LMDB_BLOCK_H
#define RELIVE_JOURNAL_LMDB_BLOCK_H

#include "journal/backend.h"

enum {
    STORE_FORMAT = 1,
    STORE_ID_BYTES = 16,
    PAGE_BYTES = 4096,
    PAGE_VALUE_BYTES = 4080, /* the largest value that LMDB keeps in one page */
    BLOCK_HEADER_BYTES = 72,
};

enum block_codec {
    BLOCK_RECORDS = 0, /* records, one after another */
    BLOCK_RANGE = 1,   /* what a sealed range says about itself */
    BLOCK_PACK = 2,    /* chunks of a sealed range */
};

enum block_flag {
    BLOCK_STARTS_BATCH = 1,
    BLOCK_ENDS_BATCH = 2,
};

/* Where a log ends: all that the next block builds on. */
struct chain {
    uint8_t store_id[STORE_ID_BYTES];
    uint32_t epoch;
    uint64_t position;
    uint64_t checksum;
    int64_t recorded;
};

/* A parsed view. It borrows the bytes. */
struct block {
    uint8_t codec;
    uint8_t flags;
    uint32_t epoch;
    uint64_t first;
    uint64_t last;
    int64_t recorded;
    uint64_t previous; /* the checksum of the block before */
    uint64_t checksum;
    struct slice payload;
};

/* Writes a header before a payload that is in place already. Returns the checksum. */
uint64_t rl_block_seal(uint8_t *header, const uint8_t *store_id, const struct block *block);
/* The size that a header claims for its block, or 0 if it is no header of this store. */
size_t rl_block_claimed_size(const uint8_t *header, const uint8_t *store_id);
/* Checks nothing. */
struct block rl_block_parse(const uint8_t *header);
/* False unless the bytes are exactly one intact block of this store. */
bool rl_block_read(struct slice bytes, const uint8_t *store_id, struct block *block);
/* The format of an intact block of this store that starts the bytes, if it is later than ours; else
 * 0. Every format keeps the magic, checksum, format, id and size where they are. */
unsigned rl_block_newer_format(struct slice bytes, const uint8_t *store_id);
/* Moves the chain past the block, if that is the next one. */
bool rl_chain_extend(struct chain *chain, const struct block *block);

/* The blocks of one commit. One allocation. */
struct batch {
    uint8_t *bytes; /* aligned to a page */
    size_t size;
    struct chain end;
    size_t records;
    bool may_change_agenda;
    size_t agenda_bytes; /* by which its table may grow; reckoned only under a budget */
    size_t ring_end;     /* where the next batch goes, if it fits */
    size_t ring_span;    /* the room that it holds in the ring, with what it skipped at the end */
};

static inline size_t rl_whole_pages(size_t bytes)
{
    return (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
}

/* With room for `bytes`, rounded up to pages. NULL if memory runs out. */
struct batch *rl_batch_allocate(const struct allocator *allocator, size_t bytes);
/* Packs the turns into blocks that follow `chain`, padded with zeros to a page, and gives each turn
 * its position. */
relive_status rl_batch_pack(const struct allocator *allocator, const struct chain *chain,
                            struct commit *commit, struct batch **batch, relive_error *error);
/* Steps through a batch, from an offset of 0. False at the end. */
bool rl_batch_next(const struct batch *batch, size_t *offset, struct block *block);

/* Walks the records of a block, or of a sealed range's chunk. */
struct records {
    struct reader reader; /* `failed` if the walk ended at malformed bytes */
    bool has_deltas;      /* as in a chunk: each record says where and when it was committed */
    uint64_t position;    /* of the record last given */
    int64_t recorded;
};

static inline struct records rl_block_records(const struct block *block)
{
    return (struct records){rl_reader(block->payload), false, block->first - 1, block->recorded};
}

bool rl_records_next(struct records *records, struct record *record);
/* Appends a record to a chunk. `previous` starts zeroed, and is kept from call to call. */
void rl_records_append(struct buffer *chunk, struct record_place *previous,
                       const struct record_place *place, struct slice record);

#endif
