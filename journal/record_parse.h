/* rl_record_read's work, inline, for the loops that look at every record of a block or a list. */
#ifndef RELIVE_JOURNAL_RECORD_PARSE_H
#define RELIVE_JOURNAL_RECORD_PARSE_H

#include "journal/record.h"

/* A varint that must end before `end`. Returns what follows it, or NULL. */
static inline const uint8_t *rl_record_number(const uint8_t *at, const uint8_t *end,
                                              uint64_t *number)
{
    *number = 0;
#pragma GCC unroll 10
    for (unsigned shift = 0; shift < 64; shift += 7) {
        if (at == end)
            return NULL;
        *number |= (uint64_t)(*at & 0x7f) << shift;
        if (*at++ < 0x80)
            return at;
    }
    return NULL;
}

/* The record that the bytes start with. False, and `record` is as it was, if that is malformed. */
static ALWAYS_INLINE bool rl_record_parse(struct slice bytes, struct record *record)
{
    if (!bytes.size)
        return false;
    uint64_t size, name_size, seq_before, event_count;
    const uint8_t *end = bytes.data + bytes.size;
    const uint8_t *body = rl_record_number(bytes.data, end, &size);
    if (!body || !size || size > (size_t)(end - body))
        return false;
    end = body + size;
    const uint8_t *name = rl_record_number(body + 1, end, &name_size);
    if (!name || name_size >= (size_t)(end - name) || name[name_size])
        return false;
    const uint8_t *at = rl_record_number(name + name_size + 1, end, &seq_before);
    if (at)
        at = rl_record_number(at, end, &event_count);
    /* Each event takes some bytes, so a count that passes is safe to size things by. */
    if (!at || event_count > (size_t)(end - at) || seq_before >= UINT64_MAX - event_count)
        return false;
    record->bytes = rl_slice(bytes.data, (size_t)(end - bytes.data));
    record->flags = *body;
    record->name = rl_slice(name, (size_t)name_size);
    record->seq_before = seq_before;
    record->event_count = event_count;
    record->sections = rl_slice(at, (size_t)(end - at));
    return true;
}

/* As rl_record_list_get. */
static ALWAYS_INLINE struct record rl_record_list_parse(const struct record_list *list,
                                                        size_t index)
{
    size_t offset = list->places[index].offset;
    struct record record = {0};
    /* It was accepted before it was added. */
    (void)rl_record_parse(rl_slice(list->bytes.data + offset, list->bytes.size - offset), &record);
    return record;
}

#endif
