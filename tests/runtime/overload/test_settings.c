/* Settings that make no sense are refused by name, at the spawn or the opening. */
#include "runtime/system.h"
#include "tests/runtime/core/probe.h"

#define POLICY(...) .policy = {RELIVE_MAILBOX_POLICY_INIT, __VA_ARGS__}

static const struct nonsense {
    const char *named;
    relive_mailbox_policy policy;
    uint32_t capacity;
    uint32_t batch_size;
    bool is_bulk;
    const char *dispatcher;
} nonsense[] = {
    {"`when_full`", POLICY(.when_full = (relive_when_full)5)},
    {"`redirect_to`", POLICY(.when_full = RELIVE_REDIRECT)},
    {"`redirect_to`", POLICY(.redirect_to = {1})},
    {"`redirect_path`", POLICY(.when_full = RELIVE_HOLD, .redirect_path = "/user/x")},
    {"`redirect_path`",
     POLICY(.when_full = RELIVE_REDIRECT, .redirect_to = {1}, .redirect_path = "/user/x")},
    {"`redirect_path`", POLICY(.when_full = RELIVE_REDIRECT, .redirect_path = "x")},
    {"`redirect_path`", POLICY(.when_full = RELIVE_REDIRECT, .redirect_path = "/spare")},
    {"`redirect_path`", POLICY(.when_full = RELIVE_REDIRECT, .redirect_path = "/user/")},
    {"`hold_timeout_ms`", POLICY(.hold_timeout_ms = 5)},
    {"`target_wait_ms`", POLICY(.time_to_live_ms = 5, .target_wait_ms = 6)},
    {"relive_mailbox_policy: its size", .policy = {.when_full = RELIVE_HOLD}},
    {"`batch_size`", POLICY(.max_bytes = 0), .batch_size = 2},
    {"`batch_size`", POLICY(.max_bytes = 0), .batch_size = RELIVE_MAX_BATCH + 1, .is_bulk = true},
    {"`mailbox_capacity`", POLICY(.max_bytes = 0), .capacity = 2, .batch_size = 3, .is_bulk = true},
    {"`dispatcher` is 'absent'", POLICY(.max_bytes = 0), .dispatcher = "absent"},
};

static relive_status receive_bulk(void *state, const relive_item *items, size_t count)
{
    (void)state;
    return relive_unhandled(items[count - 1].turn);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    (void)command;
    return relive_unhandled(turn);
}

static relive_status decide_bulk(const void *state, const relive_item *items, size_t count)
{
    return decide(items[count - 1].turn, state, NULL);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)state;
    (void)event;
    return relive_edit_fail(edit, "no event is expected");
}

static const char *const events[] = {"none", NULL};
static const relive_kind sound_kind = {RELIVE_KIND_INIT,     .name = "odd",    .state_size = 1,
                                       .raw_events = events, .decide = decide, .apply = apply};

static void expect_no_spawn(struct rig *rig, const relive_props *props, const char *named)
{
    relive_error error;
    assert_status(relive_spawn(rig->system, props, NULL, NULL, &error), RELIVE_INVALID, &error);
    assert_contains(error.message, named);
}

static void expect_no_open(struct rig *rig, const relive_kind *kind, const char *named)
{
    relive_error error;
    struct backend *backend;
    const relive_kind *kinds[] = {kind, NULL};
    if (!rig->store)
        assert_non_null(rig->store = rl_memory_store_create(&rig->manual.host));
    assert_ok(rl_memory_open(rig->store, RELIVE_CREATE, &backend, &error));
    rig->options.kinds = kinds;
    assert_status(
        rl_system_open_on(&rig->manual.host, backend, &rig->options, &rig->system, &error),
        RELIVE_INVALID, &error);
    rig->options.kinds = NULL;
    assert_contains(error.message, named);
    if (kind)
        assert_contains(error.message, "the kind 'odd'");
}

static void props_are_refused_at_the_spawn(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, NULL);
    for (const struct nonsense *each = nonsense; each < nonsense + COUNT_OF(nonsense); each++) {
        const relive_props props = {RELIVE_PROPS_INIT,
                                    .receive = each->is_bulk ? NULL : probe_receive,
                                    .receive_bulk = each->is_bulk ? receive_bulk : NULL,
                                    .mailbox_policy = &each->policy,
                                    .mailbox_capacity = each->capacity,
                                    .batch_size = each->batch_size,
                                    .dispatcher = each->dispatcher};
        expect_no_spawn(rig, &props, each->named);
    }
    expect_no_spawn(
        rig,
        &(relive_props){RELIVE_PROPS_INIT, .receive = probe_receive, .receive_bulk = receive_bulk},
        "`receive_bulk`");
    expect_no_spawn(rig, &(relive_props){RELIVE_PROPS_INIT, .receive = probe_receive, .stage = ""},
                    "`stage`");
    expect_no_spawn(
        rig, &(relive_props){RELIVE_PROPS_INIT, .kind = &sound_kind, .dispatcher = "default"},
        "belong on the kind");
    assert_int_equal(rig_counts(rig).actors, 1);
}

