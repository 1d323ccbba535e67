/* Every actor's numbers, gathered while walking the log. */
#ifndef RELIVE_JOURNAL_CENSUS_H
#define RELIVE_JOURNAL_CENSUS_H

#include "base/table.h"
#include "journal/backend.h"

struct census_entry {
    relive_head head;
    uint64_t position; /* of its last record that was counted */
    bool is_marked;    /* see journal/loss.h */
    size_t name_size;
    char name[]; /* with a NUL */
};

struct census {
    struct table actors;
    struct arena arena;
};

static inline struct census rl_census(const struct allocator *allocator)
{
    return (struct census){rl_table(allocator), rl_arena(allocator)};
}

/* Whether the record is part of an actor's history. */
static inline bool rl_census_counts(const struct record *record)
{
    return !(record->flags & RECORD_SYSTEM) && rl_record_is_history(record);
}

/* The actor's entry, which starts at zero. NULL if memory runs out. */
struct census_entry *rl_census_find(struct census *census, struct slice name);
void rl_census_count(struct census_entry *entry, const struct record *record, uint64_t position);
void rl_census_free(struct census *census);

#endif
