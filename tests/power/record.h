/* The record of a run: all that processes did to files, and what they printed, in one order. */
#ifndef RELIVE_TESTS_POWER_RECORD_H
#define RELIVE_TESTS_POWER_RECORD_H

#include <stdint.h>

/* The recorder's environment. */
#define RECORD_VARIABLE "POWER_RECORD"   /* the file to add to */
#define KILL_VARIABLE "POWER_KILL_AT"    /* SIGKILL before this sync, counted from 1; or 0 */
#define KILL_IN_VARIABLE "POWER_KILL_IN" /* that counts only paths that end in this */
#define SLOW_VARIABLE "POWER_SLOW"       /* 1: syncs but the ring's last while others can go on */

enum call_kind {
    CALL_ROOT = 1,    /* `inode` is the folder that stands for the disk */
    CALL_STEP,        /* the workload's step `number` begins */
    CALL_STEP_END,    /* its process has gone; `number` is an `enum ending` */
    CALL_OUTPUT,      /* bytes on standard output */
    CALL_WRITE,       /* bytes at the offset `number` */
    CALL_DSYNC_WRITE, /* the same by O_DSYNC: the thread's next CALL_DSYNC_END covers it alone */
    CALL_DSYNC_END,
    CALL_APPENDED, /* the whole of a file that stdio appends to, out of the recorder's sight */
    CALL_RESIZE,   /* to `number` bytes */
    CALL_SYNC,
    CALL_SYNC_END, /* covers what came before the thread's CALL_SYNC */
    CALL_CREATE,   /* `name` in `folder` is the new file `inode` */
    CALL_MKDIR,
    CALL_LINK,
    CALL_REMOVE,
    CALL_RENAME, /* to `new_name` in the folder `number` */
};

enum ending {
    ENDED_WELL,
    ENDED_BY_KILL,
    ENDED_REFUSING,
};

enum {
    NAME_BYTES = 64
};

/* `size` bytes follow it, and then zeros up to a multiple of 8. */
struct call {
    uint32_t kind;
    uint32_t thread;
    uint64_t inode;
    uint64_t folder;
    uint64_t number;
    uint64_t size;
    char name[NAME_BYTES];
    char new_name[NAME_BYTES];
};

static inline uint64_t call_padding(uint64_t size)
{
    return -size % 8;
}

static inline const uint8_t *call_bytes(const struct call *call)
{
    return (const uint8_t *)(call + 1);
}

#endif
