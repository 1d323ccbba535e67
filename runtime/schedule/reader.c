/* Reading the timers that are due, earliest first across the lanes. */
#include "runtime/schedule/schedule.h"

enum {
    MAX_PAGE_ENTRIES = 256
};

/* A timer that is set for longer ago than this may have many that were passed by after it. */
#define LONG_AGO_US (1000 * MICROSECONDS_PER_MS)

static bool precedes(const struct bookmark *a, const struct bookmark *b)
{
    if (a->time != b->time)
        return a->time < b->time;
    if (a->place.position != b->place.position)
        return a->place.position < b->place.position;
    return a->place.index < b->place.index;
}

/* With its time counted from now, so that those of different lanes compare. */
static struct bookmark from_now(const struct lane *lane, struct bookmark bookmark)
{
    bookmark.time -= lane->now;
    return bookmark;
}

static void go_back(struct bookmark *bookmark, int64_t time)
{
    if (time <= bookmark->time)
        *bookmark = (struct bookmark){.time = time};
}

static void take_announced(struct schedule *schedule, struct lane *lane)
{
    int64_t time = lane->earliest;
    lane->earliest = TIME_NEVER;
    if (time == TIME_NEVER)
        return;
    struct timer_window *window = &schedule->window;
    bool has_passed_by = schedule->is_sweeping || window->sweep_at != DEADLINE_NEVER;
    if (has_passed_by && time < lane->now - LONG_AGO_US) {
        /* The front must not read those again; but later timers may have been announced too. */
        window->sweep_at = DEADLINE_NOW;
        time = lane->now - LONG_AGO_US;
    }
    for (enum timer_reader reader = 0; reader < READER_COUNT; reader++)
        go_back(&lane->bookmarks[reader], time);
}

void rl_readers_catch_up(struct schedule *schedule)
{
    pthread_mutex_lock(&schedule->lock);
    int64_t wall = rl_schedule_wall_us(schedule),
            monotonic = rl_monotonic_ns(schedule->host) / 1000;
    for (uint32_t i = 0; i < schedule->lane_count; i++) {
        struct lane *lane = &schedule->lanes[i];
        bool follows_wall = i == WALL_LANE || schedule->cluster;
        lane->now = !lane->is_pinned ? TIME_FIRST
                    : follows_wall   ? wall - lane->offset
                                     : monotonic + lane->pin;
        lane->opened_at = lane->pinned_at;
        lane->wakes_up_to = TIME_FIRST;
        take_announced(schedule, lane);
    }
    pthread_mutex_unlock(&schedule->lock);
}

void rl_readers_start_over(struct schedule *schedule)
{
    for (uint32_t i = 0; i < schedule->lane_count; i++)
        for (enum timer_reader reader = 0; reader < READER_COUNT; reader++)
            go_back(&schedule->lanes[i].bookmarks[reader], TIME_FIRST);
}

/* Whether the reader may find a timer in the lane now. A sweep leaves the rest to the front. */
static bool has_work(const struct lane *lane, enum timer_reader reader)
{
    const struct bookmark *bookmark = &lane->bookmarks[reader];
    return lane->now != TIME_FIRST && bookmark->time <= lane->now &&
           (reader == READER_FRONT || precedes(bookmark, &lane->bookmarks[READER_FRONT]));
}

/* The lane whose next timer may be the earliest, or NULL; `rival` gets how early another's may be.
 */
static struct lane *pick_lane(const struct schedule *schedule, enum timer_reader reader,
                              struct bookmark *rival)
{
    struct lane *picked = NULL;
    struct bookmark best = *rival = (struct bookmark){.time = TIME_NEVER};
    for (struct lane *lane = schedule->lanes; lane < schedule->lanes + schedule->lane_count;
         lane++) {
        if (!has_work(lane, reader))
            continue;
        struct bookmark next = from_now(lane, lane->bookmarks[reader]);
        if (precedes(&next, &best)) {
            *rival = best;
            best = next;
            picked = lane;
        } else if (precedes(&next, rival)) {
            *rival = next;
        }
    }
    return picked;
}

