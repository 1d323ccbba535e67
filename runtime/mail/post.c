/* Issuing deliveries in order, and running suspects alone. */
#include "runtime/mail/post_state.h"

#include "base/error.h"
#include "journal/handle.h"
#include "runtime/core/mailbox.h"
#include "runtime/core/send.h"
#include "runtime/durable/service.h"
#include "runtime/mail/channels.h"
#include "runtime/mail/intake.h"

enum {
    DEFAULT_MAX_ATTEMPTS = 5,
    /* More than are under way as a rule. A killer that is not among the first so many leftovers
     * moves up at each start, until it is. */
    MAX_SUSPECTS = 10000,
    FIRST_PATIENCE_MS = 250,
    LONGEST_PATIENCE_MS = 32000,
    ISSUED_IN_A_STEP = 256,
};

static const struct host *host_of(const struct post *post)
{
    return &post->durables->system->host;
}

relive_status rl_delivery_create(struct post *post, struct slice stored_letter,
                                 struct delivery **created, relive_error *error)
{
    struct delivery *delivery =
        rl_allocate(host_of(post)->allocator, sizeof *delivery + stored_letter.size);
    if (!delivery)
        return rl_no_memory(error);
    *delivery = (struct delivery){.post = post, .outcome = DELIVERY_DROPPED};
    rl_put_slice(delivery->bytes, stored_letter);
    delivery->stored = rl_slice(delivery->bytes, stored_letter.size);
    relive_status status = RELIVE_OK;
    if (!rl_letter_parse(&delivery->letter, delivery->stored))
        status = rl_fail(error, RELIVE_DAMAGED, "a stored letter is malformed");
    else if (!(delivery->envelope = rl_envelope_create(post->durables->system,
                                                       &delivery->letter.payload, NULL, false)))
        status = rl_no_memory(error);
    if (status != RELIVE_OK) {
        rl_delivery_free(delivery);
        return status;
    }
    delivery->envelope->kind = ENVELOPE_DELIVERY;
    delivery->envelope->pointer = delivery;
    *created = delivery;
    return RELIVE_OK;
}

void rl_delivery_free(struct delivery *delivery)
{
    const struct allocator *allocator = host_of(delivery->post)->allocator;
    rl_envelope_free(delivery->envelope);
    rl_release(allocator, delivery->why);
    rl_release(allocator, delivery->refusal);
    rl_release(allocator, delivery);
}

static void wake_locked(const struct post *post)
{
    if (post->task)
        rl_task_wake(post->task);
}

void rl_post_wake(struct post *post)
{
    pthread_mutex_lock(&post->lock);
    wake_locked(post);
    pthread_mutex_unlock(&post->lock);
}

relive_status rl_post_read_position(const struct post *post, uint64_t *position,
                                    relive_error *error)
{
    struct backend *backend = post->durables->journal->backend;
    struct extent extent;
    relive_status status = backend->table->read_extent(backend, &extent, error);
    if (status == RELIVE_OK)
        *position = extent.last;
    return status;
}

bool rl_post_enter(struct post *post, unsigned shard)
{
    pthread_mutex_lock(&post->lock);
    bool is_open = !post->cluster || (atomic_load(&post->open) & rl_shard_bit(shard));
    post->under_way[shard] += is_open;
    pthread_mutex_unlock(&post->lock);
    return is_open;
}

void rl_post_leave(struct post *post, unsigned shard)
{
    pthread_mutex_lock(&post->lock);
    post->under_way[shard]--;
    pthread_mutex_unlock(&post->lock);
}

static bool is_ours(const struct delivery *delivery)
{
    const struct post *post = delivery->post;
    return !post->cluster ||
           ((atomic_load(&post->open) & rl_delivery_shard(delivery)) &&
            rl_cluster_has_held_since(post->cluster, rl_shard_of_owner(delivery->key.owner),
                                      delivery->mark));
}

bool rl_delivery_is_wanted(const struct delivery *delivery)
{
    return is_ours(delivery) &&
           (!delivery->source->is_wanted || delivery->source->is_wanted(delivery));
}

