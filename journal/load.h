/* Loading: making a new store from records that have their positions and times already.
 *
 *     rl_load_begin, then rl_load_record and rl_load_snapshot in any mix, rl_load_seal,
 *     rl_load_publish, and always rl_load_free.
 *
 * Nothing is a store at the location until rl_load_publish, also after a kill; the next load or
 * creation there clears what was left. It streams, and remembers only some bytes for each actor.
 * One thread uses a load, and after a failure only frees it. It does not judge what records say. */
#ifndef RELIVE_JOURNAL_LOAD_H
#define RELIVE_JOURNAL_LOAD_H

#include "journal/backend.h"

struct load;

/* RELIVE_EXISTS unless the location is absent, or an empty folder. The plan may be NULL. */
relive_status rl_load_begin(const struct host *host, const char *location,
                            const struct load_plan *plan, struct load **load, relive_error *error);

/* Copies one whole record, which ends at `position`. RELIVE_INVALID if it cannot be parsed, or
 * does not lie wholly past the one before. Positions may skip. */
relive_status rl_load_record(struct load *load, struct slice bytes, uint64_t position,
                             int64_t recorded, relive_error *error);
/* Copies it, in the place of any with the same name and number. */
relive_status rl_load_snapshot(struct load *load, const struct snapshot_entry *entry,
                               struct slice content, relive_error *error);
relive_status rl_load_remove_snapshot(struct load *load, struct slice name, uint64_t seq,
                                      relive_error *error);
/* That of the store which the records come from; see `read_extent`. */
void rl_load_set_forgotten(struct load *load, struct forgotten forgotten);

/* Ends the log, derives the index and the agenda, and syncs. The store's next position is past
 * both `last_position` and the last record. With NULL for `totals`, they are counted from the
 * records. `journal`, unless NULL, gets the new store for reading, which stays the load's. */
relive_status rl_load_seal(struct load *load, uint64_t last_position, const struct totals *totals,
                           relive_journal **journal, relive_error *error);
/* Makes the sealed store appear, durably. Others can own it once the load is freed. */
relive_status rl_load_publish(struct load *load, relive_error *error);
/* Removes all that it made, unless that was published. Takes NULL. */
void rl_load_free(struct load *load);

#endif
