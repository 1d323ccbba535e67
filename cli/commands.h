/* `send`'s input and output, which last while the store's owner may change. */
#ifndef RELIVE_CLI_COMMANDS_H
#define RELIVE_CLI_COMMANDS_H

#include "cli/lines.h"

struct commands {
    struct lines lines;
    uint64_t in_flight;
    /* Lines that went to an owner and have had no reply, from `answered` on. Those from `given` on
     * were given to an owner that left without taking them. */
    struct buffer kept;
    size_t answered;
    size_t given;

    uint64_t last_taken; /* line numbers */
    uint64_t last_kept;
    uint64_t last_replied;
    uint64_t first_bad;
    uint64_t replies;
    uint64_t bad; /* neither ok nor rejected */
};

/* As `next` and `print` of a sender, with the commands as their context. */
bool commands_next(void *context, struct line *line);
reply_fn commands_print;

/* Keeps the line that was just taken, unless it is kept already. False if memory runs out. */
bool commands_keep(struct commands *commands, const struct line *line);
/* Takes the oldest line that was given out and is kept. It is lent until the next is kept. */
bool commands_release(struct commands *commands, struct line *line);

/* After a signal, or once nobody takes the output. */
bool commands_must_stop(void);
/* Flushes the output. Then waits for the descriptor, for input if that is wanted, which it reads,
 * and for a reason to stop unless the caller knows of one. */
void commands_await(struct commands *commands, bool wants_input, int descriptor, short events,
                    int timeout_ms, bool is_stopping);

/* Says what did not succeed, and what was not sent. */
void commands_summarise(struct commands *commands);

#endif
