/* The tally, with two more commands, and ways to look at what is left of it:
 *
 *   post      post "add 1" to tally/1           tick      set a periodic timer in memory */
#ifndef RELIVE_TESTS_RUNTIME_MORTAL_H
#define RELIVE_TESTS_RUNTIME_MORTAL_H

#include "tests/runtime/durable/tally.h"

#define HOUR_MS ((int64_t)60 * 60 * 1000)

/* The text of the last durable message that came back to its sender. */
extern char mortal_returned[RELIVE_ERROR_BYTES];

/* It does not open the rig: set the kind up, and call tally_open. */
int mortal_set_up(void **state);
#define MORTAL_TEST(test) cmocka_unit_test_setup_teardown(test, mortal_set_up, rig_tear_down)

/* To "tally/1"; returns as tally_take. */
long mortal_ask(struct rig *rig, const char *words, const char *id, relive_status status);
void mortal_ask_other(struct rig *rig, int number, const char *words);
void mortal_pass(struct rig *rig, int64_t milliseconds);
relive_head mortal_head(struct rig *rig);
relive_journal_info mortal_info(struct rig *rig);
size_t mortal_expiries(struct rig *rig);
/* Compacts the store, verifies it, and opens it again. */
void mortal_compact(struct rig *rig);
/* Stores the offset of a projection of all events, which is not running. */
void mortal_project_to(struct rig *rig, uint64_t position);

#endif
