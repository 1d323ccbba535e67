/* Which events a cursor lends. It keeps a relive_filter of its own, in which all is copied. */
#ifndef RELIVE_JOURNAL_FILTER_H
#define RELIVE_JOURNAL_FILTER_H

#include "journal/record.h"

#include <relive/journal.h>

/* Checks the filter and copies it into the arena. `copy` gets NULL if it lets everything pass. */
relive_status rl_filter_copy(const relive_filter *given, struct arena *arena,
                             const relive_filter **copy, relive_error *error);

/* An event passes if both of these say so. */
bool rl_filter_takes_actor(const relive_filter *filter, struct slice name);
bool rl_filter_takes_event(const relive_filter *filter, const struct stored_event *event);

#endif
