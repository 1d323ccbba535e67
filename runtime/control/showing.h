/* Messages and kinds as the command shows them. A tool header. */
#ifndef RELIVE_RUNTIME_CONTROL_SHOWING_H
#define RELIVE_RUNTIME_CONTROL_SHOWING_H

#include "base/buffer.h"

#include <relive/journal.h>
#include <relive/kind.h>

/* Where to look for the schema of a protobuf message that carries none, in this order. */
struct schema_sources {
    const relive_kind *kind; /* may be NULL */
    relive_journal *journal;
    uint64_t position;
};

/* Always appends a JSON value. If it fails, the value is the message's bytes in base64. */
RELIVE_TOOL relive_status rl_show_message(struct buffer *to, const relive_message *message,
                                          struct schema_sources sources, relive_error *error);

/* The descriptor with this name in a list that ends in NULL or is NULL; or NULL. */
const ProtobufCMessageDescriptor *rl_descriptor_named(const ProtobufCMessageDescriptor *const *list,
                                                      const char *type);

/* RELIVE_INVALID names the kinds that `holder`, such as "the plug-in", has. */
RELIVE_TOOL relive_status rl_kind_for_actor(const relive_kind *const *kinds, const char *holder,
                                            const char *actor, const relive_kind **kind,
                                            relive_error *error);

/* Among its state, events and commands; or NULL. */
const ProtobufCMessageDescriptor *rl_kind_descriptor(const relive_kind *kind, const char *type);

#endif
