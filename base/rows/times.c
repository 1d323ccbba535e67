/* Settling what a column's times mean: by a format, as numbers since 1970, or by their spelling. */
#include "base/rows/times.h"

#include "base/error.h"
#include "base/number_text.h"
#include "base/rows/names.h"
#include "base/rows/spelling.h"
#include "base/text.h"
#include "base/time_zone.h"

#include <limits.h>
#include <stdio.h>
#include <time.h>

#define MICROS_PER_SECOND INT64_C(1000000)
#define LAST_MICROS INT64_C(253402300799999999)  /* of the year 9999 */
#define FIRST_MICROS INT64_C(-62135596800000000) /* of the year 1 */

enum {
    TEXT_BYTES = 256, /* of a format, and of a value for it */
    LONGEST_SHOWN = 100,
    /* Since 1970, 9 or 10 digits are seconds from 1973 to 2286, and each finer unit has 3 more. */
    SECONDS_DIGITS = 9,
};

static const struct {
    const char *name;
    int64_t ns;
} epoch_units[] = {{"s", 1000000000}, {"ms", 1000000}, {"us", 1000}, {"ns", 1}, {"%s", 1000000000}};

static relive_status refuse(struct slice text, relive_status status, const char *cause,
                            relive_error *error)
{
    return rl_fail(error, status, "'%.*s' %s",
                   (int)(text.size < LONGEST_SHOWN ? text.size : LONGEST_SHOWN),
                   (const char *)text.data, cause);
}

/* Where the first of these conversions stands, or NULL. */
static const char *find_conversion(const char *format, const char *letters)
{
    for (const char *at = format; (at = strchr(at, '%')) && at[1]; at += 2) {
        if (strchr(letters, at[1]))
            return at;
    }
    return NULL;
}

relive_status rl_time_column_init(struct time_column *column, const char *format,
                                  const struct time_zone *zone, relive_error *error)
{
    *column = (struct time_column){.format = format, .zone = zone};
    for (size_t i = 0; format && i < COUNT_OF(epoch_units); i++) {
        if (strcmp(format, epoch_units[i].name) == 0)
            column->epoch_unit_ns = epoch_units[i].ns;
    }
    if (!format || column->epoch_unit_ns)
        return RELIVE_OK;
    /* strptime reads %Z and ignores it, and turns %s into the process's own zone. */
    if (find_conversion(format, "Zs"))
        return rl_fail(error, RELIVE_INVALID,
                       "--time-format takes no %%Z, and %%s only alone; write a zone's letters as "
                       "they stand, and give --timezone");
    if (strlen(format) >= TEXT_BYTES || !find_conversion(format, "YyFDcx"))
        return rl_fail(error, RELIVE_INVALID,
                       "--time-format " QUOTED " is not a format with a year, such as "
                       "'%%d/%%m/%%Y %%H:%%M:%%S', nor one of s, ms, us and ns",
                       format);
    return RELIVE_OK;
}

static bool is_date(struct date date)
{
    return date.year >= 1 && date.month >= 1 && date.month <= 12 && date.day >= 1 &&
           date.day <= rl_days_in_month(date.year, date.month);
}

static bool is_real(const struct spelling *time)
{
    bool ends_day = time->hour == 24 && !time->minute && !time->second && !time->nanos;
    return is_date(time->date) && (time->hour < 24 || ends_day) && time->minute < 60 &&
           time->second <= 60;
}

static relive_status to_micros(const struct time_column *column, struct slice text,
                               const struct spelling *spelling, int64_t *time, relive_error *error)
{
    if (!is_real(spelling))
        return refuse(text, RELIVE_INVALID, "is not a time: there is no such date or time of day",
                      error);
    int64_t local = rl_days_of(spelling->date) * SECONDS_PER_DAY +
                    spelling->hour * SECONDS_PER_HOUR + spelling->minute * SECONDS_PER_MINUTE +
                    spelling->second;
    int64_t offset = spelling->offset;
    if (!spelling->has_offset && column->zone)
        offset = rl_time_zone_offset(column->zone, local);
    *time = (local - offset) * MICROS_PER_SECOND + spelling->nanos / 1000;
    return RELIVE_OK;
}

