/* Listing pending and parked letters, from a journal alone. */
#include "base/error.h"
#include "journal/journal.h"
#include "runtime/mail/news.h"

struct listing {
    relive_letter_fn *each;
    void *context;
    struct arena decoded;
    bool met_damage;
    relive_error damage;
};

static relive_status show(struct listing *listing, const struct letter *letter,
                          const struct parked *parked, relive_error *error)
{
    relive_message message;
    struct place_text id = rl_place_text(parked->place);
    const relive_letter shown = {.id = id.text,
                                 .to = letter->to,
                                 .from = letter->from,
                                 .timer = letter->sort == LETTER_TIMER ? letter->label : NULL,
                                 .correlation = letter->correlation,
                                 .message = rl_letter_lend(letter, &message, &listing->decoded),
                                 .position = parked->place.position,
                                 .parked_at = parked->time,
                                 .attempts = parked->attempts,
                                 .last_error = parked->cause};
    relive_status status = listing->each(listing->context, &shown);
    rl_arena_reset(&listing->decoded);
    return status == RELIVE_OK ? RELIVE_OK : rl_fail(error, status, "the listing was ended");
}

static relive_status show_entry(void *context, const struct agenda_entry *entry,
                                relive_error *error)
{
    struct listing *listing = context;
    struct letter letter;
    struct parked parked = {.place = {entry->key.major, (uint32_t)entry->key.minor}};
    relive_status status = RELIVE_OK;
    if (entry->key.list == LIST_PARKED)
        status = rl_parked_parse(entry, &parked, &letter, &listing->damage);
    else if (!rl_letter_parse(&letter, entry->value))
        status = rl_fail(&listing->damage, RELIVE_DAMAGED, "the pending message %s is malformed",
                         rl_place_text(parked.place).text);
    listing->met_damage |= status != RELIVE_OK;
    return status == RELIVE_OK ? show(listing, &letter, &parked, error) : RELIVE_OK;
}

static relive_status list(relive_journal *journal, uint8_t which, relive_letter_fn *each,
                          void *context, relive_error *error)
{
    if (!journal || !each)
        return rl_fail(error, RELIVE_MISUSE, "a listing needs a journal and a function");
    struct listing listing = {
        .each = each, .context = context, .decoded = rl_arena(rl_journal_host(journal)->allocator)};
    const struct agenda_scan scan = {.order = AGENDA_BY_KEY, .key.list = which};
    relive_status status = rl_agenda_walk(journal, scan, show_entry, &listing, error);
    rl_arena_free(&listing.decoded);
    if (status != RELIVE_OK || !listing.met_damage)
        return status;
    rl_error_copy(error, &listing.damage);
    return RELIVE_DAMAGED;
}

relive_status relive_list_pending(relive_journal *journal, relive_letter_fn *each, void *context,
                                  relive_error *error)
{
    return list(journal, LIST_MESSAGES, each, context, error);
}

relive_status relive_list_parked(relive_journal *journal, relive_letter_fn *each, void *context,
                                 relive_error *error)
{
    return list(journal, LIST_PARKED, each, context, error);
}
