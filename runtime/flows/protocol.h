/* What a flow's driver and its actors say to each other, and what the actors journal.
 *
 * Commands and replies are bytes. Numbers are varints, but for times and values, which are u64.
 *
 *     Take    := u8 TAKE_ flags, now, item*        a chunk's inputs, or a part of them
 *     item    := u8 ITEM_ flags, time, [value], [sized text]
 *     Results := (batch, u8 state function, sized figures)*    none for the actor's own local ones
 *     Score   := nothing                           runs the triggers that waited for results
 *     Report  := u8 whether the input has ended    asks for all the batches that lack a result;
 *                                                  an actor with no event yet stores an empty tally
 *
 *     reply   := first ordinal, first item, stride, note*
 *     note    := u8 NOTE_PASS, NOTE_OUTLIER or NOTE_WINDOW, ordinal
 *              | u8 NOTE_EVENT, ordinal, sized JSON
 *              | u8 NOTE_MEMBER, windows, sized JSON
 *              | u8 NOTE_OVERSIZE, bytes, events       a window that is past a limit, and left out
 *              | u8 NOTE_EXCESS, events                those that a trigger emitted past the limit
 *              | u8 NOTE_TOO_DEEP, levels allowed      an emitted event that is left out
 *              | u8 NOTE_BATCH, batch, first seq, last seq, u64 start
 *
 * Windows overlap, so a reply holds each of their events once, as a member of the next so many.
 *
 * An actor numbers the inputs that it takes from 1; ordinal 0 is the passing of time. The head of
 * the reply to a Take says which item each ordinal is. Take and Score go under command ids, so a
 * chunk that is run again gets the same replies; Results and Report can simply be repeated. */
#ifndef RELIVE_RUNTIME_FLOWS_PROTOCOL_H
#define RELIVE_RUNTIME_FLOWS_PROTOCOL_H

#include "base/bytes.h"

#define COMMAND_TAKE "flow.Take"
#define COMMAND_RESULTS "flow.Results"
#define COMMAND_SCORE "flow.Score"
#define COMMAND_REPORT "flow.Report"
#define REPLY_NOTES "flow.Notes"
#define WINDOW_DUE "flow.Due" /* a timer's message, and the effect that tells the driver */

/* The events of a node's actors, all JSON. */
#define EVENT_INPUT "flow.Input"   /* value, text or event; at, skipped, other (a copy's) */
#define EVENT_LOGGED "flow.Logged" /* the event itself */
#define EVENT_TALLY "flow.Tally"   /* seen, count, passed, skipped: inputs that are only counted */
#define EVENT_TICK "flow.Tick"     /* at */
#define EVENT_END "flow.End"       /* closes the batch of all events so far */
#define EVENT_RESULT "flow.Result" /* batch, source, state */
#define EVENT_SCORED "flow.Scored"

enum {
    TAKE_RECORDED = 1, /* the times are those of recording */
    TAKE_TICK = 2      /* a timer has fired */
};

enum {
    ITEM_VALUE = 1,
    ITEM_TEXT = 2,
    ITEM_SKIPPED = 4
};

/* These numbers are stored, in the answers to commands. */
enum note {
    NOTE_PASS = 0,
    NOTE_OUTLIER = 1,
    NOTE_EVENT = 2,
    NOTE_BATCH = 3,
    NOTE_MEMBER = 4,
    NOTE_WINDOW = 5,
    NOTE_OVERSIZE = 6,
    NOTE_EXCESS = 7,
    NOTE_TOO_DEEP = 8,
};

struct reply_head {
    uint64_t first_ordinal, first_item, stride;
};

static inline struct reply_head rl_reply_head_read(struct reader *reader)
{
    struct reply_head head = {.first_ordinal = rl_read_varint(reader)};
    head.first_item = rl_read_varint(reader);
    head.stride = rl_read_varint(reader);
    return head;
}

#endif
