/* Listing the unfinished effects of a journal. */
#include "base/error.h"
#include "journal/journal.h"
#include "runtime/effects/stored.h"

struct effect_walk {
    relive_effect_fn *each;
    void *context;
    struct arena arena;
    int64_t skew;
    /* By key, an effect's progress comes right before its request. */
    struct agenda_key awaited;
    struct progress progress;
    relive_error damage;
};

static relive_status visit(void *context, const struct agenda_entry *entry, relive_error *error)
{
    struct effect_walk *walk = context;
    if (entry->key.major == PART_PROGRESS) {
        struct progress progress;
        if (rl_effect_read_progress(&progress, entry, &walk->damage) != RELIVE_OK)
            return RELIVE_OK;
        rl_arena_reset(&walk->arena);
        progress.cause = rl_arena_copy_text(&walk->arena, progress.cause, strlen(progress.cause));
        walk->progress = progress;
        walk->awaited = rl_effect_entry(entry->key.owner, PART_REQUEST);
        return progress.cause ? RELIVE_OK : rl_no_memory(error);
    }
    struct shown_effect shown;
    if (rl_agenda_key_compare(&entry->key, &walk->awaited) != 0 ||
        rl_effect_show(&shown, entry, &walk->progress, &walk->arena, &walk->damage) != RELIVE_OK)
        return RELIVE_OK;
    int64_t *retry_at = &shown.effect.retry_at;
    if (*retry_at && __builtin_add_overflow(*retry_at, walk->skew, retry_at))
        *retry_at = INT64_MAX;
    relive_status status = walk->each(walk->context, &shown.effect);
    return status == RELIVE_OK ? RELIVE_OK
                               : rl_fail(error, status, "the callback ended the listing");
}

relive_status relive_list_effects(relive_journal *journal, relive_effect_fn *each, void *context,
                                  relive_error *error)
{
    if (!journal || !each)
        return rl_fail(error, RELIVE_MISUSE, "the journal or the callback is NULL");
    struct effect_walk walk = {
        .each = each, .context = context, .arena = rl_arena(rl_journal_host(journal)->allocator)};
    const struct agenda_scan scan = {.order = AGENDA_BY_KEY, .key.list = LIST_EFFECTS};
    relive_status status = rl_effect_read_skew(journal, &walk.skew, error);
    if (status == RELIVE_OK)
        status = rl_agenda_walk(journal, scan, visit, &walk, error);
    rl_arena_free(&walk.arena);
    if (status != RELIVE_OK || walk.damage.status == RELIVE_OK)
        return status;
    return rl_fail(error, RELIVE_DAMAGED, "%s", walk.damage.message);
}
