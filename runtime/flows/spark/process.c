/* Starts, watches and kills spark-submit.
 *
 * The job's standard input is a pipe, the lifeline, to which nothing is ever written. The kernel is
 * asked to send the job's group SIGKILL in place of SIGIO when our end closes, as it does however
 * we die. PR_SET_PDEATHSIG would reach one process only, and fire when the starting thread ends. */
#include "runtime/flows/spark/process.h"

#include "base/error.h"
#include "base/json.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    OUTPUT_SEARCHED_BYTES = 256 * 1024,
    OUTPUT_SHOWN_BYTES = 300
};

static const char output_name[] = "output.log";

/* posix_spawn changes none of its texts, whatever its signature says. */
static char *const *as_spawn_wants(const char *const *texts)
{
    union {
        const char *const *given;
        char *const *wanted;
    } both = {texts};
    return both.wanted;
}

static const char **environment_with(const struct allocator *allocator, const char *setting)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    const char **all = rl_allocate_zeroed(allocator, count + 2, sizeof *all);
    for (size_t i = 0; all && i <= count; i++)
        all[i] = i < count ? environ[i] : setting;
    return all;
}

static int arrange_files(posix_spawn_file_actions_t *actions, const char *folder, int input)
{
    int failure = posix_spawn_file_actions_adddup2(actions, input, STDIN_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_addchdir_np(actions, folder);
    if (!failure)
        failure = posix_spawn_file_actions_addopen(actions, STDOUT_FILENO, output_name,
                                                   O_WRONLY | O_CREAT | O_APPEND, 0666);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(actions, STDOUT_FILENO, STDERR_FILENO);
    return failure ? failure : posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1);
}

/* Returns an errno. */
static int spawn(pid_t *id, const char *folder, int input, const char *const *arguments,
                 const char *const *environment)
{
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    /* None of these can fail with such arguments. */
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    posix_spawn_file_actions_init(&actions);

    int failure = arrange_files(&actions, folder, input);
    if (!failure)
        failure = posix_spawn(id, arguments[0], &actions, &attributes, as_spawn_wants(arguments),
                              as_spawn_wants(environment));
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return failure;
}

static bool arm_lifeline(int input, pid_t group)
{
    return fcntl(input, F_SETSIG, SIGKILL) == 0 && fcntl(input, F_SETOWN, -group) == 0 &&
           fcntl(input, F_SETFL, O_ASYNC) == 0;
}

relive_status rl_spark_process_start(struct spark_process *process,
                                     const struct allocator *allocator,
                                     const struct spark_folder *folder,
                                     const char *const *arguments, const char *setting,
                                     relive_error *error)
{
    const char **environment = environment_with(allocator, setting);
    if (!environment)
        return rl_no_memory(error);
    int ends[2];
    int failure = pipe2(ends, O_CLOEXEC) == 0 ? 0 : errno;
    if (!failure) {
        pid_t id = 0;
        failure = spawn(&id, folder->path, ends[0], arguments, environment);
        *process = (struct spark_process){failure ? 0 : id, ends[1]};
        if (failure) {
            close(ends[1]);
        } else if (!arm_lifeline(ends[0], id)) {
            failure = errno;
            rl_spark_process_kill(process);
        }
        close(ends[0]);
    }
    rl_release(allocator, environment);
    return failure ? rl_fail_errno(error, failure, "cannot start " QUOTED, arguments[0])
                   : RELIVE_OK;
}

/* False if the host has reaped it, or ignores SIGCHLD. Until it is reaped its id is not reused. */
static bool peek(const struct spark_process *process, siginfo_t *end)
{
    memset(end, 0, sizeof *end);
    return waitid(P_PID, (id_t)process->id, end, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void rl_spark_process_kill(struct spark_process *process)
{
    if (!process->id)
        return;
    siginfo_t end;
    if (peek(process, &end)) {
        (void)kill(-process->id, SIGKILL);
        (void)kill(process->id, SIGKILL); /* in case it has left its group */
        (void)TEMP_FAILURE_RETRY(waitpid(process->id, NULL, 0));
    }
    close(process->lifeline);
    process->id = 0;
}

relive_status rl_spark_process_poll(struct spark_process *process, bool *ended, relive_error *error)
{
    siginfo_t end;
    bool known = peek(process, &end);
    *ended = !known || end.si_pid != 0;
    if (!*ended)
        return RELIVE_OK;
    rl_spark_process_kill(process);
    /* Where the status is lost, the results alone decide. */
    if (!known || (end.si_code == CLD_EXITED && end.si_status == 0))
        return RELIVE_OK;
    return rl_fail(error, RELIVE_FAILED, "spark-submit %s %d",
                   end.si_code == CLD_EXITED ? "exited with status" : "was killed by signal",
                   end.si_status);
}

static bool mentions(struct slice line, const char *word)
{
    return memmem(line.data, line.size, word, strlen(word)) != NULL;
}

/* The cause is seldom last: a stack trace and the log of Spark's shutdown follow it. */
static struct slice telling_line(struct slice output)
{
    struct slice last = {0}, cause = {0};
    for (struct slice line; rl_spark_next_line(&output, &line);) {
        if (!line.size || line.data[0] == ' ' || line.data[0] == '\t')
            continue;
        last = line;
        if (mentions(line, "Error") || mentions(line, "Exception"))
            cause = line;
    }
    return cause.size ? cause : last;
}

void rl_spark_process_explain(const struct allocator *allocator, const struct spark_folder *folder,
                              relive_error *error)
{
    struct buffer output = rl_buffer(allocator), quoted = rl_buffer(allocator);
    bool whole;
    if (error && rl_spark_read_end(folder->descriptor, output_name, OUTPUT_SEARCHED_BYTES, &output,
                                   &whole, NULL) == RELIVE_OK) {
        struct slice line = telling_line(rl_buffer_slice(&output));
        if (line.size > OUTPUT_SHOWN_BYTES)
            line.size = OUTPUT_SHOWN_BYTES;
        if (line.size)
            rl_json_write_string(&quoted, line);
    }
    if (quoted.size && !quoted.failed) {
        relive_error plain = *error;
        rl_error_set(error, plain.status, "%s; it said %.*s", plain.message, (int)quoted.size,
                     (const char *)quoted.data);
    }
    rl_buffer_free(&output);
    rl_buffer_free(&quoted);
}
