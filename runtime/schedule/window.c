/* The deliveries of timers that are under way, and the actors that are behind with theirs.
 *
 * Once one of an actor's timers has come back unconsumed, or been passed by, the later ones are
 * passed by too. They wait in the store until a sweep offers them again, in order. */
#include "base/error.h"
#include "runtime/schedule/schedule.h"

enum {
    READER_DELIVERIES = 2048,
    READER_BYTES = 16 << 20,
    ACTOR_DELIVERIES = 64,
    ACTOR_BYTES = 1 << 20,
    MAX_IDLE_ADDRESSEES = 4096,

    PATIENCE_MS = 500, /* of a reader, with an actor that has more timers due than it may hold */
    FIRST_BACKOFF_MS = 100,
    LAST_BACKOFF_MS = 10000,
};

enum standing {
    STANDING_GOOD,
    STANDING_BEHIND, /* both readers pass its timers by */
    STANDING_SWEPT,  /* the front still does */
};

/* An actor that has deliveries under way, or is not in good standing. */
struct addressee {
    struct digest name;
    enum standing standing;
    atomic_bool has_faltered; /* so the deliveries that follow are not to be handled */
    struct delivery_line line;
    uint32_t backoff_ms;
    uint32_t count;
    size_t bytes;
    int64_t retry_at;
    int64_t patience_ends; /* 0 until a reader has waited for it */
};

struct ticket {
    struct schedule *schedule;
    struct addressee *addressee;
    struct place place;
    enum timer_reader reader;
    size_t bytes;
    atomic_bool is_obsolete; /* cancelled or replaced, which is no reason to hold others back */
    bool may_complain;

    /* Once it has come back. */
    struct ticket *next;
    enum delivery_outcome outcome;
    char *complaint;
};

/* ---- For the post, on other threads ---- */

static bool is_wanted(const struct delivery *delivery)
{
    const struct ticket *ticket = delivery->context;
    return !atomic_load(&ticket->addressee->has_faltered);
}

static relive_status is_current(struct cell *cell, const struct delivery *delivery,
                                relive_error *error)
{
    struct ticket *ticket = delivery->context;
    if (!is_wanted(delivery))
        return rl_fail(error, RELIVE_NOT_FOUND, "an earlier timer has to come first");
    relive_status status = rl_timer_check_stored(cell, delivery, error);
    atomic_store(&ticket->is_obsolete, status == RELIVE_NOT_FOUND);
    return status;
}

static void falter(const struct delivery *delivery)
{
    const struct ticket *ticket = delivery->context;
    if (!atomic_load(&ticket->is_obsolete))
        atomic_store(&ticket->addressee->has_faltered, true);
}

static void done(const struct delivery *delivery, enum delivery_outcome outcome, const char *why)
{
    struct ticket *ticket = delivery->context;
    struct schedule *schedule = ticket->schedule;
    ticket->outcome = outcome;
    if (outcome == DELIVERY_DROPPED && ticket->may_complain) {
        relive_error text;
        rl_error_set(&text, RELIVE_STOPPED,
                     "the timer " QUOTED " of " QUOTED " is due, and will be tried again: %s",
                     delivery->letter.label, delivery->letter.to, why ? why : "it was dropped");
        ticket->complaint =
            rl_copy_text(schedule->host->allocator, text.message, strlen(text.message));
    }
    pthread_mutex_lock(&schedule->lock);
    ticket->next = schedule->returned;
    schedule->returned = ticket;
    if (!ticket->next)
        rl_schedule_wake_locked(schedule);
    pthread_mutex_unlock(&schedule->lock);
}

static const struct delivery_source source = {
    .is_wanted = is_wanted,
    .admit = rl_timer_admit,
    .is_current = is_current,
    .consume = rl_timer_consume,
    .falter = falter,
    .done = done,
};

/* ---- Addressees ---- */

static struct addressee *find_addressee(const struct timer_window *window, struct digest name)
{
    struct table_search search = rl_table_search(&window->addressees, name.low);
    for (struct addressee *each; (each = rl_table_match(&window->addressees, &search));)
        if (each->name.high == name.high)
            return each;
    return NULL;
}

static struct addressee *add_addressee(struct timer_window *window, struct digest name)
{
    struct addressee *addressee =
        rl_allocate_zeroed(window->addressees.allocator, 1, sizeof *addressee);
    if (!addressee || !rl_table_insert(&window->addressees, name.low, addressee)) {
        rl_release(window->addressees.allocator, addressee);
        return NULL;
    }
    addressee->name = name;
    window->idle_addressees++;
    return addressee;
}

static void forget(struct timer_window *window, struct addressee *addressee)
{
    window->idle_addressees--;
    rl_table_remove(&window->addressees, addressee->name.low, addressee);
    rl_release(window->addressees.allocator, addressee);
}

