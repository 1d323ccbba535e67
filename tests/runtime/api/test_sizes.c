/* Every struct that leads with its size, from a caller who is older or newer than the library.
 * Each is on the heap at exactly its size, so the sanitizer sees any access past its end. */
#include "base/tool.h"
#include "tests/runtime/rig.h"

#include <stdio.h>
#include <string.h>

enum {
    STEP = _Alignof(size_t),
    ADDED_BYTES = 2 * STEP,
};

static struct rig rig;
static relive_error error;
static size_t given_bytes; /* of the memory that the struct under test is in */

/* ---- A small program ---- */

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state, (void)command;
    const relive_persist_options *const *options = relive_host(turn);
    relive_raw noted = relive_json("noted", "{}");
    relive_status status = relive_persist_with(turn, &noted.base, options ? *options : NULL);
    if (status != RELIVE_OK)
        snprintf(error.message, sizeof error.message, "%s", relive_turn_error(turn));
    error.status = status;
    return status;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit, (void)state, (void)event;
    return RELIVE_OK;
}

static relive_status receive(relive_turn *turn, void *state, const relive_message *message)
{
    (void)turn, (void)state, (void)message;
    return RELIVE_OK;
}

static relive_status receive_bulk(void *state, const relive_item *items, size_t count)
{
    (void)state, (void)items, (void)count;
    return RELIVE_OK;
}

static relive_status handle(void *context, const relive_event_batch *batch, relive_error *why)
{
    (void)context, (void)batch, (void)why;
    return RELIVE_OK;
}

static relive_status take_event(void *context, const relive_event *event)
{
    (void)context, (void)event;
    return RELIVE_OK;
}

static const char *const events[] = {"noted", NULL};
static const char *const actors[] = {"note/1", NULL};
static const relive_kind note = {RELIVE_KIND_INIT,     .name = "note",   .state_size = 1,
                                 .raw_events = events, .decide = decide, .apply = apply};
static const relive_kind *const kinds[] = {&note, NULL};
static const relive_props plain = {RELIVE_PROPS_INIT, .receive = receive};
static const relive_props bulk = {RELIVE_PROPS_INIT, .receive_bulk = receive_bulk};
static const relive_router router = {RELIVE_ROUTER_INIT, .routing = RELIVE_BROADCAST, .copies = 1};
static const relive_stage stage = {RELIVE_STAGE_INIT, .performer = &bulk};
static const relive_projection view = {RELIVE_PROJECTION_INIT, .name = "view", .handle = handle};
static relive_raw note_it;

static relive_journal *journal(void)
{
    return relive_system_journal(rig.system);
}

static relive_status ask(relive_system *system, const relive_send_options *options)
{
    return relive_ask(system, relive_to_name("note/1"), &note_it.base, options, NULL, &error);
}

/* ---- The calls that take each ---- */

/* In a kit, with `kit_options` that may be NULL. */
static relive_status run_kit(const relive_options *options, const relive_kit_options *kit_options)
{
    relive_kit *kit;
    relive_status status = relive_kit_open(options, kit_options, &kit, &error);
    if (status == RELIVE_OK)
        (void)ask(relive_kit_system(kit), NULL);
    return status == RELIVE_OK ? relive_kit_close(kit, &error) : status;
}

static relive_status run_kind(const relive_kind *kind)
{
    const relive_kind *const alone[] = {kind, NULL};
    return run_kit(&(relive_options){RELIVE_OPTIONS_INIT, .kinds = alone}, NULL);
}

static relive_status open_system(const relive_options *options)
{
    relive_system *system;
    relive_status status = relive_open(options, &system, &error);
    return status == RELIVE_OK ? relive_close(system, &error) : status;
}

/* Twice, for an actor's spawns remember the props that they last had. */
static relive_status spawn_children(relive_turn *turn, void *context)
{
    (void)context;
    const relive_props *props = relive_argument(turn);
    error.status = relive_turn_spawn(turn, props, NULL, NULL);
    assert_int_equal(relive_turn_spawn(turn, props, NULL, NULL), error.status);
    snprintf(error.message, sizeof error.message, "%s", relive_turn_error(turn));
    return RELIVE_OK;
}

