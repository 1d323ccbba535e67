/* A system on one thread, with a fake clock and storage in memory, and a log that can be read. */
#ifndef RELIVE_TESTS_RUNTIME_RIG_H
#define RELIVE_TESTS_RUNTIME_RIG_H

#include "base/manual_host.h"
#include "journal/memory.h"
#include "tests/support/support.h"

#include <relive/relive.h>

/* Names of tasks, for `manual.paused`. */
#define RIG_WRITER "relive-writer"
#define RIG_WORKERS "relive-worker"

struct rig {
    struct manual_host manual;
    struct faulty_allocator memory;
    struct memory_store *store; /* made when it is first opened with kinds */
    relive_options options;     /* may be changed before opening */
    relive_system *system;
    relive_inbox *inbox;
    char log[16384]; /* one entry a line, for as long as there is room */
    size_t log_entries;
};

/* Each call fails the running test if it cannot do its work. */
void rig_init(struct rig *rig, uint64_t seed);
/* `kinds` may be NULL. */
void rig_open(struct rig *rig, const relive_kind *const *kinds);
/* Also checks that every message is accounted for. The store stays. */
void rig_close(struct rig *rig);
void rig_reopen(struct rig *rig, const relive_kind *const *kinds);
/* Closes it if it is open, and checks that nothing has leaked. */
void rig_free(struct rig *rig);

void rig_settle(struct rig *rig);
relive_counts rig_counts(struct rig *rig);

/* Sends through the rig's inbox. `id` may be NULL. */
void rig_send(struct rig *rig, relive_address to, const ProtobufCMessage *message, const char *id,
              uint64_t tag);
/* Runs what is due, then takes the next answer, which must have this status. For the caller to
 * free. */
relive_answer *rig_take(struct rig *rig, relive_status status);
/* Runs what is due, and checks that no answer waits. */
void rig_expect_silence(struct rig *rig);

/* As cmocka's setup and teardown, with the rig as the state. */
int rig_set_up(void **state);
int rig_tear_down(void **state);
#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)

#endif
