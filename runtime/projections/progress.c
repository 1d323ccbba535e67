/* Showing other threads how far a projection is, and answering those who wait for it. */
#include "runtime/projections/follower.h"

#include "base/error.h"

#include <stdio.h>

static uint64_t passed(const struct follower *follower)
{
    uint64_t position = follower->offset.bookmark.position;
    return follower->log_end > position ? follower->log_end : position;
}

static void answer(struct progress_waiter **link, relive_status status, const char *why)
{
    struct progress_waiter *waiter = *link;
    *link = waiter->next;
    rl_error_set(&waiter->answer, status, "projection " QUOTED " %s",
                 waiter->follower->plan.settings.name, why);
    waiter->follower = NULL;
    rl_latch_open(&waiter->done);
}

void rl_follower_dismiss(struct follower *follower, relive_status status, const char *why)
{
    while (follower->waiters)
        answer(&follower->waiters, status, why);
}

/* With the lock held. Returns whether one of those left waits only for the offset to be saved. */
static bool answer_waiters(struct follower *follower, bool is_saved)
{
    bool is_stalled = rl_is_stall(follower->trouble) && is_saved, wants_save = false;
    for (struct progress_waiter **link = &follower->waiters; *link;) {
        uint64_t position = (*link)->position;
        bool is_passed = follower->is_loaded && position <= passed(follower);
        if (position < follower->shown.awaitable_below) {
            answer(link, RELIVE_OK, "is there");
        } else if (is_stalled && !is_passed) {
            char why[RELIVE_ERROR_BYTES + 16];
            (void)snprintf(why, sizeof why, "is stalled: %s", follower->error_text);
            answer(link, follower->trouble, why);
        } else {
            wants_save |= is_passed;
            link = &(*link)->next;
        }
    }
    return wants_save;
}

bool rl_follower_publish(struct follower *follower)
{
    const struct offset *offset = &follower->offset;
    struct progress *shown = &follower->shown;
    bool is_known = follower->is_loaded && !follower->window.scan.more;
    bool is_saved = !follower->is_committing && follower->save_at == DEADLINE_NEVER;
    uint64_t handled = rl_window_handled(&follower->window, passed(follower));

    pthread_mutex_lock(follower->lock);
    if (is_known) {
        shown->handled = handled;
        shown->info.position =
            handled < offset->bookmark.position ? handled : offset->bookmark.position;
        shown->info.generation = offset->generation;
    }
    if (is_known && is_saved && !offset->must_clear && handled >= shown->awaitable_below)
        shown->awaitable_below = handled + 1;
    shown->info.state = (relive_projection_state)offset->state;
    shown->info.last_error_at = offset->error_at;
    shown->info.events = follower->events;
    shown->info.failures = follower->failures;
    memcpy(shown->last_error, follower->error_text, strlen(follower->error_text) + 1);
    bool wants_save = answer_waiters(follower, is_saved);
    pthread_mutex_unlock(follower->lock);
    return wants_save;
}
