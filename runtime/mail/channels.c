/* Handing messages on from memory, and reading backlogs from the agenda. */
#include "runtime/mail/channels.h"

#include "base/error.h"
#include "runtime/mail/intake.h"
#include "runtime/mail/post_state.h"

enum {
    WINDOW = 256, /* copies for one receiver */
    WINDOW_BYTES = 4 << 20,
    MAX_COPIES = 8192, /* past it a channel gets one at a time, so that none can starve the rest */
    MAX_COPY_BYTES = 32 << 20,
    MAX_CHANNELS = 65536,
    MAX_RESTING = MAX_CHANNELS / 2,
    SWEEP_BELOW = 1024, /* channels at work */
    SWEEP_PAGE = 256,
    SWEEP_AGAIN_MS = 5000,
    READS_IN_A_STEP = 64,
    FIRST_BACKOFF_MS = 10,
    BACKOFF_DOUBLINGS = 8,
    STUCK_AFTER_DROPS = 3,
};

struct channel {
    struct channel *next;
    struct digest receiver;
    struct place last; /* of its newest copy */
    uint32_t copies;
    uint32_t copy_bytes;
    struct delivery_line line;
    atomic_bool is_broken;
    bool is_behind;  /* the agenda may have more after `last` */
    bool has_missed; /* one was offered since its read began */
    bool is_listed;  /* ready, resting, or being read */
    bool has_setback;
    bool has_drop;
    uint8_t setbacks; /* since it last got a message through */
    uint8_t drops;    /* of those, how many were not the handler's doing */
    int64_t retry_at;
};

struct channels {
    struct durables *durables;
    const struct host *host;
    struct intake *intake; /* NULL unless the store is shared */

    pthread_mutex_t lock;
    struct table table;
    size_t copies;
    size_t copy_bytes;
    uint64_t first_new_position; /* of this open */
    struct channel *first_ready;
    struct channel *last_ready;
    struct channel *resting;
    size_t resting_count;
    int64_t rest_ends; /* the earliest */
    size_t stuck_count;
    bool is_sweeping;
    int64_t sweep_at; /* DEADLINE_NEVER if none is due */
    bool is_stirred;  /* the step has something new to do */
    relive_error trouble;

    /* The step's own. */
    struct agenda_scan sweep;
    int64_t sweep_page_at; /* so that steady traffic cannot hold a sweep up */
    struct agenda_page page;
};

static void unlock(struct channels *channels)
{
    bool is_stirred = channels->is_stirred;
    channels->is_stirred = false;
    pthread_mutex_unlock(&channels->lock);
    if (is_stirred)
        rl_post_wake(channels->durables->post);
}

static shard_set our_shards(const struct channels *channels)
{
    return channels->intake ? rl_intake_shards(channels->intake) : ALL_SHARDS;
}

static bool is_among(const struct channel *channel, shard_set shards)
{
    return (shards & rl_shard_bit(rl_shard_of_owner(channel->receiver))) != 0;
}

/* ---- Under the lock ---- */

static bool is_stuck(const struct channel *channel)
{
    return channel->drops >= STUCK_AFTER_DROPS;
}

static void set_drops(struct channels *channels, struct channel *channel, unsigned drops)
{
    channels->stuck_count -= is_stuck(channel);
    channel->drops = (uint8_t)(drops < STUCK_AFTER_DROPS ? drops : STUCK_AFTER_DROPS);
    channels->stuck_count += is_stuck(channel);
}

static void plan_sweep(struct channels *channels, int64_t time)
{
    if (time < channels->sweep_at) {
        channels->sweep_at = time;
        channels->is_stirred = true;
    }
}

static struct channel *find(const struct channels *channels, struct digest receiver)
{
    struct table_search search = rl_table_search(&channels->table, receiver.low);
    struct channel *channel;
    while ((channel = rl_table_match(&channels->table, &search)))
        if (channel->receiver.high == receiver.high)
            return channel;
    return NULL;
}

/* NULL if there is no room for it, and then a sweep is due. */
static struct channel *find_or_add(struct channels *channels, struct digest receiver)
{
    struct channel *channel = find(channels, receiver);
    if (channel)
        return channel;
    if (channels->table.count < MAX_CHANNELS)
        channel = rl_allocate(channels->host->allocator, sizeof *channel);
    if (channel && rl_table_insert(&channels->table, receiver.low, channel)) {
        *channel = (struct channel){.receiver = receiver,
                                    .is_behind = channels->is_sweeping ||
                                                 channels->sweep_at != DEADLINE_NEVER};
        return channel;
    }
    rl_release(channels->host->allocator, channel);
    plan_sweep(channels, rl_deadline_in(channels->host, FIRST_BACKOFF_MS));
    return NULL;
}

