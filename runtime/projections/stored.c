/* Enrolling, resetting, forgetting and listing stored projections. */
#include "runtime/projections/stored.h"

#include "journal/cursor.h"
#include "journal/lookup.h"
#include "journal/writer.h"

#include <inttypes.h>

relive_status rl_store_position(relive_journal *journal, uint64_t *position, relive_error *error)
{
    struct totals totals = {0};
    bool whole;
    relive_status status = rl_lookup_totals(journal->backend, &totals, &whole, error);
    *position = totals.position;
    return status;
}

/* One look at an offset, and at most one commit that builds on it. */
struct amendment {
    relive_error *error;
    relive_journal *journal;
    struct tenure tenure;
    uint64_t failures;
    bool holds_trims;
    struct agenda_page page;
    struct draft draft;
    struct offset offset;

    /* Of the claims that were looked at. */
    uint32_t version; /* that is being enrolled or claimed */
    bool is_claimed;
    uint64_t claimed_position;
};

static relive_status begin(struct amendment *amendment, relive_journal *journal,
                           struct tenure tenure, relive_error *error)
{
    *amendment = (struct amendment){.error = error,
                                    .journal = journal,
                                    .tenure = tenure,
                                    .page = rl_agenda_page(journal->host.allocator),
                                    .draft = rl_draft(journal->host.allocator)};
    amendment->draft.flags = RECORD_SYSTEM;
    return rl_writer_check_ready(journal->writer, &amendment->failures, error);
}

static relive_status look(struct amendment *amendment, const char *name)
{
    return rl_offset_get(amendment->journal, name, &amendment->page, &amendment->offset,
                         amendment->error);
}

/* A barrier if `draft` is NULL. */
static relive_status commit(struct amendment *amendment, const struct draft *draft)
{
    const struct turn_request request = {.draft = draft,
                                         .failures = amendment->failures,
                                         .shards = amendment->tenure.shards,
                                         .mark = amendment->tenure.mark};
    return rl_writer_commit(amendment->journal->writer, &request, amendment->error);
}

static bool is_shared(const struct amendment *amendment)
{
    return rl_cluster_is_shared(rl_journal_cluster(amendment->journal));
}

/* From its return to the amendment's end, no trim of this process deletes anything. Other nodes'
 * trims go on until the draft is committed, and then fail if they had not seen it. */
static relive_status hold_trims(struct amendment *amendment)
{
    rl_trims_hold(amendment->journal);
    amendment->holds_trims = true;
    relive_status status = commit(amendment, NULL);
    if (status == RELIVE_OK && is_shared(amendment))
        status = rl_offsets_note_rewind(&amendment->draft, amendment->error);
    return status;
}

static relive_status walk_claims(struct amendment *amendment, const char *name,
                                 agenda_entry_fn *each)
{
    struct agenda_scan scan = {.order = AGENDA_OF_OWNER, .key = rl_offset_key(name)};
    scan.key.major = 1;
    relive_status status =
        rl_agenda_walk(amendment->journal, scan, each, amendment, amendment->error);
    return status == RELIVE_DAMAGED ? RELIVE_OK
                                    : status; /* such a claim stops trims, and no more */
}

static relive_status note_claim(void *context, const struct agenda_entry *entry,
                                relive_error *error)
{
    struct amendment *amendment = context;
    struct offset claim;
    if (rl_offset_parse(&claim, entry, error) == RELIVE_OK && claim.version == amendment->version &&
        !amendment->is_claimed) {
        amendment->is_claimed = true;
        amendment->claimed_position = claim.bookmark.position;
    }
    return RELIVE_OK;
}

static relive_status remove_claim(void *context, const struct agenda_entry *entry,
                                  relive_error *error)
{
    return rl_draft_remove(&((struct amendment *)context)->draft, &entry->key, error);
}

/* That of a later version stays: its node will have the shard once the older nodes have gone. */
static relive_status answer_claim(void *context, const struct agenda_entry *entry,
                                  relive_error *error)
{
    const struct amendment *amendment = context;
    struct offset claim;
    if (rl_offset_parse(&claim, entry, error) == RELIVE_OK && claim.version > amendment->version)
        return RELIVE_OK;
    (void)note_claim(context, entry, error);
    return remove_claim(context, entry, error);
}

