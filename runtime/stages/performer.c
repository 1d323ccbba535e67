/* A performer: pulling a batch, running the handler, and settling each of its messages. */
#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/handling.h"
#include "runtime/core/lifecycle.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/overflow.h"
#include "runtime/core/spawn.h"
#include "runtime/stages/stage.h"

#include <stdio.h>

/* One batch, from the pull to its end. */
struct attempt {
    relive_turn *turn; /* the first */
    struct cell *collector;
    struct batch batch;
    uint32_t living;
    uint64_t message_count;
    int64_t started;
    int64_t oldest_queued_at;
};

/* ---- Pulling ---- */

/* How many items this worker has turns for. It makes more, as far as memory allows. */
static size_t make_turns(struct worker *worker, size_t wanted)
{
    struct bulk_room *room = &worker->bulk_room;
    while (room->count + 1 < wanted && rl_bulk_turn(room, &worker->turn, room->count + 1))
        continue;
    return room->count + 1 < wanted ? room->count + 1 : wanted;
}

static void take_batch_locked(struct attempt *attempt, size_t limit)
{
    struct stage *stage = rl_stage_of(attempt->collector);
    attempt->batch = rl_backlog_take(&stage->backlog, limit);
    attempt->living = stage->living;
    stage->batches_out++;
    stage->was_full = false;
    for (struct request *leader = attempt->batch.first; leader; leader = leader->next_in_batch) {
        if (leader->envelope->queued_at < attempt->oldest_queued_at)
            attempt->oldest_queued_at = leader->envelope->queued_at;
        for (const struct request *each = leader; each; each = each->next_twin) {
            rl_mailbox_count_out(attempt->turn->courier, attempt->collector, each->envelope);
            attempt->message_count++;
        }
    }
}

/* False if no batch is due, and then the token is among the idle. */
static bool pull(struct attempt *attempt, struct envelope *token)
{
    struct courier *courier = attempt->turn->courier;
    struct cell *collector = attempt->collector;
    struct stage *stage = rl_stage_of(collector);
    struct envelope_queue expired = {0};
    rl_lock(&collector->lock);
    for (const struct envelope *oldest;
         (oldest = rl_backlog_oldest(&stage->backlog)) &&
         rl_has_expired(collector->actor_class, oldest, attempt->started);)
        rl_queue_push(&expired, rl_stage_take_oldest_locked(courier, collector));

    size_t waiting = stage->backlog.count, most = stage->backlog.batch_size;
    if (rl_stage_is_due_locked(courier->system, collector, attempt->started)) {
        take_batch_locked(attempt, make_turns(courier->worker, waiting < most ? waiting : most));
    } else {
        token->number = 0;
        rl_queue_push(&stage->idle, token);
        if (waiting || rl_stage_is_draining_locked(courier->system, stage))
            rl_order_locked(courier, collector, ORDER_LOOK);
    }
    rl_mailbox_unlock_after_taking(courier->system, collector);
    for (struct envelope *envelope; (envelope = rl_queue_pop(&expired));)
        rl_expire(courier, collector->actor_class, envelope);
    return attempt->message_count != 0;
}

/* ---- Twins. Each leaves as an output of its leader's turn, and so behind the leader. ---- */

static void forward_twin(relive_turn *turn, struct envelope *twin)
{
    const char *name = turn->forward_name;
    struct envelope *content = NULL;
    if (turn->forward_content) {
        struct payload payload = rl_envelope_payload(turn->forward_content);
        content = rl_envelope_create_correlated(turn->system, &payload, NULL,
                                                rl_envelope_correlation(twin), false);
    }
    bool is_ready = content || !turn->forward_content;
    twin->to_name =
        name && is_ready ? rl_copy_text(turn->system->host.allocator, name, strlen(name)) : NULL;
    if (!is_ready || (name && !twin->to_name)) {
        rl_envelope_free(content);
        rl_dead_letter(turn->courier, twin, RELIVE_NO_MEMORY, "out of memory to forward it");
        return;
    }
    if (content)
        rl_envelope_rewrite(twin, content);
    rl_count(turn->courier, COUNT_HANDLED);
    twin->origin = rl_cell_ref(turn->cell);
    twin->to = turn->forward_ref;
    twin->release = rl_release_send;
    rl_queue_push(&turn->outputs, twin);
}

