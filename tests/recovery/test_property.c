/* Random appends, snapshots, deletions, compactions, rebuilds and reopenings on LMDB, against a
 * model in plain arrays. The ring and the index runs are tiny, so that it crosses many of each.
 *
 * RELIVE_SEED sets the seed, and RELIVE_STEPS the length. On one thread a seed repeats exactly. */
#include "journal/lmdb/open.h"
#include "tests/recovery/ledger.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    ACTORS = 40,
    MOST_TURNS = 8,
    MOST_TURN_EVENTS = 600,
    MOST_SNAPSHOTS = 3,
    LARGEST_BLOB = 100000, /* more than the ring holds */
    STEPS = 500,
};

struct model_event {
    unsigned actor;
    uint64_t seq;
    uint64_t position;
    int64_t amount;    /* of an Added; a blob's bytes start at this offset in the noise */
    size_t blob_bytes; /* 0 for an Added */
    bool has_metadata;
    bool has_time; /* its amount */
};

struct model_actor {
    char name[1100];
    uint64_t seq;
    uint64_t deleted_to;
    uint64_t snapshots[MOST_SNAPSHOTS + 1]; /* rising */
    size_t snapshot_count;
};

struct world {
    struct manual_host manual;
    struct host host;
    struct lmdb_settings settings;
    struct scratch scratch;
    relive_journal *journal;
    uint64_t seed;
    atomic_uint warnings;
    struct model_actor actors[ACTORS];
    struct model_event *events; /* in commit order */
    size_t count;
    size_t capacity;
    uint8_t noise[LARGEST_BLOB + 1000];
};

