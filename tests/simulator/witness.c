/* Holds all that leaves an actor, at the moment it is seen, against the ledger. */
#include "tests/simulator/world.h"

#include <inttypes.h>
#include <string.h>

static bool is_durable(const struct world *world, const struct attempt *attempt)
{
    return world->nodes[attempt->node].species != PLAIN;
}

/* All that the attempt saw, and all that it stored, is on disk. */
static bool is_grounded(const struct world *world, const struct attempt *attempt)
{
    if (attempt->has_failed)
        return ledger_holds(world, attempt->node, attempt->before);
    return ledger_holds(world, attempt->node, attempt->after) &&
           (attempt->is_stored || !(attempt->events || attempt->pledges));
}

static void check_origin(struct world *world, uint32_t number)
{
    const struct job *job = &world->jobs[number];
    const struct attempt *parent = &world->attempts[job->parent];
    /* A timer in memory never leaves its actor, and is as transient as the context. */
    if (!job->parent || !is_durable(world, parent) || job->route == BY_MEMORY_TIMER)
        return;
    require(world, ATOMIC, !parent->has_failed && (job->route < BY_POST || job->order),
            "job %u comes from attempt %u, which did not end well", number, job->parent);
    require(world, GATED, is_grounded(world, parent),
            "job %u has left before attempt %u is on disk", number, job->parent);
}

static void check_time(struct world *world, uint32_t number)
{
    const struct job *job = &world->jobs[number];
    machine_wall_us(world);
    /* Between lives a relative timer follows the wall clock. */
    bool is_due = job->is_absolute ? world->highest_wall_us >= job->due
                                   : world->manual.now_ns >= job->due ||
                                         (job->life != world->life && world->jumped_us);
    require(world, ON_TIME, is_due, "the timer of job %u fires early", number);
}

void witness_job(struct world *world, uint32_t number, int index)
{
    const struct job *job = &world->jobs[number];
    struct node *node = &world->nodes[index];
    require(world, ONCE, number && job->to == index, "job %u has reached %s", number, node->name);
    check_origin(world, number);
    if (job->route < BY_POST)
        require(world, ONCE, !job->attempt && !job->is_denied && job->life == world->life,
                "job %u is handled, and has ended before", number);
    if (job->route == BY_TELL)
        saw(world, tells);
    if (job->route == BY_SEND) {
        require(world, ONCE, number > node->last_send, "job %u was overtaken", number);
        node->last_send = number;
    }
    if (job->route == BY_TIMER || job->route == BY_MEMORY_TIMER)
        check_time(world, number);
    if (job->route == BY_MEMORY_TIMER) {
        saw(world, memory_timers_fired);
        /* A durable turn that is not stored replaces no timer. */
        require(world, ON_TIME, node->memory_timer == number || node->species != PLAIN,
                "the timer of job %u fires, and is not set", number);
        if (node->memory_timer == number)
            node->memory_timer = 0;
    }
}

/* ---- Answers ---- */

static void check_verdict(struct world *world, uint32_t number, const relive_answer *answer)
{
    const struct job *job = &world->jobs[number];
    struct slice bytes =
        answer->status == RELIVE_OK ? bytes_of(answer->reply) : rl_slice_of(answer->error);
    uint32_t given = token_in(ATTEMPT_MARK, bytes);
    /* An erasure leaves only the status of an answer. */
    bool is_erased = !given && answer->duplicate && world->nodes[job->to].erasures;
    if (is_erased)
        given = world->jobs[job->command].stored;
    const struct attempt *attempt = &world->attempts[given];
    require(world, ONCE, given && (answer->duplicate ? !job->attempt : given == job->attempt),
            "job %u gets the answer of attempt %u", number, given);
    require(world, ATOMIC,
            attempt->is_refusal == (answer->status == RELIVE_REJECTED) &&
                (!attempt->has_failed || !is_durable(world, attempt)),
            "the answer to job %u is not what its handler said", number);
    if (attempt->is_refusal)
        saw(world, rejections);
    if (answer->duplicate)
        saw(world, duplicates);
    if (job->is_mending && world->is_calm)
        world->nodes[job->to].has_served = true;
    if (!is_durable(world, attempt))
        return;
    require(world, ON_DISK, is_grounded(world, attempt),
            "job %u is answered before attempt %u is on disk", number, given);
    require(world, NUMBERS, is_erased || answer->seq == attempt->after.seq,
            "job %u is answered with the number %" PRIu64, number, answer->seq);
    if (job->command) {
        require(world, ON_DISK, world->jobs[job->command].stored == given,
                "job %u gets another answer than is stored with its id", number);
        world->jobs[job->command].is_settled = true;
    }
}

static void check_denial(struct world *world, uint32_t number, relive_status status)
{
    struct job *job = &world->jobs[number];
    const struct attempt *attempt = &world->attempts[job->attempt];
    job->is_denied = true;
    if (status == RELIVE_NOT_STORED)
        saw(world, not_stored_answers);
    if (status >= RELIVE_DAMAGED)
        witness_refusal(world, job->to, status);
    if (!job->attempt)
        return;
    require(world, ATOMIC, !attempt->is_stored, "job %u is stored, and answered %s", number,
            relive_status_name(status));
    require(world, NOT_DROPPED,
            status == RELIVE_NOT_STORED || attempt->has_failed || attempt->is_refusal,
            "job %u was handled, and is answered %s", number, relive_status_name(status));
    if (status != RELIVE_NOT_STORED)
        require(world, GATED, is_grounded(world, attempt),
                "job %u is refused on a state that is not on disk", number);
}

