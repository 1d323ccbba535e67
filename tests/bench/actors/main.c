/* Drives one candidate of a plain actors' row, in the protocol of ../candidate.py. A run is as many
 * whole batches as fill its time, and each batch is checked. */
#include "candidate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct bench {
    struct candidate *candidate;
    enum row row;
    uint64_t count;
    uint64_t due_alive; /* between batches */
};

static void wait_for_ends(const struct bench *bench)
{
    double deadline = now_seconds() + PATIENCE_SECONDS;
    uint64_t alive;
    while ((alive = candidate_live_actors(bench->candidate)) != bench->due_alive) {
        if (alive < bench->due_alive || now_seconds() > deadline)
            die("%" PRIu64 " actors are alive, not %" PRIu64, alive, bench->due_alive);
        usleep(50);
    }
}

static void run_batch(struct bench *bench)
{
    uint64_t sum = candidate_run_batch(bench->candidate, bench->row, bench->count);
    uint64_t expected = bench->count * (bench->count + 1) / 2;
    if (sum != expected)
        die("the numbers add up to %" PRIu64 ", not %" PRIu64, sum, expected);
    if (bench->row == IDLE_MEMORY)
        bench->due_alive += bench->count + 1;
    wait_for_ends(bench);
}

static void run(struct bench *bench, double seconds)
{
    uint64_t done = 0;
    double start = now_seconds();
    do {
        run_batch(bench);
        done += bench->row == PING_PONG ? 2 * bench->count : bench->count;
    } while (now_seconds() - start < seconds);
    printf("{\"value\":%.1f}\n", (double)done / (now_seconds() - start));
}

static enum row parse_row(const char *name)
{
    static const char *const names[] = {"ping-pong", "flood", "spawn", "idle-memory"};
    for (enum row row = PING_PONG; row <= IDLE_MEMORY; row++)
        if (strcmp(name, names[row]) == 0)
            return row;
    die("there is no row '%s'", name);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        die("usage: ROW COUNT [SETTING...]; each line of input is SECONDS");
    struct bench bench = {.row = parse_row(argv[1]), .count = parse_count(argv[2])};
    setvbuf(stdout, NULL, _IOLBF, 0);
    bench.candidate = candidate_open(argv + 3);
    bench.due_alive = candidate_live_actors(bench.candidate);
    puts("ready");

    char line[64];
    while (fgets(line, sizeof line, stdin))
        run(&bench, strtod(line, NULL));
    wait_for_ends(&bench);
    _Exit(0); /* to stop a million idle actors in order would only cost time */
}
