/* A host that has a limit on file size, and leaves SIGXFSZ to end it, as it does by default. */
#include "tests/support/support.h"

#include <relive/backup.h>
#include <relive/erase.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>

enum {
    RING_BYTES = 64 << 10,
    EVENT_BYTES = 20 << 10,
    EVENTS = 12,
    STEP_BYTES = 4 << 10, /* the limit grows by this and a half, from one round to the next */
};

static const relive_journal_options options = {RELIVE_JOURNAL_OPTIONS_INIT,
                                               .ring_bytes = RING_BYTES};

static void limit_file_size(rlim_t bytes)
{
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static relive_status append(relive_journal *journal, const char *actor)
{
    uint64_t noise[EVENT_BYTES / sizeof(uint64_t)];
    static uint64_t state = 1;
    for (size_t i = 0; i < COUNT_OF(noise); i++)
        noise[i] = state = state * 6364136223846793005U + 1442695040888963407U;
    relive_raw payload = relive_bytes("noise", noise, sizeof noise);
    relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &payload.base};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = actor, .expected_seq = RELIVE_ANY_SEQ,
                          .events = &event, .event_count = 1};
    return relive_journal_append(journal, &turn, 1, NULL);
}

/* Every call that writes, most of them on this thread. Gives whether all succeeded. */
static bool work(const char *store, const char *copy, uint64_t *acknowledged)
{
    relive_journal *journal;
    if (relive_journal_open(store, RELIVE_CREATE, &options, &journal, NULL) != RELIVE_OK)
        return false;
    int failures = append(journal, "gone") != RELIVE_OK;
    for (int i = 0; i < EVENTS; i++)
        *acknowledged += append(journal, "kept") == RELIVE_OK;
    relive_erase_options erase = {RELIVE_ERASE_OPTIONS_INIT,
                                  .actors = (const char *[]){"gone", NULL}};
    failures += relive_backup(journal, copy, NULL, NULL) != RELIVE_OK;
    failures += relive_journal_compact(journal, NULL, NULL) != RELIVE_OK;
    failures += relive_erase(journal, &erase, NULL, NULL) != RELIVE_OK;
    failures += relive_journal_rebuild(journal, NULL) != RELIVE_OK;
    failures += relive_journal_close(journal, NULL) != RELIVE_OK;
    return !failures && *acknowledged == EVENTS;
}

static void assert_signal_is_untouched(void)
{
    struct sigaction action;
    sigset_t blocked;
    assert_int_equal(sigaction(SIGXFSZ, NULL, &action), 0);
    assert_true(action.sa_handler == SIG_DFL);
    assert_int_equal(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    assert_false(sigismember(&blocked, SIGXFSZ));
}

static void the_host_lives_and_loses_nothing_at_any_limit(void **state)
{
    (void)state;
    signal(SIGXFSZ, SIG_DFL);
    unsigned rounds = 0;
    rlim_t limit = 0;
    for (bool has_fitted = false; !has_fitted; rounds++) {
        assert_in_range(rounds, 0, 25);
        struct scratch scratch;
        scratch_create(&scratch);
        char copy[sizeof scratch.store], *store = scratch.store;
        snprintf(copy, sizeof copy, "%s/copy", scratch.folder);
        uint64_t acknowledged = 0;
        limit_file_size(limit);
        limit += limit / 2 + STEP_BYTES;
        has_fitted = work(store, copy, &acknowledged);
        limit_file_size(RLIM_INFINITY);
        assert_signal_is_untouched();

        relive_journal *journal;
        relive_head head;
        assert_int_equal(relive_journal_open(store, RELIVE_CREATE, &options, &journal, NULL),
                         RELIVE_OK);
        assert_int_equal(append(journal, "kept"), RELIVE_OK);
        assert_int_equal(relive_journal_head(journal, "kept", &head, NULL), RELIVE_OK);
        assert_in_range(head.seq, acknowledged + 1, EVENTS + 1);
        assert_int_equal(relive_journal_close(journal, NULL), RELIVE_OK);
        scratch_remove(&scratch);
    }
    assert_true(limit > (rlim_t)EVENTS * EVENT_BYTES);
    printf("# summary: %u limits on file size\n", rounds);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_host_lives_and_loses_nothing_at_any_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
