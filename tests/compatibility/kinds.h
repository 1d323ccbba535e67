/* The kinds whose actors the fixtures hold. They must go on treating what is stored as they do. */
#ifndef COMPATIBILITY_KINDS_H
#define COMPATIBILITY_KINDS_H

#include <relive/relive.h>
#include <stdatomic.h>

extern const relive_kind *const tally_kinds[];

/* As the `host` of a system, it makes actors fail on the message "poison". */
struct poison {
    atomic_int failures;
};

#endif
