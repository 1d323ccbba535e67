/* The sweeper: the service that trims behind snapshots, and removes finished actors' histories. */
#ifndef RELIVE_RUNTIME_RETENTION_SWEEPER_H
#define RELIVE_RUNTIME_RETENTION_SWEEPER_H

#include "runtime/durable/service.h"

extern const struct service rl_sweeper_service;

#endif
