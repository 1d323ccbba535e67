/* Folding a copy's agenda by keys alone, and removing what the source has finished. */
#include "recovery/copy/pending.h"

#include "base/error.h"
#include "base/hash.h"
#include "journal/agenda/change.h"

struct live {
    struct agenda_key key;
    struct place place;
    bool is_marked;
};

static uint64_t hash_of(const struct agenda_key *key)
{
    const uint64_t numbers[] = {key->owner.high, key->owner.low, key->major, key->minor};
    return rl_hash(rl_slice(numbers, sizeof numbers), key->list);
}

static bool fold(struct table *pending, const struct agenda_change *change)
{
    struct table_search search = rl_table_search(pending, hash_of(&change->entry.key));
    struct live *live;
    do
        live = rl_table_match(pending, &search);
    while (live && rl_agenda_key_compare(&live->key, &change->entry.key) != 0);
    if (change->is_remove) {
        if (live)
            rl_table_remove(pending, search.hash, live);
        rl_release(pending->allocator, live);
        return true;
    }
    if (!live) {
        live = rl_allocate(pending->allocator, sizeof *live);
        if (!live || !rl_table_insert(pending, search.hash, live)) {
            rl_release(pending->allocator, live);
            return false;
        }
    }
    *live = (struct live){.key = change->entry.key, .place = change->entry.place};
    return true;
}

relive_status rl_pending_fold(struct table *pending, const struct record *record, uint64_t position,
                              relive_error *error)
{
    if (!(record->flags & RECORD_AGENDA))
        return RELIVE_OK;
    struct reader sections = rl_reader(record->sections);
    for (struct agenda_change change; rl_change_read(&sections, position, &change);)
        if (!fold(pending, &change))
            return rl_no_memory(error);
    return sections.failed ? rl_fail_change(position, error) : RELIVE_OK;
}

relive_status rl_pending_compare(struct table *pending, relive_journal *source, relive_error *error)
{
    struct agenda_page page = rl_agenda_page(pending->allocator);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < pending->capacity && status == RELIVE_OK; i++) {
        struct live *live = pending->slots[i].item;
        if (!live || live->is_marked)
            continue;
        status = rl_agenda_get(source, &live->key, &page, error);
        live->is_marked = !page.count || page.entries[0].place.position != live->place.position;
    }
    rl_agenda_page_free(&page);
    return status;
}

static void append_remove(struct buffer *sections, const struct agenda_key *key)
{
    uint8_t bytes[1 + sizeof key->owner + 2 * (size_t)VARINT_MAX_BYTES] = {key->list};
    rl_put_u64(bytes + 1, key->owner.high);
    rl_put_u64(bytes + 1 + sizeof key->owner.high, key->owner.low);
    uint8_t *end =
        rl_put_varint(rl_put_varint(bytes + 1 + sizeof key->owner, key->major), key->minor);
    rl_buffer_append_u8(sections, SECTION_REMOVE);
    rl_buffer_append_sized(sections, rl_slice(bytes, (size_t)(end - bytes)));
}

relive_status rl_pending_remove_marked(const struct table *pending, struct copy *copy,
                                       struct record_place *last, relive_error *error)
{
    struct buffer sections = rl_buffer(pending->allocator);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < pending->capacity && status == RELIVE_OK; i++) {
        const struct live *live = pending->slots[i].item;
        if (live && live->is_marked)
            append_remove(&sections, &live->key);
        if (sections.failed) {
            status = rl_no_memory(error);
        } else if (sections.size >= (i + 1 < pending->capacity ? RECORD_TARGET_BYTES : 1)) {
            struct record record = {.flags = RECORD_SYSTEM | RECORD_END | RECORD_AGENDA,
                                    .sections = rl_buffer_slice(&sections)};
            status = rl_copy_add(copy, &record, ++last->position, last->recorded, error);
            rl_buffer_clear(&sections);
        }
    }
    rl_buffer_free(&sections);
    return status;
}
