/* Finding the effects that are due in the agenda, and marking an attempt at each. */
#include "base/error.h"
#include "runtime/effects/effects.h"

enum {
    MAX_REQUEST_BYTES = 64 << 20, /* in memory; the last attempt may go past it */
    PAGE_ENTRIES = 64,
};

#define NOT_WANTED INT64_MAX

struct intake {
    struct effects *effects;
    uint64_t failures;
    uint64_t mark;
    struct agenda_page progresses;
    struct agenda_page request;
    struct draft draft;
};

void rl_intake_rewind(struct effects *effects)
{
    for (size_t i = 0; i < LANE_COUNT; i++)
        effects->lanes[i] = (struct lane_cursor){.time = INT64_MIN, .wanted_at = INT64_MIN};
}

void rl_intake_note(struct effects *effects, enum effect_lane lane, int64_t time)
{
    struct lane_cursor *cursor = &effects->lanes[lane];
    int64_t wanted_at = lane == LANE_PUT_OFF ? time : INT64_MIN;
    if (wanted_at < cursor->wanted_at)
        cursor->wanted_at = wanted_at;
    if (lane == LANE_PUT_OFF && time <= cursor->time) {
        cursor->time = time;
        cursor->place = (struct place){0};
    }
}

static bool has_room(const struct effects *effects)
{
    return effects->attempts.count < effects->max_attempts &&
           effects->request_bytes < MAX_REQUEST_BYTES;
}

int64_t rl_intake_deadline(const struct effects *effects)
{
    int64_t first = NOT_WANTED, now = rl_effects_now(effects);
    for (size_t i = 0; i < LANE_COUNT; i++)
        if (effects->lanes[i].wanted_at < first)
            first = effects->lanes[i].wanted_at;
    if (first == NOT_WANTED || !has_room(effects))
        return DEADLINE_NEVER;
    if (first <= now)
        return DEADLINE_NOW;
    int64_t wait_ms = (first - now + 999) / 1000;
    return rl_deadline_in(effects->host, wait_ms < UINT32_MAX ? (uint32_t)wait_ms : UINT32_MAX);
}

/* NULL if memory runs out. */
static struct attempt *add_attempt(struct effects *effects, uint64_t mark,
                                   const struct agenda_entry *request,
                                   const struct progress *progress)
{
    size_t cause_size = strlen(progress->cause) + 1;
    struct attempt *attempt =
        rl_allocate(effects->host->allocator, sizeof *attempt + request->value.size + cause_size);
    if (!attempt)
        return NULL;
    *attempt = (struct attempt){
        .effects = effects, .mark = mark, .request = *request, .progress = *progress};
    attempt->request.value.data = attempt->bytes;
    attempt->progress.cause =
        memcpy(rl_put_slice(attempt->bytes, request->value), progress->cause, cause_size);

    pthread_mutex_lock(&effects->lock);
    bool is_added = rl_table_insert(&effects->attempts, request->key.owner.low, attempt);
    pthread_mutex_unlock(&effects->lock);
    if (!is_added) {
        rl_release(effects->host->allocator, attempt);
        return NULL;
    }
    effects->request_bytes += request->value.size;
    return attempt;
}

void rl_attempt_remove(struct attempt *attempt)
{
    struct effects *effects = attempt->effects;
    pthread_mutex_lock(&effects->lock);
    rl_table_remove(&effects->attempts, attempt->request.key.owner.low, attempt);
    pthread_mutex_unlock(&effects->lock);
    effects->request_bytes -= attempt->request.value.size;
    rl_release(effects->host->allocator, attempt->ending.memory);
    rl_release(effects->host->allocator, attempt);
}

static relive_status read_request(struct intake *intake, struct digest key, relive_error *error)
{
    const struct agenda_key entry = rl_effect_entry(key, PART_REQUEST);
    relive_status status =
        rl_agenda_get(intake->effects->durables->journal, &entry, &intake->request, error);
    if (status != RELIVE_OK)
        return status;
    struct request request;
    if (intake->request.count)
        return rl_effect_read_request(&request, intake->request.entries, error);
    char text[RELIVE_EFFECT_KEY_BYTES];
    rl_effect_key_print(key, text);
    return rl_fail(error, RELIVE_DAMAGED, "the request of the effect %s is missing", text);
}

