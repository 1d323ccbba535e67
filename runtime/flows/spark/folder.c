/* Makes, fills and removes the folder through which a job and its owner talk. */
#include "runtime/flows/spark/folder.h"

#include "base/error.h"
#include "base/quota.h"
#include "runtime/flows/spark/find.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum {
    OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC,
    WALK_DESCRIPTORS = 8
};

static int remove_entry(const char *path, const struct stat *facts, int type, struct FTW *walk)
{
    (void)facts, (void)type, (void)walk;
    (void)remove(path);
    return 0;
}

static void remove_tree(const char *path)
{
    (void)nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

/* The lock is taken before `items` is made, so a folder that is being set up is safe. */
static void remove_if_abandoned(const char *path)
{
    int folder = open(path, OPEN_FOLDER);
    if (folder < 0)
        return;
    struct stat facts;
    if (fstat(folder, &facts) == 0 && facts.st_uid == geteuid() &&
        faccessat(folder, "items", F_OK, 0) == 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
        remove_tree(path);
    close(folder);
}

static void sweep(const char *parent, const char *prefix)
{
    DIR *listing = opendir(parent);
    if (!listing)
        return;
    char path[PATH_MAX];
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0 &&
            rl_spark_join(path, parent, entry->d_name))
            remove_if_abandoned(path);
    closedir(listing);
}

static bool furnish(struct spark_folder *folder, const char *parent)
{
    folder->descriptor = open(folder->path, OPEN_FOLDER);
    if (folder->descriptor < 0)
        return false;
    /* Where there are no locks, a sweep gets none either. */
    (void)flock(folder->descriptor, LOCK_EX);
    /* A set-group-id parent is the usual way to share files with a cluster's own account. */
    struct stat facts;
    if (stat(parent, &facts) == 0 && (facts.st_mode & S_ISGID))
        (void)fchmod(folder->descriptor, S_ISGID | S_IRWXU | S_IRWXG);
    return mkdirat(folder->descriptor, "items", 0777) == 0 &&
           mkdirat(folder->descriptor, "batches", 0777) == 0;
}

relive_status rl_spark_folder_make(struct spark_folder *folder, const char *parent,
                                   relive_error *error)
{
    if (!parent)
        parent = secure_getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    /* A lock may not be seen across a network, so the name says whose folder this is. */
    char machine[HOST_NAME_MAX + 1] = "", prefix[32], name[64];
    (void)gethostname(machine, sizeof machine - 1);
    snprintf(prefix, sizeof prefix, "relive-spark-%08x-", XXH32(machine, strlen(machine), 0));
    snprintf(name, sizeof name, "%sXXXXXX", prefix);

    char absolute[PATH_MAX], path[PATH_MAX];
    (void)mkdir(parent, 0777);
    if (realpath(parent, absolute)) {
        sweep(absolute, prefix);
        errno = ENAMETOOLONG;
        if (rl_spark_join(path, absolute, name) && mkdtemp(path)) {
            memcpy(folder->path, path, strlen(path) + 1);
            if (furnish(folder, absolute))
                return RELIVE_OK;
        }
    }
    return rl_fail_errno(error, errno, "cannot make a folder for Spark in " QUOTED, parent);
}

void rl_spark_folder_remove(struct spark_folder *folder)
{
    if (!folder->path[0])
        return;
    remove_tree(folder->path);
    if (folder->descriptor >= 0)
        close(folder->descriptor);
    folder->path[0] = '\0';
}

relive_status rl_spark_folder_write(const struct spark_folder *folder, const char *name,
                                    struct slice bytes, relive_error *error)
{
    int file = openat(folder->descriptor, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    int failure = file < 0 ? errno : 0;
    bool is_held = rl_size_signal_hold();
    for (size_t done = 0; !failure && done < bytes.size;) {
        ssize_t written = write(file, bytes.data + done, bytes.size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            failure = errno;
    }
    rl_size_signal_drop(is_held);
    if (file >= 0 && close(file) != 0 && !failure)
        failure = errno;
    return failure ? rl_fail_errno(error, failure, "cannot write %s in " QUOTED, name, folder->path)
                   : RELIVE_OK;
}

static int read_end(int file, size_t most, struct buffer *to, bool *whole)
{
    struct stat facts;
    if (fstat(file, &facts) != 0)
        return errno;
    *whole = (uint64_t)facts.st_size <= most;
    size_t size = *whole ? (size_t)facts.st_size : most;
    if (!rl_buffer_reserve(to, size + 1))
        return ENOMEM;
    while (to->size < size) {
        size_t left = size - to->size;
        ssize_t got = pread(file, to->data + to->size, left, facts.st_size - (off_t)left);
        if (got > 0)
            to->size += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return got ? errno : EIO;
    }
    return 0;
}

relive_status rl_spark_read_end(int folder, const char *name, size_t most, struct buffer *to,
                                bool *whole, relive_error *error)
{
    rl_buffer_clear(to);
    int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return rl_fail_errno(error, errno, "cannot open " QUOTED, name);
    int failure = read_end(file, most, to, whole);
    close(file);
    if (failure == ENOMEM)
        return rl_no_memory(error);
    return failure ? rl_fail_errno(error, failure, "cannot read " QUOTED, name) : RELIVE_OK;
}

bool rl_spark_next_line(struct slice *rest, struct slice *line)
{
    if (!rest->size)
        return false;
    const uint8_t *end = memchr(rest->data, '\n', rest->size);
    *line = rl_slice(rest->data, end ? (size_t)(end - rest->data) : rest->size);
    size_t taken = line->size + (end != NULL);
    *rest = rl_slice(rest->data + taken, rest->size - taken);
    return true;
}
