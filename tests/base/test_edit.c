/* The helpers that change a state. States are freed by protobuf-c, to show that it can. */
#include "base/edit.h"
#include "base/message.h"
#include "base/proto.h"
#include "tests/base/fixture.h"
#include "tests/base/samples.h"

static relive_error error;
static relive_edit edit;

static void *start(const ProtobufCMessageDescriptor *type)
{
    edit = rl_edit(fixture.allocator, &error);
    return rl_proto_create(type, fixture.allocator);
}

static void *start_from_snapshot(const ProtobufCMessageDescriptor *type, const char *json)
{
    edit = rl_edit(fixture.allocator, &error);
    ProtobufCAllocator table = rl_allocator_for_protobuf(fixture.allocator);
    ProtobufCMessage *message = NULL;
    assert_ok(rl_proto_unpack(type, pack(from_json(type, json)), &table, &message, &error));
    return message;
}

static void discard(ProtobufCMessage *message)
{
    ProtobufCAllocator table = rl_allocator_for_protobuf(fixture.allocator);
    protobuf_c_message_free_unpacked(message, &table);
}

static void values_are_copied_and_may_come_from_the_state_itself(void **state)
{
    (void)state;
    Modern__Node *node = start(&modern__node__descriptor);
    char name[] = "first";
    assert_ok(relive_set_string(&edit, &node->base, "name", name));
    name[0] = '?';
    assert_ok(relive_set_message(&edit, &node->base, "child", &node->base));
    assert_ok(relive_set_string(&edit, &node->base, "name", node->name + 2));
    assert_ok(relive_set_message(&edit, &node->base, "child", &node->child->base));
    assert_ok(relive_append_message(&edit, &node->base, "children", &node->child->base));
    assert_ok(relive_set_message(&edit, &node->base, "child", NULL));
    assert_json(&node->base, "{'name':'rst','children':[{'name':'first','children':[]}]}");
    discard(&node->base);
}

static void lists_from_a_snapshot_grow_and_shrink(void **state)
{
    (void)state;
    Modern__Lists *lists = start_from_snapshot(
        &modern__lists__descriptor, "{'numbers':[1,2,3],'texts':['a','b','c'],'blobs':['YQ==']}");
    for (int i = 0; i < 3; i++)
        assert_ok(relive_append_value(&edit, &lists->base, "numbers", &lists->numbers[i], 8));
    assert_ok(relive_remove(&edit, &lists->base, "numbers", 5));
    assert_ok(relive_append_string(&edit, &lists->base, "texts", lists->texts[0]));
    assert_ok(relive_remove(&edit, &lists->base, "texts", 1));
    assert_ok(relive_remove(&edit, &lists->base, "blobs", 0));
    assert_ok(relive_append_bytes(&edit, &lists->base, "blobs", NULL, 0));
    assert_ok(relive_append_bytes(&edit, &lists->base, "blobs", "foo", 3));
    assert_json(&lists->base, "{'numbers':['1','2','3','1','2'],'loose':[],'texts':['a','c','a'],"
                              "'blobs':['','Zm9v'],'colours':[],'choices':[]}");
    discard(&lists->base);
}

static void proto2_fields_are_marked_set_and_cleared_to_their_defaults(void **state)
{
    (void)state;
    Classic__Order *order = start(&classic__order__descriptor);
    assert_ok(relive_set_bytes(&edit, &order->base, "seal", "", 0));
    assert_ok(relive_set_string(&edit, &order->base, "note", "none"));
    assert_true(rl_slice_equal(pack(&order->base), rl_slice("\x08\x00\x12\x04none\x22\x00", 10)));
    discard(&order->base);

    order = start_from_snapshot(&classic__order__descriptor, FULL_ORDER_JSON);
    for (unsigned i = 0; i < 2 * classic__order__descriptor.n_fields; i++)
        assert_ok(relive_clear(&edit, &order->base, classic__order__descriptor.fields[i / 2].name));
    assert_json(&order->base, DEFAULT_ORDER_JSON);
    assert_int_equal(pack(&order->base).size, 2);
    discard(&order->base);
}