static void sweep_by(struct timer_window *window, int64_t deadline)
{
    if (deadline < window->sweep_at)
        window->sweep_at = deadline;
}

/* For one with no delivery under way. */
static void review(struct schedule *schedule, struct addressee *addressee)
{
    struct timer_window *window = &schedule->window;
    if (addressee->standing == STANDING_GOOD) {
        forget(window, addressee);
    } else if (window->idle_addressees > MAX_IDLE_ADDRESSEES) {
        /* A sweep offers the timers of any actor that it knows nothing against. */
        sweep_by(window, rl_deadline_in(schedule->host, LAST_BACKOFF_MS));
        forget(window, addressee);
    } else if (addressee->standing == STANDING_BEHIND) {
        sweep_by(window, addressee->retry_at);
    }
}

void rl_timer_window_begin_sweep(struct schedule *schedule)
{
    struct timer_window *window = &schedule->window;
    int64_t now = rl_monotonic_ns(schedule->host);
    window->sweep_at = DEADLINE_NEVER;
    for (size_t i = 0; i < window->addressees.capacity; i++) {
        struct addressee *addressee = window->addressees.slots[i].item;
        if (!addressee || addressee->standing != STANDING_BEHIND || addressee->count)
            continue;
        if (addressee->retry_at > now) {
            sweep_by(window, addressee->retry_at);
            continue;
        }
        addressee->standing = STANDING_SWEPT;
        addressee->patience_ends = 0;
        atomic_store(&addressee->has_faltered, false);
    }
}

void rl_timer_window_end_sweep(struct schedule *schedule)
{
    struct timer_window *window = &schedule->window;
    for (size_t i = 0; i < window->addressees.capacity; i++) {
        /* A removal may move another one into the slot. */
        for (struct addressee *addressee; (addressee = window->addressees.slots[i].item) &&
                                          addressee->standing == STANDING_SWEPT;) {
            addressee->standing = STANDING_GOOD;
            if (!addressee->count)
                forget(window, addressee);
        }
    }
}

/* ---- Tickets ---- */

static uint64_t hash_of(struct place place)
{
    const uint64_t numbers[] = {place.position, place.index};
    return rl_hash(rl_slice(numbers, sizeof numbers), 0);
}

static bool is_under_way(const struct timer_window *window, struct place place)
{
    struct table_search search = rl_table_search(&window->tickets, hash_of(place));
    for (const struct ticket *each; (each = rl_table_match(&window->tickets, &search));)
        if (each->place.position == place.position && each->place.index == place.index)
            return true;
    return false;
}

bool rl_timer_window_has_room(const struct timer_window *window, enum timer_reader reader)
{
    return window->counts[reader] < READER_DELIVERIES && window->bytes[reader] < READER_BYTES;
}

static bool may_have_run(const struct schedule *schedule, const struct agenda_entry *entry)
{
    const struct lane *lane = &schedule->lanes[entry->due.lane];
    if (!schedule->cluster)
        return entry->due.time <= lane->opened_at;
    return entry->due.time + lane->offset <=
           schedule->suspect_until[rl_shard_of_owner(entry->key.owner)];
}

static relive_status issue(struct schedule *schedule, enum timer_reader reader,
                           struct addressee *addressee, const struct agenda_entry *entry,
                           relive_error *error)
{
    struct timer_window *window = &schedule->window;
    struct delivery *delivery;
    relive_status status =
        rl_delivery_create(schedule->durables->post, entry->value, &delivery, error);
    if (status != RELIVE_OK)
        return status;
    struct ticket *ticket = rl_allocate(schedule->host->allocator, sizeof *ticket);
    if (!ticket || !rl_table_insert(&window->tickets, hash_of(entry->place), ticket)) {
        rl_release(schedule->host->allocator, ticket);
        rl_delivery_free(delivery);
        return rl_no_memory(error);
    }
    *ticket = (struct ticket){
        .schedule = schedule,
        .addressee = addressee,
        .place = entry->place,
        .reader = reader,
        /* Or one huge timer, for an actor that is stuck, would fill the window. */
        .bytes = entry->value.size < ACTOR_BYTES ? entry->value.size : ACTOR_BYTES,
        .may_complain = reader == READER_FRONT && window->idle_addressees < MAX_IDLE_ADDRESSEES,
    };
    rl_delivery_join(delivery, &addressee->line, !addressee->count);
    window->idle_addressees -= !addressee->count;
    addressee->count++;
    addressee->bytes += ticket->bytes;
    window->counts[reader]++;
    window->bytes[reader] += ticket->bytes;

    delivery->source = &source;
    delivery->context = ticket;
    delivery->key = entry->key;
    delivery->place = entry->place;
    delivery->due = entry->due;
    delivery->mark = schedule->mark;
    delivery->may_have_run = may_have_run(schedule, entry);
    rl_post_issue(delivery);
    return RELIVE_OK;
}

