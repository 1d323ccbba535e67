/* The policies of a full mailbox. */
#include "runtime/core/overflow.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/mailbox.h"

enum {
    UNMEASURED_BOUND = 16, /* an adaptive bound starts small, until it knows the pace */
    MAX_REDIRECTS = 8,
};

/* Actors that name no stage share a meter, but are not alike. */
static uint64_t expected_pace(const struct cell *cell)
{
    return cell->actor_class->meter->name[0] ? rl_pace_of(cell) : rl_cell_pace_ns(cell);
}

static uint32_t bound_for(const struct actor_class *actor_class, uint64_t pace, uint64_t ceiling)
{
    uint64_t bound = pace ? (uint64_t)actor_class->mailbox.target_wait_ns / pace : ceiling;
    if (bound > ceiling)
        bound = ceiling;
    /* Below one batch, each message would take longer, and the bound would fall further. */
    if (bound < actor_class->batch_size)
        bound = actor_class->batch_size;
    return bound < actor_class->mailbox.capacity ? (uint32_t)bound : actor_class->mailbox.capacity;
}

uint32_t rl_adaptive_bound(const struct cell *cell)
{
    uint32_t bound = atomic_load_explicit(&cell->adaptive_bound, memory_order_relaxed);
    return bound ? bound : bound_for(cell->actor_class, expected_pace(cell), UNMEASURED_BOUND);
}

/* The bound falls at once, but rises by only one for each message that is handled. An actor that is
 * held and then runs in a burst seems quick at the end of each, and must not be believed then. */
void rl_cell_note_pace(struct cell *cell, uint64_t sample_ns, uint64_t count)
{
    uint64_t pace = rl_moving_average(rl_cell_pace_ns(cell), sample_ns);
    if (cell->actor_class->mailbox.target_wait_ns)
        atomic_store_explicit(&cell->adaptive_bound,
                              bound_for(cell->actor_class, pace, rl_adaptive_bound(cell) + count),
                              memory_order_relaxed);
    atomic_store_explicit(&cell->pace_ns, (float)pace, memory_order_relaxed);
}

/* Not at the first free place, or a sender would be held and freed once for every message. */
bool rl_mailbox_has_drained(const struct cell *cell)
{
    return cell->mail_count <= (uint64_t)rl_mailbox_bound(cell) * 3 / 4 &&
           cell->mail_bytes <= cell->actor_class->mailbox.max_bytes / 4 * 3;
}

bool rl_has_expired(const struct actor_class *actor_class, const struct envelope *envelope,
                    int64_t now)
{
    int64_t life = actor_class->mailbox.time_to_live_ns;
    return life && envelope->kind == ENVELOPE_MAIL && envelope->queued_at &&
           now - envelope->queued_at > life;
}

OUT_OF_LINE void rl_expire(struct courier *courier, const struct actor_class *actor_class,
                           struct envelope *envelope)
{
    rl_meter_add(actor_class->meter, courier->shard, TICK_EXPIRED, 1);
    /* The queue has just proved to be at least that long. */
    if (envelope->asking)
        envelope->asking->answer.retry_after_ms =
            (uint32_t)(actor_class->mailbox.time_to_live_ns / NANOSECONDS_PER_MS);
    rl_dead_letter(courier, envelope, RELIVE_OVERLOADED,
                   "it expired: it waited in the mailbox for longer than its time to live");
    rl_courier_flush(courier);
}

/* What a policy needs to know of the cell, once it has let go of it. */
struct fullness {
    const struct actor_class *actor_class;
    relive_ref actor;
    bool is_twice_full;
    relive_error refusal;
};

