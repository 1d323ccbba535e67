/* Stored schemas: one record for each version, found by position, and none lost with a commit. */
#include "tests/journal/fixture.h"

#include "journal/walk.h"
#include "shop.pb-c.h"

static const ProtobufCMessageDescriptor *later_order(void)
{
    static ProtobufCMessageDescriptor renamed;
    renamed = shop__later_order__descriptor;
    renamed.name = shop__order__descriptor.name;
    return &renamed;
}

static relive_append try_order(struct fixture *fixture, unsigned version, relive_error *error)
{
    char item[] = "tea";
    Shop__Order first = SHOP__ORDER__INIT;
    Shop__LaterOrder second = SHOP__LATER_ORDER__INIT;
    first.item = second.item = item;
    second.base.descriptor = later_order();
    return try_payload(fixture->journal, "a", version == 1 ? &first.base : &second.base, NULL,
                       error);
}

static uint64_t append_order(struct fixture *fixture, unsigned version)
{
    relive_error error;
    relive_append append = try_order(fixture, version, &error);
    assert_ok(append.status);
    return append.position;
}

/* Each version has as many fields as its number. */
static unsigned version_at(relive_journal *journal, uint64_t position)
{
    relive_error error;
    const ProtobufCMessageDescriptor *descriptor;
    assert_ok(relive_journal_schema(journal, "shop.Order", position, &descriptor, &error));
    return descriptor->n_fields;
}

static relive_status count_record(void *count, const struct record *record, uint64_t position,
                                  relive_error *error)
{
    (void)record;
    (void)position;
    (void)error;
    ++*(size_t *)count;
    return RELIVE_OK;
}

static size_t stored_versions(struct fixture *fixture)
{
    relive_error error;
    size_t count = 0;
    struct subject subject = {.kind = SUBJECT_SCHEMA, .name = rl_slice_of("shop.Order")};
    struct walk walk = {.subject = &subject, .record = count_record, .context = &count};
    assert_ok(rl_walk(rl_journal_backend(fixture->journal), rl_system_allocator(), &walk, &error));
    return count;
}

static void events_decode_from_the_store_alone(void **state)
{
    struct fixture *fixture = *state;
    char item[] = "tea", user[] = "ada";
    Shop__Order order = SHOP__ORDER__INIT;
    Shop__Origin origin = SHOP__ORIGIN__INIT;
    order.item = item;
    origin.user = user;
    relive_error error;
    assert_ok(try_payload(fixture->journal, "a", &order.base, NULL, &error).status);
    assert_ok(try_payload(fixture->journal, "a", &origin.base, NULL, &error).status);
    age(fixture);

    relive_cursor *cursor;
    const relive_event *event;
    assert_ok(relive_journal_feed(fixture->journal, NULL, &cursor, &error));
    for (size_t i = 0; i < 2; i++) {
        assert_ok(relive_cursor_next(cursor, &event, &error));
        const ProtobufCMessageDescriptor *stored;
        assert_ok(relive_journal_schema(fixture->journal, relive_message_type(event->message),
                                        event->position, &stored, &error));
        const char *decoded = relive_message_as(event->message, stored), *text;
        assert_non_null(decoded);
        memcpy(&text, decoded + stored->fields[0].offset, sizeof text);
        assert_string_equal(text, i ? user : item);
    }
    relive_cursor_close(cursor);
    assert_string_equal(list_actors(fixture, RELIVE_OK), "a:1-2");
    assert_string_equal(find_problems(fixture), "");
}

static void each_position_has_the_version_that_wrote_it(void **state)
{
    static const unsigned versions[] = {1, 1, 1, 2, 1, 2, 2, 1};
    struct fixture *fixture = *state;
    uint64_t positions[COUNT_OF(versions)];
    for (size_t i = 0; i < COUNT_OF(versions); i++) {
        if (i == 2 || i == 6)
            fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
        positions[i] = append_order(fixture, versions[i]);
        assert_int_equal(version_at(fixture->journal, UINT64_MAX), versions[i]);
    }
    age(fixture);
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        assert_int_equal(version_at(fixture->journal, positions[i]), versions[i]);
    assert_int_equal(stored_versions(fixture), 5);
}

