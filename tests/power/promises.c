/* Reading promises out of a record's steps and output. */
#include "promises.h"

static void raise_to(uint64_t *number, uint64_t least)
{
    if (*number < least)
        *number = least;
}

static void begin(struct promises *promises, const struct step_of_work *step)
{
    struct promised_store *store = &promises->stores[step->place];
    promises->step = step;
    promises->line_size = 0;
    if (step->place != step->source && step->action != DO_SEND) {
        *store = promises->stores[step->source];
        store->exists = NEVER;
    }
    if (store->exists == NEVER)
        store->exists = PERHAPS;
    store->was_sent |= step->action == DO_SEND;
    store->has_archive |= step->has_archive;
    if (step->action == DO_TRIM) {
        raise_to(&store->trim_bound, promises->model->seq_after[0][step->to]);
    } else if (step->action == DO_ERASE && store->erased == NEVER) {
        store->erased = PERHAPS;
        store->erased_at = store->acknowledged[ERASED_ACTOR];
    } else {
        for (size_t actor = 0; actor < ACTORS; actor++)
            if ((actor >= TALLIES) == (step->action == DO_IMPORT))
                raise_to(&store->offered[actor], promises->model->seq_after[actor][step->to]);
    }
}

static const char *after(const char *line, const char *key)
{
    const char *found = strstr(line, key);
    require(found, "there is no %s in the output %s", key, line);
    return found + strlen(key);
}

static void hear_reply(struct promised_store *store, const char *line)
{
    const char *name = after(line, "\"actor\":\"");
    size_t actor = actor_named(rl_slice(name, strcspn(name, "\"")));
    require(actor < ACTORS && strstr(line, "\"status\":\"ok\""), "a turn was refused: %s", line);
    raise_to(&store->acknowledged[actor], strtoull(after(line, "\"seq\":"), NULL, 10));
}

static void hear(struct promises *promises, const char *line)
{
    struct promised_store *store = &promises->stores[promises->step->place];
    enum action action = promises->step->action;
    store->exists = SURELY;
    if (action == DO_SEND || action == DO_APPEND || action == DO_APPEND_COMPACTING)
        hear_reply(store, line);
    if (action == DO_TRIM || action == DO_ERASE)
        store->deleted += strtoull(after(line, "\"deleted\":"), NULL, 10);
    if (action == DO_ERASE)
        store->erased = SURELY;
    for (size_t actor = TALLIES; action == DO_IMPORT && actor < ACTORS; actor++)
        store->acknowledged[actor] = store->offered[actor];
}

static void end_well(struct promises *promises)
{
    struct promised_store *store = &promises->stores[promises->step->place];
    store->exists = SURELY;
    for (size_t actor = 0; actor < ACTORS; actor++)
        require(store->acknowledged[actor] == store->offered[actor],
                "a step ended with %s acknowledged up to %" PRIu64 " instead of %" PRIu64,
                actor_name(actor), store->acknowledged[actor], store->offered[actor]);
}

void promises_follow(struct promises *promises, const struct call *call)
{
    if (call->kind == CALL_STEP)
        begin(promises, &promises->workload->steps[call->number]);
    if (call->kind == CALL_STEP_END && call->number == ENDED_WELL)
        end_well(promises);
    for (size_t i = 0; call->kind == CALL_OUTPUT && i < call->size; i++) {
        if (call_bytes(call)[i] == '\n') {
            promises->line[promises->line_size] = '\0';
            promises->line_size = 0;
            hear(promises, promises->line);
        } else if (promises->line_size < sizeof promises->line - 1) {
            promises->line[promises->line_size++] = (char)call_bytes(call)[i];
        }
    }
}
