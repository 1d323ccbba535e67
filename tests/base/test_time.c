/* Times as text, and time zones. */
#include "base/time_text.h"
#include "base/time_zone.h"
#include "tests/base/fixture.h"

#include <time.h>
#include <unistd.h>

static relive_error error;

static const char *text_of(int64_t time)
{
    rl_time_write(&fixture.out, time);
    return take_output();
}

static int64_t time_of(const char *text, const struct time_zone *zone)
{
    int64_t time = 0;
    assert_ok(rl_time_parse(rl_slice_of(text), zone, &time, &error));
    return time;
}

/* `utc` need only go as far as the minutes. */
static void expect_in_zone(struct time_zone *zone, const char *local, const char *utc)
{
    assert_string_equal(text_of(time_of(local, zone)), text_of(time_of(utc, NULL)));
}

static void need_zone_database(void)
{
    if (access("/usr/share/zoneinfo/Europe/Prague", R_OK) != 0) {
        print_message("tzdata is not installed\n");
        skip();
    }
}

static void times_are_written_with_six_digits_at_any_distance(void **state)
{
    (void)state;
    assert_string_equal(text_of(1318333540276000), "2011-10-11T11:45:40.276000Z");
    assert_string_equal(text_of(-1), "1969-12-31T23:59:59.999999Z");
    assert_string_equal(text_of(INT64_MAX), "+294247-01-10T04:00:54.775807Z");
    assert_string_equal(text_of(INT64_MIN), "-290308-12-21T19:59:05.224192Z");
}

static void random_times_agree_with_the_c_library_and_read_back(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int i = 0; i < 20000; i++) {
        time_t seconds = (time_t)random_below(&seed, 280000000000) - 30000000000;
        struct tm parts;
        char expected[64];
        strftime(expected, sizeof expected, "%Y-%m-%dT%H:%M:%S.000000Z",
                 gmtime_r(&seconds, &parts));
        assert_string_equal(text_of(seconds * 1000000), expected);
        assert_int_equal(time_of(expected, NULL), seconds * 1000000);
    }
}

static void each_form_of_a_time_is_read(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"2000-02-29", "2000-02-29T00:00:00.000000Z"},
        {"2011-10-11 11:45", "2011-10-11T11:45:00.000000Z"},
        {"2011-10-11t11:45:40,5z", "2011-10-11T11:45:40.500000Z"},
        {"2011-10-11T13:45:40.276+02:00", "2011-10-11T11:45:40.276000Z"},
        {"2011-10-11 00:00:00.1234569999 -0330", "2011-10-11T03:30:00.123456Z"},
        {"2011-10-11T00:00+01", "2011-10-10T23:00:00.000000Z"},
        {"2016-12-31T23:59:60Z", "2017-01-01T00:00:00.000000Z"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(text_of(time_of(cases[i][0], NULL)), cases[i][1]);
}

static void a_bad_time_is_refused_with_its_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "YYYY-MM-DD"},
        {"11/10/2011", "YYYY-MM-DD"},
        {"1900-02-29", "no such date"},
        {"2011-13-01", "no such date"},
        {"2011-10-11T", "hh:mm"},
        {"2011-10-11T24:00", "no such time"},
        {"2011-10-11T10:00:5", "seconds"},
        {"2011-10-11T10:00:00.", "decimal point"},
        {"2011-10-11T10:00+02:", "offset"},
        {"2011-10-11T10:00+24:00", "offset"},
        {"2011-10-11T10:00Zx", "offset"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t time;
        assert_status(rl_time_parse(rl_slice_of(cases[i][0]), NULL, &time, &error), RELIVE_INVALID,
                      &error);
        assert_contains(error.message, cases[i][1]);
    }
}

static void a_fixed_zone_applies_only_to_times_without_an_offset(void **state)
{
    (void)state;
    struct time_zone *zone;
    assert_ok(rl_time_zone_load("-03:30", fixture.allocator, &zone, &error));
    expect_in_zone(zone, "2011-10-11", "2011-10-11T03:30");
    expect_in_zone(zone, "2011-10-11T01:00Z", "2011-10-11T01:00");
    rl_release(fixture.allocator, zone);
}

static void a_gap_or_an_overlap_takes_the_offset_from_before_it(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"Europe/Prague", "2011-03-27T01:59", "2011-03-27T00:59"},
        {"Europe/Prague", "2011-03-27T02:30", "2011-03-27T01:30"},
        {"Europe/Prague", "2011-03-27T03:00", "2011-03-27T01:00"},
        {"Europe/Prague", "2011-10-30T02:30", "2011-10-30T00:30"},
        {"Europe/Prague", "2011-10-30T03:00", "2011-10-30T02:00"},
        {"Europe/Prague", "2100-03-28T02:30", "2100-03-28T01:30"},
        {"Europe/Prague", "2100-03-28T03:00", "2100-03-28T01:00"},
        {"Europe/Prague", "2100-10-31T02:30", "2100-10-31T00:30"},
        {"Europe/Prague", "2100-10-31T03:00", "2100-10-31T02:00"},
        {"Europe/Prague", "1800-01-01T00:57:44", "1800-01-01T00:00"},
        {"Australia/Sydney", "2100-01-01T11:00", "2100-01-01T00:00"},
        {"Australia/Sydney", "2100-07-01T10:00", "2100-07-01T00:00"},
        {"Pacific/Apia", "2011-12-30T12:00", "2011-12-30T22:00"},
    };
    need_zone_database();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct time_zone *zone;
        assert_ok(rl_time_zone_load(cases[i][0], fixture.allocator, &zone, &error));
        expect_in_zone(zone, cases[i][1], cases[i][2]);
        rl_release(fixture.allocator, zone);
    }
}

