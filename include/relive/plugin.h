/* A plug-in is a shared object that exports its kinds, for `relive --plugin`. Room: runtime.
 *
 *     static const relive_kind *const kinds[] = {&account, NULL};
 *     RELIVE_PLUGIN(kinds);
 */
#ifndef RELIVE_PLUGIN_H
#define RELIVE_PLUGIN_H

#include <relive/kind.h>

RELIVE_BEGIN_DECLARATIONS

/* What a plug-in exports. RELIVE_PLUGIN fills it in. */
typedef struct relive_plugin {
    size_t size;
    const relive_kind *const *kinds; /* ends in NULL */
} relive_plugin;

/* The one symbol that a plug-in defines. */
#define RELIVE_PLUGIN_SYMBOL "relive_plugin_v1"
RELIVE_API extern const relive_plugin relive_plugin_v1;

/* Defines it. Use it once, at file scope. */
#define RELIVE_PLUGIN(kinds) const relive_plugin relive_plugin_v1 = {sizeof(relive_plugin), (kinds)}

RELIVE_END_DECLARATIONS
#endif
