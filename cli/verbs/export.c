/* relive export: the whole store as JSON Lines, which `restore` reads. */
#include "cli/copying.h"
#include "cli/output.h"
#include "cli/store.h"
#include "recovery/copy/portable.h"

static relive_status print(void *context, struct slice line)
{
    (void)context;
    output_write(line);
    return output_is_open() ? RELIVE_OK : RELIVE_END;
}

static void run(const struct invocation *call)
{
    relive_journal *journal = store_open(call, RELIVE_READ);
    relive_error error;
    relive_status status =
        journal ? rl_export(journal, scratch_folder(), print, NULL, &error) : RELIVE_OK;
    if (status != RELIVE_END)
        report_check(status, &error);
    store_close(journal);
    advise_salvage(call->store);
}

const struct verb export_verb = {
    .name = "export",
    .summary = "Print everything, portable and lossless, as JSON Lines",
    .details =
        "The store as of one moment, also while it is live. 'relive restore' reads it back.\n"
        "Meanwhile it keeps a compressed copy in $TMPDIR, or else in /tmp.",
    .example = "relive export bank.db > bank.jsonl",
    .flags = (const struct verb_flag[]){{0}},
    .advises_on_damage = true,
    .run = run,
};
