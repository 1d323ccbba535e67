/* Putting a system together from the core and the durable side, and taking it down in order. */
#include "runtime/system.h"

#include "base/error.h"
#include "base/options.h"
#include "base/quota.h"
#include "recovery/owned_kinds.h"
#include "runtime/cluster/node.h"
#include "runtime/cluster/remote.h"
#include "runtime/control/desk.h"
#include "runtime/control/server.h"
#include "runtime/core/failure.h"
#include "runtime/durable/durables.h"
#include "runtime/durable/service.h"
#include "runtime/effects/service.h"
#include "runtime/erasure/finisher.h"
#include "runtime/mail/post.h"
#include "runtime/projections/projections.h"
#include "runtime/retention/sweeper.h"
#include "runtime/schedule/schedule.h"
#include "runtime/sleep/sleep.h"

#include <sched.h>

enum {
    DEFAULT_MAX_ACTORS = 16000000,
    DEFAULT_MAX_RECOVERIES = 64,
    DEFAULT_THROUGHPUT = 64,
    DEFAULT_STUCK_MS = 10000,
    MAX_WORKERS = 1024,
    CLOSE_TIMEOUT_MS = 30000,
};

/* They open in this order, and halt and close in the reverse. */
static const struct service *const services[] = {
    &rl_remote_service,      &rl_post_service,  &rl_schedule_service, &rl_effects_service,
    &rl_projections_service, &rl_sleep_service, &rl_sweeper_service,  &rl_finisher_service,
    &rl_control_service,     &rl_desk_service,  &rl_node_service,     NULL,
};

static size_t service_count(const relive_system *system)
{
    return system->directory ? COUNT_OF(services) - 1 : 0;
}

static relive_status check_services(relive_system *system, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < service_count(system) && status == RELIVE_OK; i++)
        if (services[i]->check)
            status = services[i]->check(rl_durables(system), error);
    return status;
}

static relive_status open_services(relive_system *system, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < service_count(system) && status == RELIVE_OK; i++)
        status = services[i]->open(rl_durables(system), error);
    for (size_t i = 0; i < service_count(system) && status == RELIVE_OK; i++)
        if (services[i]->begin)
            services[i]->begin(rl_durables(system));
    return status;
}

static void halt_services(relive_system *system)
{
    for (size_t i = service_count(system); i-- > 0;)
        if (services[i]->halt)
            services[i]->halt(rl_durables(system));
}

static void close_services(relive_system *system)
{
    if (system->directory && rl_durables(system)->writer)
        rl_durables_flush(rl_durables(system));
    for (size_t i = service_count(system); i-- > 0;)
        services[i]->close(rl_durables(system));
}

static uint32_t default_workers(void)
{
    cpu_set_t allowed;
    uint32_t processors =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (uint32_t)CPU_COUNT(&allowed) : 1;
    uint32_t affordable = rl_affordable_threads();
    return processors < affordable ? processors : affordable;
}

static relive_status read_options(relive_options *options, const relive_options *given,
                                  bool has_backend, relive_error *error)
{
    relive_status status =
        rl_options_read(options, sizeof *options, given, "relive_options", error);
    if (status != RELIVE_OK)
        return status;
    if (rl_kind_count(options->kinds) && !options->store && !has_backend)
        return rl_fail(error, RELIVE_INVALID, "relive_options: durable `kinds` need a `store`");
    if (options->projections && *options->projections && !options->store && !has_backend)
        return rl_fail(error, RELIVE_INVALID, "relive_options: `projections` need a `store`");
    if (options->workers > MAX_WORKERS)
        return rl_fail(error, RELIVE_INVALID, "relive_options: `workers` is more than %d",
                       MAX_WORKERS);
    options->no_socket |= has_backend;
    if (!options->workers)
        options->workers = default_workers();
    if (!options->max_actors)
        options->max_actors = DEFAULT_MAX_ACTORS;
    if (!options->max_recoveries)
        options->max_recoveries = DEFAULT_MAX_RECOVERIES;
    if (!options->throughput)
        options->throughput = DEFAULT_THROUGHPUT;
    if (!options->stuck_ms)
        options->stuck_ms = DEFAULT_STUCK_MS;
    return RELIVE_OK;
}

/* The store comes last, so that a bad kind or setting leaves it untouched. It sets `backend` to
 * NULL once the journal has taken it. */
static relive_status assemble(relive_system *system, const struct host *host,
                              const relive_options *options, struct backend **backend,
                              relive_error *error)
{
    relive_ref user;
    relive_status status =
        rl_core_init(system, host, options, rl_kind_count(options->kinds) + 1, error);
    if (status == RELIVE_OK)
        status = rl_core_add_guardian(system, "user", options->guardian, &user, error);
    if (status != RELIVE_OK || (!options->store && !*backend))
        return status;

    relive_journal *journal = NULL;
    status = rl_durables_create(system, error);
    if (status != RELIVE_OK)
        return status;
    rl_durables(system)->services = services;
    status = check_services(system, error);
    if (status == RELIVE_OK && *backend)
        status = rl_journal_adopt(host, *backend, RELIVE_WRITE, options->journal, &journal, error);
    else if (status == RELIVE_OK)
        status = rl_journal_open_as(host, options->store, RELIVE_CREATE, options->journal,
                                    rl_node_obstacle(rl_durables(system)), &journal, error);
    if (status != RELIVE_OK)
        return status;
    *backend = NULL;
    status = rl_durables_attach(rl_durables(system), journal, error);
    if (status == RELIVE_OK)
        status = rl_kinds_record(journal, options->kinds, error);
    return status == RELIVE_OK ? open_services(system, error) : status;
}

