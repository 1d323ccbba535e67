/* Events' metadata, and cursors that filter by it. */
#include "tests/journal/fixture.h"

#include <relive/limits.h>
#include <stdio.h>

#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
#define FILTER(...) (&(relive_filter){RELIVE_FILTER_INIT, __VA_ARGS__})

static relive_status try_event(relive_journal *journal, const char *actor, const char *type,
                               relive_new_event event, relive_error *error)
{
    relive_raw payload = relive_json(type, "{}");
    event.size = sizeof event;
    event.payload = &payload.base;
    relive_append append = {RELIVE_APPEND_INIT, actor, RELIVE_ANY_SEQ, &event, .event_count = 1};
    return relive_journal_append(journal, &append, 1, error);
}

static void put(struct fixture *fixture, const char *actor, const char *type,
                const char *const *tags)
{
    relive_error error;
    assert_ok(try_event(fixture->journal, actor, type, (relive_new_event){.tags = tags}, &error));
}

static relive_cursor *open_feed(relive_journal *journal, const relive_bookmark *after,
                                const relive_filter *filter)
{
    relive_cursor *cursor;
    relive_error error;
    assert_ok(relive_journal_feed(journal, after, &cursor, &error));
    assert_ok(relive_cursor_filter(cursor, filter, &error));
    return cursor;
}

static const char *filtered(struct fixture *fixture, const relive_filter *filter)
{
    relive_cursor *cursor = open_feed(fixture->journal, NULL, filter);
    const char *text = drain(fixture, cursor, NULL);
    relive_cursor_close(cursor);
    return text;
}

static void an_event_passes_by_any_of_a_list_and_all_of_the_lists(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    put(fixture, "a/x/", "one", LIST("red", "big"));
    put(fixture, "ab/", "one", LIST("blue"));
    put(fixture, "a", "two", LIST("red"));
    put(fixture, "b/", "two", NULL);
    relive_new_event traced = {.correlation = "red", .pairs = (relive_pair[]){{"red", "red"}, {0}}};
    assert_ok(try_event(fixture->journal, "b/", "on", traced, &error));
    age(fixture);

    assert_string_equal(filtered(fixture, NULL), "a/x/1 ab/1 a1 b/1 b/2");
    assert_string_equal(filtered(fixture, FILTER(.kinds = LIST("a"))), "a/x/1");
    assert_string_equal(filtered(fixture, FILTER(.kinds = LIST("b", "ab"))), "ab/1 b/1 b/2");
    assert_string_equal(filtered(fixture, FILTER(.types = LIST("on", "two"))), "a1 b/1 b/2");
    assert_string_equal(filtered(fixture, FILTER(.tags = LIST("red"))), "a/x/1 a1");
    assert_string_equal(filtered(fixture, FILTER(.tags = LIST("blue", "big"))), "a/x/1 ab/1");
    assert_string_equal(filtered(fixture, FILTER(.correlations = LIST("red"))), "b/2");
    assert_string_equal(filtered(fixture, FILTER(.types = LIST("two"), .tags = LIST("red"))), "a1");
    assert_string_equal(filtered(fixture, FILTER(.tags = LIST(NULL))), "");
}

static void tagged_events_from_before_and_after_reopening_come_in_rising_order(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 8; i++) {
        if (i == 4) {
            age(fixture);
            fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
        }
        put(fixture, i % 2 ? "a" : "b", "note", LIST("counted"));
        put(fixture, "c", "note", LIST("other"));
    }
    relive_cursor *cursor = open_feed(fixture->journal, NULL, FILTER(.tags = LIST("counted")));
    uint64_t count = 0, position = 0;
    for (const relive_event *event; relive_cursor_next(cursor, &event, NULL) == RELIVE_OK;
         count++) {
        assert_true(event->position > position);
        assert_int_equal(event->seq, count / 2 + 1);
        position = event->position;
    }
    assert_int_equal(count, 8);
    relive_cursor_close(cursor);
}

