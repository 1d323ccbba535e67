/* Remembering where blocks lie changes no answer, whatever happens to the map or the bytes. */
#include "tests/journal/lmdb/rig.h"

#include "journal/lmdb/store.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ACTORS = 50,
    ROUNDS = 40,
    TURNS = ACTORS * ROUNDS,
};

static const struct generation *generation_of(struct rig *rig)
{
    return rl_store_of(rig->backend)->current;
}

static void assert_histories(struct rig *rig)
{
    for (size_t actor = 0; actor < ACTORS; actor++) {
        relive_error error;
        assert_int_equal(read_history(rig, actor, 1, &error), rig->acknowledged->heads[actor]);
    }
}

static void fill_and_read(struct rig *rig)
{
    open_store(rig, RELIVE_CREATE);
    commit_turns(rig, 0, ACTORS, TURNS);
    let_move(rig);
    assert_histories(rig);
    assert_non_null(generation_of(rig)->places.slots);
}

static size_t offset_of_a_full_block(const char *path)
{
    size_t size = file_bytes(path), offset = PAGE_BYTES - PAGE_VALUE_BYTES;
    uint8_t *bytes = malloc(size);
    FILE *file = fopen(path, "r");
    assert_int_equal(fread(bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    while (offset < size && memcmp(bytes + offset, "RLVB", 4) != 0)
        offset += PAGE_BYTES;
    free(bytes);
    assert_true(offset < size);
    return offset;
}

static void a_remembered_block_is_checked_again(void **state)
{
    struct rig *rig = *state;
    fill_and_read(rig);
    const char *path = file_path(rig, FIRST "/data.mdb");
    size_t start = offset_of_a_full_block(path);
    for (size_t at = 0; at < 2 * (size_t)BLOCK_HEADER_BYTES; at++) {
        relive_error error;
        flip_byte(path, start + at);
        assert_int_equal(read_history(rig, 0, 1, &error), REFUSED);
        flip_byte(path, start + at);
        assert_int_equal(read_history(rig, 0, 1, &error), ROUNDS);
    }
}

static void places_do_not_outlast_the_map(void **state)
{
    struct rig *rig = *state;
    rig->settings.first_map_bytes = 1;
    fill_and_read(rig);
    unsigned bits = generation_of(rig)->places.bits;
    uint64_t remaps = generation_of(rig)->database.remaps;
    relive_error error;
    /* Snapshots grow the map and not the log, so nothing else has the slots made anew. */
    for (uint64_t seq = 1; seq <= 4; seq++) {
        assert_ok(try_snapshot(rig, 0, seq, 2 << 20, &error));
        assert_histories(rig);
    }
    assert_true(generation_of(rig)->database.remaps > remaps);
    assert_int_equal(generation_of(rig)->places.bits, bits);
}

static void small_blocks_move_with_their_leaves(void **state)
{
    struct rig *rig = *state;
    fill_and_read(rig);
    for (size_t round = 0; round < 30; round++) {
        commit_turns(rig, round % 3, 2, 2);
        let_move(rig);
        assert_histories(rig);
    }
    assert_whole(rig);
}

static void the_slots_grow_with_the_log_and_go_with_the_generation(void **state)
{
    struct rig *rig = *state;
    fill_and_read(rig);
    unsigned bits = generation_of(rig)->places.bits;
    commit_turns(rig, 0, ACTORS, TURNS);
    let_move(rig);
    assert_histories(rig);
    assert_int_equal(generation_of(rig)->places.bits, bits + 1);
    compact_store(rig, 1000);
    assert_histories(rig);
    assert_null(generation_of(rig)->places.slots);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(a_remembered_block_is_checked_again),
        rig_test(places_do_not_outlast_the_map),
        rig_test(small_blocks_move_with_their_leaves),
        rig_test(the_slots_grow_with_the_log_and_go_with_the_generation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
