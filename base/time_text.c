/* Times to and from ISO 8601 text. */
#include "base/time_text.h"

#include "base/calendar.h"
#include "base/error.h"
#include "base/text.h"
#include "base/time_zone.h"

#define MICROS_PER_SECOND INT64_C(1000000)

enum {
    LONGEST_QUOTED_BYTES = 100,
};

/* A time as it was written. */
struct written_time {
    int64_t local; /* seconds since its own clock showed 1970 */
    struct slice fraction;
    int64_t offset;
    bool has_offset;
    bool has_seconds;
};

static inline void write_digits(struct buffer *to, char before, int64_t value, size_t count)
{
    uint8_t *text = rl_buffer_extend(to, count + (before != '\0'));
    if (!text)
        return;
    if (before)
        *text++ = (uint8_t)before;
    rl_put_digits(text, (uint64_t)value, count);
}

static void write_seconds(struct buffer *to, int64_t seconds)
{
    struct date date = rl_date_of(rl_floor_divide(seconds, SECONDS_PER_DAY));
    int64_t of_day = rl_floor_modulo(seconds, SECONDS_PER_DAY);
    if (date.year < 0)
        write_digits(to, '-', -date.year, 6);
    else if (date.year > 9999)
        write_digits(to, '+', date.year, 6);
    else
        write_digits(to, '\0', date.year, 4);
    write_digits(to, '-', date.month, 2);
    write_digits(to, '-', date.day, 2);
    write_digits(to, 'T', of_day / SECONDS_PER_HOUR, 2);
    write_digits(to, ':', of_day / SECONDS_PER_MINUTE % 60, 2);
    write_digits(to, ':', of_day % SECONDS_PER_MINUTE, 2);
}

void rl_time_write(struct buffer *to, int64_t time)
{
    write_seconds(to, rl_floor_divide(time, MICROS_PER_SECOND));
    write_digits(to, '.', rl_floor_modulo(time, MICROS_PER_SECOND), 6);
    rl_buffer_append_u8(to, 'Z');
}

void rl_nanos_write(struct buffer *to, int32_t nanos)
{
    if (!nanos)
        return;
    size_t count = NANO_DIGITS;
    for (; nanos % 1000 == 0; nanos /= 1000)
        count -= 3;
    write_digits(to, '.', nanos, count);
}

void rl_instant_write(struct buffer *to, struct instant instant)
{
    write_seconds(to, instant.seconds);
    rl_nanos_write(to, instant.nanos);
    rl_buffer_append_u8(to, 'Z');
}

int32_t rl_nanos_of(struct slice digits)
{
    int32_t nanos = 0;
    for (size_t i = 0; i < NANO_DIGITS; i++)
        nanos = nanos * 10 + (i < digits.size ? digits.data[i] - '0' : 0);
    return nanos;
}

static bool read_fixed(struct reader *reader, size_t count, int *value)
{
    *value = 0;
    for (size_t i = 0; i < count; i++) {
        uint8_t digit = rl_read_u8(reader);
        if (digit < '0' || digit > '9')
            return false;
        *value = *value * 10 + (digit - '0');
    }
    return true;
}

static bool skip_one_of(struct reader *reader, const char *characters)
{
    while (*characters && !rl_skip_character(reader, *characters))
        characters++;
    return *characters != '\0';
}

/* All that is left must be Z, +hh, +hhmm or +hh:mm, or the same with a minus. */
static bool read_offset(struct reader *reader, int64_t *offset)
{
    *offset = 0;
    if (skip_one_of(reader, "Zz"))
        return !reader->left;
    bool negative = rl_skip_character(reader, '-');
    int hours, minutes = 0;
    if ((!negative && !rl_skip_character(reader, '+')) || !read_fixed(reader, 2, &hours))
        return false;
    if ((rl_skip_character(reader, ':') || reader->left) && !read_fixed(reader, 2, &minutes))
        return false;
    *offset = (hours * SECONDS_PER_HOUR + minutes * SECONDS_PER_MINUTE) * (negative ? -1 : 1);
    return hours <= 23 && minutes <= 59 && !reader->left;
}

