/* A store's folder: who owns it, which generation is current, and making and removing generations.
 *
 * The locks are on the folder itself, so there is no lock file to go stale or be deleted, and a
 * refusal leaves nothing behind. */
#ifndef RELIVE_JOURNAL_LMDB_FOLDER_H
#define RELIVE_JOURNAL_LMDB_FOLDER_H

#include "journal/lmdb/block.h"

#include <limits.h>

#define DATA_FILE "data.mdb"
#define READERS_FILE "lock.mdb"
#define RING_FILE "ring"

struct folder {
    int descriptor;
    bool owning;
    char path[PATH_MAX];        /* absolute, since the host may change its working folder */
    char destination[PATH_MAX]; /* while a new store is built beside its place; else empty */
};

/* What the file CURRENT says. */
struct current {
    uint64_t generation;
    uint8_t store_id[STORE_ID_BYTES];
};

struct path {
    char text[PATH_MAX + 64];
};

/* Locks it too, unless the access is RELIVE_READ. Close it whatever this returns. Where
 * RELIVE_CREATE finds nothing, it opens an empty folder beside the path, which closing removes
 * unless rl_folder_put_in_place came first. */
relive_status rl_folder_open(struct folder *folder, const char *path, relive_access access,
                             relive_error *error);
/* Gives the folder its name, if it lacks it still, and makes that name durable. */
relive_status rl_folder_put_in_place(struct folder *folder, relive_error *error);
/* Removes all that creating a store makes in it. */
void rl_folder_undo_creation(const struct folder *folder);
void rl_folder_close(struct folder *folder);
/* The process that owns the store through another handle, or 0. It disturbs nobody. */
int64_t rl_folder_owner(const struct folder *folder);
/* Whether this process may not write the generation's table of readers, by which an owner knows
 * what pages to leave alone. */
bool rl_folder_is_read_only(const struct folder *folder, uint64_t generation);
/* For such a reader: until the folder is closed, nobody else can own the store. */
relive_status rl_folder_keep_owners_out(const struct folder *folder, relive_error *error);
/* For an owner: RELIVE_OWNED if there is a reader, and until readers are let in again, none can
 * open the store. Let them in whatever this returns. */
relive_status rl_folder_keep_readers_out(const struct folder *folder, relive_error *error);
void rl_folder_let_readers_in(const struct folder *folder);

/* RELIVE_NOT_FOUND if a store may be made here: the folder is empty, or making one was cut short.
 */
relive_status rl_folder_read_current(const struct folder *folder, struct current *current,
                                     relive_error *error);
/* Marks the folder as one whose contents may be thrown away, until the first CURRENT is written. */
relive_status rl_folder_begin_store(const struct folder *folder, relive_error *error);
/* Syncs the generation's folder, and makes it current in one step. After a failure either
 * generation may be the current one. */
relive_status rl_folder_write_current(const struct folder *folder, const struct current *current,
                                      relive_error *error);

/* The path of a generation's file, or with "" of its folder. */
struct path rl_folder_path(const struct folder *folder, uint64_t generation, const char *file);
/* An empty folder, in the place of any leftover. */
relive_status rl_folder_add_generation(const struct folder *folder, uint64_t generation,
                                       relive_error *error);
relive_status rl_folder_sync_generation(const struct folder *folder, uint64_t generation,
                                        relive_error *error);
/* Removes what it can of every generation but this, which CURRENT must name. */
relive_status rl_folder_keep_only(const struct folder *folder, uint64_t generation,
                                  relive_error *error);
/* Fails if a file of another generation is still there. */
relive_status rl_folder_check_only(const struct folder *folder, uint64_t generation,
                                   relive_error *error);
uint64_t rl_folder_bytes(const struct folder *folder, uint64_t generation);

#endif
