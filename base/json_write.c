/* Writing JSON that is valid, on one line, and safe on a terminal. */
#include "base/json.h"

#include "base/text.h"

static bool is_plain_ascii(uint8_t byte)
{
    return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\';
}

void rl_json_write_string(struct buffer *to, struct slice text)
{
    rl_buffer_append_u8(to, '"');
    size_t written = 0;
    for (size_t at = 0; at < text.size;) {
        if (is_plain_ascii(text.data[at])) {
            at++;
            continue;
        }
        uint32_t code;
        size_t size = rl_utf8_decode(rl_slice(text.data + at, text.size - at), &code);
        if (size > 1 && !rl_code_is_unsafe(code)) {
            at += size;
            continue;
        }
        rl_buffer_append(to, text.data + written, at - written);
        if (!size)
            rl_buffer_append_text(to, "\xef\xbf\xbd");
        else if (code == '"' || code == '\\')
            rl_buffer_append_text(to, code == '"' ? "\\\"" : "\\\\");
        else
            rl_text_append_escape(to, code);
        at += size ? size : 1;
        written = at;
    }
    if (written < text.size)
        rl_buffer_append(to, text.data + written, text.size - written);
    rl_buffer_append_u8(to, '"');
}

void rl_json_write_u64(struct buffer *to, uint64_t value)
{
    char digits[20];
    size_t first = sizeof digits;
    do
        digits[--first] = (char)('0' + value % 10);
    while (value /= 10);
    rl_buffer_append(to, digits + first, sizeof digits - first);
}

void rl_json_write_i64(struct buffer *to, int64_t value)
{
    if (value < 0)
        rl_buffer_append_u8(to, '-');
    rl_json_write_u64(to, value < 0 ? 0 - (uint64_t)value : (uint64_t)value);
}

static void write_container(struct buffer *to, const struct json *container)
{
    bool is_object = container->kind == JSON_OBJECT;
    rl_buffer_append_u8(to, is_object ? '{' : '[');
    for (const struct json *item = container->first; item; item = item->next) {
        if (item != container->first)
            rl_buffer_append_u8(to, ',');
        if (is_object) {
            rl_json_write_string(to, item->key);
            rl_buffer_append_u8(to, ':');
        }
        rl_json_write(to, item);
    }
    rl_buffer_append_u8(to, is_object ? '}' : ']');
}

void rl_json_write(struct buffer *to, const struct json *value)
{
    if (value->kind == JSON_ARRAY || value->kind == JSON_OBJECT)
        write_container(to, value);
    else if (value->kind == JSON_STRING)
        rl_json_write_string(to, value->text);
    else if (value->kind == JSON_NUMBER)
        rl_buffer_append(to, value->text.data, value->text.size);
    else
        rl_buffer_append_text(to, rl_json_kind_name(value->kind));
}
