/* Calls that are wrong, or come at the wrong time, say so. */
#include "tests/runtime/core/probe.h"

#include <sys/poll.h>

static relive_error error;
static relive_turn *kept_turn;

#define assert_refused(call, status, text) \
    (assert_status(call, status, &error), assert_contains(error.message, text))
#define assert_turn_refused(call, status, text) \
    (assert_int_equal(call, status), assert_contains(relive_turn_error(turn), text))

static void check_host_calls(relive_system *system, relive_status status, const char *text)
{
    const relive_raw message = script("");
    const relive_props props = props_of(role("x"));
    const relive_address to = address_of("a");
    relive_ref ref = role("a")->ref;
    relive_inbox *inbox;
    assert_refused(relive_tell(system, to, &message.base, NULL, &error), status, text);
    assert_refused(relive_ask(system, to, &message.base, NULL, NULL, &error), status, text);
    assert_refused(relive_stop(system, to, RELIVE_STOP_NOW, 10, &error), status, text);
    assert_refused(relive_recreate(system, "a/a", &error), status, text);
    assert_refused(relive_subscribe_dead_letters(system, ref, &error), status, text);
    assert_refused(relive_unsubscribe_dead_letters(system, ref, &error), status, text);
    assert_refused(relive_fulfil(system, play.promise, NULL, NULL, &error), status, text);
    assert_refused(relive_inbox_open(system, &inbox, &error), status, text);
    assert_refused(relive_spawn(system, &props, NULL, &ref, &error), status, text);
    assert_refused(relive_find(system, "/user", &ref, &error), status, text);
    assert_int_equal(relive_tell(system, to, &message.base, NULL, NULL), status);
}

static void null_handles_are_misuse(void)
{
    const relive_raw message = script("");
    relive_counts counts = {RELIVE_COUNTS_INIT};
    relive_ref ref;
    begin_with("a");
    relive_system *system = play.rig.system;
    check_host_calls(NULL, RELIVE_MISUSE, "NULL");
    assert_refused(relive_open(NULL, NULL, &error), RELIVE_MISUSE, "NULL");
    assert_refused(relive_shutdown(NULL, 0, &error), RELIVE_MISUSE, "NULL");
    assert_refused(relive_count(NULL, &counts, &error), RELIVE_MISUSE, "NULL");
    assert_refused(relive_count(system, NULL, &error), RELIVE_MISUSE, "NULL");
    assert_refused(relive_inbox_open(system, NULL, &error), RELIVE_MISUSE, "NULL");
    assert_refused(relive_spawn(system, NULL, NULL, NULL, &error), RELIVE_MISUSE, "NULL");
    assert_refused(relive_find(system, NULL, &ref, &error), RELIVE_MISUSE, "NULL");
    assert_refused(relive_find(system, "/user", NULL, &error), RELIVE_MISUSE, "NULL");
    assert_refused(relive_send(NULL, address_of("a"), &message.base, NULL, 0, &error),
                   RELIVE_MISUSE, "NULL");
    assert_refused(relive_tell(system, relive_to_name(NULL), &message.base, NULL, &error),
                   RELIVE_MISUSE, "null");
    assert_refused(relive_stop(system, relive_to_name(NULL), RELIVE_KILL, 0, &error), RELIVE_MISUSE,
                   "null");
    assert_refused(relive_tell(system, address_of("a"), NULL, NULL, &error), RELIVE_INVALID,
                   "NULL");
    assert_int_equal(relive_inbox_fd(NULL), -1);
    assert_null(relive_inbox_take(NULL, 10));
    assert_null(relive_system_journal(NULL));
    assert_int_equal(relive_default_directive(NULL), RELIVE_ESCALATE);
    assert_ok(relive_close(NULL, &error));
    relive_inbox_close(NULL);
    relive_answer_free(NULL);
}

