/* A plug-in that goes past limits on request. The kind `nest` stores messages of any depth, and the
 * flow type `flood` emits as many events of 1 MB as a row's "flood" says, one as deep as its
 * "levels" says, and then the row. */
#include "nest.pb-c.h"

#include <relive/flow.h>
#include <relive/relive.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FLOOD_BYTES = 1 << 20
};

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    const Limits__Nest *asked = relive_message_as(command, &limits__nest__descriptor);
    Limits__Nest *chain = asked ? calloc((size_t)asked->levels + 1, sizeof *chain) : NULL;
    if (!chain)
        return RELIVE_NO_MEMORY;
    for (size_t i = 0; i < asked->levels; i++) {
        limits__nest__init(&chain[i]);
        chain[i].inner = i + 1 < asked->levels ? &chain[i + 1] : NULL;
    }
    relive_status status = relive_persist(turn, asked->levels ? &chain->base : &asked->base);
    free(chain);
    return status;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)state;
    return relive_message_as(event, &limits__nest__descriptor) ? RELIVE_OK : RELIVE_INVALID;
}

static const ProtobufCMessageDescriptor *const messages[] = {&limits__nest__descriptor, NULL};
static const relive_kind nest = {RELIVE_KIND_INIT,     .name = "nest",     .state_size = 1,
                                 .commands = messages, .events = messages, .decide = decide,
                                 .apply = apply};
static const relive_kind *const kinds[] = {&nest, NULL};
RELIVE_PLUGIN(kinds);

static relive_status emit_nested(relive_flow_output *output, char *text, size_t arrays)
{
    char *end = stpcpy(text, "{\"in\":");
    memset(end, '[', arrays);
    memset(end + arrays, ']', arrays);
    memcpy(end + 2 * arrays, "}", 2);
    return relive_flow_emit(output, text);
}

static relive_status trigger(const relive_flow_object *params, const double *state,
                             const relive_flow_object *event, relive_flow_output *output)
{
    (void)params;
    (void)state;
    double count = 0, levels = 0;
    relive_flow_number(event, "levels", &levels);
    relive_flow_number(event, "flood", &count);
    char *large = malloc(FLOOD_BYTES);
    if (!large)
        return RELIVE_NO_MEMORY;
    snprintf(large, FLOOD_BYTES, "{\"pad\":\"%*s\"}", FLOOD_BYTES - 16, "");
    relive_status status = RELIVE_OK;
    for (int i = 0; i < (int)count && status == RELIVE_OK; i++)
        status = relive_flow_emit(output, large);
    if (status == RELIVE_OK && levels > 1 && 4 * levels < FLOOD_BYTES)
        status = emit_nested(output, large, (size_t)levels - 1);
    free(large);
    return status == RELIVE_OK ? relive_flow_emit(output, relive_flow_json(event)) : status;
}

static const relive_flow_type flood = {RELIVE_FLOW_TYPE_INIT, .name = "flood", .trigger = trigger};
static const relive_flow_type *const types[] = {&flood, NULL};
RELIVE_FLOW_PLUGIN(types);
