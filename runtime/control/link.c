/* Frames over a socket that does not block. */
#include "runtime/control/link.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 * 1024,
    KEPT_BYTES = 1024 * 1024,
};

relive_status rl_control_frame_parse(struct slice *bytes, size_t max_bytes,
                                     struct control_frame *frame)
{
    struct reader reader = rl_reader(*bytes);
    uint32_t size = rl_read_u32(&reader);
    if (reader.failed)
        return RELIVE_END;
    if (size == 0 || size > max_bytes)
        return RELIVE_INVALID;
    if (size > reader.left)
        return RELIVE_END;
    frame->type = rl_read_u8(&reader);
    frame->body = rl_read_bytes(&reader, size - 1);
    *bytes = rl_slice(reader.at, reader.left);
    return RELIVE_OK;
}

struct link rl_link(int descriptor, const struct allocator *allocator)
{
    return (struct link){.descriptor = descriptor,
                         .max_frame_bytes = CONTROL_MAX_FRAME_BYTES,
                         .in = rl_buffer(allocator),
                         .out = rl_buffer(allocator)};
}

void rl_link_close(struct link *link)
{
    /* A child of fork may hold a copy, which would keep the other end waiting. */
    shutdown(link->descriptor, SHUT_RDWR);
    close(link->descriptor);
    rl_buffer_free(&link->in);
    rl_buffer_free(&link->out);
}

/* Moves no more than it drops, so each byte is moved once on average. */
static void drop_used(struct buffer *buffer, size_t *used)
{
    if (*used == buffer->size) {
        rl_buffer_reset(buffer, KEPT_BYTES);
        *used = 0;
    } else if (*used >= buffer->size - *used) {
        memmove(buffer->data, buffer->data + *used, buffer->size - *used);
        buffer->size -= *used;
        *used = 0;
    }
}

void rl_link_read(struct link *link)
{
    if (link->has_ended)
        return;
    drop_used(&link->in, &link->taken);
    uint8_t *room = rl_buffer_reserve(&link->in, READ_BYTES);
    ssize_t count = room ? recv(link->descriptor, room, READ_BYTES, 0) : 0;
    if (count > 0)
        link->in.size += (size_t)count;
    else if (count == 0 || (errno != EAGAIN && errno != EINTR))
        link->has_ended = true;
    if (!room || (count < 0 && link->has_ended && errno != ECONNRESET))
        link->read_failure = room ? errno : ENOMEM;
}

bool rl_link_next(struct link *link, struct control_frame *frame)
{
    if (link->taken == link->in.size)
        return false;
    struct slice rest = rl_slice(link->in.data + link->taken, link->in.size - link->taken);
    relive_status status = rl_control_frame_parse(&rest, link->max_frame_bytes, frame);
    link->taken = link->in.size - rest.size;
    link->has_ended |= status == RELIVE_INVALID;
    return status == RELIVE_OK;
}

struct buffer *rl_link_begin(struct link *link, enum frame_type type, size_t *mark)
{
    *mark = link->out.size;
    rl_buffer_append_u32(&link->out, 0);
    rl_buffer_append_u8(&link->out, (uint8_t)type);
    return &link->out;
}

/* Both ends then see the link end, and neither waits for a frame that was left out. */
static void break_off(struct link *link)
{
    shutdown(link->descriptor, SHUT_WR);
    link->is_broken = true;
    rl_buffer_free(&link->out);
    link->sent = 0;
}

void rl_link_end(struct link *link, size_t mark)
{
    size_t size = link->out.size - mark - sizeof(uint32_t);
    if (link->is_broken || link->out.failed || size > CONTROL_MAX_FRAME_BYTES)
        break_off(link);
    else
        rl_put_u32(link->out.data + mark, (uint32_t)size);
}

void rl_link_put(struct link *link, enum frame_type type, struct slice body)
{
    size_t mark;
    rl_buffer_append(rl_link_begin(link, type, &mark), body.data, body.size);
    rl_link_end(link, mark);
}

void rl_link_write(struct link *link)
{
    if (!rl_link_unsent(link))
        return;
    ssize_t count =
        send(link->descriptor, link->out.data + link->sent, rl_link_unsent(link), MSG_NOSIGNAL);
    if (count >= 0) {
        link->sent += (size_t)count;
        drop_used(&link->out, &link->sent);
    } else if (errno != EAGAIN && errno != EINTR) {
        break_off(link);
    }
}
