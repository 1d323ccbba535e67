/* The nodes' kinds as a plug-in, for `relive state` and `relive verify`. */
#include "account.h"
#include "auditor.h"

static const relive_kind *const kinds[] = {&bank_account, &auditor_kind, NULL};
RELIVE_PLUGIN(kinds);
