/* One actor's timers. */
#include "runtime/core/timers.h"

#include "base/error.h"
#include "base/hash.h"
#include "runtime/core/core.h"

/* The table wants hashes whose low bits differ, as those of a counter do. */
enum {
    SILENCE_HASH = 0
};

static uint64_t new_id(relive_system *system)
{
    return atomic_fetch_add(&system->timers.next_id, 1) + 1;
}

static struct timer *find(const struct cell *cell, enum timer_purpose purpose, uint64_t hash,
                          const char *key)
{
    if (!cell->extras)
        return NULL;
    const struct table *table = &cell->extras->timers;
    struct table_search search = rl_table_search(table, hash);
    for (struct timer *timer; (timer = rl_table_match(table, &search));)
        if (timer->purpose == purpose && (!key || strcmp(timer->envelope->note, key) == 0))
            return timer;
    return NULL;
}

static bool cancel(relive_system *system, struct cell *cell, struct timer *timer)
{
    if (!timer)
        return false;
    rl_table_remove(&cell->extras->timers, timer->hash, timer);
    rl_timer_free(system, timer);
    return true;
}

struct timer_request {
    enum timer_purpose purpose;
    uint64_t hash;
    struct envelope *envelope; /* NULL if memory ran out for it */
    uint64_t delay_ms;
    uint64_t period_ms;
};

/* Takes the envelope. */
static relive_status add(relive_turn *turn, struct timer_request request)
{
    relive_system *system = turn->system;
    struct extras *extras = rl_cell_extras(turn->cell, system->host.allocator);
    if (extras && extras->timers.count >= RELIVE_MAX_PENDING) {
        rl_envelope_free(request.envelope);
        return rl_fail(&turn->error, RELIVE_OVERLOADED, "the actor has %d timers and asks pending",
                       RELIVE_MAX_PENDING);
    }
    if (!request.envelope)
        return rl_no_memory(&turn->error);
    struct timer *timer =
        rl_timer_create(system, rl_cell_ref(turn->cell), request.purpose, request.envelope);
    if (!timer)
        return rl_no_memory(&turn->error);
    timer->hash = request.hash;
    timer->period_ms = request.period_ms;
    if (!extras || !rl_table_insert(&extras->timers, timer->hash, timer)) {
        rl_timer_free(system, timer);
        return rl_no_memory(&turn->error);
    }
    rl_timer_set(system, timer,
                 rl_deadline_after(rl_monotonic_ns(&system->host), request.delay_ms));
    return RELIVE_OK;
}

static relive_status hash_key(relive_turn *turn, const char *key, uint64_t *hash)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    struct slice checked;
    relive_status status =
        rl_name_check(key, RELIVE_MAX_NAME_BYTES, "the timer's key", &checked, &turn->error);
    if (status == RELIVE_OK)
        *hash = rl_hash(checked, 0);
    return status;
}

relive_status relive_set_transient_timer(relive_turn *turn, const char *key,
                                         const ProtobufCMessage *message, uint64_t delay_ms,
                                         uint64_t period_ms)
{
    uint64_t hash;
    struct payload payload;
    relive_status status = hash_key(turn, key, &hash);
    if (status == RELIVE_OK)
        status = rl_turn_check_payload(turn, &payload, message);
    if (status != RELIVE_OK)
        return status;
    struct timer *replaced = find(turn->cell, TIMER_USER, hash, key);
    struct envelope *envelope = rl_envelope_create(turn->system, &payload, key, false);
    status = add(turn, (struct timer_request){TIMER_USER, hash, envelope, delay_ms, period_ms});
    if (status == RELIVE_OK)
        cancel(turn->system, turn->cell, replaced);
    return status;
}

relive_status relive_cancel_transient_timer(relive_turn *turn, const char *key)
{
    uint64_t hash;
    relive_status status = hash_key(turn, key, &hash);
    if (status == RELIVE_OK)
        cancel(turn->system, turn->cell, find(turn->cell, TIMER_USER, hash, key));
    return status;
}

relive_status relive_set_receive_timeout(relive_turn *turn, uint64_t timeout_ms)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    struct cell *cell = turn->cell;
    struct timer *replaced = find(cell, TIMER_SILENCE, SILENCE_HASH, NULL);
    int64_t now = rl_monotonic_ns(&turn->system->host);
    if (timeout_ms) {
        struct envelope *envelope =
            rl_envelope_create_signal(turn->system, ENVELOPE_TIMER, RELIVE_RECEIVE_TIMEOUT, false);
        relive_status status = add(turn, (struct timer_request){TIMER_SILENCE, SILENCE_HASH,
                                                                envelope, timeout_ms, timeout_ms});
        if (status != RELIVE_OK)
            return status;
    }
    cancel(turn->system, cell, replaced);
    if (cell->extras) {
        cell->extras->receive_timeout_ms = timeout_ms;
        cell->extras->last_message_ns = now;
    }
    return RELIVE_OK;
}

