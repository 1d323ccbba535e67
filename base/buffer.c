/* Bytes that grow. */
#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

enum {
    SMALLEST_CAPACITY = 64
};

void rl_buffer_free(struct buffer *buffer)
{
    rl_release(buffer->allocator, buffer->data);
    *buffer = rl_buffer(buffer->allocator);
}

void rl_buffer_reset(struct buffer *buffer, size_t keep_bytes)
{
    if (buffer->capacity > keep_bytes)
        rl_buffer_free(buffer);
    rl_buffer_clear(buffer);
}

OUT_OF_LINE bool rl_buffer_grow(struct buffer *buffer, size_t extra)
{
    size_t needed;
    uint8_t *grown = NULL;
    if (!__builtin_add_overflow(buffer->size, extra, &needed))
        grown = rl_grow_array(buffer->allocator, buffer->data, &buffer->capacity,
                              needed < SMALLEST_CAPACITY ? SMALLEST_CAPACITY : needed, 1);
    if (!grown) {
        buffer->failed = true;
        return false;
    }
    buffer->data = grown;
    return true;
}

void rl_buffer_printf(struct buffer *buffer, const char *format, ...)
{
    for (size_t room = SMALLEST_CAPACITY;;) {
        char *to = (char *)rl_buffer_reserve(buffer, room);
        if (!to)
            return;
        va_list arguments;
        va_start(arguments, format);
        int size = vsnprintf(to, room, format, arguments);
        va_end(arguments);
        if (size < 0) {
            buffer->failed = true;
            return;
        }
        if ((size_t)size < room) {
            buffer->size += (size_t)size;
            return;
        }
        room = (size_t)size + 1;
    }
}
