/* The stock of one item. */
#include "shop.h"

static relive_status count(relive_turn *turn, int64_t change)
{
    Orders__Counted counted = ORDERS__COUNTED__INIT;
    counted.change = change;
    return relive_persist(turn, &counted.base);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *message)
{
    const Orders__Stock *stock = state;
    const Orders__Restock *restock = relive_message_as(message, &orders__restock__descriptor);
    if (restock)
        return count(turn, restock->quantity);
    const Orders__Reserve *reserve = relive_message_as(message, &orders__reserve__descriptor);
    if (!reserve || !relive_posted_by(turn))
        return relive_unhandled(turn);
    /* The order hears of this as RELIVE_RETURNED. */
    if (reserve->quantity > stock->available)
        return relive_reject(turn, "out of stock");

    const Orders__Reserved reserved = ORDERS__RESERVED__INIT;
    relive_post(turn, relive_posted_by(turn), &reserved.base);
    return count(turn, -(int64_t)reserve->quantity);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    const Orders__Counted *counted = relive_message_as(event, &orders__counted__descriptor);
    if (!counted)
        return relive_edit_fail(edit, "the event is malformed");
    ((Orders__Stock *)state)->available += counted->change;
    return RELIVE_OK;
}

static const ProtobufCMessageDescriptor *const commands[] = {&orders__restock__descriptor, NULL};
static const ProtobufCMessageDescriptor *const events[] = {&orders__counted__descriptor, NULL};

const relive_kind stock_kind = {
    RELIVE_KIND_INIT,     .name = "stock",       .state = &orders__stock__descriptor,
    .commands = commands, .events = events,      .decide = decide,
    .apply = apply,       .snapshot_every = 100,
};
