/* Requests and replies as rows: see journal/exchange.h and sql/exchange.sql. */
#ifndef RELIVE_JOURNAL_POSTGRES_EXCHANGE_H
#define RELIVE_JOURNAL_POSTGRES_EXCHANGE_H

#include "journal/exchange.h"

const struct exchange_table *rl_pg_exchange_table(void);

#endif