/* For an actor that holds all the deliveries it may. While the reader waits, timers stay in order
 * across actors; but one actor must not keep the others waiting for long. */
static relive_status wait_or_pass_by(const struct schedule *schedule, struct addressee *addressee,
                                     int64_t *deadline)
{
    if (!addressee->patience_ends)
        addressee->patience_ends = rl_deadline_in(schedule->host, PATIENCE_MS);
    if (rl_monotonic_ns(schedule->host) < addressee->patience_ends) {
        *deadline = addressee->patience_ends;
        return RELIVE_OVERLOADED;
    }
    addressee->standing = STANDING_BEHIND;
    return RELIVE_OK;
}

relive_status rl_timer_window_offer(struct schedule *schedule, enum timer_reader reader,
                                    const struct agenda_entry *entry, int64_t *deadline,
                                    relive_error *error)
{
    struct timer_window *window = &schedule->window;
    struct addressee *addressee = find_addressee(window, entry->key.owner);
    if (addressee && (addressee->standing == STANDING_BEHIND ||
                      (addressee->standing == STANDING_SWEPT && reader == READER_FRONT) ||
                      is_under_way(window, entry->place)))
        return RELIVE_OK;
    if (!rl_timer_window_has_room(window, reader)) {
        *deadline = DEADLINE_NEVER;
        return RELIVE_OVERLOADED;
    }
    if (addressee && (addressee->count >= ACTOR_DELIVERIES || addressee->bytes >= ACTOR_BYTES))
        return wait_or_pass_by(schedule, addressee, deadline);

    struct letter letter;
    relive_status status = rl_timer_parse(entry, &letter, error);
    if (status != RELIVE_OK)
        return status;
    if (!addressee && !(addressee = add_addressee(window, entry->key.owner)))
        return rl_no_memory(error);
    status = issue(schedule, reader, addressee, entry, error);
    if (!addressee->count)
        review(schedule, addressee);
    return status;
}

static void fall_behind(const struct schedule *schedule, const struct ticket *ticket)
{
    struct addressee *addressee = ticket->addressee;
    int64_t now = rl_monotonic_ns(schedule->host);
    addressee->standing = STANDING_BEHIND;
    /* Deliveries that fail together count once. */
    if (ticket->outcome == DELIVERY_STALE || addressee->retry_at > now)
        return;
    if (ticket->complaint && !addressee->backoff_ms &&
        atomic_load(&schedule->durables->system->state) == SYSTEM_OPEN)
        rl_log(schedule->host, RELIVE_LOG_WARNING, RELIVE_STOPPED, NULL, "%s", ticket->complaint);
    uint32_t backoff_ms = addressee->backoff_ms ? 2 * addressee->backoff_ms : FIRST_BACKOFF_MS;
    addressee->backoff_ms = backoff_ms < LAST_BACKOFF_MS ? backoff_ms : LAST_BACKOFF_MS;
    addressee->retry_at = now + addressee->backoff_ms * NANOSECONDS_PER_MS;
}

static void take_back(struct schedule *schedule, struct ticket *ticket)
{
    struct timer_window *window = &schedule->window;
    struct addressee *addressee = ticket->addressee;
    if (ticket->outcome == DELIVERY_CONSUMED)
        addressee->backoff_ms = 0;
    else if (!atomic_load(&ticket->is_obsolete))
        fall_behind(schedule, ticket);
    window->counts[ticket->reader]--;
    window->bytes[ticket->reader] -= ticket->bytes;
    addressee->bytes -= ticket->bytes;
    if (--addressee->count == 0) {
        window->idle_addressees++;
        review(schedule, addressee);
    }
    rl_table_remove(&window->tickets, hash_of(ticket->place), ticket);
    rl_release(schedule->host->allocator, ticket->complaint);
    rl_release(schedule->host->allocator, ticket);
}

void rl_timer_window_collect(struct schedule *schedule)
{
    pthread_mutex_lock(&schedule->lock);
    struct ticket *newest = schedule->returned;
    schedule->returned = NULL;
    pthread_mutex_unlock(&schedule->lock);
    for (struct ticket *next; newest; newest = next) {
        next = newest->next;
        take_back(schedule, newest);
    }
}

void rl_timer_window_free(struct schedule *schedule)
{
    rl_timer_window_collect(schedule);
    rl_table_free(&schedule->window.tickets);
    rl_table_free_items(&schedule->window.addressees);
}
