/* The oracle's checks of the whole: that no work is left, that a system has accounted for every
 * message, and that the store reads back as the ledger has it. */
#include "tests/simulator/world.h"

#include "base/error.h"
#include "journal/journal.h"

#include <inttypes.h>

/* ---- Work that is left ---- */

/* Whether its sender's turn is sure to have let it go. */
static bool has_left(const struct world *world, const struct job *job)
{
    const struct attempt *parent = &world->attempts[job->parent];
    return job->is_accepted && job->life == world->life &&
           (!job->parent || world->nodes[parent->node].species == PLAIN ||
            (parent->is_acknowledged && !parent->is_refusal));
}

static bool is_asker_waiting(const struct world *world, const struct job *job)
{
    const struct node *asker = &world->nodes[world->attempts[job->parent].node];
    return !job->is_answered && asker->is_alive && asker->ref.id == job->asker.id;
}

/* NULL if it has ended. */
static const char *what_is_left(const struct world *world, uint32_t number)
{
    const struct job *job = &world->jobs[number];
    const struct node *node = &world->nodes[job->to];
    if (job->command == number && !job->is_settled)
        return "has no answer to its id";
    if (job->is_excused)
        return NULL;
    switch (job->route) {
    case BY_SEND:
        return job->is_accepted && !job->is_answered ? "has no answer" : NULL;
    case BY_TELL:
        return has_left(world, job) && !job->attempt && !job->is_dead_letter
                   ? "is neither handled nor a dead letter"
                   : NULL;
    case BY_ASK:
        return has_left(world, job) && is_asker_waiting(world, job) ? "has no answer" : NULL;
    case BY_MEMORY_TIMER:
        return has_left(world, job) && node->memory_timer == number ? "has not fired" : NULL;
    case BY_TIMER:
        return node->timers[job->key] == number || (job->was_parked && !job->stored)
                   ? "has not fired"
                   : NULL;
    case BY_POST:
    case BY_EFFECT:
        return job->order && !job->stored && !job->is_returned ? "is stored, and has not arrived"
                                                               : NULL;
    default:
        return NULL;
    }
}

static relive_status object_to_letter(void *context, const relive_letter *letter)
{
    return rl_fail(context, RELIVE_END, "the letter %s to %s is left", letter->id, letter->to);
}

static relive_status object_to_timer(void *context, const relive_timer *timer)
{
    return rl_fail(context, RELIVE_END, "a timer of %s is left", timer->actor);
}

static relive_status object_to_effect(void *context, const relive_effect *effect)
{
    return rl_fail(context, RELIVE_END, "an effect of %s is left", effect->actor);
}

static relive_status find_work(struct world *world, relive_error *why)
{
    for (int i = 0; i < world->node_count; i++)
        if (!world->nodes[i].has_served)
            return rl_fail(why, RELIVE_END, "%s does not serve", world->nodes[i].name);
    for (uint32_t i = 1; i <= world->job_count; i++) {
        const char *left = what_is_left(world, i);
        if (left)
            return rl_fail(why, RELIVE_END, "job %u %s", i, left);
    }
    if (world->plan.has_view &&
        !ledger_has_none_between(world, world->viewed, world->event_count + 1))
        return rl_fail(why, RELIVE_END, "the view stays at event %u", world->viewed);
    for (uint32_t i = 1; i <= world->event_count && world->plan.has_router; i++) {
        const struct event *event = &world->events[i];
        const struct node *node = &world->nodes[event->node];
        if (node->species == NAMED && !event->is_taken && event->after.seq > node->erased_to)
            return rl_fail(why, RELIVE_END, "event %u has not reached its sink", i);
    }

    relive_journal *journal = relive_system_journal(world->system);
    rl_error_set(why, RELIVE_IO, "pending work cannot be listed");
    relive_status status = relive_list_pending(journal, object_to_letter, why, NULL);
    if (status == RELIVE_OK)
        status = relive_list_parked(journal, object_to_letter, why, NULL);
    if (status == RELIVE_OK)
        status = relive_list_timers(journal, NULL, object_to_timer, why, NULL);
    return status == RELIVE_OK ? relive_list_effects(journal, object_to_effect, why, NULL) : status;
}

bool audit_is_finished(struct world *world, relive_error *why)
{
    return find_work(world, why) == RELIVE_OK;
}