static void calls_after_shutdown_are_refused(void)
{
    const relive_raw message = script("");
    begin_with("a");
    assert_ok(relive_shutdown(play.rig.system, 100, &error));
    check_host_calls(play.rig.system, RELIVE_CLOSED, "shut down");
    assert_refused(relive_send(play.rig.inbox, address_of("a"), &message.base, NULL, 0, &error),
                   RELIVE_CLOSED, "shut down");
    assert_ok(relive_shutdown(play.rig.system, 100, &error));
}

static void an_inbox_and_its_answers_outlive_the_system(void)
{
    const relive_raw message =
        script("reply {a reply that is too long to fit inside its own envelope}");
    relive_inbox *inbox, *abandoned;
    begin_with("a");
    assert_ok(relive_inbox_open(play.rig.system, &inbox, &error));
    assert_ok(relive_inbox_open(play.rig.system, &abandoned, &error));
    assert_ok(relive_send(inbox, address_of("a"), &message.base, NULL, 0, &error));
    assert_ok(relive_send(abandoned, address_of("a"), &message.base, NULL, 0, &error));
    relive_inbox_close(abandoned);
    struct pollfd ready = {.fd = relive_inbox_fd(inbox), .events = POLLIN};
    assert_int_equal(poll(&ready, 1, 0), 0);
    rig_close(&play.rig);

    assert_refused(relive_send(inbox, address_of("a"), &message.base, NULL, 0, &error),
                   RELIVE_CLOSED, "closed");
    assert_int_equal(poll(&ready, 1, 0), 1);
    relive_answer *answer = relive_inbox_take(inbox, 0);
    assert_int_equal(poll(&ready, 1, 0), 0);
    relive_inbox_close(inbox);
    assert_non_null(answer);
    assert_contains(relive_message_text(answer->reply), "its own envelope");
    relive_answer_free(answer);
}

