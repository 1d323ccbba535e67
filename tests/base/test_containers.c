/* The table, the arena, the buffer and the reader. */
#include "base/hash.h"
#include "base/table.h"
#include "tests/base/fixture.h"

#include <stdalign.h>

#include <xxhash.h>

static int times_found(const struct table *table, uint64_t hash, const void *item)
{
    int count = 0;
    struct table_search search = rl_table_search(table, hash);
    for (const void *found; (found = rl_table_match(table, &search));)
        count += found == item;
    return count;
}

static void a_table_agrees_with_a_model_through_collisions_and_wrapping(void **state)
{
    (void)state;
    struct table table = rl_table(fixture.allocator);
    bool present[200] = {false};
    uint64_t seed = 4;
    for (int round = 0; round < 3000; round++) {
        size_t chosen = random_below(&seed, COUNT_OF(present)), count = 0;
        if (present[chosen])
            rl_table_remove(&table, chosen % 23 - 9, &present[chosen]);
        else
            assert_true(rl_table_insert(&table, chosen % 23 - 9, &present[chosen]));
        present[chosen] = !present[chosen];
        for (size_t i = 0; i < COUNT_OF(present); i++) {
            assert_int_equal(times_found(&table, i % 23 - 9, &present[i]), present[i]);
            count += present[i];
        }
        assert_int_equal(table.count, count);
    }
    rl_table_clear(&table);
    for (size_t i = 0; i < COUNT_OF(present); i++)
        assert_int_equal(times_found(&table, i % 23 - 9, &present[i]), 0);
    rl_table_free(&table);
}

static void a_table_grows_past_the_size_of_a_huge_page(void **state)
{
    (void)state;
    enum {
        COUNT = 200000
    };
    struct table table = rl_table(fixture.allocator);
    for (uint64_t i = 0; i < COUNT; i++)
        assert_true(rl_table_insert(&table, i, &table));
    assert_int_equal((uintptr_t)table.slots % (2 << 20), 0);
    for (uint64_t i = 0; i < COUNT; i++) {
        struct table_search search = rl_table_search(&table, i);
        assert_ptr_equal(rl_table_match(&table, &search), &table);
    }
    rl_table_free(&table);
}

static relive_status fill_a_table(void)
{
    struct table table = rl_table(fixture.allocator);
    rl_table_remove(&table, 0, &table);
    size_t count = 0;
    while (count < 100 && rl_table_insert(&table, count, &table))
        count++;
    for (size_t i = 0; i < 100; i++)
        assert_int_equal(times_found(&table, i, &table), i < count);
    rl_table_free(&table);
    return count == 100 ? RELIVE_OK : RELIVE_NO_MEMORY;
}

static void a_table_that_cannot_grow_keeps_its_items(void **state)
{
    (void)state;
    fail_each_allocation(fill_a_table);
}

static relive_status fill_an_arena(void)
{
    uint8_t *blocks[100];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = rl_arena_allocate(&fixture.arena, i * i + 1);
        if (!blocks[i])
            return RELIVE_NO_MEMORY;
        assert_int_equal((uintptr_t)blocks[i] % alignof(max_align_t), 0);
        memset(blocks[i], (int)i, i * i + 1);
    }
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        assert_true(blocks[i][0] == i && blocks[i][i * i] == i);
    return RELIVE_OK;
}

static void an_arena_gives_aligned_blocks_that_do_not_overlap(void **state)
{
    (void)state;
    fail_each_allocation(fill_an_arena);
    assert_null(rl_arena_allocate(&fixture.arena, SIZE_MAX));
}

static void a_reset_arena_keeps_a_modest_chunk_but_not_a_large_one(void **state)
{
    (void)state;
    rl_arena_allocate(&fixture.arena, 100);
    void *kept = rl_arena_allocate(&fixture.arena, 1000);
    rl_arena_reset(&fixture.arena);
    assert_int_equal(fixture.faulty.live, 1);
    assert_ptr_equal(rl_arena_allocate(&fixture.arena, 8), kept);
    rl_arena_allocate(&fixture.arena, 1 << 20);
    rl_arena_reset(&fixture.arena);
    assert_int_equal(fixture.faulty.live, 0);
}

