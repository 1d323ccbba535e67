/* Finds the actor that a mistyped name most likely meant.
 *
 * A survey's names are all of a small store, but few of a large one. So the likely slips are also
 * undone one by one, and looked up: another kind, a letter too many, two swapped, a wrong case. */
#include "cli/near_actor.h"

#include "base/error.h"
#include "base/suggest.h"
#include "cli/report.h"
#include "journal/survey.h"

#include <ctype.h>
#include <stdio.h>

enum {
    NAME_BYTES = 128, /* longer names are pasted, not typed */
    MOST_KINDS = 16,
    MOST_OPERANDS = 16,
};

struct search {
    relive_journal *journal;
    const char *typed;
    struct suggestion suggestion;
    char best[NAME_BYTES];
    char kinds[MOST_KINDS][NAME_BYTES]; /* each with its slash */
    size_t kind_count;
};

static bool exists(relive_journal *journal, const char *actor)
{
    relive_head head;
    return relive_journal_head(journal, actor, &head, NULL) == RELIVE_OK && head.seq;
}

static void offer(struct search *search, const char *actor)
{
    rl_suggest_offer(&search->suggestion, actor);
    /* Only the id counts as length: a long kind does not make any two short ids alike. */
    const char *slash = strchr(actor, '/');
    if (search->suggestion.distance > 1 + strlen(slash ? slash + 1 : actor) / 4) {
        search->suggestion.best = NULL;
        search->suggestion.distance = 0;
    } else if (search->suggestion.best == actor) {
        snprintf(search->best, sizeof search->best, "%s", actor);
        search->suggestion.best = search->best;
    }
}

static void on_name(void *context, const char *actor)
{
    struct search *search = context;
    if (strlen(actor) >= NAME_BYTES)
        return;
    offer(search, actor);
    size_t size = strcspn(actor, "/") + 1;
    for (size_t i = 0; i < search->kind_count; i++)
        if (strncmp(search->kinds[i], actor, size) == 0)
            return;
    if (search->kind_count < MOST_KINDS)
        memcpy(search->kinds[search->kind_count++], actor, size);
}

static void try_name(struct search *search, const char *actor)
{
    if (exists(search->journal, actor))
        offer(search, actor);
}

static void try_slips(struct search *search)
{
    const char *typed = search->typed;
    size_t size = strlen(typed);
    char name[NAME_BYTES];
    for (size_t at = 0; at < size; at++) {
        memcpy(name, typed, size + 1);
        memmove(name + at, name + at + 1, size - at);
        try_name(search, name);

        memcpy(name, typed, size + 1);
        name[at] = typed[at + 1];
        name[at + 1] = typed[at];
        if (at + 1 < size)
            try_name(search, name);
    }
    for (int upper = 0; upper < 2; upper++) {
        memcpy(name, typed, size + 1);
        for (size_t at = upper ? strcspn(typed, "/") : 0; at < size; at++)
            name[at] = (char)(upper ? toupper((uint8_t)name[at]) : tolower((uint8_t)name[at]));
        try_name(search, name);
    }
}

static void try_kinds(struct search *search)
{
    const char *slash = strchr(search->typed, '/');
    for (size_t i = 0; i < search->kind_count; i++) {
        char name[2 * NAME_BYTES];
        snprintf(name, sizeof name, "%.127s%.127s", search->kinds[i],
                 slash ? slash + 1 : search->typed);
        if (strlen(name) >= NAME_BYTES || !exists(search->journal, name))
            continue;
        offer(search, name);
        /* The very id under another kind is worth naming, however unlike the kinds are. */
        if (!search->best[0] || !slash)
            memcpy(search->best, name, strlen(name) + 1);
    }
}

void near_actor_suggest(relive_journal *journal, const char *typed)
{
    relive_head head;
    if (!typed || strlen(typed) >= NAME_BYTES ||
        relive_journal_head(journal, typed, &head, NULL) != RELIVE_OK || head.seq)
        return;
    struct search search = {journal, typed, .suggestion = {.typed = rl_slice_of(typed)}};
    try_slips(&search);
    /* Whatever keeps it from reading on, the names that it has met still serve. */
    (void)rl_survey_names(journal, on_name, &search, NULL);
    try_kinds(&search);
    if (search.best[0] && strcmp(search.best, typed) != 0)
        report_note(QUOTED " has no events; did you mean " QUOTED "?", typed, search.best);
}

void near_actor_suggest_for(const struct invocation *call)
{
    relive_journal *journal = NULL;
    if (!call->operands[0] ||
        relive_journal_open(call->store, RELIVE_READ, NULL, &journal, NULL) != RELIVE_OK)
        return;
    for (size_t i = 0; i < MOST_OPERANDS && call->operands[i]; i++)
        near_actor_suggest(journal, call->operands[i]);
    (void)relive_journal_close(journal, NULL);
}
