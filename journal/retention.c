/* What compaction keeps of each record. The totals are the same before and after.
 *
 * - An epoch is dropped, and a schema is kept.
 * - A put to the agenda is kept while its entry is live: see agenda/sieve.h.
 * - A deleted event is dropped, with its metadata and time. Its record keeps its last position.
 * - A command id and its answer outlast the turn's events by a set time: see answers.c.
 * - An actor's last deletion stands in for the earlier ones, for event 1, and for its finish.
 * - Of an erased actor's turns, only hashes of the command ids stay: see erasure.h. */
#include "journal/retention.h"

#include "base/options.h"
#include "journal/agenda/sieve.h"
#include "journal/answers.h"
#include "journal/erasure.h"
#include "journal/handle.h"
#include "journal/lookup.h"
#include "journal/walk.h"

#include <inttypes.h>

enum {
    DEFAULT_RANGE_EVENTS = 1000000
};

struct retention {
    relive_journal *journal;
    bool has_begun;       /* it has looked at the store since the records at hand were read */
    bool is_clean_before; /* see struct keeper; else a record that cancels another must stay */
    const struct table *erasures; /* those that are pending; NULL unless it is a compaction */
    struct deletion_cache deletions;
    struct agenda_sieve sieve;
    struct buffer sections;
    struct buffer aged;
    struct buffer rewritten;
};

static relive_status malformed(const struct record *record, uint64_t position, relive_error *error)
{
    return rl_fail(error, RELIVE_DAMAGED,
                   QUOTED ": the record at position %" PRIu64 " is malformed; run `relive verify`",
                   (const char *)record->name.data, position);
}

static relive_status rewrite(struct retention *retention, const struct record *record,
                             struct slice *kept, relive_error *error)
{
    rl_buffer_clear(&retention->rewritten);
    rl_record_write(&retention->rewritten, record);
    if (retention->rewritten.failed)
        return rl_no_memory(error);
    *kept = rl_buffer_slice(&retention->rewritten);
    return RELIVE_OK;
}

static relive_status count_deletion(void *count, const struct record *record, uint64_t position,
                                    relive_error *error)
{
    struct deletion deletion;
    if (!rl_record_deletion(record, &deletion))
        return malformed(record, position, error);
    *(uint64_t *)count += 1 + deletion.replaces;
    return RELIVE_OK;
}

static relive_status keep_last_deletion(struct retention *retention, struct record record,
                                        const struct last_deletion *last, struct slice *kept,
                                        relive_error *error)
{
    uint64_t count = 0;
    struct subject subject = {.kind = SUBJECT_DELETION, .name = record.name};
    struct walk walk = {.subject = &subject, .record = count_deletion, .context = &count};
    relive_journal *journal = retention->journal;
    relive_status status = rl_walk(journal->backend, journal->host.allocator, &walk, error);
    if (status != RELIVE_OK)
        return status;
    uint8_t section[DELETION_MAX_BYTES];
    struct deletion deletion = {.deleted_to = last->deleted_to,
                                .stands_in = last->deleted_to != 0, /* else it never had an event */
                                .is_gone = last->is_gone,
                                .is_erased = last->is_erased,
                                .replaces = count - 1};
    record.sections = rl_deletion_put(section, &deletion);
    return rewrite(retention, &record, kept, error);
}

static relive_status drop_events(struct retention *retention, struct record record,
                                 uint64_t position, uint64_t deleted_to, struct slice *kept,
                                 relive_error *error)
{
    struct buffer *sections = &retention->sections;
    struct reader reader = rl_reader(record.sections);
    bool is_needed = false;
    rl_buffer_clear(sections);
    for (struct section section; rl_section_read(&reader, &section);) {
        bool is_of_event = section.tag == SECTION_EVENT || section.tag == SECTION_METADATA ||
                           section.tag == SECTION_EVENT_TIME;
        if (!is_of_event || record.seq_before >= deleted_to || !record.event_count) {
            rl_buffer_append_u8(sections, section.tag);
            rl_buffer_append_sized(sections, section.bytes);
            is_needed = is_needed || section.tag != SECTION_COMMAND;
        } else if (section.tag == SECTION_EVENT) {
            record.seq_before++;
            record.event_count--;
        }
    }
    if (reader.failed || (record.event_count && record.seq_before < deleted_to))
        return malformed(&record, position, error);
    if (sections->failed)
        return rl_no_memory(error);
    record.sections = rl_buffer_slice(sections);
    return is_needed ? rewrite(retention, &record, kept, error) : RELIVE_OK;
}

