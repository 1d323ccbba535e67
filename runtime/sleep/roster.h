/* The roster: which actors have one of the seats that max_awake allows, which wait for one, and
 * which is to sleep next.
 *
 * It decides, and the actors act: it changes an entry's standing and sends its actor an ORDER_LOOK.
 * Its lock is a leaf, and none of these is called with a lock held. */
#ifndef RELIVE_RUNTIME_SLEEP_ROSTER_H
#define RELIVE_RUNTIME_SLEEP_ROSTER_H

#include "runtime/core/core.h"

enum standing {
    STANDING_OUT,     /* has no seat, and wants none */
    STANDING_NEW,     /* was woken by name, and has not asked for a seat yet */
    STANDING_WAITING, /* in the queue for one */
    STANDING_REFUSED, /* has waited in vain */

    /* These have a seat. */
    STANDING_BUSY,  /* has been used since it was last idle, or something keeps it awake */
    STANDING_IDLE,  /* in its kind's list */
    STANDING_ASKED, /* to sleep */
};

struct roster_list {
    struct roster_entry *oldest;
    struct roster_entry *newest;
};

/* Under the roster's lock. */
struct roster_entry {
    struct roster_entry *older;
    struct roster_entry *newer;
    relive_ref actor;
    int64_t since_ns; /* idle or waiting */
    uint64_t serial;  /* orders the idle of different kinds, which a clock's tick cannot */
    uint32_t round;   /* in which it was asked */
    uint32_t kind;
    enum standing standing;
};

struct roster;

relive_status rl_roster_open(relive_system *system, size_t kind_count, struct roster **opened,
                             relive_error *error);
/* Before any entry of the kind exists. */
void rl_roster_set_idle_time(struct roster *roster, size_t kind, uint32_t idle_ms);
/* Takes NULL. */
void rl_roster_close(struct roster *roster);

/* Enters an actor that is about to be made, unless too many wait already. */
relive_status rl_roster_enrol(struct roster *roster, struct roster_entry *entry,
                              relive_error *error);
/* Gives up its seat or its place in the queue, if it has one. */
void rl_roster_withdraw(struct roster *roster, struct roster_entry *entry);

/* The rest is for the actor's own turns. */

/* For one that is asleep. Returns BUSY once it has a seat, WAITING until then, REFUSED once if it
 * waited in vain, or OUT. */
enum standing rl_roster_seek_seat(struct roster *roster, struct roster_entry *entry, bool has_mail);
/* It is no candidate until it is noted as idle again. */
void rl_roster_note_busy(struct roster *roster, struct roster_entry *entry);
/* It has nothing to do. Returns true if it is to sleep. */
bool rl_roster_note_idle(struct roster *roster, struct roster_entry *entry);

/* How many wait for a seat. Takes NULL. */
uint64_t rl_roster_waiting(struct roster *roster);

#endif
