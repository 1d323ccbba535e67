/* A type with a Spark job of its own: how far apart a batch's values lie. */
#include <relive/flow.h>

enum {
    SPREAD,
    EVENTS
};

static void measure(const relive_flow_object *params, double *state,
                    const relive_flow_object *const *events, size_t count)
{
    double least = 0, most = 0;
    for (size_t i = 0; i < count; i++) {
        double value = 0;
        (void)relive_flow_number(events[i], relive_flow_text(params, "field"), &value);
        least = i == 0 || value < least ? value : least;
        most = i == 0 || value > most ? value : most;
    }
    state[SPREAD] = most - least;
    state[EVENTS] = (double)count;
}

static const relive_flow_type spread = {
    RELIVE_FLOW_TYPE_INIT,
    .name = "spread",
    .fields = (const char *const[]){"spread", "events", NULL},
    .batch = measure,
    .spark_job = "spread_spark.py",
};

static const relive_flow_type *const types[] = {&spread, NULL};
RELIVE_FLOW_PLUGIN(types);
