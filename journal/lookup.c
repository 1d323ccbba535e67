/* Point look-ups in a back end. */
#include "journal/lookup.h"

#include "base/error.h"
#include "base/hash.h"
#include "journal/loss.h"

#include <inttypes.h>

#define UNKNOWN_DELETIONS UINT64_MAX

/* As QUOTED, for text that no NUL need follow. */
#define QUOTED_SLICE "'%.*s'"
#define SLICE_ARGUMENTS(text) \
    (int)((text).size < 200 ? (text).size : 200), (const char *)(text).data

struct deletion_slot {
    uint8_t key[16]; /* a wide hash of the name; zero in a free slot */
    struct last_deletion last;
};

static relive_status find_last(struct backend *backend, const struct subject *subject,
                               struct record_list *scratch, relive_error *error)
{
    rl_record_list_clear(scratch);
    return backend->table->find_last(backend, subject, scratch, error);
}

static relive_status malformed(const char *what, const struct record_list *found,
                               relive_error *error)
{
    return rl_fail(error, RELIVE_DAMAGED,
                   "the %s at position %" PRIu64 " is malformed; run `relive verify`", what,
                   found->places[0].position);
}

relive_status rl_lookup_totals(struct backend *backend, struct totals *totals, bool *whole,
                               relive_error *error)
{
    relive_error cause;
    *totals = (struct totals){0};
    relive_status status = backend->table->totals(backend, totals, &cause);
    *whole = status == RELIVE_OK;
    if (status != RELIVE_OK && status != RELIVE_DAMAGED)
        return rl_fail(error, status, "%s", cause.message);
    return RELIVE_OK;
}

static relive_status count_deletions(struct backend *backend, uint64_t *count, relive_error *error)
{
    struct totals totals;
    bool whole;
    relive_status status = rl_lookup_totals(backend, &totals, &whole, error);
    *count = whole ? totals.deletions : UNKNOWN_DELETIONS;
    return status;
}

/* Raises the head to what the one record in the list says. */
static relive_status take_head(const struct record_list *found, relive_head *head,
                               relive_error *error)
{
    struct record record = rl_record_list_get(found, 0);
    if (!(record.flags & RECORD_END))
        return rl_fail(error, RELIVE_DAMAGED,
                       "the end of the turn at position %" PRIu64
                       " is missing; run `relive verify`",
                       found->places[0].position);
    struct loss loss;
    if (rl_record_loss(&record, &loss) && (loss.flags & LOSS_HOLDS)) {
        rl_loss_explain(&loss, error);
        return RELIVE_DAMAGED;
    }
    struct deletion deletion = {0};
    if ((record.flags & RECORD_DELETION) && !rl_record_deletion(&record, &deletion))
        return malformed("deletion", found, error);
    if (head->seq < record.seq_before + record.event_count)
        head->seq = record.seq_before + record.event_count;
    head->deleted_to = deletion.deleted_to;
    head->finished |= (record.flags & RECORD_FINISHED) != 0;
    head->gone = deletion.is_gone;
    head->erased = deletion.is_erased;
    return RELIVE_OK;
}

static relive_status raise_head(struct backend *backend, enum subject_kind kind, struct slice name,
                                struct record_list *scratch, relive_head *head, relive_error *error)
{
    struct subject subject = {.kind = kind, .name = name};
    relive_status status = find_last(backend, &subject, scratch, error);
    return status == RELIVE_OK && scratch->count ? take_head(scratch, head, error) : status;
}

static relive_status find_head_in_steps(struct backend *backend, struct slice name,
                                        struct record_list *newest, bool *has_record,
                                        relive_head *head, relive_error *error)
{
    uint64_t deletions = 0;
    relive_status status = raise_head(backend, SUBJECT_HISTORY, name, newest, head, error);
    *has_record = newest->count;
    if (status == RELIVE_OK && head->seq && !head->deleted_to)
        status = count_deletions(backend, &deletions, error);
    if (status == RELIVE_OK && deletions)
        status = raise_head(backend, SUBJECT_DELETION, name, newest, head, error);
    return status;
}

static relive_status find_head_at_once(struct backend *backend, struct slice name,
                                       struct record_list *newest, bool *has_record,
                                       relive_head *head, relive_error *error)
{
    struct record_list deletion = rl_record_list(newest->bytes.allocator);
    relive_status status = backend->table->find_head(backend, name, newest, &deletion, error);
    *has_record = newest->count;
    if (status == RELIVE_OK && newest->count)
        status = take_head(newest, head, error);
    if (status == RELIVE_OK && head->seq && !head->deleted_to && deletion.count)
        status = take_head(&deletion, head, error);
    rl_record_list_free(&deletion);
    return status;
}

