/* The shop's kinds as a plug-in, for `relive state` and `relive send`. */
#include "shop.h"

static const relive_kind *const kinds[] = {&order_kind, &stock_kind, NULL};
RELIVE_PLUGIN(kinds);
