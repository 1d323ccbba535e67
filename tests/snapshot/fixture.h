/* A store on one thread with a fake clock, for the tests of snapshots and of recovery. It hears the
 * log, and fails a test that leaks. */
#ifndef RELIVE_TESTS_SNAPSHOT_FIXTURE_H
#define RELIVE_TESTS_SNAPSHOT_FIXTURE_H

#include "base/manual_host.h"
#include "tests/support/backends.h"

#include <relive/snapshot.h>

struct fixture {
    struct manual_host manual;
    struct faulty_allocator faulty;
    struct test_store store;
    relive_journal *journal;
    unsigned warnings;
    char warning[RELIVE_ERROR_BYTES]; /* the last */
    struct backend_table table;       /* see fixture_intercept */
    const struct backend_table *real;
};

/* Runs each test on the back ends from `first` to `last`, with a fixture as its state. */
int run_on_backends(const struct CMUnitTest *tests, size_t count, int first, int last);

/* Call it between writing and reading back. */
void fixture_age(struct fixture *fixture);
/* Routes the back end's calls through `table`, whose entries a test may then replace. */
void fixture_intercept(struct fixture *fixture);
/* The fixture of a back end that is intercepted. */
struct fixture *fixture_of(struct backend *backend);

/* One turn that holds the event `count` times. Returns the position of the last. */
uint64_t append_copies(relive_journal *journal, const char *actor, const ProtobufCMessage *event,
                       size_t count);
/* Stores content as it is, past all checks. */
void put_snapshot(relive_journal *journal, const struct snapshot_entry *entry,
                  struct slice content);
/* Flips a bit inside the content, where only the content's own checksum sees it. */
void corrupt_snapshot(relive_journal *journal, const char *actor, uint64_t seq);
/* The numbers of the actor's snapshots, such as "11 12". It lasts until the next call. */
const char *snapshot_numbers(relive_journal *journal, const char *actor);
/* Appends a snapshot's number to a buffer's text. */
relive_status note_number(void *buffer, const relive_snapshot *snapshot);

#endif
