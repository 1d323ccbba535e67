/* Gives the kinds to the `relive` command, as in `relive send --plugin build/show.so`. */
#include "show.h"

static const relive_kind *const kinds[] = {&show_kind, NULL};
RELIVE_PLUGIN(kinds);
