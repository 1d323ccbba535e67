/* A snapshot's content comes back as it went in, or is refused. */
#include "base/hash.h"
#include "snapshot/content.h"
#include "tests/support/support.h"

enum {
    SEQ = 7,
    VERSION_AT = 8,
    SIZE_AT = 18,
    HEADER_BYTES = 22,
    STATE_BYTES = 3000,
};

static const char actor[] = "account/1";

static struct buffer encode(struct slice state)
{
    struct snapshot_encoder encoder = rl_snapshot_encoder(rl_system_allocator());
    struct buffer bytes = rl_buffer(rl_system_allocator());
    struct snapshot_content content = {-5, state};
    relive_error error;
    assert_ok(rl_snapshot_encode(&encoder, rl_slice_of(actor), SEQ, &content, &bytes, &error));
    rl_snapshot_encoder_free(&encoder);
    return bytes;
}

static struct buffer encode_compressible(void)
{
    uint8_t state[STATE_BYTES];
    for (size_t i = 0; i < sizeof state; i++)
        state[i] = (uint8_t)(i % 37);
    return encode(rl_slice(state, sizeof state));
}

/* Also sees that a refusal did not allocate what the bytes declare. */
static relive_status decode(struct slice bytes, const char *name, uint64_t seq)
{
    struct buffer scratch = rl_buffer(rl_system_allocator());
    struct snapshot_content content;
    relive_status status =
        rl_snapshot_decode(bytes, rl_slice_of(name), seq, &scratch, &content, NULL);
    assert_true(scratch.capacity < (size_t)2 * STATE_BYTES);
    rl_buffer_free(&scratch);
    return status;
}

static relive_status decode_resealed(struct buffer *bytes)
{
    struct slice covered = rl_slice(bytes->data + VERSION_AT, bytes->size - VERSION_AT);
    rl_put_u64(bytes->data, rl_hash(covered, rl_hash(rl_slice_of(actor), SEQ)));
    return decode(rl_buffer_slice(bytes), actor, SEQ);
}

static void states_of_any_size_come_back_and_never_grow(void **state)
{
    (void)state;
    static uint8_t data[300000];
    static const size_t sizes[] = {0, 1, 255, 256, 257, 4096, sizeof data};
    static const uint64_t alphabets[] = {1, 4, 256};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT_OF(sizes) * COUNT_OF(alphabets); i++) {
        struct slice original = rl_slice(data, sizes[i / COUNT_OF(alphabets)]);
        uint64_t alphabet = alphabets[i % COUNT_OF(alphabets)];
        for (size_t at = 0; at < original.size; at++)
            data[at] = (uint8_t)random_below(&seed, alphabet);
        struct buffer bytes = encode(original), scratch = rl_buffer(rl_system_allocator());
        assert_true(bytes.size <= HEADER_BYTES + original.size);
        assert_true(alphabet == 256 || original.size < 4096 || bytes.size < original.size / 2);
        struct snapshot_content content;
        relive_error error;
        assert_ok(rl_snapshot_decode(rl_buffer_slice(&bytes), rl_slice_of(actor), SEQ, &scratch,
                                     &content, &error));
        assert_true(rl_slice_equal(content.state, original));
        assert_true(content.latest_time == -5);
        rl_buffer_free(&bytes);
        rl_buffer_free(&scratch);
    }
}

static void every_flipped_bit_and_every_cut_is_damage(void **state)
{
    (void)state;
    struct buffer bytes = encode_compressible();
    for (size_t bit = 0; bit < bytes.size * 8; bit++) {
        bytes.data[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(decode(rl_buffer_slice(&bytes), actor, SEQ), RELIVE_DAMAGED);
        bytes.data[bit / 8] ^= 1 << bit % 8;
    }
    for (size_t size = 0; size < bytes.size; size++)
        assert_int_equal(decode(rl_slice(bytes.data, size), actor, SEQ), RELIVE_DAMAGED);
    rl_buffer_free(&bytes);
}

static void content_in_the_place_of_another_is_damage(void **state)
{
    (void)state;
    struct buffer bytes = encode_compressible();
    assert_int_equal(decode(rl_buffer_slice(&bytes), actor, SEQ), RELIVE_OK);
    assert_int_equal(decode(rl_buffer_slice(&bytes), actor, SEQ + 1), RELIVE_DAMAGED);
    assert_int_equal(decode(rl_buffer_slice(&bytes), "account/2", SEQ), RELIVE_DAMAGED);
    rl_buffer_free(&bytes);
}

static void a_wrong_size_is_refused_even_under_a_good_checksum(void **state)
{
    (void)state;
    static const uint32_t sizes[] = {0, STATE_BYTES - 1, STATE_BYTES + 1, 1 << 29, UINT32_MAX};
    struct buffer contents[] = {encode_compressible(), encode(rl_slice_of("short"))};
    for (size_t i = 0; i < COUNT_OF(contents); i++) {
        assert_int_equal(decode_resealed(&contents[i]), RELIVE_OK);
        for (size_t j = 0; j < COUNT_OF(sizes); j++) {
            rl_put_u32(contents[i].data + SIZE_AT, sizes[j]);
            assert_int_equal(decode_resealed(&contents[i]), RELIVE_DAMAGED);
        }
        rl_buffer_free(&contents[i]);
    }
}

static void a_later_encoding_is_told_from_damage(void **state)
{
    (void)state;
    struct buffer bytes = encode_compressible();
    bytes.data[VERSION_AT]++;
    assert_int_equal(decode_resealed(&bytes), RELIVE_NEWER_FORMAT);
    rl_buffer_free(&bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(states_of_any_size_come_back_and_never_grow),
        cmocka_unit_test(every_flipped_bit_and_every_cut_is_damage),
        cmocka_unit_test(content_in_the_place_of_another_is_damage),
        cmocka_unit_test(a_wrong_size_is_refused_even_under_a_good_checksum),
        cmocka_unit_test(a_later_encoding_is_told_from_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
