/* relive_erase on a running system: pending work, projections, and failures. */
#include "tests/runtime/rig.h"

#include "journal/journal.h"
#include "journal/walk.h"

#include <stdio.h>
#include <string.h>

#define SECRET "\"zebra\""

static relive_status ignore(relive_turn *turn, void *state, const relive_message *message)
{
    (void)turn, (void)state, (void)message;
    return RELIVE_OK;
}

static relive_ref child;

/* A command's type says what to do with it, and the state is the count of events. */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_raw kept = relive_json("keep", SECRET), poison = relive_json("poison", SECRET);
    if (relive_message_is(command, "poison"))
        return relive_fail(turn, 0, "cannot take %s", SECRET);
    if (relive_message_is(command, "post"))
        return relive_post(turn, "diary/2", &poison.base);
    if (relive_message_is(command, "effect"))
        return relive_request_effect(turn, &kept.base, NULL);
    if (relive_message_is(command, "timer"))
        return relive_schedule_in(turn, "soon", &kept.base, 5000, 0);
    if (relive_message_is(command, "alarm"))
        return relive_set_transient_timer(turn, "soon", &kept.base, 5000, 0);
    if (relive_message_is(command, "spawn"))
        return relive_turn_spawn(turn, &(relive_props){RELIVE_PROPS_INIT, .receive = ignore}, NULL,
                                 &child);
    if (relive_message_is(command, "stash"))
        return relive_stash(turn);
    for (int i = 0; relive_message_is(command, "flood") && i < 1000; i++)
        relive_persist(turn, &kept.base);
    bool *remembers = relive_context(turn);
    if (relive_message_is(command, "recall") && *remembers)
        relive_persist(turn, &kept.base);
    if (relive_message_is(command, "keep")) {
        *remembers = true;
        relive_persist(turn, &kept.base);
        relive_take_snapshot(turn);
    }
    return relive_message_is(command, "keep") || relive_message_is(command, "read")
               ? relive_reply_state(turn)
               : RELIVE_OK;
}

static struct rig *stalled; /* its workers pause after the next slice that applies an event */

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit, (void)event;
    ++*(unsigned char *)state;
    if (stalled)
        stalled->manual.paused = RIG_WORKERS;
    stalled = NULL;
    return RELIVE_OK;
}

static relive_status save(relive_edit *edit, const void *state)
{
    relive_raw count = relive_bytes("count", state, 1);
    return relive_save_as(edit, &count.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)edit;
    memcpy(state, relive_message_raw(snapshot).data, 1);
    return RELIVE_OK;
}

static const relive_kind diary = {RELIVE_KIND_INIT,
                                  .name = "diary",
                                  .state_size = 1,
                                  .decide = decide,
                                  .apply = apply,
                                  .save = save,
                                  .context_size = sizeof(bool),
                                  .load = load,
                                  .raw_events = (const char *const[]){"keep", NULL}};
static const relive_kind *const kinds[] = {&diary, NULL};

static void send(struct rig *rig, const char *type, const char *id)
{
    relive_raw command = relive_json(type, "{}");
    rig_send(rig, relive_to_name("diary/1"), &command.base, id, 0);
}

static void ask(struct rig *rig, const char *type, const char *id)
{
    send(rig, type, id);
    relive_answer_free(rig_take(rig, RELIVE_OK));
}

static int count_of(struct rig *rig)
{
    send(rig, "read", NULL);
    relive_answer *answer = rig_take(rig, RELIVE_OK);
    int count = *(const unsigned char *)relive_message_raw(answer->reply).data;
    relive_answer_free(answer);
    return count;
}

static relive_erased told;

static void note(void *context, const relive_erased *erased)
{
    (void)context;
    told = *erased;
}

static relive_status erase(struct rig *rig, const char *actor)
{
    const relive_erase_options options = {RELIVE_ERASE_OPTIONS_INIT,
                                          .actors = (const char *[]){actor, NULL}, .each = note};
    return relive_erase(relive_system_journal(rig->system), &options, NULL, NULL);
}

static relive_status stop_at_secret(void *context, const struct record *record, uint64_t position,
                                    relive_error *error)
{
    (void)context, (void)position, (void)error;
    return memmem(record->bytes.data, record->bytes.size, SECRET, strlen(SECRET)) ? RELIVE_END
                                                                                  : RELIVE_OK;
}

static bool has_secret(struct rig *rig)
{
    relive_journal *journal = relive_system_journal(rig->system);
    const struct walk walk = {.record = stop_at_secret};
    return rl_walk(rl_journal_backend(journal), &rig->memory.allocator, &walk, NULL) != RELIVE_OK;
}

