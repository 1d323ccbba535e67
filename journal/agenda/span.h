/* The agenda's two orders as one order of bytes, and the stretch of it that a back end is asked
 * for.
 *
 *     by key := u8 RANK_BY_KEY, u8 list, 16 bytes of owner, u64 major, u64 minor
 *     by due := u8 RANK_BY_DUE, u8 list, u32 lane, u64 time + 2^63, u64 position, u32 index */
#ifndef RELIVE_JOURNAL_AGENDA_SPAN_H
#define RELIVE_JOURNAL_AGENDA_SPAN_H

#include "journal/agenda.h"

enum {
    RANK_BY_KEY = 1,
    RANK_BY_DUE = 2,
    KEY_RANK_BYTES = 2 + 16 + 8 + 8,
    DUE_RANK_BYTES = 2 + 4 + 8 + 8 + 4,
};

/* Where an entry stands in one of the orders. Bytes that it does not need are zero. */
struct rank {
    uint8_t bytes[KEY_RANK_BYTES];
};

struct rank rl_rank_by_key(const struct agenda_key *key);
struct rank rl_rank_by_due(uint8_t list, struct due due, struct place place);
/* The key that a rank by key stands for. */
struct agenda_key rl_rank_key(const struct rank *rank);
/* The lane and time of a rank by due. */
struct due rl_rank_due(const struct rank *rank);

static inline struct slice rl_rank_slice(const struct rank *rank)
{
    return rl_slice(rank->bytes, rank->bytes[0] == RANK_BY_DUE ? DUE_RANK_BYTES : KEY_RANK_BYTES);
}

static inline int rl_rank_compare(const struct rank *a, const struct rank *b)
{
    uint64_t first = rl_get_u64(a->bytes), second = rl_get_u64(b->bytes);
    if (first != second)
        return first < second ? -1 : 1;
    return memcmp(a->bytes, b->bytes, sizeof a->bytes);
}

/* The ranks from `from` on that begin with the same `shared` bytes. */
struct agenda_span {
    struct rank from;
    size_t shared;
    size_t limit;            /* entries */
    uint64_t skipped_shards; /* as in the scan */
    size_t bytes;            /* of the values taken so far */
    bool is_spent;           /* the last rank that it could hold has been passed */
    bool more;               /* set by the back end, if it stopped short of the end */
};

struct agenda_span rl_span_of_scan(const struct agenda_scan *scan);
struct agenda_span rl_span_of_key(const struct agenda_key *key);
/* Moves the scan to where its span has come. */
void rl_span_update_scan(const struct agenda_span *span, struct agenda_scan *scan);

/* For a rank that is not before `from`. */
static inline bool rl_span_holds(const struct agenda_span *span, const struct rank *rank)
{
    return !span->is_spent && memcmp(span->from.bytes, rank->bytes, span->shared) == 0;
}

bool rl_span_is_full(const struct agenda_span *span, const struct agenda_page *page);
/* Moves the span past a rank that it holds. */
void rl_span_pass(struct agenda_span *span, const struct rank *rank);
/* Copies the entry of that rank to the page, and passes it. */
relive_status rl_span_take(struct agenda_span *span, const struct rank *rank,
                           const struct agenda_entry *entry, struct agenda_page *page,
                           relive_error *error);

#endif
