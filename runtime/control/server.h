/* The service that answers on the control socket. */
#ifndef RELIVE_RUNTIME_CONTROL_SERVER_H
#define RELIVE_RUNTIME_CONTROL_SERVER_H

#include "runtime/durable/service.h"

extern const struct service rl_control_service;

#endif
