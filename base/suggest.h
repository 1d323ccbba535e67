/* Finds the known word that a mistyped one most likely meant. A tool header. */
#ifndef RELIVE_BASE_SUGGEST_H
#define RELIVE_BASE_SUGGEST_H

#include "base/bytes.h"

/* Start with `typed` set and the rest zero, and offer each known word. */
struct suggestion {
    struct slice typed;
    const char *best; /* NULL while none is close enough */
    size_t distance;
};

RELIVE_TOOL void rl_suggest_offer(struct suggestion *suggestion, const char *word);

#endif
