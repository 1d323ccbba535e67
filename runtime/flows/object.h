/* An event's or an actor's JSON, and finding fields in it. */
#ifndef RELIVE_RUNTIME_FLOWS_OBJECT_H
#define RELIVE_RUNTIME_FLOWS_OBJECT_H

#include "base/json.h"

#include <relive/flow.h>

struct relive_flow_object {
    const char *json;
    const struct json *tree;
    const char *number_field; /* or NULL; it was read already, in its file's notation */
    double number;
};

/* The text is borrowed and ends in a NUL. RELIVE_INVALID unless it is an object. */
relive_status rl_object_parse(const char *json, struct arena *arena, relive_flow_object *object,
                              relive_error *error);

/* A key, else a dotted path; or NULL. */
const struct json *rl_object_field(const struct json *tree, const char *field);
/* As relive_flow_text, with no data where that gives NULL. */
struct slice rl_object_text(const struct json *tree, const char *field);
bool rl_object_number(const struct json *tree, const char *field, double *value);

#endif
