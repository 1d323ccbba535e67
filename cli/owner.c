/* Running an operation as the owner, or through the owner. */
#include "cli/owner.h"

#include "base/error.h"
#include "cli/known_kinds.h"
#include "cli/remote.h"
#include "cli/report.h"
#include "cli/store.h"
#include "runtime/control/asking.h"

#include <inttypes.h>
#include <relive/cluster.h>
#include <sys/socket.h>

enum {
    MAX_TRIES = 3 /* of a second each, beside a sole owner */
};

struct taker {
    struct control_call call;
    const struct invocation *invocation;
    const struct owner_request *request;
    relive_journal *journal; /* if this process has opened it */
    relive_error refusal;
};

static relive_status take_row(struct taker *taker, struct slice bytes)
{
    const struct owner_request *request = taker->request;
    if (taker->refusal.status != RELIVE_OK || !request->on_row)
        return taker->refusal.status;
    struct reader row = rl_reader(bytes);
    uint8_t tag = rl_read_u8(&row);
    relive_error error = {.message = "a row was refused"};
    error.status = request->on_row(request->context, tag, &row, &error);
    if (error.status == RELIVE_OK && row.failed)
        rl_error_set(&error, RELIVE_INVALID, "the store's owner sent a malformed row");
    if (error.status != RELIVE_OK)
        taker->refusal = error;
    return error.status;
}

static relive_status deliver_here(struct control_call *call, bool confirms, relive_error *error)
{
    (void)confirms;
    struct taker *taker = CONTAINER_OF(call, struct taker, call);
    relive_status status = take_row(taker, rl_buffer_slice(&call->row));
    return status == RELIVE_OK ? status : rl_fail(error, status, "%s", taker->refusal.message);
}

static relive_status run_here(struct taker *taker, const struct invocation *call,
                              relive_journal *journal, relive_error *error)
{
    const struct owner_request *request = taker->request;
    struct known_kinds known = {.call = call, .journal = journal};
    taker->call = (struct control_call){
        .journal = journal,
        .kinds = request->replays_flows ? known_kinds_list(&known, request->actor) : call->kinds,
        .arguments = rl_reader(rl_buffer_slice(request->arguments)),
        .row = rl_buffer(rl_system_allocator()),
        .deliver = deliver_here,
    };
    relive_status status = rl_control_run(&taker->call, request->operation, error);
    known_kinds_free(&known);
    if (status == RELIVE_OK)
        return relive_journal_close(journal, error);
    store_close(journal);
    return status;
}

/* After a refusal it still waits for the end, so that the command outlasts its operation. */
static relive_status run_there(struct taker *taker, struct remote *remote, relive_error *error)
{
    remote_request(remote, taker->request->operation, rl_buffer_slice(taker->request->arguments));
    for (struct control_frame frame; remote_receive(remote, -1, &frame);) {
        if (frame.type != FRAME_ROW && frame.type != FRAME_CONFIRM)
            return remote_outcome(remote, &frame, error);
        if (take_row(taker, frame.body) != RELIVE_OK)
            shutdown(remote->link.descriptor, SHUT_WR);
        else if (frame.type == FRAME_CONFIRM)
            rl_link_put(&remote->link, FRAME_TAKEN, rl_slice(NULL, 0));
    }
    (void)remote_lost(remote, error);
    return rl_fail(error, RELIVE_UNKNOWN, "%s; the work may or may not be done, so run this again",
                   error->message);
}

static relive_status open_to_write(void *context, relive_error *error)
{
    struct taker *taker = context;
    return store_try_open(taker->invocation, RELIVE_WRITE, &taker->journal, error);
}

/* Always fails: with RELIVE_OWNED if there is an owner after all. */
static relive_status explain_absence(void *context, relive_error *error)
{
    struct taker *taker = context;
    const char *store = taker->invocation->store;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_status status = store_try_open(taker->invocation, RELIVE_READ, &taker->journal, error);
    if (status != RELIVE_OK)
        return status;
    status = relive_journal_describe(taker->journal, &info, error);
    store_close(taker->journal);
    if (status != RELIVE_OK)
        return status;
    if (info.owner)
        return rl_fail(error, RELIVE_OWNED, "process %" PRId64 " owns " QUOTED, info.owner, store);
    return rl_fail(error, RELIVE_NOT_FOUND,
                   QUOTED " has no live owner, and only a running one has these figures; "
                          "`relive status` shows what is stored",
                   store);
}

