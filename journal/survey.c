/* Weighs a store from all its records, or from a sample of them. */
#include "journal/survey.h"

#include "base/hash.h"
#include "base/table.h"
#include "journal/handle.h"
#include "journal/lookup.h"
#include "journal/walk.h"

#include <zstd.h>

enum {
    SMALL_STORE_EVENTS = 100000,
    SMALL_STORE_BYTES = 16 << 20,
    SAMPLED_PLACES = 128,
    RECORDS_A_PLACE = 8,
    TRIAL_BYTES = 256 << 10, /* of records, compressed to see how well they do */
};

/* `weight` is how many records of the log this one stands for. */
typedef relive_status visit_fn(void *context, const struct record *record, uint64_t position,
                               double weight, relive_error *error);

struct tour {
    relive_journal *journal;
    visit_fn *visit;
    void *context;
    struct totals totals;
    struct space space;
    bool is_sampled;
    relive_error damage; /* the first */
};

/* Damage costs only what it hides, and is told at the end. */
static relive_status bear(struct tour *tour, relive_status status, const relive_error *cause,
                          relive_error *error)
{
    if (status == RELIVE_DAMAGED && !tour->damage.status)
        rl_error_set(&tour->damage, status, "%s", cause->message);
    if (status == RELIVE_OK || status == RELIVE_DAMAGED)
        return RELIVE_OK;
    return rl_fail(error, status, "%s", cause->message);
}

static relive_status on_record(void *context, const struct record *record, uint64_t position,
                               relive_error *error)
{
    struct tour *tour = context;
    return tour->visit(tour->context, record, position, 1, error);
}

static relive_status on_damage(void *context, const struct scan *scan, const char *text,
                               relive_error *error)
{
    (void)scan;
    relive_error cause;
    return bear(context, rl_fail(&cause, RELIVE_DAMAGED, "%s", text), &cause, error);
}

static relive_status visit_some(struct tour *tour, const struct record_list *list, uint64_t stride,
                                relive_error *error)
{
    size_t count = list->count < RECORDS_A_PLACE ? list->count : RECORDS_A_PLACE;
    uint64_t positions = 0;
    for (size_t i = 0; i < count; i++) {
        struct record record = rl_record_list_get(list, i * list->count / count);
        positions += rl_record_positions(&record);
    }
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < count && status == RELIVE_OK; i++) {
        size_t index = i * list->count / count;
        struct record record = rl_record_list_get(list, index);
        status = tour->visit(tour->context, &record, list->places[index].position,
                             (double)stride / (double)positions, error);
    }
    return status;
}

static relive_status visit_sample(struct tour *tour, relive_error *error)
{
    struct backend *backend = tour->journal->backend;
    struct record_list list = rl_record_list(tour->journal->host.allocator);
    uint64_t stride = tour->totals.position / SAMPLED_PLACES + 1;
    relive_status status = RELIVE_OK;
    for (uint64_t place = 0; place < SAMPLED_PLACES && status == RELIVE_OK; place++) {
        /* At even steps, it could keep meeting the same part of a load that repeats. */
        uint64_t after = place * stride + rl_hash(rl_slice_of("place"), place) % stride;
        relive_error cause;
        rl_record_list_clear(&list);
        status =
            bear(tour, backend->table->read_near(backend, after, &list, &cause), &cause, error);
        if (status == RELIVE_OK)
            status = visit_some(tour, &list, stride, error);
    }
    rl_record_list_free(&list);
    return status;
}

static relive_status make_tour(struct tour *tour, bool read_all, relive_error *error)
{
    struct backend *backend = tour->journal->backend;
    const struct backend_table *table = backend->table;
    relive_error cause;
    relive_status status = bear(tour, table->totals(backend, &tour->totals, &cause), &cause, error);
    if (status == RELIVE_OK && table->weigh)
        status = bear(tour, table->weigh(backend, &tour->space, &cause), &cause, error);
    if (status != RELIVE_OK)
        return status;
    tour->is_sampled = !read_all && table->read_near &&
                       (tour->totals.events > SMALL_STORE_EVENTS ||
                        tour->space.log + tour->space.compacted > SMALL_STORE_BYTES);
    struct walk walk = {.record = on_record, .damage = on_damage, .context = tour};
    status = tour->is_sampled ? visit_sample(tour, error)
                              : rl_walk(backend, tour->journal->host.allocator, &walk, error);
    if (status == RELIVE_OK && tour->damage.status)
        return rl_fail(error, RELIVE_DAMAGED, "%s", tour->damage.message);
    return status;
}

