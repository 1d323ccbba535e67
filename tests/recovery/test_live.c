/* Snapshots on a real disk with real threads: beside each other, over a long life, and damaged. */
#include "snapshot/snapshotter.h"
#include "tests/recovery/ledger.h"

#include <glob.h>
#include <pthread.h>
#include <stdio.h>

enum {
    WRITERS = 3,
    ROUNDS = 60,
    ROUND_EVENTS = 5,
};

struct writer_thread {
    pthread_t thread;
    relive_journal *journal;
    struct snapshotter *snapshotter;
    char actor[32];
    atomic_uint rounds;
    unsigned unstored; /* snapshots that were not there after their flush */
};

static void count_warning(void *warnings, const relive_log_entry *entry)
{
    if (entry->level >= RELIVE_LOG_WARNING)
        atomic_fetch_add((atomic_uint *)warnings, 1);
}

static void submit_state(struct writer_thread *writer, uint64_t seq, uint64_t position)
{
    Ledger__Ledger ledger = LEDGER__LEDGER__INIT;
    ledger.total = (int64_t)seq;
    ledger.count = seq;
    struct payload payload;
    uint8_t bytes[64];
    if (rl_payload_check(&payload, &ledger.base, sizeof bytes / 2, rl_system_allocator(), NULL))
        return;
    rl_payload_store(&payload, bytes);
    struct snapshot_request request = {.name = rl_slice_of(writer->actor),
                                       .seq = seq,
                                       .keep = 1,
                                       .state = {bytes, rl_payload_stored_size(&payload)},
                                       .has_latest_time = true};
    struct snapshot_job *job = rl_snapshot_job_create(writer->snapshotter, &request);
    if (job)
        rl_snapshotter_submit(writer->snapshotter, job, position);
}

static void *write_and_trim(void *argument)
{
    struct writer_thread *writer = argument;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        uint64_t seq = round * ROUND_EVENTS;
        submit_state(writer, seq, add(writer->journal, writer->actor, ROUND_EVENTS, 1));
        rl_snapshotter_flush(writer->snapshotter);
        relive_snapshot *snapshot;
        relive_snapshot_load(writer->journal, writer->actor, NULL, &snapshot, NULL);
        writer->unstored += !snapshot || snapshot->seq != seq;
        relive_snapshot_free(snapshot);
        delete_to(writer->journal, writer->actor, seq);
        atomic_fetch_add(&writer->rounds, 1);
    }
    return NULL;
}

static void replay_is_right_while_snapshots_are_pruned_and_events_deleted(void **state)
{
    (void)state;
    atomic_uint warnings = 0;
    struct test_store store;
    test_store_create(&store, &test_backends[BACKEND_LMDB], NULL);
    store.options.log = count_warning;
    store.options.log_context = &warnings;
    relive_journal *journal = test_store_open(&store, RELIVE_WRITE);
    struct snapshotter *snapshotter;
    relive_error error;
    assert_ok(rl_snapshotter_open(journal, &snapshotter, &error));
    struct writer_thread writers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer_thread){.journal = journal, .snapshotter = snapshotter};
        snprintf(writers[i].actor, sizeof writers[i].actor, "ledger/%d", i);
        assert_int_equal(pthread_create(&writers[i].thread, NULL, write_and_trim, &writers[i]), 0);
    }

    struct outcome wrong = {0};
    for (unsigned rounds = 0; rounds < ROUNDS && !wrong.error.message[0];) {
        rounds = atomic_load(&writers[0].rounds);
        struct outcome outcome = replay_of(journal, &ledger_kind, writers[0].actor, NULL);
        if (outcome.status == RELIVE_OK &&
            (outcome.count != outcome.seq || outcome.seq < (uint64_t)rounds * ROUND_EVENTS))
            snprintf(outcome.error.message, sizeof outcome.error.message, "a wrong or stale state");
        if (rounds || outcome.status != RELIVE_NOT_FOUND)
            wrong = outcome;
    }
    for (int i = 0; i < WRITERS; i++)
        pthread_join(writers[i].thread, NULL);
    assert_string_equal(wrong.error.message, "");
    for (int i = 0; i < WRITERS; i++)
        assert_int_equal(writers[i].unstored, 0);
    assert_int_equal(warnings, 0);
    rl_snapshotter_close(snapshotter);
    assert_ok(relive_journal_close(journal, &error));
    test_store_destroy(&store);
}

