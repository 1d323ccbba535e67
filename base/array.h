/* A buffer as an array of one type, and ordering by several numbers. */
#ifndef RELIVE_BASE_ARRAY_H
#define RELIVE_BASE_ARRAY_H

#include "base/buffer.h"

#include <stdlib.h>

#define ITEMS(type, buffer) ((type *)(void *)(buffer)->data)
#define LENGTH(type, buffer) ((buffer)->size / sizeof(type))
#define SORT(type, buffer, compare) \
    ((buffer)->size ? qsort((buffer)->data, LENGTH(type, buffer), sizeof(type), compare) : (void)0)

/* The first pair that differs decides. */
static inline int rl_compare_numbers(const uint64_t *a, const uint64_t *b, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i])
            return a[i] < b[i] ? -1 : 1;
    return 0;
}

#endif
