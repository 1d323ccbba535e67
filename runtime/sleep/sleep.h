/* Sleep: durable actors that are woken by name give their memory back when they are not in use. */
#ifndef RELIVE_RUNTIME_SLEEP_SLEEP_H
#define RELIVE_RUNTIME_SLEEP_SLEEP_H

#include "runtime/core/family.h"
#include "runtime/durable/service.h"

/* It gives the classes of the kinds that can sleep their `sleep_hooks`. */
extern const struct service rl_sleep_service;

/* As rl_family_add, for an actor of such a kind. It begins asleep, and wakes when it has a seat. */
relive_status rl_sleep_add(struct durables *durables, struct birth *birth, struct cell **born,
                           relive_ref *actor, relive_error *error);

#endif
