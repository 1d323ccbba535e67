/* Drives the row `reopen`, in the protocol of ../candidate.py. Each run is the life of one process:
 * it opens the store that a killed one left, gets its first reply, takes a load, and is killed. */
#include "check.h"

#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* The kill comes with the last reply, so what must have survived is known exactly, and the library
 * has had no time to tidy up. */
static void live(const struct settings *settings, struct work *work, uint64_t events,
                 double *replied_at)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct candidate *candidate = candidate_open(settings);
    candidate_store(candidate, work, 1, 1);
    *replied_at = now_seconds();
    candidate_store(candidate, work, events - 1, PRELOAD_IN_FLIGHT);
    candidate_drain(candidate);
    raise(SIGKILL);
}

/* Returns the seconds from the start of the process to its first reply. */
static double run(const struct settings *settings, struct work *work, uint64_t events)
{
    double *replied_at =
        mmap(NULL, sizeof *replied_at, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (replied_at == MAP_FAILED)
        die("out of memory");
    double start = now_seconds();
    pid_t child = fork();
    if (child == 0)
        live(settings, work, events, replied_at);
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child || !WIFSIGNALED(status) ||
        WTERMSIG(status) != SIGKILL || *replied_at == 0)
        die("the store's process did not live until its kill");
    double seconds = *replied_at - start;
    munmap(replied_at, sizeof *replied_at);

    /* The child took these from its own copy of the work. */
    for (struct item item; events > 0; events--)
        work_next(work, &item);
    return seconds;
}

int main(int argc, char **argv)
{
    if (argc != 5)
        die("usage: STORE ACTORS PRELOAD EVENTS_A_RUN; each line of input is a run");
    struct settings settings = {
        .store = argv[1], .actors = parse_count(argv[2]), .preload = parse_count(argv[3])};
    uint64_t events_a_run = parse_count(argv[4]);
    setvbuf(stdout, NULL, _IOLBF, 0);

    struct work work;
    work_open(&work, settings.actors);
    run(&settings, &work, settings.preload);
    puts("ready");

    for (char line[64]; fgets(line, sizeof line, stdin);)
        printf("{\"value\":%.1f}\n", run(&settings, &work, events_a_run) * 1e6);
    check(candidate_open(&settings), settings.actors, work.made);
    work_close(&work);
    return 0;
}
