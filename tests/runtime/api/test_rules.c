/* The rules that <relive/api.h> states for every call. */
#include "tests/runtime/rig.h"

#include <stdio.h>
#include <string.h>

static relive_error error;

static void the_library_is_of_the_version_that_its_headers_say(void **state)
{
    (void)state;
    char start[32];
    snprintf(start, sizeof start, "%d.%d.", RELIVE_VERSION_MAJOR, RELIVE_VERSION_MINOR);
    assert_memory_equal(relive_version(), start, strlen(start));
}

/* The call must fail, and leave NULL in `made`, which `end` must take. */
#define ASSERT_MAKES_NONE(type, call, end)     \
    do {                                       \
        struct type *made = (void *)&error;    \
        assert_int_not_equal(call, RELIVE_OK); \
        assert_null(made);                     \
        end;                                   \
    } while (0)

static void make_nothing_of(relive_system *system, relive_journal *journal)
{
    ASSERT_MAKES_NONE(relive_inbox, relive_inbox_open(NULL, &made, &error),
                      relive_inbox_close(made));
    ASSERT_MAKES_NONE(relive_answer,
                      relive_ask(system, relive_to_name(NULL), NULL, NULL, &made, &error),
                      relive_answer_free(made));
    ASSERT_MAKES_NONE(relive_cursor, relive_journal_read(journal, "", NULL, &made, &error),
                      relive_cursor_close(made));
    const relive_bookmark foreign = {.store_id = {1}};
    ASSERT_MAKES_NONE(relive_cursor, relive_journal_feed(journal, &foreign, &made, &error),
                      relive_cursor_close(made));
    ASSERT_MAKES_NONE(relive_snapshot, relive_snapshot_load(journal, "", NULL, &made, &error),
                      relive_snapshot_free(made));
    ASSERT_MAKES_NONE(relive_replayed, relive_replay(journal, NULL, "", NULL, &made, &error),
                      relive_replayed_free(made));
}

static void a_call_that_fails_leaves_nothing_to_free(void **state)
{
    struct rig *rig = *state;
    const relive_options unset = {0};
    ASSERT_MAKES_NONE(relive_system, relive_open(&unset, &made, &error),
                      assert_ok(relive_close(made, &error)));
    ASSERT_MAKES_NONE(relive_kit, relive_kit_open(&unset, NULL, &made, &error),
                      assert_ok(relive_kit_close(made, &error)));
    ASSERT_MAKES_NONE(relive_journal, relive_journal_open(NULL, RELIVE_READ, NULL, &made, &error),
                      assert_ok(relive_journal_close(made, &error)));
    ASSERT_MAKES_NONE(relive_metrics, relive_metrics_read(NULL, &made, &error),
                      relive_metrics_free(made));
    make_nothing_of(NULL, NULL);
    rig_open(rig, (const relive_kind *const[]){NULL});
    make_nothing_of(rig->system, relive_system_journal(rig->system));
}

static void what_is_reserved_is_zero(void **state)
{
    struct rig *rig = *state;
    static const uint8_t zeros[sizeof error.reserved];
    rig_open(rig, (const relive_kind *const[]){NULL});
    relive_journal *journal = relive_system_journal(rig->system);
    relive_head head;
    memset(&head, 0xff, sizeof head);
    memset(&error, 0xff, sizeof error);
    assert_ok(relive_journal_head(journal, "a", &head, &error));
    assert_memory_equal(head.reserved, zeros, sizeof head.reserved);
    assert_status(relive_journal_head(journal, "", &head, &error), RELIVE_INVALID, &error);
    assert_memory_equal(error.reserved, zeros, sizeof error.reserved);
}

static relive_status note_data(relive_turn *turn, const void *state, const relive_message *message)
{
    (void)state, (void)message;
    *(const void **)relive_host(turn) = relive_kind_data(turn);
    return RELIVE_OK;
}

static relive_status receive(relive_turn *turn, void *state, const relive_message *message)
{
    return note_data(turn, state, message);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit, (void)state, (void)event;
    return RELIVE_OK;
}

static void a_turn_reaches_its_kinds_data_and_the_options_need_not_outlast_open(void **state)
{
    struct rig *rig = *state;
    static const char *const events[] = {"noted", NULL};
    static const relive_kind kind = {RELIVE_KIND_INIT,     .name = "note",      .state_size = 1,
                                     .raw_events = events, .decide = note_data, .apply = apply,
                                     .data = events};
    const void *seen = NULL;
    const relive_kind **kinds = calloc(2, sizeof(void *));
    assert_non_null(kinds);
    kinds[0] = &kind;
    rig->options.host = &seen;
    rig_open(rig, kinds);
    free(kinds);

    relive_raw look = relive_json("look", "{}");
    assert_ok(relive_ask(rig->system, relive_to_name("note/1"), &look.base, NULL, NULL, &error));
    assert_ptr_equal(seen, events);
    relive_ref plain;
    assert_ok(relive_spawn(rig->system, &(relive_props){RELIVE_PROPS_INIT, .receive = receive},
                           NULL, &plain, &error));
    assert_ok(relive_ask(rig->system, relive_to(plain), &look.base, NULL, NULL, &error));
    assert_null(seen);
    assert_null(relive_kind_data(NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_library_is_of_the_version_that_its_headers_say),
        RIG_TEST(a_call_that_fails_leaves_nothing_to_free),
        RIG_TEST(what_is_reserved_is_zero),
        RIG_TEST(a_turn_reaches_its_kinds_data_and_the_options_need_not_outlast_open),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
