/* Loads a plug-in, and tells which of its kinds a name belongs to. */
#include "cli/plugin.h"

#include "base/arena.h"
#include "base/error.h"
#include "base/options.h"
#include "cli/crash.h"
#include "cli/report.h"
#include "runtime/control/showing.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <relive/plugin.h>
#include <relive/recovery.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static relive_status find_symbols(const char *path, const relive_plugin **plugin,
                                  const relive_flow_plugin **for_flows, relive_error *error)
{
    /* dlopen would search the library path for a name without a slash. */
    char absolute[PATH_MAX];
    struct stat about;
    if (!realpath(path, absolute) || stat(absolute, &about) < 0)
        return rl_fail(error, RELIVE_NOT_FOUND, "%s; check the path", strerror(errno));
    if (!S_ISREG(about.st_mode))
        return rl_fail(error, RELIVE_INVALID, "it is not a file; give a shared object");
    void *library = dlopen(absolute, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return rl_fail(error, RELIVE_INVALID, "%s; give a shared object built against Relive %s",
                       dlerror(), relive_version());
    *plugin = dlsym(library, RELIVE_PLUGIN_SYMBOL);
    *for_flows = dlsym(library, RELIVE_FLOW_PLUGIN_SYMBOL);
    if (!*plugin && !*for_flows)
        return rl_fail(error, RELIVE_INVALID,
                       "it does not export " RELIVE_PLUGIN_SYMBOL
                       "; add RELIVE_PLUGIN(kinds) or RELIVE_FLOW_PLUGIN(types) to its source");
    return RELIVE_OK;
}

/* Enough that the lists can be walked. The library checks the rest where it takes a kind.
 *
 * A kind is known by its address, so it stays where it is, though it may be older and smaller than
 * ours. The command reads no field past `apply`, which every kind has. */
static relive_status read_kinds(const relive_plugin *given, const relive_kind *const **kinds,
                                relive_error *error)
{
    relive_plugin plugin;
    relive_status status = rl_options_read(&plugin, sizeof plugin, given, "relive_plugin", error);
    if (status != RELIVE_OK)
        return status;
    if (!plugin.kinds || !plugin.kinds[0])
        return rl_fail(error, RELIVE_INVALID, "it exports no kinds; list them in RELIVE_PLUGIN");
    for (size_t i = 0; plugin.kinds[i]; i++) {
        relive_kind kind;
        status = rl_options_read(&kind, sizeof kind, plugin.kinds[i], "relive_kind", error);
        if (status != RELIVE_OK)
            return rl_context(error, status, "kind %zu", i + 1);
        if (!kind.name || !kind.name[0] || strchr(kind.name, '/'))
            return rl_fail(error, RELIVE_INVALID, "kind %zu needs a name without a slash", i + 1);
        if (!kind.apply)
            return rl_fail(error, RELIVE_INVALID, "kind " QUOTED " needs `apply`", kind.name);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(plugin.kinds[earlier]->name, kind.name) == 0)
                return rl_fail(error, RELIVE_INVALID, "two kinds are named " QUOTED, kind.name);
    }
    *kinds = plugin.kinds;
    return RELIVE_OK;
}

/* Flows get copies of our own size, which last as long as the process. */
static relive_status read_types(const relive_flow_plugin *given,
                                const relive_flow_type *const **types, relive_error *error)
{
    static struct arena copies;
    relive_flow_plugin plugin;
    relive_status status =
        rl_options_read(&plugin, sizeof plugin, given, "relive_flow_plugin", error);
    if (status != RELIVE_OK)
        return status;
    if (!plugin.types)
        return rl_fail(error, RELIVE_INVALID,
                       "it exports no types; list them in RELIVE_FLOW_PLUGIN");
    size_t count = 0;
    while (plugin.types[count])
        count++;
    copies = rl_arena(rl_system_allocator());
    const relive_flow_type **list = rl_arena_allocate(&copies, (count + 1) * sizeof(void *));
    if (!list)
        return rl_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        relive_flow_type *copy = rl_arena_allocate(&copies, sizeof *copy);
        if (!copy)
            return rl_no_memory(error);
        status = rl_options_read(copy, sizeof *copy, plugin.types[i], "relive_flow_type", error);
        if (status != RELIVE_OK)
            return rl_context(error, status, "type %zu", i + 1);
        list[i] = copy;
    }
    list[count] = NULL;
    *types = list;
    return RELIVE_OK;
}

bool plugin_load(const char *path, const relive_kind *const **kinds,
                 const relive_flow_type *const **types)
{
    crash_plugin_loading(path);
    const relive_plugin *plugin = NULL;
    const relive_flow_plugin *for_flows = NULL;
    *kinds = NULL;
    *types = NULL;
    relive_error error;
    relive_status status = find_symbols(path, &plugin, &for_flows, &error);
    if (status == RELIVE_OK && plugin)
        status = read_kinds(plugin, kinds, &error);
    if (status == RELIVE_OK && for_flows)
        status = read_types(for_flows, types, &error);
    if (status != RELIVE_OK) {
        report_failure(status, "cannot load the plug-in '%s': %s", path, error.message);
        return false;
    }
    crash_plugin_loaded(plugin ? (const void *)plugin : for_flows);
    return true;
}

relive_status plugin_find_kind(const relive_kind *const *kinds, const char *actor,
                               const relive_kind **kind, relive_error *error)
{
    return rl_kind_for_actor(kinds, "the plug-in", actor, kind, error);
}