static void check_dead_turn(relive_turn *turn)
{
    const relive_raw raw = script("");
    const ProtobufCMessage *message = &raw.base;
    const relive_props props = props_of(role("x"));
    const relive_address to = address_of("a");
    relive_ref ref = role("a")->ref;
    relive_promise promise = {1};
    const relive_status statuses[] = {
        relive_persist(turn, message),
        relive_reply(turn, message),
        relive_reply_state(turn),
        relive_then(turn, NULL),
        relive_take_snapshot(turn),
        relive_reject(turn, "no"),
        relive_unhandled(turn),
        relive_fail(turn, 0, "no"),
        relive_turn_spawn(turn, &props, NULL, NULL),
        relive_turn_stop(turn, to, RELIVE_STOP_NOW),
        relive_stop_children(turn),
        relive_turn_find(turn, "/user", &ref),
        relive_turn_tell(turn, to, message, NULL),
        relive_turn_ask(turn, to, message, NULL, 0),
        relive_forward(turn, to),
        relive_defer(turn, &promise),
        relive_turn_fulfil(turn, promise, NULL, NULL),
        relive_become(turn, probe_receive),
        relive_become_on_top(turn, probe_receive),
        relive_unbecome(turn),
        relive_stash(turn),
        relive_unstash_all(turn),
        relive_set_transient_timer(turn, "t", message, 0, 0),
        relive_cancel_transient_timer(turn, "t"),
        relive_set_receive_timeout(turn, 1),
        relive_watch(turn, ref, NULL),
        relive_unwatch(turn, ref),
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        assert_int_equal(statuses[i], RELIVE_MISUSE);
    assert_contains(relive_turn_error(turn), "outside its callback");
    assert_string_equal(relive_name(turn), "");
    assert_string_equal(relive_path(turn), "");
    assert_false(relive_self(turn).id || relive_parent(turn).id || relive_sender(turn).id ||
                 relive_turn_terminated(turn).id || relive_seq(turn) || relive_now(turn));
    assert_false(relive_argument(turn) || relive_context(turn) || relive_state(turn) ||
                 relive_turn_answer(turn) || relive_turn_dead_letter(turn));
}

static void keep_turn(relive_turn *turn)
{
    kept_turn = turn;
}

static void use_kept_turn(void *state)
{
    (void)state;
    check_dead_turn(kept_turn);
    kept_turn = NULL;
}

static void a_turn_that_is_null_or_kept_past_its_callback_is_misuse(void)
{
    play.call = keep_turn;
    play.rig.options.workers = 1;
    begin_with("a");
    ask("a", "call", RELIVE_OK, "");
    check_dead_turn(NULL);
    check_dead_turn(kept_turn);

    const relive_props props = {RELIVE_PROPS_INIT, .receive = probe_receive,
                                .release = use_kept_turn};
    relive_ref actor;
    assert_ok(relive_spawn(play.rig.system, &props, NULL, &actor, &error));
    assert_ok(relive_stop(play.rig.system, relive_to(actor), RELIVE_STOP_NOW, 10, &error));
    assert_null(kept_turn);
}

static void try_to_block(relive_turn *turn)
{
    const relive_raw message = script("");
    relive_system *system = play.rig.system;
    assert_refused(relive_ask(system, address_of("a"), &message.base, NULL, NULL, &error),
                   RELIVE_MISUSE, "relive_ask would block");
    assert_refused(relive_stop(system, address_of("a"), RELIVE_STOP_NOW, 10, &error), RELIVE_MISUSE,
                   "would block");
    assert_refused(relive_shutdown(system, 10, &error), RELIVE_MISUSE, "would block");
    assert_refused(relive_close(system, &error), RELIVE_MISUSE, "would block");
    int64_t before = play.rig.manual.now_ns;
    assert_null(relive_inbox_take(play.rig.inbox, 1000));
    assert_int_equal(play.rig.manual.now_ns, before);
    note(turn, "checked");
}

static void calls_that_wait_are_misuse_in_a_callback(void)
{
    play.call = try_to_block;
    role("a")->pre_start = "call";
    open_with("a");
    tell("a", "call");
    expect("a:start a:checked a:checked");
}

static void give_bad_arguments(relive_turn *turn)
{
    const relive_raw message = script(""), malformed = relive_json("note", "{");
    const relive_address nobody = relive_to_name(NULL), self = relive_to(relive_self(turn));
    relive_ref guardian;
    assert_int_equal(relive_turn_find(turn, "/user", &guardian), RELIVE_OK);
    assert_turn_refused(relive_turn_stop(turn, relive_to(guardian), RELIVE_KILL), RELIVE_MISUSE,
                        "guardian");
    assert_turn_refused(relive_turn_stop(turn, self, (relive_stop_mode)0), RELIVE_INVALID,
                        "relive_stop_mode");
    assert_turn_refused(relive_turn_stop(turn, self, (relive_stop_mode)RELIVE_STOP), RELIVE_INVALID,
                        "relive_stop_mode");
    assert_turn_refused(relive_turn_stop(turn, nobody, RELIVE_KILL), RELIVE_MISUSE, "null");
    assert_turn_refused(relive_turn_tell(turn, nobody, &message.base, NULL), RELIVE_MISUSE, "null");
    assert_turn_refused(relive_turn_ask(turn, nobody, &message.base, NULL, 0), RELIVE_MISUSE,
                        "null");
    assert_turn_refused(relive_forward(turn, nobody), RELIVE_MISUSE, "null");
    assert_turn_refused(relive_turn_tell(turn, self, &malformed.base, NULL), RELIVE_INVALID,
                        "JSON");
    assert_turn_refused(relive_turn_spawn(turn, NULL, NULL, NULL), RELIVE_MISUSE, "NULL");
    assert_turn_refused(relive_turn_find(turn, NULL, &guardian), RELIVE_MISUSE, "NULL");
    assert_turn_refused(relive_defer(turn, NULL), RELIVE_MISUSE, "promise");
    assert_turn_refused(relive_set_transient_timer(turn, NULL, &message.base, 1, 0), RELIVE_INVALID,
                        "key");
    assert_turn_refused(relive_set_transient_timer(turn, "t", NULL, 1, 0), RELIVE_INVALID, "NULL");
    assert_turn_refused(relive_cancel_transient_timer(turn, ""), RELIVE_INVALID, "key");
    assert_turn_refused(relive_watch(turn, self.ref, NULL), RELIVE_MISUSE, "itself");
    assert_turn_refused(relive_watch(turn, nobody.ref, NULL), RELIVE_MISUSE, "nobody");
    assert_int_equal(relive_become(turn, NULL), RELIVE_MISUSE);
    if (play.flavour == PLAIN)
        assert_turn_refused(relive_turn_stop(turn, relive_to_name("k/1"), RELIVE_KILL),
                            RELIVE_INVALID, "no store");
}

static void a_bad_argument_is_named_and_the_turn_goes_on(void)
{
    play.call = give_bad_arguments;
    begin_with("a");
    ask("a", "call; reply done", RELIVE_OK, "done");
    advance(60000);
    expect("");
}

static void a_message_is_disposed_of_once_and_a_hook_has_none(void)
{
    role("a")->pre_start = "stash; defer; forward a";
    role("a")->post_stop = "spawn kid; reply x";
    open_with("a");
    expect("a:start a:!misuse a:!misuse a:!misuse");
    tell("a", "stash; stash; defer; forward a");
    expect("a:!misuse a:!misuse a:!misuse");
    stop("a", RELIVE_STOP_NOW);
    expect("a:stop a:!stopped a:!misuse");
}

static void persist_without_a_journal(relive_turn *turn)
{
    const relive_raw event = script("");
    assert_int_equal(relive_persist(turn, &event.base), RELIVE_MISUSE);
}

static void a_plain_actor_that_persists_fails_whatever_it_returns(void)
{
    play.call = persist_without_a_journal;
    begin_with("a");
    ask("a", "call", RELIVE_FAILED, "durable actor");
}

static relive_status spawn_with(relive_props props, relive_spawn_options options)
{
    relive_ref actor = {1};
    options.size = sizeof options;
    relive_status status = relive_spawn(play.rig.system, &props, &options, &actor, &error);
    assert_int_equal(actor.id, 0);
    return status;
}

static void bad_names_props_and_strategies_are_refused(void)
{
    static const char *const names[] = {"", "a/b", "$1", "..", "\xff"};
    static const relive_supervision strategies[] = {
        {.size = 0},
        {RELIVE_SUPERVISION_INIT, .backoff_max_ms = 5},
        {RELIVE_SUPERVISION_INIT, .backoff_min_ms = 6, .backoff_max_ms = 5},
        {RELIVE_SUPERVISION_INIT, .backoff_min_ms = 6, .backoff_jitter_percent = 101},
    };
    const relive_spawn_options none = {0};
    relive_props props = props_of(role("x"));
    begin_with("");
    assert_refused(spawn_with(props, (relive_spawn_options){.name = "p"}), RELIVE_EXISTS,
                   "'p' is taken");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_refused(spawn_with(props, (relive_spawn_options){.name = names[i]}), RELIVE_INVALID,
                       "name");
    assert_refused(spawn_with(props, (relive_spawn_options){.argument_size = 1}), RELIVE_INVALID,
                   "argument");
    assert_refused(spawn_with((relive_props){0}, none), RELIVE_INVALID, "_INIT");
    assert_refused(spawn_with((relive_props){RELIVE_PROPS_INIT}, none), RELIVE_INVALID,
                   "`receive`");
    assert_refused(spawn_with((relive_props){RELIVE_PROPS_INIT, .kind = &role("x")->kind}, none),
                   RELIVE_INVALID, "kinds");
    for (size_t i = 0; i < COUNT_OF(strategies); i++) {
        props.supervision = &strategies[i];
        assert_refused(spawn_with(props, none), RELIVE_INVALID, "relive_supervision");
    }
    assert_int_equal(rig_counts(&play.rig).actors, 2);
}

static void the_guardian_cannot_be_stopped_and_takes_no_mail(void)
{
    begin_with("");
    assert_ok(relive_find(play.rig.system, "/user", &role("user")->ref, &error));
    assert_refused(relive_stop(play.rig.system, address_of("user"), RELIVE_KILL, 0, &error),
                   RELIVE_MISUSE, "guardian");
    ask("user", "ping", RELIVE_INVALID, "/user does not handle");
}

static relive_status take_nothing(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    (void)message;
    return relive_unhandled(turn);
}

static void distinct_props_are_bounded_and_known_ones_still_spawn(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, NULL);
    relive_props props = {RELIVE_PROPS_INIT, .receive = take_nothing};
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && props.mailbox_capacity++ <= RELIVE_MAX_DISTINCT_PROPS)
        status = relive_spawn(rig->system, &props, NULL, NULL, &error);
    assert_refused(status, RELIVE_INVALID, "65536 distinct props");
    props.mailbox_capacity = 1;
    assert_ok(relive_spawn(rig->system, &props, NULL, NULL, &error));
}

