/* What a wreck's index and agenda can still testify about parts of the log that are lost. */
#include "journal/lmdb/agenda.h"
#include "journal/lmdb/wreck/inside.h"

/* ---- The index ---- */

/* A stale manifest is still true of the positions that it reaches, and pages of runs never change.
 */
void rl_wreck_consider_manifest(struct wreck *wreck, const struct item *item)
{
    struct buffer runs = rl_buffer(wreck->allocator);
    struct coverage covered;
    if (rl_manifest_parse_alone(item, &covered, &runs) && !covered.hole.last &&
        (covered.position > wreck->facts.index_to ||
         (covered.position == wreck->facts.index_to && runs.size < wreck->runs.size))) {
        wreck->facts.index_to = covered.position;
        wreck->facts.index_actors = covered.totals.actors;
        wreck->runs.size = 0;
        rl_buffer_append(&wreck->runs, runs.data, runs.size);
    }
    wreck->runs.failed |= runs.failed;
    rl_buffer_free(&runs);
}

static bool run_clears(const struct wreck *wreck, const struct run_shape *run, struct entry target)
{
    struct run_key key;
    size_t index = rl_wreck_seek(wreck, rl_run_page_key(&key, run->id, &target));
    struct entry next;
    return index < LENGTH(struct item, &wreck->items) &&
           rl_run_page_find(run, &ITEMS(struct item, &wreck->items)[index], target, &next) &&
           (!next.position || next.key != target.key);
}

bool rl_wreck_index_clears(const struct wreck *wreck, struct slice name, uint64_t after)
{
    if (!wreck->has_state)
        return false;
    uint64_t key = rl_subject_hash(&(struct subject){.kind = SUBJECT_HISTORY, .name = name}) &
                   UINT64_MAX << (64 - wreck->state.hash_bits);
    /* An entry for a block has the block's last position, and what is lost lies in later ones. */
    const struct interval *gap = rl_intervals_after(rl_buffer_slice(&wreck->facts.gaps), after);
    for (size_t i = 0; gap && i < LENGTH(struct run_shape, &wreck->runs); i++) {
        const struct run_shape *run = &ITEMS(struct run_shape, &wreck->runs)[i];
        uint64_t from = gap->first > run->clipped_to ? gap->first : run->clipped_to + 1;
        if (run->last_position >= from && !run_clears(wreck, run, (struct entry){key, from, 0}))
            return false;
    }
    return true;
}

/* ---- The agenda ---- */

static bool parse_entry(const struct item *item, struct agenda_entry *entry)
{
    struct agenda_item found = {.item = *item};
    if (!item->key.size || item->key.size > KEY_RANK_BYTES)
        return false;
    rl_put_slice(found.rank.bytes, item->key);
    return rl_agenda_parse(&found, entry);
}

bool rl_wreck_agenda_is_sound(const struct wreck *wreck)
{
    const struct item *items = ITEMS(struct item, &wreck->agenda);
    size_t count = LENGTH(struct item, &wreck->agenda);
    struct agenda_head head = {.health = AGENDA_LOST};
    if (count)
        rl_agenda_parse_head(&items[0], count, &head);
    if (head.health != AGENDA_SOUND)
        return false;
    for (size_t i = 1; i < count; i++) {
        struct agenda_entry entry;
        /* An item that is reached twice would stand in for one that is not reached. */
        if (!parse_entry(&items[i], &entry) ||
            (items[i].key.size == items[i - 1].key.size &&
             memcmp(items[i - 1].key.data, items[i].key.data, items[i].key.size) >= 0))
            return false;
    }
    return true;
}

relive_status rl_wreck_agenda(struct wreck *wreck, agenda_entry_fn *each, void *context,
                              relive_error *error)
{
    const struct item *items = ITEMS(struct item, &wreck->agenda);
    relive_status status = RELIVE_OK;
    for (size_t i = 1; status == RELIVE_OK && i < LENGTH(struct item, &wreck->agenda); i++) {
        struct agenda_entry entry;
        if (items[i].key.data[0] == RANK_BY_KEY && parse_entry(&items[i], &entry))
            status = each(context, &entry, error);
    }
    return status;
}
