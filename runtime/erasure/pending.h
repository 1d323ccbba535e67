/* What the agenda holds of the actors that are to be erased: work that forbids it, and entries that
 * go with them. */
#ifndef RELIVE_RUNTIME_ERASURE_PENDING_H
#define RELIVE_RUNTIME_ERASURE_PENDING_H

#include "base/table.h"
#include "journal/writer.h"

#include <relive/erase.h>

struct erasee {
    relive_erased told;
    struct slice name;
    struct stream *stream; /* NULL in a dry run */
    struct draft deletion;
    struct draft notice;
    struct turn_request requests[2];
    struct erasee_submission {
        struct submission submission;
        struct erasing *erasing;
    } submissions[2];
};

/* In a table by the hash of the name. NULL if it is not there, or if the name is NULL. */
struct erasee *rl_erasee_find(const struct table *erasees, const char *name);

/* RELIVE_CONFLICT if one has an undelivered message or an unfinished effect. Else it adds the
 * removal of their other entries to their notices, and counts those. */
relive_status rl_erasees_survey(relive_journal *journal, struct table *erasees,
                                relive_error *error);

#endif
