/* Telling what an audit finds, once its transaction is over. */
#include "journal/postgres/upkeep.h"

#include "base/error.h"
#include "journal/postgres/audit.h"

#include <inttypes.h>

enum {
    MOST_PLACES = 1000 /* of damage that are told one by one */
};

struct damage {
    uint64_t first_position;
    uint64_t last_position;
    relive_error text;
};

struct findings {
    struct pg_audit audit;
    struct buffer damage; /* of struct damage */
    uint64_t counts[PG_FLAW_TOTALS + 1];
    relive_problem columns; /* the positions that have wrong ones */
};

static relive_status note(struct pg_audit *audit, const struct pg_flaw *flaw, relive_error *error)
{
    struct findings *findings = CONTAINER_OF(audit, struct findings, audit);
    uint64_t count = ++findings->counts[flaw->kind];
    if (flaw->kind == PG_FLAW_COLUMNS) {
        if (count == 1)
            findings->columns.first_position = flaw->first_position;
        findings->columns.last_position = flaw->last_position;
    } else if (flaw->kind == PG_FLAW_LOG && count <= MOST_PLACES) {
        struct damage damage = {.first_position = flaw->first_position,
                                .last_position = flaw->last_position};
        rl_error_set(&damage.text, RELIVE_DAMAGED, "%s", flaw->text);
        rl_buffer_append(&findings->damage, &damage, sizeof damage);
    } else if (flaw->kind == PG_FLAW_LOG) {
        struct damage *rest = &ITEMS(struct damage, &findings->damage)[MOST_PLACES - 1];
        rest->last_position = flaw->last_position;
        rl_error_set(&rest->text, RELIVE_DAMAGED,
                     "the table records is damaged in %" PRIu64
                     " more places, from position %" PRIu64 " to %" PRIu64,
                     count - MOST_PLACES + 1, rest->first_position, rest->last_position);
    }
    return findings->damage.failed ? rl_no_memory(error) : RELIVE_OK;
}

static void tell_derived(relive_problem problem, const char *what, uint64_t rows,
                         relive_problem_fn *each, void *context)
{
    if (!rows)
        return;
    relive_error text;
    rl_error_set(&text, RELIVE_DAMAGED,
                 "%s not what the log gives, in %" PRIu64 " row%s; run `relive recover`", what,
                 rows, rows == 1 ? "" : "s");
    problem.status = RELIVE_DAMAGED;
    problem.derived = true;
    problem.text = text.message;
    each(context, &problem);
}

static void tell(const struct findings *findings, relive_problem_fn *each, void *context)
{
    for (size_t i = 0; i < LENGTH(struct damage, &findings->damage); i++) {
        const struct damage *damage = &ITEMS(struct damage, &findings->damage)[i];
        relive_problem problem = {.status = RELIVE_DAMAGED,
                                  .first_position = damage->first_position,
                                  .last_position = damage->last_position,
                                  .text = damage->text.message};
        each(context, &problem);
    }
    const uint64_t *counts = findings->counts;
    const relive_problem placeless = {0};
    tell_derived(findings->columns, "the plain columns of the table records are",
                 counts[PG_FLAW_COLUMNS], each, context);
    tell_derived(placeless, "the agenda of pending work is", counts[PG_FLAW_AGENDA], each, context);
    tell_derived(placeless, "the totals of the table store are", counts[PG_FLAW_TOTALS], each,
                 context);
}

relive_status rl_pg_verify(struct backend *backend, relive_problem_fn *each, void *context,
                           relive_error *error)
{
    struct pg_store *store = rl_pg_store_of(backend);
    struct findings findings = {.audit.found = note, .damage = rl_buffer(store->host.allocator)};
    relive_status status = rl_pg_audit(store, &findings.audit, error);
    if (status == RELIVE_OK)
        tell(&findings, each, context);
    rl_buffer_free(&findings.damage);
    return status;
}
