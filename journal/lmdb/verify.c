/* Checking the files: LMDB's pages, the state, the index's pages, the log's checksums and their
 * chain, and that the index, the totals and the agenda are what the log gives. Snapshots are
 * checked by reading them.
 *
 * It works in short steps, each inside the gate and ending at the first problem, which is reported
 * outside. So an owner can go on writing meanwhile. Only the walk over the pages is one long step,
 * since it needs one transaction. */
#include "journal/lmdb/store.h"

#include "base/error.h"

#include <inttypes.h>

enum {
    PIECES_A_STEP = 64,
    ENTRIES_A_STEP = 1 << 16,
};

enum stage {
    STAGE_PAGES,
    STAGE_STATE,
    STAGE_MANIFEST,
    STAGE_RUNS,
    STAGE_LOG,
    STAGE_TOTALS,
    STAGE_AGENDA,
    STAGE_RING,
    STAGE_DONE,
};

struct check {
    uint64_t generation;
    enum stage stage;
    relive_problem problem; /* its status is RELIVE_OK while there is none to report */
    relive_error text;
    bool log_damaged;
    bool index_damaged;
    bool index_broken;       /* in its pages, so LMDB is not let near it */
    uint64_t overtaken;      /* the transaction whose pages could last not be walked */
    struct coverage claimed; /* by the index, when the check began */

    /* How far the runs are checked. */
    uint64_t run_id;
    struct entry run_next; /* its position is 0 between runs */
    uint64_t run_entries;

    /* How far the log is. */
    struct fold fold;
    uint64_t link;
    bool link_known;
    struct hole range; /* the positions of the range that is being checked, or zeros */
    uint64_t range_serial;
    uint32_t range_chunks;
    uint32_t next_part;
    uint32_t next_chunk;
    bool pack_damaged;
    struct coverage before_range; /* to go back to, if the range is reclaimed meanwhile */
    uint64_t link_before_range;

    uint64_t stretches; /* that had been reclaimed when the check began */
    bool totals_unsure; /* reclaiming has joined positions that were to be folded with others */

    struct agenda_check agenda;
};

/* Notes the problem that `text` describes, if the status is that of one. */
static relive_status note(struct check *check, relive_status status, struct hole place,
                          bool derived)
{
    if (status != RELIVE_DAMAGED && status != RELIVE_NEWER_FORMAT)
        return status;
    check->problem = (relive_problem){.status = status,
                                      .first_position = place.first,
                                      .last_position = place.last,
                                      .derived = derived,
                                      .text = check->text.message};
    return RELIVE_OK;
}

static relive_status note_index(struct check *check, relive_status status, struct hole place)
{
    check->index_damaged |= status == RELIVE_DAMAGED || status == RELIVE_NEWER_FORMAT;
    return note(check, status, place, true);
}

static relive_status note_spare(struct check *check, relive_status status, struct hole place)
{
    relive_status noted = note(check, status, place, false);
    check->problem.spare = status == RELIVE_DAMAGED;
    return noted;
}

static relive_status note_log(struct check *check, relive_status status, struct hole place)
{
    check->log_damaged |= status == RELIVE_DAMAGED;
    return note(check, status, place, false);
}

static relive_status check_pages(struct check *check, struct view *view)
{
    struct page_report report = view->generation->pages;
    if (!view->transaction || mdb_txn_id(view->transaction) != report.transaction ||
        report.overtaken) {
        relive_status status = rl_pages_walk(view, NULL, NULL, &report, &check->text);
        if (status != RELIVE_OK)
            return status;
    }
    if (report.overtaken && report.transaction != check->overtaken) {
        check->overtaken = report.transaction;
        return RELIVE_OK;
    }
    check->stage++;
    check->index_broken = check->index_damaged = report.index_broken;
    if (!rl_pages_broken(&report))
        return RELIVE_OK;
    rl_error_set(&check->text, RELIVE_DAMAGED, "%s; %s", report.first_fault.message,
                 report.others_broken ? "run `relive compact` before anything else writes, which "
                                        "mends it if the log is intact"
                                      : "run `relive recover` to rebuild the index");
    return report.others_broken ? note_spare(check, RELIVE_DAMAGED, (struct hole){0})
                                : note_index(check, RELIVE_DAMAGED, (struct hole){0});
}

