/* UTF-8, base64, and text that is safe on a terminal. A tool header. */
#ifndef RELIVE_BASE_TEXT_H
#define RELIVE_BASE_TEXT_H

#include "base/buffer.h"

/* Strict: no overlong forms, no surrogates, nothing past U+10FFFF. */
RELIVE_TOOL bool rl_utf8_is_valid(struct slice text);
/* How many of the first bytes are UTF-8. */
size_t rl_utf8_valid_size(struct slice text);
/* The size of the character that starts the text, which is not empty; 0 if it is not UTF-8. */
size_t rl_utf8_decode(struct slice text, uint32_t *code);

/* Whether a character could move a terminal's cursor, break a line or reorder what is shown. */
static inline bool rl_code_is_unsafe(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

/* \n, \r, \t, or else \u and four digits. The code is below 0x10000. */
void rl_text_append_escape(struct buffer *to, uint32_t code);

/* Control codes (C0, DEL, C1), line separators, bidirectional overrides and bytes that are not
 * UTF-8 become escapes such as \n, \x1b and \u202e. */
RELIVE_TOOL void rl_text_append_printable(struct buffer *to, struct slice text);

/* Passes over the character if it comes next. */
static inline bool rl_skip_character(struct reader *reader, char character)
{
    return reader->left && *reader->at == (uint8_t)character && rl_read_bytes(reader, 1).size;
}

/* The decimal digits that come next, if any. */
static inline struct slice rl_read_digits(struct reader *reader)
{
    size_t size = 0;
    while (size < reader->left && reader->at[size] >= '0' && reader->at[size] <= '9')
        size++;
    return rl_read_bytes(reader, size);
}

/* The last `count` decimal digits of the value, with zeros in front. Gives their end. */
static inline uint8_t *rl_put_digits(uint8_t *to, uint64_t value, size_t count)
{
    static const char pairs[] = "00010203040506070809101112131415161718192021222324"
                                "25262728293031323334353637383940414243444546474849"
                                "50515253545556575859606162636465666768697071727374"
                                "75767778798081828384858687888990919293949596979899";
    size_t left = count;
    for (; left >= 2; left -= 2, value /= 100)
        memcpy(to + left - 2, pairs + value % 100 * 2, 2);
    if (left)
        *to = (uint8_t)('0' + value % 10);
    return to + count;
}

/* Standard alphabet, padded. */
RELIVE_TOOL void rl_base64_encode(struct buffer *to, struct slice bytes);
/* Standard or URL alphabet, padded or not. False if the text is neither. */
RELIVE_TOOL bool rl_base64_decode(struct buffer *to, struct slice text);
/* The same into memory with room for `text.size` * 3 / 4 bytes. */
bool rl_base64_decode_into(uint8_t *to, size_t *size, struct slice text);

#endif
