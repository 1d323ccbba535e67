/* The inside of the post, shared by its files: post.c issues deliveries and keeps suspects alone,
 * attempts.c keeps the record against a letter, and receive.c is the actor's side.
 *
 * Invariants:
 * 1. While a suspect is alone, nothing else is sent.
 * 2. A suspect is sent only once an attempt is on disk against it. That is taken back unless its
 *    handler fails or the process dies.
 * 3. The record against a letter is read only while no change to it is in flight. */
#ifndef RELIVE_RUNTIME_MAIL_POST_STATE_H
#define RELIVE_RUNTIME_MAIL_POST_STATE_H

#include "base/table.h"
#include "runtime/mail/orders.h"
#include "runtime/mail/post.h"

/* Of a suspect, under the post's lock. */
enum delivery_stage {
    STAGE_WAITING, /* for the deliveries before it */
    STAGE_MARKING,
    STAGE_SENT,
    STAGE_TAKEN,
    STAGE_REVOKED, /* its actor was too long in getting to it, and its mark is taken back */
};

/* How far a relive_await_mail on a shared store has come. */
struct mail_wait {
    uint64_t horizon; /* the last position of its round; 0 between two */
    uint64_t fingerprint;
    int64_t patience_ends;
    int64_t follows_until;
    uint32_t rounds;
    pthread_t thread;
    int64_t resumes_until;
};

struct post {
    struct durables *durables;
    struct cluster *cluster; /* these two are NULL unless the store is shared */
    struct intake *intake;
    _Atomic shard_set open; /* written under the lock */
    uint32_t max_attempts;
    atomic_bool is_changing_parked;
    struct orders orders;

    pthread_mutex_t lock;
    struct task *task; /* NULL once it has halted */
    struct envelope_queue waiting;
    bool is_issuing;     /* the step has taken one off `waiting`, and has not sent it yet */
    size_t running;      /* deliveries that were sent, and are not done */
    bool may_be_running; /* one was sent since a suspect last waited for the others */
    size_t notes;        /* changes to the record of attempts, in flight */
    bool has_attempts;   /* that record may not be empty */
    relive_status mark_status;
    struct delivery *alone;
    shard_set unsurveyed;            /* for attempts; nothing is issued before they are */
    bool has_new_suspects;           /* a shard among them came unclean */
    uint32_t under_way[SHARD_COUNT]; /* deliveries, notes, and those who have entered */
    struct mail_wait wait;           /* the last that timed out */

    /* The step's own. */
    uint32_t suspects_left;
    struct table patiences; /* by the receiver; at most one for each suspect */
    int64_t patience_ends;
    struct agenda_page page;
};

/* ---- post.c ---- */

void rl_post_wake(struct post *post);
/* Keeps the shard from being handed over until it has left. False if it is not open here. */
bool rl_post_enter(struct post *post, unsigned shard);
void rl_post_leave(struct post *post, unsigned shard);
/* The store's newest. */
relive_status rl_post_read_position(const struct post *post, uint64_t *position,
                                    relive_error *error);
/* False once it is sure to be stale. From any thread, and cheap. */
bool rl_delivery_is_wanted(const struct delivery *delivery);
/* Tells the source at once that it will not be consumed. */
void rl_delivery_falter(struct delivery *delivery);
/* Ends a delivery that was sent, and frees it. */
void rl_delivery_settle(struct delivery *delivery, enum delivery_outcome outcome, const char *why);
/* By its actor. False if it was revoked. */
bool rl_delivery_claim(struct delivery *delivery);

/* ---- attempts.c ---- */

/* What is on record against the letter of one entry. */
struct attempts {
    struct agenda_key key; /* the entry's */
    struct place place;
    uint32_t count;
    const char *why; /* of the last failure; NULL if that was a mark which nobody took back */
    uint64_t mark;   /* the cluster's, from before this was read */
};

/* Submits the record, or with a count of 0 its removal. With `is_mark`, the outcome is the post's
 * `mark_status` once no note is in flight. A note that is lost only leaves the count off by one. */
void rl_attempts_note(struct post *post, const struct attempts *attempts, bool is_mark);
/* For the step: sets the delivery's `attempts` and `why`. */
relive_status rl_attempts_look_up(struct post *post, struct delivery *delivery,
                                  relive_error *error);
/* For the step: sets `has_attempts`, and removes records whose letters are gone. */
void rl_attempts_survey(struct post *post, shard_set shards);
relive_status rl_attempts_forget(struct draft *draft, const struct delivery *delivery,
                                 relive_error *error);
/* Replaces the delivery's `why`. */
void rl_delivery_blame(struct delivery *delivery, const char *why);

/* ---- parked.c ---- */

/* RELIVE_END, with no error, if that is for another node to do. */
relive_status rl_parked_change_here(struct post *post, const char *id, bool retries,
                                    relive_error *error);

/* ---- receive.c ---- */

const struct delivery_hooks *rl_delivery_hooks(void);
release_fn rl_release_delivery;

#endif