relive_status rl_lookup_head(struct backend *backend, const struct allocator *allocator,
                             struct slice name, relive_head *head, relive_error *error)
{
    struct record_list scratch = rl_record_list(allocator);
    relive_head found = {0};
    bool has_record;
    relive_status status =
        backend->table->find_head
            ? find_head_at_once(backend, name, &scratch, &has_record, &found, error)
            : find_head_in_steps(backend, name, &scratch, &has_record, &found, error);
    if (status == RELIVE_OK && !has_record)
        status = rl_loss_check_store(backend, allocator, LOSS_HOLDS, error);
    rl_record_list_free(&scratch);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the newest record of " QUOTED_SLICE,
                          SLICE_ARGUMENTS(name));
    *head = found;
    return RELIVE_OK;
}

bool rl_record_answer(const struct record *record, struct stored_answer *answer)
{
    struct slice bytes;
    if (rl_record_erased_command(record, &bytes)) {
        bool was_rejected = bytes.data[bytes.size - 1] == RELIVE_REJECTED;
        *answer = (struct stored_answer){
            .found = true,
            .is_erased = true,
            .status = was_rejected ? RELIVE_REJECTED : RELIVE_OK,
            .seq = record->seq_before,
            .rejection = rl_slice_of("it was rejected, and the reason has been erased")};
        return true;
    }
    if (!rl_record_find_section(record, SECTION_ANSWER, &bytes))
        return false;
    struct reader reader = rl_reader(bytes);
    *answer =
        (struct stored_answer){.found = true, .seq = record->seq_before + record->event_count};
    answer->command_hash = rl_read_u64(&reader);
    answer->status = (relive_status)rl_read_u8(&reader);
    struct slice rest = rl_slice(reader.at, reader.left);
    if (reader.failed)
        return false;
    if (answer->status == RELIVE_REJECTED) {
        answer->rejection = rest;
        return true;
    }
    answer->has_reply = rest.size > 0;
    return answer->status == RELIVE_OK && (!rest.size || rl_message_parse(&answer->reply, rest));
}

relive_status rl_journal_find_answer(relive_journal *journal, struct slice name, struct slice id,
                                     struct record_list *scratch, struct stored_answer *answer,
                                     relive_error *error)
{
    *answer = (struct stored_answer){0};
    struct subject subject = {.kind = SUBJECT_COMMAND, .name = name, .id = id};
    relive_status status = find_last(rl_journal_backend(journal), &subject, scratch, error);
    if (status == RELIVE_OK && scratch->count) {
        struct record record = rl_record_list_get(scratch, 0);
        if (!rl_record_answer(&record, answer))
            status = malformed("answer", scratch, error);
    }
    if (status != RELIVE_OK)
        return rl_context(error, status, "the answer of " QUOTED_SLICE " to " QUOTED_SLICE,
                          SLICE_ARGUMENTS(name), SLICE_ARGUMENTS(id));
    return RELIVE_OK;
}

relive_status rl_deletion_cache_refresh(struct deletion_cache *cache, relive_error *error)
{
    uint64_t deletions;
    relive_status status = count_deletions(cache->backend, &deletions, error);
    if (status != RELIVE_OK)
        return status;
    if (cache->slots && (deletions != cache->deletions || deletions == UNKNOWN_DELETIONS))
        memset(cache->slots, 0, DELETION_CACHE_SLOTS * sizeof *cache->slots);
    cache->deletions = deletions;
    return RELIVE_OK;
}

relive_status rl_deletion_cache_find(struct deletion_cache *cache, struct slice name,
                                     struct last_deletion *last, relive_error *error)
{
    *last = (struct last_deletion){0};
    if (!cache->deletions)
        return RELIVE_OK;
    if (!cache->slots)
        cache->slots = rl_allocate_zeroed(cache->scratch.bytes.allocator, DELETION_CACHE_SLOTS,
                                          sizeof *cache->slots);
    if (!cache->slots)
        return rl_no_memory(error);
    struct deletion_slot wanted = {0};
    rl_hash_wide(name, wanted.key);
    struct deletion_slot *slot = &cache->slots[rl_get_u32(wanted.key) % DELETION_CACHE_SLOTS];
    if (memcmp(slot->key, wanted.key, sizeof wanted.key) != 0) {
        relive_head head = {0};
        relive_status status =
            raise_head(cache->backend, SUBJECT_DELETION, name, &cache->scratch, &head, error);
        if (status != RELIVE_OK)
            return rl_context(error, status, "the deletions of " QUOTED_SLICE,
                              SLICE_ARGUMENTS(name));
        if (cache->scratch.count)
            wanted.last =
                (struct last_deletion){head.deleted_to, cache->scratch.places[0].position,
                                       cache->scratch.places[0].recorded, head.gone, head.erased};
        *slot = wanted;
    }
    *last = slot->last;
    return RELIVE_OK;
}

void rl_deletion_cache_free(struct deletion_cache *cache)
{
    rl_release(cache->scratch.bytes.allocator, cache->slots);
    rl_record_list_free(&cache->scratch);
}
