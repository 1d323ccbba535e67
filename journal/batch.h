/* What gathers for one commit: the turns' records, and the submissions that wait for them. */
#ifndef RELIVE_JOURNAL_BATCH_H
#define RELIVE_JOURNAL_BATCH_H

#include "base/table.h"
#include "journal/writer.h"

/* The `turn` of a submission that stores nothing. */
#define NO_TURN UINT32_MAX

struct batch {
    struct buffer records;
    struct commit_turn *turns;
    size_t turn_count;
    size_t turn_capacity;
    struct table commands; /* a set of hashes: its items mean nothing */
    struct submission *first;
    struct submission *last;
    struct submission *last_before_turns; /* those up to here need not wait for the commit */
    bool awaits_lease_check; /* something in it is good only if the leases are still held */
    bool has_strays;         /* something in it was refused for its shards */
    size_t bytes;            /* that count as uncommitted */
};

struct batch rl_batch(const struct allocator *allocator);
/* Empties it, and gives back memory that only a huge batch needs. */
void rl_batch_reset(struct batch *batch);
void rl_batch_free(struct batch *batch);

/* Each adds one turn, or adds none and returns false if memory runs out. `command_key` counts only
 * if the draft has a command id. */
bool rl_batch_add_draft(struct batch *batch, const struct draft *draft, struct slice name,
                        uint64_t seq_before, uint64_t command_key);
bool rl_batch_add_record(struct batch *batch, const struct record *record);

/* Takes the newest turns out again, until `count` are left. They are not linked yet. */
void rl_batch_cut_turns(struct batch *batch, size_t count);

void rl_batch_link(struct batch *batch, struct submission *submission);
bool rl_batch_may_hold_command(const struct batch *batch, uint64_t command_key);

/* Takes the submissions off that come before every turn, as a chain. */
struct submission *rl_batch_take_early(struct batch *batch);

#endif
