/* What is stored about an event beside its time: correlation, cause, tags and pairs.
 *
 *     metadata := entry*
 *     entry    := u8 label, varint size, text, NUL
 *
 * A pair is two entries. Readers skip entries with a label that they do not know. */
#ifndef RELIVE_JOURNAL_METADATA_H
#define RELIVE_JOURNAL_METADATA_H

#include "base/message.h"

#include <relive/journal.h>

enum metadata_label {
    LABEL_CORRELATION = 1,
    LABEL_CAUSE = 2,
    LABEL_TAG = 3,
    LABEL_KEY = 4,
    LABEL_VALUE = 5, /* of the key just before it */
};

/* A caller's, borrowed. Each may be NULL. */
struct metadata {
    const char *correlation;
    const char *cause;
    const char *const *tags;
    const relive_pair *pairs;
};

/* RELIVE_INVALID names the text that is empty, too long, no UTF-8, or a key for a second time. */
relive_status rl_metadata_check(const struct metadata *metadata, relive_error *error);
/* 0 if there is nothing to store. */
size_t rl_metadata_size(const struct metadata *metadata);
/* Writes that much, and returns where it ends. */
uint8_t *rl_metadata_put(uint8_t *to, const struct metadata *metadata);

bool rl_metadata_is_well_formed(struct slice stored);

/* The rest take stored bytes that are well formed. */

/* Whether an entry with this label has one of the texts, which end in NULL. */
bool rl_metadata_has(struct slice stored, enum metadata_label label, const char *const *texts);
/* Sets the event's four fields. They point into `stored` and the arena. False without memory. */
bool rl_metadata_lend(struct slice stored, relive_event *event, struct arena *arena);

#endif
