/* Become, unbecome, stash and unstash. */
#include "runtime/core/behaviour.h"

#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/mailbox.h"

static relive_status check_plain(relive_turn *turn)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (turn->cell->actor_class->extension)
        return rl_fail(&turn->error, RELIVE_MISUSE,
                       "a durable actor cannot become: it picks its behaviour from its state");
    if (turn->cell->actor_class->receive_bulk)
        return rl_fail(&turn->error, RELIVE_MISUSE, "an actor with a bulk handler cannot become");
    return RELIVE_OK;
}

static relive_status become(relive_turn *turn, relive_receive_fn *receive, bool on_top)
{
    relive_status status = check_plain(turn);
    if (status != RELIVE_OK)
        return status;
    if (!receive)
        return rl_fail(&turn->error, RELIVE_MISUSE, "the behaviour is NULL");
    const struct allocator *allocator = turn->system->host.allocator;
    struct extras *extras = rl_cell_extras(turn->cell, allocator);
    if (!extras)
        return rl_no_memory(&turn->error);

    size_t count = extras->behaviour_count + (on_top || extras->behaviour_count == 0);
    if (count > RELIVE_MAX_BEHAVIOURS)
        return rl_fail(&turn->error, RELIVE_INVALID, "the stack holds %d behaviours already",
                       RELIVE_MAX_BEHAVIOURS);
    relive_receive_fn **stack = rl_grow_array(allocator, extras->behaviours,
                                              &extras->behaviour_capacity, count, sizeof *stack);
    if (!stack)
        return rl_no_memory(&turn->error);
    stack[count - 1] = receive;
    extras->behaviours = stack;
    extras->behaviour_count = count;
    return RELIVE_OK;
}

relive_status relive_become(relive_turn *turn, relive_receive_fn *receive)
{
    return become(turn, receive, false);
}

relive_status relive_become_on_top(relive_turn *turn, relive_receive_fn *receive)
{
    return become(turn, receive, true);
}

relive_status relive_unbecome(relive_turn *turn)
{
    relive_status status = check_plain(turn);
    if (status == RELIVE_OK && turn->cell->extras && turn->cell->extras->behaviour_count)
        turn->cell->extras->behaviour_count--;
    return status;
}

relive_status relive_stash(relive_turn *turn)
{
    relive_status status = rl_turn_check_keepable(turn, "relive_stash");
    if (status != RELIVE_OK)
        return status;
    struct extras *extras = rl_cell_extras(turn->cell, turn->system->host.allocator);
    if (!extras)
        return rl_turn_refuse(turn, rl_no_memory(&turn->error));
    /* With those that the rest of its batch may be about to add. */
    if (extras->stash_count + extras->stashing_count >= turn->cell->actor_class->stash_capacity) {
        struct label label = rl_cell_label(turn->cell);
        return rl_turn_refuse(turn, rl_fail(&turn->error, RELIVE_OVERLOADED,
                                            "the stash of %s is full, with %u messages", label.text,
                                            extras->stash_count));
    }
    extras->stashing_count++;
    turn->disposal = DISPOSAL_STASH;
    return RELIVE_OK;
}

static void empty_stash(struct extras *extras)
{
    rl_queue_append(&extras->unstashed, &extras->stash);
    extras->stash_count = 0;
}

void rl_unstash(relive_turn *turn)
{
    struct extras *extras = turn->cell->extras;
    rl_mailbox_put_back(turn->courier, turn->cell, &extras->unstashed);
    /* Their time in the stash was no backlog. */
    extras->finished_ns = 0;
}

relive_status relive_unstash_all(relive_turn *turn)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    if (!turn->cell->extras)
        return RELIVE_OK;
    empty_stash(turn->cell->extras);
    for (relive_turn *each = &turn->courier->worker->turn; each; each = each->next_item)
        each->unstashes = each->disposal == DISPOSAL_STASH;
    return RELIVE_OK;
}

void rl_stash_turn_away(relive_turn *turn, relive_status reason, const char *why)
{
    struct extras *extras = turn->cell->extras;
    if (!extras)
        return;
    empty_stash(extras);
    for (struct envelope *envelope; (envelope = rl_queue_pop(&extras->unstashed));)
        rl_dead_letter(turn->courier, envelope, reason, why);
}

void rl_behaviour_reset(relive_turn *turn)
{
    struct extras *extras = turn->cell->extras;
    if (!extras)
        return;
    empty_stash(extras);
    rl_unstash(turn);
    extras->behaviour_count = 0;
}
