/* A turn being written down, before the journal gives it its numbers. */
#ifndef RELIVE_JOURNAL_DRAFT_H
#define RELIVE_JOURNAL_DRAFT_H

#include "journal/metadata.h"
#include "journal/record.h"

/* Reusable, so that a turn allocates nothing. Each call that adds to it fails, and adds nothing,
 * with RELIVE_NO_MEMORY, or with RELIVE_INVALID past RELIVE_MAX_TURN_BYTES. */
struct draft {
    struct buffer sections;
    struct buffer changes; /* to the agenda, as sections */
    uint64_t event_count;
    uint32_t put_count;
    uint8_t flags;
    struct slice command_id; /* borrowed until the draft is submitted */
    uint64_t delete_to;      /* with RECORD_DELETION */
    bool erases;             /* the same: see journal/erasure.h */
};

static inline struct draft rl_draft(const struct allocator *allocator)
{
    return (struct draft){.sections = rl_buffer(allocator), .changes = rl_buffer(allocator)};
}

/* Whether it has no event, answer or change to the agenda. */
static inline bool rl_draft_is_empty(const struct draft *draft)
{
    return !draft->sections.size && !draft->changes.size;
}

void rl_draft_clear(struct draft *draft);
void rl_draft_free(struct draft *draft);

/* `metadata` and `time` may be NULL. */
relive_status rl_draft_add_event(struct draft *draft, const struct payload *event,
                                 const struct metadata *metadata, const int64_t *time,
                                 relive_error *error);

/* For journal/agenda.h: adds a section to the changes, and gives room for its bytes. */
relive_status rl_draft_add_change(struct draft *draft, uint8_t tag, size_t size, uint8_t **room,
                                  relive_error *error);

/* Tells a repeat of a command from another command under the same id. */
uint64_t rl_command_hash(const relive_message *command);

/* Last of all, the command's id and its answer: RELIVE_OK with a reply or NULL, or RELIVE_REJECTED
 * with a text. */
relive_status rl_draft_set_answer(struct draft *draft, struct slice id, uint64_t command_hash,
                                  relive_status status, const struct payload *reply,
                                  const char *rejection, relive_error *error);

/* Makes an empty draft a deletion. The writer lowers the number to the actor's highest. */
void rl_draft_set_deletion(struct draft *draft, uint64_t to_seq);
/* The same for all its events, after which the actor is gone. It stores nothing unless the actor
 * is finished. */
void rl_draft_set_gone(struct draft *draft);

/* Appends the turn's records, cutting a long turn between events. If memory runs out it leaves `to`
 * as it was, and returns false. Not for a deletion, whose record only the writer can work out. */
bool rl_draft_write(const struct draft *draft, struct slice name, uint64_t seq_before,
                    struct buffer *to);

#endif
