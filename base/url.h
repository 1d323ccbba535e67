/* Tells a store on a PostgreSQL server from one in a folder. A tool header. */
#ifndef RELIVE_BASE_URL_H
#define RELIVE_BASE_URL_H

#include <stdbool.h>
#include <string.h>
#include <strings.h>

/* In any letter case, so that a slip there is an error and does not name a folder. */
static inline bool rl_is_database_url(const char *store)
{
    return strncasecmp(store, "postgresql://", strlen("postgresql://")) == 0 ||
           strncasecmp(store, "postgres://", strlen("postgres://")) == 0;
}

/* Whether a name holds an address, or a piece of one, which a password could be part of. */
static inline bool rl_may_hold_password(const char *name)
{
    return strstr(name, "://") || strcasestr(name, "password=") || strcasestr(name, "pwd=");
}

#endif
