/* The finisher: on a node of a shared store, the service that carries out the erasures which a
 * shard's last holder left unfinished. An only owner does that as it opens. */
#ifndef RELIVE_RUNTIME_ERASURE_FINISHER_H
#define RELIVE_RUNTIME_ERASURE_FINISHER_H

#include "runtime/durable/service.h"

extern const struct service rl_finisher_service;

#endif
