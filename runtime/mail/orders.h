/* Orders about parked letters, on a shared store. Only the holder of PARKED_SHARD changes those, so
 * that none is changed twice; any other node asks it through the exchange.
 *
 *     request := u8 1 to retry or 0 to discard, the letter's id
 *     reply   := u8 status, the error's text */
#ifndef RELIVE_RUNTIME_MAIL_ORDERS_H
#define RELIVE_RUNTIME_MAIL_ORDERS_H

#include "runtime/mail/post.h"

enum {
    PARKED_SHARD = 0 /* their keys have no owner */
};

struct orders {
    atomic_bool may_be_waiting;

    /* The step's own. */
    struct exchange *exchange; /* NULL until it is needed */
    int64_t next_look_at;
};

/* Waits for the outcome. */
relive_status rl_orders_give(struct post *post, const char *id, bool retries, relive_error *error);
/* Part of the post's step. It waits for the commit of each order that it takes. */
int64_t rl_orders_step(struct post *post);
void rl_orders_close(struct orders *orders);

#endif
