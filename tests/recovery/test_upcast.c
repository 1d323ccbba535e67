/* Upcasters, in replay and for a caller. */
#include "tests/recovery/ledger.h"

#include "recovery/state.h"

#include <relive/upcast.h>
#include <stdio.h>

/* The type "batch" is bytes that each stand for an amount. */
static relive_status split(relive_upcasting *upcasting, const relive_message *event)
{
    size_t count;
    const uint8_t *amounts = relive_message_data(event, &count);
    for (size_t i = 0; i < count; i++) {
        if (amounts[i] == 0)
            return relive_upcast_fail(upcasting, "amount %zu is empty", i + 1);
        Ledger__OldAdded added = LEDGER__OLD_ADDED__INIT;
        added.amount = amounts[i];
        relive_upcast_emit(upcasting, &added.base);
    }
    return RELIVE_OK;
}

static relive_status copy_amount(relive_upcasting *upcasting, const relive_message *event)
{
    const Ledger__OldAdded *old = relive_message_as(event, &ledger__old_added__descriptor);
    Ledger__Added added = LEDGER__ADDED__INIT;
    added.amount = old ? old->amount : 0;
    return relive_upcast_emit(upcasting, &added.base);
}

/* Emits an event whose type is this one's text. */
static relive_status follow_text(relive_upcasting *upcasting, const relive_message *event)
{
    const char *text = relive_message_text(event);
    relive_raw next = relive_bytes(text, text, strlen(text));
    relive_upcast_emit(upcasting, &next.base);
    return RELIVE_OK;
}

static const relive_upcaster upcasters[] = {
    RELIVE_RENAME("ledger.OldAdded", "ledger.Added"),
    RELIVE_UPCAST("batch", split),
    RELIVE_RENAME("bundle", "batch"),
    RELIVE_IGNORE("doodle"),
    RELIVE_UPCAST("pointer", follow_text),
    {0},
};
static const relive_upcaster by_function[] = {RELIVE_UPCAST("ledger.OldAdded", copy_amount), {0}};

static relive_kind kind_with(const relive_upcaster *rows)
{
    relive_kind kind = ledger_kind;
    kind.upcasters = rows;
    return kind;
}

static void put(relive_journal *journal, const char *actor, const char *type, const char *bytes,
                size_t size)
{
    relive_raw event = relive_bytes(type, bytes, size);
    append_copies(journal, actor, &event.base, 1);
}

static void put_old(relive_journal *journal, const char *bytes, size_t size)
{
    relive_raw event = relive_packed(&ledger__old_added__descriptor, bytes, size);
    append_copies(journal, ACTOR, &event.base, 1);
}

static void put_mixed_history(relive_journal *journal)
{
    put_old(journal, "\x08\x64", 2);
    put(journal, ACTOR, "bundle", "\1\2\3", 3);
    put(journal, ACTOR, "doodle", "", 0);
    add(journal, ACTOR, 1, 1000);
}

static void renames_splits_and_omissions_chain_and_numbers_stay(void **state)
{
    relive_journal *journal = ((struct fixture *)*state)->journal;
    relive_kind kind = kind_with(upcasters);
    put_mixed_history(journal);
    assert_refused(replay_of(journal, &ledger_kind, ACTOR, NULL), RELIVE_INCOMPATIBLE,
                   "event 1 of type 'ledger.OldAdded'");
    struct outcome whole = replay_of(journal, &kind, ACTOR, NULL);
    assert_status(whole.status, RELIVE_OK, &whole.error);
    assert_int_equal(whole.total, 1106);
    assert_int_equal(whole.count, 5);
    assert_int_equal(whole.seq, 4);
    const relive_replay_options past = {RELIVE_REPLAY_OPTIONS_INIT, .has_seq = true, .seq = 2};
    assert_int_equal(replay_of(journal, &kind, ACTOR, &past).total, 106);

    take_snapshot(journal, &kind, ACTOR);
    put(journal, ACTOR, "batch", "\4\5", 2);
    struct outcome later = replay_of(journal, &kind, ACTOR, NULL);
    assert_int_equal(later.snapshot_seq, 4);
    assert_int_equal(later.total, 1115);
    assert_string_equal(verify_with(journal, &kind).text, "");
    assert_contains(verify_with(journal, &ledger_kind).text, "'batch'");
}

