/* The storage table: what a back end does for the journal. It speaks of turns, histories and
 * snapshots, never of keys and cursors.
 *
 * `commit` and `reopen` are called by the writer alone. Everything else may be called from many
 * threads at once, also during those two. Reads see every commit that has returned, in this process
 * or another, and nothing that is not durable. They copy what they find, and hold nothing after. */
#ifndef RELIVE_JOURNAL_BACKEND_H
#define RELIVE_JOURNAL_BACKEND_H

#include "base/host.h"
#include "journal/record.h"
#include "journal/rewrite_room.h"

#include <relive/cluster.h>
#include <relive/journal.h>

struct backend {
    const struct backend_table *table;
    _Atomic bool holds_nothing; /* false at first; see rl_loss_check_store */
    struct cluster *cluster;    /* NULL unless it writes under leases; see journal/cluster.h */
    const struct exchange_table *exchange; /* NULL unless it can be shared */
};

/* One turn of a commit. */
struct commit_turn {
    size_t size;          /* of its records, which follow those of the turn before */
    relive_status status; /* RELIVE_OK going in. A back end shared by several writers may refuse */
    uint64_t position;    /* set by the back end: the turn's last */
    const void *waiter;   /* the committer's own; only a hint, for prefetching */
};

struct commit {
    struct slice records;
    struct commit_turn *turns;
    size_t turn_count;
    int64_t now; /* the records are stamped with it, or with the newest stamp if that is later */
    bool found_no_room; /* set with RELIVE_NOT_STORED: the budget refused it, and nothing broke */
};

/* How far a read has come. */
struct scan {
    uint64_t after; /* going in: only records past this position. Coming out: where to go on */
    bool more;      /* coming out: false once it has reached the end */
    /* Coming out with RELIVE_DAMAGED: the positions that could not be read whole. */
    uint64_t first_damaged;
    uint64_t last_damaged;
};

/* What is known of a snapshot without reading it whole. */
struct snapshot_entry {
    struct slice name; /* a NUL follows it; empty if damage hides it */
    uint64_t seq;
    uint64_t position;
    int64_t time;
    uint32_t state_version;
    uint64_t partial_for; /* 0, or the fingerprint of the code that met fields it did not know */
    uint64_t bytes;
    bool damaged; /* then only the name and the number are sure */
};

struct snapshot_list {
    struct arena arena; /* holds the names; its allocator holds the entries */
    struct snapshot_entry *entries;
    size_t count;
    size_t capacity;
};

static inline struct snapshot_list rl_snapshot_list(const struct allocator *allocator)
{
    return (struct snapshot_list){.arena = rl_arena(allocator)};
}

/* Copies the entry and its name. False if memory runs out. */
bool rl_snapshot_list_add(struct snapshot_list *list, const struct snapshot_entry *entry);
void rl_snapshot_list_free(struct snapshot_list *list);

struct snapshot_change {
    bool remove;                 /* then only the entry's name and number count */
    struct snapshot_entry entry; /* its `bytes` and `damaged` are ignored */
    struct slice content;        /* opaque to the back end */
    /* Unless 0, the cluster's mark from before what it rests on was read. It is refused if its
     * shard has been away since. */
    uint64_t mark;
};

/* Compaction asks this what to keep of each record, outside any transaction; it may read the back
 * end. `kept` gets the record's own bytes, other bytes that last until the next call, or none. */
typedef relive_status keep_fn(void *context, const struct record *record, uint64_t position,
                              struct slice *kept, relive_error *error);

/* The same, for reclaiming in place, a stretch of the log at a time while commits go on. One thread
 * at a time calls it. */
struct keeper {
    /* Before `keep` is asked about records that have been read by now. `is_clean_before` says that
     * no earlier record still holds a put that was dead when these were committed. */
    void (*begin)(void *context, bool is_clean_before);
    keep_fn *keep;
    void *context;
};

/* Rewrites drop the changes to the agenda that are dead. What was pending at the positions from
 * `from` and before `before` can then no longer be told from the log. Zeros for none. */
struct forgotten {
    uint64_t from;
    uint64_t before;
};

static inline void rl_forgotten_widen(struct forgotten *span, struct forgotten more)
{
    if (more.from && (!span->before || more.from < span->from))
        span->from = more.from;
    if (more.from && more.before > span->before)
        span->before = more.before;
}

/* How far the log reaches, and how far it has been written again. */
struct extent {
    uint64_t last;         /* position, at a turn's end; a system record's counts too */
    uint64_t rewritten_to; /* the records past this position are as they were committed */
    uint64_t rewrites;     /* changes whenever compacting or reclaiming has replaced any */
    struct forgotten forgotten;
};

struct health;
struct agenda_page;
struct agenda_span;
struct space;

struct backend_table {
    /* Makes all the turns durable, or fails with RELIVE_NOT_STORED or RELIVE_UNKNOWN. After a
     * failure, but for want of room, the writer calls nothing but `reopen` until that succeeds. */
    relive_status (*commit)(struct backend *backend, struct commit *commit, relive_error *error);
    /* Forgets all that is in memory and takes the store up again, still as its owner. If it fails,
     * reads go on where they can. */
    relive_status (*reopen)(struct backend *backend, relive_error *error);