static void a_bookmark_moves_past_what_is_skipped_and_can_be_gone_on_from(void **state)
{
    const relive_filter *filters[] = {FILTER(.kinds = LIST("a")), FILTER(.types = LIST("rare"))};
    struct fixture *fixture = *state;
    relive_bookmark bookmarks[2];
    put(fixture, "a/", "rare", NULL);
    uint64_t end = append_notes(fixture, "b/", 3);
    /* A new epoch now lies past the last turn. */
    fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
    for (size_t i = 0; i < 2; i++) {
        relive_cursor *cursor = open_feed(fixture->journal, NULL, filters[i]);
        assert_string_equal(drain(fixture, cursor, NULL), "a/1");
        bookmarks[i] = relive_cursor_bookmark(cursor);
        assert_int_equal(bookmarks[i].position, end);
        relive_cursor_close(cursor);
        assert_string_equal(read_feed(fixture, &bookmarks[i]), "");
    }
    put(fixture, "a/", "rare", NULL);
    age(fixture);
    assert_string_equal(read_feed(fixture, &bookmarks[0]), "a/2");
}

static void each_event_of_a_long_turn_keeps_its_metadata_when_others_are_deleted(void **state)
{
    enum {
        COUNT = 300
    };
    struct fixture *fixture = *state;
    relive_raw note = relive_json("note", "{}");
    char texts[COUNT][16];
    const char *tags[COUNT][3] = {0};
    relive_pair pairs[COUNT][3] = {0};
    relive_new_event events[COUNT];
    for (int i = 0; i < COUNT; i++) {
        snprintf(texts[i], sizeof texts[i], "n%d", i + 1);
        tags[i][0] = "all";
        tags[i][1] = texts[i];
        pairs[i][0] = (relive_pair){"empty", ""};
        pairs[i][1] = (relive_pair){"n", texts[i]};
        events[i] =
            (relive_new_event){RELIVE_NEW_EVENT_INIT, &note.base,      .correlation = texts[i],
                               .cause = "why",        .tags = tags[i], .pairs = pairs[i]};
        if (i % 2)
            events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &note.base};
    }
    relive_error error;
    relive_append append = {RELIVE_APPEND_INIT, "a", 0, events, .event_count = COUNT};
    assert_ok(relive_journal_append(fixture->journal, &append, 1, &error));
    delete_to(fixture, "a", 101);
    age(fixture);

    relive_cursor *cursor = open_feed(fixture->journal, NULL, NULL);
    for (int i = 101; i < COUNT; i++) {
        const relive_event *event;
        assert_ok(relive_cursor_next(cursor, &event, &error));
        if (i % 2) {
            assert_true(!event->correlation && !event->cause && !*event->tags &&
                        !event->pairs->key);
            continue;
        }
        assert_string_equal(event->correlation, texts[i]);
        assert_string_equal(event->cause, "why");
        assert_string_equal(event->tags[1], texts[i]);
        assert_string_equal(event->pairs[0].value, "");
        assert_string_equal(event->pairs[1].key, "n");
        assert_string_equal(event->pairs[1].value, texts[i]);
        assert_true(!event->tags[2] && !event->pairs[2].key);
    }
    relive_cursor_close(cursor);
    assert_string_equal(find_problems(fixture), "");
}

static void a_history_counts_only_what_passes_against_its_limit(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 1; i <= 9; i++)
        put(fixture, "a/", "note", i % 3 ? NULL : LIST("third"));
    const relive_filter *filters[] = {FILTER(.tags = LIST("third")), FILTER(.kinds = LIST("b"))};
    for (size_t i = 0; i < 2; i++) {
        relive_cursor *cursor;
        relive_error error;
        const relive_range range = {1, UINT64_MAX, 2};
        assert_ok(relive_journal_read(fixture->journal, "a/", &range, &cursor, &error));
        assert_ok(relive_cursor_filter(cursor, filters[i], &error));
        assert_string_equal(drain(fixture, cursor, NULL), i ? "" : "a/3 a/6");
        relive_cursor_close(cursor);
    }
}

