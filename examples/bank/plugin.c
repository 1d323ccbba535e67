/* The bank as a plug-in, for `relive send` and `relive state`. */
#include "account.h"

static const relive_kind *const kinds[] = {&bank_account, NULL};
RELIVE_PLUGIN(kinds);
