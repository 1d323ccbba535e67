/* The sweeper: the service that trims behind snapshots, and removes finished actors' histories. */
#ifndef RELIVE_RUNTIME_RETENTION_SWEEPER_H
#define RELIVE_RUNTIME_RETENTION_SWEEPER_H

#include "runtime/durable/service.h"

#include <relive/turn.h>

struct sweeper;

extern const struct service rl_sweeper_service;

/* An expiry may have been committed. From any thread; it never waits. Takes NULL. */
void rl_sweeper_note(struct sweeper *sweeper);

/* For a turn that has a snapshot among its outputs: adds an expiry, if the kind trims. */
void rl_sweeper_expect_snapshot(relive_turn *turn);

#endif
