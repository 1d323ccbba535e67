/* Parsing, validating, drawing and comparing flows. Their JSON is written with ' for ". */
#include "runtime/flows/spec.h"

#include "base/error.h"
#include "tests/support/support.h"

#include <stdio.h>

#define ONE(actor) "{'name':'f','actors':[{'name':'a'," actor "}]}"
#define STATS(rest) ONE("'type':'stats','params':{'field':'v'}," rest)

static const char road[] =
    "{'name':'road','owner':'me','actors':[{'name':'out','type':'log'},"
    "{'name':'slow','type':'threshold','params':{'key':'v','threshold':40,'group':{'by':'s'}}},"
    "{'name':'speed','type':'stats','params':{'field':'v'},'copies':2,'state':{'log-batch':"
    "{'update':{'sliding-window':{'size':10,'slide':2}}}}},"
    "{'name':'m','type':'fsm','params':{'key':'k','s0':'z','table':{'z':{'y':'b','x':'z'},'b':{}}}}"
    "],"
    "'links':[{'from':'slow','to':'out'}]}";

static struct flow_report report;

static bool find(void *context, const char *name, struct user_type_facts *facts)
{
    *facts = (struct user_type_facts){.type = context, .stateful = true};
    return strcmp(name, "spread") == 0;
}

static const char *name_at(void *context, size_t index)
{
    (void)context;
    return index ? NULL : "spread";
}

static relive_status check(void *context, const void *type, const char *params, relive_error *error)
{
    assert_ptr_equal(context, type);
    return strstr(params, "bad") ? rl_fail(error, RELIVE_INVALID, "no good") : RELIVE_OK;
}

static relive_status parse_with(const struct allocator *allocator, const char *flow,
                                struct flow_spec **spec)
{
    static const struct type_finder types = {find, name_at, check, &report, false};
    char text[4096];
    snprintf(text, sizeof text, "%s", flow);
    for (char *at = strchr(text, '\''); at; at = strchr(at, '\''))
        *at = '"';
    rl_flow_report_free(&report);
    report = rl_flow_report(allocator);
    return rl_flow_spec_parse(rl_slice_of(text), &types, allocator, spec, &report);
}

static const char *text_of(struct buffer *buffer)
{
    rl_buffer_append_u8(buffer, 0);
    buffer->size--;
    return (const char *)buffer->data;
}

static struct flow_spec *parse(const char *flow)
{
    struct flow_spec *spec;
    if (parse_with(rl_system_allocator(), flow, &spec) != RELIVE_OK)
        fail_msg("%s", text_of(&report.errors));
    assert_non_null(spec);
    return spec;
}

static const char *errors_of(const char *flow, size_t count)
{
    struct flow_spec *spec;
    assert_status(parse_with(rl_system_allocator(), flow, &spec), RELIVE_INVALID, NULL);
    if (report.error_count != count)
        fail_msg("not %zu errors: %s", count, text_of(&report.errors));
    return text_of(&report.errors);
}

static void a_flow_is_parsed_into_the_order_of_its_links(void **state)
{
    (void)state;
    struct flow_spec *spec = parse(road);
    const struct flow_node *nodes = spec->nodes;
    assert_int_equal(report.warning_count, 0);
    assert_string_equal(nodes[0].name, "slow");
    assert_string_equal(nodes[0].group_by, "s");
    assert_string_equal(nodes[0].params_json, "{\"key\":\"v\",\"threshold\":40}");
    assert_true(nodes[0].threshold.op == COMPARE_AT_LEAST && !nodes[0].enabled[CALC_LOCAL]);
    assert_true(nodes[0].target_count == 1 && nodes[0].targets[0] == 1);
    assert_true(nodes[1].place == 0 && nodes[1].source_count == 1 && !nodes[1].file);
    assert_true(nodes[2].enabled[CALC_LOCAL] && nodes[2].batch == LOG_BATCH);
    assert_true(nodes[2].update.size == 10 && nodes[2].update.slide == 2);
    const struct fsm_state *start = &nodes[3].fsm.states[nodes[3].fsm.start];
    assert_string_equal(start->name, "z");
    assert_string_equal(start->moves[1].input, "y");
    assert_string_equal(nodes[3].fsm.states[start->moves[1].next].name, "b");
    rl_flow_spec_free(spec);
}

