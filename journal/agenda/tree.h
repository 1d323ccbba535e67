/* A stretch of the log folded in memory: the last change to each key, in both orders. A key that
 * was removed keeps a mark, if something before the stretch may have put it. */
#ifndef RELIVE_JOURNAL_AGENDA_TREE_H
#define RELIVE_JOURNAL_AGENDA_TREE_H

#include "journal/agenda/change.h"
#include "journal/agenda/span.h"

struct agenda_node {
    struct agenda_node *sides[2];
    uint32_t priority;
    struct rank rank;
};

struct agenda_tree {
    const struct allocator *allocator;
    struct agenda_node *root;
    bool is_whole;  /* the stretch begins with the log, so no mark is needed */
    bool marks_all; /* what lies under it may have some of the stretch's own puts */
};

static inline struct agenda_tree rl_agenda_tree(const struct allocator *allocator, bool is_whole)
{
    return (struct agenda_tree){.allocator = allocator, .is_whole = is_whole};
}

/* Leaves it empty and usable. */
void rl_agenda_tree_free(struct agenda_tree *tree);

/* Copies the record's changes in. After a failure the same record can be folded again. */
relive_status rl_agenda_tree_fold(struct agenda_tree *tree, const struct record *record,
                                  uint64_t position, relive_error *error);

/* The first node in the span, or NULL. */
struct agenda_node *rl_agenda_tree_first(const struct agenda_tree *tree,
                                         const struct agenda_span *span);
/* Whether the stretch has the last word on this key. */
bool rl_agenda_tree_decides(const struct agenda_tree *tree, const struct agenda_key *key);
/* NULL for a mark. */
const struct agenda_entry *rl_agenda_node_entry(struct agenda_node *node);

#endif
