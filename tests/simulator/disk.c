/* The simulated disk: the back end in memory, behind a table that is slow, fails and crashes, and
 * that shows the ledger all that is stored. */
#include "tests/simulator/world.h"

#include "base/error.h"

static struct world *world_of(struct backend *backend)
{
    return CONTAINER_OF(backend, struct world, backend);
}

void disk_crash(struct world *world)
{
    saw(world, crashes);
    trace(world, "crash", 0, 0);
    world->has_crashed = true;
    rl_memory_store_crash(world->store);
}

/* ---- Writing ---- */

static void be_slow_to_commit(struct world *world)
{
    if (!fault(world, world->plan.rates.slow_commit))
        return;
    saw(world, slow_commits);
    machine_dawdle(world);
}

/* True if the commit will be on disk all the same. */
static bool plant_commit_fault(struct world *world)
{
    enum commit_fault kind = (enum commit_fault)below(world, 3);
    if (kind == COMMIT_REFUSED)
        saw(world, refused_commits);
    else if (kind == COMMIT_UNKNOWN_LOST)
        saw(world, unknown_lost);
    else
        saw(world, unknown_kept);
    rl_memory_store_fail_commit(world->store, kind, 0);
    return kind == COMMIT_UNKNOWN_KEPT;
}

static relive_status commit_turns(struct backend *backend, struct commit *commit,
                                  relive_error *error)
{
    struct world *world = world_of(backend);
    const struct rates *rates = &world->plan.rates;
    user_take_answers(world);
    be_slow_to_commit(world);
    world->locks++; /* until the ledger has what the disk has */
    bool crashes = fault(world, rates->crash / 2);
    bool is_kept = (crashes || fault(world, rates->fail_commit)) && plant_commit_fault(world);
    relive_status status = world->inner->table->commit(world->inner, commit, error);
    trace(world, "commit: status, kept anyway", status, is_kept);
    if (status == RELIVE_OK || is_kept)
        ledger_commit(world, commit, status == RELIVE_OK);
    if (crashes) {
        saw(world, crashes_in_commits);
        disk_crash(world);
    }
    world->locks--;
    /* Readers see a commit before its writer has heard of it. */
    be_slow_to_commit(world);
    return status;
}

static relive_status reopen(struct backend *backend, relive_error *error)
{
    struct world *world = world_of(backend);
    be_slow_to_commit(world);
    if (!fault(world, world->plan.rates.fail_reopen))
        return world->inner->table->reopen(world->inner, error);
    saw(world, failed_reopens);
    return rl_fail(error, RELIVE_IO, "the simulated disk does not reopen");
}

static relive_status change_snapshots(struct backend *backend,
                                      const struct snapshot_change *changes, size_t count,
                                      relive_error *error)
{
    struct world *world = world_of(backend);
    bool fails = fault(world, world->plan.rates.fail_snapshot);
    relive_status status = RELIVE_IO;
    world->locks++;
    if (!fails || chance(world, 500))
        status = world->inner->table->change_snapshots(world->inner, changes, count, error);
    if (status == RELIVE_OK)
        ledger_snapshots(world, changes, count);
    world->locks--;
    if (fault(world, world->plan.rates.crash))
        disk_crash(world);
    if (!fails)
        return status;
    saw(world, failed_snapshots);
    return rl_fail(error, RELIVE_IO, "the simulated disk may not have taken the snapshots");
}

static relive_status compact(struct backend *backend, uint64_t range_events, keep_fn *keep,
                             void *context, relive_error *error)
{
    struct backend *inner = world_of(backend)->inner;
    return inner->table->compact(inner, range_events, keep, context, error);
}

/* ---- Reading ---- */

/* What was read may be out of date by the time that its reader has it. */
static relive_status after_reading(struct world *world, relive_status status)
{
    if (fault(world, world->plan.rates.slow_read)) {
        saw(world, slow_reads);
        machine_dawdle(world);
    }
    return status;
}

static relive_status before_reading(struct world *world, relive_error *error)
{
    if (!fault(world, world->plan.rates.fail_read))
        return RELIVE_OK;
    saw(world, failed_reads);
    trace(world, "a read fails", 0, 0);
    return rl_fail(error, RELIVE_IO, "the simulated disk cannot be read");
}

