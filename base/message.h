/* Inside payloads and messages: checking and encoding the one, lending the other. */
#ifndef RELIVE_BASE_MESSAGE_H
#define RELIVE_BASE_MESSAGE_H

#include "base/arena.h"
#include "base/buffer.h"

#include <relive/message.h>
#include <relive/status.h>

/* A caller's payload, checked and measured but not yet encoded. It borrows the caller's memory. */
struct payload {
    struct slice type; /* a NUL follows it */
    relive_encoding encoding;
    const ProtobufCMessageDescriptor *descriptor; /* of protobuf, where it is known */
    const ProtobufCMessage *unpacked;             /* NULL if it is encoded already... */
    const void *data;                             /* ...and then these are its bytes */
    size_t size;                                  /* encoded */
};

/* RELIVE_INVALID for NULL, a bad type name, a descriptor without names, malformed JSON, nesting
 * past the limit, a message that protobuf-c could not pack or unpack again, or more than
 * `max_bytes`. */
relive_status rl_payload_check(struct payload *payload, const ProtobufCMessage *given,
                               size_t max_bytes, const struct allocator *allocator,
                               relive_error *error);
/* Writes its `size` bytes. */
void rl_payload_encode(const struct payload *payload, uint8_t *to);

/* The stored form of a payload, in records and snapshots, takes up the rest of what holds it:
 * u8 encoding, varint size of the type, the type, a NUL, the data. */
size_t rl_payload_stored_size(const struct payload *payload);
void rl_payload_store(const struct payload *payload, uint8_t *to);

/* Borrows its type and data. What is decoded from it is allocated in `arena`, and dies with it. */
struct relive_message {
    struct slice type; /* a NUL follows it */
    struct slice data;
    relive_encoding encoding;
    const ProtobufCMessageDescriptor *descriptor; /* where it is known */
    struct arena *arena;
    /* relive_message_as takes a const message, yet keeps what it decoded: it writes through this,
     * which rl_message_lend sets. */
    relive_message *self;
    const ProtobufCMessage *decoded;
    struct other_decoding *others; /* by other descriptors of the same name */
    const char *text;              /* what relive_message_text gave */
    /* Why relive_message_as gave NULL for the right type: RELIVE_INVALID or RELIVE_NO_MEMORY. */
    relive_status decode_failure;
};

/* Readies a message whose type, data, encoding and descriptor are set. It must not move after. */
static inline const relive_message *rl_message_lend(relive_message *message, struct arena *arena)
{
    message->arena = arena;
    message->self = message;
    message->decoded = NULL;
    message->others = NULL;
    message->text = NULL;
    message->decode_failure = RELIVE_OK;
    return message;
}

/* Sets the type, data and encoding from the stored form, and no descriptor. False if malformed. */
bool rl_message_parse(relive_message *message, struct slice stored);

/* RELIVE_INVALID unless the text is UTF-8 of 1 to `max_bytes` bytes. `what` is for the error, such
 * as "the actor's name". It reads no further than the limit. */
relive_status rl_name_check(const char *text, size_t max_bytes, const char *what,
                            struct slice *name, relive_error *error);

#endif
