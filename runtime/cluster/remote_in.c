/* Commands from the exchange: taking them, getting them into mailboxes, and replying.
 *
 * A command whose sender waits for room, and finds none, starts a lane. Later commands to that
 * actor line up behind it, and those to others pass. */
#include "base/array.h"
#include "base/error.h"
#include "runtime/cluster/remote_state.h"
#include "runtime/core/send.h"

enum {
    /* As `relive send` does: with nothing running, no room may ever come. */
    IDLE_PATIENCE_MS = 10000,
};

struct lane {
    struct lane *next;
    uint64_t hash;
    struct errands errands; /* never empty */
};

/* ---- Into mailboxes ---- */

static bool may_wait(struct remote *remote, struct errand *errand)
{
    struct shard_traffic *traffic = &remote->shards[errand->shard];
    const struct mailbox_rules *rules = &errand->kind->actor_class.mailbox;
    int64_t now = rl_monotonic_ns(remote->host);
    if (!errand->refused_at)
        errand->refused_at = now;
    if (traffic->running)
        traffic->running_at = now;
    if (errand->is_patient) {
        int64_t since =
            traffic->running_at > errand->refused_at ? traffic->running_at : errand->refused_at;
        return now < rl_deadline_after(since, IDLE_PATIENCE_MS);
    }
    return rules->when_full == RELIVE_HOLD &&
           now < rl_deadline_after(errand->refused_at, rules->hold_timeout_ms);
}

static void let_go(struct remote *remote, struct errand *errand)
{
    if (errand->asker)
        remote->shards[errand->shard].running++;
    else
        rl_remote_retire(remote, errand);
}

static void refuse(struct remote *remote, struct errand *errand, const relive_error *why)
{
    if (errand->envelope->asking)
        errand->envelope->asking->answer.retry_after_ms = why->retry_after_ms;
    rl_dead_letter(&remote->courier, errand->envelope, why->status, why->message);
    let_go(remote, errand);
}

/* False if it is to wait: for room, or to be evicted from a shard that has just closed. It must be
 * on no list, for its answer may come at once. */
static bool offer(struct remote *remote, struct errand *errand)
{
    relive_error error;
    relive_status status =
        rl_send_uncounted(&remote->courier, relive_to_name(errand->name), errand->envelope, &error);
    if (status == RELIVE_OK)
        let_go(remote, errand);
    else if (status == RELIVE_OWNED || (status == RELIVE_OVERLOADED && may_wait(remote, errand)))
        return false;
    else
        refuse(remote, errand, &error);
    return true;
}

static void line_up(struct remote *remote, struct errands *lane, struct errand *errand)
{
    remote->shards[errand->shard].in_lanes++;
    remote->waiting_bytes += errand->asker ? errand->bytes : 0;
    rl_errands_push(lane, errand);
}

static struct errand *leave_lane(struct remote *remote, struct lane *lane)
{
    struct errand *errand = rl_errands_pop(&lane->errands);
    if (errand) {
        remote->shards[errand->shard].in_lanes--;
        remote->waiting_bytes -= errand->asker ? errand->bytes : 0;
    }
    return errand;
}

void rl_remote_deliver(struct remote *remote, struct errand *errand)
{
    uint64_t hash = rl_hash(rl_slice_of(errand->name), 0);
    struct table_search search = rl_table_search(&remote->lanes, hash);
    struct lane *lane = rl_table_match(&remote->lanes, &search);
    while (lane && strcmp(lane->errands.first->name, errand->name) != 0)
        lane = rl_table_match(&remote->lanes, &search);
    if (!lane) {
        if (offer(remote, errand))
            return;
        lane = rl_allocate(remote->host->allocator, sizeof *lane);
        if (!lane || !rl_table_insert(&remote->lanes, hash, lane)) {
            relive_error error;
            rl_release(remote->host->allocator, lane);
            (void)rl_no_memory(&error);
            refuse(remote, errand, &error);
            return;
        }
        *lane = (struct lane){.next = remote->first_lane, .hash = hash};
        remote->first_lane = lane;
    }
    line_up(remote, &lane->errands, errand);
}

static void remove_lane(struct remote *remote, struct lane **link)
{
    struct lane *lane = *link;
    *link = lane->next;
    rl_table_remove(&remote->lanes, lane->hash, lane);
    rl_release(remote->host->allocator, lane);
}

void rl_remote_retry_lanes(struct remote *remote)
{
    for (struct lane **link = &remote->first_lane; *link;) {
        struct errand *errand = leave_lane(remote, *link);
        if (!errand) {
            remove_lane(remote, link);
        } else if (!offer(remote, errand)) {
            struct errands again = {0};
            line_up(remote, &again, errand);
            rl_errands_append(&again, &(*link)->errands);
            (*link)->errands = again;
            link = &(*link)->next;
        }
    }
}

static void give_back(struct remote *remote, struct errand *errand)
{
    rl_count(&remote->courier, COUNT_REFUSED);
    rl_envelope_free(errand->envelope);
    errand->envelope = NULL;
    remote->shards[errand->shard].running++;
    rl_errands_push(&remote->to_reply, errand);
}