/* ---- Names ---- */

struct naming {
    survey_name_fn *each;
    void *context;
};

static relive_status tell_name(void *context, const struct record *record, uint64_t position,
                               double weight, relive_error *error)
{
    (void)position;
    (void)weight;
    (void)error;
    const struct naming *naming = context;
    if (!(record->flags & RECORD_SYSTEM) && rl_record_is_history(record))
        naming->each(naming->context, (const char *)record->name.data);
    return RELIVE_OK;
}

relive_status rl_survey_names(relive_journal *journal, survey_name_fn *each, void *context,
                              relive_error *error)
{
    struct naming naming = {each, context};
    struct tour tour = {.journal = journal, .visit = tell_name, .context = &naming};
    return make_tour(&tour, false, error);
}

/* ---- The survey ---- */

struct met_actor {
    uint64_t deleted_to;
    uint64_t covered_to; /* by its oldest snapshot that is of use; at least `deleted_to` */
    char name[];
};

/* Bytes of records. */
struct shares {
    double all, deleted, trimmable;
};

struct tally {
    struct tour tour;
    struct survey *survey;
    struct table actors;
    struct arena arena;
    struct shares log, compacted;
    double trimmable; /* events */
    struct buffer trial;
};

static uint64_t score(const struct ranked_actor *actor, bool by_tail)
{
    return by_tail ? actor->tail : actor->events;
}

static void rank(struct ranking *ranking, bool by_tail, struct slice name, uint64_t events,
                 uint64_t tail)
{
    uint64_t own = by_tail ? tail : events;
    size_t at = ranking->count;
    for (; at > 0; at--) {
        const struct ranked_actor *above = &ranking->actors[at - 1];
        if (score(above, by_tail) > own ||
            (score(above, by_tail) == own && strcmp(above->name, (const char *)name.data) < 0))
            break;
    }
    if (!own || at == SURVEY_RANKS || name.size > RELIVE_MAX_NAME_BYTES)
        return;
    ranking->count += ranking->count < SURVEY_RANKS;
    struct ranked_actor *actor = &ranking->actors[at];
    memmove(actor + 1, actor, (ranking->count - 1 - at) * sizeof *actor);
    *rl_put_slice((uint8_t *)actor->name, name) = 0;
    actor->events = events;
    actor->tail = tail;
}

static relive_status look_up(struct tally *tally, struct slice name, struct met_actor *actor,
                             relive_error *error)
{
    struct backend *backend = tally->tour.journal->backend;
    const struct allocator *allocator = tally->tour.journal->host.allocator;
    struct snapshot_list list = rl_snapshot_list(allocator);
    relive_head head = {0};
    relive_error cause;
    relive_status status = rl_lookup_head(backend, allocator, name, &head, &cause);
    if (status == RELIVE_OK)
        status = backend->table->list_snapshots(backend, name, &list, &cause);
    uint64_t oldest = 0, newest = head.deleted_to;
    for (size_t i = 0; i < list.count; i++) {
        const struct snapshot_entry *entry = &list.entries[i];
        if (entry->damaged || entry->seq < head.deleted_to || entry->seq > head.seq)
            continue;
        newest = entry->seq;
        if (!oldest && !entry->partial_for)
            oldest = entry->seq;
    }
    rl_snapshot_list_free(&list);
    actor->deleted_to = head.deleted_to;
    actor->covered_to = oldest ? oldest : head.deleted_to;
    if (status == RELIVE_OK) {
        rank(&tally->survey->largest, false, name, head.seq - head.deleted_to, head.seq - newest);
        rank(&tally->survey->slowest, true, name, head.seq - head.deleted_to, head.seq - newest);
    }
    return bear(&tally->tour, status, &cause, error);
}

