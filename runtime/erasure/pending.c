/* Going through the agenda for an erasure. */
#include "runtime/erasure/pending.h"

#include "base/error.h"
#include "base/hash.h"
#include "runtime/effects/stored.h"
#include "runtime/mail/news.h"
#include "runtime/projections/provenance.h"

struct erasee *rl_erasee_find(const struct table *erasees, const char *name)
{
    if (!name)
        return NULL;
    struct table_search search = rl_table_search(erasees, rl_hash(rl_slice_of(name), 0));
    struct erasee *erasee;
    while ((erasee = rl_table_match(erasees, &search)) && strcmp(erasee->told.actor, name) != 0)
        continue;
    return erasee;
}

/* The one that the letter is to, or from, or carries an event of; or NULL. */
static relive_status find_party(const struct table *erasees, const struct letter *letter,
                                struct erasee **party, relive_error *error)
{
    *party = rl_erasee_find(erasees, letter->to);
    if (!*party)
        *party = rl_erasee_find(erasees, letter->from);
    if (*party || letter->sort != LETTER_PROJECTED)
        return RELIVE_OK;
    struct arena arena = rl_arena(erasees->allocator);
    relive_event event;
    uint64_t generation;
    relive_status status = rl_provenance_lend(letter->extra, &generation, &event, &arena, error);
    if (status == RELIVE_OK)
        *party = rl_erasee_find(erasees, event.actor);
    rl_arena_free(&arena);
    return status;
}

/* It may be running, and its result may be the only word of money that has moved. */
static relive_status check_effect(void *erasees, const struct agenda_entry *entry,
                                  relive_error *error)
{
    if (entry->key.major != PART_REQUEST)
        return RELIVE_OK;
    struct request request;
    relive_status status = rl_effect_read_request(&request, entry, error);
    if (status != RELIVE_OK || !rl_erasee_find(erasees, request.actor))
        return status;
    return rl_fail(error, RELIVE_CONFLICT,
                   QUOTED " has an unfinished effect (see `relive effects`); let the application "
                          "finish it, and try again",
                   request.actor);
}

static relive_status check_message(void *erasees, const struct agenda_entry *entry,
                                   relive_error *error)
{
    struct letter letter;
    struct erasee *party;
    if (!rl_letter_parse(&letter, entry->value))
        return rl_fail(error, RELIVE_DAMAGED, "the message %s is malformed; run `relive verify`",
                       rl_place_text(entry->place).text);
    relive_status status = find_party(erasees, &letter, &party, error);
    if (status != RELIVE_OK || !party)
        return status;
    return rl_fail(error, RELIVE_CONFLICT,
                   "the message %s, %s " QUOTED ", is undelivered (see `relive dead-letters "
                   "--pending`); let the application deliver it, and try again",
                   rl_place_text(entry->place).text,
                   strcmp(party->told.actor, letter.to) == 0 ? "to" : "from", party->told.actor);
}

static relive_status discard_parked(void *erasees, const struct agenda_entry *entry,
                                    relive_error *error)
{
    struct parked parked;
    struct letter letter;
    struct erasee *party = NULL;
    relive_status status = rl_parked_parse(entry, &parked, &letter, error);
    if (status == RELIVE_OK)
        status = find_party(erasees, &letter, &party, error);
    if (status != RELIVE_OK || !party)
        return status;
    party->told.parked++;
    return rl_draft_remove(&party->notice, &entry->key, error);
}

static relive_status remove_own(void *context, const struct agenda_entry *entry,
                                relive_error *error)
{
    struct erasee *erasee = context;
    erasee->told.timers += entry->key.list == LIST_TIMERS;
    return rl_draft_remove(&erasee->notice, &entry->key, error);
}

static relive_status remove_timers(relive_journal *journal, struct erasee *erasee,
                                   relive_error *error)
{
    struct agenda_scan scan = {.order = AGENDA_OF_OWNER,
                               .key = {.list = LIST_TIMERS, .owner = rl_digest(erasee->name)}};
    relive_status status = rl_agenda_walk(journal, scan, remove_own, erasee, error);
    scan.key.list = LIST_ATTEMPTS; /* they hold the texts of its failures */
    return status == RELIVE_OK ? rl_agenda_walk(journal, scan, remove_own, erasee, error) : status;
}

relive_status rl_erasees_survey(relive_journal *journal, struct table *erasees, relive_error *error)
{
    /* In the order in which work moves, since other actors go on meanwhile. Messages come twice:
     * one may turn into news for its sender, at a key that the first walk has passed. */
    static const struct {
        uint8_t list;
        agenda_entry_fn *each;
    } walks[] = {{LIST_EFFECTS, check_effect},
                 {LIST_MESSAGES, check_message},
                 {LIST_MESSAGES, check_message},
                 {LIST_PARKED, discard_parked}};
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < COUNT_OF(walks); i++) {
        const struct agenda_scan scan = {.order = AGENDA_BY_KEY, .key.list = walks[i].list};
        status = rl_agenda_walk(journal, scan, walks[i].each, erasees, error);
    }
    for (size_t i = 0; status == RELIVE_OK && i < erasees->capacity; i++)
        if (erasees->slots[i].item)
            status = remove_timers(journal, erasees->slots[i].item, error);
    return status;
}
