/* Recording and looking up the kinds that actors own. */
#include "recovery/owned_kinds.h"

#include "base/error.h"
#include "journal/journal.h"
#include "journal/writer.h"

static struct agenda_key key_of(const char *kind)
{
    return (struct agenda_key){.list = LIST_KINDS, .owner = rl_digest(rl_slice_of(kind))};
}

relive_status rl_kind_is_owned(relive_journal *journal, const char *kind, bool *is_owned,
                               relive_error *error)
{
    struct agenda_page page = rl_agenda_page(rl_journal_host(journal)->allocator);
    const struct agenda_key key = key_of(kind);
    relive_status status = rl_agenda_get(journal, &key, &page, error);
    *is_owned = status == RELIVE_OK && page.count;
    rl_agenda_page_free(&page);
    return status;
}

static relive_status draft_if_new(relive_journal *journal, struct draft *draft, const char *kind,
                                  relive_error *error)
{
    bool is_owned;
    relive_status status = rl_kind_is_owned(journal, kind, &is_owned, error);
    if (status != RELIVE_OK || is_owned)
        return status;
    const struct agenda_put put = {.key = key_of(kind), .size = strlen(kind)};
    uint8_t *to;
    status = rl_draft_put(draft, &put, &to, NULL, error);
    if (status == RELIVE_OK)
        rl_put_slice(to, rl_slice_of(kind));
    return status;
}

static relive_status record(relive_journal *journal, const relive_kind *const *kinds,
                            relive_error *error)
{
    struct writer *writer = rl_journal_writer(journal);
    struct draft draft = rl_draft(rl_journal_host(journal)->allocator);
    draft.flags = RECORD_SYSTEM;
    struct turn_request request = {.draft = &draft};
    relive_status status = rl_writer_check_ready(writer, &request.failures, error);
    for (size_t i = 0; kinds && kinds[i] && status == RELIVE_OK; i++)
        status = draft_if_new(journal, &draft, kinds[i]->name, error);
    if (status == RELIVE_OK && !rl_draft_is_empty(&draft))
        status = rl_writer_commit(writer, &request, error);
    rl_draft_free(&draft);
    return status;
}

relive_status rl_kinds_record(relive_journal *journal, const relive_kind *const *kinds,
                              relive_error *error)
{
    relive_error cause;
    relive_status status = record(journal, kinds, &cause);
    if (status == RELIVE_NO_MEMORY)
        return rl_no_memory(error);
    if (status != RELIVE_OK)
        rl_log(rl_journal_host(journal), RELIVE_LOG_WARNING, status, NULL,
               "the store could not note this system's kinds, so until the next open nothing keeps "
               "`relive import` out of them: %s",
               cause.message);
    return RELIVE_OK;
}
