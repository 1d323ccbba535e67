/* The floor: what the disk allows. It overwrites a zeroed file with each batch's names and events,
 * from a fresh page, and syncs. */
#include "candidate.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    FILE_BYTES = 16 << 20,
};

struct candidate {
    int file;
    size_t offset;
    size_t event_bytes;
    uint8_t *bytes; /* FILE_BYTES of them */
};

static void write_synced(struct candidate *candidate, size_t size, size_t step)
{
    if (size > FILE_BYTES)
        die("a batch must fit in %d bytes", FILE_BYTES);
    if (candidate->offset + size > FILE_BYTES)
        candidate->offset = 0;
    for (size_t end = candidate->offset + size; candidate->offset < end; candidate->offset += step)
        if (pwrite(candidate->file, candidate->bytes + candidate->offset, step,
                   (off_t)candidate->offset) != (ssize_t)step)
            die("cannot write: %s", strerror(errno));
    if (fdatasync(candidate->file) != 0)
        die("cannot sync: %s", strerror(errno));
}

struct candidate *candidate_open(const struct settings *settings)
{
    struct candidate *candidate = allocate(1, sizeof *candidate);
    candidate->bytes = allocate(1, FILE_BYTES);
    candidate->file = open(settings->store, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (candidate->file < 0)
        die("%s: %s", settings->store, strerror(errno));
    /* A page at a time. After one large write the kernel may cache the file in large pieces, and
     * would then write a whole piece back for each page that changes. */
    write_synced(candidate, FILE_BYTES, PAGE_BYTES);

    /* The events are made beforehand, so that the runs time the disk alone. */
    struct work work;
    work_open(&work, settings->actors);
    size_t used = 0;
    do {
        struct item item;
        work_next(&work, &item);
        memcpy(candidate->bytes + used, item.actor, item.actor_size);
        used += item.actor_size;
        used += ledger__posted__pack(&item.event, candidate->bytes + used);
    } while (used + ACTOR_NAME_BYTES + PACKED_EVENT_BYTES <= FILE_BYTES);
    candidate->event_bytes = used / work.made;
    work_close(&work);
    return candidate;
}

void candidate_store(struct candidate *candidate, struct work *work, uint64_t count,
                     uint64_t in_flight)
{
    (void)work;
    size_t size = (in_flight * candidate->event_bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    for (uint64_t done = 0; done < count; done += in_flight)
        write_synced(candidate, size, size);
}

void candidate_drain(struct candidate *candidate)
{
    (void)candidate;
}

bool candidate_read_back(struct candidate *candidate, const char *actor, struct digest *all,
                         struct digest *history)
{
    (void)actor;
    (void)all;
    (void)history;
    close(candidate->file);
    free(candidate->bytes);
    free(candidate);
    return false;
}
