/* The writer's invariants, on one thread with a fake clock and commits that fail on request. */
#include "tests/journal/fixture.h"

#include <stdio.h>

enum {
    MOST_PROBES = 400
};

/* A submission, and what its completion saw. */
struct probe {
    struct submission submission;
    struct rig *rig;
    struct receipt receipt;
    uint64_t failures;
    uint64_t commits;
    char cause[200];
};

/* Takes the place of the back end's table, to act in the middle of a call. */
struct hooked_table {
    struct backend_table table;
    struct rig *rig;
};

struct rig {
    struct fixture *fixture;
    struct writer *writer;
    struct backend *backend;
    const struct backend_table *real;
    struct hooked_table hooked;
    void (*during_commit)(struct rig *rig);
    void (*after_look_up)(struct rig *rig);
    struct turn_request request; /* for the actor "a" */
    struct draft draft;
    struct probe probes[MOST_PROBES];
    size_t submitted;
    size_t completed;
};

static struct rig *rig_of(const struct backend *backend)
{
    return ((const struct hooked_table *)backend->table)->rig;
}

static void run_once(struct rig *rig, void (**hook)(struct rig *rig))
{
    void (*run)(struct rig *) = *hook;
    *hook = NULL;
    if (run)
        run(rig);
}

static relive_status commit_with_hook(struct backend *backend, struct commit *commit,
                                      relive_error *error)
{
    struct rig *rig = rig_of(backend);
    run_once(rig, &rig->during_commit);
    return rig->real->commit(backend, commit, error);
}

static relive_status find_with_hook(struct backend *backend, const struct subject *subject,
                                    struct record_list *list, relive_error *error)
{
    struct rig *rig = rig_of(backend);
    relive_status status = rig->real->find_last(backend, subject, list, error);
    run_once(rig, &rig->after_look_up);
    return status;
}

static relive_status load(struct rig *rig, relive_error *error)
{
    relive_head head = {0};
    relive_status status =
        rl_stream_load(rig->writer, rig->request.stream, &head, &rig->request.failures, error);
    rig->request.expected_seq = head.seq;
    return status;
}

static int set_up_rig(void **state)
{
    relive_error error;
    struct rig *rig = calloc(1, sizeof *rig);
    assert_non_null(rig);
    set_up_by_hand(state);
    rig->fixture = *state;
    *state = rig;
    rig->writer = rl_journal_writer(rig->fixture->journal);
    rig->backend = rl_journal_backend(rig->fixture->journal);
    rig->real = rig->backend->table;
    rig->hooked = (struct hooked_table){*rig->real, rig};
    rig->hooked.table.commit = commit_with_hook;
    rig->hooked.table.find_last = find_with_hook;
    rig->backend->table = &rig->hooked.table;
    rig->draft = rl_draft(rl_system_allocator());
    draft_note(&rig->draft, 100);
    rig->request.draft = &rig->draft;
    assert_ok(rl_stream_open(rig->writer, rl_slice_of("a"), &rig->request.stream, &error));
    assert_ok(load(rig, &error));
    return 0;
}

static int tear_down_rig(void **state)
{
    struct rig *rig = *state;
    void *fixture = rig->fixture;
    tear_down(&fixture);
    bool all_completed = rig->completed == rig->submitted;
    rl_draft_free(&rig->draft);
    free(rig);
    assert_true(all_completed);
    return 0;
}

#define test_on_rig(test) cmocka_unit_test_setup_teardown(test, set_up_rig, tear_down_rig)

/* Checks invariants 1 and 4 for every submission of every test. */
static void on_complete(struct submission *first, const char *cause)
{
    for (; first; first = first->next) {
        struct probe *probe = CONTAINER_OF(first, struct probe, submission);
        struct rig *rig = probe->rig;
        assert_ptr_equal(probe, &rig->probes[rig->completed++]);
        assert_true(rl_writer_settled(rig->writer) < probe->receipt.ticket);
        assert_true(probe->receipt.accepted || first->status != RELIVE_OK);
        probe->failures = rl_writer_failures(rig->writer);
        probe->commits = rl_memory_store_commits(rig->fixture->store.memory);
        snprintf(probe->cause, sizeof probe->cause, "%s", cause);
    }
}

