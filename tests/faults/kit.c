/* Workloads of the test kit. Its actions cannot be repeated, so each ends at its first failure. */
#include "tests/faults/tally.h"

static relive_kit *kit;

#define KIT(call)                                                  \
    do {                                                           \
        relive_status outcome = (call);                            \
        if (!JUDGE(outcome, outcome ? relive_kit_error(kit) : "")) \
            return false;                                          \
    } while (0)

static bool expectations(void)
{
    Faults__Added first = tally_event(1, "given"), second = tally_event(2, "post");
    relive_raw post = relive_json("post", "{}"), credit = relive_json("credit", "{}");
    relive_raw refuse = relive_json("refuse", "{}");
    relive_ref probe;
    KIT(relive_kit_given(kit, "tally/0", RELIVE_LIST(&first.base)));
    KIT(relive_kit_when(kit, "tally/0", &post.base, NULL));
    KIT(relive_kit_then_status(kit, RELIVE_OK, NULL));
    KIT(relive_kit_then_events(kit, "tally/0", RELIVE_LIST(&second.base)));
    relive_raw state = relive_message_raw(relive_kit_answer(kit)->reply);
    KIT(relive_kit_then_reply(kit, &state.base));
    KIT(relive_kit_then_state(kit, "tally/0", &state.base));
    KIT(relive_kit_check_replay(kit, NULL));
    KIT(relive_kit_when(kit, "tally/0", &refuse.base, NULL));
    KIT(relive_kit_then_rejected(kit, "says no"));
    KIT(relive_kit_probe(kit, "probe", &probe));
    KIT(relive_kit_when(kit, "/user/probe", &credit.base, NULL));
    KIT(relive_kit_then_received(kit, "probe", RELIVE_LIST(&credit.base)));
    /* An expectation that is not met must not pass for want of memory. */
    CHECK(relive_kit_then_received(kit, "probe", RELIVE_LIST(&post.base)) != RELIVE_OK);
    CHECK(relive_kit_then_events(kit, "tally/0", RELIVE_LIST(&first.base)) != RELIVE_OK);
    CHECK(relive_kit_error(kit)[0]);
    return false;
}

static bool actions(void)
{
    const relive_options options = tally_options();
    relive_raw timer = relive_json("timer", "{}"), tick = relive_json("tick", "{}");
    relive_raw effect = relive_json("effect", "{}"), work = relive_json("work", "{}");
    KIT(relive_kit_when(kit, "tally/0", &timer.base, NULL));
    KIT(relive_kit_then_timer(kit, "tally/0", "soon", &tick.base, 5));
    KIT(relive_kit_advance(kit, 5));
    KIT(relive_kit_jump(kit, 1000));
    CHECK(relive_kit_now(kit) > 0 && relive_kit_system(kit));
    KIT(relive_kit_when(kit, "tally/0", &effect.base, NULL));
    KIT(relive_kit_then_effect(kit, "tally/0", &work.base));
    KIT(relive_kit_complete_effect(kit, "tally/0", &work.base, &tick.base));
    KIT(relive_kit_restart(kit, 10));
    KIT(relive_kit_when(kit, "tally/0", &effect.base, NULL));
    KIT(relive_kit_fail_effect(kit, "tally/0", &work.base, "no"));
    KIT(relive_kit_fail_commit(kit, true));
    KIT(relive_kit_send(kit, "tally/0", &timer.base, NULL));
    KIT(relive_kit_run(kit));
    KIT(relive_kit_upgrade(kit, &options));
    KIT(relive_kit_send(kit, "tally/0", &timer.base, NULL));
    (void)relive_kit_step(kit);
    KIT(relive_kit_crash(kit, 10));
    return true;
}

/* `script` is false if any of its calls failed. */
static bool with_kit(bool (*script)(void))
{
    const relive_options options = tally_options();
    const relive_kit_options kit_options = {RELIVE_KIT_OPTIONS_INIT, .max_steps = 2000,
                                            .probe_kinds = (const char *[]){"other", NULL}};
    DO(relive_kit_open(&options, &kit_options, &kit, &last_error));
    bool has_passed = script();
    relive_status status = relive_kit_close(kit, &last_error);
    CHECK(has_passed ? status == RELIVE_OK || inject_victim() : status != RELIVE_OK);
    return true;
}

static bool run_expectations(void)
{
    return with_kit(expectations);
}

static bool run_actions(void)
{
    return with_kit(actions);
}

const struct workload kit_workloads[] = {
    {"kit", "kit_expectations", .run = run_expectations},
    {"kit", "kit_actions", .run = run_actions},
    {0},
};
