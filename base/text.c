/* UTF-8, base64, and text that is safe on a terminal. */
#include "base/text.h"

static const char hex_digits[] = "0123456789abcdef";

size_t rl_utf8_decode(struct slice text, uint32_t *code)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    uint8_t lead = text.data[0];
    *code = lead;
    if (lead < 0x80)
        return 1;
    size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead > 0xf4 || size > text.size)
        return 0;
    uint32_t value = lead & (0x7fu >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text.data[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (text.data[i] & 0x3fu);
    }
    if (value < least[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    *code = value;
    return size;
}

size_t rl_utf8_valid_size(struct slice text)
{
    size_t at = 0;
    while (at < text.size) {
        if (text.size - at >= 8 && !(rl_get_u64(text.data + at) & UINT64_C(0x8080808080808080))) {
            at += 8;
        } else if (text.data[at] < 0x80) {
            at++;
        } else {
            uint32_t code;
            size_t size = rl_utf8_decode(rl_slice(text.data + at, text.size - at), &code);
            if (!size)
                break;
            at += size;
        }
    }
    return at;
}

bool rl_utf8_is_valid(struct slice text)
{
    return rl_utf8_valid_size(text) == text.size;
}

static void append_hex(struct buffer *to, const char *prefix, uint32_t value, unsigned digits)
{
    rl_buffer_append_text(to, prefix);
    while (digits--)
        rl_buffer_append(to, &hex_digits[value >> 4 * digits & 0xf], 1);
}

static const char *short_escape(uint32_t code)
{
    return code == '\n' ? "\\n" : code == '\r' ? "\\r" : code == '\t' ? "\\t" : NULL;
}

void rl_text_append_escape(struct buffer *to, uint32_t code)
{
    const char *escape = short_escape(code);
    if (escape)
        rl_buffer_append_text(to, escape);
    else
        append_hex(to, "\\u", code, 4);
}

void rl_text_append_printable(struct buffer *to, struct slice text)
{
    for (struct reader reader = rl_reader(text); reader.left;) {
        uint32_t code;
        size_t size = rl_utf8_decode(rl_slice(reader.at, reader.left), &code);
        if (size && !rl_code_is_unsafe(code))
            rl_buffer_append(to, reader.at, size);
        else if (size > 1 || short_escape(code))
            rl_text_append_escape(to, code);
        else
            append_hex(to, "\\x", reader.at[0], 2);
        rl_read_bytes(&reader, size ? size : 1);
    }
}

void rl_base64_encode(struct buffer *to, struct slice bytes)
{
    static const uint8_t alphabet[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t *out = rl_buffer_extend(to, (bytes.size + 2) / 3 * 4);
    if (!out)
        return;
    for (size_t i = 0; i < bytes.size; i += 3) {
        size_t left = bytes.size - i;
        uint32_t group = (uint32_t)bytes.data[i] << 16 |
                         (left > 1 ? (uint32_t)bytes.data[i + 1] << 8 : 0) |
                         (left > 2 ? bytes.data[i + 2] : 0u);
        *out++ = alphabet[group >> 18];
        *out++ = alphabet[group >> 12 & 63];
        *out++ = left > 1 ? alphabet[group >> 6 & 63] : '=';
        *out++ = left > 2 ? alphabet[group & 63] : '=';
    }
}

/* Above a digit's six bits: the alphabets that it is not in. */
enum {
    NOT_URL = 0x40,
    NOT_STANDARD = 0x80,
    IN_NEITHER = NOT_URL | NOT_STANDARD,
};

static unsigned base64_digit(unsigned character)
{
    if (character >= 'A' && character <= 'Z')
        return character - 'A';
    if (character >= 'a' && character <= 'z')
        return character - 'a' + 26;
    if (character >= '0' && character <= '9')
        return character - '0' + 52;
    if (character == '+' || character == '/')
        return (character == '+' ? 62 : 63) | NOT_URL;
    if (character == '-' || character == '_')
        return (character == '-' ? 62 : 63) | NOT_STANDARD;
    return IN_NEITHER;
}

bool rl_base64_decode_into(uint8_t *to, size_t *size, struct slice text)
{
    if (text.size && text.size % 4 == 0 && text.data[text.size - 1] == '=')
        text.size -= text.data[text.size - 2] == '=' ? 2 : 1;
    unsigned seen = 0, bits = 0, bit_count = 0;
    size_t written = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned digit = base64_digit(text.data[i]);
        seen |= digit;
        bits = (bits & 0xff) << 6 | (digit & 63);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            to[written++] = (uint8_t)(bits >> bit_count);
        }
    }
    *size = written;
    return text.size % 4 != 1 && (seen & IN_NEITHER) != IN_NEITHER;
}

bool rl_base64_decode(struct buffer *to, struct slice text)
{
    uint8_t *room = rl_buffer_reserve(to, text.size / 4 * 3 + 2);
    size_t size = 0;
    if (room && !rl_base64_decode_into(room, &size, text))
        return false;
    to->size += size;
    return true;
}
