/* Backups of a store that goes on writing, deleting and reclaiming between the copy's reads. */
#include "tests/journal/budget/lodging.h"

#include <relive/backup.h>
#include <stdio.h>
#include <unistd.h>

enum {
    ACTORS = 120,
    KEPT_ACTORS = 20,
    ROUNDS = 6,
};

static struct race {
    const struct backend_table *real;
    struct backend_table hooked;
    void (*after_read)(struct lodging *lodging);
    bool is_in_hook;
    uint64_t reads;
    char path[700];
} race;

static relive_error error;

static relive_status read_log(struct backend *backend, struct scan *scan, struct record_list *list,
                              relive_error *cause)
{
    relive_status status = race.real->read_log(backend, scan, list, cause);
    if (!race.is_in_hook) {
        race.is_in_hook = true;
        race.reads++;
        race.after_read(the_lodging);
        race.is_in_hook = false;
    }
    return status;
}

static void hook(struct lodging *lodging, void (*after_read)(struct lodging *))
{
    struct backend *backend = rl_journal_backend(lodging->journal);
    race = (struct race){backend->table, *backend->table, .after_read = after_read};
    snprintf(race.path, sizeof race.path, "%s/copy", lodging->rig->scratch.folder);
    race.hooked.read_log = read_log;
    backend->table = &race.hooked;
}

static relive_status back_up(struct lodging *lodging)
{
    relive_status status = relive_backup(lodging->journal, race.path, NULL, &error);
    rl_journal_backend(lodging->journal)->table = race.real;
    return status;
}

static void evict_and_reclaim(struct lodging *lodging)
{
    if (race.reads == 2) {
        lodging->rig->manual.paused = RECLAIMER;
        evict(lodging, KEPT_ACTORS, ACTORS - KEPT_ACTORS, ROUNDS - 1);
        let_reclaim(lodging);
        lodging->rig->manual.paused = NULL;
    }
    for (int i = 0; i < 8 && race.reads >= 2; i++)
        (void)rl_manual_host_step(&lodging->rig->manual);
}

static void a_backup_that_reclaiming_overtakes_is_whole(void **state)
{
    struct lodging *lodging = *state;
    lodging->options.max_bytes = 8 * MEGABYTE;
    lodging->event_bytes = 2500;
    open_lodging(lodging, RELIVE_CREATE);
    for (uint64_t seq = 1; seq <= ROUNDS; seq++)
        lodge(lodging, 0, ACTORS, seq);
    let_reclaim(lodging);
    uint64_t used = info_of(lodging).used_bytes;
    hook(lodging, evict_and_reclaim);
    assert_ok(back_up(lodging));
    assert_true(info_of(lodging).used_bytes < used / 3 * 2);

    close_lodging(lodging);
    assert_ok(relive_journal_open(race.path, RELIVE_READ, NULL, &lodging->journal, &error));
    assert_sound(lodging, KEPT_ACTORS * (ROUNDS - 1) + ACTORS, ACTORS);
    for (size_t i = 0; i < ACTORS; i++)
        assert_lodger(lodging, i, i < KEPT_ACTORS ? 0 : ROUNDS - 1, ROUNDS);
}

static void write_more(struct lodging *lodging)
{
    assert_true(race.reads < 3000);
    lodge(lodging, race.reads, 1, 1);
}

static void write_and_evict(struct lodging *lodging)
{
    write_more(lodging);
    evict(lodging, race.reads, 1, 1);
}

static void a_backup_ends_though_writes_never_do(void **state)
{
    struct lodging *lodging = *state;
    open_lodging(lodging, RELIVE_CREATE);
    lodge(lodging, 0, 1, 1);
    hook(lodging, write_more);
    assert_ok(back_up(lodging));
    assert_true(race.reads < 5);
}

/* The first deletion comes after the copy has begun, and before it sets its goal. */
static relive_status list_snapshots(struct backend *backend, struct slice name,
                                    struct snapshot_list *list, relive_error *cause)
{
    race.hooked.list_snapshots = race.real->list_snapshots;
    evict(the_lodging, 0, 1, 1);
    return race.real->list_snapshots(backend, name, list, cause);
}

static void a_backup_that_deletions_outrun_gives_up_and_leaves_nothing(void **state)
{
    struct lodging *lodging = *state;
    open_lodging(lodging, RELIVE_CREATE);
    lodge(lodging, 0, 1, 1);
    hook(lodging, write_and_evict);
    race.hooked.list_snapshots = list_snapshots;
    assert_status(back_up(lodging), RELIVE_OVERLOADED, &error);
    assert_int_equal(access(race.path, F_OK), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        lodging_test(a_backup_that_reclaiming_overtakes_is_whole),
        lodging_test(a_backup_ends_though_writes_never_do),
        lodging_test(a_backup_that_deletions_outrun_gives_up_and_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
