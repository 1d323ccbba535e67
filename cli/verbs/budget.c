/* relive budget: shows, sets or lifts the bound on a store's size. */
#include "base/error.h"
#include "cli/listing.h"
#include "cli/report.h"
#include "cli/store.h"

#include <strings.h>

static const struct column columns[] = {
    {.key = "max_bytes", .title = "Budget"},
    {.key = "used_bytes", .title = "Bytes in use"},
    {.key = "health", .title = "Health"},
    {0},
};

static const struct unit {
    const char *name;
    uint64_t bytes;
} units[] = {
    {"", 1},
    {"KB", 1000},
    {"MB", 1000000},
    {"GB", 1000000000},
    {"TB", 1000000000000},
    {"KiB", UINT64_C(1) << 10},
    {"MiB", UINT64_C(1) << 20},
    {"GiB", UINT64_C(1) << 30},
    {"TiB", UINT64_C(1) << 40},
};

/* 0 if the text is no size. */
static uint64_t parse_size(const char *text)
{
    if (strcmp(text, "none") == 0)
        return RELIVE_NO_BUDGET;
    int64_t size = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        if (__builtin_mul_overflow(size, 10, &size) ||
            __builtin_add_overflow(size, *text - '0', &size))
            return 0;
    text += *text == ' ';
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strcasecmp(text, units[i].name) == 0)
            return __builtin_mul_overflow(size, units[i].bytes, &size) ? 0 : (uint64_t)size;
    return 0;
}

static bool set_budget(const struct invocation *call, const char *size)
{
    relive_journal_options options = {RELIVE_JOURNAL_OPTIONS_INIT, .log = report_log,
                                      .max_bytes = parse_size(size)};
    if (!options.max_bytes) {
        report_usage(QUOTED " is no size; give a whole number such as 500MB or 2GiB, or 'none'",
                     size);
        return false;
    }
    relive_journal *journal = NULL;
    relive_error error;
    relive_status status =
        relive_journal_open(call->store, RELIVE_WRITE, &options, &journal, &error);
    if (report_check(status, &error))
        return store_close(journal);
    if (status == RELIVE_OWNED)
        report_note("a budget changes only as a store opens: stop that process first");
    return false;
}

static void run(const struct invocation *call)
{
    if (!store_check_folder(call, "a budget",
                            "the disk is the server's; `relive status` has the size"))
        return;
    if (call->operands[0] && !set_budget(call, call->operands[0]))
        return;
    relive_journal *journal = store_open(call, RELIVE_READ);
    if (!journal)
        return;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_error error;
    if (report_check(relive_journal_describe(journal, &info, &error), &error)) {
        struct listing listing;
        listing_open(&listing, call, LAYOUT_FACTS, columns);
        if (info.max_bytes)
            listing_bytes(&listing, info.max_bytes);
        else
            listing_null(&listing);
        listing_bytes(&listing, info.used_bytes);
        listing_text(&listing, relive_health_name(info.health));
        listing_end_row(&listing);
        listing_close(&listing);
        if (info.health == RELIVE_HEALTH_FULL)
            report_note("the store is full, and refuses new events; trim it, or give it more");
    }
    store_close(journal);
}

const struct verb budget_verb = {
    .name = "budget",
    .operands = "[SIZE]",
    .max_operands = 1,
    .summary = "Show, set or lift the bound on the store's size",
    .details = "SIZE is in bytes, or in KB, MB, GB, TB, KiB, MiB, GiB or TiB; 'none' lifts the\n"
               "bound. Setting it needs the store to itself. The store remembers it, until a\n"
               "program opens it with a max_bytes of its own. A store on PostgreSQL has none.",
    .example = "relive budget bank.db 2GB",
    .flags = (const struct verb_flag[]){{0}},
    .run = run,
};
