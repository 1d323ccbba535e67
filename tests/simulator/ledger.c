/* The oracle's own account of the disk. It reads each commit as it is stored, finds the attempt
 * behind each turn, and checks that the turn is whole, new, and built on what is there. */
#include "tests/simulator/world.h"

#include "journal/agenda/change.h"

#include <inttypes.h>
#include <string.h>

/* What one turn's records hold. */
struct turn {
    uint32_t attempt;
    unsigned records, events, pledges;
    uint32_t command;
    bool has_answer, ends_letter, changes_timer;
};

bool ledger_holds(const struct world *world, int node, struct state state)
{
    const struct node *held = &world->nodes[node];
    if (state.seq > held->state.seq)
        return false;
    if (!state.hash)
        return !state.seq || held->was_erased_at[state.seq];
    return state.seq && state.hash == world->events[held->events[state.seq]].after.hash;
}

bool ledger_has_none_between(const struct world *world, uint32_t first, uint32_t last)
{
    for (uint32_t i = first + 1; i < last; i++)
        if (world->events[i].after.seq > world->nodes[world->events[i].node].erased_to)
            return false;
    return true;
}

static void attribute(struct world *world, struct turn *turn, uint32_t attempt)
{
    require(world, ATOMIC, attempt && (!turn->attempt || turn->attempt == attempt),
            "a turn mixes the attempts %u and %u", turn->attempt, attempt);
    turn->attempt = attempt;
}

/* ---- Events and their deletion ---- */

static void add_event(struct world *world, struct turn *turn, int index, struct slice bytes,
                      uint64_t position)
{
    struct node *node = &world->nodes[index];
    attribute(world, turn, token_in(ATTEMPT_MARK, bytes));
    struct attempt *attempt = &world->attempts[turn->attempt];
    require(world, ATOMIC, attempt->node == index && bytes.data[TOKEN_BYTES] == turn->events,
            "an event of attempt %u is out of place", turn->attempt);
    require(world, FINISHES, world->event_count + 1 < MAX_EVENTS, "the events do not end");
    saw(world, events);
    node->state = state_after(node->state, turn->attempt, turn->events);
    node->events[node->state.seq] = (uint16_t)++world->event_count;
    world->events[world->event_count] = (struct event){
        .node = index, .attempt = turn->attempt, .position = position, .after = node->state};
    if (turn->events++ == 0)
        attempt->first_event = world->event_count;
}

static void add_events(struct world *world, struct turn *turn, const struct record *record,
                       uint64_t position)
{
    int index = node_named((const char *)record->name.data);
    struct node *node = &world->nodes[index];
    require(world, NUMBERS, record->seq_before == node->state.seq,
            "%s stores events after %" PRIu64 ", and has %" PRIu64, node->name, record->seq_before,
            node->state.seq);
    struct reader sections = rl_reader(record->sections);
    for (struct stored_event event; rl_event_read(&sections, &event);) {
        node->has_new_type |= rl_slice_equal(event.message.type, rl_slice_of("new"));
        add_event(world, turn, index, event.message.data, ++position);
    }
}

static void check_recoverable(struct world *world, const struct node *node)
{
    bool has_footing = node->deleted_to == node->erased_to;
    for (uint64_t seq = node->deleted_to; !has_footing && seq <= node->state.seq; seq++)
        has_footing = node->has_snapshot[seq];
    require(world, NOT_DELETED, has_footing,
            "%s has lost its events up to %" PRIu64 ", and no snapshot stands for them", node->name,
            node->deleted_to);
}

