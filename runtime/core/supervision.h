/* The parent's side of a failure: hearing of it, deciding, and keeping to the budget. */
#ifndef RELIVE_RUNTIME_CORE_SUPERVISION_H
#define RELIVE_RUNTIME_CORE_SUPERVISION_H

#include "runtime/core/class.h"
#include "runtime/core/failure.h"

/* In the failed actor's turn. A guardian's failure stops the system. */
void rl_supervision_report(struct courier *courier, struct cell *cell);
/* In the restarting actor's turn: when its backoff ends, or 0. */
int64_t rl_supervision_restart_time(relive_system *system, struct cell *cell);

/* In the parent's turn: decides on the oldest report. */
enum pace rl_supervise(relive_turn *turn);
/* In the parent's turn, when all of its children are about to be stopped or restarted anyway. */
void rl_supervision_drop_reports(relive_system *system, struct cell *cell, const char *decision);

#endif
