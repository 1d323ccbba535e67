/* Times as people write them. */
#include "base/rows/times.h"
#include "tests/base/fixture.h"

static relive_error error;
static struct time_column column;

static void start_column(const char *format)
{
    assert_ok(rl_time_column_init(&column, format, NULL, &error));
}

/* The time in ISO 8601, or the status and the message. */
static const char *read_time(const char *text)
{
    int64_t time;
    relive_status status = rl_time_column_read(&column, rl_slice_of(text), &time, &error);
    if (status == RELIVE_OK)
        rl_time_write(&fixture.out, time);
    else
        rl_buffer_printf(&fixture.out, "%s: %s", status == RELIVE_CONFLICT ? "doubt" : "bad",
                         error.message);
    return take_output();
}

static void the_usual_spellings_give_one_time(void **state)
{
    (void)state;
    static const char *const spellings[] = {
        " 2011-10-21T13:45:00Z ",
        "2011-10-21 15:45:00.000+02:00",
        "2011-10-21 13:45:00 UTC",
        "2011-10-21 19:15:00 +0530 IST",
        "2011-10-21T15:45+02:00[Europe/Paris]",
        "2011/10/21 13:45",
        "20111021T134500Z",
        "20111021134500",
        "21.10.2011 13.45",
        "21-10-2011 13:45:00",
        "10/21/2011 1:45 PM",
        "10/21/2011, 1:45:00\xe2\x80\xafp.m.",
        "October 21st, 2011 at 1:45pm",
        "21-OCT-11 13:45",
        "Fri, 21 Oct 2011 08:45:00 -0500",
        "Fri Oct 21 13:45:00 UTC 2011",
        "Fri Oct 21 2011 15:45:00 GMT+0200 (Central European Summer Time)",
        "21/Oct/2011:15:45:00 +0200",
        "1319204700",
        "1319204700000",
        "1319204700000000",
        "1319204700000000999",
        "1.3192047e9",
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        start_column(NULL);
        assert_string_equal(read_time(spellings[i]), "2011-10-21T13:45:00.000000Z");
    }
    assert_contains(read_time("1319204700.123456"), ":00.123456Z");
    assert_contains(read_time("1 May 2020 12:05 AM"), "2020-05-01T00:05");
    assert_contains(read_time("1 May 2020 12 PM"), "2020-05-01T12:00");
    assert_contains(read_time("20200501"), "2020-05-01T00:00");
}

static void other_values_settle_the_order_of_day_and_month(void **state)
{
    (void)state;
    start_column(NULL);
    assert_contains(read_time("04/04/2020"), "2020-04-04");
    rl_time_column_survey(&column, rl_slice_of("31/02/2020"));
    assert_contains(read_time("03/04/2020"), "doubt: '03/04/2020' is ambiguous");
    assert_contains(error.message, "--time-format");
    rl_time_column_survey(&column, rl_slice_of("13/04/2020"));
    assert_contains(read_time("03/04/2020"), "2020-04-03");
    rl_time_column_survey(&column, rl_slice_of("04/13/2020"));
    assert_contains(read_time("03/04/2020"), "some other values have the day first");
    start_column(NULL);
    assert_contains(read_time("4/13/2020"), "2020-04-13");
    assert_contains(read_time("03/04/2020"), "2020-03-04");
}

static void nothing_is_guessed(void **state)
{
    (void)state;
    static const char *const doubtful[] = {"930101",       "43831.5",  "0",
                                           "201110211345", "25/12/20", "2020-01-01 10:00 CST"};
    static const char *const bad[] = {"",           "NA",
                                      "2021-02-29", "13:45",
                                      "31/31/2020", "1 May 2020 13:00 PM",
                                      "May 2020",   "2020-01-01 25:00"};
    start_column(NULL);
    for (size_t i = 0; i < COUNT_OF(doubtful); i++) {
        assert_contains(read_time(doubtful[i]), "doubt: ");
        assert_contains(error.message, "--time-format");
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_contains(read_time(bad[i]), "bad: ");
}

static void a_format_says_what_a_value_means(void **state)
{
    (void)state;
    start_column("%y%m%d");
    assert_contains(read_time("930101"), "1993-01-01T00:00");
    assert_contains(read_time("930231"), "no such date");
    assert_contains(read_time("930101x"), "does not fit --time-format '%y%m%d'");
    start_column("%d/%m/%Y %I:%M:%S.%f %p %z");
    assert_string_equal(read_time("03/04/2020 01:02:03.25 PM +0100"),
                        "2020-04-03T12:02:03.250000Z");
    start_column("ms");
    assert_string_equal(read_time("-1500"), "1969-12-31T23:59:58.500000Z");
    assert_contains(read_time("1e99"), "outside the years");
    assert_status(rl_time_column_init(&column, "dd/mm/yyyy", NULL, &error), RELIVE_INVALID, &error);
    assert_status(rl_time_column_init(&column, "%F %Z", NULL, &error), RELIVE_INVALID, &error);
}

static void the_zone_serves_only_times_without_an_offset(void **state)
{
    (void)state;
    struct time_zone *zone;
    assert_ok(rl_time_zone_load("+02:00", fixture.allocator, &zone, &error));
    assert_ok(rl_time_column_init(&column, NULL, zone, &error));
    assert_contains(read_time("21 Oct 2011 13:45"), "T11:45");
    assert_contains(read_time("21 Oct 2011 13:45 GMT"), "T13:45");
    assert_contains(read_time("1319204700"), "T13:45");
    assert_ok(rl_time_column_init(&column, "%F %R", zone, &error));
    assert_contains(read_time("2011-10-21 13:45"), "T11:45");
    rl_release(fixture.allocator, zone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(the_usual_spellings_give_one_time),
        FIXTURE_TEST(other_values_settle_the_order_of_day_and_month),
        FIXTURE_TEST(nothing_is_guessed),
        FIXTURE_TEST(a_format_says_what_a_value_means),
        FIXTURE_TEST(the_zone_serves_only_times_without_an_offset),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
