/* Durable actors on a store with a disk budget. */
#include "journal/writer.h"
#include "runtime/system.h"
#include "tests/journal/budget/lodging.h"

#include <relive/relive.h>
#include <stdio.h>

#define BUDGET (4 * MEGABYTE)

enum {
    MAX_EVENT_BYTES = 8000,
    DAY_MS = 24 * 60 * 60 * 1000,
};

static struct {
    relive_kind kind;
    relive_system *system;
    relive_inbox *inbox;
    size_t event_bytes;
    uint64_t seed;
    size_t recoveries;
    relive_error refusal; /* the last one */
} hotel;

/* "stay" stores an event that does not compress, "leave" does and finishes, "wake" sets a timer,
 * and "count" only replies. */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    uint64_t noise[MAX_EVENT_BYTES / sizeof(uint64_t)];
    for (size_t i = 0; i * sizeof *noise < hotel.event_bytes; i++)
        noise[i] = random_below(&hotel.seed, UINT64_MAX);
    relive_raw night = relive_bytes("night", noise, hotel.event_bytes);
    if (relive_message_is(command, "count"))
        return relive_reply_state(turn);
    if (relive_message_is(command, "wake"))
        return relive_schedule_in(turn, "call", &night.base, DAY_MS, 0);
    relive_status status = relive_persist(turn, &night.base);
    return status == RELIVE_OK && relive_message_is(command, "leave") ? relive_finish(turn)
                                                                      : status;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(uint64_t *)state;
    return RELIVE_OK;
}

static relive_status save(relive_edit *edit, const void *state)
{
    relive_raw nights = relive_bytes("nights", state, sizeof(uint64_t));
    return relive_save_as(edit, &nights.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)edit;
    size_t size;
    memcpy(state, relive_message_data(snapshot, &size), sizeof(uint64_t));
    return RELIVE_OK;
}

static relive_status recovered(relive_turn *turn, void *context)
{
    (void)turn;
    (void)context;
    hotel.recoveries++;
    return RELIVE_OK;
}

static int set_up_hotel(void **state)
{
    static const char *const events[] = {"night", NULL};
    lodging_set_up(state);
    the_lodging->options.max_bytes = BUDGET;
    hotel.kind =
        (relive_kind){RELIVE_KIND_INIT,     .name = "guest",  .state_size = sizeof(uint64_t),
                      .raw_events = events, .decide = decide, .apply = apply,
                      .save = save,         .load = load,     .recovered = recovered};
    hotel.event_bytes = MAX_EVENT_BYTES;
    hotel.recoveries = 0;
    return 0;
}

static void open_hotel(struct lodging *lodging)
{
    static const relive_kind *const kinds[] = {&hotel.kind, NULL};
    relive_error error;
    relive_options options = {RELIVE_OPTIONS_INIT, .store = lodging->rig->scratch.store,
                              .kinds = kinds, .journal = &lodging->options};
    assert_ok(rl_system_open_on(&lodging->rig->host, NULL, &options, &hotel.system, &error));
    assert_ok(relive_inbox_open(hotel.system, &hotel.inbox, &error));
    lodging->journal = relive_system_journal(hotel.system);
}

static int tear_down_hotel(void **state)
{
    the_lodging->journal = NULL;
    relive_inbox_close(hotel.inbox);
    relive_close(hotel.system, NULL);
    return lodging_tear_down(state);
}

#define hotel_test(test) cmocka_unit_test_setup_teardown(test, set_up_hotel, tear_down_hotel)

/* Sends to all at once, and returns how many were refused for want of room. */
static size_t tell(struct lodging *lodging, size_t first, size_t count, const char *type,
                   const char *id)
{
    relive_error error;
    relive_raw command = relive_bytes(type, "", 0);
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id};
    for (size_t i = first; i < first + count; i++) {
        char name[32];
        snprintf(name, sizeof name, "guest/%zu", i);
        assert_ok(
            relive_send(hotel.inbox, relive_to_name(name), &command.base, &options, i, &error));
    }
    rl_manual_host_advance(&lodging->rig->manual, 50);
    size_t refused = 0;
    for (size_t i = 0; i < count; i++) {
        relive_answer *answer = relive_inbox_take(hotel.inbox, 0);
        assert_non_null(answer);
        if (answer->status != RELIVE_OK) {
            snprintf(hotel.refusal.message, sizeof hotel.refusal.message, "%s", answer->error);
            assert_status(answer->status, RELIVE_NOT_STORED, &hotel.refusal);
            refused++;
        }
        relive_answer_free(answer);
    }
    assert_true(bytes_on_disk(lodging->rig->scratch.store) <= lodging->options.max_bytes);
    return refused;
}