static void an_upcaster_that_cannot_do_its_work_is_a_named_refusal(void **state)
{
    static const struct {
        const char *type, *bytes;
        size_t size;
        const char *part;
    } cases[] = {
        {"bundle", "\1\0", 2, "of type 'bundle': the upcaster of 'batch': amount 2 is empty"},
        {"pointer", "pointer", 7, "circle"},
        {"pointer", "stray", 5, "upcast to 'stray': kind 'ledger' does not list"},
        {"pointer", "", 0, "what the upcaster of 'pointer' emits"},
    };
    relive_journal *journal = ((struct fixture *)*state)->journal;
    relive_kind kind = kind_with(upcasters);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char actor[32];
        snprintf(actor, sizeof actor, "ledger/case%zu", i);
        put(journal, actor, cases[i].type, cases[i].bytes, cases[i].size);
        assert_refused(replay_of(journal, &kind, actor, NULL), RELIVE_INCOMPATIBLE, cases[i].part);
    }
    kind = kind_with(by_function);
    put_old(journal, "\x08\x01", 2);
    ProtobufCMessageDescriptor clashing = ledger__noted__descriptor;
    clashing.name = "ledger.OldAdded";
    relive_raw text = relive_packed(&clashing, "\x0a\x01x", 3);
    text.descriptor = NULL;
    append_copies(journal, ACTOR, &text.base, 1);
    assert_refused(replay_of(journal, &kind, ACTOR, NULL), RELIVE_INCOMPATIBLE, "do not decode");
}

static relive_status emit_then_reject(relive_upcasting *upcasting, const relive_message *event)
{
    assert_int_equal(copy_amount(upcasting, event), RELIVE_OK);
    return RELIVE_REJECTED;
}

static relive_status fail_then_go_on(relive_upcasting *upcasting, const relive_message *event)
{
    relive_upcast_fail(upcasting, "the first cause");
    assert_int_equal(relive_upcast_fail(upcasting, "another"), RELIVE_INCOMPATIBLE);
    assert_int_equal(copy_amount(upcasting, event), RELIVE_INCOMPATIBLE);
    return RELIVE_OK;
}

static void an_upcaster_that_fails_at_any_point_gives_no_state(void **state)
{
    static const relive_upcaster late[] = {RELIVE_UPCAST("ledger.OldAdded", emit_then_reject), {0}};
    static const relive_upcaster early[] = {RELIVE_UPCAST("ledger.OldAdded", fail_then_go_on), {0}};
    relive_journal *journal = ((struct fixture *)*state)->journal;
    put_old(journal, "\x08\x64", 2);
    relive_kind kind = kind_with(late);
    assert_refused(replay_of(journal, &kind, ACTOR, NULL), RELIVE_INCOMPATIBLE,
                   "the upcaster of 'ledger.OldAdded' returned 'rejected'");
    kind = kind_with(early);
    assert_refused(replay_of(journal, &kind, ACTOR, NULL), RELIVE_INCOMPATIBLE, "the first cause");
}

static void a_field_that_an_upcaster_does_not_know_makes_the_snapshot_partial(void **state)
{
    relive_journal *journal = ((struct fixture *)*state)->journal;
    relive_kind blind = kind_with(by_function), seeing = kind_with(upcasters);
    put_old(journal, "\x08\x64\x10\x07", 4); /* 100, with a fee of 7 */
    take_snapshot(journal, &blind, ACTOR);
    assert_recovered(replay_of(journal, &blind, ACTOR, NULL), 100, 1, 1);
    assert_recovered(replay_of(journal, &seeing, ACTOR, NULL), 93, 1, 0);
}

