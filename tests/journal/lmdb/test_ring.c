/* The commit ring: going round, being emptied, and being taken over after a kill. */
#include "tests/journal/lmdb/rig.h"

#include "journal/lmdb/store.h"

#include <unistd.h>

#define RING FIRST "/ring"

static size_t ring_used(struct rig *rig)
{
    return rl_store_of(rig->backend)->owned->queue.ring_used;
}

/* Five batches of two pages each, none of which has reached LMDB. */
static void commit_five_batches(struct rig *rig)
{
    open_store(rig, RELIVE_CREATE);
    for (size_t i = 0; i < 5; i++)
        commit_turns(rig, 0, 10, 70);
}

static void forget_last_batches(struct rig *rig, uint64_t batches)
{
    for (size_t actor = 0; actor < 10; actor++)
        rig->acknowledged->heads[actor] -= 7 * batches;
}

static void the_mover_empties_the_ring_when_it_is_an_eighth_full_or_after_a_while(void **state)
{
    struct rig *rig = *state;
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 1, 1);
    rl_manual_host_settle(&rig->manual);
    assert_int_equal(ring_used(rig), PAGE_BYTES);
    commit_turns(rig, 0, 1, 1);
    rl_manual_host_settle(&rig->manual);
    assert_int_equal(ring_used(rig), 0);

    commit_turns(rig, 0, 1, 1);
    let_move(rig);
    assert_int_equal(ring_used(rig), 0);
    assert_int_equal(rl_store_move(rl_store_of(rig->backend)), DEADLINE_NEVER);
    assert_whole(rig);
}

static void commit_batches_of_many_sizes(struct rig *rig)
{
    uint64_t seed = ++rig->acknowledged->rounds;
    open_store(rig, RELIVE_CREATE);
    for (size_t left = 1 + random_below(&seed, 12); left > 0; left--) {
        commit_turns(rig, 0, 7, 1 + random_below(&seed, 300));
        if (random_below(&seed, 5) == 0)
            rl_manual_host_settle(&rig->manual);
    }
}

static void batches_are_found_after_a_kill_wherever_the_ring_has_turned_to(void **state)
{
    struct rig *rig = *state;
    for (size_t round = 0; round < 20; round++) {
        run_and_kill(rig, commit_batches_of_many_sizes);
        open_store(rig, RELIVE_READ);
        assert_int_equal(count_refusing(rig, 7), 0);
    }
    open_store(rig, RELIVE_WRITE);
    assert_whole(rig);
}

static void a_committer_empties_a_full_ring_itself(void **state)
{
    struct rig *rig = *state;
    rig->manual.paused = MOVER;
    open_store(rig, RELIVE_CREATE);
    for (size_t i = 0; i < 100; i++) {
        commit_turns(rig, 0, 10, 1 + i);
        assert_in_range(ring_used(rig), 1, SMALL_RING_BYTES);
    }
    assert_whole(rig);
}

static void an_owner_takes_over_what_a_killed_one_acknowledged(void **state)
{
    struct rig *rig = *state;
    run_and_kill(rig, commit_five_batches);
    open_store(rig, RELIVE_WRITE);
    assert_true(describe_store(rig).unclean);
    assert_int_equal(describe_store(rig).turns_taken_over, 350);
    assert_whole(rig);
    open_store(rig, RELIVE_WRITE);
    assert_false(describe_store(rig).unclean);
    assert_int_equal(describe_store(rig).turns_taken_over, 0);
}

static void a_torn_last_batch_is_a_commit_that_never_finished(void **state)
{
    struct rig *rig = *state;
    for (size_t page = 8; page <= 9; page++) {
        start_over(rig);
        run_and_kill(rig, commit_five_batches);
        flip_byte(file_path(rig, RING), page * PAGE_BYTES + 200);
        forget_last_batches(rig, 1);
        open_store(rig, RELIVE_READ);
        assert_whole(rig);
        open_store(rig, RELIVE_WRITE);
        assert_whole(rig);
    }
}

static void open_and_commit_nothing(struct rig *rig)
{
    open_store(rig, RELIVE_WRITE);
}

static void a_batch_that_was_passed_over_never_comes_back(void **state)
{
    struct rig *rig = *state;
    run_and_kill(rig, commit_five_batches);
    flip_byte(file_path(rig, RING), 9 * (size_t)PAGE_BYTES);
    forget_last_batches(rig, 1);
    run_and_kill(rig, open_and_commit_nothing);
    flip_byte(file_path(rig, RING), 9 * (size_t)PAGE_BYTES);
    open_store(rig, RELIVE_WRITE);
    assert_whole(rig);
}

