/* On real threads and a real disk: actors run, sleep, wake and finish, while the sweeper and the
 * host both trim, and the host drops snapshots. */
#include "tests/support/support.h"

#include <pthread.h>
#include <relive/relive.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

enum {
    ACTORS = 40,
    ROUNDS = 60,
    PATIENCE_MS = 60000
};

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_raw counted = relive_json("counted", "1");
    if (relive_message_is(command, "last"))
        relive_finish(turn);
    relive_persist(turn, &counted.base);
    return relive_reply_state(turn);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(long *)state;
    return RELIVE_OK;
}

static relive_status save(relive_edit *edit, const void *state)
{
    char text[32];
    snprintf(text, sizeof text, "%ld", *(const long *)state);
    relive_raw count = relive_json("count", text);
    return relive_save_as(edit, &count.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)edit;
    *(long *)state = strtol(relive_message_text(snapshot), NULL, 10);
    return RELIVE_OK;
}

static const relive_kind counter = {
    RELIVE_KIND_INIT,
    .name = "counter",
    .state_size = sizeof(long),
    .raw_events = (const char *const[]){"counted", NULL},
    .decide = decide,
    .apply = apply,
    .save = save,
    .load = load,
    .snapshot_every = 3,
    .snapshots_kept = 1,
    .trims = true,
    .finished_kept_ms = 1,
};
static const relive_kind *const kinds[] = {&counter, NULL};

struct meddler {
    relive_journal *journal;
    atomic_bool is_done;
    bool drops;
    relive_error failure;
    pthread_t thread;
};

static void *meddle(void *context)
{
    struct meddler *meddler = context;
    const relive_trim_options options = {RELIVE_TRIM_OPTIONS_INIT, .kinds = kinds};
    while (!meddler->is_done) {
        relive_error error;
        relive_status status = meddler->drops
                                   ? relive_drop_snapshots(meddler->journal, NULL, &error)
                                   : relive_trim(meddler->journal, &options, NULL, &error);
        if (status != RELIVE_OK)
            meddler->failure = error;
    }
    return NULL;
}

/* Each actor finishes in a round of its own, but for the first half, which never do. */
static void run_round(relive_inbox *inbox, int round)
{
    relive_error error;
    for (int i = 0; i < ACTORS; i++) {
        char name[32];
        snprintf(name, sizeof name, "counter/%d", i);
        relive_raw command = relive_json(i >= ACTORS / 2 && i == round ? "last" : "next", "0");
        assert_ok(
            relive_send(inbox, relive_to_name(name), &command.base, NULL, (uint64_t)i, &error));
    }
    for (int i = 0; i < ACTORS; i++) {
        relive_answer *answer = relive_inbox_take(inbox, PATIENCE_MS);
        assert_non_null(answer);
        bool is_finished = answer->tag >= ACTORS / 2 && answer->tag < (uint64_t)round;
        assert_int_equal(answer->status, is_finished ? RELIVE_REJECTED : RELIVE_OK);
        if (!is_finished)
            assert_int_equal(strtol(relive_message_text(answer->reply), NULL, 10), round + 1);
        relive_answer_free(answer);
    }
}

static bool is_gone(relive_journal *journal, int number)
{
    char name[32];
    snprintf(name, sizeof name, "counter/%d", number);
    relive_error error;
    relive_head head;
    relive_snapshot *snapshot;
    assert_ok(relive_journal_head(journal, name, &head, &error));
    assert_ok(relive_snapshot_load(journal, name, NULL, &snapshot, &error));
    bool has_snapshot = snapshot != NULL;
    relive_snapshot_free(snapshot);
    return head.gone && !has_snapshot;
}

static void no_state_is_wrong_or_lost_while_all_trim_at_once(void **state)
{
    (void)state;
    struct scratch scratch;
    scratch_create(&scratch);
    relive_error error;
    relive_system *system;
    relive_inbox *inbox;
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = scratch.store, .kinds = kinds,
                                    .max_awake = ACTORS / 2};
    assert_ok(relive_open(&options, &system, &error));
    assert_ok(relive_inbox_open(system, &inbox, &error));
    relive_journal *journal = relive_system_journal(system);
    static struct meddler meddlers[2];
    for (int i = 0; i < 2; i++) {
        meddlers[i] = (struct meddler){.journal = journal, .drops = i};
        assert_int_equal(pthread_create(&meddlers[i].thread, NULL, meddle, &meddlers[i]), 0);
    }
    for (int round = 0; round < ROUNDS; round++)
        run_round(inbox, round);
    for (int i = 0; i < 2; i++) {
        meddlers[i].is_done = true;
        pthread_join(meddlers[i].thread, NULL);
    }
    assert_string_equal(meddlers[0].failure.message, "");
    assert_string_equal(meddlers[1].failure.message, "");

    time_t began = time(NULL);
    for (int i = ACTORS / 2; i < ACTORS; i++)
        for (; !is_gone(journal, i); sched_yield())
            assert_true(time(NULL) - began < PATIENCE_MS / 1000);
    assert_ok(relive_verify(journal, kinds, NULL, NULL, &error));
    assert_ok(relive_journal_compact(journal, NULL, &error));
    assert_ok(relive_journal_rebuild(journal, &error));
    assert_ok(relive_verify(journal, kinds, NULL, NULL, &error));
    run_round(inbox, ROUNDS);
    relive_inbox_close(inbox);
    assert_ok(relive_close(system, &error));
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_state_is_wrong_or_lost_while_all_trim_at_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
