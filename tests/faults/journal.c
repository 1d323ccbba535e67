/* Workloads on a journal alone: writing, reading, and its upkeep. */
#include "journal/rewrite_room.h"
#include "journal/survey.h"
#include "recovery/check.h"
#include "tests/faults/tally.h"

#include <stdlib.h>

enum {
    PREPARED_EVENTS = 11
};

/* ---- Writing ---- */

static bool save_and_load(void)
{
    relive_replayed *replayed;
    DO(relive_replay(trial.journal, &tally_kind, "tally/0", NULL, &replayed, &last_error));
    relive_raw state = relive_message_raw(replayed->saved);
    relive_status status = relive_snapshot_save(trial.journal, "tally/0", replayed->seq,
                                                &state.base, NULL, &last_error);
    relive_replayed_free(replayed);
    if (!JUDGE(status, last_error.message))
        return false;
    relive_snapshot *snapshot;
    DO(relive_snapshot_load(trial.journal, "tally/0", NULL, &snapshot, &last_error));
    CHECK(snapshot && snapshot->seq == trial.acknowledged[0]);
    relive_snapshot_free(snapshot);
    return true;
}

static bool create(void)
{
    CHECK(relive_version()[0] && relive_status_name(RELIVE_OK)[0]);
    if (!tally_open_journal(RELIVE_CREATE) || !tally_append(0, 2) || !tally_append(1, 1))
        return false;
    UNTIL(save_and_load());
    DO(relive_journal_delete(trial.journal, "tally/0", 1, &last_error));
    return tally_append(0, 1);
}

static void ignore_health(void *context, const relive_health_report *report)
{
    (void)context;
    CHECK(relive_health_name(report->health)[0]);
}

/* Enough to wrap the ring and to merge runs of the index, under a budget. */
static bool wrap_ring(void)
{
    relive_journal_options options = small_journal;
    options.max_bytes = 4 << 20;
    options.health = ignore_health;
    options.check_pages = true;
    DO(relive_journal_open(STORE, RELIVE_WRITE, &options, &trial.journal, &last_error));
    for (int i = 0; i < 10; i++) {
        if (!tally_append(i % ACTORS, 4))
            return false;
        trial_pause(i % 2 ? 2000 : 0);
    }
    return true;
}

/* The files as a kill would leave them, with turns in the ring. */
static void prepare_unclean(void)
{
    tally_prepare();
    tally_open_journal(RELIVE_WRITE);
    tally_append(0, 2);
    tally_append(1, 1);
    copy_tree(STORE, COPY);
    trial_close();
    remove_tree(STORE);
    CHECK(rename(COPY, STORE) == 0);
}

static bool take_over(void)
{
    relive_head head;
    if (!tally_open_journal(RELIVE_READ))
        return false;
    DO(relive_journal_head(trial.journal, "tally/0", &head, &last_error));
    CHECK(head.seq == trial.acknowledged[0]);
    trial_close();
    return tally_open_journal(RELIVE_WRITE) && tally_append(0, 1);
}

/* ---- Reading ---- */

static size_t listed;

#define COUNTER(name, type)                                    \
    static relive_status name(void *context, const type *item) \
    {                                                          \
        (void)context, (void)item;                             \
        listed++;                                              \
        return RELIVE_OK;                                      \
    }
COUNTER(count_actor, relive_actor_info)
COUNTER(count_snapshot, relive_snapshot)
COUNTER(count_timer, relive_timer)
COUNTER(count_letter, relive_letter)
COUNTER(count_effect, relive_effect)
COUNTER(count_projection, relive_projection_info)
COUNTER(count_event, relive_event)
COUNTER(count_node, relive_node)

#define LISTS(count, call)  \
    DO((listed = 0, call)); \
    CHECK(listed == (count))

static relive_status upcast_twice(relive_upcasting *upcasting, const relive_message *event)
{
    size_t size;
    const void *data = relive_message_data(event, &size);
    relive_raw bytes = relive_bytes("old", data, size), json = relive_json("new", "[1]");
    CHECK(relive_message_encoding(event) == RELIVE_PROTOBUF);
    relive_upcast_emit(upcasting, &bytes.base);
    relive_upcast_emit(upcasting, &json.base);
    return relive_upcast_to_none(upcasting, event);
}

static relive_status upcast_badly(relive_upcasting *upcasting, const relive_message *event)
{
    (void)event;
    return relive_upcast_fail(upcasting, "too old");
}

