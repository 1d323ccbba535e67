/* A former owner, which has not heard that its shards were taken, stores and answers nothing. */
#include "account.h"
#include "bank.pb-c.h"
#include "journal/postgres/lease.h"
#include "journal/postgres/store.h"
#include "journal/writer_state.h"
#include "tests/postgres/nodes.h"
#include "tests/postgres/patience.h"

#include <inttypes.h>

#define ACCOUNT "account/1"

static struct {
    atomic_bool is_deaf, has_gone_deaf;
    atomic_int stops;
    atomic_int farewells; /* that reached the listener */
    relive_ref listener;
} seen;

static relive_status say_farewell(relive_turn *turn, void *context)
{
    (void)context;
    Bank__GetBalance farewell = BANK__GET_BALANCE__INIT;
    if (seen.listener.id)
        relive_turn_tell(turn, relive_to(seen.listener), &farewell.base, NULL);
    atomic_fetch_add(&seen.stops, 1);
    return RELIVE_OK;
}

static int set_up(void **state)
{
    static relive_kind kind;
    static const relive_kind *const kinds[] = {&kind, NULL};
    kind = bank_account;
    kind.post_stop = say_farewell;
    seen.stops = seen.farewells = 0;
    seen.has_gone_deaf = false;
    seen.listener = (relive_ref){0};
    nodes_set_up(state);
    ((struct nodes *)*state)->options.kinds = kinds;
    return 0;
}

static int tear_down(void **state)
{
    atomic_store(&seen.is_deaf, false);
    return nodes_tear_down(state);
}

/* Keeps the lease's thread from renewing and from hearing, while the node's other threads go on: so
 * they are as after a pause, in the moment before that thread has run. */
static void hear_unless_deaf(void *writer, const struct cluster_news *news)
{
    while (atomic_load(&seen.is_deaf)) {
        atomic_store(&seen.has_gone_deaf, true);
        usleep(1000);
    }
    rl_writer_hear(writer, news);
}

static relive_journal *journal_of(const struct nodes *nodes, size_t node)
{
    return relive_system_journal(nodes->systems[node]);
}

static struct pg_store *store_of(const struct nodes *nodes, size_t node)
{
    return rl_pg_lease_owner(nodes_cluster(nodes, node));
}

static void deafen(struct nodes *nodes)
{
    struct cluster *cluster = nodes_cluster(nodes, 0);
    atomic_store(&seen.is_deaf, true);
    cluster->table->listen(cluster, LISTENER_WRITER, hear_unless_deaf,
                           rl_journal_writer(journal_of(nodes, 0)));
    test_database_sql(&nodes->database, "SELECT announce('commit 0')");
    AWAIT(atomic_load(&seen.has_gone_deaf));
}

static void let_lease_run_out(struct nodes *nodes)
{
    deafen(nodes);
    test_database_sql(&nodes->database, "UPDATE nodes SET lease = '0', expires_at = now()");
}

/* Node 0 is left believing that the account is its own, with a balance of 5. It is 12. */
static relive_system *depose(struct nodes *nodes)
{
    relive_error error;
    relive_system *former = nodes->systems[0] ? nodes->systems[0] : nodes_open(nodes, 0);
    assert_ok(bank_deposit(former, ACCOUNT, 5, "first", &error));
    let_lease_run_out(nodes);
    nodes_open(nodes, 1);
    assert_true(atomic_load(&nodes_cluster(nodes, 1)->unclean) == ALL_SHARDS);
    assert_ok(bank_deposit(nodes->systems[1], ACCOUNT, 7, NULL, &error));
    assert_true(atomic_load(&nodes_cluster(nodes, 0)->held) == ALL_SHARDS);
    return former;
}

/* It finds out, joins again, and once it is alone, has the account as the other left it. */
static void expect_return(struct nodes *nodes)
{
    atomic_store(&seen.is_deaf, false);
    nodes_await_shares(nodes);
    nodes_close(nodes, 1);
    nodes_await_shares(nodes);
    assert_int_equal(bank_balance(nodes->systems[0], ACCOUNT), 12);
    assert_int_equal(test_database_sql(&nodes->database, "SELECT sum(event_count) FROM records"),
                     2);
}

static void expect_refusal(struct nodes *nodes, relive_status status, const relive_error *error)
{
    assert_status(status, RELIVE_NOT_STORED, error);
    assert_contains(error->message, "lost its lease");
    expect_return(nodes);
}