static void a_table_that_makes_no_sense_is_refused(void **state)
{
    (void)state;
    static const struct {
        relive_upcaster rows[4];
        const char *part;
    } cases[] = {
        {{RELIVE_RENAME("a", "a")}, "go round in a circle"},
        {{RELIVE_RENAME("a", "b"), RELIVE_RENAME("b", "a")}, "go round in a circle"},
        {{RELIVE_RENAME("c", "a"), RELIVE_RENAME("a", "b"), RELIVE_RENAME("b", "a")}, "a circle"},
        {{RELIVE_RENAME("a", "typo")}, "neither lists nor upcasts"},
        {{RELIVE_IGNORE("blob")}, "take it off the list"},
        {{RELIVE_IGNORE("ledger.Added")}, "take it off the list"},
        {{RELIVE_IGNORE("a"), RELIVE_RENAME("a", "blob")}, "another upcaster"},
        {{{.from = "a"}}, "either `to` or `upcast`"},
        {{RELIVE_IGNORE("")}, "`upcasters`"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct model model;
        relive_error error;
        relive_kind kind = kind_with(cases[i].rows);
        assert_status(rl_model_init(&model, &kind, rl_system_allocator(), &error), RELIVE_INVALID,
                      &error);
        assert_contains(error.message, cases[i].part);
    }
}

struct notes {
    char text[256];
    int room; /* events until it says no */
};

static relive_status note(void *context, const relive_event *event)
{
    struct notes *notes = context;
    const Ledger__Added *added = relive_message_as(event->message, &ledger__added__descriptor);
    size_t used = strlen(notes->text);
    snprintf(notes->text + used, sizeof notes->text - used, "%lu:%ld ", event->seq,
             added ? added->amount : -1);
    return --notes->room ? RELIVE_OK : RELIVE_OVERLOADED;
}

static relive_status upcast_feed(relive_journal *journal, const relive_kind *kind,
                                 struct notes *notes)
{
    relive_error error;
    relive_cursor *cursor;
    const relive_event *event;
    relive_status status = RELIVE_OK;
    assert_ok(relive_journal_feed(journal, NULL, &cursor, &error));
    while (status == RELIVE_OK && relive_cursor_next(cursor, &event, &error) == RELIVE_OK)
        status = relive_upcast(kind, event, note, notes, &error);
    relive_cursor_close(cursor);
    return status;
}

static void a_feed_is_upcast_an_event_at_a_time(void **state)
{
    relive_journal *journal = ((struct fixture *)*state)->journal;
    relive_kind kind = kind_with(upcasters);
    put_mixed_history(journal);
    struct notes all = {.room = 99}, stored = {.room = 99}, few = {.room = 2};
    assert_int_equal(upcast_feed(journal, &kind, &all), RELIVE_OK);
    assert_string_equal(all.text, "1:100 2:1 2:2 2:3 4:1000 ");
    assert_int_equal(upcast_feed(journal, NULL, &stored), RELIVE_OK);
    assert_string_equal(stored.text, "1:-1 2:-1 3:-1 4:1000 ");
    assert_int_equal(upcast_feed(journal, &kind, &few), RELIVE_OVERLOADED);
    assert_string_equal(few.text, "1:100 2:1 ");
}

static void running_out_of_memory_in_a_chain_never_gives_a_wrong_state(void **state)
{
    struct fixture *fixture = *state;
    relive_journal *journal = fixture->journal;
    relive_kind kind = kind_with(upcasters);
    put_mixed_history(journal);
    bool has_failed = true;
    for (long nth = 1; has_failed; nth++) {
        relive_replayed *replayed = NULL;
        atomic_store(&fixture->faulty.countdown, nth);
        relive_status status = relive_replay(journal, &kind, ACTOR, NULL, &replayed, NULL);
        has_failed = atomic_exchange(&fixture->faulty.countdown, 0) <= 0;
        if (status == RELIVE_OK)
            assert_int_equal(((const Ledger__Ledger *)replayed->state)->total, 1106);
        else
            assert_true(has_failed && status == RELIVE_NO_MEMORY);
        relive_replayed_free(replayed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(renames_splits_and_omissions_chain_and_numbers_stay),
        cmocka_unit_test(an_upcaster_that_cannot_do_its_work_is_a_named_refusal),
        cmocka_unit_test(an_upcaster_that_fails_at_any_point_gives_no_state),
        cmocka_unit_test(a_field_that_an_upcaster_does_not_know_makes_the_snapshot_partial),
        cmocka_unit_test(a_table_that_makes_no_sense_is_refused),
        cmocka_unit_test(a_feed_is_upcast_an_event_at_a_time),
        cmocka_unit_test(running_out_of_memory_in_a_chain_never_gives_a_wrong_state),
    };
    return run_on_backends(tests, COUNT_OF(tests), BACKEND_MEMORY, BACKEND_MEMORY);
}
