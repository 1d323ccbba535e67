/* Ranks, and moving a span along them. */
#include "journal/agenda/span.h"

#include "base/error.h"

enum {
    FULL_PAGE_BYTES = 1 << 20,
    LIST_END = 2,
    OWNER_END = LIST_END + 16,
    LANE_END = LIST_END + 4,
};

static const uint64_t sign_bit = UINT64_C(1) << 63;

struct rank rl_rank_by_key(const struct agenda_key *key)
{
    struct rank rank = {{RANK_BY_KEY, key->list}};
    rl_put_u64(rank.bytes + LIST_END, key->owner.high);
    rl_put_u64(rank.bytes + LIST_END + 8, key->owner.low);
    rl_put_u64(rank.bytes + OWNER_END, key->major);
    rl_put_u64(rank.bytes + OWNER_END + 8, key->minor);
    return rank;
}

struct agenda_key rl_rank_key(const struct rank *rank)
{
    const uint8_t *bytes = rank->bytes;
    return (struct agenda_key){
        .list = bytes[1],
        .owner = {rl_get_u64(bytes + LIST_END), rl_get_u64(bytes + LIST_END + 8)},
        .major = rl_get_u64(bytes + OWNER_END),
        .minor = rl_get_u64(bytes + OWNER_END + 8)};
}

struct rank rl_rank_by_due(uint8_t list, struct due due, struct place place)
{
    struct rank rank = {{RANK_BY_DUE, list}};
    rl_put_u32(rank.bytes + LIST_END, due.lane);
    rl_put_u64(rank.bytes + LANE_END, (uint64_t)due.time ^ sign_bit);
    rl_put_u64(rank.bytes + LANE_END + 8, place.position);
    rl_put_u32(rank.bytes + LANE_END + 16, place.index);
    return rank;
}

struct due rl_rank_due(const struct rank *rank)
{
    return (struct due){rl_get_u32(rank->bytes + LIST_END),
                        (int64_t)(rl_get_u64(rank->bytes + LANE_END) ^ sign_bit)};
}

struct agenda_span rl_span_of_scan(const struct agenda_scan *scan)
{
    if (scan->order == AGENDA_BY_DUE)
        return (struct agenda_span){.from = rl_rank_by_due(scan->key.list, scan->due, scan->place),
                                    .shared = LANE_END,
                                    .limit = scan->limit,
                                    .skipped_shards = scan->skipped_shards};
    return (struct agenda_span){.from = rl_rank_by_key(&scan->key),
                                .shared = scan->order == AGENDA_OF_OWNER ? OWNER_END : LIST_END,
                                .limit = scan->limit,
                                .skipped_shards = scan->skipped_shards};
}

struct agenda_span rl_span_of_key(const struct agenda_key *key)
{
    return (struct agenda_span){.from = rl_rank_by_key(key), .shared = KEY_RANK_BYTES, .limit = 1};
}

void rl_span_update_scan(const struct agenda_span *span, struct agenda_scan *scan)
{
    scan->more = span->more && !span->is_spent;
    if (scan->order != AGENDA_BY_DUE) {
        scan->key = rl_rank_key(&span->from);
        return;
    }
    const uint8_t *time = span->from.bytes + LANE_END;
    scan->due.time = (int64_t)(rl_get_u64(time) ^ sign_bit);
    scan->place = (struct place){rl_get_u64(time + 8), rl_get_u32(time + 16)};
}

bool rl_span_is_full(const struct agenda_span *span, const struct agenda_page *page)
{
    return page->count && (page->count >= span->limit || span->bytes >= FULL_PAGE_BYTES);
}

void rl_span_pass(struct agenda_span *span, const struct rank *rank)
{
    struct rank next = *rank;
    size_t at = rl_rank_slice(rank).size;
    while (at > span->shared && ++next.bytes[at - 1] == 0)
        at--;
    span->is_spent = at == span->shared;
    span->from = span->is_spent ? *rank : next;
}

relive_status rl_span_take(struct agenda_span *span, const struct rank *rank,
                           const struct agenda_entry *entry, struct agenda_page *page,
                           relive_error *error)
{
    struct agenda_entry *entries = rl_grow_array(page->arena.allocator, page->entries,
                                                 &page->capacity, page->count + 1, sizeof *entries);
    if (!entries)
        return rl_no_memory(error);
    page->entries = entries;
    const char *value = rl_arena_copy_text(&page->arena, entry->value.data, entry->value.size);
    if (!value)
        return rl_no_memory(error);
    entries[page->count] = *entry;
    entries[page->count++].value = rl_slice(value, entry->value.size);
    span->bytes += entry->value.size;
    rl_span_pass(span, rank);
    return RELIVE_OK;
}
