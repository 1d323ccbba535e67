/* A treap of ranks. Priorities are hashes, so its shape does not depend on the order of changes. */
#include "journal/agenda/tree.h"

#include "base/error.h"
#include "base/hash.h"

struct held_change {
    struct agenda_node by_key;
    struct agenda_node by_due; /* in the tree only for a put with a due */
    struct agenda_change change;
    uint8_t value[];
};

static struct held_change *holder_of(struct agenda_node *node)
{
    return node->rank.bytes[0] == RANK_BY_DUE ? CONTAINER_OF(node, struct held_change, by_due)
                                              : CONTAINER_OF(node, struct held_change, by_key);
}

const struct agenda_entry *rl_agenda_node_entry(struct agenda_node *node)
{
    const struct agenda_change *change = &holder_of(node)->change;
    return change->is_remove ? NULL : &change->entry;
}

static void link_node(struct agenda_tree *tree, struct agenda_node *node, struct rank rank)
{
    node->rank = rank;
    node->priority = (uint32_t)rl_hash(rl_rank_slice(&rank), 0);
    struct agenda_node **link = &tree->root;
    while (*link && (*link)->priority > node->priority)
        link = &(*link)->sides[rl_rank_compare(&rank, &(*link)->rank) > 0];
    struct agenda_node *rest = *link, **ends[2] = {&node->sides[0], &node->sides[1]};
    *link = node;
    while (rest) {
        bool is_after = rl_rank_compare(&rest->rank, &rank) > 0;
        *ends[is_after] = rest;
        ends[is_after] = &rest->sides[!is_after];
        rest = *ends[is_after];
    }
    *ends[0] = *ends[1] = NULL;
}

/* Returns the node, or NULL if there is none of that rank. */
static struct agenda_node *unlink_node(struct agenda_tree *tree, const struct rank *rank)
{
    struct agenda_node **link = &tree->root;
    for (int order; *link && (order = rl_rank_compare(rank, &(*link)->rank)) != 0;)
        link = &(*link)->sides[order > 0];
    struct agenda_node *node = *link;
    if (!node)
        return NULL;
    struct agenda_node *sides[2] = {node->sides[0], node->sides[1]};
    while (sides[0] && sides[1]) {
        bool higher = sides[1]->priority > sides[0]->priority;
        *link = sides[higher];
        link = &sides[higher]->sides[!higher];
        sides[higher] = *link;
    }
    *link = sides[0] ? sides[0] : sides[1];
    return node;
}

void rl_agenda_tree_free(struct agenda_tree *tree)
{
    /* From the last rank down, so that a change's node by due is passed before it is freed. */
    for (struct agenda_node *node; (node = tree->root);) {
        struct agenda_node *after = node->sides[1];
        if (after) {
            node->sides[1] = after->sides[0];
            after->sides[0] = node;
            tree->root = after;
            continue;
        }
        tree->root = node->sides[0];
        if (node->rank.bytes[0] == RANK_BY_KEY)
            rl_release(tree->allocator, holder_of(node));
    }
}

/* Takes the key's change out. Returns whether nothing before the stretch can have that key. */
static bool forget(struct agenda_tree *tree, const struct rank *rank)
{
    struct agenda_node *node = unlink_node(tree, rank);
    if (!node)
        return tree->is_whole;
    struct held_change *held = holder_of(node);
    bool is_new = tree->is_whole || (held->change.is_placed && !tree->marks_all);
    if (held->change.entry.has_due)
        unlink_node(tree, &held->by_due.rank);
    rl_release(tree->allocator, held);
    return is_new;
}

static bool apply(struct agenda_tree *tree, const struct agenda_change *change)
{
    const struct agenda_entry *entry = &change->entry;
    struct rank rank = rl_rank_by_key(&entry->key);
    if (forget(tree, &rank) && change->is_remove)
        return true;
    struct held_change *held = rl_allocate(tree->allocator, sizeof *held + entry->value.size);
    if (!held)
        return false;
    held->change = *change;
    held->change.entry.value = rl_slice(held->value, entry->value.size);
    rl_put_slice(held->value, entry->value);
    link_node(tree, &held->by_key, rank);
    if (entry->has_due)
        link_node(tree, &held->by_due, rl_rank_by_due(entry->key.list, entry->due, entry->place));
    return true;
}

relive_status rl_agenda_tree_fold(struct agenda_tree *tree, const struct record *record,
                                  uint64_t position, relive_error *error)
{
    if (!(record->flags & RECORD_AGENDA))
        return RELIVE_OK;
    struct reader sections = rl_reader(record->sections);
    for (struct agenda_change change; rl_change_read(&sections, position, &change);)
        if (!apply(tree, &change))
            return rl_no_memory(error);
    return sections.failed ? rl_fail_change(position, error) : RELIVE_OK;
}

struct agenda_node *rl_agenda_tree_first(const struct agenda_tree *tree,
                                         const struct agenda_span *span)
{
    struct agenda_node *first = NULL;
    for (struct agenda_node *node = tree->root; node;) {
        bool is_before = rl_rank_compare(&node->rank, &span->from) < 0;
        first = is_before ? first : node;
        node = node->sides[is_before];
    }
    return first && rl_span_holds(span, &first->rank) ? first : NULL;
}

bool rl_agenda_tree_decides(const struct agenda_tree *tree, const struct agenda_key *key)
{
    struct agenda_span span = rl_span_of_key(key);
    return rl_agenda_tree_first(tree, &span) != NULL;
}
