/* The post: hands pending letters to their actors, and deals with those that are poison.
 *
 * A source, such as the messages or the timers, reads an entry of the agenda and issues a delivery:
 * a copy in memory, which can be lost at any time. The entry stays until the actor's turn consumes
 * it. A source bounds its deliveries, and has at most one under way for an entry. They reach
 * mailboxes in the order they were issued, whatever those mailboxes' policies.
 *
 * On a shared store a delivery is stale unless its shard is open, and held since its `mark`. */
#ifndef RELIVE_RUNTIME_MAIL_POST_H
#define RELIVE_RUNTIME_MAIL_POST_H

#include "journal/agenda.h"
#include "runtime/durable/durables.h"
#include "runtime/durable/service.h"
#include "runtime/mail/letter.h"

struct delivery;

extern const struct service rl_post_service;

enum delivery_outcome {
    DELIVERY_CONSUMED, /* handled, rejected or parked; that is on disk */
    DELIVERY_STALE,    /* `is_current` said no, or the post took it back; nobody's fault */
    DELIVERY_FAILED,   /* its handler did, which is counted; issue it again after a backoff */
    DELIVERY_DROPPED,  /* the actor or the store could not take it; the same */
};

/* One actor's deliveries from one source. A name can pass to a new actor while the old one's
 * mailbox still holds some, so the order of issue alone would not keep them in order. */
struct delivery_line {
    uint32_t joined;
    atomic_uint taken;
};

/* All but `consume` and `done` may be NULL. */
struct delivery_source {
    /* From any thread, and cheap: false spares the post some work. */
    bool (*is_wanted)(const struct delivery *delivery);
    /* In the actor's turn, with its state loaded: PACE_DONE, or PACE_PARK to be asked again once
     * the actor's turns so far have settled. */
    enum pace (*admit)(struct cell *cell, const struct delivery *delivery);
    /* Right after that. RELIVE_OK to handle it, RELIVE_NOT_FOUND if it is stale; else it is
     * dropped. */
    relive_status (*is_current)(struct cell *cell, const struct delivery *delivery,
                                relive_error *error);
    /* Adds to the turn's draft what ends the entry. It runs before the handler, whose own changes
     * so count last, and again if the draft is cleared. Errors go in the turn's. */
    relive_status (*consume)(relive_turn *turn, const struct delivery *delivery);
    /* From any thread, as soon as it will not be consumed: before its actor takes other mail. It
     * may come twice, and under the post's lock. */
    void (*falter)(const struct delivery *delivery);
    /* Last, exactly once, with no lock held, perhaps in the writer's step or in rl_post_issue.
     * `why` is for the last two outcomes. After a drop only the agenda tells if the entry is still
     * there, and only after rl_writer_check_ready. */
    void (*done)(const struct delivery *delivery, enum delivery_outcome outcome, const char *why);
};

struct delivery {
    /* Set by the source. */
    const struct delivery_source *source;
    void *context;
    struct agenda_key key;
    struct place place;
    struct due due;    /* only kept for it */
    uint64_t mark;     /* rl_cluster_mark, from before the entry was read or written */
    bool may_have_run; /* under an earlier owner; so after an unclean stop it runs alone */
    bool is_new;       /* it has just been committed, so nothing is on record against it */

    /* For the source to read. */
    struct letter letter;
    bool is_poison; /* the turn parks it, and runs no handler */

    /* The post's own. */
    uint8_t stage;
    uint8_t outcome;
    bool is_marked;
    bool has_faltered;
    uint32_t attempts;
    uint32_t number; /* in its line */
    struct delivery_line *line;
    char *why;     /* of its last failure */
    char *refusal; /* why its turn was not stored, if that was no failure */
    struct post *post;
    struct envelope *envelope;
    struct slice stored;
    uint8_t bytes[];
};

static inline shard_set rl_delivery_shard(const struct delivery *delivery)
{
    return rl_shard_bit(rl_shard_of_owner(delivery->key.owner));
}

/* Owed before it is issued. It is stale unless its actor has taken all that joined before it, back
 * to one that `is_first`: that had no other under way. The line lasts until `done`. */
static inline void rl_delivery_join(struct delivery *delivery, struct delivery_line *line,
                                    bool is_first)
{
    if (is_first)
        atomic_store(&line->taken, line->joined);
    delivery->line = line;
    delivery->number = line->joined++;
}

/* With a copy of the stored letter. RELIVE_DAMAGED if that is malformed. */
relive_status rl_delivery_create(struct post *post, struct slice stored_letter,
                                 struct delivery **created, relive_error *error);
/* For one that was never issued. */
void rl_delivery_free(struct delivery *delivery);
/* Takes it. From any thread, with no lock held; it never waits. */
void rl_post_issue(struct delivery *delivery);

/* The delivery that the turn is handling, or NULL. */
const struct delivery *rl_turn_delivery(const relive_turn *turn);

/* RELIVE_INVALID unless it is the name of an actor of one of the system's kinds. */
relive_status rl_mail_check_receiver(const struct durables *durables, const char *name,
                                     relive_error *error);
/* Makes the letter a durable message of the draft, and adds its copy in memory to `copies`. The
 * caller notes the payload's type with the writer. */
relive_status rl_mail_add(struct durables *durables, struct draft *draft,
                          const struct letter *letter, struct envelope_queue *copies,
                          relive_error *error);
/* Owed for all copies: from the completion of the draft's submission, with its status and position;
 * or with RELIVE_NOT_STORED if the draft is given up. */
void rl_mail_release(struct durables *durables, struct envelope_queue *copies, relive_status status,
                     uint64_t position);

#endif
