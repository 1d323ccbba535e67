/* A state with strings and lists grows and shrinks across snapshot loads. */
#include "tests/runtime/rig.h"

#include "cart.pb-c.h"

#include <stdio.h>
#include <string.h>

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_reply_state(turn);
    relive_raw event = relive_message_raw(command);
    return relive_message_is(command, "cart.Look") ? RELIVE_OK : relive_persist(turn, &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Cart__Cart *cart = state;
    const Cart__Named *named = relive_message_as(event, &cart__named__descriptor);
    if (named)
        return relive_set_string(edit, &cart->base, "owner", named->owner);
    const Cart__Added *added = relive_message_as(event, &cart__added__descriptor);
    if (added) {
        relive_append_value(edit, &cart->base, "prices", &added->price, sizeof added->price);
        if (relive_append_message(edit, &cart->base, "items", &added->item->base) != RELIVE_OK)
            return RELIVE_FAILED;
        return relive_append_string(edit, &cart->items[cart->n_items - 1]->base, "notes",
                                    cart->owner);
    }
    const Cart__Removed *removed = relive_message_as(event, &cart__removed__descriptor);
    assert_non_null(removed);
    relive_set_message(edit, &cart->base, "last_removed", &cart->items[removed->index]->base);
    relive_remove(edit, &cart->base, "prices", removed->index);
    return relive_remove(edit, &cart->base, "items", removed->index);
}

static const ProtobufCMessageDescriptor *const events[] = {
    &cart__named__descriptor, &cart__added__descriptor, &cart__removed__descriptor, NULL};
static const relive_kind cart_kind = {
    RELIVE_KIND_INIT,   .name = "cart",   .state = &cart__cart__descriptor,
    .events = events,   .decide = decide, .apply = apply,
    .snapshot_every = 7};
static const relive_kind *const kinds[] = {&cart_kind, NULL};

/* Each item is known by its price. */
struct model {
    char owner[32];
    int64_t prices[400];
    char owners[400][32];
    size_t count;
};

static void ask_and_compare(struct rig *rig, const ProtobufCMessage *command,
                            const struct model *model)
{
    rig_send(rig, relive_to_name("cart/1"), command, NULL, 0);
    relive_answer *answer = rig_take(rig, RELIVE_OK);
    const Cart__Cart *cart = relive_message_as(answer->reply, &cart__cart__descriptor);
    assert_non_null(cart);
    assert_string_equal(cart->owner, model->owner);
    assert_int_equal(cart->n_items, model->count);
    assert_int_equal(cart->n_prices, model->count);
    for (size_t i = 0; i < model->count; i++) {
        assert_int_equal(cart->prices[i], model->prices[i]);
        assert_int_equal(strtol(cart->items[i]->sku, NULL, 10), model->prices[i]);
        assert_int_equal(cart->items[i]->n_notes, 1);
        assert_string_equal(cart->items[i]->notes[0], model->owners[i]);
    }
    relive_answer_free(answer);
}

static void add(struct rig *rig, struct model *model, int price)
{
    char sku[16];
    snprintf(sku, sizeof sku, "%d", price);
    Cart__Item item = CART__ITEM__INIT;
    item.sku = sku;
    item.picture = (ProtobufCBinaryData){strlen(sku), (uint8_t *)sku};
    Cart__Added added = CART__ADDED__INIT;
    added.item = &item;
    added.price = price;
    memcpy(model->owners[model->count], model->owner, sizeof model->owner);
    model->prices[model->count++] = price;
    ask_and_compare(rig, &added.base, model);
}

static void take_out(struct rig *rig, struct model *model, size_t index)
{
    Cart__Removed removed = CART__REMOVED__INIT;
    removed.index = (uint32_t)index;
    size_t after = --model->count - index;
    memmove(&model->prices[index], &model->prices[index + 1], after * sizeof model->prices[0]);
    memmove(&model->owners[index], &model->owners[index + 1], after * sizeof model->owners[0]);
    ask_and_compare(rig, &removed.base, model);
}

static void strings_and_lists_grow_and_shrink_across_snapshot_loads(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    struct model model = {0};
    uint64_t seed = 5;
    rig_open(rig, kinds);
    for (int step = 1; step <= 400; step++) {
        bool grows = step % 100 < 40;
        if (step % 9 == 0) {
            snprintf(model.owner, sizeof model.owner, "%.*s", step % 4 * 5, "Zoë of the long name");
            Cart__Named named = CART__NAMED__INIT;
            named.owner = model.owner;
            ask_and_compare(rig, &named.base, &model);
        } else if (grows || !model.count) {
            add(rig, &model, step);
        } else {
            take_out(rig, &model, random_below(&seed, model.count));
        }
        if (step % 17 == 0)
            rig_reopen(rig, kinds);
    }
    rig_reopen(rig, kinds);
    relive_journal *journal = relive_system_journal(rig->system);
    relive_replayed *replayed;
    assert_ok(relive_replay(journal, &cart_kind, "cart/1", NULL, &replayed, &error));
    assert_int_equal(replayed->snapshot_seq, 399);
    relive_replayed_free(replayed);
    assert_ok(relive_verify(journal, kinds, NULL, NULL, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(strings_and_lists_grow_and_shrink_across_snapshot_loads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
