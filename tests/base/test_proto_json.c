/* The mapping between protobuf and JSON. */
#include "base/message.h"
#include "tests/base/fixture.h"
#include "tests/base/samples.h"

static relive_error error;

struct example {
    const ProtobufCMessageDescriptor *type;
    const char *given;
    const char *expected; /* part of the output, or of the error */
};

#define SCALARS (&modern__scalars__descriptor)
#define CHOICE (&modern__choice__descriptor)
#define LISTS (&modern__lists__descriptor)
#define MAPS (&modern__maps__descriptor)
#define KNOWN (&modern__known__descriptor)
#define ORDER (&classic__order__descriptor)

static void expect_outputs(const struct example *examples, size_t count)
{
    for (const struct example *one = examples; one < examples + count; one++)
        assert_contains(to_json(unpack(one->type, pack(from_json(one->type, one->given)))),
                        quotes(one->expected));
}

static void expect_refusals(const struct example *examples, size_t count)
{
    for (const struct example *one = examples; one < examples + count; one++) {
        ProtobufCMessage *message;
        assert_status(try_from_json(one->type, one->given, &message, &error), RELIVE_INVALID,
                      &error);
        assert_contains(error.message, one->expected);
    }
}

static void every_kind_of_field_comes_back_through_the_wire(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *type = &modern__everything__descriptor;
    assert_json(unpack(type, pack(from_json(type, EVERYTHING_JSON))), EVERYTHING_JSON);
    assert_json(unpack(ORDER, pack(from_json(ORDER, FULL_ORDER_JSON))), FULL_ORDER_JSON);
}

static void values_land_in_the_generated_struct(void **state)
{
    (void)state;
    const Modern__Everything *all = from_json(&modern__everything__descriptor, EVERYTHING_JSON);
    assert_true(all->scalars->i64 == INT64_MIN && all->scalars->u64 == UINT64_MAX);
    assert_true(all->scalars->narrow == 0.1f && all->scalars->colour == MODERN__COLOUR__COLD);
    assert_memory_equal(all->scalars->data.data, "\x00\xff\x10", 3);
    assert_int_equal(all->maps->by_id[0]->key, -5);
    assert_int_equal(all->known[0]->at->seconds, 1318333540);
    assert_int_equal(all->known[0]->at->nanos, 276000000);
    assert_int_equal(all->known[1]->took->nanos, -1);
    assert_string_equal(all->known[2]->mask->paths[0], "a.b_c");
}

static void defaults_are_shown_but_unset_messages_and_oneofs_are_not(void **state)
{
    (void)state;
    assert_json(
        from_json(SCALARS, "{'i32':null,'text':null}"),
        "{'i32':0,'s32':0,'sf32':0,'i64':'0','s64':'0','sf64':'0','u32':0,'f32':0,'u64':'0',"
        "'f64':'0','narrow':0,'wide':0,'is_open':false,'colour':'NONE','text':'','data':''}");
    assert_json(from_json(ORDER, "{'id':0,'part':null,'parts':null}"), DEFAULT_ORDER_JSON);
    assert_json(from_json(CHOICE, "{'text':null,'number':1}"), "{'number':1}");
}

static void other_spellings_of_a_value_are_taken(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {SCALARS, "{'i64':1e3}", "'i64':'1000'"},
        {SCALARS, "{'i32':'100.0'}", "'i32':100,"},
        {SCALARS, "{'i32':1200e-2}", "'i32':12,"},
        {SCALARS, "{'i64':9007199254740993}", "'i64':'9007199254740993'"},
        {SCALARS, "{'u64':1.8446744073709551615e19}", "'u64':'18446744073709551615'"},
        {SCALARS, "{'u32':-0.0e999999999999999999999}", "'u32':0,"},
        {SCALARS, "{'wide':'2.50','narrow':'-Infinity'}", "'narrow':'-Infinity','wide':2.5,"},
        {SCALARS, "{'isOpen':true,'colour':'CRIMSON'}", "'is_open':true,'colour':'RED'"},
        {SCALARS, "{'colour':-5,'data':'-_8'}", "'COLD','text':'','data':'+/8='"},
        {KNOWN, "{'at':'1970-01-01T00:59:59.000001+01:00'}", "'1969-12-31T23:59:59.000001Z'"},
        {KNOWN, "{'at':'0001-01-01T00:00:00Z'}", "'0001-01-01T00:00:00Z'"},
        {KNOWN, "{'took':'-1.5s'}", "'-1.500s'"},
        {KNOWN, "{'mask':''}", "{'mask':''}"},
        {KNOWN, "{'i64':null}", "{}"},
    };
    expect_outputs(examples, COUNT_OF(examples));
}