static uint64_t store_bytes(relive_journal *journal)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error error;
    assert_ok(relive_journal_describe(journal, &info, &error));
    assert_int_equal(info.snapshots, 2);
    return info.bytes;
}

static void a_thousand_snapshots_do_not_fill_the_disk(void **state)
{
    (void)state;
    enum {
        STATE_BYTES = 20000,
        PERIOD = 200,
        PERIODS = 5
    };
    struct test_store store;
    test_store_create(&store, &test_backends[BACKEND_LMDB], NULL);
    relive_journal *journal = test_store_open(&store, RELIVE_WRITE);
    uint8_t noise[STATE_BYTES];
    uint64_t seed = 1, seq = 0, before[PERIODS], after[PERIODS];
    for (size_t i = 0; i < sizeof noise; i++)
        noise[i] = (uint8_t)random_below(&seed, 256);
    relive_raw blob = relive_bytes("blob", noise, 500);
    relive_raw saved = relive_bytes("state", noise, sizeof noise);
    relive_snapshot_options options = {RELIVE_SNAPSHOT_OPTIONS_INIT, .keep = 2};
    relive_error error;
    for (int period = 0; period < PERIODS; period++) {
        append_copies(journal, ACTOR, &blob.base, PERIOD);
        for (int i = 0; i < PERIOD; i++)
            assert_ok(relive_snapshot_save(journal, ACTOR, ++seq, &saved.base, &options, &error));
        delete_to(journal, ACTOR, seq - 1);
        before[period] = store_bytes(journal);
        assert_ok(relive_journal_compact(journal, NULL, &error));
        after[period] = store_bytes(journal);
    }
    /* Unpruned, each period would add 4 MB. */
    for (int period = 0; period < PERIODS; period++) {
        assert_true(before[period] < after[0] + (uint64_t)PERIOD * STATE_BYTES / 4);
        assert_true(after[period] < after[0] + STATE_BYTES);
    }
    assert_string_equal(snapshot_numbers(journal, ACTOR), "999 1000");
    assert_ok(relive_journal_close(journal, &error));
    test_store_destroy(&store);
}

/* Flips a bit wherever the text stands in the store's data file. */
static void damage_on_disk(const struct test_store *store, const char *text)
{
    static char bytes[1 << 20];
    char pattern[700];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*/data.mdb", store->scratch.store);
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    FILE *file = fopen(found.gl_pathv[0], "r+b");
    globfree(&found);
    assert_non_null(file);
    size_t size = fread(bytes, 1, sizeof bytes, file), flips = 0;
    for (char *at; (at = memmem(bytes, size, text, strlen(text))); flips++)
        *at ^= 1;
    assert_true(flips > 0);
    rewind(file);
    assert_int_equal(fwrite(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
}

static void a_flipped_bit_in_a_needed_snapshot_stops_that_actor_alone(void **state)
{
    (void)state;
    struct test_store store;
    test_store_create(&store, &test_backends[BACKEND_LMDB_COMPACTED], NULL);
    relive_journal *journal = test_store_open(&store, RELIVE_WRITE);
    add(journal, ACTOR, 99, 1);
    add_note(journal, ACTOR, "found in the snapshot alone");
    add(journal, OTHER, 3, 1);
    take_snapshot(journal, &ledger_kind, ACTOR);
    take_snapshot(journal, &ledger_kind, OTHER);
    delete_to(journal, ACTOR, 100);
    relive_error error;
    assert_ok(relive_journal_close(test_store_age(&store, journal), &error));
    damage_on_disk(&store, "found in the snapshot alone");

    journal = test_store_open(&store, RELIVE_WRITE);
    assert_refused(replay_of(journal, &ledger_kind, ACTOR, NULL), RELIVE_DAMAGED,
                   "'ledger/1': events 1 to 100 are deleted, and the snapshot at 100 is damaged");
    assert_recovered(replay_of(journal, &ledger_kind, OTHER, NULL), 3, 3, 3);
    assert_int_equal(verify_with(journal, NULL).count, 2);
    assert_ok(relive_drop_snapshots(journal, NULL, &error));
    assert_string_equal(snapshot_numbers(journal, NULL), "100");
    assert_ok(relive_journal_close(journal, &error));
    test_store_destroy(&store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replay_is_right_while_snapshots_are_pruned_and_events_deleted),
        cmocka_unit_test(a_thousand_snapshots_do_not_fill_the_disk),
        cmocka_unit_test(a_flipped_bit_in_a_needed_snapshot_stops_that_actor_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
