/* A step's input, its command line and its process. */
#include "steps.h"

#include "disk.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define INPUT_FILE "input.jsonl"
#define OUTPUT_FILE "output"
#define DIAGNOSTICS_FILE "diagnostics"
#define EXPORT_FILE RECORDS_FOLDER "/export.jsonl"

enum {
    MAX_WORDS = 16,
    EXIT_FOR_DAMAGE = 3,
};

static void add_command(const struct model_of_turns *model, size_t actor, size_t round,
                        struct buffer *to)
{
    rl_buffer_printf(to, "{\"actor\":\"%s\",\"type\":\"add\",\"id\":\"%zu\",\"data\":\"",
                     actor_name(actor), round);
    uint64_t last = model->seq_after[actor][round + 1];
    for (uint64_t seq = model->seq_after[actor][round] + 1; seq <= last; seq++) {
        model_event(model, actor, seq, to);
        rl_buffer_append_text(to, seq < last ? "," : "\"}\n");
    }
}

static void write_input(const struct step_of_work *step, const struct model_of_turns *model)
{
    struct buffer lines = step->action == DO_RESTORE_HALF ? read_file(EXPORT_FILE) : new_buffer();
    lines.size /= 2;
    for (size_t round = step->from; round < step->to; round++) {
        for (size_t actor = 0; step->action == DO_SEND && actor < TALLIES; actor++)
            add_command(model, actor, round, &lines);
        for (size_t actor = TALLIES; step->action == DO_IMPORT && actor < ACTORS; actor++) {
            model_event(model, actor, round + 1, &lines);
            append(&lines, "\n", 1);
        }
    }
    write_file(INPUT_FILE, rl_buffer_slice(&lines));
    rl_buffer_free(&lines);
}

/* Words with spaces between them. The first is the variable that names the program. */
static struct phrase command_of(const struct step_of_work *step, const struct model_of_turns *model,
                                const char *root)
{
    struct phrase place = phrase("%s/%s", root, place_name(step->place));
    struct phrase source = phrase("%s/%s", root, place_name(step->source));
    const char *store = place.text;
    switch (step->action) {
    case DO_SEND:
        return phrase("RELIVE_COMMAND send %s --plugin ./tally.so --in-flight %u " INPUT_FILE,
                      store, step->in_flight);
    case DO_IMPORT:
        return phrase("RELIVE_COMMAND import %s " INPUT_FILE " --actor item --type type --json",
                      store);
    case DO_APPEND:
    case DO_APPEND_COMPACTING:
        return phrase("RELIVE_POWER_SMALL %s %" PRIu64 " %zu %u %s", store, model->seed,
                      model->event_bytes, step->to, step->action == DO_APPEND ? "" : "compacting");
    case DO_BUDGET:
        return phrase("RELIVE_COMMAND budget %s 2MiB --json", store);
    case DO_TRIM:
        return phrase("RELIVE_COMMAND trim %s --plugin ./tally.so --yes --json --to-seq %" PRIu64
                      " %s",
                      store, model->seq_after[0][step->to],
                      step->has_archive ? phrase("--archive %s/" ARCHIVE_FILE, root).text : "");
    case DO_ERASE:
        return phrase("RELIVE_COMMAND erase %s %s --yes --json", store, actor_name(ERASED_ACTOR));
    case DO_COMPACT:
        return phrase("RELIVE_COMMAND compact %s --range-events 40 --json", store);
    case DO_RECOVER:
        return phrase("RELIVE_COMMAND recover %s --json", store);
    case DO_BACKUP:
        return phrase("RELIVE_COMMAND backup %s %s --json", source.text, store);
    case DO_RESTORE:
        return phrase("RELIVE_COMMAND restore %s %s --json", source.text, store);
    case DO_EXPORT:
        return phrase("RELIVE_COMMAND export %s", store);
    case DO_RESTORE_HALF:
        return phrase("RELIVE_COMMAND restore " INPUT_FILE " %s --json", store);
    case DO_RESTORE_EXPORT:
        return phrase("RELIVE_COMMAND restore " EXPORT_FILE " %s --json", store);
    }
    give_up("a step has no action");
}