/* A file with no changes of its own. */
static relive_status decode_rule(const char *rule, struct time_zone **zone)
{
    static const uint8_t tables[51] = {'T', 'Z', 'i', 'f', '3', [39] = 1, [43] = 1};
    rl_buffer_clear(&fixture.out);
    rl_buffer_append(&fixture.out, tables, sizeof tables);
    rl_buffer_append(&fixture.out, tables, sizeof tables);
    rl_buffer_printf(&fixture.out, "\n%s\n", rule);
    relive_status status =
        rl_time_zone_decode(rl_buffer_slice(&fixture.out), fixture.allocator, zone, &error);
    rl_buffer_clear(&fixture.out);
    return status;
}

static void each_form_of_the_posix_rule_is_followed(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"<+0545>-5:45", "2040-01-01T05:45", "2040-01-01T00:00"},
        {"AAA0BBB,J60,J300", "2040-02-29T12:00", "2040-02-29T12:00"},
        {"AAA0BBB,J60,J300", "2040-03-01T12:00", "2040-03-01T11:00"},
        {"AAA0BBB,59,300", "2040-02-29T12:00", "2040-02-29T11:00"},
        {"EST5EDT,0/0,J365/25", "2040-01-01T01:30", "2040-01-01T05:30"},
        {"EST5EDT,0/0,J365/25", "2040-12-31T23:30", "2041-01-01T03:30"},
        {"IST-1GMT0,M10.5.0,M3.5.0/1", "2040-01-15T12:00", "2040-01-15T12:00"},
        {"<-02>2<-01>,M3.5.0/-1,M10.5.0/0", "2040-03-25T00:00", "2040-03-25T01:00"},
    };
    struct time_zone *zone;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_ok(decode_rule(cases[i][0], &zone));
        expect_in_zone(zone, cases[i][1], cases[i][2]);
        rl_release(fixture.allocator, zone);
    }
    assert_status(decode_rule("AAA0BBB,M13.1.0,M1.1.0", &zone), RELIVE_INVALID, &error);
    assert_status(decode_rule("AAA", &zone), RELIVE_INVALID, &error);
}

static void a_name_that_is_no_zone_is_refused(void **state)
{
    (void)state;
    static const char *const names[] = {"",     "Mars/Olympus", "Europe",     "Europe/../UTC",
                                        "/UTC", "+25:00",       "leapseconds"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct time_zone *zone;
        assert_status(rl_time_zone_load(names[i], fixture.allocator, &zone, &error), RELIVE_INVALID,
                      &error);
        assert_contains(error.message, "the time zone '");
    }
}

static void a_zone_file_that_is_cut_or_damaged_does_no_harm(void **state)
{
    (void)state;
    need_zone_database();
    assert_true(read_whole_file("/usr/share/zoneinfo/Europe/Prague", &fixture.out));
    struct slice file = rl_buffer_slice(&fixture.out);
    for (size_t i = 0; i < file.size; i++) {
        struct time_zone *zone;
        assert_status(rl_time_zone_decode(rl_slice(file.data, i), fixture.allocator, &zone, &error),
                      RELIVE_INVALID, &error);
        fixture.out.data[i] ^= 0x84;
        if (rl_time_zone_decode(file, fixture.allocator, &zone, NULL) == RELIVE_OK) {
            assert_in_range(llabs(rl_time_zone_offset(zone, INT64_C(4000000000))), 0, 200000);
            rl_release(fixture.allocator, zone);
        }
        fixture.out.data[i] ^= 0x84;
    }
}

static relive_status load_a_zone(void)
{
    struct time_zone *zone = NULL;
    relive_status status = rl_time_zone_load("Europe/Prague", fixture.allocator, &zone, NULL);
    rl_release(fixture.allocator, zone);
    return status;
}

static void loading_a_zone_without_memory_leaks_nothing(void **state)
{
    (void)state;
    need_zone_database();
    fail_each_allocation(load_a_zone);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(times_are_written_with_six_digits_at_any_distance),
        FIXTURE_TEST(random_times_agree_with_the_c_library_and_read_back),
        FIXTURE_TEST(each_form_of_a_time_is_read),
        FIXTURE_TEST(a_bad_time_is_refused_with_its_cause),
        FIXTURE_TEST(a_fixed_zone_applies_only_to_times_without_an_offset),
        FIXTURE_TEST(a_gap_or_an_overlap_takes_the_offset_from_before_it),
        FIXTURE_TEST(each_form_of_the_posix_rule_is_followed),
        FIXTURE_TEST(a_name_that_is_no_zone_is_refused),
        FIXTURE_TEST(a_zone_file_that_is_cut_or_damaged_does_no_harm),
        FIXTURE_TEST(loading_a_zone_without_memory_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
