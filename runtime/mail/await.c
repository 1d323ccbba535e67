/* Waiting until durable messages are delivered.
 *
 * A sole owner's channels know of all that are pending. On a shared store only the agenda does, and
 * other nodes' traffic may never let it run empty. So the wait goes in rounds: each is for what was
 * committed before it began, which takes in all that the round before has caused. */
#include "base/error.h"
#include "runtime/mail/channels.h"
#include "runtime/mail/news.h"
#include "runtime/mail/post_state.h"

#include <relive/mail.h>

enum {
    /* Beside other nodes it follows what is caused for this long, and for so many rounds more. */
    FOLLOW_MS = 2000,
    FOLLOWED_ROUNDS = 16,
    RESUME_WITHIN_MS = 1000,
    WATCHED_ENTRIES = 256,
    LONGEST_PAUSE_MS = 32,
};

/* Of the oldest pending messages. */
struct sighting {
    size_t awaited;       /* in this round */
    size_t later;         /* for the next */
    uint64_t fingerprint; /* of the awaited */
    bool are_all_stuck;   /* the awaited, as this node's own channels know */
    bool awaits_own;      /* one that this node has yet to deliver, however long that takes */
    const struct agenda_entry *foreign; /* the oldest of the awaited that is for another node */
};

static int64_t end_of_patience(const struct post *post)
{
    const relive_system *system = post->durables->system;
    return rl_deadline_in(&system->host, system->options.stuck_ms);
}

static struct sighting look_at(struct post *post, const struct agenda_page *page, uint64_t horizon,
                               relive_error *trouble)
{
    struct sighting seen = {.are_all_stuck = true};
    shard_set own = atomic_load(&post->cluster->held);
    for (size_t i = 0; i < page->count; i++) {
        const struct agenda_entry *entry = &page->entries[i];
        bool is_stuck = rl_channels_is_stuck(post->durables->channels, entry->key.owner, trouble);
        if (entry->place.position > horizon) {
            seen.later += !is_stuck;
            continue;
        }
        const uint64_t numbers[] = {entry->place.position, entry->place.index};
        seen.fingerprint = rl_hash(rl_slice(numbers, sizeof numbers), seen.fingerprint);
        seen.are_all_stuck &= is_stuck;
        seen.awaited++;
        if (own & rl_shard_bit(rl_shard_of_owner(entry->key.owner)))
            seen.awaits_own |= !is_stuck;
        else if (!seen.foreign)
            seen.foreign = entry;
    }
    return seen;
}

static relive_status report_stuck(const struct post *post, const struct agenda_entry *oldest,
                                  relive_error *error)
{
    struct letter letter;
    if (!rl_letter_parse(&letter, oldest->value))
        return rl_fail(error, RELIVE_STOPPED, "durable messages stay pending: %s is malformed",
                       rl_place_text(oldest->place).text);
    return rl_fail(error, RELIVE_STOPPED,
                   "durable messages to " QUOTED " stay pending: the node that holds it has not "
                   "taken %s in %u ms; its log may say why",
                   letter.to, rl_place_text(oldest->place).text,
                   post->durables->system->options.stuck_ms);
}

static bool goes_on_following(const struct post *post, struct mail_wait *wait, int64_t now)
{
    if (!wait->follows_until || atomic_load(&post->cluster->held) == ALL_SHARDS) {
        wait->follows_until = now + FOLLOW_MS * NANOSECONDS_PER_MS;
        wait->rounds = 0;
    }
    return ++wait->rounds <= FOLLOWED_ROUNDS || now < wait->follows_until;
}

/* As rl_channels_check_quiet, for the whole store. */
static relive_status check_store(struct post *post, struct mail_wait *wait,
                                 struct agenda_page *page, relive_error *error)
{
    relive_error cause = {0};
    relive_status status =
        wait->horizon ? RELIVE_OK : rl_post_read_position(post, &wait->horizon, &cause);
    struct place after = {0};
    bool more;
    rl_arena_reset(&page->arena);
    page->count = 0;
    if (status == RELIVE_OK)
        status = post->cluster->table->read_new(post->cluster, LIST_MESSAGES, ALL_SHARDS, &after,
                                                WATCHED_ENTRIES, page, &more, &cause);
    int64_t now = rl_monotonic_ns(&post->durables->system->host);
    if (status != RELIVE_OK)
        return status != RELIVE_DAMAGED && now < wait->patience_ends
                   ? RELIVE_TIMEOUT
                   : rl_fail(error, RELIVE_STOPPED, "durable messages cannot be read: %s",
                             cause.message);

