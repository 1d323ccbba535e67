/* The commit ring's file: writing a batch, and reading the chain back. */
#include "journal/lmdb/ring.h"

#include "base/error.h"
#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SWEEP_BYTES = 256 << 10 /* written or read at once, when going over the whole file */
};

relive_status rl_ring_open(struct ring *ring, const char *path, bool writable, relive_error *error)
{
    struct stat file;
    ring->descriptor = open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);
    if (ring->descriptor < 0 && errno == ENOENT)
        return rl_fail(error, RELIVE_DAMAGED, "the commit ring %s is missing", path);
    if (ring->descriptor < 0 || fstat(ring->descriptor, &file) != 0) {
        int number = errno;
        rl_ring_close(ring);
        return rl_fail_errno(error, number, "cannot open %s", path);
    }
    if ((size_t)file.st_size != ring->bytes) {
        rl_ring_close(ring);
        return rl_fail(error, RELIVE_DAMAGED, "the commit ring %s has %lld bytes instead of %zu",
                       path, (long long)file.st_size, ring->bytes);
    }
    return RELIVE_OK;
}

void rl_ring_close(struct ring *ring)
{
    if (ring->descriptor >= 0)
        close(ring->descriptor);
    ring->descriptor = -1;
    ring->direct = false;
}

/* Direct writes take a quarter less time and half the CPU at 128 KB. Where the file system will not
 * have them, which it may say at either call, the page cache does as well. */
static int write_pages(struct ring *ring, const uint8_t *bytes, size_t size, size_t offset)
{
    if (!ring->direct) {
        ring->direct = true;
        fcntl(ring->descriptor, F_SETFL, O_DIRECT);
    }
    int result = rl_file_write(ring->descriptor, bytes, size, offset);
    if (result == EINVAL && fcntl(ring->descriptor, F_SETFL, 0) == 0)
        result = rl_file_write(ring->descriptor, bytes, size, offset);
    return result;
}

static size_t sweep_size(const struct ring *ring, size_t offset)
{
    return ring->bytes - offset < SWEEP_BYTES ? ring->bytes - offset : SWEEP_BYTES;
}

relive_status rl_ring_create(struct ring *ring, const char *path, relive_error *error)
{
    struct batch *zeros = rl_batch_allocate(ring->allocator, SWEEP_BYTES);
    if (!zeros)
        return rl_no_memory(error);
    memset(zeros->bytes, 0, SWEEP_BYTES);
    /* Really written, so that a commit's sync has no allocation to record, and no disk to fill. */
    ring->descriptor = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int result = ring->descriptor < 0 ? errno : 0;
    for (size_t offset = 0; result == 0 && offset < ring->bytes; offset += SWEEP_BYTES)
        result = write_pages(ring, zeros->bytes, sweep_size(ring, offset), offset);
    if (result == 0 && fsync(ring->descriptor) != 0)
        result = errno;
    rl_release(ring->allocator, zeros);
    return result == 0 ? RELIVE_OK : rl_fail_errno(error, result, "cannot create %s", path);
}

bool rl_ring_takes(const struct ring *ring, const struct batch *batch)
{
    return rl_whole_pages(batch->size) <= ring->bytes / 2;
}

void rl_ring_place(const struct ring *ring, size_t offset, struct batch *batch)
{
    size_t size = rl_whole_pages(batch->size);
    bool fits = size <= ring->bytes - offset;
    batch->ring_end = fits ? offset + size : size;
    batch->ring_span = fits ? size : ring->bytes - offset + size;
}

relive_status rl_ring_sync(const struct ring *ring, relive_error *error)
{
    /* A file system that is read-only has nothing left to sync. */
    if (fdatasync(ring->descriptor) != 0 && (ring->direct || (errno != EROFS && errno != EINVAL)))
        return rl_fail_errno(error, errno, "cannot sync the commit ring");
    return RELIVE_OK;
}

relive_status rl_ring_write(struct ring *ring, const struct batch *batch, relive_error *error)
{
    size_t size = rl_whole_pages(batch->size);
    int result = write_pages(ring, batch->bytes, size, batch->ring_end - size);
    if (result != 0) {
        rl_error_set_errno(error, result, "cannot write to the commit ring");
        /* Room is refused a page at a time, and a batch that lacks a page is never taken over. */
        bool refused = result == ENOSPC || result == EDQUOT;
        return rl_context(error, refused ? RELIVE_NOT_STORED : RELIVE_UNKNOWN, "the commit failed");
    }
    if (rl_ring_sync(ring, error) != RELIVE_OK)
        return rl_context(error, RELIVE_UNKNOWN, "the commit failed");
    return RELIVE_OK;
}

