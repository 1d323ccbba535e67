/* The agenda: work that is pending, as a keyed fold of the log.
 *
 * A turn can put entries and remove them, atomically with its events. The back end keeps those that
 * are live in a table on disk, in two orders, and can derive it from the log again. The journal
 * does not know what an entry means. Compaction keeps a put for as long as its entry is live. */
#ifndef RELIVE_JOURNAL_AGENDA_H
#define RELIVE_JOURNAL_AGENDA_H

#include "base/arena.h"
#include "base/buffer.h"

#include <relive/journal.h>

/* These numbers are stored. The rooms above say what each list's keys and values hold. */
enum agenda_list {
    LIST_MESSAGES = 1,
    LIST_ATTEMPTS = 2,
    LIST_PARKED = 3,
    LIST_TIMERS = 4,
    LIST_CLOCKS = 5,
    LIST_EFFECTS = 6,
    LIST_OFFSETS = 7,
    LIST_EXPIRIES = 8,
    LIST_SOURCES = 9,
    LIST_KINDS = 10,
    LIST_ERASURES = 11,
    /* One entry, whose key is all zeros. On a shared store, removing the key whose minor is 1 fails
     * the commit if that entry was put after the position in the key's major. */
    LIST_REWINDS = 12,
};

/* Stands for a name, since keys hold none: its XXH3-128. */
struct digest {
    uint64_t high;
    uint64_t low;
};

struct digest rl_digest(struct slice text);

/* Ordered by its fields, first to last. */
struct agenda_key {
    uint8_t list;
    struct digest owner;
    uint64_t major;
    uint64_t minor;
};

int rl_agenda_key_compare(const struct agenda_key *a, const struct agenda_key *b);

/* Where a put stands in the log: its turn's last position, and which of that turn's puts it is,
 * from 0. It never changes, and no other put has it. */
struct place {
    uint64_t position;
    uint32_t index;
};

/* The second order, for entries that ask for it: by list, lane, time and place. */
struct due {
    uint32_t lane;
    int64_t time;
};

/* Replaces any entry with the same key. Of one turn's changes to a key, the last counts. */
struct agenda_put {
    struct agenda_key key;
    bool is_placed; /* its `major` and `minor` are to be its place, so the key is new */
    bool has_due;
    struct due due;
    size_t size; /* of the value */
};

struct draft;

/* `value` gets room to fill in, before more is added to the draft. `index` gets that of its place,
 * and may be NULL. They fail as the draft's other calls do. */
relive_status rl_draft_put(struct draft *draft, const struct agenda_put *put, uint8_t **value,
                           uint32_t *index, relive_error *error);
/* A key that has no entry is no error. */
relive_status rl_draft_remove(struct draft *draft, const struct agenda_key *key,
                              relive_error *error);

struct agenda_entry {
    struct agenda_key key;
    struct place place;
    bool has_due;
    struct due due;
    struct slice value;
};

/* Entries copied out of a back end. */
struct agenda_page {
    struct arena arena; /* holds the values; its allocator holds the entries */
    struct agenda_entry *entries;
    size_t count;
    size_t capacity;
};

static inline struct agenda_page rl_agenda_page(const struct allocator *allocator)
{
    return (struct agenda_page){.arena = rl_arena(allocator)};
}

void rl_agenda_page_free(struct agenda_page *page);

enum agenda_order {
    AGENDA_BY_KEY,   /* the list's entries, from `key` on */
    AGENDA_OF_OWNER, /* the same, as far as they have that key's owner */
    AGENDA_BY_DUE,   /* those of the list and of the lane of `due`, from `due` and `place` on */
};

/* The start is inclusive. Coming out, it has moved past what was read, and past any damage. */
struct agenda_scan {
    enum agenda_order order;
    struct agenda_key key; /* by due, only its list counts */
    struct due due;
    struct place place;
    size_t limit; /* entries, at least 1. A page also ends once it holds a megabyte */
    /* A bit for each shard whose entries are not wanted; only where rl_cluster_is_shared. */
    uint64_t skipped_shards;
    bool more; /* coming out: false once it has reached the end */
};

/* These see every commit that has returned, in this process or another, and nothing that is not
 * durable. They are safe from any thread, wait for no commit, and empty the page first. With
 * RELIVE_DAMAGED the page has what came before the damage; an entry that is given is always right.
 */
relive_status rl_agenda_read(relive_journal *journal, struct agenda_scan *scan,
                             struct agenda_page *page, relive_error *error);
/* The page gets the one entry, or none. */
relive_status rl_agenda_get(relive_journal *journal, const struct agenda_key *key,
                            struct agenda_page *page, relive_error *error);

/* Any status but RELIVE_OK ends the walk, which then returns it. */
typedef relive_status agenda_entry_fn(void *context, const struct agenda_entry *entry,
                                      relive_error *error);
/* Visits all that the scan would read, outside any transaction; its `limit` is ignored. It goes
 * past damage, and says so at the end. */
relive_status rl_agenda_walk(relive_journal *journal, struct agenda_scan scan,
                             agenda_entry_fn *each, void *context, relive_error *error);

#endif
