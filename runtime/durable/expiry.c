/* Expiries as entries of the agenda. */
#include "runtime/durable/expiry.h"

#include "base/hash.h"

enum {
    TIME_BYTES = 8
};

uint32_t rl_expiry_lane(struct slice kind, enum expiry_queue queue)
{
    return (uint32_t)rl_hash(kind, 0) / QUEUE_COUNT * QUEUE_COUNT + queue;
}

relive_status rl_expiry_put(struct draft *draft, const struct expiry *expiry, relive_error *error)
{
    struct slice name = expiry->name, kind = name;
    const uint8_t *slash = memchr(name.data, '/', name.size);
    if (slash)
        kind.size = (size_t)(slash - name.data);
    const struct agenda_put put = {
        .key = {LIST_EXPIRIES, rl_digest(name), expiry->snapshot_seq, expiry->cause},
        .has_due = true,
        .due = {rl_expiry_lane(kind, expiry->queue), expiry->waits_for},
        .size = TIME_BYTES + name.size + 1};
    uint8_t *value;
    relive_status status = rl_draft_put(draft, &put, &value, NULL, error);
    if (status != RELIVE_OK)
        return status;
    rl_put_u64(value, (uint64_t)expiry->finished_at);
    *rl_put_slice(value + TIME_BYTES, name) = 0;
    return RELIVE_OK;
}

bool rl_expiry_read(const struct agenda_entry *entry, struct expiry *expiry)
{
    struct slice value = entry->value;
    if (value.size < TIME_BYTES + 2 || value.data[value.size - 1] ||
        entry->key.minor > EXPIRY_FINISH)
        return false;
    *expiry =
        (struct expiry){.name = rl_slice(value.data + TIME_BYTES, value.size - TIME_BYTES - 1),
                        .cause = (enum expiry_cause)entry->key.minor,
                        .snapshot_seq = entry->key.major,
                        .finished_at = (int64_t)rl_get_u64(value.data),
                        .queue = (enum expiry_queue)(entry->due.lane % QUEUE_COUNT),
                        .waits_for = entry->due.time};
    return true;
}