void witness_answer(struct world *world, uint32_t number, const relive_answer *answer)
{
    struct job *job = &world->jobs[number];
    trace(world, "answer: job, status", number, answer->status);
    require(world, NOT_DROPPED, !job->is_answered, "job %u is answered twice", number);
    job->is_answered = true;
    if (answer->status == RELIVE_OK || answer->status == RELIVE_REJECTED)
        check_verdict(world, number, answer);
    else if (answer->status == RELIVE_UNKNOWN)
        saw(world, unknown_answers);
    else
        check_denial(world, number, answer->status);
}

void witness_dead_letter(struct world *world, uint32_t number)
{
    saw(world, dead_letters);
    trace(world, "dead letter: job", number, 0);
    world->jobs[number].is_dead_letter = true;
    check_origin(world, number);
}

/* Counts only sends whose fate the simulator sees at once: a repeated id meets no handler. */
void witness_mailbox(struct world *world, int node)
{
    enum species species = world->nodes[node].species;
    const struct plan *plan = &world->plan;
    uint32_t capacity =
        species == PLAIN ? plan->plain.mailbox_capacity : plan->kinds[species].mailbox_capacity;
    if (!capacity || world->nesting)
        return;
    uint32_t queued = 0;
    for (uint32_t i = world->nodes[node].last_send + 1; i <= world->job_count; i++) {
        const struct job *job = &world->jobs[i];
        queued += job->to == node && job->route == BY_SEND && !job->command && job->is_accepted &&
                  !job->is_answered;
    }
    if (queued == capacity)
        saw(world, full_mailboxes);
    /* The actor may have taken one out and put it back, to wait for the disk. */
    require(world, BOUNDED, queued <= capacity + 1, "%s has %u messages queued, with room for %u",
            world->nodes[node].name, queued, capacity);
}

/* ---- The rest ---- */

void witness_effect(struct world *world, uint32_t number, const relive_effect *effect)
{
    struct job *job = &world->jobs[number];
    trace(world, effect->key, number, effect->attempt);
    check_origin(world, number);
    if (job->offers)
        saw(world, effects_repeated);
    require(world, ONCE, !job->offers || strcmp(job->effect_key, effect->key) == 0,
            "the effect of job %u has two keys", number);
    require(world, NUMBERS, effect->attempt > job->offers,
            "the effect of job %u has attempt %u again", number, effect->attempt);
    require(world, ONCE, !job->stored, "the effect of job %u is offered after its result", number);
    job->offers = effect->attempt;
    memcpy(job->effect_key, effect->key, sizeof job->effect_key);
}

void witness_recovery(struct world *world, int index, struct state state)
{
    uint64_t seq = state.seq;
    struct node *node = &world->nodes[index];
    trace(world, "recovered: node, at", (uint64_t)index, seq);
    node->loads++;
    bool is_right = seq == node->state.seq && state.hash == node->state.hash;
    require(world, node->was_damaged || world->is_old_code ? RIGHT_OR_REFUSED : REPLAY, is_right,
            "%s recovers a wrong state at %" PRIu64 "; the disk has %" PRIu64 " events", node->name,
            seq, node->state.seq);
}

/* One that is stopped for a failure that its child escalated gives the child's cause. */
static bool has_cause(const struct world *world, int index, relive_status status)
{
    const struct node *node = &world->nodes[index];
    for (int i = index + 1; i < world->node_count && world->plan.rates.escalate; i++)
        if (world->nodes[i].parent == index && has_cause(world, i, status))
            return true;
    if (status == RELIVE_INCOMPATIBLE)
        return world->is_old_code && node->has_new_type;
    return node->was_damaged && (status == RELIVE_DAMAGED || status == RELIVE_HISTORY_GONE);
}

void witness_refusal(struct world *world, int index, relive_status status)
{
    if (status == RELIVE_INCOMPATIBLE)
        saw(world, refused_incompatible);
    else
        saw(world, refused_damaged);
    require(world, RIGHT_OR_REFUSED, has_cause(world, index, status),
            "%s refuses with %s, and nothing has harmed it", world->nodes[index].name,
            relive_status_name(status));
}

uint32_t witness_event(struct world *world, const relive_event *seen)
{
    const struct node *node = &world->nodes[node_named(seen->actor)];
    require(world, GATED, seen->seq && seen->seq <= node->state.seq,
            "event %" PRIu64 " of %s is seen, and is not on disk", seen->seq, node->name);
    uint32_t number = node->events[seen->seq];
    const struct event *event = &world->events[number];
    require(world, NUMBERS,
            event->position == seen->position &&
                event->attempt == token_in(ATTEMPT_MARK, bytes_of(seen->message)),
            "event %" PRIu64 " of %s is not the one that was stored", seen->seq, node->name);
    return number;
}