static void it_stores_no_event(void **state)
{
    relive_error error;
    expect_refusal(*state, bank_deposit(depose(*state), ACCOUNT, 100, NULL, &error), &error);
}

static relive_status read_balance(relive_system *system, relive_error *error)
{
    Bank__GetBalance read = BANK__GET_BALANCE__INIT;
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = NODES_PATIENCE_MS};
    return relive_ask(system, relive_to_name(ACCOUNT), &read.base, &options, NULL, error);
}

static void it_serves_no_read(void **state)
{
    relive_error error;
    expect_refusal(*state, read_balance(depose(*state), &error), &error);
}

static void it_rejects_nothing(void **state)
{
    relive_error error;
    expect_refusal(*state, bank_deposit(depose(*state), ACCOUNT, -1, NULL, &error), &error);
}

static void it_repeats_no_answer(void **state)
{
    relive_error error;
    expect_refusal(*state, bank_deposit(depose(*state), ACCOUNT, 5, "first", &error), &error);
}

static void it_stores_no_snapshot(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    struct backend *backend = rl_journal_writer(relive_system_journal(depose(nodes)))->backend;
    const struct snapshot_change change = {
        .entry = {.name = rl_slice_of(ACCOUNT), .seq = 1, .position = 1},
        .content = rl_slice_of("state")};
    assert_true(backend->table->change_snapshots(backend, &change, 1, &error) != RELIVE_OK);
    assert_contains(error.message, "lost its lease");
    assert_int_equal(test_database_sql(&nodes->database, "SELECT count(*) FROM snapshots"), 0);
    expect_return(nodes);
}

static relive_status count_farewell(relive_turn *turn, void *state, const relive_message *message)
{
    (void)turn;
    (void)state;
    (void)message;
    atomic_fetch_add(&seen.farewells, 1);
    return RELIVE_OK;
}

static void its_hooks_send_nothing(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    relive_ref listener;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = count_farewell};
    assert_ok(relive_spawn(nodes_open(nodes, 0), &props, NULL, &listener, &error));
    relive_system *former = depose(nodes);
    seen.listener = listener;
    assert_ok(relive_stop(former, relive_to_name(ACCOUNT), RELIVE_STOP_NOW, 0, &error));
    AWAIT(rl_writer_failures(rl_journal_writer(journal_of(nodes, 0))) > 0);
    atomic_store(&seen.is_deaf, false);
    assert_int_equal(seen.stops, 1);
    seen.listener = (relive_ref){0};
    nodes_close(nodes, 0);
    assert_int_equal(seen.farewells, 0);
}

static void an_idle_node_notices_its_loss_and_ends_its_actors(void **state)
{
    struct nodes *nodes = *state;
    depose(nodes);
    atomic_store(&seen.is_deaf, false);
    AWAIT(atomic_load(&seen.stops) > 0);
    AWAIT(rl_writer_failures(rl_journal_writer(journal_of(nodes, 0))) > 0);
    expect_return(nodes);
}

static void a_sole_owner_never_goes_on_once_another_has_had_the_store(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes->options.hold_timers = true;
    relive_system *former = depose(nodes);
    atomic_store(&seen.is_deaf, false);
    AWAIT(read_balance(former, &error) != RELIVE_NOT_STORED ||
          strstr(error.message, "open it again"));
    assert_int_equal(error.status, RELIVE_NOT_STORED);

    nodes_close(nodes, 1);
    assert_status(read_balance(former, &error), RELIVE_NOT_STORED, &error);
    assert_int_equal(bank_balance(nodes_open(nodes, 1), ACCOUNT), 12);
}

/* It takes one position, and belongs to no shard. */
static relive_status commit_late(struct pg_store *store, const struct pg_parameters *fence,
                                 relive_error *error)
{
    static const struct pg_statement statement = {
        .purpose = "committing late",
        .text = "CALL commit_turns($1::bigint, $2::bigint[], $3::bigint[], 0, 1, 0, 0, 0, 0, '',"
                " '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}',"
                " '{}', '{}', '{}', '{}', '{}', '{}', NULL, NULL)"};
    return rl_pg_pool_run(store->pool, &statement, fence, NULL, error);
}

