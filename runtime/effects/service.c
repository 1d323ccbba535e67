/* The life of the effects' service, its step, and handing attempts to the host. */
#include "runtime/effects/service.h"

#include "base/error.h"
#include "runtime/effects/effects.h"
#include "runtime/mail/post.h"

enum {
    DEFAULT_MAX_EFFECTS = 64,
    FIRST_BACKOFF_MS = 10,
    LAST_BACKOFF_MS = 5000,
};

static void wake_and_unlock(struct effects *effects)
{
    if (effects->task)
        rl_task_wake(effects->task);
    pthread_mutex_unlock(&effects->lock);
}

/* Under the lock. A failure that went past a guardian stops the actors without a halt, and the host
 * could not end an attempt after that. */
static bool is_serving(const struct effects *effects)
{
    return !effects->is_halted && atomic_load(&effects->durables->system->state) != SYSTEM_STOPPING;
}

void rl_effects_announce(struct effects *effects)
{
    pthread_mutex_lock(&effects->lock);
    effects->has_news = true;
    bool warns = !effects->task && !effects->is_halted && !effects->has_warned;
    effects->has_warned |= warns;
    wake_and_unlock(effects);
    if (warns)
        rl_log(effects->host, RELIVE_LOG_WARNING, RELIVE_OK, NULL,
               "an effect was requested, and waits in the store: set `perform` in relive_options, "
               "or call relive_inbox_carry_effects");
}

struct attempt *rl_attempt_find(const struct effects *effects, struct digest key)
{
    struct table_search search = rl_table_search(&effects->attempts, key.low);
    for (struct attempt *attempt; (attempt = rl_table_match(&effects->attempts, &search));)
        if (attempt->request.key.owner.high == key.high)
            return attempt;
    return NULL;
}

/* Under the lock. One that has moved is for the next step to drop. */
static bool can_offer(struct effects *effects)
{
    if (!is_serving(effects) || !effects->ready.first)
        return false;
    bool has_moved = rl_attempt_has_moved(effects->ready.first);
    if (has_moved && effects->task)
        rl_task_wake(effects->task);
    return !has_moved;
}

static void settle(struct submission *first, const char *cause)
{
    (void)cause;
    for (struct submission *next; first; first = next) {
        next = first->next;
        struct attempt *attempt = CONTAINER_OF(first, struct attempt, submission);
        struct effects *effects = attempt->effects;
        if (attempt->copies.first)
            rl_mail_release(effects->durables, &attempt->copies, first->status, first->position);
        attempt->copies.first = NULL;
        pthread_mutex_lock(&effects->lock);
        rl_attempt_push(&effects->settled, attempt);
        wake_and_unlock(effects);
    }
}

void rl_attempt_submit(struct attempt *attempt, struct draft *draft, uint64_t failures)
{
    draft->flags |= RECORD_SYSTEM;
    const struct turn_request request = {
        .draft = draft,
        .failures = failures,
        .shards = attempt->effects->cluster ? rl_shard_bit(rl_attempt_shard(attempt)) : 0,
        .mark = attempt->mark};
    attempt->submission.complete = settle;
    rl_writer_submit(attempt->effects->durables->writer, &request, &attempt->submission);
}

void rl_attempt_give_up(struct attempt *attempt)
{
    attempt->submission = (struct submission){.status = RELIVE_NOT_STORED};
    settle(&attempt->submission, NULL);
}

static void back_off(struct effects *effects)
{
    if (effects->resume_at > rl_monotonic_ns(effects->host))
        return;
    effects->backoff_ms = effects->backoff_ms ? effects->backoff_ms * 2 : FIRST_BACKOFF_MS;
    if (effects->backoff_ms > LAST_BACKOFF_MS)
        effects->backoff_ms = LAST_BACKOFF_MS;
    effects->resume_at = rl_deadline_in(effects->host, effects->backoff_ms);
}

static void advance(struct effects *effects, struct attempt *attempt)
{
    bool is_stored = attempt->submission.status == RELIVE_OK;
    if (is_stored)
        effects->backoff_ms = 0;
    else
        back_off(effects);

    if (attempt->stage == ATTEMPT_MARKING && is_stored) {
        pthread_mutex_lock(&effects->lock);
        attempt->stage = ATTEMPT_READY;
        rl_attempt_push(&effects->ready, attempt);
        pthread_mutex_unlock(&effects->lock);
    } else if (attempt->stage == ATTEMPT_MARKING) {
        rl_attempt_remove(attempt);
        rl_intake_rewind(effects);
    } else if (!is_stored) {
        rl_attempt_push(&effects->owed, attempt);
    } else {
        if (attempt->ending.kind == ENDING_RETRY)
            rl_intake_note(effects, LANE_PUT_OFF, attempt->ending.retry_at);
        rl_attempt_remove(attempt);
    }
}

/* Its address tells an effect from the answer to a send. */
static const char carrier_type[] = "relive.Effect";

