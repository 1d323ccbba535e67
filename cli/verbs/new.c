/* relive new: a starter project in a new folder, which appears whole or not at all. Its first
 * argument is that folder. */
#include "base/error.h"
#include "base/files.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/passwords.h"
#include "cli/report.h"
#include "cli/starter.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A folder inside the scratch one. Unlike that, it has the mode that the user's umask gives. */
#define DRAFT "draft"

static const struct column columns[] = {
    {.key = "folder", .title = "Folder"},
    {.key = "package", .title = "Package"},
    {0},
};

/* The functions that return an int give 0, or an errno. */

static int write_file(int folder, const char *name, struct slice text)
{
    int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return errno;
    int failure = rl_file_write(file, text.data, text.size, 0);
    return close(file) != 0 && !failure ? errno : failure;
}

static int write_files(int folder, const char *package)
{
    int failure = 0;
    for (const struct starter_file *file = starter_files; file->name && !failure; file++) {
        struct buffer text = rl_buffer(rl_system_allocator());
        starter_write(&text, file, package);
        failure = text.failed ? ENOMEM : write_file(folder, file->name, rl_buffer_slice(&text));
        rl_buffer_free(&text);
    }
    return failure;
}

/* A rename alone would replace an empty folder, and not every file system can be told not to. */
static int publish(int scratch, const char *path)
{
    if (mkdir(path, 0700) != 0)
        return errno;
    if (renameat(scratch, DRAFT, AT_FDCWD, path) == 0)
        return 0;
    int failure = errno;
    rmdir(path);
    return failure;
}

static int draft_and_publish(int scratch, const char *path, const char *package)
{
    if (mkdirat(scratch, DRAFT, 0777) != 0)
        return errno;
    int draft = openat(scratch, DRAFT, O_DIRECTORY | O_CLOEXEC);
    int failure = draft < 0 ? errno : write_files(draft, package);
    if (!failure)
        failure = publish(scratch, path);
    if (draft >= 0) {
        for (const struct starter_file *file = starter_files; file->name && failure; file++)
            unlinkat(draft, file->name, 0);
        close(draft);
    }
    unlinkat(scratch, DRAFT, AT_REMOVEDIR);
    return failure;
}

/* The first `parent_size` bytes of the path name the folder around it. */
static int make_project(const char *path, size_t parent_size, const char *package)
{
    char scratch_path[PATH_MAX];
    if (snprintf(scratch_path, sizeof scratch_path, "%.*s.relive-new-XXXXXX", (int)parent_size,
                 path) >= (int)sizeof scratch_path)
        return ENAMETOOLONG;

    /* A signal waits until the scratch folder is gone. */
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    int failure;
    if (mkdtemp(scratch_path)) {
        int scratch = open(scratch_path, O_DIRECTORY | O_CLOEXEC);
        failure = scratch < 0 ? errno : draft_and_publish(scratch, path, package);
        if (scratch >= 0)
            close(scratch);
        rmdir(scratch_path);
    } else {
        failure = errno;
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    return failure;
}

/* NULL, or why there is no project. */
static const char *try_project(const char *path, char package[STARTER_PACKAGE_BYTES])
{
    if (passwords_is_address(path))
        return "NAME is a folder, and no database's address";
    struct stat there;
    int failure = EEXIST;
    if (lstat(path, &there) != 0) {
        struct slice name = rl_path_last_part(path);
        const char *rule = starter_package(name, package);
        if (rule)
            return rule;
        failure = make_project(path, (size_t)((const char *)name.data - path), package);
    }
    if (failure == EEXIST)
        return "it exists already; name a new folder";
    if (failure == ENOENT)
        return "the folder around it does not exist; make that first";
    return failure ? strerror(failure) : NULL;
}

static void run(const struct invocation *call)
{
    char package[STARTER_PACKAGE_BYTES];
    const char *obstacle = try_project(call->store, package);
    if (obstacle) {
        report_failure(RELIVE_INVALID, "cannot make the project " QUOTED ": %s", call->store,
                       obstacle);
        return;
    }
    struct listing listing;
    listing_open(&listing, call, LAYOUT_FACTS, columns);
    listing_text(&listing, call->store);
    listing_text(&listing, package);
    listing_end_row(&listing);
    listing_close(&listing);
    if (!call->flags[FLAG_JSON].given)
        output_text("\nIn that folder, run: meson setup build && meson test -C build\n"
                    "Its README.md has the rest.\n");
}

const struct verb new_verb = {
    .name = "new",
    .source = "NAME",
    .summary = "Write a starter project: an actor, a program, a plug-in and a test",
    .details = "NAME is a folder that does not exist yet, and may be a path. Its last part\n"
               "begins with a letter, and gives the protobuf package: my-shop and MyShop give\n"
               "my_shop. The project builds with Meson against the installed Relive.",
    .example = "relive new theatre && cd theatre && meson setup build && meson test -C build",
    .flags = (const struct verb_flag[]){{0}},
    .run = run,
};
