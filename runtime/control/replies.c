/* `send`'s replies, in input order. */
#include "runtime/control/replies.h"

#include "runtime/control/showing.h"

enum {
    KEPT_LINE_BYTES = 1024 * 1024,
    MAX_ECHO_BYTES = 64 * 1024, /* of an id or a name, even one that is refused for its length */
    KEPT_TEXT_BYTES = 1024,
};

struct awaited {
    struct buffer text; /* the reply's first fields; all of them if the command was not sent */
    uint64_t line_number;
    size_t line_bytes;
    const relive_kind *kind;
    relive_answer *answer;
    relive_status status;
    bool is_ready;
};

bool rl_replies_init(struct replies *replies, const struct allocator *allocator, uint64_t in_flight,
                     reply_fn *print, void *context)
{
    *replies = (struct replies){
        .capacity = in_flight < MAX_IN_FLIGHT ? (size_t)in_flight : MAX_IN_FLIGHT,
        .line = rl_buffer(allocator),
        .print = print,
        .context = context,
    };
    replies->window =
        rl_allocate_zeroed(replies->line.allocator, replies->capacity, sizeof *replies->window);
    return replies->window != NULL;
}

void rl_replies_free(struct replies *replies)
{
    for (size_t i = 0; i < replies->capacity && i < replies->added; i++) {
        rl_buffer_free(&replies->window[i].text);
        if (replies->window[i].answer)
            relive_answer_free(replies->window[i].answer);
    }
    rl_release(replies->line.allocator, replies->window);
    rl_buffer_free(&replies->line);
}

bool rl_replies_have_room(const struct replies *replies)
{
    return replies->added - replies->printed < replies->capacity &&
           replies->bytes < MAX_BYTES_IN_FLIGHT;
}

/* One of the seven statuses that a reply can have. */
static relive_status shown_status(relive_status status)
{
    switch (status) {
    case RELIVE_OK:
    case RELIVE_REJECTED:
    case RELIVE_INVALID:
    case RELIVE_OVERLOADED:
    case RELIVE_NOT_STORED:
    case RELIVE_UNKNOWN:
        return status;
    case RELIVE_TIMEOUT:
        return RELIVE_UNKNOWN;
    case RELIVE_CLOSED:
    case RELIVE_CONFLICT:
    case RELIVE_IO:
    case RELIVE_OWNED:
        return RELIVE_NOT_STORED;
    default:
        return RELIVE_FAILED;
    }
}

/* False for the answers that come from an actor's doorstep, and for those of a failed commit, after
 * which its number in memory says nothing about the disk. */
static bool knows_seq(relive_status status)
{
    return status == RELIVE_OK || status == RELIVE_REJECTED || status == RELIVE_INVALID ||
           status == RELIVE_FAILED;
}

static void write_status(struct buffer *to, relive_status status)
{
    rl_buffer_append_text(to, ",\"status\":\"");
    rl_buffer_append_text(to, relive_status_name(shown_status(status)));
    if (status != shown_status(status)) {
        rl_buffer_append_text(to, "\",\"cause\":\"");
        rl_buffer_append_text(to, relive_status_name(status));
    }
    rl_buffer_append_u8(to, '"');
}

static void write_error(struct buffer *to, const char *text)
{
    rl_buffer_append_text(to, ",\"error\":");
    rl_json_write_string(to, rl_slice_of(text));
}

static void write_echo(struct buffer *to, const struct json *value)
{
    if (value && (value->kind == JSON_STRING || value->kind == JSON_NUMBER) &&
        value->text.size <= MAX_ECHO_BYTES)
        rl_json_write(to, value);
    else
        rl_buffer_append_text(to, "null");
}

void rl_replies_add(struct replies *replies, const struct line *line, const struct request *request,
                    const relive_error *refusal)
{
    struct awaited *awaited = &replies->window[replies->added % replies->capacity];
    struct buffer *to = &awaited->text;
    if (replies->added++ < replies->capacity)
        *to = rl_buffer(replies->line.allocator);
    awaited->line_number = line->number;
    awaited->line_bytes = line->text.size;
    awaited->kind = request->kind;
    awaited->is_ready = refusal != NULL;
    replies->bytes += line->text.size;

    rl_buffer_append_text(to, "{\"line\":");
    rl_json_write_u64(to, line->number);
    rl_buffer_append_text(to, ",\"id\":");
    write_echo(to, request->id_value);
    rl_buffer_append_text(to, ",\"actor\":");
    write_echo(to, request->actor_value);
    if (refusal) {
        awaited->status = refusal->status;
        write_status(to, refusal->status);
        write_error(to, refusal->message);
    }
}

void rl_replies_answer(struct replies *replies, relive_answer *answer)
{
    struct awaited *awaited = &replies->window[answer->tag % replies->capacity];
    awaited->answer = answer;
    awaited->status = answer->status;
    awaited->is_ready = true;
}

static void write_reply(struct replies *replies, const struct awaited *awaited)
{
    struct buffer *to = &replies->line;
    rl_buffer_append_text(to, ",\"reply\":");
    if (!awaited->answer->reply) {
        rl_buffer_append_text(to, "null");
        return;
    }
    struct schema_sources sources = {awaited->kind, replies->journal, UINT64_MAX};
    relive_error error;
    if (rl_show_message(to, awaited->answer->reply, sources, &error) != RELIVE_OK) {
        /* The command has had its effect, so its status stands. */
        rl_buffer_append_text(to, ",\"undecoded\":");
        rl_json_write_string(to, rl_slice_of(error.message));
    }
}

static void write_answer(struct replies *replies, const struct awaited *awaited)
{
    struct buffer *to = &replies->line;
    const relive_answer *answer = awaited->answer;
    write_status(to, answer->status);
    if (knows_seq(answer->status)) {
        rl_buffer_append_text(to, ",\"seq\":");
        rl_json_write_u64(to, answer->seq);
    }
    if (answer->status == RELIVE_OK)
        write_reply(replies, awaited);
    else
        write_error(to, answer->error);
    if (answer->duplicate)
        rl_buffer_append_text(to, ",\"duplicate\":true");
}

static void print_reply(struct replies *replies, struct awaited *awaited)
{
    struct buffer *line = &replies->line;
    rl_buffer_append(line, awaited->text.data, awaited->text.size);
    line->failed |= awaited->text.failed;
    rl_buffer_reset(&awaited->text, KEPT_TEXT_BYTES);
    if (awaited->answer) {
        write_answer(replies, awaited);
        relive_answer_free(awaited->answer);
        awaited->answer = NULL;
    }
    rl_buffer_append_u8(line, '}');
    replies->print(replies->context, awaited->line_number, awaited->status, line);
    rl_buffer_reset(line, KEPT_LINE_BYTES);
}

void rl_replies_print(struct replies *replies)
{
    while (rl_replies_are_awaited(replies)) {
        struct awaited *awaited = &replies->window[replies->printed % replies->capacity];
        if (!awaited->is_ready)
            return;
        print_reply(replies, awaited);
        replies->bytes -= awaited->line_bytes;
        replies->printed++;
    }
}