static struct probe *submit(struct rig *rig, struct turn_request request)
{
    assert_true(rig->submitted < MOST_PROBES);
    struct probe *probe = &rig->probes[rig->submitted++];
    probe->rig = rig;
    probe->submission.complete = on_complete;
    probe->receipt = rl_writer_submit(rig->writer, &request, &probe->submission);
    return probe;
}

/* As an actor does: the next turn builds on this one, without waiting for it. */
static struct probe *turn(struct rig *rig)
{
    struct probe *probe = submit(rig, rig->request);
    rig->request.expected_seq++;
    return probe;
}

static struct probe *barrier(struct rig *rig)
{
    return submit(rig, (struct turn_request){.failures = rig->request.failures});
}

static const char *settle(struct rig *rig)
{
    char *text = rig->fixture->text;
    size_t first = rig->completed, used = 0;
    rl_manual_host_settle(&rig->fixture->manual);
    assert_int_equal(rig->completed, rig->submitted);
    text[0] = '\0';
    for (size_t i = first; i < rig->completed && i < first + 10; i++)
        used += (size_t)snprintf(text + used, 20, "%s%s", used ? " " : "",
                                 relive_status_name(rig->probes[i].submission.status));
    return text;
}

static void fail_next_commit(struct rig *rig, enum commit_fault fault, unsigned failed_reopens)
{
    rl_memory_store_fail_commit(rig->fixture->store.memory, fault, failed_reopens);
}

static void turns_that_gather_share_one_commit(void **state)
{
    struct rig *rig = *state;
    for (int i = 0; i < 100; i++)
        assert_int_equal(turn(rig)->receipt.seq, i + 1);
    assert_int_equal(rig->completed, 0);
    settle(rig);
    for (size_t i = 0; i < 100; i++) {
        assert_int_equal(rig->probes[i].submission.position, i + 1);
        assert_int_equal(rig->probes[i].commits, 1);
    }
    assert_int_equal(rl_writer_settled(rig->writer), rig->probes[99].receipt.ticket);
}

static void take_8_ms(struct rig *rig)
{
    rig->fixture->manual.now_ns += 8 * NANOSECONDS_PER_MS;
}

/* Submits turns, lets time pass, and gives how many of all submissions are still unanswered. */
static size_t unanswered_after(struct rig *rig, int turns, int64_t milliseconds)
{
    for (int i = 0; i < turns; i++)
        turn(rig);
    rig->during_commit = take_8_ms;
    rl_manual_host_settle(&rig->fixture->manual);
    if (milliseconds)
        rl_manual_host_advance(&rig->fixture->manual, milliseconds);
    return rig->submitted - rig->completed;
}

static void callers_that_return_after_a_slow_commit_share_the_next(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(unanswered_after(rig, 3, 0), 0);
    assert_int_equal(unanswered_after(rig, 1, 0), 1);
    assert_int_equal(unanswered_after(rig, 2, 1), 0);
    assert_int_equal(rig->probes[3].commits, 2);
    assert_int_equal(rig->probes[5].commits, 2);
}

static void a_wait_for_callers_is_short_and_not_soon_repeated_if_they_stay_away(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(unanswered_after(rig, 20, 0), 0);
    assert_int_equal(unanswered_after(rig, 19, 1), 19);
    assert_int_equal(unanswered_after(rig, 0, 1), 0);
    for (int turns = 18; turns > 2; turns--)
        assert_int_equal(unanswered_after(rig, turns, 0), 0);
    assert_int_equal(unanswered_after(rig, 1, 0), 1); /* closing commits it */
}

