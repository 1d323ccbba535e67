/* The durable actor of every row. A ledger.Post becomes a ledger.Posted, and the reply is the
 * state. A row that needs more changes a copy. */
#ifndef BENCH_DURABLE_ACCOUNT_H
#define BENCH_DURABLE_ACCOUNT_H

#include "ledger.pb-c.h"

#include <relive/relive.h>

extern const relive_kind account_kind;

#endif
