/* Names and paths. A plain actor's name counts among its siblings. A name with a slash in it is a
 * durable actor's, and counts in the whole system. */
#ifndef RELIVE_RUNTIME_CORE_NAMES_H
#define RELIVE_RUNTIME_CORE_NAMES_H

#include "runtime/core/cell.h"

enum {
    NAME_SHARDS = 16
};

struct name_shard {
    pthread_mutex_t lock;
    struct table table; /* of cells */
};

struct names {
    struct name_shard shards[NAME_SHARDS];
};

void rl_names_init(struct names *names, const struct allocator *allocator);
void rl_names_free(struct names *names);

/* Locks the shard of a name, so that a look-up and what follows from it are one step. `parent` is
 * NULL for a durable name. */
struct name_place {
    struct name_shard *shard;
    uint64_t hash;
    struct cell *cell; /* whoever has the name, or NULL */
};

struct name_place rl_name_lock(struct names *names, const struct cell *parent, struct slice name);

static inline void rl_name_unlock(const struct name_place *place)
{
    pthread_mutex_unlock(&place->shard->lock);
}

/* Starts to fetch what a look-up of this durable name will read first. Takes NULL. */
void rl_name_prefetch(struct names *names, const char *name);
/* Whoever has the name, or zero. */
relive_ref rl_name_find(struct names *names, const struct cell *parent, struct slice name);
/* Frees the cell's name, if it still has it. */
void rl_name_release(struct names *names, struct cell *cell);

/* These are for a cell that cannot end meanwhile. Each cuts its text short to fit, ends it with a
 * NUL, and returns the size that the whole would have. */
size_t rl_cell_write_name(const struct cell *cell, char *text, size_t capacity);
size_t rl_cell_write_path(const struct cell *cell, char *text, size_t capacity);

/* What messages call an actor: a durable one's name, else its path. */
struct label {
    char text[208];
};

struct label rl_cell_label(const struct cell *cell);

/* `from` is where a relative path starts, or NULL. */
relive_status rl_path_find(relive_system *system, const struct cell *from, const char *path,
                           relive_ref *actor, relive_error *error);

#endif
