/* Checking LMDB's own pages. They have no checksums and LMDB trusts them, so it can read the wrong
 * items from a damaged one, or write over pages that are in use. */
#ifndef RELIVE_JOURNAL_LMDB_PAGES_H
#define RELIVE_JOURNAL_LMDB_PAGES_H

#include "journal/lmdb/view.h"

struct page_report {
    uint64_t transaction; /* whose pages were walked, or 0 */
    bool overtaken;       /* another process had replaced its start, so it tells nothing */
    bool index_broken;    /* or the agenda */
    bool others_broken;
    uint64_t snapshot_chunks; /* as many as their table claims */
    relive_error first_fault;
};

static inline bool rl_pages_broken(const struct page_report *report)
{
    return report->index_broken || report->others_broken;
}

/* The item is lent, and may be anything at all where pages are broken. */
typedef relive_status item_fn(void *context, enum table_id table, const struct item *item,
                              relive_error *error);

/* Walks every tree of the view's transaction and the free list, with pread. A fault is no failure,
 * and it goes on with what it can reach. `each`, unless NULL, gets the items of all tables but the
 * derived ones, in order. */
relive_status rl_pages_walk(struct view *view, item_fn *each, void *context,
                            struct page_report *report, relive_error *error);

#endif
