/* A workload of requests through the control socket. The faults are the owner's: this side is
 * spared, so that it sees what the owner makes of each. */
#include "runtime/control/link.h"
#include "runtime/control/operation.h"
#include "runtime/control/sender.h"
#include "tests/faults/tally.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#define LINE \
    "{\"actor\":\"tally/1\",\"type\":\"faults.Added\",\"data\":{\"note\":\"n\"},\"id\":\"s\"}"

struct request {
    const char *operation;
    struct slice arguments;
    int rows; /* that it gives; -1 if a repeat can give others */
};

/* False once the owner has gone, or cannot be expected to answer. */
static bool receive(struct link *link, struct control_frame *frame)
{
    for (rl_link_write(link); !rl_link_next(link, frame); rl_link_write(link)) {
        struct pollfd watched = {.fd = link->descriptor, .events = POLLIN};
        if (link->has_ended)
            return false;
        if (poll(&watched, 1, 5) == 0 && trial.fault.persists && inject_victim())
            return false;
        rl_link_read(link);
    }
    return true;
}

static void put_request(struct link *link, const struct request *request)
{
    size_t mark;
    struct buffer *body = rl_link_begin(link, FRAME_REQUEST, &mark);
    rl_buffer_append_varint(body, CONTROL_VERSION);
    rl_control_append_text(body, request->operation);
    rl_buffer_append(body, request->arguments.data, request->arguments.size);
    rl_link_end(link, mark);
    if (strcmp(request->operation, "send") != 0)
        return;
    rl_line_append(rl_link_begin(link, FRAME_LINE, &mark),
                   &(struct line){1, .text = rl_slice_of(LINE)});
    rl_link_end(link, mark);
    rl_link_put(link, FRAME_FINISH, rl_slice(NULL, 0));
}

static bool converse(struct link *link, const struct request *request)
{
    bool is_well = true;
    int rows = 0;
    for (struct control_frame frame; receive(link, &frame);) {
        struct reader reader = rl_reader(frame.body);
        relive_status status = (relive_status)rl_read_u8(&reader);
        if (frame.type == FRAME_END)
            return JUDGE(status, rl_read_text(&reader)) && is_well &&
                   (CHECK(request->rows < 0 || rows == request->rows), true);
        if (frame.type == FRAME_HELLO)
            put_request(link, request);
        if (frame.type == FRAME_CONFIRM)
            rl_link_put(link, FRAME_TAKEN, rl_slice(NULL, 0));
        rows += frame.type == FRAME_ROW;
        if (frame.type != FRAME_ROW || strcmp(request->operation, "send") != 0)
            continue;
        is_well = JUDGE(status, frame.body.size > 1 ? "a reply" : "");
        if (is_well)
            trial.acknowledged[1] = 2;
        else
            (void)relive_recreate(trial.system, "tally/1", NULL);
    }
    CHECK(inject_victim());
    return false;
}

static bool request_once(const struct request *request)
{
    inject_spares_me = true;
    int folder = open(STORE, O_PATH | O_DIRECTORY);
    struct link link = rl_link(rl_control_connect(folder), rl_system_allocator());
    /* A system that cannot make its socket runs without it. */
    CHECK(link.descriptor >= 0 || inject_victim());
    bool is_done = link.descriptor < 0 || converse(&link, request);
    rl_link_close(&link);
    close(folder);
    inject_spares_me = false;
    return is_done;
}

static bool make_requests(const struct request *requests)
{
    const relive_options options = tally_options();
    if (!tally_open_system(&options))
        return false;
    for (; requests->operation; requests++)
        UNTIL(request_once(requests));
    return true;
}

/* Laid out as docs/control.md says. */
#define ARGUMENTS(bytes)                            \
    {                                               \
        (const uint8_t *)(bytes), sizeof(bytes) - 1 \
    }

static bool send_and_look(void)
{
    static const struct request requests[] = {
        {"send", ARGUMENTS("\1"), 1},
        {"metrics", ARGUMENTS("\1"), 1},
        {"parked", ARGUMENTS("\0\1\1"), 1},
        {"drop-snapshots", ARGUMENTS("\0\0\1"), 2},
        {"erase", ARGUMENTS("\1\0\1\10tally/0\0"), 1},
        {0},
    };
    return make_requests(requests);
}

static bool maintain(void)
{
    static const struct request requests[] = {
        {"trim", ARGUMENTS("\10tally/0\0\0\0\0\0\0\1\0"), -1},
        {"reset-projection", ARGUMENTS("\5view\0\0"), 0},
        {"compact", ARGUMENTS("\0\0"), 0},
        {0},
    };
    return make_requests(requests);
}

const struct workload control_workloads[] = {
    {"control", "send_and_look", send_and_look, .prepare = tally_prepare, .needs_threads = true},
    {"control", "maintain", maintain, .prepare = tally_prepare, .needs_threads = true},
    {0},
};
