/* Preloaded into each candidate, this makes the disk seem slower: every sync takes SLOW_SYNC_US
 * microseconds longer. A write on a descriptor with O_DSYNC is a sync too. */
#undef _FILE_OFFSET_BITS /* or both writes below would have one name */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long after_delay(long result)
{
    const char *text = getenv("SLOW_SYNC_US");
    if (result < 0 || !text)
        return result;
    long delay_us = strtol(text, NULL, 10);
    struct timespec left = {.tv_sec = delay_us / 1000000, .tv_nsec = delay_us % 1000000 * 1000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
    return result;
}

/* The parameters are named as glibc declares them. */

int fsync(int fd)
{
    return (int)after_delay(syscall(SYS_fsync, fd));
}

int fdatasync(int fildes)
{
    return (int)after_delay(syscall(SYS_fdatasync, fildes));
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset)
{
    long result = syscall(SYS_pwrite64, fd, buf, n, offset);
    return result >= 0 && (fcntl(fd, F_GETFL) & O_DSYNC) ? after_delay(result) : result;
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    return pwrite64(fd, buf, n, offset);
}
