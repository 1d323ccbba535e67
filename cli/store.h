/* Opening and closing the store that an invocation names. */
#ifndef RELIVE_CLI_STORE_H
#define RELIVE_CLI_STORE_H

#include "cli/verb.h"

#include <relive/journal.h>

bool store_is_url(const char *store);
/* False, after saying why, for a mistyped address, or an address where none belongs. */
bool store_check_places(const struct invocation *call);
/* For what only a folder has: on a URL it says so, and what to do instead, and is false. */
bool store_check_folder(const struct invocation *call, const char *what, const char *instead);

/* Its log goes to standard error, and damage that the library works around counts as met. */
relive_status store_try_open(const struct invocation *call, relive_access access,
                             relive_journal **journal, relive_error *error);
/* The same, but it reports a failure and returns NULL. */
relive_journal *store_open(const struct invocation *call, relive_access access);
/* Reports a failure. Takes NULL. */
bool store_close(relive_journal *journal);

/* Before a rewrite: tells people how much room it needs. False if the store cannot be opened. */
bool store_tell_room(const struct invocation *call);

#endif