static const char *from_meson(const char *variable)
{
    const char *value = getenv(variable);
    require(value, "%s is not set; run this through ./dev test", variable);
    return value;
}

/* Gives the status of waitpid. */
static int run_process(struct phrase command, struct phrase *settings, size_t count)
{
    char *words[MAX_WORDS + 1] = {0}, *rest;
    struct phrase program = phrase("%s", from_meson(strtok_r(command.text, " ", &rest)));
    words[0] = program.text;
    for (size_t i = 1; i < MAX_WORDS; i++)
        words[i] = strtok_r(NULL, " ", &rest);
    char *environment[MAX_WORDS + 1] = {0};
    for (size_t i = 0; i < count; i++)
        environment[i] = settings[i].text;

    posix_spawn_file_actions_t files;
    int flags = O_WRONLY | O_CREAT | O_TRUNC, status;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, OUTPUT_FILE, flags, 0600);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, DIAGNOSTICS_FILE, flags, 0600);
    pid_t child;
    require(posix_spawn(&child, program.text, &files, NULL, words, environment) == 0 &&
                waitpid(child, &status, 0) == child,
            "cannot run %s", program.text);
    posix_spawn_file_actions_destroy(&files);
    return status;
}

static struct phrase passed_on(const char *variable, const char *more)
{
    const char *value = getenv(variable);
    return phrase("%s=%s:%s", variable, value ? value : "", more);
}

/* Under short names, as the paths may hold spaces, at which LD_PRELOAD splits too. */
static void link_here(const char *variable, const char *name)
{
    require(exists(name) || symlink(from_meson(variable), name) == 0, "cannot link %s", name);
}

void step_run(const struct workload *workload, size_t number, const struct model_of_turns *model,
              const char *root, const char *record, bool may_kill)
{
    const struct step_of_work *step = &workload->steps[number];
    uint64_t kill_at =
        may_kill && step->kill_within ? 1 + derive(model->seed, number) % step->kill_within : 0;
    link_here("RELIVE_POWER_PLUGIN", "tally.so");
    link_here("RELIVE_POWER_RECORDER", "recorder.so");
    write_input(step, model);
    struct phrase settings[] = {
        phrase("LD_PRELOAD=./recorder.so"),
        phrase("TMPDIR=."),
        phrase(RECORD_VARIABLE "=%s", record),
        phrase(KILL_VARIABLE "=%" PRIu64, kill_at),
        phrase(KILL_IN_VARIABLE "=%s", step->kill_in ? step->kill_in : ""),
        phrase(SLOW_VARIABLE "=%d", step->is_slow),
        passed_on("ASAN_OPTIONS", "verify_asan_link_order=0"),
        passed_on("UBSAN_OPTIONS", ""),
    };
    struct phrase command = command_of(step, model, root);
    record_add(record, (struct call){.kind = CALL_STEP, .number = number});
    int status = run_process(command, settings, COUNT_OF(settings));
    bool was_killed = kill_at && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    int code = step->action == DO_RESTORE_HALF ? EXIT_FOR_DAMAGE : 0;
    require(was_killed || !kill_at || !step->kill_in, "`%s` never synced %s", command.text,
            step->kill_in);
    require(was_killed || (WIFEXITED(status) && WEXITSTATUS(status) == code),
            "`%s` ended with the wait status %#x:\n%s%.2000s", command.text, (unsigned)status,
            (char *)read_file(DIAGNOSTICS_FILE).data, (char *)read_file(OUTPUT_FILE).data);
    enum ending ending = was_killed ? ENDED_BY_KILL : code ? ENDED_REFUSING : ENDED_WELL;
    record_add(record, (struct call){.kind = CALL_STEP_END, .number = ending});
    if (step->action == DO_EXPORT && !exists(EXPORT_FILE))
        require(rename(OUTPUT_FILE, EXPORT_FILE) == 0, "cannot keep the export");
}
