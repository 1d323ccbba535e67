/* The time of each lane, and keeping its offset from the wall clock in the store. */
#include "base/error.h"
#include "runtime/schedule/schedule.h"

#include <relive/schedule.h>

/* A smaller step of the wall clock is not worth a commit, and may be no more than the time between
 * reading the two clocks. */
#define JUMP_US (50 * MICROSECONDS_PER_MS)

static int64_t monotonic_us(const struct schedule *schedule)
{
    return rl_monotonic_ns(schedule->host) / 1000;
}

int64_t rl_schedule_wall_us(const struct schedule *schedule)
{
    return schedule->cluster
               ? monotonic_us(schedule) + atomic_load(&schedule->cluster->clock_offset_us)
               : rl_wall_us(schedule->host);
}

int64_t rl_lane_now_locked(const struct schedule *schedule, uint32_t lane)
{
    if (schedule->cluster)
        return rl_schedule_wall_us(schedule) - schedule->lanes[lane].offset;
    return lane == WALL_LANE ? rl_wall_us(schedule->host)
                             : monotonic_us(schedule) + schedule->lanes[lane].pin;
}

int64_t rl_lane_now(struct schedule *schedule, uint32_t lane)
{
    pthread_mutex_lock(&schedule->lock);
    int64_t now = rl_lane_now_locked(schedule, lane);
    pthread_mutex_unlock(&schedule->lock);
    return now;
}

int64_t rl_delay_start(struct schedule *schedule)
{
    int64_t monotonic = rl_delay_start_us(schedule->host);
    if (schedule->cluster)
        return monotonic + atomic_load(&schedule->cluster->highest_clock_offset_us);
    pthread_mutex_lock(&schedule->lock);
    int64_t pin = schedule->lanes[schedule->current_lane].pin;
    pthread_mutex_unlock(&schedule->lock);
    return monotonic + pin;
}

/* Pins the held ones among lanes `first` to `last`, by one reading of the clocks, so that their
 * timers keep their order. */
static void pin_lanes(struct schedule *schedule, uint32_t first, uint32_t last)
{
    int64_t wall = rl_wall_us(schedule->host), monotonic = monotonic_us(schedule);
    for (struct lane *lane = &schedule->lanes[first]; lane <= &schedule->lanes[last]; lane++) {
        if (lane->is_pinned)
            continue;
        lane->is_pinned = true;
        lane->pinned_at = wall - lane->offset;
        lane->pin = lane->pinned_at - monotonic;
    }
}

relive_status relive_trust_clock(relive_system *system, relive_error *error)
{
    relive_status status = rl_system_check_open(system, error);
    if (status != RELIVE_OK || !rl_durables(system))
        return status;
    struct schedule *schedule = rl_durables(system)->schedule;
    pthread_mutex_lock(&schedule->lock);
    pin_lanes(schedule, 0, schedule->lane_count - 1);
    rl_schedule_wake_locked(schedule);
    pthread_mutex_unlock(&schedule->lock);
    return RELIVE_OK;
}

/* ---- Opening ---- */

static relive_status open_lane(struct schedule *schedule, uint32_t index, int64_t offset,
                               relive_error *error)
{
    struct agenda_scan scan = {
        .order = AGENDA_BY_DUE, .key.list = LIST_TIMERS, .due = {index, TIME_FIRST}, .limit = 1};
    relive_status status =
        rl_agenda_read(schedule->durables->journal, &scan, &schedule->page, error);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return status;
    /* The reader will meet that damage again, and tell. */
    bool is_used = schedule->page.count || status == RELIVE_DAMAGED;
    schedule->lanes[index] = (struct lane){
        .is_used = is_used,
        .offset = is_used ? offset : 0,
        .is_stored = is_used,
        .earliest = TIME_NEVER,
        .wakes_up_to = TIME_NEVER,
        .bookmarks[READER_FRONT].time = is_used ? TIME_FIRST : TIME_NEVER,
    };
    return RELIVE_OK;
}

/* A lane with timers cannot serve while it is held, since its time is not known. An empty one
 * starts afresh, so there are never more lanes than were needed at once. */
static uint32_t choose_lane(const struct schedule *schedule, bool is_held)
{
    for (uint32_t i = 1; i < schedule->lane_count; i++)
        if (schedule->lanes[i].is_used != is_held)
            return i;
    if (!is_held)
        return 1;
    rl_log(schedule->host, RELIVE_LOG_WARNING, RELIVE_OVERLOADED, NULL,
           "relative timers from %d earlier opens are pending, so those of one are not held",
           MAX_LANES - 1);
    return MAX_LANES - 1;
}

static relive_status read_offsets(const struct schedule *schedule, struct lane_offsets *offsets,
                                  relive_error *error)
{
    relive_error cause;
    relive_status status = rl_lane_offsets_read(schedule->durables->journal, offsets, &cause);
    if (status == RELIVE_DAMAGED)
        rl_log(schedule->host, RELIVE_LOG_ERROR, status, NULL,
               "relative timers may be off by earlier steps of the wall clock: %s", cause.message);
    else if (status != RELIVE_OK)
        return rl_fail(error, status, "%s", cause.message);
    return RELIVE_OK;
}

relive_status rl_lanes_refresh(struct schedule *schedule, relive_error *error)
{
    struct lane_offsets offsets;
    relive_status status = read_offsets(schedule, &offsets, error);
    if (status != RELIVE_OK)
        return status;
    pthread_mutex_lock(&schedule->lock);
    if (offsets.lane_count > schedule->lane_count)
        schedule->lane_count = offsets.lane_count;
    for (uint32_t i = 0; i < schedule->lane_count; i++)
        schedule->lanes[i].offset = offsets.of_lane[i];
    pthread_mutex_unlock(&schedule->lock);
    return RELIVE_OK;
}

