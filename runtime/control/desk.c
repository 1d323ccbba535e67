/* Taking operations from the exchange, giving each a thread, and sending its rows back.
 *
 * One task makes every call of the exchange. A seat's state says whose its buffer is, so there is
 * no lock: an operation stands still while a part of its rows is on the way. */
#include "runtime/control/desk.h"

#include "base/error.h"
#include "journal/backend.h"
#include "journal/exchange.h"
#include "journal/handle.h"
#include "runtime/control/link.h"
#include "runtime/control/operation.h"
#include "runtime/durable/durables.h"

enum {
    SEAT_COUNT = 4,
    PART_BYTES = 256 * 1024,
    ROW_PATIENCE_MS = 30000,
    BUSY_MS = 10,      /* between looks at a part that is not read yet */
    LEAST_GAP_MS = 50, /* between takes: most news of requests is of commands */
    POLL_MS = 250,
};

enum seat_state {
    SEAT_FREE,
    SEAT_RUNNING,  /* only in this state is `out` the operation's */
    SEAT_OFFERING, /* `out` is a part, to be sent */
    SEAT_AWAITING, /* it is sent, and not read yet */
    SEAT_ENDING,   /* `out` is the last reply */
};

struct seat {
    struct desk *desk;
    struct task *task;
    atomic_int state;
    atomic_bool has_left;        /* the asker takes no more rows */
    struct exchange_reply reply; /* the next one, but for its body */
    bool is_forgotten;           /* by the store, so there is nobody to reply to */
    int64_t read_by;
    unsigned shard; /* that the request was addressed to; SHARD_COUNT if to this node */
    struct buffer request;
    struct buffer out;
    struct control_call call;
};

struct desk {
    relive_system *system;
    const struct host *host;
    struct cluster *cluster;
    struct exchange *exchange;
    pthread_mutex_t lock; /* for waking `task` */
    struct task *task;
    atomic_bool is_halted;
    atomic_bool is_taking;
    atomic_bool has_news;
    int64_t last_take;
    struct seat seats[SEAT_COUNT];
    const relive_kind *kinds[];
};

static void wake(struct desk *desk)
{
    pthread_mutex_lock(&desk->lock);
    if (desk->task)
        rl_task_wake(desk->task);
    pthread_mutex_unlock(&desk->lock);
}

/* ---- On a seat's thread ---- */

static bool is_abandoned(struct control_call *call)
{
    struct seat *seat = CONTAINER_OF(call, struct seat, call);
    return atomic_load(&seat->has_left) || atomic_load(&seat->desk->is_halted);
}

static relive_status deliver(struct control_call *call, bool confirms, relive_error *error)
{
    struct seat *seat = CONTAINER_OF(call, struct seat, call);
    const struct host *host = seat->desk->host;
    if (!is_abandoned(call)) {
        rl_buffer_append_sized(&seat->out, rl_buffer_slice(&call->row));
        if (seat->out.failed)
            return rl_no_memory(error);
        if (!confirms && seat->out.size < PART_BYTES)
            return RELIVE_OK;
        atomic_store(&seat->state, SEAT_OFFERING);
        wake(seat->desk);
        for (struct latch never = {0}; atomic_load(&seat->state) != SEAT_RUNNING;)
            rl_wait(host, &never, rl_deadline_in(host, 1));
        if (!is_abandoned(call))
            return RELIVE_OK;
    }
    if (atomic_load(&seat->desk->is_halted))
        return rl_fail(error, RELIVE_CLOSED, "a node is shutting down; run this again");
    return rl_fail(error, RELIVE_CLOSED,
                   "a node gave up on this command, which took no output for %d seconds",
                   ROW_PATIENCE_MS / 1000);
}

static bool has_kept(const struct cluster *cluster, shard_set shards, uint64_t mark)
{
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (shards & rl_shard_bit(shard) && !rl_cluster_has_held_since(cluster, shard, mark))
            return false;
    return !(shards & ~rl_cluster_open_shards(cluster));
}

