/* What gathers for one commit. */
#include "journal/batch.h"

enum {
    KEPT_RECORD_BYTES = 16 << 20,
    KEPT_TURNS = 512 << 10,
    KEPT_COMMAND_SLOTS = 1024,
    SPARSE_SLOTS_PER_COMMAND = 64,
};

struct batch rl_batch(const struct allocator *allocator)
{
    return (struct batch){.records = rl_buffer(allocator), .commands = rl_table(allocator)};
}

void rl_batch_reset(struct batch *batch)
{
    rl_buffer_reset(&batch->records, KEPT_RECORD_BYTES);
    if (batch->turn_capacity > KEPT_TURNS) {
        rl_release(batch->records.allocator, batch->turns);
        batch->turns = NULL;
        batch->turn_capacity = 0;
    }
    /* Clearing wipes every slot, which small batches should not pay for after a large one. */
    struct table *commands = &batch->commands;
    if (commands->capacity > KEPT_COMMAND_SLOTS &&
        commands->count < commands->capacity / SPARSE_SLOTS_PER_COMMAND)
        rl_table_free(commands);
    rl_table_clear(commands);
    batch->turn_count = batch->bytes = 0;
    batch->awaits_lease_check = batch->has_strays = false;
    batch->first = batch->last = batch->last_before_turns = NULL;
}

void rl_batch_free(struct batch *batch)
{
    rl_release(batch->records.allocator, batch->turns);
    rl_buffer_free(&batch->records);
    rl_table_free(&batch->commands);
}

static bool reserve_turn(struct batch *batch)
{
    if (batch->turn_count < batch->turn_capacity)
        return true;
    if (batch->turn_count >= NO_TURN / 2)
        return false;
    struct commit_turn *turns =
        rl_grow_array(batch->records.allocator, batch->turns, &batch->turn_capacity,
                      batch->turn_count + 1, sizeof *turns);
    if (turns)
        batch->turns = turns;
    return turns != NULL;
}

static void count_turn(struct batch *batch, size_t size)
{
    batch->turns[batch->turn_count++] = (struct commit_turn){.size = size};
    batch->bytes += size;
}

bool rl_batch_add_draft(struct batch *batch, const struct draft *draft, struct slice name,
                        uint64_t seq_before, uint64_t command_key)
{
    /* A key left behind by a turn that then fails only makes someone wait for a barrier. */
    if ((draft->flags & RECORD_COMMAND) && !rl_table_insert(&batch->commands, command_key, batch))
        return false;
    size_t size_before = batch->records.size;
    if (!reserve_turn(batch) || !rl_draft_write(draft, name, seq_before, &batch->records))
        return false;
    count_turn(batch, batch->records.size - size_before);
    return true;
}

bool rl_batch_add_record(struct batch *batch, const struct record *record)
{
    if (!reserve_turn(batch))
        return false;
    size_t size_before = batch->records.size;
    rl_record_write(&batch->records, record);
    if (batch->records.failed) {
        batch->records.failed = false; /* what it held is untouched */
        return false;
    }
    count_turn(batch, batch->records.size - size_before);
    return true;
}

void rl_batch_cut_turns(struct batch *batch, size_t count)
{
    while (batch->turn_count > count) {
        size_t size = batch->turns[--batch->turn_count].size;
        batch->records.size -= size;
        batch->bytes -= size;
    }
}

void rl_batch_link(struct batch *batch, struct submission *submission)
{
    submission->next = NULL;
    if (batch->last)
        batch->last->next = submission;
    else
        batch->first = submission;
    batch->last = submission;
    if (!batch->turn_count && !batch->awaits_lease_check)
        batch->last_before_turns = submission;
}

bool rl_batch_may_hold_command(const struct batch *batch, uint64_t command_key)
{
    struct table_search search = rl_table_search(&batch->commands, command_key);
    return rl_table_match(&batch->commands, &search) != NULL;
}

struct submission *rl_batch_take_early(struct batch *batch)
{
    struct submission *first = batch->first, *last = batch->last_before_turns;
    if (!last)
        return NULL;
    batch->first = last->next;
    if (!batch->first)
        batch->last = NULL;
    batch->last_before_turns = last->next = NULL;
    return first;
}
