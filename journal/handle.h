/* The inside of a relive_journal, and the checks that its public calls begin with. */
#ifndef RELIVE_JOURNAL_HANDLE_H
#define RELIVE_JOURNAL_HANDLE_H

#include "base/error.h"
#include "journal/cluster.h"
#include "journal/health.h"
#include "journal/journal.h"
#include "journal/pins.h"
#include "journal/schema_cache.h"

struct relive_journal {
    struct host host;
    int64_t process; /* that opened it */
    struct backend *backend;
    struct writer *writer; /* NULL if it was opened with RELIVE_READ */
    uint8_t store_id[16];
    struct schema_cache schemas;
    struct projections *projections; /* of the system whose journal it is, or NULL */
    /* The kinds of that system, for trims. `model_of` gives NULL for an actor of none of them. */
    struct {
        const struct model *(*model_of)(const void *context, const char *actor);
        const void *context;
    } running;
    struct pins pins;
    atomic_int tenures[SHARD_COUNT]; /* see journal/tenure.h */
    uint64_t ids_kept_ms;
    uint64_t max_bytes; /* the budget, or 0 */
    struct health health;
    struct keeper keeper;
    /* For a whole compaction, erasure or rebuild. Only users' threads take it. */
    pthread_mutex_t rewriting;
    atomic_bool is_closing;
    atomic_bool has_erased; /* since it was opened */
};

/* For a public call that was given NULL; `what` lists what it needs. */
#define rl_null_argument(error, what) \
    rl_fail(error, RELIVE_MISUSE, "%s needs %s, and was given NULL", __func__, what)

/* RELIVE_MISUSE inside a step, where a wait for the writer could be a wait for oneself; and in a
 * child of fork, which has no writer. */
relive_status rl_journal_check_may_wait(const relive_journal *journal, relive_error *error);
/* The same, after rl_journal_check_writable. */
relive_status rl_journal_check_may_change(const relive_journal *journal, relive_error *error);

relive_status rl_actor_name_check(const char *actor, struct slice *name, relive_error *error);

#endif
