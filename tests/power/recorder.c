/* Preloaded into a process: adds each call that changes a file to the record.
 *
 * A change and its entry are made under one lock, so the record has their true order. A sync has an
 * entry at each end, and other threads go on between them. Whatever is missed here shows when
 * the record is compared with the real files. */

/* Relive calls `pwrite64` and LMDB `pwrite`. With these set, the headers would make the two one. */
#undef _FILE_OFFSET_BITS
#undef _FORTIFY_SOURCE

#include "record.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define ALSO_NAMED(name, original) \
    extern __typeof__(original)(name) __attribute__((alias(#original)))

enum {
    QUIET_NS = 4000000,
    FOLDER_QUIET_NS = 25000000, /* longer, as a run has few of these chances */
    LONGEST_SYNC_QUIETS = 100,
};

static pthread_mutex_t order = PTHREAD_MUTEX_INITIALIZER;
static int record = -1;
static struct stat disk, output, diagnostics;
static long syncs_to_live;
static bool is_slow;
static atomic_ulong entries;

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : 0;
}

__attribute__((constructor)) static void start(void)
{
    record = (int)syscall(SYS_openat, AT_FDCWD, getenv(RECORD_VARIABLE),
                          O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fstat(record, &disk) != 0 || fstat(STDOUT_FILENO, &output) != 0 ||
        fstat(STDERR_FILENO, &diagnostics) != 0)
        abort();
    syncs_to_live = number_in(KILL_VARIABLE);
    is_slow = number_in(SLOW_VARIABLE);
}

static void put(const void *bytes, size_t size)
{
    if (size && syscall(SYS_write, record, bytes, size) != (long)size)
        abort();
}

/* With the lock. The entry's bytes are the first `call.size` of the parts. */
static void add_parts(struct call call, const struct iovec *parts, int count)
{
    call.thread = (uint32_t)gettid();
    put(&call, sizeof call);
    for (size_t left = call.size; count--; parts++) {
        size_t size = parts->iov_len < left ? parts->iov_len : left;
        put(parts->iov_base, size);
        left -= size;
    }
    put(&(uint64_t){0}, call_padding(call.size));
    atomic_fetch_add(&entries, 1);
}

static void add(struct call call)
{
    add_parts(call, NULL, 0);
}

static long unlock_with(long result)
{
    int number = errno;
    pthread_mutex_unlock(&order);
    errno = number;
    return result;
}

static bool is_watched(int descriptor, struct stat *file)
{
    return record >= 0 && fstat(descriptor, file) == 0 && file->st_dev == disk.st_dev &&
           file->st_ino != diagnostics.st_ino && (S_ISREG(file->st_mode) || S_ISDIR(file->st_mode));
}

/* ---- Contents ---- */

/* At the descriptor's own offset if `offset` is negative. */
static ssize_t write_parts(int descriptor, const struct iovec *parts, int count, off64_t offset)
{
    struct stat file;
    bool is_recorded = is_watched(descriptor, &file);
    if (is_recorded)
        pthread_mutex_lock(&order);
    long written = offset < 0 ? syscall(SYS_writev, descriptor, parts, count)
                              : syscall(SYS_pwritev, descriptor, parts, count, offset, 0L);
    if (!is_recorded)
        return written;
    if (written <= 0)
        return unlock_with(written);
    struct call call = {.kind =
                            fcntl(descriptor, F_GETFL) & O_DSYNC ? CALL_DSYNC_WRITE : CALL_WRITE,
                        .inode = file.st_ino,
                        .size = (uint64_t)written};
    call.number = (uint64_t)(offset < 0 ? lseek64(descriptor, 0, SEEK_CUR) - written : offset);
    if (file.st_ino == output.st_ino)
        call.kind = CALL_OUTPUT;
    add_parts(call, parts, count);
    if (call.kind == CALL_DSYNC_WRITE)
        add((struct call){.kind = CALL_DSYNC_END, .inode = file.st_ino});
    return unlock_with(written);
}

static struct iovec part_of(const void *bytes, size_t size)
{
    struct iovec part = {.iov_len = size};
    memcpy(&part.iov_base, &bytes, sizeof bytes);
    return part;
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    struct iovec part = part_of(buf, n);
    return write_parts(fd, &part, 1, offset);
}
ALSO_NAMED(pwrite64, pwrite);

ssize_t write(int fd, const void *buf, size_t n)
{
    struct iovec part = part_of(buf, n);
    return write_parts(fd, &part, 1, -1);
}

ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    return write_parts(fd, iovec, count, -1);
}

ssize_t pwritev(int fd, const struct iovec *iovec, int count, off_t offset)
{
    return write_parts(fd, iovec, count, offset);
}
ALSO_NAMED(pwritev64, pwritev);

/* With the lock, which it gives up. */
static int note_size(int descriptor, long result)
{
    struct stat file;
    if (result == 0 && is_watched(descriptor, &file))
        add((struct call){
            .kind = CALL_RESIZE, .inode = file.st_ino, .number = (uint64_t)file.st_size});
    return (int)unlock_with(result);
}

int ftruncate(int fd, off_t length)
{
    pthread_mutex_lock(&order);
    return note_size(fd, syscall(SYS_ftruncate, fd, length));
}
ALSO_NAMED(ftruncate64, ftruncate);

int fallocate(int fd, int mode, off_t offset, off_t len)
{
    pthread_mutex_lock(&order);
    return note_size(fd, syscall(SYS_fallocate, fd, mode, offset, len));
}
ALSO_NAMED(fallocate64, fallocate);

int posix_fallocate(int fd, off_t offset, off_t len)
{
    return fallocate(fd, 0, offset, len) == 0 ? 0 : errno;
}
ALSO_NAMED(posix_fallocate64, posix_fallocate);

/* ---- Syncs ---- */

static bool has_path_ending(int descriptor, const char *end)
{
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t size = readlink(link, path, sizeof path - 1), wanted = (ssize_t)strlen(end);
    return size >= wanted && strcmp(path + size - wanted, end) == 0;
}

/* The worst disk: commits run as far ahead of a sync as they are allowed to. */
static void let_others_run(long quiet_ns)
{
    for (int i = 0; i < LONGEST_SYNC_QUIETS; i++) {
        unsigned long before = atomic_load(&entries);
        nanosleep(&(struct timespec){.tv_nsec = quiet_ns}, NULL);
        if (atomic_load(&entries) == before)
            return;
    }
}

static void add_appended(int descriptor, const struct stat *file)
{
    struct iovec whole = {malloc((size_t)file->st_size + 1), (size_t)file->st_size};
    if (!whole.iov_base || pread(descriptor, whole.iov_base, whole.iov_len, 0) != file->st_size)
        abort();
    add_parts((struct call){.kind = CALL_APPENDED, .inode = file->st_ino, .size = whole.iov_len},
              &whole, 1);
    free(whole.iov_base);
}

static int sync_by(long system_call, int descriptor)
{
    struct stat file;
    if (!is_watched(descriptor, &file))
        return (int)syscall(system_call, descriptor);
    pthread_mutex_lock(&order);
    if (fcntl(descriptor, F_GETFL) & O_APPEND)
        add_appended(descriptor, &file);
    const char *victim = getenv(KILL_IN_VARIABLE);
    if (syncs_to_live && has_path_ending(descriptor, victim ? victim : "") && --syncs_to_live == 0)
        raise(SIGKILL);
    add((struct call){.kind = CALL_SYNC, .inode = file.st_ino});
    pthread_mutex_unlock(&order);

    if (is_slow && S_ISDIR(file.st_mode))
        let_others_run(FOLDER_QUIET_NS);
    else if (is_slow && has_path_ending(descriptor, "/data.mdb"))
        let_others_run(QUIET_NS);
    long result = syscall(system_call, descriptor);
    pthread_mutex_lock(&order);
    if (result == 0)
        add((struct call){.kind = CALL_SYNC_END, .inode = file.st_ino});
    return (int)unlock_with(result);
}

int fsync(int fd)
{
    return sync_by(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    return sync_by(SYS_fdatasync, fildes);
}

/* ---- Names ---- */

/* The inode of the folder that holds the path, or 0 if that is not on the disk. */
static uint64_t locate(int base, const char *path, char name[NAME_BYTES])
{
    size_t end = strlen(path);
    while (end && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start && path[start - 1] != '/')
        start--;
    char above[PATH_MAX];
    struct stat folder;
    snprintf(above, sizeof above, "%.*s.", (int)start, path);
    snprintf(name, NAME_BYTES, "%.*s", (int)(end - start), path + start);
    return fstatat(base, above, &folder, 0) == 0 && folder.st_dev == disk.st_dev ? folder.st_ino
                                                                                 : 0;
}

/* With the lock, which it gives up. */
static int note_name(enum call_kind kind, int base, const char *path, long result)
{
    struct call call = {.kind = kind};
    struct stat file;
    if (result >= 0 && (call.folder = locate(base, path, call.name))) {
        call.inode = fstatat(base, path, &file, AT_SYMLINK_NOFOLLOW) == 0 ? file.st_ino : 0;
        add(call);
    }
    return (int)unlock_with(result);
}

static int open_at(int base, const char *path, int flags, va_list rest)
{
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    if (!(flags & (O_CREAT | O_TRUNC)))
        return (int)syscall(SYS_openat, base, path, flags, mode);
    pthread_mutex_lock(&order);
    bool is_new = faccessat(base, path, F_OK, 0) != 0;
    int descriptor = (int)syscall(SYS_openat, base, path, flags, mode);
    if (is_new)
        return note_name(CALL_CREATE, base, path, descriptor);
    note_size(descriptor, descriptor >= 0 && flags & O_TRUNC ? 0 : -1);
    return descriptor;
}

int openat(int fd, const char *file, int oflag, ...)
{
    va_list rest;
    va_start(rest, oflag);
    int descriptor = open_at(fd, file, oflag, rest);
    va_end(rest);
    return descriptor;
}
ALSO_NAMED(openat64, openat);

int open(const char *file, int oflag, ...)
{
    va_list rest;
    va_start(rest, oflag);
    int descriptor = open_at(AT_FDCWD, file, oflag, rest);
    va_end(rest);
    return descriptor;
}
ALSO_NAMED(open64, open);

int mkdirat(int fd, const char *path, mode_t mode)
{
    pthread_mutex_lock(&order);
    return note_name(CALL_MKDIR, fd, path, syscall(SYS_mkdirat, fd, path, mode));
}

int mkdir(const char *path, mode_t mode)
{
    return mkdirat(AT_FDCWD, path, mode);
}

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags)
{
    pthread_mutex_lock(&order);
    return note_name(CALL_LINK, tofd, to, syscall(SYS_linkat, fromfd, from, tofd, to, flags));
}

int link(const char *from, const char *to)
{
    return linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int unlinkat(int fd, const char *name, int flag)
{
    pthread_mutex_lock(&order);
    return note_name(CALL_REMOVE, fd, name, syscall(SYS_unlinkat, fd, name, flag));
}

int unlink(const char *name)
{
    return unlinkat(AT_FDCWD, name, 0);
}

int rmdir(const char *path)
{
    return unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}

int renameat2(int oldfd, const char *old, int newfd, const char *new, unsigned flags)
{
    struct call call = {.kind = CALL_RENAME};
    pthread_mutex_lock(&order);
    call.folder = locate(oldfd, old, call.name);
    call.number = locate(newfd, new, call.new_name);
    long result = syscall(SYS_renameat2, oldfd, old, newfd, new, flags);
    if (result == 0 && call.folder)
        add(call);
    return (int)unlock_with(result);
}

int renameat(int oldfd, const char *old, int newfd, const char *new)
{
    return renameat2(oldfd, old, newfd, new, 0);
}

int rename(const char *old, const char *new)
{
    return renameat(AT_FDCWD, old, AT_FDCWD, new);
}
