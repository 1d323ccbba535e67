/* The command's end of the control socket. */
#include "cli/remote.h"

#include "base/error.h"
#include "runtime/control/operation.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    GREETING_MS = 10000,
    PAUSE_MS = 50,
    MAX_TRIES = 40,
};

bool remote_receive(struct remote *remote, int timeout_ms, struct control_frame *frame)
{
    struct link *link = &remote->link;
    for (rl_link_write(link); !rl_link_next(link, frame); rl_link_write(link)) {
        struct pollfd watched = {.fd = link->descriptor,
                                 .events = rl_link_unsent(link) ? POLLIN | POLLOUT : POLLIN};
        if (link->has_ended || poll(&watched, 1, timeout_ms) == 0)
            return false;
        rl_link_read(link);
    }
    return true;
}

relive_status remote_outcome(struct remote *remote, const struct control_frame *frame,
                             relive_error *error)
{
    struct reader reader = rl_reader(frame->body);
    relive_status status = (relive_status)rl_read_u8(&reader);
    const char *message = rl_read_text(&reader);
    remote->hands_over = rl_read_u8(&reader) == 1;
    if (frame->type != FRAME_END || !message || reader.failed)
        return rl_fail(error, RELIVE_UNKNOWN, "the store's owner sent a malformed frame");
    return status == RELIVE_OK ? status : rl_fail(error, status, "%s", message);
}

relive_status remote_lost(const struct remote *remote, relive_error *error)
{
    return rl_fail(error, RELIVE_UNKNOWN,
                   "lost the store's owner, process %" PRIu64 ", before it answered",
                   remote->owner);
}

static relive_status read_greeting(struct remote *remote, const char *store, relive_error *error)
{
    struct control_frame frame;
    if (!remote_receive(remote, GREETING_MS, &frame))
        return remote->link.has_ended
                   ? rl_fail(error, RELIVE_NOT_FOUND, "the owner of " QUOTED " has gone", store)
                   : rl_fail(error, RELIVE_OWNED,
                             "the owner of " QUOTED " has not answered for %d seconds; "
                             "`relive status` names the process",
                             store, GREETING_MS / 1000);
    if (frame.type != FRAME_HELLO) {
        rl_error_set(error, RELIVE_OWNED, "the store's owner refused");
        (void)remote_outcome(remote, &frame, error);
        return error->status = RELIVE_OWNED;
    }
    struct reader reader = rl_reader(frame.body);
    uint64_t version = rl_read_varint(&reader);
    remote->owner = rl_read_varint(&reader);
    if (version == CONTROL_VERSION)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_OWNED,
                   "the owner of " QUOTED " speaks protocol %" PRIu64 ", and this command %d; "
                   "use the command that came with the owner's library",
                   store, version, CONTROL_VERSION);
}

/* A child of fork keeps a dead owner's socket listening, and nobody answers there. */
static int connect_to_living(int folder)
{
    int descriptor = rl_control_connect(folder);
    struct ucred listener;
    socklen_t size = sizeof listener;
    if (descriptor < 0 || getsockopt(descriptor, SOL_SOCKET, SO_PEERCRED, &listener, &size) != 0 ||
        getpgid(listener.pid) >= 0 || errno != ESRCH)
        return descriptor;
    close(descriptor);
    errno = ECONNREFUSED;
    return -1;
}

relive_status remote_connect(struct remote *remote, const char *store, relive_error *error)
{
    int folder = open(store, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int descriptor = folder < 0 ? -1 : connect_to_living(folder);
    int cause = errno;
    if (folder >= 0)
        close(folder);
    if (descriptor < 0) {
        bool is_absent = folder < 0 || cause == ENOENT || cause == ECONNREFUSED;
        return rl_fail(error, is_absent ? RELIVE_NOT_FOUND : RELIVE_OWNED,
                       "cannot reach the owner of " QUOTED " through " CONTROL_SOCKET_NAME ": %s%s",
                       store, strerror(cause),
                       cause == EACCES ? "; run this as the owner's user" : "");
    }
    *remote = (struct remote){.link = rl_link(descriptor, rl_system_allocator())};
    relive_status status = read_greeting(remote, store, error);
    if (status != RELIVE_OK)
        rl_link_close(&remote->link);
    return status;
}

relive_status remote_connect_or_own(struct remote *remote, const char *store, remote_own_fn *own,
                                    void *context, bool *is_connected, relive_error *error)
{
    *is_connected = false;
    for (int tries = 1;; tries++) {
        relive_error owned;
        relive_status status = own(context, &owned);
        if (status != RELIVE_OWNED)
            return status == RELIVE_OK ? status : rl_fail(error, status, "%s", owned.message);
        status = remote_connect(remote, store, error);
        *is_connected = status == RELIVE_OK;
        if (status != RELIVE_NOT_FOUND)
            return status;
        if (tries == MAX_TRIES)
            return rl_fail(error, RELIVE_OWNED, "%s (it serves no control socket)", owned.message);
        poll(NULL, 0, PAUSE_MS);
    }
}

void remote_request(struct remote *remote, const char *operation, struct slice arguments)
{
    size_t mark;
    struct buffer *request = rl_link_begin(&remote->link, FRAME_REQUEST, &mark);
    rl_buffer_append_varint(request, CONTROL_VERSION);
    rl_control_append_text(request, operation);
    rl_buffer_append(request, arguments.data, arguments.size);
    rl_link_end(&remote->link, mark);
}
