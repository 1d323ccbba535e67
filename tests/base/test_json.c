/* Parsing and writing JSON. */
#include "tests/base/fixture.h"

#include <glob.h>
#include <stdio.h>

static relive_error error;

static const struct json *parse(struct slice text)
{
    const struct json *value = NULL;
    assert_ok(rl_json_check(text, fixture.allocator, &error));
    assert_ok(rl_json_parse(text, RELIVE_MAX_NESTING, &fixture.arena, &value, &error));
    return value;
}

static const char *rewrite(const char *text)
{
    rl_json_write(&fixture.out, parse(rl_slice_of(text)));
    return take_output();
}

static void expect_refusal(const char *text, const char *cause)
{
    const struct json *value;
    assert_status(rl_json_check(rl_slice_of(text), fixture.allocator, NULL), RELIVE_INVALID, NULL);
    assert_status(
        rl_json_parse(rl_slice_of(text), RELIVE_MAX_NESTING, &fixture.arena, &value, &error),
        RELIVE_INVALID, &error);
    assert_contains(error.message, cause);
}

static void numbers_come_back_as_they_were_typed(void **state)
{
    (void)state;
    const char *text = "[0.10,-0,1E+400,123456789012345678901234567890]";
    assert_string_equal(rewrite(text), text);
    assert_string_equal(rewrite("12"), "12");
    assert_string_equal(rewrite(" 12 \r\n"), "12");
}

static void members_keep_their_order_their_repeats_and_their_nuls(void **state)
{
    (void)state;
    const struct json *object =
        parse(rl_slice_of(quotes("{'b':[1,{}],'a\\u0000':'x\\u0000y','b':null}")));
    assert_int_equal(object->count, 3);
    assert_int_equal(rl_json_member(object, "b")->count, 2);
    assert_null(rl_json_member(object, "a"));
    assert_null(rl_json_member(object->first, ""));
    assert_int_equal(object->first->next->text.size, 3);
    assert_memory_equal(object->first->next->text.data, "x\0y", 4);
    assert_int_equal(object->first->next->next->kind, JSON_NULL);
}

static void escapes_are_decoded(void **state)
{
    (void)state;
    assert_string_equal(rewrite(quotes("'\\ud83d\\uDE00\\u017e\\/\\\\ud800'")),
                        quotes("'😀ž/\\\\ud800'"));
}

static void what_yajl_lets_through_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"'\xc0\xaf'", "column 2: the text is not UTF-8"},
        {"'\xed\xa0\x80'", "not UTF-8"},
        {"'\xf4\x90\x80\x80'", "not UTF-8"},
        {"'\\ud800'", "column 2: half of a surrogate pair"},
        {"'\\uDC00'", "surrogate"},
        {"'\\ud800\\u0041'", "surrogate"},
        {"'\\ud800\\ud800\\udc00'", "surrogate"},
        {"[\f1]", "column 2: a control character"},
        {"\v1", "control character"},
        {"{} 'abc", "column 4: more text follows"},
        {"1 tr", "more text follows"},
        {"[]]", "more text follows"},
        {"01", "more text follows"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(quotes(cases[i][0]), cases[i][1]);
}

static void a_syntax_error_names_its_place(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" ", "there is no value"},
        {"{'ž':x}", "column 6: invalid char"},
        {"[1,]", "column 4"},
        {"{'a':1,\n 'b' 2}", "line 2, column 6"},
        {"[1", "column 3: the text ends"},
        {"'abc", "the text ends"},
        {"1.", "the text ends"},
        {"[-x]", "column 3"},
        {"[nul]", "column 5"},
        {"'a\tb'", "column 3"},
        {"'\\x'", "column 2"},
        {"/**/1", "column 1"},
        {"NaN", "column 1"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_refusal(quotes(cases[i][0]), cases[i][1]);
}

static void nesting_is_accepted_up_to_the_limit_and_no_further(void **state)
{
    (void)state;
    const char *deepest = nest("[", "1", "]", RELIVE_MAX_NESTING);
    assert_string_equal(rewrite(deepest), deepest);
    expect_refusal(nest("[", "", "]", RELIVE_MAX_NESTING + 1),
                   "column 101: it is nested more than 100");
    expect_refusal(nest("[", "", "]", 100000), "nested more than 100");
    expect_refusal(nest("{\"a\":", "1", "}", 100000), "nested more than 100");
}

static void a_text_may_hold_only_so_many_values(void **state)
{
    (void)state;
    relive_error error;
    struct buffer text = rl_buffer(fixture.allocator);
    rl_buffer_append_text(&text, "[0");
    for (int values = 2; values < RELIVE_MAX_JSON_VALUES; values++)
        rl_buffer_append(&text, ",0", 2);
    rl_buffer_append_text(&text, "]");
    assert_ok(rl_json_check(rl_buffer_slice(&text), fixture.allocator, &error));
    text.size--;
    rl_buffer_append_text(&text, ",{}]");
    assert_status(rl_json_check(rl_buffer_slice(&text), fixture.allocator, &error), RELIVE_INVALID,
                  &error);
    assert_contains(error.message, "more than 10000000 values");
    rl_buffer_free(&text);
}

