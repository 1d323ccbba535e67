/* A stored message as a JSON value. */
#ifndef RELIVE_CLI_PAYLOAD_H
#define RELIVE_CLI_PAYLOAD_H

#include "runtime/control/showing.h"

static inline relive_status payload_write(struct buffer *to, const relive_message *message,
                                          struct schema_sources sources, relive_error *error)
{
    return rl_show_message(to, message, sources, error);
}

#endif
