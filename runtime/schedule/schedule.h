/* Durable timers, as the files of this folder see them.
 *
 * Timers stay in the agenda, ordered by lane and time. Turns put and remove them (turn.c). One task
 * (service.c) reads those that are due (reader.c), by the time of their lanes (clocks.c), and keeps
 * a bounded number of deliveries under way (window.c). */
#ifndef RELIVE_RUNTIME_SCHEDULE_SCHEDULE_H
#define RELIVE_RUNTIME_SCHEDULE_SCHEDULE_H

#include "runtime/durable/service.h"
#include "runtime/mail/post.h"
#include "runtime/schedule/entry.h"

#define TIME_FIRST (-(INT64_C(1) << 62))
#define TIME_NEVER (INT64_C(1) << 62)

enum {
    CHANGE_STRIPES = 1024
};

/* The front meets each timer once, when it is due, and passes by those whose actors cannot take
 * them. A sweep goes back for these, so that trying again does not hold the front up. */
enum timer_reader {
    READER_FRONT,
    READER_SWEEP,
    READER_COUNT
};

/* Where a reader goes on in a lane. No timer that it has to meet comes before. */
struct bookmark {
    int64_t time;
    struct place place;
    uint32_t page_entries; /* as many as it is likely to use */
};

/* A time axis, in microseconds. While the system is open, that of relative timers is pinned to the
 * monotonic clock; between two opens, its stored offset carries it along with the wall clock.
 *
 * On a shared store the database's clock stands for the wall clock, and new timers all go by it.
 * The other lanes follow it at their stored offsets, which no node changes. */
struct lane {
    /* Under the schedule's lock. */
    bool is_pinned;      /* else it is held, and has no time */
    bool is_used;        /* it has had timers since this open */
    int64_t pin;         /* its time, less the monotonic clock's */
    int64_t pinned_at;   /* its time then */
    int64_t offset;      /* as last read or submitted */
    bool is_stored;      /* that offset */
    uint64_t submitted;  /* how many offsets */
    uint64_t failures;   /* the writer's count for the last */
    int64_t earliest;    /* of the timers that were committed since the task last looked */
    int64_t wakes_up_to; /* a later timer than this can wait for the task's next step */

    /* The task's own. */
    int64_t now;       /* at the start of its step; TIME_FIRST if it is held */
    int64_t opened_at; /* `pinned_at` */
    struct bookmark bookmarks[READER_COUNT];
};

/* The deliveries that are under way, and their actors. The task's own. */
struct timer_window {
    struct table tickets;    /* by place */
    struct table addressees; /* by the digest of the name */
    size_t counts[READER_COUNT];
    size_t bytes[READER_COUNT];
    size_t idle_addressees; /* with no delivery under way */
    int64_t sweep_at;       /* a deadline */
};

struct schedule {
    struct durables *durables;
    const struct host *host;
    struct cluster *cluster; /* NULL unless the store is shared */

    /* How many changes to timers are not yet durable, by a hash of their keys. */
    _Atomic uint32_t changing[CHANGE_STRIPES];

    pthread_mutex_t lock;
    struct task *task;       /* NULL before it begins and after it halts */
    struct ticket *returned; /* by the post, newest first */
    shard_set shards;        /* whose timers it fires */
    shard_set gained;        /* since the task last looked */
    shard_set unclean;

    struct lane *lanes;
    uint32_t lane_count;
    uint32_t current_lane; /* for new relative timers */

    /* The task's own. */
    shard_set read_shards; /* `shards` at the start of its step */
    uint64_t mark;         /* the cluster's then */
    /* On the store's clock: a timer that was due by then may have killed the shard's last holder.
     */
    int64_t suspect_until[SHARD_COUNT];
    struct timer_window window;
    struct agenda_page page;
    bool is_sweeping;
    bool has_complained; /* that it cannot read, and has not read since */
};

extern const struct service rl_schedule_service;

static inline void rl_schedule_wake_locked(const struct schedule *schedule)
{
    if (schedule->task)
        rl_task_wake(schedule->task);
}

/* ---- clocks.c. All but the first two are safe from any thread. ---- */

relive_status rl_lanes_open(struct schedule *schedule, relive_error *error);
/* For a node's task: reads the offsets, which a sole owner may have changed while it held nothing.
 */
relive_status rl_lanes_refresh(struct schedule *schedule, relive_error *error);
/* For a delay to count from, in `current_lane`: no earlier than the true time. */
int64_t rl_delay_start(struct schedule *schedule);
/* The time of WALL_LANE: no later than the true one. */
int64_t rl_schedule_wall_us(const struct schedule *schedule);
/* For a lane that is not held. */
int64_t rl_lane_now(struct schedule *schedule, uint32_t lane);
int64_t rl_lane_now_locked(const struct schedule *schedule, uint32_t lane);
/* Sees to it that the lane's true offset is in the log ahead of any turn that is submitted
 * afterwards under this failure count. */
relive_status rl_lane_note(struct schedule *schedule, uint32_t lane, uint64_t failures,
                           relive_error *error);
/* Stores the offsets that a jump of the wall clock has changed, as far as it can now. */
void rl_lanes_follow_wall_clock(struct schedule *schedule);
/* A timer may have been committed. */
void rl_lane_announce(struct schedule *schedule, struct due due);

/* ---- turn.c: for the post ---- */

enum pace rl_timer_admit(struct cell *cell, const struct delivery *delivery);
/* RELIVE_NOT_FOUND if it was cancelled or replaced. */
relive_status rl_timer_check_stored(const struct cell *cell, const struct delivery *delivery,
                                    relive_error *error);
relive_status rl_timer_consume(relive_turn *turn, const struct delivery *delivery);

/* ---- window.c and reader.c: for the task ---- */

/* False while the reader has to wait for deliveries to come back. */
bool rl_timer_window_has_room(const struct timer_window *window, enum timer_reader reader);
/* Delivers a timer that is due, or leaves it for a sweep. RELIVE_OVERLOADED if the reader is to
 * offer it again: when a delivery has come back, or at `deadline`. */
relive_status rl_timer_window_offer(struct schedule *schedule, enum timer_reader reader,
                                    const struct agenda_entry *entry, int64_t *deadline,
                                    relive_error *error);
/* Takes in the deliveries that have come back. */
void rl_timer_window_collect(struct schedule *schedule);
void rl_timer_window_begin_sweep(struct schedule *schedule);
void rl_timer_window_end_sweep(struct schedule *schedule);
/* Once all have come back. */
void rl_timer_window_free(struct schedule *schedule);

/* Reads the clocks, and goes back for the timers that were announced. */
void rl_readers_catch_up(struct schedule *schedule);
/* Has them meet every timer again. */
void rl_readers_start_over(struct schedule *schedule);
/* Moves each reader on by at most a page. `deadline` gets when to go on, if nothing wakes it. */
relive_status rl_readers_step(struct schedule *schedule, int64_t *deadline, relive_error *error);

#endif
