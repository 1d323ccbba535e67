/* From a command line to the request of an intake. */
#include "cli/reading.h"

#include "cli/report.h"
#include "cli/stop.h"

#include <poll.h>

static bool goes_on(void *context, const struct intake_place *place)
{
    struct reading *reading = context;
    const char *doing = place->is_checking ? "Checking" : reading->doing;
    if (doing)
        progress_show(&reading->progress, doing, place->rows, place->bytes, place->size);
    else
        progress_clear(&reading->progress);
    return !stop_is_requested();
}

static void await_input(void *context, int descriptor, int timeout_ms)
{
    (void)context;
    struct pollfd watched[] = {{.fd = descriptor, .events = POLLIN},
                               {.fd = stop_descriptor(), .events = POLLIN}};
    poll(watched, COUNT_OF(watched), timeout_ms);
}

static void left_out(void *context, const char *why)
{
    progress_clear(&((struct reading *)context)->progress);
    report_note("left out: %s", why);
}

static bool check_source(const struct intake_request *request)
{
    if (request->source && !request->source[0])
        report_usage("--source takes a name that is not empty");
    else if (request->source && request->paths[0] && request->paths[1])
        report_usage("--source names one FILE; give them one at a time");
    else
        return true;
    return false;
}

bool reading_open(struct reading *reading, const struct invocation *call, char *const *paths,
                  const char *doing)
{
    const struct flag_value *given = call->flags;
    *reading = (struct reading){.doing = doing};
    reading->request = (struct intake_request){
        .paths = paths,
        .source = given[FLAG_SOURCE].text,
        .time = given[FLAG_TIME].text,
        .skips_bad = given[FLAG_SKIP_BAD].given,
        .hooks = {goes_on, await_input, left_out, reading},
    };
    const char *zone = given[FLAG_TIMEZONE].text;
    relive_error error;
    if (!check_source(&reading->request))
        return false;
    if (zone && !report_check(
                    rl_time_zone_load(zone, rl_system_allocator(), &reading->zone, &error), &error))
        return false;
    if (rl_time_column_init(&reading->request.times, given[FLAG_TIME_FORMAT].text, reading->zone,
                            &error) == RELIVE_OK)
        return stop_listen();
    report_usage("%s", error.message);
    return false;
}

void reading_close(struct reading *reading)
{
    rl_release(rl_system_allocator(), reading->zone);
}