static void delete_events(struct world *world, struct node *node, uint64_t to_seq)
{
    trace(world, "deleted: node, up to", (uint64_t)(node - world->nodes), to_seq);
    require(world, NOT_DELETED, world->plan.kinds[node->species].trims || world->plan.rates.trim,
            "%s loses events, and nobody trims", node->name);
    require(world, NUMBERS, to_seq <= node->state.seq, "%s is trimmed past its end", node->name);
    for (; node->deleted_to < to_seq; node->deleted_to++) {
        uint32_t number = node->events[node->deleted_to + 1];
        require(world, NOT_DELETED, !world->plan.has_view || number <= world->viewed,
                "event %u is trimmed before the view has handled it", number);
        require(world, NOT_DELETED,
                !world->plan.has_router || node->species != NAMED ||
                    world->events[number].is_routed,
                "event %u is trimmed before the router has passed it on", number);
    }
    saw(world, trims);
    check_recoverable(world, node);
}

static void erase(struct world *world, int index, uint64_t to_seq)
{
    struct node *node = &world->nodes[index];
    saw(world, erasures);
    trace(world, "erased: node, up to", (uint64_t)index, to_seq);
    require(world, NUMBERS, to_seq == node->state.seq, "%s is erased in part", node->name);
    node->erasures++;
    node->deleted_to = node->erased_to = to_seq;
    node->was_erased_at[to_seq] = true;
    node->state.hash = 0;
    memset(node->timers, 0, sizeof node->timers);
    for (uint32_t i = 1; i <= world->job_count; i++) {
        struct job *job = &world->jobs[i];
        job->is_excused |=
            job->was_parked && (job->to == index || world->attempts[job->parent].node == index);
    }
}

void ledger_snapshots(struct world *world, const struct snapshot_change *changes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct snapshot_entry *entry = &changes[i].entry;
        struct node *node = &world->nodes[node_named((const char *)entry->name.data)];
        trace(world, changes[i].remove ? "snapshot removed: node, at" : "snapshot: node, at",
              (uint64_t)(node - world->nodes), entry->seq);
        require(world, GATED, entry->seq <= node->state.seq,
                "%s has a snapshot at %" PRIu64 ", ahead of its journal", node->name, entry->seq);
        node->has_snapshot[entry->seq] = !changes[i].remove;
        if (!changes[i].remove)
            saw(world, snapshots);
    }
    for (int i = 0; i < world->node_count; i++)
        check_recoverable(world, &world->nodes[i]);
}

/* ---- Pending work ---- */

static struct event *event_in(struct world *world, struct slice bytes)
{
    uint32_t attempt = token_in(ATTEMPT_MARK, bytes);
    if (!attempt)
        return NULL;
    const uint8_t *token = memmem(bytes.data, bytes.size, ATTEMPT_MARK, strlen(ATTEMPT_MARK));
    return &world->events[world->attempts[attempt].first_event + token[TOKEN_BYTES]];
}

static void note_parking(struct world *world, uint32_t number, struct event *event)
{
    saw(world, parked);
    trace(world, "parked: job", number, 0);
    if (event)
        event->was_parked = true;
    if (!number)
        return;
    struct job *job = &world->jobs[number];
    job->was_parked = true;
    if (world->nodes[job->to].timers[job->key] == number)
        world->nodes[job->to].timers[job->key] = 0;
}

static void note_change(struct world *world, struct turn *turn, const struct agenda_change *change)
{
    uint8_t list = change->entry.key.list;
    turn->changes_timer |= list == LIST_TIMERS;
    turn->ends_letter |= list == LIST_MESSAGES && change->is_remove;
    if (change->is_remove || list == LIST_ATTEMPTS || list == LIST_OFFSETS)
        return;
    uint32_t number = token_in(JOB_MARK, change->entry.value);
    /* A projected event's correlation is a job too. */
    bool is_projected = memmem(change->entry.value.data, change->entry.value.size, "router", 6);
    struct event *event = is_projected ? event_in(world, change->entry.value) : NULL;
    /* So is that of any letter, and it comes before the payload. */
    for (struct slice rest = change->entry.value; number && world->jobs[number].route < BY_POST;) {
        const uint8_t *at = memmem(rest.data, rest.size, JOB_MARK, strlen(JOB_MARK));
        rest = rl_slice(at + TOKEN_BYTES, rest.size - (size_t)(at - rest.data) - TOKEN_BYTES);
        number = token_in(JOB_MARK, rest);
    }
    if (list == LIST_PARKED) {
        note_parking(world, number, event);
    } else if (event) {
        require(world, ONCE, !event->is_routed || event->was_parked, "event %td is routed twice",
                event - world->events);
        event->is_routed = true;
    } else if (number && !world->jobs[number].order) {
        world->jobs[number].order = ++world->letters;
        attribute(world, turn, world->jobs[number].parent);
        turn->pledges++;
    }
}

