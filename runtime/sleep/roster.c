/* The roster, and the task that watches its clock. */
#include "runtime/sleep/roster.h"

#include "base/error.h"
#include "runtime/core/mailbox.h"

enum {
    CALLS_AT_ONCE = 64,
    STALL_MS = 100,
    RETRY_AFTER_MS = 10,
};

struct kind_list {
    struct roster_list idle;
    uint32_t idle_ms; /* 0 for never */
};

struct roster {
    relive_system *system;
    struct task *task;
    uint64_t seats; /* UINT64_MAX without a cap */

    pthread_mutex_t lock;
    uint64_t seated;
    uint64_t new_count;
    uint64_t waiting_count;
    uint64_t asked_count; /* in this round */
    uint32_t round;
    uint64_t serial;
    int64_t moved_ns; /* when the queue last began, or lost an actor to a seat */
    int64_t round_ns; /* when this round began */
    int64_t wakes_at; /* the task */
    struct roster_list waiting;

    size_t kind_count;
    struct kind_list kinds[];
};

/* Those who are to look at their standing, once the lock is free. */
struct calls {
    size_t count;
    relive_ref actors[CALLS_AT_ONCE];
};

static void append(struct roster_list *list, struct roster_entry *entry)
{
    entry->older = list->newest;
    entry->newer = NULL;
    *(list->newest ? &list->newest->newer : &list->oldest) = entry;
    list->newest = entry;
}

static void unlink_entry(struct roster_list *list, struct roster_entry *entry)
{
    *(entry->older ? &entry->older->newer : &list->oldest) = entry->newer;
    *(entry->newer ? &entry->newer->older : &list->newest) = entry->older;
}

static int64_t idle_deadline(const struct roster *roster, const struct roster_entry *entry)
{
    uint32_t idle_ms = entry ? roster->kinds[entry->kind].idle_ms : 0;
    return idle_ms ? rl_deadline_after(entry->since_ns, idle_ms) : DEADLINE_NEVER;
}

static void wake_by(struct roster *roster, int64_t deadline)
{
    if (deadline >= roster->wakes_at)
        return;
    roster->wakes_at = deadline;
    rl_task_wake(roster->task);
}

static void leave_standing(struct roster *roster, struct roster_entry *entry)
{
    roster->seated -= entry->standing >= STANDING_BUSY;
    roster->new_count -= entry->standing == STANDING_NEW;
    roster->asked_count -= entry->standing == STANDING_ASKED && entry->round == roster->round;
    if (entry->standing == STANDING_IDLE)
        unlink_entry(&roster->kinds[entry->kind].idle, entry);
    if (entry->standing == STANDING_WAITING) {
        unlink_entry(&roster->waiting, entry);
        roster->waiting_count--;
    }
}

/* Every change of standing goes through here, which keeps the lists and counts true. */
static void move(struct roster *roster, struct roster_entry *entry, enum standing standing)
{
    leave_standing(roster, entry);
    entry->standing = standing;
    roster->seated += standing >= STANDING_BUSY;
    roster->new_count += standing == STANDING_NEW;
    if (standing == STANDING_ASKED) {
        entry->round = roster->round;
        roster->asked_count++;
    } else if (standing == STANDING_IDLE) {
        entry->since_ns = rl_monotonic_ns(&roster->system->host);
        entry->serial = roster->serial++;
        append(&roster->kinds[entry->kind].idle, entry);
        wake_by(roster, idle_deadline(roster, entry));
    } else if (standing == STANDING_WAITING) {
        entry->since_ns = rl_monotonic_ns(&roster->system->host);
        append(&roster->waiting, entry);
        if (roster->waiting_count++ == 0)
            roster->moved_ns = entry->since_ns;
        wake_by(roster, rl_deadline_after(entry->since_ns, STALL_MS));
    }
}

