/* Taking in the messages of a shared store, in commit order. */
#include "runtime/mail/intake.h"

#include "base/error.h"
#include "runtime/mail/channels.h"
#include "runtime/mail/post_state.h"

enum {
    PAGE_ENTRIES = 512,
    RETRY_MS = 100,
};

struct intake {
    struct post *post;
    const struct host *host;
    atomic_bool is_due;

    /* Held while a message is offered, so that two threads cannot issue out of order. It comes
     * before the channels' lock and the post's. */
    pthread_mutex_t lock;
    struct place cursor;
    uint64_t unread;    /* up to this position there may be messages that only a read finds */
    uint64_t dropped;   /* of the newest copy from memory that was for another node's shard */
    shard_set gained;   /* and not looked at by the step */
    shard_set adopting; /* by the step, just now */
    shard_set unclean;
    _Atomic shard_set adopted;

    /* The step's own. */
    uint64_t inherited[SHARD_COUNT]; /* messages up to this position may have been tried */
    shard_set suspected;
    bool has_damage_ahead; /* of the log's end, so that every read meets it */
    int64_t retry_at;
    struct agenda_page page;
};

static struct place end_of(uint64_t position)
{
    return (struct place){position, UINT32_MAX};
}

/* Under the lock. False if it was there already. */
static bool advance(struct intake *intake, struct place place)
{
    if (!rl_place_is_after(place, intake->cursor))
        return false;
    intake->cursor = place;
    return true;
}

/* Under the lock. */
static void note_unread(struct intake *intake, uint64_t position)
{
    if (position > intake->unread)
        intake->unread = position;
}

shard_set rl_intake_shards(const struct intake *intake)
{
    return atomic_load(&intake->adopted);
}

struct place rl_intake_cursor(struct intake *intake)
{
    pthread_mutex_lock(&intake->lock);
    struct place cursor = intake->cursor;
    pthread_mutex_unlock(&intake->lock);
    return cursor;
}

void rl_intake_expect(struct intake *intake)
{
    atomic_store(&intake->is_due, true);
}

void rl_intake_judge(const struct intake *intake, struct delivery *delivery)
{
    unsigned shard = rl_shard_of_owner(delivery->key.owner);
    bool is_inherited = delivery->place.position <= intake->inherited[shard];
    delivery->is_new &= !is_inherited;
    delivery->may_have_run = is_inherited && (intake->suspected & rl_shard_bit(shard));
}

/* ---- From memory ---- */

void rl_intake_offer(struct intake *intake, struct delivery *delivery, bool is_stored)
{
    struct durables *durables = intake->post->durables;
    bool must_read = false;
    pthread_mutex_lock(&intake->lock);
    note_unread(intake, rl_writer_foreign_position(durables->writer));
    if (!(rl_intake_shards(intake) & rl_delivery_shard(delivery))) {
        if (is_stored)
            intake->dropped = delivery->place.position;
        rl_delivery_free(delivery);
    } else if (!is_stored || rl_place_is_after(end_of(intake->unread), intake->cursor)) {
        note_unread(intake, is_stored ? delivery->place.position : 0);
        must_read = true;
        rl_delivery_free(delivery);
    } else if (advance(intake, delivery->place)) {
        delivery->is_new = true;
        rl_channels_offer(durables->channels, delivery, true);
    } else {
        rl_delivery_free(delivery);
    }
    pthread_mutex_unlock(&intake->lock);
    if (must_read && !atomic_exchange(&intake->is_due, true))
        rl_post_wake(intake->post);
}

/* ---- From the agenda ---- */

static void offer_entry(struct intake *intake, const struct agenda_entry *entry, uint64_t mark)
{
    struct channels *channels = intake->post->durables->channels;
    struct delivery *delivery = NULL;
    if (rl_delivery_create(intake->post, entry->value, &delivery, NULL) == RELIVE_OK) {
        delivery->key = entry->key;
        delivery->place = (struct place){entry->key.major, (uint32_t)entry->key.minor};
        delivery->mark = mark;
        delivery->is_new = true;
        rl_intake_judge(intake, delivery);
    }
    pthread_mutex_lock(&intake->lock);
    bool is_next = advance(intake, entry->place);
    if (is_next && delivery)
        rl_channels_offer(channels, delivery, true);
    else if (is_next)
        rl_channels_miss(channels, entry->key.owner);
    else if (delivery)
        rl_delivery_free(delivery);
    pthread_mutex_unlock(&intake->lock);
}

