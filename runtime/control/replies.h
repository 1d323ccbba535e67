/* `send`'s replies: one for each command, printed in input order whatever order they come in. */
#ifndef RELIVE_RUNTIME_CONTROL_REPLIES_H
#define RELIVE_RUNTIME_CONTROL_REPLIES_H

#include "runtime/control/request.h"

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
    reply_fn *print;
    void *context;
};

/* False if memory runs out. */
bool rl_replies_init(struct replies *replies, const struct allocator *allocator, uint64_t in_flight,
                     reply_fn *print, void *context);
void rl_replies_free(struct replies *replies);

bool rl_replies_have_room(const struct replies *replies);

static inline bool rl_replies_are_awaited(const struct replies *replies)
{
    return replies->printed < replies->added;
}

/* Adds the command that was sent with the tag `added`; or, with `refusal`, one that was not sent.
 * There must be room. */
void rl_replies_add(struct replies *replies, const struct line *line, const struct request *request,
                    const relive_error *refusal);
/* Takes the answer over. */
void rl_replies_answer(struct replies *replies, relive_answer *answer);
/* Prints those whose turn has come. */
void rl_replies_print(struct replies *replies);

#endif