static void setting_a_member_of_a_oneof_releases_the_other(void **state)
{
    (void)state;
    Modern__Choice *choice =
        start_from_snapshot(&modern__choice__descriptor, "{'node':{'name':'n'},'yes':true}");
    assert_ok(relive_set_string(&edit, &choice->base, "text", choice->node->name));
    assert_ok(relive_set_bytes(&edit, &choice->base, "data", choice->text, 1));
    assert_ok(relive_clear(&edit, &choice->base, "text"));
    assert_json(&choice->base, "{'yes':true,'data':'bg=='}");
    assert_ok(relive_clear(&edit, &choice->base, "data"));
    choice->first_case = MODERN__CHOICE__FIRST_NUMBER;
    choice->number = 5;
    assert_ok(relive_set_string(&edit, &choice->base, "text", ""));
    assert_json(unpack(&modern__choice__descriptor, pack(&choice->base)), "{'text':'','yes':true}");
    discard(&choice->base);
}

static void expect_refusal(relive_status status, const char *cause)
{
    assert_status(status, RELIVE_INVALID, &error);
    assert_status(rl_edit_finish(&edit, RELIVE_OK, "apply"), RELIVE_INVALID, &error);
    assert_contains(error.message, cause);
    edit = rl_edit(fixture.allocator, &error);
}

static void a_wrong_call_changes_nothing_and_fails_the_callback(void **state)
{
    (void)state;
    ProtobufCMessage *lists = start_from_snapshot(&modern__lists__descriptor, "{'texts':['a']}");
    const char *before = to_json(lists);
    int32_t narrow = 1;
    Modern__Choice zeroed = {0};
    expect_refusal(relive_clear(&edit, lists, "txets"),
                   "relive_clear: modern.Lists has no field 'txets'");
    expect_refusal(relive_set_string(&edit, lists, "texts", "a"), "is repeated");
    expect_refusal(relive_append_string(&edit, lists, "blobs", "a"), "does not hold strings");
    expect_refusal(relive_append_string(&edit, lists, "texts", NULL), "cannot hold NULL");
    expect_refusal(relive_append_bytes(&edit, lists, "blobs", NULL, 1), "no data");
    expect_refusal(relive_append_value(&edit, lists, "numbers", &narrow, sizeof narrow),
                   "8 bytes, not 4");
    expect_refusal(relive_append_value(&edit, lists, "texts", &before, sizeof before),
                   "does not hold numbers");
    expect_refusal(relive_append_message(&edit, lists, "choices", lists), "another type");
    expect_refusal(relive_append_message(&edit, lists, "choices", &zeroed.base), "no descriptor");
    expect_refusal(relive_remove(&edit, lists, "texts", 1), "none at index 1");
    assert_status(relive_clear(NULL, lists, "texts"), RELIVE_MISUSE, NULL);
    assert_status(relive_clear(&edit, NULL, "texts"), RELIVE_MISUSE, NULL);
    assert_string_equal(to_json(lists), before);
    discard(lists);
}

static void the_first_failure_is_the_one_told(void **state)
{
    (void)state;
    edit = rl_edit(fixture.allocator, &error);
    assert_ok(rl_edit_finish(&edit, RELIVE_OK, "apply"));
    assert_status(rl_edit_finish(&edit, RELIVE_FAILED, "apply"), RELIVE_FAILED, &error);
    assert_contains(error.message, "apply returned 'failed' and gave no reason");
    assert_status(relive_edit_fail(&edit, "reason %d", 1), RELIVE_FAILED, &error);
    assert_status(relive_edit_fail(&edit, "reason %d", 2), RELIVE_FAILED, &error);
    assert_status(relive_clear(&edit, NULL, "a"), RELIVE_MISUSE, &error);
    assert_status(rl_edit_finish(&edit, RELIVE_IO, "apply"), RELIVE_FAILED, &error);
    assert_string_equal(error.message, "reason 1");
}

