/* The locks on a store's folder: one owner at a time, and who else has it open. */
#include "journal/lmdb/locks.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Beside the owner's flock, processes leave marks on the folder: shared locks of one byte, which
 * anyone can ask about without taking anything. The byte is one of these plus the process id. */
#define OWNER_MARKS ((off_t)0)
#define HANDLE_MARKS ((off_t)1 << 30)
#define NO_READERS_MARK HANDLE_MARKS /* no process has the id 0 */
#define NO_OWNERS_MARK (2 * HANDLE_MARKS)
#define HOME_MARKS ((off_t)1 << 56) /* plus the PID namespace, above the bits of a process id */
#define PROCESS_ID_BITS 22

static int set_mark(const struct folder *folder, off_t mark, short type)
{
    struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = mark, .l_len = 1};
    return fcntl(folder->descriptor, F_OFD_SETLK, &lock);
}

static relive_status leave_mark(const struct folder *folder, off_t mark, relive_error *error)
{
    if (set_mark(folder, mark, F_RDLCK) != 0)
        return rl_fail_errno(error, errno, "cannot lock the folder");
    return RELIVE_OK;
}

/* The first byte in the span that another handle has marked, or 0. */
static off_t find_mark(const struct folder *folder, off_t start, off_t length)
{
    struct flock lock = {
        .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
    if (fcntl(folder->descriptor, F_OFD_GETLK, &lock) != 0 || lock.l_type == F_UNLCK)
        return 0;
    return lock.l_start;
}

/* The mark of an owner with that id in this process's PID namespace, or 0 if there is no telling.
 */
static off_t home_mark(off_t process)
{
    struct stat home;
    if (stat("/proc/self/ns/pid", &home) != 0 || home.st_ino > UINT32_MAX ||
        process >> PROCESS_ID_BITS)
        return 0;
    return HOME_MARKS + ((off_t)home.st_ino << PROCESS_ID_BITS) + process;
}

/* False wherever there is doubt. An id says nothing of a process in another PID namespace. */
static bool has_ended(const struct folder *folder, off_t process)
{
    if (getpgid((pid_t)process) >= 0 || errno != ESRCH)
        return false;
    off_t home = home_mark(process);
    return home && find_mark(folder, home, 1);
}

/* Passes over the marks of dead owners, which their children of fork keep up. */
static off_t find_living_owner(const struct folder *folder, off_t start, off_t end)
{
    while (start < end) {
        off_t lowest = find_mark(folder, start, end - start);
        if (lowest < start)
            return lowest;
        for (off_t lower; lowest > start && (lower = find_mark(folder, start, lowest - start));)
            lowest = lower;
        if (!has_ended(folder, lowest))
            return lowest;
        start = lowest + 1;
    }
    return 0;
}

int64_t rl_folder_owner(const struct folder *folder)
{
    return find_living_owner(folder, OWNER_MARKS + 1, HANDLE_MARKS);
}

/* As flock, with 0 or an errno. One that a dead owner's child holds counts as taken; so the flock
 * alone proves nothing, and its taker must leave a mark and then look for others'. */
static int pass_flock(const struct folder *folder, int operation)
{
    if (flock(folder->descriptor, operation | LOCK_NB) == 0)
        return 0;
    if (errno != EWOULDBLOCK)
        return errno;
    bool is_orphaned = find_mark(folder, OWNER_MARKS, HANDLE_MARKS) && !rl_folder_owner(folder);
    return is_orphaned ? 0 : EWOULDBLOCK;
}

/* Succeeds without `owning` if another process is in the way. */
static relive_status try_owning(struct folder *folder, relive_error *error)
{
    int result = pass_flock(folder, LOCK_EX);
    if (result != 0)
        return result == EWOULDBLOCK ? RELIVE_OK
                                     : rl_fail_errno(error, result, "cannot lock the folder");
    off_t home = home_mark(getpid());
    relive_status status = home ? leave_mark(folder, home, error) : RELIVE_OK;
    if (status == RELIVE_OK)
        status = leave_mark(folder, OWNER_MARKS + getpid(), error);
    if (status != RELIVE_OK)
        return status;
    folder->owning = !rl_folder_owner(folder) && !find_mark(folder, NO_OWNERS_MARK, 1);
    return RELIVE_OK;
}

relive_status rl_folder_lock(struct folder *folder, bool owning, relive_error *error)
{
    /* A second LMDB handle in one process would wipe the first one's table of readers. */
    relive_status status = leave_mark(folder, HANDLE_MARKS + getpid(), error);
    if (status != RELIVE_OK)
        return status;
    if (find_mark(folder, HANDLE_MARKS + getpid(), 1))
        return rl_fail(error, RELIVE_OWNED,
                       "this process (%d) has it open already; share that handle", (int)getpid());
    if (find_mark(folder, NO_READERS_MARK, 1))
        return rl_fail(error, RELIVE_OWNED, "process %" PRId64 " is mending it; try again soon",
                       rl_folder_owner(folder));
    if (!owning)
        return RELIVE_OK;
    status = try_owning(folder, error);
    if (status != RELIVE_OK || folder->owning)
        return status;
    int64_t owner = rl_folder_owner(folder);
    if (!owner)
        return rl_fail(
            error, RELIVE_OWNED,
            "another process owns it, or reads it without the right to write " READERS_FILE
            "; wait for that to end");
    return rl_fail(error, RELIVE_OWNED,
                   "process %" PRId64 " owns it, and a store has one writer at a time; stop that "
                   "process or wait for it to end",
                   owner);
}

relive_status rl_folder_keep_owners_out(const struct folder *folder, relive_error *error)
{
    if (folder->owning)
        return RELIVE_OK;
    int result = pass_flock(folder, LOCK_SH);
    if (result == 0 && set_mark(folder, NO_OWNERS_MARK, F_RDLCK) != 0)
        result = errno;
    if (result == 0 && !rl_folder_owner(folder))
        return RELIVE_OK;
    if (result != 0 && result != EWOULDBLOCK)
        return rl_fail_errno(error, result, "cannot lock the folder");
    return rl_fail(error, RELIVE_OWNED,
                   "process %" PRId64 " owns it, and reading beside an owner needs the right to "
                   "write " READERS_FILE "; get that right, or wait for the owner to end",
                   rl_folder_owner(folder));
}

/* Each side leaves its mark before it looks for the other's, so one of them gives way. */
relive_status rl_folder_keep_readers_out(const struct folder *folder, relive_error *error)
{
    relive_status status = leave_mark(folder, NO_READERS_MARK, error);
    off_t reader = find_mark(folder, HANDLE_MARKS + 1, HANDLE_MARKS - 1);
    if (status == RELIVE_OK && reader)
        return rl_fail(error, RELIVE_OWNED,
                       "process %" PRId64 " is reading it; stop that process or wait for it to end",
                       (int64_t)(reader - HANDLE_MARKS));
    return status;
}

void rl_folder_let_readers_in(const struct folder *folder)
{
    set_mark(folder, NO_READERS_MARK, F_UNLCK);
}

void rl_folder_unlock(const struct folder *folder)
{
    /* Closing alone would leave the locks with any child that fork has made meanwhile. */
    struct flock marks = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
    fcntl(folder->descriptor, F_OFD_SETLK, &marks);
    flock(folder->descriptor, LOCK_UN);
}
