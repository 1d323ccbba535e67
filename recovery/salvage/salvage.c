/* The steps of a salvage. */
#include "recovery/salvage/salvage.h"

#include "base/options.h"
#include "journal/handle.h"

#include <inttypes.h>

void rl_salvage_tell(const struct salvage *salvage, const char *actor, struct interval positions,
                     const char *format, ...)
{
    relive_error text;
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(&text, RELIVE_DAMAGED, format, arguments);
    va_end(arguments);
    if (actor)
        rl_error_prefix(&text, RELIVE_DAMAGED, "actor " QUOTED, actor);
    if (salvage->each)
        salvage->each(salvage->context, &(relive_problem){.status = RELIVE_DAMAGED,
                                                          .actor = actor,
                                                          .first_position = positions.first,
                                                          .last_position = positions.last,
                                                          .text = text.message});
}

static relive_status put_record(struct salvage *salvage, uint64_t position, int64_t recorded,
                                relive_error *error)
{
    if (salvage->record.failed)
        return rl_no_memory(error);
    struct slice bytes = rl_buffer_slice(&salvage->record);
    rl_buffer_clear(&salvage->record);
    return rl_load_record(salvage->load, bytes, position, recorded, error);
}

relive_status rl_salvage_append(struct salvage *salvage, relive_error *error)
{
    return put_record(salvage, ++salvage->position, salvage->facts->recorded, error);
}

uint64_t rl_salvage_doubt_to(const struct salvage *salvage)
{
    const struct buffer *gaps = &salvage->facts->gaps;
    if (!salvage->facts->is_end_known)
        return UINT64_MAX;
    return gaps->size ? ITEMS(struct interval, gaps)[LENGTH(struct interval, gaps) - 1].last : 0;
}

static relive_status judge_record(void *context, const struct record *record, uint64_t position,
                                  int64_t recorded, relive_error *error)
{
    struct salvage *salvage = context;
    struct loss loss;
    (void)recorded;
    if ((record->flags & RECORD_SYSTEM) && rl_record_loss(record, &loss)) {
        salvage->earlier_store_flags = loss.flags & (LOSS_HOLDS | LOSS_HOLDS_AGENDA);
        salvage->earlier_lost_to = rl_loss_unaccepted_to(&loss);
    }
    relive_status status = rl_survivors_note(salvage, record, position, error);
    return status == RELIVE_OK ? rl_pending_note(salvage, record, position, error) : status;
}

/* What is left of a turn that lost its end is made to end there, without an answer. */
static relive_status copy_record(void *context, const struct record *record, uint64_t position,
                                 int64_t recorded, relive_error *error)
{
    struct salvage *salvage = context;
    const struct interval *cut = rl_intervals_after(rl_buffer_slice(&salvage->cuts), position - 1);
    if (!cut || cut->first > position)
        return rl_load_record(salvage->load, record->bytes, position, recorded, error);
    struct record ended = *record;
    ended.flags = (uint8_t)((ended.flags | RECORD_END) & ~RECORD_COMMAND);
    rl_record_write(&salvage->record, &ended);
    return put_record(salvage, position, recorded, error);
}

static void tell_gaps(const struct salvage *salvage)
{
    const struct wreck_facts *facts = salvage->facts;
    for (size_t i = 0; i < LENGTH(struct interval, &facts->gaps); i++) {
        struct interval gap = ITEMS(struct interval, &facts->gaps)[i];
        rl_salvage_tell(salvage, NULL, gap, "positions %" PRIu64 " to %" PRIu64, gap.first,
                        gap.last);
    }
    if (!facts->is_end_known)
        rl_salvage_tell(salvage, NULL, (struct interval){0},
                        "whatever came after position %" PRIu64
                        ", if anything did: the end of the log cannot be proved",
                        facts->position);
}

static relive_status mark_store(struct salvage *salvage, relive_error *error)
{
    struct loss loss = {.flags = salvage->store_flags | salvage->earlier_store_flags};
    uint64_t doubt_to = rl_salvage_doubt_to(salvage);
    if (!salvage->store_flags && !doubt_to)
        return RELIVE_OK;
    loss.covered_to = doubt_to == UINT64_MAX ? salvage->facts->position + 1 : doubt_to;
    if (loss.covered_to < salvage->earlier_lost_to)
        loss.covered_to = salvage->earlier_lost_to;
    rl_loss_write(&salvage->record, rl_slice_of(""), &(relive_head){0}, &loss);
    return rl_salvage_append(salvage, error);
}

static relive_status fill(struct salvage *salvage, relive_error *error)
{
    relive_status status = rl_wreck_records(salvage->wreck, judge_record, salvage, error);
    if (status == RELIVE_OK)
        status = rl_survivors_settle(salvage, error);
    if (status == RELIVE_OK)
        status = rl_wreck_records(salvage->wreck, copy_record, salvage, error);
    if (status != RELIVE_OK)
        return status;
    tell_gaps(salvage);
    salvage->position = salvage->facts->position;
    status = rl_survivors_mark(salvage, error);
    if (status == RELIVE_OK)
        status = rl_pending_mend(salvage, error);
    return status == RELIVE_OK ? mark_store(salvage, error) : status;
}

static relive_status make_store(struct salvage *salvage, const struct host *host,
                                const char *destination, relive_error *error)
{
    salvage->facts = rl_wreck_facts(salvage->wreck);
    struct load_plan plan = {.max_bytes = salvage->facts->max_bytes};
    relive_status status = rl_load_begin(host, destination, &plan, &salvage->load, error);
    if (status == RELIVE_OK)
        status = fill(salvage, error);
    relive_journal *journal = NULL;
    if (status == RELIVE_OK)
        status = rl_load_seal(salvage->load, salvage->position, NULL, &journal, error);
    struct totals totals = {0};
    if (status == RELIVE_OK)
        status = journal->backend->table->totals(journal->backend, &totals, error);
    salvage->result.events = totals.events;
    return status == RELIVE_OK ? rl_load_publish(salvage->load, error) : status;
}

relive_status relive_salvage(const char *store, const char *destination, relive_problem_fn *each,
                             void *context, relive_salvage_result *result, relive_error *error)
{
    if (!store || !destination)
        return rl_null_argument(error, "a store and a destination");
    relive_status status =
        result ? rl_result_check(result, "relive_salvage_result", error) : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    struct host host = rl_system_host();
    const struct allocator *allocator = host.allocator;
    struct salvage salvage = {.allocator = allocator,
                              .each = each,
                              .context = context,
                              .result = {RELIVE_SALVAGE_RESULT_INIT},
                              .actors = rl_table(allocator),
                              .cuts = rl_buffer(allocator),
                              .pending = rl_table(allocator),
                              .record = rl_buffer(allocator)};
    status = rl_wreck_open(&host, store, &salvage.wreck, error);
    if (status == RELIVE_OK)
        status = make_store(&salvage, &host, destination, error);
    if (status == RELIVE_OK && result)
        rl_result_write(result, &salvage.result, sizeof salvage.result);
    rl_load_free(salvage.load);
    rl_wreck_close(salvage.wreck);
    rl_survivors_free(&salvage);
    rl_table_free_items(&salvage.pending);
    rl_buffer_free(&salvage.cuts);
    rl_buffer_free(&salvage.record);
    return status;
}
