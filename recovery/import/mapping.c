/* From a row's fields to an event, with every check that storing it would make. */
#include "recovery/import/mapping.h"

#include "base/error.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define DEFAULT_TYPE "row"

/* In the order in which rl_mapping_apply takes their values. */
relive_status rl_mapping_want(const struct import_request *request, struct rows *rows,
                              relive_error *error)
{
    const char *const fields[] = {request->actor, request->type, request->id};
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < COUNT_OF(fields) && status == RELIVE_OK; i++)
        if (fields[i])
            status = rl_rows_want(rows, fields[i], true, error);
    return status;
}

relive_status rl_mapping_init(struct mapping *mapping, const struct import_request *request,
                              const char *name, relive_error *error)
{
    if (!request->actor && !name)
        return rl_fail(error, RELIVE_INVALID,
                       "it has no name for --actor-from-filename; give it one with --source");
    struct slice id = rl_intake_stem(request->actor ? "" : name);
    int size = snprintf(mapping->actor, sizeof mapping->actor, "%s/%.*s", request->kind,
                        (int)id.size, (const char *)id.data);
    if (size < 0 || (size_t)size >= sizeof mapping->actor ||
        !rl_utf8_is_valid(rl_slice_of(mapping->actor)))
        return rl_fail(error, RELIVE_INVALID,
                       "an actor's name must be UTF-8 of at most %zu bytes, and " QUOTED " is not",
                       RELIVE_MAX_NAME_BYTES, mapping->actor);
    mapping->request = request;
    mapping->prefix_size = (size_t)size;
    return RELIVE_OK;
}

static relive_status check_text(const struct row_value *value, const char *flag, size_t max_bytes,
                                relive_error *error)
{
    if (!value->text.size && value->kind == JSON_STRING)
        return rl_fail(error, RELIVE_INVALID, "it is empty, and %s needs a value", flag);
    if (!value->text.size)
        return rl_fail(error, RELIVE_INVALID, "it is %s, and %s needs text or a number",
                       rl_json_kind_name(value->kind), flag);
    if (value->text.size > max_bytes)
        return rl_fail(error, RELIVE_INVALID, "it has %zu bytes, and %s takes at most %zu",
                       value->text.size, flag, max_bytes);
    if (memchr(value->text.data, '\0', value->text.size))
        return rl_fail(error, RELIVE_INVALID, "it holds a NUL, which %s cannot take", flag);
    return RELIVE_OK;
}

relive_status rl_mapping_apply(struct mapping *mapping, const struct row *row,
                               struct cargo_row *result, relive_error *error)
{
    const struct import_request *request = mapping->request;
    struct slice id_of_actor = {0};
    *result = (struct cargo_row){.event = {.type = rl_slice_of(DEFAULT_TYPE),
                                           .encoding = RELIVE_JSON,
                                           .data = row->json.data,
                                           .size = row->json.size}};
    const struct {
        const char *field, *flag;
        size_t max_bytes;
        struct slice *text;
    } texts[] = {
        {request->actor, "--actor", RELIVE_MAX_NAME_BYTES - mapping->prefix_size, &id_of_actor},
        {request->type, "--type", RELIVE_MAX_TYPE_BYTES, &result->event.type},
        {request->id, "--id", RELIVE_MAX_ID_BYTES, &result->id},
    };
    const struct row_value *value = row->values;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (!texts[i].field)
            continue;
        if (check_text(value, texts[i].flag, texts[i].max_bytes, error) != RELIVE_OK)
            return rl_context(error, RELIVE_INVALID, "line %" PRIu64 ", column " QUOTED, row->line,
                              texts[i].field);
        *texts[i].text = value++->text;
    }
    rl_put_slice((uint8_t *)mapping->actor + mapping->prefix_size, id_of_actor);
    result->actor = rl_slice(mapping->actor, mapping->prefix_size + id_of_actor.size);
    return RELIVE_OK;
}
