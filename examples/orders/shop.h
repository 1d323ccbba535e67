/* The parts of the shop. */
#ifndef ORDERS_SHOP_H
#define ORDERS_SHOP_H

#include "orders.pb-c.h"

#include <relive/relive.h>
#include <sqlite3.h>

extern const relive_kind order_kind;
extern const relive_kind stock_kind;

/* gateway.c: performs a charge. `host` is the path of the payment service's socket. */
void gateway_perform(void *host, relive_system *system, const relive_effect *effect);

/* table.c: the read model. NULL after saying why. */
sqlite3 *table_open(const char *path);
/* A projection's callbacks, with the database as their context. */
relive_status table_handle(void *context, const relive_event_batch *batch, relive_error *error);
relive_status table_clear(void *context, uint64_t position, relive_error *error);
/* How many orders have not reached their end; -1 if it cannot tell. */
int64_t table_count_unfinished(sqlite3 *database);

#endif