void rl_remote_evict(struct remote *remote, shard_set shards)
{
    remote->caught_up &= ~shards;
    for (struct lane **link = &remote->first_lane; *link;) {
        if (!(shards & rl_shard_bit((*link)->errands.first->shard))) {
            link = &(*link)->next;
            continue;
        }
        for (struct errand *errand; (errand = leave_lane(remote, *link));)
            (errand->asker ? give_back : rl_remote_queue_post)(remote, errand);
        remove_lane(remote, link);
    }
}

/* ---- Taking ---- */

static void hear_answer(struct answer_sink *sink)
{
    struct errand *errand = CONTAINER_OF(sink, struct errand, sink);
    struct remote *remote = errand->remote;
    pthread_mutex_lock(&remote->lock);
    if (!remote->answered.first && remote->task)
        rl_task_wake(remote->task);
    rl_errands_push(&remote->answered, errand);
    pthread_mutex_unlock(&remote->lock);
}

static struct errand *create_errand(struct remote *remote, const struct exchange_request *request,
                                    const struct remote_command *command)
{
    size_t name_size = strlen(command->name) + 1;
    struct errand *errand = rl_allocate(remote->host->allocator, sizeof *errand + name_size);
    struct envelope *envelope = rl_envelope_create_correlated(
        remote->durables->system, &command->payload, command->id, command->correlation, true);
    if (!errand || !envelope) {
        rl_release(remote->host->allocator, errand);
        rl_envelope_free(envelope);
        return NULL;
    }
    *errand = (struct errand){.sink = {hear_answer},
                              .remote = remote,
                              .envelope = envelope,
                              .kind = command->kind,
                              .asker = request->asker,
                              .number = request->number,
                              .bytes = request->body.size,
                              .shard = (uint8_t)request->shard,
                              .is_patient = command->is_patient,
                              .wants_reply = command->wants_reply};
    memcpy(errand->name, command->name, name_size);
    envelope->key_slot = command->key_slot;
    envelope->asking->asker = ASKER_SINK;
    envelope->asking->sink = &errand->sink;
    return errand;
}

/* False if there is no memory even to refuse it. */
static bool receive(struct remote *remote, const struct exchange_request *request)
{
    static const struct remote_command stand_in = {
        .name = "",
        .payload = {.type = {(const uint8_t *)"relive.Request", sizeof "relive.Request" - 1},
                    .encoding = RELIVE_BYTES}};
    struct remote_command command;
    relive_error error;
    struct errand *errand = NULL;
    if (rl_command_read(remote->durables, request, &command, &error) == RELIVE_OK &&
        !(errand = create_errand(remote, request, &command)))
        (void)rl_no_memory(&error);
    bool is_good = errand != NULL;
    if (!is_good && !(errand = create_errand(remote, request, &stand_in)))
        return false;
    rl_count(&remote->courier, COUNT_SENT);
    if (is_good)
        rl_remote_deliver(remote, errand);
    else
        refuse(remote, errand, &error);
    return true;
}

relive_status rl_remote_take(struct remote *remote, const struct exchange_wish *wish,
                             struct request_page *page, relive_error *error)
{
    relive_status status = remote->exchange->table->take(remote->exchange, wish, page, error);
    for (size_t i = 0; status == RELIVE_OK && i < page->count; i++)
        if (!receive(remote, &page->requests[i]))
            status = rl_fail(error, RELIVE_CONFLICT, "out of memory");
    return status;
}

/* ---- Replying ---- */

static void drop_reply(struct remote *remote)
{
    struct errand *errand = rl_errands_pop(&remote->to_reply);
    remote->shards[errand->shard].running--;
    rl_envelope_free(errand->envelope);
    rl_release(remote->host->allocator, errand);
}

void rl_remote_drop_replies(struct remote *remote)
{
    while (remote->to_reply.first)
        drop_reply(remote);
}

relive_status rl_remote_reply(struct remote *remote, relive_error *error)
{
    size_t count = 0;
    for (const struct errand *errand = remote->to_reply.first;
         errand && count < REMOTE_BATCH && remote->bodies.size < EXCHANGE_PAGE_BYTES;
         errand = errand->next, count++) {
        size_t start = remote->bodies.size;
        if (errand->envelope)
            rl_outcome_write(&remote->bodies, errand);
        const struct exchange_reply reply = {.asker = errand->asker,
                                             .number = errand->number,
                                             .kind = errand->envelope ? REPLY_LAST : REPLY_NOT_RUN,
                                             .body.size = remote->bodies.size - start};
        rl_buffer_append(&remote->items, &reply, sizeof reply);
    }

    bool has_memory =
        rl_buffer_reserve(&remote->bodies, 1) && !remote->bodies.failed && !remote->items.failed;
    struct exchange_reply *replies = ITEMS(struct exchange_reply, &remote->items);
    for (size_t i = 0, offset = 0; has_memory && i < count; offset += replies[i++].body.size)
        replies[i].body.data = remote->bodies.data + offset;
    relive_status status =
        has_memory ? remote->exchange->table->reply(remote->exchange, replies, count, error)
                   : rl_no_memory(error);
    rl_buffer_reset(&remote->bodies, KEPT_BATCH_BYTES);
    rl_buffer_clear(&remote->items);
    for (; status == RELIVE_OK && count; count--)
        drop_reply(remote);
    return status;
}
