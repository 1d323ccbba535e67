/* One end of a connection to the control socket: frames in and out, never waiting. The protocol is
 * in docs/control.md. A tool header. */
#ifndef RELIVE_RUNTIME_CONTROL_LINK_H
#define RELIVE_RUNTIME_CONTROL_LINK_H

#include "base/buffer.h"

#include <relive/status.h>

#define CONTROL_SOCKET_NAME "control.sock"
#define CONTROL_MAX_FRAME_BYTES ((size_t)1 << 30)

enum {
    CONTROL_VERSION = 1
};

enum frame_type {
    /* From the owner. */
    FRAME_HELLO = 'H',
    FRAME_ROW = 'R',
    FRAME_CONFIRM = 'C',
    FRAME_END = 'E',
    /* From the client. */
    FRAME_REQUEST = 'q',
    FRAME_TAKEN = 't',
    FRAME_LINE = 'l',
    FRAME_FINISH = 'f',
};

struct control_frame {
    uint8_t type;
    struct slice body;
};

/* Pure. RELIVE_OK takes the first frame off `bytes`. RELIVE_END if it is not whole yet, and
 * RELIVE_INVALID as soon as it is known to be empty or longer than `max_bytes`. */
RELIVE_TOOL relive_status rl_control_frame_parse(struct slice *bytes, size_t max_bytes,
                                                 struct control_frame *frame);

struct link {
    int descriptor;
    size_t max_frame_bytes; /* of those that come in */
    struct buffer in;
    size_t taken;
    struct buffer out;
    size_t sent;
    bool has_ended; /* nothing more will be read; whole frames that have come can still be taken */
    int read_failure; /* the errno that ended it, if it was this side's trouble; else 0 */
    bool is_broken;   /* nothing more can be written */
};

/* Takes the descriptor, which does not block. */
RELIVE_TOOL struct link rl_link(int descriptor, const struct allocator *allocator);
RELIVE_TOOL void rl_link_close(struct link *link);

/* Reads once. Call it only after rl_link_next has given false: that bounds the buffer. */
RELIVE_TOOL void rl_link_read(struct link *link);
/* The frame is lent until the next read. A malformed one ends the link. */
RELIVE_TOOL bool rl_link_next(struct link *link, struct control_frame *frame);

/* Append the frame's body to the buffer; then end it with the same `mark`. */
RELIVE_TOOL struct buffer *rl_link_begin(struct link *link, enum frame_type type, size_t *mark);
RELIVE_TOOL void rl_link_end(struct link *link, size_t mark);
RELIVE_TOOL void rl_link_put(struct link *link, enum frame_type type, struct slice body);
/* Writes as much as the socket takes. */
RELIVE_TOOL void rl_link_write(struct link *link);

static inline size_t rl_link_unsent(const struct link *link)
{
    return link->out.size - link->sent;
}

/* Both take the store's folder, open. They give a descriptor that does not block, or -1 and errno.
 * Only the store's owner may listen: it replaces the socket of an earlier one. */
int rl_control_listen(int folder);
RELIVE_TOOL int rl_control_connect(int folder);

#endif
