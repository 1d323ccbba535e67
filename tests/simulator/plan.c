/* Draws a seed's actors, settings and rates. Each seed leaves many features and faults out, so that
 * the rest meet more often than they would in an even mixture. */
#include "tests/simulator/world.h"

#include <stdio.h>

static const char *const species_names[] = {"sink", "named", "other", "child", "plain"};

/* Off in some of the seeds, and else up to `most`. */
static unsigned some(struct world *world, unsigned seeds_in_1000, unsigned most)
{
    return chance(world, seeds_in_1000) ? 1 + below(world, most) : 0;
}

static void draw_work(struct world *world, struct rates *rates)
{
    rates->tell = some(world, 600, 400);
    rates->ask = some(world, 500, 300);
    rates->post = some(world, 700, 600);
    rates->timer = some(world, 500, 400);
    rates->memory_timer = some(world, 400, 300);
    rates->effect = some(world, 500, 300);
    rates->stop = some(world, 300, 60);
    rates->snapshot = some(world, 400, 300);
    rates->reject = some(world, 600, 200);
    rates->long_event = some(world, 150, 200);
    rates->id = some(world, 700, 1000);
    rates->resend = some(world, 700, 300);
    rates->blocking = some(world, 300, 150);
    rates->trim = some(world, 400, 80);
    rates->compact = some(world, 300, 40);
    rates->erase = some(world, 200, 80);
    rates->toggle_projection = some(world, 300, 60);
    rates->unpark = some(world, 500, 60);
    rates->mend = 30 + below(world, 150);
}

static void draw_faults(struct world *world, struct rates *rates)
{
    rates->fail_handler = some(world, 600, 250);
    rates->fail_start = some(world, 250, 150);
    rates->fail_view = some(world, 400, 500);
    rates->escalate = some(world, 400, 300);
    rates->fail_commit = some(world, 550, 150);
    rates->fail_reopen = some(world, 500, 700);
    rates->fail_snapshot = some(world, 400, 500);
    rates->fail_read = some(world, 200, 60);
    rates->damage = some(world, 200, 60);
    rates->cripple = some(world, 250, 600);
    rates->slow_commit = some(world, 700, 700);
    rates->slow_read = some(world, 400, 200);
    rates->slow_handler = some(world, 400, 200);
    rates->stall = some(world, 400, 60);
    rates->preempt = some(world, 500, 2U << below(world, 6));
    rates->crash = some(world, 550, 40);
    rates->shutdown = some(world, 300, 30);
    rates->jump = some(world, 400, 60);
}

static void draw_nodes(struct world *world)
{
    world->node_count = SINKS + 1 + (int)below(world, MAX_NODES - SINKS);
    for (int i = 0; i < world->node_count; i++) {
        struct node *node = &world->nodes[i];
        node->species = i < SINKS ? SINK : i == SINKS ? NAMED : NAMED + below(world, PLAIN);
        node->parent = -1;
        if (!is_woken_by_name(node) && chance(world, 650))
            node->parent = SINKS + (int)below(world, (unsigned)(i - SINKS));
        snprintf(node->name, sizeof node->name, "%s%c%u", species_names[node->species],
                 node->species == PLAIN ? '-' : '/', (unsigned)i % MAX_NODES);
        trace(world, node->name, (uint64_t)i, (uint64_t)node->parent + 1);
    }
}

static relive_supervision draw_supervision(struct world *world)
{
    relive_supervision rules = {RELIVE_SUPERVISION_INIT, .decider = actors_decide_fate};
    rules.all_for_one = chance(world, 300);
    rules.max_restarts = some(world, 250, 4);
    rules.window_ms = some(world, 200, 500);
    rules.backoff_min_ms = some(world, 300, 50);
    rules.backoff_max_ms = rules.backoff_min_ms * 8;
    rules.backoff_jitter_percent = rules.backoff_min_ms ? some(world, 500, 50) : 0;
    return rules;
}