static void a_node_without_shards_stores_nothing_from_before_it_reopened(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_open(nodes, 0);
    deafen(nodes);
    nodes_open(nodes, 1);
    assert_true(atomic_load(&nodes_cluster(nodes, 1)->held) == 0);
    struct pg_store *store = store_of(nodes, 1);
    struct pg_parameters fence = rl_pg_parameters(store->host.allocator);
    rl_pg_lease_bind_commit(store->lease, 0, &fence);
    assert_ok(commit_late(store, &fence, &error));
    assert_ok(rl_pg_lease_rejoin(store->lease, &error));
    assert_status(commit_late(store, &fence, &error), RELIVE_CONFLICT, &error);
    rl_pg_parameters_free(&fence);
    rl_pg_lease_bind_commit(store->lease, 0, &fence);
    assert_ok(commit_late(store, &fence, &error));
    rl_pg_parameters_free(&fence);
}

static void a_node_keeps_out_of_a_store_made_in_the_place_of_its_own(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    relive_system *former = nodes_open(nodes, 0);
    assert_ok(bank_deposit(former, ACCOUNT, 5, NULL, &error));
    deafen(nodes);
    /* A reader of its tables can be the other half of a deadlock. */
    test_database_sql(&nodes->database,
                      "DO $$ BEGIN LOOP BEGIN DROP SCHEMA %s CASCADE; EXIT;"
                      " EXCEPTION WHEN deadlock_detected THEN NULL; END; END LOOP; END $$",
                      nodes->database.schema);
    nodes_open(nodes, 1);
    struct pg_store *store = store_of(nodes, 0);
    struct pg_parameters fence = rl_pg_parameters(store->host.allocator);
    rl_pg_lease_bind_commit(store->lease, 0, &fence);
    assert_status(commit_late(store, &fence, &error), RELIVE_CONFLICT, &error);
    rl_pg_parameters_free(&fence);
    assert_status(bank_deposit(former, ACCOUNT, 1, NULL, &error), RELIVE_NOT_STORED, &error);

    atomic_store(&seen.is_deaf, false);
    AWAIT(read_balance(former, &error) == RELIVE_OK || strstr(error.message, "another store"));
    assert_status(rl_pg_lease_rejoin(store->lease, &error), RELIVE_OWNED, &error);
    assert_contains(error.message, "another store");
    nodes_close(nodes, 0);
    assert_int_equal(bank_balance(nodes->systems[1], ACCOUNT), 0);
    assert_int_equal(rl_writer_failures(rl_journal_writer(journal_of(nodes, 1))), 0);
}

static void a_frozen_node_is_not_left_listening(void **state)
{
    struct nodes *nodes = *state;
    nodes_open(nodes, 0);
    int64_t session = test_database_sql(&nodes->database, "SELECT session_pid FROM nodes");
    depose(nodes);
    test_database_await(&nodes->database,
                        "SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = %" PRId64, session);
    expect_return(nodes);
}

/* Runs the statement once so many nodes are waiting to tend their leases, and then lets them. */
static void while_queueing(struct nodes *nodes, int count, const char *statement)
{
    test_database_sql(&nodes->database,
                      "DO $$ BEGIN PERFORM lock_nodes(); WHILE (SELECT count(*) FROM pg_locks"
                      " WHERE objid = 'nodes'::regclass AND NOT granted) < %d LOOP"
                      " PERFORM pg_sleep(0.005); END LOOP; %s; END $$",
                      count, statement);
}

static void a_node_that_is_kept_waiting_to_renew_is_not_taken_for_dead(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 2);
    static const char last_join[] = "SELECT extract(epoch FROM max(joined_at)) * 1e6 FROM nodes";
    int64_t before = test_database_sql(&nodes->database, "%s", last_join);
    while_queueing(nodes, 2, "UPDATE nodes SET lease = '0', expires_at = now()");
    test_database_await(&nodes->database,
                        "SELECT count(*) = 2 FROM nodes WHERE expires_at > clock_timestamp()");
    assert_int_equal(test_database_sql(&nodes->database, "%s", last_join), before);
}

static void *shut_down_once_it_queues(void *context)
{
    struct nodes *nodes = context;
    test_database_await(&nodes->database, "SELECT count(*) FROM pg_locks"
                                          " WHERE objid = 'nodes'::regclass AND NOT granted");
    (void)relive_shutdown(nodes->systems[0], NODES_PATIENCE_MS, NULL);
    test_database_sql(&nodes->database, "CREATE TABLE has_shut_down ()");
    return NULL;
}

