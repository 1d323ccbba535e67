/* Messages and kinds as the command shows them. */
#include "runtime/control/showing.h"

#include "base/error.h"
#include "base/proto_json.h"

#include <relive/recovery.h>

const ProtobufCMessageDescriptor *rl_descriptor_named(const ProtobufCMessageDescriptor *const *list,
                                                      const char *type)
{
    for (; list && *list; list++)
        if ((*list)->name && strcmp((*list)->name, type) == 0)
            return *list;
    return NULL;
}

const ProtobufCMessageDescriptor *rl_kind_descriptor(const relive_kind *kind, const char *type)
{
    const ProtobufCMessageDescriptor *const state[] = {kind->state, NULL};
    const ProtobufCMessageDescriptor *found = rl_descriptor_named(state, type);
    if (!found)
        found = rl_descriptor_named(kind->events, type);
    return found ? found : rl_descriptor_named(kind->commands, type);
}

relive_status rl_show_message(struct buffer *to, const relive_message *message,
                              struct schema_sources sources, relive_error *error)
{
    relive_raw raw = relive_message_raw(message);
    const ProtobufCMessageDescriptor *descriptor = raw.descriptor;
    if (raw.encoding == RELIVE_PROTOBUF && !descriptor && sources.kind)
        descriptor = rl_kind_descriptor(sources.kind, raw.type);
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

relive_status rl_kind_for_actor(const relive_kind *const *kinds, const char *holder,
                                const char *actor, const relive_kind **kind, relive_error *error)
{
    *kind = relive_kind_of(kinds, actor);
    if (*kind)
        return RELIVE_OK;
    const char *slash = strchr(actor, '/');
    if (slash && slash != actor && slash[1])
        rl_error_set(error, RELIVE_INVALID, "actor " QUOTED " is of an unknown kind", actor);
    else
        rl_error_set(error, RELIVE_INVALID, "the name " QUOTED " is not of the form kind/id",
                     actor);
    rl_error_set(error, RELIVE_INVALID, "%s; %s has%s", error->message, holder,
                 kinds[0] ? "" : " none");
    for (size_t i = 0; kinds[i]; i++)
        rl_error_set(error, RELIVE_INVALID, "%s%s%s", error->message, i ? ", " : " ",
                     kinds[i]->name);
    return RELIVE_INVALID;
}
