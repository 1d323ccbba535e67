/* Appending to an archive, and syncing it. */
#include "cli/archive.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static relive_status refuse(const struct archive *archive, const char *why, relive_error *error)
{
    return rl_fail(error, RELIVE_IO,
                   "cannot write the archive " QUOTED
                   ": %s; no event is deleted before it is there",
                   archive->path, why);
}

/* NULL if lines can be added to it. `last` gets its last byte, if it has any. */
static const char *find_fault(int descriptor, char *last)
{
    struct stat facts;
    char first = '{';
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return "another trim is writing it";
    if (fstat(descriptor, &facts) != 0)
        return strerror(errno);
    if (!S_ISREG(facts.st_mode))
        return "it is not a regular file, so it cannot be synced";
    if (facts.st_size && (pread(descriptor, &first, 1, 0) != 1 ||
                          pread(descriptor, last, 1, facts.st_size - 1) != 1))
        return strerror(errno);
    return first == '{' ? NULL : "it holds something other than JSON Lines; name another file";
}

static relive_status open_once(struct archive *archive, relive_error *error)
{
    if (archive->file)
        return RELIVE_OK;
    int descriptor = open(archive->path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return refuse(archive, strerror(errno), error);
    char last = '\n';
    const char *fault = find_fault(descriptor, &last);
    if (!fault)
        archive->file = fdopen(descriptor, "a");
    if (!archive->file) {
        relive_status status = refuse(archive, fault ? fault : strerror(errno), error);
        close(descriptor);
        return status;
    }
    /* A trim that was killed may have left half a line, whose event it did not delete. */
    if (last != '\n' && fputc('\n', archive->file) == EOF)
        return refuse(archive, strerror(errno), error);
    return RELIVE_OK;
}

relive_status archive_add(struct archive *archive, struct slice line, relive_error *error)
{
    relive_status status = open_once(archive, error);
    if (status == RELIVE_OK && fwrite(line.data, 1, line.size, archive->file) != line.size)
        return refuse(archive, strerror(errno), error);
    return status;
}

relive_status archive_sync(struct archive *archive, relive_error *error)
{
    relive_status status = open_once(archive, error);
    if (status != RELIVE_OK)
        return status;
    char path[PATH_MAX];
    if (fflush(archive->file) != 0 || fsync(fileno(archive->file)) != 0 ||
        !realpath(archive->path, path))
        return refuse(archive, strerror(errno), error);
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || fsync(folder) != 0)
        status = refuse(archive, strerror(errno), error);
    if (folder >= 0)
        close(folder);
    return status;
}

void archive_close(struct archive *archive)
{
    if (archive->file)
        (void)fclose(archive->file);
    archive->file = NULL;
}
