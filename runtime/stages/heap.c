/* A pairing heap. */
#include "runtime/stages/heap.h"

#include <stdbool.h>
#include <stddef.h>

/* Makes one tree of two. The links from its root to siblings are left for the caller to set. */
static struct heap_node *meld(struct heap_node *a, struct heap_node *b)
{
    if (!a || !b)
        return a ? a : b;
    bool a_is_first = a->rank != b->rank ? a->rank < b->rank : a->number < b->number;
    struct heap_node *parent = a_is_first ? a : b;
    struct heap_node *child = a_is_first ? b : a;
    child->previous = parent;
    child->next = parent->child;
    if (child->next)
        child->next->previous = child;
    parent->child = child;
    return parent;
}

/* In pairs and then backwards, which is what keeps a removal logarithmic on average. */
static struct heap_node *meld_siblings(struct heap_node *node)
{
    struct heap_node *pairs = NULL;
    while (node) {
        struct heap_node *rest = node->next ? node->next->next : NULL;
        struct heap_node *pair = meld(node, node->next);
        pair->next = pairs;
        pairs = pair;
        node = rest;
    }
    struct heap_node *root = NULL;
    while (pairs) {
        struct heap_node *rest = pairs->next;
        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

void rl_heap_add(struct heap *heap, struct heap_node *node)
{
    node->child = NULL;
    heap->first = meld(heap->first, node);
}

void rl_heap_remove(struct heap *heap, struct heap_node *node)
{
    if (node == heap->first) {
        heap->first = NULL;
    } else {
        if (node->previous->child == node)
            node->previous->child = node->next;
        else
            node->previous->next = node->next;
        if (node->next)
            node->next->previous = node->previous;
    }
    heap->first = meld(heap->first, meld_siblings(node->child));
}
