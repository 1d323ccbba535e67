/* A store's nodes and shards, as `status` shows them. */
#ifndef RELIVE_CLI_NODES_H
#define RELIVE_CLI_NODES_H

#include "base/arena.h"
#include "cli/listing.h"

#include <relive/cluster.h>

struct listed_node {
    struct listed_node *next;
    relive_node node;
};

struct nodes {
    struct arena arena;
    struct listed_node *first;
    struct listed_node **end;
    bool has_shards; /* a folder has none */
};

/* Free them, whatever it returns. */
relive_status nodes_read(relive_journal *journal, bool is_in_database, struct nodes *nodes,
                         relive_error *error);
void nodes_free(struct nodes *nodes);

/* Puts two fields, the arrays `nodes` and `shards`. */
void nodes_put(struct listing *listing, const struct nodes *nodes);
/* For people. No listing may be open. */
void nodes_print(const struct invocation *call, const struct nodes *nodes);

#endif
