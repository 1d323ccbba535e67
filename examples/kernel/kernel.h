/* An error kernel. The survey holds what must not be lost, and so it does nothing risky itself. Its
 * workers, which count primes and often fail, hold nothing that it cannot give them again. */
#ifndef KERNEL_H
#define KERNEL_H

#include "kernel.pb-c.h"

#include <relive/relive.h>

enum {
    JOBS = 200,
    NUMBERS_PER_JOB = 10000,
};

extern const relive_kind survey_kind;
/* The system's `host` must point to the seed of their failures, a uint32_t. */
extern const relive_props worker_props;

#endif