static void all_errors_are_listed_with_their_paths(void **state)
{
    (void)state;
    const char *errors = errors_of(
        "{'name':'a/b','actors':[{'name':'first','type':'treshold'},"
        "{'name':'b','type':'stats','params':{'feild':'v'}},{'name':'b','type':'spred'},"
        "{'name':'c','type':'threshold','params':{'key':'v','threshold':'high','op':'like'}}],"
        "'links':[{'from':'frist','to':'b'},{'from':'c','to':'first'},{'from':'first','to':'c'}]}",
        10);
    assert_contains(errors, "name: 'a/b' must not hold");
    assert_contains(errors, "actors[0].type: unknown type 'treshold'; did you mean 'threshold'?");
    assert_contains(errors, "actors[1].params.feild: unknown key 'feild'; did you mean 'field'?");
    assert_contains(errors, "actors[1].params.field: is missing");
    assert_contains(errors, "actors[2].type: unknown type 'spred'; did you mean 'spread'?");
    assert_contains(errors, "actors[2].name: duplicate name 'b'");
    assert_contains(errors, "actors[3].params.threshold: must be a number");
    assert_contains(errors, "actors[3].params.op: unknown value 'like'; use '<', '<='");
    assert_contains(errors, "links[0].from: unknown actor 'frist'; did you mean 'first'?");
    assert_contains(errors, "links[1]: closes a cycle: first -> c -> first");
}

static void each_mistake_is_one_error(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"{'name' 1}", "line 1, column 9"},
        {"{\n\n  ?", "line 3, column 3"},
        {"[]", "a flow must be an object"},
        {"{'name':'f','actors':[]}", "actors: must hold at least one"},
        {"{'name':'f','actors':[1]}", "actors[0]: must be an object"},
        {ONE("'type':'log','type':'log'"), "actors[0].type: is given twice"},
        {ONE("'type':'log','\\u001b':1"), "unknown key '\\x1b'"},
        {ONE("'type':'spread','params':{'bad':1}"), "actors[0].params: no good"},
        {ONE("'type':'spread','state':{'log-batch':true}"), "has no batch function"},
        {ONE("'type':'log','state':{'log-batch':true}"), "has no state"},
        {ONE("'type':'window','params':{'method':'count','number':2.5}"),
         "number: must be a whole"},
        {ONE("'type':'fsm','params':{'key':'k','s0':'q','table':{}}"), "s0: unknown state 'q'"},
        {ONE("'type':'filter','params':{'filters':[{'type':'startswith','function':'include',"
             "'param':''}]}"),
         "filters[0].field: is missing"},
        {STATS("'copies':0"), "copies: must be a whole number from 1"},
        {STATS("'state':{'calc-local':false}"), "all state functions are off"},
        {STATS("'state':{'calc-local':{'update':{'event-count':1}}}"), "takes no update"},
        {STATS("'state':{'log-batch':{'update':{'duration':{}}}}"), "must be longer than 0"},
        {STATS("'state':{'log-batch':{'update':{'event-count':1,'duration':{'hours':1}}}}"),
         "log-batch.update: must hold exactly one"},
        {STATS("'state':{'log-batch':true,'spark-batch':{'update':{'event-count':1}}}"),
         "spark-batch.update: differs from that of log-batch"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        assert_contains(errors_of(cases[i][0], 1), cases[i][1]);
}

static void updates_that_mean_the_same_agree(void **state)
{
    (void)state;
    struct flow_spec *spec = parse(
        STATS("'state':{'calc-local':false,'collect-local':{'update':{'duration':{'minutes':1,"
              "'seconds':0.5}}},'log-batch':{'update':{'sliding-window':{'size':60.5,'slide':0,"
              "'units':'seconds'}}},'spark-batch':{'enabled':false,'update':{'event-count':3}}}"));
    const struct flow_node *node = spec->nodes;
    assert_true(node->batch == LOG_BATCH && !node->enabled[CALC_LOCAL]);
    assert_true(node->update.unit == SPAN_MS && node->update.slide == 60500);
    rl_flow_spec_free(spec);
}

static void copies_with_only_local_state_are_warned_of(void **state)
{
    (void)state;
    rl_flow_spec_free(parse(STATS("'copies':3,'state':{'collect-local':true}")));
    assert_contains(text_of(&report.warnings), "actors[0].copies: ");
    assert_contains(text_of(&report.warnings), "drift");
}