static void a_state_is_saved_once_and_only_while_saving(void **state)
{
    (void)state;
    relive_raw raw = relive_json("count", "12");
    edit = rl_edit(fixture.allocator, &error);
    assert_status(relive_save_as(&edit, &raw.base), RELIVE_MISUSE, &error);
    edit = rl_edit(fixture.allocator, &error);
    edit.saved = &fixture.out;
    assert_ok(relive_save_as(&edit, &raw.base));
    assert_status(relive_save_as(&edit, &raw.base), RELIVE_MISUSE, &error);
    relive_message saved;
    assert_true(rl_message_parse(&saved, rl_buffer_slice(&fixture.out)));
    assert_true(rl_slice_equal(saved.data, rl_slice_of("12")));
}

static void a_state_built_too_deep_is_not_saved_or_printed_but_is_freed(void **state)
{
    (void)state;
    Modern__Node *root = start(&modern__node__descriptor), empty = MODERN__NODE__INIT;
    const char *almost = nest("{'child':", "{}", "}", RELIVE_MAX_NESTING - 2);
    assert_ok(relive_set_message(&edit, &root->base, "child",
                                 from_json(&modern__node__descriptor, almost)));
    expect_refusal(relive_set_message(&edit, &root->base, "child", &root->base),
                   "nested more than 100");

    Modern__Node *last = root;
    for (int i = 0; i < 100000; i++, last = last->child)
        assert_ok(relive_set_message(&edit, &last->base, "child", &empty.base));
    edit.saved = &fixture.out;
    expect_refusal(relive_save_as(&edit, &root->base), "nested more than 100");
    rl_proto_to_json(&fixture.out, &root->base);
    assert_true(fixture.out.failed);
    rl_proto_free(&root->base, fixture.allocator);
}

static void an_array_moves_only_when_it_has_doubled(void **state)
{
    (void)state;
    Modern__Lists *lists =
        (void *)rl_proto_create(&modern__lists__descriptor, rl_system_allocator());
    int moves = 0;
    for (int64_t i = 0; i < 200000; i++) {
        edit = rl_edit(rl_system_allocator(), &error);
        uintptr_t before = (uintptr_t)lists->numbers;
        assert_ok(relive_append_value(&edit, &lists->base, "numbers", &i, sizeof i));
        moves += (uintptr_t)lists->numbers != before;
    }
    assert_in_range(moves, 1, 20);
    assert_int_equal(lists->numbers[123456], 123456);
    rl_proto_free(&lists->base, rl_system_allocator());
}

static const ProtobufCMessage *tree;

/* Each call that fails must leave the packed size as it was. */
static relive_status edit_a_node(void)
{
    ProtobufCMessage *node = start(&modern__node__descriptor);
    if (!node)
        return RELIVE_NO_MEMORY;
    for (int step = 0; step < 8; step++) {
        size_t before = protobuf_c_message_get_packed_size(node);
        relive_status status = step == 0   ? relive_set_string(&edit, node, "name", "n")
                               : step < 3  ? relive_set_message(&edit, node, "child", tree)
                               : step == 3 ? relive_clear(&edit, node, "name")
                                           : relive_append_message(&edit, node, "children", tree);
        assert_true(status == RELIVE_OK || protobuf_c_message_get_packed_size(node) == before);
    }
    discard(node);
    return rl_edit_finish(&edit, RELIVE_OK, "apply");
}

static void running_out_of_memory_changes_nothing_and_leaks_nothing(void **state)
{
    (void)state;
    tree = from_json(&modern__node__descriptor,
                     "{'name':'a','child':{'name':'b'},'children':[{'name':'c'},{}]}");
    fail_each_allocation(edit_a_node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(values_are_copied_and_may_come_from_the_state_itself),
        FIXTURE_TEST(lists_from_a_snapshot_grow_and_shrink),
        FIXTURE_TEST(proto2_fields_are_marked_set_and_cleared_to_their_defaults),
        FIXTURE_TEST(setting_a_member_of_a_oneof_releases_the_other),
        FIXTURE_TEST(a_wrong_call_changes_nothing_and_fails_the_callback),
        FIXTURE_TEST(the_first_failure_is_the_one_told),
        FIXTURE_TEST(a_state_is_saved_once_and_only_while_saving),
        FIXTURE_TEST(a_state_built_too_deep_is_not_saved_or_printed_but_is_freed),
        FIXTURE_TEST(an_array_moves_only_when_it_has_doubled),
        FIXTURE_TEST(running_out_of_memory_changes_nothing_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
