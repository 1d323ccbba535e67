/* Merging texts in Prometheus's format, which wants a family's samples together. */
#include "cli/node_metrics.h"

#include <inttypes.h>

#define HELP "# HELP "

/* Takes the first line off, with its line break. */
static struct slice take_line(struct slice *text)
{
    const uint8_t *end = memchr(text->data, '\n', text->size);
    struct slice line = rl_slice(text->data, end ? (size_t)(end - text->data) + 1 : text->size);
    *text = rl_slice(text->data + line.size, text->size - line.size);
    return line;
}

static bool begins_family(struct slice line)
{
    return line.size > strlen(HELP) && memcmp(line.data, HELP, strlen(HELP)) == 0;
}

/* With the space after it. */
static struct slice family_of(struct slice help)
{
    const uint8_t *name = help.data + strlen(HELP);
    const uint8_t *space = memchr(name, ' ', help.size - strlen(HELP));
    return rl_slice(name, space ? (size_t)(space - name) + 1 : 0);
}

/* Moves the text on to the lines after the family's help. */
static bool seek(struct slice *text, struct slice family)
{
    while (text->size) {
        struct slice line = take_line(text);
        if (begins_family(line) && rl_slice_equal(family_of(line), family))
            return true;
    }
    return false;
}

static void append_labelled(struct buffer *to, struct slice sample, uint64_t node)
{
    size_t name = 0;
    while (name + 1 < sample.size && sample.data[name] != '{' && sample.data[name] != ' ')
        name++;
    bool has_labels = sample.data[name] == '{';
    rl_buffer_append(to, sample.data, name);
    rl_buffer_printf(to, "{node=\"%" PRIu64 "\"%c", node, has_labels ? ',' : '}');
    rl_buffer_append(to, sample.data + name + has_labels, sample.size - name - has_labels);
}

static void append_family(struct buffer *to, struct slice help, struct reader nodes)
{
    rl_buffer_append(to, help.data, help.size);
    for (bool is_first = true; nodes.left; is_first = false) {
        uint64_t node = rl_read_varint(&nodes);
        struct slice text = rl_read_sized(&nodes);
        for (bool has_it = seek(&text, family_of(help)); has_it && text.size;) {
            struct slice line = take_line(&text);
            has_it = !begins_family(line);
            if (line.data[0] != '#')
                append_labelled(to, line, node);
            else if (has_it && is_first)
                rl_buffer_append(to, line.data, line.size);
        }
    }
}

static bool has_family(struct reader nodes, struct slice family)
{
    while (nodes.left) {
        rl_read_varint(&nodes);
        struct slice text = rl_read_sized(&nodes);
        if (seek(&text, family))
            return true;
    }
    return false;
}

void node_metrics_merge(struct buffer *to, struct slice texts)
{
    for (struct reader nodes = rl_reader(texts); nodes.left;) {
        const struct reader earlier = rl_reader(rl_slice(texts.data, texts.size - nodes.left));
        const struct reader from_here = nodes;
        rl_read_varint(&nodes);
        for (struct slice text = rl_read_sized(&nodes); text.size;) {
            struct slice line = take_line(&text);
            if (begins_family(line) && !has_family(earlier, family_of(line)))
                append_family(to, line, from_here);
        }
    }
}
