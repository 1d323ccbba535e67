/* The harness's actors: a state that depends on every byte of every event, and on their order. */
#ifndef RELIVE_TESTS_POWER_TALLY_H
#define RELIVE_TESTS_POWER_TALLY_H

#include <relive/plugin.h>

#define TALLY_EVENT "added"
#define TALLY_SNAPSHOT "tally"
/* In the year 2100. An actor's timer is due this plus its highest number. */
#define TIMER_BASE INT64_C(4102444800000000)

enum {
    TALLY_FACTOR = 31
};

struct tally {
    uint64_t events;
    uint64_t digest; /* times TALLY_FACTOR, plus the XXH3-64 of the event, for each */
};

/* "tally" takes commands; "item" is for imported rows. Ends in NULL. */
extern const relive_kind *const tally_kinds[];

#endif
