/* relive timers: lists the durable timers that are pending. */
#include "base/arena.h"
#include "base/error.h"
#include "cli/listing.h"
#include "cli/near_actor.h"
#include "cli/payload.h"
#include "cli/report.h"
#include "cli/store.h"

#include <relive/schedule.h>
#include <stdlib.h>

static const struct column columns[] = {
    {"actor", "ACTOR", false},        {"key", "KEY", false},     {"due", "DUE", false},
    {"period_ms", "PERIOD MS", true}, {"relative", NULL, false}, {"position", NULL, true},
    {"type", "TYPE", false},          {"data", "DATA", false},   {0},
};

/* The store keeps timers in no order that people could use, so they are gathered and sorted. */
struct row {
    const char *actor;
    const char *key;
    int64_t due;
    uint64_t period_ms;
    bool is_relative;
    uint64_t position;
    const char *type;
    struct slice data; /* as JSON */
};

struct gathering {
    relive_journal *journal;
    struct arena texts;
    struct buffer json;
    struct row *rows;
    size_t count;
    size_t capacity;
    relive_error undecoded;
};

/* Neighbours mostly share their actor and type. */
static const char *keep(struct gathering *gathering, const char *text, const char *previous)
{
    return strcmp(text, previous) == 0 ? previous
                                       : rl_arena_copy_text(&gathering->texts, text, strlen(text));
}

static void write_data(struct gathering *gathering, const relive_timer *timer)
{
    struct schema_sources sources = {NULL, gathering->journal, timer->position};
    relive_error error;
    rl_buffer_clear(&gathering->json);
    relive_status status = payload_write(&gathering->json, timer->message, sources, &error);
    if (status == RELIVE_OK || payload_failures_are_alike(&error, &gathering->undecoded))
        return;
    report_failure(status, "actor '%s', timer '%s', and any like it, in base64: %s", timer->actor,
                   timer->key, error.message);
    gathering->undecoded = error;
}

static relive_status gather(void *context, const relive_timer *timer)
{
    struct gathering *gathering = context;
    struct row *rows = rl_grow_array(gathering->texts.allocator, gathering->rows,
                                     &gathering->capacity, gathering->count + 1, sizeof *rows);
    if (!rows)
        return RELIVE_NO_MEMORY;
    gathering->rows = rows;
    write_data(gathering, timer);
    const struct buffer *json = &gathering->json;
    if (json->failed)
        return RELIVE_NO_MEMORY;
    const struct row *last = gathering->count ? &rows[gathering->count - 1] : NULL;
    const struct row row = {
        .actor = keep(gathering, timer->actor, last ? last->actor : ""),
        .key = keep(gathering, timer->key, last ? last->key : ""),
        .due = timer->due,
        .period_ms = timer->period_ms,
        .is_relative = timer->relative,
        .position = timer->position,
        .type = keep(gathering, relive_message_type(timer->message), last ? last->type : ""),
        .data = rl_slice(rl_arena_copy_text(&gathering->texts, json->data, json->size), json->size),
    };
    if (!row.actor || !row.key || !row.type || !row.data.data)
        return RELIVE_NO_MEMORY;
    rows[gathering->count++] = row;
    return RELIVE_OK;
}

static int compare(const void *first, const void *second)
{
    const struct row *a = first, *b = second;
    int by_actor = strcmp(a->actor, b->actor);
    if (by_actor)
        return by_actor;
    if (a->due != b->due)
        return a->due < b->due ? -1 : 1;
    return strcmp(a->key, b->key);
}

static relive_status print(struct listing *listing, const struct row *row)
{
    listing_text(listing, row->actor);
    listing_text(listing, row->key);
    listing_time(listing, row->due);
    if (row->period_ms)
        listing_count(listing, row->period_ms);
    else
        listing_null(listing);
    listing_bool(listing, row->is_relative);
    listing_count(listing, row->position);
    listing_text(listing, row->type);
    rl_buffer_append(listing_begin_value(listing), row->data.data, row->data.size);
    listing_end_value(listing);
    return listing_end_row(listing);
}

static void run(const struct invocation *call)
{
    struct gathering gathering = {.journal = store_open(call, RELIVE_READ),
                                  .texts = rl_arena(rl_system_allocator()),
                                  .json = rl_buffer(rl_system_allocator())};
    if (!gathering.journal)
        return;
    near_actor_suggest(gathering.journal, call->operands[0]);
    relive_error error;
    relive_status status =
        relive_list_timers(gathering.journal, call->operands[0], gather, &gathering, &error);
    if (gathering.count)
        qsort(gathering.rows, gathering.count, sizeof *gathering.rows, compare);

    struct listing listing;
    listing_open(&listing, call, LAYOUT_TABLE, columns);
    for (size_t i = 0; i < gathering.count && print(&listing, &gathering.rows[i]) == RELIVE_OK; i++)
        continue;
    listing_close(&listing);
    if (status == RELIVE_NO_MEMORY)
        rl_error_set(&error, status, "out of memory after %zu timers; name an actor",
                     gathering.count);
    report_check(status, &error);

    rl_release(rl_system_allocator(), gathering.rows);
    rl_buffer_free(&gathering.json);
    rl_arena_free(&gathering.texts);
    store_close(gathering.journal);
}

static const struct verb_flag flags[] = {{0}};

const struct verb timers_verb = {
    .name = "timers",
    .operands = "[ACTOR]",
    .max_operands = 1,
    .summary = "List the durable timers that are pending",
    .details = "Prints each timer's key, when it is due and its message, sorted by actor and then\n"
               "by time. A timer that is overdue fires when the store's owner next runs.",
    .example = "relive timers shop.db order/17",
    .flags = flags,
    .run = run,
};