/* ---- The end of a delivery ---- */

void rl_delivery_falter(struct delivery *delivery)
{
    if (!delivery->has_faltered && delivery->source->falter)
        delivery->source->falter(delivery);
    delivery->has_faltered = true;
}

static struct attempts record_of(const struct delivery *delivery)
{
    return (struct attempts){delivery->key, delivery->place, delivery->attempts, delivery->why,
                             delivery->mark};
}

static void finish(struct delivery *delivery, bool was_sent, enum delivery_outcome outcome,
                   const char *why)
{
    struct post *post = delivery->post;
    if (outcome != DELIVERY_CONSUMED)
        rl_delivery_falter(delivery);
    bool is_marked = delivery->is_marked && rl_delivery_claim(delivery);
    if (outcome == DELIVERY_FAILED || (is_marked && outcome != DELIVERY_CONSUMED)) {
        struct attempts attempts = record_of(delivery);
        attempts.count += outcome == DELIVERY_FAILED;
        rl_attempts_note(post, &attempts, false);
    }

    pthread_mutex_lock(&post->lock);
    post->running -= was_sent;
    post->under_way[rl_shard_of_owner(delivery->key.owner)]--;
    if (post->alone && (post->alone == delivery || !post->running))
        wake_locked(post);
    if (post->alone == delivery)
        post->alone = NULL;
    pthread_mutex_unlock(&post->lock);
    delivery->source->done(delivery, outcome, why);
    rl_delivery_free(delivery);
}

void rl_delivery_settle(struct delivery *delivery, enum delivery_outcome outcome, const char *why)
{
    finish(delivery, true, outcome, why);
}

bool rl_delivery_claim(struct delivery *delivery)
{
    if (!delivery->is_marked)
        return true;
    pthread_mutex_lock(&delivery->post->lock);
    bool is_revoked = delivery->stage == STAGE_REVOKED;
    if (!is_revoked)
        delivery->stage = STAGE_TAKEN;
    pthread_mutex_unlock(&delivery->post->lock);
    return !is_revoked;
}

/* ---- Sending ---- */

/* It is counted as running already. */
static void send(struct delivery *delivery)
{
    struct courier courier = rl_courier(delivery->post->durables->system);
    struct envelope *envelope = delivery->envelope;
    envelope->release = rl_release_delivery;
    relive_error error;
    relive_status status =
        rl_send_uncounted(&courier, relive_to_name(delivery->letter.to), envelope, &error);
    if (status != RELIVE_OK)
        finish(delivery, true, DELIVERY_DROPPED, error.message);
}

static void count_running_locked(struct post *post)
{
    post->running++;
    post->may_be_running = true;
}

void rl_post_issue(struct delivery *delivery)
{
    struct post *post = delivery->post;
    pthread_mutex_lock(&post->lock);
    post->under_way[rl_shard_of_owner(delivery->key.owner)]++;
    bool is_stale = !post->task || !is_ours(delivery);
    bool goes_now = delivery->is_new && !post->waiting.first && !post->is_issuing && !post->alone;
    if (!is_stale && goes_now) {
        count_running_locked(post);
    } else if (!is_stale) {
        if (!post->waiting.first)
            wake_locked(post);
        rl_queue_push(&post->waiting, delivery->envelope);
    }
    pthread_mutex_unlock(&post->lock);
    if (is_stale)
        finish(delivery, false, DELIVERY_STALE, NULL);
    else if (goes_now)
        send(delivery);
}

/* ---- Suspects ---- */

/* For an actor that has been too long in getting to a suspect. */
struct patience {
    uint32_t milliseconds;
};

static struct patience *find_patience(const struct post *post, const struct delivery *delivery)
{
    struct table_search search = rl_table_search(&post->patiences, delivery->key.owner.low);
    return rl_table_match(&post->patiences, &search);
}

static uint32_t patience_ms(const struct post *post, const struct delivery *delivery)
{
    const struct patience *patience = find_patience(post, delivery);
    return patience ? patience->milliseconds : FIRST_PATIENCE_MS;
}

