/* One run of a workload under one fault: what a workload is, and how its calls are judged.
 *
 * A workload asserts exact results. After a fault that comes once it repeats the call that failed,
 * and so must reach its end. Under one that persists it gives up, and all is closed while it lasts.
 */
#ifndef RELIVE_TESTS_FAULTS_TRIAL_H
#define RELIVE_TESTS_FAULTS_TRIAL_H

#include "base/tool.h"
#include "public_calls.h"
#include "tests/faults/inject.h"

#include <stdio.h>
#include <string.h>

/* In the working folder, which is emptied for each trial. */
#define STORE "store"
#define COPY "copy"

enum {
    PATIENCE_MS = 600000,
    ACTORS = 4 /* "tally/0" and so on */
};

struct workload {
    const char *group; /* the test that runs it */
    const char *name;
    bool (*run)(void);     /* false if it gave up */
    void (*prepare)(void); /* optional; once, without faults. Each trial gets a copy of its files */
    void (*check)(void);   /* optional; after the faults, once the store has been verified */
    bool needs_threads;    /* else only a failing thread is tried on real ones */
};

/* Each ends in {0}. */
extern const struct workload journal_workloads[], copy_workloads[], input_workloads[],
    plain_workloads[], durable_workloads[], control_workloads[], kit_workloads[];

struct trial {
    struct fault fault;
    bool has_threads;
    uint64_t acknowledged[ACTORS]; /* the highest number of each that the store must hold */

    /* Closed by trial_close, which also runs when the workload has ended. */
    relive_journal *journal;
    relive_cursor *cursor;
    relive_system *system;
    relive_inbox *inbox;
    relive_answer *answer;
};

extern struct trial trial;
extern _Thread_local relive_error last_error;

/* These two end the process if a check fails. The second returns the calls of the fault's sort. */
void trial_prepare(const struct workload *workload);
long trial_run(const struct workload *workload, struct fault fault, uint64_t schedule);
void trial_close(void);
bool trial_has_called(size_t number);

_Noreturn void trial_fail(const char *file, int line, const char *format, ...) RELIVE_PRINTF(3, 4);
#define FAIL(...) trial_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("not true: %s", #condition))

/* True for RELIVE_OK. Any other status must follow a fault, have a message, and blame neither the
 * caller nor the stored bytes. */
bool trial_judge(relive_status status, const char *message, const char *file, int line);
bool trial_judge_call(relive_status status, const char *file, int line);
#define JUDGE(status, message) trial_judge(status, message, __FILE__, __LINE__)

/* These three take a call that is given `&last_error`. */
#define SUCCEEDS(call) (last_error.message[0] = 0, trial_judge_call(call, __FILE__, __LINE__))
#define MUST(call) ((call) == RELIVE_OK ? (void)0 : FAIL("%s: %s", #call, last_error.message))
#define DO(call) UNTIL(SUCCEEDS(call))

/* Tries again, after a pause, or returns false from the function if the fault persists. */
#define UNTIL(condition)                                 \
    for (int tries = 0; !(condition); tries++)           \
        if (!trial_may_retry(tries, __FILE__, __LINE__)) \
    return false
bool trial_may_retry(int tries, const char *file, int line);

/* For a call on `turn`: returns its failure from the callback. */
#define STEP(call)                                    \
    do {                                              \
        relive_status stepped = (call);               \
        if (!JUDGE(stepped, relive_turn_error(turn))) \
            return stepped;                           \
    } while (0)

/* Shuts the system down. The inbox must then hold `owed[tag]` answers with each tag, and the counts
 * must add up. Those that succeed are taken as acknowledged for tally/0. */
void trial_check_answers(int *owed, size_t count);
bool trial_read_metrics(void);

/* Lets background work run. */
void trial_pause(uint32_t milliseconds);
/* A hang on real threads is left to the trial's time limit. */
uint32_t trial_short_wait_ms(void);

bool exists(const char *path);
void remove_tree(const char *path);
void copy_tree(const char *from, const char *to);
void write_file(const char *path, const char *text);

#endif
