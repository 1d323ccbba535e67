/* A stored or returned message as a JSON value. */
#include "cli/payload.h"

#include "base/proto_json.h"

const ProtobufCMessageDescriptor *payload_find_type(const ProtobufCMessageDescriptor *const *list,
                                                    const char *type)
{
    for (; list && *list; list++)
        if ((*list)->name && strcmp((*list)->name, type) == 0)
            return *list;
    return NULL;
}

static const ProtobufCMessageDescriptor *find_in_kind(const relive_kind *kind, const char *type)
{
    const ProtobufCMessageDescriptor *const state[] = {kind->state, NULL};
    const ProtobufCMessageDescriptor *found = payload_find_type(state, type);
    if (!found)
        found = payload_find_type(kind->events, type);
    return found ? found : payload_find_type(kind->commands, type);
}

relive_status payload_write(struct buffer *to, const relive_message *message,
                            struct schema_sources sources, relive_error *error)
{
    relive_raw raw = relive_message_raw(message);
    const ProtobufCMessageDescriptor *descriptor = raw.descriptor;
    if (raw.encoding == RELIVE_PROTOBUF && !descriptor && sources.kind)
        descriptor = find_in_kind(sources.kind, raw.type);
    if (raw.encoding == RELIVE_PROTOBUF && !descriptor) {
        relive_status status =
            relive_journal_schema(sources.journal, raw.type, sources.position, &descriptor, error);
        if (status != RELIVE_OK) {
            rl_message_to_json(to, message, NULL, NULL);
            return status;
        }
    }
    return rl_message_to_json(to, message, descriptor, error);
}
