/* Sleep: durable actors that are woken by name give their memory back when they are not in use. */
#ifndef RELIVE_RUNTIME_SLEEP_SLEEP_H
#define RELIVE_RUNTIME_SLEEP_SLEEP_H

#include "runtime/durable/service.h"

/* It gives the kinds that can sleep their `add`, and their classes their `sleep_hooks`. */
extern const struct service rl_sleep_service;

#endif
