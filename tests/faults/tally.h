/* The durable kind of the workloads, and stores of it.
 *
 * Event N adds N and notes the type of its command, so the number alone says what the state is.
 * Beside that, "post" posts a "credit" to tally/1, "timer" schedules a "tick", "effect" requests
 * one, "risk" posts a "poison" that its receiver fails on, and "finish" finishes. */
#ifndef RELIVE_TESTS_FAULTS_TALLY_H
#define RELIVE_TESTS_FAULTS_TALLY_H

#include "faults.pb-c.h"
#include "tests/faults/trial.h"

extern const relive_kind tally_kind;
extern const relive_kind *const tally_kinds[];
extern const char *const tally_names[ACTORS];
extern const relive_journal_options small_journal;

Faults__Added tally_event(uint64_t seq, const char *note);
void tally_check_state(const Faults__Tally *state, uint64_t seq);

/* All of these fill in `trial`, and are false if they gave up. */
bool tally_open_journal(relive_access access);
relive_options tally_options(void);
bool tally_open_system(const relive_options *options);
/* Under an id, so that it takes effect once however often it is tried. */
bool tally_ask(int actor, const char *type, const char *id);
/* Adds up to four events. */
bool tally_append(int actor, size_t count);

/* Makes STORE, with some of all that a store can hold: compacted and later events, snapshots, a
 * timer, an effect, a parked message and a projection. */
void tally_prepare(void);
/* It opens, verifies, and holds all that was acknowledged. */
void tally_check_store(const char *store);

#endif
