/* Checking and copying a projection's declaration. */
#include "runtime/projections/plan.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/options.h"
#include "journal/filter.h"
#include "runtime/mail/post.h"

#include <relive/limits.h>

enum {
    DEFAULT_BATCH_SIZE = 256,
    DEFAULT_MAX_PENDING = 4096,
    DEFAULT_SAVE_MS = 200,
    DEFAULT_BACKOFF_MIN_MS = 100,
    DEFAULT_BACKOFF_MAX_MS = 30000,
};

relive_status rl_projection_check_name(const char *name, relive_error *error)
{
    struct slice checked;
    return rl_name_check(name, RELIVE_MAX_NAME_BYTES, "the projection's name", &checked, error);
}

static uint32_t or_default(uint32_t given, uint32_t fallback)
{
    return given ? given : fallback;
}

static relive_status check_settings(relive_projection *settings, const struct durables *durables,
                                    relive_error *error)
{
    if (!!settings->handle + !!settings->into + !!settings->route != 1)
        return rl_fail(error, RELIVE_INVALID, "it needs just one of `handle`, `into` and `route`");
    if (settings->batch_size > RELIVE_MAX_PROJECTED || settings->max_pending > RELIVE_MAX_PROJECTED)
        return rl_fail(error, RELIVE_INVALID, "`batch_size` and `max_pending` can be at most %d",
                       RELIVE_MAX_PROJECTED);
    if (settings->backoff_max_ms && settings->backoff_min_ms > settings->backoff_max_ms)
        return rl_fail(error, RELIVE_INVALID, "`backoff_min_ms` is more than `backoff_max_ms`");
    settings->batch_size = or_default(settings->batch_size, DEFAULT_BATCH_SIZE);
    settings->max_pending = or_default(settings->max_pending, DEFAULT_MAX_PENDING);
    settings->save_ms = or_default(settings->save_ms, DEFAULT_SAVE_MS);
    if (!settings->backoff_max_ms)
        settings->backoff_max_ms = settings->backoff_min_ms > DEFAULT_BACKOFF_MAX_MS
                                       ? settings->backoff_min_ms
                                       : DEFAULT_BACKOFF_MAX_MS;
    settings->backoff_min_ms = or_default(settings->backoff_min_ms, DEFAULT_BACKOFF_MIN_MS);
    return settings->into ? rl_mail_check_receiver(durables, settings->into, error) : RELIVE_OK;
}

/* A sum, so that the order of a list does not matter. */
static uint64_t hash_list(const char *const *list, uint64_t seed)
{
    uint64_t sum = list ? seed : 0;
    for (; list && *list; list++)
        sum += rl_hash(rl_slice_of(*list), seed);
    return sum;
}

static uint64_t fingerprint(const relive_filter *filter, const relive_projection *settings)
{
    const char *const receiver[] = {settings->into, NULL};
    uint64_t sum = hash_list(filter->kinds, 1) + hash_list(filter->types, 2) +
                   hash_list(filter->tags, 4) + hash_list(filter->correlations, 8) +
                   hash_list(settings->handle ? NULL : receiver, 16);
    return sum | UINT64_C(1) << 63;
}

static bool join_kinds(struct plan *plan, const char *const *kinds)
{
    size_t size = 0;
    for (size_t i = 0; kinds && kinds[i]; i++)
        size += strlen(kinds[i]) + 1;
    if (!size)
        return true;
    uint8_t *to = rl_arena_allocate(&plan->arena, size);
    plan->kinds = rl_slice(to, size);
    for (size_t i = 0; to && kinds[i]; i++)
        to = rl_put_slice(to, rl_slice(kinds[i], strlen(kinds[i]) + 1));
    return to != NULL;
}

static bool keep_text(struct plan *plan, const char **text)
{
    return !*text || (*text = rl_arena_copy_text(&plan->arena, *text, strlen(*text)));
}

static relive_status copy_parts(struct plan *plan, relive_error *error)
{
    relive_projection *settings = &plan->settings;
    const relive_filter *copy = NULL;
    relive_status status = rl_filter_copy(settings->filter, &plan->arena, &copy, error);
    if (status != RELIVE_OK)
        return status;
    relive_filter filter = copy ? *copy : (relive_filter){0};
    plan->fingerprint = fingerprint(&filter, settings);
    plan->types = filter.types;
    filter.size = sizeof filter;
    filter.types = NULL;
    plan->before_upcasting = filter;
    settings->filter = NULL;
    if (!join_kinds(plan, filter.kinds) || !keep_text(plan, &settings->name) ||
        !keep_text(plan, &settings->into))
        return rl_no_memory(error);
    return RELIVE_OK;
}

relive_status rl_plan_make(struct plan *plan, const struct durables *durables,
                           const relive_projection *given, relive_error *error)
{
    *plan = (struct plan){.arena = rl_arena(durables->system->host.allocator)};
    relive_projection *settings = &plan->settings;
    relive_status status =
        rl_options_read(settings, sizeof *settings, given, "relive_projection", error);
    if (status == RELIVE_OK)
        status = rl_projection_check_name(settings->name, error);
    if (status != RELIVE_OK)
        return status;
    status = check_settings(settings, durables, error);
    if (status == RELIVE_OK)
        status = copy_parts(plan, error);
    return status == RELIVE_OK ? status
                               : rl_context(error, status, "projection " QUOTED, given->name);
}

void rl_plan_free(struct plan *plan)
{
    rl_arena_free(&plan->arena);
}
