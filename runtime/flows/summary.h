/* Numbers in flows: reading one from a field, and the statistics of many. The host's locale plays
 * no part, and no NaN or infinity is ever taken in or written out. */
#ifndef RELIVE_RUNTIME_FLOWS_SUMMARY_H
#define RELIVE_RUNTIME_FLOWS_SUMMARY_H

#include "base/json.h"

/* What is known of how one column of one input writes numbers. Start it zeroed, but for `local`. */
struct notation {
    bool local; /* a CSV file with semicolons, where a comma is the usual decimal mark */
    bool has_decimal_comma, has_decimal_point; /* some value could only be read so */
};

enum number_reading {
    NUMBER_PLAIN,   /* it reads the same with no notation */
    NUMBER_LOCAL,   /* it needed the notation, as 1.234,5 does */
    NUMBER_SKIPPED, /* blank, null, not a number, or beyond a double */
    NUMBER_AMBIGUOUS
};

/* Reads a JSON number or text; pass JSON_NULL for a missing field. `notation` may be NULL, and
 * learns from each value, so a first pass over a file settles more doubts. Only NUMBER_AMBIGUOUS
 * sets the error, which quotes the text; the caller adds the place, and refuses the row. */
enum number_reading rl_number_read(enum json_kind kind, struct slice text,
                                   struct notation *notation, double *value, relive_error *error);
/* In the fewest digits that read back the same; null unless it is finite. */
void rl_number_write(struct buffer *to, double value);

/* Zeroed, it is empty. Read it through the functions below, but for count, min and max. */
struct summary {
    uint64_t count;
    double min, max;
    double sum, sum_error;
    double origin;  /* the first value. Taking it off the others keeps their small differences */
    double mean;    /* less the origin */
    double squares; /* of the distances from the mean, summed */
};

void rl_summary_add(struct summary *summary, double value);
struct summary rl_summary_of(const double *values, size_t count);
/* From what another program computed. `variance` is the population's. */
struct summary rl_summary_from(uint64_t count, double sum, double mean, double variance, double min,
                               double max);

/* Each is NaN when there are no values, and may be an infinity or NaN after an overflow. */
double rl_summary_sum(const struct summary *summary);
double rl_summary_mean(const struct summary *summary);
double rl_summary_sd(const struct summary *summary); /* of the population */

/* "count":3,"sum":9,"avg":3,"sd":2.16,"min":1,"max":6 with no braces, so that more can follow. */
void rl_summary_write(struct buffer *to, const struct summary *summary);

/* 8 bytes, the same on every machine. Loading too few sets `reader->failed`. */
void rl_number_save(struct buffer *to, double value);
double rl_number_load(struct reader *reader);

/* Exact, in linear time; it reorders the values. NaN if there are none. */
double rl_median_of(double *values, size_t count);

#endif
