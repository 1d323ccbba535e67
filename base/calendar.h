/* The Gregorian calendar, extended to every year. Days count from 1970-01-01. */
#ifndef RELIVE_BASE_CALENDAR_H
#define RELIVE_BASE_CALENDAR_H

#include <relive/api.h>

#define SECONDS_PER_MINUTE INT64_C(60)
#define SECONDS_PER_HOUR INT64_C(3600)
#define SECONDS_PER_DAY INT64_C(86400)

/* Years are counted from March here, which puts the leap day last. They repeat in eras of 400. */
enum {
    DAYS_PER_ERA = 146097,
    DAYS_FROM_MARCH_0000 = 719468,
};

struct date {
    int64_t year;
    int month; /* from 1 */
    int day;   /* from 1 */
};

/* Both round down, for a positive divisor. */
static inline int64_t rl_floor_divide(int64_t value, int64_t divisor)
{
    return value / divisor - (value % divisor < 0);
}

static inline int64_t rl_floor_modulo(int64_t value, int64_t divisor)
{
    return value % divisor + (value % divisor < 0 ? divisor : 0);
}

static inline int rl_days_in_month(int64_t year, int month)
{
    if (month == 2)
        return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) ? 29 : 28;
    return month == 4 || month == 6 || month == 9 || month == 11 ? 30 : 31;
}

static inline int64_t rl_days_of(struct date date)
{
    int64_t year = date.year - (date.month <= 2);
    int64_t year_of_era = rl_floor_modulo(year, 400);
    int day_of_year = (153 * ((date.month + 9) % 12) + 2) / 5 + date.day - 1;
    return rl_floor_divide(year, 400) * DAYS_PER_ERA + year_of_era * 365 + year_of_era / 4 -
           year_of_era / 100 + day_of_year - DAYS_FROM_MARCH_0000;
}

static inline struct date rl_date_of(int64_t days)
{
    int64_t era = rl_floor_divide(days + DAYS_FROM_MARCH_0000, DAYS_PER_ERA);
    int day = (int)rl_floor_modulo(days + DAYS_FROM_MARCH_0000, DAYS_PER_ERA);
    int year = (day - day / 1460 + day / 36524 - day / (DAYS_PER_ERA - 1)) / 365;
    day -= year * 365 + year / 4 - year / 100;
    int month = (5 * day + 2) / 153;
    return (struct date){era * 400 + year + (month >= 10), (month + 2) % 12 + 1,
                         day - (153 * month + 2) / 5 + 1};
}

#endif
