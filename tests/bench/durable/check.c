/* Checks a store against the work. */
#include "check.h"

#include <inttypes.h>
#include <string.h>

void require_equal(const char *what, struct digest found, struct digest expected)
{
    if (found.events != expected.events)
        die("%s has %" PRIu64 " events, not %" PRIu64, what, found.events, expected.events);
    if (found.sum != expected.sum)
        die("%s has other events than those that were sent", what);
}

void check(struct candidate *candidate, uint64_t actors, uint64_t events)
{
    char actor[ACTOR_NAME_BYTES];
    actor_name(actors / 2, actor);
    struct digest all = {0}, history = {0};
    if (!candidate_read_back(candidate, actor, &all, &history))
        return;

    struct digest expected_all = {0}, expected_history = {0};
    struct work work;
    work_open(&work, actors);
    while (work.made < events) {
        struct item item;
        uint8_t data[PACKED_EVENT_BYTES];
        work_next(&work, &item);
        size_t size = ledger__posted__pack(&item.event, data);
        digest_add(&expected_all, item.actor, item.actor_size, item.seq, data, size);
        if (strcmp(item.actor, actor) == 0)
            digest_add(&expected_history, item.actor, item.actor_size, item.seq, data, size);
    }
    work_close(&work);
    require_equal("the store", all, expected_all);
    require_equal(actor, history, expected_history);
}