    /* Adds the subject's newest record to the list, or nothing if it has none. RELIVE_DAMAGED if
     * that record, or a newer one for all that is known, cannot be read. For deletions, damage
     * counts only where it is known to hold one of the actor's. */
    relive_status (*find_last)(struct backend *backend, const struct subject *subject,
                               struct record_list *list, relive_error *error);
    /* As find_last for an actor's history and for its deletions, at once. NULL in a back end where
     * that saves nothing. */
    relive_status (*find_head)(struct backend *backend, struct slice name,
                               struct record_list *history, struct record_list *deletions,
                               relive_error *error);
    /* Adds a bounded number of the subject's records. For a history, it may leave out records whose
     * events all come before `from_seq`, and damage among those is no error. With RELIVE_DAMAGED
     * the list has what came before the damage, and the scan has moved past it. */
    relive_status (*read_subject)(struct backend *backend, const struct subject *subject,
                                  uint64_t from_seq, struct scan *scan, struct record_list *list,
                                  relive_error *error);
    /* The same for all records. With RELIVE_DAMAGED the list may also hold healthy records from
     * within the damaged positions. */
    relive_status (*read_log)(struct backend *backend, struct scan *scan, struct record_list *list,
                              relive_error *error);
    /* Fills an empty page with the span's first entries, as rl_agenda_read does. */
    relive_status (*read_agenda)(struct backend *backend, struct agenda_span *span,
                                 struct agenda_page *page, relive_error *error);
    /* Cheap. With RELIVE_DAMAGED, the totals are those of what could be read. */
    relive_status (*totals)(struct backend *backend, struct totals *totals, relive_error *error);
    relive_status (*read_extent)(struct backend *backend, struct extent *extent,
                                 relive_error *error);
    /* Fills in all but `size`. */
    relive_status (*describe)(struct backend *backend, relive_journal_info *info,
                              relive_error *error);

    /* These two are cheap, and may be NULL; see journal/survey.h. The second adds a few records
     * that are typical of the log just past a position, in any order. */
    relive_status (*weigh)(struct backend *backend, struct space *space, relive_error *error);
    relive_status (*read_near)(struct backend *backend, uint64_t after, struct record_list *list,
                               relive_error *error);

    /* One actor's snapshots by rising number; with an empty name, everyone's, in no order. */
    relive_status (*list_snapshots)(struct backend *backend, struct slice name,
                                    struct snapshot_list *list, relive_error *error);
    /* Appends the content, checked whole. The entry's name is the caller's. RELIVE_NOT_FOUND if it
     * has gone since it was listed. */
    relive_status (*read_snapshot)(struct backend *backend, struct slice name, uint64_t seq,
                                   struct snapshot_entry *entry, struct buffer *content,
                                   relive_error *error);
    /* Makes the changes durable, in order, all or none. */
    relive_status (*change_snapshots)(struct backend *backend,
                                      const struct snapshot_change *changes, size_t count,
                                      relive_error *error);

    /* Checks what only the back end can see: checksums, their chain, and that the index and totals
     * agree with the log. Problems go to `each`; it fails only if it could not look. */
    relive_status (*verify)(struct backend *backend, relive_problem_fn *each, void *context,
                            relive_error *error);
    /* As relive_journal_rebuild and relive_journal_compact. One at a time. Commits may go on
     * during a compaction, which then keeps them whole without asking. */
    relive_status (*rebuild)(struct backend *backend, relive_error *error);
    relive_status (*compact)(struct backend *backend, uint64_t range_events, keep_fn *keep,
                             void *context, relive_error *error);

    /* As rl_journal_rewrite_room. NULL in a back end that has no disk. */
    relive_status (*measure_rewrite)(struct backend *backend, struct rewrite_room *room,
                                     relive_error *error);
    /* RELIVE_NOT_STORED if a compaction would exceed the budget. NULL in a back end without one. */
    relive_status (*check_may_compact)(struct backend *backend, relive_error *error);
    /* Starts an owner's reclaiming, and its reports on room. Both arguments last until it is
     * closed. NULL in a back end that has neither. */
    relive_status (*attend)(struct backend *backend, const struct keeper *keeper,
                            struct health *health, relive_error *error);

    /* As relive_list_nodes. NULL in a back end that has none. */
    relive_status (*list_nodes)(struct backend *backend, relive_node_fn *each, void *context,
                                relive_error *error);

    /* Frees the back end whatever it returns. */
    relive_status (*close)(struct backend *backend, relive_error *error);
};

/* For making a new store; see journal/load.h. */
struct load_plan {
    const uint8_t *store_id; /* 16 bytes, or NULL for a new one */
    uint64_t max_bytes;      /* the budget that its owners will keep, or 0 */
    bool is_scratch;         /* it will only be read, never published; not even a kill leaves it */
};

/* A back end's side of a load. Its caller has checked the order of the records. */
struct loader {
    const struct loader_table *table;
    struct backend *backend;    /* takes snapshots until it is sealed, and reads from then on */
    struct forgotten forgotten; /* for sealing to store */
};

struct loader_table {
    relive_status (*add)(struct loader *loader, const struct record *record, uint64_t position,
                         int64_t recorded, relive_error *error);
    relive_status (*seal)(struct loader *loader, uint64_t last, const struct totals *totals,
                          relive_error *error);
    relive_status (*publish)(struct loader *loader, relive_error *error);
    /* Removes the store, unless it was published. The back end is still to be closed. */
    void (*free)(struct loader *loader);
};

#endif
