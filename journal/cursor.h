/* What the two kinds of cursor share: fetching records, and lending their events one by one. */
#ifndef RELIVE_JOURNAL_CURSOR_H
#define RELIVE_JOURNAL_CURSOR_H

#include "journal/filter.h"
#include "journal/handle.h"

struct cursor_kind {
    /* Makes the next event the cursor's `event`. RELIVE_TIMEOUT if the budget runs out first. */
    relive_status (*next)(relive_cursor *cursor, relive_error *error);
    /* NULL if there will never be more. */
    relive_status (*wait)(relive_cursor *cursor, int64_t deadline, relive_error *error);
    /* Frees what the kind has added. May be NULL. */
    void (*close)(relive_cursor *cursor);
};

/* The first member of each kind's own struct. */
struct relive_cursor {
    const struct cursor_kind *kind;
    relive_journal *journal;
    relive_head head;
    uint64_t position; /* of the last event that was lent, or that a feed's filter passed over */
    const relive_filter *filter; /* or NULL */
    struct arena filter_memory;
    bool tells_erasures;
    size_t budget; /* of records and events that this call may still look at */

    bool is_replay;       /* it must not pass over lost events that a snapshot covered */
    bool has_passed_loss; /* it has left out events whose loss is accepted */

    struct scan scan;
    struct record_list list;
    size_t next_record;
    bool has_damage; /* the back end met some, which has not been told yet */
    relive_error damage;

    /* The record that is being taken apart. */
    struct reader sections;
    uint64_t events_left;
    uint64_t seq_before_next;
    uint64_t last_position;
    bool is_actor_wanted; /* by the filter */

    struct stored_event stored;
    struct arena decoded;
    relive_event event;
    bool is_event_owed; /* there was no memory to lend it */
};

/* `size` zeroed bytes, with the common part set up; or NULL. */
relive_cursor *rl_cursor_create(relive_journal *journal, const struct cursor_kind *kind,
                                size_t size, uint64_t after_position);

/* Replaces the list with the subject's next records, or the log's if it is NULL. Damage is kept in
 * the cursor, and is no failure. After a failure the same records can be asked for again. */
relive_status rl_cursor_fetch(relive_cursor *cursor, const struct subject *subject,
                              uint64_t from_seq, relive_error *error);

/* Moves on to the list's next record, which the caller has got already. */
static inline void rl_cursor_enter(relive_cursor *cursor, const struct record *record)
{
    const struct record_place *place = &cursor->list.places[cursor->next_record++];
    cursor->sections = rl_reader(record->sections);
    cursor->events_left = record->event_count;
    cursor->seq_before_next = record->seq_before;
    cursor->last_position = place->position;
    cursor->event.actor = (const char *)record->name.data;
    cursor->is_actor_wanted =
        !cursor->filter || rl_filter_takes_actor(cursor->filter, record->name);
    cursor->event.recorded = place->recorded;
    cursor->event.command_id = NULL;
    if (record->flags & RECORD_COMMAND) {
        /* A copy, so that the caller's record can stay in registers. */
        struct record copy = *record;
        struct slice id;
        if (rl_record_command_id(&copy, &id))
            cursor->event.command_id = (const char *)id.data;
    }
}

/* Makes the record's next event the cursor's `event`; there must be one left. If it is malformed,
 * that is RELIVE_DAMAGED, and the rest of the record is passed over. */
relive_status rl_cursor_take_event(relive_cursor *cursor, relive_error *error);

/* Takes one off the budget. False if none is left. */
static inline bool rl_cursor_spend(relive_cursor *cursor)
{
    return cursor->budget && cursor->budget--;
}

/* Whether the filter lets the event pass that was just taken. */
static inline bool rl_cursor_wants_event(const relive_cursor *cursor)
{
    return !cursor->filter ||
           (cursor->is_actor_wanted && rl_filter_takes_event(cursor->filter, &cursor->stored));
}

/* "event 3" or "events 3 to 5", for messages. */
struct span_text {
    char text[64];
};

struct span_text rl_span_text(uint64_t first_seq, uint64_t last_seq);

#endif