/* Or an actor whose mailbox is always long would never get it. Only for that actor, since all mail
 * waits meanwhile; and one that is stuck is not tried again before it has moved. */
static void raise_patience(struct post *post, const struct delivery *delivery)
{
    const struct allocator *allocator = host_of(post)->allocator;
    uint32_t before = patience_ms(post, delivery);
    struct patience *patience = find_patience(post, delivery);
    if (!patience) {
        patience = rl_allocate(allocator, sizeof *patience);
        if (!patience || !rl_table_insert(&post->patiences, delivery->key.owner.low, patience)) {
            rl_release(allocator, patience);
            return;
        }
    }
    patience->milliseconds = before < LONGEST_PATIENCE_MS ? 2 * before : before;
}

/* So that a letter which cannot be delivered costs no writes each time that it is tried. */
static relive_status check_receiver(const struct delivery *delivery, relive_error *error)
{
    struct courier courier = rl_courier(delivery->post->durables->system);
    relive_ref actor;
    relive_status status =
        rl_address_pin(&courier, relive_to_name(delivery->letter.to), &actor, error);
    if (status != RELIVE_OK)
        return status;
    status = rl_mailbox_check_open(&courier, actor, error);
    rl_address_unpin(&courier, actor);
    return status;
}

static void mark(struct delivery *delivery)
{
    relive_error error;
    if (!rl_delivery_is_wanted(delivery)) {
        finish(delivery, false, DELIVERY_STALE, NULL);
    } else if (check_receiver(delivery, &error) != RELIVE_OK) {
        finish(delivery, false, DELIVERY_DROPPED, error.message);
    } else {
        struct post *post = delivery->post;
        post->suspects_left -= post->suspects_left > 0;
        delivery->is_marked = true;
        rl_attempts_note(post,
                         &(struct attempts){delivery->key, delivery->place, delivery->attempts + 1,
                                            NULL, delivery->mark},
                         true);
    }
}

/* Gets the post locked, and unlocks it. Whoever finishes a delivery finds it revoked, or not. */
static void revoke_and_unlock(struct post *post, struct delivery *delivery)
{
    relive_error why;
    struct attempts attempts = record_of(delivery);
    if (attempts.why) {
        rl_error_set(&why, RELIVE_FAILED, "%s", attempts.why);
        attempts.why = why.message;
    }
    delivery->stage = STAGE_REVOKED;
    raise_patience(post, delivery);
    /* Or each suspect behind it for the same actor would hold all mail up in its turn. */
    if (delivery->source->falter)
        delivery->source->falter(delivery);
    post->alone = NULL;
    pthread_mutex_unlock(&post->lock);
    rl_attempts_note(post, &attempts, false);
}

/* Gets the post locked, and unlocks it. Returns when to come again. */
static int64_t attend_and_unlock(struct post *post, struct delivery *delivery)
{
    bool is_patient = rl_monotonic_ns(host_of(post)) < post->patience_ends;
    int64_t deadline = post->patience_ends;
    if (delivery->stage == STAGE_WAITING &&
        !(post->running && post->may_be_running && is_patient)) {
        delivery->stage = STAGE_MARKING;
        post->may_be_running = false;
        pthread_mutex_unlock(&post->lock);
        mark(delivery);
        return DEADLINE_NOW;
    }
    if (delivery->stage == STAGE_MARKING && !post->notes) {
        bool is_stored = post->mark_status == RELIVE_OK;
        delivery->stage = STAGE_SENT;
        post->running += is_stored;
        pthread_mutex_unlock(&post->lock);
        post->patience_ends = rl_deadline_in(host_of(post), patience_ms(post, delivery));
        if (is_stored)
            send(delivery);
        else
            finish(delivery, false, DELIVERY_DROPPED, "the store could not commit its attempt");
        return DEADLINE_NOW;
    }
    if (delivery->stage == STAGE_SENT && !is_patient) {
        revoke_and_unlock(post, delivery);
        return DEADLINE_NOW;
    }
    if (delivery->stage == STAGE_MARKING || delivery->stage == STAGE_TAKEN)
        deadline = DEADLINE_NEVER;
    pthread_mutex_unlock(&post->lock);
    return deadline;
}

