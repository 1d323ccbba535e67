/* The target for the control socket. The input is what a client sends, over a pair of sockets, to
 * a system whose store is in memory. */
#include "journal/journal.h"
#include "journal/memory.h"
#include "runtime/control/client.h"
#include "runtime/control/sender.h"
#include "runtime/system.h"
#include "tests/fuzz/sample.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#define BYTES(literal)                                  \
    {                                                   \
        (const uint8_t *)(literal), sizeof(literal) - 1 \
    }

static struct link begin_request(const char *operation, struct slice arguments)
{
    struct link link = rl_link(-1, &metered);
    size_t mark;
    struct buffer *body = rl_link_begin(&link, FRAME_REQUEST, &mark);
    rl_buffer_append_varint(body, CONTROL_VERSION);
    rl_control_append_text(body, operation);
    rl_buffer_append(body, arguments.data, arguments.size);
    rl_link_end(&link, mark);
    return link;
}

static void seed_control(void)
{
    static const struct {
        const char *operation;
        struct slice arguments;
    } requests[] = {
        {"compact", BYTES("\2\0")},
        {"trim", BYTES("\4s/1\0\1\1\0\0\1\1\0")},
        {"trim", BYTES("\1\0\0\0\1\177\0\0\1")},
        {"erase", BYTES("\0\0\1\4s/2\0")},
        {"drop-snapshots", BYTES("\4s/1\0\0\0")},
        {"parked", BYTES("\0\1\0")},
        {"reset-projection", BYTES("\2p\0\0")},
        {"forget-projection", BYTES("\2p\0")},
        {"metrics", BYTES("\1")},
        {"metrics", BYTES("\0")},
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct link link = begin_request(requests[i].operation, requests[i].arguments);
        rl_link_put(&link, FRAME_TAKEN, rl_slice(NULL, 0));
        add_seed(rl_buffer_slice(&link.out));
        rl_buffer_free(&link.out);
    }
    static const char *const lines[] = {
        "{'actor':'s/1','type':'modern.Node','data':{'child':{'name':'x'}},'id':'0.2'}",
        "{'data': [{'a':'\\''}, 2] ,'actor':'s/3','type':'j','id':7,'correlation':'c'}",
        "{'actor':'s/2','type':'b','data':'YQ=='}",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        struct link link = begin_request("send", rl_slice_of("\2"));
        size_t mark;
        struct line line = {.number = 1, .text = quoted(lines[i])};
        rl_line_append(rl_link_begin(&link, FRAME_LINE, &mark), &line);
        rl_link_end(&link, mark);
        add_seed(rl_buffer_slice(&link.out));
        rl_buffer_free(&link.out);
    }
}

struct listener {
    int descriptor;
    struct buffer *heard;
};

static void *listen_to_end(void *context)
{
    const struct listener *listener = context;
    char part[4096];
    for (ssize_t size; (size = read(listener->descriptor, part, sizeof part)) > 0;)
        rl_buffer_append(listener->heard, part, (size_t)size);
    return NULL;
}

/* A client that hangs up is served no further, and one that falls silent is waited for. So whole
 * frames are followed by a last one, and anything else by hanging up. */
static void speak(int descriptor, struct slice input)
{
    static const uint8_t finish[] = {0, 0, 0, 1, FRAME_FINISH};
    require(write(descriptor, input.data, input.size) == (ssize_t)input.size);
    struct control_frame frame;
    while (rl_control_frame_parse(&input, CONTROL_MAX_FRAME_BYTES, &frame) == RELIVE_OK)
        continue;
    if (input.size)
        shutdown(descriptor, SHUT_WR);
    else
        require(write(descriptor, finish, sizeof finish) == sizeof finish);
}

static void serve(relive_system *system, const struct host *host, struct slice input,
                  struct buffer *heard)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    require(fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0);
    speak(ends[1], input);
    struct listener listener = {ends[1], heard};
    pthread_t thread;
    require(pthread_create(&thread, NULL, listen_to_end, &listener) == 0);
    const struct venue venue = {.system = system, .host = host, .halted = -1};
    struct client client = {.venue = &venue,
                            .link = rl_link(ends[0], &metered),
                            .call = {.journal = relive_system_journal(system),
                                     .system = system,
                                     .kinds = sample_kinds,
                                     .row = rl_buffer(&metered)}};
    rl_client_serve(&client);
    pthread_join(thread, NULL);
    close(ends[1]);
}

/* The owner's answer is a greeting, rows and an end. Gives the status in that. */
static relive_status read_answer(struct slice heard, bool has_replies)
{
    struct control_frame frame;
    require_ok(rl_control_frame_parse(&heard, CONTROL_MAX_FRAME_BYTES, &frame));
    require(frame.type == FRAME_HELLO);
    for (;;) {
        require_ok(rl_control_frame_parse(&heard, CONTROL_MAX_FRAME_BYTES, &frame));
        require(frame.body.size);
        if (!heard.size)
            break;
        require(frame.type == FRAME_ROW || frame.type == FRAME_CONFIRM);
        struct slice reply = rl_slice(frame.body.data + 1, frame.body.size - 1);
        reply.size -= reply.size && reply.data[reply.size - 1] == '\n';
        if (has_replies)
            require_json(reply);
    }
    struct reader end = rl_reader(frame.body);
    relive_status status = (relive_status)rl_read_u8(&end);
    const char *message = rl_read_text(&end);
    rl_read_u8(&end);
    require(frame.type == FRAME_END && !end.failed && !end.left);
    require(message && (status == RELIVE_OK) == !message[0]);
    rl_error_set(&last_error, status, "%s", message);
    return status;
}

/* Any client gets a well-formed answer, and leaves a store that verifies. */
static bool run_control(struct slice input)
{
    struct host host = rl_system_host();
    host.allocator = &metered;
    struct memory_store *store = rl_memory_store_create(&host);
    struct backend *backend;
    relive_system *system;
    const relive_options options = {RELIVE_OPTIONS_INIT, .workers = 1, .kinds = sample_kinds,
                                    .no_socket = true};
    require_ok(rl_memory_open(store, RELIVE_CREATE, &backend, &last_error));
    require_ok(rl_system_open_on(&host, backend, &options, &system, &last_error));
    fill_sample(system, 0);
    /* The actor's own is written in the background, and may not be there yet. */
    relive_raw state = relive_packed(sample_kinds[0]->state, "", 0);
    require_ok(relive_snapshot_save(relive_system_journal(system), "s/1", 1, &state.base, NULL,
                                    &last_error));

    struct buffer *heard = scratch_buffer();
    serve(system, &host, input, heard);
    static const char send[] = "q\1\5send";
    bool is_send = input.size >= 4 + sizeof send && !memcmp(input.data + 4, send, sizeof send);
    require_ok(relive_shutdown(system, 60000, &last_error));
    require_ok(relive_close(system, &last_error));

    relive_journal *journal;
    require_ok(rl_memory_open(store, RELIVE_READ, &backend, &last_error));
    require_ok(rl_journal_adopt(&host, backend, RELIVE_READ, NULL, &journal, &last_error));
    require(inspect(journal).is_verified);
    relive_journal_close(journal, NULL);
    rl_memory_store_free(store);
    relive_status status = read_answer(rl_buffer_slice(heard), is_send);
    return status == RELIVE_OK || status == RELIVE_NOT_FOUND;
}

const struct fuzz_target control_target = {"control", seed_control, run_control, 200, PLAIN_RATIO};