/* strptime has no %f, and forgets between calls what %p needs. So the fraction is cut out of the
 * value and the format, and what is left is read in one call. */
static bool cut_fraction(char *value, char *format, int32_t *nanos)
{
    const char *conversion = find_conversion(format, "f");
    if (!conversion)
        return true;
    char *cut = format + (conversion - format);
    *cut = '\0';
    struct tm unused = {0};
    char *digits = strptime(value, format, &unused);
    if (!digits)
        return false;
    size_t count = strspn(digits, "0123456789");
    *nanos = rl_nanos_of(rl_slice(digits, count));
    memmove(digits, digits + count, strlen(digits + count) + 1);
    memmove(cut, cut + 2, strlen(cut + 2) + 1);
    return count != 0;
}

static bool read_formatted(const char *given, struct slice text, struct spelling *spelling)
{
    char value[TEXT_BYTES], format[TEXT_BYTES];
    if (text.size >= sizeof value || memchr(text.data, '\0', text.size))
        return false;
    *rl_put_slice((uint8_t *)value, text) = '\0';
    memcpy(format, given, strlen(given) + 1);
    int32_t nanos = 0;
    struct tm parts = {.tm_mday = 1, .tm_gmtoff = LONG_MIN};
    const char *end = cut_fraction(value, format, &nanos) ? strptime(value, format, &parts) : NULL;
    bool has_offset = parts.tm_gmtoff != LONG_MIN;
    *spelling = (struct spelling){.date = {parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday},
                                  .hour = parts.tm_hour,
                                  .minute = parts.tm_min,
                                  .second = parts.tm_sec,
                                  .nanos = nanos,
                                  .has_offset = has_offset,
                                  .offset = has_offset ? parts.tm_gmtoff : 0};
    return end && !*end;
}

/* Digit by digit, since a double would lose the last of them. */
static relive_status read_epoch(struct slice text, const struct decimal *number, int64_t unit_ns,
                                int64_t *time, relive_error *error)
{
    int64_t digits = (int64_t)number->whole.size + number->exponent - 3;
    for (; unit_ns > 1; unit_ns /= 10)
        digits++;
    int64_t micros = 0, limit = number->negative ? -FIRST_MICROS : LAST_MICROS;
    size_t whole = number->whole.size, written = whole + number->fraction.size;
    for (size_t i = 0; (int64_t)i < digits && micros <= limit && (micros || i < written); i++) {
        int digit = i < whole     ? number->whole.data[i]
                    : i < written ? number->fraction.data[i - whole]
                                  : '0';
        micros = micros * 10 + (digit - '0');
    }
    if (micros > limit)
        return refuse(text, RELIVE_INVALID,
                      "is outside the years 1 to 9999; is the unit in --time-format right?", error);
    *time = number->negative ? -micros : micros;
    return RELIVE_OK;
}

/* A number is a date such as 20111011, or counts from 1970 in the one unit that makes it recent. */
static relive_status read_number(const struct time_column *column, struct slice text,
                                 const struct decimal *number, int64_t *time, relive_error *error)
{
    int64_t digits = (int64_t)number->whole.size + number->exponent, past = digits - SECONDS_DIGITS;
    bool is_epoch = !number->negative && number->whole.data[0] != '0' && past >= 0 && past < 12 &&
                    past % 3 != 2;
    struct spelling spelling;
    bool is_compact = (digits == 8 || digits == 12 || digits == 14) && !number->negative &&
                      rl_spelling_read(text, &spelling) && is_real(&spelling) &&
                      spelling.date.year >= 1900 && spelling.date.year < 2200;
    if (is_epoch == is_compact)
        return refuse(text, RELIVE_CONFLICT,
                      "could be a date or a count since 1970; say which with --time-format, such "
                      "as '%y%m%d', or s, ms, us or ns",
                      error);
    return is_compact ? to_micros(column, text, &spelling, time, error)
                      : read_epoch(text, number, epoch_units[past / 3].ns, time, error);
}

