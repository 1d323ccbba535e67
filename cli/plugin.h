/* Loads a plug-in, and tells which of its kinds a name belongs to. */
#ifndef RELIVE_CLI_PLUGIN_H
#define RELIVE_CLI_PLUGIN_H

#include <relive/kind.h>

/* `path` is always a file, never a name to search for. The kinds, a list that ends in NULL, last as
 * long as the process. False after it has reported why not. */
bool plugin_load(const char *path, const relive_kind *const **kinds);

/* RELIVE_INVALID names the kinds that there are. */
relive_status plugin_find_kind(const relive_kind *const *kinds, const char *actor,
                               const relive_kind **kind, relive_error *error);

#endif