static uint64_t setting(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static uint64_t pick(struct world *world, uint64_t bound)
{
    return random_below(&world->seed, bound);
}

/* A few are hot, and the rest rare enough to lie in old index runs. */
static unsigned pick_actor(struct world *world)
{
    return (unsigned)pick(world, pick(world, 2) ? 4 : ACTORS);
}

static int64_t total_at(const struct world *world, unsigned actor, uint64_t seq)
{
    int64_t total = 0;
    for (const struct model_event *event = world->events; event < world->events + world->count;
         event++)
        if (event->actor == actor && event->seq <= seq && !event->blob_bytes)
            total += event->amount;
    return total;
}

static bool is_retained(const struct world *world, const struct model_event *event)
{
    return event->seq > world->actors[event->actor].deleted_to;
}

/* The newest snapshot from which the state at `seq` can be had, or 0. */
static uint64_t snapshot_for(const struct model_actor *actor, uint64_t seq)
{
    uint64_t found = 0;
    for (size_t i = 0; i < actor->snapshot_count; i++)
        if (actor->snapshots[i] == seq ||
            (actor->snapshots[i] < seq && actor->snapshots[i] >= actor->deleted_to))
            found = actor->snapshots[i];
    return found;
}

/* ---- Checks ---- */

static void check_event(const struct world *world, relive_cursor *cursor,
                        const struct model_event *expected)
{
    const relive_event *event;
    relive_error error;
    assert_ok(relive_cursor_next(cursor, &event, &error));
    assert_string_equal(event->actor, world->actors[expected->actor].name);
    assert_int_equal(event->seq, expected->seq);
    assert_int_equal(event->position, expected->position);
    assert_int_equal(event->time, expected->has_time ? expected->amount : event->recorded);
    if (expected->blob_bytes) {
        struct slice data;
        data.data = relive_message_data(event->message, &data.size);
        assert_true(
            rl_slice_equal(data, rl_slice(world->noise + expected->amount, expected->blob_bytes)));
    } else {
        const Ledger__Added *added = relive_message_as(event->message, &ledger__added__descriptor);
        assert_non_null(added);
        assert_int_equal(added->amount, expected->amount);
    }
    char trace[24];
    (void)snprintf(trace, sizeof trace, "%d", (int)expected->amount);
    assert_string_equal(event->correlation ? event->correlation : "",
                        expected->has_metadata ? trace : "");
}

static void check_end(relive_cursor *cursor)
{
    const relive_event *event;
    relive_error error;
    assert_status(relive_cursor_next(cursor, &event, &error), RELIVE_END, &error);
    relive_cursor_close(cursor);
}

static void check_history(const struct world *world, unsigned index, relive_range range)
{
    const struct model_actor *actor = &world->actors[index];
    relive_cursor *cursor;
    relive_error error;
    assert_ok(relive_journal_read(world->journal, actor->name, &range, &cursor, &error));
    assert_int_equal(relive_cursor_head(cursor).seq, actor->seq);
    assert_int_equal(relive_cursor_head(cursor).deleted_to, actor->deleted_to);
    for (size_t i = 0; i < world->count && range.limit; i++) {
        const struct model_event *event = &world->events[i];
        if (event->actor == index && is_retained(world, event) && event->seq >= range.from_seq &&
            event->seq <= range.to_seq) {
            check_event(world, cursor, event);
            range.limit--;
        }
    }
    check_end(cursor);
}

static void check_state(const struct world *world, unsigned index, uint64_t seq, bool no_snapshot)
{
    const struct model_actor *actor = &world->actors[index];
    relive_replay_options options = {RELIVE_REPLAY_OPTIONS_INIT, .no_snapshot = no_snapshot,
                                     .has_seq = seq != actor->seq, .seq = seq};
    struct outcome outcome = replay_of(world->journal, &ledger_kind, actor->name, &options);
    uint64_t from = no_snapshot ? 0 : snapshot_for(actor, seq);
    if (!actor->seq)
        assert_refused(outcome, RELIVE_NOT_FOUND, "no actor");
    else if (seq && !from && actor->deleted_to)
        assert_refused(outcome, RELIVE_HISTORY_GONE, "are deleted");
    else
        assert_recovered(outcome, total_at(world, index, seq), seq, from);
}

static void check_actor(struct world *world, unsigned index)
{
    uint64_t seq = world->actors[index].seq, from = pick(world, seq + 2);
    uint64_t to = from + pick(world, 40), limit = pick(world, 50);
    check_history(world, index, (relive_range){from, to, limit});
    check_state(world, index, seq, false);
    uint64_t past = pick(world, seq + 1);
    check_state(world, index, past, pick(world, 2));
}

static void check_feed(const struct world *world, size_t first)
{
    relive_bookmark after = {.position = first ? world->events[first - 1].position : 0};
    relive_cursor *cursor;
    relive_error error;
    assert_ok(relive_journal_feed(world->journal, &after, &cursor, &error));
    for (size_t i = first; i < world->count; i++)
        if (is_retained(world, &world->events[i]))
            check_event(world, cursor, &world->events[i]);
    check_end(cursor);
}

static void check_totals(const struct world *world)
{
    uint64_t events = 0, actors = 0, snapshots = 0;
    for (const struct model_actor *actor = world->actors; actor < world->actors + ACTORS; actor++) {
        events += actor->seq - actor->deleted_to;
        actors += actor->seq != 0;
        snapshots += actor->snapshot_count;
    }
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error error;
    assert_ok(relive_journal_describe(world->journal, &info, &error));
    assert_int_equal(info.events, events);
    assert_int_equal(info.actors, actors);
    assert_int_equal(info.snapshots, snapshots);
    assert_true(!world->count || info.position >= world->events[world->count - 1].position);
}

static void check_everything(struct world *world)
{
    unsigned stranded = 0;
    for (unsigned i = 0; i < ACTORS; i++) {
        const struct model_actor *actor = &world->actors[i];
        check_history(world, i, (relive_range)RELIVE_WHOLE_HISTORY);
        check_actor(world, i);
        stranded += actor->deleted_to && !snapshot_for(actor, actor->seq);
    }
    check_feed(world, 0);
    check_feed(world, pick(world, world->count + 1));
    assert_string_equal(verify_with(world->journal, NULL).text, "");
    struct findings findings = verify_with(world->journal, &ledger_kind);
    if (findings.count != stranded)
        fail_msg("%u actors are stranded, and verify found:\n%s", stranded, findings.text);
    assert_int_equal(world->warnings, 0);
}

/* ---- Changes ---- */

/* A turn as the journal gets it, and as the model keeps it. */
struct turn {
    unsigned actor;
    struct model_event planned[MOST_TURN_EVENTS];
    relive_new_event events[MOST_TURN_EVENTS];
    Ledger__Added added[MOST_TURN_EVENTS];
    relive_raw blobs[MOST_TURN_EVENTS];
    char traces[MOST_TURN_EVENTS][24];
};

static void plan_event(struct world *world, struct turn *turn, size_t i)
{
    struct model_event *event = &turn->planned[i];
    *event = (struct model_event){.actor = turn->actor, .amount = (int64_t)pick(world, 1000)};
    event->has_metadata = !pick(world, 5);
    event->has_time = !pick(world, 5);
    if (!pick(world, 20))
        event->blob_bytes = 1 + pick(world, pick(world, 4)    ? 300
                                            : pick(world, 12) ? 9000
                                                              : LARGEST_BLOB);
    ledger__added__init(&turn->added[i]);
    turn->added[i].amount = event->amount;
    turn->blobs[i] = relive_bytes("blob", world->noise + event->amount, event->blob_bytes);
    (void)snprintf(turn->traces[i], sizeof turn->traces[i], "%d", (int)event->amount);
    turn->events[i] = (relive_new_event){
        RELIVE_NEW_EVENT_INIT,
        .payload = event->blob_bytes ? &turn->blobs[i].base : &turn->added[i].base,
        .correlation = event->has_metadata ? turn->traces[i] : NULL, .has_time = event->has_time,
        .time = event->amount};
}

static void settle_turn(struct world *world, const struct turn *turn, const relive_append *append)
{
    struct model_actor *actor = &world->actors[turn->actor];
    bool conflicts = append->expected_seq != RELIVE_ANY_SEQ && append->expected_seq != actor->seq;
    assert_status(append->status, conflicts ? RELIVE_CONFLICT : RELIVE_OK, NULL);
    for (size_t i = 0; !conflicts && i < append->event_count; i++) {
        struct model_event event = turn->planned[i];
        event.seq = ++actor->seq;
        event.position = append->position - (append->event_count - 1 - i);
        assert_true(!world->count || event.position > world->events[world->count - 1].position);
        world->events = rl_grow_array(rl_system_allocator(), world->events, &world->capacity,
                                      world->count + 1, sizeof event);
        assert_non_null(world->events);
        world->events[world->count++] = event;
    }
    assert_int_equal(append->seq, actor->seq);
}

static void append_turns(struct world *world)
{
    static struct turn turns[MOST_TURNS];
    relive_append appends[MOST_TURNS];
    size_t count = 1 + pick(world, MOST_TURNS);
    for (size_t i = 0; i < count; i++) {
        turns[i].actor = pick_actor(world);
        const struct model_actor *actor = &world->actors[turns[i].actor];
        size_t events = 1 + pick(world, pick(world, 50) ? 4 : MOST_TURN_EVENTS);
        for (size_t j = 0; j < events; j++)
            plan_event(world, &turns[i], j);
        /* A second turn of one actor in a batch conflicts too, unless it takes any number. */
        uint64_t expected = pick(world, 2) ? RELIVE_ANY_SEQ : actor->seq + !pick(world, 6);
        appends[i] =
            (relive_append){RELIVE_APPEND_INIT, .actor = actor->name, .expected_seq = expected,
                            .events = turns[i].events, .event_count = events};
    }
    relive_error error;
    relive_status status = relive_journal_append(world->journal, appends, count, &error);
    if (status != RELIVE_CONFLICT)
        assert_ok(status);
    for (size_t i = 0; i < count; i++)
        settle_turn(world, &turns[i], &appends[i]);
    check_actor(world, turns[0].actor);
}

static void save_snapshot(struct world *world)
{
    unsigned index = pick_actor(world);
    struct model_actor *actor = &world->actors[index];
    if (!actor->seq)
        return;
    uint64_t seq = pick(world, 3) ? actor->seq : 1 + pick(world, actor->seq);
    Ledger__Ledger ledger = LEDGER__LEDGER__INIT;
    ledger.total = total_at(world, index, seq);
    ledger.count = seq;
    relive_snapshot_options options = {RELIVE_SNAPSHOT_OPTIONS_INIT,
                                       .keep = 1 + (uint32_t)pick(world, MOST_SNAPSHOTS)};
    relive_error error;
    assert_ok(
        relive_snapshot_save(world->journal, actor->name, seq, &ledger.base, &options, &error));

    uint64_t *numbers = actor->snapshots;
    size_t at = 0;
    while (at < actor->snapshot_count && numbers[at] < seq)
        at++;
    if (at == actor->snapshot_count || numbers[at] != seq)
        memmove(numbers + at + 1, numbers + at, (actor->snapshot_count++ - at) * sizeof *numbers);
    numbers[at] = seq;
    while (actor->snapshot_count > options.keep)
        memmove(numbers, numbers + 1, --actor->snapshot_count * sizeof *numbers);
    check_actor(world, index);
}

/* Mostly up to a snapshot, and now and then anywhere, even past the end. */
static void delete_events(struct world *world)
{
    unsigned index = pick_actor(world);
    struct model_actor *actor = &world->actors[index];
    uint64_t seq = pick(world, 4) ? snapshot_for(actor, actor->seq) : pick(world, actor->seq + 5);
    delete_to(world->journal, actor->name, seq);
    if (seq > actor->deleted_to)
        actor->deleted_to = seq < actor->seq ? seq : actor->seq;
    check_actor(world, index);
}

static void open_store(struct world *world, relive_access access)
{
    struct backend *backend;
    relive_error error;
    assert_ok(relive_journal_close(world->journal, &error));
    assert_ok(rl_lmdb_open(&world->host, world->scratch.store, access, &world->settings, &backend,
                           &error));
    assert_ok(rl_journal_adopt(&world->host, backend, access, NULL, &world->journal, &error));
}

static void reopen(struct world *world)
{
    if (!pick(world, 3)) {
        open_store(world, RELIVE_READ);
        check_totals(world);
        check_everything(world);
    }
    open_store(world, RELIVE_WRITE);
}

static void compact(struct world *world)
{
    relive_compact_options options = {RELIVE_COMPACT_OPTIONS_INIT,
                                      .range_events = 1 + pick(world, pick(world, 2) ? 100 : 3000)};
    relive_error error;
    assert_ok(relive_journal_compact(world->journal, &options, &error));
    check_everything(world);
}

static void rebuild(struct world *world)
{
    relive_error error;
    assert_ok(relive_journal_rebuild(world->journal, &error));
}

/* On one thread, background work is left at every stage of being done. */
static void let_time_pass(struct world *world)
{
    if (pick(world, 2))
        rl_manual_host_advance(&world->manual, (int64_t)pick(world, 500));
    else
        rl_manual_host_step(&world->manual);
}

static const struct {
    unsigned percent;
    const char *name;
    void (*run)(struct world *world);
} moves[] = {
    {56, "append", append_turns}, {15, "snapshot", save_snapshot}, {10, "delete", delete_events},
    {12, "wait", let_time_pass},  {3, "reopen", reopen},           {2, "compact", compact},
    {1, "rebuild", rebuild},      {1, "check", check_everything},
};

/* ---- Runs ---- */

static void hear(void *context, const relive_log_entry *entry)
{
    struct world *world = context;
    if (entry->level < RELIVE_LOG_WARNING)
        return;
    atomic_fetch_add(&world->warnings, 1);
    fprintf(stderr, "%s\n", entry->text);
}

static void run(uint64_t seed, unsigned hash_bits, bool threaded)
{
    static struct world world;
    world = (struct world){.seed = seed};
    rl_manual_host_init(&world.manual, seed);
    world.host = threaded ? rl_system_host() : world.manual.host;
    world.host.log = hear;
    world.host.log_context = &world;
    world.settings = (struct lmdb_settings){.ring_bytes = 64 << 10,
                                            .index_run_entries = 8 + pick(&world, 40),
                                            .first_map_bytes = 256 << 10,
                                            .index_hash_bits = hash_bits};
    for (size_t i = 0; i < sizeof world.noise; i++)
        world.noise[i] = (uint8_t)pick(&world, i % 64 < 32 ? 4 : 256);
    for (int i = 0; i < ACTORS; i++)
        snprintf(world.actors[i].name, sizeof world.actors[i].name, "ledger/%0*d",
                 i % 10 == 3 ? 1000 : 1, i);
    scratch_create(&world.scratch);
    open_store(&world, RELIVE_CREATE);

    for (uint64_t step = 0, steps = setting("RELIVE_STEPS", STEPS); step < steps; step++) {
        size_t move = 0;
        for (uint64_t roll = pick(&world, 100); roll >= moves[move].percent; move++)
            roll -= moves[move].percent;
        if (getenv("RELIVE_STEPS"))
            print_message("# step %" PRIu64 ": %s\n", step, moves[move].name);
        moves[move].run(&world);
        check_totals(&world);
    }
    check_everything(&world);
    relive_error error;
    assert_ok(relive_journal_close(world.journal, &error));
    scratch_remove(&world.scratch);
    rl_release(rl_system_allocator(), world.events);
}

static void the_store_agrees_with_the_model(void **seed)
{
    run(*(uint64_t *)*seed, 64, false);
}

static void the_store_agrees_with_the_model_when_hashes_collide(void **seed)
{
    run(*(uint64_t *)*seed + 1, 3, false);
}

static void the_store_agrees_with_the_model_on_real_threads(void **seed)
{
    run(*(uint64_t *)*seed + 2, 64, true);
}

int main(void)
{
    uint64_t seed = setting("RELIVE_SEED", 1);
    print_message("# RELIVE_SEED=%" PRIu64 "\n", seed);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(the_store_agrees_with_the_model, &seed),
        cmocka_unit_test_prestate(the_store_agrees_with_the_model_when_hashes_collide, &seed),
        cmocka_unit_test_prestate(the_store_agrees_with_the_model_on_real_threads, &seed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
