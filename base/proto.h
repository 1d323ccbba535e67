/* What protobuf-c lacks: limits on nesting, deep copies, and a look for unknown fields. */
#ifndef RELIVE_BASE_PROTO_H
#define RELIVE_BASE_PROTO_H

#include "base/allocator.h"
#include "base/bytes.h"

#include <relive/status.h>

/* RELIVE_INVALID if it, or a type that it reaches, was compiled without names (CODE_SIZE). */
relive_status rl_proto_check_descriptor(const ProtobufCMessageDescriptor *descriptor,
                                        const struct allocator *allocator, relive_error *error);

/* Checks the depth, then unpacks. RELIVE_INVALID or RELIVE_NO_MEMORY. */
relive_status rl_proto_unpack(const ProtobufCMessageDescriptor *descriptor, struct slice bytes,
                              ProtobufCAllocator *allocator, ProtobufCMessage **message,
                              relive_error *error);

/* A message at its defaults, or NULL. */
ProtobufCMessage *rl_proto_create(const ProtobufCMessageDescriptor *descriptor,
                                  const struct allocator *allocator);
/* Takes NULL. */
void rl_proto_free(ProtobufCMessage *message, const struct allocator *allocator);

/* At any depth. An enum value that the descriptor does not list counts too. */
bool rl_proto_has_unknown_fields(const ProtobufCMessage *message);

#endif