static void forget(struct channels *channels, struct channel *channel)
{
    set_drops(channels, channel, 0);
    rl_table_remove(&channels->table, channel->receiver.low, channel);
    rl_release(channels->host->allocator, channel);
    if (channels->is_sweeping && channels->table.count - channels->resting_count == SWEEP_BELOW / 2)
        channels->is_stirred = true;
}

static void make_ready(struct channels *channels, struct channel *channel)
{
    channel->is_listed = true;
    channel->next = NULL;
    channels->is_stirred |= !channels->first_ready;
    *(channels->first_ready ? &channels->last_ready->next : &channels->first_ready) = channel;
    channels->last_ready = channel;
}

static void rest(struct channels *channels, struct channel *channel)
{
    channels->is_stirred = true;
    if (channels->resting_count == MAX_RESTING) {
        forget(channels, channel);
        plan_sweep(channels, rl_deadline_in(channels->host, SWEEP_AGAIN_MS));
        return;
    }
    set_drops(channels, channel, channel->has_drop ? channel->drops + 1U : 0);
    channel->retry_at =
        rl_deadline_in(channels->host, (uint32_t)FIRST_BACKOFF_MS << channel->setbacks);
    if (channel->setbacks < BACKOFF_DOUBLINGS)
        channel->setbacks++;
    channel->has_setback = channel->has_drop = false;
    channel->is_listed = true;
    channel->next = channels->resting;
    channels->resting = channel;
    channels->resting_count++;
    if (channel->retry_at < channels->rest_ends)
        channels->rest_ends = channel->retry_at;
}

/* Decides what becomes of the channel next. It may free it. */
static void review(struct channels *channels, struct channel *channel)
{
    if (channel->is_listed)
        return;
    if (!is_among(channel, our_shards(channels))) {
        if (!channel->copies)
            forget(channels, channel);
        return;
    }
    if (atomic_load(&channel->is_broken)) {
        if (channel->copies)
            return;
        atomic_store(&channel->is_broken, false);
        channel->is_behind = true;
        channel->last = (struct place){0};
        if (channel->has_setback) {
            rest(channels, channel);
            return;
        }
    }
    if (!channel->is_behind && !channel->copies)
        forget(channels, channel);
    else if (channel->is_behind && channel->copy_bytes <= WINDOW_BYTES / 2 &&
             channel->copies <= (channels->copies < MAX_COPIES ? WINDOW / 2 : 0))
        make_ready(channels, channel);
}

static void note_drop(struct channels *channels, struct channel *channel, const char *receiver,
                      const char *why)
{
    atomic_store(&channel->is_broken, true);
    channel->has_setback = channel->has_drop = true;
    if (receiver)
        rl_error_set(&channels->trouble, RELIVE_STOPPED,
                     "durable messages to " QUOTED " stay pending: %s", receiver, why);
    else
        rl_error_set(&channels->trouble, RELIVE_STOPPED, "durable messages stay pending: %s", why);
}

/* ---- As a source ---- */

/* No more than a window, or one huge message for a receiver that is stuck would stop the rest. */
static uint32_t weight_of(const struct delivery *delivery)
{
    return delivery->stored.size < WINDOW_BYTES ? (uint32_t)delivery->stored.size : WINDOW_BYTES;
}

static bool is_wanted(const struct delivery *delivery)
{
    const struct channel *channel = delivery->context;
    return !atomic_load(&channel->is_broken);
}

static relive_status consume(relive_turn *turn, const struct delivery *delivery)
{
    return rl_draft_remove(&turn->draft, &delivery->key, &turn->error);
}

static void falter(const struct delivery *delivery)
{
    struct channel *channel = delivery->context;
    atomic_store(&channel->is_broken, true);
}

