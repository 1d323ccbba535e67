/* Reclaiming in place: what goes, what stays, and that nothing else notices. */
#include "journal/agenda.h"
#include "journal/lmdb/layout.h"
#include "journal/lmdb/store.h"
#include "journal/writer.h"
#include "tests/journal/budget/lodging.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

enum {
    ACTORS = 120,
    ROUNDS = 6,
    KEPT_ACTORS = 20,
};

/* All but the first actors lose every event, or all but their last. Nothing is reclaimed yet. */
static void write_and_delete(struct lodging *lodging)
{
    lodging->options.max_bytes = 8 * MEGABYTE;
    lodging->options.index_run_entries = 300;
    lodging->event_bytes = 2500;
    lodging->rig->manual.paused = RECLAIMER;
    open_lodging(lodging, RELIVE_CREATE);
    for (uint64_t seq = 1; seq <= ROUNDS; seq++)
        lodge(lodging, 0, ACTORS, seq);
    evict(lodging, KEPT_ACTORS, ACTORS - KEPT_ACTORS, ROUNDS - 1);
    evict(lodging, 2 * (size_t)KEPT_ACTORS, ACTORS - 2 * KEPT_ACTORS, ROUNDS);
    let_reclaim(lodging);
    lodging->rig->manual.paused = NULL;
}

static void assert_what_is_left(struct lodging *lodging)
{
    assert_sound(lodging, (uint64_t)KEPT_ACTORS * (ROUNDS + 1), ACTORS);
    for (size_t i = 0; i < ACTORS; i++)
        assert_lodger(lodging, i, i < KEPT_ACTORS ? 0 : ROUNDS - (i < 2 * (size_t)KEPT_ACTORS),
                      ROUNDS);
}

static bool is_reclaimed(struct lodging *lodging)
{
    return info_of(lodging).used_bytes < 1200 << 10;
}

static void every_step_of_a_pass_leaves_the_store_whole(void **state)
{
    struct lodging *lodging = *state;
    write_and_delete(lodging);
    uint64_t position = info_of(lodging).position;
    assert_false(is_reclaimed(lodging));
    size_t steps = 0;
    for (; rl_manual_host_step(&lodging->rig->manual); steps++)
        assert_what_is_left(lodging);
    assert_true(steps > 12);
    assert_true(is_reclaimed(lodging));
    assert_int_equal(info_of(lodging).position, position);
    assert_int_equal(count_entries(lodging->rig->scratch.store), 2);
}

static void a_rebuild_or_a_compaction_may_come_in_the_middle_of_a_pass(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    write_and_delete(lodging);
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < 8; i++)
            assert_true(rl_manual_host_step(&lodging->rig->manual));
        assert_false(is_reclaimed(lodging));
        relive_compact_options options = {RELIVE_COMPACT_OPTIONS_INIT, .exceed_budget = true};
        assert_ok(round ? relive_journal_compact(lodging->journal, &options, &error)
                        : relive_journal_rebuild(lodging->journal, &error));
        assert_what_is_left(lodging);
    }
    let_reclaim(lodging);
    assert_what_is_left(lodging);
    assert_true(is_reclaimed(lodging));
}

static void open_cursors_carry_on(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    relive_cursor *feed, *history;
    const relive_event *event;
    write_and_delete(lodging);
    assert_ok(relive_journal_feed(lodging->journal, NULL, &feed, &error));
    assert_ok(relive_journal_read(lodging->journal, name_of(3).text, NULL, &history, &error));
    assert_ok(relive_cursor_next(feed, &event, &error));
    let_reclaim(lodging);
    assert_true(is_reclaimed(lodging));
    assert_int_equal(drain_feed(feed), KEPT_ACTORS * (ROUNDS + 1) - 1);
    assert_int_equal(drain_feed(history), ROUNDS);
}

static void without_a_budget_the_file_levels_off(void **state)
{
    struct lodging *lodging = *state;
    lodging->options.ring_bytes = 256 << 10;
    lodging->event_bytes = 9000;
    open_lodging(lodging, RELIVE_CREATE);
    for (uint64_t seq = 1; seq <= 60; seq++) {
        lodge(lodging, 0, 40, seq);
        evict(lodging, 0, 40, seq - 1);
        let_reclaim(lodging);
    }
    assert_true(bytes_on_disk(lodging->rig->scratch.store) < 5 * MEGABYTE);
    assert_sound(lodging, 40, 40);
    assert_string_equal(lodging->healths, "");
}

