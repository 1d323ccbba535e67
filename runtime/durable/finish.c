/* relive_finish: a mark on the turn's last record, and an expiry beside it. */
#include "runtime/durable/finish.h"

#include "base/error.h"
#include "runtime/durable/actor.h"
#include "runtime/durable/expiry.h"
#include "runtime/durable/wishes.h"

#include <relive/actor.h>

relive_status relive_finish(relive_turn *turn)
{
    relive_status status = rl_durable_check_storing(turn, "relive_finish");
    if (status == RELIVE_OK)
        turn->draft.flags |= RECORD_FINISHED;
    return status;
}

void rl_finish_reject(relive_turn *turn)
{
    if (turn->verdict == RELIVE_OK && !turn->is_duplicate)
        relive_reject(turn, QUOTED " is finished, and takes no more commands", turn->cell->name);
}

void rl_finish_overrule(relive_turn *turn)
{
    if (turn->verdict != RELIVE_OK)
        return;
    /* Its handler believed that it would take effect, and sent what it did on that belief. */
    rl_turn_withdraw(turn);
    rl_finish_reject(turn);
}

static void release_finish(struct courier *courier, struct envelope *envelope)
{
    rl_durables_note_expiry(rl_durables(courier->system));
    rl_envelope_free(envelope);
}

void rl_finish_carry_out(relive_turn *turn)
{
    struct cell *cell = turn->cell;
    int64_t now = relive_now(turn);
    const struct expiry expiry = {.name = rl_slice(cell->name, cell->name_size),
                                  .cause = EXPIRY_FINISH,
                                  .finished_at = now,
                                  .queue = QUEUE_FINISHED,
                                  .waits_for = now};
    struct envelope *envelope = rl_envelope_create(turn->system, NULL, NULL, false);
    relive_status status =
        envelope ? rl_expiry_put(&turn->draft, &expiry, &turn->error) : rl_no_memory(&turn->error);
    if (status != RELIVE_OK) {
        rl_envelope_free(envelope);
        rl_turn_break(turn, rl_context(&turn->error, status, "cannot finish"));
        return;
    }
    rl_durable_pledge(turn, envelope, release_finish);
    ((struct durable *)cell->durable)->is_finished = true;
    for (relive_turn *rest = turn; rest; rest = rest->next_item)
        rest->wishes.finishes = true;
    /* No later turn could do it, and whoever sent them is waiting. */
    relive_unstash_all(turn);
}
