/* relive verify: checks the whole store, and changes nothing. */
#include "cli/crash.h"
#include "cli/known_kinds.h"
#include "cli/output.h"
#include "cli/problems.h"
#include "cli/report.h"
#include "cli/store.h"

#include <relive/recovery.h>

struct verdict {
    struct problems problems;
    relive_journal_info info;
    bool has_replayed;
};

static void print_verdict(const struct verdict *verdict)
{
    const struct problems *problems = &verdict->problems;
    if (problems->as_json) {
        output_text(problems->count ? "{\"ok\":false" : "{\"ok\":true");
        output_text(",\"problems\":");
        problems_print(problems, "");
        output_text("}\n");
    } else if (problems->count) {
        problems_print(problems, "problem: ");
        output_count(problems->count);
        output_text(problems->count == 1 ? " problem\n" : " problems\n");
    } else {
        output_text("ok: ");
        output_count(verdict->info.events);
        output_text(" events, ");
        output_count(verdict->info.actors);
        output_text(" actors and ");
        output_count(verdict->info.snapshots);
        output_text(" snapshots are intact");
        output_text(verdict->has_replayed ? ", and the snapshots agree with replay\n" : "\n");
    }
}

static void on_crash(void *context, bool is_damage)
{
    struct verdict *verdict = context;
    if (is_damage)
        problems_add_crash(&verdict->problems);
    if (verdict->problems.count)
        print_verdict(verdict);
}

static relive_status check(const struct invocation *call, struct verdict *verdict,
                           relive_error *error)
{
    relive_journal *journal;
    relive_status status = store_try_open(call, RELIVE_READ, &journal, error);
    if (status != RELIVE_OK)
        return status;
    struct known_kinds known = {.call = call, .journal = journal, .lists_only_whole = true};
    const relive_kind *const *kinds = known_kinds_list(&known, NULL);
    verdict->has_replayed = kinds != NULL;
    status = relive_verify(journal, kinds, problems_add, &verdict->problems, error);
    if (status == RELIVE_OK)
        status = relive_journal_describe(journal, &verdict->info, error);
    known_kinds_free(&known);
    store_close(journal);
    return status;
}

static void advise(const struct invocation *call, const struct verdict *verdict)
{
    output_flush();
    report_note("'relive recover %s' rebuilds what is derived and reports what is lost",
                call->store);
    /* `recover` runs no plug-in, so it would find nothing wrong with these. */
    if (verdict->has_replayed)
        report_note("'relive snapshots %s ACTOR --drop' removes snapshots that differ from replay",
                    call->store);
}

static void run(const struct invocation *call)
{
    struct verdict verdict = {
        .problems = problems_create(call),
        .info = {RELIVE_JOURNAL_INFO_INIT},
    };
    crash_set_last_words(on_crash, &verdict);
    relive_error error;
    relive_status status = check(call, &verdict, &error);
    crash_set_last_words(NULL, NULL);

    if (status == RELIVE_DAMAGED && verdict.problems.count == 0)
        problems_add_error(&verdict.problems, &error);
    if (status != RELIVE_DAMAGED)
        report_check(status, &error);
    bool met_damage = verdict.problems.count && status != RELIVE_NEWER_FORMAT;
    if (met_damage)
        report_status(RELIVE_DAMAGED);
    if (status == RELIVE_OK || verdict.problems.count)
        print_verdict(&verdict);
    if (met_damage)
        advise(call, &verdict);
    problems_free(&verdict.problems);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_PLUGIN, .help = "also check that snapshot plus tail equals full replay"},
    {0},
};

const struct verb verify_verb = {
    .name = "verify",
    .summary = "Check every checksum, sequence number and index entry",
    .details = "Reads the whole store and changes nothing. Exits 3 if it finds a problem.",
    .example = "relive verify bank.db --plugin bank.so",
    .flags = flags,
    .advises_on_damage = true,
    .checks_pages = true,
    .run = run,
};
