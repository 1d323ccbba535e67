/* What backup, export and restore share. */
#ifndef RELIVE_CLI_COPYING_H
#define RELIVE_CLI_COPYING_H

#include "cli/report.h"
#include "cli/store.h"

#include <stdlib.h>

static inline const char *scratch_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/tmp";
}

/* Call it last, for a store that was to be copied. */
static inline void advise_salvage(const char *store)
{
    if (report_exit_code() != EXIT_DAMAGE)
        return;
    if (store_is_url(store))
        report_note("a damaged store gives no copy that can be restored; 'relive verify %s' shows "
                    "the damage",
                    store);
    else
        report_note("a damaged store gives no copy that can be restored; 'relive verify %s' shows "
                    "the damage, and "
                    "'relive recover %s --salvage NEW' copies all that is intact",
                    store, store);
}

#endif
