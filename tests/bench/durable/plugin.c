/* The account, for `relive send`. */
#include "account.h"

#include <relive/plugin.h>

static const relive_kind *const kinds[] = {&account_kind, NULL};

RELIVE_PLUGIN(kinds);