static void measure_locked(struct fullness *fullness, const struct cell *cell)
{
    const struct mailbox_rules *rules = &cell->actor_class->mailbox;
    fullness->actor_class = cell->actor_class;
    fullness->actor = rl_cell_ref(cell);
    fullness->is_twice_full =
        cell->mail_count / 2 >= rl_mailbox_bound(cell) || cell->mail_bytes / 2 >= rules->max_bytes;
    double wait_ms = (double)cell->mail_count * (double)expected_pace(cell) / NANOSECONDS_PER_MS;
    uint32_t retry_after_ms = wait_ms < 1            ? 1
                              : wait_ms < UINT32_MAX ? (uint32_t)wait_ms
                                                     : UINT32_MAX;
    struct label label = rl_cell_label(cell);
    rl_error_set(&fullness->refusal, RELIVE_OVERLOADED,
                 "the mailbox of %s is full, with %u messages of %zu bytes; try again in %u ms",
                 label.text, cell->mail_count, cell->mail_bytes, retry_after_ms);
    fullness->refusal.retry_after_ms = retry_after_ms;
}

static relive_status refuse(struct courier *courier, const struct fullness *fullness,
                            relive_error *error)
{
    rl_meter_add(fullness->actor_class->meter, courier->shard, TICK_REFUSED, 1);
    rl_error_copy(error, &fullness->refusal);
    return RELIVE_OVERLOADED;
}

static void drop(struct courier *courier, const struct fullness *fullness,
                 struct envelope *envelope)
{
    rl_meter_add(fullness->actor_class->meter, courier->shard, TICK_DROPPED, 1);
    if (envelope->asking)
        envelope->asking->answer.retry_after_ms = fullness->refusal.retry_after_ms;
    rl_dead_letter(courier, envelope, RELIVE_OVERLOADED, fullness->refusal.message);
    rl_courier_flush(courier);
}

struct detour {
    relive_ref from;
    const struct detour *earlier;
};

static bool may_go_on_to(const struct detour *detour, relive_ref target)
{
    unsigned count = 0;
    for (; detour; detour = detour->earlier, count++)
        if (detour->from.id == target.id)
            return false;
    return count <= MAX_REDIRECTS;
}

static relive_status redirect(struct courier *courier, const struct fullness *fullness,
                              struct envelope *envelope, relive_error *error)
{
    const struct mailbox_rules *rules = &fullness->actor_class->mailbox;
    /* Only this actor knows whether the id was used: elsewhere a retry would take effect again. */
    if (envelope->note && fullness->actor_class->extension)
        return refuse(courier, fullness, error);
    envelope->to = rules->redirect_to;
    if (rules->redirect_path)
        rl_path_find(courier->system, NULL, rules->redirect_path, &envelope->to, NULL);
    const struct detour detour = {fullness->actor, courier->detour};
    courier->detour = &detour;
    bool is_taken = may_go_on_to(&detour, envelope->to) && rl_mailbox_post(courier, envelope);
    courier->detour = detour.earlier;
    if (is_taken) {
        rl_meter_add(fullness->actor_class->meter, courier->shard, TICK_REDIRECTED, 1);
        return RELIVE_OK;
    }
    envelope->to = fullness->actor;
    return refuse(courier, fullness, error);
}

static relive_status hold_actor(struct courier *courier, const struct fullness *fullness,
                                struct envelope *envelope, relive_error *error)
{
    if (!rl_hold_actor(courier, envelope->origin, fullness->actor) && fullness->is_twice_full)
        return refuse(courier, fullness, error);
    return rl_mailbox_force(courier, envelope, error);
}

static relive_status hold_thread(struct courier *courier, const struct fullness *fullness,
                                 relive_error *error)
{
    const struct host *host = &courier->system->host;
    uint32_t timeout_ms = fullness->actor_class->mailbox.hold_timeout_ms;
    if (!courier->held_since)
        courier->held_since = rl_monotonic_ns(host);
    int64_t deadline = rl_deadline_after(
        courier->held_since, timeout_ms < courier->patience_ms ? timeout_ms : courier->patience_ms);
    if (rl_monotonic_ns(host) >= deadline)
        return refuse(courier, fullness, error);
    rl_hold_thread(courier->system, fullness->actor, deadline);
    return RELIVE_END;
}

