/* `relive recover` with --salvage or --accept-loss. */
#include "cli/salvage.h"

#include "cli/output.h"
#include "cli/problems.h"
#include "cli/report.h"
#include "cli/store.h"

#include <relive/salvage.h>

static void print_result(const relive_salvage_result *result, const struct problems *lost)
{
    output_text(lost->as_json ? "{\"events\":" : "Events     ");
    output_count(result->events);
    output_text(lost->as_json ? ",\"snapshots\":" : "\nSnapshots  ");
    output_count(result->snapshots);
    output_text(lost->as_json ? ",\"held\":" : "\nHeld       ");
    output_count(result->held);
    output_text(lost->as_json ? ",\"lost\":" : "\n");
    problems_print(lost, "Lost       ");
    if (lost->as_json)
        output_text("}\n");
    else if (!lost->count)
        output_text("Lost       nothing\n");
}

void salvage_run(const struct invocation *call)
{
    const char *destination = call->flags[FLAG_SALVAGE].text;
    if (!store_check_folder(call, "--salvage",
                            "it reads a damaged file, and the files are the server's; restore a "
                            "backup, or use the server's own recovery"))
        return;
    struct problems lost = problems_create(call);
    relive_salvage_result result = {RELIVE_SALVAGE_RESULT_INIT};
    relive_error error;
    relive_status status =
        relive_salvage(call->store, destination, problems_add, &lost, &result, &error);
    if (status == RELIVE_DAMAGED)
        problems_add_error(&lost, &error);
    if (report_check(status, &error) || status == RELIVE_DAMAGED)
        print_result(&result, &lost);
    if (status == RELIVE_OK && lost.count) {
        output_flush();
        report_failure(RELIVE_DAMAGED,
                       "'%s' has all that was intact; 'relive actors %s --refusing' lists who is "
                       "held, and 'relive recover %s --accept-loss ACTOR' lets one go on",
                       destination, destination, destination);
    }
    problems_free(&lost);
}

void salvage_accept(const struct invocation *call)
{
    const char *actor = call->flags[FLAG_ACCEPT_LOSS].text;
    uint64_t accepted;
    relive_error error;
    relive_status status = relive_accept_loss(call->store, strcmp(actor, "all") == 0 ? NULL : actor,
                                              &accepted, &error);
    if (!report_check(status, &error))
        return;
    relive_journal *journal = store_open(call, RELIVE_READ);
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    if (journal && report_check(relive_journal_describe(journal, &info, &error), &error)) {
        bool as_json = call->flags[FLAG_JSON].given;
        output_text(as_json ? "{\"events\":" : "Events     ");
        output_count(info.events);
        output_text(as_json ? ",\"accepted\":" : "\nAccepted   ");
        output_count(accepted);
        output_text(as_json ? ",\"lost\":[]}\n" : "\n");
    }
    store_close(journal);
}
