/* Handing a file's owner, group and mode on to its successor. */
#include "journal/lmdb/permissions.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

void rl_permissions_copy(const char *model, int folder, const char *name)
{
    struct stat old, made;
    if (stat(model, &old) != 0 || fstatat(folder, name, &made, AT_SYMLINK_NOFOLLOW) != 0 ||
        (old.st_mode & S_IFMT) != (made.st_mode & S_IFMT))
        return;
    mode_t mode = old.st_mode & (ACCESSPERMS | (S_ISDIR(old.st_mode) ? S_ISGID : 0));
    if (old.st_gid != made.st_gid &&
        fchownat(folder, name, (uid_t)-1, old.st_gid, AT_SYMLINK_NOFOLLOW) != 0)
        mode &= ~(mode_t)S_IRWXG;
    if (mode != (made.st_mode & ALLPERMS) && fchmodat(folder, name, mode, AT_SYMLINK_NOFOLLOW) != 0)
        return;
    /* Only root may, and anyone else stays the owner. */
    if (old.st_uid != made.st_uid)
        (void)!fchownat(folder, name, old.st_uid, (gid_t)-1, AT_SYMLINK_NOFOLLOW);
}
