/* The walk over LMDB's trees: page numbers, flags, bounds, the order of keys, the counts of items,
 * and that no page is used twice, or both used and free. A page that is neither harms nothing. */
#include "journal/lmdb/pages.h"

#include "base/error.h"
#include "base/files.h"
#include "journal/lmdb/generation.h"
#include "journal/lmdb/layout.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

enum {
    MAX_DEPTH = 32, /* of LMDB's cursors */
    TREE_OF_TABLES = TABLE_COUNT,
    TREE_OF_FREE_PAGES,
};

/* A page on the way from the root. Its keys belong from `low` up to before `high`, where those are
 * not empty. */
struct level {
    uint64_t number;
    uint8_t *bytes;
    bool is_leaf;
    size_t nodes, next;
    struct slice low, high;
};

struct walk {
    const struct allocator *allocator;
    int descriptor;
    size_t page_bytes;
    size_t file_bytes;
    struct meta_page meta;
    uint8_t *taken; /* a bit for each page */
    struct tree tables[TABLE_COUNT];
    bool has_table[TABLE_COUNT];
    struct buffer value;
    item_fn *each;
    void *context;
    struct page_report *report;
    relive_status status;
    relive_error *error;

    /* Of the tree that is being walked. */
    size_t tree;
    size_t items;
    size_t visits;
};

static void note_fault(struct walk *walk, uint64_t page, const char *fault)
{
    struct page_report *report = walk->report;
    const char *tree = walk->tree == TREE_OF_FREE_PAGES ? "free list"
                       : walk->tree == TREE_OF_TABLES   ? "list of tables"
                                                        : rl_table_name((enum table_id)walk->tree);
    if (!rl_pages_broken(report))
        rl_error_set(&report->first_fault, RELIVE_DAMAGED,
                     "LMDB's own pages are damaged: page %" PRIu64 " of " DATA_FILE " (%s) %s",
                     page, tree, fault);
    bool is_derived = walk->tree >= TABLE_INDEX && walk->tree < TABLE_COUNT;
    *(is_derived ? &report->index_broken : &report->others_broken) = true;
}

static bool read_at(struct walk *walk, uint64_t page, size_t offset, void *bytes, size_t size)
{
    int result = rl_file_read(walk->descriptor, bytes, size, page * walk->page_bytes + offset);
    if (result == ENODATA)
        note_fault(walk, page, "is past the end of the file");
    else if (result != 0)
        walk->status = rl_fail_errno(walk->error, result, "cannot read " DATA_FILE);
    return result == 0;
}

/* False if there are no such pages. */
static bool take_pages(struct walk *walk, uint64_t first, size_t count)
{
    if (first < META_PAGES || first > walk->meta.last_page ||
        count > walk->meta.last_page - first + 1) {
        note_fault(walk, first, "is named, but out of bounds");
        return false;
    }
    for (uint64_t page = first; page < first + count; page++) {
        if (walk->taken[page / 8] >> page % 8 & 1)
            note_fault(walk, page, "is used twice, or both used and free");
        walk->taken[page / 8] |= (uint8_t)(1U << page % 8);
    }
    return true;
}

static void check_header(struct walk *walk, const struct page_header *header, uint64_t page,
                         uint16_t flags)
{
    if (header->number != page)
        note_fault(walk, page, "bears another number");
    if (header->flags != flags)
        note_fault(walk, page, "has the wrong flags");
}

/* ---- Nodes ---- */

struct found_node {
    struct node head;
    struct slice key;
    struct slice rest; /* what follows the key */
    size_t offset;     /* 0 if it is not within the page */
    size_t bytes;      /* 0 if it is of no use */
};

