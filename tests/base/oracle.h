/* Holds our protobuf codec to protobuf-c's results. Each check gives NULL, or what differs. */
#ifndef RELIVE_TESTS_BASE_ORACLE_H
#define RELIVE_TESTS_BASE_ORACLE_H

#include "base/proto.h"

/* The size and the bytes, of a message that is fit to be packed. */
const char *packing_differs(const ProtobufCMessage *message, struct arena *arena);

/* Whether the bytes are accepted, each field that they decode to, and then the packing of that. */
const char *decoding_differs(const ProtobufCMessageDescriptor *type, struct slice wire,
                             struct arena *arena, bool *is_accepted);

#endif
