/* A worker: a plain actor that does one job at a time, and fails on about one in four. */
#include "kernel.h"

#include <stdlib.h>

static bool is_prime(uint32_t number)
{
    for (uint32_t divisor = 2; divisor * divisor <= number; divisor++)
        if (number % divisor == 0)
            return false;
    return number >= 2;
}

/* It depends on the attempt and not on timing, so that a seed repeats its failures. */
static bool is_unlucky(uint32_t seed, const Kernel__Job *job)
{
    unsigned dice = seed;
    dice = (unsigned)rand_r(&dice) + job->number;
    dice = (unsigned)rand_r(&dice) + job->attempt;
    return rand_r(&dice) < RAND_MAX / 4;
}

static relive_status work(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    const Kernel__Job *job = relive_message_as(message, &kernel__job__descriptor);
    if (!job)
        return relive_unhandled(turn);
    /* The survey is told at once. This actor is restarted, and keeps its other jobs. */
    if (is_unlucky(*(const uint32_t *)relive_host(turn), job))
        return relive_fail(turn, 1, "bad luck on job %u", job->number);

    Kernel__Counted counted = KERNEL__COUNTED__INIT;
    counted.job = job->number;
    for (uint32_t i = 0; i < NUMBERS_PER_JOB; i++)
        counted.primes += is_prime(job->number * NUMBERS_PER_JOB + i);
    return relive_reply(turn, &counted.base);
}

const relive_props worker_props = {RELIVE_PROPS_INIT, .receive = work};