static struct found_node node_at(const struct walk *walk, const struct level *level, size_t index)
{
    struct found_node node = {0};
    uint16_t offset;
    memcpy(&offset, level->bytes + sizeof(struct page_header) + index * sizeof offset,
           sizeof offset);
    if (offset % 2 || offset < sizeof(struct page_header) + (index + 1) * sizeof offset ||
        offset + sizeof node.head > walk->page_bytes)
        return node;
    memcpy(&node.head, level->bytes + offset, sizeof node.head);
    size_t rest =
        node.head.flags & NODE_OVERFLOWS ? sizeof(size_t) : rl_node_value_bytes(&node.head);
    rest = level->is_leaf ? rest : 0;
    size_t bytes = sizeof node.head + node.head.key_bytes + rest;
    if (bytes > walk->page_bytes - offset) {
        /* A branch's child can be reached without its key. */
        node.bytes = level->is_leaf ? 0 : sizeof node.head;
        return node;
    }
    node.key = rl_slice(level->bytes + offset + sizeof node.head, node.head.key_bytes);
    node.rest = rl_slice(node.key.data + node.key.size, rest);
    node.offset = offset;
    node.bytes = bytes + bytes % 2;
    return node;
}

/* The nodes fill the page from `upper` on exactly, which gives their count even if `lower` is
 * damaged. */
static size_t count_nodes(struct walk *walk, const struct level *level,
                          const struct page_header *header)
{
    size_t most = (walk->page_bytes - sizeof *header) / (sizeof(uint16_t) + sizeof(struct node));
    size_t count = 0, filled = header->upper;
    for (; filled < walk->page_bytes && count < most; count++) {
        struct found_node node = node_at(walk, level, count);
        if (node.offset < header->upper)
            break;
        filled += node.bytes;
    }
    bool exact = count && filled == walk->page_bytes;
    size_t fewest = level->is_leaf || walk->tree == TREE_OF_FREE_PAGES ? 1 : 2;
    if (!exact || count < fewest || header->lower != sizeof *header + count * sizeof(uint16_t))
        note_fault(walk, level->number, "has nodes that do not fit its bounds");
    if (exact || header->lower < sizeof *header)
        return count;
    count = (header->lower - sizeof *header) / sizeof(uint16_t);
    return count < most ? count : most;
}

