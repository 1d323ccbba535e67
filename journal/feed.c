/* A cursor over all retained events in commit order, and waiting for more of them. */
#include "journal/cursor.h"

#include "journal/lookup.h"
#include "journal/loss.h"
#include "journal/writer.h"

#include <inttypes.h>

enum {
    POLL_MS = 10 /* nobody can wake a reader in another process */
};

struct feed {
    relive_cursor cursor;
    struct deletion_cache deletions;
    bool deletions_are_fresh; /* they were taken in after the list was fetched */
    uint64_t deleted_to;      /* of the record that is being taken apart */
    bool is_at_notice;        /* that record is the notice of an erasure */
    bool has_told_loss;
};

/* A system record can lie past the store's position, and a bookmark there would be refused. */
static void pass_record(relive_cursor *cursor, const struct record *record)
{
    uint64_t position = cursor->list.places[cursor->next_record++].position;
    if (cursor->filter && !(record->flags & RECORD_SYSTEM) && position > cursor->position)
        cursor->position = position;
}

/* Enters it as if it held one event. */
static bool enter_if_notice(relive_cursor *cursor, struct record record)
{
    static const char event[] = "\001\022\002\015" RELIVE_ERASED "\000{}";
    _Static_assert(SECTION_EVENT == 1 && sizeof event - 3 == 022 && RELIVE_JSON == 2 &&
                       sizeof RELIVE_ERASED - 1 == 015,
                   "the notice is not a section with a payload");
    if (!cursor->tells_erasures || !rl_record_starts_with(&record, SECTION_ERASURE) ||
        (cursor->filter && !rl_filter_takes_actor(cursor->filter, record.name)))
        return false;
    record.sections = rl_slice(event, sizeof event - 1);
    record.event_count = 1;
    record.seq_before--;
    rl_cursor_enter(cursor, &record);
    return true;
}

void relive_cursor_tell_erasures(relive_cursor *cursor)
{
    if (cursor)
        cursor->tells_erasures = true;
}

static relive_status enter_next_record(struct feed *feed, relive_error *error)
{
    relive_cursor *cursor = &feed->cursor;
    struct record record = rl_record_list_get(&cursor->list, cursor->next_record);
    feed->is_at_notice = enter_if_notice(cursor, record);
    if (feed->is_at_notice)
        return RELIVE_OK;
    struct last_deletion last = {0};
    bool is_wanted = record.event_count &&
                     (!cursor->filter || rl_filter_takes_actor(cursor->filter, record.name));
    if (is_wanted) {
        relive_error cause;
        relive_status status = feed->deletions_are_fresh
                                   ? RELIVE_OK
                                   : rl_deletion_cache_refresh(&feed->deletions, &cause);
        feed->deletions_are_fresh = status == RELIVE_OK;
        if (status == RELIVE_OK)
            status = rl_deletion_cache_find(&feed->deletions, record.name, &last, &cause);
        /* Damage that may hide a deletion hides no healthy event. The feed tells of it when it gets
         * there, as a deletion lies after what it deletes. */
        if (status != RELIVE_OK && status != RELIVE_DAMAGED)
            return rl_fail(error, status, "%s", cause.message);
    }
    feed->deleted_to = last.deleted_to;
    if (is_wanted && record.seq_before + record.event_count > last.deleted_to)
        rl_cursor_enter(cursor, &record);
    else
        pass_record(cursor, &record);
    return RELIVE_OK;
}

static bool is_at_damage(const relive_cursor *cursor)
{
    return cursor->has_damage &&
           (cursor->next_record == cursor->list.count ||
            cursor->list.places[cursor->next_record].position >= cursor->scan.first_damaged);
}

/* Before any event, so that no projection is built on a history with holes. */
static relive_status tell_loss(struct feed *feed, relive_error *error)
{
    const relive_journal *journal = feed->cursor.journal;
    relive_status status =
        rl_loss_check_feed(journal->backend, journal->host.allocator, feed->cursor.position, error);
    feed->has_told_loss = status == RELIVE_OK || status == RELIVE_DAMAGED;
    return status;
}

