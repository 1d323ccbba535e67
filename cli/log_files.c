/* Cutting a log's file back to what the store has committed, appending to it, and syncing it.
 *
 * A path may lead to another file than it did, as from another folder. So a seal is committed with
 * the length: half of it stands for the bytes before that length, and half for the file's place.
 * Only a file that fits both halves is ever cut. */
#include "cli/log_files.h"

#include "base/error.h"
#include "base/hash.h"
#include "cli/output.h"
#include "cli/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEALED_BYTES = 4096
};

struct log_file {
    struct log_file *next;
    int descriptor;
    struct stat facts;
    uint32_t place;
    uint64_t surplus; /* bytes past the committed length, in a file that may not be cut */
    char path[];
};

/* Its name would lead to standard error: see output_start. */
static bool is_output(const char *path)
{
    return !path || strcmp(path, "/dev/stdout") == 0;
}

static relive_status refuse(const struct log_file *file, const char *why, relive_error *error)
{
    return rl_fail(error, RELIVE_IO, "cannot write the log " QUOTED ": %s", file->path, why);
}

static bool write_all(int descriptor, struct slice bytes)
{
    while (bytes.size) {
        ssize_t written = write(descriptor, bytes.data, bytes.size);
        if (written >= 0)
            bytes = rl_slice(bytes.data + written, bytes.size - (size_t)written);
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static relive_status refuse_stranger(const struct log_file *file, relive_error *error)
{
    return refuse(file,
                  "it holds lines that this store did not write there, and is left as it is; run "
                  "from the same folder as before, or move the file away",
                  error);
}

static bool locate_and_sync_folder(struct log_file *file)
{
    char path[PATH_MAX];
    if (!realpath(file->path, path))
        return false;
    file->place = (uint32_t)rl_hash(rl_slice_of(path), file->facts.st_ino);
    int folder = open(dirname(path), O_RDONLY | O_CLOEXEC);
    bool is_synced = folder >= 0 && fsync(folder) == 0;
    if (folder >= 0)
        close(folder);
    return is_synced;
}

static bool is_of_store(const char *file, const char *store)
{
    char path[PATH_MAX], root[PATH_MAX];
    if (!realpath(file, path) || !realpath(store, root) || strncmp(path, root, strlen(root)) != 0)
        return false;
    const char *rest = path + strlen(root);
    return strcmp(rest, "/CURRENT") == 0 || strncmp(rest, "/gen-", strlen("/gen-")) == 0;
}

static relive_status attach(struct log_file *file, relive_error *error)
{
    /* A FIFO that is open for reading too would never tell that its reader has gone. */
    bool is_special = stat(file->path, &file->facts) == 0 && !S_ISREG(file->facts.st_mode);
    int access = is_special ? O_WRONLY : O_RDWR | O_CREAT;
    file->descriptor = open(file->path, access | O_APPEND | O_CLOEXEC, 0600);
    if (file->descriptor < 0 || fstat(file->descriptor, &file->facts) != 0)
        return refuse(file, strerror(errno), error);
    if (!S_ISREG(file->facts.st_mode))
        return RELIVE_OK;
    /* Each would cut off the other's lines. */
    if (flock(file->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return refuse(file, "another run is writing it, or this flow spells it in two ways", error);
    return locate_and_sync_folder(file) ? RELIVE_OK : refuse(file, strerror(errno), error);
}

static bool read_at(const struct log_file *file, uint8_t *to, size_t size, uint64_t offset)
{
    errno = EIO; /* for a short read */
    return pread(file->descriptor, to, size, (off_t)offset) == (ssize_t)size;
}

static bool seal_at(const struct log_file *file, uint64_t length, uint64_t *seal)
{
    uint8_t end[SEALED_BYTES];
    size_t size = length < sizeof end ? (size_t)length : sizeof end;
    if (!read_at(file, end, size, length - size))
        return false;
    *seal = rl_hash(rl_slice(end, size), 0) << 32 | file->place;
    return true;
}

static bool sync_and_measure(struct log_file *file, struct flow_extent *extent)
{
    if (fdatasync(file->descriptor) != 0 || fstat(file->descriptor, &file->facts) != 0)
        return false;
    extent->length = (uint64_t)file->facts.st_size;
    return seal_at(file, extent->length, &extent->seal);
}

static bool end_last_line(const struct log_file *file)
{
    char last = '\n';
    if (file->facts.st_size && pread(file->descriptor, &last, 1, file->facts.st_size - 1) < 0)
        return false;
    return last == '\n' || write_all(file->descriptor, rl_slice_of("\n"));
}

static relive_status settle(struct log_file *file, bool is_known, struct flow_extent *extent,
                            relive_error *error)
{
    uint64_t size = (uint64_t)file->facts.st_size;
    bool is_ours = is_known && size >= extent->length;
    uint64_t seal = 0;
    if (is_ours && !seal_at(file, extent->length, &seal))
        return refuse(file, strerror(errno), error);
    if (is_ours && seal >> 32 != extent->seal >> 32)
        return refuse_stranger(file, error);
    if (is_ours && seal != extent->seal && size > extent->length) {
        file->surplus = size - extent->length;
        return RELIVE_OK;
    }
    if (is_known && !is_ours)
        report_note("warning: the log " QUOTED " has been removed or shortened: it had %" PRIu64
                    " bytes, and has %" PRIu64
                    ". New lines are added; the old are not written again",
                    file->path, extent->length, size);
    bool is_settled =
        is_ours ? size == extent->length || ftruncate(file->descriptor, (off_t)extent->length) == 0
                : end_last_line(file);
    if (!is_settled || !sync_and_measure(file, extent))
        return refuse(file, strerror(errno), error);
    return RELIVE_OK;
}

static relive_status open_file(void *context, const char *path, bool is_known,
                               struct flow_extent *extent, relive_error *error)
{
    struct log_files *files = context;
    if (is_output(path)) {
        *extent = (struct flow_extent){0};
        return RELIVE_OK;
    }
    size_t size = strlen(path) + 1;
    struct log_file *file = rl_allocate_zeroed(rl_system_allocator(), 1, sizeof *file + size);
    if (!file)
        return rl_no_memory(error);
    memcpy(file->path, path, size);
    file->next = files->first;
    files->first = file;
    file->descriptor = -1;
    if (is_of_store(path, files->store))
        return refuse(file, "it is a file of the store; give the log another", error);
    relive_status status = attach(file, error);
    if (status == RELIVE_OK && S_ISREG(file->facts.st_mode))
        return settle(file, is_known, extent, error);
    *extent = (struct flow_extent){0};
    return status;
}

/* A log that was copied or moved after a crash ends in the start of the lines that now come again.
 * Any other surplus is someone else's. */
static relive_status skip_surplus(struct log_file *file, struct slice *lines, relive_error *error)
{
    while (file->surplus) {
        uint8_t part[SEALED_BYTES];
        size_t size = file->surplus < sizeof part ? (size_t)file->surplus : sizeof part;
        if (!read_at(file, part, size, (uint64_t)file->facts.st_size - file->surplus))
            return refuse(file, strerror(errno), error);
        if (size > lines->size || memcmp(part, lines->data, size) != 0)
            return refuse_stranger(file, error);
        *lines = rl_slice(lines->data + size, lines->size - size);
        file->surplus -= size;
    }
    return RELIVE_OK;
}

static relive_status append(struct log_file *file, struct slice lines, struct flow_extent *extent,
                            relive_error *error)
{
    if (fstat(file->descriptor, &file->facts) != 0)
        return refuse(file, strerror(errno), error);
    if (!S_ISREG(file->facts.st_mode))
        return write_all(file->descriptor, lines) ? RELIVE_OK
                                                  : refuse(file, strerror(errno), error);
    relive_status status = skip_surplus(file, &lines, error);
    if (status == RELIVE_OK && file->facts.st_nlink == 0) {
        report_note("warning: the log " QUOTED " has been removed, and starts anew", file->path);
        close(file->descriptor);
        status = attach(file, error);
    }
    if (status != RELIVE_OK)
        return status;
    off_t before = file->facts.st_size;
    if (write_all(file->descriptor, lines) && sync_and_measure(file, extent))
        return RELIVE_OK;
    int cause = errno;
    /* For whoever reads it meanwhile. The next run would cut it too. */
    bool is_cut = ftruncate(file->descriptor, before) == 0;
    return rl_fail(error, RELIVE_IO,
                   "cannot write the log " QUOTED ": %s%s; the next run writes what is missing",
                   file->path, strerror(cause), is_cut ? "" : ", and it may end in half a line");
}

static relive_status write_lines(void *context, const char *path, struct slice lines,
                                 struct flow_extent *extent, relive_error *error)
{
    if (is_output(path)) {
        output_write(lines);
        output_flush();
        return output_is_open()
                   ? RELIVE_OK
                   : rl_fail(error, RELIVE_STOPPED, "standard output takes no more lines");
    }
    struct log_file *file = ((struct log_files *)context)->first;
    while (file && strcmp(file->path, path) != 0)
        file = file->next;
    return file ? append(file, lines, extent, error)
                : rl_fail(error, RELIVE_INVALID, "the log " QUOTED " is not open", path);
}

struct flow_sink log_files_sink(struct log_files *files)
{
    return (struct flow_sink){open_file, write_lines, files};
}

void log_files_close(struct log_files *files)
{
    while (files->first) {
        struct log_file *file = files->first;
        files->first = file->next;
        if (file->descriptor >= 0)
            close(file->descriptor);
        rl_release(rl_system_allocator(), file);
    }
}
