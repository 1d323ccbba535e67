/* Reading the agenda, by folding the log. */
#include "journal/agenda/tree.h"
#include "journal/lmdb/store.h"
#include "journal/walk.h"

static relive_status fold(void *tree, const struct record *record, uint64_t position,
                          relive_error *error)
{
    return rl_agenda_tree_fold(tree, record, position, error);
}

relive_status rl_store_read_agenda(struct backend *backend, struct agenda_span *span,
                                   struct agenda_page *page, relive_error *error)
{
    struct agenda_tree tree = rl_agenda_tree(page->arena.allocator, true);
    struct walk walk = {.record = fold, .context = &tree};
    relive_status status = rl_walk(backend, tree.allocator, &walk, error);
    while (status == RELIVE_OK && !span->more) {
        struct agenda_node *node = rl_agenda_tree_first(&tree, span);
        if (!node)
            break;
        span->more = rl_span_is_full(span, page);
        if (!span->more)
            status = rl_span_take(span, &node->rank, rl_agenda_node_entry(node), page, error);
    }
    rl_agenda_tree_free(&tree);
    return status;
}
