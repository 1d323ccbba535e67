/* Tells a truncated data file from a whole one, before a read past its end can raise SIGBUS.
 *
 * A whole file may be shorter than LMDB's count of pages: those that a transaction both took and
 * freed are never written. So a short file is whole if every missing page is on the free list. That
 * list may itself lie past the end, so it is read here with pread, by LMDB's layout. */
#include "journal/lmdb/database.h"

#include "base/error.h"
#include "base/files.h"
#include "journal/lmdb/folder.h"
#include "journal/lmdb/layout.h"

#include <errno.h>
#include <sys/stat.h>

struct search {
    int descriptor;
    size_t page_bytes;
    size_t present;        /* pages in the file */
    size_t free_beyond;    /* free pages that are not */
    struct buffer pending; /* numbers of the tree's pages that are still to be read */
};

static bool read_at(const struct search *search, size_t offset, void *bytes, size_t size)
{
    return rl_file_read(search->descriptor, bytes, size, offset) == 0;
}

/* A list is a count, then page numbers from the highest down. */
static bool count_list(struct search *search, size_t offset)
{
    size_t count, page;
    if (!read_at(search, offset, &count, sizeof count))
        return false;
    for (size_t i = 1; i <= count; i++) {
        if (!read_at(search, offset + i * sizeof page, &page, sizeof page))
            return false;
        if (page < search->present)
            break;
        search->free_beyond++;
    }
    return true;
}

static bool visit_page(struct search *search, size_t page)
{
    size_t start = page * search->page_bytes;
    struct page_header header;
    if (!read_at(search, start, &header, sizeof header) || header.number != page)
        return false;
    for (size_t slot = sizeof header; slot < header.lower; slot += sizeof(uint16_t)) {
        uint16_t at;
        struct node node;
        if (!read_at(search, start + slot, &at, sizeof at) ||
            !read_at(search, start + at, &node, sizeof node))
            return false;
        if (header.flags & BRANCH_PAGE) {
            rl_buffer_append_u64(&search->pending, rl_node_child(&node));
            continue;
        }
        size_t list = start + at + sizeof node + node.key_bytes;
        if (node.flags & NODE_OVERFLOWS) {
            if (!read_at(search, list, &list, sizeof list))
                return false;
            list = list * search->page_bytes + sizeof header;
        }
        if (!count_list(search, list))
            return false;
    }
    return true;
}

static bool missing_pages_are_free(struct search *search, const MDB_envinfo *info)
{
    struct meta_page meta;
    if (!read_at(search, info->me_last_txnid % 2 * search->page_bytes, &meta, sizeof meta))
        return false;
    rl_buffer_append_u64(&search->pending, meta.free.root);
    for (size_t visits = 0; search->pending.size; visits++) {
        search->pending.size -= sizeof(uint64_t);
        uint64_t page = rl_get_u64(search->pending.data + search->pending.size);
        if (visits > search->present || page >= search->present || !visit_page(search, page))
            return false;
    }
    return search->present + search->free_beyond == info->me_last_pgno + 1;
}

relive_status rl_database_check_length(const struct database *database,
                                       const struct allocator *allocator, relive_error *error)
{
    MDB_envinfo info;
    struct stat file;
    do {
        MDB_stat tree;
        struct search search = {.pending = rl_buffer(allocator)};
        mdb_env_get_fd(database->environment, &search.descriptor);
        mdb_env_stat(database->environment, &tree);
        mdb_env_info(database->environment, &info);
        if (fstat(search.descriptor, &file) != 0)
            return rl_fail_errno(error, errno, "cannot read the size of " DATA_FILE);
        if (tree.ms_psize < PAGE_BYTES)
            return rl_database_fail(MDB_INVALID, "open", error);
        search.page_bytes = tree.ms_psize;
        search.present = (size_t)file.st_size / search.page_bytes;
        bool whole = search.present > info.me_last_pgno || missing_pages_are_free(&search, &info);
        bool starved = search.pending.failed;
        rl_buffer_free(&search.pending);
        if (starved)
            return rl_no_memory(error);
        if (whole)
            return RELIVE_OK;
        /* An owner that committed meanwhile may have reused the pages of the list. */
    } while (rl_database_last_transaction(database) != info.me_last_txnid);
    return rl_fail(error, RELIVE_DAMAGED,
                   DATA_FILE " is truncated: its %lld bytes are too few for its %zu pages; restore "
                             "it from a backup",
                   (long long)file.st_size, info.me_last_pgno + 1);
}
