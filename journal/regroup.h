/* When the writer holds a batch back for a moment, on a slow disk.
 *
 * Callers that were just answered send again, but too late for a commit that starts at once, so
 * each command would sit out two syncs. Right after a slow commit the writer therefore waits for as
 * many turns as were in flight, for a quarter of that commit's time at most. If they do not come,
 * it stops trying for a while. A turn that comes after that time never waits. */
#ifndef RELIVE_JOURNAL_REGROUP_H
#define RELIVE_JOURNAL_REGROUP_H

#include "base/host.h"

struct regroup {
    size_t expected_turns; /* 0 unless it is waiting for them */
    int64_t until;
    int64_t poll_ns;
    unsigned skipped_commits; /* still to go by without a wait */
    bool has_waited;
};

/* After a commit that took `took_ns`, and ended with this many turns in it or behind it. */
void rl_regroup_begin(struct regroup *regroup, int64_t now, int64_t took_ns, size_t turns);
/* For a batch of this many turns: DEADLINE_NOW to commit it, or when to ask again. */
int64_t rl_regroup_deadline(struct regroup *regroup, int64_t now, size_t turns);

#endif
