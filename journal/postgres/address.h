/* A store's URL: libpq's, with a few parameters of our own. */
#ifndef RELIVE_JOURNAL_POSTGRES_ADDRESS_H
#define RELIVE_JOURNAL_POSTGRES_ADDRESS_H

#include "base/buffer.h"

#include <libpq-fe.h>
#include <relive/status.h>

enum {
    PG_MAX_NAME_BYTES = 63
};

struct pg_address {
    const struct allocator *allocator;
    char schema[PG_MAX_NAME_BYTES + 1];
    char quoted_schema[2 * PG_MAX_NAME_BYTES + 3]; /* as an identifier in SQL */
    uint32_t lease_ms;
    uint32_t timeout_ms;       /* for a statement that is not slow */
    bool needs_primary;        /* set by a writer, before it connects */
    char *shown;               /* the only form that may be printed */
    PQconninfoOption *options; /* what libpq makes of the rest */
};

/* No error repeats any of the URL that could be a password. */
relive_status rl_pg_address_parse(const struct allocator *allocator, const char *url,
                                  struct pg_address **address, relive_error *error);
/* Takes NULL. */
void rl_pg_address_free(struct pg_address *address);
/* False unless it is 1 to PG_MAX_NAME_BYTES bytes of UTF-8 that PostgreSQL allows as a schema. */
bool rl_pg_address_set_schema(struct pg_address *address, struct slice name);
/* What the URL gives for one of libpq's keywords, or NULL. */
const char *rl_pg_address_option(const struct pg_address *address, const char *keyword);

#endif
