/* Durable messages: from one durable actor to another, exactly once. Room: runtime.
 *
 * A message commits with the turn that posts it, and stays in the store until a turn of the
 * receiver commits it as consumed. A receiver gets its messages in the order of their commits,
 * through `decide`, one at a time. It cannot stash, defer or forward them, and a reply goes
 * nowhere: post one. A message that its receiver keeps failing on, or that kills the process, is
 * parked. */
#ifndef RELIVE_MAIL_H
#define RELIVE_MAIL_H

#include <relive/turn.h>

RELIVE_BEGIN_DECLARATIONS

/* For a durable actor's `decide` or `then`. A turn that rejects or fails posts nothing. If `to` is
 * no name of one of the system's kinds, this is RELIVE_INVALID, and so is the turn's answer unless
 * it goes on to reject. */
RELIVE_API relive_status relive_post(relive_turn *turn, const char *to,
                                     const ProtobufCMessage *message);

/* The actor that posted the turn's message, lent with the turn; NULL if it was not posted. */
RELIVE_API const char *relive_posted_by(const relive_turn *turn);

/* News of a message, which comes to its sender as a durable message of one of these types. */
#define RELIVE_RETURNED "relive.Returned" /* it has had no effect, and never will: compensate */
#define RELIVE_PARKED "relive.Parked"     /* it may still be retried: do not compensate yet */

/* Which message the news is about, and why. */
typedef struct relive_returned {
    const char *to;
    /* RELIVE_REJECTED; RELIVE_INVALID if it was unhandled; RELIVE_FAILED if it was parked. */
    relive_status reason;
    const char *text;
    const relive_message *message;
    const char *timer; /* its key, if the message was a durable timer's; else NULL */
} relive_returned;

/* NULL unless the turn's message is such news. Lent with the turn. */
RELIVE_API const relive_returned *relive_turn_returned(relive_turn *turn);

/* Waits until no durable message is pending, those that it causes meanwhile included. A shutdown
 * does not: it leaves them for the next open. RELIVE_STOPPED, with a receiver and the cause, if
 * only messages that cannot be delivered now are left; RELIVE_TIMEOUT if the time runs out.
 *
 * Beside other nodes, whose traffic may never end, it waits for all that the store held at the
 * call, and then for later messages until none is left, or for at least 16 generations and 2
 * seconds. Those that another node has not taken in `stuck_ms` count as not deliverable. A thread
 * that calls again within a second of RELIVE_TIMEOUT goes on with the same wait. */
RELIVE_API relive_status relive_await_mail(relive_system *system, uint32_t timeout_ms,
                                           relive_error *error);

/* ---- Pending and parked messages ---- */

/* A durable message in a listing. */
typedef struct relive_letter {
    const char *id; /* its place in the log, such as "1042.0" */
    const char *to;
    const char *from;        /* or NULL */
    const char *timer;       /* its key, if it is a durable timer's; else NULL */
    const char *correlation; /* or NULL */
    const relive_message *message;
    uint64_t position; /* for relive_journal_schema */

    /* For one that is parked. */
    int64_t parked_at;
    uint32_t attempts;
    const char *last_error;
} relive_letter;

/* Runs on the caller's thread, outside any transaction. The letter is lent. Any status but
 * RELIVE_OK ends the listing, which then returns it. */
typedef relive_status relive_letter_fn(void *context, const relive_letter *letter);

/* These two work on a journal opened with RELIVE_READ. If they meet damage they list what they can,
 * then say so. Pending messages come by receiver, and parked ones oldest first. */
RELIVE_API relive_status relive_list_pending(relive_journal *journal, relive_letter_fn *each,
                                             void *context, relive_error *error);
RELIVE_API relive_status relive_list_parked(relive_journal *journal, relive_letter_fn *each,
                                            void *context, relive_error *error);

/* These two return once the change is on disk, or RELIVE_NOT_FOUND if no such message is parked.
 * The first makes it pending again, behind its receiver's other messages. The second returns it to
 * its sender. */
RELIVE_API relive_status relive_retry_parked(relive_system *system, const char *id,
                                             relive_error *error);
RELIVE_API relive_status relive_discard_parked(relive_system *system, const char *id,
                                               relive_error *error);

RELIVE_END_DECLARATIONS
#endif
