/* Checking a kind, and telling which code it is by its schemas. */
#include "recovery/state.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/options.h"
#include "base/proto.h"
#include "base/schema.h"
#include "recovery/upcast.h"

#include <relive/limits.h>
#include <relive/recovery.h>

enum {
    DEFAULT_SNAPSHOTS_KEPT = 2,
    DEFAULT_MAILBOX_CAPACITY = 10000,
};

/* Seeds, so that a type counts differently in each role. */
enum role {
    ROLE_STATE = 1,
    ROLE_EVENT = 2,
    ROLE_RAW_EVENT = 3,
};

static bool is_called(const char *name, struct slice type)
{
    return strncmp(name, (const char *)type.data, type.size) == 0 && name[type.size] == '\0';
}

bool rl_model_knows_event(const struct model *model, struct slice type, relive_encoding encoding,
                          const ProtobufCMessageDescriptor **descriptor)
{
    const relive_kind *kind = &model->kind;
    const ProtobufCMessageDescriptor *found = NULL;
    bool known = false;
    if (encoding == RELIVE_PROTOBUF) {
        for (size_t i = 0; !found && kind->events && kind->events[i]; i++)
            if (is_called(kind->events[i]->name, type))
                found = kind->events[i];
    } else {
        for (size_t i = 0; !known && kind->raw_events && kind->raw_events[i]; i++)
            known = is_called(kind->raw_events[i], type);
    }
    if (descriptor)
        *descriptor = found;
    return known || found;
}

bool rl_model_can_save(const struct model *model)
{
    return model->kind.state || model->kind.save;
}

/* The first contradiction among the fields, or NULL. */
static const char *contradiction_in(const relive_kind *kind)
{
    if (strchr(kind->name, '/'))
        return "its name holds a slash, which parts the kind from the id";
    if (!kind->apply)
        return "it has no `apply`";
    if (!kind->state == !kind->state_size)
        return "set either `state` (a protobuf message) or `state_size` (a struct), and not both";
    if (kind->state)
        return kind->release ? "the library frees a protobuf state, so leave `release` unset"
                             : NULL;
    if (!kind->save != !kind->load)
        return "`save` and `load` go together";
    if (!kind->save && (kind->snapshot_every || kind->snapshot_interval_ms || kind->upgrade))
        return "it asks for snapshots of a struct, which need `save` and `load`";
    return NULL;
}

static relive_status check_descriptor(const ProtobufCMessageDescriptor *descriptor,
                                      const struct allocator *allocator, relive_error *error)
{
    if (descriptor->magic != PROTOBUF_C__MESSAGE_DESCRIPTOR_MAGIC)
        return rl_fail(error, RELIVE_INVALID,
                       "it is not a message's descriptor; does the list end in NULL?");
    return rl_proto_check_descriptor(descriptor, allocator, error);
}

/* A sum, so that the order of a list does not matter. */
static relive_status add_schema(struct model *model, const ProtobufCMessageDescriptor *descriptor,
                                enum role role, struct buffer *scratch, relive_error *error)
{
    rl_buffer_clear(scratch);
    relive_status status = check_descriptor(descriptor, model->allocator, error);
    if (status == RELIVE_OK)
        status = rl_schema_encode(descriptor, scratch, error);
    if (status == RELIVE_OK && scratch->failed)
        status = rl_no_memory(error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "`%s`", role == ROLE_STATE ? "state" : "events");
    model->fingerprint += rl_hash(rl_buffer_slice(scratch), role);
    return RELIVE_OK;
}

static relive_status take_fingerprint(struct model *model, relive_error *error)
{
    const relive_kind *kind = &model->kind;
    struct buffer scratch = rl_buffer(model->allocator);
    model->fingerprint = kind->state_size; /* all that can be seen of a struct */
    relive_status status =
        kind->state ? add_schema(model, kind->state, ROLE_STATE, &scratch, error) : RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && kind->events && kind->events[i]; i++)
        status = add_schema(model, kind->events[i], ROLE_EVENT, &scratch, error);
    rl_buffer_free(&scratch);
    for (size_t i = 0; status == RELIVE_OK && kind->raw_events && kind->raw_events[i]; i++) {
        struct slice type;
        status = rl_name_check(kind->raw_events[i], RELIVE_MAX_TYPE_BYTES, "a type in `raw_events`",
                               &type, error);
        if (status == RELIVE_OK)
            model->fingerprint += rl_hash(type, ROLE_RAW_EVENT);
    }
    if (status == RELIVE_OK)
        status = rl_upcasters_check(model, error);
    if (!model->fingerprint)
        model->fingerprint = 1;
    return status;
}

static relive_status check_commands(const struct model *model, relive_error *error)
{
    const ProtobufCMessageDescriptor *const *commands = model->kind.commands;
    for (size_t i = 0; commands && commands[i]; i++) {
        relive_status status = check_descriptor(commands[i], model->allocator, error);
        if (status != RELIVE_OK)
            return rl_context(error, status, "`commands`");
    }
    return RELIVE_OK;
}

relive_status rl_model_init(struct model *model, const relive_kind *kind,
                            const struct allocator *allocator, relive_error *error)
{
    if (!kind)
        return rl_fail(error, RELIVE_INVALID, "the kind is NULL");
    model->allocator = allocator;
    struct slice name;
    relive_status status =
        rl_options_read(&model->kind, sizeof model->kind, kind, "relive_kind", error);
    if (status == RELIVE_OK)
        status =
            rl_name_check(model->kind.name, RELIVE_MAX_NAME_BYTES, "a kind's name", &name, error);
    if (status != RELIVE_OK)
        return status;
    if (!model->kind.snapshots_kept)
        model->kind.snapshots_kept = DEFAULT_SNAPSHOTS_KEPT;
    if (!model->kind.mailbox_capacity)
        model->kind.mailbox_capacity = DEFAULT_MAILBOX_CAPACITY;

    const char *contradiction = contradiction_in(&model->kind);
    status = contradiction ? rl_fail(error, RELIVE_INVALID, "%s", contradiction)
                           : take_fingerprint(model, error);
    if (status == RELIVE_OK)
        status = check_commands(model, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "kind " QUOTED, model->kind.name);
    return RELIVE_OK;
}

const relive_kind *relive_kind_of(const relive_kind *const *kinds, const char *actor)
{
    const char *slash = actor ? strchr(actor, '/') : NULL;
    for (size_t i = 0; slash && kinds && kinds[i]; i++)
        if (kinds[i]->name && is_called(kinds[i]->name, rl_slice(actor, (size_t)(slash - actor))))
            return kinds[i];
    return NULL;
}

relive_status rl_models_create(const relive_kind *const *kinds, const struct allocator *allocator,
                               struct model **models, relive_error *error)
{
    size_t count = 0;
    while (kinds && kinds[count])
        count++;
    *models = count ? rl_allocate_zeroed(allocator, count, sizeof **models) : NULL;
    relive_status status = *models || !count ? RELIVE_OK : rl_no_memory(error);
    for (size_t i = 0; status == RELIVE_OK && i < count; i++)
        status = rl_model_init(&(*models)[i], kinds[i], allocator, error);
    return status;
}

const struct model *rl_models_find(const struct model *models, const relive_kind *const *kinds,
                                   const char *actor)
{
    const relive_kind *kind = relive_kind_of(kinds, actor);
    for (size_t i = 0; kind; i++)
        if (kinds[i] == kind)
            return &models[i];
    return NULL;
}