relive_status rl_timers_add_ask(relive_turn *turn, struct asking *asking, uint32_t timeout_ms)
{
    const struct payload answer = {.type = rl_slice_of(RELIVE_ANSWER), .encoding = RELIVE_BYTES};
    struct envelope *silence = rl_envelope_create_correlated(
        turn->system, &answer, NULL, rl_envelope_correlation(asking->envelope), true);
    if (silence) {
        silence->kind = ENVELOPE_TIMER;
        silence->asking->answer.tag = asking->answer.tag;
        silence->asking->answer.status = RELIVE_UNKNOWN;
        silence->asking->answer.error = "no answer came in time; the message may still take effect";
    }
    asking->asker = ASKER_ACTOR;
    asking->actor.ref = rl_cell_ref(turn->cell);
    asking->actor.timer_id = new_id(turn->system);
    return add(turn,
               (struct timer_request){TIMER_ASK, asking->actor.timer_id, silence, timeout_ms, 0});
}

bool rl_timers_end_ask(relive_system *system, struct cell *cell, uint64_t timer_id)
{
    return cancel(system, cell, find(cell, TIMER_ASK, timer_id, NULL));
}

bool rl_timers_add_chore(relive_turn *turn, uint64_t delay_ms)
{
    struct envelope *chore =
        rl_envelope_create_signal(turn->system, ENVELOPE_TIMER, "relive.Chore", false);
    return add(turn, (struct timer_request){TIMER_CHORE, new_id(turn->system), chore, delay_ms,
                                            0}) == RELIVE_OK;
}

bool rl_timers_set_alarm(relive_turn *turn, int64_t deadline)
{
    struct extras *extras = rl_cell_extras(turn->cell, turn->system->host.allocator);
    if (extras && !extras->alarm)
        extras->alarm = rl_timer_create(turn->system, rl_cell_ref(turn->cell), TIMER_ALARM, NULL);
    if (!extras || !extras->alarm)
        return false;
    rl_timer_set(turn->system, extras->alarm, deadline);
    return true;
}

/* The timer keeps its envelope for next time, and the actor gets a copy. */
static struct envelope *take_repeating(relive_system *system, struct cell *cell,
                                       struct timer *timer)
{
    int64_t now = rl_monotonic_ns(&system->host);
    int64_t next = rl_deadline_after(timer->deadline, timer->period_ms);
    if (timer->purpose == TIMER_SILENCE) {
        /* A message only notes its time; the timer is moved when it fires too early. */
        next = rl_deadline_after(cell->extras->last_message_ns, timer->period_ms);
        if (next > now) {
            rl_timer_set(system, timer, next);
            return NULL;
        }
    }
    struct envelope *copy = rl_envelope_copy(timer->envelope, NULL);
    if (copy)
        copy->kind = ENVELOPE_TAKEN_TIMER;
    /* It keeps its beat, but does not make up for beats that it missed. */
    rl_timer_set(system, timer, next > now ? next : rl_deadline_after(now, timer->period_ms));
    return copy;
}

struct envelope *rl_timers_take(relive_system *system, struct cell *cell, struct envelope *fired)
{
    static const uint8_t kinds[] = {[TIMER_USER] = ENVELOPE_TAKEN_TIMER,
                                    [TIMER_ASK] = ENVELOPE_TAKEN_ANSWER,
                                    [TIMER_CHORE] = ENVELOPE_CHORE};
    struct timer *timer = fired->timer;
    if (!timer) {
        rl_envelope_free(fired);
        return NULL;
    }
    if (timer->period_ms)
        return take_repeating(system, cell, timer);
    fired->kind = kinds[timer->purpose];
    fired->note = NULL;
    fired->timer = NULL;
    timer->envelope = NULL;
    cancel(system, cell, timer);
    return fired;
}

void rl_timers_cancel(relive_system *system, struct cell *cell, bool keep_asks)
{
    struct extras *extras = cell->extras;
    if (!extras)
        return;
    for (size_t i = 0; i < extras->timers.capacity;) {
        struct timer *timer = extras->timers.slots[i].item;
        /* A removal may move another timer into this slot, so it is looked at again. */
        if (!timer || (keep_asks && timer->purpose == TIMER_ASK))
            i++;
        else
            cancel(system, cell, timer);
    }
    if (extras->alarm)
        rl_timer_free(system, extras->alarm);
    extras->alarm = NULL;
    extras->receive_timeout_ms = 0;
}

bool rl_timers_has_users(const struct cell *cell)
{
    for (size_t i = 0; cell->extras && i < cell->extras->timers.capacity; i++) {
        const struct timer *timer = cell->extras->timers.slots[i].item;
        if (timer && timer->purpose != TIMER_CHORE)
            return true;
    }
    return false;
}
