/* A store's folder: opening it, the file CURRENT, and the folders of its generations. */
#include "journal/lmdb/folder.h"

#include "base/error.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/standard_streams.h"
#include "journal/lmdb/locks.h"
#include "journal/lmdb/permissions.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define CURRENT_FILE "CURRENT"
/* CURRENT before its rename. The first has a name of its own: only that one says "nothing here has
 * ever been acknowledged". */
#define FIRST_CURRENT_FILE "CURRENT.first"
#define NEXT_CURRENT_FILE "CURRENT.next"
#define CURRENT_OPENING "relive store\nformat "
#define GENERATION_PREFIX "gen-"
#define BUILDING_PREFIX ".relive-new-"

enum {
    CURRENT_MAX_BYTES = 256,
    CREATION_TRIES = 16, /* a link that leads nowhere is neither absent nor there, for ever */
};

static const char *const generation_files[] = {DATA_FILE, READERS_FILE, RING_FILE};

static int sync_folder_at(int parent, const char *path)
{
    int descriptor = openat(parent, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return errno;
    int result = fsync(descriptor) == 0 ? 0 : errno;
    close(descriptor);
    return result;
}

static relive_status sync_store(const struct folder *folder, relive_error *error)
{
    if (fsync(folder->descriptor) != 0)
        return rl_fail_errno(error, errno, "cannot sync the folder");
    return RELIVE_OK;
}

/* ---- Generations ---- */

struct path rl_folder_path(const struct folder *folder, uint64_t generation, const char *file)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "%s/" GENERATION_PREFIX "%06" PRIu64 "/%.16s",
             folder->path, generation, file);
    return path;
}

bool rl_folder_is_read_only(const struct folder *folder, uint64_t generation)
{
    struct path path = rl_folder_path(folder, generation, READERS_FILE);
    int result = faccessat(AT_FDCWD, path.text, W_OK, AT_EACCESS);
    if (result != 0 && errno == ENOENT) {
        path = rl_folder_path(folder, generation, "");
        result = faccessat(AT_FDCWD, path.text, W_OK, AT_EACCESS);
    }
    return result != 0 && (errno == EACCES || errno == EROFS || errno == EPERM);
}

/* 0 if the name is not a generation's. */
static uint64_t generation_named(const char *name)
{
    if (strncmp(name, GENERATION_PREFIX, strlen(GENERATION_PREFIX)) != 0)
        return 0;
    const char *digits = name + strlen(GENERATION_PREFIX);
    size_t count = strspn(digits, "0123456789");
    return count >= 6 && !digits[count] ? strtoull(digits, NULL, 10) : 0;
}

/* Whether it is gone. */
static bool remove_generation(const struct folder *folder, uint64_t generation)
{
    for (size_t i = 0; i < COUNT_OF(generation_files); i++) {
        struct path file = rl_folder_path(folder, generation, generation_files[i]);
        unlink(file.text);
    }
    struct path path = rl_folder_path(folder, generation, "");
    if (rmdir(path.text) == 0 || errno == ENOENT)
        return true;
    /* If a stranger's file keeps the folder, ours must stay gone from it all the same. */
    if (errno == ENOTEMPTY)
        (void)sync_folder_at(AT_FDCWD, path.text);
    return false;
}

relive_status rl_folder_add_generation(const struct folder *folder, uint64_t generation,
                                       relive_error *error)
{
    remove_generation(folder, generation);
    struct path path = rl_folder_path(folder, generation, "");
    if (mkdir(path.text, 0700) != 0)
        return rl_fail_errno(error, errno, "cannot create %s", path.text);
    return RELIVE_OK;
}

relive_status rl_folder_sync_generation(const struct folder *folder, uint64_t generation,
                                        relive_error *error)
{
    struct path path = rl_folder_path(folder, generation, "");
    int result = sync_folder_at(AT_FDCWD, path.text);
    return result == 0 ? RELIVE_OK : rl_fail_errno(error, result, "cannot sync %s", path.text);
}

struct contents {
    bool unfinished; /* the mark of rl_folder_begin_store */
    bool strangers;
    uint64_t generation; /* one of those that were not passed over, or 0 */
};

/* Looks only at generations below `below`, and not at `except`; gives the highest of them. */
static relive_status list_contents(const struct folder *folder, uint64_t below, uint64_t except,
                                   struct contents *contents, relive_error *error)
{
    *contents = (struct contents){0};
    DIR *listing = opendir(folder->path);
    if (!listing)
        return rl_fail_errno(error, errno, "cannot list the folder");
    for (const struct dirent *entry; (errno = 0, entry = readdir(listing));) {
        const char *name = entry->d_name;
        uint64_t generation = generation_named(name);
        if (strcmp(name, FIRST_CURRENT_FILE) == 0)
            contents->unfinished = true;
        else if (!generation)
            contents->strangers |= strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
                                   strcmp(name, "lost+found") != 0;
        else if (generation < below && generation != except && generation > contents->generation)
            contents->generation = generation;
    }
    int failure = errno;
    closedir(listing);
    return failure ? rl_fail_errno(error, failure, "cannot list the folder") : RELIVE_OK;
}

