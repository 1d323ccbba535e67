/* Group commit: turns are submitted from any thread, committed in batches by one step function, and
 * completed in the order they were submitted.
 *
 * Invariants:
 * 1. Every submission completes exactly once, after all that were submitted before it.
 * 2. A failed commit fails every submission that is not yet durable, and raises the failure count.
 * 3. A submission made under an older failure count fails, so none can build on a lost turn.
 * 4. The failure count rises before the failed submissions complete, and a ticket counts as settled
 *    only once its completion has returned.
 * 5. A turn that finds no memory is lost as in a failed commit: it and all after it fail, and the
 *    count rises. Those before it are committed, and the store is not reopened.
 * 6. The count rises only while no commit is running, and nothing is loaded between a failed commit
 *    and the reopening. So what is read from the back end under the current count is complete.
 * 7. Under leases, a submission succeeds only if they were held after it was submitted, unless it
 *    only waits. A check that fails counts as a failed commit. */
#ifndef RELIVE_JOURNAL_WRITER_H
#define RELIVE_JOURNAL_WRITER_H

#include "journal/backend.h"
#include "journal/cluster.h"
#include "journal/draft.h"

#include <relive/journal.h>

struct writer;

/* The host, the back end and the health outlive it. */
relive_status rl_writer_start(const struct host *host, struct backend *backend,
                              size_t max_uncommitted_bytes, struct health *health,
                              struct writer **writer, relive_error *error);
/* Commits and completes what is left, on the caller's thread, and frees it. Takes NULL. */
void rl_writer_stop(struct writer *writer);

/* NULL for a journal opened with RELIVE_READ. */
struct writer *rl_journal_writer(const relive_journal *journal);

/* One name's numbers, as far as turns have been submitted. All who write under the name share it,
 * so a turn's expected number is checked without asking the disk. */
struct stream;

/* Does no I/O. */
relive_status rl_stream_open(struct writer *writer, struct slice name, struct stream **stream,
                             relive_error *error);
/* Only once the holder's turns have settled, or from their completion. Takes NULL. */
void rl_stream_close(struct writer *writer, struct stream *stream);
/* The name's numbers, and the failure count under which they hold. Reads the back end if they are
 * not known under that count. RELIVE_NOT_STORED, with the cause, while the store is reopening.
 * RELIVE_OWNED if the name's shard is not this node's. */
relive_status rl_stream_load(struct writer *writer, struct stream *stream, relive_head *head,
                             uint64_t *failures, relive_error *error);

/* For the only writer of a name, who remembers that its highest number is `seq`, and that it has no
 * deletion and is not finished: loads the stream with that, unless it is loaded. */
void rl_stream_assume(struct writer *writer, struct stream *stream, uint64_t seq,
                      uint64_t failures);
/* As far as turns have been submitted; zero if it was never loaded. Does no I/O. */
relive_head rl_stream_head(struct writer *writer, const struct stream *stream);

/* An erasure changes an actor's state without changing its number, so a state also has an era. */
enum stream_hold {
    HOLD_NONE = 0,     /* a new era begins */
    HOLD_DRAINING = 1, /* no turn may begin; one that has is still taken */
    HOLD_SEALED = 2,   /* turns of the era are refused, with RELIVE_CONFLICT */
    HOLD_STEPS = 4,
    HOLD_ERASED = 1 << 16, /* as HOLD_NONE, after an erasure that may have been stored */
};

/* One caller at a time holds a stream. Its era changes with each step. */
void rl_stream_hold(struct writer *writer, struct stream *stream, enum stream_hold hold);
/* Read it before the state is loaded. It only reads an atomic. */
uint32_t rl_stream_era(const struct stream *stream);

static inline bool rl_era_is_held(uint32_t era)
{
    return era % HOLD_STEPS != HOLD_NONE;
}

static inline bool rl_was_erased_between(uint32_t era, uint32_t later)
{
    return era / HOLD_ERASED != later / HOLD_ERASED;
}

struct submission;

/* Gets a chain of neighbouring submissions that name the same function, linked by `next`, and owns
 * them again. It runs in the writer's step with no lock held: it may submit, but must not wait or
 * run users' code. `cause` says why the commit failed, for those that did not get RELIVE_OK. */
typedef void completion_fn(struct submission *first, const char *cause);

/* The caller's memory, which belongs to the writer until it completes. */
struct submission {
    struct submission *next;
    completion_fn *complete; /* set by the caller */
    relive_status status;    /* RELIVE_OK, RELIVE_CONFLICT, RELIVE_NOT_STORED or RELIVE_UNKNOWN */
    uint32_t turn;           /* the writer's own */
    uint64_t position;       /* the turn's last; 0 for a barrier */
};

