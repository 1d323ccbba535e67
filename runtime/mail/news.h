/* What is kept of a letter that took no effect: news for its sender, and its entry if it is parked.
 *
 *     a LETTER_NEWS's extra := u8 status, sized text with its NUL, the letter's payload
 *     LIST_PARKED: the key has no owner, and the letter's place
 *                  value := i64 time, varint attempts, sized cause with its NUL, the letter */
#ifndef RELIVE_RUNTIME_MAIL_NEWS_H
#define RELIVE_RUNTIME_MAIL_NEWS_H

#include "runtime/mail/post.h"

#include <relive/mail.h>

struct news {
    const char *type; /* RELIVE_RETURNED or RELIVE_PARKED */
    relive_status reason;
    const char *text;
};

/* As rl_mail_add. Adds nothing if the letter has no sender to tell. */
relive_status rl_news_add(struct durables *durables, struct draft *draft,
                          const struct letter *about, struct news news,
                          struct envelope_queue *copies, relive_error *error);

struct parked {
    struct place place;
    int64_t time;
    uint32_t attempts;
    const char *cause;
    struct slice stored_letter;
};

static inline struct agenda_key rl_parked_key(struct place place)
{
    return (struct agenda_key){.list = LIST_PARKED, .major = place.position, .minor = place.index};
}

relive_status rl_parked_add(struct draft *draft, const struct parked *parked, relive_error *error);
/* Both borrow the entry's value. */
relive_status rl_parked_parse(const struct agenda_entry *entry, struct parked *parked,
                              struct letter *letter, relive_error *error);

/* The id of a letter, such as "1042.0". */
struct place_text {
    char text[32];
};

struct place_text rl_place_text(struct place place);

#endif
