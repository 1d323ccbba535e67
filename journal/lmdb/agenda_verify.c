/* Checking that the agenda's table is what the log gives. */
#include "base/error.h"
#include "journal/lmdb/generation.h"

enum {
    PIECES_A_STEP = 64
};

static bool is_item_of(const struct agenda_item *found, struct agenda_node *node)
{
    const struct agenda_entry *wanted = rl_agenda_node_entry(node);
    struct agenda_entry entry;
    if (!rl_agenda_is_at(found, &node->rank) || !rl_agenda_parse(found, &entry) ||
        rl_agenda_key_compare(&entry.key, &wanted->key) != 0)
        return false;
    return node->rank.bytes[0] == RANK_BY_DUE ||
           (entry.place.position == wanted->place.position &&
            entry.place.index == wanted->place.index && entry.has_due == wanted->has_due &&
            entry.due.lane == wanted->due.lane && entry.due.time == wanted->due.time &&
            rl_slice_equal(entry.value, wanted->value));
}

static relive_status compare(struct view *view, const struct agenda_tree *tree, bool *agrees,
                             relive_error *error)
{
    struct agenda_span all = {.from = {{RANK_BY_KEY}}};
    struct agenda_item found = {0};
    MDB_cursor *cursor = NULL;
    int code = mdb_cursor_open(view->transaction, view->generation->database.tables[TABLE_AGENDA],
                               &cursor);
    if (code == 0)
        code = rl_agenda_seek(cursor, &all.from, &found);
    struct agenda_node *node = rl_agenda_tree_first(tree, &all);
    for (; code == 0 && node && is_item_of(&found, node); node = rl_agenda_tree_first(tree, &all)) {
        rl_span_pass(&all, &node->rank);
        code = rl_agenda_next(cursor, &found);
    }
    if (cursor)
        mdb_cursor_close(cursor);
    *agrees = code == 0 && !node && found.is_sure && !found.item.key.size;
    if (code != 0 && rl_database_status(code) != RELIVE_DAMAGED)
        return rl_database_fail(code, "read", error);
    return RELIVE_OK;
}

/* Folds on, and is done once it has reached the table and compared. */
static relive_status fold_and_compare(struct view *view, struct agenda_check *check, size_t pieces,
                                      bool *agrees, relive_error *error)
{
    struct state state;
    *agrees = true;
    relive_status status = rl_state_read(view, &state, error);
    if (status == RELIVE_OK && !check->first_end)
        check->first_end = state.chain.position;
    /* Short steps might never catch up with a busy owner. */
    if (check->folded_to >= check->first_end)
        pieces = SIZE_MAX;
    if (status == RELIVE_OK)
        status = rl_agenda_fold(view, &check->folded_to, state.chain.position, pieces, &check->tree,
                                error);
    check->is_done = status != RELIVE_OK || check->folded_to >= state.chain.position;
    if (status == RELIVE_OK && check->is_done)
        return compare(view, &check->tree, agrees, error);
    return status == RELIVE_DAMAGED ? RELIVE_OK : status;
}

relive_status rl_agenda_check(struct view *view, struct agenda_check *check, relive_error *error)
{
    struct agenda_head head;
    relive_status status = rl_agenda_read_head(view, &head, error);
    check->is_done = true;
    /* A move's owner is about to finish it, or else the next owner derives the table anew. */
    if (status != RELIVE_OK || head.health == AGENDA_BEHIND)
        return status;
    if (head.version > AGENDA_VERSION)
        return rl_fail_newer(error, "the agenda, which `relive recover` can derive again,",
                             head.version, AGENDA_VERSION);
    if (head.health != AGENDA_SOUND)
        return rl_fail(error, RELIVE_DAMAGED, "the agenda of pending work %s",
                       head.health == AGENDA_LOST
                           ? "is missing, damaged or of another version; " AGENDA_REMEDY
                           : "could not be derived from the damaged log; restore a backup");
    bool agrees;
    status = fold_and_compare(view, check, PIECES_A_STEP, &agrees, error);
    /* A rewrite between two steps may have taken a remove, so only one long step is proof. */
    if (status == RELIVE_OK && !agrees) {
        rl_agenda_tree_free(&check->tree);
        check->folded_to = 0;
        status = fold_and_compare(view, check, SIZE_MAX, &agrees, error);
    }
    if (status == RELIVE_OK && !agrees)
        return rl_fail(error, RELIVE_DAMAGED,
                       "the agenda of pending work is not what the log gives; " AGENDA_REMEDY);
    return status;
}
