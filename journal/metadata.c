/* Checking, writing and reading an event's metadata. */
#include "journal/metadata.h"

#include "base/error.h"

#include <relive/limits.h>

static relive_status check_text(const char *text, size_t max_bytes, const char *what,
                                relive_error *error)
{
    struct slice checked;
    return text ? rl_name_check(text, max_bytes, what, &checked, error) : RELIVE_OK;
}

static relive_status too_many(const char *what, relive_error *error)
{
    return rl_fail(error, RELIVE_INVALID,
                   "it has more %s than the limit of %d; does the list end in NULL?", what,
                   RELIVE_MAX_TAGS);
}

static relive_status check_pair(const relive_pair *pairs, size_t index, relive_error *error)
{
    const relive_pair *pair = &pairs[index];
    if (index == RELIVE_MAX_TAGS)
        return too_many("pairs", error);
    relive_status status = check_text(pair->key, RELIVE_MAX_TAG_BYTES, "a pair's key", error);
    if (status != RELIVE_OK)
        return status;
    for (size_t i = 0; i < index; i++)
        if (strcmp(pairs[i].key, pair->key) == 0)
            return rl_fail(error, RELIVE_INVALID, "it has two pairs with the key " QUOTED,
                           pair->key);
    if (!pair->value)
        return rl_fail(error, RELIVE_INVALID, "the value of the pair " QUOTED " is NULL",
                       pair->key);
    if (!*pair->value)
        return RELIVE_OK;
    return check_text(pair->value, RELIVE_MAX_VALUE_BYTES, "a pair's value", error);
}

relive_status rl_metadata_check(const struct metadata *metadata, relive_error *error)
{
    relive_status status =
        check_text(metadata->correlation, RELIVE_MAX_ID_BYTES, "the correlation", error);
    if (status == RELIVE_OK)
        status = check_text(metadata->cause, RELIVE_MAX_VALUE_BYTES, "the cause", error);
    for (size_t i = 0; status == RELIVE_OK && metadata->tags && metadata->tags[i]; i++)
        status = i == RELIVE_MAX_TAGS
                     ? too_many("tags", error)
                     : check_text(metadata->tags[i], RELIVE_MAX_TAG_BYTES, "a tag", error);
    for (size_t i = 0; status == RELIVE_OK && metadata->pairs && metadata->pairs[i].key; i++)
        status = check_pair(metadata->pairs, i, error);
    return status;
}

static size_t entry_size(const char *text)
{
    if (!text)
        return 0;
    size_t size = strlen(text);
    return 1 + rl_varint_size(size) + size + 1;
}

size_t rl_metadata_size(const struct metadata *metadata)
{
    size_t size = entry_size(metadata->correlation) + entry_size(metadata->cause);
    for (const char *const *tag = metadata->tags; tag && *tag; tag++)
        size += entry_size(*tag);
    for (const relive_pair *pair = metadata->pairs; pair && pair->key; pair++)
        size += entry_size(pair->key) + entry_size(pair->value);
    return size;
}

static uint8_t *put_entry(uint8_t *to, enum metadata_label label, const char *text)
{
    if (!text)
        return to;
    struct slice bytes = rl_slice_of(text);
    *to++ = (uint8_t)label;
    to = rl_put_slice(rl_put_varint(to, bytes.size), bytes);
    *to++ = 0;
    return to;
}

uint8_t *rl_metadata_put(uint8_t *to, const struct metadata *metadata)
{
    to = put_entry(to, LABEL_CORRELATION, metadata->correlation);
    to = put_entry(to, LABEL_CAUSE, metadata->cause);
    for (const char *const *tag = metadata->tags; tag && *tag; tag++)
        to = put_entry(to, LABEL_TAG, *tag);
    for (const relive_pair *pair = metadata->pairs; pair && pair->key; pair++)
        to = put_entry(put_entry(to, LABEL_KEY, pair->key), LABEL_VALUE, pair->value);
    return to;
}

struct entry {
    uint8_t label;
    const char *text;
};

/* False at the end, or with `failed` set if it is malformed. */
static bool read_entry(struct reader *reader, struct entry *entry)
{
    if (!reader->left)
        return false;
    entry->label = rl_read_u8(reader);
    entry->text = (const char *)rl_read_sized(reader).data;
    if (rl_read_u8(reader) != 0)
        reader->failed = true;
    return !reader->failed;
}

OUT_OF_LINE bool rl_metadata_is_well_formed(struct slice stored)
{
    struct reader reader = rl_reader(stored);
    bool awaits_value = false;
    for (struct entry entry; read_entry(&reader, &entry);) {
        if (awaits_value != (entry.label == LABEL_VALUE))
            return false;
        awaits_value = entry.label == LABEL_KEY;
    }
    return !reader.failed && !awaits_value;
}

bool rl_metadata_has(struct slice stored, enum metadata_label label, const char *const *texts)
{
    struct reader reader = rl_reader(stored);
    for (struct entry entry; read_entry(&reader, &entry);)
        for (size_t i = 0; entry.label == label && texts[i]; i++)
            if (strcmp(texts[i], entry.text) == 0)
                return true;
    return false;
}

static bool lend_lists(struct slice stored, size_t tag_count, size_t pair_count,
                       relive_event *event, struct arena *arena)
{
    const char **tags = rl_arena_allocate(arena, (tag_count + 1) * sizeof *tags);
    relive_pair *pairs = rl_arena_allocate(arena, (pair_count + 1) * sizeof *pairs);
    if (!tags || !pairs)
        return false;
    event->tags = tags;
    event->pairs = pairs;
    struct reader reader = rl_reader(stored);
    for (struct entry entry; read_entry(&reader, &entry);) {
        if (entry.label == LABEL_TAG)
            *tags++ = entry.text;
        else if (entry.label == LABEL_KEY)
            pairs->key = entry.text;
        else if (entry.label == LABEL_VALUE)
            pairs++->value = entry.text;
    }
    *tags = NULL;
    *pairs = (relive_pair){0};
    return true;
}

OUT_OF_LINE static bool lend_entries(struct slice stored, relive_event *event, struct arena *arena)
{
    size_t tag_count = 0, pair_count = 0;
    struct reader reader = rl_reader(stored);
    for (struct entry entry; read_entry(&reader, &entry);) {
        if (entry.label == LABEL_CORRELATION)
            event->correlation = entry.text;
        else if (entry.label == LABEL_CAUSE)
            event->cause = entry.text;
        tag_count += entry.label == LABEL_TAG;
        pair_count += entry.label == LABEL_KEY;
    }
    return !(tag_count || pair_count) || lend_lists(stored, tag_count, pair_count, event, arena);
}

bool rl_metadata_lend(struct slice stored, relive_event *event, struct arena *arena)
{
    static const char *const no_tags[] = {NULL};
    static const relive_pair no_pairs[] = {{0}};
    event->correlation = event->cause = NULL;
    event->tags = no_tags;
    event->pairs = no_pairs;
    return !stored.size || lend_entries(stored, event, arena);
}
