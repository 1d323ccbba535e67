/* `send`'s replies: one for each command, printed in input order whatever order they come in. */
#ifndef RELIVE_CLI_REPLIES_H
#define RELIVE_CLI_REPLIES_H

#include "cli/request.h"

#include <relive/send.h>

/* Commands count from 0, and that number is their tag. */
struct replies {
    relive_journal *journal; /* for the schemas of stored replies; set it before any is printed */
    struct awaited *window;  /* a ring, indexed by tag */
    size_t capacity;
    uint64_t added;
    uint64_t printed;
    size_t bytes; /* of the lines that are not answered yet */
    struct buffer line;
    uint64_t bad; /* neither ok nor rejected */
    uint64_t first_bad_line;
};

/* False if memory runs out. */
bool replies_init(struct replies *replies, uint64_t in_flight);
void replies_free(struct replies *replies);

bool replies_have_room(const struct replies *replies);

static inline bool replies_are_awaited(const struct replies *replies)
{
    return replies->printed < replies->added;
}

/* Adds the command that was sent with the tag `added`; or, with `refusal`, one that was not sent.
 * There must be room. */
void replies_add(struct replies *replies, const struct line *line, const struct request *request,
                 const relive_error *refusal);
/* Takes the answer over. */
void replies_answer(struct replies *replies, relive_answer *answer);
/* Prints those whose turn has come. */
void replies_print(struct replies *replies);

#endif