relive_status rl_folder_keep_only(const struct folder *folder, uint64_t generation,
                                  relive_error *error)
{
    /* Whoever renamed CURRENT may have died before the rename was durable. */
    relive_status status = sync_store(folder, error);
    struct contents contents = {.generation = UINT64_MAX};
    while (status == RELIVE_OK && contents.generation) {
        status = list_contents(folder, contents.generation, generation, &contents, error);
        if (status != RELIVE_OK || !contents.generation)
            break;
        remove_generation(folder, contents.generation);
        /* Or a power loss could bring back what was erased. */
        status = sync_store(folder, error);
    }
    unlinkat(folder->descriptor, NEXT_CURRENT_FILE, 0);
    return status;
}

relive_status rl_folder_check_only(const struct folder *folder, uint64_t generation,
                                   relive_error *error)
{
    for (struct contents contents = {.generation = UINT64_MAX};;) {
        relive_status status =
            list_contents(folder, contents.generation, generation, &contents, error);
        if (status != RELIVE_OK || !contents.generation)
            return status;
        for (size_t i = 0; i < COUNT_OF(generation_files); i++) {
            struct path file = rl_folder_path(folder, contents.generation, generation_files[i]);
            if (access(file.text, F_OK) == 0 || errno != ENOENT)
                return rl_fail(error, RELIVE_IO,
                               "the store was rewritten, but its old file %s cannot be removed; "
                               "delete it by hand",
                               file.text);
        }
    }
}

uint64_t rl_folder_bytes(const struct folder *folder, uint64_t generation)
{
    struct stat file;
    uint64_t bytes =
        fstatat(folder->descriptor, CURRENT_FILE, &file, 0) == 0 ? (uint64_t)file.st_size : 0;
    for (size_t i = 0; i < COUNT_OF(generation_files); i++) {
        struct path path = rl_folder_path(folder, generation, generation_files[i]);
        if (stat(path.text, &file) == 0)
            bytes += (uint64_t)file.st_size;
    }
    return bytes;
}

/* ---- Opening and closing ---- */

void rl_folder_undo_creation(const struct folder *folder)
{
    /* A generation with neither file counts as a damaged store, so the mark is the last to go. A
     * folder beside the path is cleared whatever it holds, and needs no syncs. */
    bool is_in_place = !folder->destination[0];
    if (renameat(folder->descriptor, CURRENT_FILE, folder->descriptor, FIRST_CURRENT_FILE) != 0)
        unlinkat(folder->descriptor, CURRENT_FILE, 0);
    else if (is_in_place)
        (void)sync_store(folder, NULL);
    bool is_gone = remove_generation(folder, 1);
    if (!is_in_place || (is_gone && sync_store(folder, NULL) == RELIVE_OK))
        unlinkat(folder->descriptor, FIRST_CURRENT_FILE, 0);
}

/* All who create one store choose the same folder beside it. So its lock decides between them, and
 * each finds what a killed one left. */
static relive_status choose_paths(const char *path, struct folder *folder,
                                  char destination[PATH_MAX], relive_error *error)
{
    struct slice name = rl_path_last_part(path);
    char given[PATH_MAX], parent[PATH_MAX];
    snprintf(given, sizeof given, "%.*s.", (int)((const char *)name.data - path), path);
    if (!realpath(given, parent))
        return errno == ENOENT
                   ? rl_fail(error, RELIVE_NOT_FOUND,
                             "the folder that should hold it does not exist; create that first")
                   : rl_fail_errno(error, errno, "cannot create the folder");
    const char *above = parent[1] ? parent : "";
    if (snprintf(destination, PATH_MAX, "%s/%.*s", above, (int)name.size,
                 (const char *)name.data) >= PATH_MAX ||
        snprintf(folder->path, PATH_MAX, "%s/" BUILDING_PREFIX "%016" PRIx64, above,
                 rl_hash(name, 0)) >= PATH_MAX)
        return rl_fail_errno(error, ENAMETOOLONG, "cannot create the folder");
    return RELIVE_OK;
}

