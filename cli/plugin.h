/* Loads a plug-in, and tells which of its kinds a name belongs to. */
#ifndef RELIVE_CLI_PLUGIN_H
#define RELIVE_CLI_PLUGIN_H

#include <relive/flow.h>
#include <relive/kind.h>

/* `path` is always a file, never a name to search for. The kinds and the types for flows are lists
 * that end in NULL, and last as long as the process; one of the two may be NULL. False after it has
 * reported why not. */
bool plugin_load(const char *path, const relive_kind *const **kinds,
                 const relive_flow_type *const **types);

/* RELIVE_INVALID names the kinds that there are. */
relive_status plugin_find_kind(const relive_kind *const *kinds, const char *actor,
                               const relive_kind **kind, relive_error *error);

#endif
