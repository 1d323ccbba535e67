/* Bytes that grow. A tool header.
 *
 * When memory runs out `failed` is set and stays set until the buffer is cleared, and the contents
 * mean nothing. So a writer appends freely, and checks once. */
#ifndef RELIVE_BASE_BUFFER_H
#define RELIVE_BASE_BUFFER_H

#include "base/allocator.h"
#include "base/bytes.h"

struct buffer {
    const struct allocator *allocator;
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

static inline struct buffer rl_buffer(const struct allocator *allocator)
{
    return (struct buffer){.allocator = allocator};
}

/* Leaves it empty and usable. */
RELIVE_TOOL void rl_buffer_free(struct buffer *buffer);
/* Empties it, and gives its memory back if it holds more than `keep_bytes`. */
RELIVE_TOOL void rl_buffer_reset(struct buffer *buffer, size_t keep_bytes);
RELIVE_TOOL bool rl_buffer_grow(struct buffer *buffer, size_t extra);
RELIVE_TOOL void rl_buffer_printf(struct buffer *buffer, const char *format, ...)
    RELIVE_PRINTF(2, 3);

static inline void rl_buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

/* Room for `extra` bytes at the end, which `size` does not count yet; or NULL. */
static inline uint8_t *rl_buffer_reserve(struct buffer *buffer, size_t extra)
{
    if ((!buffer->data || extra > buffer->capacity - buffer->size) &&
        !rl_buffer_grow(buffer, extra))
        return NULL;
    return buffer->data + buffer->size;
}

/* The same, but counted. */
static inline uint8_t *rl_buffer_extend(struct buffer *buffer, size_t extra)
{
    uint8_t *room = rl_buffer_reserve(buffer, extra);
    if (room)
        buffer->size += extra;
    return room;
}

static inline void rl_buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    uint8_t *room = rl_buffer_extend(buffer, size);
    if (room && size)
        memcpy(room, data, size);
}

static inline void rl_buffer_append_text(struct buffer *buffer, const char *text)
{
    rl_buffer_append(buffer, text, strlen(text));
}

static inline void rl_buffer_append_u8(struct buffer *buffer, uint8_t value)
{
    rl_buffer_append(buffer, &value, 1);
}

static inline void rl_buffer_append_u32(struct buffer *buffer, uint32_t value)
{
    uint8_t *room = rl_buffer_extend(buffer, 4);
    if (room)
        rl_put_u32(room, value);
}

static inline void rl_buffer_append_u64(struct buffer *buffer, uint64_t value)
{
    uint8_t *room = rl_buffer_extend(buffer, 8);
    if (room)
        rl_put_u64(room, value);
}

static inline void rl_buffer_append_varint(struct buffer *buffer, uint64_t value)
{
    uint8_t *room = rl_buffer_extend(buffer, rl_varint_size(value));
    if (room)
        rl_put_varint(room, value);
}

/* A varint, then that many bytes. */
static inline void rl_buffer_append_sized(struct buffer *buffer, struct slice bytes)
{
    rl_buffer_append_varint(buffer, bytes.size);
    rl_buffer_append(buffer, bytes.data, bytes.size);
}

static inline struct slice rl_buffer_slice(const struct buffer *buffer)
{
    return rl_slice(buffer->data, buffer->size);
}

#endif
