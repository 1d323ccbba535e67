/* The one kind of durable actor that a flow has. It bears the flow's name. */
#ifndef RELIVE_RUNTIME_FLOWS_ACTOR_H
#define RELIVE_RUNTIME_FLOWS_ACTOR_H

#include "runtime/flows/lane.h"
#include "runtime/flows/ledger.h"

/* It has one of the two, by its name. */
struct flow_actor {
    struct ledger *ledger;
    struct lane *lane;
};

/* Borrows both. A cast with no spec, only an allocator, serves to replay the ledger. */
relive_kind rl_flow_kind(const char *name, const struct cast *cast);

/* Fills a fresh ledger from the store; RELIVE_NOT_FOUND if that holds no flow of this name. */
relive_status rl_ledger_read(relive_journal *journal, const char *flow_name, struct ledger *ledger,
                             relive_error *error);

#endif
