/* The agenda while it changes: read by other threads and another process, and after a kill.
 *
 * Each turn hands a token on, by removing its entry and putting a placed one, and counts itself in
 * one more entry. So whatever is read at once has every token, and tells how recent it is. */
#include "tests/journal/agenda/model.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

enum {
    TOKENS = 20,
    TURNS_A_ROUND = 150,
};

static void pass_token(struct model *model)
{
    relive_error error;
    uint8_t *value;
    _Atomic uint64_t *turns = &model->rig->acknowledged->heads[0];
    struct agenda_scan scan = {AGENDA_BY_DUE, .key.list = 1, .limit = 1};
    assert_ok(rl_agenda_read(model->journal, &scan, &model->page, &error));
    size_t tokens = model->page.count ? 1 : TOKENS;
    if (model->page.count)
        assert_ok(rl_draft_remove(&model->draft, &model->page.entries[0].key, &error));
    struct agenda_put token = {key_of(1, *turns % 7, 0), .is_placed = true, .has_due = true};
    while (tokens--)
        assert_ok(rl_draft_put(&model->draft, &token, &value, NULL, &error));
    struct agenda_put count = {.key.list = 1, .size = 8};
    assert_ok(rl_draft_put(&model->draft, &count, &value, NULL, &error));
    rl_put_u64(value, *turns + 1);
    commit_turn(model, *turns % 2 ? "a" : NULL);
    ++*turns;
}

/* Not with assertions, since threads call it too. */
static bool is_whole_and_recent(struct model *model, struct agenda_page *page)
{
    uint64_t turns = model->rig->acknowledged->heads[0];
    struct agenda_scan scan = {AGENDA_BY_KEY, .key.list = 1, .limit = 100};
    if (rl_agenda_read(model->journal, &scan, page, NULL) != RELIVE_OK ||
        page->count != TOKENS + 1 || rl_get_u64(page->entries[0].value.data) < turns)
        return false;
    scan = (struct agenda_scan){AGENDA_BY_DUE, .key.list = 1, .limit = 100};
    return rl_agenda_read(model->journal, &scan, page, NULL) == RELIVE_OK && page->count == TOKENS;
}

static void pass_tokens(struct model *model, size_t turns)
{
    relive_error error;
    for (size_t i = 1; i <= turns; i++) {
        pass_token(model);
        if (i % 120 == 0)
            assert_ok(relive_journal_compact(model->journal, NULL, &error));
    }
}

static void *keep_reading(void *context)
{
    struct model *model = context;
    struct agenda_page page = rl_agenda_page(rl_system_allocator());
    bool is_right = true;
    while (is_right && !model->rig->acknowledged->finished) {
        is_right = is_whole_and_recent(model, &page);
        sched_yield();
    }
    rl_agenda_page_free(&page);
    return is_right ? model : NULL;
}

static void threads_see_whole_turns_and_all_that_have_returned(void **state)
{
    struct model *model = *state;
    pthread_t threads[2];
    close_journal(model);
    use_real_threads(model->rig);
    open_journal(model, RELIVE_WRITE);
    pass_token(model);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, keep_reading, model), 0);
    pass_tokens(model, (size_t)2 * TURNS_A_ROUND);
    model->rig->acknowledged->finished = true;
    void *results[COUNT_OF(threads)];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_join(threads[i], &results[i]), 0);
    assert_true(results[0] && results[1]);
}

static void own_until_killed(struct rig *rig)
{
    static struct model model;
    model = (struct model){.rig = rig,
                           .page = rl_agenda_page(rl_system_allocator()),
                           .draft = rl_draft(rl_system_allocator())};
    use_real_threads(rig);
    open_journal(&model, RELIVE_WRITE);
    pass_tokens(&model, SIZE_MAX - 1);
}

static void so_does_another_process_also_after_the_owner_is_killed(void **state)
{
    struct model *model = *state;
    _Atomic uint64_t *turns = &model->rig->acknowledged->heads[0];
    pass_token(model);
    for (size_t round = 0; round < 8; round++) {
        uint64_t kill_at = *turns + 1 + random_below(&model->seed, TURNS_A_ROUND);
        close_journal(model);
        pid_t child = start_child(model->rig, own_until_killed);
        open_journal(model, RELIVE_READ);
        for (size_t reads = 1; *turns < kill_at; reads++) {
            assert_true(is_whole_and_recent(model, &model->page));
            if (reads % 64 == 0)
                assert_string_equal(find_problems(model).text, "");
            assert_int_equal(waitpid(child, NULL, WNOHANG), 0);
        }
        assert_int_equal(kill(child, SIGKILL), 0);
        await_child(child);
        assert_true(is_whole_and_recent(model, &model->page));
        open_journal(model, round % 2 ? RELIVE_WRITE : RELIVE_READ);
        assert_true(is_whole_and_recent(model, &model->page));
        assert_string_equal(find_problems(model).text, "");
    }
}

