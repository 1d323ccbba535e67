/* A host with one thread, a fake clock and seeded randomness: the same seed gives the same run.
 *
 * Steps run only inside rl_wait and the calls below. A wait that finds nothing to run moves the
 * clock to the next deadline; one that has no deadline left returns false, where threads would
 * hang. */
#ifndef RELIVE_BASE_MANUAL_HOST_H
#define RELIVE_BASE_MANUAL_HOST_H

#include "base/host.h"

struct manual_host {
    struct host host; /* what to open things with; its allocator and log may be replaced first */
    struct executor executor;
    struct clock clock;
    struct randomness randomness;
    struct manual_task *tasks;
    const char *paused; /* tasks of this name do not run; NULL for none */
    unsigned depth;     /* steps that are running, one inside another's wait */
    int64_t now_ns;
    int64_t wall_offset_us;
    uint64_t random_state;
};

/* It must not move afterwards, and needs no freeing. */
void rl_manual_host_init(struct manual_host *manual, uint64_t seed);

/* Runs one step that is due, picked at random. False if none is. */
bool rl_manual_host_step(struct manual_host *manual);
/* Runs steps until none is due. */
void rl_manual_host_settle(struct manual_host *manual);
/* With nothing due, moves the clock to the next deadline, but not past `limit`. False if it is
 * there already. */
bool rl_manual_host_skip_ahead(struct manual_host *manual, int64_t limit);
/* Makes every task that waits for a deadline due now. */
void rl_manual_host_wake_timed(struct manual_host *manual);
/* Moves the clock on, settling at each deadline on the way. */
void rl_manual_host_advance(struct manual_host *manual, int64_t milliseconds);

#endif
