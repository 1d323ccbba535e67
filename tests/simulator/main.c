/* The deterministic simulator, as a test: simulator HALF runs every second seed. See world.h.
 *
 * RELIVE_SOAK=1 asks for the long form, RELIVE_FIRST_SEED moves the seeds, and RELIVE_SEED replays
 * one with its trace. The seeds run in a child, so that a crash or a hang still names its seed. */
#include "tests/simulator/world.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SHORT_SEEDS = 350, /* of each half */
    LONG_SEEDS = 50000,
    REPEATED_SEEDS = 20, /* in another process */
    REPEAT_EVERY = 25,   /* in the same one */
    SECONDS_PER_SEED = 120,
};

/* Shared with the child. */
struct progress {
    struct tally tally;
    uint64_t seed;
    uint64_t seeds, repeats;
    uint64_t traces[REPEATED_SEEDS];
    bool is_finished;
};

static uint64_t number_from(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    if (!text || !*text)
        return otherwise;
    char *end;
    uint64_t number = strtoull(text, &end, 10);
    if (*end || *text == '-') {
        printf("Bail out! %s is not a number\n", variable);
        exit(2);
    }
    return number;
}

/* What a guest must leave as it was: the handlers of signals, and the lowest free descriptor. */
static uint64_t process_fingerprint(void)
{
    int lowest = dup(STDOUT_FILENO);
    close(lowest);
    uint64_t hash = (uint64_t)lowest;
    for (int number = 1; number < SIGSYS; number++) {
        struct sigaction action = {0};
        sigaction(number, NULL, &action);
        hash = mix(hash, (uintptr_t)action.sa_handler);
    }
    return hash;
}

static void insist(bool condition, const char *complaint)
{
    if (condition)
        return;
    printf("# %s\n", complaint);
    exit(1);
}

static void run_seeds(struct progress *progress, uint64_t first, uint64_t count)
{
    uint64_t fingerprint = process_fingerprint();
    for (uint64_t i = 0; i < count; i++) {
        uint64_t seed = progress->seed = first + 2 * i;
        alarm(SECONDS_PER_SEED);
        uint64_t hash = simulate(seed, 0, false, &progress->tally);
        insist(process_fingerprint() == fingerprint, "a descriptor or signal handler was left");
        if (i < REPEATED_SEEDS)
            progress->traces[i] = hash;
        if (i % REPEAT_EVERY == 0) {
            insist(simulate(seed, seed | 1, false, &(struct tally){0}) == hash,
                   "the same seed gave another trace");
            progress->repeats++;
        }
        progress->seeds++;
    }
    progress->is_finished = true;
}

static bool succeeds(pid_t child)
{
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child)
        return false;
    if (WIFSIGNALED(status))
        printf("# %s\n", WTERMSIG(status) == SIGALRM ? "it hangs" : strsignal(WTERMSIG(status)));
    return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

/* Whatever the child prints is a complaint, or the library's. */
static bool run_in_child(struct progress *progress, uint64_t first, uint64_t count)
{
    FILE *output = tmpfile();
    if (!output)
        return false;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        dup2(fileno(output), STDOUT_FILENO);
        dup2(fileno(output), STDERR_FILENO);
        run_seeds(progress, first, count);
        exit(0);
    }
    bool is_well = succeeds(child) && progress->is_finished;
    char line[1024];
    for (fseek(output, 0, SEEK_SET); fgets(line, sizeof line, output); is_well = false)
        printf("%s%s", line[0] == '#' ? "" : "# ", line);
    fclose(output);
    return is_well;
}

/* A new image has other addresses, and no seed has run in it before. */
static bool repeats_elsewhere(uint64_t seed, uint64_t hash)
{
    char seed_text[24], hash_text[24];
    snprintf(seed_text, sizeof seed_text, "%" PRIu64, seed);
    snprintf(hash_text, sizeof hash_text, "%" PRIu64, hash);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        alarm(SECONDS_PER_SEED);
        execl("/proc/self/exe", "simulator", "--expect", seed_text, hash_text, (char *)NULL);
        _exit(127);
    }
    return succeeds(child);
}

static bool report(int number, bool is_well, const char *text, uint64_t seed)
{
    printf("%s %d - %s\n", is_well ? "ok" : "not ok", number, text);
    if (!is_well)
        printf("# replay: RELIVE_SEED=%" PRIu64 " ./dev test simulator\n", seed);
    return is_well;
}

static bool reached_all(const struct tally *tally)
{
    bool has_all = true;
    for (int i = 0; i < PROMISE_COUNT; i++) {
        printf("# %12" PRIu64 " checks: %s\n", tally->checks[i], promise_names[i]);
        has_all &= tally->checks[i] != 0;
    }
    for (int i = 0; i < SIGHT_COUNT; i++) {
        printf("# %12" PRIu64 " %s\n", tally->sights[i], sight_names[i]);
        has_all &= tally->sights[i] != 0;
    }
    printf("%s 3 - every promise, feature and fault was reached\n", has_all ? "ok" : "not ok");
    return has_all;
}

static void summarise(const struct progress *progress, uint64_t first)
{
    const uint64_t *sights = progress->tally.sights;
    printf("# summary: %" PRIu64 " seeds from %" PRIu64 ", %" PRIu64 " run twice, %" PRIu64
           " steps, %" PRIu64 " events, %" PRIu64 " crashes, %" PRIu64 " failed commits\n",
           progress->seeds, first, progress->repeats, sights[SAW_steps], sights[SAW_events],
           sights[SAW_crashes],
           sights[SAW_refused_commits] + sights[SAW_unknown_lost] + sights[SAW_unknown_kept]);
}

static bool run_half(uint64_t first, uint64_t count)
{
    struct progress *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    insist(progress != MAP_FAILED, "out of memory");
    printf("1..3\n");
    bool is_well = run_in_child(progress, first, count);
    report(1, is_well, "every seed keeps every promise, and finishes its work", progress->seed);
    uint64_t same = 0, known = progress->seeds < REPEATED_SEEDS ? progress->seeds : REPEATED_SEEDS;
    while (same < known && repeats_elsewhere(first + 2 * same, progress->traces[same]))
        same++;
    is_well &= report(2, same == known, "a seed gives the same trace in another process",
                      first + 2 * same);
    is_well &= reached_all(&progress->tally);
    summarise(progress, first);
    return is_well;
}

static bool replay(uint64_t seed)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    printf("1..1\n");
    struct tally tally = {0};
    uint64_t hash = simulate(seed, 0, true, &tally);
    bool is_same = simulate(seed, seed | 1, false, &tally) == hash;
    report(1, is_same, "the seed keeps every promise, with the same trace twice", seed);
    printf("# summary: seed %" PRIu64 ", trace %016" PRIx64 "\n", seed, hash);
    return is_same;
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "--expect") == 0)
        return simulate(strtoull(argv[2], NULL, 10), 7, false, &(struct tally){0}) !=
               strtoull(argv[3], NULL, 10);
    const char *seed = getenv("RELIVE_SEED");
    if (seed && *seed)
        return !replay(number_from("RELIVE_SEED", 0));
    bool is_odd = argc > 1 && strcmp(argv[1], "1") == 0;
    return !run_half(number_from("RELIVE_FIRST_SEED", 0) + is_odd,
                     number_from("RELIVE_SOAK", 0) ? LONG_SEEDS : SHORT_SEEDS);
}
