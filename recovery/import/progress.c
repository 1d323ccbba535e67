/* Writing and reading the progress of a source. */
#include "recovery/import/progress.h"

#include "base/error.h"
#include "journal/journal.h"

#include <inttypes.h>

enum {
    PROGRESS_BYTES = 8 + 8 + 1,
    HAS_IDS = 1,
    IS_FOLLOWED = 2,
};

struct agenda_key rl_progress_key(const char *scope, const char *source)
{
    struct digest numbers = rl_digest(rl_slice_of(scope));
    return (struct agenda_key){LIST_SOURCES, rl_digest(rl_slice_of(source)), numbers.high,
                               numbers.low};
}

relive_status rl_progress_put(struct draft *draft, const struct agenda_key *key,
                              const struct progress *progress, relive_error *error)
{
    const struct agenda_put put = {.key = *key, .size = PROGRESS_BYTES};
    uint8_t *to;
    relive_status status = rl_draft_put(draft, &put, &to, NULL, error);
    if (status != RELIVE_OK)
        return status;
    rl_put_u64(to, progress->rows);
    rl_put_u64(to + 8, progress->hash);
    to[16] = (progress->has_ids ? HAS_IDS : 0) | (progress->is_followed ? IS_FOLLOWED : 0);
    return RELIVE_OK;
}

/* A commit's rows have neighbouring positions. The next owner's epoch leaves a gap after them. */
static relive_status count_followers(relive_journal *journal, uint64_t position, uint64_t *count,
                                     relive_error *error)
{
    relive_cursor *feed = NULL;
    relive_status status =
        relive_journal_feed(journal, &(relive_bookmark){.position = position}, &feed, error);
    while (status == RELIVE_OK) {
        const relive_event *event;
        status = relive_cursor_next(feed, &event, error);
        if (status != RELIVE_OK || event->position != position + *count + 1)
            break;
        ++*count;
    }
    relive_cursor_close(feed);
    return status == RELIVE_END ? RELIVE_OK : status;
}

static relive_status parse(const struct agenda_entry *entry, struct progress *progress,
                           relive_error *error)
{
    struct reader reader = rl_reader(entry->value);
    progress->rows = rl_read_u64(&reader);
    progress->hash = rl_read_u64(&reader);
    uint8_t flags = rl_read_u8(&reader);
    progress->has_ids = flags & HAS_IDS;
    progress->is_followed = flags & IS_FOLLOWED;
    if (reader.failed)
        return rl_fail(error, RELIVE_DAMAGED,
                       "the progress of an import at position %" PRIu64 " is malformed",
                       entry->place.position);
    return RELIVE_OK;
}

relive_status rl_progress_get(relive_journal *journal, const struct agenda_key *key,
                              struct progress *progress, uint64_t *beyond, relive_error *error)
{
    *progress = (struct progress){0};
    *beyond = 0;
    struct agenda_page page = rl_agenda_page(rl_journal_host(journal)->allocator);
    relive_status status = rl_agenda_get(journal, key, &page, error);
    if (status == RELIVE_OK && page.count)
        status = parse(&page.entries[0], progress, error);
    if (status == RELIVE_OK && progress->is_followed)
        status = count_followers(journal, page.entries[0].place.position, beyond, error);
    rl_agenda_page_free(&page);
    return status;
}
