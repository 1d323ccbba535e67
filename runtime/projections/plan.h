/* A projection as it was declared: checked, copied, and with its defaults filled in. */
#ifndef RELIVE_RUNTIME_PROJECTIONS_PLAN_H
#define RELIVE_RUNTIME_PROJECTIONS_PLAN_H

#include "runtime/durable/durables.h"

#include <relive/projection.h>

struct plan {
    struct arena arena;
    relive_projection settings; /* its `filter` is NULL: the next two stand for it */
    relive_filter before_upcasting;
    const char *const *types; /* or NULL */
    struct slice kinds;       /* as an offset stores them */
    uint64_t fingerprint;     /* of what decides which events go where; never 0 */
};

/* Whatever it returns, the plan is to be freed. */
relive_status rl_plan_make(struct plan *plan, const struct durables *durables,
                           const relive_projection *given, relive_error *error);
void rl_plan_free(struct plan *plan);

relive_status rl_projection_check_name(const char *name, relive_error *error);

static inline bool rl_plan_feeds_actors(const struct plan *plan)
{
    return !plan->settings.handle;
}

#endif
