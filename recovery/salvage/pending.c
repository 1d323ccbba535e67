/* Pending work after a loss. A lost remove would have a message delivered twice, and a lost put
 * would drop one. Where the agenda's table is whole it says what the lost records did. */
#include "recovery/salvage/salvage.h"

#include "base/hash.h"
#include "journal/agenda/change.h"
#include "journal/draft.h"

#include <inttypes.h>

/* A key, as the records that are left have it. */
struct work {
    struct agenda_key key;
    struct place place;
    bool is_live;
    bool is_settled; /* by a record that the table had not seen, or by the table */
};

static uint64_t hash_of(const struct agenda_key *key)
{
    const uint64_t numbers[] = {key->list, key->owner.high, key->owner.low, key->major, key->minor};
    return rl_hash(rl_slice(numbers, sizeof numbers), 0);
}

static struct work *find(const struct salvage *salvage, const struct agenda_key *key)
{
    struct table_search search = rl_table_search(&salvage->pending, hash_of(key));
    struct work *work;
    while ((work = rl_table_match(&salvage->pending, &search)))
        if (rl_agenda_key_compare(&work->key, key) == 0)
            break;
    return work;
}

static bool apply(struct salvage *salvage, const struct agenda_change *change, uint64_t position)
{
    const struct agenda_key *key = &change->entry.key;
    bool is_past_table = salvage->facts->agenda_to && position > salvage->facts->agenda_to;
    struct work *work = find(salvage, key);
    if (change->is_remove && !is_past_table) {
        if (work)
            rl_table_remove(&salvage->pending, hash_of(key), work);
        rl_release(salvage->allocator, work);
        return true;
    }
    if (!work) {
        work = rl_allocate(salvage->allocator, sizeof *work);
        if (!work || !rl_table_insert(&salvage->pending, hash_of(key), work)) {
            rl_release(salvage->allocator, work);
            return false;
        }
    }
    *work = (struct work){*key, change->entry.place, !change->is_remove, is_past_table};
    return true;
}

relive_status rl_pending_note(struct salvage *salvage, const struct record *record,
                              uint64_t position, relive_error *error)
{
    struct reader sections = rl_reader(record->sections);
    for (struct agenda_change change;
         (record->flags & RECORD_AGENDA) && rl_change_read(&sections, position, &change);)
        if (!apply(salvage, &change, position))
            return rl_no_memory(error);
    return RELIVE_OK;
}

/* Appends a system turn that puts the entry, or without one removes the key. */
static relive_status correct(struct salvage *salvage, const struct agenda_key *key,
                             const struct agenda_entry *entry, relive_error *error)
{
    struct draft draft = rl_draft(salvage->allocator);
    draft.flags = RECORD_SYSTEM;
    relive_status status;
    if (entry) {
        struct agenda_put put = {*key, false, entry->has_due, entry->due, entry->value.size};
        uint8_t *value;
        status = rl_draft_put(&draft, &put, &value, NULL, error);
        if (status == RELIVE_OK)
            rl_put_slice(value, entry->value);
    } else {
        status = rl_draft_remove(&draft, key, error);
    }
    if (status == RELIVE_OK)
        status = rl_draft_write(&draft, rl_slice_of(""), 0, &salvage->record)
                     ? rl_salvage_append(salvage, error)
                     : rl_no_memory(error);
    rl_draft_free(&draft);
    return status;
}

static relive_status restore_entry(void *context, const struct agenda_entry *entry,
                                   relive_error *error)
{
    struct work *work = find(context, &entry->key);
    bool is_right = work && (work->is_settled || (work->place.position == entry->place.position &&
                                                  work->place.index == entry->place.index));
    if (work)
        work->is_settled = true;
    return is_right ? RELIVE_OK : correct(context, &entry->key, entry, error);
}

relive_status rl_pending_mend(struct salvage *salvage, relive_error *error)
{
    const struct wreck_facts *facts = salvage->facts;
    uint64_t doubt_to = rl_salvage_doubt_to(salvage), doubtful = 0;
    if (facts->has_old_parts && doubt_to < facts->position && !facts->agenda_to)
        doubt_to = facts->position;
    uint64_t position = salvage->position;
    relive_status status = facts->agenda_to
                               ? rl_wreck_agenda(salvage->wreck, restore_entry, salvage, error)
                               : RELIVE_OK;
    bool has_restored = salvage->position > position;
    for (size_t i = 0; status == RELIVE_OK && i < salvage->pending.capacity; i++) {
        const struct work *work = salvage->pending.slots[i].item;
        if (work && facts->agenda_to && !work->is_settled)
            status = correct(salvage, &work->key, NULL, error);
        else if (work && work->is_live)
            doubtful += work->place.position < doubt_to;
    }
    if (doubt_to <= facts->agenda_to)
        return status;
    if (rl_salvage_doubt_to(salvage))
        rl_salvage_tell(salvage, NULL, (struct interval){0},
                        "any message, timer or effect that the lost records asked for");
    /* What the table brought back may have been done in a lost record after it. */
    if (doubtful || has_restored) {
        salvage->store_flags |= LOSS_HOLDS_AGENDA;
        rl_salvage_tell(salvage, NULL, (struct interval){0},
                        "whether pending work was done already; all of it is held");
    }
    return status;
}
