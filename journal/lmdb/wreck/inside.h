/* What the parts of reading a wreck share. LMDB's code never sees the file.
 *
 * Checksums say what is intact, wherever it lies. LMDB's trees, as far as they can be followed,
 * only say what of that is live and what is a stale copy. */
#ifndef RELIVE_JOURNAL_LMDB_WRECK_INSIDE_H
#define RELIVE_JOURNAL_LMDB_WRECK_INSIDE_H

#include "base/error.h"
#include "journal/lmdb/folder.h"
#include "journal/lmdb/manifest.h"
#include "journal/lmdb/state.h"
#include "journal/wreck.h"

/* A block of records, or a part of a range. */
struct find {
    struct block block; /* its payload is not to be used: see rl_wreck_bytes */
    const uint8_t *at;
    size_t size;
    bool is_intact;
    bool is_segmented;
    bool is_in_ring;
    bool is_live;
    uint32_t part;   /* of a range */
    uint64_t serial; /* of an intact description */
};

/* A block or a range that belongs to the log. */
struct link {
    uint64_t first;
    uint64_t last;
    uint64_t serial;
    bool is_live;
    const struct find *block; /* NULL for a range */
};

struct wreck {
    const struct allocator *allocator;
    struct folder folder;
    struct slice data;
    struct slice ring;
    uint8_t store_id[STORE_ID_BYTES];
    struct wreck_facts facts;
    unsigned newer_format; /* of a block, if a later version of Relive wrote one; else 0 */

    bool has_state;
    bool is_state_last; /* no transaction came after it */
    bool is_cut_short;  /* the file may have lost its newest transactions */
    struct state state;
    struct buffer live;   /* of pointers to the values that the live trees reach, sorted */
    struct buffer items;  /* of struct item: segments and index pages from any leaf, by key */
    struct buffer agenda; /* of struct item: the live table */
    struct buffer runs;   /* of struct run_shape */

    struct buffer blocks; /* of struct find */
    struct buffer parts;  /* the same, by last position and part, the best first */
    struct buffer chunks; /* of pointers to what may be chunks of snapshots */
    struct buffer links;  /* of struct link, rising */
    struct buffer joined;
};

/* ---- trees.c ---- */

typedef void leaf_item_fn(struct wreck *wreck, const struct item *item);
/* Every item of every page that looks like a leaf, live or not. */
void rl_wreck_each_item(struct wreck *wreck, leaf_item_fn *each);
/* Finds the newest state, and what its trees reach. */
void rl_wreck_follow_trees(struct wreck *wreck);
bool rl_wreck_is_live(const struct wreck *wreck, const uint8_t *value);

/* ---- finds.c ---- */

/* False if neither file has an intact block or state. */
bool rl_wreck_find_id(struct wreck *wreck);
void rl_wreck_scan(struct wreck *wreck);
/* The index of the first of `items` whose key is not before this one. */
size_t rl_wreck_seek(const struct wreck *wreck, struct slice key);
/* The find's bytes, with zeros for segments that are lost. They last until the next call. */
struct slice rl_wreck_bytes(struct wreck *wreck, const struct find *find);

/* ---- chain.c ---- */

void rl_wreck_choose_links(struct wreck *wreck);

/* ---- ranges.c ---- */

/* Fills an empty list with what is intact of a range, in order. */
relive_status rl_wreck_read_range(struct wreck *wreck, const struct link *link,
                                  struct record_list *list, bool *is_whole, relive_error *error);

/* ---- derived.c ---- */

/* Keeps the item if it is a manifest that reaches further than the one before. */
void rl_wreck_consider_manifest(struct wreck *wreck, const struct item *item);
/* Whether `agenda` is a sound table. */
bool rl_wreck_agenda_is_sound(const struct wreck *wreck);

#endif
