/* The calls that read the agenda, whatever back end holds it. */
#include "base/hash.h"
#include "journal/agenda/span.h"
#include "journal/handle.h"
#include "journal/loss.h"

enum {
    WALK_PAGE_ENTRIES = 1024
};

struct digest rl_digest(struct slice text)
{
    uint8_t hash[16];
    rl_hash_wide(text, hash);
    return (struct digest){rl_get_u64(hash), rl_get_u64(hash + 8)};
}

int rl_agenda_key_compare(const struct agenda_key *a, const struct agenda_key *b)
{
    const uint64_t first[] = {a->list, a->owner.high, a->owner.low, a->major, a->minor};
    const uint64_t second[] = {b->list, b->owner.high, b->owner.low, b->major, b->minor};
    for (size_t i = 0; i < sizeof first / sizeof *first; i++)
        if (first[i] != second[i])
            return first[i] < second[i] ? -1 : 1;
    return 0;
}

void rl_agenda_page_free(struct agenda_page *page)
{
    rl_arena_free(&page->arena);
    rl_release(page->arena.allocator, page->entries);
    *page = rl_agenda_page(page->arena.allocator);
}

static relive_status read_span(relive_journal *journal, struct agenda_span *span,
                               struct agenda_page *page, relive_error *error)
{
    rl_arena_reset(&page->arena);
    page->count = 0;
    return journal->backend->table->read_agenda(journal->backend, span, page, error);
}

relive_status rl_agenda_read(relive_journal *journal, struct agenda_scan *scan,
                             struct agenda_page *page, relive_error *error)
{
    relive_status status =
        rl_loss_check_store(journal->backend, journal->host.allocator, LOSS_HOLDS_AGENDA, error);
    if (status != RELIVE_OK) {
        page->count = 0;
        scan->more = scan->more && status != RELIVE_DAMAGED;
        return status;
    }
    struct agenda_span span = rl_span_of_scan(scan);
    status = read_span(journal, &span, page, error);
    if (status == RELIVE_OK || status == RELIVE_DAMAGED)
        rl_span_update_scan(&span, scan);
    return status;
}

relive_status rl_agenda_get(relive_journal *journal, const struct agenda_key *key,
                            struct agenda_page *page, relive_error *error)
{
    struct agenda_span span = rl_span_of_key(key);
    return read_span(journal, &span, page, error);
}

relive_status rl_agenda_walk(relive_journal *journal, struct agenda_scan scan,
                             agenda_entry_fn *each, void *context, relive_error *error)
{
    struct agenda_page page = rl_agenda_page(journal->host.allocator);
    relive_error cause = {0}, damage = {0};
    relive_status status = RELIVE_OK;
    scan.limit = WALK_PAGE_ENTRIES;
    for (scan.more = true; status == RELIVE_OK && scan.more;) {
        status = rl_agenda_read(journal, &scan, &page, &cause);
        if (status == RELIVE_DAMAGED) {
            damage = cause;
            status = RELIVE_OK;
        } else if (status != RELIVE_OK && error) {
            *error = cause;
        }
        for (size_t i = 0; status == RELIVE_OK && i < page.count; i++)
            status = each(context, &page.entries[i], error);
    }
    rl_agenda_page_free(&page);
    if (status != RELIVE_OK || damage.status == RELIVE_OK)
        return status;
    return rl_fail(error, RELIVE_DAMAGED, "%s", damage.message);
}
