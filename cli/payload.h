/* A stored message as a JSON value. */
#ifndef RELIVE_CLI_PAYLOAD_H
#define RELIVE_CLI_PAYLOAD_H

#include "runtime/control/showing.h"

#include <string.h>

static inline relive_status payload_write(struct buffer *to, const relive_message *message,
                                          struct schema_sources sources, relive_error *error)
{
    return rl_show_message(to, message, sources, error);
}

/* Whether they have one cause, at whichever byte of their payloads. */
static inline bool payload_failures_are_alike(const relive_error *one, const relive_error *other)
{
    const char *place = strstr(one->message, ", at byte ");
    return place ? strncmp(one->message, other->message, (size_t)(place + 1 - one->message)) == 0
                 : strcmp(one->message, other->message) == 0;
}

#endif
