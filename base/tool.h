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

/* For the few functions that every message or record passes, whose many small calls cost as much as
 * their work. All that a FLATTENED one calls is compiled into it, across files with link-time
 * optimisation, down to the functions that are OUT_OF_LINE because they are seldom needed. */
#define FLATTENED __attribute__((flatten))
#define OUT_OF_LINE __attribute__((noinline))
/* For what a compiler leaves as a call in a library of this size, though a call costs more. */
#define ALWAYS_INLINE __attribute__((always_inline)) inline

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
