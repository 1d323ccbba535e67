/* Writing JSON that is valid, on one line, and safe on a terminal. */
#include "base/json.h"

#include "base/text.h"

enum {
    U64_DIGITS = 20
};

static bool is_plain_ascii(uint8_t byte)
{
    return byte >= 0x20 && byte < 0x7f && byte != '"' && byte != '\\';
}

/* The same of eight bytes. Each sum sets the top bit of the bytes that it names. Only a byte that
 * is not ASCII can carry into its neighbour, and that one settles the answer. */
static bool are_plain_ascii(uint64_t bytes)
{
    const uint64_t each = UINT64_C(0x0101010101010101), tops = each * 0x80;
    uint64_t from_space = bytes + each * (0x80 - ' ');
    uint64_t from_delete = bytes + each;
    uint64_t not_quote = (bytes ^ each * '"') + each * 0x7f;
    uint64_t not_backslash = (bytes ^ each * '\\') + each * 0x7f;
    return (~bytes & from_space & ~from_delete & not_quote & not_backslash & tops) == tops;
}

/* The last bytes are looked at together too, though that takes some of them twice. */
static bool is_all_plain_ascii(struct slice text)
{
    size_t at = 0;
    if (text.size < 4) {
        while (at < text.size && is_plain_ascii(text.data[at]))
            at++;
        return at == text.size;
    }
    const uint8_t *end = text.data + text.size;
    if (text.size < 8)
        return are_plain_ascii((uint64_t)rl_get_u32(text.data) << 32 | rl_get_u32(end - 4));
    for (; at + 8 < text.size; at += 8)
        if (!are_plain_ascii(rl_get_u64(text.data + at)))
            return false;
    return are_plain_ascii(rl_get_u64(end - 8));
}

static void write_escaping(struct buffer *to, struct slice text)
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

void rl_json_write_string(struct buffer *to, struct slice text)
{
    if (!is_all_plain_ascii(text)) {
        write_escaping(to, text);
        return;
    }
    uint8_t *room = rl_buffer_extend(to, text.size + 2);
    if (room) {
        room[0] = room[text.size + 1] = '"';
        rl_put_slice(room + 1, text);
    }
}

void rl_json_write_u64(struct buffer *to, uint64_t value)
{
    size_t count = 1;
    for (uint64_t least = 10; count < U64_DIGITS && value >= least; least *= 10)
        count++;
    uint8_t *room = rl_buffer_extend(to, count);
    if (room)
        rl_put_digits(room, value, count);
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