/* ---- The step ---- */

static bool is_suspect(const struct post *post, const struct delivery *delivery)
{
    bool has_killed = delivery->attempts && !delivery->why;
    return !delivery->is_poison && (has_killed || (delivery->may_have_run && post->suspects_left));
}

static void issue(struct post *post, struct delivery *delivery, bool has_attempts)
{
    relive_error error;
    if (!rl_delivery_is_wanted(delivery)) {
        finish(delivery, false, DELIVERY_STALE, NULL);
        return;
    }
    if (has_attempts && !delivery->is_new &&
        rl_attempts_look_up(post, delivery, &error) != RELIVE_OK) {
        finish(delivery, false, DELIVERY_DROPPED, error.message);
        return;
    }
    delivery->is_poison = delivery->attempts >= post->max_attempts;
    bool goes_alone = is_suspect(post, delivery);
    if (goes_alone)
        post->patience_ends = rl_deadline_in(host_of(post), FIRST_PATIENCE_MS);
    pthread_mutex_lock(&post->lock);
    if (goes_alone)
        post->alone = delivery;
    else
        count_running_locked(post);
    pthread_mutex_unlock(&post->lock);
    if (!goes_alone)
        send(delivery);
}

/* Gets the post locked, and unlocks it. */
static int64_t survey_and_unlock(struct post *post)
{
    shard_set shards = post->unsurveyed;
    if (post->has_new_suspects)
        post->suspects_left = MAX_SUSPECTS;
    post->unsurveyed = 0;
    post->has_new_suspects = false;
    pthread_mutex_unlock(&post->lock);
    rl_attempts_survey(post, shards);
    return DEADLINE_NOW;
}

static int64_t issue_next(struct post *post)
{
    pthread_mutex_lock(&post->lock);
    post->is_issuing = false;
    if (post->unsurveyed)
        return survey_and_unlock(post);
    if (post->alone)
        return attend_and_unlock(post, post->alone);
    struct envelope *envelope = post->notes ? NULL : rl_queue_pop(&post->waiting);
    post->is_issuing = envelope != NULL;
    bool has_attempts = post->has_attempts;
    pthread_mutex_unlock(&post->lock);
    if (!envelope)
        return DEADLINE_NEVER;
    issue(post, envelope->pointer, has_attempts);
    return DEADLINE_NOW;
}

static int64_t step_as_node(struct post *post)
{
    int64_t orders_due = rl_orders_step(post), intake_due = rl_intake_step(post->intake);
    return orders_due < intake_due ? orders_due : intake_due;
}

static int64_t step(void *context)
{
    struct post *post = context;
    int64_t node_due = post->cluster ? step_as_node(post) : DEADLINE_NEVER;
    int64_t channels_due = rl_channels_step(post->durables->channels), due = DEADLINE_NOW;
    for (unsigned i = 0; i < ISSUED_IN_A_STEP && due == DEADLINE_NOW; i++)
        due = issue_next(post);
    due = due < node_due ? due : node_due;
    return due < channels_due ? due : channels_due;
}

/* ---- The service ---- */

