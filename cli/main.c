/* The `relive` command: finds the verb, readies the process and runs it. */
#include "cli/arguments.h"
#include "cli/crash.h"
#include "cli/help.h"
#include "cli/manual.h"
#include "cli/output.h"
#include "cli/passwords.h"
#include "cli/plugin.h"
#include "cli/report.h"
#include "cli/store.h"

#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

const struct verb *const all_verbs[] = {
    &new_verb,         &send_verb,         &import_verb,  &run_verb,       &status_verb,
    &actors_verb,      &events_verb,       &state_verb,   &snapshots_verb, &timers_verb,
    &projections_verb, &dead_letters_verb, &effects_verb, &top_verb,       &metrics_verb,
    &verify_verb,      &compact_verb,      &trim_verb,    &erase_verb,     &budget_verb,
    &backup_verb,      &export_verb,       &restore_verb, &recover_verb,   NULL,
};

static void run(struct invocation *call)
{
    if (!store_check_places(call))
        return;
    crash_guard(call->store);
    /* Before the verb touches the store, so that a bad plug-in changes nothing. */
    if (call->flags[FLAG_PLUGIN].given &&
        !plugin_load(call->flags[FLAG_PLUGIN].text, &call->kinds, &call->types))
        return;
    call->verb->run(call);
    output_flush();
    if (report_exit_code() == EXIT_DAMAGE && !call->verb->advises_on_damage)
        report_note("the store is damaged; 'relive verify %s' shows how far", call->store);
}

/* Each of malloc's arenas reserves 64 MB, and by default each thread gets one. Under a limit on
 * address space they would leave none for the store's map, or for a large payload. */
static void limit_arenas(void)
{
#ifdef __GLIBC__
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < (rlim_t)64 << 30)
        mallopt(M_ARENA_MAX, 1 + (int)(limit.rlim_cur >> 31));
#endif
}

int main(int count, char **arguments)
{
    /* A closed pipe and a limit on file size then fail the write, which is handled. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    limit_arenas();
    output_start();

    struct invocation call;
    if (!passwords_take(arguments + (count > 0))) {
        report_failure(RELIVE_NO_MEMORY, "out of memory");
    } else if (arguments_parse(arguments + (count > 0), &call)) {
        if (call.flags[FLAG_HELP].given) {
            help_print(call.verb);
        } else if (call.flags[FLAG_VERSION].given) {
            output_text("relive ");
            output_text(relive_version());
            output_text("\n");
        } else if (!call.verb && call.flags[FLAG_MAN].given) {
            manual_print_page();
        } else if (!call.verb) {
            manual_print_completion();
        } else {
            run(&call);
        }
    }
    output_finish();
    return (int)report_exit_code();
}