static void answer_twin(relive_turn *turn, struct envelope *twin)
{
    if (twin->asking && turn->has_reply && !rl_answer_set_reply(twin->asking, &turn->reply))
        rl_answer_set_error(twin->asking, RELIVE_UNKNOWN, "out of memory for the reply");
    rl_turn_set_trace(turn, rl_envelope_correlation(twin), NULL);
    rl_turn_answer(turn, twin);
}

static void settle_twins(const struct attempt *attempt)
{
    relive_turn *turn = attempt->turn;
    for (const struct request *leader = attempt->batch.first; leader;
         leader = leader->next_in_batch, turn = turn->next_item) {
        bool is_forwarded = turn->verdict == RELIVE_OK && turn->disposal == DISPOSAL_FORWARD;
        /* So that the answers leave in the order of the items. */
        turn->is_gated = true;
        if (!is_forwarded) {
            rl_turn_answer(turn, turn->envelope);
            turn->envelope = NULL;
        }
        for (const struct request *twin = leader->next_twin; twin; twin = twin->next_twin)
            (is_forwarded ? forward_twin : answer_twin)(turn, twin->envelope);
    }
}

/* ---- Performing ---- */

static void begin_turns(const struct attempt *attempt)
{
    relive_turn *first = attempt->turn, *last = NULL;
    struct histogram *waits = &attempt->collector->actor_class->meter->wait_ns_histogram;
    size_t index = 0;
    for (const struct request *leader = attempt->batch.first; leader;
         leader = leader->next_in_batch, index++) {
        relive_turn *turn =
            last ? rl_bulk_turn(&first->courier->worker->bulk_room, first, index) : first;
        rl_turn_begin(turn, leader->envelope);
        turn->is_staged = true;
        if (last)
            last->next_item = turn;
        last = turn;
        for (const struct request *each = leader; each && !attempt->batch.failures;
             each = each->next_twin) {
            int64_t wait = attempt->started - each->envelope->queued_at;
            rl_histogram_add(waits, wait > 0 ? (uint64_t)wait : 0, 1);
        }
    }
}

/* The stage's pace is how fast its queue empties: all performers share the work, and the time since
 * this one's last batch counts if there was a backlog, for it may have been held. The token's
 * `number` is when that batch ended, or 0 if the performer has been idle since. */
static void note_service(const struct attempt *attempt, struct envelope *token)
{
    struct cell *cell = attempt->turn->cell, *collector = attempt->collector;
    int64_t now = rl_monotonic_ns(&attempt->turn->system->host);
    rl_meter_note_service(collector->actor_class->meter,
                          (uint64_t)(now - attempt->started) / attempt->message_count,
                          attempt->message_count);
    int64_t finished = (int64_t)token->number;
    int64_t since = finished >= attempt->oldest_queued_at ? finished : attempt->started;
    rl_cell_note_pace(collector, (uint64_t)(now - since) / attempt->message_count / attempt->living,
                      attempt->message_count);
    token->number = (uint64_t)now;
    if (cell->extras)
        cell->extras->last_message_ns = now;
}

static void count_handled(const struct attempt *attempt)
{
    rl_meter_add(attempt->collector->actor_class->meter, attempt->turn->courier->shard,
                 TICK_HANDLED, attempt->message_count);
}

/* `failure` is NULL if the envelopes have left already. */
static void end_batch(const struct attempt *attempt, const char *failure)
{
    struct courier *courier = attempt->turn->courier;
    for (struct request *leader = attempt->batch.first, *next; leader; leader = next) {
        next = leader->next_in_batch;
        for (struct request *each = leader, *twin; each; each = twin) {
            twin = each->next_twin;
            if (failure) {
                if (each->envelope->asking)
                    rl_answer_set_error(each->envelope->asking, RELIVE_FAILED, failure);
                rl_count(courier, COUNT_HANDLED);
                rl_courier_answer(courier, each->envelope);
            }
            rl_release(courier->system->host.allocator, each);
        }
    }
    rl_courier_flush(courier);
}

static bool give_back_locked(const struct attempt *attempt)
{
    struct stage *stage = rl_stage_of(attempt->collector);
    if (attempt->batch.failures + 1 >= stage->max_attempts ||
        !rl_backlog_give_back(&stage->backlog, attempt->batch))
        return false;
    for (struct request *leader = attempt->batch.first; leader; leader = leader->next_in_batch) {
        if (leader->envelope->asking)
            leader->envelope->asking->answer.reply = NULL;
        for (const struct request *each = leader; each; each = each->next_twin)
            rl_mailbox_count_in(attempt->turn->courier, attempt->collector, each->envelope);
    }
    return true;
}