static bool upcast(const relive_event *event)
{
    relive_upcaster upcasters[] = {
        RELIVE_UPCAST("faults.Added", upcast_twice), RELIVE_RENAME("old", "new"), {0}};
    relive_kind kind = tally_kind;
    kind.events = NULL;
    kind.raw_events = (const char *const[]){"new", NULL};
    kind.upcasters = upcasters;
    LISTS(2, relive_upcast(&kind, event, count_event, NULL, &last_error));
    upcasters[0].upcast = upcast_badly;
    CHECK(relive_upcast(&kind, event, count_event, NULL, NULL) != RELIVE_OK);
    return true;
}

static relive_status next_or_null(const relive_event **event)
{
    relive_status status = relive_cursor_next(trial.cursor, event, &last_error);
    if (status != RELIVE_END)
        return status;
    *event = NULL;
    return RELIVE_OK;
}

/* A step that fails is repeated, and must neither skip an event nor give one twice. */
static bool read_to_end(uint64_t expected)
{
    uint64_t count = 0, position = 0;
    for (const relive_event *event;; count++) {
        DO(next_or_null(&event));
        if (!event)
            break;
        CHECK(event->position > position);
        position = event->position;
        if (count == 0 && !upcast(event))
            return false;
        const Faults__Added *added = relive_message_as(event->message, &faults__added__descriptor);
        CHECK(added ? added->amount == event->seq : inject_victim() != NULL);
    }
    CHECK(count == expected);
    return true;
}

static bool read_events(void)
{
    const relive_filter filter = {RELIVE_FILTER_INIT, .kinds = (const char *[]){"tally", NULL},
                                  .correlations = (const char *[]){"request", NULL}};
    if (!tally_open_journal(RELIVE_READ))
        return false;
    DO(relive_journal_read(trial.journal, "tally/0", NULL, &trial.cursor, &last_error));
    CHECK(relive_cursor_head(trial.cursor).seq == trial.acknowledged[0]);
    if (!read_to_end(trial.acknowledged[0]))
        return false;
    relive_cursor_close(trial.cursor);
    trial.cursor = NULL;
    DO(relive_journal_feed(trial.journal, NULL, &trial.cursor, &last_error));
    DO(relive_cursor_filter(trial.cursor, &filter, &last_error));
    relive_cursor_tell_erasures(trial.cursor);
    DO(relive_cursor_wait(trial.cursor, 1, &last_error));
    if (!read_to_end(PREPARED_EVENTS))
        return false;
    CHECK(relive_cursor_bookmark(trial.cursor).position >= PREPARED_EVENTS);
    const ProtobufCMessageDescriptor *schema;
    DO(relive_journal_schema(trial.journal, "faults.Added", UINT64_MAX, &schema, &last_error));
    CHECK(schema->n_fields == 2);
    return true;
}

static bool list_all(void)
{
    if (!tally_open_journal(RELIVE_READ))
        return false;
    relive_journal *journal = trial.journal;
    LISTS(ACTORS, relive_list_actors(journal, count_actor, NULL, &last_error));
    LISTS(2, relive_list_snapshots(journal, NULL, count_snapshot, NULL, &last_error));
    LISTS(1, relive_list_timers(journal, NULL, count_timer, NULL, &last_error));
    LISTS(0, relive_list_pending(journal, count_letter, NULL, &last_error));
    LISTS(1, relive_list_parked(journal, count_letter, NULL, &last_error));
    LISTS(1, relive_list_effects(journal, count_effect, NULL, &last_error));
    LISTS(1, relive_list_projections(journal, count_projection, NULL, &last_error));
    LISTS(0, relive_list_nodes(journal, count_node, NULL, &last_error));
    CHECK(relive_shard_of("tally/1") < RELIVE_SHARD_COUNT);
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    DO(relive_journal_describe(journal, &info, &last_error));
    CHECK(info.events == PREPARED_EVENTS && info.actors == ACTORS && info.snapshots == 2);
    CHECK(relive_health_name(info.health)[0]);
    struct survey survey;
    DO(rl_survey(journal, true, &survey, &last_error));
    CHECK(survey.largest.actors[0].events == trial.acknowledged[0]);
    return true;
}

static bool verify(void)
{
    if (!tally_open_journal(RELIVE_READ))
        return false;
    CHECK(relive_kind_of(tally_kinds, "tally/0") == &tally_kind);
    DO(rl_check_recovery(trial.journal, "tally/0", &last_error));
    DO(relive_verify(trial.journal, tally_kinds, NULL, NULL, &last_error));
    return true;
}

static relive_status add_to_sum(relive_edit *edit, void *state, const relive_message *event)
{
    const Faults__Added *added = relive_message_as(event, &faults__added__descriptor);
    if (!added)
        return relive_edit_fail(edit, "the event cannot be read");
    *(uint64_t *)state += added->amount;
    return RELIVE_OK;
}

static relive_status save_sum(relive_edit *edit, const void *state)
{
    uint8_t bytes[16];
    Faults__Added sum = tally_event(*(const uint64_t *)state, "");
    relive_raw packed =
        relive_packed(&faults__added__descriptor, bytes, faults__added__pack(&sum, bytes));
    return relive_save_as(edit, &packed.base);
}

