/* Rows and their source's progress are stored together, whatever fails. */
#include "base/manual_host.h"
#include "journal/journal.h"
#include "journal/memory.h"
#include "journal/writer.h"
#include "recovery/import/cargo.h"
#include "recovery/owned_kinds.h"
#include "tests/support/support.h"

#include <stdio.h>

struct dock {
    struct manual_host manual;
    struct faulty_allocator faulty;
    struct memory_store *store;
    relive_journal *journal;
    struct agenda_key key;
};

static void open_journal(struct dock *dock)
{
    relive_error error;
    struct backend *backend;
    assert_ok(rl_memory_open(dock->store, RELIVE_WRITE, &backend, &error));
    assert_ok(
        rl_journal_adopt(&dock->manual.host, backend, RELIVE_WRITE, NULL, &dock->journal, &error));
}

static void open_dock(struct dock *dock)
{
    rl_manual_host_init(&dock->manual, 1);
    faulty_allocator_init(&dock->faulty);
    dock->manual.host.allocator = &dock->faulty.allocator;
    dock->store = rl_memory_store_create(&dock->manual.host);
    assert_non_null(dock->store);
    dock->key = rl_progress_key("item", "rows.csv");
    open_journal(dock);
}

static void reopen(struct dock *dock)
{
    relive_journal_close(dock->journal, NULL);
    open_journal(dock);
}

static void close_dock(struct dock *dock)
{
    relive_journal_close(dock->journal, NULL);
    rl_memory_store_free(dock->store);
    assert_int_equal(atomic_load(&dock->faulty.live), 0);
}

/* Adds rows, each with an id, until the source has `total`. */
static relive_status carry(struct dock *dock, struct progress progress, uint64_t total,
                           uint64_t *stored)
{
    struct cargo *cargo = NULL;
    relive_status status = rl_cargo_open(&dock->manual.host, dock->journal, stored, &cargo, NULL);
    if (status == RELIVE_OK)
        rl_cargo_begin(cargo, &dock->key, &progress);
    while (status == RELIVE_OK && progress.rows < total) {
        char id[32];
        snprintf(id, sizeof id, "%zu", (size_t)progress.rows);
        const struct cargo_row row = {
            .actor = rl_slice_of(progress.rows % 2 ? "item/odd" : "item/even"),
            .event = {.type = rl_slice_of("row"), .encoding = RELIVE_JSON, .data = "{}", .size = 2},
            .id = rl_slice_of(id)};
        bool is_repeat;
        rl_progress_add(&progress, row.id);
        status = rl_cargo_add(cargo, &row, &progress, &is_repeat, NULL);
        assert_false(is_repeat);
    }
    if (status == RELIVE_OK)
        status = rl_cargo_flush(cargo, NULL);
    rl_cargo_close(cargo);
    return status;
}

/* After reopening, the progress must count just the events that are there. */
static struct progress checked_progress(struct dock *dock)
{
    relive_error error;
    struct progress progress;
    uint64_t beyond;
    relive_head even, odd;
    reopen(dock);
    assert_ok(rl_progress_get(dock->journal, &dock->key, &progress, &beyond, &error));
    assert_ok(relive_journal_head(dock->journal, "item/even", &even, &error));
    assert_ok(relive_journal_head(dock->journal, "item/odd", &odd, &error));
    assert_int_equal(even.seq + odd.seq, progress.rows);
    assert_int_equal(beyond, 0);
    return progress;
}

static void finish(struct dock *dock, struct progress progress, uint64_t total)
{
    uint64_t stored = 0;
    assert_int_equal(carry(dock, progress, total, &stored), RELIVE_OK);
    assert_int_equal(stored, total - progress.rows);
    assert_int_equal(checked_progress(dock).rows, total);
    close_dock(dock);
}

static void a_failed_commit_keeps_rows_and_progress_together(void **state)
{
    (void)state;
    for (enum commit_fault fault = COMMIT_REFUSED; fault <= COMMIT_UNKNOWN_KEPT; fault++) {
        struct dock dock;
        uint64_t stored = 0;
        open_dock(&dock);
        rl_memory_store_fail_commit(dock.store, fault, 0);
        assert_int_equal(carry(&dock, (struct progress){0}, 50, &stored),
                         fault == COMMIT_REFUSED ? RELIVE_NOT_STORED : RELIVE_UNKNOWN);
        assert_int_equal(stored, 0);
        struct progress progress = checked_progress(&dock);
        assert_int_equal(progress.rows, fault == COMMIT_UNKNOWN_KEPT ? 50 : 0);
        finish(&dock, progress, 60);
    }
}

static void running_out_of_memory_keeps_them_together_and_leaks_nothing(void **state)
{
    (void)state;
    for (long nth = 1, left = 0; left <= 0; nth++) {
        struct dock dock;
        uint64_t stored = 0;
        open_dock(&dock);
        atomic_store(&dock.faulty.countdown, nth);
        relive_status status = carry(&dock, (struct progress){0}, 3, &stored);
        left = atomic_exchange(&dock.faulty.countdown, 0);
        struct progress progress = checked_progress(&dock);
        if (status != RELIVE_UNKNOWN)
            assert_int_equal(progress.rows, stored);
        finish(&dock, progress, 4);
    }
}

static void kinds_are_written_only_when_one_is_new(void **state)
{
    (void)state;
    const relive_kind cart = {.name = "cart"}, till = {.name = "till"};
    const relive_kind *const lists[][3] = {{&cart}, {&cart}, {&cart, &till}, {&till}};
    const uint64_t commits[] = {1, 0, 1, 0};
    relive_error error;
    struct dock dock;
    open_dock(&dock);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        uint64_t before = rl_memory_store_commits(dock.store);
        assert_ok(rl_kinds_record(dock.journal, lists[i], &error));
        assert_int_equal(rl_memory_store_commits(dock.store) - before, commits[i]);
        reopen(&dock);
    }
    bool is_owned;
    assert_ok(rl_kind_is_owned(dock.journal, "cart", &is_owned, &error));
    assert_true(is_owned);
    close_dock(&dock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_commit_keeps_rows_and_progress_together),
        cmocka_unit_test(running_out_of_memory_keeps_them_together_and_leaks_nothing),
        cmocka_unit_test(kinds_are_written_only_when_one_is_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
