/* Writing changes to the agenda into a draft, and reading them from a record. */
#include "journal/agenda/change.h"

#include "base/error.h"
#include "journal/draft.h"

#include <inttypes.h>

enum {
    FORM_PLACED = 1,
    FORM_DUE = 2,
    OWNED_KEY_BYTES = 1 + 16,
    TIME_BYTES = 8,
};

static size_t key_size(const struct agenda_key *key, bool is_placed)
{
    return OWNED_KEY_BYTES +
           (is_placed ? 0 : rl_varint_size(key->major) + rl_varint_size(key->minor));
}

static uint8_t *put_key(uint8_t *to, const struct agenda_key *key, bool is_placed)
{
    to[0] = key->list;
    rl_put_u64(to + 1, key->owner.high);
    rl_put_u64(to + 9, key->owner.low);
    to += OWNED_KEY_BYTES;
    return is_placed ? to : rl_put_varint(rl_put_varint(to, key->major), key->minor);
}

relive_status rl_draft_put(struct draft *draft, const struct agenda_put *put, uint8_t **value,
                           uint32_t *index, relive_error *error)
{
    size_t head = 1 + rl_varint_size(draft->put_count) + key_size(&put->key, put->is_placed) +
                  (put->has_due ? rl_varint_size(put->due.lane) + TIME_BYTES : 0);
    /* A size that would wrap around is past the limit either way. */
    size_t size = head + (put->size < SIZE_MAX / 2 ? put->size : SIZE_MAX / 2);
    uint8_t *to;
    relive_status status = rl_draft_add_change(draft, SECTION_PUT, size, &to, error);
    if (status != RELIVE_OK)
        return status;
    *to++ = (put->is_placed ? FORM_PLACED : 0) | (put->has_due ? FORM_DUE : 0);
    to = put_key(rl_put_varint(to, draft->put_count), &put->key, put->is_placed);
    if (put->has_due) {
        to = rl_put_varint(to, put->due.lane);
        rl_put_u64(to, (uint64_t)put->due.time);
        to += TIME_BYTES;
    }
    if (value)
        *value = to;
    if (index)
        *index = draft->put_count;
    draft->put_count++;
    return RELIVE_OK;
}

relive_status rl_draft_remove(struct draft *draft, const struct agenda_key *key,
                              relive_error *error)
{
    uint8_t *to;
    relive_status status =
        rl_draft_add_change(draft, SECTION_REMOVE, key_size(key, false), &to, error);
    if (status == RELIVE_OK)
        put_key(to, key, false);
    return status;
}

bool rl_change_parse(const struct section *section, uint64_t position, struct agenda_change *change)
{
    struct reader reader = rl_reader(section->bytes);
    struct agenda_entry *entry = &change->entry;
    change->is_remove = section->tag == SECTION_REMOVE;
    uint8_t form = change->is_remove ? 0 : rl_read_u8(&reader);
    uint64_t index = change->is_remove ? 0 : rl_read_varint(&reader);
    change->is_placed = form & FORM_PLACED;
    entry->place = (struct place){position, (uint32_t)index};
    entry->key.list = rl_read_u8(&reader);
    entry->key.owner.high = rl_read_u64(&reader);
    entry->key.owner.low = rl_read_u64(&reader);
    entry->key.major = change->is_placed ? position : rl_read_varint(&reader);
    entry->key.minor = change->is_placed ? index : rl_read_varint(&reader);
    entry->has_due = form & FORM_DUE;
    uint64_t lane = entry->has_due ? rl_read_varint(&reader) : 0;
    entry->due = (struct due){(uint32_t)lane, entry->has_due ? (int64_t)rl_read_u64(&reader) : 0};
    entry->value = rl_slice(reader.at, reader.left);
    return !reader.failed && (index | lane) <= UINT32_MAX;
}

bool rl_change_read(struct reader *sections, uint64_t position, struct agenda_change *change)
{
    for (struct section section; rl_section_read(sections, &section);) {
        if (!rl_section_is_change(&section))
            continue;
        if (rl_change_parse(&section, position, change))
            return true;
        *sections = (struct reader){.failed = true};
    }
    return false;
}

void rl_explain_change(uint64_t position, relive_error *error)
{
    rl_error_set(error, RELIVE_DAMAGED,
                 "the record at position %" PRIu64
                 " holds a malformed change to the agenda; restore a backup",
                 position);
}
