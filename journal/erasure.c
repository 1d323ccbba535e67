/* Writing an erasure down, and the rewrite that finishes it. */
#include "journal/erasure.h"

#include "base/hash.h"
#include "journal/agenda/change.h"
#include "journal/handle.h"
#include "journal/lookup.h"
#include "journal/retention.h"
#include "journal/writer.h"

struct pending_erasure {
    struct agenda_key key;
    uint64_t position; /* of the notice */
    char name[];
};

relive_status rl_draft_set_notice(struct draft *draft, struct slice name, relive_error *error)
{
    const struct agenda_put put = {.key = {.list = LIST_ERASURES, .owner = rl_digest(name)},
                                   .size = name.size + 1};
    uint8_t *value;
    relive_status status = rl_draft_put(draft, &put, &value, NULL, error);
    if (status != RELIVE_OK)
        return status;
    memcpy(value, name.data, put.size);
    rl_buffer_append_u8(&draft->sections, SECTION_ERASURE);
    rl_buffer_append_varint(&draft->sections, 0);
    return draft->sections.failed ? rl_no_memory(error) : RELIVE_OK;
}

bool rl_erasures_cover(const struct table *erasures, const struct record *record, uint64_t position)
{
    if (!erasures || !erasures->count)
        return false;
    struct table_search search = rl_table_search(erasures, rl_hash(record->name, 0));
    for (const struct pending_erasure *each; (each = rl_table_match(erasures, &search));)
        if (rl_slice_equal(rl_slice_of(each->name), record->name))
            return position < each->position;
    return false;
}

/* Not the hash of the command's payload: a small payload could be guessed from it. */
static bool add_erased_command(const struct record *record, struct buffer *to)
{
    struct subject subject = {.kind = SUBJECT_COMMAND, .name = record->name};
    struct stored_answer answer;
    if (!rl_record_command_id(record, &subject.id) || !rl_record_answer(record, &answer))
        return false;
    uint8_t bytes[ERASED_COMMAND_BYTES];
    rl_put_u64(bytes, rl_subject_hash(&subject));
    rl_hash_wide(subject.id, bytes + sizeof(uint64_t));
    bytes[sizeof bytes - 1] = (uint8_t)answer.status;
    rl_buffer_append_u8(to, SECTION_ERASED_COMMAND);
    rl_buffer_append_sized(to, rl_slice(bytes, sizeof bytes));
    return true;
}

bool rl_record_scrub(struct record *record, struct buffer *scratch)
{
    rl_buffer_clear(scratch);
    if ((record->flags & RECORD_COMMAND) && (record->flags & RECORD_END) &&
        !add_erased_command(record, scratch))
        return false;
    struct reader reader = rl_reader(record->sections);
    for (struct section section; rl_section_read(&reader, &section);) {
        if (section.tag == SECTION_ERASURE || section.tag == SECTION_ERASED_COMMAND ||
            rl_section_is_change(&section)) {
            rl_buffer_append_u8(scratch, section.tag);
            rl_buffer_append_sized(scratch, section.bytes);
        }
    }
    record->flags &= (uint8_t) ~(RECORD_COMMAND | RECORD_FINISHED);
    record->seq_before += record->event_count;
    record->event_count = 0;
    record->sections = rl_buffer_slice(scratch);
    return !reader.failed && !scratch->failed;
}

static relive_status add_pending(void *erasures, const struct agenda_entry *entry,
                                 relive_error *error)
{
    struct table *table = erasures;
    struct pending_erasure *pending =
        rl_allocate_zeroed(table->allocator, 1, sizeof *pending + entry->value.size + 1);
    if (!pending)
        return rl_no_memory(error);
    pending->key = entry->key;
    pending->position = entry->place.position;
    rl_put_slice((uint8_t *)pending->name, entry->value);
    if (rl_table_insert(table, rl_hash(rl_slice_of(pending->name), 0), pending))
        return RELIVE_OK;
    rl_release(table->allocator, pending);
    return rl_no_memory(error);
}

static relive_status load_pending(relive_journal *journal, shard_set shards, struct table *erasures,
                                  relive_error *error)
{
    const struct agenda_scan scan = {
        .order = AGENDA_BY_KEY, .key.list = LIST_ERASURES, .skipped_shards = ~shards};
    return rl_agenda_walk(journal, scan, add_pending, erasures, error);
}

/* Adds the actor's snapshots from before the erasure. */
static relive_status list_erased(relive_journal *journal, const struct pending_erasure *pending,
                                 struct snapshot_list *list, relive_error *error)
{
    struct backend *backend = journal->backend;
    struct slice name = rl_slice_of(pending->name);
    size_t kept = list->count;
    relive_head head;
    relive_status status = rl_lookup_head(backend, journal->host.allocator, name, &head, error);
    if (status == RELIVE_OK)
        status = backend->table->list_snapshots(backend, name, list, error);
    if (status != RELIVE_OK)
        return status;
    for (size_t i = kept; i < list->count; i++)
        if (rl_is_snapshot_obsolete(&head, list->entries[i].seq))
            list->entries[kept++] = list->entries[i];
    list->count = kept;
    return RELIVE_OK;
}