static void a_reader_filters_as_the_owner_does(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    put(fixture, "a", "note", NULL);
    put(fixture, "a", "note", LIST("red"));
    assert_ok(relive_journal_close(fixture->journal, &error));
    fixture->journal = test_store_open(&fixture->store, RELIVE_READ);
    assert_string_equal(filtered(fixture, FILTER(.tags = LIST("red"))), "a2");
}

static void a_filter_is_copied_and_holds_from_the_middle_of_a_turn(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    append_notes(fixture, "a/", 3);
    append_notes(fixture, "b/", 2);
    relive_cursor *cursor = open_feed(fixture->journal, NULL, NULL);
    const relive_event *event;
    assert_ok(relive_cursor_next(cursor, &event, &error));
    char kind[] = "b";
    assert_ok(relive_cursor_filter(cursor, FILTER(.kinds = LIST(kind)), &error));
    kind[0] = 'a';
    assert_status(relive_cursor_filter(cursor, FILTER(.kinds = LIST("a/1")), &error),
                  RELIVE_INVALID, &error);
    assert_contains(error.message, "before its slash");
    assert_status(relive_cursor_filter(cursor, FILTER(.tags = LIST("")), NULL), RELIVE_INVALID,
                  NULL);
    assert_string_equal(drain(fixture, cursor, NULL), "b/1 b/2");
    relive_cursor_close(cursor);
}

static void damage_is_told_though_the_filter_passes_nothing_near_it(void **state)
{
    struct fixture *fixture = *state;
    append_notes(fixture, "b/", 1);
    uint64_t damaged = append_notes(fixture, "b/", 1);
    append_notes(fixture, "b/", 1);
    append_notes(fixture, "a/", 1);
    rl_memory_store_damage_record(fixture->store.memory, damaged);
    relive_cursor *cursor = open_feed(fixture->journal, NULL, FILTER(.kinds = LIST("a")));
    const relive_event *event;
    assert_status(relive_cursor_next(cursor, &event, NULL), RELIVE_DAMAGED, NULL);
    assert_true(relive_cursor_bookmark(cursor).position < damaged);
    assert_string_equal(drain(fixture, cursor, NULL), "a/1");
    relive_cursor_close(cursor);
}

/* Returns how many calls it took to find the one event and the end. */
static int calls_to_drain(struct fixture *fixture, const relive_filter *filter, size_t each)
{
    relive_cursor *cursor = open_feed(fixture->journal, NULL, filter);
    int calls = 0, found = 0;
    for (relive_status status = RELIVE_OK; status != RELIVE_END; calls++) {
        size_t budget = each;
        const relive_event *event;
        status = rl_cursor_next_within(cursor, &budget, &event, NULL);
        assert_true((status == RELIVE_OK || status == RELIVE_END) && calls < 5000);
        found += event != NULL;
    }
    assert_int_equal(found, 1);
    relive_cursor_close(cursor);
    return calls;
}

static void a_bounded_call_comes_back_and_never_opens_records_of_other_kinds(void **state)
{
    struct fixture *fixture = *state;
    for (int i = 0; i < 10; i++)
        append_notes(fixture, "b/", 100);
    put(fixture, "a/", "rare", NULL);
    assert_in_range(calls_to_drain(fixture, FILTER(.types = LIST("rare")), 100), 11, 13);
    assert_in_range(calls_to_drain(fixture, FILTER(.kinds = LIST("a")), 100), 2, 3);
    assert_in_range(calls_to_drain(fixture, FILTER(.kinds = LIST("a")), 1), 12, 20);
}

static void no_event_is_lost_for_want_of_memory(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, "a", "note", LIST("red"));
    put(fixture, "a", "note", LIST("red"));
    bool has_failed = true;
    for (long nth = 1; has_failed; nth++) {
        relive_cursor *cursor = open_feed(fixture->journal, NULL, NULL);
        fixture->faulty.countdown = nth;
        while (relive_cursor_filter(cursor, FILTER(.tags = LIST("red")), NULL) == RELIVE_NO_MEMORY)
            continue;
        for (uint64_t seq = 1; seq <= 2; seq++) {
            const relive_event *event;
            relive_status status = relive_cursor_next(cursor, &event, NULL);
            if (status == RELIVE_NO_MEMORY)
                status = relive_cursor_next(cursor, &event, NULL);
            assert_status(status, RELIVE_OK, NULL);
            assert_int_equal(event->seq, seq);
            assert_string_equal(event->tags[0], "red");
        }
        has_failed = fixture->faulty.countdown <= 0;
        fixture->faulty.countdown = 0;
        relive_cursor_close(cursor);
    }
}