static void written_strings_are_valid_and_safe_on_a_terminal(void **state)
{
    (void)state;
    rl_json_write_string(&fixture.out,
                         rl_slice_of("\"\\\n\x1b\x7f\xc2\x85\xe2\x80\xa9ž\xff!\xe2\x82"));
    assert_string_equal(take_output(),
                        "\"\\\"\\\\\\n\\u001b\\u007f\\u0085\\u2029ž\ufffd!\ufffd\ufffd\"");
}

static void any_byte_at_any_place_is_written_as_it_is_alone(void **state)
{
    (void)state;
    static const char letters[] = "abcdefghijklmnopq";
    for (unsigned byte = 0; byte <= UINT8_MAX; byte++) {
        uint8_t text[sizeof letters] = {(uint8_t)byte};
        char alone[16], expected[64];
        rl_json_write_string(&fixture.out, rl_slice(text, 1));
        int width = snprintf(alone, sizeof alone, "%s", take_output()) - 2;
        for (int size = 2; size < (int)sizeof letters; size++) {
            for (int at = 0; at < size; at++) {
                memcpy(text, letters, sizeof letters);
                text[at] = (uint8_t)byte;
                snprintf(expected, sizeof expected, "\"%.*s%.*s%.*s\"", at, letters, width,
                         alone + 1, size - at - 1, letters + at + 1);
                rl_json_write_string(&fixture.out, rl_slice(text, (size_t)size));
                assert_string_equal(take_output(), expected);
            }
        }
    }
}

static void integers_of_every_length_are_written_as_printf_does(void **state)
{
    (void)state;
    for (uint64_t power = 1, length = 1; length <= 20; power *= 10, length++) {
        for (uint64_t below = 0; below <= 100; below++) {
            char expected[24];
            snprintf(expected, sizeof expected, "%llu", (unsigned long long)(power - below));
            rl_json_write_u64(&fixture.out, power - below);
            assert_string_equal(take_output(), expected);
        }
    }
}

static void integers_are_written_to_their_extremes(void **state)
{
    (void)state;
    rl_json_write_i64(&fixture.out, INT64_MIN);
    assert_string_equal(take_output(), "-9223372036854775808");
    rl_json_write_u64(&fixture.out, UINT64_MAX);
    assert_string_equal(take_output(), "18446744073709551615");
}

static const char *long_text;

static relive_status parse_long_text(void)
{
    const struct json *value;
    return rl_json_parse(rl_slice_of(long_text), RELIVE_MAX_NESTING, &fixture.arena, &value, NULL);
}

static void running_out_of_memory_inside_yajl_leaks_nothing(void **state)
{
    (void)state;
    const char *escapes = nest("\\n", "", "", 20000);
    long_text = nest("{\"key\":[1,", nest("\"", escapes, "\"", 1), "]}", 40);
    fail_each_allocation(parse_long_text);
    assert_string_equal(rewrite(long_text), long_text);
}

static void expect_equal(const struct json *a, const struct json *b)
{
    for (; a && b; a = a->next, b = b->next) {
        assert_int_equal(a->kind, b->kind);
        assert_true(rl_slice_equal(a->key, b->key) && rl_slice_equal(a->text, b->text));
        expect_equal(a->first, b->first);
    }
    assert_true(!a && !b);
}

static void the_valid_files_of_json_test_suite_come_back_equal(void **state)
{
    (void)state;
    const char *data = getenv("RELIVE_TEST_DATA");
    if (!data) {
        print_message("RELIVE_TEST_DATA is not set\n");
        skip();
    }
    rl_buffer_printf(&fixture.out, "%s/formats/JSONTestSuite/test_parsing/y_*.json", data);
    glob_t files;
    assert_int_equal(glob(take_output(), 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 95);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        assert_true(read_whole_file(files.gl_pathv[i], &fixture.out));
        const struct json *first = parse(rl_buffer_slice(&fixture.out));
        rl_buffer_clear(&fixture.out);
        rl_json_write(&fixture.out, first);
        expect_equal(first, parse(rl_slice_of(take_output())));
    }
    globfree(&files);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(numbers_come_back_as_they_were_typed),
        FIXTURE_TEST(members_keep_their_order_their_repeats_and_their_nuls),
        FIXTURE_TEST(escapes_are_decoded),
        FIXTURE_TEST(what_yajl_lets_through_is_refused),
        FIXTURE_TEST(a_syntax_error_names_its_place),
        FIXTURE_TEST(nesting_is_accepted_up_to_the_limit_and_no_further),
        FIXTURE_TEST(a_text_may_hold_only_so_many_values),
        FIXTURE_TEST(written_strings_are_valid_and_safe_on_a_terminal),
        FIXTURE_TEST(any_byte_at_any_place_is_written_as_it_is_alone),
        FIXTURE_TEST(integers_of_every_length_are_written_as_printf_does),
        FIXTURE_TEST(integers_are_written_to_their_extremes),
        FIXTURE_TEST(running_out_of_memory_inside_yajl_leaks_nothing),
        FIXTURE_TEST(the_valid_files_of_json_test_suite_come_back_equal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
