/* Takes the model's turns on a store with a small ring, index runs and map, which the command
 * cannot ask for, and acknowledges each as `relive send` does.
 *
 *     small STORE SEED EVENT_BYTES ROUNDS [compacting] */
#include "journal/journal.h"
#include "journal/lmdb/open.h"
#include "model.h"
#include "workloads.h"

#include <pthread.h>
#include <relive/snapshot.h>
#include <stdatomic.h>
#include <unistd.h>

enum {
    SNAPSHOT_ROUNDS = 10,
    /* Of each so many rounds, one begins a compaction and another meets its swap. */
    COMPACTION_ROUNDS = 4,
    BEGINNING_ROUND = 1,
    SWAPPING_ROUND = 2,
    LOOK_AGAIN_US = 500,
};

static struct model_of_turns model;
static atomic_bool is_compacting;

static void *compact(void *journal)
{
    relive_error error;
    relive_compact_options options = {RELIVE_COMPACT_OPTIONS_INIT, .range_events = 16};
    require_ok(relive_journal_compact(journal, &options, &error));
    atomic_store(&is_compacting, false);
    return NULL;
}

static void await_swap(const char *store)
{
    while (atomic_load(&is_compacting) && !exists(phrase("%s/CURRENT.next", store).text))
        usleep(LOOK_AGAIN_US);
}

static void take_turn(relive_journal *journal, size_t actor, size_t round)
{
    relive_error error;
    relive_head head;
    uint64_t seq = model.seq_after[actor][round + 1];
    require_ok(relive_journal_head(journal, actor_name(actor), &head, &error));
    if (head.seq < seq)
        model_append(&model, journal, actor, round);
    struct phrase reply = phrase("{\"actor\":\"%s\",\"status\":\"ok\",\"seq\":%" PRIu64 "}\n",
                                 actor_name(actor), seq);
    require(write(STDOUT_FILENO, reply.text, strlen(reply.text)) > 0, "cannot reply");
    if ((round + 1) % SNAPSHOT_ROUNDS != actor)
        return;
    struct tally state = model_state(&model, actor, 0, seq);
    relive_raw saved = relive_bytes(TALLY_SNAPSHOT, &state, sizeof state);
    require_ok(relive_snapshot_save(journal, actor_name(actor), seq, &saved.base, NULL, &error));
}

int main(int count, char **arguments)
{
    require(count >= 5, "usage: small STORE SEED EVENT_BYTES ROUNDS [compacting]");
    size_t rounds = strtoull(arguments[4], NULL, 10);
    if (rounds)
        model_init(&model, strtoull(arguments[2], NULL, 10), strtoull(arguments[3], NULL, 10));
    struct host host = rl_system_host();
    struct lmdb_settings settings = {.ring_bytes = SMALL_RING_BYTES,
                                     .index_run_entries = SMALL_RUN_ENTRIES,
                                     .first_map_bytes = SMALL_MAP_BYTES};
    struct backend *backend;
    relive_journal *journal;
    relive_error error;
    require_ok(rl_lmdb_open(&host, arguments[1], RELIVE_CREATE, &settings, &backend, &error));
    require_ok(rl_journal_adopt(&host, backend, RELIVE_CREATE, NULL, &journal, &error));

    pthread_t compactor = {0};
    for (size_t round = 0; round < rounds; round++) {
        size_t phase = count > 5 ? round % COMPACTION_ROUNDS : 0;
        if (phase == BEGINNING_ROUND) {
            atomic_store(&is_compacting, true);
            require(pthread_create(&compactor, NULL, compact, journal) == 0, "no thread");
        }
        if (phase == SWAPPING_ROUND)
            await_swap(arguments[1]);
        for (size_t actor = 0; actor < TALLIES; actor++)
            take_turn(journal, actor, round);
        if (phase == SWAPPING_ROUND)
            pthread_join(compactor, NULL);
    }
    require_ok(relive_journal_close(journal, &error));
    return 0;
}