static void report_damage(const struct schedule *schedule, enum timer_reader reader,
                          const relive_error *error)
{
    if (reader == READER_FRONT)
        rl_log(schedule->host, RELIVE_LOG_ERROR, RELIVE_DAMAGED, NULL,
               "a durable timer cannot be read, and will not fire: %s", error->message);
}

static relive_status read_page(struct schedule *schedule, enum timer_reader reader,
                               struct lane *lane, const struct bookmark *rival, int64_t *deadline,
                               relive_error *error)
{
    struct bookmark *bookmark = &lane->bookmarks[reader];
    struct agenda_scan scan = {.order = AGENDA_BY_DUE,
                               .key.list = LIST_TIMERS,
                               .due = {(uint32_t)(lane - schedule->lanes), bookmark->time},
                               .place = bookmark->place,
                               .limit = bookmark->page_entries + 2,
                               .skipped_shards = ~schedule->read_shards};
    relive_status status =
        rl_agenda_read(schedule->durables->journal, &scan, &schedule->page, error);
    if (status == RELIVE_DAMAGED)
        report_damage(schedule, reader, error);
    else if (status != RELIVE_OK)
        return status;

    *deadline = DEADLINE_NOW;
    for (uint32_t i = 0; i < schedule->page.count; i++) {
        const struct agenda_entry *entry = &schedule->page.entries[i];
        *bookmark = (struct bookmark){entry->due.time, entry->place, i};
        struct bookmark next = from_now(lane, *bookmark);
        if (!has_work(lane, reader) || precedes(rival, &next))
            return RELIVE_OK;
        status = rl_timer_window_offer(schedule, reader, entry, deadline, error);
        if (status == RELIVE_DAMAGED)
            report_damage(schedule, reader, error);
        else if (status != RELIVE_OK)
            return status == RELIVE_OVERLOADED ? RELIVE_OK : status;
    }
    uint32_t doubled = (uint32_t)(2 * scan.limit);
    *bookmark = scan.more
                    ? (struct bookmark){scan.due.time, scan.place,
                                        doubled < MAX_PAGE_ENTRIES ? doubled : MAX_PAGE_ENTRIES}
                    : (struct bookmark){.time = TIME_NEVER};
    return RELIVE_OK;
}

static relive_status step_sweep(struct schedule *schedule, int64_t *deadline, relive_error *error)
{
    struct timer_window *window = &schedule->window;
    if (!schedule->is_sweeping) {
        *deadline = window->sweep_at;
        if (window->sweep_at > rl_monotonic_ns(schedule->host))
            return RELIVE_OK;
        schedule->is_sweeping = true;
        rl_timer_window_begin_sweep(schedule);
        for (uint32_t i = 0; i < schedule->lane_count; i++)
            schedule->lanes[i].bookmarks[READER_SWEEP] = (struct bookmark){.time = TIME_FIRST};
    }
    struct bookmark rival;
    struct lane *lane = pick_lane(schedule, READER_SWEEP, &rival);
    if (lane)
        return read_page(schedule, READER_SWEEP, lane, &rival, deadline, error);

    /* If the wall clock has stepped back, the front may have passed timers that are due no more. */
    for (lane = schedule->lanes; lane < schedule->lanes + schedule->lane_count; lane++)
        if (precedes(&lane->bookmarks[READER_SWEEP], &lane->bookmarks[READER_FRONT]) &&
            lane->now != TIME_FIRST)
            lane->bookmarks[READER_FRONT] = lane->bookmarks[READER_SWEEP];
    schedule->is_sweeping = false;
    rl_timer_window_end_sweep(schedule);
    *deadline = DEADLINE_NOW;
    return RELIVE_OK;
}

relive_status rl_readers_step(struct schedule *schedule, int64_t *deadline, relive_error *error)
{
    struct bookmark rival;
    struct lane *lane = pick_lane(schedule, READER_FRONT, &rival);
    int64_t front = DEADLINE_NEVER, sweep = DEADLINE_NEVER;
    relive_status status =
        lane ? read_page(schedule, READER_FRONT, lane, &rival, &front, error) : RELIVE_OK;
    if (status == RELIVE_OK)
        status = step_sweep(schedule, &sweep, error);
    *deadline = front < sweep ? front : sweep;
    return status;
}
