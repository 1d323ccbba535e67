/* `kernel STORE [SEED]` counts primes with workers that fail. Kill it, and run it again: it goes on
 * from the results that it had stored. */
#include "kernel.h"

#include <stdio.h>
#include <stdlib.h>

/* The first ask wakes the survey, which sets to work by itself. */
static relive_status follow(relive_system *system, relive_error *error)
{
    Kernel__Await await = KERNEL__AWAIT__INIT;
    for (bool is_done = false; !is_done;) {
        relive_answer *answer;
        relive_status status =
            relive_ask(system, relive_to_name("survey/primes"), &await.base, NULL, &answer, error);
        if (status != RELIVE_OK) {
            relive_answer_free(answer);
            return status;
        }
        const Kernel__Progress *progress =
            relive_message_as(answer->reply, &kernel__progress__descriptor);
        printf("%3u of %d jobs are on disk; %u attempts were lost and handed out again\n",
               progress->jobs, JOBS, progress->lost);
        is_done = progress->jobs == JOBS;
        if (is_done)
            printf("There are %u primes below %d.\n", progress->primes, JOBS * NUMBERS_PER_JOB);
        fflush(stdout);
        await.jobs = progress->jobs + JOBS / 4;
        relive_answer_free(answer);
    }
    return RELIVE_OK;
}

int main(int argc, char **argv)
{
    char *rest = NULL;
    uint32_t seed = argc == 3 ? (uint32_t)strtoul(argv[2], &rest, 10) : 1;
    if (argc < 2 || argc > 3 || (rest && (*rest || rest == argv[2]))) {
        fprintf(stderr, "usage: kernel STORE [SEED], where the seed is a number\n");
        return 2;
    }
    const relive_kind *const kinds[] = {&survey_kind, NULL};
    relive_options options = {RELIVE_OPTIONS_INIT, .store = argv[1], .kinds = kinds, .host = &seed};
    relive_system *system = NULL;
    relive_error error;
    relive_status status = relive_open(&options, &system, &error);
    if (status == RELIVE_OK)
        status = follow(system, &error);
    if (status != RELIVE_OK)
        fprintf(stderr, "kernel: %s\n", error.message);
    relive_close(system, NULL);
    return status == RELIVE_OK ? 0 : 1;
}