/* `done` gets the shards that it has dealt with. */
static relive_status run_request(struct seat *seat, shard_set *done, relive_error *error)
{
    struct control_call *call = &seat->call;
    const struct cluster *cluster = seat->desk->cluster;
    if (seat->request.failed)
        return rl_no_memory(error);
    if (seat->desk->system->options.no_socket)
        return rl_fail(
            error, RELIVE_OWNED,
            "a node that this needs was opened with `no_socket`, and takes no operations");
    call->arguments = rl_reader(rl_buffer_slice(&seat->request));
    if (rl_read_varint(&call->arguments) != CONTROL_VERSION)
        return rl_fail(error, RELIVE_OWNED,
                       "a node speaks only protocol %d; use the command that came with its library",
                       CONTROL_VERSION);
    uint64_t mark = rl_cluster_mark(cluster);
    *done = rl_read_varint(&call->arguments) & rl_cluster_open_shards(cluster);
    const char *name = rl_read_text(&call->arguments);
    if (!name || call->arguments.failed)
        return rl_fail(error, RELIVE_INVALID, "the request names no operation");
    if (seat->shard < SHARD_COUNT && !(*done & rl_shard_bit(seat->shard))) {
        *done = 0;
        return RELIVE_OK;
    }
    /* One that goes through all actors passes over those that have left, and cannot tell. */
    bool is_sweep = rl_control_shards(name, call->arguments) == ALL_SHARDS;
    call->foreign_shards = ~*done;
    relive_status status = rl_control_run(call, name, error);
    if (has_kept(cluster, *done, mark))
        return status;
    /* It has refused, before it began, a shard that closed just then. The next holder is asked. */
    if (status == RELIVE_OWNED) {
        *done = 0;
        return RELIVE_OK;
    }
    if (status == RELIVE_OK && is_sweep)
        return rl_fail(error, RELIVE_CONFLICT,
                       "shards moved to another node meanwhile, so some actors may have been left "
                       "out; run this again");
    return status;
}

static int64_t operate(void *context)
{
    struct seat *seat = context;
    if (atomic_load(&seat->state) != SEAT_RUNNING)
        return DEADLINE_NEVER;
    rl_thread_allow_waits();
    shard_set done = 0;
    relive_error error = {0};
    relive_status status = run_request(seat, &done, &error);
    /* An empty row ends the rows. */
    rl_buffer_append_sized(&seat->out, rl_slice(NULL, 0));
    rl_buffer_append_u8(&seat->out, (uint8_t)status);
    rl_control_append_text(&seat->out, status == RELIVE_OK ? "" : error.message);
    rl_buffer_append_varint(&seat->out, done);
    atomic_store(&seat->state, SEAT_ENDING);
    wake(seat->desk);
    return DEADLINE_NEVER;
}

/* ---- On the desk's thread ---- */

static relive_status check(struct desk *desk, relive_status status)
{
    for (size_t i = 0; status == RELIVE_CONFLICT && i < SEAT_COUNT; i++) {
        desk->seats[i].is_forgotten = true;
        atomic_store(&desk->seats[i].has_left, true);
    }
    return status;
}

static bool send_out(struct seat *seat, enum reply_kind kind)
{
    struct exchange *exchange = seat->desk->exchange;
    relive_error ignored;
    seat->reply.kind = kind;
    /* The asker takes an empty last reply for an outcome that is unknown. */
    seat->reply.body = seat->out.failed ? rl_slice(NULL, 0) : rl_buffer_slice(&seat->out);
    return !seat->is_forgotten &&
           check(seat->desk, exchange->table->reply(exchange, &seat->reply, 1, &ignored)) ==
               RELIVE_OK;
}

/* Whether the asker has read all parts. It also shows the store that this exchange lives. */
static bool is_read(struct seat *seat)
{
    struct exchange *exchange = seat->desk->exchange;
    if (seat->is_forgotten)
        return false;
    uint64_t unread = 0;
    relive_error ignored;
    relive_status status =
        check(seat->desk, exchange->table->count_unread(exchange, seat->reply.asker,
                                                        seat->reply.number, &unread, &ignored));
    if (status == RELIVE_END)
        atomic_store(&seat->has_left, true);
    return status == RELIVE_OK && !unread;
}

