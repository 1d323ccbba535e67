/* Listing pending timers, with no system. */
#include "base/error.h"
#include "journal/handle.h"
#include "runtime/schedule/entry.h"

#include <relive/limits.h>
#include <relive/schedule.h>

struct listing {
    relive_timer_fn *each;
    void *context;
    struct arena arena;
    relive_error damage;
    struct lane_offsets offsets;
};

static relive_status list_one(void *context, const struct agenda_entry *entry, relive_error *error)
{
    struct listing *listing = context;
    struct letter letter;
    if (rl_timer_parse(entry, &letter, &listing->damage) != RELIVE_OK)
        return RELIVE_OK;
    relive_message message;
    rl_arena_reset(&listing->arena);
    const relive_timer timer = {
        .actor = letter.to,
        .key = letter.label,
        .due = entry->due.time + listing->offsets.of_lane[entry->due.lane],
        .period_ms = rl_timer_period_ms(&letter),
        .relative = rl_timer_is_relative(&letter, entry->due),
        .message = rl_letter_lend(&letter, &message, &listing->arena),
        .position = entry->place.position,
    };
    relive_status status = listing->each(listing->context, &timer);
    return status == RELIVE_OK ? status : rl_fail(error, status, "the listing was ended");
}

relive_status relive_list_timers(relive_journal *journal, const char *actor, relive_timer_fn *each,
                                 void *context, relive_error *error)
{
    if (!journal || !each)
        return rl_fail(error, RELIVE_MISUSE, "the journal or the callback is NULL");
    struct agenda_scan scan = {.order = AGENDA_BY_KEY, .key.list = LIST_TIMERS};
    if (actor) {
        struct slice name;
        relive_status checked = rl_actor_name_check(actor, &name, error);
        if (checked != RELIVE_OK)
            return checked;
        scan.order = AGENDA_OF_OWNER;
        scan.key.owner = rl_digest(name);
    }
    struct listing listing = {
        .each = each, .context = context, .arena = rl_arena(journal->host.allocator)};
    relive_status status = rl_lane_offsets_read(journal, &listing.offsets, &listing.damage);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return rl_fail(error, status, "%s", listing.damage.message);
    status = rl_agenda_walk(journal, scan, list_one, &listing, error);
    rl_arena_free(&listing.arena);
    if (status == RELIVE_OK && listing.damage.status != RELIVE_OK)
        return rl_fail(error, RELIVE_DAMAGED, "%s", listing.damage.message);
    return status;
}
