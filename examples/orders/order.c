/* An order, as a saga: reserve the stock, pay, and undo whichever of them comes to nothing.
 *
 * Each step is one turn, whose event, message, timer and effect commit together. So there is no
 * code here for crashes or repeats. */
#include "shop.h"

#include <stdio.h>

enum {
    MAX_ITEM_BYTES = 100
};

static relive_status move(relive_turn *turn, Orders__Status status)
{
    Orders__Moved moved = ORDERS__MOVED__INIT;
    moved.status = status;
    return relive_persist(turn, &moved.base);
}

static relive_status tell_stock(relive_turn *turn, const char *item, const ProtobufCMessage *what)
{
    char name[sizeof "stock/" + MAX_ITEM_BYTES];
    if (snprintf(name, sizeof name, "stock/%s", item) >= (int)sizeof name)
        return relive_reject(turn, "the item's name is too long");
    return relive_post(turn, name, what);
}

static void charge(relive_turn *turn, int64_t cents)
{
    Orders__Charge request = ORDERS__CHARGE__INIT;
    request.cents = cents;
    relive_request_effect(turn, &request.base, NULL);
}

static relive_status place(relive_turn *turn, const Orders__Order *order,
                           const Orders__Place *terms)
{
    if (order->status != ORDERS__STATUS__NEW)
        return relive_reject(turn, "it was placed before");
    if (!*terms->item || terms->quantity == 0 || terms->cents <= 0)
        return relive_reject(turn, "an order needs an item, a quantity and a price");
    relive_persist(turn, &terms->base);
    Orders__Reserve reserve = ORDERS__RESERVE__INIT;
    reserve.quantity = terms->quantity;
    return tell_stock(turn, terms->item, &reserve.base);
}

static relive_status pay(relive_turn *turn, const Orders__Order *order)
{
    const Orders__Deadline deadline = ORDERS__DEADLINE__INIT;
    charge(turn, order->terms->cents);
    relive_schedule_in(turn, "payment", &deadline.base, order->terms->timeout_ms, 0);
    return move(turn, ORDERS__STATUS__PAYING);
}

static relive_status release(relive_turn *turn, const Orders__Order *order, Orders__Status status)
{
    Orders__Restock restock = ORDERS__RESTOCK__INIT;
    restock.quantity = order->terms->quantity;
    tell_stock(turn, order->terms->item, &restock.base);
    return move(turn, status);
}

static relive_status settle(relive_turn *turn, const Orders__Order *order, bool went_through)
{
    switch (order->status) {
    case ORDERS__STATUS__PAYING:
        relive_unschedule(turn, "payment");
        return went_through ? move(turn, ORDERS__STATUS__PAID)
                            : release(turn, order, ORDERS__STATUS__CANCELLED);
    case ORDERS__STATUS__TIMED_OUT:
        /* A time-out cannot call a charge back, so the order has waited to hear of it. */
        if (!went_through)
            return move(turn, ORDERS__STATUS__CANCELLED);
        charge(turn, -order->terms->cents);
        return move(turn, ORDERS__STATUS__REFUNDING);
    default:
        /* Failing parks the result, where `relive dead-letters` shows it to a person. */
        return went_through ? move(turn, ORDERS__STATUS__REFUNDED)
                            : relive_fail(turn, 1, "the refund was declined");
    }
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *message)
{
    const Orders__Order *order = state;
    const Orders__Place *terms = relive_message_as(message, &orders__place__descriptor);
    if (terms)
        return place(turn, order, terms);
    const relive_effect_result *result = relive_turn_effect(turn);
    if (result)
        return settle(turn, order, !result->failure);

    bool is_reserving = order->status == ORDERS__STATUS__RESERVING;
    if (is_reserving && relive_message_is(message, "orders.Reserved"))
        return pay(turn, order);
    if (is_reserving && relive_message_is(message, RELIVE_RETURNED))
        return move(turn, ORDERS__STATUS__CANCELLED);
    if (relive_turn_timer(turn))
        return release(turn, order, ORDERS__STATUS__TIMED_OUT);
    return relive_unhandled(turn);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Orders__Order *order = state;
    const Orders__Place *terms = relive_message_as(event, &orders__place__descriptor);
    const Orders__Moved *moved = relive_message_as(event, &orders__moved__descriptor);
    order->status = moved ? moved->status : ORDERS__STATUS__RESERVING;
    return terms ? relive_set_message(edit, &order->base, "terms", &terms->base) : RELIVE_OK;
}

static const ProtobufCMessageDescriptor *const commands[] = {&orders__place__descriptor, NULL};
static const ProtobufCMessageDescriptor *const events[] = {&orders__place__descriptor,
                                                           &orders__moved__descriptor, NULL};

const relive_kind order_kind = {
    RELIVE_KIND_INIT,     .name = "order",  .state = &orders__order__descriptor,
    .commands = commands, .events = events, .decide = decide,
    .apply = apply,
};