static void shards_that_come_during_a_shutdown_are_given_back(void **state)
{
    struct nodes *nodes = *state;
    nodes_open(nodes, 0);
    /* A node that takes nothing, so that half of the shards are free when it goes. */
    test_database_sql(&nodes->database,
                      "INSERT INTO nodes (id, host, pid, lease, expires_at, round,"
                      " server_started_at) VALUES (1, '', 0, '0', 'infinity', 0, '-infinity')");
    test_database_await(&nodes->database, "SELECT count(*) = 32 FROM shards WHERE node IS NULL");
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, shut_down_once_it_queues, nodes), 0);
    while_queueing(nodes, 1,
                   "WHILE NOT EXISTS (SELECT FROM pg_tables WHERE tablename = 'has_shut_down') LOOP"
                   " PERFORM pg_sleep(0.005); END LOOP; DELETE FROM nodes WHERE id = 1");
    pthread_join(thread, NULL);
    test_database_await(&nodes->database, "SELECT count(node) = 0 FROM shards");
}

static void a_node_whose_session_is_gone_is_taken_over_within_its_lease(void **state)
{
    struct nodes *nodes = *state;
    nodes_open(nodes, 0);
    let_lease_run_out(nodes);
    test_database_sql(&nodes->database, "UPDATE nodes SET expires_at = now() + '1 day'");
    nodes_open(nodes, 1);
    assert_true(atomic_load(&nodes_cluster(nodes, 1)->held) == 0);
    test_database_sql(&nodes->database, "SELECT pg_terminate_backend(session_pid) FROM nodes WHERE "
                                        "id = (SELECT min(id) FROM nodes)");
    AWAIT(atomic_load(&nodes_cluster(nodes, 1)->held) == ALL_SHARDS);
}

static void after_a_restart_a_node_has_a_whole_lease_to_come_back_in(void **state)
{
    struct nodes *nodes = *state;
    nodes_open(nodes, 0);
    let_lease_run_out(nodes);
    test_database_sql(&nodes->database, "UPDATE nodes SET lease = '1 day'");
    test_postgres_stop();
    test_postgres_start();
    nodes_open(nodes, 1);
    assert_true(atomic_load(&nodes_cluster(nodes, 1)->held) == 0);
    atomic_store(&seen.is_deaf, false);
    nodes_await_shares(nodes);
    assert_true(atomic_load(&nodes_cluster(nodes, 1)->unclean) == 0);
}

static void a_restart_of_the_server_moves_no_shard(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 2);
    struct account_name name = nodes_account_on(nodes, 0, 0);
    assert_ok(bank_deposit(nodes->systems[0], name.text, 5, NULL, &error));
    int64_t epoch = test_database_sql(&nodes->database, "SELECT epoch FROM shards WHERE shard = 0");
    test_postgres_stop();
    assert_status(bank_deposit(nodes->systems[0], name.text, -1, NULL, &error), RELIVE_NOT_STORED,
                  &error);
    test_postgres_start();
    AWAIT(bank_deposit(nodes->systems[0], name.text, 7, "second", &error) == RELIVE_OK);
    assert_int_equal(bank_balance(nodes->systems[0], name.text), 12);
    assert_int_equal(seen.stops, 0);
    assert_true(test_database_sql(&nodes->database,
                                  "SELECT node = (SELECT min(id) FROM nodes) AND epoch > %" PRId64
                                  " FROM shards WHERE shard = 0",
                                  epoch));
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(it_stores_no_event),
        TEST(it_serves_no_read),
        TEST(it_rejects_nothing),
        TEST(it_repeats_no_answer),
        TEST(it_stores_no_snapshot),
        TEST(its_hooks_send_nothing),
        TEST(an_idle_node_notices_its_loss_and_ends_its_actors),
        TEST(a_sole_owner_never_goes_on_once_another_has_had_the_store),
        TEST(a_node_without_shards_stores_nothing_from_before_it_reopened),
        TEST(a_node_keeps_out_of_a_store_made_in_the_place_of_its_own),
        TEST(a_frozen_node_is_not_left_listening),
        TEST(a_node_that_is_kept_waiting_to_renew_is_not_taken_for_dead),
        TEST(shards_that_come_during_a_shutdown_are_given_back),
        TEST(a_node_whose_session_is_gone_is_taken_over_within_its_lease),
        TEST(after_a_restart_a_node_has_a_whole_lease_to_come_back_in),
        TEST(a_restart_of_the_server_moves_no_shard),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