static relive_status spawn_from_a_turn(void *props)
{
    const relive_props parent = {RELIVE_PROPS_INIT, .receive = receive,
                                 .pre_start = spawn_children};
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .argument = props};
    assert_ok(relive_spawn(rig.system, &parent, &options, NULL, &error));
    error.status = RELIVE_UNKNOWN;
    rig_settle(&rig);
    return error.status;
}

static const relive_persist_options *persist_options;

static relive_status persist(void *options)
{
    persist_options = options;
    rig_send(&rig, relive_to_name("note/1"), &note_it.base, NULL, 1);
    rig_settle(&rig);
    relive_answer_free(relive_inbox_take(rig.inbox, 0));
    persist_options = NULL;
    return error.status;
}

/* An array of two, whose elements lie as far apart as the caller's struct is long. */
static void *doubled(const void *given)
{
    uint8_t *both = malloc(2 * given_bytes);
    assert_non_null(both);
    memcpy(both, given, given_bytes);
    memcpy(both + given_bytes, given, given_bytes);
    return both;
}

static relive_status append_turns(void *given)
{
    relive_append *both = doubled(given);
    relive_status status = relive_journal_append(journal(), both, 2, &error);
    if (status == RELIVE_OK)
        assert_int_equal(((relive_append *)(void *)((uint8_t *)both + given_bytes))->seq, 2);
    free(both);
    return status;
}

static relive_status append_events(void *given)
{
    relive_new_event *both = doubled(given);
    relive_append turn = {RELIVE_APPEND_INIT, .actor = "loose", .events = both, .event_count = 2};
    relive_status status = relive_journal_append(journal(), &turn, 1, &error);
    free(both);
    return status;
}

static relive_status read_history(const relive_filter *filter, const relive_kind *kind)
{
    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(relive_journal_read(journal(), "note/1", NULL, &cursor, &error));
    relive_status status = relive_cursor_filter(cursor, filter, &error);
    if (status == RELIVE_OK)
        status = relive_cursor_next(cursor, &event, &error);
    if (status == RELIVE_OK)
        status = relive_upcast(kind, event, take_event, NULL, &error);
    relive_cursor_close(cursor);
    return status;
}

static relive_status replay(const relive_kind *kind, const relive_replay_options *options)
{
    relive_replayed *replayed;
    relive_status status = relive_replay(journal(), kind, "note/1", options, &replayed, &error);
    relive_replayed_free(replayed);
    return status;
}

static relive_status salvage(void *result)
{
    struct scratch from, to;
    scratch_create(&from);
    scratch_create(&to);
    const relive_journal_options small = {RELIVE_JOURNAL_OPTIONS_INIT, .ring_bytes = 64 << 10};
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &note_it.base};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = "a", .events = &event, .event_count = 1};
    relive_journal *made;
    assert_ok(relive_journal_open(from.store, RELIVE_CREATE, &small, &made, &error));
    assert_ok(relive_journal_append(made, &turn, 1, &error));
    assert_ok(relive_journal_close(made, &error));
    relive_status status = relive_salvage(from.store, to.store, NULL, NULL, result, &error);
    scratch_remove(&from);
    scratch_remove(&to);
    return status;
}

/* A function that hands `given` to the library by this expression. */
#define USE(name, call)                    \
    static relive_status name(void *given) \
    {                                      \
        return call;                       \
    }
#define OPTIONS(...) (&(relive_options){RELIVE_OPTIONS_INIT, .kinds = kinds, __VA_ARGS__})
#define PROPS(...) (&(relive_props){RELIVE_PROPS_INIT, .receive = receive, __VA_ARGS__})
#define KIND(...)                                                                            \
    (&(relive_kind){RELIVE_KIND_INIT, .name = "note", .state_size = 1, .raw_events = events, \
                    .decide = decide, .apply = apply, __VA_ARGS__})
#define STAGE(...) (&(relive_stage){RELIVE_STAGE_INIT, __VA_ARGS__})
#define LIST(type) ((const type *const[]){given, NULL})

