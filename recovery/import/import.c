/* The target of an intake that makes events of the rows, and the store that it writes them to. */
#include "recovery/import/import.h"

#include "base/error.h"
#include "base/host.h"
#include "recovery/import/mapping.h"
#include "recovery/owned_kinds.h"

struct import {
    const struct import_request *request;
    struct import_counts *counts;
    struct host host;
    relive_journal *journal; /* NULL if there is no store yet */
    struct cargo *cargo;     /* NULL until the store is needed for storing */

    /* Of the pass that is under way. */
    const char *name;
    struct agenda_key key;
    struct mapping mapping;
    struct cargo_row row;
    bool is_storing;
    bool has_added;
};

/* ---- The store ---- */

static relive_status open_store(struct import *import, relive_access access, relive_error *error)
{
    const struct import_request *request = import->request;
    relive_status status = request->open_store(request->context, access, &import->journal, error);
    if (access == RELIVE_READ && (status == RELIVE_NOT_FOUND || status == RELIVE_NOT_A_STORE))
        return RELIVE_OK; /* creating it decides whether the place will do */
    bool is_owned = false;
    if (status == RELIVE_OK)
        status = rl_kind_is_owned(import->journal, request->kind, &is_owned, error);
    if (is_owned)
        return rl_fail(error, RELIVE_CONFLICT,
                       "actors own the kind " QUOTED ", and rows would bypass their rules; give "
                       "another --kind, or hand them commands with `relive send`",
                       request->kind);
    return status;
}

static relive_status close_store(struct import *import, relive_error *error)
{
    rl_cargo_close(import->cargo);
    relive_status status = relive_journal_close(import->journal, error);
    import->cargo = NULL;
    import->journal = NULL;
    return status;
}

/* As late as can be, so that input which is refused makes no store. */
static relive_status prepare_to_store(struct import *import, relive_error *error)
{
    if (import->cargo)
        return RELIVE_OK;
    relive_status status = RELIVE_OK;
    if (!import->request->is_dry_run) {
        status = close_store(import, error);
        if (status == RELIVE_OK)
            status = open_store(import, RELIVE_CREATE, error);
    }
    if (status == RELIVE_OK)
        status = rl_cargo_open(&import->host, import->journal, &import->counts->imported,
                               &import->cargo, error);
    return status;
}

/* Only to read, unless another process owns it: then it is refused now, not after a long check. */
static relive_status look_at_store(struct import *import, relive_error *error)
{
    relive_status status = open_store(import, RELIVE_READ, error);
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    if (status != RELIVE_OK || !import->journal || import->request->is_dry_run)
        return status;
    status = relive_journal_describe(import->journal, &info, error);
    return status == RELIVE_OK && info.owner ? prepare_to_store(import, error) : status;
}

/* ---- The target ---- */

static relive_status want(void *context, struct rows *rows, relive_error *error)
{
    return rl_mapping_want(((struct import *)context)->request, rows, error);
}

static relive_status begin(void *context, const struct intake_pass *pass, relive_error *error)
{
    struct import *import = context;
    const char *name = import->name = pass->name;
    import->is_storing = pass->is_storing;
    import->has_added = false;
    if (name)
        import->key = rl_progress_key(import->request->kind, name);
    return rl_mapping_init(&import->mapping, import->request, name, error);
}

static relive_status check(void *context, const struct row *row, relive_error *error)
{
    struct import *import = context;
    return rl_mapping_apply(&import->mapping, row, &import->row, error);
}

static relive_status recall(void *context, struct progress *stored, uint64_t *beyond,
                            relive_error *error)
{
    struct import *import = context;
    relive_status status = import->is_storing ? prepare_to_store(import, error) : RELIVE_OK;
    if (status == RELIVE_OK && import->name && import->journal)
        status = rl_progress_get(import->journal, &import->key, stored, beyond, error);
    return status;
}

static relive_status add(void *context, const int64_t *time, const struct progress *before,
                         const struct progress *after, bool *is_repeat, relive_error *error)
{
    struct import *import = context;
    if (!import->has_added)
        rl_cargo_begin(import->cargo, import->name ? &import->key : NULL, before);
    import->has_added = true;
    import->row.time = time;
    return rl_cargo_add(import->cargo, &import->row, after, is_repeat, error);
}

static relive_status flush(void *context, relive_error *error)
{
    return rl_cargo_flush(((struct import *)context)->cargo, error);
}

relive_status rl_import(const struct import_request *request, struct import_counts *counts,
                        relive_error *error)
{
    *counts = (struct import_counts){0};
    struct import import = {.request = request, .counts = counts, .host = rl_system_host()};
    const struct intake_target target = {
        want, begin, check, recall, add, flush, request->id != NULL, &import};
    relive_status status = look_at_store(&import, error);
    if (status == RELIVE_OK)
        status = rl_intake(&request->input, &target, &counts->rows, error);
    relive_status closed = close_store(&import, status == RELIVE_OK ? error : NULL);
    return status == RELIVE_OK ? closed : status;
}
