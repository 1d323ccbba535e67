/* The task that fires durable timers: its life, its step, and how long it sleeps. */
#include "base/error.h"
#include "runtime/schedule/schedule.h"

enum {
    RETRY_MS = 100, /* when the store cannot be read, or memory has run out */

    /* Nothing tells it that the wall clock has jumped, so it looks: the more often, the nearer the
     * next timer is. */
    LOOKS_PER_WAIT = 1000,
    SHORTEST_LOOK_MS = 1000,
    LONGEST_LOOK_MS = 60000,
};

static int64_t clamp(int64_t value, int64_t least, int64_t most)
{
    return value < least ? least : value > most ? most : value;
}

static int64_t lane_deadline(const struct schedule *schedule, uint32_t index)
{
    const struct lane *lane = &schedule->lanes[index];
    int64_t next = lane->bookmarks[READER_FRONT].time;
    /* With a timer due, the front has said when it goes on. */
    if (lane->now == TIME_FIRST || next == TIME_NEVER || next <= lane->now)
        return DEADLINE_NEVER;
    int64_t wait_us = next - rl_lane_now_locked(schedule, index);
    int64_t look_us = clamp(wait_us / LOOKS_PER_WAIT, SHORTEST_LOOK_MS * MICROSECONDS_PER_MS,
                            LONGEST_LOOK_MS * MICROSECONDS_PER_MS);
    return rl_monotonic_ns(schedule->host) + clamp(wait_us, 0, look_us) * 1000;
}

/* Says which new timers are to wake it, and brings the deadline forward to the next known one. */
static int64_t prepare_to_sleep(struct schedule *schedule, int64_t deadline)
{
    pthread_mutex_lock(&schedule->lock);
    for (uint32_t i = 0; i < schedule->lane_count; i++) {
        struct lane *lane = &schedule->lanes[i];
        lane->wakes_up_to = lane->bookmarks[READER_FRONT].time;
        int64_t next = lane->earliest != TIME_NEVER && lane->earliest <= lane->wakes_up_to
                           ? DEADLINE_NOW
                           : lane_deadline(schedule, i);
        if (next < deadline)
            deadline = next;
    }
    pthread_mutex_unlock(&schedule->lock);
    return deadline;
}

/* Sets the shards that this step reads. Their timers are put only here, so after a look at all that
 * a gained shard holds, the turns' announcements are enough. */
static relive_status take_up_shards(struct schedule *schedule)
{
    schedule->mark = rl_cluster_mark(schedule->cluster);
    pthread_mutex_lock(&schedule->lock);
    shard_set gained = schedule->gained, unclean = schedule->unclean;
    schedule->read_shards = schedule->shards;
    schedule->gained = 0;
    pthread_mutex_unlock(&schedule->lock);
    if (!gained)
        return RELIVE_OK;
    relive_status status = rl_lanes_refresh(schedule, NULL);
    if (status != RELIVE_OK) {
        pthread_mutex_lock(&schedule->lock);
        schedule->gained |= gained;
        pthread_mutex_unlock(&schedule->lock);
        return status;
    }
    int64_t now = rl_schedule_wall_us(schedule);
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (gained & rl_shard_bit(shard))
            schedule->suspect_until[shard] = unclean & rl_shard_bit(shard) ? now : TIME_FIRST;
    rl_readers_start_over(schedule);
    return RELIVE_OK;
}

static int64_t step(void *context)
{
    struct schedule *schedule = context;
    rl_timer_window_collect(schedule);
    if (schedule->cluster && take_up_shards(schedule) != RELIVE_OK)
        return rl_deadline_in(schedule->host, RETRY_MS);
    rl_readers_catch_up(schedule);

    /* After those: what they have heard of a failed commit shows once the store has reopened.
     */
    uint64_t failures;
    if (rl_writer_check_ready(schedule->durables->writer, &failures, NULL) != RELIVE_OK)
        return rl_deadline_in(schedule->host, RETRY_MS);
    rl_lanes_follow_wall_clock(schedule);

    relive_error error;
    int64_t deadline;
    relive_status status = rl_readers_step(schedule, &deadline, &error);
    if (status != RELIVE_OK && !schedule->has_complained)
        rl_log(schedule->host, RELIVE_LOG_WARNING, status, NULL,
               "durable timers are waiting, since they cannot be read now: %s", error.message);
    schedule->has_complained = status != RELIVE_OK;
    return status == RELIVE_OK ? prepare_to_sleep(schedule, deadline)
                               : rl_deadline_in(schedule->host, RETRY_MS);
}

static relive_status open_schedule(struct durables *durables, relive_error *error)
{
    const struct host *host = &durables->system->host;
    struct schedule *schedule = rl_allocate_zeroed(host->allocator, 1, sizeof *schedule);
    if (!schedule)
        return rl_no_memory(error);
    durables->schedule = schedule;
    schedule->durables = durables;
    schedule->host = host;
    struct cluster *cluster = rl_journal_cluster(durables->journal);
    schedule->cluster = rl_cluster_is_shared(cluster) ? cluster : NULL;
    schedule->read_shards = ALL_SHARDS;
    rl_busy_mutex_init(&schedule->lock);
    schedule->page = rl_agenda_page(host->allocator);
    schedule->window = (struct timer_window){.tickets = rl_table(host->allocator),
                                             .addressees = rl_table(host->allocator),
                                             .sweep_at = DEADLINE_NEVER};
    relive_status status = rl_lanes_open(schedule, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "cannot read the durable timers");
    return rl_task_start(host, "relive-schedule", step, schedule, &schedule->task, error);
}

static void begin(struct durables *durables)
{
    struct schedule *schedule = durables->schedule;
    pthread_mutex_lock(&schedule->lock);
    rl_schedule_wake_locked(schedule);
    pthread_mutex_unlock(&schedule->lock);
}

static void halt(struct durables *durables)
{
    struct schedule *schedule = durables->schedule;
    if (!schedule)
        return;
    rl_task_halt(&schedule->task, &schedule->lock);
    /* The time until the next open is measured from the wall clock as it is now. */
    rl_lanes_follow_wall_clock(schedule);
}

static void close_schedule(struct durables *durables)
{
    struct schedule *schedule = durables->schedule;
    if (!schedule)
        return;
    rl_timer_window_free(schedule);
    rl_agenda_page_free(&schedule->page);
    pthread_mutex_destroy(&schedule->lock);
    rl_release(schedule->host->allocator, schedule->lanes);
    rl_release(schedule->host->allocator, schedule);
    durables->schedule = NULL;
}

static void gain(struct durables *durables, shard_set shards, shard_set unclean)
{
    struct schedule *schedule = durables->schedule;
    pthread_mutex_lock(&schedule->lock);
    schedule->shards |= shards;
    schedule->gained |= shards;
    schedule->unclean = (schedule->unclean & ~shards) | (unclean & shards);
    rl_schedule_wake_locked(schedule);
    pthread_mutex_unlock(&schedule->lock);
}

/* What is under way is the post's to wait for. */
static void lose(struct durables *durables, shard_set shards)
{
    struct schedule *schedule = durables->schedule;
    pthread_mutex_lock(&schedule->lock);
    schedule->shards &= ~shards;
    pthread_mutex_unlock(&schedule->lock);
}

const struct service rl_schedule_service = {.open = open_schedule,
                                            .begin = begin,
                                            .halt = halt,
                                            .close = close_schedule,
                                            .gain = gain,
                                            .lose = lose};
