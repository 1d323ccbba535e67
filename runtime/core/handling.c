/* Taking messages for a turn, running the handler, and timing it. */
#include "runtime/core/handling.h"

#include "base/hash.h"
#include "runtime/core/behaviour.h"
#include "runtime/core/core.h"
#include "runtime/core/family.h"
#include "runtime/core/lifecycle.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/overflow.h"
#include "runtime/core/timers.h"
#include "runtime/core/watch.h"

enum {
    ID_FILTER_WORDS = RELIVE_MAX_BATCH / 8
};

/* Timers, notices and answers can be called off while they are queued, so they count as sent only
 * here. Returns what is to be handled, if anything. */
OUT_OF_LINE static struct envelope *take(relive_turn *turn, struct envelope *envelope)
{
    struct cell *cell = turn->cell;
    switch (envelope->kind) {
    case ENVELOPE_TIMER:
        envelope = rl_timers_take(turn->system, cell, envelope);
        break;
    case ENVELOPE_NOTICE:
        if (!rl_watch_take(cell, envelope)) {
            rl_envelope_free(envelope);
            return NULL;
        }
        envelope->kind = ENVELOPE_TAKEN_NOTICE;
        break;
    case ENVELOPE_ANSWER:
        if (!rl_timers_end_ask(turn->system, cell, envelope->asking->actor.timer_id)) {
            rl_dead_answer(turn->courier, envelope, RELIVE_TIMEOUT,
                           "the answer came after its ask had timed out");
            return NULL;
        }
        envelope->kind = ENVELOPE_TAKEN_ANSWER;
        break;
    case ENVELOPE_DELIVERY:
        if (!cell->actor_class->extension->take(cell, envelope))
            return NULL;
        envelope->kind = ENVELOPE_TAKEN_DELIVERY;
        break;
    case ENVELOPE_POISON:
        rl_envelope_free(envelope);
        rl_family_stop(turn->courier, rl_cell_ref(cell));
        return NULL;
    case ENVELOPE_KILL:
        rl_envelope_free(envelope);
        rl_turn_begin(turn, NULL);
        relive_fail(turn, RELIVE_CAUSE_KILLED, "it was killed");
        rl_lifecycle_end_turn(turn);
        return NULL;
    default:
        return envelope;
    }
    if (envelope && envelope->kind != ENVELOPE_CHORE)
        rl_count(turn->courier, COUNT_SENT);
    return envelope;
}

static enum pace admit(struct cell *cell, const struct envelope *envelope)
{
    const struct actor_extension *extension = cell->actor_class->extension;
    if (!extension)
        return PACE_DONE;
    if (!cell->awaits_own_stop)
        return extension->admit(cell, envelope);
    if (!extension->is_settled(cell))
        return PACE_PARK;
    /* The stop is among its orders now, unless its turn was dropped. */
    cell->awaits_own_stop = false;
    return PACE_YIELD;
}

/* The clock is read only for a batch that holds a message which is being timed. */
struct stopwatch {
    int64_t started; /* 0 until then */
    int64_t first_queued_at;
    uint64_t weight;
    uint32_t count;
};

static bool has_expired(relive_turn *turn, struct stopwatch *watch, struct envelope *envelope)
{
    if (!envelope->queued_at)
        return false;
    if (!watch->started)
        watch->started = rl_monotonic_ns(&turn->system->host);
    if (!rl_has_expired(turn->cell->actor_class, envelope, watch->started))
        return false;
    rl_expire(turn->courier, turn->cell->actor_class, envelope);
    return true;
}

static void note_wait(const struct cell *cell, struct stopwatch *watch,
                      const struct envelope *envelope)
{
    watch->count++;
    if (!envelope->queued_at)
        return;
    if (!watch->weight)
        watch->first_queued_at = envelope->queued_at;
    watch->weight += envelope->weight;
    int64_t wait = watch->started - envelope->queued_at;
    rl_histogram_add(&cell->actor_class->meter->wait_ns_histogram, wait > 0 ? (uint64_t)wait : 0,
                     envelope->weight);
}

/* What an adaptive bound goes by is how fast the mailbox empties, and that takes in the time that
 * the actor spent waiting for a worker, for the disk, or for room further on. */
static int64_t busy_since(relive_turn *turn, const struct stopwatch *watch, int64_t now)
{
    struct extras *extras = turn->cell->actor_class->mailbox.target_wait_ns
                                ? rl_cell_extras(turn->cell, turn->system->host.allocator)
                                : NULL;
    if (!extras)
        return watch->started;
    /* Only while there was a backlog: an actor that was idle is not slow. */
    int64_t since =
        extras->finished_ns >= watch->first_queued_at ? extras->finished_ns : watch->started;
    extras->finished_ns = now;
    return since;
}

OUT_OF_LINE static void note_service(relive_turn *turn, const struct stopwatch *watch)
{
    struct cell *cell = turn->cell;
    int64_t now = rl_monotonic_ns(&turn->system->host);
    if (watch->weight)
        rl_meter_note_service(cell->actor_class->meter,
                              (uint64_t)(now - watch->started) / watch->count, watch->weight);
    rl_cell_note_pace(cell, (uint64_t)(now - busy_since(turn, watch, now)) / watch->count,
                      watch->count);
}

