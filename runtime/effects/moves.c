/* Effects on a node of a shared store, as shards come and go. */
#include "runtime/effects/effects.h"

enum {
    /* How long a hand-over waits for the host to end the attempts that it holds. */
    GRACE_MS = 2000
};

static void change_and_unlock(struct effects *effects, shard_set shards)
{
    effects->shards = shards;
    effects->have_shards_changed = true;
    if (effects->task)
        rl_task_wake(effects->task);
    pthread_mutex_unlock(&effects->lock);
}

void rl_effects_gain(struct durables *durables, shard_set shards, shard_set unclean)
{
    (void)unclean;
    struct effects *effects = durables->effects;
    pthread_mutex_lock(&effects->lock);
    change_and_unlock(effects, effects->shards | shards);
}

void rl_effects_lose(struct durables *durables, shard_set shards)
{
    struct effects *effects = durables->effects;
    pthread_mutex_lock(&effects->lock);
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        if (shards & effects->shards & rl_shard_bit(shard))
            effects->given_up_at[shard] = rl_deadline_in(effects->host, GRACE_MS);
    change_and_unlock(effects, effects->shards & ~shards);
}

static bool is_closed(const struct attempt *attempt)
{
    return !(attempt->effects->shards & rl_shard_bit(rl_attempt_shard(attempt)));
}

bool rl_attempt_has_moved(const struct attempt *attempt)
{
    const struct effects *effects = attempt->effects;
    if (!effects->cluster)
        return false;
    if (rl_attempt_is_stale(attempt))
        return true;
    return is_closed(attempt) &&
           (attempt->stage == ATTEMPT_READY ||
            effects->given_up_at[rl_attempt_shard(attempt)] <= rl_monotonic_ns(effects->host));
}

/* It does not rest on the step, which a slow `perform` may keep. */
bool rl_effects_are_quiet(struct durables *durables, shard_set shards)
{
    struct effects *effects = durables->effects;
    bool is_quiet = true;
    pthread_mutex_lock(&effects->lock);
    for (size_t i = 0; is_quiet && i < effects->attempts.capacity; i++) {
        const struct attempt *attempt = effects->attempts.slots[i].item;
        is_quiet = !attempt || !(shards & rl_shard_bit(rl_attempt_shard(attempt))) ||
                   rl_attempt_has_moved(attempt);
    }
    pthread_mutex_unlock(&effects->lock);
    return is_quiet;
}

void rl_effects_hear(struct durables *durables, const struct cluster_news *news)
{
    struct effects *effects = durables->effects;
    pthread_mutex_lock(&effects->lock);
    if (news->puts[LIST_EFFECTS] & effects->shards) {
        effects->has_news = true;
        if (effects->task)
            rl_task_wake(effects->task);
    }
    pthread_mutex_unlock(&effects->lock);
}

/* Under the lock. Their stage keeps the host from claiming them. */
static struct attempt_queue take_moved(struct effects *effects)
{
    struct attempt_queue moved = {0}, ready = effects->ready;
    effects->ready.first = NULL;
    for (struct attempt *attempt; (attempt = rl_attempt_pop(&ready));)
        rl_attempt_push(rl_attempt_has_moved(attempt) ? &moved : &effects->ready, attempt);
    effects->drop_at = DEADLINE_NEVER;
    for (size_t i = 0; i < effects->attempts.capacity; i++) {
        struct attempt *attempt = effects->attempts.slots[i].item;
        if (!attempt || attempt->stage != ATTEMPT_HELD)
            continue;
        int64_t given_up_at = effects->given_up_at[rl_attempt_shard(attempt)];
        if (rl_attempt_has_moved(attempt)) {
            attempt->stage = ATTEMPT_ENDING;
            rl_attempt_push(&moved, attempt);
        } else if (is_closed(attempt) && given_up_at < effects->drop_at) {
            effects->drop_at = given_up_at;
        }
    }
    return moved;
}

void rl_effects_follow_moves(struct effects *effects)
{
    struct attempt_queue moved = {0};
    pthread_mutex_lock(&effects->lock);
    bool has_changed = effects->have_shards_changed;
    effects->have_shards_changed = false;
    effects->scanned = effects->shards;
    if (has_changed || effects->drop_at <= rl_monotonic_ns(effects->host) ||
        (effects->ready.first && rl_attempt_has_moved(effects->ready.first)))
        moved = take_moved(effects);
    pthread_mutex_unlock(&effects->lock);
    /* The shard of one that is dropped may be back already. */
    if (has_changed || moved.first)
        rl_intake_rewind(effects);
    for (struct attempt *attempt; (attempt = rl_attempt_pop(&moved));)
        rl_attempt_remove(attempt);
}