/* Takes out what has expired, and then, if that is the policy, the oldest until the new one fits.
 */
static void make_room_locked(struct courier *courier, struct cell *cell,
                             const struct envelope *envelope, struct envelope_queue *expired,
                             struct envelope_queue *dropped)
{
    const struct actor_class *actor_class = cell->actor_class;
    int64_t now =
        actor_class->mailbox.time_to_live_ns ? rl_monotonic_ns(&courier->system->host) : 0;
    const struct stage_hooks *hooks = rl_is_collector(cell) ? actor_class->stage_hooks : NULL;
    if (hooks)
        hooks->note_full_locked(courier, cell);
    for (struct envelope *oldest; hooks && !rl_mailbox_fits(cell, envelope) &&
                                  (oldest = hooks->evict_locked(courier, cell, now));)
        rl_queue_push(rl_has_expired(actor_class, oldest, now) ? expired : dropped, oldest);
    struct envelope_queue kept = {0};
    while (cell->mail.first && !rl_mailbox_fits(cell, envelope)) {
        const struct envelope *first = cell->mail.first;
        struct envelope_queue *to = &kept;
        if (rl_has_expired(actor_class, first, now))
            to = expired;
        else if (rl_envelope_is_bounded(first))
            to = actor_class->mailbox.when_full == RELIVE_DROP_OLDEST ? dropped : NULL;
        if (!to)
            break;
        rl_queue_push(to, rl_mailbox_pop_locked(courier, cell));
    }
    rl_queue_append(&kept, &cell->mail);
    rl_queue_append(&cell->mail, &kept);
}

static relive_status apply_policy(struct courier *courier, const struct fullness *fullness,
                                  struct envelope *envelope, relive_error *error)
{
    /* A copy of a dead letter must not make more of them, nor hold anyone up. */
    if (envelope->kind != ENVELOPE_MAIL)
        return refuse(courier, fullness, error);
    switch (fullness->actor_class->mailbox.when_full) {
    case RELIVE_DROP_NEWEST:
        drop(courier, fullness, envelope);
        return RELIVE_OK;
    case RELIVE_REDIRECT:
        return redirect(courier, fullness, envelope, error);
    case RELIVE_HOLD:
        return envelope->origin.id ? hold_actor(courier, fullness, envelope, error)
                                   : hold_thread(courier, fullness, error);
    default:
        return refuse(courier, fullness, error);
    }
}

OUT_OF_LINE relive_status rl_overflow(struct courier *courier, struct cell *cell,
                                      struct envelope *envelope, relive_error *error)
{
    const struct actor_class *actor_class = cell->actor_class;
    if (envelope->size > actor_class->mailbox.max_bytes) {
        struct label label = rl_cell_label(cell);
        rl_unlock(&cell->lock);
        rl_meter_add(actor_class->meter, courier->shard, TICK_REFUSED, 1);
        return rl_fail(error, RELIVE_INVALID,
                       "the message has %u bytes, and the whole mailbox of %s holds %zu",
                       envelope->size, label.text, actor_class->mailbox.max_bytes);
    }

    struct fullness fullness;
    struct envelope_queue expired = {0}, dropped = {0};
    measure_locked(&fullness, cell);
    atomic_store_explicit(&cell->has_overflowed, true, memory_order_relaxed);
    if (envelope->kind == ENVELOPE_MAIL)
        make_room_locked(courier, cell, envelope, &expired, &dropped);
    bool fits = rl_mailbox_fits(cell, envelope);
    if (fits)
        rl_mailbox_push_and_unlock(courier, cell, envelope);
    else
        rl_unlock(&cell->lock);

    for (struct envelope *each; (each = rl_queue_pop(&expired));)
        rl_expire(courier, actor_class, each);
    for (struct envelope *each; (each = rl_queue_pop(&dropped));)
        drop(courier, &fullness, each);
    return fits ? RELIVE_OK : apply_policy(courier, &fullness, envelope, error);
}
