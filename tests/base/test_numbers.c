/* Floating-point numbers to and from text, against the C library. */
#include "base/number_text.h"
#include "tests/base/fixture.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

static const char *text_of(double value, enum float_width width)
{
    rl_float_write(&fixture.out, value, width);
    return take_output();
}

static double value_of(const char *text, enum float_width width)
{
    struct decimal decimal;
    assert_true(rl_decimal_parse(rl_slice_of(text), &decimal));
    return rl_decimal_to_float(&decimal, width);
}

static double library_value_of(const char *text, enum float_width width)
{
    return width == WIDTH_FLOAT ? strtof(text, NULL) : strtod(text, NULL);
}

static void floats_are_written_as_javascript_writes_them(void **state)
{
    (void)state;
    static const char *const doubles[] = {"0",
                                          "-0",
                                          "0.1",
                                          "-12.34",
                                          "100",
                                          "0.000001",
                                          "1e-7",
                                          "100000000000000000000",
                                          "1e+21",
                                          "1e+23",
                                          "0.30000000000000004",
                                          "5e-324",
                                          "1.7976931348623157e+308",
                                          "5.684341886080802e-14",
                                          "9007199254740992"};
    static const char *const floats[] = {"0.1", "16777216", "3.4028235e+38", "1e-45",
                                         "1.1754944e-38"};
    for (size_t i = 0; i < COUNT_OF(doubles); i++)
        assert_string_equal(text_of(strtod(doubles[i], NULL), WIDTH_DOUBLE), doubles[i]);
    for (size_t i = 0; i < COUNT_OF(floats); i++)
        assert_string_equal(text_of(strtof(floats[i], NULL), WIDTH_FLOAT), floats[i]);
}

static int count_significant_digits(const char *text)
{
    const char *first = text + strspn(text, "-0."), *end = text + strcspn(text, "e");
    while (end[-1] == '0')
        end--;
    return (int)(end - first) - (memchr(first, '.', (size_t)(end - first)) != NULL);
}

static void expect_shortest_round_trip(double value, enum float_width width)
{
    if (!isfinite(value) || value == 0)
        return;
    const char *text = text_of(value, width);
    assert_true(library_value_of(text, width) == value);
    assert_true(value_of(text, width) == value);
    int count = count_significant_digits(text);
    if (count > 1) {
        char shorter[64];
        snprintf(shorter, sizeof shorter, "%.*e", count - 2, value);
        assert_true(library_value_of(shorter, width) != value);
    }
}

static void random_floats_read_back_and_have_no_digit_to_spare(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 20000; i++) {
        double mantissa = (double)random_below(&seed, UINT64_C(1) << 53);
        expect_shortest_round_trip(ldexp(mantissa, (int)random_below(&seed, 2100) - 1130),
                                   WIDTH_DOUBLE);
        expect_shortest_round_trip((float)ldexp(mantissa, (int)random_below(&seed, 280) - 205),
                                   WIDTH_FLOAT);
        char text[64];
        snprintf(text, sizeof text, "%de%d", (int)random_below(&seed, 2000000),
                 (int)random_below(&seed, 50) - 25);
        for (enum float_width width = WIDTH_FLOAT; width <= WIDTH_DOUBLE; width++) {
            assert_true(value_of(text, width) == library_value_of(text, width));
            expect_shortest_round_trip(value_of(text, width), width);
        }
    }
}

static void a_digit_far_down_still_breaks_a_tie(void **state)
{
    (void)state;
    rl_buffer_printf(&fixture.out, "9007199254740993.%02000d", 0);
    assert_true(value_of(take_output(), WIDTH_DOUBLE) == 9007199254740992.0);
    rl_buffer_printf(&fixture.out, "9007199254740993.%02000d", 1);
    assert_true(value_of(take_output(), WIDTH_DOUBLE) == 9007199254740994.0);
}

static void huge_exponents_overflow_or_vanish(void **state)
{
    (void)state;
    assert_true(isinf(value_of("1e99999999999999999999999", WIDTH_DOUBLE)));
    assert_true(value_of("1e-99999999999999999999999", WIDTH_DOUBLE) == 0);
    assert_true(value_of("0e99999999999999999999999", WIDTH_DOUBLE) == 0);
}

static void only_the_grammar_of_json_is_a_number(void **state)
{
    (void)state;
    static const char *const bad[] = {"",      "-",  "+1", "01",  "1.",  ".5", "1e",
                                      "1e+-2", " 1", "1 ", "0x1", "1,5", "inf"};
    struct decimal decimal;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(rl_decimal_parse(rl_slice_of(bad[i]), &decimal));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(floats_are_written_as_javascript_writes_them),
        FIXTURE_TEST(random_floats_read_back_and_have_no_digit_to_spare),
        FIXTURE_TEST(a_digit_far_down_still_breaks_a_tie),
        FIXTURE_TEST(huge_exponents_overflow_or_vanish),
        FIXTURE_TEST(only_the_grammar_of_json_is_a_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
