/* A protobuf type as bytes, enough to decode and print its messages without the user's code. */
#ifndef RELIVE_BASE_SCHEMA_H
#define RELIVE_BASE_SCHEMA_H

#include "base/arena.h"
#include "base/buffer.h"

#include <relive/status.h>

/* Appends the type and all that it reaches. The same .proto always gives the same bytes. */
relive_status rl_schema_encode(const ProtobufCMessageDescriptor *descriptor, struct buffer *to,
                               relive_error *error);

/* Builds a descriptor, in the arena, that protobuf-c can unpack and pack with. The bytes are not
 * trusted: RELIVE_DAMAGED if they make no sense, RELIVE_NEWER_FORMAT if they are of a later
 * version. */
relive_status rl_schema_decode(struct slice bytes, struct arena *arena,
                               const ProtobufCMessageDescriptor **descriptor, relive_error *error);

#endif
