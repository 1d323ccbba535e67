/* What `verify` and `recover` found, kept ready to print. */
#include "cli/problems.h"

#include "base/json.h"
#include "base/text.h"
#include "cli/output.h"

#include <inttypes.h>

#define CRASH_TEXT "reading the store crashed: an LMDB page is broken, or a file is too short"

enum {
    MAX_TEXT_BYTES = 16 * 1024 * 1024
};

struct problems problems_create(const struct invocation *call)
{
    return (struct problems){
        .as_json = call->flags[FLAG_JSON].given,
        .text = rl_buffer(rl_system_allocator()),
    };
}

void problems_free(struct problems *problems)
{
    rl_buffer_free(&problems->text);
    *problems = (struct problems){.as_json = problems->as_json, .text = problems->text};
}

static void write_object(struct buffer *to, const relive_problem *problem)
{
    rl_buffer_printf(to, "%s{\"status\":\"%s\",\"actor\":", to->size ? "," : "",
                     relive_status_name(problem->status));
    if (problem->actor)
        rl_json_write_string(to, rl_slice_of(problem->actor));
    else
        rl_buffer_append_text(to, "null");
    if (problem->last_position)
        rl_buffer_printf(to, ",\"first_position\":%" PRIu64 ",\"last_position\":%" PRIu64,
                         problem->first_position, problem->last_position);
    rl_buffer_printf(to, ",\"derived\":%s,\"text\":", problem->derived ? "true" : "false");
    rl_json_write_string(to, rl_slice_of(problem->text));
    rl_buffer_append_u8(to, '}');
}

void problems_add(void *context, const relive_problem *problem)
{
    struct problems *problems = context;
    struct buffer *to = &problems->text;
    problems->count++;
    if (to->size >= MAX_TEXT_BYTES || to->failed) {
        problems->left_out++;
        return;
    }
    if (problems->as_json) {
        write_object(to, problem);
    } else {
        rl_text_append_printable(to, rl_slice_of(problem->text));
        rl_buffer_append_u8(to, '\n');
    }
    if (to->failed)
        problems->left_out++;
    else
        problems->whole = to->size;
}

void problems_add_error(struct problems *problems, const relive_error *error)
{
    problems_add(problems, &(relive_problem){.status = error->status, .text = error->message});
}

void problems_add_crash(struct problems *problems)
{
    problems->count++;
    problems->crashed = true;
}

/* Starts a problem that has nothing but its text, which needs no escapes. */
static void begin_plain(const struct problems *problems, const char *label, bool *is_first)
{
    if (problems->as_json) {
        output_text(*is_first ? "" : ",");
        output_text("{\"status\":\"damaged\",\"actor\":null,\"derived\":false,\"text\":\"");
    } else {
        output_text(label);
    }
    *is_first = false;
}

void problems_print(const struct problems *problems, const char *label)
{
    struct slice rest = rl_slice(problems->text.data, problems->whole);
    if (problems->as_json) {
        output_text("[");
        output_write(rest);
    }
    while (!problems->as_json && rest.size) {
        size_t size = (size_t)((const uint8_t *)memchr(rest.data, '\n', rest.size) - rest.data) + 1;
        output_text(label);
        output_write(rl_slice(rest.data, size));
        rest = rl_slice(rest.data + size, rest.size - size);
    }

    const char *end_plain = problems->as_json ? "\"}" : "\n";
    bool is_first = problems->whole == 0;
    if (problems->left_out) {
        begin_plain(problems, label, &is_first);
        output_count(problems->left_out);
        output_text(" more, too many to list");
        output_text(end_plain);
    }
    if (problems->crashed) {
        begin_plain(problems, label, &is_first);
        output_text(CRASH_TEXT);
        output_text(end_plain);
    }
    if (problems->as_json)
        output_text("]");
}
