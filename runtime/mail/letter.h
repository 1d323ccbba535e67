/* A letter: something that is to reach a durable actor, as the agenda stores it.
 *
 *     letter := u8 sort, text to, text from, text correlation, text label, sized extra, payload
 *     text   := varint 0 for none, or its size with the NUL; then its bytes and the NUL */
#ifndef RELIVE_RUNTIME_MAIL_LETTER_H
#define RELIVE_RUNTIME_MAIL_LETTER_H

#include "base/message.h"

/* These numbers are stored. */
enum letter_sort {
    LETTER_MESSAGE = 1,
    LETTER_TIMER = 2,
    LETTER_NEWS = 3, /* of a letter that was returned or parked */
    LETTER_EFFECT_RESULT = 4,
    LETTER_PROJECTED = 5,
};

/* It borrows all that it points to. */
struct letter {
    enum letter_sort sort;
    const char *to;
    const char *from;        /* or NULL. A LETTER_MESSAGE's sender hears what became of it */
    const char *correlation; /* or NULL */
    const char *label;       /* or NULL: a timer's key, an effect's, or a projection's name */
    struct slice extra;      /* for whoever makes letters of this sort */
    struct payload payload;  /* what the handler gets */
};

size_t rl_letter_size(const struct letter *letter);
void rl_letter_put(const struct letter *letter, uint8_t *to);
/* False if it is malformed. */
bool rl_letter_parse(struct letter *letter, struct slice stored);

/* For a payload that is encoded, as a parsed letter's is. The message must not move after. */
const relive_message *rl_letter_lend(const struct letter *letter, relive_message *message,
                                     struct arena *arena);

#endif
