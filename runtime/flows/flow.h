/* Running a flow on a store, and reading its actors' states. A tool header.
 *
 * Rows are taken in chunks. A chunk is made durable with its source's progress, then goes through
 * the actors in the order of their links, and then its lines are written. One that a crash cut
 * short is finished by the next run. A flow belongs to one thread, on which the sink runs too.
 * After any failure but a refused row, it can only be closed. */
#ifndef RELIVE_RUNTIME_FLOWS_FLOW_H
#define RELIVE_RUNTIME_FLOWS_FLOW_H

#include "runtime/flows/spec.h"

#include <relive/flow.h>
#include <relive/system.h>

/* After a flow's name, it makes that of the flow's own actor. */
#define LEDGER_SUFFIX "/#input"

/* rl_flow_spec_parse with users' types: a list that ends in NULL, or NULL. Each has all of our
 * fields, as after rl_options_read. A type that makes no sense is one of the report's errors. */
RELIVE_TOOL relive_status rl_flow_parse(struct slice text, const relive_flow_type *const *types,
                                        const struct allocator *allocator, struct flow_spec **spec,
                                        struct flow_report *report);

/* How far a log's file has got. The flow only keeps the numbers. */
struct flow_extent {
    uint64_t length;
    uint64_t seal; /* by which the sink tells its file from another of that name */
};

/* Where the lines of `log` actors go. `file` is as the flow spells it. */
struct flow_sink {
    /* Once for each file, before any write. If it `is_known`, `*extent` is what was committed: cut
     * the file back to that. Either way, set `*extent` to where the next lines go. */
    relive_status (*open)(void *context, const char *file, bool is_known,
                          struct flow_extent *extent, relive_error *error);
    /* Whole lines. For a file: append them, sync, and set `*extent`, which is then committed. For
     * standard output `file` is NULL: write and flush. */
    relive_status (*write)(void *context, const char *file, struct slice lines,
                           struct flow_extent *extent, relive_error *error);
    void *context;
};

/* All that it points to is borrowed until the flow is closed. */
struct flow_options {
    const struct flow_spec *spec;
    /* The store, the log (which gets the warnings about Spark) and the like. The flow sets `kinds`,
     * `max_awake`, `max_effects` and `hold_timers`. */
    relive_options system;
    struct flow_sink sink;
    struct flow_report *report; /* gets what rl_flow_spec_compare says of a changed flow */
    bool has_event_time;        /* rows bring their own times */

    const char *spark_master; /* each may be NULL */
    const char *spark_folder;
    uint32_t spark_timeout_ms; /* 0 for the default */
    bool no_fallback;
    /* Optional. Asked now and then during a wait for Spark, which it ends with RELIVE_STOPPED. */
    bool (*is_interrupted)(void);

    /* For tests: as in rl_system_open_on. */
    const struct host *host;
    struct backend *backend;
};

struct flow;

/* Opens or makes the store, and writes nothing to it, so that the caller can check its input first.
 * A changed flow that does not fit is RELIVE_INVALID, with errors in the report. */
RELIVE_TOOL relive_status rl_flow_open(const struct flow_options *options, struct flow **flow,
                                       relive_error *error);
/* Drops rows that were fed and not flushed, and ends a Spark job. Frees whatever it returns. Takes
 * NULL. */
RELIVE_TOOL relive_status rl_flow_close(struct flow *flow, relive_error *error);

/* The caller counts and hashes rows; the flow only keeps the numbers. Zero for a new source. */
struct flow_progress {
    uint64_t rows;
    uint64_t hash;
};

/* What is durable of a source. */
RELIVE_TOOL struct flow_progress rl_flow_progress(const struct flow *flow, const char *source);

/* Flushes, and says where the next rows come from. With NULL, no progress is kept. The first call
 * stores the flow and finishes what an earlier run left; it comes before any row, and the finish.
 */
RELIVE_TOOL relive_status rl_flow_begin_source(struct flow *flow, const char *source,
                                               relive_error *error);

struct flow_row {
    struct slice json;             /* an object on one line, with the file's name if it is wanted */
    char delimiter;                /* as rl_rows_delimiter */
    int64_t time;                  /* microseconds, with `has_event_time` */
    struct flow_progress progress; /* with this row */
};

/* Learns from a row how its source writes numbers, and stores nothing. It is for a first pass over
 * a file, or at least for the rows that an earlier run has stored. */
RELIVE_TOOL relive_status rl_flow_survey(struct flow *flow, const struct flow_row *row,
                                         relive_error *error);
/* Copies the row, and flushes if that fills the chunk. RELIVE_REJECTED refuses this row alone, for
 * a number that can be read in two ways, or nesting that is too deep; the caller adds the line. */
RELIVE_TOOL relive_status rl_flow_feed(struct flow *flow, const struct flow_row *row,
                                       relive_error *error);

/* For a pipe that has no more for now: makes all that was fed durable, writes its lines, closes the
 * windows that are due, and takes Spark's results if they have come. Call it again when the
 * descriptor is readable, or after `*wait_ms` unless that is -1. With NULL it leaves Spark alone.
 */
RELIVE_TOOL relive_status rl_flow_idle(struct flow *flow, int *wait_ms, relive_error *error);
RELIVE_TOOL int rl_flow_descriptor(struct flow *flow);

/* RELIVE_INVALID if this run has left anything out for being past a limit. Finishing asks it too.
 */
RELIVE_TOOL relive_status rl_flow_check_whole(const struct flow *flow, relive_error *error);
/* The input has ended: flushes, and waits until every batch that has closed has its result. */
RELIVE_TOOL relive_status rl_flow_finish(struct flow *flow, relive_error *error);

/* ---- Reading ---- */

struct stored_flow;

/* The flow that an actor such as "road/speed/a" belongs to, or RELIVE_NOT_FOUND if the store holds
 * no flow of that name. An actor of a user's type can be replayed only if that is in `types`. */
RELIVE_TOOL relive_status rl_stored_flow_open(relive_journal *journal, const char *actor,
                                              const relive_flow_type *const *types,
                                              struct stored_flow **stored, relive_error *error);
RELIVE_TOOL void rl_stored_flow_close(struct stored_flow *stored);
/* For relive_replay and relive_verify. It is lent until the close. */
RELIVE_TOOL const relive_kind *rl_stored_flow_kind(const struct stored_flow *stored);
/* The name of a user's type that it has and `types` did not, or NULL. */
RELIVE_TOOL const char *rl_stored_flow_missing_type(const struct stored_flow *stored);
/* Appends the `state` that relive_replay gave for that kind as a JSON object, as users see it. The
 * `saved` form is the actor's own, and no use to them. */
RELIVE_TOOL void rl_flow_show(const void *state, struct buffer *to);

#endif