static relive_status read_page(struct intake *intake)
{
    const struct durables *durables = intake->post->durables;
    struct cluster *cluster = intake->post->cluster;
    pthread_mutex_lock(&intake->lock);
    note_unread(intake, rl_writer_foreign_position(durables->writer));
    uint64_t unread = intake->unread;
    struct place after = intake->cursor;
    pthread_mutex_unlock(&intake->lock);

    shard_set shards = rl_intake_shards(intake);
    uint64_t mark = rl_cluster_mark(cluster);
    bool more = false;
    rl_arena_reset(&intake->page.arena);
    intake->page.count = 0;
    relive_status status = cluster->table->read_new(cluster, LIST_MESSAGES, shards, &after,
                                                    PAGE_ENTRIES, &intake->page, &more, NULL);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return status;
    for (size_t i = 0; i < intake->page.count; i++)
        offer_entry(intake, &intake->page.entries[i], mark);
    bool is_damage_ahead = status == RELIVE_DAMAGED && after.index == UINT32_MAX;
    if (is_damage_ahead && intake->has_damage_ahead)
        status = RELIVE_OK;
    intake->has_damage_ahead = is_damage_ahead;
    /* Nobody knows whose message that was, and its receiver must get none that comes after it. */
    if (status == RELIVE_DAMAGED)
        rl_channels_read_again(durables->channels, shards);

    pthread_mutex_lock(&intake->lock);
    bool has_moved = advance(intake, after);
    if (!more && status == RELIVE_OK)
        advance(intake, end_of(unread));
    pthread_mutex_unlock(&intake->lock);
    if (more || status == RELIVE_DAMAGED)
        rl_intake_expect(intake);
    return has_moved ? RELIVE_OK : status;
}

/* ---- Shards ---- */

void rl_intake_gain(struct intake *intake, shard_set shards, shard_set unclean)
{
    pthread_mutex_lock(&intake->lock);
    intake->gained |= shards;
    intake->unclean = (intake->unclean & ~shards) | (unclean & shards);
    pthread_mutex_unlock(&intake->lock);
    rl_intake_expect(intake);
}

void rl_intake_lose(struct intake *intake, shard_set shards)
{
    pthread_mutex_lock(&intake->lock);
    intake->gained &= ~shards;
    intake->adopting &= ~shards;
    atomic_fetch_and(&intake->adopted, ~shards);
    pthread_mutex_unlock(&intake->lock);
}

/* Under the lock. */
static void adopt(struct intake *intake, shard_set shards, uint64_t position)
{
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (shards & rl_shard_bit(shard))
            intake->inherited[shard] = position;
    intake->suspected = (intake->suspected & ~shards) | (intake->unclean & shards);
    if (!rl_intake_shards(intake))
        advance(intake, end_of(position));
    note_unread(intake, position);
    note_unread(intake, intake->dropped);
    rl_channels_read_again(intake->post->durables->channels, shards);
    atomic_fetch_or(&intake->adopted, shards);
}

static relive_status adopt_gains(struct intake *intake)
{
    pthread_mutex_lock(&intake->lock);
    bool has_gained = intake->gained != 0;
    intake->adopting = intake->gained;
    intake->gained = 0;
    pthread_mutex_unlock(&intake->lock);
    if (!has_gained)
        return RELIVE_OK;

    uint64_t position = 0;
    relive_status status = rl_post_read_position(intake->post, &position, NULL);
    pthread_mutex_lock(&intake->lock);
    if (status == RELIVE_OK)
        adopt(intake, intake->adopting, position);
    else
        intake->gained |= intake->adopting;
    intake->adopting = 0;
    pthread_mutex_unlock(&intake->lock);
    return status;
}

int64_t rl_intake_step(struct intake *intake)
{
    if (intake->retry_at > rl_monotonic_ns(intake->host))
        return intake->retry_at;
    if (!atomic_exchange(&intake->is_due, false))
        return DEADLINE_NEVER;
    uint64_t failures;
    relive_status status = rl_writer_check_ready(intake->post->durables->writer, &failures, NULL);
    if (status == RELIVE_OK)
        status = adopt_gains(intake);
    if (status == RELIVE_OK && rl_intake_shards(intake))
        status = read_page(intake);
    if (status == RELIVE_OK)
        return atomic_load(&intake->is_due) ? DEADLINE_NOW : DEADLINE_NEVER;
    rl_intake_expect(intake);
    intake->retry_at = rl_deadline_in(intake->host, RETRY_MS);
    return intake->retry_at;
}

relive_status rl_intake_open(struct post *post, struct intake **opened, relive_error *error)
{
    const struct host *host = &post->durables->system->host;
    struct intake *intake = rl_allocate_zeroed(host->allocator, 1, sizeof *intake);
    if (!intake)
        return rl_no_memory(error);
    intake->post = post;
    intake->host = host;
    intake->page = rl_agenda_page(host->allocator);
    pthread_mutex_init(&intake->lock, NULL);
    *opened = intake;
    return RELIVE_OK;
}

void rl_intake_close(struct intake *intake)
{
    if (!intake)
        return;
    rl_agenda_page_free(&intake->page);
    pthread_mutex_destroy(&intake->lock);
    rl_release(intake->host->allocator, intake);
}
