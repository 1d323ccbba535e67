/* A crowd of actors, plain and durable, that do all that actors can at random, and check the rules
 * as they go. They run on any thread, so they record a broken rule, and never fail the test. */
#ifndef RELIVE_TESTS_RUNTIME_CORE_CROWD_H
#define RELIVE_TESTS_RUNTIME_CORE_CROWD_H

#include "tests/support/support.h"

#include <relive/relive.h>

enum {
    DRIVERS = 3,
    MAX_LIVES = 4096,
    KNOWN_ACTORS = 24,
    DURABLE_NAMES = 6,
    PROMISES = 8,
};

/* One actor, across its restarts. All but the atomics are for its own callbacks. */
struct life {
    atomic_uint_fast64_t ref;
    atomic_int open_asks;
    atomic_bool is_in_callback;
    uint64_t seed;
    int instances; /* that have started and not left */
    int stops;
    bool has_restart_hooks;
    uint32_t last_number[DRIVERS];
};

struct crowd {
    relive_system *system;
    uint64_t seed;
    bool has_faults;    /* so a turn that ends well may not be stored */
    atomic_long energy; /* each deed takes one, so the crowd comes to rest */
    _Atomic(const char *) broken_rule;

    relive_mailbox_policy kind_policies[2]; /* these three go by the seed */
    relive_kind spawned_kind, woken_kind;
    const relive_kind *kinds[3];

    atomic_uint_fast64_t known[KNOWN_ACTORS]; /* references, many of them stale */
    atomic_uint_fast64_t promises[PROMISES];
    atomic_size_t life_count;
    struct life lives[MAX_LIVES];
    struct life *woken[DURABLE_NAMES];
    int events[2][DURABLE_NAMES]; /* of spawned and woken names */
};

/* The data of a message of the type "numbered": each driver's rise. */
struct numbered {
    uint32_t driver;
    uint32_t number;
};

/* Once the seed is set. */
const relive_kind *const *crowd_kinds(struct crowd *crowd);
/* NULL for one seed in three. */
const relive_dispatcher *const *crowd_dispatchers(const struct crowd *crowd);
const relive_supervision *crowd_guardian(void);

void crowd_require(struct crowd *crowd, bool holds, const char *rule);
const char *crowd_woken_name(uint64_t *seed);
relive_ref crowd_pick_ref(struct crowd *crowd, uint64_t *seed);
relive_address crowd_pick(struct crowd *crowd, uint64_t *seed);
/* With no turn, a child of the guardian. */
void crowd_spawn(struct crowd *crowd, relive_turn *turn, uint64_t *seed);

#endif
