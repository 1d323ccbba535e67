/* A job queue in a poll loop of its own: `jobs STORE PROGRAM [ARGUMENT...]` runs the program for
 * each line of its input, with the line and an idempotency key as its last arguments, and tries
 * again after a failure. Kill it at any point and run it again: it goes on with the jobs that it
 * had queued, and queues no line twice. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <relive/relive.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WORKERS = 4,
    ATTEMPTS = 4, /* those that a kill cut short count too */
    FIRST_DELAY_MS = 50,
    LINE_BYTES = 4000
};

/* ---- The actor: one for each job, named "job/LINE" ---- */

static relive_status record(relive_turn *turn, const char *type)
{
    relive_raw event = relive_json(type, "{}");
    return relive_persist(turn, &event.base);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const bool *is_known = state;
    const relive_effect_result *result = relive_turn_effect(turn);
    if (result)
        return record(turn, result->failure ? "given_up" : "done");
    if (!relive_message_is(command, "queue"))
        return relive_unhandled(turn);
    if (*is_known)
        return relive_reject(turn, "known already");
    relive_raw request = relive_json("run", "{}");
    relive_request_effect(turn, &request.base, NULL);
    return record(turn, "queued");
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    *(bool *)state = true;
    return RELIVE_OK;
}

static const char *const events[] = {"queued", "done", "given_up", NULL};
static const relive_kind job = {
    RELIVE_KIND_INIT, .name = "job",  .state_size = sizeof(bool), .raw_events = events,
    .decide = decide, .apply = apply, .sleep_after_ms = 1000,
};

/* ---- The host: it runs the effects as child processes ---- */

struct worker {
    pid_t process;         /* 0 while the place is free */
    relive_answer *answer; /* owns the effect */
};

struct host {
    relive_system *system;
    relive_inbox *inbox;
    char **command; /* ends in places for the line and the key, and NULL */
    char **line_argument;
    char key_argument[RELIVE_EFFECT_KEY_BYTES];
    struct worker workers[WORKERS];

    char input[LINE_BYTES + 1];
    size_t input_size;
    bool input_ended;
    uint64_t lines;

    long unanswered; /* lines that were sent */
    long unfinished; /* jobs in the store */
    int exit_code;
};

/* Ending without a shutdown is as safe as a kill. */
static void die(const char *place, const char *cause)
{
    fprintf(stderr, "jobs: %s: %s\n", place, cause);
    _exit(1);
}

static void print_log(void *context, const relive_log_entry *entry)
{
    (void)context;
    fprintf(stderr, "jobs: %s\n", entry->text);
}

static void send_line(struct host *host, const char *line, size_t size)
{
    host->lines++;
    if (size == 0)
        return;
    char name[sizeof "job/" + LINE_BYTES];
    snprintf(name, sizeof name, "job/%.*s", (int)size, line);
    relive_raw queue = relive_json("queue", "{}");
    relive_error error;
    if (relive_send(host->inbox, relive_to_name(name), &queue.base, NULL, host->lines, &error) ==
        RELIVE_OK) {
        host->unanswered++;
        return;
    }
    fprintf(stderr, "jobs: line %" PRIu64 ": %s\n", host->lines, error.message);
    host->exit_code = 1;
}

static void read_input(struct host *host)
{
    char *next = host->input;
    ssize_t got =
        read(STDIN_FILENO, next + host->input_size, sizeof host->input - host->input_size);
    if (got < 0)
        die("the input", strerror(errno));
    char *end = next + host->input_size + got;
    if (memchr(next, '\0', (size_t)(end - next)))
        die("the input", "it holds a NUL byte");
    for (char *newline; (newline = memchr(next, '\n', (size_t)(end - next))); next = newline + 1)
        send_line(host, next, (size_t)(newline - next));
    host->input_size = (size_t)(end - next);
    if (host->input_size > LINE_BYTES)
        die("the input", "a line is too long");
    memmove(host->input, next, host->input_size);
    host->input_ended = got == 0;
    if (host->input_ended)
        send_line(host, host->input, host->input_size);
}

static void take_answer(struct host *host, relive_answer *answer)
{
    host->unanswered--;
    if (answer->status == RELIVE_OK)
        host->unfinished++;
    else if (answer->status != RELIVE_REJECTED)
        die("cannot queue", answer->error);
    printf("line %" PRIu64 ": %s\n", answer->tag,
           answer->status == RELIVE_OK ? "queued" : answer->error);
    relive_answer_free(answer);
}

/* There is always a free place, since `max_effects` is the number of places. */
static void start_worker(struct host *host, relive_answer *answer)
{
    struct worker *worker = host->workers;
    while (worker->process)
        worker++;
    const relive_effect *effect = relive_answer_effect(answer);
    *host->line_argument = strchr(effect->actor, '/') + 1;
    host->line_argument[1] = memcpy(host->key_argument, effect->key, sizeof effect->key);

    sigset_t none;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t files;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawn_file_actions_init(&files);
    int cause = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!cause)
        cause = posix_spawnp(&worker->process, host->command[0], &files, &attributes, host->command,
                             environ);
    if (cause)
        die(host->command[0], strerror(cause));
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    worker->answer = answer;
}

