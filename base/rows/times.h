/* A column of times, as people write them. A tool header.
 *
 * 03/04/2020 is read by what the column's other values show. So give a file two passes: survey each
 * value, then read each. A pipe has only the second, and its earlier values settle its later ones.
 * Errors quote the value and name the flag that helps; the caller adds file, line and field. */
#ifndef RELIVE_BASE_ROWS_TIMES_H
#define RELIVE_BASE_ROWS_TIMES_H

#include "base/time_text.h"

enum date_order {
    ORDER_UNKNOWN,
    ORDER_DAY_FIRST,
    ORDER_MONTH_FIRST,
    ORDER_MIXED
};

/* It owns nothing. Use a fresh one for each file. */
struct time_column {
    const char *format;           /* or NULL */
    const struct time_zone *zone; /* for times without an offset; NULL for UTC */
    int64_t epoch_unit_ns;        /* if the format names one */
    enum date_order order;
};

/* `format` is `--time-format`: NULL, strptime's conversions with %f for a fraction, or one of "s",
 * "ms", "us" and "ns" for numbers since 1970. RELIVE_INVALID if it is none of these. It and the
 * zone are borrowed. */
RELIVE_TOOL relive_status rl_time_column_init(struct time_column *column, const char *format,
                                              const struct time_zone *zone, relive_error *error);

/* Notes what the value shows about the order of day and month. It is cheap for ISO times. */
RELIVE_TOOL void rl_time_column_survey(struct time_column *column, struct slice text);

/* Microseconds since 1970 UTC; it surveys the value first. RELIVE_INVALID if it is blank or no
 * time. RELIVE_CONFLICT if it is ambiguous: a survey of the rest may yet settle that, and otherwise
 * the whole column needs `--time-format`. */
RELIVE_TOOL relive_status rl_time_column_read(struct time_column *column, struct slice text,
                                              int64_t *time, relive_error *error);

#endif
