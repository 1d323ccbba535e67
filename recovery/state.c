/* Running a kind's callbacks on its state. */
#include "recovery/state.h"

#include "base/edit.h"
#include "base/error.h"
#include "base/proto.h"

#include <inttypes.h>
#include <relive/limits.h>

static relive_edit edit_for(const struct model *model, relive_error *error)
{
    relive_edit edit = rl_edit(model->allocator, error);
    edit.data = model->kind.data;
    return edit;
}

relive_status rl_state_create(const struct model *model, const char *actor, struct state *state,
                              relive_error *error)
{
    const relive_kind *kind = &model->kind;
    void *value = kind->state ? rl_proto_create(kind->state, model->allocator)
                              : rl_allocate_zeroed(model->allocator, 1, kind->state_size);
    *state = (struct state){.value = value, .latest_time = INT64_MIN};
    if (!value)
        return rl_no_memory(error);
    if (!kind->init)
        return RELIVE_OK;
    relive_edit edit = edit_for(model, error);
    edit.actor = actor;
    relive_status status = rl_edit_finish(&edit, kind->init(&edit, value), "init");
    if (status == RELIVE_OK)
        return RELIVE_OK;
    rl_state_free(model, state);
    if (status == RELIVE_NO_MEMORY)
        return status;
    return rl_context(error, RELIVE_FAILED, "the first state cannot be made");
}

void rl_state_free(const struct model *model, struct state *state)
{
    if (!state->value)
        return;
    if (model->kind.state) {
        rl_proto_free(state->value, model->allocator);
    } else {
        if (model->kind.release)
            model->kind.release(state->value);
        rl_release(model->allocator, state->value);
    }
    state->value = NULL;
}

