/* Writing and reading offsets, and finding the one that is furthest behind. */
#include "recovery/offsets.h"

#include "base/error.h"
#include "journal/draft.h"
#include "journal/handle.h"
#include "journal/lookup.h"
#include "journal/walk.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    FIXED_BYTES = 1 + 1 + 16 + 8 + 8 + 4 + 8 + 8
};

struct agenda_key rl_offset_key(const char *name)
{
    return (struct agenda_key){.list = LIST_OFFSETS, .owner = rl_digest(rl_slice_of(name))};
}

relive_status rl_offset_put(struct draft *draft, const struct offset *offset, relive_error *error)
{
    const struct slice parts[] = {rl_slice_with_nul(offset->name), rl_slice_with_nul(offset->error),
                                  offset->kinds};
    struct agenda_put put = {
        .key = rl_offset_key(offset->name), .is_placed = offset->is_claim, .size = FIXED_BYTES};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        put.size += rl_varint_size(parts[i].size) + parts[i].size;
    uint8_t *to;
    relive_status status = rl_draft_put(draft, &put, &to, NULL, error);
    if (status != RELIVE_OK)
        return status;
    *to++ = offset->state;
    *to++ = offset->must_clear;
    to = rl_put_slice(to, rl_slice(offset->bookmark.store_id, sizeof offset->bookmark.store_id));
    rl_put_u64(to, offset->bookmark.position);
    rl_put_u64(to + 8, offset->generation);
    rl_put_u32(to + 16, offset->version);
    rl_put_u64(to + 20, offset->fingerprint);
    rl_put_u64(to + 28, (uint64_t)offset->error_at);
    to += 36;
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        to = rl_put_slice(rl_put_varint(to, parts[i].size), parts[i]);
    return RELIVE_OK;
}

static bool ends_in_nul(struct slice bytes)
{
    return bytes.size && bytes.data[bytes.size - 1] == 0;
}

relive_status rl_offset_parse(struct offset *offset, const struct agenda_entry *entry,
                              relive_error *error)
{
    struct reader reader = rl_reader(entry->value);
    offset->is_claim = entry->key.major != 0;
    offset->state = rl_read_u8(&reader);
    offset->must_clear = rl_read_u8(&reader);
    rl_put_slice(offset->bookmark.store_id,
                 rl_read_bytes(&reader, sizeof offset->bookmark.store_id));
    offset->bookmark.position = rl_read_u64(&reader);
    offset->generation = rl_read_u64(&reader);
    if (!offset->generation)
        offset->generation = entry->place.position;
    offset->version = rl_read_u32(&reader);
    offset->fingerprint = rl_read_u64(&reader);
    offset->error_at = (int64_t)rl_read_u64(&reader);
    struct slice name = rl_read_sized(&reader);
    struct slice text = rl_read_sized(&reader);
    offset->kinds = rl_read_sized(&reader);
    offset->name = (const char *)name.data;
    offset->error = (const char *)text.data;
    if (reader.failed || !ends_in_nul(name) || !ends_in_nul(text) ||
        (offset->kinds.size && !ends_in_nul(offset->kinds)) ||
        offset->bookmark.position >= entry->place.position)
        return rl_fail(error, RELIVE_DAMAGED,
                       "the projection's offset at position %" PRIu64 " is malformed",
                       entry->place.position);
    return RELIVE_OK;
}

relive_status rl_offset_get(relive_journal *journal, const char *name, struct agenda_page *page,
                            struct offset *offset, relive_error *error)
{
    struct agenda_key key = rl_offset_key(name);
    relive_status status = rl_agenda_get(journal, &key, page, error);
    if (status != RELIVE_OK)
        return status;
    if (!page->count)
        return rl_fail(error, RELIVE_NOT_FOUND, "the store has no projection " QUOTED, name);
    return rl_offset_parse(offset, &page->entries[0], error);
}

static const struct agenda_key rewind_key = {.list = LIST_REWINDS};

relive_status rl_offsets_note_rewind(struct draft *draft, relive_error *error)
{
    uint8_t *value;
    return rl_draft_put(draft, &(struct agenda_put){.key = rewind_key}, &value, NULL, error);
}

relive_status rl_offsets_guard(relive_journal *journal, struct draft *draft, relive_error *error)
{
    struct agenda_page page = rl_agenda_page(rl_journal_host(journal)->allocator);
    relive_status status = rl_agenda_get(journal, &rewind_key, &page, error);
    const struct agenda_key guard = {
        .list = LIST_REWINDS, .major = page.count ? page.entries[0].place.position : 0, .minor = 1};
    rl_agenda_page_free(&page);
    draft->flags = RECORD_SYSTEM;
    return status == RELIVE_OK ? rl_draft_remove(draft, &guard, error) : status;
}

