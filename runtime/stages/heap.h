/* A pairing heap whose nodes lie in their owners, so that nothing about it can run out of memory.
 */
#ifndef RELIVE_RUNTIME_STAGES_HEAP_H
#define RELIVE_RUNTIME_STAGES_HEAP_H

#include <stdint.h>

/* The lowest rank comes first, then the lowest number. Neither may change while it is in a heap. */
struct heap_node {
    int64_t rank;
    uint64_t number;
    struct heap_node *child;
    struct heap_node *next;
    struct heap_node *previous; /* its parent, if it is the first child */
};

struct heap {
    struct heap_node *first; /* NULL if it is empty */
};

void rl_heap_add(struct heap *heap, struct heap_node *node);
/* The node is in this heap. */
void rl_heap_remove(struct heap *heap, struct heap_node *node);

#endif
