/* Changes to the agenda, as sections of a record.
 *
 *     SECTION_PUT    := u8 form, varint index, key, [varint lane, i64 time], the value
 *     SECTION_REMOVE := key
 *     key            := u8 list, 16 bytes of owner, [varint major, varint minor]
 *
 * The form says whether a put is placed, and so has no major and minor, and whether it has a due.
 */
#ifndef RELIVE_JOURNAL_AGENDA_CHANGE_H
#define RELIVE_JOURNAL_AGENDA_CHANGE_H

#include "journal/agenda.h"
#include "journal/record.h"

struct agenda_change {
    bool is_remove; /* then only the entry's key counts */
    bool is_placed; /* so nothing before it has its key */
    struct agenda_entry entry;
};

static inline bool rl_section_is_change(const struct section *section)
{
    return section->tag == SECTION_PUT || section->tag == SECTION_REMOVE;
}

/* For such a section of the record at `position`. The value is borrowed. False if malformed. */
bool rl_change_parse(const struct section *section, uint64_t position,
                     struct agenda_change *change);

/* Takes sections off the reader up to and including the next change. False at the end, or with
 * `failed` set if they are malformed. */
bool rl_change_read(struct reader *sections, uint64_t position, struct agenda_change *change);

/* The one way to say that they are. */
void rl_explain_change(uint64_t position, relive_error *error);
#define rl_fail_change(position, error) \
    (rl_explain_change(position, error), rl_status(RELIVE_DAMAGED))

#endif
