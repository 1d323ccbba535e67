/* How long the command id and answer of a turn outlast its events. */
#ifndef RELIVE_JOURNAL_ANSWERS_H
#define RELIVE_JOURNAL_ANSWERS_H

#include "journal/lookup.h"

/* In place of a command's hash, it marks an id that never expires. A file of rows may be imported
 * again after any length of time. */
#define LASTING_COMMAND_HASH ((uint64_t)0x696d706f72746564) /* "imported" */

/* Whether the deletion has taken all of the record's events; or, if it has none, all before it. */
static inline bool rl_record_is_trimmed(const struct record *record, uint64_t position,
                                        const struct last_deletion *last)
{
    return position < last->position &&
           record->seq_before + record->event_count <= last->deleted_to;
}

/* For a trimmed record. Takes off the mark of a finish, which the deletion now bears, and the id
 * and answer once their time is up; until then it stamps them, which adds 10 bytes. The new
 * sections are in `scratch`. False if memory runs out. */
bool rl_record_age(const relive_journal *journal, struct record *record,
                   const struct last_deletion *last, struct buffer *scratch);

#endif
