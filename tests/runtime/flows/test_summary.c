/* Reading numbers from fields, their statistics, and their medians. */
#include "runtime/flows/summary.h"

#include "tests/support/support.h"

#include <math.h>

static void assert_reads(struct notation *notation, const char *text, double expected)
{
    double value = NAN;
    rl_number_read(JSON_STRING, rl_slice_of(text), notation, &value, NULL);
    if (value != expected)
        fail_msg("'%s' was read as %.17g", text, value);
}

static void assert_refused(struct notation *notation, const char *text)
{
    double value;
    relive_error error;
    assert_int_equal(rl_number_read(JSON_STRING, rl_slice_of(text), notation, &value, &error),
                     NUMBER_AMBIGUOUS);
    assert_contains(error.message, text);
}

static void assert_json(const struct summary *summary, const char *expected)
{
    struct buffer text = rl_buffer(rl_system_allocator());
    rl_summary_write(&text, summary);
    rl_buffer_append_u8(&text, 0);
    assert_string_equal((const char *)text.data, expected);
    rl_buffer_free(&text);
}

static void numbers_are_read_as_people_write_them(void **state)
{
    (void)state;
    assert_reads(NULL, "1.234", 1.234);
    assert_reads(NULL, " +007 ", 7);
    assert_reads(NULL, "-.5", -0.5);
    assert_reads(NULL, "5.", 5);
    assert_reads(NULL, "+1.5E-3", 0.0015);
    assert_reads(NULL, "1,234.5", 1234.5);
    assert_reads(NULL, "12,34,567", 1234567);
    assert_reads(NULL, "1'234.5", 1234.5);
}

static void what_is_no_number_is_skipped(void **state)
{
    (void)state;
    static const char *const texts[] = {"",      " ",    "n/a",   "NaN",       "inf", "-Infinity",
                                        "1e999", "0x10", "12kg",  "1.2.3",     "-",   ".",
                                        "1e",    "1 2",  "1,2,3", "01.02.2020"};
    double value = 7;
    for (size_t i = 0; i < 2 * sizeof texts / sizeof *texts; i++) {
        struct notation notation = {.local = i % 2};
        if (rl_number_read(JSON_STRING, rl_slice_of(texts[i / 2]), &notation, &value, NULL) !=
            NUMBER_SKIPPED)
            fail_msg("'%s' was not skipped", texts[i / 2]);
    }
    assert_int_equal(rl_number_read(JSON_TRUE, rl_slice_of("1"), NULL, &value, NULL),
                     NUMBER_SKIPPED);
    assert_true(value == 7);
}

static void a_semicolon_file_has_decimal_commas(void **state)
{
    (void)state;
    struct notation notation = {.local = true};
    assert_reads(&notation, "1,234", 1.234);
    assert_reads(&notation, "1.234,5", 1234.5);
    assert_reads(&notation, "-1,5", -1.5);
    assert_reads(&notation, "1 234,5", 1234.5);
    assert_reads(&notation, "1.234.567", 1234567);
    assert_reads(&notation, "1,5E+03", 1500);
}

static void what_could_be_two_numbers_is_refused_by_name(void **state)
{
    (void)state;
    assert_refused(NULL, "1,234");
    assert_refused(NULL, "1,5");
    assert_refused(NULL, "1.234,5");
    struct notation notation = {.local = true};
    assert_refused(&notation, "1.234");
    assert_reads(&notation, "0.234", 0.234);
    assert_reads(&notation, "1.234", 1.234);
    assert_refused(&notation, "1,234");
    assert_reads(&notation, "2,5", 2.5);
    assert_refused(&notation, "1.234");
}

static void statistics_are_those_of_the_population(void **state)
{
    (void)state;
    struct summary summary = {0};
    assert_json(&summary,
                "\"count\":0,\"sum\":null,\"avg\":null,\"sd\":null,\"min\":null,\"max\":null");
    summary = rl_summary_of((const double[]){2, 6, 1}, 3);
    assert_json(&summary,
                "\"count\":3,\"sum\":9,\"avg\":3,\"sd\":2.160246899469287,\"min\":1,\"max\":6");
}

static void large_values_keep_their_small_differences(void **state)
{
    (void)state;
    struct summary whole = {0};
    for (int i = 0; i < 3000; i++)
        rl_summary_add(&whole, 1e9 + i % 3);
    assert_true(fabs(rl_summary_sd(&whole) - sqrt(2.0 / 3)) < 1e-13);
    assert_true(rl_summary_mean(&whole) == 1e9 + 1 && whole.min == 1e9 && whole.count == 3000);
    whole = rl_summary_of((const double[]){1, 1e100, 1, -1e100}, 4);
    assert_true(rl_summary_sum(&whole) == 2);
}

static void an_overflow_is_null(void **state)
{
    (void)state;
    struct summary summary = rl_summary_of((const double[]){1e308, 1e308}, 2);
    assert_json(&summary,
                "\"count\":2,\"sum\":null,\"avg\":1e+308,\"sd\":0,\"min\":1e+308,\"max\":1e+308");
    summary = rl_summary_of((const double[]){1e308, -1e308}, 2);
    assert_json(&summary,
                "\"count\":2,\"sum\":0,\"avg\":0,\"sd\":null,\"min\":-1e+308,\"max\":1e+308");
    assert_true(rl_median_of((double[]){1e308, 1e308}, 2) == 1e308);
}

static void the_median_is_that_of_sorted_values(void **state)
{
    (void)state;
    double sorted[300], mixed[300];
    uint64_t seed = 1;
    assert_true(isnan(rl_median_of(NULL, 0)));
    for (size_t count = 1; count <= 300; count++) {
        double value = (double)random_below(&seed, 90) - 40;
        size_t at = count - 1;
        for (mixed[at] = value; at && sorted[at - 1] > value; at--)
            sorted[at] = sorted[at - 1];
        sorted[at] = value;
        double expected = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
        assert_true(rl_median_of(mixed, count) == expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_are_read_as_people_write_them),
        cmocka_unit_test(what_is_no_number_is_skipped),
        cmocka_unit_test(a_semicolon_file_has_decimal_commas),
        cmocka_unit_test(what_could_be_two_numbers_is_refused_by_name),
        cmocka_unit_test(statistics_are_those_of_the_population),
        cmocka_unit_test(large_values_keep_their_small_differences),
        cmocka_unit_test(an_overflow_is_null),
        cmocka_unit_test(the_median_is_that_of_sorted_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
