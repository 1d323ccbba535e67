/* The test kit: that its expectations hold when they should, and fail and say why when not. */
#include "tests/runtime/durable/tally.h"
#include "tests/runtime/testkit/checks.h"

#include "account.h"
#include "bank.pb-c.h"

#include <dirent.h>
#include <string.h>

#define WORDS(text) BYTES("words", text)

static relive_kit *open_kit(const relive_kind *const *kinds, const relive_kit_options *settings)
{
    relive_error error;
    relive_kit *kit;
    const relive_options options = {RELIVE_OPTIONS_INIT, .kinds = kinds, .store = "/no/such/place"};
    assert_ok(relive_kit_open(&options, settings, &kit, &error));
    return kit;
}

static void close_kit(relive_kit *kit, relive_status expected)
{
    relive_error error;
    assert_status(relive_kit_close(kit, &error), expected, &error);
}

static int set_up(void **state)
{
    (void)state;
    tally_init();
    return 0;
}

static size_t thread_count(void)
{
    size_t count = 0;
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

static void given_when_then_works_on_protobuf_with_no_thread(void **state)
{
    (void)state;
    size_t threads = thread_count();
    static const relive_kind *const kinds[] = {&bank_account, NULL};
    relive_kit *kit = open_kit(kinds, NULL);
    Bank__Deposited deposited = BANK__DEPOSITED__INIT;
    Bank__Withdraw withdraw = BANK__WITHDRAW__INIT;
    Bank__Withdrawn withdrawn = BANK__WITHDRAWN__INIT;
    Bank__Account account = BANK__ACCOUNT__INIT;
    deposited.cents = 700;
    withdraw.cents = withdrawn.cents = 500;
    account.cents = 900;
    assert_kit(relive_kit_given(kit, "account/1", RELIVE_LIST(&deposited.base, &deposited.base)));
    assert_kit(relive_kit_then_events(kit, "account/1", NULL));
    assert_kit(relive_kit_when(kit, "account/1", &withdraw.base, NULL));
    assert_kit(relive_kit_then_events(kit, "account/1", RELIVE_LIST(&withdrawn.base)));
    assert_kit(relive_kit_then_events(kit, "account/2", NULL));
    assert_kit(relive_kit_then_reply(kit, &account.base));
    assert_kit(relive_kit_then_state(kit, "account/1", &account.base));
    assert_kit(relive_kit_check_replay(kit, NULL));
    assert_int_equal(thread_count(), threads);

    withdraw.cents = INT64_MAX / 2;
    assert_kit(relive_kit_when(kit, "account/1", &withdraw.base, NULL));
    assert_kit(relive_kit_then_rejected(kit, "overdraft"));
    assert_unmet(relive_kit_then_events(kit, "account/1", RELIVE_LIST(&withdrawn.base)),
                 "answered 'rejected': over the overdraft limit\n"
                 "  expected: [{\"type\":\"bank.Withdrawn\",\"data\":{\"cents\":\"500\"");
    close_kit(kit, RELIVE_FAILED);
}

static void each_expectation_that_is_not_met_shows_both_sides(void **state)
{
    (void)state;
    relive_error error;
    relive_kit *kit = open_kit(tally.kinds, NULL);
    assert_unmet(relive_kit_then_reply(kit, NULL), "has no answer");
    assert_kit(relive_kit_when(kit, "tally/1", WORDS("add 1 add 2 reply"), NULL));
    assert_kit(relive_kit_then_events(kit, "tally/1",
                                      RELIVE_LIST(JSON("added", " 1 "), JSON("added", "2"))));
    assert_unmet(relive_kit_then_events(kit, "tally/1", RELIVE_LIST(JSON("added", "1"))), "");
    assert_string_equal(
        relive_kit_error(kit),
        "tally/1 stored other events\n  expected: [{\"type\":\"added\",\"data\":1}]\n"
        "  actual:   [{\"type\":\"added\",\"data\":1},{\"type\":\"added\",\"data\":2}]");
    assert_unmet(
        relive_kit_then_events(kit, "tally/1", RELIVE_LIST(JSON("added", "2"), JSON("added", "1"))),
        "");
    assert_unmet(relive_kit_then_reply(kit, NULL), "{\"status\":\"ok\",\"reply\":null}");
    assert_unmet(relive_kit_then_reply(kit, JSON("other", "3")), "\"type\":\"sum\",\"data\":3}}");
    assert_unmet(relive_kit_then_reply(kit, BYTES("sum", "3")), "\"text\":\"3\"");
    assert_unmet(relive_kit_then_reply(kit, BYTES("sum", "\x1b")), "\"bytes\":\"Gw==\"");
    assert_unmet(relive_kit_then_rejected(kit, NULL), "expected: {\"status\":\"rejected\"}");
    assert_unmet(relive_kit_then_state(kit, "tally/1", JSON("sum", "4")), "\"data\":3");
    assert_kit(relive_kit_when(kit, "tally/1", WORDS("reject"), NULL));
    assert_unmet(relive_kit_then_rejected(kit, "at 4"), "\"error\":\"not at 3\"");
    assert_unmet(relive_kit_then_reply(kit, NULL), "not at 3");
    assert_status(relive_kit_close(kit, &error), RELIVE_FAILED, &error);
    assert_contains(error.message, "has no answer");
}

static void mistakes_in_a_test_are_named(void **state)
{
    (void)state;
    relive_error error;
    relive_kit *kit;
    relive_ref probe;
    const relive_kit_options early = {RELIVE_KIT_OPTIONS_INIT, .time = -1};
    assert_status(relive_kit_open(NULL, &early, &kit, &error), RELIVE_INVALID, &error);
    assert_int_equal(relive_kit_when(kit, "tally/1", NULL, NULL), RELIVE_MISUSE);
    assert_int_equal(relive_kit_crash(kit, 0), RELIVE_MISUSE);
    close_kit(kit, RELIVE_OK);
    kit = open_kit(tally.kinds, NULL);
    assert_kit_fails(relive_kit_when(kit, "taly/1", WORDS(""), NULL), RELIVE_INVALID, "taly/1");
    assert_kit_fails(relive_kit_when(kit, NULL, WORDS(""), NULL), RELIVE_MISUSE, "null");
    assert_kit_fails(relive_kit_when(kit, "/user/x", WORDS(""), NULL), RELIVE_NOT_FOUND, "/user/x");
    assert_kit_fails(relive_kit_then_events(kit, "taly/1", NULL), RELIVE_INVALID, "taly/1");
    assert_kit_fails(relive_kit_given(kit, NULL, NULL), RELIVE_INVALID, "kind/id");
    assert_kit_fails(relive_kit_then_reply(kit, JSON("sum", "{")), RELIVE_INVALID, "expected");
    assert_kit_fails(relive_kit_then_received(kit, "tally/1", NULL), RELIVE_INVALID, "no probe");
    assert_kit_fails(relive_kit_then_received(kit, "nobody", NULL), RELIVE_INVALID, "no probe");
    assert_kit_fails(relive_kit_probe(kit, "a/b", &probe), RELIVE_INVALID, "slash");
    assert_kit_fails(relive_kit_advance(kit, UINT64_MAX), RELIVE_INVALID, "years");
    assert_kit_fails(relive_kit_jump(kit, INT64_MIN), RELIVE_INVALID, "years");

    relive_options options = {RELIVE_OPTIONS_INIT, .kinds = tally.kinds, .workers = UINT32_MAX};
    assert_kit_fails(relive_kit_upgrade(kit, &options), RELIVE_INVALID, "workers");
    assert_kit_fails(relive_kit_run(kit), RELIVE_CLOSED, "opened again");
    assert_null(relive_kit_answer(kit));
    options.workers = 1;
    assert_kit(relive_kit_upgrade(kit, &options));
    close_kit(kit, RELIVE_INVALID);
}

static void events_that_are_given_to_an_actor_that_is_awake_count(void **state)
{
    (void)state;
    relive_kit *kit = open_kit(tally.kinds, NULL);
    assert_kit(relive_kit_when(kit, "tally/1", WORDS("add 1"), NULL));
    assert_kit(relive_kit_given(kit, "tally/1", RELIVE_LIST(JSON("added", "10"))));
    assert_kit(relive_kit_then_state(kit, "tally/1", JSON("sum", "11")));
    assert_kit(relive_kit_when(kit, "tally/1", WORDS("add 100 reply"), NULL));
    assert_kit(relive_kit_then_reply(kit, JSON("sum", "111")));
    close_kit(kit, RELIVE_OK);
}

static void a_probe_shows_what_it_got_since_the_last_action(void **state)
{
    (void)state;
    relive_kit *kit = open_kit(tally.kinds, NULL);
    for (int round = 0; round < 2; round++) {
        assert_kit(relive_kit_probe(kit, "listener", &tally.listener));
        assert_kit(relive_kit_probe(kit, "listener", &tally.listener));
        assert_kit(relive_kit_when(kit, "tally/1", WORDS("tell tell"), NULL));
        assert_kit(relive_kit_then_received(kit, "listener",
                                            RELIVE_LIST(JSON("news", "0"), JSON("news", "0"))));
        assert_kit(relive_kit_when(kit, "/user/listener", WORDS("hello"), NULL));
        assert_kit(relive_kit_then_reply(kit, NULL));
        assert_unmet(relive_kit_then_received(kit, "listener", NULL),
                     "actual:   [{\"type\":\"words\",\"text\":\"hello\"}]");
        assert_kit(relive_kit_crash(kit, 0));
    }
    close_kit(kit, RELIVE_FAILED);
}

static void a_deferred_answer_is_found_when_it_comes(void **state)
{
    (void)state;
    relive_error error;
    relive_kit *kit = open_kit(tally.kinds, NULL);
    assert_kit(relive_kit_when(kit, "tally/1", WORDS("defer"), NULL));
    assert_null(relive_kit_answer(kit));
    assert_ok(relive_fulfil(relive_kit_system(kit), tally.promise, WORDS("late"), NULL, &error));
    assert_kit(relive_kit_then_reply(kit, WORDS("late")));
    assert_kit(relive_kit_when(kit, "tally/1", WORDS("stop"), NULL));
    assert_kit(relive_kit_when(kit, "tally/1", WORDS("reply"), NULL));
    assert_kit(relive_kit_then_status(kit, RELIVE_STOPPED, "tally/1"));
    close_kit(kit, RELIVE_OK);
}

static int stops;

static relive_status count_stop(relive_turn *turn, void *context)
{
    (void)turn;
    (void)context;
    stops++;
    return RELIVE_OK;
}

static void a_restart_finishes_the_mail_and_a_crash_loses_it(void **state)
{
    (void)state;
    tally.kind.post_stop = count_stop;
    relive_kit *kit = open_kit(tally.kinds, NULL);
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    for (int crashes = 1; crashes >= 0; crashes--) {
        stops = 0;
        assert_kit(relive_kit_when(kit, "tally/1", WORDS("add 1"), NULL));
        assert_kit(relive_kit_send(kit, "tally/1", WORDS("add 10"), NULL));
        tally.applied = 0;
        assert_kit(crashes ? relive_kit_crash(kit, 0) : relive_kit_restart(kit, 0));
        assert_int_equal(stops, !crashes);
        assert_int_equal(tally.applied, !crashes);
        assert_int_equal(tally.states, 0);
        assert_kit(relive_kit_then_state(kit, "tally/1", JSON("sum", crashes ? "1" : "12")));
        assert_kit(
            relive_journal_describe(relive_system_journal(relive_kit_system(kit)), &info, NULL));
        assert_int_equal(info.unclean, crashes);
    }
    close_kit(kit, RELIVE_OK);
}

static void a_crash_between_a_turn_and_its_commit_loses_the_turn(void **state)
{
    (void)state;
    tally.kind.snapshot_every = 1;
    relive_kit *kit = open_kit(tally.kinds, NULL);
    assert_kit(relive_kit_send(kit, "tally/1", WORDS("add 1"), NULL));
    while (!tally.applied)
        assert_true(relive_kit_step(kit));
    assert_kit(relive_kit_crash(kit, 0));
    assert_kit(relive_kit_then_events(kit, "tally/1", NULL));
    assert_kit(relive_kit_then_state(kit, "tally/1", JSON("sum", "0")));
    close_kit(kit, RELIVE_OK);
}

static void a_commit_of_unknown_outcome_is_stored_or_not_as_asked(void **state)
{
    (void)state;
    for (int is_stored = 0; is_stored < 2; is_stored++) {
        relive_kit *kit = open_kit(tally.kinds, NULL);
        const relive_send_options once = {RELIVE_SEND_OPTIONS_INIT, .id = "once"};
        assert_kit(relive_kit_run(kit));
        assert_kit(relive_kit_fail_commit(kit, is_stored));
        assert_kit(relive_kit_when(kit, "tally/1", WORDS("add 1 reply"), &once));
        assert_kit(relive_kit_then_status(kit, RELIVE_UNKNOWN, NULL));
        assert_kit(relive_kit_when(kit, "tally/1", WORDS("add 1 reply"), &once));
        assert_kit(relive_kit_then_reply(kit, JSON("sum", "1")));
        assert_int_equal(relive_kit_answer(kit)->duplicate, is_stored);
        close_kit(kit, RELIVE_OK);
    }
}

static relive_status apply_from_outside(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    *(long *)state += ++tally.applied;
    return RELIVE_OK;
}

static relive_status load_nothing(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)edit;
    (void)state;
    (void)snapshot;
    return RELIVE_OK;
}

