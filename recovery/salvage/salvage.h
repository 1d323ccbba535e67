/* What the parts of a salvage share. It reads the wreck's log twice: to judge, and to copy. */
#ifndef RELIVE_RECOVERY_SALVAGE_SALVAGE_H
#define RELIVE_RECOVERY_SALVAGE_SALVAGE_H

#include "base/error.h"
#include "base/table.h"
#include "journal/load.h"
#include "journal/wreck.h"

#include <relive/salvage.h>

struct salvage {
    const struct allocator *allocator;
    struct wreck *wreck;
    const struct wreck_facts *facts;
    struct load *load;
    relive_problem_fn *each;
    void *context;
    relive_salvage_result result;

    struct table actors;
    struct survivor *unfinished; /* whose turn the last record left open */
    struct buffer cuts;          /* of struct interval: records whose turn's end is lost */
    struct table pending;

    uint8_t store_flags; /* of the store's own mark */
    uint8_t earlier_store_flags;
    uint64_t earlier_lost_to;
    uint64_t position; /* the last one of the new log */
    struct buffer record;
};

void rl_salvage_tell(const struct salvage *salvage, const char *actor, struct interval positions,
                     const char *format, ...) RELIVE_PRINTF(4, 5);
/* Appends `record` to the new log, and empties it. */
relive_status rl_salvage_append(struct salvage *salvage, relive_error *error);
/* The last position that may be lost, or 0. */
uint64_t rl_salvage_doubt_to(const struct salvage *salvage);

/* ---- actors.c ---- */

relive_status rl_survivors_note(struct salvage *salvage, const struct record *record,
                                uint64_t position, relive_error *error);
/* After the last record. Copies the snapshots that are to be trusted. */
relive_status rl_survivors_settle(struct salvage *salvage, relive_error *error);
/* Tells each actor's losses, and appends its mark. */
relive_status rl_survivors_mark(struct salvage *salvage, relive_error *error);
void rl_survivors_free(struct salvage *salvage);

/* ---- pending.c ---- */

relive_status rl_pending_note(struct salvage *salvage, const struct record *record,
                              uint64_t position, relive_error *error);
/* Appends the changes that make the agenda right, or else holds it. */
relive_status rl_pending_mend(struct salvage *salvage, relive_error *error);

#endif
