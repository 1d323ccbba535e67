/* Your own types of actor for flows, which `relive run --plugin` loads. Room: runtime.
 *
 *     static const relive_flow_type *const types[] = {&spread, NULL};
 *     RELIVE_FLOW_PLUGIN(types);
 *
 * The library borrows a type for as long as the flow is open. Callbacks run on any thread, several
 * at once, and again in replay: each must depend on nothing but its arguments, which are lent. */
#ifndef RELIVE_FLOW_H
#define RELIVE_FLOW_H

#include <relive/status.h>

RELIVE_BEGIN_DECLARATIONS

/* Numbers in one type's state. */
#define RELIVE_FLOW_MAX_FIELDS 64

/* A JSON object: an event, or an actor's `params`. A field is a key, else a dotted path. */
typedef struct relive_flow_object relive_flow_object;

/* A JSON number, or text that holds one. False if it is blank, missing or anything else. The field
 * that the params name as `field` is read in its file's notation, such as 1.234,5. */
RELIVE_API bool relive_flow_number(const relive_flow_object *object, const char *field,
                                   double *value);
/* A string, a number as it was typed, "true" or "false"; else NULL. */
RELIVE_API const char *relive_flow_text(const relive_flow_object *object, const char *field);
/* The whole object, on one line. */
RELIVE_API const char *relive_flow_json(const relive_flow_object *object);

/* Takes what a trigger emits. */
typedef struct relive_flow_output relive_flow_output;

/* Copies a JSON object, for the actors that this one links to. Anything else is RELIVE_INVALID,
 * and a failure here ends the run whatever the trigger returns. Past 60 MiB for one chunk of rows,
 * or nested too deep for the actors after it, events are left out: the run says so, goes on, and
 * fails at its end. */
RELIVE_API relive_status relive_flow_emit(relive_flow_output *output, const char *json);

/* A type of actor that a flow can name. */
typedef struct relive_flow_type {
    size_t size;
    const char *name; /* an actor's `type`; not that of a built-in one */

    /* The state is one number for each of these names, and starts at zero. `relive state` shows it
     * as an object, with null for what is not finite. The list ends in NULL; without one the type
     * is stateless, and `state` below is NULL. */
    const char *const *fields;

    /* Optional: NULL if the params are good, else a text that says why not, and is never freed. */
    const char *(*check)(const relive_flow_object *params);

    /* If the params have a `field`, an event with no number there is counted as skipped, and none
     * of the next three sees it. */

    /* Optional. Runs first, with the state before the event. A failure ends the run. */
    relive_status (*trigger)(const relive_flow_object *params, const double *state,
                             const relive_flow_object *event, relive_flow_output *output);
    /* The rolling update of `calc-local`. A stateful type needs this, `batch`, or both. */
    void (*update)(const relive_flow_object *params, double *state,
                   const relive_flow_object *event);
    /* Fills a zeroed state from a batch, which is oldest first and never empty. Without it, no
     * batch function can be enabled. */
    void (*batch)(const relive_flow_object *params, double *state,
                  const relive_flow_object *const *events, size_t count);

    /* Optional: the path of a PySpark script that does what `batch` does, for `spark-batch`. Each
     * result has the state's fields as its keys. Without it, the next function down serves. */
    const char *spark_job;
} relive_flow_type;
#define RELIVE_FLOW_TYPE_INIT .size = sizeof(relive_flow_type)

/* What a plug-in exports for flows. RELIVE_FLOW_PLUGIN fills it in. */
typedef struct relive_flow_plugin {
    size_t size;
    const relive_flow_type *const *types; /* ends in NULL */
} relive_flow_plugin;

/* A plug-in defines this symbol, that of RELIVE_PLUGIN, or both. */
#define RELIVE_FLOW_PLUGIN_SYMBOL "relive_flow_plugin_v1"
RELIVE_API extern const relive_flow_plugin relive_flow_plugin_v1;

/* Defines it. Use it once, at file scope. */
#define RELIVE_FLOW_PLUGIN(types) \
    const relive_flow_plugin relive_flow_plugin_v1 = {sizeof(relive_flow_plugin), (types)}

RELIVE_END_DECLARATIONS
#endif