static void expect_check_of_replay(relive_status status, const char *text)
{
    relive_kit *kit = open_kit(tally.kinds, NULL);
    assert_kit(relive_kit_when(kit, "tally/1", WORDS("add 1"), NULL));
    assert_kit_fails(relive_kit_check_replay(kit, "tally/1"), status, text);
    assert_kit_fails(relive_kit_check_replay(kit, NULL), status, text);
    close_kit(kit, status);
}

static void the_check_of_replay_finds_an_impure_apply_and_a_lossy_load(void **state)
{
    (void)state;
    tally.kind.snapshot_every = 1;
    expect_check_of_replay(RELIVE_OK, "");
    tally.kind.load = load_nothing;
    expect_check_of_replay(RELIVE_FAILED, "from its snapshot");
    tally_init();
    tally.kind.apply = apply_from_outside;
    expect_check_of_replay(RELIVE_FAILED, "from its first event");
    tally.kind.save = NULL;
    tally.kind.load = NULL;
    expect_check_of_replay(RELIVE_INVALID, "no `save`");
    tally.kind.release = NULL;
    expect_check_of_replay(RELIVE_FAILED, "\"hex\"");
}

static void the_clock_starts_where_it_is_told_and_drives_sleep(void **state)
{
    (void)state;
    const relive_kit_options settings = {RELIVE_KIT_OPTIONS_INIT, .time = 5000000};
    tally.kind.sleep_after_ms = 1000;
    relive_kit *kit = open_kit(tally.kinds, &settings);
    assert_kit(relive_kit_when(kit, "tally/1", WORDS("add 1"), NULL));
    assert_int_equal(relive_kit_now(kit), 5000000);
    assert_kit(relive_kit_jump(kit, 60000));
    assert_kit(relive_kit_advance(kit, 999));
    assert_int_equal(tally.states, 1);
    assert_kit(relive_kit_advance(kit, 1));
    assert_int_equal(tally.states, 0);
    assert_int_equal(relive_kit_now(kit), 66000000);
    close_kit(kit, RELIVE_OK);
}

