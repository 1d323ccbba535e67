/* A lock that ends with its process, whatever children that has forked. */
#include "journal/lmdb/pulse.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK)

static struct flock byte_of(int64_t process, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = process, .l_len = 1};
}

static int lock_and_map(int descriptor, struct pulse **pulse)
{
    struct flock lock = byte_of(getpid(), F_RDLCK);
    if (fcntl(descriptor, F_OFD_SETLK, &lock) != 0)
        return errno;
    void *map = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, descriptor, 0);
    if (map == MAP_FAILED)
        return errno;
    /* Without this, it only errs on the side of life. */
    (void)madvise(map, 1, MADV_DONTFORK);
    *pulse = map;
    return 0;
}

int rl_pulse_start(int folder, const char *name, struct pulse **pulse)
{
    *pulse = NULL;
    int descriptor = openat(folder, name, OPEN_FLAGS);
    if (descriptor < 0)
        return errno == ENOENT ? 0 : errno;
    struct stat file;
    int result = fstat(descriptor, &file) == 0 ? 0 : errno;
    if (result == 0 && S_ISREG(file.st_mode))
        result = lock_and_map(descriptor, pulse);
    close(descriptor);
    return result;
}

void rl_pulse_stop(struct pulse *pulse)
{
    if (pulse)
        munmap(pulse, 1);
}

bool rl_pulse_has_ended(int folder, const char *name, int64_t process)
{
    if (getpgid((pid_t)process) >= 0 || errno != ESRCH)
        return false;
    int descriptor = openat(folder, name, OPEN_FLAGS);
    if (descriptor < 0)
        return false;
    struct flock lock = byte_of(process, F_WRLCK);
    struct stat asked, named;
    /* If the file has been replaced meanwhile, the pulse may have moved on with the name. */
    bool has_ended = fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_UNLCK &&
                     fstat(descriptor, &asked) == 0 && fstatat(folder, name, &named, 0) == 0 &&
                     asked.st_ino == named.st_ino;
    close(descriptor);
    return has_ended;
}
