/* Requests from one process to another, and their replies, by way of a shared store.
 *
 * Bodies are opaque. Nothing here is durable: a crash of the database ends every exchange.
 *
 * Invariants:
 * 1. A request is run at most once: it has one taker, and gets another only if that gives it back.
 * 2. Only the holder of a shard takes its requests. One asker's are taken in the order of posting.
 * 3. Each request gets exactly one reply that is not a part, for as long as the exchange lasts.
 * 4. A call that failed may be made again, with the same arguments: nothing is lost or doubled. */
#ifndef RELIVE_JOURNAL_EXCHANGE_H
#define RELIVE_JOURNAL_EXCHANGE_H

#include "journal/backend.h"
#include "journal/cluster.h"

enum {
    /* An exchange that makes no call for this long may be taken for dead. */
    EXCHANGE_SILENCE_MS = 30000,
    /* A page of requests or replies ends with the one that passes this size. Keep batches so too.
     */
    EXCHANGE_PAGE_BYTES = 8 * 1024 * 1024,
};

/* The numbers of these two are stored. */
enum request_sort {
    REQUEST_COMMAND = 1,
    REQUEST_OPERATION = 2,
    REQUEST_PARKED = 3,
};

enum reply_kind {
    REPLY_PART = 1,
    REPLY_LAST = 2,
    /* From a taker: it has not begun it, and it is to wait again in its place. From the store, to
     * the asker: nobody ran it, and nobody will. It expired, was withdrawn, was given back by one
     * that had lost the shard, or its node is gone. */
    REPLY_NOT_RUN = 3,
    REPLY_UNKNOWN = 4, /* from the store: its taker has died, or has lost the shard */
};

struct exchange_request {
    uint64_t asker;  /* set by `take` */
    uint64_t number; /* the asker's: from 1, and higher than any that it has posted */
    enum request_sort sort;
    uint64_t node; /* that it is for; or 0, and it is for whichever holds the shard */
    unsigned shard;
    uint32_t patience_ms; /* how long it may wait to be taken; 0 for as long as its asker lives */
    struct slice body;
};

struct exchange_reply {
    uint64_t asker; /* for `reply` */
    uint64_t number;
    uint32_t index; /* among the replies to this request, from 0 */
    enum reply_kind kind;
    struct slice body;
};

/* What one call of `take` is for. */
struct exchange_wish {
    enum request_sort sort;
    shard_set shards; /* beside those, it takes what is addressed to this node */
    size_t limit;
    bool only_from_leaving; /* from this exchange, and from nodes that are leaving */
};

/* The arrays and bodies of these two are lent until the exchange's next `take` or `collect`. */
struct request_page {
    const struct exchange_request *requests;
    size_t count;
    bool has_more;
    shard_set own_waiting; /* where requests of this very exchange are still to be taken */
};

struct reply_page {
    const struct exchange_reply *replies; /* those to one request come in their order */
    size_t count;
    bool has_more;
};

/* One party, with a connection of its own. For one thread at a time, which its calls make wait. */
struct exchange {
    const struct exchange_table *table;
};

/* Any call may fail with:
 * - RELIVE_NOT_STORED if it had no effect, and RELIVE_UNKNOWN if it may have had;
 * - RELIVE_CONFLICT if the store has forgotten this exchange, with all that it posted and took.
 *   The call had no effect, and the next one begins afresh. */
struct exchange_table {
    /* Any handle may ask; only one that has a cluster may take. It does not touch the database. */
    relive_status (*open)(struct backend *backend, struct exchange **exchange, relive_error *error);
    /* Drops what it has posted; what it has taken and not answered becomes REPLY_UNKNOWN. */
    void (*close)(struct exchange *exchange);
    /* The same, but it stays usable. It never waits: the next call that succeeds has done it. */
    void (*start_over)(struct exchange *exchange);

    relive_status (*post)(struct exchange *exchange, const struct exchange_request *requests,
                          size_t count, relive_error *error);
    /* A node hears of replies as news; any other asker polls. The page before this one counts as
     * read from now on. */
    relive_status (*collect)(struct exchange *exchange, size_t limit, struct reply_page *page,
                             relive_error *error);
    /* Whatever it has posted and nobody has taken gets REPLY_NOT_RUN. */
    relive_status (*withdraw)(struct exchange *exchange, relive_error *error);

    relive_status (*take)(struct exchange *exchange, const struct exchange_wish *wish,
                          struct request_page *page, relive_error *error);
    /* To requests that this exchange took. Those that nobody waits for any more are passed over. */
    relive_status (*reply)(struct exchange *exchange, const struct exchange_reply *replies,
                           size_t count, relive_error *error);
    /* Of a request that it took and has not ended: how many parts the asker has not read yet.
     * RELIVE_END if nobody waits for it any more. */
    relive_status (*count_unread)(struct exchange *exchange, uint64_t asker, uint64_t number,
                                  uint64_t *unread, relive_error *error);
};

/* RELIVE_INVALID for a store that is not shared. Close it before the journal. */
relive_status rl_exchange_open(relive_journal *journal, struct exchange **exchange,
                               relive_error *error);

#endif