static relive_status keep_turn(struct retention *retention, const struct record *record,
                               uint64_t position, struct slice *kept, relive_error *error)
{
    /* Only now have the records been read, so this look knows every deletion among them. */
    relive_status status =
        retention->has_begun ? RELIVE_OK : rl_deletion_cache_refresh(&retention->deletions, error);
    retention->has_begun = true;
    struct last_deletion last;
    if (status == RELIVE_OK)
        status = rl_deletion_cache_find(&retention->deletions, record->name, &last, error);
    if (status != RELIVE_OK)
        return status;

    if (record->flags & RECORD_DELETION) {
        if (position > last.position)
            return rl_fail(error, RELIVE_DAMAGED,
                           QUOTED ": the index lacks the deletion at position %" PRIu64
                                  "; run `relive recover`",
                           (const char *)record->name.data, position);
        return position == last.position
                   ? keep_last_deletion(retention, *record, &last, kept, error)
                   : RELIVE_OK;
    }
    if (rl_erasures_cover(retention->erasures, record, position)) {
        struct record scrubbed = *record;
        if (!rl_record_scrub(&scrubbed, &retention->aged))
            return retention->aged.failed ? rl_no_memory(error)
                                          : malformed(record, position, error);
        return scrubbed.sections.size ? rewrite(retention, &scrubbed, kept, error) : RELIVE_OK;
    }
    if (rl_record_is_trimmed(record, position, &last)) {
        struct record aged = *record;
        return rl_record_age(retention->journal, &aged, &last, &retention->aged)
                   ? drop_events(retention, aged, position, last.deleted_to, kept, error)
                   : rl_no_memory(error);
    }
    if (record->event_count && record->seq_before < last.deleted_to)
        return drop_events(retention, *record, position, last.deleted_to, kept, error);
    *kept = record->bytes;
    return RELIVE_OK;
}

/* A turn that is left with nothing stays while it is the newest, since the totals name it. */
static relive_status keep_if_newest(struct retention *retention, const struct record *record,
                                    uint64_t position, struct slice *kept, relive_error *error)
{
    struct backend *backend = retention->journal->backend;
    struct totals totals;
    relive_status status = backend->table->totals(backend, &totals, error);
    return status == RELIVE_OK && position >= totals.position
               ? rewrite(retention, record, kept, error)
               : status;
}

static relive_status keep(void *context, const struct record *record, uint64_t position,
                          struct slice *kept, relive_error *error)
{
    struct retention *retention = context;
    struct record sifted = *record;
    relive_status status = RELIVE_OK;
    *kept = rl_slice(NULL, 0);
    if (retention->erasures && atomic_load(&retention->journal->is_closing))
        return rl_fail(error, RELIVE_STOPPED, "the journal is being closed");
    retention->sieve.keeps_removes = !retention->is_clean_before;
    if (record->flags & RECORD_AGENDA)
        status = rl_agenda_sift(&retention->sieve, &sifted, position, error);
    if (status != RELIVE_OK)
        return status;
    if (record->flags & RECORD_SYSTEM) {
        if (sifted.sections.size)
            *kept = sifted.bytes;
        return RELIVE_OK;
    }
    if (!sifted.sections.size && !rl_record_is_history(&sifted))
        return keep_if_newest(retention, &sifted, position, kept, error);
    return keep_turn(retention, &sifted, position, kept, error);
}

