/* relive actors: lists the actors, or those that cannot recover. */
#include "cli/known_kinds.h"
#include "cli/listing.h"
#include "cli/report.h"
#include "cli/store.h"
#include "recovery/check.h"

#include <relive/recovery.h>

static const struct column all_columns[] = {
    {"actor", "ACTOR", false}, {"seq", "SEQ", true},    {"events", "EVENTS", true},
    {"finished", NULL, false}, {"damage", NULL, false}, {0},
};

static const struct column refusing_columns[] = {
    {"actor", "ACTOR", false}, {"seq", "SEQ", true},      {"events", "EVENTS", true},
    {"status", NULL, false},   {"cause", "CAUSE", false}, {0},
};

struct roll {
    const struct invocation *call;
    relive_journal *journal;
    struct known_kinds kinds;
    struct listing listing;
};

static bool is_of_kind(const char *actor, const char *kind)
{
    size_t size = strlen(kind);
    return strncmp(actor, kind, size) == 0 && actor[size] == '/';
}

static relive_status try_to_recover(struct roll *roll, const char *actor, relive_error *error)
{
    const relive_kind *kind;
    relive_status status = known_kinds_find(&roll->kinds, actor, &kind, error);
    if (status != RELIVE_OK && status != RELIVE_DAMAGED) /* the actor's own history tells of that */
        return status;
    if (!kind)
        return rl_check_recovery(roll->journal, actor, error);
    relive_replayed *replayed = NULL;
    status = relive_replay(roll->journal, kind, actor, NULL, &replayed, error);
    if (status == RELIVE_OK)
        relive_replayed_free(replayed);
    return status;
}

static void begin_row(struct listing *listing, const relive_actor_info *info)
{
    listing_text(listing, info->actor);
    listing_count(listing, info->head.seq);
    listing_count(listing, info->head.seq - info->head.deleted_to);
}

static relive_status list_if_refusing(struct roll *roll, const relive_actor_info *info)
{
    relive_error error;
    relive_status status = try_to_recover(roll, info->actor, &error);
    if (status == RELIVE_OK)
        return RELIVE_OK;
    if (status == RELIVE_NO_MEMORY || status == RELIVE_IO) {
        /* That says nothing about the actor. */
        report_check(status, &error);
        return RELIVE_OK;
    }
    if (status == RELIVE_DAMAGED)
        report_status(status);
    begin_row(&roll->listing, info);
    listing_text(&roll->listing, relive_status_name(status));
    listing_text(&roll->listing, error.message);
    return listing_end_row(&roll->listing);
}

static relive_status list_actor(void *context, const relive_actor_info *info)
{
    struct roll *roll = context;
    const char *kind = roll->call->flags[FLAG_KIND].text;
    if (kind && !is_of_kind(info->actor, kind))
        return RELIVE_OK;
    if (roll->call->flags[FLAG_REFUSING].given)
        return info->head.gone ? RELIVE_OK : list_if_refusing(roll, info);
    if (info->damage)
        report_failure(RELIVE_DAMAGED, "the numbers of actor '%s' may be too low: %s", info->actor,
                       info->damage);
    begin_row(&roll->listing, info);
    if (info->head.finished)
        listing_bool(&roll->listing, true);
    else
        listing_text(&roll->listing, NULL);
    listing_text(&roll->listing, info->damage);
    return listing_end_row(&roll->listing);
}

static void run(const struct invocation *call)
{
    struct roll roll = {.call = call, .journal = store_open(call, RELIVE_READ)};
    if (!roll.journal)
        return;
    roll.kinds = (struct known_kinds){.call = call, .journal = roll.journal};
    listing_open(&roll.listing, call, LAYOUT_TABLE,
                 call->flags[FLAG_REFUSING].given ? refusing_columns : all_columns);
    relive_error error;
    relive_status status = relive_list_actors(roll.journal, list_actor, &roll, &error);
    listing_close(&roll.listing);
    if (status != RELIVE_END)
        report_check(status, &error);
    known_kinds_free(&roll.kinds);
    store_close(roll.journal);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_KIND, .help = "only actors named K/..."},
    {.flag = FLAG_REFUSING, .help = "only those that cannot recover, with the cause"},
    {.flag = FLAG_PLUGIN,
     .help = "with --refusing, replay each through its own code",
     .needs = FLAG_REFUSING},
    {.flag = FLAG_CSV, .help = "print CSV that is safe in a spreadsheet", .excludes = FLAG_JSON},
    {0},
};

const struct verb actors_verb = {
    .name = "actors",
    .summary = "List the actors, or those that cannot recover",
    .details = "Prints each actor's highest sequence number and how many of its events are\n"
               "retained, sorted by name.",
    .example = "relive actors bank.db --kind account",
    .flags = flags,
    .run = run,
};