/* False if there is no room for the call, and then nothing has changed. */
static bool move_and_call(struct roster *roster, struct roster_entry *entry, enum standing standing,
                          struct calls *calls)
{
    if (calls->count == CALLS_AT_ONCE) {
        wake_by(roster, DEADLINE_NOW);
        return false;
    }
    move(roster, entry, standing);
    calls->actors[calls->count++] = entry->actor;
    return true;
}

static struct roster_entry *least_recently_used(const struct roster *roster)
{
    struct roster_entry *least = NULL;
    for (size_t i = 0; i < roster->kind_count; i++) {
        struct roster_entry *oldest = roster->kinds[i].idle.oldest;
        if (oldest && (!least || oldest->serial < least->serial))
            least = oldest;
    }
    return least;
}

/* Hands out the free seats, and asks one actor to sleep for each that still waits. */
static void balance(struct roster *roster, struct calls *calls)
{
    while (roster->waiting.oldest && roster->seated < roster->seats &&
           move_and_call(roster, roster->waiting.oldest, STANDING_BUSY, calls))
        roster->moved_ns = rl_monotonic_ns(&roster->system->host);
    for (struct roster_entry *least; roster->asked_count < roster->waiting_count &&
                                     (least = least_recently_used(roster)) &&
                                     move_and_call(roster, least, STANDING_ASKED, calls);)
        continue;
}

static void unlock_and_call(struct roster *roster, const struct calls *calls)
{
    pthread_mutex_unlock(&roster->lock);
    struct courier courier = rl_courier(roster->system);
    for (size_t i = 0; i < calls->count; i++)
        rl_order_by_ref(&courier, calls->actors[i], ORDER_LOOK);
}

static void balance_and_unlock(struct roster *roster)
{
    struct calls calls;
    calls.count = 0;
    balance(roster, &calls);
    unlock_and_call(roster, &calls);
}

/* ---- The task ---- */

