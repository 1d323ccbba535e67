/* A store's health: what the back end says of its room and the writer of its failures, and telling
 * the host of each change. The host is told by a task of its own, so these calls run no users'
 * code, and are safe from any thread under any lock. */
#ifndef RELIVE_JOURNAL_HEALTH_H
#define RELIVE_JOURNAL_HEALTH_H

#include "base/host.h"

#include <pthread.h>
#include <relive/journal.h>

enum {
    UNTOLD_CHANGES = 16
};

struct health {
    relive_health_fn *tell;
    void *context;
    struct task *task; /* NULL without `tell` */
    atomic_bool is_full;

    pthread_mutex_t mutex;
    relive_health_report room; /* never RELIVE_HEALTH_FAILED */
    bool has_failed;
    relive_health noted; /* the last change */
    relive_health_report untold[UNTOLD_CHANGES];
    size_t untold_count;
};

/* `tell` may be NULL. Stop it whatever this returns. */
relive_status rl_health_start(struct health *health, const struct host *host,
                              relive_health_fn *tell, void *context, relive_error *error);
/* Changes that are still untold are dropped. */
void rl_health_stop(struct health *health);

void rl_health_note_room(struct health *health, relive_health_report room);
void rl_health_note_failure(struct health *health, bool has_failed);
bool rl_health_has_failed(struct health *health);

/* The one way to say that the budget is used up. */
void rl_explain_full(uint64_t used_bytes, uint64_t max_bytes, relive_error *error);
/* RELIVE_NOT_STORED while the store is full. Otherwise it only reads an atomic. */
relive_status rl_health_check_room(struct health *health, relive_error *error);

#endif
