/* Comparing all that the tables derive from the records with the records, as of one moment. Commits
 * and rewrites go on meanwhile, and wait for nothing. The agenda is folded in memory. */
#ifndef RELIVE_JOURNAL_POSTGRES_AUDIT_H
#define RELIVE_JOURNAL_POSTGRES_AUDIT_H

#include "journal/postgres/store.h"

/* The last two are looked for only once the whole log has been found sound. */
enum pg_flaw_kind {
    PG_FLAW_COLUMNS, /* a sound record's plain columns */
    PG_FLAW_LOG,     /* records are damaged or missing */
    PG_FLAW_AGENDA,
    PG_FLAW_TOTALS,
};

struct pg_flaw {
    enum pg_flaw_kind kind;
    uint64_t first_position; /* both 0 if it has no known place in the log */
    uint64_t last_position;

    const char *text;            /* of the log */
    const struct record *record; /* of columns, with its stamp */
    int64_t recorded;
    struct slice key;                 /* of the agenda */
    const struct agenda_entry *entry; /* what it should be, or NULL for nothing */
    struct totals totals;             /* as they should be */
};

struct pg_audit {
    /* It is lent the flaw, inside the audit's transaction. A failure ends the audit. */
    relive_status (*found)(struct pg_audit *audit, const struct pg_flaw *flaw, relive_error *error);
    struct extent seen; /* set before the first call, but for `forgotten` */
};

relive_status rl_pg_audit(struct pg_store *store, struct pg_audit *audit, relive_error *error);

#endif