/* ---- The end of a life ---- */

void audit_shutdown(struct world *world, relive_system *system)
{
    for (uint32_t i = world->job_count; i && world->jobs[i].life == world->life; i--) {
        const struct job *job = &world->jobs[i];
        if (job->route == BY_SEND)
            require(world, NOT_DROPPED, job->is_accepted == job->is_answered,
                    "job %u has no answer after the shutdown", i);
    }
    relive_counts counts = {RELIVE_COUNTS_INIT};
    relive_status status = relive_count(system, &counts, NULL);
    require(world, NOT_DROPPED,
            status == RELIVE_OK &&
                counts.sent == counts.handled + counts.refused + counts.dead_letters,
            "%" PRIu64 " were sent, %" PRIu64 " handled, %" PRIu64 " refused and %" PRIu64 " dead",
            counts.sent, counts.handled, counts.refused, counts.dead_letters);
    trace(world, "counts: sent, handled", counts.sent, counts.handled);
    for (int i = 0; i < world->node_count; i++)
        require(world, GUEST, !world->nodes[i].is_alive && !counts.actors,
                "an actor outlives the shutdown");
}

/* ---- The store ---- */

static uint32_t next_retained(const struct world *world, uint32_t number)
{
    while (++number <= world->event_count) {
        const struct event *event = &world->events[number];
        if (event->after.seq > world->nodes[event->node].deleted_to)
            break;
    }
    return number;
}

static void audit_feed(struct world *world, relive_journal *journal)
{
    relive_error error;
    relive_cursor *feed = NULL;
    const relive_event *event;
    uint32_t expected = next_retained(world, 0);
    relive_status status = relive_journal_feed(journal, NULL, &feed, &error);
    while (status == RELIVE_OK &&
           (status = relive_cursor_next(feed, &event, &error)) == RELIVE_OK) {
        require(world, NOT_DELETED, witness_event(world, event) == expected,
                "the feed lacks event %u", expected);
        expected = next_retained(world, expected);
    }
    require(world, NOT_DELETED, status == RELIVE_END && expected > world->event_count,
            "the feed ends before event %u", expected);
    relive_cursor_close(feed);
}

static void audit_replay(struct world *world, relive_journal *journal, const struct node *node,
                         bool no_snapshot)
{
    relive_error error;
    relive_replayed *replayed = NULL;
    const relive_replay_options options = {RELIVE_REPLAY_OPTIONS_INIT, .no_snapshot = no_snapshot};
    relive_status status = relive_replay(journal, &world->plan.kinds[node->species], node->name,
                                         &options, &replayed, &error);
    if (no_snapshot && node->deleted_to > node->erased_to) {
        require(world, RIGHT_OR_REFUSED, status == RELIVE_HISTORY_GONE,
                "%s replays events that are gone", node->name);
        return;
    }
    require(world, REPLAY, status == RELIVE_OK, "%s", error.message);
    const uint64_t *hash = replayed->state;
    require(world, REPLAY, replayed->seq == node->state.seq && *hash == node->state.hash,
            "%s replays to a wrong state", node->name);
    relive_replayed_free(replayed);
}

void audit_store(struct world *world)
{
    relive_error error;
    struct backend *backend = NULL;
    relive_journal *journal = NULL;
    relive_status status = rl_memory_open(world->store, RELIVE_READ, &backend, &error);
    if (status == RELIVE_OK)
        status =
            rl_journal_adopt(&world->manual.host, backend, RELIVE_READ, NULL, &journal, &error);
    if (status == RELIVE_OK)
        status = relive_verify(journal, world->plan.kind_list, NULL, NULL, &error);
    require(world, REPLAY, status == RELIVE_OK, "the store does not verify: %s", error.message);
    audit_feed(world, journal);
    for (int i = 0; i < world->node_count; i++) {
        const struct node *node = &world->nodes[i];
        if (!node->state.seq)
            continue;
        relive_head head;
        status = relive_journal_head(journal, node->name, &head, &error);
        require(world, NUMBERS,
                status == RELIVE_OK && head.seq == node->state.seq &&
                    head.deleted_to == node->deleted_to,
                "%s has other numbers than were stored", node->name);
        audit_replay(world, journal, node, false);
        audit_replay(world, journal, node, true);
    }
    (void)relive_journal_close(journal, NULL);
}