/* Succeeds with the folder closed if another creator came between, or the path is taken by now. */
static relive_status open_beside(struct folder *folder, const char *path, relive_error *error)
{
    char destination[PATH_MAX];
    struct stat held, named;
    relive_status status = choose_paths(path, folder, destination, error);
    if (status != RELIVE_OK || lstat(destination, &named) == 0)
        return status;
    bool made = mkdir(folder->path, 0700) == 0;
    if (!made && errno != EEXIST)
        return rl_fail_errno(error, errno, "cannot create the folder");
    folder->descriptor = open(folder->path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder->descriptor < 0 && errno == ENOENT)
        return RELIVE_OK;
    if (folder->descriptor < 0 || fstat(folder->descriptor, &held) != 0)
        return rl_fail_errno(error, errno, "cannot build it in %s", folder->path);
    status = rl_folder_lock(folder, true, error);
    if (status != RELIVE_OK)
        return status;
    if (lstat(folder->path, &named) != 0 || named.st_ino != held.st_ino) {
        rl_folder_close(folder);
        return RELIVE_OK;
    }
    if (!made && held.st_uid != geteuid())
        return rl_fail(error, RELIVE_IO,
                       "cannot build it in %s, which is another user's; remove that", folder->path);
    memcpy(folder->destination, destination, strlen(destination) + 1);
    if (lstat(destination, &named) == 0)
        rl_folder_close(folder);
    else
        rl_folder_undo_creation(folder);
    return RELIVE_OK;
}

relive_status rl_folder_open(struct folder *folder, const char *path, relive_access access,
                             relive_error *error)
{
    folder->descriptor = -1;
    relive_status status = rl_hold_standard_streams(error);
    if (status != RELIVE_OK)
        return status;
    for (int tries = access == RELIVE_CREATE ? CREATION_TRIES : 0;; tries--) {
        folder->descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (folder->descriptor >= 0 || errno != ENOENT || !tries)
            break;
        status = open_beside(folder, path, error);
        if (status != RELIVE_OK || folder->descriptor >= 0)
            return status;
    }
    if (folder->descriptor < 0 && errno == ENOENT)
        return rl_fail(error, RELIVE_NOT_FOUND, "it does not exist; check the path");
    if (folder->descriptor < 0 && errno == ENOTDIR)
        return rl_fail(error, RELIVE_NOT_A_STORE,
                       "not a Relive store: a store is a folder, and this is a file");
    if (folder->descriptor < 0 || !realpath(path, folder->path))
        return rl_fail_errno(error, errno, "cannot open the folder");
    return rl_folder_lock(folder, access != RELIVE_READ, error);
}

relive_status rl_folder_put_in_place(struct folder *folder, relive_error *error)
{
    if (folder->destination[0]) {
        if (renameat(AT_FDCWD, folder->path, AT_FDCWD, folder->destination) != 0)
            return rl_fail_errno(error, errno, "cannot move the new store into its place");
        memcpy(folder->path, folder->destination, sizeof folder->path);
        folder->destination[0] = '\0';
    }
    /* A parent that cannot be read cannot be synced. */
    int result = sync_folder_at(folder->descriptor, "..");
    if (result != 0 && result != EACCES)
        return rl_fail_errno(error, result, "cannot sync the folder above it");
    return RELIVE_OK;
}

void rl_folder_close(struct folder *folder)
{
    if (folder->descriptor < 0)
        return;
    if (folder->destination[0]) {
        rl_folder_undo_creation(folder);
        rmdir(folder->path);
    }
    rl_folder_unlock(folder);
    close(folder->descriptor);
    *folder = (struct folder){.descriptor = -1};
}

/* ---- CURRENT ---- */

static size_t print_current(const struct current *current, char text[CURRENT_MAX_BYTES])
{
    return (size_t)snprintf(text, CURRENT_MAX_BYTES,
                            CURRENT_OPENING "%d\ngeneration %" PRIu64 "\nid %016" PRIx64
                                            "%016" PRIx64 "\n",
                            STORE_FORMAT, current->generation, rl_get_u64(current->store_id),
                            rl_get_u64(current->store_id + 8));
}

/* Reads loosely, then demands that the result prints as the same text. */
static bool parse_current(const char *text, struct current *current)
{
    const char *generation = strstr(text, "\ngeneration ");
    const char *id = strstr(text, "\nid ");
    if (!generation || !id || strlen(id) < strlen("\nid ") + 2 * (size_t)STORE_ID_BYTES)
        return false;
    current->generation = strtoull(generation + strlen("\ngeneration "), NULL, 10);
    id += strlen("\nid ");
    for (size_t i = 0; i < STORE_ID_BYTES; i++) {
        char digits[] = {id[2 * i], id[2 * i + 1], '\0'};
        current->store_id[i] = (uint8_t)strtoul(digits, NULL, 16);
    }
    char printed[CURRENT_MAX_BYTES];
    print_current(current, printed);
    return current->generation > 0 && strcmp(printed, text) == 0;
}

