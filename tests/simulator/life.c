/* The course of a run: lives of the process under faults, then a calm in which all must finish.
 *
 * A crash cuts the disk off for good, at once. The system is then closed only to free its memory,
 * and all checks go on meanwhile, since it has no more right to break a promise than a live one. */
#include "tests/simulator/world.h"

#include "runtime/system.h"

#include <limits.h>
#include <stdio.h>

enum {
    CALM_MS = 120000, /* beside twice the wall clock's jumps, since the strides grow with it */
};

static void note_log(void *context, const relive_log_entry *entry)
{
    trace(context, entry->text, entry->level, entry->status);
}

static void note_termination(void *host, const relive_failure *failure)
{
    (void)failure;
    struct world *world = host;
    saw(world, terminations);
    world->has_terminated = true;
}

static void begin_life(struct world *world)
{
    world->life++;
    world->has_crashed = world->has_terminated = false;
    world->task_count = world->held_count = 0;
    world->is_view_running = world->plan.has_view;
    world->is_router_running = world->plan.has_router;
    disk_mend(world);
    world->is_old_code = fault(world, world->plan.rates.cripple);
    world->is_cramped = fault(world, world->plan.rates.cripple);
    actors_set_code(world);
    for (int i = 0; i < world->node_count; i++)
        world->nodes[i].ref = (relive_ref){0};
}

static void open_system(struct world *world)
{
    relive_system *system = NULL;
    relive_error error;
    while (!system) {
        begin_life(world);
        relive_options options = world->plan.options;
        options.log = note_log;
        options.log_context = world;
        options.terminated = note_termination;
        if (world->is_cramped)
            options.max_actors = options.max_awake + 2 + below(world, 6);
        trace(world, "open: old code, max_actors", world->is_old_code, options.max_actors);
        if (rl_system_open_on(&world->manual.host, disk_open(world), &options, &system, &error) ==
            RELIVE_OK)
            break;
        saw(world, failed_opens);
        require(world, FINISHES, world->has_faults, "it does not open: %s", error.message);
    }
    world->system = system;
    if (relive_inbox_open(system, &world->inbox, &error) != RELIVE_OK)
        require(world, FINISHES, world->has_terminated, "it has no inbox: %s", error.message);
    actors_spawn_undertaker(world);
    /* Dead letters from before that had nobody to see them. */
    for (uint32_t i = 1; i <= world->job_count; i++)
        world->jobs[i].is_excused |= world->jobs[i].route == BY_TELL;
    for (int i = 0; i < world->node_count; i++)
        if (!is_woken_by_name(&world->nodes[i]) && world->nodes[i].parent < 0)
            actors_spawn_root(world, i);
}

static void close_system(struct world *world, uint32_t timeout_ms)
{
    relive_system *system = world->system;
    trace(world, "shut down: milliseconds", timeout_ms, 0);
    (void)relive_shutdown(system, timeout_ms, NULL);
    world->system = NULL;
    user_take_answers(world);
    rl_manual_host_settle(&world->manual);
    audit_shutdown(world, system);
    relive_inbox_close(world->inbox);
    world->inbox = NULL;
    (void)relive_close(system, NULL);
    require(world, GUEST, !world->manual.tasks, "a task outlives its system");
}

static void reopen_system(struct world *world)
{
    if (!world->has_crashed)
        saw(world, shutdowns);
    close_system(world, world->has_crashed || chance(world, 300) ? 0 : below(world, 500));
    world->manual.now_ns += below(world, 300) * NANOSECONDS_PER_MS;
    if (world->has_faults && chance(world, 5 * world->plan.rates.jump))
        machine_jump(world);
    open_system(world);
}

static void storm(struct world *world)
{
    const struct plan *plan = &world->plan;
    for (unsigned i = 0; i < plan->actions; i++) {
        if (world->has_crashed || world->has_terminated || fault(world, plan->rates.shutdown))
            reopen_system(world);
        else
            user_act(world);
        unsigned steps = below(world, plan->pace);
        machine_run(world, steps, chance(world, 300) ? below(world, 150) : 0);
    }
}

static bool is_reopening(const struct world *world)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    return relive_journal_describe(relive_system_journal(world->system), &info, NULL) ==
               RELIVE_OK &&
           info.health == RELIVE_HEALTH_FAILED;
}

/* What an operator would do: bring back what has stopped, and send again what has no answer. */
static void help(struct world *world)
{
    if (!world->is_view_running)
        outside_toggle_projection(world, true);
    if (!world->is_router_running)
        outside_toggle_projection(world, false);
    for (int i = 0; i < world->node_count; i++) {
        struct node *node = &world->nodes[i];
        if (is_woken_by_name(node))
            (void)relive_recreate(world->system, node->name, NULL);
        if (!node->has_served || (!node->is_alive && !is_woken_by_name(node))) {
            if (node->parent >= 0 && !node->is_alive)
                user_mend(world, node->parent);
            user_mend(world, i);
        }
    }
    for (uint32_t i = 1, count = world->job_count; i <= count; i++) {
        const struct job *job = &world->jobs[i];
        if (job->command == i && !job->is_settled && world->nodes[job->to].has_served) {
            user_resend(world, i);
            machine_run(world, UINT_MAX, 0);
        }
    }
    user_unpark(world);
}

/* The same process has to get over its faults, unless only another one can. */
static void calm(struct world *world)
{
    world->has_faults = false;
    world->is_calm = true;
    trace(world, "calm", 0, 0);
    /* Or each round of help would send everything again to a task that is still stalled. */
    machine_run(world, UINT_MAX, LONGEST_STALL_MS);
    if (world->has_crashed || world->is_old_code || world->is_cramped || world->is_damaged)
        reopen_system(world);
    int64_t limit_ms = CALM_MS + 2 * world->jumped_us / 1000, waited_ms = 0;
    relive_error why;
    for (int64_t stride_ms = 20; !audit_is_finished(world, &why); stride_ms += stride_ms / 4) {
        require(world, FINISHES, waited_ms < limit_ms, "%s", why.message);
        if (world->has_terminated)
            reopen_system(world);
        if (!is_reopening(world)) /* or its back-off, of seconds, would use up the jobs */
            help(world);
        do {
            while (world->held_count)
                outside_end_effect(world);
            machine_run(world, UINT_MAX, 0);
        } while (world->held_count);
        machine_run(world, UINT_MAX, stride_ms);
        waited_ms += stride_ms;
    }
}

void life_run(struct world *world)
{
    world->store = rl_memory_store_create(&world->manual.host);
    /* Without faults, so that the projections hold trims back from the first event. */
    open_system(world);
    world->has_faults = true;
    storm(world);
    calm(world);
    close_system(world, CALM_MS);
    audit_store(world);
    rl_memory_store_free(world->store);
    require(world, GUEST, !world->allocations, "%ld allocations have leaked", world->allocations);
}
