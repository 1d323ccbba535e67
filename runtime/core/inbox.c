/* Inboxes: sends that never wait, and their answers behind a descriptor that can be polled. */
#include "runtime/core/inbox.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/send.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    /* A host with so many answers to come is better served by throughput than by latency. */
    STREAM_UNANSWERED = 256,
    /* The names of fewer actors stay in the cache. */
    MANY_ACTORS = 4096,
};

struct relive_inbox {
    struct host host;
    struct anchor *anchor;
    struct inbox_feeder *feeder; /* or NULL */
    int descriptor;
    bool is_patient;
    atomic_uint_fast64_t sent;   /* accepted sends */
    atomic_uint_fast64_t handed; /* answers, to the reader, who alone writes it */
    struct envelope_queue taken; /* the reader's own: it takes the lock once for many answers */
    uint8_t padding[CACHE_LINE_BYTES];

    pthread_mutex_t lock;
    struct envelope_queue arrived;
    uint64_t answered;
    struct latch *waiter;
    bool has_answers; /* in either queue */
    bool is_polled;   /* until the host asks for the descriptor, it costs no system call */
    bool is_closed;   /* it is freed when the last answer is in */
};

relive_status relive_inbox_open(relive_system *system, relive_inbox **opened, relive_error *error)
{
    if (!opened)
        return rl_fail(error, RELIVE_MISUSE, "the place for the inbox is NULL");
    *opened = NULL;
    relive_status status = rl_system_check_open(system, error);
    if (status != RELIVE_OK)
        return status;
    relive_inbox *inbox = rl_allocate(system->host.allocator, sizeof *inbox);
    if (!inbox)
        return rl_no_memory(error);
    *inbox = (relive_inbox){.host = system->host,
                            .anchor = system->anchor,
                            .descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                            .lock = BUSY_MUTEX_INITIALIZER};
    if (inbox->descriptor < 0) {
        status = rl_fail_errno(error, errno, "cannot make the inbox's descriptor");
        rl_release(system->host.allocator, inbox);
        return status;
    }
    atomic_fetch_add(&inbox->anchor->holders, 1);
    *opened = inbox;
    return RELIVE_OK;
}

static void discard(struct envelope_queue *queue)
{
    for (struct envelope *envelope; (envelope = rl_queue_pop(queue));)
        rl_envelope_free(envelope);
}

/* Ends a call on a closed inbox, which holds its lock. */
static void discard_and_unlock(relive_inbox *inbox)
{
    discard(&inbox->arrived);
    bool is_last = inbox->answered == atomic_load(&inbox->sent);
    pthread_mutex_unlock(&inbox->lock);
    if (is_last) {
        pthread_mutex_destroy(&inbox->lock);
        rl_release(inbox->host.allocator, inbox);
    }
}

static void dismiss_feeder(relive_inbox *inbox)
{
    inbox->feeder->forget(inbox->feeder);
    pthread_mutex_lock(&inbox->lock);
    rl_queue_append(&inbox->taken, &inbox->arrived);
    pthread_mutex_unlock(&inbox->lock);
    for (const struct envelope *each = inbox->taken.first; each; each = each->next)
        inbox->feeder->take_back(inbox->feeder, &each->asking->answer);
}

void relive_inbox_close(relive_inbox *inbox)
{
    if (!inbox)
        return;
    if (inbox->feeder && inbox->anchor->system)
        dismiss_feeder(inbox);
    discard(&inbox->taken);
    rl_anchor_release(inbox->anchor);
    pthread_mutex_lock(&inbox->lock);
    inbox->is_closed = true;
    close(inbox->descriptor);
    discard_and_unlock(inbox);
}

void rl_inbox_deliver(relive_inbox *inbox, struct envelope_queue *answers, size_t count)
{
    pthread_mutex_lock(&inbox->lock);
    rl_queue_append(&inbox->arrived, answers);
    inbox->answered += count;
    if (inbox->is_closed) {
        discard_and_unlock(inbox);
        return;
    }
    if (!inbox->has_answers && inbox->is_polled)
        eventfd_write(inbox->descriptor, 1);
    inbox->has_answers = true;
    struct latch *waiter = inbox->waiter;
    inbox->waiter = NULL;
    pthread_mutex_unlock(&inbox->lock);
    if (waiter)
        rl_latch_open(waiter);
}

void rl_inbox_set_feeder(relive_inbox *inbox, struct inbox_feeder *feeder)
{
    inbox->feeder = feeder;
}

void rl_inbox_make_patient(relive_inbox *inbox)
{
    inbox->is_patient = true;
}

bool rl_inbox_is_patient(const relive_inbox *inbox)
{
    return inbox->is_patient;
}

void rl_inbox_feed(relive_inbox *inbox, struct envelope *answer)
{
    struct envelope_queue one = {0};
    rl_queue_push(&one, answer);
    rl_inbox_deliver(inbox, &one, 0);
}