/* An answer that holds all that its effect points to, since it may outlive the system. */
static struct envelope *answer_for(const struct attempt *attempt)
{
    struct envelope *envelope = rl_envelope_create_signal(attempt->effects->durables->system,
                                                          ENVELOPE_ANSWER, carrier_type, true);
    if (!envelope)
        return NULL;
    struct arena *arena = &envelope->asking->arena;
    struct agenda_entry request = attempt->request;
    struct progress progress = attempt->progress;
    struct shown_effect *shown = rl_arena_allocate(arena, sizeof *shown);
    request.value.data =
        (const uint8_t *)rl_arena_copy_text(arena, request.value.data, request.value.size);
    progress.cause = rl_arena_copy_text(arena, progress.cause, strlen(progress.cause));
    if (!shown || !request.value.data || !progress.cause ||
        rl_effect_show(shown, &request, &progress, arena, NULL) != RELIVE_OK) {
        rl_envelope_free(envelope);
        return NULL;
    }
    envelope->pointer = &shown->effect;
    return envelope;
}

const relive_effect *relive_answer_effect(const relive_answer *answer)
{
    if (!answer)
        return NULL;
    const struct envelope *envelope = ((const struct asking *)(const void *)answer)->envelope;
    return envelope->type == carrier_type ? envelope->pointer : NULL;
}

/* All under the lock, which keeps the inbox from closing. False if memory runs out. */
static bool fill_inbox(struct effects *effects)
{
    bool has_memory = true;
    pthread_mutex_lock(&effects->lock);
    while (has_memory && effects->inbox && can_offer(effects)) {
        struct envelope *answer = answer_for(effects->ready.first);
        has_memory = answer != NULL;
        if (has_memory) {
            rl_attempt_pop(&effects->ready)->stage = ATTEMPT_HELD;
            rl_inbox_feed(effects->inbox, answer);
        }
    }
    pthread_mutex_unlock(&effects->lock);
    return has_memory;
}

/* One a step, so that a slow callback holds up neither a halt nor the marks of later attempts.
 * False if none was ready. */
static bool perform_next(struct effects *effects)
{
    pthread_mutex_lock(&effects->lock);
    struct attempt *attempt = can_offer(effects) ? rl_attempt_pop(&effects->ready) : NULL;
    if (attempt)
        attempt->stage = ATTEMPT_HELD;
    pthread_mutex_unlock(&effects->lock);
    if (!attempt)
        return false;

    relive_system *system = effects->durables->system;
    struct arena arena = rl_arena(effects->host->allocator);
    struct shown_effect shown;
    if (rl_effect_show(&shown, &attempt->request, &attempt->progress, &arena, NULL) == RELIVE_OK)
        system->options.perform(system->options.host, system, &shown.effect);
    rl_arena_free(&arena);
    return true;
}

static relive_status repeat_endings(struct effects *effects, relive_error *error)
{
    for (struct attempt *attempt; (attempt = rl_attempt_pop(&effects->owed));) {
        relive_status status = rl_ending_repeat(attempt, error);
        if (status != RELIVE_OK) {
            rl_attempt_push(&effects->owed, attempt);
            return status;
        }
    }
    return RELIVE_OK;
}

static void use_store(struct effects *effects, bool has_taker)
{
    relive_error error;
    relive_status status = repeat_endings(effects, &error);
    if (status == RELIVE_OK && has_taker)
        status = rl_intake_run(effects, &error);
    if (status == RELIVE_OK)
        return;
    back_off(effects);
    /* The writer speaks for a store that is reopening or full. */
    if (status != RELIVE_NOT_STORED)
        rl_log(effects->host, RELIVE_LOG_WARNING, status, NULL, "effects wait for %u ms: %s",
               effects->backoff_ms, error.message);
}

static int64_t step(void *context)
{
    struct effects *effects = context;
    bool has_callback = effects->durables->system->options.perform != NULL;
    pthread_mutex_lock(&effects->lock);
    struct attempt_queue settled = effects->settled;
    bool has_news = effects->has_news;
    bool has_taker = is_serving(effects) && (has_callback || effects->inbox);
    effects->settled.first = NULL;
    effects->has_news = false;
    pthread_mutex_unlock(&effects->lock);

    if (has_news)
        rl_intake_note(effects, LANE_NEW, 0);
    for (struct attempt *attempt; (attempt = rl_attempt_pop(&settled));)
        advance(effects, attempt);
    if (effects->cluster)
        rl_effects_follow_moves(effects);
    if (effects->resume_at <= rl_monotonic_ns(effects->host)) {
        effects->resume_at = 0;
        use_store(effects, has_taker);
    }
    if (has_callback && perform_next(effects))
        return DEADLINE_NOW;
    if (!has_callback && !fill_inbox(effects))
        back_off(effects);
    int64_t next = has_taker ? rl_intake_deadline(effects) : DEADLINE_NEVER;
    if (effects->resume_at)
        next = effects->resume_at;
    return next < effects->drop_at ? next : effects->drop_at;
}

static relive_status start_task(struct effects *effects, relive_error *error)
{
    if (effects->task)
        return RELIVE_OK;
    return rl_task_start(effects->host, "relive-effects", step, effects, &effects->task, error);
}

