/* Scratch memory that is given back all at once. A tool header. */
#ifndef RELIVE_BASE_ARENA_H
#define RELIVE_BASE_ARENA_H

#include "base/allocator.h"

struct arena {
    const struct allocator *allocator;
    struct arena_chunk *newest;
    size_t used; /* of the newest chunk */
};

static inline struct arena rl_arena(const struct allocator *allocator)
{
    return (struct arena){.allocator = allocator};
}

/* Aligned for any type; NULL if memory runs out. */
RELIVE_TOOL void *rl_arena_allocate(struct arena *arena, size_t size);
/* A copy with a NUL after it. */
RELIVE_TOOL char *rl_arena_copy_text(struct arena *arena, const void *text, size_t size);
/* Forgets all that was allocated, and keeps one modest chunk for next time. */
RELIVE_TOOL void rl_arena_reset(struct arena *arena);
/* Leaves it empty and usable. */
RELIVE_TOOL void rl_arena_free(struct arena *arena);

RELIVE_TOOL ProtobufCAllocator rl_arena_for_protobuf(struct arena *arena);

#endif
