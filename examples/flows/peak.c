/* A plug-in with a type for flows: `peak` passes on each event that beats the highest value that it
 * knows by more than `margin`. With a batch function, it forgets what came before the batch. */
#include <relive/flow.h>

enum {
    SEEN,
    HIGHEST
};

static const char *const fields[] = {[SEEN] = "seen", [HIGHEST] = "highest", NULL};

static const char *check(const relive_flow_object *params)
{
    double margin;
    if (!relive_flow_text(params, "field"))
        return "give the 'field' to watch";
    if (!relive_flow_number(params, "margin", &margin) || margin < 0)
        return "'margin' must be a number, 0 or more";
    return NULL;
}

/* An event with no number in the `field` is skipped before it gets here. */
static double value_of(const relive_flow_object *params, const relive_flow_object *event)
{
    double value = 0;
    relive_flow_number(event, relive_flow_text(params, "field"), &value);
    return value;
}

static relive_status trigger(const relive_flow_object *params, const double *state,
                             const relive_flow_object *event, relive_flow_output *output)
{
    double margin = 0;
    relive_flow_number(params, "margin", &margin);
    if (state[SEEN] > 0 && value_of(params, event) > state[HIGHEST] + margin)
        return relive_flow_emit(output, relive_flow_json(event));
    return RELIVE_OK;
}

static void update(const relive_flow_object *params, double *state, const relive_flow_object *event)
{
    double value = value_of(params, event);
    if (state[SEEN] == 0 || value > state[HIGHEST])
        state[HIGHEST] = value;
    state[SEEN]++;
}

static void batch(const relive_flow_object *params, double *state,
                  const relive_flow_object *const *events, size_t count)
{
    for (size_t i = 0; i < count; i++)
        update(params, state, events[i]);
}

static const relive_flow_type peak = {
    RELIVE_FLOW_TYPE_INIT, .name = "peak",   .fields = fields, .check = check,
    .trigger = trigger,    .update = update, .batch = batch,
};

static const relive_flow_type *const types[] = {&peak, NULL};
RELIVE_FLOW_PLUGIN(types);
