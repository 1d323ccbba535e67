/* A plug-in that seems built against another version. SIZES_STRUCT names the struct that differs,
 * and SIZES_AGE says how: "older", "newer", "newer and set" or "unset". */
#include <relive/relive.h>
#include <stdlib.h>
#include <string.h>

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_raw event = relive_message_raw(command);
    return relive_persist(turn, &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit, (void)state, (void)event;
    return RELIVE_OK;
}

static void update(const relive_flow_object *params, double *state, const relive_flow_object *event)
{
    (void)params, (void)event;
    state[0]++;
}

static const char *const names[] = {"seen", NULL};
static const relive_kind *kinds[2];
static const relive_flow_type *types[2];

/* Under the names of the two constants, so that they can be changed, and are longer than those. */
RELIVE_API struct {
    relive_plugin known;
    size_t added;
} plugin __asm__(RELIVE_PLUGIN_SYMBOL) = {{sizeof(relive_plugin), kinds}, 0};
RELIVE_API struct {
    relive_flow_plugin known;
    size_t added;
} for_flows __asm__(RELIVE_FLOW_PLUGIN_SYMBOL) = {{sizeof(relive_flow_plugin), types}, 0};

static bool is(const char *variable, const char *value)
{
    const char *text = getenv(variable);
    return text && strcmp(text, value) == 0;
}

static size_t bytes_for(const char *name, size_t ours, size_t older)
{
    if (!is("SIZES_STRUCT", name) || is("SIZES_AGE", "unset"))
        return ours;
    return is("SIZES_AGE", "older") ? older : ours + sizeof(size_t);
}

static void stamp(const char *name, size_t *words, size_t bytes)
{
    bool differs = is("SIZES_STRUCT", name);
    words[0] = differs && is("SIZES_AGE", "unset") ? 0 : bytes;
    if (differs && is("SIZES_AGE", "newer and set"))
        words[bytes / sizeof *words - 1] = 1;
}

/* Of exactly its size, so that the sanitizer sees any access past its end. */
static void *aged_copy(const char *name, const void *whole, size_t ours, size_t older)
{
    size_t bytes = bytes_for(name, ours, older);
    size_t *copy = calloc(1, bytes);
    if (!copy)
        abort();
    memcpy(copy, whole, bytes < ours ? bytes : ours);
    stamp(name, copy, bytes);
    return copy;
}

__attribute__((constructor)) static void on_load(void)
{
    const relive_kind kind = {RELIVE_KIND_INIT,    .name = "note",         .state_size = 1,
                              .raw_events = names, .json_commands = names, .decide = decide,
                              .apply = apply};
    const relive_flow_type type = {RELIVE_FLOW_TYPE_INIT, .name = "tally", .fields = names,
                                   .update = update};
    kinds[0] = aged_copy("relive_kind", &kind, sizeof kind, offsetof(relive_kind, init));
    types[0] = aged_copy("relive_flow_type", &type, sizeof type, offsetof(relive_flow_type, batch));
    /* These two have no field to do without. */
    stamp("relive_plugin", (size_t *)(void *)&plugin,
          bytes_for("relive_plugin", sizeof plugin.known, sizeof plugin.known));
    stamp("relive_flow_plugin", (size_t *)(void *)&for_flows,
          bytes_for("relive_flow_plugin", sizeof for_flows.known, sizeof for_flows.known));
}
