/* The example pipeline as a candidate: relive STORE [SECONDS TIMES bounded|lifted]
 *
 * It measures the capacity for SECONDS as it prepares, and each run offers TIMES as much. Without
 * them each run measures the capacity. Every run checks itself. */
#include "load.h"
#include "program.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* In a new process, since one that has freed memory would use it again, and seem not to grow. */
static void run_apart(const char *store, const struct load *load, struct outcome *shared)
{
    pid_t child = fork();
    if (child == 0) {
        relive_error error;
        if (load_run(store, load, shared, &error) != RELIVE_OK)
            die("%s", error.message);
        _Exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        die("a run failed");
}

/* The candidates prepare side by side, and would find less if they measured at the same time. */
static double find_capacity(const char *store, double seconds, struct outcome *shared)
{
    int program = open("/proc/self/exe", O_RDONLY);
    if (program < 0 || flock(program, LOCK_EX) != 0)
        die("cannot lock this program's file");
    run_apart(store, &(struct load){.seconds = seconds}, shared);
    close(program);
    return shared->done_per_second;
}

static void print(const struct load *load, const struct outcome *got)
{
    printf(
        "{\"value\": %.1f, \"offered_per_second\": %.1f, \"offered\": %" PRIu64
        ", \"done\": %" PRIu64 ", \"refused\": %" PRIu64 ", \"dropped\": %" PRIu64
        ", \"stored\": %" PRIu64 ", \"p99_ms\": %u, \"target_wait_ms\": %d, \"early_kb\": %" PRIu64
        ", \"late_kb\": %" PRIu64 "}\n",
        got->done_per_second, load->per_second, got->offered, got->done, got->refused, got->dropped,
        got->stored, got->p99_ms, PIPELINE_TARGET_WAIT_MS, got->early_kb, got->late_kb);
    fflush(stdout);
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 5)
        die("usage: relive STORE [SECONDS TIMES bounded|lifted]");
    struct outcome *got =
        mmap(NULL, sizeof *got, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (got == MAP_FAILED)
        die("out of memory");

    struct load load = {0};
    if (argc == 5) {
        double capacity = find_capacity(argv[1], strtod(argv[2], NULL), got);
        load.per_second = capacity * (double)parse_count(argv[3]);
        load.is_bounded = strcmp(argv[4], "bounded") == 0;
    }
    puts("ready");
    fflush(stdout);
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        load.seconds = strtod(line, NULL);
        run_apart(argv[1], &load, got);
        print(&load, got);
    }
    return 0;
}
