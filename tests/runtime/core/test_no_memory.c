/* Whichever allocation fails, every accepted message is answered and nothing leaks. */
#include "runtime/system.h"
#include "tests/runtime/core/probe.h"

static const char *const workload[][2] = {
    {"a", "add; spawn kid; watch kid; watch b gone; tell kid {spawn baby; reply x}"},
    {"a", "ask b {reply {a reply that is too long to fit inside its own envelope}} 1"},
    {"b", "timer t add 5 20; timer u tick 1; timeout 30; push 2; ask a defer 2 10"},
    {"a", "defer; tell b {fulfil late}"},
    {"c", "call"},
    {"b", "hold"},
    {"b", "add; reply stashed"},
    {"b", "!add; fail"},
    {"c", "unhandled"},
    {"a", "tell kid fail; tell kid {fail -1}"},
    {"c", "reject"},
    {"c", "spawn kid; stop-children; kill b"},
    {"a", "defer; poison a"},
    {"a", "too-late"},
};

static void forward_from_c(relive_turn *turn)
{
    run_script(turn, relive_self(turn).id == role("c")->ref.id ? "forward a" : "reply forwarded");
}

static size_t send_workload(void)
{
    size_t accepted = 0;
    for (size_t i = 0; i < COUNT_OF(workload); i++) {
        const relive_raw message = script(workload[i][1]);
        accepted += relive_send(play.rig.inbox, address_of(workload[i][0]), &message.base, NULL, i,
                                NULL) == RELIVE_OK;
        advance(3);
    }
    return accepted;
}

/* False once the workload is over before the failure is due. */
static bool run_with_failure(enum flavour flavour, long allocation)
{
    play_init(flavour, (uint64_t)allocation);
    role("p")->rules = (relive_supervision){RELIVE_SUPERVISION_INIT, .decider = probe_decider,
                                            .max_restarts = 5, .backoff_min_ms = 2};
    role("p")->directive = RELIVE_RESTART;
    role("a")->pre_restart = "";
    play.call = forward_from_c;
    begin_with("a b c");
    relive_system *system = play.rig.system;
    assert_int_equal(relive_subscribe_dead_letters(system, role("c")->ref, NULL), RELIVE_OK);

    atomic_store(&play.rig.memory.countdown, allocation);
    const relive_props props = props_of(role("x"));
    const relive_raw message = script("reply pong");
    char name[] = "a name that needs its own memory";
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = name, .argument = name,
                                          .argument_size = sizeof name};
    relive_props unnoted = {RELIVE_PROPS_INIT, .receive = props.receive,
                            .state_size = props.state_size};
    relive_ref actor;
    if (relive_spawn(system, &unnoted, &options, &actor, NULL) == RELIVE_OK) {
        assert_int_not_equal(relive_ask(system, relive_to(actor), &message.base, NULL, NULL, NULL),
                             RELIVE_UNKNOWN);
        assert_int_not_equal(relive_stop(system, relive_to(actor), RELIVE_STOP_NOW, 10, NULL),
                             RELIVE_TIMEOUT);
    }
    size_t unanswered = send_workload();
    advance(200);
    return play_free_after_fault(unanswered);
}

static void no_answer_is_lost_and_nothing_leaks(void **state)
{
    (void)state;
    for (unsigned flavour = PLAIN; flavour <= WOKEN; flavour *= 2) {
        long allocation = 1;
        while (run_with_failure((enum flavour)flavour, allocation))
            allocation++;
        assert_true(allocation > 60);
    }
}

static void an_open_that_fails_leaves_nothing(void **state)
{
    struct rig *rig = *state;
    relive_status status = RELIVE_NO_MEMORY;
    for (long allocation = 1; status != RELIVE_OK; allocation++) {
        assert_int_equal(status, RELIVE_NO_MEMORY);
        assert_int_equal(atomic_load(&rig->memory.live), 0);
        atomic_store(&rig->memory.countdown, allocation);
        status = rl_system_open_on(&rig->manual.host, NULL, &rig->options, &rig->system, NULL);
    }
    assert_true(atomic_exchange(&rig->memory.countdown, 0) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(no_answer_is_lost_and_nothing_leaks, name_failed_run),
        RIG_TEST(an_open_that_fails_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