static void a_slow_disk_holds_back_no_lone_caller_no_read_and_no_turn_after_a_pause(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(unanswered_after(rig, 1, 0), 0);
    assert_int_equal(unanswered_after(rig, 1, 0), 0);
    assert_int_equal(unanswered_after(rig, 5, 0), 0);
    barrier(rig);
    assert_int_equal(unanswered_after(rig, 0, 0), 0);
    assert_int_equal(unanswered_after(rig, 0, 2), 0);
    assert_int_equal(unanswered_after(rig, 1, 0), 0);
}

static void a_batch_that_a_caller_held_back_is_left_to_the_task(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(unanswered_after(rig, 3, 0), 0);
    rig->request.commits_here = true;
    turn(rig);
    rl_writer_commit_here(rig->writer);
    assert_int_equal(unanswered_after(rig, 0, 0), 1);
    assert_int_equal(unanswered_after(rig, 0, 2), 0);
}

static void a_batch_that_has_no_room_to_grow_is_not_held_back(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(unanswered_after(rig, 3, 0), 0);
    rig->request.held_bytes = (size_t)8 << 20;
    assert_int_equal(unanswered_after(rig, 1, 0), 0);
}

static void a_barrier_waits_only_for_turns_before_it(void **state)
{
    struct rig *rig = *state;
    barrier(rig);
    assert_string_equal(settle(rig), "ok");
    struct probe *before = barrier(rig);
    turn(rig);
    struct probe *after = barrier(rig);
    assert_string_equal(settle(rig), "ok ok ok");
    assert_int_equal(before->commits, 0);
    assert_int_equal(after->commits, 1);
    assert_int_equal(after->submission.position, 0);
}

static void a_conflict_with_a_turn_in_flight_keeps_its_place(void **state)
{
    struct rig *rig = *state;
    struct turn_request late = rig->request;
    turn(rig);
    assert_int_equal(submit(rig, late)->receipt.seq, 1);
    turn(rig);
    assert_string_equal(settle(rig), "ok conflict ok");
    assert_int_equal(rl_writer_failures(rig->writer), 0);
}

static void send_more(struct rig *rig)
{
    turn(rig);
    barrier(rig);
}

static void a_failed_commit_fails_all_that_is_not_durable(void **state)
{
    static const struct {
        enum commit_fault fault;
        const char *statuses;
        uint64_t seq;
    } cases[] = {
        {COMMIT_REFUSED, "ok not_stored not_stored not_stored not_stored", 0},
        {COMMIT_UNKNOWN_LOST, "ok unknown not_stored not_stored not_stored", 0},
        {COMMIT_UNKNOWN_KEPT, "ok unknown not_stored not_stored not_stored", 1},
    };
    struct rig *rig = *state;
    relive_error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        fail_next_commit(rig, cases[i].fault, 0);
        rig->during_commit = send_more;
        barrier(rig);
        struct probe *failed = turn(rig);
        barrier(rig);
        assert_string_equal(settle(rig), cases[i].statuses);
        assert_int_equal(failed->failures, i + 1);
        assert_contains(failed->cause, "told to fail");

        rl_manual_host_advance(&rig->fixture->manual, 100);
        rig->request.expected_seq = RELIVE_ANY_SEQ;
        send_more(rig);
        assert_string_equal(settle(rig), "not_stored not_stored");
        /* The new count is not enough: the stream must be loaded under it. */
        rig->request.failures++;
        rig->request.expected_seq = RELIVE_ANY_SEQ;
        send_more(rig);
        assert_string_equal(settle(rig), "not_stored ok");
        assert_ok(load(rig, &error));
        assert_int_equal(rig->request.expected_seq, cases[i].seq);
    }
    turn(rig);
    assert_string_equal(settle(rig), "ok");
    assert_string_equal(read_feed(rig->fixture, NULL), "a1 a2");
}

