/* A run: the sorted index entries of a stretch of the log, in one-page values, with a Bloom filter.
 *
 * A page is keyed by its last entry and names the last entry of the page before, so a seek can tell
 * that it has the right page. The last page is keyed at the maximum. Its pages never change. */
#ifndef RELIVE_JOURNAL_LMDB_RUN_H
#define RELIVE_JOURNAL_LMDB_RUN_H

#include "journal/lmdb/memtable.h"
#include "journal/lmdb/view.h"

/* What the manifest says of a run. */
struct run_shape {
    uint64_t id; /* from 1, and never used twice in a generation */
    uint64_t first_position;
    uint64_t last_position;
    uint64_t clipped_to; /* its entries up to here are void: other runs have taken their place */
    uint64_t entries;
    uint64_t keys;
    uint32_t filter_blocks;
    uint8_t level; /* runs of one level are merged into one of the next */
    uint8_t position_bytes;
    uint8_t chunk_bytes;
};

struct run {
    struct run_shape shape;
    bool stuck;                  /* a merge met damage, so it is left out of merges */
    _Atomic(uint8_t *) filter[]; /* its pages, each loaded when first needed */
};

/* NULL if memory runs out. */
struct run *rl_run_create(const struct allocator *allocator, const struct run_shape *shape);
/* Takes NULL. */
void rl_run_free(const struct allocator *allocator, struct run *run);

/* False if the run surely lacks the key. Once the filter's page is loaded, it reads nothing. */
bool rl_run_may_hold(struct view *view, struct run *run, uint64_t key);
/* Starts to fetch what that will look at. */
void rl_run_prefetch_filter(const struct run *run, uint64_t key);
size_t rl_run_filter_pages(const struct run_shape *shape);
relive_status rl_run_check_filter_page(struct view *view, const struct run *run, size_t page,
                                       relive_error *error);

/* A place between a run's entries. It lasts as long as the view. */
struct run_cursor {
    const struct run_shape *shape;
    const uint8_t *entries; /* of one page */
    size_t count;
    size_t index;
    struct entry lower; /* before this page's entries */
    struct entry upper;
};

/* Stops before the first entry that is not before `target`, whose position is at least 1. */
relive_status rl_run_seek(struct view *view, const struct run *run, struct entry target,
                          struct run_cursor *cursor, relive_error *error);
/* Takes the entry after the cursor. Its position is 0 if there is none. */
relive_status rl_run_next(struct view *view, struct run_cursor *cursor, struct entry *entry,
                          relive_error *error);
/* The last entry before `target`, in the same way. */
relive_status rl_run_find_before(struct view *view, const struct run *run, struct entry target,
                                 struct entry *entry, relive_error *error);

/* Turns entries, given in order, into puts. It holds one page of each kind. */
struct run_writer {
    struct run_shape shape;
    struct entry last;
    size_t page_size;
    size_t filter_page;
    uint8_t page[PAGE_VALUE_BYTES];
    uint8_t filter[PAGE_VALUE_BYTES];
};

/* Of `plan` it takes the id, the level, the positions, and `keys` as an upper bound. */
void rl_run_writer_init(struct run_writer *writer, const struct run_shape *plan,
                        uint32_t highest_chunk);
/* An entry that repeats the one before is left out. */
void rl_run_writer_add(struct run_writer *writer, const struct entry *entry, struct buffer *puts);
void rl_run_writer_finish(struct run_writer *writer, struct buffer *puts);

/* For those who have pages, but no view: a run's id, the kind of page, and its last entry. */
struct run_key {
    uint8_t bytes[8 + 1 + 16];
};

struct slice rl_run_page_key(struct run_key *key, uint64_t id, const struct entry *fence);
/* The first entry that is not before `target`, as rl_run_next gives it. False unless this is the
 * intact page that would have it. */
bool rl_run_page_find(const struct run_shape *shape, const struct item *page, struct entry target,
                      struct entry *entry);

#endif
