/* Setting up and taking down the core's mechanisms, and the guardians. */
#include "runtime/core/core.h"

#include "base/error.h"
#include "base/options.h"
#include "runtime/core/failure.h"
#include "runtime/core/family.h"
#include "runtime/core/mailbox.h"

#include <relive/turn.h>
#include <unistd.h>

relive_status rl_core_init(relive_system *system, const struct host *host,
                           const relive_options *options, size_t max_guardians, relive_error *error)
{
    system->host = *host;
    system->options = *options;
    system->process = getpid();
    rl_names_init(&system->names, host->allocator);
    rl_classes_init(&system->classes, host->allocator);
    rl_meters_init(&system->meters, host->allocator);
    rl_depot_init(&system->depot, host->allocator);
    rl_holds_init(&system->holds, host->allocator);
    rl_promises_init(&system->promises, host->allocator);
    rl_dead_letters_init(&system->dead_letters);

    system->anchor = rl_allocate(host->allocator, sizeof *system->anchor);
    if (!system->anchor)
        return rl_no_memory(error);
    *system->anchor = (struct anchor){.holders = 1, .allocator = host->allocator, .system = system};
    system->guardians = rl_allocate_zeroed(host->allocator, max_guardians, sizeof(relive_ref));
    if (!system->guardians)
        return rl_no_memory(error);

    uint64_t capacity = (uint64_t)options->max_actors + max_guardians;
    rl_cells_init(&system->cells, host, capacity < INT32_MAX ? (uint32_t)capacity : INT32_MAX);
    relive_status status = rl_timer_queue_start(system, error);
    if (status == RELIVE_OK)
        status = rl_watchdog_start(system, error);
    if (status == RELIVE_OK)
        status = rl_pools_open(system, error);
    return status;
}

void rl_core_free(relive_system *system)
{
    /* The workers are idle, but these two may be on their way out of waking one. */
    rl_watchdog_stop(&system->watchdog);
    rl_timer_queue_stop(system);
    rl_pools_stop(system);
    rl_pools_free(system);
    rl_failure_release(system, atomic_load(&system->fatal));
    rl_meters_free(&system->meters);
    rl_depot_free(&system->depot);
    rl_holds_free(&system->holds);
    rl_promises_free(&system->promises);
    rl_classes_free(&system->classes);
    rl_names_free(&system->names);
    rl_cells_free(&system->cells);
    rl_release(system->host.allocator, system->guardians);
    if (system->anchor) {
        system->anchor->system = NULL;
        rl_anchor_release(system->anchor);
    }
}

void rl_anchor_release(struct anchor *anchor)
{
    if (atomic_fetch_sub(&anchor->holders, 1) == 1)
        rl_release(anchor->allocator, anchor);
}

relive_status rl_receive_nothing(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    (void)message;
    return relive_unhandled(turn);
}

relive_status rl_core_add_guardian(relive_system *system, const char *name,
                                   const relive_supervision *supervision, relive_ref *guardian,
                                   relive_error *error)
{
    const relive_props props = {RELIVE_PROPS_INIT, .receive = rl_receive_nothing,
                                .supervision = supervision,
                                .dispatcher = system->pools.for_guardians};
    struct birth birth = {.name = rl_slice_of(name)};
    relive_status status = rl_class_for_props(system, &props, &birth.actor_class, error);
    struct cell *cell = NULL;
    if (status == RELIVE_OK)
        status = rl_family_add(system, &birth, &cell, guardian, error);
    if (status != RELIVE_OK)
        return status;
    system->guardians[system->guardian_count++] = *guardian;
    atomic_fetch_add(&system->guardians_alive, 1);
    rl_schedule(NULL, cell);
    return RELIVE_OK;
}

void rl_core_stop(relive_system *system, struct courier *courier)
{
    if (atomic_exchange(&system->state, SYSTEM_STOPPING) == SYSTEM_STOPPING)
        return;
    if (system->guardian_count == 0)
        rl_latch_open(&system->ended);
    for (size_t i = 0; i < system->guardian_count; i++)
        rl_order_by_ref(courier, system->guardians[i], ORDER_STOP);
}

void rl_core_guardian_ended(relive_system *system)
{
    if (atomic_fetch_sub(&system->guardians_alive, 1) != 1)
        return;
    const struct failure *fatal = atomic_load(&system->fatal);
    if (fatal && system->options.terminated)
        system->options.terminated(system->options.host, &fatal->seen);
    rl_latch_open(&system->ended);
}

relive_status rl_system_check_open(relive_system *system, relive_error *error)
{
    if (!system)
        return rl_fail(error, RELIVE_MISUSE, "the system is NULL");
    if (atomic_load(&system->state) == SYSTEM_OPEN)
        return RELIVE_OK;
    const struct failure *fatal = atomic_load(&system->fatal);
    if (fatal)
        return rl_fail(error, RELIVE_CLOSED, "the system has stopped, because %.200s failed: %s",
                       fatal->seen.path, fatal->seen.text);
    return rl_fail(error, RELIVE_CLOSED, "the system is shut down");
}

relive_status rl_system_check_may_wait(relive_system *system, const char *call, relive_error *error)
{
    if (!rl_in_step(&system->host))
        return rl_check_process(system->process, error);
    return rl_fail(error, RELIVE_MISUSE,
                   "%s would block inside an actor's callback; use the calls that take a turn",
                   call);
}

relive_status relive_count(relive_system *system, relive_counts *counts, relive_error *error)
{
    if (!system || !counts)
        return rl_fail(error, RELIVE_MISUSE, "the system or the counts are NULL");
    relive_status status = rl_result_check(counts, "relive_counts", error);
    if (status != RELIVE_OK)
        return status;
    uint64_t totals[COUNT_KINDS];
    for (size_t i = 0; i < COUNT_KINDS; i++)
        totals[i] = atomic_load(&system->shared_tally.counts[i].value) +
                    rl_pools_count(system, (enum count)i);
    const relive_counts ours = {RELIVE_COUNTS_INIT,
                                .sent = totals[COUNT_SENT],
                                .handled = totals[COUNT_HANDLED],
                                .refused = totals[COUNT_REFUSED],
                                .dead_letters = totals[COUNT_DEAD],
                                .actors = rl_cells_live(&system->cells),
                                .restarts = atomic_load(&system->restarts)};
    rl_result_write(counts, &ours, sizeof ours);
    return RELIVE_OK;
}