/* clang-format off */
USE(open_with, open_system(given))
USE(open_kit, run_kit(given, NULL))
USE(furnish_kit, run_kit(OPTIONS(.workers = 1), given))
USE(options_journal, run_kit(OPTIONS(.journal = given), NULL))
USE(options_guardian, run_kit(OPTIONS(.guardian = given), NULL))
USE(options_dispatcher, run_kit(OPTIONS(.dispatchers = LIST(relive_dispatcher)), NULL))
USE(options_projection, run_kit(OPTIONS(.projections = LIST(relive_projection)), NULL))
USE(options_kind, run_kind(given))
USE(kind_guardian, run_kind(KIND(.guardian = given)))
USE(kind_supervision, run_kind(KIND(.supervision = given)))
USE(kind_policy, run_kind(KIND(.mailbox_policy = given)))
USE(replay_kind, replay(given, NULL))
USE(upcast_kind, read_history(NULL, given))
USE(verify_kind, relive_verify(journal(), LIST(relive_kind), NULL, NULL, &error))
USE(trim_kind, relive_trim(journal(),
    &(relive_trim_options){RELIVE_TRIM_OPTIONS_INIT, .kinds = LIST(relive_kind)}, NULL, &error))
USE(spawn, relive_spawn(rig.system, given, NULL, NULL, &error))
USE(spawn_with, relive_spawn(rig.system, &plain, given, NULL, &error))
USE(props_supervision, relive_spawn(rig.system, PROPS(.supervision = given), NULL, NULL, &error))
USE(props_policy, relive_spawn(rig.system, PROPS(.mailbox_policy = given), NULL, NULL, &error))
USE(spawn_router, relive_spawn_router(rig.system, given, &plain, NULL, NULL, &error))
USE(router_props, relive_spawn_router(rig.system, &router, given, NULL, NULL, &error))
USE(router_options, relive_spawn_router(rig.system, &router, &plain, given, NULL, &error))
USE(router_supervision, relive_spawn_router(rig.system,
    &(relive_router){RELIVE_ROUTER_INIT, .routing = RELIVE_BROADCAST, .copies = 1,
                     .supervision = given}, &plain, NULL, NULL, &error))
USE(spawn_stage, relive_spawn_stage(rig.system, given, NULL, NULL, &error))
USE(stage_options, relive_spawn_stage(rig.system, &stage, given, NULL, &error))
USE(stage_performer, relive_spawn_stage(rig.system, STAGE(.performer = given), NULL, NULL, &error))
USE(stage_policy, relive_spawn_stage(rig.system,
    STAGE(.performer = &bulk, .mailbox_policy = given), NULL, NULL, &error))
USE(ask_with, ask(rig.system, given))
USE(tell_with, relive_tell(rig.system, relive_to_name("note/1"), &note_it.base, given, &error))
USE(start_projection, relive_start_projection(rig.system, given, &error))
USE(projection_filter, relive_start_projection(rig.system,
    &(relive_projection){RELIVE_PROJECTION_INIT, .name = "view", .handle = handle, .filter = given},
    &error))
USE(cursor_filter, read_history(given, NULL))
USE(replay_with, replay(&note, given))
USE(save_snapshot, relive_snapshot_save(journal(), "note/1", 1, &note_it.base, given, &error))
USE(drop_snapshots, relive_drop_snapshots(journal(), given, &error))
USE(trim, relive_trim(journal(), given, NULL, &error))
USE(erase, relive_erase(journal(), given, NULL, &error))
USE(compact, relive_journal_compact(journal(), given, &error))
USE(count, relive_count(rig.system, given, &error))
USE(describe, relive_journal_describe(journal(), given, &error))
/* clang-format on */

/* ---- The table ---- */

struct row {
    const char *type;
    const void *whole; /* which the call accepts */
    const char *call;
    relive_status (*use)(void *given);
};

#define SHARED(type, use, whole)                 \
    {                                            \
#type, (const type *){whole }, #use, use \
    }
#define ROW(type, use, ...)                                         \
    {                                                               \
#type, &(const type){sizeof(type), __VA_ARGS__ }, #use, use \
    }

