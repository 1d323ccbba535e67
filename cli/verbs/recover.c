/* relive recover: after a crash, checks the store, rebuilds what is derived, and reports. */
#include "cli/crash.h"
#include "cli/output.h"
#include "cli/problems.h"
#include "cli/report.h"
#include "cli/salvage.h"
#include "cli/store.h"
#include "recovery/check.h"

#include <relive/recovery.h>

struct findings {
    relive_journal *journal;
    struct problems lost;
    struct problems remaining; /* damage that costs no event and no state */
    bool needs_rebuild;
    bool has_rebuilt;
    bool has_opened; /* `info` is known */
    relive_journal_info info;
};

static void print_json(const struct findings *findings)
{
    output_text("{\"events\":");
    if (findings->has_opened) {
        output_count(findings->info.events);
        output_text(findings->info.unclean ? ",\"unclean\":true" : ",\"unclean\":false");
        output_text(",\"turns_taken_over\":");
        output_count(findings->info.turns_taken_over);
    } else {
        output_text("null");
    }
    output_text(findings->has_rebuilt ? ",\"rebuilt\":true" : ",\"rebuilt\":false");
    output_text(",\"lost\":");
    problems_print(&findings->lost, "");
    output_text(",\"problems\":");
    problems_print(&findings->remaining, "");
    output_text("}\n");
}

static void print_findings(const struct findings *findings)
{
    if (findings->lost.as_json) {
        print_json(findings);
        return;
    }
    if (findings->has_opened) {
        output_text("Events     ");
        output_count(findings->info.events);
        output_text(findings->info.unclean ? "\nLast stop  unclean" : "\nLast stop  clean");
        if (findings->info.turns_taken_over) {
            output_text("; turns taken over from the commit ring: ");
            output_count(findings->info.turns_taken_over);
        }
        output_text(findings->has_rebuilt ? "\nIndex      rebuilt\n" : "\n");
    }
    problems_print(&findings->remaining, "Problem    ");
    problems_print(&findings->lost, "Lost       ");
    if (findings->lost.count == 0)
        output_text("Lost       nothing\n");
}

static void on_crash(void *context, bool is_damage)
{
    struct findings *findings = context;
    (void)is_damage;
    problems_add_crash(&findings->lost);
    print_findings(findings);
}

static relive_status refuse_if_ahead(void *context, const relive_snapshot *snapshot)
{
    return snapshot->seq > ((const relive_head *)context)->seq ? RELIVE_HISTORY_GONE : RELIVE_OK;
}

/* A problem with no place in the log, of an actor that can start all the same, is with a snapshot
 * that replay can do without; unless that snapshot tells of events that the log no longer has. */
static bool is_harmless(relive_journal *journal, const relive_problem *problem)
{
    const char *actor = problem->actor;
    relive_head head;
    if (problem->derived || problem->spare || problem->status == RELIVE_NEWER_FORMAT)
        return true;
    return actor && problem->last_position == 0 &&
           rl_check_recovery(journal, actor, NULL) == RELIVE_OK &&
           relive_journal_head(journal, actor, &head, NULL) == RELIVE_OK &&
           relive_list_snapshots(journal, actor, refuse_if_ahead, &head, NULL) !=
               RELIVE_HISTORY_GONE;
}

static void on_problem(void *context, const relive_problem *problem)
{
    struct findings *findings = context;
    findings->needs_rebuild |= problem->derived;
    problems_add(is_harmless(findings->journal, problem) ? &findings->remaining : &findings->lost,
                 problem);
}

