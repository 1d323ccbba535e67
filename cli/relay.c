/* `send` through the store's live owner, which parses the lines and words the replies. */
#include "cli/relay.h"

#include "base/error.h"
#include "cli/report.h"

#include <poll.h>

struct relay {
    struct commands *commands;
    struct remote *remote;
    uint64_t window;
    uint64_t unanswered;
    bool is_finished; /* the owner has been told that no more lines come */
    struct buffer reply;
};

/* True if it stopped for want of input. */
static bool give_lines(struct relay *relay, bool is_stopping)
{
    struct commands *commands = relay->commands;
    struct link *link = &relay->remote->link;
    while (!relay->is_finished && !is_stopping) {
        if (relay->unanswered == relay->window ||
            commands->given - commands->answered >= MAX_BYTES_IN_FLIGHT)
            return false;
        struct line line;
        if (!commands_next(commands, &line)) {
            if (!commands->lines.ended)
                return true;
            break;
        }
        if (!commands_keep(commands, &line)) {
            report_failure(RELIVE_NO_MEMORY, "out of memory; give a lower --in-flight");
            break;
        }
        size_t mark;
        rl_line_append(rl_link_begin(link, FRAME_LINE, &mark), &line);
        rl_link_end(link, mark);
        relay->unanswered++;
    }
    if (!relay->is_finished)
        rl_link_put(link, FRAME_FINISH, rl_slice(NULL, 0));
    relay->is_finished = true;
    return false;
}

static bool print_reply(struct relay *relay, const struct control_frame *frame)
{
    struct line line;
    if (frame->type != FRAME_ROW || !frame->body.size || !commands_release(relay->commands, &line))
        return false;
    relay->unanswered--;
    rl_buffer_clear(&relay->reply);
    rl_buffer_append(&relay->reply, frame->body.data + 1, frame->body.size - 1);
    commands_print(relay->commands, line.number, (relive_status)frame->body.data[0], &relay->reply);
    return true;
}

static relive_status pump(struct relay *relay, relive_error *error)
{
    struct link *link = &relay->remote->link;
    for (;;) {
        for (struct control_frame frame; rl_link_next(link, &frame);)
            if (!print_reply(relay, &frame))
                return remote_outcome(relay->remote, &frame, error);
        if (link->has_ended)
            return remote_lost(relay->remote, error);
        bool is_stopping = commands_must_stop();
        if (is_stopping && !relay->unanswered)
            return RELIVE_OK;
        bool needs_input = give_lines(relay, is_stopping);
        rl_link_write(link);
        commands_await(relay->commands, needs_input, link->descriptor,
                       rl_link_unsent(link) ? POLLIN | POLLOUT : POLLIN, -1, is_stopping);
        rl_link_read(link);
    }
}

bool relay_commands(struct commands *commands, struct remote *remote, bool can_own)
{
    struct relay relay = {
        .commands = commands,
        .remote = remote,
        .window = commands->in_flight < MAX_RELAYED_IN_FLIGHT ? commands->in_flight
                                                              : MAX_RELAYED_IN_FLIGHT,
        .reply = rl_buffer(rl_system_allocator()),
    };
    uint8_t arguments[sizeof(uint64_t)];
    const uint8_t *end = rl_put_varint(arguments, relay.window);
    remote_request(remote, "send", rl_slice(arguments, (size_t)(end - arguments)));
    relive_error error;
    relive_status status = pump(&relay, &error);
    rl_buffer_free(&relay.reply);
    if (status == RELIVE_OK)
        return true;
    /* Whoever takes the store over also delivers the durable messages that are left. */
    bool takes_over = status == RELIVE_CLOSED && can_own && remote->hands_over;
    if (relay.is_finished && !relay.unanswered && !takes_over) {
        /* Only the wait for durable messages was cut short, and those are safe in the store. */
        report_note("%s%s", error.message,
                    status == RELIVE_TIMEOUT ? "" : "; durable messages may still be pending");
        return true;
    }
    if (status == RELIVE_CLOSED) {
        commands->given = commands->answered;
        return false;
    }
    report_failure(status, "%s", error.message);
    rl_error_set(&error, RELIVE_UNKNOWN, "%s; send the command again under the same id",
                 error.message);
    for (struct line line; commands_release(commands, &line);)
        rl_sender_refuse(&line, &error, commands_print, commands);
    return true;
}