static void end_attempt(struct host *host, const relive_effect *effect, int wait_status)
{
    char cause[32];
    if (WIFEXITED(wait_status))
        snprintf(cause, sizeof cause, "exit code %d", WEXITSTATUS(wait_status));
    else
        snprintf(cause, sizeof cause, "signal %d", WTERMSIG(wait_status));

    relive_error error;
    relive_status status;
    if (wait_status == 0) {
        status = relive_effect_complete(host->system, effect->key, NULL, &error);
        host->unfinished--;
    } else if (effect->attempt < ATTEMPTS) {
        status =
            relive_effect_retry(host->system, effect->key,
                                (uint32_t)FIRST_DELAY_MS << (effect->attempt - 1), cause, &error);
    } else {
        /* A program that failed may have done part of its work. That is harmless here, since the
         * actor only records it. One that undoes something must know, or go on retrying. */
        status = relive_effect_fail(host->system, effect->key, cause, &error);
        fprintf(stderr, "jobs: gave up on the job with the key %s: %s\n", effect->key, cause);
        host->unfinished--;
        host->exit_code = 1;
    }
    if (status != RELIVE_OK)
        die(effect->key, error.message);
}

/* Signals of one sort merge, so each stands for any number of children. */
static void reap_workers(struct host *host, int signals)
{
    struct signalfd_siginfo told;
    if (read(signals, &told, sizeof told) < 0)
        die("signalfd", strerror(errno));
    for (struct worker *worker = host->workers; worker < host->workers + WORKERS; worker++) {
        int wait_status;
        if (!worker->process || waitpid(worker->process, &wait_status, WNOHANG) <= 0)
            continue;
        end_attempt(host, relive_answer_effect(worker->answer), wait_status);
        relive_answer_free(worker->answer);
        *worker = (struct worker){0};
    }
}

static void run_loop(struct host *host, int signals)
{
    while (!host->input_ended || host->unanswered > 0 || host->unfinished > 0) {
        /* Input waits for the answers to the last read, which bounds what is in flight. */
        bool wants_input = !host->input_ended && host->unanswered == 0;
        struct pollfd sources[] = {
            {.fd = wants_input ? STDIN_FILENO : -1, .events = POLLIN},
            {.fd = signals, .events = POLLIN},
            {.fd = relive_inbox_fd(host->inbox), .events = POLLIN},
        };
        if (poll(sources, 3, -1) < 0 && errno != EINTR)
            die("poll", strerror(errno));
        if (sources[0].revents)
            read_input(host);
        if (sources[1].revents)
            reap_workers(host, signals);
        for (relive_answer *answer; (answer = relive_inbox_take(host->inbox, 0));)
            if (relive_answer_effect(answer))
                start_worker(host, answer);
            else
                take_answer(host, answer);
    }
}

static relive_status count_effect(void *count, const relive_effect *effect)
{
    (void)effect;
    ++*(long *)count;
    return RELIVE_OK;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: jobs STORE PROGRAM [ARGUMENT...] <LINES\n", stderr);
        return 2;
    }
    struct host host = {.command = calloc((size_t)argc + 1, sizeof *argv)};
    if (!host.command)
        die("the command", "out of memory");
    memcpy(host.command, argv + 2, (size_t)(argc - 2) * sizeof *argv);
    host.line_argument = host.command + argc - 2;
    setvbuf(stdout, NULL, _IOLBF, 0);

    /* The library's threads block signals, so this thread's mask is the only one that matters. */
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    signal(SIGCHLD, SIG_DFL); /* if it came ignored, no child's end would be told */
    pthread_sigmask(SIG_BLOCK, &child_ended, NULL);

    const relive_kind *const kinds[] = {&job, NULL};
    relive_options options = {RELIVE_OPTIONS_INIT, .store = argv[1], .kinds = kinds,
                              .log = print_log, .max_effects = WORKERS};
    relive_error error;
    if (relive_open(&options, &host.system, &error) != RELIVE_OK ||
        relive_list_effects(relive_system_journal(host.system), count_effect, &host.unfinished,
                            &error) != RELIVE_OK ||
        relive_inbox_open(host.system, &host.inbox, &error) != RELIVE_OK ||
        relive_inbox_carry_effects(host.inbox, &error) != RELIVE_OK)
        die("cannot start", error.message);

    /* After relive_open, so that it cannot get the number of a closed standard input. */
    int signals = signalfd(-1, &child_ended, SFD_CLOEXEC);
    if (signals < 0)
        die("signalfd", strerror(errno));
    run_loop(&host, signals);

    /* The last results have yet to reach their actors. */
    if (relive_await_mail(host.system, 30000, &error) != RELIVE_OK ||
        relive_close(host.system, &error) != RELIVE_OK)
        die("cannot finish", error.message);
    relive_inbox_close(host.inbox);
    free(host.command);
    return host.exit_code;
}
