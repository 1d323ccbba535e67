/* Reclaiming on real threads, beside readers in the owner's process and in another. */
#include "tests/journal/budget/lodging.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

enum {
    OLD_ACTORS = 40,
    AT_ONCE = 8,
};

#define BUDGET (4 * MEGABYTE)

/* `heads[0]` is the number that all the old actors have reached. */
static void *read_until_finished(void *context)
{
    struct lodging *lodging = context;
    struct acknowledged *shared = lodging->rig->acknowledged;
    relive_error error;
    do {
        relive_cursor *cursor;
        for (size_t actor = 0; actor < OLD_ACTORS; actor++) {
            uint64_t least = shared->heads[0];
            assert_ok(
                relive_journal_read(lodging->journal, name_of(actor).text, NULL, &cursor, &error));
            assert_true(drain_feed(cursor) >= least);
        }
        uint64_t least = OLD_ACTORS * shared->heads[0];
        assert_ok(relive_journal_feed(lodging->journal, NULL, &cursor, &error));
        assert_true(drain_feed(cursor) >= least);
        assert_verifies(lodging);
        shared->rounds++;
    } while (!shared->finished);
    return NULL;
}

static void follow(struct rig *rig)
{
    (void)rig;
    raise(SIGSTOP);
    open_lodging(the_lodging, RELIVE_READ);
    read_until_finished(the_lodging);
}

/* A follower that loses its processor inside a transaction can make the store full for a moment. */
static void lodge_patiently(struct lodging *lodging, size_t first, size_t count, uint64_t seq)
{
    relive_error error;
    if (try_lodge(lodging, first, count, seq, &error) == RELIVE_OK)
        return;
    for (size_t actor = first; actor < first + count; actor++) {
        relive_status status;
        while ((status = try_lodge(lodging, actor, 1, seq, &error)) == RELIVE_NOT_STORED)
            sched_yield();
        assert_true(status == RELIVE_OK || status == RELIVE_CONFLICT);
    }
}

static void evict_patiently(struct lodging *lodging, size_t first, size_t count)
{
    for (size_t actor = first; actor < first + count; actor++)
        while (relive_journal_delete(lodging->journal, name_of(actor).text, 1, NULL) != RELIVE_OK)
            sched_yield();
}

static void readers_carry_on_while_five_budgets_pass_through(void **state)
{
    struct lodging *lodging = *state;
    struct acknowledged *shared = lodging->rig->acknowledged;
    use_real_threads(lodging->rig);
    pid_t follower = start_child(lodging->rig, follow);
    assert_int_equal(waitpid(follower, NULL, WUNTRACED), follower);
    lodging->options.max_bytes = BUDGET;
    open_lodging(lodging, RELIVE_CREATE);
    kill(follower, SIGCONT);
    pthread_t reader;
    assert_int_equal(pthread_create(&reader, NULL, read_until_finished, lodging), 0);

    size_t next = OLD_ACTORS;
    for (uint64_t written = 0, round = 0; written < 5 * BUDGET; round++, next += AT_ONCE) {
        if (round % 40 == 0) {
            lodging->event_bytes = 200;
            lodge_patiently(lodging, 0, OLD_ACTORS, shared->heads[0] + 1);
            shared->heads[0]++;
        }
        lodging->event_bytes = 3000 + round * 997 % 12000;
        lodge_patiently(lodging, next, AT_ONCE, 1);
        evict_patiently(lodging, next, AT_ONCE);
        written += AT_ONCE * lodging->event_bytes;
        assert_true(bytes_on_disk(lodging->rig->scratch.store) <= BUDGET);
    }
    shared->finished = true;
    pthread_join(reader, NULL);
    await_child(follower);
    assert_true(shared->rounds > 2);
    assert_sound(lodging, OLD_ACTORS * shared->heads[0], next);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lodging_test(readers_carry_on_while_five_budgets_pass_through),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
