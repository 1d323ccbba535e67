/* Time zones from TZif files: a table of changes, then a POSIX rule for the years after it. */
#include "base/time_zone.h"

#include "base/calendar.h"
#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define ZONE_FOLDER "/usr/share/zoneinfo"
#define LATEST_CHANGE (INT64_C(1) << 60) /* leaves room to add an offset */

enum {
    MAX_NAME_BYTES = 200,
    MAX_FILE_BYTES = 1 << 20,
    READ_BYTES = 4096,
    TYPE_BYTES = 6,
    THURSDAY = 4, /* the weekday of 1970-01-01 */
};

struct change {
    int64_t at;     /* UTC */
    int64_t offset; /* from then on */
};

/* When summer time starts or ends each year, by the clock that is in force until then. */
struct yearly_change {
    enum {
        BY_WEEKDAY,          /* Mm.w.d */
        BY_DAY_WITHOUT_LEAP, /* Jn */
        BY_DAY               /* n */
    } form;
    int month;
    int week; /* 5 is the last */
    int day;
    int64_t time;
};

struct rule {
    bool has_summer;
    int64_t standard;
    int64_t summer;
    struct yearly_change start;
    struct yearly_change end;
};

struct time_zone {
    int64_t first_offset;
    struct rule rule;
    size_t change_count;
    struct change changes[];
};

static struct time_zone *create(size_t change_count, const struct allocator *allocator)
{
    struct time_zone *zone =
        rl_allocate_zeroed(allocator, 1, sizeof *zone + change_count * sizeof *zone->changes);
    if (zone)
        zone->change_count = change_count;
    return zone;
}

struct time_zone *rl_time_zone_fixed(int64_t offset, const struct allocator *allocator)
{
    struct time_zone *zone = create(0, allocator);
    if (zone)
        zone->first_offset = offset;
    return zone;
}

static bool is_letter(int character)
{
    return (character | 0x20) >= 'a' && (character | 0x20) <= 'z';
}

/* The readers of a rule set the reader's `failed` where the text is wrong. */

static int read_number(struct reader *reader, int least, int most)
{
    struct slice digits = rl_read_digits(reader);
    int value = 0;
    for (size_t i = 0; i < digits.size && value <= most; i++)
        value = value * 10 + (digits.data[i] - '0');
    reader->failed |= !digits.size || value < least || value > most;
    return value;
}

static void expect(struct reader *reader, char character)
{
    if (!rl_skip_character(reader, character))
        reader->failed = true;
}

static void skip_abbreviation(struct reader *reader)
{
    size_t before = reader->left;
    bool quoted = rl_skip_character(reader, '<');
    while (reader->left && (quoted ? *reader->at != '>' : is_letter(*reader->at)))
        rl_read_u8(reader);
    if (quoted)
        expect(reader, '>');
    reader->failed |= reader->left == before;
}

/* [+-]h[:m[:s]] */
static int64_t read_hours(struct reader *reader)
{
    bool negative = !rl_skip_character(reader, '+') && rl_skip_character(reader, '-');
    int64_t seconds = read_number(reader, 0, 167) * SECONDS_PER_HOUR;
    if (rl_skip_character(reader, ':'))
        seconds += read_number(reader, 0, 59) * SECONDS_PER_MINUTE;
    if (rl_skip_character(reader, ':'))
        seconds += read_number(reader, 0, 59);
    return negative ? -seconds : seconds;
}

static struct yearly_change read_yearly_change(struct reader *reader)
{
    struct yearly_change change = {.form = BY_WEEKDAY};
    expect(reader, ',');
    if (rl_skip_character(reader, 'M')) {
        change.month = read_number(reader, 1, 12);
        expect(reader, '.');
        change.week = read_number(reader, 1, 5);
        expect(reader, '.');
        change.day = read_number(reader, 0, 6);
    } else {
        change.form = rl_skip_character(reader, 'J') ? BY_DAY_WITHOUT_LEAP : BY_DAY;
        change.day = read_number(reader, change.form == BY_DAY ? 0 : 1, 365);
    }
    change.time = rl_skip_character(reader, '/') ? read_hours(reader) : 2 * SECONDS_PER_HOUR;
    return change;
}