static struct retention retention_of(relive_journal *journal)
{
    const struct allocator *allocator = journal->host.allocator;
    return (struct retention){.journal = journal,
                              .is_clean_before = true,
                              .sieve = rl_agenda_sieve(journal),
                              .deletions = rl_deletion_cache(journal->backend, allocator),
                              .sections = rl_buffer(allocator),
                              .aged = rl_buffer(allocator),
                              .rewritten = rl_buffer(allocator)};
}

static void free_retention(struct retention *retention)
{
    rl_buffer_free(&retention->rewritten);
    rl_buffer_free(&retention->aged);
    rl_buffer_free(&retention->sections);
    rl_agenda_sieve_free(&retention->sieve);
    rl_deletion_cache_free(&retention->deletions);
}

static void begin_stretch(void *context, bool is_clean_before)
{
    struct retention *retention = context;
    retention->has_begun = false;
    retention->is_clean_before = is_clean_before;
}

bool rl_keeper_init(struct keeper *keeper, relive_journal *journal)
{
    struct retention *retention = rl_allocate(journal->host.allocator, sizeof *retention);
    if (retention)
        *retention = retention_of(journal);
    *keeper = (struct keeper){begin_stretch, keep, retention};
    return retention != NULL;
}

void rl_keeper_free(struct keeper *keeper)
{
    struct retention *retention = keeper->context;
    if (!retention)
        return;
    free_retention(retention);
    rl_release(retention->journal->host.allocator, retention);
}

relive_status rl_journal_rewrite_room(relive_journal *journal, struct rewrite_room *room,
                                      relive_error *error)
{
    if (!journal || !room)
        return rl_null_argument(error, "a journal and a place for the answer");
    struct backend *backend = journal->backend;
    *room = (struct rewrite_room){.available = UINT64_MAX};
    return backend->table->measure_rewrite ? backend->table->measure_rewrite(backend, room, error)
                                           : RELIVE_OK;
}

relive_status rl_journal_check_may_rewrite(relive_journal *journal, bool exceed_budget,
                                           relive_error *error)
{
    struct rewrite_room room;
    relive_status status = RELIVE_OK;
    if (!exceed_budget && journal->writer && journal->backend->table->check_may_compact)
        status = journal->backend->table->check_may_compact(journal->backend, error);
    if (status == RELIVE_OK)
        status = rl_journal_rewrite_room(journal, &room, error);
    if (status == RELIVE_OK && room.needed > room.available)
        return rl_fail(error, RELIVE_NOT_STORED,
                       "rewriting the store needs up to %" PRIu64
                       " bytes beside its files, and the disk has %" PRIu64 "; free some room",
                       room.needed, room.available);
    return status;
}

relive_status rl_journal_rewrite(relive_journal *journal, uint64_t range_events,
                                 const struct table *erasures, relive_error *error)
{
    struct retention retention = retention_of(journal);
    retention.erasures = erasures;
    relive_status status = journal->backend->table->compact(
        journal->backend, range_events ? range_events : DEFAULT_RANGE_EVENTS, keep, &retention,
        error);
    free_retention(&retention);
    return status;
}

relive_status relive_journal_compact(relive_journal *journal, const relive_compact_options *given,
                                     relive_error *error)
{
    relive_compact_options options;
    relive_status status = rl_journal_check_may_change(journal, error);
    if (status == RELIVE_OK)
        status = rl_options_read(&options, sizeof options, given, "relive_compact_options", error);
    if (status != RELIVE_OK)
        return status;
    const struct table none = rl_table(journal->host.allocator);
    pthread_mutex_lock(&journal->rewriting);
    status = rl_journal_check_may_rewrite(journal, options.exceed_budget, error);
    if (status == RELIVE_OK)
        status = rl_journal_rewrite(journal, options.range_events, &none, error);
    pthread_mutex_unlock(&journal->rewriting);
    return status;
}
