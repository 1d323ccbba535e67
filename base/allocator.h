/* The table behind every allocation, so that a test can count or fail them. A tool header. */
#ifndef RELIVE_BASE_ALLOCATOR_H
#define RELIVE_BASE_ALLOCATOR_H

#include "base/tool.h"

#include <protobuf-c/protobuf-c.h>

/* The functions behave as malloc, realloc and free do, from any thread. */
struct allocator {
    void *(*allocate)(void *context, size_t size);
    void *(*reallocate)(void *context, void *memory, size_t size);
    void (*release)(void *context, void *memory);
    void *context;
};

/* The C library's. */
RELIVE_TOOL const struct allocator *rl_system_allocator(void);

static inline void *rl_allocate(const struct allocator *allocator, size_t size)
{
    return allocator->allocate(allocator->context, size);
}

static inline void *rl_reallocate(const struct allocator *allocator, void *memory, size_t size)
{
    return allocator->reallocate(allocator->context, memory, size);
}

static inline void rl_release(const struct allocator *allocator, void *memory)
{
    if (memory)
        allocator->release(allocator->context, memory);
}

/* NULL also if count * size overflows. A large one is taken to be a table: see below. */
RELIVE_TOOL void *rl_allocate_zeroed(const struct allocator *allocator, size_t count, size_t size);

/* Asks for huge pages under a large table that is read at random, where most of a look-up's time
 * goes to address translation. It is only advice, and comes before the memory is first written. */
void rl_advise_random_access(void *memory, size_t size);

/* A copy with a NUL after it. */
RELIVE_TOOL char *rl_copy_text(const struct allocator *allocator, const void *text, size_t size);

/* Makes room for `needed` items in an array that grows by doubling. Returns the array, which may
 * have moved, or NULL with the old one and its capacity untouched. */
RELIVE_TOOL void *rl_grow_array(const struct allocator *allocator, void *items, size_t *capacity,
                                size_t needed, size_t item_size);

static inline ProtobufCAllocator rl_allocator_for_protobuf(const struct allocator *allocator)
{
    return (ProtobufCAllocator){allocator->allocate, allocator->release, allocator->context};
}

#endif
