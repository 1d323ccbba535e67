/* The model: every turn that each actor will ever take, as a function of a seed. It never looks at
 * a store. In round n, each actor takes its turn n, counted from 0. */
#ifndef RELIVE_TESTS_POWER_MODEL_H
#define RELIVE_TESTS_POWER_MODEL_H

#include "common.h"
#include "tally.h"

#include <relive/journal.h>

enum {
    TALLIES = 4, /* the first actors; the others are imported, a row for each turn */
    ACTORS = 6,
    MAX_ROUNDS = 64,
    MAX_TURN_EVENTS = 4,
    LARGE_EVENT_BYTES = 34 << 10, /* more than half of the smallest ring */
    LARGE_ROUND = 7,              /* in which the first actor has such an event */
};

struct model_of_turns {
    uint64_t seed;
    size_t event_bytes;                                        /* the most, but for the large one */
    uint64_t seq_after[ACTORS][MAX_ROUNDS + 1];                /* so many rounds */
    uint64_t hashes[ACTORS][MAX_ROUNDS * MAX_TURN_EVENTS + 1]; /* of each event, by its number */
};

void model_init(struct model_of_turns *model, uint64_t seed, size_t event_bytes);
const char *actor_name(size_t actor);
/* ACTORS for a stranger. */
size_t actor_named(struct slice name);
/* Adds the event's data. */
void model_event(const struct model_of_turns *model, size_t actor, uint64_t seq, struct buffer *to);
/* How many rounds bring the actor to exactly this number; past MAX_ROUNDS if it is inside a turn.
 */
size_t model_rounds(const struct model_of_turns *model, size_t actor, uint64_t seq);
/* The state that the events after `after`, up to `seq`, give. */
struct tally model_state(const struct model_of_turns *model, size_t actor, uint64_t after,
                         uint64_t seq);
/* Stores the actor's turn of that round, which must be its next. */
void model_append(const struct model_of_turns *model, relive_journal *journal, size_t actor,
                  size_t round);

#endif
