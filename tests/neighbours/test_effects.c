/* Effects that are large for the store's budget: stored, or refused at once. */
#include "base/manual_host.h"
#include "runtime/system.h"
#include "tests/support/support.h"

#include <relive/relive.h>
#include <stdio.h>
#include <string.h>

enum {
    BUDGET = 2 << 20,
    LIMIT = BUDGET / 16,
};

static uint8_t noise[BUDGET];
static char offered[RELIVE_EFFECT_KEY_BYTES];
static size_t result_bytes;

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    size_t size;
    const void *data = relive_message_data(command, &size);
    if (relive_turn_effect(turn)) {
        result_bytes = size;
        return RELIVE_OK;
    }
    relive_raw request = relive_bytes("fetch", data, size);
    return relive_request_effect(turn, &request.base, NULL);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)state;
    (void)event;
    return relive_edit_fail(edit, "it has no events");
}

static void perform(void *host, relive_system *system, const relive_effect *effect)
{
    (void)host;
    (void)system;
    memcpy(offered, effect->key, sizeof offered);
}

static relive_status request(relive_system *system, size_t bytes, relive_error *error)
{
    relive_raw command = relive_bytes("fetch", noise, bytes);
    return relive_ask(system, relive_to_name("client/1"), &command.base, NULL, NULL, error);
}

static relive_status complete(relive_system *system, size_t bytes, relive_error *error)
{
    relive_raw result = relive_bytes("page", noise, bytes);
    return relive_effect_complete(system, offered, &result.base, error);
}

static void the_largest_is_delivered_and_a_larger_one_is_refused_by_name(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (size_t i = 0; i <= LIMIT; i++)
        noise[i] = (uint8_t)random_below(&seed, 256);
    struct scratch scratch;
    struct manual_host manual;
    scratch_create(&scratch);
    rl_manual_host_init(&manual, seed);
    const char *const events[] = {"none", NULL};
    const relive_kind client = {RELIVE_KIND_INIT,     .name = "client", .state_size = 1,
                                .raw_events = events, .decide = decide, .apply = apply};
    const relive_kind *const kinds[] = {&client, NULL};
    const relive_journal_options journal = {RELIVE_JOURNAL_OPTIONS_INIT, .max_bytes = BUDGET};
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = scratch.store, .kinds = kinds,
                                    .journal = &journal, .perform = perform};
    relive_system *system;
    relive_error error;
    assert_ok(rl_system_open_on(&manual.host, NULL, &options, &system, &error));

    assert_status(request(system, LIMIT + 1, &error), RELIVE_FAILED, &error);
    assert_contains(error.message, "raise max_bytes");
    assert_ok(request(system, LIMIT, &error));
    rl_manual_host_advance(&manual, 1000);
    assert_status(complete(system, BUDGET, &error), RELIVE_INVALID, &error);
    assert_status(complete(system, LIMIT + 1, &error), RELIVE_INVALID, &error);
    assert_contains(error.message, "raise max_bytes");
    assert_ok(complete(system, LIMIT, &error));
    rl_manual_host_advance(&manual, 60000);
    assert_int_equal(result_bytes, LIMIT);
    assert_ok(relive_close(system, &error));
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_largest_is_delivered_and_a_larger_one_is_refused_by_name),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    printf("# summary: a result of %zu bytes under a budget of %d\n", result_bytes, BUDGET);
    return failures;
}
