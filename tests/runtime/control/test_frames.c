/* The parser of the control socket's frames. */
#include "runtime/control/link.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void a_frame_is_taken_only_when_it_is_whole(void **state)
{
    (void)state;
    static const uint8_t stream[] = {0, 0, 0, 3, 'R', 'a', 'b', 0, 0};
    for (size_t size = 0; size <= sizeof stream; size++) {
        struct slice bytes = rl_slice(stream, size);
        struct control_frame frame = {0};
        assert_int_equal(rl_control_frame_parse(&bytes, 3, &frame),
                         size < 7 ? RELIVE_END : RELIVE_OK);
        assert_int_equal(bytes.size, size < 7 ? size : size - 7);
        assert_true(size < 7 ||
                    (frame.type == 'R' && rl_slice_equal(frame.body, rl_slice_of("ab"))));
    }
}

static void a_bad_length_is_refused_before_the_body_comes(void **state)
{
    (void)state;
    static const uint8_t heads[][4] = {{0, 0, 0, 0}, {0, 0, 0, 4}, {255, 255, 255, 255}};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct slice bytes = rl_slice(heads[i], sizeof heads[i]);
        struct control_frame frame;
        assert_int_equal(rl_control_frame_parse(&bytes, 3, &frame), RELIVE_INVALID);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_is_taken_only_when_it_is_whole),
        cmocka_unit_test(a_bad_length_is_refused_before_the_body_comes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
