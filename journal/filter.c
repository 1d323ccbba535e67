/* Copying a filter, and matching stored bytes against it without decoding them. */
#include "journal/filter.h"

#include "base/error.h"
#include "base/options.h"
#include "journal/metadata.h"

#include <relive/limits.h>

/* Replaces the list, unless it is NULL, with its copy. */
static relive_status copy_list(const char *const **list, const char *what, struct arena *arena,
                               relive_error *error)
{
    const char *const *given = *list;
    if (!given)
        return RELIVE_OK;
    size_t count = 0;
    while (given[count])
        count++;
    const char **copy = rl_arena_allocate(arena, (count + 1) * sizeof *copy);
    if (!copy)
        return rl_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        struct slice text;
        relive_status status = rl_name_check(given[i], RELIVE_MAX_NAME_BYTES, what, &text, error);
        if (status != RELIVE_OK)
            return status;
        copy[i] = rl_arena_copy_text(arena, text.data, text.size);
        if (!copy[i])
            return rl_no_memory(error);
    }
    copy[count] = NULL;
    *list = copy;
    return RELIVE_OK;
}

relive_status rl_filter_copy(const relive_filter *given, struct arena *arena,
                             const relive_filter **copy, relive_error *error)
{
    *copy = NULL;
    relive_filter *filter = rl_arena_allocate(arena, sizeof *filter);
    if (!filter)
        return rl_no_memory(error);
    relive_status status = rl_options_read(filter, sizeof *filter, given, "relive_filter", error);
    if (status == RELIVE_OK)
        status = copy_list(&filter->kinds, "a kind to filter by", arena, error);
    if (status == RELIVE_OK)
        status = copy_list(&filter->types, "a type to filter by", arena, error);
    if (status == RELIVE_OK)
        status = copy_list(&filter->tags, "a tag to filter by", arena, error);
    if (status == RELIVE_OK)
        status = copy_list(&filter->correlations, "a correlation to filter by", arena, error);
    if (status != RELIVE_OK)
        return status;
    for (const char *const *kind = filter->kinds; kind && *kind; kind++)
        if (strchr(*kind, '/'))
            return rl_fail(error, RELIVE_INVALID,
                           QUOTED " is no kind: give only the part of a name before its slash",
                           *kind);
    if (filter->kinds || filter->types || filter->tags || filter->correlations)
        *copy = filter;
    return RELIVE_OK;
}

static bool is_among(struct slice text, const char *const *list)
{
    for (; *list; list++)
        if (rl_slice_equal(text, rl_slice_of(*list)))
            return true;
    return false;
}

OUT_OF_LINE bool rl_filter_takes_actor(const relive_filter *filter, struct slice name)
{
    if (!filter->kinds)
        return true;
    const uint8_t *slash = memchr(name.data, '/', name.size);
    return slash && is_among(rl_slice(name.data, (size_t)(slash - name.data)), filter->kinds);
}

OUT_OF_LINE bool rl_filter_takes_event(const relive_filter *filter,
                                       const struct stored_event *event)
{
    return (!filter->types || is_among(event->message.type, filter->types)) &&
           (!filter->tags || rl_metadata_has(event->metadata, LABEL_TAG, filter->tags)) &&
           (!filter->correlations ||
            rl_metadata_has(event->metadata, LABEL_CORRELATION, filter->correlations));
}