/* Either connects, or opens the journal. */
static relive_status reach(struct taker *taker, struct remote *remote, bool *is_connected,
                           relive_error *error)
{
    const struct owner_request *request = taker->request;
    const char *store = taker->invocation->store;
    if (!request->only_reads && !request->needs_system)
        return remote_connect_or_own(remote, store, open_to_write, taker, is_connected, error);
    relive_status status = remote_connect(remote, store, error);
    *is_connected = status == RELIVE_OK;
    if (*is_connected || (request->needs_system && status != RELIVE_NOT_FOUND))
        return status;
    if (request->needs_system)
        return remote_connect_or_own(remote, store, explain_absence, taker, is_connected, error);
    return store_try_open(taker->invocation, RELIVE_READ, &taker->journal, error);
}

static relive_status run_on_folder(struct taker *taker, relive_error *error)
{
    struct remote remote;
    bool is_connected;
    relive_status status = reach(taker, &remote, &is_connected, error);
    if (status != RELIVE_OK)
        return status;
    if (!is_connected)
        return run_here(taker, taker->invocation, taker->journal, error);
    status = run_there(taker, &remote, error);
    rl_link_close(&remote.link);
    return status;
}

static relive_status take_from_node(void *context, uint64_t node, struct slice row,
                                    relive_error *error)
{
    struct taker *taker = context;
    if (taker->request->node)
        *taker->request->node = node;
    relive_status status = take_row(taker, row);
    return status == RELIVE_OK ? status : rl_fail(error, status, "%s", taker->refusal.message);
}

static relive_status note_life(void *context, const relive_node *node)
{
    *(bool *)context |= node->alive;
    return RELIVE_OK;
}

/* RELIVE_END if nobody ran it. */
static relive_status ask_nodes(struct taker *taker, bool *has_nodes, relive_error *error)
{
    const struct node_request request = {.operation = taker->request->operation,
                                         .arguments = rl_buffer_slice(taker->request->arguments),
                                         .take = take_from_node,
                                         .context = taker};
    relive_journal *journal;
    relive_status status = store_try_open(taker->invocation, RELIVE_READ, &journal, error);
    if (status == RELIVE_OK)
        status = rl_control_ask_nodes(journal, &request, error);
    *has_nodes = false;
    if (status == RELIVE_END)
        (void)relive_list_nodes(journal, note_life, has_nodes, NULL);
    store_close(journal);
    return status;
}

/* Nodes come and go, so it tries both ways for a while. */
static relive_status run_on_database(struct taker *taker, relive_error *error)
{
    const struct owner_request *request = taker->request;
    const struct invocation *call = taker->invocation;
    relive_error owned = {.message = "another process has the store to itself"};
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        if (!request->needs_system) {
            relive_status status = store_try_open(
                call, request->only_reads ? RELIVE_READ : RELIVE_WRITE, &taker->journal, &owned);
            if (status == RELIVE_OK)
                return run_here(taker, call, taker->journal, error);
            if (status != RELIVE_OWNED)
                return rl_fail(error, status, "%s", owned.message);
        }
        bool has_nodes;
        relive_status status = ask_nodes(taker, &has_nodes, error);
        if (status != RELIVE_END)
            return status;
        if (request->needs_system && !has_nodes)
            return rl_fail(error, RELIVE_NOT_FOUND,
                           "the store has no live node, and only a running one has these figures; "
                           "`relive status` shows what is stored");
    }
    return rl_fail(error, RELIVE_OWNED, "%s (it takes no operations)", owned.message);
}

relive_status owner_try(const struct invocation *call, const struct owner_request *request,
                        relive_error *error)
{
    if (request->arguments->failed)
        return rl_no_memory(error);
    struct taker taker = {.invocation = call, .request = request};
    relive_status status =
        store_is_url(call->store) ? run_on_database(&taker, error) : run_on_folder(&taker, error);
    if (taker.refusal.status == RELIVE_OK)
        return status;
    *error = taker.refusal;
    return error->status;
}

bool owner_run(const struct invocation *call, const struct owner_request *request)
{
    relive_error error;
    return report_check(owner_try(call, request, &error), &error);
}