static relive_status refuse_event(relive_edit *edit, void *state, const relive_message *event)
{
    (void)state;
    return relive_edit_fail(edit, "no %s", relive_message_type(event));
}

/* A state that is a struct of the user's own. */
static bool replay_struct(void)
{
    relive_kind kind = {RELIVE_KIND_INIT,
                        .name = "tally",
                        .state_size = sizeof(uint64_t),
                        .events = tally_kind.events,
                        .apply = add_to_sum,
                        .save = save_sum,
                        .load = add_to_sum};
    relive_replayed *replayed;
    if (!tally_open_journal(RELIVE_READ))
        return false;
    DO(relive_replay(trial.journal, &kind, "tally/1", NULL, &replayed, &last_error));
    CHECK(*(const uint64_t *)replayed->state == 1 && replayed->saved);
    relive_replayed_free(replayed);
    kind.apply = refuse_event;
    CHECK(relive_replay(trial.journal, &kind, "tally/1", NULL, &replayed, NULL) != RELIVE_OK);
    return true;
}

/* ---- Upkeep ---- */

static bool compact(void)
{
    struct rewrite_room room;
    if (!tally_open_journal(RELIVE_WRITE))
        return false;
    DO(rl_journal_rewrite_room(trial.journal, &room, &last_error));
    DO(relive_journal_compact(trial.journal, NULL, &last_error));
    return tally_append(0, 1);
}

static bool rebuild(void)
{
    const relive_snapshot_bounds oldest = {0, 3, INT64_MAX};
    const relive_drop_options drop = {RELIVE_DROP_OPTIONS_INIT};
    if (!tally_open_journal(RELIVE_WRITE))
        return false;
    DO(relive_journal_rebuild(trial.journal, &last_error));
    DO(relive_snapshot_delete(trial.journal, "tally/0", &oldest, &last_error));
    DO(relive_drop_snapshots(trial.journal, &drop, &last_error));
    LISTS(0, relive_list_snapshots(trial.journal, NULL, count_snapshot, NULL, &last_error));
    return tally_append(0, 1);
}

static uint64_t archived_to;

static relive_status archive(void *context, const relive_event *event)
{
    (void)context;
    CHECK(event->seq <= archived_to + 1);
    archived_to = event->seq > archived_to ? event->seq : archived_to;
    return RELIVE_OK;
}

static bool trim(void)
{
    const relive_trim_options options = {RELIVE_TRIM_OPTIONS_INIT, .actor = "tally/0",
                                         .kinds = tally_kinds, .archive = archive};
    archived_to = 0;
    if (!tally_open_journal(RELIVE_WRITE))
        return false;
    DO(relive_trim(trial.journal, &options, NULL, &last_error));
    relive_head head;
    DO(relive_journal_head(trial.journal, "tally/0", &head, &last_error));
    CHECK(head.deleted_to >= 3 && head.deleted_to <= archived_to);
    return true;
}

static bool is_erased;

static bool erase(void)
{
    const relive_erase_options options = {RELIVE_ERASE_OPTIONS_INIT,
                                          .actors = (const char *[]){"tally/0", NULL}};
    is_erased = false;
    if (!tally_open_journal(RELIVE_WRITE))
        return false;
    DO(relive_erase(trial.journal, &options, NULL, &last_error));
    is_erased = true;
    return tally_append(1, 1);
}

static void check_erased(void)
{
    relive_head head;
    tally_open_journal(RELIVE_READ);
    MUST(relive_journal_head(trial.journal, "tally/0", &head, &last_error));
    CHECK(head.erased || !is_erased);
    CHECK(head.deleted_to == (head.erased ? head.seq : 0));
}

const struct workload journal_workloads[] = {
    {"journal", "create", .run = create},
    {"journal", "wrap_ring", .run = wrap_ring, .prepare = tally_prepare},
    {"journal", "take_over", .run = take_over, .prepare = prepare_unclean},
    {"journal", "read_events", .run = read_events, .prepare = tally_prepare},
    {"journal", "list_all", .run = list_all, .prepare = tally_prepare},
    {"journal", "verify", .run = verify, .prepare = tally_prepare},
    {"journal", "replay_struct", .run = replay_struct, .prepare = tally_prepare},
    {"upkeep", "compact", .run = compact, .prepare = tally_prepare},
    {"upkeep", "rebuild", .run = rebuild, .prepare = tally_prepare},
    {"upkeep", "trim", .run = trim, .prepare = tally_prepare},
    {"upkeep", "erase", .run = erase, .prepare = tally_prepare, .check = check_erased},
    {0},
};
