/* Which messages are this node's to deliver, on a shared store, and in what order it hears of them.
 *
 * One cursor moves through LIST_MESSAGES in commit order, and offers each message that it passes to
 * the channels. It moves by reading. Where no other node has committed since, it also moves over a
 * turn of this node's own, whose copies then go on from memory.
 *
 * Invariants:
 * 1. A message is offered at most once, and after all earlier ones.
 * 2. No message past the cursor has had a copy here: a channel reads only as far as the cursor.
 * 3. What the cursor passed in a shard before it was adopted is found by a sweep. */
#ifndef RELIVE_RUNTIME_MAIL_INTAKE_H
#define RELIVE_RUNTIME_MAIL_INTAKE_H

#include "runtime/mail/post.h"

struct intake;

static inline bool rl_place_is_after(struct place a, struct place b)
{
    return a.position != b.position ? a.position > b.position : a.index > b.index;
}

relive_status rl_intake_open(struct post *post, struct intake **opened, relive_error *error);
/* Takes NULL. */
void rl_intake_close(struct intake *intake);

/* Part of the post's step. */
int64_t rl_intake_step(struct intake *intake);
/* For that step: sets `is_new` and `may_have_run`, by the delivery's key and place. */
void rl_intake_judge(const struct intake *intake, struct delivery *delivery);

/* As rl_channels_offer. */
void rl_intake_offer(struct intake *intake, struct delivery *delivery, bool is_stored);

/* After the first and the third, the post has to be woken. */
void rl_intake_gain(struct intake *intake, shard_set shards, shard_set unclean);
void rl_intake_lose(struct intake *intake, shard_set shards);
void rl_intake_expect(struct intake *intake);

/* Those whose messages it offers. It only reads an atomic. */
shard_set rl_intake_shards(const struct intake *intake);
/* Not under the channels' lock. */
struct place rl_intake_cursor(struct intake *intake);

#endif