static void actors_that_finish_write_ten_times_the_budget(void **state)
{
    enum {
        AT_ONCE = 10
    };
    struct lodging *lodging = *state;
    hotel.kind.finished_kept_ms = 100;
    hotel.kind.snapshot_every = 2;
    open_hotel(lodging);
    assert_int_equal(tell(lodging, 0, 1, "stay", NULL), 0);
    size_t next = 1;
    for (; (next - 1) * 3 * hotel.event_bytes < 10 * BUDGET; next += AT_ONCE) {
        assert_int_equal(tell(lodging, next, AT_ONCE, "stay", "first"), 0);
        assert_int_equal(tell(lodging, next, AT_ONCE, "stay", NULL), 0);
        assert_int_equal(tell(lodging, next, AT_ONCE, "leave", NULL), 0);
    }
    let_reclaim(lodging);
    assert_string_equal(lodging->healths, "");
    assert_int_equal(info_of(lodging).events, 1);
    assert_int_equal(info_of(lodging).actors, next);
    assert_int_equal(info_of(lodging).snapshots, 0);
    assert_verifies(lodging);
}

static void a_full_store_answers_reads_without_reloads_and_can_be_trimmed(void **state)
{
    enum {
        GUESTS = 10
    };
    struct lodging *lodging = *state;
    relive_error error;
    hotel.kind.snapshots_kept = 1;
    open_hotel(lodging);
    while (!tell(lodging, 0, GUESTS, "stay", NULL))
        continue;
    assert_int_equal(tell(lodging, 0, GUESTS, "count", NULL), 0);
    size_t recoveries = hotel.recoveries;
    for (int i = 0; i < 20; i++) {
        assert_int_equal(tell(lodging, 0, GUESTS, i % 2 ? "stay" : "wake", NULL), GUESTS);
        assert_int_equal(tell(lodging, 0, GUESTS, "count", "an id is stored"), GUESTS);
        assert_int_equal(tell(lodging, 0, GUESTS, "count", NULL), 0);
    }
    assert_contains(hotel.refusal.message, "max_bytes is 4194304");
    assert_int_equal(hotel.recoveries, recoveries);
    assert_int_equal(rl_writer_failures(rl_journal_writer(lodging->journal)), 1);

    const relive_kind *const kinds[] = {&hotel.kind, NULL};
    relive_trim_options options = {RELIVE_TRIM_OPTIONS_INIT, .kinds = kinds};
    assert_ok(relive_trim(lodging->journal, &options, NULL, &error));
    let_reclaim(lodging);
    assert_string_equal(lodging->healths, "low full low ok");
    assert_int_equal(tell(lodging, 0, GUESTS, "stay", NULL), 0);
    assert_verifies(lodging);
}

/* Timers and snapshots are keyed by hashes, so each transaction copies pages all over the file. */
static void scattered_writes_fill_it_without_breaking_it(void **state)
{
    enum {
        AT_ONCE = 400
    };
    struct lodging *lodging = *state;
    hotel.event_bytes = 8;
    hotel.kind.snapshot_every = 1;
    open_hotel(lodging);
    for (size_t next = 0; !tell(lodging, next, AT_ONCE, "wake", NULL) &&
                          !tell(lodging, next, AT_ONCE, "stay", NULL);)
        next += AT_ONCE;
    let_reclaim(lodging);
    assert_null(strstr(lodging->healths, "failed"));
    assert_int_equal(lodging->last_report.health, RELIVE_HEALTH_FULL);
    assert_true(lodging->last_report.used_bytes > BUDGET / 3);
    assert_int_equal(rl_writer_failures(rl_journal_writer(lodging->journal)), 1);
    assert_verifies(lodging);
}

static void a_thousand_snapshots_with_trimming_leave_the_file_level(void **state)
{
    struct lodging *lodging = *state;
    lodging->options.max_bytes = RELIVE_NO_BUDGET;
    lodging->options.ring_bytes = 256 << 10;
    hotel.event_bytes = 4000;
    hotel.kind.snapshot_every = 3;
    hotel.kind.trims = true;
    open_hotel(lodging);
    uint64_t halfway = 0;
    for (int i = 0; i < 3000; i++) {
        assert_int_equal(tell(lodging, 0, 1, "stay", NULL), 0);
        halfway = i == 1500 ? info_of(lodging).bytes : halfway;
    }
    assert_true(halfway < 3 * MEGABYTE);
    assert_true(info_of(lodging).bytes < halfway + halfway / 8);
    assert_int_equal(info_of(lodging).snapshots, 2);
    assert_verifies(lodging);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        hotel_test(actors_that_finish_write_ten_times_the_budget),
        hotel_test(a_full_store_answers_reads_without_reloads_and_can_be_trimmed),
        hotel_test(scattered_writes_fill_it_without_breaking_it),
        hotel_test(a_thousand_snapshots_with_trimming_leave_the_file_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