static void a_store_that_deletes_nothing_is_left_alone(void **state)
{
    struct lodging *lodging = *state;
    lodging->options.ring_bytes = 256 << 10;
    open_lodging(lodging, RELIVE_CREATE);
    lodge(lodging, 0, 3000, 1);
    let_reclaim(lodging);
    close_lodging(lodging);
    assert_int_equal(count_items(lodging->rig, FIRST, "sealed"), 0);
}

static uint64_t count_stretches(struct lodging *lodging)
{
    return rl_store_of(rl_journal_backend(lodging->journal))->owned->state.pass.stretches;
}

static void small_records_that_die_do_not_get_large_ones_read_again_and_again(void **state)
{
    enum {
        LARGE = 20
    };
    struct lodging *lodging = *state;
    uint64_t after_one_pass = 0;
    lodging->options.ring_bytes = 256 << 10;
    lodging->event_bytes = 200000;
    open_lodging(lodging, RELIVE_CREATE);
    lodge(lodging, 0, LARGE, 1);
    lodging->event_bytes = 10;
    for (uint64_t seq = 1; seq <= 6; seq++) {
        lodge(lodging, LARGE, 40, seq);
        evict(lodging, LARGE, 40, seq);
        let_reclaim(lodging);
        if (seq == 2)
            after_one_pass = count_stretches(lodging);
        open_lodging(lodging, RELIVE_WRITE);
    }
    assert_int_equal(count_stretches(lodging), after_one_pass);
    evict(lodging, 0, LARGE / 2, 1);
    let_reclaim(lodging);
    assert_true(info_of(lodging).used_bytes < 3 * MEGABYTE);
}

/* The pass keeps an actor's early events, and drops later ones. */
static void deleting_in_the_middle_of_a_pass_leaves_no_gap(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    write_and_delete(lodging);
    for (size_t actor = 0; actor < KEPT_ACTORS; actor++) {
        rl_manual_host_step(&lodging->rig->manual);
        rl_manual_host_step(&lodging->rig->manual);
        lodging->rig->manual.paused = RECLAIMER;
        evict(lodging, actor, 1, ROUNDS - 1);
        evict(lodging, KEPT_ACTORS + actor, 1, ROUNDS);
        lodging->rig->manual.paused = NULL;
    }
    let_reclaim(lodging);
    for (int round = 0; round < 3; round++) {
        assert_sound(lodging, KEPT_ACTORS, ACTORS);
        for (size_t i = 0; i < ACTORS; i++)
            assert_lodger(lodging, i, ROUNDS - (i < KEPT_ACTORS), ROUNDS);
        assert_ok(round ? relive_journal_compact(lodging->journal, NULL, &error)
                        : relive_journal_rebuild(lodging->journal, &error));
    }
}

static void a_compacted_range_is_reclaimed_once_enough_of_it_has_died(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    lodging->options.ring_bytes = 64 << 10;
    lodging->event_bytes = 20000;
    open_lodging(lodging, RELIVE_CREATE);
    lodge(lodging, 0, 150, 1);
    assert_ok(relive_journal_compact(lodging->journal, NULL, &error));
    evict(lodging, 10, 140, 1);
    let_reclaim(lodging);
    assert_true(info_of(lodging).used_bytes < 3 * MEGABYTE / 2);
    assert_sound(lodging, 10, 150);
    assert_lodger(lodging, 9, 0, 1);
}

static void ignore_completion(struct submission *first, const char *cause)
{
    (void)cause;
    assert_status(first->status, RELIVE_OK, NULL);
}

static void change_agenda(struct lodging *lodging, uint64_t number, bool removes)
{
    relive_error error;
    struct writer *writer = rl_journal_writer(lodging->journal);
    struct draft draft = rl_draft(rl_system_allocator());
    struct agenda_put put = {.key = {.list = LIST_OFFSETS, .major = number}};
    assert_ok(removes ? rl_draft_remove(&draft, &put.key, &error)
                      : rl_draft_put(&draft, &put, NULL, NULL, &error));
    struct turn_request request = {.draft = &draft, .expected_seq = RELIVE_ANY_SEQ};
    struct submission submission = {.complete = ignore_completion};
    relive_head head;
    assert_ok(rl_stream_open(writer, rl_slice_of("clerk/1"), &request.stream, &error));
    assert_ok(rl_stream_load(writer, request.stream, &head, &request.failures, &error));
    rl_writer_submit(writer, &request, &submission);
    rl_manual_host_settle(&lodging->rig->manual);
    rl_stream_close(writer, request.stream);
    rl_draft_free(&draft);
}

