/* Posting a durable message. */
#include "base/error.h"
#include "runtime/durable/wishes.h"
#include "runtime/mail/channels.h"
#include "runtime/mail/intake.h"
#include "runtime/mail/post_state.h"

#include <relive/mail.h>

relive_status rl_mail_check_receiver(const struct durables *durables, const char *name,
                                     relive_error *error)
{
    struct slice checked;
    const struct durable_kind *kind;
    return rl_durables_find_kind(durables, name, &checked, &kind, error);
}

static void release_copy(struct courier *courier, struct envelope *envelope)
{
    struct delivery *delivery = envelope->pointer;
    if (courier->status != RELIVE_OK && courier->status != RELIVE_UNKNOWN) {
        rl_delivery_free(delivery);
        return;
    }
    delivery->key.major = delivery->place.position = courier->position;
    delivery->key.minor = delivery->place.index;
    const struct post *post = delivery->post;
    if (post->intake) {
        rl_intake_offer(post->intake, delivery, courier->status == RELIVE_OK);
        return;
    }
    delivery->is_new = true;
    rl_channels_offer(post->durables->channels, delivery, courier->status == RELIVE_OK);
}

relive_status rl_mail_add(struct durables *durables, struct draft *draft,
                          const struct letter *letter, struct envelope_queue *copies,
                          relive_error *error)
{
    const struct agenda_put put = {
        .key = {.list = LIST_MESSAGES, .owner = rl_digest(rl_slice_of(letter->to))},
        .is_placed = true,
        .size = rl_letter_size(letter)};
    uint8_t *value;
    uint32_t index;
    relive_status status = rl_draft_put(draft, &put, &value, &index, error);
    if (status != RELIVE_OK)
        return status;
    rl_letter_put(letter, value);
    if (!durables)
        return RELIVE_OK; /* no system runs, so nobody takes a copy */
    struct delivery *delivery;
    status = rl_delivery_create(durables->post, rl_slice(value, put.size), &delivery, error);
    if (status != RELIVE_OK)
        return status;
    delivery->key = put.key;
    delivery->place.index = index;
    delivery->mark = rl_cluster_mark(durables->post->cluster);
    delivery->envelope->release = release_copy;
    rl_queue_push(copies, delivery->envelope);
    return RELIVE_OK;
}

void rl_mail_release(struct durables *durables, struct envelope_queue *copies, relive_status status,
                     uint64_t position)
{
    if (!durables)
        return;
    struct courier courier = rl_courier(durables->system);
    courier.status = status;
    courier.position = position;
    rl_courier_release(&courier, copies->first);
    copies->first = NULL;
}

relive_status relive_post(relive_turn *turn, const char *to, const ProtobufCMessage *message)
{
    relive_status status = rl_durable_check_storing(turn, "relive_post");
    if (status != RELIVE_OK)
        return status;
    struct durables *durables = rl_kind_of_cell(turn->cell)->durables;
    if (rl_mail_check_receiver(durables, to, &turn->error) != RELIVE_OK)
        return rl_turn_refuse(turn, rl_context(&turn->error, RELIVE_INVALID, "cannot post"));
    struct letter letter = {.sort = LETTER_MESSAGE,
                            .to = to,
                            .from = turn->cell->name,
                            .correlation = relive_correlation(turn)};
    status = rl_durable_check_payload(turn, &letter.payload, message);
    if (status == RELIVE_OK)
        status = rl_mail_add(durables, &turn->draft, &letter, &turn->wishes.pledges, &turn->error);
    if (status != RELIVE_OK)
        return rl_durable_give_up(turn,
                                  rl_context(&turn->error, status, "cannot post to " QUOTED, to));
    return RELIVE_OK;
}

const char *relive_posted_by(const relive_turn *turn)
{
    const struct delivery *delivery = rl_turn_delivery(turn);
    return delivery && delivery->letter.sort == LETTER_MESSAGE ? delivery->letter.from : NULL;
}
