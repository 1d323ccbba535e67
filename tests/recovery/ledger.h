/* A kind for the recovery tests, and ways to give it a past. */
#ifndef RELIVE_TESTS_RECOVERY_LEDGER_H
#define RELIVE_TESTS_RECOVERY_LEDGER_H

#include "tests/recovery/ledger.pb-c.h"
#include "tests/snapshot/fixture.h"

#include <relive/recovery.h>

#define ACTOR "ledger/1"
#define OTHER "ledger/2"

/* It counts all events, sums amounts less fees, and keeps the last three notes. Raw events of the
 * type "blob" are only counted. */
extern const relive_kind ledger_kind;

/* One turn of `count` events that each add `amount`. Returns the position of the last. */
uint64_t add(relive_journal *journal, const char *actor, size_t count, int64_t amount);
void add_note(relive_journal *journal, const char *actor, const char *text);
void delete_to(relive_journal *journal, const char *actor, uint64_t seq);
/* Replays the actor and stores a snapshot of it, as the runtime does. */
void take_snapshot(relive_journal *journal, const relive_kind *kind, const char *actor);

struct outcome {
    relive_status status;
    relive_error error;
    int64_t total;
    uint64_t count;
    uint64_t seq;
    uint64_t events;
    uint64_t snapshot_seq;
};

/* For any kind whose saved state reads as a Ledger. */
struct outcome replay_of(relive_journal *journal, const relive_kind *kind, const char *actor,
                         const relive_replay_options *options);

/* The state counts every event up to `seq`, of which those after `from` were applied. */
#define assert_recovered(call, expected_total, expected_seq, from) \
    do {                                                           \
        struct outcome got = (call);                               \
        assert_status(got.status, RELIVE_OK, &got.error);          \
        assert_int_equal(got.total, expected_total);               \
        assert_int_equal(got.seq, expected_seq);                   \
        assert_int_equal(got.count, got.seq);                      \
        assert_int_equal(got.snapshot_seq, from);                  \
        assert_int_equal(got.events, got.seq - got.snapshot_seq);  \
    } while (0)

#define assert_refused(call, expected, part)             \
    do {                                                 \
        struct outcome got = (call);                     \
        assert_status(got.status, expected, &got.error); \
        assert_contains(got.error.message, part);        \
    } while (0)

struct findings {
    unsigned count;
    char text[4096]; /* a line each */
};

/* Runs relive_verify with one kind or none, and sees that its status agrees with its problems. */
struct findings verify_with(relive_journal *journal, const relive_kind *kind);

#endif
