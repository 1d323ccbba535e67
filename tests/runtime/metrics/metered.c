/* Workers on the fake clock. */
#include "tests/runtime/metrics/metered.h"

#include <string.h>

static relive_status work(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    struct rig *rig = relive_argument(turn);
    int64_t nanoseconds;
    memcpy(&nanoseconds, relive_message_data(message, NULL), sizeof nanoseconds);
    rig->manual.now_ns += nanoseconds;
    return nanoseconds ? RELIVE_OK : relive_fail(turn, 1, "as asked");
}

relive_ref spawn_worker(struct rig *rig, relive_props props)
{
    relive_error error;
    relive_ref worker;
    props.size = sizeof props;
    props.receive = work;
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .argument = rig};
    assert_ok(relive_spawn(rig->system, &props, &options, &worker, &error));
    return worker;
}

size_t give_work(struct rig *rig, relive_ref worker, uint64_t nanoseconds, size_t count)
{
    relive_raw message = relive_bytes("work", &nanoseconds, sizeof nanoseconds);
    size_t taken = 0;
    for (size_t i = 0; i < count; i++)
        taken +=
            relive_tell(rig->system, relive_to(worker), &message.base, NULL, NULL) == RELIVE_OK;
    return taken;
}

relive_metrics *read_metrics(struct rig *rig)
{
    relive_error error;
    relive_metrics *metrics;
    assert_ok(relive_metrics_read(rig->system, &metrics, &error));
    return metrics;
}

const relive_meter *find_meter(const relive_meter *const *list, const char *name)
{
    while (*list && strcmp((*list)->name, name) != 0)
        list++;
    assert_non_null(*list);
    return *list;
}
