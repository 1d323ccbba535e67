/* Serving one connection: the greeting, the request, its rows and its end. */
#include "runtime/control/client.h"

#include "base/error.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
    MAX_REQUEST_BYTES = 4 * 1024 * 1024,
    REQUEST_PATIENCE_MS = 5000,
    ROW_PATIENCE_MS = 30000,
    /* In a shutdown, for a client that is reading to get its last frames. */
    PARTING_MS = 250,
};

static bool is_halted(const struct client *client)
{
    return atomic_load(&client->venue->is_halted);
}

/* False at the deadline, and in a shutdown if it heeds that. */
static bool await(struct client *client, short events, int64_t deadline, bool heeds_halt)
{
    int64_t left = deadline - rl_monotonic_ns(client->venue->host);
    if (left <= 0 || (heeds_halt && is_halted(client)))
        return false;
    struct pollfd watched[] = {
        {.fd = client->link.descriptor, .events = events},
        {.fd = heeds_halt ? client->venue->halted : -1, .events = POLLIN},
    };
    poll(watched, COUNT_OF(watched), (int)(left / NANOSECONDS_PER_MS) + 1);
    return true;
}

static bool flush(struct client *client, uint32_t patience_ms, bool heeds_halt)
{
    struct link *link = &client->link;
    int64_t deadline = rl_deadline_in(client->venue->host, patience_ms);
    do
        rl_link_write(link);
    while (rl_link_unsent(link) && await(client, POLLOUT, deadline, heeds_halt));
    return !rl_link_unsent(link) && !link->is_broken;
}

static bool receive(struct client *client, enum frame_type type, uint32_t patience_ms,
                    struct slice *body)
{
    int64_t deadline = rl_deadline_in(client->venue->host, patience_ms);
    struct control_frame frame;
    while (!rl_link_next(&client->link, &frame)) {
        if (client->link.has_ended || !await(client, POLLIN, deadline, true))
            return false;
        rl_link_read(&client->link);
    }
    *body = frame.body;
    return frame.type == type;
}

static relive_status blame_own_read(const struct client *client, relive_error *error)
{
    int failure = client->link.read_failure;
    if (failure == ENOMEM)
        return rl_fail(error, RELIVE_NO_MEMORY, "the store's owner is out of memory");
    return rl_fail_errno(error, failure, "the store's owner cannot read its socket");
}

static bool is_abandoned(struct control_call *call)
{
    struct client *client = CONTAINER_OF(call, struct client, call);
    struct pollfd watched = {.fd = client->link.descriptor, .events = POLLRDHUP};
    client->has_left = client->has_left || is_halted(client) || poll(&watched, 1, 0) > 0;
    return client->has_left;
}

static relive_status deliver(struct control_call *call, bool confirms, relive_error *error)
{
    struct client *client = CONTAINER_OF(call, struct client, call);
    if (!is_abandoned(call)) {
        struct slice body;
        rl_link_put(&client->link, confirms ? FRAME_CONFIRM : FRAME_ROW,
                    rl_buffer_slice(&call->row));
        client->has_left = !flush(client, ROW_PATIENCE_MS, true) ||
                           (confirms && !receive(client, FRAME_TAKEN, ROW_PATIENCE_MS, &body));
    }
    if (!client->has_left)
        return RELIVE_OK;
    if (client->link.read_failure)
        return blame_own_read(client, error);
    if (is_halted(client))
        return rl_fail(error, RELIVE_CLOSED, "the store's owner is shutting down; run this again");
    return rl_fail(error, RELIVE_CLOSED,
                   "the store's owner gave up on this command, which took no output for %d seconds",
                   ROW_PATIENCE_MS / 1000);
}

static relive_status run_request(struct client *client, struct slice request, relive_error *error)
{
    struct control_call *call = &client->call;
    call->arguments = rl_reader(request);
    if (rl_read_varint(&call->arguments) != CONTROL_VERSION)
        return rl_fail(error, RELIVE_INVALID, "the store's owner speaks only protocol %d",
                       CONTROL_VERSION);
    const char *name = rl_read_text(&call->arguments);
    if (!name || call->arguments.failed)
        return rl_fail(error, RELIVE_INVALID, "the request names no operation");
    if (strcmp(name, "send") == 0)
        return rl_client_relay(client, error);
    return rl_control_run(call, name, error);
}

static relive_status serve(struct client *client, relive_error *error)
{
    size_t mark;
    struct buffer *hello = rl_link_begin(&client->link, FRAME_HELLO, &mark);
    rl_buffer_append_varint(hello, CONTROL_VERSION);
    rl_buffer_append_varint(hello, (uint64_t)getpid());
    rl_link_end(&client->link, mark);

    struct slice body;
    client->link.max_frame_bytes = MAX_REQUEST_BYTES;
    if (!flush(client, REQUEST_PATIENCE_MS, true) ||
        !receive(client, FRAME_REQUEST, REQUEST_PATIENCE_MS, &body))
        return client->link.read_failure ? blame_own_read(client, error)
               : is_halted(client)
                   ? rl_fail(error, RELIVE_CLOSED, "the store's owner is shutting down")
                   : rl_fail(error, RELIVE_INVALID, "the store's owner got no proper request");

    /* A copy: the operation keeps its arguments while confirmations are read. */
    struct buffer request = rl_buffer(client->venue->host->allocator);
    rl_buffer_append(&request, body.data, body.size);
    relive_status status =
        !request.data ? rl_no_memory(error) : run_request(client, rl_buffer_slice(&request), error);
    rl_buffer_free(&request);
    return status;
}

void rl_client_put_end(struct link *link, relive_status status, const char *message,
                       bool hands_over)
{
    size_t mark;
    struct buffer *end = rl_link_begin(link, FRAME_END, &mark);
    rl_buffer_append_u8(end, (uint8_t)status);
    rl_control_append_text(end, message);
    rl_buffer_append_u8(end, hands_over);
    rl_link_end(link, mark);
}

int64_t rl_client_serve(void *context)
{
    struct client *client = context;
    rl_thread_allow_waits();
    client->has_left = false;
    client->call.deliver = deliver;
    client->call.is_abandoned = is_abandoned;
    relive_error error = {0};
    relive_status status = serve(client, &error);
    rl_client_put_end(&client->link, status, status == RELIVE_OK ? "" : error.message,
                      atomic_load(&client->venue->hands_over));
    if (!flush(client, ROW_PATIENCE_MS, true) && is_halted(client))
        flush(client, PARTING_MS, false);
    rl_link_close(&client->link);
    atomic_store(&client->state, CLIENT_ABSENT);
    return DEADLINE_NEVER;
}