/* Commits what the draft has, unless something has failed, and frees the amendment. */
static relive_status end(struct amendment *amendment, const char *name, relive_status status)
{
    if (status == RELIVE_OK && !rl_draft_is_empty(&amendment->draft))
        status = commit(amendment, &amendment->draft);
    if (amendment->holds_trims)
        rl_trims_release(amendment->journal);
    rl_draft_free(&amendment->draft);
    rl_agenda_page_free(&amendment->page);
    if (status == RELIVE_OK || status == RELIVE_NOT_FOUND)
        return status;
    return rl_context(amendment->error, status, "projection " QUOTED, name);
}

/* Puts the offset, with a note of any events that it comes too late for. */
static relive_status put_with_loss(struct amendment *amendment, struct offset offset)
{
    relive_error loss;
    relive_status status = rl_offset_check_history(amendment->journal, offset, &loss);
    if (status == RELIVE_HISTORY_GONE) {
        const struct host *host = &amendment->journal->host;
        rl_log(host, RELIVE_LOG_WARNING, status, NULL, "projection " QUOTED ": %s", offset.name,
               loss.message);
        offset.error = loss.message;
        offset.error_at = rl_wall_us(host);
    } else if (status != RELIVE_OK) {
        return rl_fail(amendment->error, status, "%s", loss.message);
    }
    return rl_offset_put(&amendment->draft, &offset, amendment->error);
}

/* Puts an offset of a new generation, whose other fields the caller has set. */
static relive_status put_afresh(struct amendment *amendment, struct offset offset,
                                const struct plan *plan, uint64_t position)
{
    uint64_t newest;
    relive_status status = hold_trims(amendment);
    if (status == RELIVE_OK)
        status = rl_store_position(amendment->journal, &newest, amendment->error);
    if (status != RELIVE_OK)
        return status;
    if (position != RELIVE_NEWEST && position > newest)
        return rl_fail(amendment->error, RELIVE_INVALID,
                       "it cannot start after position %" PRIu64 ": the store ends at %" PRIu64,
                       position, newest);
    memcpy(offset.bookmark.store_id, amendment->journal->store_id, sizeof offset.bookmark.store_id);
    offset.bookmark.position = position == RELIVE_NEWEST ? newest : position;
    offset.state = offset.must_clear ? RELIVE_PROJECTION_CLEARING : RELIVE_PROJECTION_OK;
    offset.error = "";
    if (plan) {
        offset.version = plan->settings.version;
        offset.fingerprint = plan->fingerprint;
        offset.kinds = plan->kinds;
    }
    if (!is_shared(amendment))
        return put_with_loss(amendment, offset);
    /* What other nodes have deleted is known only once they see the offset. */
    status = rl_offset_put(&amendment->draft, &offset, amendment->error);
    if (status == RELIVE_OK)
        status = commit(amendment, &amendment->draft);
    rl_draft_clear(&amendment->draft);
    amendment->draft.flags = RECORD_SYSTEM;
    return status == RELIVE_OK && !offset.is_claim ? put_with_loss(amendment, offset) : status;
}

/* A projection whose filter has changed stalls, and until that is settled nobody knows which kinds
 * it will need. */
static relive_status update_kinds(struct amendment *amendment, const struct plan *plan)
{
    struct offset offset = amendment->offset;
    if (!offset.fingerprint)
        offset.fingerprint = plan->fingerprint;
    offset.kinds = offset.fingerprint == plan->fingerprint ? plan->kinds : rl_slice(NULL, 0);
    if (offset.fingerprint == amendment->offset.fingerprint &&
        rl_slice_equal(offset.kinds, amendment->offset.kinds))
        return RELIVE_OK;
    relive_status status = hold_trims(amendment);
    return status == RELIVE_OK ? rl_offset_put(&amendment->draft, &offset, amendment->error)
                               : status;
}

