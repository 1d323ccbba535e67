/* Running a kind's upcasters. What one emits goes down the chain at once, so memory is held for one
 * event at each level, however many come out. */
#include "recovery/upcast.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/options.h"
#include "base/proto.h"

#include <inttypes.h>
#include <relive/limits.h>

/* What all the levels of one stored event's chain share. */
struct chain {
    const relive_kind *kind;
    const struct allocator *allocator;
    relive_status (*deliver)(struct chain *chain, const relive_message *event);
    bool met_unknown_fields;
    relive_error *error;
};

struct relive_upcasting {
    struct chain *chain;
    const relive_upcaster *row;
    const relive_upcasting *parent; /* whose upcaster emitted this one's event */
    relive_status status;           /* the first failure */
};

static const relive_upcaster *find_row(const relive_kind *kind, const char *type)
{
    for (const relive_upcaster *row = kind->upcasters; row && row->from; row++)
        if (strcmp(row->from, type) == 0)
            return row;
    return NULL;
}

static const ProtobufCMessageDescriptor *find_descriptor(const relive_kind *kind, const char *type)
{
    for (size_t i = 0; kind->events && kind->events[i]; i++)
        if (strcmp(kind->events[i]->name, type) == 0)
            return kind->events[i];
    return NULL;
}

static relive_status pass_down(struct chain *chain, const relive_upcasting *parent,
                               const relive_message *event);

static relive_status run_rename(const relive_upcasting *upcasting, const relive_message *event)
{
    const char *type = upcasting->row->to;
    relive_message renamed = {
        .type = rl_slice_of(type), .data = event->data, .encoding = event->encoding};
    if (event->encoding == RELIVE_PROTOBUF)
        renamed.descriptor = find_descriptor(upcasting->chain->kind, type);
    return pass_down(upcasting->chain, upcasting, rl_message_lend(&renamed, event->arena));
}

static relive_status run_function(relive_upcasting *upcasting, const relive_message *event)
{
    struct chain *chain = upcasting->chain;
    const char *from = upcasting->row->from;
    relive_status returned = upcasting->row->upcast(upcasting, event);
    /* One that was given NULL for its event cannot have read it, whatever it says. */
    if (event->decode_failure == RELIVE_NO_MEMORY)
        return rl_no_memory(chain->error);
    if (event->decode_failure != RELIVE_OK)
        return rl_fail(chain->error, RELIVE_INCOMPATIBLE,
                       "its bytes do not decode as the " QUOTED " that the upcaster reads", from);
    if (upcasting->status != RELIVE_OK)
        return upcasting->status;
    if (returned == RELIVE_NO_MEMORY)
        return rl_no_memory(chain->error);
    if (returned != RELIVE_OK)
        return rl_fail(chain->error, RELIVE_INCOMPATIBLE,
                       "the upcaster of " QUOTED " returned '%s'", from,
                       relive_status_name(returned));
    if (event->decoded && rl_proto_has_unknown_fields(event->decoded))
        chain->met_unknown_fields = true;
    return RELIVE_OK;
}

static relive_status pass_down(struct chain *chain, const relive_upcasting *parent,
                               const relive_message *event)
{
    const relive_upcaster *row = find_row(chain->kind, relive_message_type(event));
    if (!row)
        return chain->deliver(chain, event);
    int depth = 1;
    for (const relive_upcasting *above = parent; above; above = above->parent, depth++)
        if (above->row == row)
            return rl_fail(chain->error, RELIVE_INCOMPATIBLE,
                           "the upcasters go round in a circle: that of " QUOTED " gives " QUOTED
                           " again; give the newer form a type name of its own",
                           parent->row->from, row->from);
    if (depth > RELIVE_MAX_NESTING)
        return rl_fail(chain->error, RELIVE_INCOMPATIBLE,
                       "the chain of upcasters is longer than the limit of %d; let the oldest "
                       "types skip some steps",
                       RELIVE_MAX_NESTING);
    relive_upcasting upcasting = {.chain = chain, .row = row, .parent = parent};
    if (row->upcast)
        return run_function(&upcasting, event);
    if (row->to)
        return run_rename(&upcasting, event);
    return rl_fail(chain->error, RELIVE_INVALID,
                   "the upcaster of " QUOTED " has neither `to` nor `upcast`", row->from);
}

/* Through its bytes, so that `apply` gets just what it would if the event had been stored so. */
static relive_status emit(const relive_upcasting *upcasting, const struct payload *payload)
{
    struct chain *chain = upcasting->chain;
    struct arena arena = rl_arena(chain->allocator);
    uint8_t *data = rl_arena_allocate(&arena, payload->size);
    if (!data)
        return rl_no_memory(chain->error);
    rl_payload_encode(payload, data);
    relive_message event = {.type = payload->type,
                            .data = rl_slice(data, payload->size),
                            .encoding = payload->encoding,
                            .descriptor = payload->descriptor};
    relive_status status = pass_down(chain, upcasting, rl_message_lend(&event, &arena));
    rl_arena_free(&arena);
    return status;
}

relive_status relive_upcast_emit(relive_upcasting *upcasting, const ProtobufCMessage *event)
{
    if (!upcasting)
        return RELIVE_MISUSE;
    if (upcasting->status != RELIVE_OK)
        return upcasting->status;
    const struct chain *chain = upcasting->chain;
    struct payload payload;
    relive_status status =
        rl_payload_check(&payload, event, RELIVE_MAX_PAYLOAD_BYTES, chain->allocator, chain->error);
    if (status == RELIVE_OK)
        status = emit(upcasting, &payload);
    else if (status != RELIVE_NO_MEMORY)
        status = rl_context(chain->error, RELIVE_INCOMPATIBLE,
                            "what the upcaster of " QUOTED " emits", upcasting->row->from);
    upcasting->status = status;
    return status;
}