static relive_status echo_for_ever(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    (void)message;
    assert_int_equal(relive_kit_run(relive_argument(turn)), RELIVE_MISUSE);
    return relive_turn_tell(turn, relive_to(relive_self(turn)), WORDS("again"), NULL);
}

static void a_system_that_never_rests_is_a_failure_and_no_hang(void **state)
{
    (void)state;
    relive_error error;
    const relive_kit_options settings = {RELIVE_KIT_OPTIONS_INIT, .max_steps = 100};
    relive_kit *kit = open_kit(NULL, &settings);
    const relive_props props = {RELIVE_PROPS_INIT, .receive = echo_for_ever};
    const relive_spawn_options echo = {RELIVE_SPAWN_OPTIONS_INIT, .name = "echo", .argument = kit};
    assert_ok(relive_spawn(relive_kit_system(kit), &props, &echo, NULL, &error));
    assert_kit_fails(relive_kit_when(kit, "/user/echo", WORDS(""), NULL), RELIVE_TIMEOUT, "circle");
    close_kit(kit, RELIVE_MISUSE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(given_when_then_works_on_protobuf_with_no_thread, set_up),
        cmocka_unit_test_setup(each_expectation_that_is_not_met_shows_both_sides, set_up),
        cmocka_unit_test_setup(mistakes_in_a_test_are_named, set_up),
        cmocka_unit_test_setup(events_that_are_given_to_an_actor_that_is_awake_count, set_up),
        cmocka_unit_test_setup(a_probe_shows_what_it_got_since_the_last_action, set_up),
        cmocka_unit_test_setup(a_deferred_answer_is_found_when_it_comes, set_up),
        cmocka_unit_test_setup(a_restart_finishes_the_mail_and_a_crash_loses_it, set_up),
        cmocka_unit_test_setup(a_crash_between_a_turn_and_its_commit_loses_the_turn, set_up),
        cmocka_unit_test_setup(a_commit_of_unknown_outcome_is_stored_or_not_as_asked, set_up),
        cmocka_unit_test_setup(the_check_of_replay_finds_an_impure_apply_and_a_lossy_load, set_up),
        cmocka_unit_test_setup(the_clock_starts_where_it_is_told_and_drives_sleep, set_up),
        cmocka_unit_test_setup(a_system_that_never_rests_is_a_failure_and_no_hang, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