static uint64_t snapshots(struct rig *rig)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error error;
    assert_ok(relive_journal_describe(relive_system_journal(rig->system), &info, &error));
    return info.snapshots;
}

static void turns_in_flight_are_answered_and_no_timer_or_late_snapshot_brings_it_back(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, kinds);
    ask(rig, "timer", NULL);
    send(rig, "keep", "first");
    rig->manual.paused = RIG_WRITER;
    rig_settle(rig);
    rig->manual.paused = NULL;
    assert_int_equal(erase(rig, "diary/1"), RELIVE_OK);
    assert_true(told.seq == 1 && told.deleted == 1 && told.timers == 1);
    relive_answer_free(rig_take(rig, RELIVE_OK));
    rl_manual_host_advance(&rig->manual, 10000);
    ask(rig, "keep", "first");
    assert_int_equal(count_of(rig), 0);
    rig_reopen(rig, kinds);
    assert_int_equal(snapshots(rig), 0);
    assert_false(has_secret(rig));
    ask(rig, "keep", "second");
    assert_int_equal(count_of(rig), 1);
}

static void nothing_that_it_holds_in_memory_brings_it_back(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, kinds);
    ask(rig, "keep", NULL);
    ask(rig, "alarm", NULL);
    send(rig, "stash", NULL);
    rig_expect_silence(rig);
    assert_int_equal(erase(rig, "diary/1"), RELIVE_OK);
    rl_manual_host_advance(&rig->manual, 6000);
    assert_false(has_secret(rig));
    relive_answer_free(rig_take(rig, RELIVE_NOT_STORED));
    ask(rig, "recall", NULL);
    assert_int_equal(count_of(rig), 0);
}

static void it_goes_on_once_its_children_have_stopped_and_new_ones_run(void **state)
{
    struct rig *rig = *state;
    relive_raw hello = relive_json("hello", "{}");
    rig_open(rig, kinds);
    ask(rig, "keep", NULL);
    ask(rig, "spawn", NULL);
    relive_ref first = child;
    assert_int_equal(erase(rig, "diary/1"), RELIVE_OK);
    ask(rig, "spawn", NULL);
    assert_status(relive_tell(rig->system, relive_to(first), &hello.base, NULL, NULL),
                  RELIVE_STOPPED, NULL);
    rig_send(rig, relive_to(child), &hello.base, NULL, 0);
    relive_answer_free(rig_take(rig, RELIVE_OK));
}

static void a_refused_erasure_leaves_what_it_holds_in_memory(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, kinds);
    ask(rig, "keep", NULL);
    ask(rig, "alarm", NULL);
    ask(rig, "effect", NULL);
    assert_int_equal(erase(rig, "diary/1"), RELIVE_CONFLICT);
    ask(rig, "recall", NULL);
    rl_manual_host_advance(&rig->manual, 6000);
    assert_int_equal(count_of(rig), 3);
}

static void an_actor_that_is_erased_while_it_replays_goes_on_empty(void **state)
{
    struct rig *rig = *state;
    relive_kind unsaved = diary;
    unsaved.snapshot_every = UINT32_MAX;
    const relive_kind *const slow[] = {&unsaved, NULL};
    rig_open(rig, slow);
    for (int i = 0; i < 40; i++)
        ask(rig, "flood", NULL);
    rig_reopen(rig, slow);
    send(rig, "read", NULL);
    stalled = rig;
    rig_settle(rig);
    assert_null(stalled);
    assert_int_equal(erase(rig, "diary/1"), RELIVE_OK);
    rig->manual.paused = NULL;
    relive_answer *answer = rig_take(rig, RELIVE_OK);
    assert_int_equal(*(const char *)relive_message_raw(answer->reply).data, 0);
    relive_answer_free(answer);
    rig_close(rig);
}

static void a_message_forbids_it_at_both_ends_until_it_is_parked(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, kinds);
    ask(rig, "keep", NULL);
    ask(rig, "post", NULL);
    assert_int_equal(erase(rig, "diary/1"), RELIVE_CONFLICT);
    relive_raw read = relive_json("read", "{}");
    rig_send(rig, relive_to_name("diary/2"), &read.base, "known", 0);
    relive_answer_free(rig_take(rig, RELIVE_OK));
    assert_int_equal(erase(rig, "diary/2"), RELIVE_CONFLICT);
    assert_int_equal(count_of(rig), 1);
    rl_manual_host_advance(&rig->manual, 3600000);
    assert_int_equal(erase(rig, "diary/1"), RELIVE_OK);
    assert_int_equal(told.parked, 1);
    assert_false(has_secret(rig));
}

