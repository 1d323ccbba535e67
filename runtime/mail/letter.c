/* Writing and reading letters. */
#include "runtime/mail/letter.h"

static size_t text_size(const char *text)
{
    size_t size = text ? strlen(text) + 1 : 0;
    return rl_varint_size(size) + size;
}

static uint8_t *put_sized(uint8_t *to, struct slice bytes)
{
    return rl_put_slice(rl_put_varint(to, bytes.size), bytes);
}

static uint8_t *put_text(uint8_t *to, const char *text)
{
    return put_sized(to, rl_slice_with_nul(text));
}

size_t rl_letter_size(const struct letter *letter)
{
    return 1 + text_size(letter->to) + text_size(letter->from) + text_size(letter->correlation) +
           text_size(letter->label) + rl_varint_size(letter->extra.size) + letter->extra.size +
           rl_payload_stored_size(&letter->payload);
}

void rl_letter_put(const struct letter *letter, uint8_t *to)
{
    *to++ = (uint8_t)letter->sort;
    to = put_text(put_text(to, letter->to), letter->from);
    to = put_text(put_text(to, letter->correlation), letter->label);
    rl_payload_store(&letter->payload, put_sized(to, letter->extra));
}

bool rl_letter_parse(struct letter *letter, struct slice stored)
{
    struct reader reader = rl_reader(stored);
    letter->sort = (enum letter_sort)rl_read_u8(&reader);
    letter->to = rl_read_text(&reader);
    letter->from = rl_read_text(&reader);
    letter->correlation = rl_read_text(&reader);
    letter->label = rl_read_text(&reader);
    letter->extra = rl_read_sized(&reader);
    relive_message message;
    if (reader.failed || !letter->to ||
        !rl_message_parse(&message, rl_slice(reader.at, reader.left)))
        return false;
    letter->payload = (struct payload){.type = message.type,
                                       .encoding = message.encoding,
                                       .data = message.data.data,
                                       .size = message.data.size};
    return true;
}

const relive_message *rl_letter_lend(const struct letter *letter, relive_message *message,
                                     struct arena *arena)
{
    message->type = letter->payload.type;
    message->data = rl_slice(letter->payload.data, letter->payload.size);
    message->encoding = letter->payload.encoding;
    message->descriptor = letter->payload.descriptor;
    return rl_message_lend(message, arena);
}