/* With the pins' lock, so that whoever stores a snapshot either has, or will see the erasure. Pins
 * do not count: no trim has anything left to delete under these. */
static relive_status remove_snapshots_locked(relive_journal *journal, const struct table *erasures,
                                             relive_error *error)
{
    struct snapshot_list list = rl_snapshot_list(journal->host.allocator);
    relive_status status = RELIVE_OK;
    for (size_t i = 0; status == RELIVE_OK && i < erasures->capacity; i++)
        if (erasures->slots[i].item)
            status = list_erased(journal, erasures->slots[i].item, &list, error);
    if (status == RELIVE_OK && list.count) {
        struct snapshot_change *changes =
            rl_allocate_zeroed(journal->host.allocator, list.count, sizeof *changes);
        for (size_t i = 0; changes && i < list.count; i++)
            changes[i] = (struct snapshot_change){.remove = true, .entry = list.entries[i]};
        status = changes ? journal->backend->table->change_snapshots(journal->backend, changes,
                                                                     list.count, error)
                         : rl_no_memory(error);
        rl_release(journal->host.allocator, changes);
    }
    rl_snapshot_list_free(&list);
    return status;
}

static relive_status strike_off(relive_journal *journal, const struct table *erasures,
                                uint64_t mark, relive_error *error)
{
    struct draft draft = rl_draft(journal->host.allocator);
    struct turn_request request = {.draft = &draft, .mark = mark};
    draft.flags = RECORD_SYSTEM;
    relive_status status = rl_writer_check_ready(journal->writer, &request.failures, error);
    for (size_t i = 0; status == RELIVE_OK && i < erasures->capacity; i++) {
        const struct pending_erasure *pending = erasures->slots[i].item;
        if (!pending)
            continue;
        request.shards |= rl_shard_bit(rl_shard_of_owner(pending->key.owner));
        status = rl_draft_remove(&draft, &pending->key, error);
    }
    if (status == RELIVE_OK)
        status = rl_writer_commit(journal->writer, &request, error);
    rl_draft_free(&draft);
    return status;
}

static relive_status carry_out(relive_journal *journal, const struct table *erasures, uint64_t mark,
                               relive_error *error)
{
    pthread_mutex_lock(&journal->pins.lock);
    relive_status status = remove_snapshots_locked(journal, erasures, error);
    pthread_mutex_unlock(&journal->pins.lock);
    /* The budget was the concern of whoever asked for the erasure. */
    if (status == RELIVE_OK)
        status = rl_journal_check_may_rewrite(journal, true, error);
    if (status == RELIVE_OK)
        status = rl_journal_rewrite(journal, 0, erasures, error);
    return status == RELIVE_OK ? strike_off(journal, erasures, mark, error) : status;
}

relive_status rl_erasures_finish_in(relive_journal *journal, const struct tenure *tenure,
                                    relive_error *error)
{
    struct table erasures = rl_table(journal->host.allocator);
    relive_status status = load_pending(journal, tenure->shards, &erasures, error);
    if (status == RELIVE_OK && erasures.count)
        status = carry_out(journal, &erasures, tenure->mark, error);
    rl_table_free_items(&erasures);
    return status;
}

static relive_status add_shard(void *shards, const struct agenda_entry *entry, relive_error *error)
{
    (void)error;
    *(shard_set *)shards |= rl_shard_bit(rl_shard_of_owner(entry->key.owner));
    return RELIVE_OK;
}

relive_status rl_erasures_finish(relive_journal *journal, shard_set shards, relive_error *error)
{
    /* A rewrite can take long, so it keeps only the shards that need it from being handed over. */
    shard_set pending = 0;
    const struct agenda_scan scan = {.order = AGENDA_BY_KEY, .key.list = LIST_ERASURES};
    relive_status status = rl_agenda_walk(journal, scan, add_shard, &pending, error);
    struct tenure tenure = rl_tenure_begin(journal, shards & pending);
    if (status == RELIVE_OK && tenure.shards)
        status = rl_erasures_finish_in(journal, &tenure, error);
    rl_tenure_end(journal, &tenure);
    return status;
}

void rl_erasures_resume(relive_journal *journal)
{
    if (rl_cluster_is_shared(rl_journal_cluster(journal)))
        return;
    struct table erasures = rl_table(journal->host.allocator);
    relive_error error;
    relive_status status = load_pending(journal, ALL_SHARDS, &erasures, &error);
    if (status == RELIVE_OK && erasures.count)
        status = carry_out(journal, &erasures, UINT64_MAX, &error);
    /* A damaged agenda says so itself, to all who read it. */
    if (status != RELIVE_OK && (erasures.count || status != RELIVE_DAMAGED))
        rl_log(&journal->host, RELIVE_LOG_WARNING, status, NULL,
               "an erasure may be unfinished, with its bytes still in the store's files; the next "
               "open tries again: %s",
               error.message);
    rl_table_free_items(&erasures);
}
