/* Loads a plug-in, and tells which of its kinds a name belongs to. */
#include "cli/plugin.h"

#include "base/error.h"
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

/* The command itself reads no field past this one. */
#define LEAST_KIND_BYTES offsetof(relive_kind, snapshot_every)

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

/* Enough that the lists can be walked. The library checks the rest where it takes a kind. */
static relive_status check_kinds(const relive_plugin *plugin, relive_error *error)
{
    if (plugin->size < sizeof *plugin || !plugin->kinds || !plugin->kinds[0])
        return rl_fail(error, RELIVE_INVALID, "it exports no kinds; list them in RELIVE_PLUGIN");
    for (size_t i = 0; plugin->kinds[i]; i++) {
        const relive_kind *kind = plugin->kinds[i];
        if (kind->size < LEAST_KIND_BYTES)
            return rl_fail(error, RELIVE_INVALID, "kind %zu lacks RELIVE_KIND_INIT", i + 1);
        if (!kind->name || !kind->name[0] || strchr(kind->name, '/'))
            return rl_fail(error, RELIVE_INVALID, "kind %zu needs a name without a slash", i + 1);
        if (!kind->apply)
            return rl_fail(error, RELIVE_INVALID, "kind " QUOTED " needs `apply`", kind->name);
        for (size_t earlier = 0; earlier < i; earlier++)
            if (strcmp(plugin->kinds[earlier]->name, kind->name) == 0)
                return rl_fail(error, RELIVE_INVALID, "two kinds are named " QUOTED, kind->name);
    }
    return RELIVE_OK;
}

bool plugin_load(const char *path, const relive_kind *const **kinds,
                 const relive_flow_type *const **types)
{
    crash_plugin_loading(path);
    const relive_plugin *plugin = NULL;
    const relive_flow_plugin *for_flows = NULL;
    relive_error error;
    relive_status status = find_symbols(path, &plugin, &for_flows, &error);
    if (status == RELIVE_OK && plugin)
        status = check_kinds(plugin, &error);
    if (status == RELIVE_OK && for_flows &&
        (for_flows->size < sizeof *for_flows || !for_flows->types))
        status =
            rl_fail(&error, RELIVE_INVALID, "it exports no types; list them in RELIVE_FLOW_PLUGIN");
    if (status != RELIVE_OK) {
        report_failure(status, "cannot load the plug-in '%s': %s", path, error.message);
        return false;
    }
    crash_plugin_loaded(plugin ? (const void *)plugin : for_flows);
    *kinds = plugin ? plugin->kinds : NULL;
    *types = for_flows ? for_flows->types : NULL;
    return true;
}

relive_status plugin_find_kind(const relive_kind *const *kinds, const char *actor,
                               const relive_kind **kind, relive_error *error)
{
    return rl_kind_for_actor(kinds, "the plug-in", actor, kind, error);
}
