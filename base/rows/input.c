/* Reading bytes into the window, and turning them into UTF-8. */
#include "base/rows/input.h"

#include "base/error.h"
#include "base/text.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

enum {
    READ_BYTES = 128 * 1024,
    NOT_UTF8 = 0xff,
    MARK_BYTES = 4,  /* the longest that is looked for at the start */
    MOST_GROWTH = 3, /* bytes of UTF-8 for one of another encoding */
};

static bool poll_input(const struct input *input, int timeout_ms)
{
    struct pollfd wanted = {.fd = input->descriptor, .events = POLLIN};
    return poll(&wanted, 1, timeout_ms) > 0;
}

bool rl_input_is_ready(const struct input *input)
{
    return input->is_file || poll_input(input, 0);
}

static relive_status open_converter(struct input *input, const char *from, relive_error *error)
{
    input->converter = iconv_open("UTF-8", from);
    input->has_converter = (intptr_t)input->converter != -1;
    return input->has_converter ? RELIVE_OK : rl_fail_errno(error, errno, "cannot read %s", from);
}

/* Appends as much as converts, and leaves the rest in `from`. Gives 0 or iconv's errno. */
static int convert(struct input *input, struct slice *from, struct buffer *to)
{
    size_t room = from->size * MOST_GROWTH;
    char *out = (char *)rl_buffer_reserve(to, room + 1);
    if (!out)
        return ENOMEM;
    char *in;
    memcpy(&in, &from->data, sizeof in); /* iconv only reads it, but does not say const */
    int cause = iconv(input->converter, &in, &from->size, &out, &room) == (size_t)-1 ? errno : 0;
    from->data = (const uint8_t *)in;
    to->size = (size_t)((uint8_t *)out - to->data);
    return cause;
}

/* What is no character becomes a byte that is not UTF-8, and so spoils only its own row. */
static void convert_utf16(struct input *input)
{
    struct slice from = rl_buffer_slice(&input->spare);
    while (from.size) {
        int cause = convert(input, &from, &input->window);
        if (cause != EILSEQ && !(cause == EINVAL && input->ended))
            break;
        rl_buffer_append_u8(&input->window, NOT_UTF8);
        size_t unit = from.size < 2 ? from.size : 2;
        from = rl_slice(from.data + unit, from.size - unit);
    }
    memmove(input->spare.data, from.data, from.size);
    input->spare.size = from.size;
}

static bool starts_with(struct slice text, const char *start)
{
    return text.size >= strlen(start) && memcmp(text.data, start, strlen(start)) == 0;
}

/* The first bytes wait in `spare` until there are enough of them to tell. */
static relive_status find_encoding(struct input *input, relive_error *error)
{
    struct buffer *first = &input->spare;
    struct slice text = rl_buffer_slice(first);
    if (text.size < MARK_BYTES && !input->ended)
        return RELIVE_OK;
    if (starts_with(text, "PK\3\4") || starts_with(text, "\xd0\xcf\x11\xe0"))
        return rl_fail(error, RELIVE_INVALID, "it is a workbook or an archive; save it as CSV");
    if (starts_with(text, "\x1f\x8b"))
        return rl_fail(error, RELIVE_INVALID, "it is compressed; pipe it through zcat");
    bool marks_little = starts_with(text, "\xff\xfe"), marks_big = starts_with(text, "\xfe\xff");
    if (marks_little || marks_big || (text.size >= 2 && !text.data[0] != !text.data[1])) {
        bool is_big = marks_big || !text.data[0];
        if (marks_little || marks_big)
            memmove(first->data, first->data + 2, first->size -= 2);
        input->encoding = ENCODING_UTF16;
        return open_converter(input, is_big ? "UTF-16BE" : "UTF-16LE", error);
    }
    size_t mark = starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
    input->encoding = mark ? ENCODING_UTF8 : ENCODING_ASCII;
    rl_buffer_append(&input->window, text.data + mark, text.size - mark);
    return RELIVE_OK;
}

static enum rows_outcome read_once(struct input *input, relive_error *error)
{
    bool is_direct = input->encoding != ENCODING_UNREAD && input->encoding != ENCODING_UTF16;
    struct buffer *to = is_direct ? &input->window : &input->spare;
    uint8_t *room = rl_buffer_reserve(to, READ_BYTES + 1);
    if (!room)
        return rl_rows_outcome(rl_no_memory(error));
    uint64_t allowed = input->limit - input->bytes_read;
    ssize_t size;
    while ((size = read(input->descriptor, room, allowed < READ_BYTES ? allowed : READ_BYTES)) <
           0) {
        if (errno != EINTR && errno != EAGAIN)
            return rl_rows_outcome(rl_fail_errno(error, errno, "cannot read it"));
        if (input->never_wait)
            return ROWS_WAITING;
        poll_input(input, -1);
    }
    to->size += (size_t)size;
    input->bytes_read += (size_t)size;
    input->ended = size == 0;
    if (input->encoding == ENCODING_UNREAD && find_encoding(input, error) != RELIVE_OK)
        return ROWS_FAILED;
    if (input->encoding == ENCODING_UTF16)
        convert_utf16(input);
    return ROWS_ROW;
}

