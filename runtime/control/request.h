/* One line of `send`'s input, {"actor","type","data","id"}, as a command ready to send. */
#ifndef RELIVE_RUNTIME_CONTROL_REQUEST_H
#define RELIVE_RUNTIME_CONTROL_REQUEST_H

#include "base/json.h"
#include "runtime/control/sender.h"

#include <relive/kind.h>

/* It is used for line after line, and keeps its memory. It must not move. */
struct request {
    const char *holder; /* of the kinds, for errors */
    struct arena arena;
    struct buffer decoded; /* the bytes of base64 data */

    /* As given, as far as the line could be read; else NULL. */
    const struct json *id_value;
    const struct json *actor_value;

    /* Set if the line is good. All of it borrows from the request or the line. */
    const char *id;          /* NULL if there is none */
    const char *correlation; /* the same */
    const char *actor;
    const relive_kind *kind;
    const ProtobufCMessage *message;
    relive_raw raw;
};

struct request rl_request_create(const struct allocator *allocator, const char *holder);
void rl_request_free(struct request *request);

/* RELIVE_INVALID says what is wrong with the line. */
relive_status rl_request_parse(struct request *request, const struct line *line,
                               const relive_kind *const *kinds, relive_error *error);

#endif