static void done(const struct delivery *delivery, enum delivery_outcome outcome, const char *why)
{
    struct channels *channels = delivery->post->durables->channels;
    struct channel *channel = delivery->context;
    pthread_mutex_lock(&channels->lock);
    channel->copies--;
    channels->copies--;
    bool was_full = channels->copy_bytes >= MAX_COPY_BYTES;
    channel->copy_bytes -= weight_of(delivery);
    channels->copy_bytes -= weight_of(delivery);
    channels->is_stirred |= was_full && channels->copy_bytes < MAX_COPY_BYTES;
    if (outcome == DELIVERY_CONSUMED) {
        channel->setbacks = 0;
        set_drops(channels, channel, 0);
    } else if (outcome == DELIVERY_FAILED) {
        channel->has_setback = true;
    } else if (outcome == DELIVERY_DROPPED) {
        note_drop(channels, channel, delivery->letter.to, why);
    }
    review(channels, channel);
    unlock(channels);
}

/* Under the lock. */
static void count_in(struct channels *channels, struct channel *channel, struct delivery *delivery)
{
    static const struct delivery_source source = {
        .is_wanted = is_wanted, .consume = consume, .falter = falter, .done = done};
    delivery->source = &source;
    delivery->context = channel;
    rl_delivery_join(delivery, &channel->line, !channel->copies);
    if (!channels->intake)
        delivery->may_have_run = delivery->place.position < channels->first_new_position;
    channel->last = delivery->place;
    channel->copies++;
    channels->copies++;
    channel->copy_bytes += weight_of(delivery);
    channels->copy_bytes += weight_of(delivery);
}

/* ---- From memory ---- */

static void fall_behind(struct channels *channels, struct channel *channel)
{
    channel->is_behind = channel->has_missed = true;
    review(channels, channel);
}

static bool has_room(const struct channels *channels, const struct channel *channel)
{
    return channels->copy_bytes < MAX_COPY_BYTES && channel->copies < WINDOW &&
           channel->copy_bytes < WINDOW_BYTES &&
           (channels->copies < MAX_COPIES || !channel->copies);
}

void rl_channels_offer(struct channels *channels, struct delivery *delivery, bool is_stored)
{
    bool goes = false;
    pthread_mutex_lock(&channels->lock);
    if (is_stored && delivery->place.position < channels->first_new_position)
        channels->first_new_position = delivery->place.position;
    struct channel *channel = find_or_add(channels, delivery->key.owner);
    /* A read may have found it already. */
    if (channel && (!is_stored || rl_place_is_after(delivery->place, channel->last))) {
        goes = is_stored && !channel->is_behind && !atomic_load(&channel->is_broken) &&
               has_room(channels, channel);
        if (goes)
            count_in(channels, channel, delivery);
        else
            fall_behind(channels, channel);
    }
    unlock(channels);
    if (goes)
        rl_post_issue(delivery);
    else
        rl_delivery_free(delivery);
}

void rl_channels_miss(struct channels *channels, struct digest receiver)
{
    pthread_mutex_lock(&channels->lock);
    struct channel *channel = find_or_add(channels, receiver);
    if (channel)
        fall_behind(channels, channel);
    unlock(channels);
}

/* ---- From the agenda ---- */

/* A channel without copies is listed, so each of these is reviewed again. */
void rl_channels_read_again(struct channels *channels, shard_set shards)
{
    pthread_mutex_lock(&channels->lock);
    for (size_t i = 0; i < channels->table.capacity; i++) {
        struct channel *channel = channels->table.slots[i].item;
        if (channel && is_among(channel, shards))
            atomic_store(&channel->is_broken, true);
    }
    plan_sweep(channels, DEADLINE_NOW);
    unlock(channels);
}

static relive_status read_page(struct channels *channels, struct agenda_scan *scan,
                               relive_error *error)
{
    uint64_t failures;
    channels->page.count = 0;
    relive_status status = rl_writer_check_ready(channels->durables->writer, &failures, error);
    return status == RELIVE_OK
               ? rl_agenda_read(channels->durables->journal, scan, &channels->page, error)
               : status;
}

static relive_status issue_page(struct channels *channels, struct channel *channel, uint64_t mark,
                                relive_error *error)
{
    for (size_t i = 0; i < channels->page.count; i++) {
        const struct agenda_entry *entry = &channels->page.entries[i];
        struct delivery *delivery;
        relive_status status =
            rl_delivery_create(channels->durables->post, entry->value, &delivery, error);
        if (status != RELIVE_OK)
            return status;
        delivery->key = entry->key;
        delivery->place = (struct place){entry->key.major, (uint32_t)entry->key.minor};
        delivery->mark = mark;
        if (channels->intake)
            rl_intake_judge(channels->intake, delivery);
        pthread_mutex_lock(&channels->lock);
        count_in(channels, channel, delivery);
        pthread_mutex_unlock(&channels->lock);
        rl_post_issue(delivery);
    }
    return RELIVE_OK;
}