static void forget_inbox(struct inbox_feeder *feeder)
{
    struct effects *effects = CONTAINER_OF(feeder, struct effects, feeder);
    pthread_mutex_lock(&effects->lock);
    effects->inbox = NULL;
    pthread_mutex_unlock(&effects->lock);
}

/* The host has not seen it, so the next inbox gets it under the same number. */
static void take_back(struct inbox_feeder *feeder, const relive_answer *answer)
{
    struct effects *effects = CONTAINER_OF(feeder, struct effects, feeder);
    const relive_effect *effect = relive_answer_effect(answer);
    struct digest key;
    if (!effect || !rl_effect_key_parse(&key, effect->key))
        return;
    pthread_mutex_lock(&effects->lock);
    struct attempt *attempt = rl_attempt_find(effects, key);
    if (attempt && attempt->stage == ATTEMPT_HELD) {
        attempt->stage = ATTEMPT_READY;
        rl_attempt_push(&effects->ready, attempt);
    }
    wake_and_unlock(effects);
}

relive_status relive_inbox_carry_effects(relive_inbox *inbox, relive_error *error)
{
    relive_system *system;
    relive_status status = rl_inbox_check_open(inbox, &system, error);
    if (status != RELIVE_OK)
        return status;
    if (!rl_durables(system))
        return rl_fail(error, RELIVE_MISUSE, "a system without a store has no effects");
    if (system->options.perform)
        return rl_fail(error, RELIVE_MISUSE, "effects go to the `perform` of relive_options");

    struct effects *effects = rl_durables(system)->effects;
    pthread_mutex_lock(&effects->lock);
    if (effects->is_halted)
        status = rl_fail(error, RELIVE_CLOSED, "the system is shutting down");
    else if (effects->inbox && effects->inbox != inbox)
        status = rl_fail(error, RELIVE_MISUSE, "another inbox carries effects: close it first");
    else
        status = start_task(effects, error);
    if (status == RELIVE_OK) {
        effects->inbox = inbox;
        rl_inbox_set_feeder(inbox, &effects->feeder);
    }
    wake_and_unlock(effects);
    return status;
}

static relive_status check_effects(struct durables *durables, relive_error *error)
{
    if (durables->system->options.max_effects <= RELIVE_MAX_EFFECTS)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_INVALID, "relive_options: `max_effects` is more than %d",
                   RELIVE_MAX_EFFECTS);
}

static relive_status open_effects(struct durables *durables, relive_error *error)
{
    const struct host *host = &durables->system->host;
    const relive_options *options = &durables->system->options;
    const struct cluster *cluster = rl_journal_cluster(durables->journal);
    bool is_shared = rl_cluster_is_shared(cluster);
    int64_t skew;
    relive_status status = rl_effect_read_skew(durables->journal, &skew, error);
    if (status != RELIVE_OK)
        return status;
    struct effects *effects = rl_allocate(host->allocator, sizeof *effects);
    if (!effects)
        return rl_no_memory(error);
    *effects = (struct effects){
        .durables = durables,
        .host = host,
        .cluster = is_shared ? cluster : NULL,
        .max_attempts = options->max_effects ? options->max_effects : DEFAULT_MAX_EFFECTS,
        .skew = skew,
        .wall_at_zero = rl_wall_us(host) - skew - rl_monotonic_ns(host) / 1000,
        .feeder = {.forget = forget_inbox, .take_back = take_back},
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .shards = is_shared ? 0 : ALL_SHARDS,
        .attempts = rl_table(host->allocator),
        .scanned = ALL_SHARDS,
        .drop_at = DEADLINE_NEVER};
    rl_intake_rewind(effects);
    durables->effects = effects;
    return options->perform ? start_task(effects, error) : RELIVE_OK;
}

static void begin_effects(struct durables *durables)
{
    pthread_mutex_lock(&durables->effects->lock);
    wake_and_unlock(durables->effects);
}

static void halt_effects(struct durables *durables)
{
    struct effects *effects = durables->effects;
    if (!effects)
        return;
    pthread_mutex_lock(&effects->lock);
    effects->is_halted = true;
    pthread_mutex_unlock(&effects->lock);
    rl_task_halt(&effects->task, &effects->lock);
}

static void close_effects(struct durables *durables)
{
    struct effects *effects = durables->effects;
    if (!effects)
        return;
    for (size_t i = 0; i < effects->attempts.capacity; i++) {
        const struct attempt *attempt = effects->attempts.slots[i].item;
        if (attempt)
            rl_release(effects->host->allocator, attempt->ending.memory);
    }
    rl_table_free_items(&effects->attempts);
    pthread_mutex_destroy(&effects->lock);
    rl_release(effects->host->allocator, effects);
    durables->effects = NULL;
}

const struct service rl_effects_service = {.check = check_effects,
                                           .open = open_effects,
                                           .begin = begin_effects,
                                           .halt = halt_effects,
                                           .close = close_effects,
                                           .gain = rl_effects_gain,
                                           .lose = rl_effects_lose,
                                           .is_quiet = rl_effects_are_quiet,
                                           .hear = rl_effects_hear};
