/* Finds the known word that a mistyped one most likely meant. */
#include "base/suggest.h"

#include <ctype.h>

enum {
    LONGEST_WORD = 63,
    SHORTEST_PREFIX = 3,
};

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool alike(uint8_t a, uint8_t b)
{
    return tolower(a) == tolower(b);
}

/* How many letters must be added, removed, changed or swapped with a neighbour. */
static size_t edit_distance(struct slice a, struct slice b)
{
    uint8_t table[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            size_t best = i + j;
            if (i && j) {
                size_t changed = table[i - 1][j - 1] + !alike(a.data[i - 1], b.data[j - 1]);
                best = least(changed, least(table[i - 1][j], table[i][j - 1]) + 1);
            }
            if (i > 1 && j > 1 && alike(a.data[i - 1], b.data[j - 2]) &&
                alike(a.data[i - 2], b.data[j - 1]))
                best = least(best, table[i - 2][j - 2] + 1U);
            table[i][j] = (uint8_t)best;
        }
    }
    return table[a.size][b.size];
}

void rl_suggest_offer(struct suggestion *suggestion, const char *word)
{
    struct slice typed = suggestion->typed;
    struct slice known = rl_slice_of(word);
    if (typed.size > LONGEST_WORD || known.size > LONGEST_WORD)
        return;
    size_t distance = edit_distance(typed, known);
    bool is_prefix = typed.size >= SHORTEST_PREFIX && typed.size <= known.size &&
                     memcmp(typed.data, known.data, typed.size) == 0;
    if (!is_prefix && distance > (known.size + 1) / 3)
        return;
    if (!suggestion->best || distance < suggestion->distance) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}