/* Reads on until `bytes` holds `size` bytes of the ring from `offset`. */
static relive_status read_up_to(const struct ring *ring, size_t offset, size_t size,
                                struct buffer *bytes, relive_error *error)
{
    size_t had = bytes->size;
    if (size <= had)
        return RELIVE_OK;
    /* Twice as much each time, so that a long batch takes few calls. */
    size_t wanted = rl_whole_pages(size > 2 * had ? size : 2 * had);
    if (wanted > ring->bytes - offset)
        wanted = ring->bytes - offset;
    uint8_t *room = rl_buffer_extend(bytes, wanted - had);
    if (!room)
        return rl_no_memory(error);
    int result = rl_file_read(ring->descriptor, room, wanted - had, offset + had);
    return result == 0 ? RELIVE_OK : rl_fail_errno(error, result, "cannot read the commit ring");
}

/* Reads the block that is `at` bytes past `offset`, if it is intact and lies past the chain.
 * Otherwise the block's `last` is 0. */
static relive_status read_block(const struct ring *ring, const struct chain *chain, size_t offset,
                                size_t at, struct buffer *bytes, struct block *block,
                                relive_error *error)
{
    *block = (struct block){0};
    size_t room = ring->bytes - offset - at;
    if (room < BLOCK_HEADER_BYTES)
        return RELIVE_OK;
    relive_status status = read_up_to(ring, offset, at + BLOCK_HEADER_BYTES, bytes, error);
    if (status != RELIVE_OK)
        return status;
    size_t size = rl_block_claimed_size(bytes->data + at, chain->store_id);
    if (!size || size > room || rl_block_parse(bytes->data + at).first <= chain->position)
        return RELIVE_OK;
    status = read_up_to(ring, offset, at + size, bytes, error);
    if (status == RELIVE_OK &&
        !rl_block_read(rl_slice(bytes->data + at, size), chain->store_id, block))
        *block = (struct block){0};
    return status;
}

static relive_status read_batch_at(const struct ring *ring, struct chain chain, size_t offset,
                                   struct buffer *bytes, struct batch **batch, relive_error *error)
{
    size_t size = 0;
    struct block block;
    rl_buffer_clear(bytes);
    do {
        relive_status status = read_block(ring, &chain, offset, size, bytes, &block, error);
        if (status != RELIVE_OK || !block.last || !rl_chain_extend(&chain, &block))
            return status;
        size += BLOCK_HEADER_BYTES + block.payload.size;
    } while (!(block.flags & BLOCK_ENDS_BATCH));

    *batch = rl_batch_allocate(ring->allocator, size);
    if (!*batch)
        return rl_no_memory(error);
    rl_put_slice((*batch)->bytes, rl_slice(bytes->data, size));
    (*batch)->size = size;
    (*batch)->end = chain;
    return RELIVE_OK;
}

relive_status rl_ring_read(const struct ring *ring, const struct chain *chain, size_t offset,
                           struct batch **batch, relive_error *error)
{
    *batch = NULL;
    struct buffer bytes = rl_buffer(ring->allocator);
    relive_status status = read_batch_at(ring, *chain, offset, &bytes, batch, error);
    if (status == RELIVE_OK && !*batch && offset > 0)
        status = read_batch_at(ring, *chain, 0, &bytes, batch, error);
    if (*batch)
        rl_ring_place(ring, offset, *batch);
    rl_buffer_free(&bytes);
    return status;
}

static bool starts_later_batch(const struct block *block, const struct chain *chain)
{
    return block->flags & BLOCK_STARTS_BATCH && block->epoch == chain->epoch &&
           block->first > chain->position + 1;
}

relive_status rl_ring_find_later(const struct ring *ring, const struct chain *chain,
                                 uint64_t *first, relive_error *error)
{
    struct buffer pages = rl_buffer(ring->allocator);
    struct buffer bytes = rl_buffer(ring->allocator);
    relive_status status = RELIVE_OK;
    *first = 0;
    for (size_t offset = 0; status == RELIVE_OK && offset < ring->bytes; offset += PAGE_BYTES) {
        if (offset % SWEEP_BYTES == 0) {
            rl_buffer_clear(&pages);
            status = read_up_to(ring, offset, sweep_size(ring, offset), &pages, error);
            if (status != RELIVE_OK || !pages.data)
                break;
        }
        struct block block = rl_block_parse(pages.data + offset % SWEEP_BYTES);
        if (!starts_later_batch(&block, chain) || (*first && block.first >= *first))
            continue;
        rl_buffer_clear(&bytes);
        status = read_block(ring, chain, offset, 0, &bytes, &block, error);
        if (starts_later_batch(&block, chain))
            *first = block.first;
    }
    rl_buffer_free(&pages);
    rl_buffer_free(&bytes);
    return status;
}
