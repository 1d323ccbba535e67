/* Finding an actor by its path. It goes by references, so any actor on the way may end meanwhile.
 */
#include "base/error.h"
#include "runtime/core/core.h"
#include "runtime/core/turn.h"

#include <stdlib.h>

static const relive_ref nobody = {0};

/* Zero also if the actor has stopped, or is a guardian. */
static relive_ref parent_of(relive_system *system, relive_ref actor)
{
    struct cell *cell = rl_cell_lock(&system->cells, actor);
    if (!cell)
        return nobody;
    relive_ref parent = !cell->closed && cell->parent ? rl_cell_ref(cell->parent) : nobody;
    rl_unlock(&cell->lock);
    return parent;
}

/* Under "/durable" stands one supervisor for each kind: `parent` is zero for any of them. */
static bool is_child_of(relive_system *system, relive_ref child, relive_ref parent)
{
    relive_ref actual = parent_of(system, child);
    if (parent.id || !actual.id)
        return actual.id && actual.id == parent.id;
    return actual.id != system->guardians[0].id && !parent_of(system, actual).id;
}

static relive_ref plain_child(relive_system *system, relive_ref parent, struct slice name)
{
    if (!parent.id || name.size == 0)
        return nobody;
    if (name.data[0] != '$')
        return rl_name_find(&system->names, rl_cell_at(&system->cells, parent), name);
    char *end;
    relive_ref child = {strtoull((const char *)name.data + 1, &end, 16)};
    return (const uint8_t *)end == name.data + name.size ? child : nobody;
}

/* Takes one step off the front of the path. A durable name has slashes of its own, so the longest
 * one that belongs to a child is taken. */
static relive_ref take_step(relive_system *system, relive_ref from, const char **path)
{
    size_t first = strcspn(*path, "/");
    for (size_t size = strlen(*path); size > first; size--) {
        if (((*path)[size] != '/' && (*path)[size] != '\0') || size > RELIVE_MAX_NAME_BYTES)
            continue;
        relive_ref child = rl_name_find(&system->names, NULL, rl_slice(*path, size));
        if (is_child_of(system, child, from)) {
            *path += size;
            return child;
        }
    }
    struct slice name = rl_slice(*path, first);
    *path += first;
    if (rl_slice_equal(name, rl_slice_of("..")))
        return parent_of(system, from);
    relive_ref child = plain_child(system, from, name);
    return is_child_of(system, child, from) ? child : nobody;
}

static bool take_prefix(const char **path, const char *prefix)
{
    size_t size = strlen(prefix);
    if (strncmp(*path, prefix, size) != 0)
        return false;
    *path += size;
    return true;
}

relive_status rl_path_find(relive_system *system, const struct cell *from, const char *path,
                           relive_ref *actor, relive_error *error)
{
    if (!path || !actor)
        return rl_fail(error, RELIVE_MISUSE, "the path or the place for the reference is NULL");
    const char *rest = path;
    relive_ref at = nobody;
    *actor = nobody;
    if (strcmp(path, "/user") == 0) {
        *actor = system->guardians[0];
        return RELIVE_OK;
    }
    if (take_prefix(&rest, "/user/"))
        at = system->guardians[0];
    else if (from && path[0] != '/')
        at = rl_cell_ref(from);
    else if (!take_prefix(&rest, "/durable/"))
        return rl_fail(error, RELIVE_INVALID,
                       "the path " QUOTED " does not start with /user/ or /durable/", path);
    do {
        at = take_step(system, at, &rest);
        if (!at.id)
            return rl_fail(error, RELIVE_NOT_FOUND, "no actor is alive at " QUOTED, path);
    } while (take_prefix(&rest, "/"));
    *actor = at;
    return RELIVE_OK;
}

relive_status relive_find(relive_system *system, const char *path, relive_ref *actor,
                          relive_error *error)
{
    if (actor)
        *actor = nobody;
    relive_status status = rl_system_check_open(system, error);
    return status == RELIVE_OK ? rl_path_find(system, NULL, path, actor, error) : status;
}

relive_status relive_turn_find(relive_turn *turn, const char *path, relive_ref *actor)
{
    if (!rl_turn_is_live(turn))
        return RELIVE_MISUSE;
    return rl_path_find(turn->system, turn->cell, path, actor, &turn->error);
}