static void what_a_buffer_takes_a_reader_gives_back(void **state)
{
    (void)state;
    rl_buffer_append_u32(&fixture.out, 0x01020304);
    rl_buffer_append_u64(&fixture.out, UINT64_MAX - 1);
    for (unsigned shift = 0; shift < 64; shift++)
        rl_buffer_append_varint(&fixture.out, UINT64_C(1) << shift);
    rl_buffer_append_sized(&fixture.out, rl_slice_of("end"));
    assert_memory_equal(fixture.out.data, "\1\2\3\4", 4);

    struct reader reader = rl_reader(rl_buffer_slice(&fixture.out));
    assert_int_equal(rl_read_u32(&reader), 0x01020304);
    assert_int_equal(rl_read_u64(&reader), UINT64_MAX - 1);
    for (unsigned shift = 0; shift < 64; shift++)
        assert_int_equal(rl_read_varint(&reader), UINT64_C(1) << shift);
    assert_true(rl_slice_equal(rl_read_sized(&reader), rl_slice_of("end")) && !reader.failed);
    assert_true(rl_read_u8(&reader) == 0 && reader.failed);
}

static void names_are_compared_and_searched_in_every_byte_and_no_other(void **state)
{
    (void)state;
    uint8_t one[41], other[sizeof one];
    for (size_t size = 0; size < sizeof one - 1; size++) {
        struct slice name = rl_slice(other + 1, size);
        for (size_t at = 0; at < sizeof one; at++) {
            for (size_t i = 0; i < sizeof one; i++)
                one[i] = other[i] = (const uint8_t[]){0x01, 0x80, 0xff, 0x81, 'a'}[(i + at) % 5];
            other[at] = 0;
            bool is_inside = at >= 1 && at <= size;
            assert_int_equal(rl_short_has_nul(name), is_inside);
            assert_int_equal(rl_short_equal(rl_slice(one + 1, size), name), !is_inside);
            assert_false(rl_short_equal(rl_slice(other + 1, size + 1), name));
        }
    }
}

static void printf_grows_the_buffer_at_every_length(void **state)
{
    (void)state;
    for (int width = 1; width < 200; width++) {
        rl_buffer_printf(&fixture.out, "%*d", width, 7);
        const char *printed = take_output();
        assert_string_equal(printed, nest(" ", "7", "", (size_t)width - 1));
    }
}

static void a_buffer_stays_failed_until_it_is_cleared(void **state)
{
    (void)state;
    fixture.faulty.countdown = 1;
    rl_buffer_append_u8(&fixture.out, 1);
    rl_buffer_append_u8(&fixture.out, 2);
    assert_true(fixture.out.failed);
    rl_buffer_reset(&fixture.out, 1000);
    assert_true(!fixture.out.failed && fixture.out.capacity);
    rl_buffer_append_u8(&fixture.out, 1);
    assert_null(rl_buffer_reserve(&fixture.out, SIZE_MAX));
    rl_buffer_reset(&fixture.out, 0);
    assert_int_equal(fixture.faulty.live, 0);
}

static void sizes_that_overflow_are_not_allocated(void **state)
{
    (void)state;
    size_t capacity = 0;
    assert_null(rl_allocate_zeroed(fixture.allocator, SIZE_MAX / 2, 4));
    assert_null(rl_grow_array(fixture.allocator, NULL, &capacity, SIZE_MAX / 2, 4));
    assert_int_equal(capacity, 0);
}

/* Stores move between machines, whose processors take different ways to a long hash. */
static void a_hash_of_any_length_is_that_of_portable_xxh3(void **state)
{
    (void)state;
    uint8_t bytes[4200];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i * i >> 3);
    for (size_t size = 0; size < sizeof bytes; size += size < 300 ? 1 : 61)
        for (uint64_t seed = 0; seed < 2; seed++)
            assert_int_equal(rl_hash(rl_slice(bytes + 1, size), seed),
                             XXH3_64bits_withSeed(bytes + 1, size, seed));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_compared_and_searched_in_every_byte_and_no_other),
        cmocka_unit_test(a_hash_of_any_length_is_that_of_portable_xxh3),
        FIXTURE_TEST(a_table_agrees_with_a_model_through_collisions_and_wrapping),
        FIXTURE_TEST(a_table_grows_past_the_size_of_a_huge_page),
        FIXTURE_TEST(a_table_that_cannot_grow_keeps_its_items),
        FIXTURE_TEST(an_arena_gives_aligned_blocks_that_do_not_overlap),
        FIXTURE_TEST(a_reset_arena_keeps_a_modest_chunk_but_not_a_large_one),
        FIXTURE_TEST(what_a_buffer_takes_a_reader_gives_back),
        FIXTURE_TEST(printf_grows_the_buffer_at_every_length),
        FIXTURE_TEST(a_buffer_stays_failed_until_it_is_cleared),
        FIXTURE_TEST(sizes_that_overflow_are_not_allocated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
