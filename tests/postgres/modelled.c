/* The agenda's model on PostgreSQL. */
#include "tests/postgres/modelled.h"

#include "journal/postgres/open.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    PATIENCE_SECONDS = 120
};

static relive_journal *open_writer(struct modelled *modelled, const char *sole_reason)
{
    relive_error error;
    const struct host *host = &modelled->model->rig->host;
    struct backend *backend;
    relive_journal *journal;
    assert_ok(rl_pg_open(host, modelled->database.url, RELIVE_CREATE,
                         &(struct pg_settings){.sole_reason = sole_reason}, &backend, &error));
    assert_ok(rl_journal_adopt(host, backend, RELIVE_WRITE, NULL, &journal, &error));
    return journal;
}

static void close_all(struct modelled *modelled)
{
    relive_error error;
    for (size_t node = 0; node < COUNT_OF(modelled->nodes); node++) {
        if (modelled->nodes[node] != modelled->model->journal)
            assert_ok(relive_journal_close(modelled->nodes[node], &error));
        modelled->nodes[node] = NULL;
    }
    close_journal(modelled->model);
}

void own_alone(struct modelled *modelled)
{
    close_all(modelled);
    modelled->model->journal = open_writer(modelled, "it is a test's");
}

int modelled_set_up(void **state)
{
    struct modelled *modelled = calloc(1, sizeof *modelled);
    assert_non_null(modelled);
    set_up_in_memory(state);
    modelled->model = *state;
    *state = modelled;
    test_database_create(&modelled->database, TEST_LONG_LEASE_MS);
    own_alone(modelled);
    return 0;
}

int modelled_tear_down(void **state)
{
    struct modelled *modelled = *state;
    close_all(modelled);
    test_database_remove(&modelled->database);
    *state = modelled->model;
    free(modelled);
    return tear_down_model(state);
}

shard_set held_by(const relive_journal *journal)
{
    return atomic_load(&rl_journal_cluster(journal)->held);
}

void share_out(struct modelled *modelled)
{
    close_all(modelled);
    modelled->model->journal = modelled->nodes[0] = open_writer(modelled, NULL);
    modelled->nodes[1] = open_writer(modelled, NULL);
    struct cluster *first = rl_journal_cluster(modelled->nodes[0]);
    for (time_t began = time(NULL);
         __builtin_popcountll(held_by(modelled->nodes[1])) < SHARD_COUNT / 2; usleep(2000)) {
        assert_true(time(NULL) - began < PATIENCE_SECONDS);
        shard_set surplus = atomic_load(&first->surplus) & atomic_load(&first->held);
        if (surplus)
            first->table->release(first, surplus);
    }
    for (size_t node = 0; node < COUNT_OF(modelled->nodes); node++)
        atomic_store(&rl_journal_cluster(modelled->nodes[node])->open,
                     held_by(modelled->nodes[node]));
}

const char *actor_on(const struct modelled *modelled, size_t node)
{
    static char names[2][32];
    for (unsigned number = 0;; number++) {
        snprintf(names[node], sizeof names[node], "actor/%u", number);
        if (held_by(modelled->nodes[node]) &
            rl_shard_bit(rl_shard_of_name(rl_slice_of(names[node]))))
            return names[node];
    }
}

uint64_t owner_on(const struct modelled *modelled, size_t node, size_t index)
{
    for (uint64_t owner = 0;; owner++)
        if ((held_by(modelled->nodes[node]) &
             rl_shard_bit(rl_shard_of_owner(key_of(1, owner, 0).owner))) &&
            index-- == 0)
            return owner;
}

void compact_journal(relive_journal *journal)
{
    relive_error error;
    assert_ok(relive_journal_compact(journal, NULL, &error));
}

void assert_sound(struct model *model)
{
    assert_agrees(model);
    assert_string_equal(find_problems(model).text, "");
}
