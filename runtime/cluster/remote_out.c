/* This node's own commands: taking them from their senders, posting them, and answering them. */
#include "base/array.h"
#include "base/error.h"
#include "base/schema.h"
#include "runtime/cluster/remote_state.h"
#include "runtime/core/inbox.h"
#include "runtime/core/send.h"

enum {
    MAX_OWN = 64 * 1024,
    MAX_OWN_FOR_SHARD = 16 * 1024, /* so that one actor that is stuck cannot take all the room */
    RETRY_AFTER_MS = 10,
    UNTAKEN_MS = 120000, /* after which a command that no node has taken is given up */
};

/* ---- On the sender's thread ---- */

static uint8_t origin_shard_of(relive_system *system, const struct envelope *envelope)
{
    struct cell *cell = envelope->origin.id ? rl_cell_lock(&system->cells, envelope->origin) : NULL;
    if (!cell)
        return NO_SHARD;
    unsigned shard = cell->actor_class && cell->actor_class->extension
                         ? rl_shard_of_name(rl_slice(cell->name, cell->name_size))
                         : NO_SHARD;
    rl_unlock(&cell->lock);
    return (uint8_t)shard;
}

static relive_status try_accept(struct remote *remote, struct errand *errand, size_t leeway)
{
    relive_status status = RELIVE_OK;
    pthread_mutex_lock(&remote->lock);
    if (remote->is_finishing) {
        status = RELIVE_CLOSED;
    } else if (remote->own_count >= leeway * MAX_OWN ||
               remote->own_for[errand->shard] >= leeway * MAX_OWN_FOR_SHARD ||
               remote->own_bytes + errand->bytes > leeway * REMOTE_MAX_BYTES) {
        status = RELIVE_OVERLOADED;
    } else {
        remote->own_count++;
        remote->own_bytes += errand->bytes;
        remote->own_for[errand->shard]++;
        remote->unposted_from[errand->origin_shard]++;
        remote->accepted_shards |= rl_shard_bit(errand->shard);
        atomic_fetch_and(&remote->clear, ~rl_shard_bit(errand->shard));
        if (!remote->accepted.first)
            rl_task_wake(remote->task);
        rl_errands_push(&remote->accepted, errand);
    }
    pthread_mutex_unlock(&remote->lock);
    return status;
}

/* Where a mailbox holds its senders, a thread of the host waits, and an actor gets twice the room.
 */
static relive_status accept_errand(struct remote *remote, struct courier *courier,
                                   struct errand *errand, relive_error *error)
{
    const struct mailbox_rules *rules = &errand->kind->actor_class.mailbox;
    bool holds = rules->when_full == RELIVE_HOLD;
    uint32_t patience_ms = rules->hold_timeout_ms < courier->patience_ms ? rules->hold_timeout_ms
                                                                         : courier->patience_ms;
    size_t leeway = holds && errand->envelope->origin.id ? 2 : 1;
    relive_status status;
    while ((status = try_accept(remote, errand, leeway)) == RELIVE_OVERLOADED && holds) {
        int64_t now = rl_monotonic_ns(remote->host);
        if (!courier->held_since)
            courier->held_since = now;
        if (now >= rl_deadline_after(courier->held_since, patience_ms))
            break;
        rl_wait(remote->host, &remote->finished, now + NANOSECONDS_PER_MS);
    }
    if (status == RELIVE_CLOSED)
        return rl_fail(error, status, "the system is shutting down");
    if (status == RELIVE_OVERLOADED && error) {
        rl_error_set(error, status,
                     "too many commands are on their way to the node that holds " QUOTED
                     "; try again in %d ms",
                     errand->name, RETRY_AFTER_MS);
        error->retry_after_ms = RETRY_AFTER_MS;
    }
    return status;
}

static relive_status send_away(struct remote *remote, struct courier *courier, const char *name,
                               struct envelope *envelope, relive_error *error)
{
    struct slice checked;
    const struct durable_kind *kind;
    relive_status status = rl_durables_find_kind(remote->durables, name, &checked, &kind, error);
    if (status != RELIVE_OK)
        return status;
    struct errand *errand = rl_allocate(remote->host->allocator, sizeof *errand + checked.size + 1);
    if (!errand)
        return rl_no_memory(error);
    const struct asking *asking = envelope->asking;
    *errand = (struct errand){
        .envelope = envelope,
        .kind = kind,
        .bytes = envelope->size + checked.size,
        .shard = (uint8_t)rl_shard_of_name(checked),
        .origin_shard = origin_shard_of(courier->system, envelope),
        .is_patient = asking && asking->asker == ASKER_INBOX && rl_inbox_is_patient(asking->inbox),
        .wants_reply = asking || envelope->sender.id,
    };
    memcpy(errand->name, name, checked.size + 1);
    envelope->to = (relive_ref){0};
    status = accept_errand(remote, courier, errand, error);
    if (status != RELIVE_OK)
        rl_release(remote->host->allocator, errand);
    return status;
}