static size_t number_in(const uint8_t *bytes)
{
    size_t number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

static bool is_before(const struct walk *walk, struct slice left, struct slice right)
{
    if (walk->tree == TREE_OF_FREE_PAGES)
        return left.size == sizeof(size_t) && right.size == sizeof(size_t) &&
               number_in(left.data) < number_in(right.data);
    int order = memcmp(left.data, right.data, left.size < right.size ? left.size : right.size);
    return order < 0 || (order == 0 && left.size < right.size);
}

static void check_key(struct walk *walk, const struct level *level, size_t index, struct slice key)
{
    /* A branch's first key is not used. */
    size_t first = level->is_leaf ? 0 : 1;
    if (index < first)
        return;
    struct slice before = index > first ? node_at(walk, level, index - 1).key : rl_slice(NULL, 0);
    if (!key.size || (before.size && !is_before(walk, before, key)) ||
        (level->low.size && is_before(walk, key, level->low)) ||
        (level->high.size && !is_before(walk, key, level->high)))
        note_fault(walk, level->number, "has a key out of order");
}

/* ---- Values ---- */

/* Checks an overflowing value's pages. If `value` is not NULL, it gets the bytes. */
static bool follow_overflow(struct walk *walk, const struct found_node *node, struct slice *value)
{
    struct page_header header;
    uint32_t pages;
    size_t first = number_in(node->rest.data), size = rl_node_value_bytes(&node->head);
    size_t needed = (sizeof header + size + walk->page_bytes - 1) / walk->page_bytes;
    if (!take_pages(walk, first, needed) || !read_at(walk, first, 0, &header, sizeof header))
        return false;
    check_header(walk, &header, first, OVERFLOW_PAGE);
    memcpy(&pages, (const uint8_t *)&header + offsetof(struct page_header, lower), sizeof pages);
    /* A value that shrank within one transaction keeps its pages. */
    if (pages < needed)
        note_fault(walk, first, "claims too few pages for its value");
    else if (pages > needed)
        take_pages(walk, first + needed, pages - needed);
    if (!value || size > walk->file_bytes)
        return false;
    rl_buffer_reserve(&walk->value, size + 1);
    if (walk->value.failed) {
        walk->status = rl_no_memory(walk->error);
        return false;
    }
    *value = rl_slice(walk->value.data, size);
    return read_at(walk, first, sizeof header, walk->value.data, size);
}

/* Under the transaction that freed them: a count, then page numbers from the highest down. */
static void check_free_pages(struct walk *walk, uint64_t page, const struct item *item)
{
    size_t room = item->value.size / sizeof(size_t);
    if (item->key.size != sizeof(size_t) || number_in(item->key.data) > walk->meta.transaction ||
        !room || number_in(item->value.data) >= room) {
        note_fault(walk, page, "has a malformed list");
        return;
    }
    size_t above = SIZE_MAX;
    for (size_t i = 1; i <= number_in(item->value.data); i++) {
        size_t free_page = number_in(item->value.data + i * sizeof free_page);
        if (free_page >= above)
            note_fault(walk, page, "has a list out of order");
        take_pages(walk, free_page, 1);
        above = free_page;
    }
}

static void note_table(struct walk *walk, uint64_t page, const struct item *item)
{
    for (enum table_id table = 0; table < TABLE_COUNT; table++) {
        if (rl_slice_equal(item->key, rl_slice_of(rl_table_name(table))) &&
            item->value.size == sizeof(struct tree)) {
            memcpy(&walk->tables[table], item->value.data, sizeof(struct tree));
            walk->has_table[table] = true;
            return;
        }
    }
    note_fault(walk, page, "names a table that a store does not have");
}

static bool is_stamp(const struct item *item)
{
    return rl_slice_equal(item->key, rl_slice_of(STAMP_KEY)) &&
           item->value.size == sizeof(uint64_t);
}

static void visit_item(struct walk *walk, uint64_t page, const struct found_node *node)
{
    struct item item = {node->key, node->rest};
    bool wanted = walk->tree >= TABLE_COUNT || (walk->each && walk->tree < TABLE_INDEX);
    walk->items++;
    bool is_table = walk->tree == TREE_OF_TABLES && !is_stamp(&item);
    if (is_table ? node->head.flags != NODE_IS_TABLE : node->head.flags > NODE_OVERFLOWS)
        note_fault(walk, page, "has a node with the wrong flags");
    if (node->head.flags & NODE_OVERFLOWS)
        wanted = follow_overflow(walk, node, wanted ? &item.value : NULL);
    if (!wanted)
        return;
    if (walk->tree == TREE_OF_FREE_PAGES)
        check_free_pages(walk, page, &item);
    else if (is_table)
        note_table(walk, page, &item);
    else if (walk->tree < TABLE_COUNT)
        walk->status = walk->each(walk->context, (enum table_id)walk->tree, &item, walk->error);
}

/* ---- Trees ---- */

/* Reads the page that `level` names. The count of visits ends a walk that damage has made loop. */
static bool enter_page(struct walk *walk, struct level *level)
{
    struct page_header header;
    if (!take_pages(walk, level->number, 1) || walk->visits++ > 2 * walk->meta.last_page ||
        !read_at(walk, level->number, 0, level->bytes, walk->page_bytes))
        return false;
    memcpy(&header, level->bytes, sizeof header);
    check_header(walk, &header, level->number, level->is_leaf ? LEAF_PAGE : BRANCH_PAGE);
    level->nodes = count_nodes(walk, level, &header);
    return true;
}

static void walk_pages(struct walk *walk, const struct tree *tree, uint8_t *room)
{
    struct level levels[MAX_DEPTH];
    levels[0] = (struct level){.number = tree->root, .is_leaf = tree->depth == 1};
    levels[0].bytes = room;
    for (size_t depth = enter_page(walk, levels); depth && walk->status == RELIVE_OK;) {
        struct level *level = &levels[depth - 1];
        if (level->next == level->nodes) {
            depth--;
            continue;
        }
        size_t index = level->next++;
        struct found_node node = node_at(walk, level, index);
        if (!node.bytes)
            continue;
        check_key(walk, level, index, node.key);
        if (level->is_leaf) {
            visit_item(walk, level->number, &node);
            continue;
        }
        levels[depth] = (struct level){
            .number = rl_node_child(&node.head),
            .bytes = level->bytes + walk->page_bytes,
            .is_leaf = depth + 1 == tree->depth,
            .low = index ? node.key : level->low,
            .high = level->next < level->nodes ? node_at(walk, level, index + 1).key : level->high};
        depth += enter_page(walk, &levels[depth]);
    }
}

static void walk_tree(struct walk *walk, size_t id, const struct tree *tree)
{
    if (walk->status != RELIVE_OK)
        return;
    walk->tree = id;
    walk->items = walk->visits = 0;
    if (tree->flags != (id == TREE_OF_FREE_PAGES ? MDB_INTEGERKEY : 0) || tree->depth > MAX_DEPTH ||
        (tree->depth == 0) != (tree->root == SIZE_MAX))
        note_fault(walk, tree->root, "is the root of a tree with the wrong flags or depth");
    if (tree->depth && tree->depth <= MAX_DEPTH) {
        uint8_t *room = rl_allocate(walk->allocator, tree->depth * walk->page_bytes);
        if (room)
            walk_pages(walk, tree, room);
        else
            walk->status = rl_no_memory(walk->error);
        rl_release(walk->allocator, room);
    }
    if (walk->items != tree->entries)
        note_fault(walk, tree->root, "leads to another number of items than its tree claims");
}

/* The transaction keeps its trees from being reused, but the next but one takes its meta page. */
static bool read_meta(struct walk *walk, const struct database *database)
{
    struct meta_page again;
    uint64_t transaction = walk->report->transaction, page = transaction % META_PAGES;
    walk->tree = TREE_OF_TABLES;
    if (!read_at(walk, page, 0, &walk->meta, sizeof walk->meta) ||
        !read_at(walk, page, 0, &again, sizeof again))
        return false;
    if (walk->meta.transaction == transaction && again.transaction == transaction &&
        again.tables.root == walk->meta.tables.root)
        return true;
    if (rl_database_last_transaction(database) > transaction)
        walk->report->overtaken = true;
    else
        note_fault(walk, page, "is of another transaction");
    return false;
}

relive_status rl_pages_walk(struct view *view, item_fn *each, void *context,
                            struct page_report *report, relive_error *error)
{
    struct database *database = &view->generation->database;
    const struct allocator *allocator = view->generation->host->allocator;
    struct walk walk = {.allocator = allocator,
                        .value = rl_buffer(allocator),
                        .each = each,
                        .context = context,
                        .report = report,
                        .error = error};
    MDB_stat statistics;
    struct stat file;
    *report = (struct page_report){0};
    if (!view->transaction)
        walk.status = rl_database_begin_read(database, false, &view->transaction, error);
    if (walk.status != RELIVE_OK)
        return walk.status;
    mdb_env_get_fd(database->environment, &walk.descriptor);
    mdb_env_stat(database->environment, &statistics);
    if (fstat(walk.descriptor, &file) != 0)
        return rl_fail_errno(error, errno, "cannot read the size of " DATA_FILE);
    walk.page_bytes = statistics.ms_psize;
    walk.file_bytes = (size_t)file.st_size;
    report->transaction = mdb_txn_id(view->transaction);
    if (!read_meta(&walk, database))
        return walk.status;
    walk.taken = rl_allocate_zeroed(allocator, walk.meta.last_page / 8 + 1, 1);
    if (!walk.taken)
        return rl_no_memory(error);

    /* The derived tables are last, so that they get the blame for a page that they share. */
    walk_tree(&walk, TREE_OF_TABLES, &walk.meta.tables);
    for (size_t table = 0; table < TABLE_INDEX; table++)
        if (walk.has_table[table])
            walk_tree(&walk, table, &walk.tables[table]);
    walk_tree(&walk, TREE_OF_FREE_PAGES, &walk.meta.free);
    for (size_t table = TABLE_INDEX; table < TABLE_COUNT; table++)
        if (walk.has_table[table])
            walk_tree(&walk, table, &walk.tables[table]);
    report->snapshot_chunks = walk.tables[TABLE_SNAPSHOTS].entries;
    rl_release(allocator, walk.taken);
    rl_buffer_free(&walk.value);
    return walk.status;
}
