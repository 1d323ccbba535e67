/* Turns a crash into a message and an exit code.
 *
 * LMDB follows its page headers without checking them, so a damaged file can make it fault or
 * abort. The handler prints the output that is complete, says what happened and exits: with 1 if
 * the plug-in's code was running or the store is in a database, else with 3. For the store that is
 * the same as a kill. */
#ifndef RELIVE_CLI_CRASH_H
#define RELIVE_CLI_CRASH_H

#include <stdbool.h>

/* Call it on the main thread, before any other starts. */
void crash_guard(const char *store);

/* From now on every crash is this plug-in's... */
void crash_plugin_loading(const char *path);
/* ...and from now on, only one within the shared object that holds `symbol`. */
void crash_plugin_loaded(const void *symbol);

/* Prints what a verb was holding back. It runs in the signal handler: it may call output.h, and
 * must not allocate. `is_damage` is false if the plug-in crashed. */
typedef void crash_last_words_fn(void *context, bool is_damage);
/* Replaces the one that was set. Takes NULL. */
void crash_set_last_words(crash_last_words_fn *last_words, void *context);

#endif