/* Damage is a finding here, and not a failure. */
static relive_status unless_damage(relive_status status)
{
    return status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

static relive_status describe(struct findings *findings, relive_error *error)
{
    relive_status status =
        unless_damage(relive_journal_describe(findings->journal, &findings->info, error));
    findings->has_opened = status == RELIVE_OK;
    return status;
}

static relive_status mend(struct findings *findings, relive_error *error)
{
    relive_status status = relive_verify(findings->journal, NULL, on_problem, findings, error);
    if (status != RELIVE_DAMAGED || !findings->needs_rebuild)
        return status;
    status = relive_journal_rebuild(findings->journal, error);
    findings->has_rebuilt = status == RELIVE_OK;
    if (unless_damage(status) != RELIVE_OK)
        return status;
    problems_free(&findings->lost);
    problems_free(&findings->remaining);
    return relive_verify(findings->journal, NULL, on_problem, findings, error);
}

static relive_status recover(const struct invocation *call, struct findings *findings,
                             relive_error *error)
{
    /* Damage that is mended here must not make the exit code 3, so the log only prints. */
    relive_journal_options options = {RELIVE_JOURNAL_OPTIONS_INIT, .log = report_log,
                                      .check_pages = true};
    relive_status status =
        relive_journal_open(call->store, RELIVE_WRITE, &options, &findings->journal, error);
    if (status != RELIVE_OK)
        return status;
    status = mend(findings, error);
    if (unless_damage(status) == RELIVE_OK || status == RELIVE_NEWER_FORMAT) {
        relive_status described = describe(findings, error);
        status = described == RELIVE_OK ? status : described;
    }
    store_close(findings->journal);
    return status;
}

static void advise(const char *store, const struct findings *findings)
{
    output_flush();
    if (store_is_url(store) && (!findings->has_opened || findings->lost.count))
        report_note("restore a backup, or the server's own, to get what is lost back; "
                    "'relive actors %s --refusing' lists the actors that cannot start",
                    store);
    else if (!findings->has_opened)
        report_note("the store cannot be taken over; restore a backup, or copy what is intact with "
                    "'relive recover %s --salvage NEW'",
                    store);
    else if (findings->lost.count)
        report_note("'relive actors %s --refusing' lists the actors that cannot start; restore a "
                    "backup to get lost events back, or go on without them by --salvage",
                    store);
    else
        report_note("nothing is lost; 'relive snapshots %s ACTOR --drop' removes a damaged "
                    "snapshot, and 'relive compact %s' rewrites the rest",
                    store, store);
}

static void check_and_mend(const struct invocation *call)
{
    struct findings findings = {
        .lost = problems_create(call),
        .remaining = problems_create(call),
        .info = {RELIVE_JOURNAL_INFO_INIT},
    };
    crash_set_last_words(on_crash, &findings);
    relive_error error;
    relive_status status = recover(call, &findings, &error);
    crash_set_last_words(NULL, NULL);

    if (status == RELIVE_DAMAGED && findings.lost.count + findings.remaining.count == 0)
        problems_add_error(&findings.lost, &error);
    bool has_problems = findings.lost.count + findings.remaining.count > 0;
    bool met_damage = has_problems && status != RELIVE_NEWER_FORMAT;
    if (met_damage)
        report_status(RELIVE_DAMAGED);
    if (report_check(unless_damage(status), &error) || has_problems)
        print_findings(&findings);
    if (met_damage)
        advise(call->store, &findings);
    problems_free(&findings.lost);
    problems_free(&findings.remaining);
}

static void run(const struct invocation *call)
{
    if (call->flags[FLAG_SALVAGE].given)
        salvage_run(call);
    else if (call->flags[FLAG_ACCEPT_LOSS].given)
        salvage_accept(call);
    else
        check_and_mend(call);
}

const struct verb recover_verb = {
    .name = "recover",
    .summary = "After a crash: check, rebuild what is derived, and report",
    .details = "Takes over the commits that the last owner left in the ring, checks the whole\n"
               "store, and rebuilds the index and the totals if they are wrong. It deletes no\n"
               "history. Exits 3 if anything is lost or still damaged.\n"
               "After --salvage, actors that lost events refuse until --accept-loss.\n"
               "On PostgreSQL no node may be running, and there is no --salvage.",
    .example = "relive recover bank.db",
    .flags =
        (const struct verb_flag[]){
            {.flag = FLAG_SALVAGE,
             .help = "copy all that is intact into a new store; change nothing here",
             .excludes = FLAG_ACCEPT_LOSS},
            {.flag = FLAG_ACCEPT_LOSS, .help = "let an actor of a salvaged store go on; or 'all'"},
            {0},
        },
    .advises_on_damage = true,
    .run = run,
};