static void pending_work_stays_and_what_was_removed_never_comes_back(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    lodging->options.max_bytes = 8 * MEGABYTE;
    open_lodging(lodging, RELIVE_CREATE);
    change_agenda(lodging, 1, false);
    change_agenda(lodging, 2, false);
    write_and_delete(lodging);
    /* The first put is passed while it is live, and is removed before the pass ends. */
    for (int i = 0; i < 8; i++)
        assert_true(rl_manual_host_step(&lodging->rig->manual));
    change_agenda(lodging, 1, true);
    let_reclaim(lodging);
    assert_true(is_reclaimed(lodging));
    assert_ok(relive_journal_rebuild(lodging->journal, &error));
    struct agenda_page page = rl_agenda_page(rl_system_allocator());
    struct agenda_scan scan = {.key.list = LIST_OFFSETS, .limit = 9};
    assert_ok(rl_agenda_read(lodging->journal, &scan, &page, &error));
    assert_int_equal(page.count, 1);
    assert_int_equal(page.entries[0].key.major, 2);
    rl_agenda_page_free(&page);
    assert_what_is_left(lodging);
}

static void a_gone_actor_leaves_under_fifty_bytes(void **state)
{
    enum {
        GONE = 6000
    };
    struct lodging *lodging = *state;
    lodging->options.max_bytes = 16 * MEGABYTE;
    lodging->event_bytes = 300;
    lodging->rig->manual.paused = RECLAIMER;
    open_lodging(lodging, RELIVE_CREATE);
    uint64_t empty = info_of(lodging).used_bytes;
    lodge(lodging, 0, GONE, 1);
    evict(lodging, 0, GONE, 1);
    let_reclaim(lodging);
    lodging->rig->manual.paused = NULL;
    let_reclaim(lodging);
    uint64_t each = (info_of(lodging).used_bytes - empty) / GONE;
    print_message("%d bytes remain of each\n", (int)each);
    assert_true(each < 50);
    assert_sound(lodging, 0, GONE);
    lodge(lodging, 7, 1, 2);
    assert_lodger(lodging, 7, 1, 2);
}

static void damage_stops_reclaiming_and_is_not_sealed_over(void **state)
{
    struct lodging *lodging = *state;
    write_and_delete(lodging);
    close_lodging(lodging);
    flip_in_item(lodging->rig, FIRST, "log", 300, 200);
    open_lodging(lodging, RELIVE_WRITE);
    let_reclaim(lodging);
    lodge(lodging, 0, 1, ROUNDS + 1);
    let_reclaim(lodging);
    assert_int_equal(lodging->rig->logged, 1);
    lodging->rig->backend = rl_journal_backend(lodging->journal);
    struct findings findings = verify_store(lodging->rig);
    lodging->rig->backend = NULL;
    assert_int_equal(findings.problems, 1);
    assert_contains(findings.text, "the log is damaged");
}

static void damage_to_a_segment_is_found(void **state)
{
    struct lodging *lodging = *state;
    write_and_delete(lodging);
    let_reclaim(lodging);
    close_lodging(lodging);
    for (size_t item = 0; item < 8; item++) {
        flip_in_item(lodging->rig, FIRST, "sealed", item, 100);
        open_store(lodging->rig, RELIVE_READ);
        assert_true(verify_store(lodging->rig).problems > 0);
        close_store(lodging->rig);
        flip_in_item(lodging->rig, FIRST, "sealed", item, 100);
    }
}

static void break_free_list(struct rig *rig)
{
    struct meta_page metas[2];
    int descriptor = open(file_path(rig, FIRST "/data.mdb"), O_RDONLY);
    for (size_t i = 0; i < 2; i++)
        assert_int_equal(pread(descriptor, &metas[i], sizeof *metas, (off_t)i * 4096),
                         sizeof *metas);
    close(descriptor);
    flip_byte(rig->path, metas[metas[1].transaction > metas[0].transaction].free.root * 4096);
}

static void segments_survive_being_copied_out_of_broken_pages(void **state)
{
    struct lodging *lodging = *state;
    write_and_delete(lodging);
    let_reclaim(lodging);
    lodging->event_bytes = 30000;
    lodge(lodging, ACTORS, 2, 1);
    close_lodging(lodging);
    break_free_list(lodging->rig);
    lodging->options.check_pages = true;
    lodging->options.max_bytes = 0;
    open_lodging(lodging, RELIVE_WRITE);
    assert_int_equal(access(file_path(lodging->rig, SECOND), F_OK), 0);
    assert_sound(lodging, (uint64_t)KEPT_ACTORS * (ROUNDS + 1) + 2, ACTORS + 2);
    assert_int_equal(info_of(lodging).max_bytes, 8 * MEGABYTE);
}

