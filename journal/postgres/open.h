/* The PostgreSQL back end: a store as tables in a schema, which several nodes can share. In a build
 * without libpq, these calls refuse by name. */
#ifndef RELIVE_JOURNAL_POSTGRES_OPEN_H
#define RELIVE_JOURNAL_POSTGRES_OPEN_H

#include "journal/backend.h"

struct pg_settings {
    const char *sole_reason; /* why a writer cannot share the store; NULL makes it a node */
};

relive_status rl_pg_open(const struct host *host, const char *url, relive_access access,
                         const struct pg_settings *settings, struct backend **backend,
                         relive_error *error);

relive_status rl_pg_start_loader(const struct host *host, const char *url,
                                 const struct load_plan *plan, struct loader **made,
                                 relive_error *error);

#endif