static size_t size_of(const struct row *row)
{
    return *(const size_t *)row->whole;
}

struct trial {
    size_t bytes;   /* of the caller's struct */
    size_t size;    /* what it says of itself */
    size_t kept;    /* bytes of the whole one; the rest are zero... */
    bool sets_last; /* ...but for the last, with this */
};

/* The caller's struct after the call, to free. `error.status` is what the call gave. */
static uint8_t *run(const struct row *row, struct trial trial)
{
    rig_init(&rig, 1);
    rig.options.host = &persist_options;
    rig_open(&rig, kinds);
    assert_ok(ask(rig.system, NULL));

    uint8_t *given = calloc(1, given_bytes = trial.bytes);
    assert_non_null(given);
    memcpy(given, row->whole, trial.kept);
    memcpy(given, &trial.size, sizeof trial.size);
    given[trial.bytes - 1] |= trial.sets_last;
    relive_status status = row->use(given);
    const relive_error outcome = error;
    rig_settle(&rig);
    rig_free(&rig);
    error = outcome;
    error.status = status;
    return given;
}

static void expect(const struct row *row, struct trial trial, relive_status status,
                   const char *text)
{
    free(run(row, trial));
    if (error.status != status ||
        (text && !(strstr(error.message, row->type) && strstr(error.message, text))))
        fail_msg("%s of size %zu in %s: %s, not %s: %s", row->type, trial.size, row->call,
                 relive_status_name(error.status), relive_status_name(status), error.message);
}

static void check_unset_sizes(const struct row *row)
{
    size_t whole = size_of(row);
    const size_t sizes[] = {0, 1, whole - 1, whole + STEP / 2, SIZE_MAX - STEP + 1};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        expect(row, (struct trial){whole, sizes[i], whole, false}, RELIVE_INVALID, "_INIT");
}

static void check_setting(const struct row *row)
{
    size_t whole = size_of(row), newer = whole + ADDED_BYTES;
    expect(row, (struct trial){whole, whole, whole, false}, RELIVE_OK, NULL);
    expect(row, (struct trial){newer, newer, whole, false}, RELIVE_OK, NULL);
    expect(row, (struct trial){newer, newer, whole, true}, RELIVE_INVALID, "upgrade");
    check_unset_sizes(row);
    /* An older caller fares as one who has left the later fields zero. But an append has never
     * been without room for its results. */
    for (size_t older = STEP; older < whole; older += STEP) {
        const struct trial trial = {older, older, older, false};
        if (row->use == append_turns) {
            expect(row, trial, RELIVE_INVALID, "too small");
            continue;
        }
        free(run(row, (struct trial){whole, whole, older, false}));
        expect(row, trial, error.status, NULL);
    }
}