static void reclaim_and_die(struct rig *rig)
{
    open_lodging(the_lodging, RELIVE_WRITE);
    sync_fault.kills = true;
    sync_fault.countdown = rig->acknowledged->rounds;
    let_reclaim(the_lodging);
    rig->acknowledged->finished = true;
}

/* A stretch is two transactions, and each owner dies at its first, second or third. */
static void a_killed_owner_leaves_it_whole_and_the_next_goes_on(void **state)
{
    struct lodging *lodging = *state;
    struct acknowledged *shared = lodging->rig->acknowledged;
    write_and_delete(lodging);
    unsigned kills = 0;
    for (; !shared->finished; kills++) {
        assert_true(kills < 100);
        close_lodging(lodging);
        shared->rounds = 1 + kills % 3;
        run_and_kill(lodging->rig, reclaim_and_die);
        open_lodging(lodging, RELIVE_READ);
        assert_what_is_left(lodging);
    }
    assert_true(kills > 10);
    assert_true(is_reclaimed(lodging));
}

static void reclaim_and_refill_when_told(struct rig *rig)
{
    while (!rig->acknowledged->rounds)
        sched_yield();
    open_lodging(the_lodging, RELIVE_WRITE);
    let_reclaim(the_lodging);
    assert_true(is_reclaimed(the_lodging));
    for (uint64_t seq = 1; seq <= ROUNDS; seq++)
        lodge(the_lodging, ACTORS, ACTORS, seq);
    let_reclaim(the_lodging);
}

static void a_reader_that_has_seen_blocks_follows_when_their_pages_are_used_again(void **state)
{
    struct lodging *lodging = *state;
    write_and_delete(lodging);
    close_lodging(lodging);
    pid_t child = start_child(lodging->rig, reclaim_and_refill_when_told);
    open_lodging(lodging, RELIVE_READ);
    assert_what_is_left(lodging);
    lodging->rig->acknowledged->rounds = 1;
    await_child(child);
    for (size_t i = 0; i < 2 * (size_t)ACTORS; i++)
        assert_lodger(lodging, i,
                      i < KEPT_ACTORS || i >= ACTORS ? 0 : ROUNDS - (i < 2 * (size_t)KEPT_ACTORS),
                      ROUNDS);
}

static void let_reclaim_until_struck(struct lodging *lodging)
{
    while ((sync_fault.countdown > 0 || lodging->rig->faulty.countdown > 0) &&
           rl_manual_host_step(&lodging->rig->manual))
        continue;
}

static void failed_syncs_and_allocations_only_delay_it(void **state)
{
    struct lodging *lodging = *state;
    relive_error error;
    write_and_delete(lodging);
    for (long round = 1; !is_reclaimed(lodging); round++) {
        assert_true(round < 400);
        sync_fault.countdown = round % 8 ? 0 : 1 + round / 8 % 2;
        lodging->rig->faulty.countdown = round % 8 ? round : 0;
        let_reclaim_until_struck(lodging);
        sync_fault.countdown = lodging->rig->faulty.countdown = 0;
        /* Any write reopens a store that has broken. */
        struct backend *backend = rl_journal_backend(lodging->journal);
        assert_ok(backend->table->change_snapshots(backend, NULL, 0, &error));
    }
    assert_true(lodging->rig->logged > 20);
    assert_what_is_left(lodging);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lodging_test(every_step_of_a_pass_leaves_the_store_whole),
        lodging_test(a_rebuild_or_a_compaction_may_come_in_the_middle_of_a_pass),
        lodging_test(open_cursors_carry_on),
        lodging_test(without_a_budget_the_file_levels_off),
        lodging_test(a_store_that_deletes_nothing_is_left_alone),
        lodging_test(small_records_that_die_do_not_get_large_ones_read_again_and_again),
        lodging_test(deleting_in_the_middle_of_a_pass_leaves_no_gap),
        lodging_test(a_compacted_range_is_reclaimed_once_enough_of_it_has_died),
        lodging_test(pending_work_stays_and_what_was_removed_never_comes_back),
        lodging_test(a_gone_actor_leaves_under_fifty_bytes),
        lodging_test(damage_stops_reclaiming_and_is_not_sealed_over),
        lodging_test(damage_to_a_segment_is_found),
        lodging_test(segments_survive_being_copied_out_of_broken_pages),
        lodging_test(a_killed_owner_leaves_it_whole_and_the_next_goes_on),
        lodging_test(a_reader_that_has_seen_blocks_follows_when_their_pages_are_used_again),
        lodging_test(failed_syncs_and_allocations_only_delay_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