/* How many messages a child takes before it has run. */
static int room_in_child(relive_turn *turn, const relive_props *props)
{
    const relive_raw message = relive_bytes("byte", "x", 1);
    relive_ref child;
    assert_ok(relive_turn_spawn(turn, props, NULL, &child));
    int count = 0;
    while (relive_turn_tell(turn, relive_to(child), &message.base, NULL) == RELIVE_OK)
        count++;
    return count;
}

static relive_status spawn_from_changing_props(relive_turn *turn, void *state)
{
    (void)state;
    relive_props props = {RELIVE_PROPS_INIT, .receive = take_nothing, .mailbox_capacity = 3};
    assert_int_equal(room_in_child(turn, &props), 3);
    assert_int_equal(room_in_child(turn, &props), 3);
    props.mailbox_capacity = 5;
    assert_int_equal(room_in_child(turn, &props), 5);
    props.batch_size = 1;
    for (int i = 0; i < 2; i++)
        assert_turn_refused(relive_turn_spawn(turn, &props, NULL, NULL), RELIVE_INVALID,
                            "needs a bulk handler");
    props.batch_size = 0;
    relive_mailbox_policy policy = {RELIVE_MAILBOX_POLICY_INIT, .max_bytes = 2};
    props.mailbox_policy = &policy;
    assert_int_equal(room_in_child(turn, &props), 2);
    policy.max_bytes = 4;
    assert_int_equal(room_in_child(turn, &props), 4);
    return RELIVE_OK;
}

