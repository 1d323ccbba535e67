/* The target for times. The input is a byte that selects a zone, and then either lines (a format,
 * which may be empty, and a column's values) or a zone's own file. */
#include "base/rows/times.h"

#include "base/time_zone.h"
#include "tests/fuzz/fuzz.h"

static const char *const zones[] = {"UTC", "-09:30", "Europe/Prague", "Australia/Lord_Howe"};

enum {
    ZONE_FILE = COUNT_OF(zones)
};

#define YEAR_0_US (INT64_C(-62167219200) * 1000000)
#define YEAR_10000_US (INT64_C(253402300800) * 1000000)

static void seed_times(void)
{
    static const char *const columns[] = {
        "\n2011-10-11T11:45:40.276Z\n2021-03-28 02:30\n2016-12-31T23:59:60+01:00\n2400-02-29",
        "\n03/04/2020 1:05:09 PM\n13/04/2020",
        "\n31.12.1999 23:59\n1.2.2000",
        "\n1318333540\n1318333540276",
        "\nTue, 11 Oct 2011 11:45:40 GMT",
        "ms\n-1318333540276.5",
        "%d %b %y %H:%M:%S.%f %z\n11 Oct 11 11:45:40.276 +0200",
        "%Y%m%d %I%p\n20111011 11PM",
    };
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        add_selected_seed(i % COUNT_OF(zones), rl_slice_of(columns[i]));
    struct buffer *file = scratch_buffer();
    read_file("/usr/share/zoneinfo/Europe/Prague", file);
    add_selected_seed(ZONE_FILE, rl_buffer_slice(file));
}

static struct slice read_line(struct reader *lines)
{
    const uint8_t *end = lines->left ? memchr(lines->at, '\n', lines->left) : NULL;
    struct slice line = rl_read_bytes(lines, end ? (size_t)(end - lines->at) : lines->left);
    rl_read_bytes(lines, end != NULL);
    return line;
}

static void require_round_trip(int64_t time, struct buffer *text)
{
    rl_buffer_clear(text);
    rl_time_write(text, time);
    int64_t again = 0;
    if (time < YEAR_0_US || time >= YEAR_10000_US)
        return;
    require_ok(rl_time_parse(rl_buffer_slice(text), NULL, &again, &last_error));
    require(again == time);
}

static bool read_value(struct time_column *column, struct slice value, struct buffer *text)
{
    int64_t time = 0;
    if (is_accepted(rl_time_parse(value, column->zone, &time, &last_error), RELIVE_INVALID))
        require_round_trip(time, text);
    struct instant instant, again;
    if (rl_instant_parse(value, &instant)) {
        rl_buffer_clear(text);
        rl_instant_write(text, instant);
        require(!rl_instant_parse(rl_buffer_slice(text), &again) ||
                (again.seconds == instant.seconds && again.nanos == instant.nanos));
    }
    relive_status status = rl_time_column_read(column, value, &time, &last_error);
    if (!is_accepted(status, status == RELIVE_CONFLICT ? status : RELIVE_INVALID))
        return false;
    require_round_trip(time, text);
    return true;
}

static bool read_column(struct reader lines, const struct time_zone *zone)
{
    struct slice line = read_line(&lines);
    const char *format = line.size ? rl_arena_copy_text(&scratch, line.data, line.size) : NULL;
    struct time_column column;
    if (!is_accepted(rl_time_column_init(&column, format, zone, &last_error), RELIVE_INVALID))
        return false;
    for (struct reader survey = lines; survey.left;)
        rl_time_column_survey(&column, read_line(&survey));
    struct buffer *text = scratch_buffer();
    bool are_all_good = true;
    while (lines.left)
        are_all_good &= read_value(&column, read_line(&lines), text);
    return are_all_good;
}

/* Whatever is read as a time is written as text that reads as the same time. */
static bool run_times(struct slice bytes)
{
    struct reader input = rl_reader(bytes);
    size_t choice = rl_read_u8(&input) % (ZONE_FILE + 1);
    struct time_zone *zone = NULL;
    if (choice == ZONE_FILE) {
        struct slice file = rl_slice(input.at, input.left);
        if (!is_accepted(rl_time_zone_decode(file, &metered, &zone, &last_error), RELIVE_INVALID))
            return false;
        input = rl_reader(rl_slice_of("\n0001-01-01\n1970-01-01\n2021-03-28 02:30\n9999-07-01"));
    } else {
        require_ok(rl_time_zone_load(zones[choice], &metered, &zone, &last_error));
    }
    bool accepted = read_column(input, zone);
    rl_release(&metered, zone);
    return accepted;
}

const struct fuzz_target times_target = {"times", seed_times, run_times, 5000, PLAIN_RATIO};