relive_status rl_remote_send(struct switchboard *switchboard, struct courier *courier,
                             const char *name, struct envelope *envelope, relive_error *error)
{
    struct remote *remote = CONTAINER_OF(switchboard, struct remote, switchboard);
    unsigned shard = rl_shard_of_name(rl_slice(name, strnlen(name, RELIVE_MAX_NAME_BYTES + 1)));
    bool is_here = (rl_cluster_open_shards(remote->cluster) & atomic_load(&remote->clear) &
                    rl_shard_bit(shard)) &&
                   !(envelope->origin.id && atomic_load(&remote->has_newcomers) &&
                     origin_shard_of(courier->system, envelope) != NO_SHARD);
    /* The shard may close meanwhile, which waking reports in the same way. */
    relive_status status =
        is_here ? rl_send_uncounted(courier, relive_to_name(name), envelope, error) : RELIVE_OWNED;
    return status == RELIVE_OWNED ? send_away(remote, courier, name, envelope, error) : status;
}

/* ---- The ends of an errand ---- */

void rl_remote_retire(struct remote *remote, struct errand *errand)
{
    pthread_mutex_lock(&remote->lock);
    remote->own_count--;
    remote->own_bytes -= errand->bytes;
    remote->own_for[errand->shard]--;
    remote->unposted_from[errand->origin_shard]--;
    pthread_mutex_unlock(&remote->lock);
    rl_release(remote->host->allocator, errand);
}

static void fail(struct remote *remote, struct errand *errand, relive_status status,
                 const char *text)
{
    rl_dead_letter(&remote->courier, errand->envelope, status, text);
    rl_remote_retire(remote, errand);
}

/* To a message that was told, a reply is a message to its sender. */
static void tell_reply(struct courier *courier, const struct envelope *command,
                       const struct payload *reply)
{
    struct envelope *envelope = rl_envelope_create_correlated(
        courier->system, reply, NULL, rl_envelope_correlation(command), false);
    if (envelope) {
        rl_send_late(courier, relive_to(command->sender), envelope);
    } else {
        rl_count(courier, COUNT_SENT);
        rl_count(courier, COUNT_DEAD);
    }
}

static void set_answer(struct asking *asking, const struct remote_outcome *outcome)
{
    asking->answer.seq = outcome->answer.seq;
    asking->answer.duplicate = outcome->answer.duplicate;
    asking->answer.retry_after_ms = outcome->answer.retry_after_ms;
    if (outcome->answer.status != RELIVE_OK)
        rl_answer_set_error(asking, outcome->answer.status, outcome->answer.error);
    else if (outcome->has_reply && !rl_answer_set_reply(asking, &outcome->reply))
        rl_answer_set_error(asking, RELIVE_UNKNOWN, "out of memory for the reply");
    else if (outcome->has_reply && outcome->schema.size &&
             rl_schema_decode(outcome->schema, &asking->arena, &asking->reply.descriptor, NULL) !=
                 RELIVE_OK)
        asking->reply.descriptor = NULL;
}

static void conclude(struct remote *remote, struct errand *errand,
                     const struct remote_outcome *outcome)
{
    struct courier *courier = &remote->courier;
    struct envelope *envelope = errand->envelope;
    relive_status status = outcome->answer.status;
    if (status == RELIVE_OK || status == RELIVE_REJECTED || status == RELIVE_FAILED)
        rl_count(courier, COUNT_HANDLED);
    else
        rl_dead_letter_publish(courier, envelope, status, outcome->answer.error);
    if (envelope->asking)
        set_answer(envelope->asking, outcome);
    else if (status == RELIVE_OK && outcome->has_reply && envelope->sender.id)
        tell_reply(courier, envelope, &outcome->reply);
    rl_courier_answer(courier, envelope);
    rl_remote_retire(remote, errand);
}

/* ---- Posting ---- */

/* It loses nothing, and keeps neighbours apart in the table. */
static uint64_t hash_of_number(uint64_t number)
{
    return number * UINT64_C(0x9e3779b97f4a7c15);
}

void rl_remote_queue_post(struct remote *remote, struct errand *errand)
{
    remote->shards[errand->shard].unposted++;
    remote->caught_up &= ~rl_shard_bit(errand->shard);
    rl_errands_push(&remote->to_post, errand);
}

void rl_remote_sort(struct remote *remote, struct errands *accepted, bool posts_all)
{
    for (struct errand *errand; (errand = rl_errands_pop(accepted));)
        rl_errands_push(&remote->shards[errand->shard].held, errand);
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++) {
        struct shard_traffic *traffic = &remote->shards[shard];
        bool posts = posts_all || !(remote->served & rl_shard_bit(shard));
        bool is_behind =
            traffic->unposted || (traffic->posted && !(remote->caught_up & rl_shard_bit(shard)));
        for (struct errand *errand;
             (posts || !is_behind) && (errand = rl_errands_pop(&traffic->held));)
            (posts ? rl_remote_queue_post : rl_remote_deliver)(remote, errand);
    }
}

