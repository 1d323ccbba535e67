/* Scratch memory: a list of chunks that double in size. */
#include "base/arena.h"

#include <stdalign.h>
#include <string.h>

enum {
    FIRST_CHUNK_BYTES = 256,
    LARGEST_KEPT_BYTES = 64 * 1024,
    LARGEST_DOUBLED_BYTES = 1024 * 1024,
};

struct arena_chunk {
    struct arena_chunk *older;
    size_t capacity;
    alignas(max_align_t) uint8_t bytes[];
};

static bool add_chunk(struct arena *arena, size_t size)
{
    size_t capacity = arena->newest ? arena->newest->capacity * 2 : FIRST_CHUNK_BYTES;
    if (capacity > LARGEST_DOUBLED_BYTES)
        capacity = LARGEST_DOUBLED_BYTES;
    if (capacity < size)
        capacity = size;
    struct arena_chunk *chunk = rl_allocate(arena->allocator, sizeof *chunk + capacity);
    if (!chunk)
        return false;
    chunk->older = arena->newest;
    chunk->capacity = capacity;
    arena->newest = chunk;
    arena->used = 0;
    return true;
}

void *rl_arena_allocate(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 4)
        return NULL;
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    if ((!arena->newest || size > arena->newest->capacity - arena->used) && !add_chunk(arena, size))
        return NULL;
    void *memory = arena->newest->bytes + arena->used;
    arena->used += size;
    return memory;
}

char *rl_arena_copy_text(struct arena *arena, const void *text, size_t size)
{
    char *copy = rl_arena_allocate(arena, size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, text, size);
    copy[size] = '\0';
    return copy;
}

static void release_chunks(const struct allocator *allocator, struct arena_chunk *chunk)
{
    while (chunk) {
        struct arena_chunk *older = chunk->older;
        rl_release(allocator, chunk);
        chunk = older;
    }
}

void rl_arena_reset(struct arena *arena)
{
    struct arena_chunk *kept = arena->newest;
    if (!kept || kept->capacity > LARGEST_KEPT_BYTES) {
        rl_arena_free(arena);
        return;
    }
    release_chunks(arena->allocator, kept->older);
    kept->older = NULL;
    arena->used = 0;
}

void rl_arena_free(struct arena *arena)
{
    release_chunks(arena->allocator, arena->newest);
    *arena = rl_arena(arena->allocator);
}

static void *protobuf_allocate(void *arena, size_t size)
{
    return rl_arena_allocate(arena, size);
}

static void protobuf_release(void *arena, void *memory)
{
    (void)arena;
    (void)memory;
}

ProtobufCAllocator rl_arena_for_protobuf(struct arena *arena)
{
    return (ProtobufCAllocator){protobuf_allocate, protobuf_release, arena};
}