/* Such as "CET-1CEST,M3.5.0,M10.5.0/3" between two newlines. Its offsets count west. */
static void read_footer(struct reader *reader, struct time_zone *zone)
{
    struct rule *rule = &zone->rule;
    expect(reader, '\n');
    if (rl_skip_character(reader, '\n'))
        return;
    skip_abbreviation(reader);
    rule->standard = -read_hours(reader);
    if (!zone->change_count)
        zone->first_offset = rule->standard;
    if (rl_skip_character(reader, '\n'))
        return;
    skip_abbreviation(reader);
    rule->has_summer = true;
    rule->summer = reader->left && *reader->at == ',' ? rule->standard + SECONDS_PER_HOUR
                                                      : -read_hours(reader);
    rule->start = read_yearly_change(reader);
    rule->end = read_yearly_change(reader);
    expect(reader, '\n');
}

struct tables {
    struct slice times;
    struct slice type_of_each;
    struct slice types;
    bool has_leap_seconds;
};

/* A file has these twice: with times of 4 bytes for old readers, then with times of 8. */
static struct tables read_tables(struct reader *reader, uint64_t time_bytes)
{
    bool has_magic = rl_read_u32(reader) == rl_get_u32((const uint8_t *)"TZif");
    if (rl_read_u8(reader) < '2' || !has_magic)
        reader->failed = true;
    rl_read_bytes(reader, 15);
    uint64_t indicators = rl_read_u32(reader);
    indicators += rl_read_u32(reader);
    uint64_t leap_seconds = rl_read_u32(reader);
    uint64_t changes = rl_read_u32(reader);
    uint64_t types = rl_read_u32(reader);
    uint64_t name_bytes = rl_read_u32(reader);

    struct tables tables = {.has_leap_seconds = leap_seconds > 0};
    tables.times = rl_read_bytes(reader, changes * time_bytes);
    tables.type_of_each = rl_read_bytes(reader, changes);
    tables.types = rl_read_bytes(reader, types * TYPE_BYTES);
    rl_read_bytes(reader, name_bytes + leap_seconds * (time_bytes + 4) + indicators);
    return tables;
}

static bool offset_of_type(const struct tables *tables, size_t type, int64_t *offset)
{
    if (type >= tables->types.size / TYPE_BYTES)
        return false;
    *offset = (int32_t)rl_get_u32(tables->types.data + type * TYPE_BYTES);
    return *offset > -2 * SECONDS_PER_DAY && *offset < 2 * SECONDS_PER_DAY;
}

static bool fill_changes(struct time_zone *zone, const struct tables *tables)
{
    for (size_t i = 0; i < tables->type_of_each.size; i++) {
        struct change *change = &zone->changes[i];
        change->at = (int64_t)rl_get_u64(tables->times.data + i * sizeof change->at);
        if (!offset_of_type(tables, tables->type_of_each.data[i], &change->offset) ||
            change->at > LATEST_CHANGE || change->at <= (i ? change[-1].at : -LATEST_CHANGE))
            return false;
    }
    return offset_of_type(tables, 0, &zone->first_offset);
}

relive_status rl_time_zone_decode(struct slice file, const struct allocator *allocator,
                                  struct time_zone **zone, relive_error *error)
{
    struct reader reader = rl_reader(file);
    read_tables(&reader, 4);
    struct tables tables = read_tables(&reader, 8);
    if (reader.failed)
        return rl_fail(error, RELIVE_INVALID, "it is not a whole TZif file of version 2 or later");
    if (tables.has_leap_seconds)
        return rl_fail(error, RELIVE_INVALID,
                       "it counts leap seconds, which stored times do not; leave out 'right/'");
    struct time_zone *decoded = create(tables.type_of_each.size, allocator);
    if (!decoded)
        return rl_no_memory(error);
    reader.failed = !fill_changes(decoded, &tables);
    read_footer(&reader, decoded);
    if (reader.failed) {
        rl_release(allocator, decoded);
        return rl_fail(error, RELIVE_INVALID, "its TZif file is damaged; reinstall tzdata");
    }
    *zone = decoded;
    return RELIVE_OK;
}

/* With no dots in it, a name cannot lead out of the folder. */
static bool is_zone_name(const char *name)
{
    size_t size = 0;
    while (name[size] && (is_letter(name[size]) || strchr("0123456789_+-/", name[size])))
        size++;
    return !name[size] && is_letter(name[0]) && size <= MAX_NAME_BYTES;
}

