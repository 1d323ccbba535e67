/* The source of durable messages: which of those in LIST_MESSAGES have a copy in memory.
 *
 * A message's key is its receiver and its place. As a rule its copy comes straight from the turn
 * that posted it, and the agenda is not read. A receiver has a channel while it has copies or a
 * backlog. On a shared store the copies come by way of intake.h.
 *
 * Invariants:
 * 1. A channel's copies are the oldest of its pending messages, in order and without a gap.
 * 2. Once one of them falters, all the others are stale. The channel is read again from its start
 *    only when all are done, so no message that was consumed is found again.
 * 3. While a receiver without a channel may have pending messages, a sweep of the list is due, and
 *    every new channel starts by reading. */
#ifndef RELIVE_RUNTIME_MAIL_CHANNELS_H
#define RELIVE_RUNTIME_MAIL_CHANNELS_H

#include "runtime/mail/post.h"

relive_status rl_channels_open(struct durables *durables, relive_error *error);
void rl_channels_close(struct durables *durables);

/* Part of the post's step. */
int64_t rl_channels_step(struct channels *channels);

/* Takes the copy of a message whose turn has completed, in the writer's step. It has its key and
 * place if it `is_stored`; else nobody knows if it is. */
void rl_channels_offer(struct channels *channels, struct delivery *delivery, bool is_stored);
/* For a message that is stored, and has no copy. */
void rl_channels_miss(struct channels *channels, struct digest receiver);
/* Trusts no copy of these shards' messages, and finds in the agenda all that is pending. */
void rl_channels_read_again(struct channels *channels, shard_set shards);

/* Tries at once all that waits out a backoff, as if it had never been tried. */
void rl_channels_retry(struct channels *channels);
/* RELIVE_OK if no message is pending, RELIVE_STOPPED if all that are cannot be delivered, or else
 * RELIVE_TIMEOUT with no error. */
relive_status rl_channels_check_quiet(struct channels *channels, relive_error *error);
/* If this node cannot deliver to the receiver, the error gets the latest such trouble. */
bool rl_channels_is_stuck(struct channels *channels, struct digest receiver, relive_error *error);

#endif
