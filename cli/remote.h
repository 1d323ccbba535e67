/* The command's end of the control socket. */
#ifndef RELIVE_CLI_REMOTE_H
#define RELIVE_CLI_REMOTE_H

#include "runtime/control/link.h"

struct remote {
    struct link link; /* close it after use */
    uint64_t owner;   /* its process id */
    bool hands_over;  /* by its last frame, this process may own the store next */
};

/* Connects, and reads the greeting. RELIVE_NOT_FOUND if nobody listens, and RELIVE_OWNED if the
 * owner cannot be reached or does not answer. */
relive_status remote_connect(struct remote *remote, const char *store, relive_error *error);

typedef relive_status remote_own_fn(void *context, relive_error *error);

/* Tries `own`, and connects if that says RELIVE_OWNED. An owner that is opening or closing has no
 * socket for a moment, so it goes on trying both for a while. */
relive_status remote_connect_or_own(struct remote *remote, const char *store, remote_own_fn *own,
                                    void *context, bool *is_connected, relive_error *error);

void remote_request(struct remote *remote, const char *operation, struct slice arguments);
/* Writes what is to be written, and waits for a frame; for ever with -1. False if the owner is lost
 * or is silent for that long. */
bool remote_receive(struct remote *remote, int timeout_ms, struct control_frame *frame);
/* What an END frame says. */
relive_status remote_outcome(struct remote *remote, const struct control_frame *frame,
                             relive_error *error);
/* RELIVE_UNKNOWN. */
relive_status remote_lost(const struct remote *remote, relive_error *error);

#endif
