/* What the journal's tests share: an open store, and short ways to write to it and read it back. */
#ifndef RELIVE_TESTS_JOURNAL_FIXTURE_H
#define RELIVE_TESTS_JOURNAL_FIXTURE_H

#include "base/manual_host.h"
#include "journal/writer.h"
#include "tests/support/backends.h"

struct fixture {
    struct test_store store;
    relive_journal *journal;
    char text[4096]; /* what the last call below that returns text has said */

    /* Only from set_up_by_hand. */
    struct manual_host manual;
    struct faulty_allocator faulty;
    char log[4096];
};

/* Runs the tests once for each back end, or for those that do not compact. Returns the failures. */
int run_on_backends(const struct CMUnitTest *tests, size_t count, bool compacted_too);

/* In memory, on one thread with a fake clock. Tearing down checks that nothing has leaked. */
int set_up_by_hand(void **state);
int tear_down(void **state);
#define test_by_hand(test) cmocka_unit_test_setup_teardown(test, set_up_by_hand, tear_down)

/* On a back end that compacts, compacts and reopens. */
void age(struct fixture *fixture);

/* One turn of `count` events of the type "note". Returns what the call left in the append. */
relive_append try_append(relive_journal *journal, const char *actor, uint64_t expected_seq,
                         size_t count, relive_error *error);
/* The same, and it must succeed. Returns the position. */
uint64_t append_notes(struct fixture *fixture, const char *actor, size_t count);
relive_append try_payload(relive_journal *journal, const char *actor,
                          const ProtobufCMessage *payload, const relive_pair *pairs,
                          relive_error *error);
void delete_to(struct fixture *fixture, const char *actor, uint64_t to_seq);

/* Adds an event of `size` bytes to a draft. */
void draft_note(struct draft *draft, size_t size);
/* Stores a draft through the writer, and waits for it. */
void store_draft(struct fixture *fixture, const char *actor, const struct draft *draft);

/* Reads to the end, and says what came: "a1 a2 damaged b1". The last failure is left in `error`. */
const char *drain(struct fixture *fixture, relive_cursor *cursor, relive_error *error);
const char *read_history(struct fixture *fixture, const char *actor, const relive_range *range,
                         relive_error *error);
const char *read_feed(struct fixture *fixture, const relive_bookmark *after);
/* Such as "a:3-5 b:1-2?": the retained numbers, and a mark if they are in doubt. */
const char *list_actors(struct fixture *fixture, relive_status expected);
/* The problems' texts, a line each. */
const char *find_problems(struct fixture *fixture);

relive_head head_of(struct fixture *fixture, const char *actor);
struct totals totals_of(struct fixture *fixture);

#endif
