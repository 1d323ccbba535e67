/* Failing, seeded numbers, short texts and whole files. */
#include "common.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

void give_up(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)fflush(stdout);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(1);
}

/* SplitMix64. */
uint64_t draw(uint64_t *seed)
{
    uint64_t value = *seed += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

uint64_t derive(uint64_t seed, uint64_t number)
{
    uint64_t mixed = draw(&seed) ^ number;
    return draw(&mixed);
}

struct phrase phrase(const char *format, ...)
{
    struct phrase made;
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    require(size >= 0 && (size_t)size < sizeof made.text, "too long: %s", made.text);
    return made;
}

struct buffer new_buffer(void)
{
    return rl_buffer(rl_system_allocator());
}

void append(struct buffer *buffer, const void *bytes, size_t size)
{
    rl_buffer_append(buffer, bytes, size);
    require(!buffer->failed, "out of memory");
}

void resize(struct buffer *buffer, size_t size)
{
    size_t added = size > buffer->size ? size - buffer->size : 0;
    uint8_t *room = rl_buffer_reserve(buffer, added);
    require(room, "out of memory");
    memset(room, 0, added);
    buffer->size = size;
}

bool exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool is_folder(const char *path)
{
    struct stat found;
    return stat(path, &found) == 0 && S_ISDIR(found.st_mode);
}

struct buffer read_file(const char *path)
{
    struct stat file;
    struct buffer bytes = new_buffer();
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    require(descriptor >= 0 && fstat(descriptor, &file) == 0, "%s: %s", path, strerror(errno));
    resize(&bytes, (size_t)file.st_size + 1);
    bytes.size--;
    require(read(descriptor, bytes.data, bytes.size) == file.st_size, "cannot read %s", path);
    close(descriptor);
    return bytes;
}

void write_file(const char *path, struct slice bytes)
{
    static const uint8_t zeros[64 << 10];
    int descriptor = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool is_written = descriptor >= 0 && ftruncate(descriptor, (off_t)bytes.size) == 0;
    for (size_t at = 0; is_written && at < bytes.size; at += sizeof zeros) {
        size_t size = bytes.size - at < sizeof zeros ? bytes.size - at : sizeof zeros;
        is_written = memcmp(bytes.data + at, zeros, size) == 0 ||
                     pwrite(descriptor, bytes.data + at, size, (off_t)at) == (ssize_t)size;
    }
    require(is_written, "cannot write %s: %s", path, strerror(errno));
    close(descriptor);
}

void make_folder(const char *path)
{
    require(mkdir(path, 0700) == 0 || errno == EEXIST, "%s: %s", path, strerror(errno));
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(left, right);
}

struct buffer list_folder(const char *path)
{
    struct buffer names = new_buffer();
    DIR *listing = opendir(path);
    require(listing, "cannot list %s: %s", path, strerror(errno));
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct phrase name = phrase("%s", entry->d_name);
        if (entry->d_type != DT_SOCK && strcmp(name.text, ".") != 0 && strcmp(name.text, "..") != 0)
            append(&names, &name, sizeof name);
    }
    closedir(listing);
    SORT(struct phrase, &names, compare_names);
    return names;
}

static int remove_one(const char *path, const struct stat *found, int type, struct FTW *place)
{
    (void)found;
    (void)type;
    (void)place;
    return remove(path);
}

void remove_tree(const char *path)
{
    require(!exists(path) || nftw(path, remove_one, 8, FTW_DEPTH | FTW_PHYS) == 0,
            "cannot remove %s: %s", path, strerror(errno));
}