static void bad_metadata_is_refused_by_name(void **state)
{
    struct fixture *fixture = *state;
    static char text[RELIVE_MAX_VALUE_BYTES + 2];
    memset(text, 'x', sizeof text - 1);
    const char *many[RELIVE_MAX_TAGS + 2] = {0};
    for (size_t i = 0; i <= RELIVE_MAX_TAGS; i++)
        many[i] = "tag";
    const struct {
        relive_new_event event;
        const char *part;
    } cases[] = {
        {{.correlation = ""}, "the correlation"},
        {{.cause = text}, "the cause"},
        {{.tags = LIST("\xff")}, "a tag"},
        {{.tags = many}, "more tags"},
        {{.pairs = (relive_pair[]){{"", "v"}, {0}}}, "key"},
        {{.pairs = (relive_pair[]){{"k", NULL}, {0}}}, "is NULL"},
        {{.pairs = (relive_pair[]){{"k", text}, {0}}}, "value"},
        {{.pairs = (relive_pair[]){{"k", "1"}, {"k", "2"}, {0}}}, "two pairs"},
    };
    relive_error error;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_status(try_event(fixture->journal, "a", "note", cases[i].event, &error),
                      RELIVE_INVALID, &error);
        assert_contains(error.message, cases[i].part);
    }
    relive_new_event largest = {.cause = text + 1, .tags = many + 1};
    assert_ok(try_event(fixture->journal, "a", "note", largest, &error));
    assert_int_equal(head_of(fixture, "a").seq, 1);
}

static void stored_metadata_may_have_unknown_labels_but_no_broken_entry(void **state)
{
    (void)state;
    assert_true(rl_metadata_is_well_formed(rl_slice("\x63\1x\0\4\1k\0\5\0\0", 11)));
    assert_false(rl_metadata_is_well_formed(rl_slice("\3\1xy", 4)));
    assert_false(rl_metadata_is_well_formed(rl_slice("\3\7x\0", 4)));
    assert_false(rl_metadata_is_well_formed(rl_slice("\4\1k\0", 4)));
    assert_false(rl_metadata_is_well_formed(rl_slice("\5\1v\0", 4)));
}

int main(void)
{
    const struct CMUnitTest everywhere[] = {
        cmocka_unit_test(an_event_passes_by_any_of_a_list_and_all_of_the_lists),
        cmocka_unit_test(tagged_events_from_before_and_after_reopening_come_in_rising_order),
        cmocka_unit_test(a_bookmark_moves_past_what_is_skipped_and_can_be_gone_on_from),
        cmocka_unit_test(each_event_of_a_long_turn_keeps_its_metadata_when_others_are_deleted),
        cmocka_unit_test(a_history_counts_only_what_passes_against_its_limit),
        cmocka_unit_test(a_reader_filters_as_the_owner_does),
    };
    const struct CMUnitTest by_hand[] = {
        test_by_hand(a_filter_is_copied_and_holds_from_the_middle_of_a_turn),
        test_by_hand(damage_is_told_though_the_filter_passes_nothing_near_it),
        test_by_hand(a_bounded_call_comes_back_and_never_opens_records_of_other_kinds),
        test_by_hand(no_event_is_lost_for_want_of_memory),
        test_by_hand(bad_metadata_is_refused_by_name),
        cmocka_unit_test(stored_metadata_may_have_unknown_labels_but_no_broken_entry),
    };
    return run_on_backends(everywhere, COUNT_OF(everywhere), true) +
           cmocka_run_group_tests(by_hand, NULL, NULL);
}