static void kinds_are_refused_at_the_opening(void **state)
{
    relive_kind kind = sound_kind;
    kind.decide_bulk = decide_bulk;
    expect_no_open(*state, &kind, "`decide_bulk`");
    kind = sound_kind;
    kind.mailbox_policy = &(relive_mailbox_policy){
        RELIVE_MAILBOX_POLICY_INIT, .when_full = RELIVE_REDIRECT, .redirect_to = {1}};
    expect_no_open(*state, &kind, "`redirect_to`");
    for (const struct nonsense *each = nonsense; each < nonsense + COUNT_OF(nonsense); each++) {
        kind.decide = each->is_bulk ? NULL : decide;
        kind.decide_bulk = each->is_bulk ? decide_bulk : NULL;
        kind.mailbox_policy = &each->policy;
        kind.mailbox_capacity = each->capacity;
        kind.batch_size = each->batch_size;
        kind.dispatcher = each->dispatcher;
        expect_no_open(*state, &kind, each->named);
    }
}

static const relive_dispatcher pool = {RELIVE_DISPATCHER_INIT, .name = "pool", .threads = 2};

static void dispatchers_are_refused_at_the_opening(void **state)
{
    static const struct {
        const char *named;
        relive_dispatcher settings;
    } cases[] = {
        {"a dispatcher's name", {RELIVE_DISPATCHER_INIT}},
        {"a dispatcher's name", {RELIVE_DISPATCHER_INIT, .name = ""}},
        {"named 'default'", {RELIVE_DISPATCHER_INIT, .name = "default"}},
        {"named 'pool'", {RELIVE_DISPATCHER_INIT, .name = "pool"}},
        {"`threads`", {RELIVE_DISPATCHER_INIT, .name = "x", .threads = 1000000}},
        {"`has_cpu`", {RELIVE_DISPATCHER_INIT, .name = "x", .cpu = 1}},
        {"relive_dispatcher: its size", {.name = "x"}},
    };
    struct rig *rig = *state;
    const relive_dispatcher *dispatchers[] = {&pool, NULL, NULL};
    rig->options.dispatchers = dispatchers;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        dispatchers[1] = &cases[i].settings;
        expect_no_open(rig, NULL, cases[i].named);
    }
    rig->options.dispatchers = NULL;
}

static void dispatchers_that_find_no_memory_leave_nothing(void **state)
{
    struct rig *rig = *state;
    const relive_dispatcher own = {RELIVE_DISPATCHER_INIT, .name = "own", .threads = 2,
                                   .thread_per_actor = true};
    const relive_dispatcher *dispatchers[] = {&pool, &own, NULL};
    const relive_props props = {RELIVE_PROPS_INIT, .receive_bulk = receive_bulk,
                                .dispatcher = "own"};
    rig->options.dispatchers = dispatchers;
    for (long allocation = 1; !rig->system; allocation++) {
        assert_int_equal(atomic_load(&rig->memory.live), 0);
        atomic_store(&rig->memory.countdown, allocation);
        rl_system_open_on(&rig->manual.host, NULL, &rig->options, &rig->system, NULL);
    }
    for (long allocation = 1, spawned = 0; spawned < 2; allocation = allocation % 8 + 1) {
        atomic_store(&rig->memory.countdown, allocation);
        relive_status status = relive_spawn(rig->system, &props, NULL, NULL, NULL);
        assert_true(status == RELIVE_OK || status == RELIVE_NO_MEMORY);
        spawned += status == RELIVE_OK;
        allocation = status == RELIVE_OK ? 0 : allocation;
    }
    atomic_store(&rig->memory.countdown, 0);
    assert_int_equal(relive_spawn(rig->system, &props, NULL, NULL, NULL), RELIVE_OVERLOADED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(props_are_refused_at_the_spawn),
        RIG_TEST(kinds_are_refused_at_the_opening),
        RIG_TEST(dispatchers_are_refused_at_the_opening),
        RIG_TEST(dispatchers_that_find_no_memory_leave_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
