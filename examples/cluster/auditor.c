/* The auditor, and the projection that feeds it. */
#include "auditor.h"

#include "audit.pb-c.h"

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    (void)command;
    const relive_projected *projected = relive_turn_projected(turn);
    if (!projected)
        return relive_unhandled(turn);
    Audit__Seen seen = AUDIT__SEEN__INIT;
    seen.actor = (char *)projected->event->actor;
    seen.seq = projected->event->seq;
    return relive_persist(turn, &seen.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    Audit__Tally *tally = state;
    tally->events++;
    return RELIVE_OK;
}

static const ProtobufCMessageDescriptor *const events[] = {&audit__seen__descriptor, NULL};

const relive_kind auditor_kind = {
    RELIVE_KIND_INIT,       .name = "auditor",   .state = &audit__tally__descriptor,
    .events = events,       .decide = decide,    .apply = apply,
    .snapshot_every = 1000, .snapshots_kept = 2,
};

static const char *const accounts[] = {"account", NULL};
static const relive_filter filter = {RELIVE_FILTER_INIT, .kinds = accounts};

const relive_projection audit_projection = {
    RELIVE_PROJECTION_INIT,
    .name = "audit",
    .filter = &filter,
    .into = "auditor/1",
};