/* Leaves what lies past the intake's cursor to the intake. */
static relive_status read_and_issue(struct channels *channels, struct channel *channel,
                                    struct agenda_scan *scan, relive_error *error)
{
    struct agenda_page *page = &channels->page;
    struct place cursor = channels->intake ? rl_intake_cursor(channels->intake) : (struct place){0};
    uint64_t mark = rl_cluster_mark(channels->durables->post->cluster);
    relive_status status = read_page(channels, scan, error);
    /* What stands before damage is delivered, and the next read begins with the damage. */
    scan->more |= status != RELIVE_OK;
    while (channels->intake && page->count &&
           rl_place_is_after(page->entries[page->count - 1].place, cursor)) {
        page->count--;
        scan->more = false;
    }
    return page->count ? issue_page(channels, channel, mark, error) : status;
}

/* False if no channel is ready. */
static bool read_backlog(struct channels *channels)
{
    pthread_mutex_lock(&channels->lock);
    struct channel *channel = channels->copy_bytes < MAX_COPY_BYTES ? channels->first_ready : NULL;
    if (!channel) {
        pthread_mutex_unlock(&channels->lock);
        return false;
    }
    channels->first_ready = channel->next;
    channel->has_missed = false;
    struct agenda_scan scan = {
        .order = AGENDA_OF_OWNER,
        .key = {LIST_MESSAGES, channel->receiver, channel->last.position, channel->last.index + 1},
        .limit = channels->copies < MAX_COPIES ? WINDOW - channel->copies : 1,
        .more = true};
    pthread_mutex_unlock(&channels->lock);

    relive_error error;
    relive_status status = RELIVE_OK;
    if (!atomic_load(&channel->is_broken) && is_among(channel, our_shards(channels)))
        status = read_and_issue(channels, channel, &scan, &error);

    pthread_mutex_lock(&channels->lock);
    bool is_news = status == RELIVE_DAMAGED && !channel->setbacks;
    if (status != RELIVE_OK)
        note_drop(channels, channel, NULL, error.message);
    channel->is_behind = scan.more || channel->has_missed;
    channel->is_listed = false;
    review(channels, channel);
    unlock(channels);
    if (is_news)
        rl_log(channels->host, RELIVE_LOG_ERROR, status, NULL,
               "an actor's durable messages cannot be read: %s", error.message);
    return true;
}

/* Under the lock. */
static void end_rests(struct channels *channels, int64_t now)
{
    int64_t earliest = DEADLINE_NEVER;
    for (struct channel **link = &channels->resting, *channel; (channel = *link);) {
        if (channel->retry_at <= now) {
            *link = channel->next;
            channels->resting_count--;
            make_ready(channels, channel);
        } else {
            earliest = channel->retry_at < earliest ? channel->retry_at : earliest;
            link = &channel->next;
        }
    }
    /* Not sooner, or a long list would be walked for each of its channels. */
    int64_t soonest = rl_deadline_in(channels->host, FIRST_BACKOFF_MS);
    channels->rest_ends = earliest < soonest ? soonest : earliest;
}

/* Gives each receiver of a page a channel, and moves on past the last. */
static void sweep_page(struct channels *channels)
{
    relive_error error;
    struct agenda_scan *sweep = &channels->sweep;
    sweep->skipped_shards = ~our_shards(channels);
    relive_status status = read_page(channels, sweep, &error);
    const struct agenda_page *page = &channels->page;
    pthread_mutex_lock(&channels->lock);
    for (size_t i = 0; i < page->count; i++) {
        struct channel *channel = find_or_add(channels, page->entries[i].key.owner);
        if (channel)
            review(channels, channel);
    }
    if (status == RELIVE_OK && page->count)
        sweep->key = (struct agenda_key){LIST_MESSAGES, page->entries[page->count - 1].key.owner,
                                         UINT64_MAX, UINT64_MAX};
    if (status != RELIVE_OK) {
        rl_error_set(&channels->trouble, RELIVE_STOPPED, "durable messages cannot be read: %s",
                     error.message);
        plan_sweep(channels, rl_deadline_in(channels->host, status == RELIVE_DAMAGED
                                                                ? SWEEP_AGAIN_MS
                                                                : 10 * FIRST_BACKOFF_MS));
    }
    channels->is_sweeping = sweep->more && (status == RELIVE_OK || status == RELIVE_DAMAGED);
    unlock(channels);
}

