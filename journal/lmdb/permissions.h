/* Files are born private. One that replaces another takes over its owner, group and mode, so that
 * a rewrite neither ends sharing that was set up nor, if root runs it, locks the owner out. */
#ifndef RELIVE_JOURNAL_LMDB_PERMISSIONS_H
#define RELIVE_JOURNAL_LMDB_PERMISSIONS_H

/* Gives `name` in `folder` what the path `model` has, as far as this process may. Where the group
 * cannot be kept, the new one gets no rights. It opens neither, which would drop LMDB's locks. */
void rl_permissions_copy(const char *model, int folder, const char *name);

#endif
