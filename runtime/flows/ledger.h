/* The state of a flow's own actor, "road/#input": the flow, how far each source and log file has
 * got, and the chunk that is under way. Its commands are its events.
 *
 *     Defined := the flow's JSON
 *     Chunk   := u64 number, u8 recorded, u64 now, text source, u64 rows, u64 hash,
 *                sized (text actor)*, row*      the actors are those whose windows are due
 *     row     := [u64 time], sized JSON, sized (varint node, u64 number in the file's notation)*
 *     Lengths := (text file, varint length, varint seal)*
 *     Done    := the same, and the chunk is done
 *
 * A text is sized, with its NUL. */
#ifndef RELIVE_RUNTIME_FLOWS_LEDGER_H
#define RELIVE_RUNTIME_FLOWS_LEDGER_H

#include "base/table.h"
#include "runtime/flows/flow.h"

#define EVENT_DEFINED "flow.Defined"
#define EVENT_CHUNK "flow.Chunk"
#define EVENT_LENGTHS "flow.Lengths"
#define EVENT_DONE "flow.Done"

/* A source's progress, or a file's length and seal. */
struct mark {
    struct flow_progress progress;
    char name[];
};

struct marks {
    struct table by_name;
    struct buffer in_order; /* struct mark * */
};

struct ledger {
    struct buffer definition;
    struct buffer chunk; /* empty once it is done */
    bool has_rows, is_recorded;
    uint64_t seq; /* of its actor; only the driver's copy knows it */
    int64_t now;  /* of the last chunk */
    struct marks sources, files;
};

struct chunk_head {
    uint64_t number; /* never used before, so that command ids are not */
    bool is_recorded;
    int64_t now;
    const char *source; /* or NULL */
    struct flow_progress progress;
};

void rl_chunk_head_write(struct buffer *to, const struct chunk_head *head);
struct chunk_head rl_chunk_head_read(struct reader *reader);

struct ledger rl_ledger(const struct allocator *allocator);
void rl_ledger_free(struct ledger *ledger);
relive_status rl_ledger_apply(struct ledger *ledger, const char *type, struct slice event,
                              relive_error *error);
/* NULL if there is none. */
const struct mark *rl_marks_find(const struct marks *marks, const char *name);

void rl_ledger_save(const struct ledger *ledger, struct buffer *to);
/* Into a fresh one. False if the bytes are no ledger, or memory runs out. */
bool rl_ledger_load(struct ledger *ledger, struct slice saved);
void rl_ledger_show(const struct ledger *ledger, struct buffer *to);

#endif
