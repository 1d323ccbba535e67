/* Cutting a log's file back to what the store has committed, appending to it, and syncing it. */
#include "cli/log_files.h"

#include "base/error.h"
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

struct log_file {
    struct log_file *next;
    int descriptor;
    struct stat facts;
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

static bool sync_folder_of(const char *file)
{
    char path[PATH_MAX];
    int folder = realpath(file, path) ? open(dirname(path), O_RDONLY | O_CLOEXEC) : -1;
    bool is_synced = folder >= 0 && fsync(folder) == 0;
    if (folder >= 0)
        close(folder);
    return is_synced;
}

static relive_status attach(struct log_file *file, relive_error *error)
{
    /* A FIFO that is open for reading too would never tell that its reader has gone. */
    bool is_special = stat(file->path, &file->facts) == 0 && !S_ISREG(file->facts.st_mode);
    int access = is_special ? O_WRONLY : O_RDWR | O_CREAT;
    file->descriptor = open(file->path, access | O_APPEND | O_CLOEXEC, 0666);
    if (file->descriptor < 0 || fstat(file->descriptor, &file->facts) != 0)
        return refuse(file, strerror(errno), error);
    if (!S_ISREG(file->facts.st_mode))
        return RELIVE_OK;
    /* Each would cut off the other's lines. */
    if (flock(file->descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return refuse(file, "another run is writing it, or this flow spells it in two ways", error);
    return sync_folder_of(file->path) ? RELIVE_OK : refuse(file, strerror(errno), error);
}

static bool sync_and_measure(struct log_file *file, uint64_t *length)
{
    if (fdatasync(file->descriptor) != 0 || fstat(file->descriptor, &file->facts) != 0)
        return false;
    *length = (uint64_t)file->facts.st_size;
    return true;
}

static bool end_last_line(const struct log_file *file)
{
    char last = '\n';
    if (file->facts.st_size && pread(file->descriptor, &last, 1, file->facts.st_size - 1) < 0)
        return false;
    return last == '\n' || write_all(file->descriptor, rl_slice_of("\n"));
}

static relive_status settle(struct log_file *file, bool is_known, uint64_t *length,
                            relive_error *error)
{
    uint64_t size = (uint64_t)file->facts.st_size;
    bool is_ours = is_known && size >= *length;
    if (is_known && !is_ours)
        report_note("warning: the log " QUOTED " has been removed or shortened: it had %" PRIu64
                    " bytes, and has %" PRIu64 ". New lines are added; the old are not written again",
                    file->path, *length, size);
    bool is_settled = is_ours ? size == *length || ftruncate(file->descriptor, (off_t)*length) == 0
                              : end_last_line(file);
    if (!is_settled || !sync_and_measure(file, length))
        return refuse(file, strerror(errno), error);
    return RELIVE_OK;
}

static relive_status open_file(void *context, const char *path, bool is_known, uint64_t *length,
                               relive_error *error)
{
    struct log_files *files = context;
    if (is_output(path)) {
        *length = 0;
        return RELIVE_OK;
    }
    size_t size = strlen(path) + 1;
    struct log_file *file = rl_allocate_zeroed(rl_system_allocator(), 1, sizeof *file + size);
    if (!file)
        return rl_no_memory(error);
    memcpy(file->path, path, size);
    file->next = files->first;
    files->first = file;
    relive_status status = attach(file, error);
    if (status == RELIVE_OK && S_ISREG(file->facts.st_mode))
        return settle(file, is_known, length, error);
    *length = 0;
    return status;
}

static relive_status append(struct log_file *file, struct slice lines, uint64_t *length,
                            relive_error *error)
{
    if (fstat(file->descriptor, &file->facts) != 0)
        return refuse(file, strerror(errno), error);
    if (!S_ISREG(file->facts.st_mode))
        return write_all(file->descriptor, lines) ? RELIVE_OK : refuse(file, strerror(errno), error);
    if (file->facts.st_nlink == 0) {
        report_note("warning: the log " QUOTED " has been removed, and starts anew", file->path);
        close(file->descriptor);
        relive_status status = attach(file, error);
        if (status != RELIVE_OK)
            return status;
    }
    off_t before = file->facts.st_size;
    if (write_all(file->descriptor, lines) && sync_and_measure(file, length))
        return RELIVE_OK;
    int cause = errno;
    /* For whoever reads it meanwhile. The next run would cut it too. */
    bool is_cut = ftruncate(file->descriptor, before) == 0;
    return rl_fail(error, RELIVE_IO,
                   "cannot write the log " QUOTED ": %s%s; the next run writes what is missing",
                   file->path, strerror(cause), is_cut ? "" : ", and it may end in half a line");
}

static relive_status write_lines(void *context, const char *path, struct slice lines,
                                 uint64_t *length, relive_error *error)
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
    return file ? append(file, lines, length, error)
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