/* The body of a call that reads. */
#define READ(call, ...)                                  \
    struct world *world = world_of(backend);             \
    relive_status status = before_reading(world, error); \
    if (status != RELIVE_OK)                             \
        return status;                                   \
    return after_reading(world, world->inner->table->call(world->inner, __VA_ARGS__, error))

static relive_status find_last(struct backend *backend, const struct subject *subject,
                               struct record_list *list, relive_error *error)
{
    READ(find_last, subject, list);
}

static relive_status read_subject(struct backend *backend, const struct subject *subject,
                                  uint64_t from_seq, struct scan *scan, struct record_list *list,
                                  relive_error *error)
{
    READ(read_subject, subject, from_seq, scan, list);
}

static relive_status read_log(struct backend *backend, struct scan *scan, struct record_list *list,
                              relive_error *error)
{
    READ(read_log, scan, list);
}

static relive_status read_agenda(struct backend *backend, struct agenda_span *span,
                                 struct agenda_page *page, relive_error *error)
{
    READ(read_agenda, span, page);
}

static relive_status list_snapshots(struct backend *backend, struct slice name,
                                    struct snapshot_list *list, relive_error *error)
{
    READ(list_snapshots, name, list);
}

static relive_status read_snapshot(struct backend *backend, struct slice name, uint64_t seq,
                                   struct snapshot_entry *entry, struct buffer *content,
                                   relive_error *error)
{
    if (seq <= world_of(backend)->nodes[node_named((const char *)name.data)].damaged_to)
        return rl_fail(error, RELIVE_DAMAGED, "the simulated snapshot is damaged");
    READ(read_snapshot, name, seq, entry, content);
}

static relive_status read_totals(struct backend *backend, struct totals *totals,
                                 relive_error *error)
{
    struct backend *inner = world_of(backend)->inner;
    return inner->table->totals(inner, totals, error);
}

static relive_status read_extent(struct backend *backend, struct extent *extent,
                                 relive_error *error)
{
    struct backend *inner = world_of(backend)->inner;
    return inner->table->read_extent(inner, extent, error);
}

static relive_status describe(struct backend *backend, relive_journal_info *info,
                              relive_error *error)
{
    struct backend *inner = world_of(backend)->inner;
    return inner->table->describe(inner, info, error);
}

static relive_status close_disk(struct backend *backend, relive_error *error)
{
    struct backend *inner = world_of(backend)->inner;
    return inner->table->close(inner, error);
}

struct backend *disk_open(struct world *world)
{
    static const struct backend_table table = {
        .commit = commit_turns,
        .reopen = reopen,
        .find_last = find_last,
        .read_subject = read_subject,
        .read_log = read_log,
        .read_agenda = read_agenda,
        .totals = read_totals,
        .read_extent = read_extent,
        .describe = describe,
        .list_snapshots = list_snapshots,
        .read_snapshot = read_snapshot,
        .change_snapshots = change_snapshots,
        .compact = compact,
        .close = close_disk,
    };
    relive_error error;
    relive_status status = rl_memory_open(world->store, RELIVE_CREATE, &world->inner, &error);
    require(world, GUEST, status == RELIVE_OK, "the store was not let go of: %s", error.message);
    world->backend = (struct backend){.table = &table};
    return &world->backend;
}

/* ---- Damage, which lasts until the end of the life ---- */

void disk_damage(struct world *world)
{
    if (!world->event_count)
        return;
    const struct event *event = &world->events[1 + below(world, world->event_count)];
    struct node *node = &world->nodes[event->node];
    world->is_damaged = node->was_damaged = true;
    trace(world, "damage: node, number", (uint64_t)event->node, event->after.seq);
    if (chance(world, 500)) {
        saw(world, damaged_records);
        rl_memory_store_damage_record(world->store, event->position);
    } else {
        saw(world, damaged_snapshots);
        node->damaged_to = event->after.seq;
    }
}

void disk_mend(struct world *world)
{
    rl_memory_store_damage_record(world->store, 0);
    world->is_damaged = false;
    for (int i = 0; i < world->node_count; i++) {
        world->nodes[i].was_damaged = false;
        world->nodes[i].damaged_to = 0;
    }
}
