/* Sharing the budget out, admitting writes, and judging the store's health. */
#include "journal/lmdb/budget.h"

#include "base/error.h"
#include "journal/health.h"
#include "journal/lmdb/store.h"

#include <inttypes.h>

#define MIN_BUDGET_BYTES ((uint64_t)2 << 20)
#define MAX_CHOSEN_RING_BYTES ((uint64_t)16 << 20)

enum {
    SMALL_FILES_BYTES = 80 << 10, /* LMDB's table of readers, CURRENT, and the folders */
    RESERVE_BASE_BYTES = 384 << 10,
    MAX_STRETCH_BYTES = 1 << 20,

    /* Each is the budget, or its data file, divided by this. */
    RING_SHARE = 16,
    MAX_RING_SHARE = 4,
    RESERVE_SHARE = 6,
    STRETCH_SHARE = 64,
    MERGE_SHARE = 32,
    RUN_SHARE = 64,

    /* Of the room for turns. They differ, so that the health does not flap. */
    LOW_FROM_PERCENT = 85,
    LOW_UNTIL_PERCENT = 75,
};

static uint64_t least(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t greatest(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

struct budget rl_no_budget(void)
{
    return (struct budget){.lines = {UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX},
                           .merge_entries = UINT64_MAX,
                           .stretch_bytes = MAX_STRETCH_BYTES};
}

static size_t ring_for(uint64_t max_bytes)
{
    return rl_whole_pages((size_t)least(max_bytes / RING_SHARE, MAX_CHOSEN_RING_BYTES));
}

relive_status rl_budget_check_settings(struct lmdb_settings *settings, relive_error *error)
{
    uint64_t max_bytes = settings->max_bytes;
    if (!max_bytes || max_bytes == RELIVE_NO_BUDGET)
        return RELIVE_OK;
    if (max_bytes < MIN_BUDGET_BYTES)
        return rl_fail(error, RELIVE_INVALID,
                       "max_bytes is %" PRIu64 ", and must be at least %" PRIu64, max_bytes,
                       MIN_BUDGET_BYTES);
    if (settings->ring_bytes > max_bytes / MAX_RING_SHARE)
        return rl_fail(error, RELIVE_INVALID,
                       "max_bytes is %" PRIu64 ", and must be at least %d times ring_bytes (%zu); "
                       "raise it, or leave ring_bytes zero",
                       max_bytes, MAX_RING_SHARE, settings->ring_bytes);
    if (!settings->ring_bytes)
        settings->ring_bytes = ring_for(max_bytes);
    return RELIVE_OK;
}

static uint64_t coming_from_ring(const struct generation *generation)
{
    const struct queue *queue = &generation->queue;
    return rl_budget_on_disk(atomic_load(&queue->ring_used) + atomic_load(&queue->agenda_bytes));
}

/* A store that has no room for the reserve gets it on top, or it could never be trimmed. Its index
 * was not merged with a budget in mind, so there is more, for replacing the largest run. */
static uint64_t choose_cap(const struct generation *generation, uint64_t data, uint64_t reserve)
{
    uint64_t file = rl_database_file_bytes(&generation->database);
    uint64_t used = generation->state.used_bytes + coming_from_ring(generation) +
                    rl_database_scattered_bytes(&generation->database);
    if (file <= data && used <= data - reserve / 2)
        return data;
    return greatest(file, rl_whole_pages(used + used / 4 + reserve));
}

relive_status rl_budget_impose(struct generation *generation, relive_error *error)
{
    struct state *state = &generation->state;
    uint64_t asked = generation->site->settings.max_bytes;
    uint64_t max_bytes = asked == RELIVE_NO_BUDGET ? 0 : asked ? asked : state->max_bytes;
    if (max_bytes != state->max_bytes) {
        state->max_bytes = max_bytes;
        state->data_cap = 0;
        state->health = RELIVE_HEALTH_OK;
    }
    if (!max_bytes)
        return RELIVE_OK;
    /* The ring of a store that was closed holds nothing, and is made anew if its size is wrong. */
    if (state->clean && state->ring_bytes > rl_whole_pages(max_bytes / MAX_RING_SHARE)) {
        state->ring_bytes = generation->ring.bytes = ring_for(max_bytes);
        state->ring_offset = generation->ring_head = 0;
        state->data_cap = 0;
    }
    uint64_t ring = least(state->ring_bytes, rl_whole_pages(max_bytes / MAX_RING_SHARE));
    uint64_t data = (max_bytes - ring - SMALL_FILES_BYTES) / PAGE_BYTES * PAGE_BYTES;
    uint64_t reserve = data / RESERVE_SHARE + RESERVE_BASE_BYTES;
    if (!state->data_cap)
        state->data_cap = choose_cap(generation, data, reserve);
    uint64_t cap = state->data_cap;
    generation->budget = (struct budget){
        .max_bytes = max_bytes,
        .lines = {data - reserve, cap - 2 * reserve / 3, cap - reserve / 2, cap},
        .merge_entries = data / MERGE_SHARE / ENTRY_BYTES,
        .stretch_bytes = (size_t)least(max_bytes / STRETCH_SHARE, MAX_STRETCH_BYTES),
        .is_too_large = cap > data,
        .is_full = state->health == RELIVE_HEALTH_FULL};
    struct indexer *indexer = &generation->indexer;
    indexer->run_entries = indexer->flush_entries =
        (size_t)least(indexer->run_entries, data / RUN_SHARE / ENTRY_BYTES);
    rl_budget_measure(generation);
    return rl_database_limit(&generation->database, (size_t)least(cap, SIZE_MAX), error);
}

/* Each opening and closing writes pages, and behind such a reader none of them is used again. */
relive_status rl_budget_check_opening(const struct generation *generation, relive_error *error)
{
    const struct budget *budget = &generation->budget;
    if (!budget->max_bytes)
        return RELIVE_OK;
    uint64_t line = (budget->lines[CLAIM_DELETIONS] + budget->lines[CLAIM_RECLAIMING]) / 2;
    uint64_t held = rl_database_held_bytes(&generation->database);
    if (!held || generation->state.used_bytes + held <= line)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_NOT_STORED,
                   "a program that has stopped in the middle of reading it holds %" PRIu64
                   " bytes of its budget, and opening would use up the reserve; end that program, "
                   "or raise max_bytes",
                   held);
}

void rl_budget_measure(struct generation *generation)
{
    const struct database *database = &generation->database;
    uint64_t used = generation->state.used_bytes;
    if (generation->budget.max_bytes)
        used += rl_database_held_bytes(database) + rl_database_scattered_bytes(database);
    atomic_store(&generation->budget.used_bytes, used);
}

uint64_t rl_budget_used_in_all(uint64_t data_bytes, uint64_t ring_bytes)
{
    return data_bytes + ring_bytes + LOCK_FILE_BYTES;
}

static uint64_t used_in_all(const struct generation *generation)
{
    return rl_budget_used_in_all(generation->state.used_bytes, generation->state.ring_bytes);
}

bool rl_budget_has_room(const struct generation *generation, enum claim claim, uint64_t bytes)
{
    const struct budget *budget = &generation->budget;
    /* In this order: a transaction raises `used_bytes` before it frees the ring. */
    uint64_t coming = coming_from_ring(generation) + bytes;
    return atomic_load(&budget->used_bytes) + coming <= budget->lines[claim] &&
           (claim != CLAIM_TURNS || !atomic_load(&budget->is_full));
}

enum claim rl_budget_claim_of(struct slice records)
{
    enum claim claim = CLAIM_DELETIONS;
    struct reader reader = rl_reader(records);
    for (struct record record; reader.left && rl_record_read(&reader, &record);) {
        if (record.event_count || (record.flags & RECORD_COMMAND))
            return CLAIM_TURNS;
        if (!(record.flags & RECORD_DELETION))
            claim = CLAIM_UPKEEP;
    }
    return claim;
}

/* ---- Health ---- */

static relive_health judge(const struct generation *generation)
{
    const struct budget *budget = &generation->budget;
    uint64_t used = atomic_load(&budget->used_bytes), line = budget->lines[CLAIM_TURNS];
    /* Filling up costs every actor a reload, so it is not left for room that is gone at once. */
    uint64_t wanted = least(budget->wanted_bytes, line / 8) + line / 32;
    if (atomic_load(&budget->is_full) ? used + wanted > line : budget->is_too_large && used > line)
        return RELIVE_HEALTH_FULL;
    bool was_ok = generation->state.health == RELIVE_HEALTH_OK;
    return used / (was_ok ? LOW_FROM_PERCENT : LOW_UNTIL_PERCENT) > line / 100 ? RELIVE_HEALTH_LOW
                                                                               : RELIVE_HEALTH_OK;
}

static int put_health(const void *context, const struct database *database, MDB_txn *transaction,
                      struct state *state)
{
    (void)database;
    (void)transaction;
    state->health = *(const relive_health *)context;
    return 0;
}

void rl_budget_review(struct store *store)
{
    struct generation *generation = store->owned;
    struct budget *budget = &generation->budget;
    rl_budget_measure(generation);
    relive_health health = budget->max_bytes ? judge(generation) : RELIVE_HEALTH_OK;
    /* Room that a pass is about to free is not worth a warning. */
    if (health == RELIVE_HEALTH_LOW && generation->state.health == RELIVE_HEALTH_OK &&
        generation->state.pass.end)
        health = RELIVE_HEALTH_OK;
    atomic_store(&budget->is_full, health == RELIVE_HEALTH_FULL);
    /* For readers, and the next owner. If it fails, the next write reopens the store. */
    if (health != generation->state.health)
        (void)rl_generation_advance(
            generation, &(struct advance){.amend = put_health, .context = &health}, NULL);
    if (store->reclaimer.health)
        rl_health_note_room(
            store->reclaimer.health,
            (relive_health_report){health, used_in_all(generation), budget->max_bytes});
}

/* ---- Admitting ---- */

enum verdict {
    VERDICT_ADMITTED, /* or the store is broken, which the write will find out */
    VERDICT_LACKS_ROOM,
    VERDICT_REFUSED,
};

/* What the ring holds is reckoned generously, and the index may have pages to free. So it looks
 * again once both are settled. */
static enum verdict weigh(struct store *store, enum claim claim, uint64_t bytes)
{
    struct generation *generation = store->owned;
    if (!rl_store_is_sound(store) || rl_budget_has_room(generation, claim, bytes))
        return VERDICT_ADMITTED;
    if ((claim == CLAIM_TURNS && atomic_load(&generation->budget.is_full)) ||
        bytes > generation->budget.lines[claim])
        return VERDICT_REFUSED;
    if (rl_generation_settle(generation, INDEX_TIDY, NULL) != RELIVE_OK)
        return VERDICT_ADMITTED;
    rl_budget_measure(generation);
    return rl_budget_has_room(generation, claim, bytes) ? VERDICT_ADMITTED : VERDICT_LACKS_ROOM;
}

static relive_status refuse(struct store *store, enum claim claim, uint64_t bytes,
                            relive_error *error)
{
    struct generation *generation = store->owned;
    struct budget *budget = &generation->budget;
    /* One commit that is too large does not make a store full. */
    if (claim == CLAIM_TURNS && !atomic_load(&budget->is_full) &&
        atomic_load(&budget->used_bytes) / LOW_UNTIL_PERCENT > budget->lines[claim] / 100) {
        budget->wanted_bytes = bytes;
        atomic_store(&budget->is_full, true);
        rl_budget_review(store);
        rl_reclaimer_wake(store);
    }
    rl_explain_full(used_in_all(generation), budget->max_bytes, error);
    return rl_context(error, RELIVE_NOT_STORED, "a write may need %" PRIu64 " bytes", bytes);
}

relive_status rl_budget_admit(struct store *store, enum claim claim, uint64_t bytes,
                              relive_error *error)
{
    /* The pass that is under way, and one that knows of all deletions up to now. */
    unsigned passes_left = 2;
    relive_status status = RELIVE_OK;
    for (enum verdict verdict = VERDICT_LACKS_ROOM; verdict == VERDICT_LACKS_ROOM;) {
        rl_store_lock_writes(store);
        verdict = weigh(store, claim, bytes);
        if (verdict == VERDICT_LACKS_ROOM && !passes_left)
            verdict = VERDICT_REFUSED;
        if (verdict == VERDICT_REFUSED)
            status = refuse(store, claim, bytes, error);
        pthread_mutex_unlock(&store->write_mutex);
        if (verdict != VERDICT_LACKS_ROOM)
            break;
        enum progress progress = rl_reclaimer_help(store);
        if (progress != PROGRESS_MADE)
            passes_left = progress == PROGRESS_PASS_ENDED ? passes_left - 1 : 0;
    }
    return status;
}

relive_status rl_budget_check_copy(const struct generation *generation, relive_error *error)
{
    uint64_t max_bytes = generation->budget.max_bytes;
    uint64_t files = rl_folder_bytes(&generation->site->folder, generation->number);
    uint64_t copy = used_in_all(generation) + coming_from_ring(generation);
    uint64_t needed = files + copy + copy / 4 + RESERVE_BASE_BYTES;
    /* Only compaction can bring files that are too large already within the budget. */
    if (!max_bytes || needed <= max_bytes || files > max_bytes)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_NOT_STORED,
                   "compaction writes a second copy, so the files could take %" PRIu64
                   " bytes for a while, and max_bytes is %" PRIu64
                   "; deleted events are reclaimed without it, or allow it with exceed_budget "
                   "(--exceed-budget)",
                   needed, max_bytes);
}
