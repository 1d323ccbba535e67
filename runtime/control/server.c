/* Listening on the control socket, and giving each connection a thread. */
#include "runtime/control/server.h"

#include "base/error.h"
#include "base/url.h"
#include "runtime/control/client.h"
#include "runtime/control/sender.h"
#include "runtime/durable/durables.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_CLIENTS = 32,
    RETRY_MS = 100, /* when there is no descriptor or memory to accept with */
};

struct control {
    struct venue venue;
    int folder;
    int listener;
    bool has_socket;
    pthread_mutex_t lock;
    struct task *task;
    struct client clients[MAX_CLIENTS]; /* each keeps its thread for the next to come */
    const relive_kind *kinds[];
};

static relive_status find_seat(struct control *control, struct client **found, relive_error *error)
{
    for (struct client *client = control->clients; client < control->clients + MAX_CLIENTS;
         client++) {
        if (atomic_load(&client->state) != CLIENT_ABSENT)
            continue;
        *found = client;
        return client->task ? RELIVE_OK
                            : rl_task_start(control->venue.host, "relive-client", rl_client_serve,
                                            client, &client->task, error);
    }
    return rl_fail(error, RELIVE_OVERLOADED,
                   "the store's owner is serving %d commands already; try again when one has ended",
                   MAX_CLIENTS);
}

static void admit(struct control *control, int descriptor)
{
    const struct allocator *allocator = control->venue.host->allocator;
    struct link link = rl_link(descriptor, allocator);
    struct client *client;
    relive_error error;
    if (find_seat(control, &client, &error) != RELIVE_OK) {
        rl_client_put_end(&link, error.status, error.message, false);
        rl_link_write(&link);
        rl_link_close(&link);
        return;
    }
    client->venue = &control->venue;
    client->link = link;
    client->call = (struct control_call){.journal = relive_system_journal(control->venue.system),
                                         .system = control->venue.system,
                                         .kinds = control->kinds,
                                         .row = rl_buffer(allocator)};
    atomic_store(&client->state, CLIENT_OPERATING);
    rl_task_wake(client->task);
}

static int64_t accept_next(void *context)
{
    struct control *control = context;
    struct pollfd watched[] = {{.fd = control->listener, .events = POLLIN},
                               {.fd = control->venue.halted, .events = POLLIN}};
    poll(watched, COUNT_OF(watched), -1);
    if (atomic_load(&control->venue.is_halted))
        return DEADLINE_NEVER;
    int descriptor = accept4(control->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (descriptor < 0)
        return rl_deadline_in(control->venue.host, RETRY_MS);
    admit(control, descriptor);
    return DEADLINE_NOW;
}

static relive_status start_listening(struct control *control, const char *store,
                                     relive_error *error)
{
    if ((control->folder = open(store, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (control->venue.halted = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
        (control->listener = rl_control_listen(control->folder)) < 0)
        return rl_fail_errno(error, errno, "cannot make " CONTROL_SOCKET_NAME " in " QUOTED, store);
    control->has_socket = true;
    return rl_task_start(control->venue.host, "relive-control", accept_next, control,
                         &control->task, error);
}

static void stop_listening(struct control *control)
{
    if (!control->has_socket)
        return;
    control->has_socket = false;
    unlinkat(control->folder, CONTROL_SOCKET_NAME, 0);
    close(control->listener);
}

static relive_status open_control(struct durables *durables, relive_error *error)
{
    relive_system *system = durables->system;
    if (system->options.no_socket || system->host.executor != rl_thread_executor() ||
        rl_is_database_url(system->options.store))
        return RELIVE_OK;
    size_t size = sizeof(struct control) + (durables->kind_count + 1) * sizeof(relive_kind *);
    struct control *control = rl_allocate_zeroed(system->host.allocator, 1, size);
    if (!control)
        return rl_no_memory(error);
    durables->control = control;
    control->venue.system = system;
    control->venue.host = &system->host;
    pthread_mutex_init(&control->lock, NULL);
    control->venue.halted = control->folder = -1;
    for (size_t i = 0; i < durables->kind_count; i++)
        control->kinds[i] = durables->kinds[i].given;

    relive_error cause;
    if (start_listening(control, system->options.store, &cause) == RELIVE_OK)
        return RELIVE_OK;
    stop_listening(control);
    if (cause.status == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    rl_log(&system->host, RELIVE_LOG_WARNING, cause.status, NULL,
           "%s; the `relive` command can read this store, but not change it", cause.message);
    return RELIVE_OK;
}

static void begin_control(struct durables *durables)
{
    if (durables->control && durables->control->task)
        rl_task_wake(durables->control->task);
}

static void halt_control(struct durables *durables)
{
    struct control *control = durables->control;
    if (!control || control->venue.halted < 0)
        return;
    atomic_store(&control->venue.is_halted, true);
    eventfd_write(control->venue.halted, 1);
    if (rl_task_halt(&control->task, &control->lock))
        stop_listening(control);
    const struct host *host = control->venue.host;
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        for (struct latch never = {0}; atomic_load(&control->clients[i].state) == CLIENT_OPERATING;)
            rl_wait(host, &never, rl_deadline_in(host, 1));
}

void rl_control_hand_over(relive_system *system)
{
    struct durables *durables = rl_durables(system);
    if (durables && durables->control)
        atomic_store(&durables->control->venue.hands_over, true);
}

static void close_control(struct durables *durables)
{
    struct control *control = durables->control;
    if (!control)
        return;
    for (size_t i = 0; i < MAX_CLIENTS; i++)
        rl_task_stop(control->clients[i].task);
    if (control->venue.halted >= 0)
        close(control->venue.halted);
    if (control->folder >= 0)
        close(control->folder);
    pthread_mutex_destroy(&control->lock);
    rl_release(control->venue.host->allocator, control);
    durables->control = NULL;
}

const struct service rl_control_service = {
    .open = open_control, .begin = begin_control, .halt = halt_control, .close = close_control};
