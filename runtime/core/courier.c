/* Counting messages, and bringing answers back to whoever asked. */
#include "runtime/core/courier.h"

#include "runtime/core/core.h"
#include "runtime/core/inbox.h"
#include "runtime/core/mailbox.h"

void rl_count(struct courier *courier, enum count count)
{
    if (!courier->worker) {
        atomic_fetch_add_explicit(&courier->system->shared_tally.counts[count].value, 1,
                                  memory_order_relaxed);
        return;
    }
    /* A worker's tally has one writer, so it needs no locked instruction. */
    atomic_uint_fast64_t *value = &courier->worker->tally.counts[count].value;
    atomic_store_explicit(value, atomic_load_explicit(value, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

void rl_courier_release(struct courier *courier, struct envelope *first)
{
    while (first) {
        struct envelope *next = first->next;
        first->release(courier, first);
        first = next;
    }
}

void rl_courier_flush(struct courier *courier)
{
    if (!courier->inbox)
        return;
    rl_inbox_deliver(courier->inbox, &courier->answers, courier->answer_count);
    courier->inbox = NULL;
    courier->answer_count = 0;
}

static uint8_t *answer_room(struct asking *asking, size_t size)
{
    return size <= sizeof asking->bytes ? asking->bytes : rl_arena_allocate(&asking->arena, size);
}

void rl_answer_set_error(struct asking *asking, relive_status status, const char *text)
{
    size_t size = strlen(text) + 1;
    uint8_t *copy = answer_room(asking, size);
    asking->answer.status = status;
    asking->answer.reply = NULL;
    asking->answer.error = copy ? memcpy(copy, text, size) : relive_status_name(status);
}

bool rl_answer_set_reply(struct asking *asking, const struct payload *reply)
{
    uint8_t *data =
        answer_room(asking, reply->size + (reply->descriptor ? 0 : reply->type.size + 1));
    if (!data)
        return false;
    if (reply->size)
        rl_payload_encode(reply, data);
    const void *type = reply->descriptor ? reply->descriptor->name : NULL;
    if (!type)
        type = memcpy(data + reply->size, reply->type.data, reply->type.size + 1);
    asking->reply.type = rl_slice(type, reply->type.size);
    asking->reply.data = rl_slice(data, reply->size);
    asking->reply.encoding = reply->encoding;
    asking->reply.descriptor = reply->descriptor;
    asking->answer.reply = rl_message_lend(&asking->reply, &asking->arena);
    return true;
}

static void answer_actor(struct courier *courier, struct envelope *envelope)
{
    envelope->kind = ENVELOPE_ANSWER;
    envelope->sender = envelope->to;
    envelope->to = envelope->asking->actor.ref;
    if (!rl_mailbox_post(courier, envelope))
        rl_dead_answer(courier, envelope, RELIVE_STOPPED, "the actor that asked has stopped");
}

void rl_courier_answer(struct courier *courier, struct envelope *envelope)
{
    struct asking *asking = envelope->asking;
    if (!asking) {
        rl_envelope_free(envelope);
        return;
    }
    switch (asking->asker) {
    case ASKER_THREAD:
        if (atomic_exchange(&asking->thread.claimed, true))
            rl_envelope_free(envelope);
        else
            rl_latch_open(&asking->thread.answered);
        break;
    case ASKER_INBOX:
        if (courier->inbox != asking->inbox)
            rl_courier_flush(courier);
        courier->inbox = asking->inbox;
        courier->answer_count++;
        rl_queue_push(&courier->answers, envelope);
        break;
    case ASKER_ACTOR:
        answer_actor(courier, envelope);
        break;
    case ASKER_SINK:
        asking->sink->hear(asking->sink);
        break;
    }
}

void relive_answer_free(relive_answer *answer)
{
    if (answer)
        rl_envelope_free(CONTAINER_OF(answer, struct asking, answer)->envelope);
}
