/* A binary heap of timers, and the step that fires them. */
#include "runtime/core/timer_queue.h"

#include "runtime/core/core.h"
#include "runtime/core/mailbox.h"

enum {
    FIRED_PER_STEP = 256
};

int64_t rl_deadline_after(int64_t from, uint64_t milliseconds)
{
    if (milliseconds >= (uint64_t)((DEADLINE_NEVER - from) / NANOSECONDS_PER_MS))
        return DEADLINE_NEVER;
    return from + (int64_t)milliseconds * NANOSECONDS_PER_MS;
}

static bool is_before(const struct timer *a, const struct timer *b)
{
    return a->deadline != b->deadline ? a->deadline < b->deadline : a->number < b->number;
}

static void put(struct timer_queue *queue, size_t place, struct timer *timer)
{
    queue->heap[place] = timer;
    timer->place = place;
}

/* Puts the timer where it belongs, starting from a place that is free. */
static void settle(struct timer_queue *queue, size_t place, struct timer *timer)
{
    for (; place > 1 && is_before(timer, queue->heap[place / 2]); place /= 2)
        put(queue, place, queue->heap[place / 2]);
    for (size_t child; (child = place * 2) <= queue->count; place = child) {
        if (child < queue->count && is_before(queue->heap[child + 1], queue->heap[child]))
            child++;
        if (!is_before(queue->heap[child], timer))
            break;
        put(queue, place, queue->heap[child]);
    }
    put(queue, place, timer);
}

static void take_out(struct timer_queue *queue, struct timer *timer)
{
    struct timer *last = queue->heap[queue->count--];
    if (last != timer)
        settle(queue, timer->place, last);
    timer->place = 0;
}

/* Under the queue's lock, so that a timer is always in the heap or in the mailbox. Its actor
 * cancels it before it closes the mailbox, so the post cannot fail. */
static void fire(struct courier *courier, struct timer *timer)
{
    struct timer_queue *queue = &courier->system->timers;
    bool starts_work = timer->purpose == TIMER_USER || timer->purpose == TIMER_SILENCE;
    if (starts_work && atomic_load(&courier->system->state) != SYSTEM_OPEN) {
        timer->deadline = DEADLINE_NEVER;
        settle(queue, timer->place, timer);
        return;
    }
    take_out(queue, timer);
    if (timer->envelope)
        rl_mailbox_post(courier, timer->envelope);
    else
        rl_order_by_ref(courier, timer->actor, ORDER_LOOK);
}

static void rouse_cells_without_alarm(struct courier *courier)
{
    struct cell *cell;
    for (uint64_t index = 0;
         (cell = rl_cell_at(&courier->system->cells, (relive_ref){UINT64_C(1) << 32 | index}));
         index++) {
        rl_lock(&cell->lock);
        relive_ref actor = cell->lacks_alarm ? rl_cell_ref(cell) : (relive_ref){0};
        cell->lacks_alarm = false;
        rl_unlock(&cell->lock);
        if (actor.id)
            rl_order_by_ref(courier, actor, ORDER_LOOK);
    }
}

static int64_t fire_due(void *context)
{
    relive_system *system = context;
    struct timer_queue *queue = &system->timers;
    struct courier courier = rl_courier(system);
    int64_t now = rl_monotonic_ns(&system->host);
    pthread_mutex_lock(&queue->lock);
    for (unsigned i = 0; i < FIRED_PER_STEP && queue->count && queue->heap[1]->deadline <= now; i++)
        fire(&courier, queue->heap[1]);
    bool searches = queue->search_at && queue->search_at <= now;
    if (searches)
        queue->search_at = 0;
    int64_t next = queue->count ? queue->heap[1]->deadline : DEADLINE_NEVER;
    if (queue->search_at && queue->search_at < next)
        next = queue->search_at;
    queue->wakes_at = next;
    pthread_mutex_unlock(&queue->lock);
    if (searches)
        rouse_cells_without_alarm(&courier);
    return next;
}

void rl_timer_queue_look_later(relive_system *system, struct cell *cell, int64_t deadline)
{
    struct timer_queue *queue = &system->timers;
    rl_lock(&cell->lock);
    cell->lacks_alarm = true;
    rl_unlock(&cell->lock);
    pthread_mutex_lock(&queue->lock);
    if (!queue->search_at || deadline < queue->search_at)
        queue->search_at = deadline;
    pthread_mutex_unlock(&queue->lock);
    rl_task_wake(queue->task);
}

void rl_timer_queue_sound_alarms(relive_system *system)
{
    struct timer_queue *queue = &system->timers;
    struct courier courier = rl_courier(system);
    pthread_mutex_lock(&queue->lock);
    for (size_t place = 1; place <= queue->count; place++)
        if (queue->heap[place]->purpose == TIMER_ALARM)
            rl_order_by_ref(&courier, queue->heap[place]->actor, ORDER_LOOK);
    pthread_mutex_unlock(&queue->lock);
}

relive_status rl_timer_queue_start(relive_system *system, relive_error *error)
{
    system->timers =
        (struct timer_queue){.lock = PTHREAD_MUTEX_INITIALIZER, .wakes_at = DEADLINE_NEVER};
    return rl_task_start(&system->host, "relive-timers", fire_due, system, &system->timers.task,
                         error);
}

void rl_timer_queue_stop(relive_system *system)
{
    rl_task_stop(system->timers.task);
    rl_release(system->host.allocator, system->timers.heap);
}

static bool reserve_place(relive_system *system)
{
    struct timer_queue *queue = &system->timers;
    pthread_mutex_lock(&queue->lock);
    struct timer **heap = rl_grow_array(system->host.allocator, queue->heap, &queue->capacity,
                                        queue->reserved + 2, sizeof *heap);
    if (heap) {
        queue->heap = heap;
        queue->reserved++;
    }
    pthread_mutex_unlock(&queue->lock);
    return heap != NULL;
}

struct timer *rl_timer_create(relive_system *system, relive_ref actor, enum timer_purpose purpose,
                              struct envelope *envelope)
{
    struct timer *timer = rl_allocate(system->host.allocator, sizeof *timer);
    if (!timer || !reserve_place(system)) {
        rl_release(system->host.allocator, timer);
        rl_envelope_free(envelope);
        return NULL;
    }
    *timer = (struct timer){.actor = actor, .envelope = envelope, .purpose = purpose};
    if (envelope) {
        envelope->kind = ENVELOPE_TIMER;
        envelope->to = actor;
        envelope->timer = timer;
    }
    return timer;
}

void rl_timer_set(relive_system *system, struct timer *timer, int64_t deadline)
{
    struct timer_queue *queue = &system->timers;
    pthread_mutex_lock(&queue->lock);
    timer->deadline = deadline;
    timer->number = ++queue->next_number;
    size_t place = timer->place ? timer->place : ++queue->count;
    settle(queue, place, timer);
    bool is_sooner = deadline < queue->wakes_at;
    if (is_sooner)
        queue->wakes_at = deadline;
    pthread_mutex_unlock(&queue->lock);
    if (is_sooner)
        rl_task_wake(queue->task);
}

void rl_timer_free(relive_system *system, struct timer *timer)
{
    struct timer_queue *queue = &system->timers;
    pthread_mutex_lock(&queue->lock);
    bool has_fired = timer->number && !timer->place;
    if (timer->place)
        take_out(queue, timer);
    queue->reserved--;
    pthread_mutex_unlock(&queue->lock);
    if (timer->envelope && has_fired)
        timer->envelope->timer = NULL;
    else
        rl_envelope_free(timer->envelope);
    rl_release(system->host.allocator, timer);
}
