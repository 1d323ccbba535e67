/* The owner's side of one connection, which has a thread to itself so that it may wait. */
#ifndef RELIVE_RUNTIME_CONTROL_CLIENT_H
#define RELIVE_RUNTIME_CONTROL_CLIENT_H

#include "base/host.h"
#include "runtime/control/link.h"
#include "runtime/control/operation.h"

enum client_state {
    CLIENT_ABSENT,
    CLIENT_OPERATING, /* a shutdown waits for it before anything stops */
    CLIENT_SENDING,   /* it ends once the shutdown has answered its commands */
};

/* What all the clients of a system share. */
struct venue {
    relive_system *system;
    const struct host *host;
    atomic_bool is_halted;
    int halted;             /* a descriptor that is readable from then on */
    atomic_bool hands_over; /* see rl_control_hand_over */
};

struct client {
    const struct venue *venue;
    struct task *task;
    atomic_int state;
    struct link link;
    struct control_call call;
    bool has_left; /* it takes no more rows */
};

/* Serves the link to its end, closes it, and becomes absent. */
step_fn rl_client_serve;

/* Puts the last frame. */
void rl_client_put_end(struct link *link, relive_status status, const char *message,
                       bool hands_over);

/* The request `send`, which unlike an operation goes on reading from its client. */
relive_status rl_client_relay(struct client *client, relive_error *error);

#endif
