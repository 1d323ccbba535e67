/* What a build without libpq has in place of the PostgreSQL back end. */
#include "journal/postgres/open.h"

#include "base/error.h"

/* The URL is not repeated, because it may hold a password. */
static relive_status refuse(relive_error *error)
{
    return rl_fail(error, RELIVE_INVALID,
                   "the store is a postgresql:// address, but this build has no PostgreSQL back "
                   "end; name a folder, or build with -Dpostgres=enabled");
}

relive_status rl_pg_open(const struct host *host, const char *url, relive_access access,
                         const struct pg_settings *settings, struct backend **backend,
                         relive_error *error)
{
    (void)host;
    (void)url;
    (void)access;
    (void)settings;
    (void)backend;
    return refuse(error);
}

relive_status rl_pg_start_loader(const struct host *host, const char *url,
                                 const struct load_plan *plan, struct loader **made,
                                 relive_error *error)
{
    (void)host;
    (void)url;
    (void)plan;
    (void)made;
    return refuse(error);
}