/* The bodies are left pointing nowhere, for the buffer may still move. */
static bool add_request(struct remote *remote, struct errand *errand)
{
    if (!errand->number) {
        if (!rl_table_insert(&remote->posted, hash_of_number(remote->last_number + 1), errand))
            return false;
        errand->number = ++remote->last_number;
    }
    size_t start = remote->bodies.size;
    rl_command_write(&remote->bodies, errand);
    const struct exchange_request request = {.number = errand->number,
                                             .sort = REQUEST_COMMAND,
                                             .shard = errand->shard,
                                             .patience_ms = errand->is_patient ? 0 : UNTAKEN_MS,
                                             .body.size = remote->bodies.size - start};
    rl_buffer_append(&remote->items, &request, sizeof request);
    return !remote->bodies.failed && !remote->items.failed;
}

static void note_posted(struct remote *remote, size_t count)
{
    pthread_mutex_lock(&remote->lock);
    for (; count; count--) {
        struct errand *errand = rl_errands_pop(&remote->to_post);
        remote->shards[errand->shard].unposted--;
        remote->shards[errand->shard].posted++;
        remote->caught_up &= ~rl_shard_bit(errand->shard);
        remote->unposted_from[errand->origin_shard]--;
        remote->unposted_from[errand->origin_shard = NO_SHARD]++;
    }
    pthread_mutex_unlock(&remote->lock);
}

relive_status rl_remote_post(struct remote *remote, relive_error *error)
{
    size_t count = 0;
    bool has_memory = true;
    for (struct errand *errand = remote->to_post.first;
         errand && has_memory && count < REMOTE_BATCH && remote->bodies.size < EXCHANGE_PAGE_BYTES;
         errand = errand->next, count++)
        has_memory = add_request(remote, errand);

    struct exchange_request *requests = ITEMS(struct exchange_request, &remote->items);
    for (size_t i = 0, offset = 0; has_memory && i < count; offset += requests[i++].body.size)
        requests[i].body.data = remote->bodies.data + offset;
    relive_status status =
        has_memory ? remote->exchange->table->post(remote->exchange, requests, count, error)
                   : rl_no_memory(error);
    rl_buffer_reset(&remote->bodies, KEPT_BATCH_BYTES);
    rl_buffer_clear(&remote->items);

    if (status == RELIVE_OK)
        note_posted(remote, count);
    else if (has_memory && status != RELIVE_NOT_STORED && status != RELIVE_CONFLICT)
        for (struct errand *errand = remote->to_post.first; count--; errand = errand->next)
            errand->may_be_posted = true;
    return status;
}

/* ---- Answers ---- */

static void hear_reply(struct remote *remote, const struct exchange_reply *reply)
{
    uint64_t hash = hash_of_number(reply->number);
    struct table_search search = rl_table_search(&remote->posted, hash);
    struct errand *errand = rl_table_match(&remote->posted, &search);
    if (!errand)
        return;
    rl_table_remove(&remote->posted, hash, errand);
    remote->shards[errand->shard].posted--;
    struct remote_outcome outcome;
    if (reply->kind == REPLY_NOT_RUN)
        fail(remote, errand, RELIVE_NOT_STORED, "no node took the command, and it was not run");
    else if (reply->kind == REPLY_UNKNOWN)
        fail(
            remote, errand, RELIVE_UNKNOWN,
            "the node that took the command was lost before it answered; it may have taken effect");
    else if (rl_outcome_read(errand->kind, reply->body, &outcome))
        conclude(remote, errand, &outcome);
    else
        fail(remote, errand, RELIVE_UNKNOWN,
             "the node that took the command gave a malformed reply");
}

relive_status rl_remote_collect(struct remote *remote, bool *has_more, relive_error *error)
{
    struct reply_page page;
    relive_status status =
        remote->exchange->table->collect(remote->exchange, REMOTE_BATCH, &page, error);
    *has_more = page.has_more;
    for (size_t i = 0; status == RELIVE_OK && i < page.count; i++)
        hear_reply(remote, &page.replies[i]);
    rl_courier_flush(&remote->courier);
    return status;
}

void rl_remote_give_up(struct remote *remote, const char *cause, const relive_error *why)
{
    relive_error unknown;
    rl_error_set(&unknown, RELIVE_UNKNOWN,
                 "the command went to another node, and may have taken effect: %s", cause);
    struct errands unposted = {0};
    rl_errands_append(&unposted, &remote->to_post);
    for (struct errand *errand = unposted.first; errand; errand = errand->next) {
        if (errand->number)
            rl_table_remove(&remote->posted, hash_of_number(errand->number), errand);
        errand->number = 0;
    }
    for (size_t i = 0; i < remote->posted.capacity; i++)
        if (remote->posted.slots[i].item)
            fail(remote, remote->posted.slots[i].item, RELIVE_UNKNOWN, unknown.message);
    rl_table_free(&remote->posted);
    for (unsigned shard = 0; shard < SHARD_COUNT; shard++)
        remote->shards[shard].posted = remote->shards[shard].unposted = 0;

    for (struct errand *errand; (errand = rl_errands_pop(&unposted));) {
        if (errand->may_be_posted)
            fail(remote, errand, RELIVE_UNKNOWN, unknown.message);
        else if (why)
            fail(remote, errand, why->status, why->message);
        else
            rl_remote_queue_post(remote, errand);
    }
    rl_courier_flush(&remote->courier);
}