static relive_status open_post(struct durables *durables, relive_error *error)
{
    const relive_system *system = durables->system;
    struct post *post = rl_allocate(system->host.allocator, sizeof *post);
    if (!post)
        return rl_no_memory(error);
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    struct cluster *cluster = rl_journal_cluster(durables->journal);
    bool is_shared = rl_cluster_is_shared(cluster);
    bool was_clean =
        is_shared ||
        (relive_journal_describe(durables->journal, &info, NULL) == RELIVE_OK && !info.unclean);
    uint32_t max_attempts = system->options.max_attempts;
    *post = (struct post){.durables = durables,
                          .cluster = is_shared ? cluster : NULL,
                          .unsurveyed = is_shared ? 0 : ALL_SHARDS,
                          .max_attempts = max_attempts ? max_attempts : DEFAULT_MAX_ATTEMPTS,
                          .suspects_left = was_clean ? 0 : MAX_SUSPECTS,
                          .patiences = rl_table(system->host.allocator),
                          .page = rl_agenda_page(system->host.allocator)};
    pthread_mutex_init(&post->lock, NULL);
    durables->post = post;
    durables->delivery_hooks = rl_delivery_hooks();
    relive_status status = is_shared ? rl_intake_open(post, &post->intake, error) : RELIVE_OK;
    if (status == RELIVE_OK)
        status = rl_channels_open(durables, error);
    if (status == RELIVE_OK)
        status = rl_task_start(&system->host, "relive-post", step, post, &post->task, error);
    return status;
}

static void begin_post(struct durables *durables)
{
    rl_post_wake(durables->post);
}

static void halt_post(struct durables *durables)
{
    struct post *post = durables->post;
    if (!post)
        return;
    if (!rl_task_halt(&post->task, &post->lock))
        return;

    struct envelope_queue unsent = {0};
    pthread_mutex_lock(&post->lock);
    if (post->alone && post->alone->stage < STAGE_SENT)
        rl_queue_push(&unsent, post->alone->envelope);
    rl_queue_append(&unsent, &post->waiting);
    pthread_mutex_unlock(&post->lock);
    for (struct envelope *envelope; (envelope = rl_queue_pop(&unsent));)
        finish(envelope->pointer, false, DELIVERY_STALE, NULL);
}

static void close_post(struct durables *durables)
{
    struct post *post = durables->post;
    if (!post)
        return;
    /* The completions of the last turns may have submitted notes. */
    rl_durables_flush(durables);
    rl_channels_close(durables);
    rl_intake_close(post->intake);
    rl_orders_close(&post->orders);
    rl_agenda_page_free(&post->page);
    rl_table_free_items(&post->patiences);
    pthread_mutex_destroy(&post->lock);
    rl_release(durables->system->host.allocator, post);
    durables->post = NULL;
}

static void gain(struct durables *durables, shard_set shards, shard_set unclean)
{
    struct post *post = durables->post;
    pthread_mutex_lock(&post->lock);
    atomic_fetch_or(&post->open, shards);
    post->unsurveyed |= shards;
    post->has_new_suspects |= (shards & unclean) != 0;
    pthread_mutex_unlock(&post->lock);
    rl_intake_gain(post->intake, shards, unclean);
    atomic_store(&post->orders.may_be_waiting, true);
    rl_post_wake(post);
}

static void lose(struct durables *durables, shard_set shards)
{
    struct post *post = durables->post;
    rl_intake_lose(post->intake, shards);
    pthread_mutex_lock(&post->lock);
    atomic_fetch_and(&post->open, ~shards);
    post->unsurveyed &= ~shards;
    pthread_mutex_unlock(&post->lock);
}

/* The timers' deliveries count too. */
static bool is_quiet(struct durables *durables, shard_set shards)
{
    struct post *post = durables->post;
    shard_set busy = 0;
    pthread_mutex_lock(&post->lock);
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        busy |= post->under_way[shard] ? rl_shard_bit(shard) : 0;
    pthread_mutex_unlock(&post->lock);
    return !(busy & shards);
}

static void hear(struct durables *durables, const struct cluster_news *news)
{
    struct post *post = durables->post;
    shard_set open = atomic_load(&post->open);
    if (news->has_requests && (open & rl_shard_bit(PARKED_SHARD)) &&
        !atomic_exchange(&post->orders.may_be_waiting, true))
        rl_post_wake(post);
    if (news->puts[LIST_MESSAGES] & open) {
        rl_intake_expect(post->intake);
        rl_post_wake(post);
    }
}

const struct service rl_post_service = {.open = open_post,
                                        .begin = begin_post,
                                        .halt = halt_post,
                                        .close = close_post,
                                        .gain = gain,
                                        .lose = lose,
                                        .is_quiet = is_quiet,
                                        .hear = hear};
