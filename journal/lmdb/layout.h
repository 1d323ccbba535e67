/* How LMDB lays out its file, for those who read it without trusting it. */
#ifndef RELIVE_JOURNAL_LMDB_LAYOUT_H
#define RELIVE_JOURNAL_LMDB_LAYOUT_H

#include <endian.h>
#include <stddef.h>
#include <stdint.h>

enum {
    BRANCH_PAGE = 1,
    LEAF_PAGE = 2,
    OVERFLOW_PAGE = 4,
    META_PAGES = 2,
    NODE_OVERFLOWS = 1,
    NODE_IS_TABLE = 2,
    /* The handles of LMDB's own two trees. */
    FREE_LIST = 0,
    TABLE_OF_TABLES = 1,
};

/* Offsets of nodes follow it up to `lower`, and the nodes fill the page from `upper` on. An
 * overflow page has a count of pages in the place of those two. */
struct page_header {
    size_t number;
    uint16_t padding, flags, lower, upper;
};

struct tree {
    uint32_t page_bytes; /* only in the tree of free pages */
    uint16_t flags, depth;
    size_t branch_pages, leaf_pages, overflow_pages, entries, root;
};

struct meta_page {
    struct page_header header;
    uint32_t magic, version;
    size_t address, map_bytes;
    struct tree free, tables;
    size_t last_page, transaction;
};

/* Its key follows, and in a leaf the value or the number of the value's overflow page. */
struct node {
#if __BYTE_ORDER == __LITTLE_ENDIAN
    uint16_t low, high;
#else
    uint16_t high, low;
#endif
    uint16_t flags, key_bytes;
};

static inline size_t rl_node_value_bytes(const struct node *node)
{
    return node->low | (size_t)node->high << 16;
}

static inline uint64_t rl_node_child(const struct node *node)
{
    return rl_node_value_bytes(node) | (uint64_t)node->flags << 32;
}

#endif