int64_t rl_channels_step(struct channels *channels)
{
    int64_t now = rl_monotonic_ns(channels->host);
    pthread_mutex_lock(&channels->lock);
    if (channels->rest_ends <= now)
        end_rests(channels, now);
    if (!channels->is_sweeping && channels->sweep_at <= now) {
        channels->sweep_at = DEADLINE_NEVER;
        channels->is_sweeping = true;
        channels->sweep = (struct agenda_scan){
            .order = AGENDA_BY_KEY, .key.list = LIST_MESSAGES, .limit = SWEEP_PAGE};
    }
    size_t count = channels->table.count;
    bool is_time = channels->is_sweeping && channels->sweep_page_at <= now;
    bool sweeps = channels->is_sweeping && count + SWEEP_PAGE <= MAX_CHANNELS &&
                  (is_time || count - channels->resting_count < SWEEP_BELOW);
    if (is_time)
        channels->sweep_page_at = now + FIRST_BACKOFF_MS * NANOSECONDS_PER_MS;
    int64_t due = channels->is_sweeping ? channels->sweep_page_at : channels->sweep_at;
    if (channels->rest_ends < due)
        due = channels->rest_ends;
    channels->is_stirred = false;
    pthread_mutex_unlock(&channels->lock);

    if (sweeps)
        sweep_page(channels);
    unsigned reads = 0;
    while (reads < READS_IN_A_STEP && read_backlog(channels))
        reads++;
    return sweeps || reads == READS_IN_A_STEP ? DEADLINE_NOW : due;
}

/* ---- For the host ---- */

void rl_channels_retry(struct channels *channels)
{
    pthread_mutex_lock(&channels->lock);
    for (size_t i = 0; i < channels->table.capacity; i++) {
        struct channel *channel = channels->table.slots[i].item;
        if (channel && is_stuck(channel)) {
            set_drops(channels, channel, 0);
            channel->setbacks = 0;
        }
    }
    end_rests(channels, DEADLINE_NEVER);
    unlock(channels);
}

relive_status rl_channels_check_quiet(struct channels *channels, relive_error *error)
{
    int64_t soon = rl_deadline_in(channels->host, SWEEP_AGAIN_MS / 2);
    pthread_mutex_lock(&channels->lock);
    relive_status status = RELIVE_OK;
    if (channels->is_sweeping || channels->sweep_at < soon ||
        channels->table.count > channels->stuck_count) {
        status = RELIVE_TIMEOUT;
    } else if (channels->stuck_count || channels->sweep_at != DEADLINE_NEVER) {
        status = RELIVE_STOPPED;
        rl_error_copy(error, &channels->trouble);
    }
    pthread_mutex_unlock(&channels->lock);
    return status;
}

bool rl_channels_is_stuck(struct channels *channels, struct digest receiver, relive_error *error)
{
    pthread_mutex_lock(&channels->lock);
    const struct channel *channel = find(channels, receiver);
    bool stays = channel && is_stuck(channel) && is_among(channel, our_shards(channels));
    if (stays)
        rl_error_copy(error, &channels->trouble);
    pthread_mutex_unlock(&channels->lock);
    return stays;
}

relive_status rl_channels_open(struct durables *durables, relive_error *error)
{
    const struct host *host = &durables->system->host;
    struct channels *channels = rl_allocate_zeroed(host->allocator, 1, sizeof *channels);
    if (!channels)
        return rl_no_memory(error);
    channels->durables = durables;
    channels->host = host;
    channels->intake = durables->post->intake;
    pthread_mutex_init(&channels->lock, NULL);
    channels->table = rl_table(host->allocator);
    channels->first_new_position = UINT64_MAX;
    channels->rest_ends = DEADLINE_NEVER;
    channels->sweep_at = channels->intake ? DEADLINE_NEVER : DEADLINE_NOW;
    channels->page = rl_agenda_page(host->allocator);
    durables->channels = channels;
    return RELIVE_OK;
}

void rl_channels_close(struct durables *durables)
{
    struct channels *channels = durables->channels;
    if (!channels)
        return;
    rl_table_free_items(&channels->table);
    rl_agenda_page_free(&channels->page);
    pthread_mutex_destroy(&channels->lock);
    rl_release(channels->host->allocator, channels);
    durables->channels = NULL;
}