/* ---- What a turn has taken ---- */

static void take_projected(struct world *world, struct node *sink, uint32_t number)
{
    struct event *event = &world->events[number];
    saw(world, events_projected);
    require(world, ONCE, !event->is_taken, "event %u is projected twice", number);
    event->is_taken = true;
    if (event->was_parked)
        return;
    require(world, ONCE, number > sink->last_projected, "event %u is projected late", number);
    sink->last_projected = number;
}

static void take_timer(struct world *world, struct node *node, uint32_t number)
{
    struct job *job = &world->jobs[number];
    saw(world, timers_fired);
    if (job->stored)
        saw(world, timers_repeated);
    require(world, ON_TIME, job->was_parked || node->timers[job->key] == number,
            "the timer of job %u takes effect, and is not set", number);
    if (!job->is_periodic && !job->was_parked)
        node->timers[job->key] = 0;
}

static void take_job(struct world *world, const struct turn *turn, uint32_t number)
{
    struct job *job = &world->jobs[number];
    struct node *node = &world->nodes[job->to];
    struct job *first = job->command ? &world->jobs[job->command] : job;
    require(world, ATOMIC, turn->command == job->command && turn->has_answer == !!job->command,
            "job %u is stored without its id and answer", number);
    require(world, ATOMIC, !job->is_denied, "job %u is stored, and was said to have no effect",
            number);
    require(world, ONCE, (!first->stored || job->is_periodic) && !job->is_returned,
            "job %u takes effect twice", number);
    if (job->route == BY_TIMER)
        take_timer(world, node, number);
    if (job->route == BY_EFFECT)
        saw(world, effects_ended);
    if (job->route == BY_POST)
        saw(world, posts_taken);
    if (job->route == BY_POST && !job->was_parked) {
        require(world, ONCE, job->order > node->last_letter, "job %u was overtaken", number);
        node->last_letter = job->order;
    }
    first->stored = turn->attempt;
}

static void take_message(struct world *world, const struct turn *turn)
{
    const struct attempt *attempt = &world->attempts[turn->attempt];
    bool is_letter = attempt->role != HEARS_ANSWER;
    if (attempt->role == TAKES_PROJECTED) {
        take_projected(world, &world->nodes[attempt->node], attempt->job);
    } else if (attempt->role == HEARS_RETURNED) {
        struct job *job = &world->jobs[attempt->job];
        saw(world, posts_returned);
        require(world, ONCE, !job->stored && !job->is_returned,
                "job %u is returned, and has ended before", attempt->job);
        job->is_returned = true;
    } else if (attempt->role == HANDLES) {
        take_job(world, turn, attempt->job);
        is_letter = world->jobs[attempt->job].route >= BY_POST;
    }
    require(world, ATOMIC, !is_letter || turn->ends_letter || turn->changes_timer,
            "attempt %u is stored without consuming its message", turn->attempt);
}

