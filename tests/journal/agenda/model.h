/* What the agenda's tests share: a journal on either back end, and a plain list of what its agenda
 * should hold. */
#ifndef RELIVE_TESTS_JOURNAL_AGENDA_MODEL_H
#define RELIVE_TESTS_JOURNAL_AGENDA_MODEL_H

#include "journal/agenda.h"
#include "journal/journal.h"
#include "journal/memory.h"
#include "journal/writer.h"
#include "tests/journal/lmdb/rig.h"

enum {
    MODEL_ENTRIES = 4096,
    MODEL_CHANGES = 64,
};

/* Its value follows from its seed and size. */
struct model_entry {
    struct agenda_put put;
    struct place place;
    uint64_t seed;
    bool is_remove; /* among the changes */
};

struct model {
    struct rig *rig;
    struct memory_store *memory; /* NULL on LMDB */
    relive_journal *journal;
    uint64_t seed;
    struct agenda_page page;

    struct model_entry entries[MODEL_ENTRIES];
    size_t count;

    /* The turn that is being written. */
    struct draft draft;
    char refusal[RELIVE_ERROR_BYTES]; /* why the last turn was not stored, if it was not */
    struct model_entry changes[MODEL_CHANGES];
    size_t change_count;
    uint64_t position; /* of the last turn */
};

int set_up_in_memory(void **state);
int set_up_on_lmdb(void **state);
int tear_down_model(void **state);
#define memory_test(test)                                                \
    {                                                                    \
#test " (memory)", test, set_up_in_memory, tear_down_model, NULL \
    }
#define lmdb_test(test)                                              \
    {                                                                \
#test " (lmdb)", test, set_up_on_lmdb, tear_down_model, NULL \
    }
#define test_on_both(test) memory_test(test), lmdb_test(test)

/* Closes it first if it is open. */
void open_journal(struct model *model, relive_access access);
void close_journal(struct model *model);

struct agenda_key key_of(uint8_t list, uint64_t owner, uint64_t major);
void add_put(struct model *model, struct agenda_put put);
void add_remove(struct model *model, struct agenda_key key);
void add_events(struct model *model, size_t count, size_t bytes);
/* Submits the turn, as a system turn for NULL, and waits. The list follows if it was stored. */
relive_status try_turn(struct model *model, const char *actor);
void commit_turn(struct model *model, const char *actor);
/* Makes the list follow the last turn, whose outcome was not known. */
void accept_turn(struct model *model, uint64_t position);
/* Random changes, and at times events. Returns whose turn it should be. */
const char *draft_at_random(struct model *model);
void commit_at_random(struct model *model, size_t turns);

/* By every way of reading. */
void assert_agrees(struct model *model);
/* Reads past damage. What it gets must be in the list; returns how many reads were refused, which
 * must be some if anything is missing. */
size_t count_refusals(struct model *model);
/* Of rl_journal_verify. */
struct findings find_problems(struct model *model);

#endif
