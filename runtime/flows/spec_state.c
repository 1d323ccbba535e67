/* An actor's `state`: which functions are on, and the one update that its batches follow. */
#include "runtime/flows/spec_check.h"

#include "base/error.h"

#include <math.h>

static const char *const function_names[STATE_FUNCTIONS + 1] = {"calc-local", "collect-local",
                                                                "log-batch", "spark-batch", NULL};

const char *rl_state_function_name(enum state_function function)
{
    return function_names[function];
}

/* A number of some unit as whole milliseconds, or -1. */
static int64_t read_time(struct checker *checker, const struct spot *spot, double unit_ms)
{
    double value;
    if (!rl_check_number(checker, spot, &value))
        return -1;
    double ms = value * unit_ms;
    if (ms >= 0 && ms <= (double)FLOW_MAX_SPAN_MS && fabs(ms - round(ms)) <= ms * 1e-12)
        return llround(ms);
    rl_check_error(checker, spot, "must come to whole milliseconds, from 0 to 100 years");
    return -1;
}

static void read_duration(struct checker *checker, const struct spot *duration,
                          struct flow_span *span)
{
    static const char *const units[] = {"hours", "minutes", "seconds", NULL};
    static const double units_ms[] = {3600000, 60000, 1000};
    size_t errors = checker->report->error_count;
    if (!rl_check_object(checker, duration, units))
        return;
    int64_t total = 0;
    for (size_t i = 0; i < sizeof units_ms / sizeof *units_ms; i++) {
        struct spot part = rl_spot_member(duration, units[i]);
        total += part.json ? read_time(checker, &part, units_ms[i]) : 0;
    }
    if (checker->report->error_count == errors && (!total || total > FLOW_MAX_SPAN_MS))
        rl_check_error(checker, duration, "must be longer than 0, and at most 100 years");
    *span = (struct flow_span){SPAN_MS, total, total};
}

static int64_t read_extent(struct checker *checker, const struct spot *spot, enum span_unit unit,
                           int64_t least)
{
    if (unit == SPAN_EVENTS)
        return rl_check_whole(checker, spot, least, FLOW_MAX_BATCH_EVENTS);
    int64_t ms = read_time(checker, spot, 1000);
    if (!ms && least)
        rl_check_error(checker, spot, "must be more than 0");
    return ms;
}

static void read_sliding(struct checker *checker, const struct spot *window, struct flow_span *span)
{
    if (!rl_check_object(checker, window, WORDS("size", "slide", "units")))
        return;
    struct spot size = rl_spot_member(window, "size"), slide = rl_spot_member(window, "slide");
    struct spot units = rl_spot_member(window, "units");
    bool in_time = units.json && rl_check_choice(checker, &units, WORDS("events", "seconds")) == 1;
    span->unit = in_time ? SPAN_MS : SPAN_EVENTS;
    span->size = read_extent(checker, &size, span->unit, 1);
    span->slide = slide.json ? read_extent(checker, &slide, span->unit, 0) : 0;
    if (!span->slide)
        span->slide = span->size;
    rl_check_overlap(checker, &slide, *span);
}

static void read_update(struct checker *checker, const struct spot *update, struct flow_span *span)
{
    if (!rl_check_object(checker, update, WORDS("event-count", "duration", "sliding-window")))
        return;
    struct spot count = rl_spot_member(update, "event-count");
    struct spot duration = rl_spot_member(update, "duration");
    struct spot window = rl_spot_member(update, "sliding-window");
    if ((count.json != NULL) + (duration.json != NULL) + (window.json != NULL) != 1)
        rl_check_error(checker, update,
                       "must hold exactly one of 'event-count', 'duration' and 'sliding-window'");
    if (count.json) {
        int64_t size = read_extent(checker, &count, SPAN_EVENTS, 1);
        *span = (struct flow_span){SPAN_EVENTS, size, size};
    }
    if (duration.json)
        read_duration(checker, &duration, span);
    if (window.json)
        read_sliding(checker, &window, span);
}

/* What is wrong counts as on, so that one mistake is not also reported as "all are off". */
static bool read_function(struct checker *checker, const struct spot *spot,
                          enum state_function function, struct flow_span *span)
{
    enum json_kind kind = spot->json->kind;
    if (kind != JSON_OBJECT) {
        if (kind != JSON_TRUE && kind != JSON_FALSE)
            rl_check_error(checker, spot, "must be true, false or an object, not %s",
                           rl_json_kind_name(kind));
        return kind != JSON_FALSE;
    }
    rl_check_object(checker, spot, WORDS("enabled", "update"));
    struct spot enabled = rl_spot_member(spot, "enabled"), update = rl_spot_member(spot, "update");
    kind = enabled.json ? enabled.json->kind : JSON_TRUE;
    if (kind != JSON_TRUE && kind != JSON_FALSE)
        rl_check_error(checker, &enabled, "must be true or false, not %s", rl_json_kind_name(kind));
    if (update.json && function == CALC_LOCAL)
        rl_check_error(checker, &update, "calc-local takes no update: it runs at each event");
    else if (update.json)
        read_update(checker, &update, span);
    return kind != JSON_FALSE;
}

void rl_check_state(struct checker *checker, const struct spot *state, struct user_type_facts facts,
                    struct flow_node *node)
{
    node->enabled[CALC_LOCAL] = facts.stateful;
    if (!state->json || !rl_check_object(checker, state, function_names))
        return;
    enum state_function model = CALC_LOCAL; /* the first batch function whose update is sound */
    for (enum state_function function = CALC_LOCAL; function < STATE_FUNCTIONS; function++) {
        struct spot spot = rl_spot_member(state, function_names[function]);
        if (!spot.json)
            continue;
        struct flow_span span = {SPAN_ALL, 0, 0};
        size_t errors = checker->report->error_count;
        bool is_on = read_function(checker, &spot, function, &span);
        node->enabled[function] = is_on && facts.stateful;
        if (!is_on || function == CALC_LOCAL)
            continue;
        node->batch = function;
        if (!facts.stateful || !facts.has_batch) {
            rl_check_error(checker, &spot, "the type " QUOTED " has no %s", node->type_name,
                           facts.stateful ? "batch function; it takes only calc-local" : "state");
        } else if (checker->report->error_count > errors) {
            continue;
        } else if (model == CALC_LOCAL) {
            model = function;
            node->update = span;
        } else if (!rl_span_equal(span, node->update)) {
            struct spot update = rl_spot_member(&spot, "update");
            rl_check_error(checker, &update,
                           "differs from that of %s; enabled batch functions share one update",
                           function_names[model]);
        }
    }
}