static relive_status enrol(struct amendment *amendment, const struct plan *plan)
{
    const relive_projection *settings = &plan->settings;
    amendment->version = settings->version;
    relive_status status = walk_claims(amendment, settings->name, answer_claim);
    if (status == RELIVE_OK)
        status = look(amendment, settings->name);
    if (status == RELIVE_OK && amendment->offset.version == settings->version)
        return update_kinds(amendment, plan);
    if (status == RELIVE_OK || status == RELIVE_NOT_FOUND) {
        struct offset offset = {.name = settings->name, .must_clear = status == RELIVE_OK};
        /* "Now" was when the first node started it. */
        bool takes_claim = settings->start_after == RELIVE_NEWEST && amendment->is_claimed;
        return put_afresh(amendment, offset, plan,
                          takes_claim ? amendment->claimed_position : settings->start_after);
    }
    /* A damaged offset stalls its projection and no more. */
    return status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

static relive_status claim(struct amendment *amendment, const struct plan *plan)
{
    const relive_projection *settings = &plan->settings;
    amendment->version = settings->version;
    relive_status status = walk_claims(amendment, settings->name, note_claim);
    if (status != RELIVE_OK || amendment->is_claimed)
        return status;
    status = look(amendment, settings->name);
    if (status == RELIVE_NOT_FOUND ||
        (status == RELIVE_OK && amendment->offset.version != settings->version))
        return put_afresh(amendment, (struct offset){.name = settings->name, .is_claim = true},
                          plan, settings->start_after);
    return status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

relive_status rl_projection_claim(relive_journal *journal, const struct plan *plan,
                                  relive_error *error)
{
    struct amendment amendment;
    relive_status status = begin(&amendment, journal, (struct tenure){0}, error);
    if (status == RELIVE_OK)
        status = claim(&amendment, plan);
    return end(&amendment, plan->settings.name, status);
}

relive_status rl_projection_enrol(relive_journal *journal, const struct tenure *tenure,
                                  const struct plan *plan, relive_error *error)
{
    struct amendment amendment;
    relive_status status = begin(&amendment, journal, *tenure, error);
    if (status == RELIVE_OK)
        status = enrol(&amendment, plan);
    return end(&amendment, plan->settings.name, status);
}

relive_status rl_projection_save(relive_journal *journal, const struct tenure *tenure,
                                 const struct offset *offset, relive_error *error)
{
    struct amendment amendment;
    relive_status status = begin(&amendment, journal, *tenure, error);
    if (status == RELIVE_OK)
        status = rl_offset_put(&amendment.draft, offset, error);
    return end(&amendment, offset->name, status);
}

/* Begins a change by hand, which takes the place of every claim. `is_stored` gets whether the
 * amendment has an offset; the tenure is to be ended whatever it returns. */
static relive_status begin_by_hand(struct amendment *amendment, relive_journal *journal,
                                   const char *name, bool *is_stored, relive_error *error)
{
    const struct slice text = rl_slice_of(name);
    const struct tenure tenure = rl_tenure_begin(journal, rl_shard_bit(rl_shard_of_name(text)));
    relive_status status = begin(amendment, journal, tenure, error);
    if (status == RELIVE_OK)
        status = rl_shards_check_name(tenure.shards, text, error);
    if (status == RELIVE_OK)
        status = walk_claims(amendment, name, remove_claim);
    if (status != RELIVE_OK)
        return status;
    status = look(amendment, name);
    *is_stored = status == RELIVE_OK;
    bool is_claimed = status == RELIVE_NOT_FOUND && !rl_draft_is_empty(&amendment->draft);
    return is_claimed || status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

relive_status rl_projection_reset(relive_journal *journal, const char *name,
                                  const struct plan *plan, uint64_t position, relive_error *error)
{
    struct amendment amendment;
    bool is_stored;
    relive_status status = begin_by_hand(&amendment, journal, name, &is_stored, error);
    if (status == RELIVE_OK) {
        struct offset offset = {
            .name = name, .must_clear = true, .version = is_stored ? amendment.offset.version : 0};
        status = put_afresh(&amendment, offset, plan, position);
    }
    status = end(&amendment, name, status);
    rl_tenure_end(journal, &amendment.tenure);
    return status;
}

relive_status rl_projection_forget(relive_journal *journal, const char *name, relive_error *error)
{
    struct amendment amendment;
    bool is_stored;
    relive_status status = begin_by_hand(&amendment, journal, name, &is_stored, error);
    if (status == RELIVE_OK) {
        const struct agenda_key key = rl_offset_key(name);
        status = rl_draft_remove(&amendment.draft, &key, error);
    }
    status = end(&amendment, name, status);
    rl_tenure_end(journal, &amendment.tenure);
    return status;
}

/* ---- Listing ---- */

const char *relive_projection_state_name(relive_projection_state state)
{
    static const char *const names[] = {[RELIVE_PROJECTION_OK] = "ok",
                                        [RELIVE_PROJECTION_CLEARING] = "clearing",
                                        [RELIVE_PROJECTION_RETRYING] = "retrying",
                                        [RELIVE_PROJECTION_STALLED] = "stalled"};
    return (size_t)state < COUNT_OF(names) && names[state] ? names[state] : "unknown";
}

/* `has_next` gets whether an event, or damage, lies past the position, which then moves up to it.
 */
static relive_status find_next(relive_journal *journal, uint64_t *position, bool tells_erasures,
                               bool *has_next, relive_error *error)
{
    const relive_bookmark bookmark = {.position = *position};
    const relive_event *event = NULL;
    relive_cursor *cursor;
    relive_status status = relive_journal_feed(journal, &bookmark, &cursor, error);
    if (tells_erasures)
        relive_cursor_tell_erasures(cursor);
    if (status == RELIVE_OK)
        status = relive_cursor_next(cursor, &event, error);
    if (event)
        *position = event->position - 1;
    relive_cursor_close(cursor);
    *has_next = status != RELIVE_END;
    return status == RELIVE_END || status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

relive_status rl_offset_reach(relive_journal *journal, uint64_t position, uint64_t *reach,
                              relive_error *error)
{
    uint64_t newest;
    bool has_next = true;
    relive_status status = rl_store_position(journal, &newest, error);
    if (status == RELIVE_OK)
        status = find_next(journal, &position, true, &has_next, error);
    *reach = !has_next && newest > position ? newest : position;
    return status;
}

/* An offset does not move for turns without events, so the lag begins at the next event. */
static relive_status measure_lag(relive_journal *journal, uint64_t position, uint64_t *lag,
                                 relive_error *error)
{
    bool has_next;
    uint64_t newest = 0;
    relive_status status = find_next(journal, &position, false, &has_next, error);
    if (status == RELIVE_OK && has_next)
        status = rl_store_position(journal, &newest, error);
    *lag = newest > position ? newest - position : 0;
    return status;
}

static relive_status list_one(relive_journal *journal, const struct offset *offset,
                              relive_projection_fn *each, void *context, relive_error *error)
{
    relive_projection_info info = {.name = offset->name,
                                   .state = (relive_projection_state)offset->state,
                                   .position = offset->bookmark.position,
                                   .generation = offset->generation,
                                   .last_error = *offset->error ? offset->error : NULL,
                                   .last_error_at = offset->error_at};
    relive_status status = measure_lag(journal, info.position, &info.lag, error);
    if (status == RELIVE_OK && (status = each(context, &info)) != RELIVE_OK)
        return rl_fail(error, status, "the callback ended the listing of projections");
    return status;
}

relive_status relive_list_projections(relive_journal *journal, relive_projection_fn *each,
                                      void *context, relive_error *error)
{
    if (!journal || !each)
        return rl_null_argument(error, "a journal and a callback");
    struct offsets offsets;
    relive_error cause;
    relive_status loaded = rl_offsets_load(journal, &offsets, &cause), status = RELIVE_OK;
    size_t count = loaded == RELIVE_OK || loaded == RELIVE_DAMAGED ? offsets.count : 0;
    for (size_t i = 0; i < count && status == RELIVE_OK; i++)
        if (!i || strcmp(offsets.all[i - 1].name, offsets.all[i].name) != 0)
            status = list_one(journal, &offsets.all[i], each, context, error);
    rl_offsets_free(&offsets);
    if (status == RELIVE_OK && loaded != RELIVE_OK)
        return rl_fail(error, loaded, "%s", cause.message);
    return status;
}
