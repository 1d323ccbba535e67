/* Reaching a server, and waiting for it. Time is the machine's here, whatever the host's clock. */
#ifndef RELIVE_JOURNAL_POSTGRES_DIAL_H
#define RELIVE_JOURNAL_POSTGRES_DIAL_H

#include "journal/postgres/address.h"

#define PG_NO_TIMEOUT (-1)

/* Tries the address's hosts in order, each for that long at most. The connection does not block,
 * and its notices go to `hear`. Fails with RELIVE_NOT_STORED or RELIVE_NO_MEMORY. */
relive_status rl_pg_dial(const struct pg_address *address, int timeout_ms, PQnoticeReceiver hear,
                         void *context, PGconn **handle, relive_error *error);

/* Waits for poll's events on its socket. False if the time ran out. */
bool rl_pg_await(const PGconn *handle, short events, int timeout_ms);

/* Sets the error to libpq's message, as one line. */
void rl_pg_explain(const char *message, relive_status status, relive_error *error);

#endif