static void a_wrong_value_is_refused_with_its_path(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {SCALARS, "[]", "expected an object, not an array"},
        {SCALARS, "{'i64':1.5}", "field 'i64': 1.5 is not a whole number"},
        {SCALARS, "{'i64':9223372036854775808}", "out of range for int64"},
        {SCALARS, "{'i64':'-9223372036854775809'}", "out of range for int64"},
        {SCALARS, "{'u64':18446744073709551616}", "out of range for uint64"},
        {SCALARS, "{'u64':1e999999999999}", "out of range"},
        {SCALARS, "{'i32':2147483648}", "out of range for int32"},
        {SCALARS, "{'u32':-1}", "out of range for uint32"},
        {SCALARS, "{'i32':' 1'}", "expected an integer, not the string ' 1'"},
        {SCALARS, "{'i32':true}", "expected an integer, not true"},
        {SCALARS, "{'narrow':3.5e38}", "out of range for float"},
        {SCALARS, "{'wide':1e309}", "out of range for double"},
        {SCALARS, "{'wide':'nan'}", "expected a number"},
        {SCALARS, "{'is_open':1}", "expected true or false"},
        {SCALARS, "{'colour':'BLUE'}", "modern.Colour has no value 'BLUE'"},
        {SCALARS, "{'colour':'RED\\u0000'}", "has no value"},
        {SCALARS, "{'text':5}", "expected a string"},
        {SCALARS, "{'text':'a\\u0000b'}", "cannot hold \\u0000"},
        {SCALARS, "{'data':'!!!!'}", "expected base64"},
        {LISTS, "{'numbers':1}", "expected an array"},
        {LISTS, "{'texts':['a',null]}", "field 'texts[1]': expected a string, not null"},
        {LISTS, "{'choices':[{},{'node':{'name':1}}]}", "field 'choices[1].node.name'"},
        {MAPS, "{'by_name':[]}", "expected an object"},
        {MAPS, "{'by_id':{'x':{}}}", "field 'by_id.x': expected an integer"},
        {MAPS, "{'by_flag':{'yes':''}}", "expected true or false"},
        {KNOWN, "{'at':'2011-10-11T11:45:40'}", "expected a time"},
        {KNOWN, "{'at':'0000-12-31T23:59:59Z'}", "expected a time"},
        {KNOWN, "{'took':'1'}", "expected a duration"},
        {KNOWN, "{'took':{}}", "expected a duration"},
        {KNOWN, "{'took':'315576000001s'}", "expected a duration"},
        {KNOWN, "{'mask':'a,,b'}", "lowerCamelCase"},
        {KNOWN, "{'mask':'a_b'}", "lowerCamelCase"},
    };
    expect_refusals(examples, COUNT_OF(examples));
}

static void unknown_repeated_and_missing_fields_are_refused(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {MAPS, "{'byname':{}}",
         "field 'byname': modern.Maps has no such field; it has by_name, by_id"},
        {SCALARS, "{'i32\\u0000':1}", "no such field"},
        {SCALARS, "{'is_open':true,'isOpen':true}", "given twice"},
        {MAPS, "{'by_id':{'10':{},'1e1':{}}}", "the key is given twice"},
        {CHOICE, "{'number':1,'text':''}", "field 'text': only one member of its oneof"},
        {ORDER, "{}", "the required field 'id' is missing"},
        {ORDER, "{'id':1,'part':{'label':null}}", "field 'part.label': it is required"},
    };
    expect_refusals(examples, COUNT_OF(examples));
}

static void nesting_stops_at_the_limit_and_the_cause_outlives_the_path(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *type = &modern__node__descriptor;
    const char *deepest = nest("{'name':'','children':[", "", "]}", RELIVE_MAX_NESTING);
    assert_json(unpack(type, pack(from_json(type, deepest))), deepest);
    struct example deeper = {type, nest("{'child':", "{}", "}", RELIVE_MAX_NESTING),
                             "child.child': messages are nested more than 100"};
    expect_refusals(&deeper, 1);
}

static void values_that_json_cannot_spell_are_still_shown(void **state)
{
    (void)state;
    Modern__Known *known = from_json(KNOWN, "{'at':'2011-10-11T11:45:40Z'}");
    known->at->seconds = INT64_MAX;
    assert_json(&known->base, "{'at':{'seconds':'9223372036854775807','nanos':0}}");
    known = from_json(KNOWN, "{'took':'1s'}");
    known->took->nanos = -1;
    assert_json(&known->base, "{'took':{'seconds':'1','nanos':-1}}");
    known = from_json(KNOWN, "{'mask':'a,b'}");
    known->mask->paths[1] = "b_";
    assert_json(&known->base, "{'mask':{'paths':['a','b_']}}");
    assert_json(unpack(CHOICE, rl_slice_of("\x12\x02\xff\x1b")), "{'text':'\ufffd\\u001b'}");
    assert_contains(to_json(unpack(MAPS, rl_slice("\x12\x00", 2))), quotes("{'0':{'name':'',"));
}

