/* Whichever allocation fails around a full mailbox, no answer is lost and no sender stays held. */
#include "tests/runtime/overload/jam.h"

/* False once the workload is over before the failure is due. */
static bool overflow_with_failure(enum flavour flavour, relive_when_full when_full, long allocation)
{
    static const char *const workload[] = {"add; reply x", "forward c", "defer",
                                           "fulfil y",     "reject",    "add; tell b z"};
    const relive_raw last = script("add");
    play_init(flavour, (uint64_t)allocation);
    limit("a", 3, when_full);
    limit("b", 8, RELIVE_HOLD);
    role("a")->batch_size = 3;
    role("a")->policy.target_wait_ms = 100;
    role("a")->policy.redirect_path = when_full == RELIVE_REDIRECT ? "/user/c" : NULL;
    begin_jammable("a", "b c d");
    jam("a");
    stop("c", when_full == RELIVE_REDIRECT ? RELIVE_STOP_AFTER_MAIL : RELIVE_STOP_NOW);

    atomic_store(&play.rig.memory.countdown, allocation);
    size_t unanswered = 0;
    for (size_t i = 0; i < 2 * COUNT_OF(workload); i++) {
        unanswered += offer("a", workload[i % COUNT_OF(workload)], NULL) == RELIVE_OK;
        unanswered += offer("b", "tell a add; ask a {reply x} 1", NULL) == RELIVE_OK;
        advance(JAM_MS / 8);
    }
    relive_tell(play.rig.system, address_of("a"), &last.base, NULL, NULL);
    return play_free_after_fault(unanswered);
}

static void no_policy_loses_an_answer(void **state)
{
    (void)state;
    for (relive_when_full way = RELIVE_REFUSE; way <= RELIVE_REDIRECT; way++) {
        long plain = 1, woken = 1;
        while (overflow_with_failure(PLAIN, way, plain))
            plain++;
        while (overflow_with_failure(WOKEN, way, woken))
            woken++;
        assert_true(plain > 50 && woken > plain);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(no_policy_loses_an_answer, name_failed_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