static void an_unfinished_effect_forbids_it(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, kinds);
    ask(rig, "effect", NULL);
    assert_int_equal(erase(rig, "diary/1"), RELIVE_CONFLICT);
    assert_true(has_secret(rig));
}

static relive_status hear(void *heard, const relive_event_batch *batch, relive_error *error)
{
    (void)error;
    for (size_t i = 0; i < batch->count; i++) {
        const relive_event *event = batch->events[i];
        size_t used = strlen(heard);
        (void)snprintf((char *)heard + used, 256 - used, "%.30s %.30s %d;", event->actor,
                       relive_message_type(event->message), (int)event->seq);
    }
    return RELIVE_OK;
}

static void projections_are_told_whatever_their_types_and_also_when_they_come_late(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    static char early[256], late[256];
    const relive_filter filter = {RELIVE_FILTER_INIT, .types = (const char *[]){"keep", NULL}};
    relive_projection projection = {RELIVE_PROJECTION_INIT, .name = "early", .filter = &filter,
                                    .context = early, .handle = hear};
    rig_open(rig, kinds);
    assert_ok(relive_start_projection(rig->system, &projection, &error));
    ask(rig, "keep", NULL);
    rl_manual_host_advance(&rig->manual, 1000);
    assert_int_equal(erase(rig, "diary/1"), RELIVE_OK);
    ask(rig, "keep", NULL);
    assert_ok(relive_journal_compact(relive_system_journal(rig->system), NULL, &error));
    projection.name = "late";
    projection.context = late;
    assert_ok(relive_start_projection(rig->system, &projection, &error));
    rl_manual_host_advance(&rig->manual, 1000);
    assert_string_equal(early, "diary/1 keep 1;diary/1 relive.Erased 1;diary/1 keep 2;");
    assert_string_equal(late, "diary/1 relive.Erased 1;diary/1 keep 2;");
}

static void after_a_failed_commit_it_never_began_or_the_next_open_finishes_it(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, kinds);
    ask(rig, "keep", NULL);
    rl_manual_host_advance(&rig->manual, 1000);
    for (int is_kept = 0; is_kept < 2; is_kept++) {
        rl_memory_store_fail_commit(rig->store, is_kept ? COMMIT_UNKNOWN_KEPT : COMMIT_UNKNOWN_LOST,
                                    0);
        assert_int_equal(erase(rig, "diary/1"), RELIVE_UNKNOWN);
        rl_manual_host_advance(&rig->manual, 1000);
        assert_int_equal(count_of(rig), !is_kept);
        rig_reopen(rig, kinds);
        assert_int_equal(has_secret(rig), !is_kept);
        assert_int_equal(snapshots(rig), !is_kept);
    }
}

static void without_memory_it_fails_cleanly_and_can_be_run_again(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, kinds);
    bool was_spared = false;
    for (long countdown = 1; !was_spared; countdown++) {
        ask(rig, "keep", NULL);
        rl_manual_host_advance(&rig->manual, 1000);
        rig->memory.countdown = countdown;
        relive_status status = erase(rig, "diary/1");
        was_spared = atomic_exchange(&rig->memory.countdown, 0) > 0;
        rl_manual_host_advance(&rig->manual, 1000);
        if (status != RELIVE_OK)
            assert_int_equal(erase(rig, "diary/1"), RELIVE_OK);
        assert_false(has_secret(rig));
        assert_int_equal(count_of(rig), 0);
        /* Or the log, and with it the count of allocations, would grow for ever. */
        rig_close(rig);
        rl_memory_store_free(rig->store);
        rig->store = NULL;
        rig_open(rig, kinds);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(turns_in_flight_are_answered_and_no_timer_or_late_snapshot_brings_it_back),
        RIG_TEST(nothing_that_it_holds_in_memory_brings_it_back),
        RIG_TEST(it_goes_on_once_its_children_have_stopped_and_new_ones_run),
        RIG_TEST(a_refused_erasure_leaves_what_it_holds_in_memory),
        RIG_TEST(an_actor_that_is_erased_while_it_replays_goes_on_empty),
        RIG_TEST(a_message_forbids_it_at_both_ends_until_it_is_parked),
        RIG_TEST(an_unfinished_effect_forbids_it),
        RIG_TEST(projections_are_told_whatever_their_types_and_also_when_they_come_late),
        RIG_TEST(after_a_failed_commit_it_never_began_or_the_next_open_finishes_it),
        RIG_TEST(without_memory_it_fails_cleanly_and_can_be_run_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
