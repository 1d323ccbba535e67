/* Awaiting and showing a projection by what its node has stored. */
#include "runtime/projections/elsewhere.h"

#include "base/error.h"
#include "runtime/projections/stored.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LOOK_MS = 100, /* also how late it notices a shutdown, or that the shard has come here */
    PAUSE_MS = 5,  /* between looks, however fast the log grows */
};

/* The offset is read first: a message of an event before it that is not found has been consumed. */
static relive_status subtract_pending(relive_journal *journal, const struct offset *offset,
                                      uint64_t *handled, relive_error *error)
{
    struct window window = rl_window(rl_journal_host(journal)->allocator);
    window.journal = journal;
    rl_window_restart(&window);
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && window.scan.more)
        status = rl_window_find(&window, offset->name, offset->generation, error);
    *handled = rl_window_handled(&window, *handled);
    rl_window_free(&window);
    return status;
}

/* RELIVE_TIMEOUT, with the message for giving up, if it is not there yet. */
static relive_status judge(relive_journal *journal, const struct awaited_projection *awaited,
                           const struct offset *offset, relive_error *error)
{
    uint64_t handled;
    relive_status status = rl_offset_reach(journal, offset->bookmark.position, &handled, error);
    bool is_passed = !offset->must_clear && handled >= awaited->position;
    if (status == RELIVE_OK && is_passed && awaited->feeds_actors)
        status = subtract_pending(journal, offset, &handled, error);
    if (status != RELIVE_OK || (is_passed && handled >= awaited->position))
        return status;
    if (!is_passed && offset->state == RELIVE_PROJECTION_STALLED)
        return rl_fail(error, RELIVE_CONFLICT,
                       "projection " QUOTED " is stalled on another node: %s", awaited->name,
                       offset->error);
    bool is_failing = offset->state >= RELIVE_PROJECTION_RETRYING;
    return rl_fail(error, RELIVE_TIMEOUT,
                   "projection " QUOTED ", whose shard another node holds, did not get to position "
                   "%" PRIu64 " in time, and is at %" PRIu64 "%s%s",
                   awaited->name, awaited->position, handled, is_failing ? ": " : "",
                   is_failing ? offset->error : "");
}

static relive_status look(relive_journal *journal, const struct awaited_projection *awaited,
                          relive_error *error)
{
    struct agenda_page page = rl_agenda_page(rl_journal_host(journal)->allocator);
    struct offset offset;
    relive_status status = rl_offset_get(journal, awaited->name, &page, &offset, error);
    if (status == RELIVE_OK && offset.version == awaited->version)
        status = judge(journal, awaited, &offset, error);
    else if (status == RELIVE_OK || status == RELIVE_NOT_FOUND)
        status = rl_fail(error, RELIVE_TIMEOUT,
                         "the node that holds the shard of projection " QUOTED
                         " did not start version %" PRIu32 " of it in time; give it to every node",
                         awaited->name, awaited->version);
    rl_agenda_page_free(&page);
    /* As on its own node, a waiter sits out a database that is away. */
    return status == RELIVE_IO
               ? rl_context(error, RELIVE_TIMEOUT,
                            "projection " QUOTED " could not be looked at in time", awaited->name)
               : status;
}

static int64_t no_later_than(int64_t deadline, const struct host *host, uint32_t milliseconds)
{
    int64_t other = rl_deadline_in(host, milliseconds);
    return other < deadline ? other : deadline;
}

relive_status rl_elsewhere_await(struct durables *durables,
                                 const struct awaited_projection *awaited, int64_t deadline,
                                 relive_error *error)
{
    const struct host *host = &durables->system->host;
    const struct cluster *cluster = rl_journal_cluster(durables->journal);
    while (!rl_shards_have_name(rl_cluster_open_shards(cluster), rl_slice_of(awaited->name))) {
        struct log_watch watch = {0};
        rl_writer_watch(durables->writer, &watch);
        relive_status status = rl_system_check_open(durables->system, error);
        if (status == RELIVE_OK)
            status = look(durables->journal, awaited, error);
        bool goes_on = status == RELIVE_TIMEOUT && rl_monotonic_ns(host) < deadline;
        if (goes_on) {
            rl_wait(host, &(struct latch){0}, no_later_than(deadline, host, PAUSE_MS));
            rl_wait(host, &watch.latch, no_later_than(deadline, host, LOOK_MS));
        }
        rl_writer_unwatch(durables->writer, &watch);
        if (!goes_on)
            return status;
    }
    return RELIVE_OWNED;
}

void rl_elsewhere_show(struct follower *follower)
{
    relive_journal *journal = follower->durables->journal;
    struct offset offset;
    uint64_t handled;
    relive_error error;
    if (rl_offset_get(journal, follower->plan.settings.name, &follower->window.page, &offset,
                      &error) != RELIVE_OK ||
        rl_offset_reach(journal, offset.bookmark.position, &handled, &error) != RELIVE_OK)
        return;
    struct progress *shown = &follower->shown;
    pthread_mutex_lock(follower->lock);
    shown->handled = handled;
    shown->info.position = offset.bookmark.position;
    shown->info.generation = offset.generation;
    shown->info.state = (relive_projection_state)offset.state;
    shown->info.last_error_at = offset.error_at;
    (void)snprintf(shown->last_error, sizeof shown->last_error, "%s", offset.error);
    pthread_mutex_unlock(follower->lock);
}