/* Tells the collector that the batch is over. True if it has taken the batch back. */
static bool report(const struct attempt *attempt, bool has_failed)
{
    struct cell *collector = attempt->collector;
    struct stage *stage = rl_stage_of(collector);
    rl_lock(&collector->lock);
    bool is_back = has_failed && give_back_locked(attempt);
    stage->batches_out--;
    if (is_back || rl_stage_is_draining_locked(attempt->turn->system, stage))
        rl_order_locked(attempt->turn->courier, collector, ORDER_LOOK);
    rl_unlock(&collector->lock);
    return is_back;
}

static void perform(const struct attempt *attempt, struct envelope *token)
{
    relive_turn *turn = attempt->turn;
    relive_item alone;
    const relive_item *items;
    begin_turns(attempt);
    size_t count = rl_bulk_items(turn, &alone, &items);
    rl_bulk_conclude(turn,
                     turn->cell->actor_class->receive_bulk(turn->cell->context, items, count));
    note_service(attempt, token);
    const relive_turn *culprit = rl_bulk_culprit(turn);
    if (!culprit) {
        count_handled(attempt);
        settle_twins(attempt);
    }
    rl_lifecycle_end_turn(turn);
    if (report(attempt, culprit != NULL))
        return;
    relive_error failure;
    if (culprit) {
        count_handled(attempt);
        rl_error_set(&failure, RELIVE_FAILED, "its batch failed, at attempt %u: %s",
                     attempt->batch.failures + 1, culprit->verdict_text.message);
    }
    end_batch(attempt, culprit ? failure.message : NULL);
}

static enum pace handle(struct worker *worker, struct envelope *envelope, uint32_t *turns_left)
{
    if (envelope->kind != ENVELOPE_CHORE)
        return rl_handle(worker, envelope, turns_left);
    relive_turn *turn = &worker->turn;
    struct attempt attempt = {.turn = turn,
                              .collector = turn->cell->parent,
                              .started = rl_monotonic_ns(&turn->system->host),
                              .oldest_queued_at = DEADLINE_NEVER};
    if (pull(&attempt, envelope)) {
        /* The handler may take long, and must not keep the collector waiting for this worker. */
        rl_worker_share_next(worker);
        perform(&attempt, envelope);
        uint64_t more = attempt.message_count - 1;
        *turns_left -= more < *turns_left ? (uint32_t)more : *turns_left;
        /* Behind its own timers and answers. The mailbox of an actor that is running is open. */
        rl_mailbox_post(turn->courier, envelope);
    }
    return PACE_DONE;
}

/* ---- Its life ---- */

static void count_living(struct cell *collector, int change)
{
    rl_lock(&collector->lock);
    rl_stage_of(collector)->living += (uint32_t)change;
    rl_unlock(&collector->lock);
}

relive_status rl_performer_spawn(relive_turn *turn, uint32_t number)
{
    struct cell *collector = turn->cell;
    const struct stage *stage = rl_stage_of(collector);
    struct envelope *token =
        rl_envelope_create_signal(turn->system, ENVELOPE_CHORE, "relive.Pull", false);
    if (!token)
        return rl_no_memory(&turn->error);
    char name[SHORT_NAME_BYTES];
    snprintf(name, sizeof name, "performer-%u", number);
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = name,
                                          .argument = collector->argument,
                                          .argument_size = stage->argument_size};
    /* Before it exists, since it may end at once. */
    count_living(collector, 1);
    relive_status status = rl_turn_spawn(
        turn, (struct birth){.actor_class = stage->performer_class}, NULL, &options, &token->to);
    if (status != RELIVE_OK)
        count_living(collector, -1);
    if (status != RELIVE_OK || !rl_mailbox_post(turn->courier, token))
        rl_envelope_free(token);
    return status;
}

void rl_performer_ending(struct courier *courier, struct cell *cell)
{
    struct cell *collector = cell->parent;
    struct stage *stage = rl_stage_of(collector);
    struct envelope_queue others = {0};
    rl_lock(&collector->lock);
    for (struct envelope *token; (token = rl_queue_pop(&stage->idle));) {
        if (token->to.id == rl_cell_ref(cell).id)
            rl_envelope_free(token);
        else
            rl_queue_push(&others, token);
    }
    rl_queue_append(&stage->idle, &others);
    stage->living--;
    rl_order_locked(courier, collector, ORDER_LOOK);
    rl_unlock(&collector->lock);
}

const struct stage_hooks rl_performer_hooks = {.handle = handle};
