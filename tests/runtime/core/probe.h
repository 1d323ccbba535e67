/* The probe: an actor, plain or durable, whose messages are scripts, and which notes what happens
 * to it in a trace. A test names its actors by their roles, such as "a".
 *
 * A script is commands with ';' between them; an argument in braces is a script itself. The
 * commands are in script.c. One whose call fails notes the status, such as "!stopped", and the rest
 * go on. */
#ifndef RELIVE_TESTS_RUNTIME_CORE_PROBE_H
#define RELIVE_TESTS_RUNTIME_CORE_PROBE_H

#include "tests/runtime/rig.h"

#include <stdio.h>
#include <string.h>

enum flavour {
    PLAIN = 1,
    SPAWNED = 2, /* durable, and a child of another probe */
    WOKEN = 4,   /* durable, under its kind's supervisor */
    DURABLE = SPAWNED | WOKEN,
    CHILDREN = PLAIN | SPAWNED,
    ALL = PLAIN | DURABLE,
};

enum {
    MAX_ROLES = 8,
    MAX_NOTES = 512,
    TEXT_BYTES = 256
};

struct role {
    char name[16];
    enum flavour flavour;
    relive_ref ref; /* of the last actor that had the role */

    /* Scripts for its hooks. A restart hook without one keeps its default. */
    const char *pre_start;
    const char *post_stop;
    const char *pre_restart;
    const char *post_restart;
    const char *recovered;
    const char *deciding;

    relive_supervision rules;   /* over its children */
    relive_directive directive; /* what probe_decider says */
    bool ignores_notices;
    uint32_t mailbox_capacity;
    uint32_t stash_capacity;
    relive_mailbox_policy policy;
    uint32_t batch_size; /* with one it has a bulk handler, which notes "batch(count)" */
    bool returns_early;  /* from that handler, with the first status that is not RELIVE_OK */

    relive_kind kind;
    char durable_name[40];
};

/* What one instance holds. */
struct context {
    int count; /* a durable probe's is its state */
    int decisions;
    bool is_stashing; /* all but scripts that start with '!' */
};

struct play {
    struct rig rig;
    enum flavour flavour;
    struct role roles[MAX_ROLES];
    size_t role_count;
    const relive_kind *kinds[MAX_ROLES + 1];

    char notes[MAX_NOTES][TEXT_BYTES];
    size_t note_count;
    char log[8192];             /* "actor cause type decision" for each failure, a line each */
    char failure[TEXT_BYTES];   /* "path cause type text", as the last hook or decider saw it */
    char failed_on[TEXT_BYTES]; /* the script that pre_restart was given, or "-" */
    int instances;              /* released so far */
    int applies_until_failure;  /* `apply` fails as this goes from 1 to 0 */
    relive_promise promise;     /* the last one made */
    void (*call)(relive_turn *turn); /* for the command "call" */
};

extern struct play play;

/* Made on first use, as a plain actor. Settings count until it is spawned, or for a durable one,
 * until the system opens. "p" stands for the supervisor of the subjects, and notes no hooks. */
struct role *role(const char *name);
/* Opens the system, and starts these roles, such as "a b", in the flavour under test. */
void open_with(const char *subjects);
/* The same, and forgets the notes of their start. */
void begin_with(const char *subjects);
/* A child of the guardian. It has not run yet. */
void spawn_on_top(const char *name);
relive_address address_of(const char *name);
relive_props props_of(struct role *role);
const char *spawn_name_of(const struct role *role);
relive_raw script(const char *text);

/* These two only queue. The second's answer goes to the rig's inbox. */
void tell(const char *name, const char *text);
void request(const char *name, const char *text);
/* Runs what is due. `text` is the whole reply, or part of the error. */
void expect_answer(relive_status status, const char *text);
void ask(const char *name, const char *text, relive_status status, const char *answer);
void stop(const char *name, relive_stop_mode mode);
void advance(int64_t milliseconds);
bool is_alive(const char *name);

/* Each runs what is due, and removes the notes that it looks at. */

/* All the notes, such as "a:start b:x|c:x": those joined by '|' may come in any order. */
#define expect(notes) check_notes(NULL, notes, __FILE__, __LINE__)
/* Those of one role, such as "start x". */
#define expect_of(name, notes) check_notes(name, notes, __FILE__, __LINE__)
void check_notes(const char *name, const char *expected, const char *file, int line);
void forget_notes(void);

void note(relive_turn *turn, const char *format, ...) RELIVE_PRINTF(2, 3);
relive_status run_script(relive_turn *turn, const char *text);
relive_receive_fn probe_receive;
relive_decider_fn probe_decider;

/* Makes the play anew, and checks at the end that all is accounted for. */
void play_init(enum flavour flavour, uint64_t seed);
void play_free(void);
/* Shuts down, checks that the inbox has this many answers, and frees the play. False if the
 * allocation that was set to fail never came. */
bool play_free_after_fault(size_t unanswered);

/* A test runs once for each of its flavours and each of several seeds. */
struct scene {
    void (*test)(void);
    unsigned flavours;
};

void run_scene(void **state);
int name_failed_run(void **state);
#define SCENE(test, flavours)                                    \
    {                                                            \
#test, run_scene, NULL, name_failed_run, &(struct scene) \
        {                                                        \
            test, flavours                                       \
        }                                                        \
    }

#endif
