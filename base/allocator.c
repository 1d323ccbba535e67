/* The C library's allocator, and conveniences over any allocator. */
#include "base/allocator.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A size of 0 is rounded up, so that NULL always means failure. */
static void *system_allocate(void *context, size_t size)
{
    (void)context;
    return malloc(size ? size : 1);
}

static void *system_reallocate(void *context, void *memory, size_t size)
{
    (void)context;
    return realloc(memory, size ? size : 1);
}

static void system_release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

const struct allocator *rl_system_allocator(void)
{
    static const struct allocator table = {system_allocate, system_reallocate, system_release,
                                           NULL};
    return &table;
}

void *rl_allocate_zeroed(const struct allocator *allocator, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes))
        return NULL;
    void *memory = rl_allocate(allocator, bytes);
    rl_advise_random_access(memory, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void rl_advise_random_access(void *memory, size_t size)
{
    const size_t huge = (size_t)2 << 20;
    size_t skipped = -(uintptr_t)memory & (huge - 1);
    if (memory && size >= skipped + huge)
        madvise((uint8_t *)memory + skipped, (size - skipped) & ~(huge - 1), MADV_HUGEPAGE);
}

char *rl_copy_text(const struct allocator *allocator, const void *text, size_t size)
{
    char *copy = rl_allocate(allocator, size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    return copy;
}

void *rl_grow_array(const struct allocator *allocator, void *items, size_t *capacity, size_t needed,
                    size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    size_t wanted = *capacity > 4 ? *capacity * 2 : 8;
    if (wanted < needed)
        wanted = needed;
    size_t bytes;
    if (__builtin_mul_overflow(wanted, item_size, &bytes))
        return NULL;
    void *grown = rl_reallocate(allocator, items, bytes);
    if (grown)
        *capacity = wanted;
    return grown;
}