struct turn_request {
    /* NULL for a barrier, which stores nothing and only keeps its place; or for a system turn,
     * which is no actor's: its draft has RECORD_SYSTEM, and only changes to the agenda. */
    struct stream *stream;
    const struct draft *draft; /* copied before the call returns */
    uint64_t expected_seq;     /* or RELIVE_ANY_SEQ */
    uint64_t failures;         /* the count that the caller's state was loaded under */
    size_t held_bytes;         /* what the caller holds until it completes; counts as uncommitted */
    bool has_era;              /* the turn rests on a state, which was loaded in this era */
    uint32_t era;
    /* Where the store is shared, it is refused with RELIVE_NOT_STORED unless these shards have been
     * held since the mark, and are not being released. A stream's own shard is checked anyway. */
    shard_set shards;
    uint64_t mark;
    /* A barrier on which no answer rests. Under leases, any other waits for a check of them. */
    bool only_waits;
    /* The caller is about to call rl_writer_commit_here, so the writer is not woken for it. */
    bool commits_here;

    /* For rl_writer_submit_together alone. */
    struct submission *submission;
    const struct turn_request *next;
};

struct receipt {
    uint64_t ticket; /* rises with each submission, from 1 */
    uint64_t seq;    /* the stream's highest after it */
    bool accepted;   /* false if it is already sure to fail */
};

/* Due after a submission with `commits_here`. Unless the writer is at work anyway, the calling
 * thread takes its step: it commits and completes the open batch. */
void rl_writer_commit_here(struct writer *writer);

/* Never fails, waits or completes on the spot: a refusal comes through the completion, in order. A
 * barrier allocates nothing. With no turn beside it, it costs no sync. */
struct receipt rl_writer_submit(struct writer *writer, const struct turn_request *request,
                                struct submission *submission);

/* Submits it, and waits for its status. Not for the writer's own step. */
relive_status rl_writer_commit(struct writer *writer, const struct turn_request *request,
                               relive_error *error);

/* As rl_writer_submit, for a chain of requests on one stream, which are committed together or not
 * at all. A barrier among turns gets the last one's status and position. The receipt is the last
 * request's. It may span streams if none of its turns can conflict. */
struct receipt rl_writer_submit_together(struct writer *writer, const struct turn_request *first);

/* The two steps of giving shards up. After the first, all that rests on them is refused, and what
 * was submitted before has completed. Both wait for the writer. */
void rl_writer_seal_shards(struct writer *writer, shard_set shards);
void rl_writer_release_shards(struct writer *writer, shard_set shards);

/* Whether the store is reopening after a commit that certainly stored nothing, as on a full disk.
 * What the back end gives under this failure count is then complete, though no stream loads. */
bool rl_writer_only_reads(struct writer *writer, uint64_t *failures);
/* RELIVE_NOT_STORED, with the cause, while the store is reopening; else the failure count. Whoever
 * builds a turn on the agenda calls it before reading, and submits under that count. */
relive_status rl_writer_check_ready(struct writer *writer, uint64_t *failures, relive_error *error);

/* On a shared store: from here to its last commit, the log has only turns that this writer has
 * completed with RELIVE_OK, or is about to. It only reads an atomic. */
uint64_t rl_writer_foreign_position(const struct writer *writer);

/* These three only read an atomic. */
uint64_t rl_writer_failures(const struct writer *writer);
uint64_t rl_writer_settled(const struct writer *writer); /* the highest settled ticket */
/* False past the bound on uncommitted bytes. Then wait for a barrier before the next turn. */
bool rl_writer_has_room(const struct writer *writer);

/* RELIVE_NOT_STORED while the disk budget is used up. Ask before a turn with events or a command
 * id: the back end would refuse it along with all in flight, and raise the failure count. */
relive_status rl_writer_check_budget(const struct writer *writer, relive_error *error);

/* Whether a turn that rl_journal_find_answer cannot see yet may hold this command id. Ask this
 * first; if so, wait for a barrier. */
bool rl_writer_may_hold_command(struct writer *writer, struct slice name, struct slice id);

/* Sees to it that the type's schema is in the log ahead of any turn that is submitted afterwards
 * under this failure count. It takes no lock once it has. The descriptor must outlive the journal.
 */
relive_status rl_writer_note_type(struct writer *writer,
                                  const ProtobufCMessageDescriptor *descriptor, uint64_t failures,
                                  relive_error *error);

/* The caller's memory, zeroed. Its latch opens when the log may have grown. */
struct log_watch {
    struct log_watch *next;
    struct latch latch;
    struct task *task; /* or NULL. It is woken each time */
};

void rl_writer_watch(struct writer *writer, struct log_watch *watch);
/* Ends each watch, whether its latch has opened or not. */
void rl_writer_unwatch(struct writer *writer, struct log_watch *watch);

#endif