static void a_graph_escapes_its_texts(void **state)
{
    (void)state;
    struct flow_spec *spec = parse("{'name':'f','actors':[{'name':'a\\'&\\\\','type':'log'},"
                                   "{'name':'b','type':'spread','group':'x\\ny'}],"
                                   "'links':[{'from':'b','to':'a\\'&\\\\'}]}");
    struct buffer dot = rl_buffer(rl_system_allocator());
    rl_flow_spec_dot(spec, &dot);
    assert_contains(text_of(&dot), "\"b\" -> \"a\\\"&\\\\\";");
    assert_contains(text_of(&dot), "[label=\"a\\\"&amp;\\\\\\nlog\"]");
    assert_contains(text_of(&dot), "by x\\\\ny");
    rl_buffer_free(&dot);
    rl_flow_spec_free(spec);
}

static relive_status compare_with_edit(const char *old, const char *replacement)
{
    char text[4096];
    const char *at = strstr(road, old);
    assert_non_null(at);
    snprintf(text, sizeof text, "%.*s%s%s", (int)(at - road), road, replacement, at + strlen(old));
    struct flow_spec *first = parse(road), *stored = parse(first->json), *changed = parse(text);
    relive_status status = rl_flow_spec_compare(stored, changed, &report);
    rl_flow_spec_free(first);
    rl_flow_spec_free(stored);
    rl_flow_spec_free(changed);
    return status;
}

static void a_changed_flow_fits_or_says_why_not(void **state)
{
    (void)state;
    assert_int_equal(compare_with_edit("'y':'b','x':'z'", "'x': 'z',\n'y': 'b'"), RELIVE_OK);
    assert_int_equal(compare_with_edit("40,'group':{'by':'s'}}", "4e1},'group':'s'"), RELIVE_OK);
    assert_int_equal(report.warning_count, 0);
    assert_int_equal(compare_with_edit("40", "41"), RELIVE_OK);
    assert_contains(text_of(&report.warnings), "actors[1].params: changed");
    assert_int_equal(compare_with_edit("[", "[{'name':'new','type':'log'},"), RELIVE_OK);
    static const char *const cases[][3] = {
        {"'field':'v'", "'field':'w'", "actors[2].params.field: no longer fits"},
        {"'log'", "'spread'", "actors[0].type: "},
        {"'log'", "'log','params':{'file':'x'}", "actors[0].params.file: "},
        {"'by':'s'", "'by':'t'", "actors[1].group: "},
        {"'copies':2", "'copies':3", "actors[2].copies: "},
        {"'slide':2", "'slide':3", "actors[2].state: "},
        {"log-batch", "collect-local", "actors[2].state: "},
        {"'x':'z'", "'x':'b'", "actors[3].params: "},
        {"'speed'", "'pace'", "holds the actor 'speed'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_int_equal(compare_with_edit(cases[i][0], cases[i][1]), RELIVE_INVALID);
        assert_contains(text_of(&report.errors), cases[i][2]);
    }
}

static void running_out_of_memory_leaks_nothing(void **state)
{
    (void)state;
    static const char *const flows[] = {road, ONE("'type':'lgo'")};
    for (size_t i = 0; i < 2; i++) {
        relive_status status = RELIVE_NO_MEMORY;
        for (long failing = 1; status == RELIVE_NO_MEMORY; failing++) {
            struct faulty_allocator faulty;
            faulty_allocator_init(&faulty);
            faulty.countdown = failing;
            struct flow_spec *spec;
            status = parse_with(&faulty.allocator, flows[i], &spec);
            rl_flow_spec_free(spec);
            rl_flow_report_free(&report);
            assert_int_equal(faulty.live, 0);
        }
        assert_int_equal(status, i ? RELIVE_INVALID : RELIVE_OK);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flow_is_parsed_into_the_order_of_its_links),
        cmocka_unit_test(all_errors_are_listed_with_their_paths),
        cmocka_unit_test(each_mistake_is_one_error),
        cmocka_unit_test(updates_that_mean_the_same_agree),
        cmocka_unit_test(copies_with_only_local_state_are_warned_of),
        cmocka_unit_test(a_graph_escapes_its_texts),
        cmocka_unit_test(a_changed_flow_fits_or_says_why_not),
        cmocka_unit_test(running_out_of_memory_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
