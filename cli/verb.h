/* What a verb is, and what it gets. To add one, write verbs/NAME.c and list it here and in main.c.
 */
#ifndef RELIVE_CLI_VERB_H
#define RELIVE_CLI_VERB_H

#include "cli/flags.h"

#include <relive/flow.h>
#include <relive/kind.h>

struct flag_value {
    bool given;
    const char *text; /* NULL if it is not given */
    uint64_t count;   /* 0 if it is not given */
    int64_t time;
};

/* A command line that has been checked against its verb. */
struct invocation {
    const struct verb *verb;
    const char *store;
    char *const *operands; /* those after the store; the list ends in NULL */
    struct flag_value flags[FLAG_COUNT];
    const relive_kind *const *kinds;      /* of --plugin, which is loaded; or NULL */
    const relive_flow_type *const *types; /* the same */
};

struct verb_flag {
    enum flag flag;
    const char *help;
    enum flag needs;    /* it means nothing without this one */
    enum flag excludes; /* it contradicts this one */
    bool required;
};

struct verb {
    const char *name;
    const char *source;   /* in the place of STORE, if the first argument is something else */
    const char *operands; /* after STORE, in the help */
    size_t max_operands;
    bool operand_is_store;
    const char *summary;
    const char *details; /* wrapped at 80 columns */
    const char *example;
    const struct verb_flag *flags; /* ends in FLAG_NONE; --json and --help go without saying */
    bool advises_on_damage;        /* it says what to do next; others point to `verify` */
    bool checks_pages;             /* see relive_journal_options */
    /* Failures go to report.h, which makes the exit code of them. */
    void (*run)(const struct invocation *call);
};

extern const struct verb actors_verb;
extern const struct verb backup_verb;
extern const struct verb budget_verb;
extern const struct verb compact_verb;
extern const struct verb dead_letters_verb;
extern const struct verb effects_verb;
extern const struct verb erase_verb;
extern const struct verb events_verb;
extern const struct verb export_verb;
extern const struct verb import_verb;
extern const struct verb metrics_verb;
extern const struct verb new_verb;
extern const struct verb projections_verb;
extern const struct verb recover_verb;
extern const struct verb restore_verb;
extern const struct verb run_verb;
extern const struct verb send_verb;
extern const struct verb snapshots_verb;
extern const struct verb state_verb;
extern const struct verb status_verb;
extern const struct verb timers_verb;
extern const struct verb top_verb;
extern const struct verb trim_verb;
extern const struct verb verify_verb;

/* In the order of the help. The list ends in NULL. */
extern const struct verb *const all_verbs[];

#endif