static relive_status explain_undecoded(const relive_message *message, relive_error *error)
{
    if (message->decode_failure == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    return rl_fail(error, RELIVE_INCOMPATIBLE, "its bytes do not decode as this code's " QUOTED,
                   (const char *)message->type.data);
}

relive_status rl_state_apply(const struct model *model, struct state *state,
                             const relive_message *event, relive_error *error)
{
    const ProtobufCMessageDescriptor *descriptor;
    if (!rl_model_knows_event(model, event->type, event->encoding, &descriptor))
        return rl_fail(
            error, RELIVE_INCOMPATIBLE,
            "kind " QUOTED " does not list the type " QUOTED
            " in its `%s`; add it there, and handle it in `apply`, or give it an upcaster",
            model->kind.name, (const char *)event->type.data,
            event->encoding == RELIVE_PROTOBUF ? "events" : "raw_events");
    /* Decoded here, and kept for `apply`, which would take a failure for an event of another type
     * and pass over it. */
    if (descriptor) {
        const ProtobufCMessage *decoded = relive_message_as(event, descriptor);
        if (!decoded && rl_proto_is_too_deep(descriptor, event->data))
            return rl_fail(error, RELIVE_INCOMPATIBLE,
                           "its " QUOTED " is nested more than %d levels deep, which is the limit",
                           descriptor->name, RELIVE_MAX_NESTING);
        if (!decoded)
            return explain_undecoded(event, error);
        if (!state->partial && rl_proto_has_unknown_fields(decoded))
            state->partial = true;
    }
    relive_edit edit = edit_for(model, error);
    return rl_edit_finish(&edit, model->kind.apply(&edit, state->value, event), "apply");
}

relive_status rl_state_save(const struct model *model, const struct state *state, struct buffer *to,
                            const ProtobufCMessageDescriptor **descriptor, relive_error *error)
{
    const relive_kind *kind = &model->kind;
    if (!rl_model_can_save(model))
        return rl_fail(error, RELIVE_MISUSE, "kind " QUOTED " has no `save`", kind->name);
    size_t start = to->size;
    relive_edit edit = edit_for(model, error);
    edit.saved = to;
    relive_status returned =
        kind->save ? kind->save(&edit, state->value) : relive_save_as(&edit, state->value);
    relive_status status = rl_edit_finish(&edit, returned, "save");
    if (status == RELIVE_OK && !edit.has_saved)
        status = rl_fail(error, RELIVE_FAILED, "`save` returned without calling relive_save_as");
    if (status != RELIVE_OK)
        to->size = start;
    if (descriptor)
        *descriptor = edit.saved_descriptor;
    return status;
}

static relive_status unpack_state(const struct model *model, const relive_message *snapshot,
                                  struct state *state, relive_error *error)
{
    const ProtobufCMessageDescriptor *descriptor = model->kind.state;
    if (snapshot->encoding != RELIVE_PROTOBUF || !relive_message_is(snapshot, descriptor->name))
        return rl_fail(error, RELIVE_INCOMPATIBLE,
                       "it holds a " QUOTED ", and the kind's state is the message " QUOTED,
                       (const char *)snapshot->type.data, descriptor->name);
    ProtobufCAllocator allocator = rl_allocator_for_protobuf(model->allocator);
    ProtobufCMessage *message;
    relive_status status = rl_proto_unpack(descriptor, snapshot->data, &allocator, &message, error);
    if (status == RELIVE_NO_MEMORY)
        return status;
    if (status != RELIVE_OK)
        return rl_context(error, RELIVE_INCOMPATIBLE, "it does not decode");
    *state = (struct state){.value = message,
                            .partial = rl_proto_has_unknown_fields(message),
                            .latest_time = INT64_MIN};
    return RELIVE_OK;
}

/* With `load`, or with `upgrade` if the version is a lower one. */
static relive_status fill_fresh_state(const struct model *model, const char *actor,
                                      const relive_message *snapshot, uint32_t version,
                                      struct state *state, relive_error *error)
{
    const relive_kind *kind = &model->kind;
    relive_status status = rl_state_create(model, actor, state, error);
    if (status != RELIVE_OK)
        return status;
    bool upgrades = version < kind->state_version;
    relive_edit edit = edit_for(model, error);
    relive_status returned = upgrades ? kind->upgrade(&edit, state->value, version, snapshot)
                                      : kind->load(&edit, state->value, snapshot);
    status = rl_edit_finish(&edit, returned, upgrades ? "upgrade" : "load");
    /* A callback that was given NULL for the snapshot cannot have loaded it, whatever it says. */
    if (snapshot->decode_failure != RELIVE_OK)
        status = explain_undecoded(snapshot, error);
    if (status == RELIVE_OK) {
        state->partial = snapshot->decoded && rl_proto_has_unknown_fields(snapshot->decoded);
        return RELIVE_OK;
    }
    rl_state_free(model, state);
    if (status == RELIVE_NO_MEMORY)
        return status;
    if (upgrades)
        return rl_context(error, RELIVE_INCOMPATIBLE,
                          "the upgrade from state version %" PRIu32 " to %" PRIu32 " declined it",
                          version, kind->state_version);
    return rl_context(error, RELIVE_INCOMPATIBLE, "the kind declined it");
}

relive_status rl_state_load(const struct model *model, const char *actor,
                            const relive_message *snapshot, uint32_t state_version,
                            struct state *state, relive_error *error)
{
    const relive_kind *kind = &model->kind;
    *state = (struct state){0};
    if (state_version > kind->state_version && snapshot->encoding == RELIVE_BYTES &&
        rl_slice_equal(snapshot->type, rl_slice_of(FLOW_STATE_TYPE)))
        return rl_fail_newer(error, "the flow's state", state_version, kind->state_version);
    if (state_version > kind->state_version ||
        (state_version < kind->state_version && !kind->upgrade))
        return rl_fail(
            error, RELIVE_INCOMPATIBLE,
            "it has state version %" PRIu32 ", and kind " QUOTED " has version %" PRIu32 " %s",
            state_version, kind->name, kind->state_version,
            state_version > kind->state_version ? "and is the older code" : "and no `upgrade`");
    if (state_version < kind->state_version || kind->load)
        return fill_fresh_state(model, actor, snapshot, state_version, state, error);
    if (!kind->state)
        return rl_fail(error, RELIVE_INCOMPATIBLE, "kind " QUOTED " has no `load`", kind->name);
    return unpack_state(model, snapshot, state, error);
}
