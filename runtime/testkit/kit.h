/* The test kit, as the files of this folder see it. */
#ifndef RELIVE_RUNTIME_TESTKIT_KIT_H
#define RELIVE_RUNTIME_TESTKIT_KIT_H

#include "base/error.h"
#include "base/manual_host.h"
#include "journal/memory.h"
#include "runtime/durable/durables.h"

#include <relive/testkit.h>

struct probe {
    struct probe *next;
    relive_ref actor;       /* zero since a restart */
    struct buffer received; /* a list */
    char name[];
};

struct relive_kit {
    struct manual_host manual;
    const struct allocator *allocator;
    struct memory_store *store;
    relive_kit_options settings;
    relive_options options;    /* the user's */
    const relive_kind **kinds; /* theirs, then the probes' */
    relive_kind *probe_kinds;
    size_t probe_kind_count;
    struct probe *probes;

    relive_system *system; /* NULL if it could not be opened again */
    relive_inbox *inbox;
    bool is_crashing;

    uint64_t mark;               /* the store's position when the last action began */
    uint64_t commands;           /* sent so far; the last one's tag */
    const relive_answer *answer; /* NULL, `taken` or `refusal` */
    relive_answer *taken;
    relive_answer refusal; /* for a command that was not accepted */
    relive_error refusal_error;

    relive_error error;    /* for the calls that it makes */
    struct buffer message; /* of its last failure, with a NUL */
    relive_error first_failure;
};

/* kit.c */

/* Whether the kit can be used now. This and the next three have noted a failure that they return.
 */
relive_status rl_kit_check(relive_kit *kit);
/* Checks, and runs the system until it is at rest. */
relive_status rl_kit_settle(relive_kit *kit);
/* Checks, and forgets what has happened so far. */
relive_status rl_kit_begin_action(relive_kit *kit);
/* Checks, settles, and finds the kind of a durable actor's name. */
relive_status rl_kit_find_kind(relive_kit *kit, const char *actor,
                               const struct durable_kind **kind);
/* Notes a status that is not RELIVE_OK, with the text in `kit->error`. */
void rl_kit_note_error(relive_kit *kit, relive_status status);
/* The same with the text in `kit->message`. */
void rl_kit_note_message(relive_kit *kit, relive_status status);
/* RELIVE_INVALID if the clock cannot go so far. */
relive_status rl_kit_check_span(relive_kit *kit, uint64_t milliseconds);

static inline relive_status rl_kit_note(relive_kit *kit, relive_status status)
{
    if (status != RELIVE_OK)
        rl_kit_note_error(kit, status);
    return status;
}

#define rl_kit_fail(kit, status, ...) rl_kit_note(kit, rl_fail(&(kit)->error, status, __VA_ARGS__))

/* Below `cells.used`. With one thread, the kit can look into any cell without its lock. */
static inline struct cell *rl_kit_cell(const relive_kit *kit, uint32_t index)
{
    unsigned page = rl_cell_page(index);
    return &kit->system->cells.pages[page][index - rl_cell_page_start(page)];
}

/* actions.c */
void rl_kit_forget_answer(relive_kit *kit);

/* show.c. A list is JSON values with commas between them. */

/* Adds to a list. NULL is null. */
void rl_kit_show_message(struct buffer *list, relive_system *system, const relive_message *message);
/* The same, from a payload's stored form. `descriptor` may be NULL. */
void rl_kit_show_stored(struct buffer *list, relive_system *system, struct slice stored,
                        const ProtobufCMessageDescriptor *descriptor);
/* Begins the next value of a list, unless it is a member's, which follows its colon. */
void rl_kit_show_comma(struct buffer *list);

/* What was expected and what was found, and whether both could be written down. */
struct comparison {
    relive_kit *kit;
    relive_status status; /* with its text in `kit->error` */
    bool is_list;
    struct buffer expected;
    struct buffer actual;
};

struct comparison rl_comparison(relive_kit *kit, bool is_list);
/* These add to `expected`. */
void rl_comparison_expect(struct comparison *comparison, const ProtobufCMessage *payload);
void rl_comparison_expect_all(struct comparison *comparison,
                              const ProtobufCMessage *const *payloads);
/* Frees it, and notes a failure: if the two differ, as the complaint about the subject. */
relive_status rl_comparison_end(struct comparison *comparison, const char *subject,
                                const char *complaint);

/* expect.c: adds the actor's events since the mark to `actual`; a probe's, as what it received. */
void rl_kit_show_events(struct comparison *comparison, const char *actor, bool is_probe);

/* states.c: the actor's cell if it is running with a state, else NULL. */
struct cell *rl_kit_find_awake(relive_kit *kit, const char *actor);

/* probes.c */
relive_kind rl_kit_probe_kind(const char *name);

#endif