/* An owner is refused, and a reader gets the log up to the damage but vouches for no actor. */
static void assert_ring_damage(struct rig *rig, const char *text, uint64_t readable)
{
    relive_error error;
    uint64_t before = fingerprint(rig);
    assert_status(try_open(rig, RELIVE_WRITE, &error), RELIVE_DAMAGED, &error);
    assert_contains(error.message, text);
    assert_int_equal(fingerprint(rig), before);

    open_store(rig, RELIVE_READ);
    struct scan damage;
    assert_int_equal(read_whole_log(rig, &damage), readable);
    assert_int_equal(damage.first_damaged, readable + 2);
    assert_int_equal(count_refusing(rig, 11), 11);
    assert_int_equal(read_history(rig, 0, 1, &error), REFUSED);
    assert_contains(error.message, text);
    struct findings findings = verify_store(rig);
    assert_int_equal(findings.problems, 1);
    assert_contains(findings.text, text);
    close_store(rig);
}

static void a_bad_block_before_a_good_batch_is_damage(void **state)
{
    struct rig *rig = *state;
    run_and_kill(rig, commit_five_batches);
    for (size_t page = 4; page <= 5; page++) {
        flip_byte(file_path(rig, RING), page * PAGE_BYTES + 40);
        assert_ring_damage(rig, "offset 16384: positions 142 to 211", 140);
        flip_byte(file_path(rig, RING), page * PAGE_BYTES + 40);
    }
    open_store(rig, RELIVE_WRITE);
    assert_whole(rig);
}

static void a_short_or_missing_ring_is_damage_after_a_kill(void **state)
{
    struct rig *rig = *state;
    run_and_kill(rig, commit_five_batches);
    assert_int_equal(truncate(file_path(rig, RING), PAGE_BYTES), 0);
    assert_ring_damage(rig, "4096 bytes instead of 65536", 0);
    assert_int_equal(unlink(file_path(rig, RING)), 0);
    assert_ring_damage(rig, "is missing", 0);
}

static void a_ring_is_not_missed_after_a_clean_close(void **state)
{
    struct rig *rig = *state;
    commit_five_batches(rig);
    close_store(rig);
    assert_int_equal(unlink(file_path(rig, RING)), 0);
    open_store(rig, RELIVE_READ);
    assert_whole(rig);
    rig->settings.ring_bytes *= 2;
    run_and_kill(rig, commit_five_batches);
    assert_int_equal(file_bytes(file_path(rig, RING)), SMALL_RING_BYTES);
    open_store(rig, RELIVE_WRITE);
    assert_whole(rig);
}

static void commit_around_batches_larger_than_the_ring(struct rig *rig)
{
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, 3, 5);
    commit_turns(rig, 0, 3, 3000);
    commit_turns(rig, 0, 3, 5);
    rig->event_bytes = 1 << 20;
    commit_turns(rig, 0, 3, 2);
    rig->event_bytes = 5000;
    commit_turns(rig, 0, 3, 3);
    assert_whole(rig);
}

static void a_batch_too_large_for_the_ring_keeps_its_place_in_the_log(void **state)
{
    struct rig *rig = *state;
    run_and_kill(rig, commit_around_batches_larger_than_the_ring);
    open_store(rig, RELIVE_WRITE);
    assert_int_equal(describe_store(rig).turns_taken_over, 3);
    assert_whole(rig);
}

static void recorded_times_never_go_back(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    open_store(rig, RELIVE_CREATE);
    int64_t start = rl_wall_us(&rig->host);
    const int64_t jumps[] = {500, -300, -300, 1000};
    const int64_t expected[] = {500, 500, 500, 900};
    for (size_t i = 0; i < COUNT_OF(jumps); i++) {
        rig->manual.wall_offset_us += jumps[i];
        commit_turns(rig, 0, 1, 1);
        open_store(rig, RELIVE_WRITE);
    }
    compact_store(rig, 100);
    struct subject subject = {.kind = SUBJECT_HISTORY, .name = rl_slice_of("actor/0")};
    struct record_list list = rl_record_list(rl_system_allocator());
    assert_ok(rl_store_read_subject(rig->backend, &subject, 1, &(struct scan){0}, &list, &error));
    assert_true(list.count == COUNT_OF(expected));
    for (size_t i = 0; i < list.count; i++)
        assert_int_equal(list.places[i].recorded - start, expected[i]);
    rl_record_list_free(&list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(the_mover_empties_the_ring_when_it_is_an_eighth_full_or_after_a_while),
        rig_test(batches_are_found_after_a_kill_wherever_the_ring_has_turned_to),
        rig_test(a_committer_empties_a_full_ring_itself),
        rig_test(an_owner_takes_over_what_a_killed_one_acknowledged),
        rig_test(a_torn_last_batch_is_a_commit_that_never_finished),
        rig_test(a_batch_that_was_passed_over_never_comes_back),
        rig_test(a_bad_block_before_a_good_batch_is_damage),
        rig_test(a_short_or_missing_ring_is_damage_after_a_kill),
        rig_test(a_ring_is_not_missed_after_a_clean_close),
        rig_test(a_batch_too_large_for_the_ring_keeps_its_place_in_the_log),
        rig_test(recorded_times_never_go_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
