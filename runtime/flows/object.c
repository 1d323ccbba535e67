/* Reading the fields of events and params. */
#include "runtime/flows/object.h"

#include "base/error.h"
#include "runtime/flows/summary.h"

#include <relive/limits.h>

relive_status rl_object_parse(const char *json, struct arena *arena, relive_flow_object *object,
                              relive_error *error)
{
    *object = (relive_flow_object){.json = json};
    relive_status status =
        rl_json_parse(rl_slice_of(json), RELIVE_MAX_NESTING, arena, &object->tree, error);
    if (status == RELIVE_OK && object->tree->kind != JSON_OBJECT)
        return rl_fail(error, RELIVE_INVALID, "it is %s, and must be an object",
                       rl_json_kind_name(object->tree->kind));
    return status;
}

static const struct json *member(const struct json *object, struct slice key)
{
    const struct json *found = object->kind == JSON_OBJECT ? object->first : NULL;
    while (found && !rl_slice_equal(found->key, key))
        found = found->next;
    return found;
}

const struct json *rl_object_field(const struct json *tree, const char *field)
{
    while (tree) {
        const struct json *found = member(tree, rl_slice_of(field));
        const char *dot = found ? NULL : strchr(field, '.');
        if (!dot)
            return found;
        tree = member(tree, rl_slice(field, (size_t)(dot - field)));
        field = dot + 1;
    }
    return NULL;
}

struct slice rl_object_text(const struct json *tree, const char *field)
{
    const struct json *found = rl_object_field(tree, field);
    switch (found ? found->kind : JSON_NULL) {
    case JSON_STRING:
    case JSON_NUMBER:
        return found->text.size ? found->text : rl_slice_of("");
    case JSON_TRUE:
        return rl_slice_of("true");
    case JSON_FALSE:
        return rl_slice_of("false");
    default:
        return rl_slice(NULL, 0);
    }
}

bool rl_object_number(const struct json *tree, const char *field, double *value)
{
    const struct json *found = rl_object_field(tree, field);
    return found && rl_number_read(found->kind, found->text, NULL, value, NULL) == NUMBER_PLAIN;
}

bool relive_flow_number(const relive_flow_object *object, const char *field, double *value)
{
    if (!object || !field || !value)
        return false;
    if (!object->number_field || strcmp(field, object->number_field) != 0)
        return rl_object_number(object->tree, field, value);
    *value = object->number;
    return true;
}

const char *relive_flow_text(const relive_flow_object *object, const char *field)
{
    return object && field ? (const char *)rl_object_text(object->tree, field).data : NULL;
}

const char *relive_flow_json(const relive_flow_object *object)
{
    return object ? object->json : NULL;
}