static struct date swapped(struct date date)
{
    return (struct date){date.year, date.day, date.month};
}

/* The order that the date itself shows, which the column takes note of. */
static enum date_order note_order(struct time_column *column, struct date date)
{
    if (is_date(date) == is_date(swapped(date)))
        return ORDER_UNKNOWN;
    enum date_order order = is_date(date) ? ORDER_DAY_FIRST : ORDER_MONTH_FIRST;
    column->order = column->order == ORDER_UNKNOWN || column->order == order ? order : ORDER_MIXED;
    return order;
}

void rl_time_column_survey(struct time_column *column, struct slice text)
{
    struct spelling spelling;
    bool is_iso = text.size > 7 && text.data[4] == '-' && text.data[7] == '-';
    if (!column->format && !is_iso && rl_spelling_read(rl_trim(text), &spelling) &&
        spelling.doubt == DOUBT_ORDER)
        note_order(column, spelling.date);
}

/* NULL, or what stays in doubt. */
static const char *settle(struct time_column *column, struct spelling *spelling)
{
    if (spelling->doubt == DOUBT_YEAR)
        return "does not show which number is the year; say so with --time-format, such as "
               "'%d/%m/%y' or '%m/%d/%y %H:%M'";
    if (spelling->doubt == DOUBT_ZONE)
        return "names its zone by letters, which are ambiguous; give --timezone, and a "
               "--time-format that has those letters, such as '%Y-%m-%d %H:%M:%S EST'";
    struct date *date = &spelling->date;
    if (spelling->doubt == DOUBT_NONE || date->day == date->month)
        return NULL;
    enum date_order order = note_order(column, *date);
    if (order == ORDER_UNKNOWN && is_date(*date)) {
        order = column->order;
        if (order == ORDER_UNKNOWN)
            return "is ambiguous: the day or the month could come first, and no other value "
                   "settles it; say which with --time-format, such as '%d/%m/%Y' or "
                   "'%m/%d/%Y %H:%M'";
        if (order == ORDER_MIXED)
            return "is ambiguous: some other values have the day first, and some the month; say "
                   "which is right with --time-format, such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'";
    }
    if (order == ORDER_MONTH_FIRST)
        *date = swapped(*date);
    return NULL;
}

relive_status rl_time_column_read(struct time_column *column, struct slice text, int64_t *time,
                                  relive_error *error)
{
    text = rl_trim(text);
    if (!text.size)
        return rl_fail(error, RELIVE_INVALID, "the time is blank");
    if (!column->format && rl_time_parse(text, column->zone, time, NULL) == RELIVE_OK)
        return RELIVE_OK;
    struct decimal number;
    struct spelling spelling;
    if (column->format) {
        if (column->epoch_unit_ns && rl_decimal_parse(text, &number))
            return read_epoch(text, &number, column->epoch_unit_ns, time, error);
        if (!column->epoch_unit_ns && read_formatted(column->format, text, &spelling))
            return to_micros(column, text, &spelling, time, error);
        char cause[TEXT_BYTES * 2];
        snprintf(cause, sizeof cause, "does not fit --time-format '%s'", column->format);
        return refuse(text, RELIVE_INVALID, cause, error);
    }
    if (rl_decimal_parse(text, &number))
        return read_number(column, text, &number, time, error);
    if (!rl_spelling_read(text, &spelling))
        return refuse(text, RELIVE_INVALID,
                      "is not a time in a known spelling; describe it with --time-format, such as "
                      "'%d/%m/%Y %H:%M:%S'",
                      error);
    const char *doubt = settle(column, &spelling);
    return doubt ? refuse(text, RELIVE_CONFLICT, doubt, error)
                 : to_micros(column, text, &spelling, time, error);
}
