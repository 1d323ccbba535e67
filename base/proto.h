/* What protobuf-c lacks: limits on nesting, quick packing and decoding, deep copies, and a look for
 * unknown fields. */
#ifndef RELIVE_BASE_PROTO_H
#define RELIVE_BASE_PROTO_H

#include "base/arena.h"
#include "base/bytes.h"

#include <relive/status.h>

/* RELIVE_INVALID if it, or a type that it reaches, was compiled without names (CODE_SIZE). */
relive_status rl_proto_check_descriptor(const ProtobufCMessageDescriptor *descriptor,
                                        const struct allocator *allocator, relive_error *error);

/* Descriptors of messages, or of enums, each once. */
struct type_list {
    const void **types;
    size_t count;
    size_t capacity;
};

/* Where the type is in the list; `count` if it is not there. */
size_t rl_type_list_find(const struct type_list *list, const void *type);

/* The same check, which also lists the type and all that it reaches, breadth first, in lists that
 * start zeroed. The caller releases their `types`, after a failure too. */
relive_status rl_proto_list_types(const ProtobufCMessageDescriptor *descriptor,
                                  const struct allocator *allocator, struct type_list *messages,
                                  struct type_list *enums, relive_error *error);

/* RELIVE_INVALID unless protobuf-c can pack a caller's message, in at most `max_bytes`, and unpack
 * it again. Gives its packed size. */
relive_status rl_proto_measure(const ProtobufCMessage *message, size_t max_bytes, size_t *size,
                               relive_error *error);

/* Writes the bytes that were measured, which are those of protobuf_c_message_pack. Gives their end.
 */
uint8_t *rl_proto_pack(const ProtobufCMessage *message, uint8_t *to);

/* rl_proto_measure's check for a message that is to be put inside another. It may lack required
 * fields, and must leave one level of nesting for its parent. */
relive_status rl_proto_check_child(const ProtobufCMessage *message, relive_error *error);

/* Checks the depth, then unpacks. RELIVE_INVALID or RELIVE_NO_MEMORY. */
relive_status rl_proto_unpack(const ProtobufCMessageDescriptor *descriptor, struct slice bytes,
                              ProtobufCAllocator *allocator, ProtobufCMessage **message,
                              relive_error *error);
/* The same result, sooner, for a message that dies with the arena. */
relive_status rl_proto_decode(const ProtobufCMessageDescriptor *descriptor, struct slice bytes,
                              struct arena *arena, ProtobufCMessage **message, relive_error *error);
/* Its quick part. RELIVE_INVALID says only that the bytes are left to rl_proto_unpack. */
relive_status rl_proto_decode_orderly(const ProtobufCMessageDescriptor *descriptor,
                                      struct slice bytes, struct arena *arena,
                                      ProtobufCMessage **message);
/* For bytes that have been decoded. RELIVE_INVALID names the first string that is not UTF-8, or
 * that a NUL cuts short: no text made from the message could stand for those bytes. */
relive_status rl_proto_check_strings(const ProtobufCMessageDescriptor *descriptor,
                                     struct slice bytes, relive_error *error);
/* Whether it is their nesting that keeps the bytes from being unpacked. */
bool rl_proto_is_too_deep(const ProtobufCMessageDescriptor *descriptor, struct slice bytes);

/* Sets `sizeof_message` bytes to the type's defaults. */
void rl_proto_init(const ProtobufCMessageDescriptor *descriptor, ProtobufCMessage *message);
/* A message at its defaults, or NULL. */
ProtobufCMessage *rl_proto_create(const ProtobufCMessageDescriptor *descriptor,
                                  const struct allocator *allocator);
/* A deep copy of a message that has passed a check above, or NULL. */
ProtobufCMessage *rl_proto_copy(const ProtobufCMessage *message, const struct allocator *allocator);
/* Deep-copies one value of the field. False if memory runs out; `to` then owns nothing. */
bool rl_proto_copy_value(const ProtobufCFieldDescriptor *field, void *to, const void *from,
                         const struct allocator *allocator);
/* Takes NULL, and any depth. */
void rl_proto_free(ProtobufCMessage *message, const struct allocator *allocator);
/* Frees what one value of the field points to, unless that is the field's default. */
void rl_proto_free_value(const ProtobufCFieldDescriptor *field, void *value,
                         const struct allocator *allocator);

/* Of a message within the nesting limit, at any depth. An enum value that the descriptor does not
 * list counts too. */
bool rl_proto_has_unknown_fields(const ProtobufCMessage *message);

#endif