    struct sighting seen = look_at(post, page, wait->horizon, &cause);
    if (seen.fingerprint != wait->fingerprint || !seen.awaited)
        wait->patience_ends = end_of_patience(post);
    wait->fingerprint = seen.fingerprint;
    if (!seen.are_all_stuck)
        return seen.awaits_own || !seen.foreign || now < wait->patience_ends
                   ? RELIVE_TIMEOUT
                   : report_stuck(post, seen.foreign, error);
    if (seen.later && goes_on_following(post, wait, now)) {
        wait->horizon = 0;
        return RELIVE_TIMEOUT;
    }
    if (cause.status == RELIVE_OK || (seen.later && !seen.awaited))
        return RELIVE_OK;
    rl_error_copy(error, &cause);
    return RELIVE_STOPPED;
}

/* A caller that waits in slices would else begin anew each time, and never end. */
static bool resume(struct post *post, struct mail_wait *wait)
{
    const struct host *host = &post->durables->system->host;
    pthread_mutex_lock(&post->lock);
    bool resumes = rl_monotonic_ns(host) < post->wait.resumes_until &&
                   pthread_equal(post->wait.thread, pthread_self());
    if (resumes) {
        *wait = post->wait;
        post->wait.resumes_until = DEADLINE_NOW;
    }
    pthread_mutex_unlock(&post->lock);
    return resumes;
}

static void suspend(struct post *post, struct mail_wait *wait)
{
    wait->thread = pthread_self();
    wait->resumes_until = rl_deadline_in(&post->durables->system->host, RESUME_WITHIN_MS);
    pthread_mutex_lock(&post->lock);
    post->wait = *wait;
    pthread_mutex_unlock(&post->lock);
}

static relive_status await(struct post *post, struct agenda_page *page, uint32_t timeout_ms,
                           relive_error *error)
{
    const struct durables *durables = post->durables;
    relive_system *system = durables->system;
    const struct host *host = &system->host;
    int64_t deadline = rl_deadline_in(host, timeout_ms);
    rl_durables_flush(durables);
    struct mail_wait wait = {.patience_ends = end_of_patience(post)};
    if (!post->cluster || !resume(post, &wait))
        rl_channels_retry(durables->channels);
    for (uint32_t pause_ms = 1;;) {
        relive_status status = post->cluster ? check_store(post, &wait, page, error)
                                             : rl_channels_check_quiet(durables->channels, error);
        if (status != RELIVE_TIMEOUT)
            return status;
        if (rl_system_check_open(system, error) != RELIVE_OK)
            return RELIVE_CLOSED;
        if (rl_monotonic_ns(host) >= deadline)
            break;
        if (post->cluster)
            pause_ms = !wait.horizon ? 1 : pause_ms + (pause_ms < LONGEST_PAUSE_MS);
        rl_wait(host, &system->ended, rl_deadline_in(host, pause_ms));
    }
    if (post->cluster)
        suspend(post, &wait);
    return rl_fail(error, RELIVE_TIMEOUT, "durable messages are still pending after %u ms",
                   timeout_ms);
}

relive_status relive_await_mail(relive_system *system, uint32_t timeout_ms, relive_error *error)
{
    relive_status status = rl_system_check_open(system, error);
    if (status == RELIVE_OK)
        status = rl_system_check_may_wait(system, "relive_await_mail", error);
    if (status != RELIVE_OK || !system->directory)
        return status;
    struct agenda_page page = rl_agenda_page(system->host.allocator);
    status = await(rl_durables(system)->post, &page, timeout_ms, error);
    rl_agenda_page_free(&page);
    return status;
}