enum rows_outcome rl_input_fill(struct input *input, relive_error *error)
{
    if (input->never_wait && !rl_input_is_ready(input))
        return ROWS_WAITING;
    struct buffer *window = &input->window;
    if (input->at)
        memmove(window->data, window->data + input->at, window->size -= input->at);
    input->at = 0;
    /* A row that is not whole is scanned again from its start. Doubling keeps that linear. */
    size_t enough = 2 * window->size;
    if (enough > ROWS_MAX_ROW_BYTES)
        enough = ROWS_MAX_ROW_BYTES + 1;
    enum rows_outcome outcome;
    do
        outcome = read_once(input, error);
    while (outcome == ROWS_ROW && !input->ended && window->size < enough &&
           rl_input_is_ready(input));
    uint8_t *end = rl_buffer_reserve(window, 1);
    if (!end || window->failed)
        return rl_rows_outcome(rl_no_memory(error));
    *end = '\n';
    return outcome;
}

void rl_input_pass(struct input *input, size_t size)
{
    for (size_t end = input->at + size; input->at < end; input->at++) {
        uint8_t byte = input->window.data[input->at];
        input->line += byte == '\r' || (byte == '\n' && !input->after_return);
        input->after_return = byte == '\r';
    }
}

void rl_input_skip_line(struct input *input)
{
    struct slice rest = rl_input_rest(input);
    size_t size = 0;
    while (!rl_is_line_end(rest.data[size]))
        size++;
    rl_input_pass(input, size);
    input->skipping_line = size == rest.size;
}

enum rows_outcome rl_input_start_row(struct input *input, relive_error *error)
{
    for (;;) {
        if (input->skipping_line)
            rl_input_skip_line(input);
        while (input->at < input->window.size && rl_is_line_end(input->window.data[input->at]))
            rl_input_pass(input, 1);
        if (input->at < input->window.size)
            return ROWS_ROW;
        enum rows_outcome outcome = input->ended ? ROWS_END : rl_input_fill(input, error);
        if (outcome != ROWS_ROW)
            return outcome;
    }
}

static bool is_ascii(struct slice text)
{
    uint8_t all = 0;
    for (size_t i = 0; i < text.size; i++)
        all |= text.data[i];
    return all < 0x80;
}

relive_status rl_input_decode(struct input *input, struct slice *text, relive_error *error)
{
    size_t valid = rl_utf8_valid_size(*text);
    if (valid == text->size) {
        if (input->encoding == ENCODING_ASCII && !is_ascii(*text))
            input->encoding = ENCODING_UTF8;
        return RELIVE_OK;
    }
    if (input->encoding == ENCODING_UTF8 || input->encoding == ENCODING_UTF16)
        return rl_fail(error, RELIVE_INVALID,
                       "its byte %zu is not %s, as the text before it is; save the file in one "
                       "encoding",
                       valid + 1, input->encoding == ENCODING_UTF8 ? "UTF-8" : "UTF-16");
    relive_status status =
        input->has_converter ? RELIVE_OK : open_converter(input, "WINDOWS-1252", error);
    if (status != RELIVE_OK)
        return status;
    input->encoding = ENCODING_WINDOWS;
    rl_buffer_clear(&input->spare);
    struct slice rest = *text;
    if (convert(input, &rest, &input->spare) == ENOMEM)
        return rl_no_memory(error);
    if (rest.size)
        return rl_fail(error, RELIVE_INVALID,
                       "its byte %zu is neither UTF-8 nor Windows-1252; save the file as UTF-8",
                       text->size - rest.size + 1);
    input->spare.data[input->spare.size] = '\n';
    *text = rl_buffer_slice(&input->spare);
    return RELIVE_OK;
}

void rl_input_free(struct input *input)
{
    if (input->has_converter)
        iconv_close(input->converter);
    input->has_converter = false;
    rl_buffer_free(&input->window);
    rl_buffer_free(&input->spare);
}

relive_status rl_input_rewind(struct input *input, relive_error *error)
{
    if (!input->is_file)
        return rl_fail(error, RELIVE_MISUSE, "only a regular file can be read twice");
    if (lseek(input->descriptor, (off_t)input->start, SEEK_SET) < 0)
        return rl_fail_errno(error, errno, "cannot read it again");
    rl_input_free(input);
    if (input->ended)
        input->limit = input->bytes_read;
    input->bytes_read = input->at = 0;
    input->line = 1;
    input->ended = input->after_return = input->skipping_line = false;
    input->encoding = ENCODING_UNREAD;
    return RELIVE_OK;
}
