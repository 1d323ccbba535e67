/* A flow as a graph for Graphviz. */
#include "runtime/flows/spec.h"

#include "base/text.h"

/* For inside quotes, where a backslash starts an escape, and in a label '&' an entity. */
static void write_text(struct buffer *to, const char *text, bool in_label)
{
    struct buffer safe = rl_buffer(to->allocator);
    rl_text_append_printable(&safe, rl_slice_of(text));
    to->failed |= safe.failed;
    for (size_t i = 0; i < safe.size; i++) {
        if (safe.data[i] == '"' || safe.data[i] == '\\')
            rl_buffer_append_u8(to, '\\');
        rl_buffer_append_u8(to, safe.data[i]);
        if (in_label && safe.data[i] == '&')
            rl_buffer_append_text(to, "amp;");
    }
    rl_buffer_free(&safe);
}

static void write_id(struct buffer *to, const char *before, const char *name)
{
    rl_buffer_printf(to, "%s\"", before);
    write_text(to, name, false);
    rl_buffer_append_u8(to, '"');
}

static void write_node(struct buffer *to, const struct flow_node *node)
{
    write_id(to, "  ", node->name);
    rl_buffer_append_text(to, " [label=\"");
    write_text(to, node->name, true);
    rl_buffer_append_text(to, "\\n");
    write_text(to, node->type_name, true);
    if (node->number_field) {
        rl_buffer_append_text(to, " of ");
        write_text(to, node->number_field, true);
    }
    if (node->group_by) {
        rl_buffer_append_text(to, " by ");
        write_text(to, node->group_by, true);
    }
    if (node->batch != CALC_LOCAL)
        rl_buffer_printf(to, "\\n%s", rl_state_function_name(node->batch));
    if (node->has_copies)
        rl_buffer_printf(to, "\\n%u copies, %s", (unsigned)node->copies,
                         node->broadcast ? "broadcast" : "round-robin");
    rl_buffer_append_text(to, node->source_count ? "\"];\n" : "\", style=bold];\n");
}

void rl_flow_spec_dot(const struct flow_spec *spec, struct buffer *to)
{
    write_id(to, "digraph ", spec->name);
    rl_buffer_append_text(to, " {\n  rankdir=LR;\n  node [shape=box];\n");
    for (size_t i = 0; i < spec->node_count; i++)
        write_node(to, &spec->nodes[i]);
    for (const struct flow_node *node = spec->nodes; node < spec->nodes + spec->node_count;
         node++) {
        for (size_t i = 0; i < node->target_count; i++) {
            write_id(to, "  ", node->name);
            write_id(to, " -> ", spec->nodes[node->targets[i]].name);
            rl_buffer_append_text(to, ";\n");
        }
    }
    rl_buffer_append_text(to, "}\n");
}
