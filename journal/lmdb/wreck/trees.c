/* What is left of LMDB's pages: items from any leaf, the newest state, and the trees that go with
 * it. Every number that comes from the file is checked before it is used. */
#include "journal/lmdb/layout.h"
#include "journal/lmdb/wreck/inside.h"

#define META_MAGIC UINT32_C(0xbeefc0de)

enum {
    MAX_DEPTH = 32
};

struct page {
    const uint8_t *bytes;
    uint16_t flags;
    size_t count; /* of its nodes; 0 if it is no branch or leaf */
};

static struct page page_at(const struct wreck *wreck, uint64_t number)
{
    struct page_header header;
    if (number < META_PAGES || number >= wreck->data.size / PAGE_BYTES)
        return (struct page){0};
    const uint8_t *bytes = wreck->data.data + number * PAGE_BYTES;
    memcpy(&header, bytes, sizeof header);
    if (header.number != number || (header.flags != BRANCH_PAGE && header.flags != LEAF_PAGE) ||
        header.lower < sizeof header || header.lower > PAGE_BYTES)
        return (struct page){0};
    return (struct page){bytes, header.flags, (header.lower - sizeof header) / sizeof(uint16_t)};
}

/* In a branch, the item has only a key. */
static bool read_node(const struct wreck *wreck, const struct page *page, size_t index,
                      struct node *node, struct item *item)
{
    uint16_t offset;
    memcpy(&offset, page->bytes + sizeof(struct page_header) + index * sizeof offset,
           sizeof offset);
    if (offset > PAGE_BYTES - sizeof *node)
        return false;
    memcpy(node, page->bytes + offset, sizeof *node);
    struct reader rest = rl_reader(
        rl_slice(page->bytes + offset + sizeof *node, PAGE_BYTES - offset - sizeof *node));
    *item = (struct item){.key = rl_read_bytes(&rest, node->key_bytes)};
    if (page->flags == BRANCH_PAGE)
        return !rest.failed;
    if (node->flags & NODE_OVERFLOWS) {
        size_t number = SIZE_MAX;
        rl_put_slice((uint8_t *)&number, rl_read_bytes(&rest, sizeof number));
        if (number >= wreck->data.size / PAGE_BYTES)
            return false;
        size_t start = number * PAGE_BYTES + sizeof(struct page_header);
        rest = rl_reader(rl_slice(wreck->data.data + start, wreck->data.size - start));
    }
    /* A value that the end of the file cuts may still hold chunks. */
    size_t size = rl_node_value_bytes(node);
    item->value = rl_read_bytes(&rest, size < rest.left ? size : rest.left);
    return !rest.failed && item->value.size;
}

void rl_wreck_each_item(struct wreck *wreck, leaf_item_fn *each)
{
    for (size_t number = META_PAGES; number < wreck->data.size / PAGE_BYTES; number++) {
        struct page page = page_at(wreck, number);
        struct node node;
        struct item item;
        for (size_t i = 0; page.flags == LEAF_PAGE && i < page.count; i++)
            if (read_node(wreck, &page, i, &node, &item))
                each(wreck, &item);
    }
}

/* ---- Trees ---- */

struct descent {
    struct wreck *wreck;
    leaf_item_fn *each;
    size_t pages_left; /* so that pages which lead to each other end it */
    size_t items;
};

static void descend(struct descent *descent, uint64_t number, unsigned depth)
{
    struct page page = page_at(descent->wreck, number);
    if (depth == MAX_DEPTH || !descent->pages_left)
        return;
    descent->pages_left--;
    for (size_t i = 0; i < page.count; i++) {
        struct node node;
        struct item item;
        if (!read_node(descent->wreck, &page, i, &node, &item))
            continue;
        if (page.flags == BRANCH_PAGE) {
            descend(descent, rl_node_child(&node), depth + 1);
        } else {
            descent->items++;
            descent->each(descent->wreck, &item);
        }
    }
}

/* A root is the leaf that lists the tables. Empty if it has no such item. */
static struct slice find_listed(const struct wreck *wreck, uint64_t root, const char *name,
                                uint16_t flags)
{
    struct page page = page_at(wreck, root);
    struct node node;
    struct item item;
    for (size_t i = 0; page.flags == LEAF_PAGE && i < page.count; i++)
        if (read_node(wreck, &page, i, &node, &item) && node.flags == flags &&
            rl_slice_equal(item.key, rl_slice_of(name)))
            return item.value;
    return rl_slice(NULL, 0);
}

static bool find_table(const struct wreck *wreck, uint64_t root, const char *name,
                       struct tree *tree)
{
    struct slice value = find_listed(wreck, root, name, NODE_IS_TABLE);
    if (value.size != sizeof *tree)
        return false;
    memcpy(tree, value.data, sizeof *tree);
    return true;
}

/* True if it met as many items as the table should have. */
static bool walk_table(struct wreck *wreck, uint64_t root, const char *name, leaf_item_fn *each)
{
    struct tree tree;
    struct descent descent = {wreck, each, wreck->data.size / PAGE_BYTES, 0};
    if (!find_table(wreck, root, name, &tree))
        return false;
    descend(&descent, tree.root, 0);
    return descent.items == tree.entries;
}

/* ---- The state ---- */