static void the_store_refuses_writes_and_reopens_with_backoff(void **state)
{
    struct rig *rig = *state;
    struct fixture *fixture = rig->fixture;
    relive_error error;
    fail_next_commit(rig, COMMIT_UNKNOWN_KEPT, 3);
    assert_status(try_append(fixture->journal, "b", 0, 1, &error).status, RELIVE_UNKNOWN, &error);
    assert_contains(error.message, "'b': the turn may or may not be stored: a commit failed");
    assert_contains(fixture->log, "refuses writes until it reopens: a commit failed");
    rl_manual_host_advance(&fixture->manual, 10 + 20 + 40 - 1);
    assert_status(load(rig, &error), RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "told not to reopen");
    assert_int_equal(try_append(fixture->journal, "b", 0, 1, NULL).status, RELIVE_NOT_STORED);
    assert_int_equal(relive_journal_delete(fixture->journal, "b", 1, NULL), RELIVE_NOT_STORED);
    assert_contains(fixture->log, "will try again in 40 ms");
    assert_null(strstr(fixture->log, "has reopened"));
    rl_manual_host_advance(&fixture->manual, 1);
    assert_contains(fixture->log, "has reopened");
    assert_int_equal(try_append(fixture->journal, "b", 1, 1, NULL).seq, 2);
}

static void write_b(struct rig *rig)
{
    (void)try_append(rig->fixture->journal, "b", RELIVE_ANY_SEQ, 1, NULL);
    rl_manual_host_settle(&rig->fixture->manual);
}

static void a_load_does_not_trust_what_it_read_before_another_write(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    for (uint64_t seq = 1; seq <= 2; seq++) {
        rl_stream_close(rig->writer, rig->request.stream);
        assert_ok(rl_stream_open(rig->writer, rl_slice_of("b"), &rig->request.stream, &error));
        if (seq == 2)
            fail_next_commit(rig, COMMIT_UNKNOWN_KEPT, 0);
        rig->after_look_up = write_b;
        assert_ok(load(rig, &error));
        assert_int_equal(rig->request.expected_seq, seq);
        assert_int_equal(rig->request.failures, seq - 1);
    }
}

static void no_turn_builds_on_one_that_found_no_memory(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    turn(rig);
    draft_note(&rig->draft, 1000);
    rig->fixture->faulty.countdown = 1;
    struct probe *lost = turn(rig);
    rig->request.expected_seq = RELIVE_ANY_SEQ;
    send_more(rig);
    assert_string_equal(settle(rig), "ok not_stored not_stored not_stored");
    assert_int_equal(lost->failures, 1);
    assert_contains(lost->cause, "out of memory");
    assert_ok(load(rig, &error));
    turn(rig);
    assert_string_equal(settle(rig), "ok");
    assert_string_equal(read_feed(rig->fixture, NULL), "a1 a2 a3");
}

static relive_status refuse_every_turn(struct backend *backend, struct commit *commit,
                                       relive_error *error)
{
    (void)error;
    send_more(rig_of(backend));
    for (size_t i = 0; i < commit->turn_count; i++)
        commit->turns[i].status = RELIVE_CONFLICT;
    return RELIVE_OK;
}

static void no_turn_builds_on_one_that_the_back_end_refused(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    rig->hooked.table.commit = refuse_every_turn;
    send_more(rig);
    assert_string_equal(settle(rig), "conflict not_stored not_stored not_stored");
    assert_ok(load(rig, &error));
    assert_int_equal(rig->request.expected_seq, 0);
}

static void check_command_is_held(struct rig *rig)
{
    struct slice a = rl_slice_of("a"), id = rl_slice_of("id");
    assert_true(rl_writer_may_hold_command(rig->writer, a, id));
    assert_false(rl_writer_may_hold_command(rig->writer, a, rl_slice_of("other")));
    assert_false(rl_writer_may_hold_command(rig->writer, rl_slice_of("b"), id));
}

