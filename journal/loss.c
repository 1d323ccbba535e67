/* Marks of loss: their bytes, and finding them. */
#include "journal/loss.h"

#include "journal/handle.h"
#include "journal/walk.h"

#include <inttypes.h>

void rl_intervals_add(struct buffer *intervals, uint64_t first, uint64_t last)
{
    size_t count = LENGTH(struct interval, intervals);
    if (count && ITEMS(struct interval, intervals)[count - 1].last + 1 == first)
        ITEMS(struct interval, intervals)[count - 1].last = last;
    else
        rl_buffer_append(intervals, &(struct interval){first, last}, sizeof(struct interval));
}

const struct interval *rl_intervals_after(struct slice intervals, uint64_t number)
{
    const struct interval *items = (const void *)intervals.data;
    size_t count = intervals.size / sizeof *items, low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (items[middle].last <= number)
            low = middle + 1;
        else
            high = middle;
    }
    return low < count ? &items[low] : NULL;
}

bool rl_record_loss(const struct record *record, struct loss *loss)
{
    struct slice bytes;
    if (!(record->flags & RECORD_LOSS) || !rl_record_find_section(record, SECTION_LOSS, &bytes))
        return false;
    struct reader reader = rl_reader(bytes);
    loss->flags = rl_read_u8(&reader);
    loss->covered_to = rl_read_varint(&reader);
    loss->holes = rl_slice(reader.at, reader.left);
    return true;
}

void rl_loss_write(struct buffer *to, struct slice name, const relive_head *head,
                   const struct loss *loss)
{
    size_t size = 1 + rl_varint_size(loss->covered_to) + loss->holes.size;
    struct record record = {.flags = RECORD_LOSS | RECORD_END | (name.size ? 0 : RECORD_SYSTEM) |
                                     (head->finished ? RECORD_FINISHED : 0),
                            .name = name,
                            .seq_before = head->seq,
                            .sections = {.size = rl_section_size(size)}};
    uint8_t *at = rl_buffer_extend(to, rl_record_header_size(&record) + record.sections.size);
    if (!at)
        return;
    at = rl_section_put_header(rl_record_put_header(at, &record), SECTION_LOSS, size);
    *at++ = loss->flags;
    rl_put_slice(rl_put_varint(at, loss->covered_to), loss->holes);
}

uint64_t rl_loss_hole_end(const struct loss *loss, uint64_t seq)
{
    for (struct reader holes = rl_reader(loss->holes); holes.left;) {
        uint64_t first = rl_read_varint(&holes), last = rl_read_varint(&holes);
        if (first <= seq && seq <= last)
            return last;
    }
    return 0;
}

relive_status rl_loss_find(struct backend *backend, struct slice name, struct record_list *scratch,
                           struct loss *loss, relive_error *error)
{
    *loss = (struct loss){0};
    struct subject subject = {.kind = SUBJECT_LOSS, .name = name};
    relive_status status = backend->table->find_last(backend, &subject, scratch, error);
    if (status == RELIVE_OK && scratch->count) {
        struct record record = rl_record_list_get(scratch, scratch->count - 1);
        (void)rl_record_loss(&record, loss);
    }
    return status;
}

relive_status rl_loss_find_hole(struct backend *backend, const struct allocator *allocator,
                                struct slice name, uint64_t seq, struct marked_hole *hole,
                                relive_error *error)
{
    struct record_list scratch = rl_record_list(allocator);
    struct loss loss;
    relive_status status = rl_loss_find(backend, name, &scratch, &loss, error);
    *hole = (struct marked_hole){rl_loss_hole_end(&loss, seq), loss.flags & LOSS_ACCEPTED,
                                 seq <= loss.covered_to};
    rl_record_list_free(&scratch);
    return status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

uint64_t rl_loss_unaccepted_to(const struct loss *loss)
{
    return loss->flags & LOSS_ACCEPTED ? 0 : loss->covered_to;
}

/* The store's mark, which has no holes. */
static relive_status find_store_mark(struct backend *backend, const struct allocator *allocator,
                                     struct loss *loss, relive_error *error)
{
    *loss = (struct loss){0};
    if (atomic_load_explicit(&backend->holds_nothing, memory_order_relaxed))
        return RELIVE_OK;
    struct record_list scratch = rl_record_list(allocator);
    relive_status status = rl_loss_find(backend, rl_slice_of(""), &scratch, loss, error);
    rl_record_list_free(&scratch);
    /* Damage that may hide any record is met by whoever reads on. */
    if (status != RELIVE_OK) {
        *loss = (struct loss){0};
        return status == RELIVE_DAMAGED ? RELIVE_OK : status;
    }
    if (!(loss->flags & (LOSS_HOLDS | LOSS_HOLDS_AGENDA)) && !rl_loss_unaccepted_to(loss))
        atomic_store(&backend->holds_nothing, true);
    return RELIVE_OK;
}

relive_status rl_loss_check_feed(struct backend *backend, const struct allocator *allocator,
                                 uint64_t after, relive_error *error)
{
    struct loss loss;
    relive_status status = find_store_mark(backend, allocator, &loss, error);
    if (status != RELIVE_OK || rl_loss_unaccepted_to(&loss) <= after)
        return status;
    return rl_fail(error, RELIVE_DAMAGED,
                   "the feed may lack events up to position %" PRIu64 ", which salvage lost; "
                   "`relive recover STORE --accept-loss all` goes on without them",
                   loss.covered_to);
}

relive_status rl_loss_check_store(struct backend *backend, const struct allocator *allocator,
                                  enum loss_flag flag, relive_error *error)
{
    struct loss loss;
    relive_status status = find_store_mark(backend, allocator, &loss, error);
    if (status != RELIVE_OK || !(loss.flags & flag))
        return status;
    return rl_fail(error, RELIVE_DAMAGED, "%s; `relive recover STORE --accept-loss all` goes on",
                   flag == LOSS_HOLDS
                       ? "salvage lost whole actors, whose names are not known, so every name "
                         "without a record refuses"
                       : "pending messages, timers and effects are held, since salvage cannot "
                         "tell which of them were done already");
}

bool rl_loss_was_salvaged(struct backend *backend, const struct allocator *allocator)
{
    struct record_list scratch = rl_record_list(allocator);
    struct loss loss;
    bool has_mark =
        rl_loss_find(backend, rl_slice_of(""), &scratch, &loss, NULL) == RELIVE_OK && scratch.count;
    rl_record_list_free(&scratch);
    return has_mark;
}

void rl_loss_explain(const struct loss *loss, relive_error *error)
{
    static const char advice[] =
        "restore a backup, or go on with `relive recover STORE --accept-loss ACTOR`";
    struct reader holes = rl_reader(loss->holes);
    uint64_t first = rl_read_varint(&holes), last = rl_read_varint(&holes);
    if (first)
        rl_error_set(error, RELIVE_DAMAGED,
                     "salvage lost its events %" PRIu64 " to %" PRIu64 "%s; %s", first, last,
                     holes.left ? ", and more" : "", advice);
    else
        rl_error_set(error, RELIVE_DAMAGED, "salvage may have lost part of its history; %s",
                     advice);
}