static void settle(struct world *world, const struct turn *turn, bool is_acknowledged)
{
    struct attempt *attempt = &world->attempts[turn->attempt];
    struct node *node = &world->nodes[attempt->node];
    trace(world, "stored: attempt, node", turn->attempt, (uint64_t)attempt->node);
    if (turn->records > 1)
        saw(world, long_turns);
    require(world, ATOMIC, !attempt->has_failed && !attempt->is_stored,
            "attempt %u is stored, though it failed or was stored before", turn->attempt);
    require(world, ATOMIC,
            turn->events == attempt->events && turn->pledges == attempt->pledges &&
                (turn->changes_timer || !attempt->changes_timer),
            "attempt %u is stored in part: %u of %u events, %u of %u messages", turn->attempt,
            turn->events, attempt->events, turn->pledges, attempt->pledges);
    require(world, REPLAY,
            attempt->after.seq == node->state.seq && attempt->after.hash == node->state.hash,
            "attempt %u was decided on a state that %s never had", turn->attempt, node->name);
    require(world, REPLAY, attempt->load == node->loads,
            "%s replayed while attempt %u was in flight", node->name, turn->attempt);
    attempt->is_stored = true;
    attempt->is_acknowledged = is_acknowledged;
    take_message(world, turn);
    if (attempt->changes_timer) {
        if (node->timers[attempt->timer_key])
            saw(world, timers_cancelled);
        node->timers[attempt->timer_key] = attempt->timer;
    }
}

/* ---- Commits ---- */

/* `position` is that before the record. */
static void read_record(struct world *world, struct turn *turn, const struct record *record,
                        uint64_t position)
{
    turn->records++;
    if (record->event_count)
        add_events(world, turn, record, position);
    struct slice bytes;
    if (rl_record_command_id(record, &bytes))
        turn->command = token_in(JOB_MARK, bytes);
    if (rl_record_find_section(record, SECTION_ANSWER, &bytes)) {
        turn->has_answer = true;
        attribute(world, turn, token_in(ATTEMPT_MARK, bytes));
    }
    struct deletion deletion;
    if (rl_record_deletion(record, &deletion)) {
        int index = node_named((const char *)record->name.data);
        /* A later deletion carries the flag of the erasure that it stands on. */
        if (deletion.is_erased && world->erasee == &world->nodes[index] &&
            deletion.deleted_to == world->nodes[index].state.seq)
            erase(world, index, deletion.deleted_to);
        else
            delete_events(world, &world->nodes[index], deletion.deleted_to);
    }
    struct reader sections = rl_reader(record->sections);
    for (struct agenda_change change; rl_change_read(&sections, position, &change);)
        note_change(world, turn, &change);
}

static struct turn read_turn(struct world *world, struct slice records, uint64_t last_position)
{
    struct turn turn = {0};
    struct record record = {0};
    for (struct reader reader = rl_reader(records); reader.left;) {
        require(world, ATOMIC, rl_record_read(&reader, &record), "a record is malformed");
        read_record(world, &turn, &record, world->position);
        world->position += rl_record_positions(&record);
    }
    require(world, ATOMIC, record.flags & RECORD_END, "a commit holds part of a turn");
    require(world, NUMBERS, last_position == world->position,
            "a turn ends at position %" PRIu64 ", not %" PRIu64, last_position, world->position);
    return turn;
}

void ledger_commit(struct world *world, const struct commit *commit, bool is_acknowledged)
{
    saw(world, commits);
    const uint8_t *at = commit->records.data;
    size_t decided_bytes = 0, largest = 0;
    for (size_t i = 0; i < commit->turn_count; i++) {
        size_t size = commit->turns[i].size;
        struct turn turn = read_turn(world, rl_slice(at, size), commit->turns[i].position);
        at += size;
        if (!turn.attempt)
            continue;
        settle(world, &turn, is_acknowledged);
        decided_bytes += size;
        largest = size > largest ? size : largest;
    }
    /* Each worker may have begun a batch while there was still room. */
    size_t bound = world->plan.journal.max_uncommitted_bytes;
    if (bound && decided_bytes > bound)
        saw(world, full_commits);
    require(world, BOUNDED,
            !bound || decided_bytes <= bound + largest * MAX_BATCH * world->plan.options.workers,
            "%zu bytes were uncommitted, with a bound of %zu", decided_bytes, bound);
}