static relive_status next_in_feed(relive_cursor *cursor, relive_error *error)
{
    struct feed *feed = CONTAINER_OF(cursor, struct feed, cursor);
    relive_status status = feed->has_told_loss ? RELIVE_OK : tell_loss(feed, error);
    for (bool fetched = false; status == RELIVE_OK;) {
        if (cursor->events_left) {
            if (!rl_cursor_spend(cursor))
                return RELIVE_TIMEOUT;
            status = rl_cursor_take_event(cursor, error);
            if (feed->is_at_notice && cursor->event.position > cursor->position)
                return status;
            /* A bookmark, like a deletion, can fall in the middle of a record. */
            if (cursor->event.position <= cursor->position || cursor->event.seq <= feed->deleted_to)
                continue;
            if (status != RELIVE_OK || rl_cursor_wants_event(cursor))
                return status;
            cursor->position = cursor->event.position;
        } else if (is_at_damage(cursor)) {
            cursor->has_damage = false;
            return rl_fail(error, RELIVE_DAMAGED, "%s", cursor->damage.message);
        } else if (cursor->next_record < cursor->list.count) {
            status = rl_cursor_spend(cursor) ? enter_next_record(feed, error) : RELIVE_TIMEOUT;
        } else if (fetched && !cursor->scan.more) {
            return RELIVE_END;
        } else if (fetched && !rl_cursor_spend(cursor)) {
            /* The first fetch is free, so that the smallest budget still finds the end. */
            return RELIVE_TIMEOUT;
        } else {
            status = rl_cursor_fetch(cursor, NULL, 0, error);
            feed->deletions_are_fresh = false;
            fetched = true;
        }
    }
    return status;
}

/* RELIVE_OK once the log may have grown, else RELIVE_TIMEOUT. A reader sleeps for one poll only. */
static relive_status look_and_sleep(relive_cursor *cursor, int64_t deadline, relive_error *error)
{
    relive_journal *journal = cursor->journal;
    struct log_watch watch = {0};
    /* Watching starts before looking, so that no commit falls between the two. */
    if (journal->writer)
        rl_writer_watch(journal->writer, &watch);
    else if (deadline > rl_deadline_in(&journal->host, POLL_MS))
        deadline = rl_deadline_in(&journal->host, POLL_MS);
    struct totals totals;
    bool whole;
    relive_status status = rl_lookup_totals(journal->backend, &totals, &whole, error);
    if (status == RELIVE_OK) {
        bool grown =
            totals.position > cursor->scan.after || rl_wait(&journal->host, &watch.latch, deadline);
        status = grown ? RELIVE_OK : RELIVE_TIMEOUT;
    }
    if (journal->writer)
        rl_writer_unwatch(journal->writer, &watch);
    return status;
}

static relive_status wait_in_feed(relive_cursor *cursor, int64_t deadline, relive_error *error)
{
    if (cursor->events_left || cursor->is_event_owed || cursor->has_damage ||
        cursor->next_record < cursor->list.count)
        return RELIVE_OK;
    relive_status status;
    do
        status = look_and_sleep(cursor, deadline, error);
    while (status == RELIVE_TIMEOUT && rl_monotonic_ns(&cursor->journal->host) < deadline);
    if (status == RELIVE_TIMEOUT)
        return rl_fail(error, status, "the feed had nothing new in time");
    return status;
}

static void close_feed(relive_cursor *cursor)
{
    rl_deletion_cache_free(&CONTAINER_OF(cursor, struct feed, cursor)->deletions);
}

static relive_status check_bookmark(relive_journal *journal, const relive_bookmark *bookmark,
                                    relive_error *error)
{
    static const uint8_t no_id[sizeof bookmark->store_id];
    if (memcmp(bookmark->store_id, no_id, sizeof no_id) == 0)
        return RELIVE_OK;
    if (memcmp(bookmark->store_id, journal->store_id, sizeof no_id) != 0)
        return rl_fail(error, RELIVE_CONFLICT,
                       "the bookmark is from another store, where positions mean other events; "
                       "read the feed from its start");
    /* A store that was put back from an older copy of its files keeps its id. */
    struct totals totals;
    bool whole;
    relive_status status = rl_lookup_totals(journal->backend, &totals, &whole, error);
    if (whole && bookmark->position > totals.position)
        return rl_fail(error, RELIVE_CONFLICT,
                       "the bookmark is at position %" PRIu64 ", but the store ends at %" PRIu64
                       " and may be an older copy; read the feed from its start",
                       bookmark->position, totals.position);
    return status;
}

relive_status relive_journal_feed(relive_journal *journal, const relive_bookmark *after,
                                  relive_cursor **cursor, relive_error *error)
{
    static const struct cursor_kind kind = {next_in_feed, wait_in_feed, close_feed};
    if (cursor)
        *cursor = NULL;
    if (!journal || !cursor)
        return rl_null_argument(error, "a journal and a place for the cursor");
    relive_status status = after ? check_bookmark(journal, after, error) : RELIVE_OK;
    if (status != RELIVE_OK)
        return status;
    *cursor = rl_cursor_create(journal, &kind, sizeof(struct feed), after ? after->position : 0);
    if (!*cursor)
        return rl_no_memory(error);
    CONTAINER_OF(*cursor, struct feed, cursor)->deletions =
        rl_deletion_cache(journal->backend, journal->host.allocator);
    return RELIVE_OK;
}