static int read_current_text(const struct folder *folder, char text[CURRENT_MAX_BYTES])
{
    text[0] = '\0';
    /* Without O_NONBLOCK, a pipe of that name would hang the open. */
    int descriptor = openat(folder->descriptor, CURRENT_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return errno;
    ssize_t size = read(descriptor, text, CURRENT_MAX_BYTES - 1);
    int result = size < 0 && errno != EISDIR ? errno : 0;
    text[size < 0 ? 0 : size] = '\0';
    close(descriptor);
    return result;
}

relive_status rl_folder_read_current(const struct folder *folder, struct current *current,
                                     relive_error *error)
{
    char text[CURRENT_MAX_BYTES];
    if (read_current_text(folder, text) == 0 && parse_current(text, current))
        return RELIVE_OK;

    /* The folder first and the file again, in case another process is just creating the store. */
    struct contents contents;
    relive_status status = list_contents(folder, UINT64_MAX, 0, &contents, error);
    if (status != RELIVE_OK)
        return status;
    int result = read_current_text(folder, text);
    if (result != 0 && result != ENOENT)
        return rl_fail_errno(error, result, "cannot read the file " CURRENT_FILE);
    if (parse_current(text, current))
        return RELIVE_OK;
    bool ours = strncmp(text, CURRENT_OPENING, strlen(CURRENT_OPENING)) == 0;
    long long format = ours ? strtoll(text + strlen(CURRENT_OPENING), NULL, 10) : 0;
    if (format > STORE_FORMAT)
        return rl_fail(error, RELIVE_NEWER_FORMAT,
                       "it has format %lld, which is newer than format %d of this version of "
                       "Relive; upgrade Relive",
                       format, STORE_FORMAT);
    if (result == ENOENT && !contents.strangers && contents.unfinished && contents.generation <= 1)
        return rl_fail(error, RELIVE_NOT_FOUND,
                       "it does not exist yet: creating it has not finished");
    if (ours || contents.generation)
        return rl_fail(error, RELIVE_DAMAGED,
                       "the file " CURRENT_FILE " is %s; restore the store from a backup",
                       result == ENOENT ? "missing" : "damaged");
    if (result == ENOENT && !contents.strangers)
        return rl_fail(error, RELIVE_NOT_FOUND, "the folder is empty, not a store; check the path");
    return rl_fail(error, RELIVE_NOT_A_STORE,
                   "not a Relive store: the folder holds other files; check the path");
}

static relive_status write_small_file(const struct folder *folder, const char *name,
                                      struct slice bytes, relive_error *error)
{
    int descriptor =
        openat(folder->descriptor, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return rl_fail_errno(error, errno, "cannot create the file %s", name);
    int result = rl_file_write(descriptor, bytes.data, bytes.size, 0);
    if (result == 0 && fsync(descriptor) != 0)
        result = errno;
    close(descriptor);
    if (result != 0)
        return rl_fail_errno(error, result, "cannot write the file %s", name);
    return sync_store(folder, error);
}

relive_status rl_folder_begin_store(const struct folder *folder, relive_error *error)
{
    return write_small_file(folder, FIRST_CURRENT_FILE, rl_slice(NULL, 0), error);
}

/* The folder comes last: until then, nobody else can put anything in it. */
static void hand_on_permissions(const struct folder *folder, uint64_t generation)
{
    struct current old;
    struct path path = rl_folder_path(folder, generation, "");
    path.text[strlen(path.text) - 1] = '\0'; /* a final slash would follow a link */
    char text[CURRENT_MAX_BYTES];
    if (read_current_text(folder, text) != 0 || !parse_current(text, &old))
        return;
    int made = open(path.text, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (made < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(generation_files); i++) {
        path = rl_folder_path(folder, old.generation, generation_files[i]);
        rl_permissions_copy(path.text, made, generation_files[i]);
    }
    path = rl_folder_path(folder, old.generation, "");
    rl_permissions_copy(path.text, made, ".");
    close(made);
    snprintf(path.text, sizeof path.text, "%s/" CURRENT_FILE, folder->path);
    rl_permissions_copy(path.text, folder->descriptor, NEXT_CURRENT_FILE);
}

relive_status rl_folder_write_current(const struct folder *folder, const struct current *current,
                                      relive_error *error)
{
    const char *name = current->generation == 1 ? FIRST_CURRENT_FILE : NEXT_CURRENT_FILE;
    char text[CURRENT_MAX_BYTES];
    size_t size = print_current(current, text);
    relive_status status = rl_folder_sync_generation(folder, current->generation, error);
    if (status == RELIVE_OK)
        status = write_small_file(folder, name, rl_slice(text, size), error);
    if (status != RELIVE_OK)
        return status;
    if (current->generation > 1)
        hand_on_permissions(folder, current->generation);
    if (renameat(folder->descriptor, name, folder->descriptor, CURRENT_FILE) != 0)
        return rl_fail_errno(error, errno, "cannot replace the file " CURRENT_FILE);
    return sync_store(folder, error);
}
