/* Sealed ranges: stretches of the log that were regrouped by actor and compressed.
 *
 * A range is a description, stored twice, and packs of small chunks. Each chunk has a checksum of
 * its own, so one can be read without the rest, and damage stays within it. */
#ifndef RELIVE_JOURNAL_LMDB_RANGE_H
#define RELIVE_JOURNAL_LMDB_RANGE_H

#include "base/table.h"
#include "journal/lmdb/view.h"

enum {
    RANGE_KEY_BYTES = 12, /* the range's last position, and the number of a part */
    RANGE_FIRST_PACK = 2, /* the parts before it are the description's copies */
    PACK_CHUNKS = 256,
    PACK_HEADER_BYTES = 8, /* its first chunk's number and its count of chunks; offsets follow */
};

enum chunk_codec {
    CHUNK_PLAIN = 0,
    CHUNK_ZSTD = 1,
    CHUNK_ZSTD_DICTIONARY = 2,
};

/* Whether the plain size that a chunk claims is possible. Ask before taking that much memory. */
bool rl_chunk_may_give(size_t stored_bytes, uint64_t plain_bytes);

struct ZSTD_DDict_s;

/* For ZSTD_freeDDict. RELIVE_DAMAGED or RELIVE_NO_MEMORY, and then NULL. */
relive_status rl_dictionary_digest(struct slice bytes, struct ZSTD_DDict_s **digested);

struct range_key {
    uint8_t bytes[RANGE_KEY_BYTES];
};

/* A chunk's checksum covers such a key too, with the chunk's number as the part. */
static inline struct slice rl_range_key(struct range_key *key, uint64_t last, uint32_t part)
{
    rl_put_u64(key->bytes, last);
    rl_put_u32(key->bytes + 8, part);
    return rl_slice(key->bytes, sizeof key->bytes);
}

/* The payload of a description. */
struct range {
    uint32_t chunks;
    uint64_t link;   /* what the next piece of the log names as its predecessor */
    uint64_t serial; /* 0 from compaction; else it differs from that of any range it replaced */
    uint64_t bytes;  /* of its records */
    struct totals carried; /* what records that are gone gave to the totals, modulo 2^64 */
    struct slice dictionary;
};

/* Added to the count of events while a range is folded. Until the range is through, its deletions
 * may have taken off more than has been counted. */
#define TOTALS_BIAS (UINT64_C(1) << 62)

void rl_totals_carry(struct totals *totals, const struct totals *carried);
/* Before and after a range's records are added to the totals. */
void rl_range_open_totals(const struct range *range, struct totals *totals);
void rl_range_close_totals(struct totals *totals);

struct range rl_range_parse(const struct block *description);

/* What reading keeps from one view to the next. */
struct ranges {
    pthread_mutex_t mutex;
    struct table dictionaries;
    struct unpacker *idle;
};

void rl_ranges_init(struct ranges *ranges, const struct allocator *allocator);
void rl_ranges_free(struct ranges *ranges);
void rl_ranges_take_back(struct ranges *ranges, struct unpacker *unpacker);

/* The last position of the range that holds a position. */
relive_status rl_range_find(struct view *view, uint64_t position, uint64_t *last,
                            relive_error *error);
/* Whether the range with this last position and serial is still there, and not reclaimed. Damage
 * that hides it does not count. */
bool rl_range_is_there(struct view *view, uint64_t last, uint64_t serial);
/* Checks a description or a pack whole. */
relive_status rl_range_read_part(struct view *view, uint64_t last, uint32_t part,
                                 struct block *block, relive_error *error);
/* The records last until the view ends or reads another chunk. */
relive_status rl_range_read_chunk(struct view *view, uint64_t last, uint32_t chunk,
                                  struct records *records, relive_error *error);
/* Spares a later view the work of decompressing the chunk that this one read last, if it can. That
 * view still checks the stored bytes. */
void rl_range_keep_chunk(struct view *view);

/* Adds a range to a generation that has nothing but ranges yet. It covers the positions up to
 * `last`. The one that reaches the end of `log` links to whatever would have followed that. */
relive_status rl_range_seal(struct generation *generation, const struct record_list *records,
                            uint64_t last, const struct chain *log, const struct totals *carried,
                            relive_error *error);

/* A range that is to replace pieces of a log in use. */
struct reseal {
    uint8_t store_id[STORE_ID_BYTES];
    uint64_t key_mask;
    struct block header; /* what all its parts share */
    struct range range;  /* its link, its serial and what it carries */
};

struct fold;

/* Gives such a range as puts of a page at most, and adds its entries to the fold. It has no
 * dictionary. False if memory runs out. */
bool rl_range_reseal(const struct reseal *plan, const struct record_list *records,
                     struct buffer *puts, struct fold *fold);

#endif
