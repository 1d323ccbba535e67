/* Opening a wreck: finding its files, and mapping them for reading. */
#include "journal/lmdb/wreck/inside.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool has_data(const struct folder *folder, uint64_t generation)
{
    return access(rl_folder_path(folder, generation, DATA_FILE).text, F_OK) == 0;
}

/* Of two, the newer may be a compaction that never finished. 0 if there is none. */
static relive_status find_oldest_generation(const struct folder *folder, uint64_t *found,
                                            relive_error *error)
{
    uint64_t oldest = 0;
    bool oldest_has_data = false;
    DIR *listing = opendir(folder->path);
    if (!listing)
        return rl_fail_errno(error, errno, "cannot list the folder");
    for (const struct dirent *entry; (errno = 0, entry = readdir(listing));) {
        uint64_t number =
            strncmp(entry->d_name, "gen-", 4) == 0 ? strtoull(entry->d_name + 4, NULL, 10) : 0;
        bool is_filled = number && has_data(folder, number);
        if (number && (!oldest || (is_filled == oldest_has_data ? number < oldest : is_filled))) {
            oldest = number;
            oldest_has_data = is_filled;
        }
    }
    int failure = errno;
    closedir(listing);
    *found = oldest;
    return failure ? rl_fail_errno(error, failure, "cannot list the folder") : RELIVE_OK;
}

/* A file that is missing counts as empty. */
static relive_status map_file(struct path path, struct slice *bytes, relive_error *error)
{
    int descriptor = open(path.text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return errno == ENOENT ? RELIVE_OK
                               : rl_fail_errno(error, errno, "cannot open " QUOTED, path.text);
    struct stat facts;
    int failure = fstat(descriptor, &facts) == 0 ? 0 : errno;
    if (!failure && facts.st_size > 0) {
        void *map = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_SHARED, descriptor, 0);
        if (map == MAP_FAILED)
            failure = errno;
        else
            *bytes = rl_slice(map, (size_t)facts.st_size);
    }
    close(descriptor);
    return failure ? rl_fail_errno(error, failure, "cannot read " QUOTED, path.text) : RELIVE_OK;
}

static relive_status map_files(struct wreck *wreck, const char *store, relive_error *error)
{
    struct folder *folder = &wreck->folder;
    struct current current = {0};
    relive_status status = rl_folder_open(folder, store, RELIVE_WRITE, error);
    if (status == RELIVE_OK)
        status = rl_folder_read_current(folder, &current, error);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return status;
    if (status != RELIVE_OK || !has_data(folder, current.generation))
        status = find_oldest_generation(folder, &current.generation, error);
    if (status != RELIVE_OK)
        return status;
    status = map_file(rl_folder_path(folder, current.generation, DATA_FILE), &wreck->data, error);
    if (status != RELIVE_OK)
        return status;
    return map_file(rl_folder_path(folder, current.generation, RING_FILE), &wreck->ring, error);
}

#define BUFFERS_OF(wreck)                                                                    \
    {                                                                                        \
        &(wreck)->live, &(wreck)->items, &(wreck)->agenda, &(wreck)->runs, &(wreck)->blocks, \
            &(wreck)->parts, &(wreck)->chunks, &(wreck)->links, &(wreck)->joined,            \
            &(wreck)->facts.gaps                                                             \
    }

static relive_status survey(struct wreck *wreck, relive_error *error)
{
    if (!rl_wreck_find_id(wreck))
        return rl_fail(error, RELIVE_DAMAGED,
                       "its files hold nothing that is intact; restore the store from a backup");
    rl_wreck_follow_trees(wreck);
    rl_wreck_scan(wreck);
    /* CURRENT would have said so, but may be lost. */
    if (wreck->newer_format)
        return rl_fail(error, RELIVE_NEWER_FORMAT,
                       "it has blocks of format %u, which is newer than format %d of this version "
                       "of Relive; upgrade Relive",
                       wreck->newer_format, STORE_FORMAT);
    rl_wreck_choose_links(wreck);
    struct buffer *buffers[] = BUFFERS_OF(wreck);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        if (buffers[i]->failed)
            return rl_no_memory(error);
    return RELIVE_OK;
}

relive_status rl_wreck_open(const struct host *host, const char *store, struct wreck **wreck,
                            relive_error *error)
{
    struct wreck *opened = rl_allocate_zeroed(host->allocator, 1, sizeof *opened);
    if (!opened)
        return rl_no_memory(error);
    opened->allocator = host->allocator;
    struct buffer *buffers[] = BUFFERS_OF(opened);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        *buffers[i] = rl_buffer(host->allocator);
    relive_status status = map_files(opened, store, error);
    if (status == RELIVE_OK)
        status = survey(opened, error);
    if (status != RELIVE_OK) {
        rl_wreck_close(opened);
        return rl_context(error, status, "the store " QUOTED, store);
    }
    *wreck = opened;
    return RELIVE_OK;
}

static void unmap(struct slice bytes)
{
    if (bytes.size)
        munmap(rl_value_of(bytes).mv_data, bytes.size);
}

void rl_wreck_close(struct wreck *wreck)
{
    if (!wreck)
        return;
    struct buffer *buffers[] = BUFFERS_OF(wreck);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        rl_buffer_free(buffers[i]);
    unmap(wreck->data);
    unmap(wreck->ring);
    rl_folder_close(&wreck->folder);
    rl_release(wreck->allocator, wreck);
}

const struct wreck_facts *rl_wreck_facts(const struct wreck *wreck)
{
    return &wreck->facts;
}
