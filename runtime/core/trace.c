/* A turn's correlation and cause. */
#include "base/error.h"
#include "runtime/core/turn.h"

#include <relive/limits.h>

void rl_turn_set_trace(relive_turn *turn, const char *correlation, const char *cause)
{
    turn->trace = (struct trace){correlation, cause};
}

const char *relive_correlation(const relive_turn *turn)
{
    return rl_turn_is_live(turn) ? turn->trace.correlation : NULL;
}

relive_status relive_set_correlation(relive_turn *turn, const char *correlation)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    const char *copy = NULL;
    if (correlation) {
        struct slice text;
        relive_status status =
            rl_name_check(correlation, RELIVE_MAX_ID_BYTES, "the correlation", &text, &turn->error);
        if (status != RELIVE_OK)
            return rl_turn_break(turn, status);
        copy = rl_arena_copy_text(&turn->arena, text.data, text.size);
        if (!copy)
            return rl_turn_break(turn, rl_no_memory(&turn->error));
    }
    turn->trace.correlation = copy;
    return RELIVE_OK;
}

const char *relive_cause(const relive_turn *turn)
{
    if (!rl_turn_is_live(turn))
        return NULL;
    if (turn->trace.cause)
        return turn->trace.cause;
    return turn->envelope && turn->envelope->kind == ENVELOPE_MAIL ? turn->envelope->note : NULL;
}
