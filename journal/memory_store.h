/* The inside of the back end in memory, shared by its log and its snapshots. */
#ifndef RELIVE_JOURNAL_MEMORY_STORE_H
#define RELIVE_JOURNAL_MEMORY_STORE_H

#include "base/table.h"
#include "journal/agenda/tree.h"
#include "journal/memory.h"

#include <pthread.h>

struct memory_store {
    const struct allocator *allocator;
    uint8_t id[16];

    /* Held by whoever changes the log, for as long as that takes. Taken before `lock`. */
    pthread_mutex_t change_lock;
    pthread_mutex_t lock;

    struct record_list log;
    size_t visible; /* records past these are of a commit whose outcome is not known yet */
    uint64_t last_position;
    int64_t last_stamp;
    struct totals totals; /* of the visible records */

    struct table index; /* from a subject's hash to its records; brought up to date by reads */
    size_t indexed;
    struct agenda_tree agenda; /* likewise */
    size_t folded;

    struct table snapshots; /* by the hash of their names */
    uint64_t snapshot_bytes;

    bool owned;
    bool has_crashed; /* its present owner, or its last */
    bool was_unclean; /* when its present owner came */
    bool needs_reopening;
    bool has_fault;
    enum commit_fault fault;
    unsigned failed_reopens;
    uint64_t damaged_position;
    uint64_t commits;
    uint64_t compactions;
};

struct memory_backend {
    struct backend backend;
    struct memory_store *store;
    bool is_owner;
};

static inline struct memory_store *rl_memory_store_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct memory_backend, backend)->store;
}

relive_status rl_memory_read_agenda(struct backend *backend, struct agenda_span *span,
                                    struct agenda_page *page, relive_error *error);
relive_status rl_memory_list_snapshots(struct backend *backend, struct slice name,
                                       struct snapshot_list *list, relive_error *error);
relive_status rl_memory_read_snapshot(struct backend *backend, struct slice name, uint64_t seq,
                                      struct snapshot_entry *entry, struct buffer *content,
                                      relive_error *error);
relive_status rl_memory_change_snapshots(struct backend *backend,
                                         const struct snapshot_change *changes, size_t count,
                                         relive_error *error);

#endif
