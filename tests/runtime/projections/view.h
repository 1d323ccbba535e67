/* One projection, "view", on a rig with two kinds.
 *
 * A "sensor" has events of the type "n", whose data is a number. It upcasts "old" to "n" and "pair"
 * to two of them, and fails on "bad". A "sink" stores an "n" for each projected message. */
#ifndef RELIVE_TESTS_RUNTIME_PROJECTIONS_VIEW_H
#define RELIVE_TESTS_RUNTIME_PROJECTIONS_VIEW_H

#include "tests/runtime/rig.h"

#define RIG_PROJECTIONS "relive-project"

struct view_world {
    struct rig *rig;
    relive_projection projection; /* with `handle`; may be changed before opening */
    relive_filter filter;
    const relive_projection *list[3];
    const relive_kind *kinds[3];

    char seen[16384]; /* the callback's numbers, and "clear@P", with a space after each */
    char facts[512];  /* all about the last event that a callback or a sink got */
    uint64_t generation;
    long batches, calls, largest_batch;
    long handle_failures, clear_failures; /* calls that are still to fail */
    const char *failing_sink;
};

extern struct view_world view;

void view_init(struct rig *rig);
int view_set_up(void **state);
#define VIEW_TEST(test) cmocka_unit_test_setup_teardown(test, view_set_up, rig_tear_down)

/* Opens the rig, or opens it again, with the projection or without it. */
void view_open(void);
void view_open_bare(void);
relive_journal *view_journal(void);
/* Makes it feed "sink/all", or "sink/ID" for each actor "KIND/ID". */
void view_into_one(void);
void view_into_each(void);

/* These return the last event's position. `tag` may be NULL. */
uint64_t put(const char *actor, const char *type, long number, const char *tag);
uint64_t put_run(const char *actor, long first, long last);

void view_await(void);
/* Awaits it, checks what the callback has seen, and forgets that. */
void view_expect(const char *seen);
/* The numbers that a sink has stored, with a space after each. The text is static. */
const char *sunk(const char *name);
/* "1 2 3 ", in other static memory. */
const char *run_of(long first, long last);

/* From the store, with a NULL name if it is not there; and from the metrics. */
relive_projection_info view_stored(void);
relive_projection_info view_live(void);

#endif