static int64_t earlier(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

static int64_t ask_the_overdue(struct roster *roster, int64_t now, struct calls *calls)
{
    int64_t next = DEADLINE_NEVER;
    for (size_t i = 0; i < roster->kind_count; i++) {
        const struct roster_list *idle = &roster->kinds[i].idle;
        while (idle_deadline(roster, idle->oldest) <= now &&
               move_and_call(roster, idle->oldest, STANDING_ASKED, calls))
            continue;
        next = earlier(next, idle_deadline(roster, idle->oldest));
    }
    return next;
}

static void attend_to_stall(struct roster *roster, int64_t now, struct calls *calls)
{
    if (!roster->waiting.oldest || now < rl_deadline_after(roster->moved_ns, STALL_MS))
        return;
    /* Those who were asked may be on a dispatcher that is blocked: count on them no longer. */
    if (now >= rl_deadline_after(roster->round_ns, STALL_MS)) {
        roster->round_ns = now;
        roster->round++;
        roster->asked_count = 0;
    }
    if (now < rl_deadline_after(roster->moved_ns, RELIVE_MAX_WAKE_WAIT_MS))
        return;
    for (struct roster_entry *oldest;
         (oldest = roster->waiting.oldest) &&
         now >= rl_deadline_after(oldest->since_ns, RELIVE_MAX_WAKE_WAIT_MS) &&
         move_and_call(roster, oldest, STANDING_REFUSED, calls);)
        continue;
}

static int64_t step(void *context)
{
    struct roster *roster = context;
    struct calls calls = {0};
    int64_t now = rl_monotonic_ns(&roster->system->host);
    pthread_mutex_lock(&roster->lock);
    roster->wakes_at = DEADLINE_NEVER;
    attend_to_stall(roster, now, &calls);
    balance(roster, &calls);
    int64_t next = ask_the_overdue(roster, now, &calls);
    if (roster->waiting.oldest)
        next = earlier(next, rl_deadline_after(now, STALL_MS));
    next = roster->wakes_at = earlier(next, roster->wakes_at);
    unlock_and_call(roster, &calls);
    return next;
}

relive_status rl_roster_open(relive_system *system, size_t kind_count, struct roster **opened,
                             relive_error *error)
{
    struct roster *roster = rl_allocate_zeroed(
        system->host.allocator, 1, sizeof *roster + kind_count * sizeof(struct kind_list));
    if (!roster)
        return rl_no_memory(error);
    roster->system = system;
    roster->seats = system->options.max_awake ? system->options.max_awake : UINT64_MAX;
    roster->wakes_at = DEADLINE_NEVER;
    roster->kind_count = kind_count;
    rl_busy_mutex_init(&roster->lock);
    relive_status status =
        rl_task_start(&system->host, "relive-sleep", step, roster, &roster->task, error);
    if (status == RELIVE_OK)
        *opened = roster;
    else
        rl_roster_close(roster);
    return status;
}

void rl_roster_set_idle_time(struct roster *roster, size_t kind, uint32_t idle_ms)
{
    roster->kinds[kind].idle_ms = idle_ms;
}

void rl_roster_close(struct roster *roster)
{
    if (!roster)
        return;
    rl_task_stop(roster->task);
    pthread_mutex_destroy(&roster->lock);
    rl_release(roster->system->host.allocator, roster);
}

/* ---- The actors ---- */

relive_status rl_roster_enrol(struct roster *roster, struct roster_entry *entry,
                              relive_error *error)
{
    pthread_mutex_lock(&roster->lock);
    uint64_t present = roster->seated + roster->new_count + roster->waiting_count;
    bool has_room = present < roster->seats || present - roster->seats < RELIVE_MAX_WAKING;
    if (has_room)
        move(roster, entry, STANDING_NEW);
    pthread_mutex_unlock(&roster->lock);
    if (has_room)
        return RELIVE_OK;
    rl_error_set(error, RELIVE_OVERLOADED,
                 "%d actors wait to be woken under max_awake already; try again in %d ms",
                 RELIVE_MAX_WAKING, RETRY_AFTER_MS);
    if (error)
        error->retry_after_ms = RETRY_AFTER_MS;
    return RELIVE_OVERLOADED;
}

void rl_roster_withdraw(struct roster *roster, struct roster_entry *entry)
{
    pthread_mutex_lock(&roster->lock);
    move(roster, entry, STANDING_OUT);
    balance_and_unlock(roster);
}

enum standing rl_roster_seek_seat(struct roster *roster, struct roster_entry *entry, bool has_mail)
{
    pthread_mutex_lock(&roster->lock);
    /* A new one's mail may still be in its sender's hands. */
    if (entry->standing == STANDING_NEW || (entry->standing == STANDING_OUT && has_mail)) {
        bool is_free = roster->seated < roster->seats && !roster->waiting.oldest;
        move(roster, entry, is_free ? STANDING_BUSY : STANDING_WAITING);
    }
    enum standing standing = entry->standing;
    if (standing == STANDING_REFUSED)
        move(roster, entry, STANDING_OUT);
    balance_and_unlock(roster);
    return standing;
}

void rl_roster_note_busy(struct roster *roster, struct roster_entry *entry)
{
    pthread_mutex_lock(&roster->lock);
    move(roster, entry, STANDING_BUSY);
    balance_and_unlock(roster);
}

bool rl_roster_note_idle(struct roster *roster, struct roster_entry *entry)
{
    pthread_mutex_lock(&roster->lock);
    bool is_asked = entry->standing == STANDING_ASKED;
    if (entry->standing == STANDING_BUSY)
        move(roster, entry, STANDING_IDLE);
    balance_and_unlock(roster);
    return is_asked;
}

uint64_t rl_roster_waiting(struct roster *roster)
{
    if (!roster)
        return 0;
    pthread_mutex_lock(&roster->lock);
    uint64_t waiting = roster->waiting_count;
    pthread_mutex_unlock(&roster->lock);
    return waiting;
}
