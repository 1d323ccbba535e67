/* A stored or returned message as a JSON value. */
#ifndef RELIVE_CLI_PAYLOAD_H
#define RELIVE_CLI_PAYLOAD_H

#include "base/buffer.h"

#include <relive/journal.h>
#include <relive/kind.h>

/* Where to look for the schema of a protobuf message that carries none, in this order. */
struct schema_sources {
    const relive_kind *kind; /* may be NULL */
    relive_journal *journal;
    uint64_t position;
};

/* Always appends a value. If it fails, the value is the message's bytes in base64. */
relive_status payload_write(struct buffer *to, const relive_message *message,
                            struct schema_sources sources, relive_error *error);

/* The descriptor with this name in a list that ends in NULL or is NULL; or NULL. */
const ProtobufCMessageDescriptor *payload_find_type(const ProtobufCMessageDescriptor *const *list,
                                                    const char *type);

#endif