static relive_status begin_attempt(struct intake *intake, const struct agenda_entry *entry,
                                   relive_error *error)
{
    struct effects *effects = intake->effects;
    pthread_mutex_lock(&effects->lock);
    bool is_under_way = rl_attempt_find(effects, entry->key.owner) != NULL;
    pthread_mutex_unlock(&effects->lock);
    if (is_under_way)
        return RELIVE_OK;

    struct progress progress;
    relive_status status = rl_effect_read_progress(&progress, entry, error);
    if (status == RELIVE_OK)
        status = read_request(intake, entry->key.owner, error);
    if (status != RELIVE_OK)
        return status;
    if (progress.attempts < UINT32_MAX)
        progress.attempts++;
    progress.due = (struct due){.lane = LANE_BEGUN};
    rl_draft_clear(&intake->draft);
    status = rl_effect_put_progress(&intake->draft, entry->key.owner, &progress, error);
    if (status != RELIVE_OK)
        return status;
    struct attempt *attempt =
        add_attempt(effects, intake->mark, intake->request.entries, &progress);
    if (!attempt)
        return rl_no_memory(error);
    rl_attempt_submit(attempt, &intake->draft, intake->failures);
    return RELIVE_OK;
}

/* Damage stops only the effects that it touches. */
static relive_status pass_damage(const struct effects *effects, relive_status status,
                                 const relive_error *error)
{
    if (status != RELIVE_DAMAGED)
        return status;
    rl_log(effects->host, RELIVE_LOG_ERROR, status, NULL,
           "an effect cannot be read, and is not performed; run `relive verify`: %s",
           error->message);
    return RELIVE_OK;
}

static relive_status read_page(struct intake *intake, enum effect_lane lane, int64_t now,
                               relive_error *error)
{
    struct effects *effects = intake->effects;
    struct lane_cursor *cursor = &effects->lanes[lane];
    size_t room = effects->max_attempts - effects->attempts.count;
    struct agenda_scan scan = {.order = AGENDA_BY_DUE,
                               .key.list = LIST_EFFECTS,
                               .due = {lane, cursor->time},
                               .place = cursor->place,
                               .skipped_shards = ~effects->scanned,
                               .limit = room < PAGE_ENTRIES ? room : PAGE_ENTRIES};
    relive_status status = pass_damage(
        effects, rl_agenda_read(effects->durables->journal, &scan, &intake->progresses, error),
        error);
    if (status != RELIVE_OK)
        return status;

    for (size_t i = 0; i < intake->progresses.count; i++) {
        const struct agenda_entry *entry = &intake->progresses.entries[i];
        cursor->time = entry->due.time;
        cursor->place = entry->place;
        if (lane == LANE_PUT_OFF && entry->due.time > now) {
            cursor->wanted_at = entry->due.time;
            return RELIVE_OK;
        }
        if (!has_room(effects))
            return RELIVE_OK;
        status = pass_damage(effects, begin_attempt(intake, entry, error), error);
        if (status != RELIVE_OK)
            return status;
        cursor->place.index++;
    }
    if (scan.more)
        *cursor = (struct lane_cursor){scan.due.time, scan.place, INT64_MIN};
    else
        cursor->wanted_at = NOT_WANTED;
    return RELIVE_OK;
}

/* What an earlier process left comes first. The others take turns, so that neither a backlog nor
 * an effect that is retried without end can shut the other out. */
static enum effect_lane choose_lane(struct effects *effects, int64_t now)
{
    if (effects->lanes[LANE_BEGUN].wanted_at <= now)
        return LANE_BEGUN;
    bool has_new = effects->lanes[LANE_NEW].wanted_at <= now;
    bool has_put_off = effects->lanes[LANE_PUT_OFF].wanted_at <= now;
    effects->last_lane =
        has_put_off && (!has_new || effects->last_lane == LANE_NEW) ? LANE_PUT_OFF : LANE_NEW;
    return effects->last_lane;
}

relive_status rl_intake_run(struct effects *effects, relive_error *error)
{
    if (rl_intake_deadline(effects) != DEADLINE_NOW)
        return RELIVE_OK;
    const struct allocator *allocator = effects->host->allocator;
    struct intake intake = {.effects = effects,
                            .mark = rl_cluster_mark(effects->cluster),
                            .progresses = rl_agenda_page(allocator),
                            .request = rl_agenda_page(allocator),
                            .draft = rl_draft(allocator)};
    relive_status status =
        rl_writer_check_ready(effects->durables->writer, &intake.failures, error);
    /* Its actor could not take the result, which would lie in the reserve that trims need. */
    if (status == RELIVE_OK)
        status = rl_writer_check_budget(effects->durables->writer, error);
    int64_t now = rl_effects_now(effects);

    if (status == RELIVE_OK)
        status = read_page(&intake, choose_lane(effects, now), now, error);
    rl_agenda_page_free(&intake.progresses);
    rl_agenda_page_free(&intake.request);
    rl_draft_free(&intake.draft);
    return status;
}
