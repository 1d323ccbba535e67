/* What a durable actor's callbacks ask of their turn. Wishes are only written down here, and are
 * carried out once the callback has returned. */
#include "runtime/durable/wishes.h"

#include "base/error.h"
#include "base/options.h"
#include "runtime/durable/actor.h"

/* Stages and routers keep other things in that field. */
static struct durable *durable_of(const relive_turn *turn)
{
    return rl_turn_is_live(turn) && turn->cell->actor_class->extension ? turn->cell->durable : NULL;
}

uint64_t relive_seq(const relive_turn *turn)
{
    const struct durable *durable = durable_of(turn);
    return durable ? durable->seq : 0;
}

const void *relive_state(const relive_turn *turn)
{
    const struct durable *durable = durable_of(turn);
    return durable && !durable->is_hollow ? durable->state.value : NULL;
}

const void *relive_kind_data(const relive_turn *turn)
{
    return durable_of(turn) ? rl_kind_of_cell(turn->cell)->model.kind.data : NULL;
}

static relive_status check_deciding(relive_turn *turn, const char *call)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (turn->wishes.is_deciding)
        return RELIVE_OK;
    return rl_turn_break(turn, rl_fail(&turn->error, RELIVE_MISUSE,
                                       "%s belongs in a durable actor's `decide`", call));
}

/* A store that is reopening is no fault of the actor's. */
relive_status rl_durable_give_up(relive_turn *turn, relive_status status)
{
    if (status != RELIVE_NOT_STORED)
        return rl_turn_break(turn, status);
    return rl_turn_refuse(turn, status);
}

relive_status rl_durable_note_type(relive_turn *turn, const ProtobufCMessageDescriptor *descriptor)
{
    const struct durable *durable = turn->cell->durable;
    if (!descriptor)
        return RELIVE_OK;
    return rl_writer_note_type(rl_kind_of_cell(turn->cell)->durables->writer, descriptor,
                               durable->failures, &turn->error);
}

static relive_status draft_event(relive_turn *turn, const struct payload *event,
                                 const relive_persist_options *given)
{
    const char *correlation = turn->trace.correlation;
    if (!given && !correlation)
        return rl_draft_add_event(&turn->draft, event, NULL, NULL, &turn->error);
    relive_persist_options options;
    relive_status status =
        rl_options_read(&options, sizeof options, given, "relive_persist_options", &turn->error);
    if (status != RELIVE_OK)
        return status;
    const struct metadata metadata = {correlation, correlation ? relive_cause(turn) : NULL,
                                      options.tags, options.pairs};
    status = rl_metadata_check(&metadata, &turn->error);
    if (status != RELIVE_OK)
        return status;
    return rl_draft_add_event(&turn->draft, event, &metadata,
                              options.has_time ? &options.time : NULL, &turn->error);
}

relive_status relive_persist(relive_turn *turn, const ProtobufCMessage *event)
{
    return relive_persist_with(turn, event, NULL);
}

relive_status relive_persist_with(relive_turn *turn, const ProtobufCMessage *event,
                                  const relive_persist_options *options)
{
    relive_status status = check_deciding(turn, "relive_persist");
    if (status != RELIVE_OK)
        return status;
    const struct model *model = &rl_kind_of_cell(turn->cell)->model;
    const ProtobufCMessageDescriptor *descriptor = NULL;
    struct payload payload;
    status = rl_turn_check_payload(turn, &payload, event);
    if (status == RELIVE_OK &&
        !rl_model_knows_event(model, payload.type, payload.encoding, &descriptor))
        status = rl_fail(&turn->error, RELIVE_INVALID, "its kind does not list the type " QUOTED,
                         (const char *)payload.type.data);
    if (status == RELIVE_OK)
        status = rl_durable_note_type(turn, descriptor);
    if (status == RELIVE_OK)
        status = draft_event(turn, &payload, options);
    if (status != RELIVE_OK)
        return rl_durable_give_up(turn,
                                  rl_context(&turn->error, status, "cannot persist an event"));
    return RELIVE_OK;
}

relive_status rl_durable_check_storing(relive_turn *turn, const char *call)
{
    if (rl_turn_is_live(turn) && turn->wishes.is_storing)
        return RELIVE_OK;
    return check_deciding(turn, call);
}

relive_status rl_durable_check_payload(relive_turn *turn, struct payload *payload,
                                       const ProtobufCMessage *given)
{
    relive_status status = rl_turn_check_payload(turn, payload, given);
    return status == RELIVE_OK ? rl_durable_note_type(turn, payload->descriptor) : status;
}

void rl_durable_discard_draft(relive_turn *turn)
{
    rl_draft_clear(&turn->draft);
    struct courier courier = rl_courier(turn->system);
    courier.status = RELIVE_NOT_STORED;
    courier.cause = "the turn did not end well";
    rl_courier_release(&courier, turn->wishes.pledges.first);
    turn->wishes.pledges.first = NULL;
}

static relive_status check_can_save(relive_turn *turn, const char *call)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (durable_of(turn) && rl_model_can_save(&rl_kind_of_cell(turn->cell)->model))
        return RELIVE_OK;
    return rl_turn_break(turn, rl_fail(&turn->error, RELIVE_MISUSE,
                                       "%s needs a durable actor whose state can be saved", call));
}

relive_status relive_reply_state(relive_turn *turn)
{
    relive_status status = check_can_save(turn, "relive_reply_state");
    if (status != RELIVE_OK)
        return status;
    if (!turn->envelope)
        return check_deciding(turn, "relive_reply_state");
    turn->wishes.replies_with_state = true;
    return RELIVE_OK;
}

relive_status relive_take_snapshot(relive_turn *turn)
{
    relive_status status = check_can_save(turn, "relive_take_snapshot");
    if (status == RELIVE_OK)
        turn->wishes.wants_snapshot = true;
    return status;
}

relive_status relive_then(relive_turn *turn, relive_then_fn *then)
{
    relive_status status = check_deciding(turn, "relive_then");
    if (status == RELIVE_OK)
        turn->wishes.then = then;
    return status;
}
