/* `send` in a live owner: lines come in as frames, and replies go out as rows. */
#include "base/error.h"
#include "runtime/control/client.h"
#include "runtime/control/sender.h"

#include <poll.h>
#include <relive/mail.h>

enum {
    LINE_HEAD_BYTES = 16,
    MAX_UNSENT_BYTES = 1024 * 1024,
    /* The owner's own work may never leave a moment with no message pending. */
    MAIL_PATIENCE_MS = 30000,
    LOOK_FOR_CLIENT_MS = 50,
};

struct relay {
    struct client *client;
    bool is_finished; /* the client has sent its last line */
    bool is_malformed;
};

static bool next_line(void *context, struct line *line)
{
    struct relay *relay = context;
    struct control_frame frame;
    if (relay->is_finished || relay->is_malformed || !rl_link_next(&relay->client->link, &frame))
        return false;
    struct reader reader = rl_reader(frame.body);
    *line = rl_line_read(&reader);
    relay->is_finished = frame.type == FRAME_FINISH;
    relay->is_malformed = !relay->is_finished && (frame.type != FRAME_LINE || reader.failed);
    return !relay->is_finished && !relay->is_malformed;
}

static void put_reply(void *context, uint64_t line_number, relive_status status,
                      struct buffer *reply)
{
    (void)line_number;
    struct link *link = &((struct relay *)context)->client->link;
    size_t mark;
    struct buffer *row = rl_link_begin(link, FRAME_ROW, &mark);
    rl_buffer_append_u8(row, (uint8_t)status);
    rl_buffer_append(row, reply->data, reply->size);
    row->failed |= reply->failed;
    rl_link_end(link, mark);
}

static relive_status pump(struct relay *relay, struct sender *sender, relive_error *error)
{
    const struct venue *venue = relay->client->venue;
    struct link *link = &relay->client->link;
    for (;;) {
        bool is_halted = atomic_load(&venue->is_halted);
        bool is_clogged = rl_link_unsent(link) > MAX_UNSENT_BYTES;
        struct sender_wait wait = rl_sender_step(sender, !is_halted && !is_clogged);
        rl_link_write(link);
        if (wait.is_idle && relay->is_finished)
            return RELIVE_OK;
        if (wait.is_idle && is_halted)
            return rl_fail(error, RELIVE_CLOSED, "the store's owner is shutting down");
        if (relay->is_malformed || link->has_ended || link->is_broken)
            return rl_fail(error, RELIVE_UNKNOWN, "the store's owner got a malformed frame");
        if (is_clogged && rl_link_unsent(link) <= MAX_UNSENT_BYTES)
            continue;

        bool reads = wait.needs_input && !relay->is_finished;
        struct pollfd watched[] = {
            {.fd = link->descriptor,
             .events = (short)((reads ? POLLIN : 0) | (rl_link_unsent(link) ? POLLOUT : 0))},
            {.fd = wait.answers, .events = POLLIN},
            {.fd = is_halted ? -1 : venue->halted, .events = POLLIN},
        };
        poll(watched, COUNT_OF(watched), wait.timeout_ms);
        if (watched[0].revents & (POLLHUP | POLLERR))
            link->has_ended = true;
        else if (watched[0].revents & POLLIN)
            rl_link_read(link);
    }
}

/* RELIVE_TIMEOUT for whatever leaves messages pending: they are safe in the store. */
static relive_status await_mail(struct client *client, relive_error *error)
{
    const struct venue *venue = client->venue;
    int64_t deadline = rl_deadline_in(venue->host, MAIL_PATIENCE_MS);
    relive_status status;
    do {
        rl_link_write(&client->link);
        status = relive_await_mail(venue->system, LOOK_FOR_CLIENT_MS, error);
    } while (status == RELIVE_TIMEOUT && !rl_control_is_abandoned(&client->call) &&
             rl_monotonic_ns(venue->host) < deadline);
    if (status == RELIVE_TIMEOUT)
        return rl_fail(error, status, "durable messages are still pending; the owner has them");
    if (status == RELIVE_OK || status == RELIVE_CLOSED)
        return status;
    return RELIVE_TIMEOUT;
}

relive_status rl_client_relay(struct client *client, relive_error *error)
{
    uint64_t in_flight = rl_read_varint(&client->call.arguments);
    client->call.arguments.failed |= in_flight == 0 || in_flight > MAX_RELAYED_IN_FLIGHT;
    struct relay relay = {.client = client};
    const struct sender_setup setup = {.system = client->venue->system,
                                       .kinds = client->call.kinds,
                                       .in_flight = in_flight,
                                       .is_relayed = true,
                                       .next = next_line,
                                       .print = put_reply,
                                       .context = &relay};
    struct sender *sender;
    relive_status status = rl_control_check_arguments(&client->call, error);
    if (status == RELIVE_OK)
        status = rl_sender_open(&setup, &sender, error);
    if (status != RELIVE_OK)
        return status;
    atomic_store(&client->state, CLIENT_SENDING);
    client->link.max_frame_bytes = MAX_LINE_BYTES + LINE_HEAD_BYTES;
    status = pump(&relay, sender, error);
    rl_sender_close(sender);
    return status == RELIVE_OK ? await_mail(client, error) : status;
}