relive_status rl_inbox_check_open(relive_inbox *inbox, relive_system **system, relive_error *error)
{
    if (!inbox)
        return rl_fail(error, RELIVE_MISUSE, "the inbox is NULL");
    *system = inbox->anchor->system;
    if (!*system)
        return rl_fail(error, RELIVE_CLOSED, "the system is closed");
    return rl_system_check_open(*system, error);
}

/* Only real threads are dear to wake, and on a fake clock a doze might never end. */
static bool is_streaming(const relive_inbox *inbox, uint64_t sent)
{
    return sent >= atomic_load_explicit(&inbox->handed, memory_order_relaxed) + STREAM_UNANSWERED &&
           inbox->host.executor == rl_thread_executor();
}

relive_status relive_send(relive_inbox *inbox, relive_address to, const ProtobufCMessage *message,
                          const relive_send_options *options, uint64_t tag, relive_error *error)
{
    relive_system *system;
    struct sending sending = {.asked = true};
    relive_status status = rl_inbox_check_open(inbox, &system, error);
    if (status != RELIVE_OK)
        return status;
    /* It arrives while the message is encoded. */
    if (atomic_load_explicit(&system->cells.ready, memory_order_relaxed) >= MANY_ACTORS)
        rl_name_prefetch(&system->names, to.ref.id ? NULL : to.name);
    status = rl_sending_prepare(&sending, system, message, options, error);
    if (status != RELIVE_OK)
        return status;

    sending.envelope->asking->asker = ASKER_INBOX;
    sending.envelope->asking->inbox = inbox;
    sending.envelope->asking->answer.tag = tag;
    struct courier courier = rl_courier(system);
    uint64_t sent = atomic_load_explicit(&inbox->sent, memory_order_relaxed);
    courier.is_streaming = is_streaming(inbox, sent);
    status = rl_send_now(&courier, to, sending.envelope, error);
    if (courier.is_streaming && sent % SENDS_PER_HURRY == 0)
        rl_dispatcher_hurry(system);
    /* It is compared only once the inbox is closed, which cannot happen during this call. */
    if (status == RELIVE_OK)
        atomic_fetch_add_explicit(&inbox->sent, 1, memory_order_relaxed);
    return status;
}

int relive_inbox_fd(relive_inbox *inbox)
{
    if (!inbox)
        return -1;
    pthread_mutex_lock(&inbox->lock);
    if (!inbox->is_polled && inbox->has_answers)
        eventfd_write(inbox->descriptor, 1);
    inbox->is_polled = true;
    pthread_mutex_unlock(&inbox->lock);
    return inbox->descriptor;
}

/* With nothing taken, takes what has arrived. If that is nothing too, `waiter` will be opened. */
static void refill(relive_inbox *inbox, struct latch *waiter)
{
    pthread_mutex_lock(&inbox->lock);
    rl_queue_append(&inbox->taken, &inbox->arrived);
    if (!inbox->taken.first) {
        eventfd_t ignored;
        if (inbox->has_answers && inbox->is_polled)
            eventfd_read(inbox->descriptor, &ignored);
        inbox->has_answers = false;
        inbox->waiter = waiter;
    }
    pthread_mutex_unlock(&inbox->lock);
}

static void wait_for_answer(relive_inbox *inbox, uint32_t timeout_ms)
{
    struct latch arrived = {0};
    refill(inbox, &arrived);
    if (inbox->taken.first)
        return;
    if (!rl_wait(&inbox->host, &arrived, rl_deadline_in(&inbox->host, timeout_ms))) {
        pthread_mutex_lock(&inbox->lock);
        bool is_being_opened = inbox->waiter == NULL;
        inbox->waiter = NULL;
        pthread_mutex_unlock(&inbox->lock);
        if (is_being_opened)
            rl_wait(&inbox->host, &arrived, DEADLINE_NEVER);
    }
    refill(inbox, NULL);
}

/* Another processor wrote them: the next answer, and the envelope that leads to the one after. */
static void prefetch_answers(const struct envelope *next)
{
    if (!next)
        return;
    rl_prefetch(next->asking, sizeof *next->asking);
    rl_prefetch(next->next, sizeof *next);
}

relive_answer *relive_inbox_take(relive_inbox *inbox, uint32_t timeout_ms)
{
    if (!inbox)
        return NULL;
    if (!inbox->taken.first) {
        if (timeout_ms && !rl_in_step(&inbox->host))
            wait_for_answer(inbox, timeout_ms);
        else
            refill(inbox, NULL);
    }
    struct envelope *envelope = rl_queue_pop(&inbox->taken);
    if (!envelope)
        return NULL;
    uint64_t handed = atomic_load_explicit(&inbox->handed, memory_order_relaxed);
    atomic_store_explicit(&inbox->handed, handed + 1, memory_order_relaxed);
    /* So that the descriptor stops being readable with the last answer, not a call later. */
    if (!inbox->taken.first)
        refill(inbox, NULL);
    prefetch_answers(inbox->taken.first);
    return &envelope->asking->answer;
}
