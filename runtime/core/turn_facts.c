/* What an actor can ask about itself and its message during a turn. */
#include "base/error.h"
#include "runtime/core/core.h"

static const relive_ref nobody = {0};

typedef size_t write_fn(const struct cell *cell, char *text, size_t capacity);

/* The turn is const to its user, for whom these calls change nothing. */
static const char *written(const relive_turn *turn, write_fn *write)
{
    size_t capacity = write(turn->cell, NULL, 0) + 1;
    relive_turn *first = &turn->courier->worker->turn;
    char *text = rl_arena_allocate(&first->arena, capacity);
    /* The turn must not succeed with an empty name in place of its own. */
    if (!text) {
        rl_turn_break(first, rl_no_memory(&first->error));
        return "";
    }
    write(turn->cell, text, capacity);
    return text;
}

const char *relive_name(const relive_turn *turn)
{
    if (!rl_turn_is_live(turn))
        return "";
    return turn->cell->name_size ? turn->cell->name : written(turn, rl_cell_write_name);
}

const char *relive_path(const relive_turn *turn)
{
    return rl_turn_is_live(turn) ? written(turn, rl_cell_write_path) : "";
}

relive_ref relive_self(const relive_turn *turn)
{
    return rl_turn_is_live(turn) ? rl_cell_ref(turn->cell) : nobody;
}

relive_ref relive_parent(const relive_turn *turn)
{
    return rl_turn_is_live(turn) && turn->cell->parent ? rl_cell_ref(turn->cell->parent) : nobody;
}

relive_ref relive_sender(const relive_turn *turn)
{
    return rl_turn_is_live(turn) && turn->envelope ? turn->envelope->sender : nobody;
}

void *relive_argument(const relive_turn *turn)
{
    return rl_turn_is_live(turn) ? turn->cell->argument : NULL;
}

void *relive_context(const relive_turn *turn)
{
    return rl_turn_is_live(turn) ? turn->cell->context : NULL;
}

void *relive_host(const relive_turn *turn)
{
    return turn ? turn->system->options.host : NULL;
}

int64_t relive_now(relive_turn *turn)
{
    if (!rl_turn_is_live(turn))
        return 0;
    if (!turn->now)
        turn->now = rl_wall_us(&turn->system->host);
    return turn->now;
}

const char *relive_turn_error(const relive_turn *turn)
{
    return rl_turn_is_live(turn) ? turn->error.message
                                 : "the turn is NULL, or is used outside its callback";
}

uint32_t relive_turn_retry_after_ms(const relive_turn *turn)
{
    return rl_turn_is_live(turn) ? turn->error.retry_after_ms : 0;
}

static bool is_handling(const relive_turn *turn, enum envelope_kind kind)
{
    return rl_turn_is_live(turn) && turn->envelope && turn->envelope->kind == kind;
}

const relive_answer *relive_turn_answer(const relive_turn *turn)
{
    return is_handling(turn, ENVELOPE_TAKEN_ANSWER) ? &turn->envelope->asking->answer : NULL;
}

relive_ref relive_turn_terminated(const relive_turn *turn)
{
    return is_handling(turn, ENVELOPE_TAKEN_NOTICE) ? turn->envelope->sender : nobody;
}

const relive_dead_letter *relive_turn_dead_letter(const relive_turn *turn)
{
    return is_handling(turn, ENVELOPE_DEAD_LETTER) ? &turn->letter : NULL;
}
