/* The turns of a batch. */
#include "runtime/core/bulk.h"

#include "base/error.h"
#include "runtime/core/core.h"

enum {
    KEPT_BYTES = 4096
};

static bool add_turn(struct bulk_room *room, const relive_turn *first)
{
    const struct allocator *allocator = first->system->host.allocator;
    relive_turn **turns =
        rl_grow_array(allocator, room->turns, &room->turn_capacity, room->count + 1, sizeof *turns);
    if (turns)
        room->turns = turns;
    relive_item *items =
        rl_grow_array(allocator, room->items, &room->item_capacity, room->count + 2, sizeof *items);
    if (items)
        room->items = items;
    relive_turn *turn = turns && items ? rl_allocate_zeroed(allocator, 1, sizeof *turn) : NULL;
    if (!turn)
        return false;
    rl_turn_init(turn, first->courier);
    room->turns[room->count++] = turn;
    return true;
}

relive_turn *rl_bulk_turn(struct bulk_room *room, const relive_turn *first, size_t index)
{
    if (index > room->count && !add_turn(room, first))
        return NULL;
    relive_turn *turn = room->turns[index - 1];
    atomic_store_explicit(&turn->thread, pthread_self(), memory_order_relaxed);
    turn->cell = first->cell;
    return turn;
}

void rl_bulk_shed(relive_turn *turn)
{
    if (turn->draft.sections.capacity + turn->draft.changes.capacity > KEPT_BYTES)
        rl_draft_free(&turn->draft);
    if (turn->arena.used > KEPT_BYTES)
        rl_arena_free(&turn->arena);
}

void rl_bulk_room_free(struct bulk_room *room, const struct allocator *allocator)
{
    for (size_t i = 0; i < room->count; i++) {
        rl_turn_free(room->turns[i]);
        rl_release(allocator, room->turns[i]);
    }
    rl_release(allocator, room->turns);
    rl_release(allocator, room->items);
}

size_t rl_bulk_items(relive_turn *first, relive_item *alone, const relive_item **items)
{
    relive_item *list = first->next_item ? first->courier->worker->bulk_room.items : alone;
    size_t count = 0;
    for (relive_turn *turn = first; turn; turn = turn->next_item) {
        turn->is_item = turn->verdict == RELIVE_OK && !turn->is_duplicate;
        if (turn->is_item)
            list[count++] = (relive_item){turn, &turn->message};
    }
    *items = list;
    return count;
}

relive_turn *rl_bulk_culprit(relive_turn *first)
{
    while (first && (!first->has_failed || first->shares_failure))
        first = first->next_item;
    return first;
}

void rl_bulk_share_verdict(relive_turn *first, const relive_turn *culprit)
{
    for (relive_turn *turn = first; turn; turn = turn->next_item) {
        /* What was answered from the store stays as it is. */
        if (turn == culprit || turn->has_failed || !turn->is_item)
            continue;
        turn->verdict = culprit->verdict;
        turn->has_failed = turn->shares_failure = culprit->has_failed;
        rl_error_set(&turn->verdict_text, culprit->verdict, "with the rest of its batch: %s",
                     culprit->verdict_text.message);
    }
}

/* The item to fail for a status that the handler returned, or NULL if there is no need. */
static relive_turn *find_blame(relive_turn *first, relive_status returned)
{
    relive_turn *blamed = NULL, *last = NULL;
    for (relive_turn *turn = first; turn; turn = turn->next_item) {
        if (!turn->is_item)
            continue;
        /* With either of these, no item will be answered as done. */
        if (turn->has_failed || (returned == RELIVE_NOT_STORED && turn->verdict == returned))
            return NULL;
        if (!blamed || turn->error.status == returned)
            blamed = turn;
        last = turn;
    }
    /* A handler that returns any but its last item's refusal may not have looked at the rest. */
    return last && last->verdict == returned ? NULL : blamed;
}

OUT_OF_LINE void rl_bulk_conclude(relive_turn *first, relive_status returned)
{
    relive_turn *blamed = returned == RELIVE_OK ? NULL : find_blame(first, returned);
    if (blamed) {
        if (blamed->error.status == returned)
            rl_error_prefix(&blamed->error, returned, "its bulk handler returned '%s'",
                            relive_status_name(returned));
        else
            rl_error_set(&blamed->error, returned, "its bulk handler returned '%s'",
                         relive_status_name(returned));
        rl_turn_break(blamed, returned);
    }
    const relive_turn *culprit = rl_bulk_culprit(first);
    if (culprit)
        rl_bulk_share_verdict(first, culprit);
}