static relive_status meet(struct tally *tally, struct slice name, struct met_actor **actor,
                          relive_error *error)
{
    uint64_t hash = rl_hash(name, 0);
    struct table_search search = rl_table_search(&tally->actors, hash);
    while ((*actor = rl_table_match(&tally->actors, &search)))
        if (rl_slice_equal(rl_slice_of((*actor)->name), name))
            return RELIVE_OK;
    *actor = rl_arena_allocate(&tally->arena, sizeof **actor + name.size + 1);
    if (!*actor || !rl_table_insert(&tally->actors, hash, *actor))
        return rl_no_memory(error);
    *rl_put_slice((uint8_t *)(*actor)->name, name) = 0;
    return look_up(tally, name, *actor, error);
}

static double events_up_to(const struct record *record, uint64_t seq)
{
    uint64_t count = seq > record->seq_before ? seq - record->seq_before : 0;
    return (double)(count < record->event_count ? count : record->event_count);
}

static relive_status count_record(void *context, const struct record *record, uint64_t position,
                                  double weight, relive_error *error)
{
    struct tally *tally = context;
    bool is_compacted = position <= tally->tour.space.compacted_to;
    struct shares *shares = is_compacted ? &tally->compacted : &tally->log;
    double bytes = weight * (double)record->bytes.size;
    shares->all += bytes;
    if (!is_compacted && tally->trial.size < TRIAL_BYTES)
        rl_buffer_append(&tally->trial, record->bytes.data,
                         record->bytes.size < TRIAL_BYTES ? record->bytes.size : TRIAL_BYTES);
    if ((record->flags & RECORD_SYSTEM) || !record->event_count)
        return RELIVE_OK;
    struct met_actor *actor;
    relive_status status = meet(tally, record->name, &actor, error);
    if (status != RELIVE_OK)
        return status;
    double deleted = events_up_to(record, actor->deleted_to);
    double trimmable = events_up_to(record, actor->covered_to) - deleted;
    shares->deleted += bytes * deleted / (double)record->event_count;
    shares->trimmable += bytes * trimmable / (double)record->event_count;
    tally->trimmable += weight * trimmable;
    return RELIVE_OK;
}

/* What compression leaves of a byte. All of it, if there is no memory to find out. */
static double try_compression(const struct buffer *trial, const struct allocator *allocator)
{
    void *room = trial->size ? rl_allocate_zeroed(allocator, trial->size, 1) : NULL;
    if (!room)
        return 1;
    size_t size = ZSTD_compress(room, trial->size, trial->data, trial->size, 1);
    rl_release(allocator, room);
    return ZSTD_isError(size) ? 1 : (double)size / (double)trial->size;
}

static void reckon_gains(const struct tally *tally, struct survey *survey)
{
    const struct space *space = &survey->space;
    double left = space->never_compresses && tally->log.all > 0
                      ? (double)space->log / tally->log.all
                      : try_compression(&tally->trial, tally->tour.journal->host.allocator);
    double left_before =
        tally->compacted.all > 0 ? (double)space->compacted / tally->compacted.all : 0;
    double from_log = (double)space->log - (tally->log.all - tally->log.deleted) * left;
    survey->compact_gain = space->free + (uint64_t)(from_log > 0 ? from_log : 0) +
                           (uint64_t)(tally->compacted.deleted * left_before);
    survey->trim_gain =
        (uint64_t)(tally->log.trimmable * left + tally->compacted.trimmable * left_before);
    survey->trimmable = (uint64_t)tally->trimmable;
    if (survey->trimmable > tally->tour.totals.events)
        survey->trimmable = tally->tour.totals.events;
}

relive_status rl_survey(relive_journal *journal, bool read_all, struct survey *survey,
                        relive_error *error)
{
    const struct allocator *allocator = journal->host.allocator;
    struct tally tally = {
        .tour = {.journal = journal, .visit = count_record, .context = &tally},
        .survey = survey,
        .actors = rl_table(allocator),
        .arena = rl_arena(allocator),
        .trial = rl_buffer(allocator),
    };
    *survey = (struct survey){0};
    relive_status status = make_tour(&tally.tour, read_all, error);
    survey->is_sampled = tally.tour.is_sampled;
    survey->space = tally.tour.space;
    reckon_gains(&tally, survey);
    rl_table_free(&tally.actors);
    rl_arena_free(&tally.arena);
    rl_buffer_free(&tally.trial);
    return status;
}
