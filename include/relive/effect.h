/* Effects on the outside world, such as charging a card. Room: runtime.
 *
 * A turn records a request. Once that is on disk the host gets it, by the `perform` of
 * relive_options or through an inbox, does the work, and ends the attempt with one of three calls.
 * The result reaches the actor exactly once. The work itself is offered at least once, always under
 * the same key: give that to the other side, so that it can tell a repeat. */
#ifndef RELIVE_EFFECT_H
#define RELIVE_EFFECT_H

#include <relive/schedule.h>
#include <relive/send.h>
#include <relive/turn.h>

RELIVE_BEGIN_DECLARATIONS

/* An effect's key: a UUID and its NUL. */
#define RELIVE_EFFECT_KEY_BYTES 37

/* ---- The actor's side ---- */

/* For a durable actor's `decide` or `then`. A turn that rejects or fails requests nothing. Unless
 * `key` is NULL it gets the idempotency key, lent with the turn. */
RELIVE_API relive_status relive_request_effect(relive_turn *turn, const ProtobufCMessage *request,
                                               const char **key);

/* The result comes to `decide` as a durable message: the host's payload, or one of these types. */
#define RELIVE_EFFECT_DONE "relive.EffectDone"     /* the host completed it with no payload */
#define RELIVE_EFFECT_FAILED "relive.EffectFailed" /* its bytes are the host's text */

/* Which effect a result belongs to. */
typedef struct relive_effect_result {
    const char *key;
    const relive_message *request;
    const char *failure; /* NULL unless the host called relive_effect_fail */
    uint32_t attempts;
} relive_effect_result;

/* NULL unless the turn's message is the result of an effect. Lent with the turn. */
RELIVE_API const relive_effect_result *relive_turn_effect(relive_turn *turn);

/* ---- The host's side ---- */

/* Lent for the callback, or until the answer that carries it is freed. Only the key is needed to
 * end the attempt. */
typedef struct relive_effect {
    char key[RELIVE_EFFECT_KEY_BYTES];
    const char *actor;
    const char *correlation; /* or NULL */
    const relive_message *request;
    int64_t requested_at;
    uint64_t position; /* for relive_journal_schema */

    /* 1 the first time; in a listing, how many have begun. It is on disk before the host sees it,
     * so it never repeats, but a restart or a failed commit can make it skip. */
    uint32_t attempt;
    const char *last_error; /* the text last given to relive_effect_retry; else "" */
    int64_t retry_at;       /* in a listing, the time that it is put off until; else 0 */
} relive_effect;

/* From now on effects come through this inbox, among its answers, so that one
 * descriptor serves the host's whole loop. RELIVE_MISUSE if the system has a `perform`, or another
 * inbox that takes them. Closing the inbox gives back those that were not taken from it. */
RELIVE_API relive_status relive_inbox_carry_effects(relive_inbox *inbox, relive_error *error);
/* The effect that it carries, or NULL if it is the answer to a send. Ask this first: the fields of
 * an answer that carries an effect mean nothing. */
RELIVE_API const relive_effect *relive_answer_effect(const relive_answer *answer);

/* Each attempt is owed exactly one of the next three calls, and counts against `max_effects` until
 * then. They are safe from any thread and inside `perform`, in any order, and never wait. After
 * RELIVE_OK the library stores the outcome, again if a commit fails; if the process ends first, the
 * effect comes back. RELIVE_NOT_FOUND if the host holds no attempt with this key, as on a second
 * call. RELIVE_CLOSED once a shutdown has stopped the actors: it comes back at the next open. After
 * any other status the host still holds it. On a shared store, make them on the node that offered
 * the attempt; RELIVE_NOT_FOUND there may also mean that another node has taken the effect over. */

/* `result` may be NULL. A protobuf descriptor must outlive the system. Under a budget, a result,
 * like a request, may have a sixteenth of `max_bytes`; a larger one is RELIVE_INVALID. */
RELIVE_API relive_status relive_effect_complete(relive_system *system, const char *key,
                                                const ProtobufCMessage *result,
                                                relive_error *error);
/* Gives up for good. Use it only if you know that the work was not done. */
RELIVE_API relive_status relive_effect_fail(relive_system *system, const char *key,
                                            const char *text, relive_error *error);
/* Has it offered again after the delay, which survives a restart. Others take its room meanwhile.
 * `text`, which may be NULL, says why. The delay is at most RELIVE_MAX_DELAY_MS. */
RELIVE_API relive_status relive_effect_retry(relive_system *system, const char *key,
                                             uint64_t delay_ms, const char *text,
                                             relive_error *error);

/* ---- Unfinished effects ---- */

/* Runs on the caller's thread, outside any transaction. Any status but RELIVE_OK ends the listing,
 * which then returns it. */
typedef relive_status relive_effect_fn(void *context, const relive_effect *effect);

/* By key, which is oldest first to the millisecond. It works on a journal opened with RELIVE_READ.
 * If it meets damage it lists what it can, then says so. */
RELIVE_API relive_status relive_list_effects(relive_journal *journal, relive_effect_fn *each,
                                             void *context, relive_error *error);

RELIVE_END_DECLARATIONS
#endif
