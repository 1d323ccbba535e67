/* Several nodes of the bank in one process. */
#include "tests/postgres/nodes.h"

#include "account.h"
#include "bank.pb-c.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

static const relive_kind *const kinds[] = {&bank_account, NULL};

int nodes_set_up(void **state)
{
    struct nodes *nodes = calloc(1, sizeof *nodes);
    assert_non_null(nodes);
    test_database_create(&nodes->database, TEST_LONG_LEASE_MS);
    nodes->options = (relive_options){RELIVE_OPTIONS_INIT, .store = nodes->database.url,
                                      .kinds = kinds, .workers = 2};
    *state = nodes;
    return 0;
}

int nodes_tear_down(void **state)
{
    struct nodes *nodes = *state;
    for (size_t node = 0; node < MAX_NODES; node++)
        nodes_close(nodes, node);
    test_database_remove(&nodes->database);
    free(nodes);
    return 0;
}

relive_system *nodes_open(struct nodes *nodes, size_t node)
{
    relive_error error;
    assert_null(nodes->systems[node]);
    assert_ok(relive_open(&nodes->options, &nodes->systems[node], &error));
    return nodes->systems[node];
}

void nodes_close(struct nodes *nodes, size_t node)
{
    relive_error error;
    relive_system *system = nodes->systems[node];
    nodes->systems[node] = NULL;
    assert_ok(relive_close(system, &error));
}

void nodes_start(struct nodes *nodes, size_t count)
{
    for (size_t node = 0; node < count; node++)
        nodes_open(nodes, node);
    nodes_await_shares(nodes);
}

struct cluster *nodes_cluster(const struct nodes *nodes, size_t node)
{
    struct cluster *cluster = rl_journal_cluster(relive_system_journal(nodes->systems[node]));
    assert_non_null(cluster);
    return cluster;
}

static bool are_shares_fair(const struct nodes *nodes)
{
    shard_set all = 0;
    int fewest = SHARD_COUNT, most = 0, total = 0;
    for (size_t node = 0; node < MAX_NODES; node++) {
        if (!nodes->systems[node])
            continue;
        const struct cluster *cluster = nodes_cluster(nodes, node);
        shard_set open = rl_cluster_open_shards(cluster) & ~atomic_load(&cluster->surplus);
        int count = __builtin_popcountll(open);
        all |= open;
        total += count;
        fewest = count < fewest ? count : fewest;
        most = count > most ? count : most;
    }
    return all == ALL_SHARDS && total == SHARD_COUNT && most - fewest <= 1;
}

static void pause_unless_late(time_t began, const char *awaited)
{
    if (time(NULL) - began > NODES_PATIENCE_MS / 1000)
        fail_msg("waited in vain for %s", awaited);
    usleep(5000);
}

void nodes_await_shares(const struct nodes *nodes)
{
    for (time_t began = time(NULL); !are_shares_fair(nodes);)
        pause_unless_late(began, "the shards to be shared out");
}

struct account_name nodes_account_on(const struct nodes *nodes, size_t node, size_t index)
{
    shard_set open = rl_cluster_open_shards(nodes_cluster(nodes, node));
    assert_true(open != 0);
    for (unsigned number = 0;; number++) {
        struct account_name name;
        snprintf(name.text, sizeof name.text, "account/%u", number);
        if ((open & rl_shard_bit(rl_shard_of_name(rl_slice_of(name.text)))) && index-- == 0)
            return name;
    }
}

static relive_status ask(relive_system *system, const char *account,
                         const ProtobufCMessage *command, const char *id, relive_answer **answer,
                         relive_error *error)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id,
                                         .timeout_ms = NODES_PATIENCE_MS};
    return relive_ask(system, relive_to_name(account), command, &options, answer, error);
}

relive_status bank_deposit(relive_system *system, const char *account, int64_t cents,
                           const char *id, relive_error *error)
{
    Bank__Deposit deposit = BANK__DEPOSIT__INIT;
    deposit.cents = cents;
    return ask(system, account, &deposit.base, id, NULL, error);
}

relive_status bank_transfer(relive_system *system, const char *from, const char *to, int64_t cents,
                            const char *id, relive_error *error)
{
    Bank__Transfer transfer = BANK__TRANSFER__INIT;
    transfer.to = (char *)to;
    transfer.cents = cents;
    return ask(system, from, &transfer.base, id, NULL, error);
}

int64_t bank_balance(relive_system *system, const char *account)
{
    relive_error error;
    relive_answer *answer;
    Bank__GetBalance read = BANK__GET_BALANCE__INIT;
    assert_ok(ask(system, account, &read.base, NULL, &answer, &error));
    const Bank__Account *reply = relive_message_as(answer->reply, &bank__account__descriptor);
    assert_non_null(reply);
    int64_t cents = reply->cents;
    relive_answer_free(answer);
    return cents;
}

void bank_await_balance(relive_system *system, const char *account, int64_t cents)
{
    for (time_t began = time(NULL); bank_balance(system, account) != cents;)
        pause_unless_late(began, "a balance");
}