static void settings_of_any_version_work_or_are_refused_by_name(void **state)
{
    (void)state;
    const relive_supervision supervision = {RELIVE_SUPERVISION_INIT, .backoff_min_ms = 1};
    const relive_mailbox_policy policy = {RELIVE_MAILBOX_POLICY_INIT, .target_wait_ms = 5};
    const relive_spawn_options named = {RELIVE_SPAWN_OPTIONS_INIT, .name = "a"};
    const relive_send_options traced = {RELIVE_SEND_OPTIONS_INIT, .correlation = "a"};
    const relive_filter filter = {RELIVE_FILTER_INIT, .types = events};
    const relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &note_it.base};
    const struct row rows[] = {
        ROW(relive_options, open_with, .workers = 1),
        ROW(relive_options, open_kit, .kinds = kinds),
        ROW(relive_kit_options, furnish_kit, .seed = 2),
        ROW(relive_journal_options, options_journal, .ids_kept_ms = 5),
        ROW(relive_dispatcher, options_dispatcher, .name = "own", .threads = 2),
        SHARED(relive_kind, options_kind, &note),
        SHARED(relive_kind, replay_kind, &note),
        SHARED(relive_kind, upcast_kind, &note),
        SHARED(relive_kind, verify_kind, &note),
        SHARED(relive_kind, trim_kind, &note),
        SHARED(relive_props, spawn, &plain),
        SHARED(relive_props, spawn_from_a_turn, &plain),
        SHARED(relive_props, router_props, &plain),
        SHARED(relive_props, stage_performer, &bulk),
        SHARED(relive_spawn_options, spawn_with, &named),
        SHARED(relive_spawn_options, router_options, &named),
        SHARED(relive_spawn_options, stage_options, &named),
        SHARED(relive_supervision, options_guardian, &supervision),
        SHARED(relive_supervision, kind_guardian, &supervision),
        SHARED(relive_supervision, kind_supervision, &supervision),
        SHARED(relive_supervision, props_supervision, &supervision),
        SHARED(relive_supervision, router_supervision, &supervision),
        SHARED(relive_mailbox_policy, kind_policy, &policy),
        SHARED(relive_mailbox_policy, props_policy, &policy),
        SHARED(relive_mailbox_policy, stage_policy, &policy),
        SHARED(relive_router, spawn_router, &router),
        SHARED(relive_stage, spawn_stage, &stage),
        SHARED(relive_send_options, ask_with, &traced),
        SHARED(relive_send_options, tell_with, &traced),
        ROW(relive_persist_options, persist, .tags = events),
        SHARED(relive_projection, options_projection, &view),
        SHARED(relive_projection, start_projection, &view),
        SHARED(relive_filter, projection_filter, &filter),
        SHARED(relive_filter, cursor_filter, &filter),
        SHARED(relive_new_event, append_events, &event),
        ROW(relive_append, append_turns, .actor = "loose", .expected_seq = RELIVE_ANY_SEQ,
            .events = &event, .event_count = 1),
        ROW(relive_replay_options, replay_with, .has_seq = true, .seq = 1),
        ROW(relive_snapshot_options, save_snapshot, .keep = 1),
        ROW(relive_drop_options, drop_snapshots, .actor = "note/1"),
        ROW(relive_trim_options, trim, .actor = "note/1"),
        ROW(relive_erase_options, erase, .actors = actors),
        ROW(relive_compact_options, compact, .range_events = 100),
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        check_setting(&rows[i]);
}

static void results_of_any_version_get_the_fields_that_they_have(void **state)
{
    (void)state;
    const struct row rows[] = {
        ROW(relive_counts, count, .sent = 0),
        ROW(relive_journal_info, describe, .events = 0),
        ROW(relive_salvage_result, salvage, .events = 0),
    };
    static const uint8_t zeros[sizeof(relive_journal_info)];
    for (const struct row *row = rows; row < rows + COUNT_OF(rows); row++) {
        size_t whole = size_of(row);
        uint8_t *full = run(row, (struct trial){whole, whole, STEP, false});
        assert_memory_not_equal(full + STEP, zeros, whole - STEP);
        for (size_t size = STEP; size <= whole + ADDED_BYTES; size += STEP) {
            uint8_t *got = run(row, (struct trial){size, size, STEP, size > STEP});
            assert_ok(error.status);
            assert_memory_equal(got, &size, sizeof size);
            assert_memory_equal(got + STEP, full + STEP, (size < whole ? size : whole) - STEP);
            if (size > whole)
                assert_memory_equal(got + whole, zeros, size - whole);
            free(got);
        }
        free(full);
        check_unset_sizes(row);
    }
}

static void elements_of_one_array_have_one_size(void **state)
{
    struct rig *own = *state;
    rig_open(own, kinds);
    relive_new_event both[] = {{RELIVE_NEW_EVENT_INIT, .payload = &note_it.base},
                               {sizeof *both + STEP, .payload = &note_it.base}};
    relive_append turn = {RELIVE_APPEND_INIT, .actor = "loose", .events = both, .event_count = 2};
    assert_status(relive_journal_append(relive_system_journal(own->system), &turn, 1, &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "relive_new_event: its size is not that of the first");
}

int main(void)
{
    note_it = relive_json("note_it", "{}");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_of_any_version_work_or_are_refused_by_name),
        cmocka_unit_test(results_of_any_version_get_the_fields_that_they_have),
        RIG_TEST(elements_of_one_array_have_one_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
