/* The tables' size levels off. A vacuum frees room for reuse, and seldom gives it back. */
#include "tests/support/postgres.h"

#include <relive/relive.h>

enum {
    STATE_BYTES = 20000,
    PERIOD = 200,
    PERIODS = 5
};

static void write_a_period(relive_journal *journal, uint64_t *seq)
{
    static uint8_t noise[STATE_BYTES];
    uint64_t seed = *seq;
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)random_below(&seed, 256);
    const relive_raw blob = relive_bytes("blob", noise, 500);
    const relive_raw saved = relive_bytes("state", noise, sizeof noise);
    relive_new_event events[PERIOD];
    for (size_t i = 0; i < PERIOD; i++)
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &blob.base};
    relive_append append = {RELIVE_APPEND_INIT, .actor = "a", .expected_seq = *seq,
                            .events = events, .event_count = PERIOD};
    const relive_snapshot_options options = {RELIVE_SNAPSHOT_OPTIONS_INIT, .keep = 2};
    relive_error error;
    assert_ok(relive_journal_append(journal, &append, 1, &error));
    for (size_t i = 0; i < PERIOD; i++)
        assert_ok(relive_snapshot_save(journal, "a", ++*seq, &saved.base, &options, &error));
    assert_ok(relive_journal_delete(journal, "a", *seq - 1, &error));
    assert_ok(relive_journal_compact(journal, NULL, &error));
}

static void a_thousand_snapshots_leave_the_tables_level(void **state)
{
    (void)state;
    struct test_database database;
    relive_journal *journal;
    relive_error error;
    test_database_create(&database, TEST_LONG_LEASE_MS);
    assert_ok(relive_journal_open(database.url, RELIVE_CREATE, NULL, &journal, &error));
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    uint64_t seq = 0, first_bytes = 0;
    for (int period = 0; period < PERIODS; period++) {
        write_a_period(journal, &seq);
        assert_ok(relive_journal_describe(journal, &info, &error));
        first_bytes = period == 0 ? info.bytes : first_bytes;
    }
    /* Without reuse, four periods would have added four times this. */
    assert_true(info.bytes < first_bytes + (uint64_t)PERIOD * STATE_BYTES);
    assert_int_equal(info.snapshots, 2);
    assert_ok(relive_journal_close(journal, &error));
    test_database_remove(&database);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thousand_snapshots_leave_the_tables_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
