/* Effects, as a row of the system's table. */
#ifndef RELIVE_RUNTIME_EFFECTS_SERVICE_H
#define RELIVE_RUNTIME_EFFECTS_SERVICE_H

#include "runtime/durable/service.h"

extern const struct service rl_effects_service;

#endif
