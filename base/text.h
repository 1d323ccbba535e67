/* UTF-8, base64, and text that is safe on a terminal. A tool header. */
#ifndef RELIVE_BASE_TEXT_H
#define RELIVE_BASE_TEXT_H

#include "base/buffer.h"

/* Strict: no overlong forms, no surrogates, nothing past U+10FFFF. */
RELIVE_TOOL bool rl_utf8_is_valid(struct slice text);

/* Control codes (C0, DEL, C1), line separators, bidirectional overrides and bytes that are not
 * UTF-8 become escapes such as \n, \x1b and \u202e. */
RELIVE_TOOL void rl_text_append_printable(struct buffer *to, struct slice text);

/* Standard alphabet, padded. */
RELIVE_TOOL void rl_base64_encode(struct buffer *to, struct slice bytes);
/* Standard or URL alphabet, padded or not. False if the text is neither. */
RELIVE_TOOL bool rl_base64_decode(struct buffer *to, struct slice text);

#endif