/* A part that may or may not have gone keeps its index, so it must go before anything else. */
static void offer(struct seat *seat)
{
    if (send_out(seat, REPLY_PART)) {
        seat->reply.index++;
        seat->read_by = rl_deadline_in(seat->desk->host, ROW_PATIENCE_MS);
        rl_buffer_clear(&seat->out);
        atomic_store(&seat->state, SEAT_AWAITING);
    } else if (seat->is_forgotten || atomic_load(&seat->desk->is_halted)) {
        seat->is_forgotten = true;
        atomic_store(&seat->has_left, true);
        atomic_store(&seat->state, SEAT_RUNNING);
    }
}

static void tend(struct seat *seat)
{
    struct desk *desk = seat->desk;
    switch ((enum seat_state)atomic_load(&seat->state)) {
    case SEAT_FREE:
        break;
    case SEAT_RUNNING:
        (void)is_read(seat);
        break;
    case SEAT_OFFERING:
        offer(seat);
        break;
    case SEAT_AWAITING:
        if (!is_read(seat)) {
            if (!is_abandoned(&seat->call) && rl_monotonic_ns(desk->host) < seat->read_by)
                break;
            atomic_store(&seat->has_left, true);
        }
        atomic_store(&seat->state, SEAT_RUNNING);
        break;
    case SEAT_ENDING:
        if (send_out(seat, REPLY_LAST) || seat->is_forgotten || atomic_load(&desk->is_halted)) {
            rl_buffer_free(&seat->out);
            rl_buffer_free(&seat->request);
            atomic_store(&seat->state, SEAT_FREE);
        }
        break;
    }
}

static void seat_request(struct seat *seat, const struct exchange_request *request)
{
    struct desk *desk = seat->desk;
    const struct allocator *allocator = desk->host->allocator;
    seat->reply = (struct exchange_reply){.asker = request->asker, .number = request->number};
    seat->shard = request->node ? SHARD_COUNT : request->shard;
    seat->is_forgotten = false;
    atomic_store(&seat->has_left, false);
    seat->out = seat->request = rl_buffer(allocator);
    rl_buffer_append(&seat->request, request->body.data, request->body.size);
    seat->call = (struct control_call){.journal = relive_system_journal(desk->system),
                                       .system = desk->system,
                                       .kinds = desk->kinds,
                                       .row = rl_buffer(allocator),
                                       .deliver = deliver,
                                       .is_abandoned = is_abandoned};
    relive_error ignored;
    bool has_thread = seat->task || rl_task_start(desk->host, "relive-operate", operate, seat,
                                                  &seat->task, &ignored) == RELIVE_OK;
    atomic_store(&seat->state, has_thread ? SEAT_RUNNING : SEAT_ENDING);
    if (has_thread)
        rl_task_wake(seat->task);
}

static void take(struct desk *desk, struct seat *seat)
{
    const struct exchange_wish wish = {
        .sort = REQUEST_OPERATION, .shards = rl_cluster_open_shards(desk->cluster), .limit = 1};
    struct request_page page;
    relive_error ignored;
    atomic_store(&desk->has_news, false);
    relive_status status =
        check(desk, desk->exchange->table->take(desk->exchange, &wish, &page, &ignored));
    desk->last_take = rl_monotonic_ns(desk->host);
    if (status != RELIVE_OK || !page.count)
        return;
    seat_request(seat, &page.requests[0]);
    atomic_store(&desk->has_news, true);
}

static int64_t next_take(const struct desk *desk)
{
    int64_t gap_ms = atomic_load(&desk->has_news) ? LEAST_GAP_MS : POLL_MS;
    return desk->last_take + gap_ms * NANOSECONDS_PER_MS;
}

