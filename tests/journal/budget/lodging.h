/* What the tests of reclaiming and of the budget share: a journal on the LMDB rig, actors whose
 * events can be told from their names and do not compress, and syncs that can be made to fail. */
#ifndef RELIVE_TESTS_JOURNAL_BUDGET_LODGING_H
#define RELIVE_TESTS_JOURNAL_BUDGET_LODGING_H

#include "journal/journal.h"
#include "tests/journal/lmdb/rig.h"

#define RECLAIMER "relive-reclaim"
#define MEGABYTE ((uint64_t)1 << 20)

struct lodging {
    struct rig *rig;
    relive_journal_options options; /* may be changed before opening */
    relive_journal *journal;
    size_t event_bytes;
    char healths[256]; /* what the callback has heard, such as "low full" */
    relive_health_report last_report;
};

/* No sync takes the disk's time. The one that brings the countdown to 0 fails, or kills. */
struct sync_fault {
    atomic_long countdown;
    bool kills;
};

extern struct sync_fault sync_fault;
/* The running test's, for its child processes. */
extern struct lodging *the_lodging;

int lodging_set_up(void **state);
int lodging_tear_down(void **state);
#define lodging_test(test) cmocka_unit_test_setup_teardown(test, lodging_set_up, lodging_tear_down)

relive_status try_lodging(struct lodging *lodging, relive_access access, relive_error *error);
/* Closes it first if it is open. */
void open_lodging(struct lodging *lodging, relive_access access);
void close_lodging(struct lodging *lodging);
/* Lets the mover and the reclaimer do all that they would. */
void let_reclaim(struct lodging *lodging);

/* One event for each of `count` actors from `first` on, in one call. They must be at `seq` - 1. */
relive_status try_lodge(struct lodging *lodging, size_t first, size_t count, uint64_t seq,
                        relive_error *error);
void lodge(struct lodging *lodging, size_t first, size_t count, uint64_t seq);
void evict(struct lodging *lodging, size_t first, size_t count, uint64_t to_seq);

/* Fails the test unless the event is, byte for byte, what was written under its name. */
void assert_event(const relive_event *event);
/* The actor has just the events after `deleted_to` up to `seq`. */
void assert_lodger(struct lodging *lodging, size_t actor, uint64_t deleted_to, uint64_t seq);
/* Reads to the end and closes it. Returns the count of events. */
uint64_t drain_feed(relive_cursor *feed);
void assert_verifies(struct lodging *lodging);
/* It verifies, and the feed and the totals both have this many events. */
void assert_sound(struct lodging *lodging, uint64_t events, uint64_t actors);
relive_journal_info info_of(struct lodging *lodging);
/* The sizes of all files and folders in the store, by the file system's account. */
uint64_t bytes_on_disk(const char *store);

#endif
