/* What takes a store's space, and which actors stand out. A tool header.
 *
 * A small store is read whole. Of a larger one a fixed number of places are read, so the time does
 * not grow with the store, and the results are estimates. */
#ifndef RELIVE_JOURNAL_SURVEY_H
#define RELIVE_JOURNAL_SURVEY_H

#include "base/tool.h"

#include <relive/journal.h>
#include <relive/limits.h>

enum {
    SURVEY_RANKS = 5
};

/* In bytes, as the back end has them. Zero for what it lacks. */
struct space {
    uint64_t log;       /* records as they were committed */
    uint64_t compacted; /* records that were compressed since */
    uint64_t snapshots;
    uint64_t index;
    uint64_t agenda;
    uint64_t free;         /* within the files, for later writes */
    uint64_t compacted_to; /* a position */
    bool never_compresses; /* so compacting gains only what the deleted records take */
};

/* The numbers are the actor's own, even if it was found by sampling. */
struct ranked_actor {
    char name[RELIVE_MAX_NAME_BYTES + 1];
    uint64_t events; /* retained */
    uint64_t tail;   /* those after its newest snapshot, which a recovery replays */
};

struct ranking {
    struct ranked_actor actors[SURVEY_RANKS];
    size_t count;
};

struct survey {
    bool is_sampled;
    struct space space;
    struct ranking largest;
    struct ranking slowest;
    uint64_t trimmable; /* events that their actors' oldest snapshots cover */
    /* Bytes, and estimates even if all was read. The second is what a trim adds to the first. */
    uint64_t compact_gain;
    uint64_t trim_gain;
};

/* With RELIVE_DAMAGED, the survey is that of what could be read. */
RELIVE_TOOL relive_status rl_survey(relive_journal *journal, bool read_all, struct survey *survey,
                                    relive_error *error);

typedef void survey_name_fn(void *context, const char *actor);

/* Lends the names that a survey would meet, some of them many times. */
RELIVE_TOOL relive_status rl_survey_names(relive_journal *journal, survey_name_fn *each,
                                          void *context, relive_error *error);

#endif
