/* Preloaded into the command: counts the calls that change files, and has the process killed just
 * before call number KILL_AT. A process that gets to its end says how many there were. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static atomic_long steps;

static void step(void)
{
    const char *fatal = getenv("KILL_AT");
    if (atomic_fetch_add(&steps, 1) + 1 == (fatal ? strtol(fatal, NULL, 10) : 0))
        raise(SIGKILL);
}

__attribute__((destructor)) static void tell_steps(void)
{
    fprintf(stderr, "steps: %ld\n", atomic_load(&steps));
}

/* Meson asks for 64-bit offsets, and with those the C library's header renames this to pwrite64.
 * LMDB is built without, and calls it by the plain name. */
ssize_t plain_pwrite(int fd, const void *buf, size_t n, off_t offset) __asm__("pwrite");

ssize_t plain_pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    return pwrite64(fd, buf, n, offset);
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    step();
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}

ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    step();
    return syscall(SYS_writev, fd, iovec, count);
}

int fsync(int fd)
{
    step();
    return (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fildes)
{
    step();
    return (int)syscall(SYS_fdatasync, fildes);
}

int mkdirat(int fd, const char *path, mode_t mode)
{
    step();
    return (int)syscall(SYS_mkdirat, fd, path, mode);
}

int mkdir(const char *path, mode_t mode)
{
    return mkdirat(AT_FDCWD, path, mode);
}

int renameat(int oldfd, const char *old, int newfd, const char *new)
{
    step();
    return (int)syscall(SYS_renameat2, oldfd, old, newfd, new, 0);
}

int rename(const char *old, const char *new)
{
    return renameat(AT_FDCWD, old, AT_FDCWD, new);
}

int unlinkat(int fd, const char *name, int flag)
{
    step();
    return (int)syscall(SYS_unlinkat, fd, name, flag);
}

int unlink(const char *name)
{
    return unlinkat(AT_FDCWD, name, 0);
}

int rmdir(const char *path)
{
    return unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}