static void stop_actors(relive_system *system)
{
    struct courier courier = rl_courier(system);
    rl_core_stop(system, &courier);
    rl_wait(&system->host, &system->ended, DEADLINE_NEVER);
}

static relive_status dismantle(relive_system *system, relive_error *error)
{
    rl_pools_await_idle(system);
    close_services(system);
    /* Before the core: the writer may still be on its way out of a completion that woke a worker.
     */
    relive_status status = rl_durables_close(rl_durables(system), error);
    rl_core_free(system);
    rl_release(system->host.allocator, system);
    return status;
}

relive_status rl_system_open_on(const struct host *given_host, struct backend *backend,
                                const relive_options *given, relive_system **opened,
                                relive_error *error)
{
    relive_options options;
    relive_system *system = NULL;
    relive_status status = opened
                               ? read_options(&options, given, backend != NULL, error)
                               : rl_fail(error, RELIVE_MISUSE, "the place for the system is NULL");
    if (status == RELIVE_OK &&
        !(system = rl_allocate_zeroed(given_host->allocator, 1, sizeof *system)))
        status = rl_no_memory(error);
    if (status == RELIVE_OK) {
        struct host host = *given_host;
        if (options.log) {
            host.log = options.log;
            host.log_context = options.log_context;
        }
        status = assemble(system, &host, &options, &backend, error);
    }
    if (status != RELIVE_OK && system) {
        halt_services(system);
        stop_actors(system);
        dismantle(system, NULL);
        system = NULL;
    }
    if (backend)
        backend->table->close(backend, NULL);
    if (opened)
        *opened = system;
    return status;
}

relive_status relive_open(const relive_options *options, relive_system **system,
                          relive_error *error)
{
    const struct host host = rl_system_host();
    return rl_system_open_on(&host, NULL, options, system, error);
}

/* Work is in a worker's hands, behind the gate, on another node, or waiting out a backoff. With
 * idle workers before and after the gate was flushed, and no progress between, it was in none of
 * those places. */
static bool is_at_rest(relive_system *system)
{
    uint64_t progress = rl_pools_progress(system);
    if (!rl_pools_are_idle(system) || !rl_remote_is_idle(system))
        return false;
    rl_durables_flush(rl_durables(system));
    return rl_remote_is_idle(system) && !atomic_load(&system->backing_off) &&
           rl_pools_are_idle(system) && progress == rl_pools_progress(system);
}

static bool await_rest(relive_system *system, int64_t deadline)
{
    const struct host *host = &system->host;
    while (!is_at_rest(system)) {
        rl_node_let_go(rl_durables(system));
        int64_t now = rl_monotonic_ns(host);
        if (now >= deadline)
            return false;
        if (rl_wait(host, &system->ended, now + NANOSECONDS_PER_MS / 2))
            break;
    }
    return true;
}

static bool drain(relive_system *system, uint32_t timeout_ms)
{
    int64_t deadline = rl_deadline_in(&system->host, timeout_ms);
    return await_rest(system, deadline) &&
           (!rl_remote_stop_taking(system) || await_rest(system, deadline));
}

relive_status relive_shutdown(relive_system *system, uint32_t timeout_ms, relive_error *error)
{
    if (!system)
        return rl_system_check_open(system, error);
    relive_status status = rl_system_check_may_wait(system, "relive_shutdown", error);
    if (status != RELIVE_OK)
        return status;

    int open = SYSTEM_OPEN;
    atomic_compare_exchange_strong(&system->state, &open, SYSTEM_DRAINING);
    halt_services(system);
    /* A stage that is waiting for a batch to fill must wait no longer. */
    rl_timer_queue_sound_alarms(system);
    bool is_drained = open == SYSTEM_STOPPING || drain(system, timeout_ms);
    stop_actors(system);
    if (system->directory) {
        rl_durables_flush(rl_durables(system));
        rl_remote_finish(system);
        rl_snapshotter_flush(rl_durables(system)->snapshotter);
        rl_node_depart(rl_durables(system));
    }

    const struct failure *fatal = atomic_load(&system->fatal);
    if (fatal)
        return rl_fail(error, RELIVE_FAILED, "%.200s failed, and no supervisor dealt with it: %s",
                       fatal->seen.path, fatal->seen.text);
    if (!is_drained)
        return rl_fail(
            error, RELIVE_TIMEOUT,
            "the actors had not finished after %u ms; the rest of their mail was refused",
            timeout_ms);
    return RELIVE_OK;
}

relive_status relive_close(relive_system *system, relive_error *error)
{
    if (!system)
        return RELIVE_OK;
    relive_status status = relive_shutdown(system, CLOSE_TIMEOUT_MS, error);
    if (status == RELIVE_MISUSE)
        return status;
    relive_status closed = dismantle(system, status == RELIVE_OK ? error : NULL);
    return status == RELIVE_OK ? closed : status;
}
