/* Protobuf to and from JSON, by the proto3 mapping. A tool header.
 *
 * Descriptors must have their names: see rl_proto_check_descriptor. */
#ifndef RELIVE_BASE_PROTO_JSON_H
#define RELIVE_BASE_PROTO_JSON_H

#include "base/json.h"

#include <relive/message.h>

/* With the .proto file's field names, and defaults shown. One line, as rl_json_write makes it. A
 * message nested past the limit, which only a state can be, sets the buffer's `failed`. */
RELIVE_TOOL void rl_proto_to_json(struct buffer *to, const ProtobufCMessage *message);

/* Builds the message in the arena. Takes .proto names and lowerCamelCase. RELIVE_INVALID names the
 * field's path for an unknown or repeated field, a wrong kind of value, or one out of range. */
RELIVE_TOOL relive_status rl_proto_from_json(const ProtobufCMessageDescriptor *descriptor,
                                             const struct json *value, struct arena *arena,
                                             ProtobufCMessage **message, relive_error *error);

/* Any message as a JSON value: protobuf by `descriptor` (if NULL, by the one that the message
 * carries), JSON as it is, and bytes as base64. Protobuf that has no descriptor, does not decode or
 * holds a string that cannot be printed whole is written as base64 too, and the call then fails and
 * says why. */
RELIVE_TOOL relive_status rl_message_to_json(struct buffer *to, const relive_message *message,
                                             const ProtobufCMessageDescriptor *descriptor,
                                             relive_error *error);

#endif