/* The readers below give NULL, or what is wrong. */

static const char *read_time_of_day(struct reader *reader, struct written_time *time)
{
    int hour, minute, second = 0;
    if (!skip_one_of(reader, "Tt ") || !read_fixed(reader, 2, &hour) ||
        !rl_skip_character(reader, ':') || !read_fixed(reader, 2, &minute))
        return "T and hh:mm do not follow its date";
    time->has_seconds = rl_skip_character(reader, ':');
    if (time->has_seconds && !read_fixed(reader, 2, &second))
        return "its seconds are not two digits";
    if (time->has_seconds && skip_one_of(reader, ".,")) {
        time->fraction = rl_read_digits(reader);
        if (!time->fraction.size)
            return "no digit follows its decimal point";
    }
    if (hour > 23 || minute > 59 || second > 60)
        return "there is no such time of day";
    time->local += hour * SECONDS_PER_HOUR + minute * SECONDS_PER_MINUTE + second;
    return NULL;
}

static const char *read_time(struct slice text, struct written_time *time)
{
    struct reader reader = rl_reader(text);
    int year, month, day;
    if (!read_fixed(&reader, 4, &year) || !rl_skip_character(&reader, '-') ||
        !read_fixed(&reader, 2, &month) || !rl_skip_character(&reader, '-') ||
        !read_fixed(&reader, 2, &day))
        return "it does not start with YYYY-MM-DD";
    if (month < 1 || month > 12 || day < 1 || day > rl_days_in_month(year, month))
        return "there is no such date";
    *time = (struct written_time){.local = rl_days_of((struct date){year, month, day}) *
                                           SECONDS_PER_DAY};
    const char *cause = reader.left ? read_time_of_day(&reader, time) : NULL;
    if (cause || !reader.left)
        return cause;
    rl_skip_character(&reader, ' ');
    time->has_offset = true;
    return read_offset(&reader, &time->offset) ? NULL : "what ends it is not Z or an offset";
}

relive_status rl_time_parse(struct slice text, const struct time_zone *zone, int64_t *time,
                            relive_error *error)
{
    struct written_time written;
    const char *cause = read_time(text, &written);
    if (cause)
        return rl_fail(error, RELIVE_INVALID,
                       "'%.*s' is not a time: %s; write it as 2011-10-11T11:45:40Z",
                       (int)(text.size < LONGEST_QUOTED_BYTES ? text.size : LONGEST_QUOTED_BYTES),
                       text.size ? (const char *)text.data : "", cause);
    if (zone && !written.has_offset)
        written.offset = rl_time_zone_offset(zone, written.local);
    *time =
        (written.local - written.offset) * MICROS_PER_SECOND + rl_nanos_of(written.fraction) / 1000;
    return RELIVE_OK;
}

bool rl_instant_parse(struct slice text, struct instant *instant)
{
    struct written_time written;
    if (read_time(text, &written) || !written.has_seconds || !written.has_offset ||
        written.fraction.size > NANO_DIGITS)
        return false;
    *instant = (struct instant){written.local - written.offset, rl_nanos_of(written.fraction)};
    return true;
}

relive_status rl_time_zone_load(const char *name, const struct allocator *allocator,
                                struct time_zone **zone, relive_error *error)
{
    struct reader reader = rl_reader(rl_slice_of(name));
    int64_t offset = 0;
    if (strcmp(name, "UTC") != 0 && strcmp(name, "utc") != 0 && !read_offset(&reader, &offset))
        return rl_time_zone_read(name, allocator, zone, error);
    *zone = rl_time_zone_fixed(offset, allocator);
    return *zone ? RELIVE_OK : rl_no_memory(error);
}
