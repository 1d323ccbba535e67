/* The target for a flow's JSON. */
#include "runtime/flows/spec.h"
#include "tests/fuzz/fuzz.h"

static const char *const examples[] = {"boiler", "doors", "records", "road"};

static void seed_flows(void)
{
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct buffer *path = scratch_buffer(), *text = scratch_buffer();
        rl_buffer_printf(path, "%s/%s.json%c", EXAMPLE_FLOWS, examples[i], 0);
        read_file((const char *)path->data, text);
        add_seed(rl_buffer_slice(text));
    }
    add_seed(quoted("{'name':'f','actors':[{'name':'a','type':'stats','params':{'field':'v'},"
                    "'copies':2,'state':{'log-batch':{'update':{'sliding-window':{'size':10,"
                    "'slide':2}}}}},{'name':'b','type':'log'}],'links':[{'from':'a','to':'b'}]}"));
    add_seed(quoted("{'name':'f','actors':[{'name':'a','type':'fsm','params':{'key':'k','s0':'z',"
                    "'table':{'z':{'y':'b','x':'z'},'b':{}},'group':{'by':'s'}}}]}"));
}

static void require_fit_report(struct flow_report *report, relive_status status)
{
    require(status == (report->error_count ? RELIVE_INVALID : RELIVE_OK));
    require_printable(rl_buffer_slice(&report->errors));
    require_printable(rl_buffer_slice(&report->warnings));
    rl_flow_report_free(report);
}

static struct flow_spec *parse(struct slice text, bool accept_unknown)
{
    const struct type_finder types = {.accept_unknown = accept_unknown};
    struct flow_report report = rl_flow_report(&metered);
    struct flow_spec *spec = NULL;
    relive_status status = rl_flow_spec_parse(text, &types, &metered, &spec, &report);
    require_fit_report(&report, status);
    return status == RELIVE_OK ? spec : NULL;
}

static bool fits(const struct flow_spec *stored, const struct flow_spec *changed)
{
    struct flow_report report = rl_flow_report(&metered);
    relive_status status = rl_flow_spec_compare(stored, changed, &report);
    require_fit_report(&report, status);
    return status == RELIVE_OK;
}

static void require_sound_nodes(const struct flow_spec *spec)
{
    for (size_t i = 0; i < spec->node_count; i++) {
        const struct flow_node *node = &spec->nodes[i];
        require(rl_flow_spec_node(spec, rl_slice_of(node->name)) == node);
        require(node->copies >= 1 && node->copies <= FLOW_MAX_COPIES);
        require(require_json(rl_slice_of(node->params_json))->kind == JSON_OBJECT);
        require(node->type != NODE_WINDOW || (node->window.size > 0 && node->window.slide > 0));
        for (size_t j = 0; j < node->target_count; j++)
            require(node->targets[j] > i && node->targets[j] < spec->node_count);
    }
}

/* Reports are safe to print. A good flow has no circle, and its stored form is the same flow. */
static bool run_flows(struct slice input)
{
    rl_flow_spec_free(parse(input, false));
    struct flow_spec *spec = parse(input, true);
    if (!spec)
        return false;
    require_sound_nodes(spec);
    require_json(rl_slice_of(spec->json));
    struct flow_spec *stored = parse(rl_slice_of(spec->json), true);
    require(stored && fits(stored, spec));
    struct buffer *graph = scratch_buffer(), *stored_graph = scratch_buffer();
    rl_flow_spec_dot(spec, graph);
    rl_flow_spec_dot(stored, stored_graph);
    require_same(rl_buffer_slice(graph), rl_buffer_slice(stored_graph));
    require_printable(rl_buffer_slice(graph));

    struct flow_spec *other =
        parse(quoted("{'name':'f','actors':[{'name':'a','type':'stats','params':{'field':'v'}}]}"),
              false);
    require(other);
    fits(other, spec);
    fits(spec, other);
    rl_flow_spec_free(other);
    rl_flow_spec_free(stored);
    rl_flow_spec_free(spec);
    return true;
}

const struct fuzz_target flows_target = {"flows", seed_flows, run_flows, 3000, PLAIN_RATIO};
