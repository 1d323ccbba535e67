/* Expiries: the agenda's reminders that some of an actor's history may have to go.
 *
 *     key    the digest of the actor's name; with EXPIRY_SNAPSHOT the snapshot's number; the cause
 *     value  i64 when the actor finished (else 0), the name, NUL
 *     due    a queue of the actor's kind, and a place in it
 *
 * A queue is sorted by what its entries wait for, and the kind's settings are applied as it is
 * read. So waiting writes nothing, and a changed setting holds for old entries too. */
#ifndef RELIVE_RUNTIME_DURABLE_EXPIRY_H
#define RELIVE_RUNTIME_DURABLE_EXPIRY_H

#include "journal/agenda.h"

/* These numbers are stored. */
enum expiry_cause {
    EXPIRY_SNAPSHOT = 0, /* put by the turn that takes one */
    EXPIRY_HELD = 1,     /* put by the sweeper, for events that could not go yet */
    EXPIRY_FINISH = 2,   /* put by the turn that finishes */
};

/* So are these. Each says what the due's time is. */
enum expiry_queue {
    QUEUE_TIME = 0,        /* when to look; 0 for at once */
    QUEUE_AGE = 1,         /* when an event was recorded that has to reach the least age */
    QUEUE_FINISHED = 2,    /* when the actor finished */
    QUEUE_PROJECTIONS = 3, /* a position that projections have to reach */
    QUEUE_COUNT
};

struct expiry {
    struct slice name; /* a NUL follows it once it is stored */
    enum expiry_cause cause;
    uint64_t snapshot_seq;
    int64_t finished_at;
    enum expiry_queue queue;
    int64_t waits_for;
};

uint32_t rl_expiry_lane(struct slice kind, enum expiry_queue queue);
relive_status rl_expiry_put(struct draft *draft, const struct expiry *expiry, relive_error *error);
/* It borrows from the entry. False if that is malformed. */
bool rl_expiry_read(const struct agenda_entry *entry, struct expiry *expiry);

#endif