static void a_reader_sees_types_and_versions_arrive(void **state)
{
    struct fixture *fixture = *state;
    relive_error error;
    const ProtobufCMessageDescriptor *descriptor;
    relive_journal *reader = test_store_open(&fixture->store, RELIVE_READ);
    uint64_t before = append_notes(fixture, "a", 1);
    assert_status(relive_journal_schema(reader, "shop.Order", UINT64_MAX, &descriptor, &error),
                  RELIVE_NOT_FOUND, &error);
    assert_contains(error.message, "'shop.Order'");
    uint64_t first = append_order(fixture, 1);
    assert_int_equal(version_at(reader, first), 1);
    assert_int_equal(version_at(reader, append_order(fixture, 2)), 2);
    assert_int_equal(version_at(reader, first), 1);
    assert_int_equal(relive_journal_schema(reader, "shop.Order", before, &descriptor, NULL),
                     RELIVE_NOT_FOUND);
    assert_ok(relive_journal_close(reader, &error));
}

static void a_schema_in_a_failed_commit_ends_up_stored_once(void **state)
{
    static const enum commit_fault faults[] = {COMMIT_REFUSED, COMMIT_UNKNOWN_KEPT,
                                               COMMIT_UNKNOWN_LOST};
    struct fixture *fixture = *state;
    for (unsigned i = 0; i < COUNT_OF(faults); i++) {
        unsigned version = 1 + i % 2;
        rl_memory_store_fail_commit(fixture->store.memory, faults[i], 1);
        assert_int_not_equal(try_order(fixture, version, NULL).status, RELIVE_OK);
        /* What the store holds is not known until it has reopened. */
        struct writer *writer = rl_journal_writer(fixture->journal);
        assert_int_equal(
            rl_writer_note_type(writer, later_order(), rl_writer_failures(writer), NULL),
            RELIVE_NOT_STORED);
        rl_manual_host_advance(&fixture->manual, 100);
        assert_int_equal(version_at(fixture->journal, append_order(fixture, version)), version);
        assert_int_equal(stored_versions(fixture), i + 1);
    }
}

static void a_damaged_version_is_not_stood_in_for_by_an_older_one(void **state)
{
    struct fixture *fixture = *state;
    uint64_t first = append_order(fixture, 1), second = append_order(fixture, 2);
    rl_memory_store_damage_record(fixture->store.memory, second - 1);
    fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
    const ProtobufCMessageDescriptor *descriptor;
    assert_int_equal(
        relive_journal_schema(fixture->journal, "shop.Order", second, &descriptor, NULL),
        RELIVE_DAMAGED);
    assert_int_equal(version_at(fixture->journal, first), 1);
    assert_int_equal(version_at(fixture->journal, append_order(fixture, 2)), 2);
}

static void a_schema_survives_running_out_of_memory_anywhere(void **state)
{
    struct fixture *fixture = *state;
    const ProtobufCMessageDescriptor *descriptor;
    bool failed_one = true;
    for (long countdown = 1; failed_one; countdown++) {
        unsigned version = 1 + (unsigned)countdown % 2;
        fixture->journal = test_store_reopen(&fixture->store, fixture->journal);
        fixture->faulty.countdown = countdown;
        (void)try_order(fixture, version, NULL);
        (void)relive_journal_schema(fixture->journal, "shop.Order", UINT64_MAX, &descriptor, NULL);
        failed_one = atomic_exchange(&fixture->faulty.countdown, 0) == 0;
        rl_manual_host_settle(&fixture->manual);
        assert_int_equal(version_at(fixture->journal, append_order(fixture, version)), version);
    }
}

int main(void)
{
    const struct CMUnitTest everywhere[] = {
        cmocka_unit_test(events_decode_from_the_store_alone),
        cmocka_unit_test(each_position_has_the_version_that_wrote_it),
    };
    const struct CMUnitTest by_hand[] = {
        test_by_hand(a_reader_sees_types_and_versions_arrive),
        test_by_hand(a_schema_in_a_failed_commit_ends_up_stored_once),
        test_by_hand(a_damaged_version_is_not_stood_in_for_by_an_older_one),
        test_by_hand(a_schema_survives_running_out_of_memory_anywhere),
    };
    return cmocka_run_group_tests(by_hand, NULL, NULL) +
           run_on_backends(everywhere, COUNT_OF(everywhere), true);
}
