/* UTF-8, printable text and base64. */
#include "base/text.h"
#include "tests/base/fixture.h"

static void utf8_is_checked_strictly_at_every_offset(void **state)
{
    (void)state;
    static const char *const good[] = {"",
                                       "\xc2\x80",
                                       "\xe0\xa0\x80",
                                       "\xed\x9f\xbf",
                                       "\xee\x80\x80",
                                       "\xf0\x90\x80\x80",
                                       "\xf4\x8f\xbf\xbf"};
    static const char *const bad[] = {"\x80",
                                      "\xc1\xbf",
                                      "\xc2",
                                      "\xe0\x9f\xbf",
                                      "\xed\xa0\x80",
                                      "\xed\xbf\xbf",
                                      "\xe2\x82",
                                      "\xf0\x8f\xbf\xbf",
                                      "\xf4\x90\x80\x80",
                                      "\xf8\x88\x80\x80",
                                      "\xff"};
    for (size_t before = 0; before < 20; before++) {
        for (size_t i = 0; i < COUNT_OF(good); i++)
            assert_true(rl_utf8_is_valid(rl_slice_of(nest("a", good[i], "b", before))));
        for (size_t i = 0; i < COUNT_OF(bad); i++)
            assert_int_equal(rl_utf8_valid_size(rl_slice_of(nest("a", bad[i], "b", before))),
                             before);
    }
}

static void printable_text_holds_nothing_that_a_terminal_obeys(void **state)
{
    (void)state;
    static const char text[] =
        "ž\0\n\t\x1b[2J\x7f\xc2\x9b\xe2\x80\xa8\xe2\x80\xae\xe2\x80\xac\xff\xc3";
    rl_text_append_printable(&fixture.out, rl_slice(text, sizeof text - 1));
    assert_string_equal(take_output(),
                        "ž\\x00\\n\\t\\x1b[2J\\x7f\\u009b\\u2028\\u202e\\u202c\\xff\\xc3");
}

static void base64_matches_the_standard_both_ways(void **state)
{
    (void)state;
    static const char *const pairs[][2] = {
        {"", ""},        {"f", "Zg=="},          {"fo", "Zm8="},
        {"foo", "Zm9v"}, {"foobar", "Zm9vYmFy"}, {"\xfb\xff", "+/8="}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        rl_base64_encode(&fixture.out, rl_slice_of(pairs[i][0]));
        assert_string_equal(take_output(), pairs[i][1]);
        assert_true(rl_base64_decode(&fixture.out, rl_slice_of(pairs[i][1])));
        assert_string_equal(take_output(), pairs[i][0]);
    }
}

static void base64_takes_either_alphabet_and_refuses_the_rest(void **state)
{
    (void)state;
    static const char *const bad[] = {
        "Z", "Zg=", "Z===", "====", "Zg==Zg==", "Zm 9", "+_8=", "Zm9v\n"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(rl_base64_decode(&fixture.out, rl_slice_of(bad[i])));
    assert_true(rl_base64_decode(&fixture.out, rl_slice_of("-_8")));
    assert_string_equal(take_output(), "\xfb\xff");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(utf8_is_checked_strictly_at_every_offset),
        FIXTURE_TEST(printable_text_holds_nothing_that_a_terminal_obeys),
        FIXTURE_TEST(base64_matches_the_standard_both_ways),
        FIXTURE_TEST(base64_takes_either_alphabet_and_refuses_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
