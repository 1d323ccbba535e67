/* Drives one candidate of a durable row, in the protocol of ../candidate.py: preloads the store,
 * times a run for each line of input, and at its end checks the store against the work. */
#include "check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_TIMED_STEPS = 1 << 22,
};

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* The clock stops only when the last event is durable. */
static void run(struct candidate *candidate, struct work *work, uint64_t in_flight, double seconds)
{
    double *latencies = allocate(MAX_TIMED_STEPS, sizeof *latencies);
    size_t steps = 0;
    double start = now_seconds(), last = start;
    do {
        candidate_store(candidate, work, in_flight, in_flight);
        double now = now_seconds();
        latencies[steps++] = now - last;
        last = now;
    } while (last - start < seconds && steps < MAX_TIMED_STEPS);
    candidate_drain(candidate);

    uint64_t events = steps * in_flight;
    printf("{\"value\":%.1f,\"events\":%" PRIu64, (double)events / (now_seconds() - start), events);
    if (in_flight == 1) {
        qsort(latencies, steps, sizeof *latencies, compare_doubles);
        printf(",\"p50_us\":%.1f,\"p99_us\":%.1f", latencies[steps / 2] * 1e6,
               latencies[steps * 99 / 100] * 1e6);
    }
    puts("}");
    free(latencies);
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 5)
        die("usage: STORE ACTORS PRELOAD [ids | run_here | scraped | unmetered]; "
            "each line of input is SECONDS IN_FLIGHT");
    struct settings settings = {
        .store = argv[1], .actors = parse_count(argv[2]), .preload = parse_count(argv[3])};
    if (argc == 5 && strcmp(argv[4], "ids") == 0)
        settings.ids = true;
    else if (argc == 5 && strcmp(argv[4], "run_here") == 0)
        settings.run_here = true;
    else
        settings.metrics = argv[4];
    setvbuf(stdout, NULL, _IOLBF, 0);

    struct work work;
    work_open(&work, settings.actors);
    struct candidate *candidate = candidate_open(&settings);
    candidate_store(candidate, &work, settings.preload, PRELOAD_IN_FLIGHT);
    candidate_drain(candidate);
    puts("ready");

    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        char *rest;
        double seconds = strtod(line, &rest);
        run(candidate, &work, parse_count(rest), seconds);
    }
    check(candidate, settings.actors, work.made);
    work_close(&work);
    return 0;
}
