/* Marks what the command may use beyond the public API. A tool header.
 *
 * A header that says "A tool header." in its first comment is not installed, but cli/ may include
 * it. Its RELIVE_TOOL functions are exported under the private symbol version, with no promise. */
#ifndef RELIVE_BASE_TOOL_H
#define RELIVE_BASE_TOOL_H

#include <relive/api.h>

#define RELIVE_TOOL __attribute__((visibility("default")))

/* The struct that holds `member` at `pointer`. */
#define CONTAINER_OF(pointer, type, member) \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    CACHE_LINE_BYTES = 64
};

/* Starts fetching memory that is about to be written. Any address will do, even a stale one. */
static inline void rl_prefetch(const void *memory, size_t size)
{
    for (size_t offset = 0; memory && offset < size; offset += CACHE_LINE_BYTES)
        __builtin_prefetch((const char *)memory + offset, 1);
    /* GCC takes a function that only prefetches for one without effect, and drops calls to it. */
    __asm__ volatile("");
}

#endif