enum {
    CROWD = 600
};

static bool has_one_crowd(struct model *model, struct agenda_page *page)
{
    const enum agenda_order orders[] = {AGENDA_BY_KEY, AGENDA_BY_DUE};
    for (size_t which = 0; which < COUNT_OF(orders); which++) {
        struct agenda_scan scan = {orders[which], .key.list = 1, .limit = (size_t)2 * CROWD};
        if (rl_agenda_read(model->journal, &scan, page, NULL) != RELIVE_OK || page->count != CROWD)
            return false;
        for (size_t i = 1; i < CROWD; i++)
            if (page->entries[i].key.major != page->entries[0].key.major)
                return false;
    }
    return true;
}

static void *watch_crowds(void *context)
{
    struct model *model = context;
    struct agenda_page page = rl_agenda_page(rl_system_allocator());
    while (!model->rig->acknowledged->rounds || has_one_crowd(model, &page))
        sched_yield();
    abort();
}

/* Each turn replaces a crowd of placed entries, more than a budget lets one transaction take.
 * Every third is too large for the ring. */
static void replace_crowds(struct rig *rig)
{
    relive_error error;
    static struct model model;
    model = (struct model){.rig = rig,
                           .page = rl_agenda_page(rl_system_allocator()),
                           .draft = rl_draft(rl_system_allocator())};
    use_real_threads(rig);
    open_journal(&model, RELIVE_CREATE);
    pthread_t watcher;
    assert_int_equal(pthread_create(&watcher, NULL, watch_crowds, &model), 0);
    for (;;) {
        uint8_t *value;
        struct agenda_scan scan = {AGENDA_BY_KEY, .key.list = 1, .limit = (size_t)2 * CROWD};
        assert_ok(rl_agenda_read(model.journal, &scan, &model.page, &error));
        assert_int_equal(model.page.count, rig->acknowledged->rounds ? CROWD : 0);
        for (size_t i = 0; i < model.page.count; i++)
            assert_ok(rl_draft_remove(&model.draft, &model.page.entries[i].key, &error));
        for (uint64_t i = 0; i < CROWD; i++) {
            struct agenda_put put = {key_of(1, i, 0), .is_placed = true, .has_due = true};
            put.size = rig->acknowledged->rounds % 3 ? 0 : 60;
            assert_ok(rl_draft_put(&model.draft, &put, &value, NULL, &error));
            memset(value, 1, put.size);
        }
        if (try_turn(&model, NULL) == RELIVE_OK) {
            rig->acknowledged->rounds++;
            continue;
        }
        /* A reader that is descheduled in a transaction keeps freed pages from being used again. */
        assert_contains(model.refusal, "max_bytes");
        rl_wait(&rig->host, &(struct latch){0}, rl_deadline_in(&rig->host, 1));
    }
}

static void a_move_of_several_transactions_is_never_seen_half_done(void **state)
{
    struct model *model = *state;
    atomic_uint *rounds = &model->rig->acknowledged->rounds;
    close_journal(model);
    start_over(model->rig);
    model->rig->settings = (struct lmdb_settings){.ring_bytes = 96 << 10, .max_bytes = 4 << 20};
    for (size_t kills = 0; kills < 4; kills++) {
        unsigned first = *rounds;
        close_journal(model);
        pid_t child = start_child(model->rig, replace_crowds);
        while (*rounds == first)
            assert_int_equal(waitpid(child, NULL, WNOHANG) | sched_yield(), 0);
        open_journal(model, RELIVE_READ);
        while (*rounds < first + 5) {
            assert_true(has_one_crowd(model, &model->page));
            assert_int_equal(waitpid(child, NULL, WNOHANG), 0);
        }
        assert_int_equal(kill(child, SIGKILL), 0);
        await_child(child);
        assert_true(has_one_crowd(model, &model->page));
        assert_string_equal(find_problems(model).text, "");
        open_journal(model, RELIVE_WRITE);
        assert_true(has_one_crowd(model, &model->page));
        assert_string_equal(find_problems(model).text, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_on_both(threads_see_whole_turns_and_all_that_have_returned),
        lmdb_test(so_does_another_process_also_after_the_owner_is_killed),
        lmdb_test(a_move_of_several_transactions_is_never_seen_half_done),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
