/* The row `send`, in the protocol of ../candidate.py: send ACTORS COMMANDS [RELIVE PLUGIN]
 *
 * Each run takes all the commands into a new store: through `relive send`, from a file to a file,
 * or without those two arguments through the API. */
#include "bank.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define COMMANDS_FILE "commands.jsonl"
#define OUTPUT_FILE "output.jsonl"
/* The fields of a command and of its event, and their values. */
#define DATA                                                                                  \
    "\"data\":{\"cents\":\"%" PRId64 "\",\"booked_at\":\"%" PRId64 "\",\"reference\":\"%s\"," \
    "\"counterparty\":\"%s\",\"memo\":\"%s\"}"
#define VALUES(event) \
    (event).cents, (event).booked_at, (event).reference, (event).counterparty, (event).memo

enum {
    IN_FLIGHT = 1024, /* the default of `relive send` */
    LINE_BYTES = 512,
};

struct job {
    uint64_t actors;
    uint64_t commands;
    char *relive; /* or NULL */
    char *plugin;
    char store[32];
};

static FILE *open_file(const char *path, const char *mode)
{
    FILE *file = fopen(path, mode);
    if (!file)
        die("cannot open %s", path);
    return file;
}

static void write_commands(const struct job *job)
{
    FILE *file = open_file(COMMANDS_FILE, "w");
    struct work work;
    for (work_open(&work, job->actors); work.made < job->commands;) {
        struct item item;
        work_next(&work, &item);
        fprintf(file, "{\"actor\":\"%s\",\"type\":\"ledger.Post\"," DATA "}\n", item.actor,
                VALUES(item.event));
    }
    work_close(&work);
    if (ferror(file) || fclose(file) != 0)
        die("cannot write " COMMANDS_FILE);
}

/* Its seconds. What it prints goes to OUTPUT_FILE. */
static double time_program(char *const *arguments)
{
    posix_spawn_file_actions_t actions;
    pid_t child;
    int status;
    double start = now_seconds();
    if (posix_spawn_file_actions_init(&actions) != 0 ||
        posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, OUTPUT_FILE,
                                         O_WRONLY | O_CREAT | O_EXCL, 0600) != 0 ||
        posix_spawn(&child, arguments[0], &actions, NULL, arguments, environ) != 0 ||
        waitpid(child, &status, 0) != child || status != 0)
        die("`%s %s` failed", arguments[0], arguments[1]);
    posix_spawn_file_actions_destroy(&actions);
    return now_seconds() - start;
}

static void finish_output(FILE *file)
{
    if (fgetc(file) != EOF)
        die("there are more lines than commands");
    if (fclose(file) != 0 || unlink(OUTPUT_FILE) != 0)
        die("cannot remove " OUTPUT_FILE);
}

static void check_replies(const struct job *job)
{
    FILE *file = open_file(OUTPUT_FILE, "r");
    int64_t *balances = allocate(job->actors, sizeof *balances);
    struct work work;
    for (work_open(&work, job->actors); work.made < job->commands;) {
        struct item item;
        char expected[LINE_BYTES], found[LINE_BYTES];
        work_next(&work, &item);
        int64_t *balance = &balances[strtoull(strchr(item.actor, '/') + 1, NULL, 10)];
        *balance += item.event.cents;
        snprintf(expected, sizeof expected,
                 "{\"line\":%" PRIu64 ",\"id\":null,\"actor\":\"%s\",\"status\":\"ok\","
                 "\"seq\":%" PRIu64 ",\"reply\":{\"cents\":\"%" PRId64 "\","
                 "\"entries\":\"%" PRIu64 "\"}}\n",
                 item.position, item.actor, item.seq, *balance, item.seq);
        if (!fgets(found, sizeof found, file) || strcmp(found, expected) != 0)
            die("reply %" PRIu64 " is not %s", item.position, expected);
    }
    work_close(&work);
    free(balances);
    finish_output(file);
}

/* Adds a line's actor, number and data. */
static void digest_line(struct digest *digest, const char *line)
{
    const char *actor = strstr(line, "\"actor\":"), *seq = strstr(line, "\"seq\":");
    const char *data = strstr(line, "\"data\":");
    if (!actor || !seq || !data)
        die("this is no event: %s", line);
    digest_add(digest, actor, strcspn(actor, ","), strtoull(strchr(seq, ':') + 1, NULL, 10), data,
               strcspn(data, "}"));
}

/* Different actors' events can commit in any order. */
static void check_events(const struct job *job)
{
    FILE *file = open_file(OUTPUT_FILE, "r");
    struct digest expected = {0}, found = {0};
    struct work work;
    for (work_open(&work, job->actors); work.made < job->commands;) {
        struct item item;
        char line[LINE_BYTES];
        work_next(&work, &item);
        snprintf(line, sizeof line, "\"actor\":\"%s\",\"seq\":%" PRIu64 "," DATA, item.actor,
                 item.seq, VALUES(item.event));
        digest_line(&expected, line);
        if (fgets(line, sizeof line, file))
            digest_line(&found, line);
    }
    work_close(&work);
    if (found.events != expected.events || found.sum != expected.sum)
        die("`relive events` lists other events than those that were sent");
    finish_output(file);
}

static void run_command(struct job *job)
{
    double sending = time_program(
        (char *[]){job->relive, "send", job->store, COMMANDS_FILE, "--plugin", job->plugin, NULL});
    check_replies(job);
    double listing = time_program((char *[]){job->relive, "events", job->store, "--json", NULL});
    check_events(job);
    printf("{\"value\":%.1f,\"listed_per_second\":%.1f}\n", (double)job->commands / sending,
           (double)job->commands / listing);
}

static void run_api(const struct job *job)
{
    struct bank bank;
    struct work work;
    double start = now_seconds();
    bank_open(&bank, (relive_options){RELIVE_OPTIONS_INIT, .store = job->store});
    for (work_open(&work, job->actors); work.made < job->commands;) {
        struct item item;
        work_next(&work, &item);
        Ledger__Post post = bank_post_for(&item);
        bank_settle(&bank, IN_FLIGHT - 1);
        bank_send(&bank, item.actor, &post.base, NULL, item.seq);
    }
    bank_settle(&bank, 0);
    bank_close(&bank);
    double seconds = now_seconds() - start;
    work_close(&work);
    bank_check_counts(&bank, job->commands, job->actors);
    printf("{\"value\":%.1f}\n", (double)job->commands / seconds);
}

int main(int argc, char **argv)
{
    if (argc != 3 && argc != 5)
        die("usage: ACTORS COMMANDS [RELIVE PLUGIN]");
    struct job job = {.actors = parse_count(argv[1]),
                      .commands = parse_count(argv[2]),
                      .relive = argv[3],
                      .plugin = argv[argc - 1]};
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (job.relive)
        write_commands(&job);
    puts("ready");
    unsigned runs = 0;
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        snprintf(job.store, sizeof job.store, "store-%u", ++runs);
        if (job.relive)
            run_command(&job);
        else
            run_api(&job);
    }
    return 0;
}