relive_status relive_upcast_fail(relive_upcasting *upcasting, const char *format, ...)
{
    if (!upcasting)
        return RELIVE_MISUSE;
    if (upcasting->status != RELIVE_OK)
        return RELIVE_INCOMPATIBLE;
    relive_error *error = upcasting->chain->error;
    va_list arguments;
    va_start(arguments, format);
    rl_error_set_list(error, RELIVE_INCOMPATIBLE, format ? format : "failed", arguments);
    va_end(arguments);
    upcasting->status =
        rl_context(error, RELIVE_INCOMPATIBLE, "the upcaster of " QUOTED, upcasting->row->from);
    return upcasting->status;
}

relive_status relive_upcast_to_none(relive_upcasting *upcasting, const relive_message *event)
{
    (void)upcasting;
    (void)event;
    return RELIVE_OK;
}

/* ---- Into a state ---- */

struct applying {
    struct chain chain;
    const struct model *model;
    struct state *state;
    const relive_message *stored;
};

static relive_status apply(struct chain *chain, const relive_message *event)
{
    const struct applying *applying = CONTAINER_OF(chain, struct applying, chain);
    relive_status status = rl_state_apply(applying->model, applying->state, event, chain->error);
    if (status != RELIVE_OK && event != applying->stored)
        return rl_context(chain->error, status, "upcast to " QUOTED, relive_message_type(event));
    return status;
}

relive_status rl_upcast_apply(const struct model *model, struct state *state,
                              const relive_message *stored, relive_error *error)
{
    if (!model->kind.upcasters)
        return rl_state_apply(model, state, stored, error);
    struct applying applying = {
        .chain = {&model->kind, model->allocator, apply, .error = error}, model, state, stored};
    relive_status status = pass_down(&applying.chain, NULL, stored);
    state->partial |= applying.chain.met_unknown_fields;
    return status;
}

/* ---- To a caller ---- */

struct lending {
    struct chain chain;
    relive_event event;
    relive_event_fn *each;
    void *context;
};

static relive_status lend(struct chain *chain, const relive_message *message)
{
    struct lending *lending = CONTAINER_OF(chain, struct lending, chain);
    lending->event.message = message;
    relive_status status = lending->each(lending->context, &lending->event);
    if (status != RELIVE_OK)
        return rl_fail(chain->error, status, "the callback returned '%s'",
                       relive_status_name(status));
    return RELIVE_OK;
}

relive_status relive_upcast(const relive_kind *kind, const relive_event *event,
                            relive_event_fn *each, void *context, relive_error *error)
{
    if (!event || !event->message || !each)
        return rl_fail(error, RELIVE_MISUSE, "relive_upcast needs an event and a callback");
    relive_kind ours;
    relive_status status = rl_options_read(&ours, sizeof ours, kind, "relive_kind", error);
    if (status != RELIVE_OK)
        return status;
    struct lending lending = {
        .chain = {&ours, event->message->arena->allocator, lend, false, error},
        .event = *event,
        .each = each,
        .context = context};
    status = pass_down(&lending.chain, NULL, event->message);
    if (status != RELIVE_OK)
        return rl_context(error, status, "actor " QUOTED ": event %" PRIu64 " of type " QUOTED,
                          event->actor, event->seq, relive_message_type(event->message));
    return RELIVE_OK;
}

/* ---- The table ---- */

static bool is_listed(const struct model *model, const char *type)
{
    return rl_model_knows_event(model, rl_slice_of(type), RELIVE_PROTOBUF, NULL) ||
           rl_model_knows_event(model, rl_slice_of(type), RELIVE_BYTES, NULL);
}

/* Only renames can be followed without an event. */
static const char *fault_in_renames(const struct model *model, const relive_upcaster *first)
{
    const relive_upcaster *row = first;
    for (int steps = 0; row->to; steps++) {
        if (steps == RELIVE_MAX_NESTING)
            return "its chain of renames is too long, or leads into a circle";
        const relive_upcaster *next = find_row(&model->kind, row->to);
        if (next == first)
            return "its renames go round in a circle";
        if (!next)
            return is_listed(model, row->to)
                       ? NULL
                       : "it is renamed to a type that the kind neither lists nor upcasts";
        row = next;
    }
    return NULL;
}

static const char *fault_in(const struct model *model, const relive_upcaster *row)
{
    if (!row->to == !row->upcast)
        return "set either `to` or `upcast`, and not both";
    if (find_row(&model->kind, row->from) != row)
        return "the type has another upcaster before this one";
    /* A new event of the type would be applied as it is, and replayed as something else. */
    if (is_listed(model, row->from))
        return "the kind lists that type among its events; take it off the list";
    return fault_in_renames(model, row);
}

relive_status rl_upcasters_check(struct model *model, relive_error *error)
{
    for (const relive_upcaster *row = model->kind.upcasters; row && row->from; row++) {
        struct slice from;
        relive_status status =
            rl_name_check(row->from, RELIVE_MAX_TYPE_BYTES, "a type in `upcasters`", &from, error);
        if (status != RELIVE_OK)
            return status;
        const char *fault = fault_in(model, row);
        if (fault)
            return rl_fail(error, RELIVE_INVALID, "the upcaster of " QUOTED ": %s", row->from,
                           fault);
        model->fingerprint += rl_hash(rl_slice_of(row->to ? row->to : ""), rl_hash(from, 0));
    }
    return RELIVE_OK;
}
