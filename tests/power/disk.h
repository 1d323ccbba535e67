/* The disk as a record leaves it, call by call: what is durable, and what a power loss may take.
 *
 * A file's sync covers its bytes and its size, and not its name. A folder's sync covers the names
 * in it. A rename is kept or lost whole. Nothing else is ordered. */
#ifndef RELIVE_TESTS_POWER_DISK_H
#define RELIVE_TESTS_POWER_DISK_H

#include "common.h"
#include "record.h"

/* A call that no sync has covered yet. */
struct change {
    const struct call *call;
    struct node_of_disk *named; /* what a new name leads to */
    bool is_certain;            /* O_DSYNC has covered it, ahead of its turn */
    bool removes_folder;
};

struct name {
    char text[NAME_BYTES];
    struct node_of_disk *node;
};

struct node_of_disk {
    uint64_t inode;
    bool is_folder;
    const char *first_name;
    struct buffer durable; /* bytes, or a folder's `struct name` */
    struct buffer changes;
};

struct disk {
    struct buffer nodes; /* pointers, the root's first */
    struct buffer syncs; /* pointers to the calls that began those under way */
};

struct disk disk_new(void);
void disk_free(struct disk *disk);
/* The call must outlive the disk, and lie after the earlier ones in memory. */
void disk_apply(struct disk *disk, const struct call *call);
/* NULL for a file that is elsewhere. */
struct node_of_disk *disk_find(const struct disk *disk, uint64_t inode);
/* Whether the call ends a sync that makes something durable. */
bool disk_gains_by(const struct disk *disk, const struct call *call);
bool disk_has_loose_rename(const struct disk *disk);
bool disk_has_loose_folder_removal(const struct disk *disk);

/* Makes a change to a file's bytes or a folder's names, whole. */
void change_apply(const struct change *change, struct buffer *contents);

/* Starts a record with a folder as it is, and all of it durable. */
void record_begin(const char *record, const char *root);
void record_add(const char *record, struct call call);
/* The first call if `call` is NULL; NULL after the last. */
const struct call *record_next(const struct buffer *record, const struct call *call);

#endif
