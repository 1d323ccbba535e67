/* The durable side of a system: its kinds, its journal, and waking actors by name. */
#ifndef RELIVE_RUNTIME_DURABLE_DURABLES_H
#define RELIVE_RUNTIME_DURABLE_DURABLES_H

#include "recovery/state.h"
#include "runtime/core/core.h"
#include "runtime/core/family.h"
#include "snapshot/snapshotter.h"

/* Places for actors to replay in, and those who wait for one, linked by `next_ready`. Each
 * dispatcher has its own, or one that is blocked could keep them all. Under the durables' lock. */
struct places {
    uint32_t free;
    struct cell *first_waiting;
    struct cell *last_waiting;
};

struct durable_kind {
    struct actor_class actor_class; /* first, so that a cell's class is its kind */
    struct model model;
    struct durables *durables;
    const relive_kind *given;
    struct slice name;
    relive_ref guardian;   /* zero for a kind that is spawned */
    struct places *places; /* those of the first kind on its dispatcher */
    struct places own_places;
    /* Adds an actor that is woken by name: rl_family_add, unless the kind can sleep. */
    relive_status (*add)(relive_system *system, const struct birth *birth, struct cell **born,
                         relive_ref *actor, relive_error *error);
};

/* How a durable actor's turn reaches the post, which is built on top of it. */
struct delivery_hooks {
    enum pace (*admit)(struct cell *cell, const struct envelope *envelope);
    bool (*take)(struct cell *cell, struct envelope *envelope);
    void (*doom)(const struct envelope *envelope);
    void (*begin)(relive_turn *turn); /* before the handler, which a verdict keeps from running */
    void (*conclude)(relive_turn *turn); /* once the verdict is final */
};

struct durables {
    struct directory directory;
    relive_system *system;
    relive_journal *journal;
    struct writer *writer;
    struct cluster *cluster; /* the journal's, or NULL */
    struct snapshotter *snapshotter;
    const struct service *const *services; /* ends in NULL */

    /* Each is its service's, and NULL until that has opened. */
    struct post *post;
    const struct delivery_hooks *delivery_hooks;
    struct channels *channels;
    struct schedule *schedule;
    struct effects *effects;
    struct projections *projections;
    struct finisher *finisher; /* also NULL unless the store is shared */
    struct node *node;         /* also NULL unless the store is shared */
    struct control *control;   /* also NULL without a socket */
    struct desk *desk;         /* only for a store in a database */
    struct sweeper *sweeper;   /* also NULL if no kind has history that goes */
    void (*alert_sweeper)(struct sweeper *sweeper);

    pthread_mutex_t lock;

    struct histogram recovery_ns;
    _Atomic uint64_t events_replayed;
    _Atomic uint64_t wakes;
    _Atomic uint64_t sleeps;
    _Atomic uint64_t departures; /* of those counted in `wakes`, by sleep or otherwise */
    struct roster *roster;       /* NULL if no kind sleeps */
    _Atomic uint32_t residents[SHARD_COUNT]; /* see residents.h */

    size_t kind_count;
    struct durable_kind kinds[];
};

size_t rl_kind_count(const relive_kind *const *kinds);

/* Checks the kinds and makes their guardians, without touching the store. Whatever it returns,
 * the system's directory may be set, and then has to be closed. */
relive_status rl_durables_create(relive_system *system, relive_error *error);
/* Takes the journal, whatever it returns. */
relive_status rl_durables_attach(struct durables *durables, relive_journal *journal,
                                 relive_error *error);
/* Once every actor has ended. Takes NULL. */
relive_status rl_durables_close(struct durables *durables, relive_error *error);

/* Waits until all that is behind the gate now has left it. Takes NULL. */
void rl_durables_flush(const struct durables *durables);

/* An expiry may have been committed. From any thread; it never waits. */
static inline void rl_durables_note_expiry(const struct durables *durables)
{
    if (durables->sweeper)
        durables->alert_sweeper(durables->sweeper);
}

/* RELIVE_INVALID unless the name is of the form kind/id, and of one of these kinds. */
relive_status rl_durables_find_kind(const struct durables *durables, const char *name,
                                    struct slice *checked, const struct durable_kind **kind,
                                    relive_error *error);

/* NULL without a store. */
static inline struct durables *rl_durables(const relive_system *system)
{
    return system->directory ? CONTAINER_OF(system->directory, struct durables, directory) : NULL;
}

static inline const struct durable_kind *rl_kind_of_cell(const struct cell *cell)
{
    return (const struct durable_kind *)(const void *)cell->actor_class;
}

#endif
