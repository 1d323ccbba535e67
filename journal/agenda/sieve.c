/* Sifting a record's changes against the agenda as it is now. */
#include "journal/agenda/sieve.h"

#include "journal/agenda/change.h"
#include "journal/handle.h"

struct agenda_sieve rl_agenda_sieve(relive_journal *journal)
{
    return (struct agenda_sieve){.journal = journal,
                                 .page = rl_agenda_page(journal->host.allocator),
                                 .sections = rl_buffer(journal->host.allocator),
                                 .rewritten = rl_buffer(journal->host.allocator)};
}

void rl_agenda_sieve_free(struct agenda_sieve *sieve)
{
    rl_agenda_page_free(&sieve->page);
    rl_buffer_free(&sieve->sections);
    rl_buffer_free(&sieve->rewritten);
}

static relive_status must_stay(struct agenda_sieve *sieve, const struct section *section,
                               uint64_t position, bool *stays, relive_error *error)
{
    struct agenda_change change;
    if (!rl_change_parse(section, position, &change))
        return rl_fail_change(position, error);
    if (change.is_remove) {
        *stays = sieve->keeps_removes;
        return RELIVE_OK;
    }
    const struct agenda_page *page = &sieve->page;
    relive_status status = rl_agenda_get(sieve->journal, &change.entry.key, &sieve->page, error);
    *stays = page->count && page->entries[0].place.position == position &&
             page->entries[0].place.index == change.entry.place.index;
    return status;
}

relive_status rl_agenda_sift(struct agenda_sieve *sieve, struct record *record, uint64_t position,
                             relive_error *error)
{
    struct buffer *sections = &sieve->sections;
    struct reader reader = rl_reader(record->sections);
    bool has_changes = false;
    rl_buffer_clear(sections);
    for (struct section section; rl_section_read(&reader, &section);) {
        bool stays = true;
        if (rl_section_is_change(&section)) {
            relive_status status = must_stay(sieve, &section, position, &stays, error);
            if (status != RELIVE_OK)
                return status;
            has_changes = has_changes || stays;
        }
        if (stays) {
            rl_buffer_append_u8(sections, section.tag);
            rl_buffer_append_sized(sections, section.bytes);
        }
    }
    if (reader.failed)
        return rl_fail_change(position, error);
    if (sections->failed)
        return rl_no_memory(error);
    record->sections = rl_buffer_slice(sections);
    if (!has_changes)
        record->flags &= (uint8_t)~RECORD_AGENDA;
    rl_buffer_clear(&sieve->rewritten);
    rl_record_write(&sieve->rewritten, record);
    record->bytes = rl_buffer_slice(&sieve->rewritten);
    return sieve->rewritten.failed ? rl_no_memory(error) : RELIVE_OK;
}
