/* The service that runs operations for the command where there is no socket: on a store in a
 * database, whose tables carry them. docs/control.md has the layouts. */
#ifndef RELIVE_RUNTIME_CONTROL_DESK_H
#define RELIVE_RUNTIME_CONTROL_DESK_H

#include "runtime/durable/service.h"

extern const struct service rl_desk_service;

#endif