static void a_command_is_held_until_it_can_be_looked_up(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    struct slice a = rl_slice_of("a"), id = rl_slice_of("id");
    assert_ok(rl_draft_set_answer(&rig->draft, id, 1, RELIVE_OK, NULL, NULL, &error));
    turn(rig);
    check_command_is_held(rig);
    rig->during_commit = check_command_is_held;
    settle(rig);
    assert_false(rl_writer_may_hold_command(rig->writer, a, id));
    struct stored_answer answer;
    struct record_list list = rl_record_list(rl_system_allocator());
    assert_ok(rl_journal_find_answer(rig->fixture->journal, a, id, &list, &answer, &error));
    assert_true(answer.found && !answer.has_reply);
    rl_record_list_free(&list);
}

static void check_is_full(struct rig *rig)
{
    assert_false(rl_writer_has_room(rig->writer));
}

static void held_bytes_take_room_until_they_are_committed(void **state)
{
    struct rig *rig = *state;
    rig->request.held_bytes = (size_t)4 << 20;
    turn(rig);
    assert_true(rl_writer_has_room(rig->writer));
    turn(rig);
    check_is_full(rig);
    rig->during_commit = check_is_full;
    settle(rig);
    assert_true(rl_writer_has_room(rig->writer));
}

static void turns_allocate_nothing_once_the_batches_have_grown(void **state)
{
    struct rig *rig = *state;
    for (int round = 0; round < 4; round++) {
        rig->fixture->faulty.countdown = round < 2 ? 0 : 1;
        for (int i = 0; i < 50; i++)
            send_more(rig);
        assert_int_equal(atomic_exchange(&rig->fixture->faulty.countdown, 0), round < 2 ? 0 : 1);
        settle(rig);
    }
}

static void closing_completes_what_was_submitted(void **state)
{
    struct rig *rig = *state;
    struct fixture *fixture = rig->fixture;
    send_more(rig);
    fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
    assert_int_equal(rig->completed, 2);
    assert_string_equal(read_feed(fixture, NULL), "a1");
}

/* Turns of one event for the actor "a", which expect nothing. */
static relive_status append_many(struct fixture *fixture, relive_append *appends, size_t count)
{
    relive_raw note = relive_json("note", "{}");
    relive_new_event event = {RELIVE_NEW_EVENT_INIT, .payload = &note.base};
    for (size_t i = 0; i < count; i++)
        appends[i] =
            (relive_append){RELIVE_APPEND_INIT, "a", RELIVE_ANY_SEQ, &event, .event_count = 1};
    relive_status status = relive_journal_append(fixture->journal, appends, count, NULL);
    for (size_t i = 0; i < count; i++)
        appends[i].events = NULL;
    return status;
}

static void a_large_append_waits_for_room_and_stops_at_a_lost_turn(void **state)
{
    struct fixture *fixture = *state;
    fixture->store.options.max_uncommitted_bytes = 100;
    fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
    relive_append appends[50];
    assert_int_equal(append_many(fixture, appends, 50), RELIVE_OK);
    assert_in_range(rl_memory_store_commits(fixture->store.memory), 5, 25);
    rl_memory_store_fail_commit(fixture->store.memory, COMMIT_REFUSED, 0);
    assert_int_equal(append_many(fixture, appends, 50), RELIVE_NOT_STORED);
    for (size_t i = 0; i < 50; i++)
        assert_int_equal(appends[i].status, RELIVE_NOT_STORED);
    assert_int_equal(head_of(fixture, "a").seq, 50);
}

static void an_append_that_runs_out_of_memory_stores_what_it_says_and_no_more(void **state)
{
    struct fixture *fixture = *state;
    uint64_t seq = 0;
    bool failed_one = true;
    for (long countdown = 1; failed_one; countdown++) {
        fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
        relive_append appends[20];
        fixture->faulty.countdown = countdown;
        relive_status status = append_many(fixture, appends, 20);
        failed_one = atomic_exchange(&fixture->faulty.countdown, 0) == 0;
        assert_int_equal(status != RELIVE_OK, failed_one);
        for (size_t i = 0; i < 20 && appends[i].status == RELIVE_OK; i++)
            assert_int_equal(appends[i].seq, ++seq);
        assert_int_equal(head_of(fixture, "a").seq, seq);
    }
}