/* Gives 0, or an errno. */
static int read_file(const char *name, struct buffer *contents)
{
    if (!is_zone_name(name))
        return ENOENT;
    char path[sizeof ZONE_FOLDER + 1 + MAX_NAME_BYTES];
    snprintf(path, sizeof path, ZONE_FOLDER "/%s", name);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return errno;
    int failure = 0;
    for (ssize_t got = 1; got && !failure;) {
        uint8_t *room = rl_buffer_reserve(contents, READ_BYTES);
        got = room ? read(file, room, READ_BYTES) : 0;
        if (got > 0)
            contents->size += (size_t)got;
        if (got < 0 && errno != EINTR)
            failure = errno;
        if (contents->size > MAX_FILE_BYTES)
            failure = EFBIG;
    }
    close(file);
    return failure;
}

relive_status rl_time_zone_read(const char *name, const struct allocator *allocator,
                                struct time_zone **zone, relive_error *error)
{
    struct buffer contents = rl_buffer(allocator);
    int failure = read_file(name, &contents);
    relive_status status;
    if (contents.failed || (!failure && !contents.data))
        status = rl_no_memory(error);
    else if (failure == ENOENT || failure == ENOTDIR || failure == EISDIR)
        status = rl_fail(error, RELIVE_INVALID,
                         "there is none of that name in " ZONE_FOLDER
                         "; give UTC, an offset such as +02:00, or a name such as Europe/Prague");
    else if (failure)
        status = rl_fail_errno(error, failure, "cannot read it from " ZONE_FOLDER);
    else
        status = rl_time_zone_decode(rl_buffer_slice(&contents), allocator, zone, error);
    rl_buffer_free(&contents);
    return status == RELIVE_OK ? status : rl_context(error, status, "the time zone " QUOTED, name);
}

static int64_t local_time_of(const struct yearly_change *change, int64_t year)
{
    int64_t day =
        rl_days_of((struct date){year, change->form == BY_WEEKDAY ? change->month : 1, 1});
    if (change->form == BY_WEEKDAY) {
        int64_t into_month =
            rl_floor_modulo(change->day - (day + THURSDAY), 7) + (int64_t)(change->week - 1) * 7;
        day += into_month < rl_days_in_month(year, change->month) ? into_month : into_month - 7;
    } else if (change->form == BY_DAY_WITHOUT_LEAP) {
        day += change->day - 1 + (change->day >= 60 && rl_days_in_month(year, 2) == 29);
    } else {
        day += change->day;
    }
    return day * SECONDS_PER_DAY + change->time;
}

/* Whether local clocks have left behind both readings that the moment of the change has. */
static bool has_passed(struct change change, int64_t offset_before, int64_t local)
{
    return local >= change.at + (change.offset > offset_before ? change.offset : offset_before);
}

/* `latest` is the table's last change. Where summer never ends, one year's end is the next one's
 * start, and the start must win. */
static int64_t offset_by_rule(const struct rule *rule, struct change latest, int64_t local)
{
    int64_t this_year = rl_date_of(rl_floor_divide(local, SECONDS_PER_DAY)).year;
    for (int64_t year = this_year - 2; year <= this_year + 1; year++) {
        struct change start = {local_time_of(&rule->start, year) - rule->standard, rule->summer};
        struct change end = {local_time_of(&rule->end, year) - rule->summer, rule->standard};
        if (start.at >= latest.at && has_passed(start, rule->standard, local))
            latest = start;
        if (end.at > latest.at && has_passed(end, rule->summer, local))
            latest = end;
    }
    return latest.offset;
}

int64_t rl_time_zone_offset(const struct time_zone *zone, int64_t local)
{
    size_t passed = 0;
    for (size_t high = zone->change_count; passed < high;) {
        size_t middle = passed + (high - passed) / 2;
        if (has_passed(zone->changes[middle],
                       middle ? zone->changes[middle - 1].offset : zone->first_offset, local))
            passed = middle + 1;
        else
            high = middle;
    }
    struct change latest =
        passed ? zone->changes[passed - 1] : (struct change){INT64_MIN, zone->first_offset};
    if (passed == zone->change_count && zone->rule.has_summer)
        return offset_by_rule(&zone->rule, latest, local);
    return latest.offset;
}
