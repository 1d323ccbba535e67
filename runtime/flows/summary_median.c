/* The exact median of a batch, by selection. */
#include "runtime/flows/summary.h"

#include <math.h>
#include <stdlib.h>

enum {
    MOST_ROUNDS = 64 /* of partitioning. Only values in a hostile order need more */
};

static double midpoint(double a, double b)
{
    return isfinite(a + b) ? (a + b) / 2 : a / 2 + b / 2;
}

static int compare_values(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static void swap(double *a, double *b)
{
    double kept = *a;
    *a = *b;
    *b = kept;
}

/* Puts at `rank` what sorting would, with nothing greater before it. */
static void select_rank(double *values, size_t count, size_t rank)
{
    size_t first = 0, end = count;
    uint64_t scatter = count;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        scatter = scatter * UINT64_C(6364136223846793005) + 1;
        double pivot = values[first + (scatter >> 24) % (end - first)];
        size_t less = first, at = first, greater = end;
        while (at < greater) {
            if (values[at] < pivot)
                swap(&values[less++], &values[at++]);
            else if (values[at] > pivot)
                swap(&values[at], &values[--greater]);
            else
                at++;
        }
        if (rank < less)
            end = less;
        else if (rank >= greater)
            first = greater;
        else
            return;
    }
    qsort(values + first, end - first, sizeof *values, compare_values);
}

double rl_median_of(double *values, size_t count)
{
    if (!count)
        return NAN;
    size_t middle = count / 2;
    select_rank(values, count, middle);
    if (count % 2)
        return values[middle];
    double below = values[0];
    for (size_t i = 1; i < middle; i++)
        below = values[i] > below ? values[i] : below;
    return midpoint(below, values[middle]);
}