static relive_status check_state(struct check *check, struct view *view)
{
    struct state state;
    relive_status status = RELIVE_OK;
    check->stage++;
    for (uint8_t copy = 0; copy < STATE_COPIES && status == RELIVE_OK; copy++)
        status = rl_state_read_copy(view, copy, &state, &check->text);
    if (rl_state_read(view, &state, NULL) == RELIVE_OK)
        check->stretches = state.pass.stretches;
    if (status == RELIVE_DAMAGED)
        rl_error_set(&check->text, status,
                     "one of the two records of where the log ends is damaged; nothing is lost: "
                     "run `relive recover` to mend it");
    return note(check, status, (struct hole){0}, true);
}

static relive_status check_manifest(struct check *check, struct view *view)
{
    struct manifest manifest;
    check->stage++;
    relive_status status = rl_index_coverage(view, &check->claimed, &check->text);
    if (status == RELIVE_OK && check->index_broken) {
        check->stage = STAGE_LOG;
        return RELIVE_OK;
    }
    if (status == RELIVE_OK)
        status = rl_manifest_read(view, &manifest, &check->text);
    if (status == RELIVE_OK)
        rl_manifest_free(view->generation->host->allocator, &manifest);
    else if (status == RELIVE_DAMAGED && !check->index_broken)
        status = rl_manifest_explain(view, &check->text);
    return note_index(check, status, (struct hole){0});
}

/* ---- Runs ---- */

static relive_status check_some_entries(struct check *check, struct view *view,
                                        const struct run *run)
{
    struct run_cursor cursor;
    struct entry entry = {.position = 1};
    relive_status status = rl_run_seek(view, run, check->run_next, &cursor, &check->text);
    for (size_t i = 0; i < ENTRIES_A_STEP && status == RELIVE_OK && entry.position; i++) {
        status = rl_run_next(view, &cursor, &entry, &check->text);
        check->run_entries += entry.position != 0;
    }
    check->run_next = (struct entry){entry.key, entry.position ? entry.position + 1 : 0, 0};
    if (status != RELIVE_OK || entry.position)
        return status;
    if (check->run_entries != run->shape.entries)
        return rl_fail(&check->text, RELIVE_DAMAGED,
                       "a run of the index has %" PRIu64 " entries instead of %" PRIu64
                       "; no event is lost: run `relive recover` to rebuild it",
                       check->run_entries, run->shape.entries);
    for (size_t page = 0; page < rl_run_filter_pages(&run->shape) && status == RELIVE_OK; page++)
        status = rl_run_check_filter_page(view, run, page, &check->text);
    return status;
}

/* By rising id, since a merge may take a run away between two steps. */
static relive_status check_runs(struct check *check, struct view *view)
{
    const struct manifest *manifest = &view->generation->index.manifest;
    const struct run *run = NULL;
    uint64_t lowest = check->run_next.position ? check->run_id : check->run_id + 1;
    for (size_t i = 0; i < manifest->count; i++) {
        const struct run *other = manifest->runs[i];
        if (other->shape.id >= lowest && other->shape.first_position <= check->claimed.position &&
            (!run || other->shape.id < run->shape.id))
            run = other;
    }
    if (!run) {
        check->stage++;
        return RELIVE_OK;
    }
    if (run->shape.id != check->run_id) {
        check->run_id = run->shape.id;
        check->run_next = (struct entry){.position = 1};
        check->run_entries = 0;
    }
    relive_status status = check_some_entries(check, view, run);
    if (status != RELIVE_OK)
        check->run_next.position = 0;
    return note_index(check, status,
                      (struct hole){run->shape.first_position, run->shape.last_position});
}

/* ---- The log ---- */