/* A retry-after must not rest on a sample that is long past, or on none. */
static void time_if_overflowed(relive_turn *turn, struct stopwatch *watch)
{
    if (!atomic_load_explicit(&turn->cell->has_overflowed, memory_order_relaxed))
        return;
    atomic_store_explicit(&turn->cell->has_overflowed, false, memory_order_relaxed);
    if (!watch->started)
        watch->started = rl_monotonic_ns(&turn->system->host);
}

static void put_back(relive_turn *turn, struct envelope *envelope)
{
    struct envelope_queue one = {0};
    rl_queue_push(&one, envelope);
    rl_mailbox_put_back(turn->courier, turn->cell, &one);
}

/* A bit for each command id of a batch, so that few need to be compared with all the others. */
struct id_filter {
    bool is_cleared;
    uint64_t words[ID_FILTER_WORDS];
};

/* Adds the id. False if it is sure to be new. */
static bool may_repeat(struct id_filter *filter, const char *id)
{
    if (!filter->is_cleared)
        memset(filter->words, 0, sizeof filter->words);
    filter->is_cleared = true;
    uint64_t hash = rl_hash(rl_slice_of(id), 0), bit = UINT64_C(1) << hash % 64;
    uint64_t *word = &filter->words[hash / 64 % ID_FILTER_WORDS];
    bool was_set = *word & bit;
    *word |= bit;
    return was_set;
}

/* A repeat must wait until the first use of its id is in the store. */
static bool repeats_an_id(const relive_turn *first, struct id_filter *filter,
                          const struct envelope *envelope)
{
    if (!envelope->note || !first->cell->actor_class->extension ||
        !may_repeat(filter, envelope->note))
        return false;
    for (const relive_turn *turn = first; turn; turn = turn->next_item)
        if (turn->envelope->note && strcmp(turn->envelope->note, envelope->note) == 0)
            return true;
    return false;
}

static struct envelope *pop_mail(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    rl_lock(&cell->lock);
    bool is_mail = cell->mail.first && cell->mail.first->kind == ENVELOPE_MAIL;
    struct envelope *envelope = is_mail ? rl_mailbox_pop_locked(turn->courier, cell) : NULL;
    rl_mailbox_unlock_after_taking(turn->system, cell);
    return envelope;
}

OUT_OF_LINE static void fill_batch(struct worker *worker, struct stopwatch *watch)
{
    relive_turn *first = &worker->turn, *last = first;
    struct cell *cell = first->cell;
    size_t bytes = first->envelope->size;
    struct id_filter ids;
    ids.is_cleared = false;
    if (first->envelope->note)
        may_repeat(&ids, first->envelope->note);
    for (struct envelope *envelope; watch->count < cell->actor_class->batch_size &&
                                    bytes < RELIVE_MAX_PAYLOAD_BYTES &&
                                    (envelope = pop_mail(first));) {
        if (has_expired(first, watch, envelope))
            continue;
        relive_turn *turn =
            admit(cell, envelope) == PACE_DONE && !repeats_an_id(first, &ids, envelope)
                ? rl_bulk_turn(&worker->bulk_room, first, watch->count)
                : NULL;
        if (!turn) {
            put_back(first, envelope);
            return;
        }
        note_wait(cell, watch, envelope);
        bytes += envelope->size;
        rl_turn_begin(turn, envelope);
        last = last->next_item = turn;
    }
}

static void call_handler(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    const struct actor_class *actor_class = cell->actor_class;
    if (actor_class->extension) {
        actor_class->extension->handle(turn);
    } else if (actor_class->receive_bulk) {
        relive_item alone;
        const relive_item *items;
        size_t count = rl_bulk_items(turn, &alone, &items);
        rl_bulk_conclude(turn, actor_class->receive_bulk(cell->context, items, count));
    } else {
        rl_turn_conclude(turn, rl_behaviour(cell)(turn, cell->context, &turn->message));
    }
}

enum pace rl_handle(struct worker *worker, struct envelope *envelope, uint32_t *turns_left)
{
    relive_turn *turn = &worker->turn;
    struct cell *cell = turn->cell;
    struct stopwatch watch = {0};
    if (has_expired(turn, &watch, envelope))
        return PACE_DONE;
    enum pace pace = admit(cell, envelope);
    if (pace != PACE_DONE) {
        put_back(turn, envelope);
        return pace;
    }
    if (envelope->kind != ENVELOPE_MAIL && !(envelope = take(turn, envelope)))
        return PACE_DONE;

    bool is_chore = envelope->kind == ENVELOPE_CHORE;
    if (cell->actor_class->sleep_hooks && !is_chore)
        cell->actor_class->sleep_hooks->stir(cell);
    note_wait(cell, &watch, envelope);
    rl_turn_begin(turn, envelope);
    if (envelope->kind == ENVELOPE_MAIL)
        time_if_overflowed(turn, &watch);
    if (cell->actor_class->batch_size > 1 && envelope->kind == ENVELOPE_MAIL) {
        fill_batch(worker, &watch);
        *turns_left -= watch.count - 1 < *turns_left ? watch.count - 1 : *turns_left;
    }
    call_handler(turn);
    /* Before the answers leave, so that whoever gets one finds it counted. */
    rl_meter_add(cell->actor_class->meter, turn->courier->shard, TICK_HANDLED,
                 is_chore ? 0 : watch.count);
    if (watch.started)
        note_service(turn, &watch);
    rl_lifecycle_end_turn(turn);
    if (cell->extras && cell->extras->receive_timeout_ms && !is_chore)
        cell->extras->last_message_ns = rl_monotonic_ns(&turn->system->host);
    return PACE_DONE;
}
