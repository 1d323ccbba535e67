/* The functions that the linker puts in place of the C library's: see meson.build. */
#include "tests/faults/inject.h"

#include <dirent.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>

_Thread_local bool inject_spares_me;

static struct fault plan;
static atomic_bool is_armed;
static atomic_long calls, blocks, mappings, threads;
static const char *_Atomic victim;

void inject_arm(struct fault fault)
{
    plan = fault;
    calls = 0;
    victim = NULL;
    is_armed = true;
}

long inject_disarm(void)
{
    is_armed = false;
    return calls;
}

const char *inject_victim(void)
{
    return victim;
}

struct holdings inject_holdings(void)
{
    struct holdings held = {blocks, mappings, threads, 0};
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        held.descriptors++;
    if (folder)
        closedir(folder);
    return held;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
void __sanitizer_print_stack_trace(void) __attribute__((weak));

static void show_stack(const char *name)
{
    void *frames[32];
    fprintf(stderr, "this call of %s fails:\n", name);
    if (__sanitizer_print_stack_trace)
        __sanitizer_print_stack_trace();
    else
        backtrace_symbols_fd(frames, backtrace(frames, 32), 2);
}

static bool fails(enum fault_sort sort, const char *name, int number)
{
    if (!is_armed || inject_spares_me || sort != plan.sort)
        return false;
    long call = ++calls;
    if (!plan.at || call < plan.at || (call > plan.at && !plan.persists))
        return false;
    const char *none = NULL;
    if (atomic_compare_exchange_strong(&victim, &none, name) && plan.is_shown)
        show_stack(name);
    errno = number;
    return true;
}

#define WRAP(type, name, parameters) \
    type __real_##name parameters;   \
    type __wrap_##name parameters;   \
    type __wrap_##name parameters

/* ---- Memory ---- */

static void *counted(void *block)
{
    blocks += block != NULL;
    return block;
}

#define ALLOCATES(name, parameters, arguments)                                               \
    WRAP(void *, name, parameters)                                                           \
    {                                                                                        \
        return fails(FAULT_MEMORY, #name, ENOMEM) ? NULL : counted(__real_##name arguments); \
    }

ALLOCATES(malloc, (size_t size), (size))
ALLOCATES(calloc, (size_t count, size_t size), (count, size))
ALLOCATES(strdup, (const char *text), (text))

WRAP(void *, realloc, (void *block, size_t size))
{
    if (fails(FAULT_MEMORY, "realloc", ENOMEM))
        return NULL;
    return block ? __real_realloc(block, size) : counted(__real_realloc(NULL, size));
}

WRAP(int, posix_memalign, (void **block, size_t alignment, size_t size))
{
    if (fails(FAULT_MEMORY, "posix_memalign", ENOMEM))
        return ENOMEM;
    int result = __real_posix_memalign(block, alignment, size);
    blocks += result == 0;
    return result;
}

WRAP(void, free, (void *block))
{
    blocks -= block != NULL;
    __real_free(block);
}

WRAP(intptr_t, iconv_open, (const char *to, const char *from))
{
    intptr_t converter =
        fails(FAULT_MEMORY, "iconv_open", ENOMEM) ? -1 : __real_iconv_open(to, from);
    blocks += converter != -1;
    return converter;
}

WRAP(int, iconv_close, (void *converter))
{
    blocks--;
    return __real_iconv_close(converter);
}

/* ---- Threads ---- */

WRAP(int, pthread_create,
     (pthread_t * thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument))
{
    if (fails(FAULT_THREAD, "pthread_create", EAGAIN))
        return EAGAIN;
    int result = __real_pthread_create(thread, attributes, run, argument);
    threads += result == 0;
    return result;
}

WRAP(int, pthread_join, (pthread_t thread, void **value))
{
    int result = __real_pthread_join(thread, value);
    threads -= result == 0;
    return result;
}

/* ---- I/O ---- */

#define IO_GIVING(type, failure, name, number, parameters, arguments)              \
    WRAP(type, name, parameters)                                                   \
    {                                                                              \
        return fails(FAULT_IO, #name, number) ? failure : __real_##name arguments; \
    }
#define IO(type, ...) IO_GIVING(type, -1, __VA_ARGS__)

/* clang-format off */
IO(ssize_t, read, EIO, (int file, void *to, size_t size), (file, to, size))
IO(ssize_t, pread, EIO, (int file, void *to, size_t size, off_t at), (file, to, size, at))
IO(ssize_t, pread64, EIO, (int file, void *to, size_t size, off_t at), (file, to, size, at))
IO(ssize_t, write, EIO, (int file, const void *from, size_t size), (file, from, size))
IO(ssize_t, writev, EIO, (int file, const struct iovec *parts, int count), (file, parts, count))
IO(ssize_t, pwrite, EIO, (int file, const void *from, size_t size, off_t at), (file, from, size, at))
IO(ssize_t, pwrite64, EIO, (int file, const void *from, size_t size, off_t at), (file, from, size, at))
IO(off_t, lseek, EIO, (int file, off_t to, int whence), (file, to, whence))
IO(off_t, lseek64, EIO, (int file, off_t to, int whence), (file, to, whence))
IO(int, fsync, EIO, (int file), (file))
IO(int, fdatasync, EIO, (int file), (file))
IO(int, msync, EIO, (void *map, size_t size, int flags), (map, size, flags))
IO(int, ftruncate, EIO, (int file, off_t size), (file, size))
IO(int, flock, ENOLCK, (int file, int how), (file, how))
IO(int, fchmod, EIO, (int file, mode_t mode), (file, mode))
IO(int, fchmodat, EIO, (int at, const char *name, mode_t mode, int flags), (at, name, mode, flags))
IO(int, stat64, EIO, (const char *path, void *facts), (path, facts))
IO(int, lstat64, EIO, (const char *path, void *facts), (path, facts))
IO(int, fstat64, EIO, (int file, void *facts), (file, facts))
IO(int, fstatat64, EIO, (int at, const char *name, void *facts, int flags), (at, name, facts, flags))
IO(int, fstatfs, EIO, (int file, void *facts), (file, facts))
IO(int, statvfs64, EIO, (const char *path, void *facts), (path, facts))
IO(int, fstatvfs64, EIO, (int file, void *facts), (file, facts))
IO(int, access, EIO, (const char *path, int how), (path, how))
IO(int, faccessat, EIO, (int at, const char *name, int how, int flags), (at, name, how, flags))
IO(int, mkdir, ENOSPC, (const char *path, mode_t mode), (path, mode))
IO(int, mkdirat, ENOSPC, (int at, const char *name, mode_t mode), (at, name, mode))
IO(int, renameat, EIO, (int at, const char *old, int to, const char *name), (at, old, to, name))
IO(int, unlink, EIO, (const char *path), (path))
IO(int, unlinkat, EIO, (int at, const char *name, int flags), (at, name, flags))
IO(int, rmdir, EIO, (const char *path), (path))
IO(int, remove, EIO, (const char *path), (path))
IO(int, eventfd, EMFILE, (unsigned count, int flags), (count, flags))
IO(int, socket, EMFILE, (int domain, int type, int protocol), (domain, type, protocol))
IO(int, bind, ENOSPC, (int end, const void *address, socklen_t size), (end, address, size))
IO(int, listen, ENOBUFS, (int end, int backlog), (end, backlog))
IO(int, accept4, EMFILE, (int end, void *peer, socklen_t *size, int flags), (end, peer, size, flags))
IO(ssize_t, send, ENOBUFS, (int end, const void *from, size_t size, int flags), (end, from, size, flags))
IO(ssize_t, recv, ENOMEM, (int end, void *to, size_t size, int flags), (end, to, size, flags))
IO(int, poll, ENOMEM, (struct pollfd *watched, nfds_t count, int ms), (watched, count, ms))
IO(int, fchownat, EIO, (int at, const char *name, uid_t user, gid_t group, int flags), (at, name, user, group, flags))
IO_GIVING(int, ENOSPC, posix_fallocate64, ENOSPC, (int file, off_t at, off_t size), (file, at, size))
IO_GIVING(DIR *, NULL, opendir, EMFILE, (const char *path), (path))
IO_GIVING(void *, NULL, readdir64, EIO, (DIR *folder), (folder))
IO_GIVING(char *, NULL, mkdtemp, ENOSPC, (char *pattern), (pattern))
/* clang-format on */

/* Reads the last argument whether it was given or not, as the C library does. */
#define IO_WITH_OPTIONAL(name, number, last, parameters, arguments)           \
    WRAP(int, name, parameters)                                               \
    {                                                                         \
        va_list rest;                                                         \
        va_start(rest, last);                                                 \
        void *optional = va_arg(rest, void *);                                \
        va_end(rest);                                                         \
        return fails(FAULT_IO, #name, number) ? -1 : __real_##name arguments; \
    }

IO_WITH_OPTIONAL(open, EMFILE, flags, (const char *path, int flags, ...), (path, flags, optional))
IO_WITH_OPTIONAL(open64, EMFILE, flags, (const char *path, int flags, ...), (path, flags, optional))
IO_WITH_OPTIONAL(openat64, EMFILE, flags, (int at, const char *name, int flags, ...),
                 (at, name, flags, optional))
IO_WITH_OPTIONAL(fcntl, ENOLCK, what, (int file, int what, ...), (file, what, optional))
IO_WITH_OPTIONAL(fcntl64, ENOLCK, what, (int file, int what, ...), (file, what, optional))

/* Linux frees the descriptor whatever it returns. */
WRAP(int, close, (int file))
{
    int result = __real_close(file);
    return fails(FAULT_IO, "close", EIO) ? -1 : result;
}

WRAP(char *, realpath, (const char *path, char *room))
{
    if (fails(FAULT_IO, "realpath", EIO))
        return NULL;
    return room ? __real_realpath(path, room) : counted(__real_realpath(path, NULL));
}

#define MAPS(name)                                                                         \
    WRAP(void *, name, (void *place, size_t size, int use, int flags, int file, off_t at)) \
    {                                                                                      \
        if (fails(FAULT_IO, #name, ENOMEM))                                                \
            return MAP_FAILED;                                                             \
        void *map = __real_##name(place, size, use, flags, file, at);                      \
        mappings += map != MAP_FAILED;                                                     \
        return map;                                                                        \
    }

MAPS(mmap)
MAPS(mmap64)

WRAP(int, munmap, (void *map, size_t size))
{
    int result = __real_munmap(map, size);
    mappings -= result == 0;
    return result;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