static const char *show(relive_encoding encoding, const char *data,
                        const ProtobufCMessageDescriptor *type, relive_status expected)
{
    relive_message message = {
        .type = rl_slice_of("t"), .data = rl_slice_of(data), .encoding = encoding};
    assert_status(
        rl_message_to_json(&fixture.out, rl_message_lend(&message, &fixture.arena), type, &error),
        expected, &error);
    return take_output();
}

static void any_message_is_shown_as_one_json_value(void **state)
{
    (void)state;
    assert_string_equal(show(RELIVE_JSON, "[ 1.0,\n2 ]", NULL, RELIVE_OK), "[1.0,2]");
    assert_string_equal(show(RELIVE_BYTES, "foo", NULL, RELIVE_OK), "\"Zm9v\"");
    assert_string_equal(show(RELIVE_PROTOBUF, "\x08\x01", CHOICE, RELIVE_OK), "{\"number\":1}");
    assert_string_equal(show(RELIVE_PROTOBUF, "foo", NULL, RELIVE_NOT_FOUND), "\"Zm9v\"");
    assert_string_equal(show(RELIVE_PROTOBUF, "foo", CHOICE, RELIVE_INVALID), "\"Zm9v\"");
    assert_string_equal(show(RELIVE_JSON, "foo", NULL, RELIVE_INVALID), "\"Zm9v\"");
}

static void a_string_that_cannot_be_printed_whole_leaves_its_message_in_base64(void **state)
{
    (void)state;
    assert_string_equal(show(RELIVE_PROTOBUF, "\x12\x02ž", CHOICE, RELIVE_OK), "{\"text\":\"ž\"}");
    assert_string_equal(show(RELIVE_PROTOBUF, "\x12\x02z\xff", CHOICE, RELIVE_INVALID),
                        "\"EgJ6/w==\"");
    assert_contains(error.message, "Choice.text is not UTF-8, at byte 2");
    show(RELIVE_PROTOBUF, "\x12\x05\x12\x03\x0a\x01\xff", MAPS, RELIVE_INVALID);
    assert_contains(error.message, ".name is not UTF-8, at byte 1");

    relive_message cut = {
        .type = rl_slice_of("t"), .data = rl_slice("\x12\x03y\0z", 5), .encoding = RELIVE_PROTOBUF};
    assert_status(
        rl_message_to_json(&fixture.out, rl_message_lend(&cut, &fixture.arena), CHOICE, &error),
        RELIVE_INVALID, &error);
    assert_string_equal(take_output(), "\"EgN5AHo=\"");
    assert_contains(error.message, "Choice.text holds a NUL, at byte 2");
}

static const struct json *everything;

static relive_status convert_both_ways(void)
{
    ProtobufCMessage *message;
    relive_status status = rl_proto_from_json(&modern__everything__descriptor, everything,
                                              &fixture.arena, &message, NULL);
    if (status == RELIVE_OK)
        rl_proto_to_json(&fixture.out, message);
    return fixture.out.failed ? RELIVE_NO_MEMORY : status;
}

static void running_out_of_memory_is_reported_and_leaks_nothing(void **state)
{
    (void)state;
    assert_ok(rl_json_parse(rl_slice_of(quotes(EVERYTHING_JSON)), RELIVE_MAX_NESTING,
                            &fixture.arena, &everything, &error));
    fail_each_allocation(convert_both_ways);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_kind_of_field_comes_back_through_the_wire),
        FIXTURE_TEST(values_land_in_the_generated_struct),
        FIXTURE_TEST(defaults_are_shown_but_unset_messages_and_oneofs_are_not),
        FIXTURE_TEST(other_spellings_of_a_value_are_taken),
        FIXTURE_TEST(a_wrong_value_is_refused_with_its_path),
        FIXTURE_TEST(unknown_repeated_and_missing_fields_are_refused),
        FIXTURE_TEST(nesting_stops_at_the_limit_and_the_cause_outlives_the_path),
        FIXTURE_TEST(values_that_json_cannot_spell_are_still_shown),
        FIXTURE_TEST(any_message_is_shown_as_one_json_value),
        FIXTURE_TEST(a_string_that_cannot_be_printed_whole_leaves_its_message_in_base64),
        FIXTURE_TEST(running_out_of_memory_is_reported_and_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