struct loading {
    struct offsets *offsets;
    relive_error damage;
};

static relive_status add_entry(void *context, const struct agenda_entry *entry, relive_error *error)
{
    struct loading *loading = context;
    struct offsets *offsets = loading->offsets;
    struct offset *all = rl_grow_array(offsets->arena.allocator, offsets->all, &offsets->capacity,
                                       offsets->count + 1, sizeof *all);
    if (!all)
        return rl_no_memory(error);
    offsets->all = all;
    struct agenda_entry copy = *entry;
    copy.value.data =
        (const uint8_t *)rl_arena_copy_text(&offsets->arena, entry->value.data, entry->value.size);
    if (!copy.value.data)
        return rl_no_memory(error);
    if (rl_offset_parse(&all[offsets->count], &copy, &loading->damage) == RELIVE_OK)
        offsets->count++;
    return RELIVE_OK;
}

static int by_name(const void *left, const void *right)
{
    const struct offset *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : a->is_claim - b->is_claim;
}

/* A claim can land just after the offset that answers it. */
static void drop_answered_claims(struct offsets *offsets)
{
    size_t kept = 0;
    const struct offset *stored = NULL;
    for (size_t i = 0; i < offsets->count; i++) {
        const struct offset each = offsets->all[i];
        if (each.is_claim && stored && stored->version == each.version &&
            strcmp(stored->name, each.name) == 0)
            continue;
        if (!each.is_claim)
            stored = &offsets->all[kept];
        offsets->all[kept++] = each;
    }
    offsets->count = kept;
}

relive_status rl_offsets_load(relive_journal *journal, struct offsets *offsets, relive_error *error)
{
    *offsets = (struct offsets){.arena = rl_arena(rl_journal_host(journal)->allocator)};
    struct loading loading = {.offsets = offsets};
    struct agenda_scan scan = {.order = AGENDA_BY_KEY, .key.list = LIST_OFFSETS};
    relive_status status = rl_agenda_walk(journal, scan, add_entry, &loading, error);
    if (offsets->count)
        qsort(offsets->all, offsets->count, sizeof *offsets->all, by_name);
    drop_answered_claims(offsets);
    if (status == RELIVE_OK && loading.damage.status != RELIVE_OK)
        return rl_fail(error, RELIVE_DAMAGED, "%s", loading.damage.message);
    return status;
}

void rl_offsets_free(struct offsets *offsets)
{
    rl_arena_free(&offsets->arena);
    rl_release(offsets->arena.allocator, offsets->all);
    *offsets = (struct offsets){.arena = offsets->arena};
}

static bool follows(const struct offset *offset, struct slice actor)
{
    const uint8_t *slash = actor.size ? memchr(actor.data, '/', actor.size) : NULL;
    struct slice kind = slash ? rl_slice(actor.data, (size_t)(slash - actor.data)) : actor;
    for (size_t at = 0; at < offset->kinds.size;) {
        struct slice each = rl_slice_of((const char *)offset->kinds.data + at);
        if (rl_slice_equal(each, kind))
            return true;
        at += each.size + 1;
    }
    return !offset->kinds.size;
}

struct need rl_offsets_needed(const struct offsets *offsets, struct slice actor)
{
    struct need need = {UINT64_MAX, NULL};
    for (size_t i = 0; i < offsets->count; i++) {
        const struct offset *offset = &offsets->all[i];
        if (offset->bookmark.position + 1 < need.position && follows(offset, actor))
            need = (struct need){offset->bookmark.position + 1, offset->name};
    }
    return need;
}

static relive_status stop_at_deletion(void *offset, const struct record *record, uint64_t position,
                                      relive_error *error)
{
    (void)position;
    if (!(record->flags & RECORD_DELETION) || !record->seq_before || !follows(offset, record->name))
        return RELIVE_OK;
    return rl_fail(error, RELIVE_HISTORY_GONE,
                   "it gets only the events that are retained: some were deleted before it was "
                   "started or reset, such as those of " QUOTED,
                   (const char *)record->name.data);
}

relive_status rl_offset_check_history(relive_journal *journal, struct offset offset,
                                      relive_error *error)
{
    struct totals totals = {0};
    bool whole;
    relive_status status = rl_lookup_totals(journal->backend, &totals, &whole, error);
    if (status != RELIVE_OK || !totals.deletions)
        return status;
    const struct walk walk = {
        .after = offset.bookmark.position, .record = stop_at_deletion, .context = &offset};
    status = rl_walk(journal->backend, journal->host.allocator, &walk, error);
    return status == RELIVE_DAMAGED ? RELIVE_OK : status; /* the projection will stall there */
}
