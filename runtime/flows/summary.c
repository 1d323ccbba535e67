/* Statistics that are updated one value at a time (Welford). */
#include "runtime/flows/summary.h"

#include "base/number_text.h"

#include <math.h>

void rl_number_write(struct buffer *to, double value)
{
    if (isfinite(value))
        rl_float_write(to, value, WIDTH_DOUBLE);
    else
        rl_buffer_append_text(to, "null");
}

/* Keeps what rounding takes from the sum (Neumaier). */
static void add_to_sum(struct summary *summary, double value)
{
    double sum = summary->sum + value;
    summary->sum_error += fabs(summary->sum) >= fabs(value) ? (summary->sum - sum) + value
                                                            : (value - sum) + summary->sum;
    summary->sum = sum;
}

void rl_summary_add(struct summary *summary, double value)
{
    if (!summary->count++)
        summary->origin = summary->min = summary->max = value;
    summary->min = value < summary->min ? value : summary->min;
    summary->max = value > summary->max ? value : summary->max;
    add_to_sum(summary, value);
    double shifted = value - summary->origin, distance = shifted - summary->mean;
    summary->mean += distance / (double)summary->count;
    summary->squares += distance * (shifted - summary->mean);
}

struct summary rl_summary_of(const double *values, size_t count)
{
    struct summary summary = {0};
    for (size_t i = 0; i < count; i++)
        rl_summary_add(&summary, values[i]);
    return summary;
}

struct summary rl_summary_from(uint64_t count, double sum, double mean, double variance, double min,
                               double max)
{
    if (!count)
        return (struct summary){0};
    return (struct summary){.count = count,
                            .min = min,
                            .max = max,
                            .sum = sum,
                            .origin = mean,
                            .squares = variance * (double)count};
}

double rl_summary_sum(const struct summary *summary)
{
    return summary->count ? summary->sum + summary->sum_error : NAN;
}

double rl_summary_mean(const struct summary *summary)
{
    if (!summary->count)
        return NAN;
    /* The sum is the more exact of the two, until it overflows. */
    double mean = rl_summary_sum(summary) / (double)summary->count;
    if (!isfinite(mean))
        mean = summary->origin + summary->mean;
    return isfinite(mean) ? fmin(fmax(mean, summary->min), summary->max) : mean;
}

double rl_summary_sd(const struct summary *summary)
{
    return summary->count ? sqrt(summary->squares / (double)summary->count) : NAN;
}

static void write_member(struct buffer *to, const char *key, double value)
{
    rl_buffer_append_text(to, key);
    rl_number_write(to, value);
}

void rl_summary_write(struct buffer *to, const struct summary *summary)
{
    rl_buffer_append_text(to, "\"count\":");
    rl_json_write_u64(to, summary->count);
    write_member(to, ",\"sum\":", rl_summary_sum(summary));
    write_member(to, ",\"avg\":", rl_summary_mean(summary));
    write_member(to, ",\"sd\":", rl_summary_sd(summary));
    write_member(to, ",\"min\":", summary->count ? summary->min : NAN);
    write_member(to, ",\"max\":", summary->count ? summary->max : NAN);
}

void rl_number_save(struct buffer *to, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    rl_buffer_append_u64(to, bits);
}

double rl_number_load(struct reader *reader)
{
    uint64_t bits = rl_read_u64(reader);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}
