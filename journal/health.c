/* Noting changes of health, and telling them. */
#include "journal/health.h"

#include "base/error.h"

#include <inttypes.h>
#include <string.h>

const char *relive_health_name(relive_health health)
{
    static const char *const names[] = {"ok", "low", "full", "failed"};
    return (unsigned)health <= RELIVE_HEALTH_FAILED ? names[health] : "unknown";
}

static int64_t tell_changes(void *context)
{
    struct health *health = context;
    relive_health_report changes[UNTOLD_CHANGES];
    pthread_mutex_lock(&health->mutex);
    size_t count = health->untold_count;
    memcpy(changes, health->untold, count * sizeof *changes);
    health->untold_count = 0;
    pthread_mutex_unlock(&health->mutex);
    for (size_t i = 0; i < count; i++)
        health->tell(health->context, &changes[i]);
    return DEADLINE_NEVER;
}

relive_status rl_health_start(struct health *health, const struct host *host,
                              relive_health_fn *tell, void *context, relive_error *error)
{
    *health = (struct health){.tell = tell, .context = context};
    pthread_mutex_init(&health->mutex, NULL);
    return tell ? rl_task_start(host, "relive-health", tell_changes, health, &health->task, error)
                : RELIVE_OK;
}

void rl_health_stop(struct health *health)
{
    rl_task_stop(health->task);
    pthread_mutex_destroy(&health->mutex);
}

/* With the mutex held. */
static void note_change(struct health *health)
{
    relive_health_report now = health->room;
    if (health->has_failed)
        now.health = RELIVE_HEALTH_FAILED;
    if (now.health == health->noted || !health->task)
        return;
    health->noted = now.health;
    /* A host that has fallen this far behind misses some changes, but never the last. */
    if (health->untold_count == UNTOLD_CHANGES &&
        health->untold[--health->untold_count - 1].health == now.health)
        health->untold_count--;
    health->untold[health->untold_count++] = now;
    rl_task_wake(health->task);
}

void rl_health_note_room(struct health *health, relive_health_report room)
{
    pthread_mutex_lock(&health->mutex);
    health->room = room;
    bool is_full = room.health == RELIVE_HEALTH_FULL;
    if (is_full != atomic_load(&health->is_full))
        atomic_store(&health->is_full, is_full);
    note_change(health);
    pthread_mutex_unlock(&health->mutex);
}

void rl_health_note_failure(struct health *health, bool has_failed)
{
    pthread_mutex_lock(&health->mutex);
    health->has_failed = has_failed;
    note_change(health);
    pthread_mutex_unlock(&health->mutex);
}

bool rl_health_has_failed(struct health *health)
{
    pthread_mutex_lock(&health->mutex);
    bool has_failed = health->has_failed;
    pthread_mutex_unlock(&health->mutex);
    return has_failed;
}

void rl_explain_full(uint64_t used_bytes, uint64_t max_bytes, relive_error *error)
{
    rl_error_set(error, RELIVE_NOT_STORED,
                 "the store has no room within its budget: max_bytes is %" PRIu64 ", and %" PRIu64
                 " bytes are in use beside a reserve; trim or delete events, or raise max_bytes",
                 max_bytes, used_bytes);
}

relive_status rl_health_check_room(struct health *health, relive_error *error)
{
    if (!atomic_load(&health->is_full))
        return RELIVE_OK;
    pthread_mutex_lock(&health->mutex);
    rl_explain_full(health->room.used_bytes, health->room.max_bytes, error);
    pthread_mutex_unlock(&health->mutex);
    return RELIVE_NOT_STORED;
}