/* Looks up what has just been folded, as a read would, and forgets it. */
static relive_status check_folded(struct check *check, struct view *view)
{
    struct memtable *folded = &check->fold.memtable;
    uint64_t indexed_to = view->generation->index.manifest.covered.position;
    relive_status status = RELIVE_OK;
    struct hole place = {0};
    for (size_t i = 0; i < folded->count && !check->index_damaged && status == RELIVE_OK; i++) {
        const struct entry *wanted = &folded->entries[i];
        struct entry found;
        size_t count = 1;
        if (wanted->position > indexed_to)
            continue;
        place = (struct hole){wanted->position, wanted->position};
        status = rl_index_find_after(view, wanted->key, wanted->position - 1, &found, &count,
                                     &check->text);
        if (status == RELIVE_OK &&
            (!count || found.position != wanted->position || found.chunk != wanted->chunk))
            status = rl_fail(&check->text, RELIVE_DAMAGED,
                             "the index does not lead to a record at position %" PRIu64
                             "; no event is lost: run `relive recover` to rebuild it",
                             wanted->position);
    }
    folded->count = 0;
    return note_index(check, status, place);
}

/* A pack's chunks come first. It is reported for itself only if they are all intact. */
static relive_status check_range(struct check *check, struct view *view)
{
    uint32_t part = check->next_part;
    uint64_t last = check->range.last;
    if (part >= RANGE_FIRST_PACK && check->next_chunk < check->range_chunks &&
        check->next_chunk / PACK_CHUNKS == part - RANGE_FIRST_PACK) {
        relive_status status =
            rl_fold_chunk(view, last, check->next_chunk++, &check->fold, &check->text);
        check->pack_damaged |= status == RELIVE_DAMAGED;
        return status == RELIVE_OK ? check_folded(check, view)
                                   : note_log(check, status, check->range);
    }
    struct block block;
    struct hole range = check->range;
    relive_status status = check->pack_damaged
                               ? RELIVE_OK
                               : rl_range_read_part(view, last, part, &block, &check->text);
    if (status == RELIVE_DAMAGED)
        rl_error_set(&check->text, status,
                     "part %" PRIu32 " of the sealed range that ends at position %" PRIu64
                     " is damaged, but no record is lost; `relive compact` mends it",
                     part, last);
    check->pack_damaged = false;
    if (++check->next_part >= RANGE_FIRST_PACK && check->next_chunk == check->range_chunks) {
        check->range = (struct hole){0};
        rl_range_close_totals(&check->fold.covered.totals);
    }
    return note_spare(check, status, range);
}

static relive_status check_piece(struct check *check, struct view *view)
{
    struct piece piece;
    uint64_t *position = &check->fold.covered.position;
    relive_status status = rl_view_piece(view, *position, &piece, &check->text);
    if (status != RELIVE_OK)
        return status;
    if (piece.kind == PIECE_END || *position >= check->claimed.position) {
        check->stage++;
        return RELIVE_OK;
    }
    struct hole place = {piece.first, piece.last};
    bool chained =
        piece.first == *position + 1 && (!check->link_known || piece.block.previous == check->link);
    check->before_range = check->fold.covered;
    check->link_before_range = check->link;
    if (piece.kind == PIECE_RANGE && rl_range_parse(&piece.block).serial > check->stretches &&
        (piece.first <= *position || piece.last > check->claimed.position)) {
        check->totals_unsure = true;
        chained = chained || piece.first <= *position;
    }
    *position = piece.last;
    check->link_known = piece.kind != PIECE_DAMAGE;
    check->link = piece.block.checksum;
    if (piece.kind == PIECE_DAMAGE)
        return note_log(check, rl_fail_damaged(piece.first, piece.last, &check->text), place);
    if (piece.kind == PIECE_RANGE) {
        struct range range = rl_range_parse(&piece.block);
        check->link = range.link;
        check->range = place;
        check->range_serial = range.serial;
        check->range_chunks = range.chunks;
        rl_range_open_totals(&range, &check->fold.covered.totals);
        check->next_part = check->next_chunk = 0;
    } else {
        status = rl_fold_block(view->generation, &piece.block, &check->fold, &check->text);
    }
    if (status == RELIVE_OK && !chained)
        status = rl_fail(&check->text, RELIVE_DAMAGED,
                         "positions %" PRIu64 " to %" PRIu64 " were not written after those that "
                         "now come before them; restore a backup",
                         piece.first, piece.last);
    return status == RELIVE_OK ? check_folded(check, view) : note_log(check, status, place);
}