static int64_t send_one_turn(void *rig)
{
    if (rl_monotonic_ns(&((struct rig *)rig)->fixture->store.host) < 1505 * NANOSECONDS_PER_MS)
        return 1505 * NANOSECONDS_PER_MS;
    turn(rig);
    return DEADLINE_NEVER;
}

/* The fake clock starts at 1,000 ms. A turn comes at 1,505. Returns when the wait ended. */
static int64_t wait_for_a_turn(struct rig *rig, relive_journal *journal)
{
    struct fixture *fixture = rig->fixture;
    relive_error error;
    relive_cursor *cursor;
    struct task *task;
    assert_ok(rl_task_start(&fixture->store.host, "actor", send_one_turn, rig, &task, &error));
    rl_task_wake(task);
    assert_ok(relive_journal_feed(journal, NULL, &cursor, &error));
    assert_status(relive_cursor_wait(cursor, 200, &error), RELIVE_TIMEOUT, &error);
    assert_int_equal(fixture->manual.now_ns, 1200 * NANOSECONDS_PER_MS);
    assert_ok(relive_cursor_wait(cursor, 60000, &error));
    assert_string_equal(drain(fixture, cursor, &error), "a1");
    relive_cursor_close(cursor);
    rl_task_stop(task);
    return fixture->manual.now_ns / NANOSECONDS_PER_MS;
}

static void a_commit_wakes_a_feed_of_the_owner(void **state)
{
    struct rig *rig = *state;
    assert_int_equal(wait_for_a_turn(rig, rig->fixture->journal), 1505);
}

static void a_feed_of_a_reader_notices_a_commit_soon(void **state)
{
    struct rig *rig = *state;
    relive_journal *reader = test_store_open(&rig->fixture->store, RELIVE_READ);
    assert_in_range(wait_for_a_turn(rig, reader), 1505, 1515);
    assert_int_equal(relive_journal_close(reader, NULL), RELIVE_OK);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        test_on_rig(turns_that_gather_share_one_commit),
        test_on_rig(callers_that_return_after_a_slow_commit_share_the_next),
        test_on_rig(a_wait_for_callers_is_short_and_not_soon_repeated_if_they_stay_away),
        test_on_rig(a_slow_disk_holds_back_no_lone_caller_no_read_and_no_turn_after_a_pause),
        test_on_rig(a_batch_that_a_caller_held_back_is_left_to_the_task),
        test_on_rig(a_batch_that_has_no_room_to_grow_is_not_held_back),
        test_on_rig(a_barrier_waits_only_for_turns_before_it),
        test_on_rig(a_conflict_with_a_turn_in_flight_keeps_its_place),
        test_on_rig(a_failed_commit_fails_all_that_is_not_durable),
        test_on_rig(the_store_refuses_writes_and_reopens_with_backoff),
        test_on_rig(a_load_does_not_trust_what_it_read_before_another_write),
        test_on_rig(no_turn_builds_on_one_that_found_no_memory),
        test_on_rig(no_turn_builds_on_one_that_the_back_end_refused),
        test_on_rig(a_command_is_held_until_it_can_be_looked_up),
        test_on_rig(held_bytes_take_room_until_they_are_committed),
        test_on_rig(turns_allocate_nothing_once_the_batches_have_grown),
        test_on_rig(closing_completes_what_was_submitted),
        test_by_hand(a_large_append_waits_for_room_and_stops_at_a_lost_turn),
        test_by_hand(an_append_that_runs_out_of_memory_stores_what_it_says_and_no_more),
        test_on_rig(a_commit_wakes_a_feed_of_the_owner),
        test_on_rig(a_feed_of_a_reader_notices_a_commit_soon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