static relive_mailbox_policy draw_policy(struct world *world)
{
    relive_mailbox_policy policy = {RELIVE_MAILBOX_POLICY_INIT};
    policy.when_full = (relive_when_full)some(world, 500, RELIVE_DROP_NEWEST);
    policy.hold_timeout_ms = policy.when_full == RELIVE_HOLD ? 200 : 0;
    policy.time_to_live_ms = some(world, 150, 100);
    return policy;
}

static void draw_kind(struct world *world, enum species species)
{
    struct plan *plan = &world->plan;
    relive_kind *kind = &plan->kinds[species];
    *kind = (relive_kind){RELIVE_KIND_INIT, .name = species_names[species],
                          .spawned = species == CHILD, .supervision = &plan->supervisions[PLAIN],
                          .mailbox_policy = &plan->policies[species]};
    actors_define_kind(world, kind, chance(world, 200));
    kind->snapshot_every = some(world, 600, 6);
    kind->snapshot_interval_ms = some(world, 250, 200);
    kind->snapshots_kept = 1 + below(world, 3);
    kind->trims = chance(world, 400);
    kind->least_age_ms = kind->trims ? some(world, 300, 300) : 0;
    kind->mailbox_capacity = some(world, 500, 5);
    if (kind->mailbox_capacity && kind->batch_size > kind->mailbox_capacity)
        kind->batch_size = kind->mailbox_capacity;
    kind->pre_restart = chance(world, 300) ? actors_keep_children : NULL;
    if (species != CHILD) {
        kind->guardian = &plan->supervisions[species];
        kind->sleep_after_ms = some(world, 400, 60);
    }
    plan->kind_list[species] = kind;
}

/* Their children keep them awake. */
static unsigned count_named_parents(const struct world *world)
{
    unsigned parents = 0;
    for (int i = 0; i < world->node_count; i++) {
        int parent = world->nodes[i].parent;
        if (parent >= 0 && is_woken_by_name(&world->nodes[parent]))
            parents |= 1U << parent;
    }
    return (unsigned)__builtin_popcount(parents);
}

static void draw_options(struct world *world)
{
    struct plan *plan = &world->plan;
    plan->journal = (relive_journal_options){RELIVE_JOURNAL_OPTIONS_INIT};
    plan->journal.max_uncommitted_bytes = some(world, 400, 2000);
    plan->guardian = (relive_supervision){RELIVE_SUPERVISION_INIT, .decider = actors_decide_fate};
    relive_options *options = &plan->options;
    *options = (relive_options){RELIVE_OPTIONS_INIT, .kinds = plan->kind_list, .host = world,
                                .journal = &plan->journal, .guardian = &plan->guardian};
    options->workers = 1 + below(world, 3);
    options->throughput = some(world, 600, 4);
    options->max_recoveries = some(world, 500, 2);
    options->max_attempts = some(world, 700, 3);
    options->max_effects = 1 + below(world, MAX_HELD_EFFECTS);
    if (chance(world, 350))
        options->max_awake = count_named_parents(world) + 1 + below(world, 2);
}

void plan_draw(struct world *world)
{
    struct plan *plan = &world->plan;
    draw_work(world, &plan->rates);
    draw_faults(world, &plan->rates);
    draw_nodes(world);
    plan->actions = 20 + below(world, chance(world, 50) ? 400 : 120);
    plan->pace = 2U << below(world, 5);
    plan->has_view = chance(world, 500);
    plan->has_router = chance(world, 350);
    for (enum species species = SINK; species <= PLAIN; species++) {
        plan->supervisions[species] = draw_supervision(world);
        plan->policies[species] = draw_policy(world);
        if (species != PLAIN)
            draw_kind(world, species);
    }
    plan->plain = (relive_props){RELIVE_PROPS_INIT, .supervision = &plan->supervisions[CHILD],
                                 .mailbox_policy = &plan->policies[PLAIN]};
    plan->plain.mailbox_capacity = some(world, 500, 5);
    plan->plain.pre_restart = chance(world, 300) ? actors_keep_children : NULL;
    actors_define_plain(&plan->plain);
    draw_options(world);
    outside_define(world);
}
