/* Handlers that block their worker, and workers that doze, on real threads. */
#include "base/host.h"
#include "tests/support/support.h"

#include <relive/relive.h>
#include <string.h>

enum {
    PATIENCE_MS = 60000
};

struct stage {
    relive_system *system;
    relive_ref blocker;
    relive_ref helper;
    struct latch released;
    atomic_int reports;
    relive_turn *blocked_turn;
    relive_status borrowed; /* what a call on that turn gave the helper */
};

static relive_status block(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    struct stage *stage = relive_host(turn);
    const struct host host = rl_system_host();
    const relive_raw call = relive_message_raw(message);
    if (relive_message_is(message, "with help")) {
        stage->blocked_turn = turn;
        relive_turn_tell(turn, relive_to(stage->helper), &call.base, NULL);
    }
    if (!rl_wait(&host, &stage->released, rl_deadline_in(&host, PATIENCE_MS)))
        return relive_reject(turn, "nobody released it");
    return RELIVE_OK;
}

static relive_status help(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    struct stage *stage = relive_host(turn);
    if (relive_message_is(message, "with help")) {
        stage->borrowed = relive_fail(stage->blocked_turn, 0, "not its own turn");
        rl_latch_open(&stage->released);
    }
    return RELIVE_OK;
}

static void release_when_named(void *context, const relive_log_entry *entry)
{
    struct stage *stage = context;
    if (entry->level == RELIVE_LOG_WARNING && strcmp(entry->actor, "/user/blocker") == 0 &&
        strstr(entry->text, "/user/blocker is stuck")) {
        atomic_fetch_add(&stage->reports, 1);
        rl_latch_open(&stage->released);
    }
}

static void block_until_released(struct stage *stage, uint32_t stuck_ms, const char *type)
{
    relive_error error;
    const relive_options options = {
        RELIVE_OPTIONS_INIT,       .host = stage,       .workers = 2, .stuck_ms = stuck_ms,
        .log = release_when_named, .log_context = stage};
    const relive_props blocker = {RELIVE_PROPS_INIT, .receive = block},
                       helper = {RELIVE_PROPS_INIT, .receive = help};
    const relive_spawn_options named = {RELIVE_SPAWN_OPTIONS_INIT, .name = "blocker"};
    const relive_send_options patient = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 2 * PATIENCE_MS};
    const relive_raw hello = relive_bytes("hello", "", 0), message = relive_bytes(type, "", 0);
    assert_ok(relive_open(&options, &stage->system, &error));
    assert_ok(relive_spawn(stage->system, &helper, NULL, &stage->helper, &error));
    assert_ok(
        relive_ask(stage->system, relive_to(stage->helper), &hello.base, &patient, NULL, &error));
    assert_ok(relive_spawn(stage->system, &blocker, &named, &stage->blocker, &error));
    assert_ok(relive_ask(stage->system, relive_to(stage->blocker), &message.base, &patient, NULL,
                         &error));
    assert_ok(relive_close(stage->system, &error));
}

static void the_watchdog_names_a_stuck_handler(void **state)
{
    (void)state;
    struct stage stage = {0};
    block_until_released(&stage, 20, "alone");
    assert_true(atomic_load(&stage.reports) > 0);
}

static void an_actor_told_by_a_handler_that_then_blocks_still_runs(void **state)
{
    (void)state;
    for (int i = 0; i < 10; i++) {
        struct stage stage = {0};
        block_until_released(&stage, UINT32_MAX, "with help");
        assert_int_equal(stage.borrowed, RELIVE_MISUSE);
        assert_int_equal(atomic_load(&stage.reports), 0);
    }
}

static relive_status open_latch(relive_turn *turn, void *state, const relive_message *message)
{
    (void)turn;
    (void)state;
    struct latch *latch;
    memcpy(&latch, relive_message_data(message, NULL), sizeof(void *));
    rl_latch_open(latch);
    return RELIVE_OK;
}

/* No answer is taken, so the sends soon count as a stream; but each is the last for a while. The
 * blocker keeps one worker, so that nobody is hurried either. */
static void stream_beside(bool has_blocker, uint32_t workers)
{
    enum {
        SENDS = 600
    };
    struct latch handled[SENDS] = {0};
    struct stage stage = {0};
    relive_error error;
    relive_inbox *inbox;
    const struct host host = rl_system_host();
    const relive_options options = {RELIVE_OPTIONS_INIT, .host = &stage, .workers = workers};
    const relive_props blocker = {RELIVE_PROPS_INIT, .receive = block},
                       opener = {RELIVE_PROPS_INIT, .receive = open_latch};
    const relive_raw alone = relive_bytes("alone", "", 0);
    assert_ok(relive_open(&options, &stage.system, &error));
    assert_ok(relive_inbox_open(stage.system, &inbox, &error));
    assert_ok(relive_spawn(stage.system, &opener, NULL, &stage.helper, &error));
    assert_ok(relive_spawn(stage.system, &blocker, NULL, &stage.blocker, &error));
    if (has_blocker)
        assert_ok(relive_tell(stage.system, relive_to(stage.blocker), &alone.base, NULL, &error));
    for (size_t i = 0; i < SENDS; i++) {
        const void *latch = &handled[i];
        const relive_raw message = relive_bytes("open", &latch, sizeof latch);
        assert_ok(relive_send(inbox, relive_to(stage.helper), &message.base, NULL, i, &error));
        /* The last is left to the shutdown. */
        if (i + 1 < SENDS)
            assert_true(rl_wait(&host, &handled[i], rl_deadline_in(&host, PATIENCE_MS / 2)));
    }
    rl_latch_open(&stage.released);
    assert_ok(relive_close(stage.system, &error));
    for (size_t i = 0; i < SENDS; i++) {
        relive_answer *answer = relive_inbox_take(inbox, 0);
        assert_non_null(answer);
        assert_int_equal(answer->status, RELIVE_OK);
        relive_answer_free(answer);
    }
    relive_inbox_close(inbox);
}

static void the_last_send_of_a_stream_is_handled_without_another_call(void **state)
{
    (void)state;
    stream_beside(false, 1);
    stream_beside(false, 4);
    stream_beside(true, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_watchdog_names_a_stuck_handler),
        cmocka_unit_test(an_actor_told_by_a_handler_that_then_blocks_still_runs),
        cmocka_unit_test(the_last_send_of_a_stream_is_handled_without_another_call),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
