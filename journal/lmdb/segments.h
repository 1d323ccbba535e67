/* Segments: a block of more than a page, stored as values of one page each.
 *
 * LMDB puts a longer value on neighbouring pages. A file whose room is used again and again may
 * have none such left, and under a budget it cannot grow instead. The first segment is under the
 * block's key, and each later one under that key and its u32 number. */
#ifndef RELIVE_JOURNAL_LMDB_SEGMENTS_H
#define RELIVE_JOURNAL_LMDB_SEGMENTS_H

#include "journal/lmdb/view.h"

enum {
    SEGMENT_NUMBER_BYTES = 4,
    SEGMENT_KEY_MAX_BYTES = 16,
};

/* Steps through the items that store a block. Start it with `whole` alone. */
struct segments {
    struct item whole;
    uint32_t next;
    uint8_t key[SEGMENT_KEY_MAX_BYTES];
};

bool rl_segments_next(struct segments *segments, struct item *segment);

/* Some bytes of the block whose first segment, or whole, is `first`; none if they are not all
 * there. They last until the view ends or joins others. */
relive_status rl_segments_read(struct view *view, enum table_id table, const struct item *first,
                               size_t offset, size_t size, struct slice *bytes,
                               relive_error *error);
/* The same for all of it, in the place of the item's value. */
relive_status rl_segments_join(struct view *view, enum table_id table, struct item *item,
                               relive_error *error);

#endif
