/* Ways to fill a probe's mailbox, and to keep it full while other actors run. */
#ifndef RELIVE_TESTS_RUNTIME_OVERLOAD_JAM_H
#define RELIVE_TESTS_RUNTIME_OVERLOAD_JAM_H

#include "tests/runtime/core/probe.h"

enum {
    JAM_MS = 1000
};

void limit(const char *name, uint32_t capacity, relive_when_full when_full);
/* As begin_with, with `helpers` as plain children of the guardian. One named "d" hears of dead
 * letters. Any of them can be jammed. */
void begin_jammable(const char *subjects, const char *helpers);
/* The actor fails, and takes no mail for JAM_MS. Then it notes "start". */
void jam(const char *name);

/* Sends through the rig's inbox, and so never waits. */
relive_status offer(const char *name, const char *text, relive_error *error);
/* Checks that the mailbox refuses as full, and returns the retry-after. */
uint32_t expect_full(const char *name);
/* Offers the script until it is refused, and returns how often it was taken. */
unsigned fill(const char *name, const char *text);
/* Runs what is due, and returns how many answers there were. Each must be RELIVE_OK. */
unsigned take_all(void);

#endif