/* It learns which lanes there are when it gains shards. */
static relive_status open_as_node(struct schedule *schedule, relive_error *error)
{
    schedule->lanes = rl_allocate_zeroed(schedule->host->allocator, MAX_LANES, sizeof(struct lane));
    if (!schedule->lanes)
        return rl_no_memory(error);
    for (uint32_t i = 0; i < MAX_LANES; i++)
        schedule->lanes[i] = (struct lane){.is_pinned = true,
                                           .earliest = TIME_NEVER,
                                           .wakes_up_to = TIME_NEVER,
                                           .bookmarks[READER_FRONT].time = TIME_NEVER};
    schedule->lane_count = 1;
    schedule->current_lane = WALL_LANE;
    return RELIVE_OK;
}

relive_status rl_lanes_open(struct schedule *schedule, relive_error *error)
{
    if (schedule->cluster)
        return open_as_node(schedule, error);
    struct lane_offsets offsets;
    relive_status status = read_offsets(schedule, &offsets, error);
    if (status != RELIVE_OK)
        return status;

    uint32_t count = offsets.lane_count + (offsets.lane_count < MAX_LANES);
    schedule->lanes = rl_allocate_zeroed(schedule->host->allocator, count, sizeof(struct lane));
    if (!schedule->lanes)
        return rl_no_memory(error);
    for (uint32_t i = 0; i < count; i++)
        if ((status = open_lane(schedule, i, offsets.of_lane[i], error)) != RELIVE_OK)
            return status;
    schedule->lane_count = count;

    bool is_held = schedule->durables->system->options.hold_timers;
    schedule->current_lane = choose_lane(schedule, is_held);
    pin_lanes(schedule, is_held ? schedule->current_lane : 0,
              is_held ? schedule->current_lane : count - 1);
    return RELIVE_OK;
}

/* ---- Storing offsets ---- */

struct note {
    struct submission submission;
    struct schedule *schedule;
    struct lane *lane;
    uint64_t number;
};

static void noted(struct submission *first, const char *cause)
{
    (void)cause;
    for (struct submission *next; first; first = next) {
        next = first->next;
        struct note *note = CONTAINER_OF(first, struct note, submission);
        struct schedule *schedule = note->schedule;
        pthread_mutex_lock(&schedule->lock);
        if (note->number == note->lane->submitted)
            note->lane->is_stored = first->status == RELIVE_OK;
        pthread_mutex_unlock(&schedule->lock);
        rl_release(schedule->host->allocator, note);
    }
}

/* Under the lock, so that offsets reach the log in the order they were measured. */
static relive_status note_locked(struct schedule *schedule, uint32_t index, uint64_t failures,
                                 relive_error *error)
{
    struct lane *lane = &schedule->lanes[index];
    int64_t offset = rl_wall_us(schedule->host) - rl_lane_now_locked(schedule, index);
    bool has_jumped = offset > lane->offset + JUMP_US || offset < lane->offset - JUMP_US;
    if (!has_jumped && (lane->is_stored || (lane->submitted && lane->failures == failures)))
        return RELIVE_OK;
    if (!has_jumped)
        offset = lane->offset;

    struct note *note = rl_allocate(schedule->host->allocator, sizeof *note);
    struct draft draft = rl_draft(schedule->host->allocator);
    draft.flags = RECORD_SYSTEM;
    relive_status status =
        note ? rl_lane_offset_put(&draft, index, offset, error) : rl_no_memory(error);
    if (status == RELIVE_OK) {
        lane->offset = offset;
        lane->is_used = true;
        lane->is_stored = false;
        lane->failures = failures;
        *note = (struct note){{.complete = noted}, schedule, lane, ++lane->submitted};
        const struct turn_request request = {.draft = &draft, .failures = failures};
        rl_writer_submit(schedule->durables->writer, &request, &note->submission);
    } else {
        rl_release(schedule->host->allocator, note);
    }
    rl_draft_free(&draft);
    return status;
}

relive_status rl_lane_note(struct schedule *schedule, uint32_t lane, uint64_t failures,
                           relive_error *error)
{
    if (lane == WALL_LANE || schedule->cluster)
        return RELIVE_OK;
    pthread_mutex_lock(&schedule->lock);
    relive_status status = note_locked(schedule, lane, failures, error);
    pthread_mutex_unlock(&schedule->lock);
    return status;
}

void rl_lanes_follow_wall_clock(struct schedule *schedule)
{
    uint64_t failures;
    if (schedule->cluster ||
        rl_writer_check_ready(schedule->durables->writer, &failures, NULL) != RELIVE_OK)
        return;
    pthread_mutex_lock(&schedule->lock);
    for (uint32_t i = 1; i < schedule->lane_count; i++)
        if (schedule->lanes[i].is_pinned && schedule->lanes[i].is_used)
            note_locked(schedule, i, failures, NULL);
    pthread_mutex_unlock(&schedule->lock);
}

void rl_lane_announce(struct schedule *schedule, struct due due)
{
    struct lane *lane = &schedule->lanes[due.lane];
    pthread_mutex_lock(&schedule->lock);
    if (due.time < lane->earliest)
        lane->earliest = due.time;
    if (due.time <= lane->wakes_up_to) {
        lane->wakes_up_to = TIME_FIRST;
        rl_schedule_wake_locked(schedule);
    }
    pthread_mutex_unlock(&schedule->lock);
}