static relive_status check_log(struct check *check, struct view *view)
{
    relive_status status = RELIVE_OK;
    if (check->range.last && !rl_range_is_there(view, check->range.last, check->range_serial)) {
        check->fold.covered = check->before_range;
        check->link = check->link_before_range;
        check->link_known = !check->log_damaged;
        check->range = (struct hole){0};
        check->pack_damaged = false;
    }
    for (size_t i = 0; i < PIECES_A_STEP && status == RELIVE_OK && check->stage == STAGE_LOG &&
                       check->problem.status == RELIVE_OK;
         i++)
        status = check->range.last ? check_range(check, view) : check_piece(check, view);
    return status;
}

static relive_status check_totals(struct check *check)
{
    const struct totals *claimed = &check->claimed.totals;
    check->stage++;
    if (check->log_damaged || check->index_damaged || check->totals_unsure ||
        (!check->claimed.hole.last &&
         memcmp(claimed, &check->fold.covered.totals, sizeof *claimed) == 0))
        return RELIVE_OK;
    rl_error_set(&check->text, RELIVE_DAMAGED,
                 "the totals (%" PRIu64 " events, %" PRIu64 " actors) are not those of the whole "
                 "log; no event is lost: run `relive recover` to derive them again",
                 claimed->events, claimed->actors);
    return note_index(check, RELIVE_DAMAGED, (struct hole){0});
}

static relive_status check_agenda(struct check *check, struct view *view)
{
    relive_status status =
        check->index_broken ? RELIVE_OK : rl_agenda_check(view, &check->agenda, &check->text);
    if (check->index_broken || check->agenda.is_done)
        check->stage++;
    return note(check, status, (struct hole){0}, true);
}

static relive_status check_ring(struct check *check, const struct generation *generation)
{
    check->stage++;
    if (!generation->ring_damaged)
        return RELIVE_OK;
    check->text = generation->ring_damage;
    uint64_t first = generation->head.position + 1;
    return note_log(check, RELIVE_DAMAGED, (struct hole){first, first});
}

static relive_status step(struct check *check, struct view *view)
{
    if (view->generation->number != check->generation) {
        /* A rewrite has replaced the files, so those are the ones to check. */
        struct memtable folded = check->fold.memtable;
        folded.count = 0;
        rl_agenda_tree_free(&check->agenda.tree);
        *check = (struct check){.generation = view->generation->number,
                                .fold.memtable = folded,
                                .link_known = true,
                                .agenda.tree = rl_agenda_tree(folded.allocator, true)};
    }
    switch (check->stage) {
    case STAGE_PAGES:
        return check_pages(check, view);
    case STAGE_STATE:
        return check_state(check, view);
    case STAGE_MANIFEST:
        return check_manifest(check, view);
    case STAGE_RUNS:
        return check_runs(check, view);
    case STAGE_LOG:
        return check_log(check, view);
    case STAGE_TOTALS:
        return check_totals(check);
    case STAGE_AGENDA:
        return check_agenda(check, view);
    default:
        return check_ring(check, view->generation);
    }
}

relive_status rl_store_verify(struct backend *backend, relive_problem_fn *each, void *context,
                              relive_error *error)
{
    struct store *store = rl_store_of(backend);
    struct check check = {.fold.memtable = rl_memtable(store->site.host.allocator)};
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && check.stage != STAGE_DONE) {
        struct view view;
        status = rl_store_enter(store, &view, &check.text);
        if (status != RELIVE_OK)
            break;
        status = step(&check, &view);
        rl_store_leave(store, &view);
        if (check.problem.status != RELIVE_OK)
            each(context, &check.problem);
        check.problem.status = RELIVE_OK;
    }
    rl_agenda_tree_free(&check.agenda.tree);
    rl_memtable_free(&check.fold.memtable);
    return status == RELIVE_OK ? RELIVE_OK : rl_fail(error, status, "%s", check.text.message);
}
