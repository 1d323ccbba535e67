/* A wreck: a damaged store, read from its raw bytes and never written. It gives what is intact and
 * true, and says what it cannot vouch for. */
#ifndef RELIVE_JOURNAL_WRECK_H
#define RELIVE_JOURNAL_WRECK_H

#include "journal/agenda.h"
#include "journal/backend.h"
#include "journal/loss.h"

struct wreck;

/* It keeps owners out until it is closed. RELIVE_DAMAGED if nothing of a log is found. */
relive_status rl_wreck_open(const struct host *host, const char *store, struct wreck **wreck,
                            relive_error *error);
/* Takes NULL. */
void rl_wreck_close(struct wreck *wreck);

struct wreck_facts {
    uint64_t position; /* the highest that is known to have been used */
    int64_t recorded;
    bool is_end_known; /* else anything may have come after that position */
    /* Parts that reclaiming had replaced may stand in for lost ones. Their events are true, but
     * they may hold puts whose removes are gone. */
    bool has_old_parts;
    bool has_all_snapshots;
    uint64_t agenda_to;    /* the agenda's table is whole, as of this position; or 0 */
    uint64_t index_to;     /* the position that the index reaches; or 0 */
    uint64_t index_actors; /* how many there were at that position */
    uint64_t max_bytes;    /* the budget, or 0 */
    struct buffer gaps;    /* of struct interval: positions that cannot be read, rising */
};

/* The gaps and `has_old_parts` are known once the records have been walked, and `has_all_snapshots`
 * once the snapshots have. */
const struct wreck_facts *rl_wreck_facts(const struct wreck *wreck);

/* Any status but RELIVE_OK from a callback ends the walk, which then returns it. */
typedef relive_status wreck_record_fn(void *context, const struct record *record, uint64_t position,
                                      int64_t recorded, relive_error *error);
/* In the order of their positions. */
relive_status rl_wreck_records(struct wreck *wreck, wreck_record_fn *each, void *context,
                               relive_error *error);

/* Unless it `is_live`, it may be one that was deleted. */
typedef relive_status wreck_snapshot_fn(void *context, const struct snapshot_entry *entry,
                                        struct slice content, bool is_live, relive_error *error);
/* Those that are whole, each actor's together, and by falling number. */
relive_status rl_wreck_snapshots(struct wreck *wreck, wreck_snapshot_fn *each, void *context,
                                 relive_error *error);

/* Only if `agenda_to` is not 0. Values last until the wreck is closed. */
relive_status rl_wreck_agenda(struct wreck *wreck, agenda_entry_fn *each, void *context,
                              relive_error *error);

/* Whether the index proves that the actor has no history after a position, up to `index_to`. */
bool rl_wreck_index_clears(const struct wreck *wreck, struct slice name, uint64_t after);

#endif
