/* When the writer holds a batch back for a moment, on a slow disk. */
#include "journal/regroup.h"

enum {
    SLOW_COMMIT_NS = 1000000, /* below this, timers are too coarse for a wait to pay */
    LONGEST_WAIT_NS = 5000000,
    POLLS = 4,
    COMMITS_SKIPPED_AFTER_A_MISS = 16,
};

void rl_regroup_begin(struct regroup *regroup, int64_t now, int64_t took_ns, size_t turns)
{
    unsigned skipped = regroup->skipped_commits;
    *regroup = (struct regroup){.skipped_commits = skipped ? skipped - 1 : 0};
    if (skipped || took_ns < SLOW_COMMIT_NS || turns < 2)
        return;
    int64_t wait_ns = took_ns / 4 < LONGEST_WAIT_NS ? took_ns / 4 : LONGEST_WAIT_NS;
    regroup->expected_turns = turns;
    regroup->until = now + wait_ns;
    regroup->poll_ns = wait_ns / POLLS;
}

int64_t rl_regroup_deadline(struct regroup *regroup, int64_t now, size_t turns)
{
    bool is_short = turns < regroup->expected_turns;
    if (is_short && now < regroup->until) {
        regroup->has_waited = true;
        return now + regroup->poll_ns < regroup->until ? now + regroup->poll_ns : regroup->until;
    }
    if (is_short && regroup->has_waited)
        regroup->skipped_commits = COMMITS_SKIPPED_AFTER_A_MISS;
    regroup->expected_turns = 0;
    return DEADLINE_NOW;
}