/* 0 if they differ at most in what is beside the log. */
static int compare_logs(const struct state *a, const struct state *b)
{
    const uint64_t first[] = {a->chain.epoch, a->chain.position, a->clean, a->pass.stretches,
                              a->next_run};
    const uint64_t second[] = {b->chain.epoch, b->chain.position, b->clean, b->pass.stretches,
                               b->next_run};
    return rl_compare_numbers(first, second, COUNT_OF(first));
}

static bool is_newer(const struct state *a, const struct state *b)
{
    int order = compare_logs(a, b);
    return order ? order > 0 : a->transaction > b->transaction;
}

static void consider_state(struct wreck *wreck, const struct item *item)
{
    struct state state;
    if (rl_state_parse(item, &state) &&
        memcmp(state.chain.store_id, wreck->store_id, STORE_ID_BYTES) == 0 &&
        (!wreck->has_state || is_newer(&state, &wreck->state))) {
        wreck->state = state;
        wreck->has_state = true;
    }
}

static bool read_state(const struct wreck *wreck, uint64_t root, struct state *state)
{
    struct tree tree;
    if (!find_table(wreck, root, "meta", &tree))
        return false;
    struct page page = page_at(wreck, tree.root);
    struct node node;
    struct item item;
    for (size_t i = 0; page.flags == LEAF_PAGE && i < page.count; i++)
        if (read_node(wreck, &page, i, &node, &item) && rl_state_parse(&item, state))
            return true;
    return false;
}

static bool has_newest_stamp(const struct wreck *wreck, uint64_t root)
{
    struct slice stamp = find_listed(wreck, root, STAMP_KEY, 0);
    return stamp.size == sizeof(uint64_t) && rl_get_u64(stamp.data) == wreck->state.stamp;
}

/* A transaction that writes no state copies the stamp, and may have made or dropped a table. */
static bool have_same_tables(const struct wreck *wreck, uint64_t root, uint64_t other)
{
    for (enum table_id table = TABLE_LOG; table < TABLE_COUNT; table++) {
        const char *name = rl_table_name(table);
        if (table != TABLE_INDEX && !rl_slice_equal(find_listed(wreck, root, name, NODE_IS_TABLE),
                                                    find_listed(wreck, other, name, NODE_IS_TABLE)))
            return false;
    }
    return true;
}

/* Returns how many of the two look right. */
static size_t read_newest_meta(const struct wreck *wreck, struct meta_page *newest)
{
    size_t count = 0;
    for (size_t i = 0; i < META_PAGES && (i + 1) * PAGE_BYTES <= wreck->data.size; i++) {
        struct meta_page meta;
        memcpy(&meta, wreck->data.data + i * PAGE_BYTES, sizeof meta);
        if (meta.magic == META_MAGIC && (!count++ || meta.transaction > newest->transaction))
            *newest = meta;
    }
    return count;
}

/* Without meta pages, it is the one with the newest state's stamp. 0 if that is not sure. */
static uint64_t find_root(struct wreck *wreck)
{
    struct meta_page meta = {0};
    size_t metas = read_newest_meta(wreck, &meta), pages = wreck->data.size / PAGE_BYTES;
    struct state state;
    bool has_named_state = metas == META_PAGES && read_state(wreck, meta.tables.root, &state);
    if (has_named_state && wreck->has_state && compare_logs(&state, &wreck->state) == 0) {
        wreck->state = state; /* a later one was never committed */
        return meta.tables.root;
    }
    wreck->is_cut_short =
        wreck->data.size % PAGE_BYTES != 0 ||
        (metas ? meta.last_page >= pages : wreck->state.used_bytes > wreck->data.size);
    /* The newest state that is found may then be an older one. */
    if (!wreck->has_state || wreck->is_cut_short || (metas == META_PAGES && !has_named_state))
        return 0;
    uint64_t root = 0;
    for (size_t number = META_PAGES; number < pages; number++) {
        if (!has_newest_stamp(wreck, number))
            continue;
        if (root && !have_same_tables(wreck, root, number))
            return 0;
        root = number;
    }
    return root;
}

static void note_live(struct wreck *wreck, const struct item *item)
{
    rl_buffer_append(&wreck->live, (const void *)&item->value.data, sizeof item->value.data);
}

static void note_agenda(struct wreck *wreck, const struct item *item)
{
    rl_buffer_append(&wreck->agenda, item, sizeof *item);
}

static int by_address(const void *left, const void *right)
{
    const uint8_t *a = *(const uint8_t *const *)left, *b = *(const uint8_t *const *)right;
    return (a > b) - (a < b);
}

void rl_wreck_follow_trees(struct wreck *wreck)
{
    rl_wreck_each_item(wreck, consider_state);
    wreck->facts.max_bytes = wreck->state.max_bytes;
    uint64_t root = find_root(wreck);
    if (!root)
        return;
    wreck->is_state_last = true;
    (void)walk_table(wreck, root, "log", note_live);
    (void)walk_table(wreck, root, "sealed", note_live);
    (void)walk_table(wreck, root, "snapshots", note_live);
    SORT(const uint8_t *, &wreck->live, by_address);
    if (walk_table(wreck, root, "agenda", note_agenda) && rl_wreck_agenda_is_sound(wreck))
        wreck->facts.agenda_to = wreck->state.chain.position;
}

bool rl_wreck_is_live(const struct wreck *wreck, const uint8_t *value)
{
    return wreck->live.size && bsearch((const void *)&value, wreck->live.data,
                                       wreck->live.size / sizeof value, sizeof value, by_address);
}
