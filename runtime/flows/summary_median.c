/* Exact medians: of a batch by selection, and of a stream by two heaps.
 *
 * Both heaps have their least item on top. `lower` holds the smaller half negated, and has the odd
 * one. */
#include "runtime/flows/summary.h"

#include "base/array.h"

#include <math.h>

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

/* There is room for it. */
static void push(struct buffer *heap, double value)
{
    double *items = ITEMS(double, heap);
    size_t at = LENGTH(double, heap);
    heap->size += sizeof value;
    for (; at && value < items[(at - 1) / 2]; at = (at - 1) / 2)
        items[at] = items[(at - 1) / 2];
    items[at] = value;
}

/* Adds the value, and takes out the least. */
static double exchange(struct buffer *heap, double value)
{
    double *items = ITEMS(double, heap);
    size_t count = LENGTH(double, heap), at = 0;
    if (!count || value <= items[0])
        return value;
    double least = items[0];
    for (size_t child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && items[child + 1] < items[child];
        if (value <= items[child])
            break;
        items[at] = items[child];
    }
    items[at] = value;
    return least;
}

bool rl_running_median_add(struct running_median *median, double value)
{
    bool is_even = median->lower.size == median->upper.size;
    struct buffer *growing = is_even ? &median->lower : &median->upper;
    if (!rl_buffer_reserve(growing, sizeof value)) {
        growing->failed = false;
        return false;
    }
    push(growing, is_even ? -exchange(&median->upper, value) : -exchange(&median->lower, -value));
    return true;
}

double rl_running_median_value(const struct running_median *median)
{
    if (!median->lower.size)
        return NAN;
    double below = -ITEMS(double, &median->lower)[0];
    if (median->lower.size > median->upper.size)
        return below;
    return midpoint(below, ITEMS(double, &median->upper)[0]);
}

size_t rl_running_median_count(const struct running_median *median)
{
    return LENGTH(double, &median->lower) + LENGTH(double, &median->upper);
}

void rl_running_median_free(struct running_median *median)
{
    rl_buffer_free(&median->lower);
    rl_buffer_free(&median->upper);
}

static void save_heap(struct buffer *to, const struct buffer *heap)
{
    for (size_t i = 0; i < LENGTH(double, heap); i++)
        rl_number_save(to, ITEMS(double, heap)[i]);
}

void rl_running_median_save(struct buffer *to, const struct running_median *median)
{
    rl_buffer_append_u64(to, rl_running_median_count(median));
    save_heap(to, &median->lower);
    save_heap(to, &median->upper);
}

static bool load_heap(struct reader *reader, struct buffer *heap, size_t count)
{
    if (count && !rl_buffer_extend(heap, count * sizeof(double)))
        return false;
    for (size_t i = 0; i < count; i++)
        ITEMS(double, heap)[i] = rl_number_load(reader);
    return true;
}

bool rl_running_median_load(struct reader *reader, struct running_median *median)
{
    uint64_t count = rl_read_u64(reader);
    reader->failed |= count > reader->left / sizeof(double);
    if (!reader->failed && load_heap(reader, &median->lower, (size_t)(count - count / 2)) &&
        load_heap(reader, &median->upper, (size_t)(count / 2)))
        return true;
    rl_running_median_free(median);
    return false;
}