static void props_that_change_between_spawns_are_read_again(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, NULL);
    relive_props props = {RELIVE_PROPS_INIT, .receive = take_nothing,
                          .pre_start = spawn_from_changing_props};
    uint64_t before = rig_counts(rig).actors;
    assert_ok(relive_spawn(rig->system, &props, NULL, NULL, &error));
    rig_settle(rig);
    assert_int_equal(rig_counts(rig).actors, before + 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(null_handles_are_misuse, PLAIN),
        RIG_TEST(distinct_props_are_bounded_and_known_ones_still_spawn),
        RIG_TEST(props_that_change_between_spawns_are_read_again),
        SCENE(calls_after_shutdown_are_refused, ALL),
        SCENE(an_inbox_and_its_answers_outlive_the_system, ALL),
        SCENE(a_turn_that_is_null_or_kept_past_its_callback_is_misuse, ALL),
        SCENE(calls_that_wait_are_misuse_in_a_callback, ALL),
        SCENE(a_bad_argument_is_named_and_the_turn_goes_on, ALL),
        SCENE(a_message_is_disposed_of_once_and_a_hook_has_none, ALL),
        SCENE(a_plain_actor_that_persists_fails_whatever_it_returns, PLAIN),
        SCENE(bad_names_props_and_strategies_are_refused, PLAIN),
        SCENE(the_guardian_cannot_be_stopped_and_takes_no_mail, PLAIN),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