static int64_t step(void *context)
{
    struct desk *desk = context;
    struct seat *vacant = NULL;
    int64_t next = rl_deadline_in(desk->host, POLL_MS);
    for (struct seat *seat = desk->seats; seat < desk->seats + SEAT_COUNT; seat++) {
        tend(seat);
        int state = atomic_load(&seat->state);
        if (state == SEAT_FREE && !vacant)
            vacant = seat;
        if (state != SEAT_FREE && state != SEAT_RUNNING)
            next = rl_deadline_in(desk->host, BUSY_MS);
    }
    if (!vacant || atomic_load(&desk->is_halted))
        return next;
    atomic_store(&desk->is_taking, true);
    if (!atomic_load(&desk->is_halted) && rl_monotonic_ns(desk->host) >= next_take(desk))
        take(desk, vacant);
    atomic_store(&desk->is_taking, false);
    return next < next_take(desk) ? next : next_take(desk);
}

/* ---- The service ---- */

static relive_status open_desk(struct durables *durables, relive_error *error)
{
    relive_system *system = durables->system;
    struct cluster *cluster = rl_journal_cluster(durables->journal);
    if (!cluster || !durables->journal->backend->exchange ||
        system->host.executor != rl_thread_executor() ||
        (cluster->is_sole && system->options.no_socket))
        return RELIVE_OK;
    size_t size = sizeof(struct desk) + (durables->kind_count + 1) * sizeof(relive_kind *);
    struct desk *desk = rl_allocate_zeroed(system->host.allocator, 1, size);
    if (!desk)
        return rl_no_memory(error);
    durables->desk = desk;
    desk->system = system;
    desk->host = &system->host;
    desk->cluster = cluster;
    /* A short run then makes no connection for this. */
    desk->last_take = rl_monotonic_ns(desk->host);
    pthread_mutex_init(&desk->lock, NULL);
    for (size_t i = 0; i < SEAT_COUNT; i++)
        desk->seats[i].desk = desk;
    for (size_t i = 0; i < durables->kind_count; i++)
        desk->kinds[i] = durables->kinds[i].given;
    relive_status status = rl_exchange_open(durables->journal, &desk->exchange, error);
    return status == RELIVE_OK
               ? rl_task_start(desk->host, "relive-desk", step, desk, &desk->task, error)
               : status;
}

static void begin_desk(struct durables *durables)
{
    if (durables->desk)
        wake(durables->desk);
}

static void hear(struct durables *durables, const struct cluster_news *news)
{
    struct desk *desk = durables->desk;
    if (desk && news->has_requests && !atomic_exchange(&desk->has_news, true))
        wake(desk);
}

static void await_seats(struct desk *desk)
{
    for (size_t i = 0; i < SEAT_COUNT; i++)
        for (struct latch never = {0}; atomic_load(&desk->seats[i].state) != SEAT_FREE;)
            rl_wait(desk->host, &never, rl_deadline_in(desk->host, 1));
}

static void halt_desk(struct durables *durables)
{
    struct desk *desk = durables->desk;
    if (!desk)
        return;
    atomic_store(&desk->is_halted, true);
    wake(desk);
    /* A take that began before the halt may still seat a request. */
    for (struct latch never = {0}; atomic_load(&desk->is_taking);)
        rl_wait(desk->host, &never, rl_deadline_in(desk->host, 1));
    await_seats(desk);
    rl_task_halt(&desk->task, &desk->lock);
}

static void close_desk(struct durables *durables)
{
    struct desk *desk = durables->desk;
    if (!desk)
        return;
    for (size_t i = 0; i < SEAT_COUNT; i++)
        rl_task_stop(desk->seats[i].task);
    if (desk->exchange)
        desk->exchange->table->close(desk->exchange);
    pthread_mutex_destroy(&desk->lock);
    rl_release(desk->host->allocator, desk);
    durables->desk = NULL;
}

const struct service rl_desk_service = {
    .open = open_desk, .begin = begin_desk, .halt = halt_desk, .close = close_desk, .hear = hear};
