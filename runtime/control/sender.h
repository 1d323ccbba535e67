/* The work of `relive send`, in whichever process owns the store: JSON lines become commands, and
 * answers become replies in the same order. It never waits; its caller polls. A tool header. */
#ifndef RELIVE_RUNTIME_CONTROL_SENDER_H
#define RELIVE_RUNTIME_CONTROL_SENDER_H

#include "base/buffer.h"

#include <relive/limits.h>
#include <relive/system.h>

/* Room for the largest payload in base64. */
#define MAX_LINE_BYTES (2 * RELIVE_MAX_PAYLOAD_BYTES)

enum {
    MAX_IN_FLIGHT = 1024 * 1024,
    MAX_RELAYED_IN_FLIGHT = 64 * 1024,
    MAX_BYTES_IN_FLIGHT = 64 * 1024 * 1024,
};

struct line {
    uint64_t number;
    struct slice text; /* empty if it is too long */
    bool too_long;
};

/* As it goes through the socket. */
static inline void rl_line_append(struct buffer *to, const struct line *line)
{
    rl_buffer_append_varint(to, line->number);
    rl_buffer_append_u8(to, line->too_long);
    rl_buffer_append_sized(to, line->text);
}

static inline struct line rl_line_read(struct reader *reader)
{
    struct line line = {.number = rl_read_varint(reader)};
    line.too_long = rl_read_u8(reader);
    line.text = rl_read_sized(reader);
    return line;
}

/* `reply` is lent, and may have run out of memory. */
typedef void reply_fn(void *context, uint64_t line_number, relive_status status,
                      struct buffer *reply);

struct sender_setup {
    relive_system *system;
    const relive_kind *const *kinds;
    uint64_t in_flight;
    bool is_relayed; /* a line that a shutdown refuses gets no reply: the client still has it */
    /* False if there is no line now. The text is needed until a step says `needs_input`. */
    bool (*next)(void *context, struct line *line);
    reply_fn *print;
    void *context;
};

/* What to wait for before the next step. */
struct sender_wait {
    int answers; /* a descriptor to poll */
    int timeout_ms;
    bool needs_input;
    bool is_idle; /* every command that was sent has had its reply */
};

struct sender;

RELIVE_TOOL relive_status rl_sender_open(const struct sender_setup *setup, struct sender **opened,
                                         relive_error *error);
RELIVE_TOOL void rl_sender_close(struct sender *sender);
/* Sends lines while there is room, if it may, and prints the replies whose turn has come. */
RELIVE_TOOL struct sender_wait rl_sender_step(struct sender *sender, bool may_send);

/* Prints the reply to a line that no owner will answer. */
RELIVE_TOOL void rl_sender_refuse(const struct line *line, const relive_error *cause,
                                  reply_fn *print, void *context);

/* Call it before closing, to let a `send` client become the store's next owner. Others never do:
 * that would keep an application from restarting. */
RELIVE_TOOL void rl_control_hand_over(relive_system *system);

#endif
