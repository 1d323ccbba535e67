/* Opening a store in PostgreSQL, what its tables show, and commits that go wrong. */
#include "journal/postgres/lease.h"
#include "journal/postgres/open.h"
#include "journal/postgres/store.h"
#include "tests/journal/fixture.h"
#include "tests/support/postgres.h"

#include <inttypes.h>
#include <libpq-fe.h>
#include <relive/limits.h>
#include <stdio.h>
#include <unistd.h>

#define sql(...) test_database_sql(&database, __VA_ARGS__)
#define await(...) test_database_await(&database, __VA_ARGS__)

enum {
    RACERS = 4,
    PATIENCE_MS = 120000,
};

static struct test_database database;
static struct fixture fixture;
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static void keep_entry(void *context, const relive_log_entry *entry)
{
    (void)context;
    pthread_mutex_lock(&log_lock);
    size_t used = strlen(fixture.log);
    snprintf(fixture.log + used, sizeof fixture.log - used, "%s\n", entry->text);
    pthread_mutex_unlock(&log_lock);
}

static void close_store(void)
{
    relive_error error;
    assert_ok(relive_journal_close(fixture.journal, &error));
    fixture.journal = NULL;
}

/* `more` is added to the URL. */
static relive_status try_open(const char *more, relive_access access, relive_error *error)
{
    char url[1000];
    snprintf(url, sizeof url, "%s%s", database.url, more);
    relive_journal_options options = {RELIVE_JOURNAL_OPTIONS_INIT, .log = keep_entry};
    close_store();
    return relive_journal_open(url, access, &options, &fixture.journal, error);
}

static void open_store(void)
{
    relive_error error;
    assert_ok(try_open("", RELIVE_CREATE, &error));
}

static void expect_refusal(const char *more, relive_access access, relive_status status,
                           const char *part)
{
    relive_error error;
    assert_status(try_open(more, access, &error), status, &error);
    assert_contains(error.message, part);
}

static int set_up(void **state)
{
    (void)state;
    fixture.log[0] = '\0';
    test_database_create(&database, TEST_LONG_LEASE_MS);
    return 0;
}

static int finish(void **state)
{
    (void)state;
    close_store();
    test_database_remove(&database);
    return 0;
}

/* Has the first commit from here on run these statements before and after its COMMIT. */
static void trap_commit(const char *before, const char *after)
{
    sql("CREATE SEQUENCE commits; CREATE TABLE gate ();"
        "DO $do$ BEGIN EXECUTE replace(pg_get_functiondef('commit_turns'::regproc), 'COMMIT;',"
        " $$IF nextval('commits') = 1 THEN %s COMMIT; %s ELSE COMMIT; END IF;$$); END $do$",
        before, after);
}

static void change_setting(const char *name, const char *value)
{
    sql("ALTER SYSTEM SET %s = '%s'", name, value);
    sql("SELECT pg_reload_conf()");
    await("SELECT current_setting('%s') = '%s'", name, value);
}

/* ---- Opening ---- */

static void only_a_store_or_an_empty_schema_is_taken(void **state)
{
    (void)state;
    expect_refusal("", RELIVE_READ, RELIVE_NOT_FOUND, "does not exist");
    expect_refusal("", RELIVE_WRITE, RELIVE_NOT_FOUND, "does not exist");
    sql("CREATE SCHEMA %s; CREATE TABLE store (aisle integer)", database.schema);
    expect_refusal("", RELIVE_CREATE, RELIVE_NOT_A_STORE, "holds 'store'");
    sql("DROP TABLE store");
    expect_refusal("", RELIVE_READ, RELIVE_NOT_FOUND, "is empty");
    open_store();
    sql("UPDATE store SET version = 7");
    expect_refusal("", RELIVE_READ, RELIVE_NEWER_FORMAT, "version 7");
    expect_refusal("", RELIVE_CREATE, RELIVE_NEWER_FORMAT, "version 7");
    sql("DELETE FROM store");
    expect_refusal("", RELIVE_CREATE, RELIVE_DAMAGED, "one row");
}

struct racer {
    pthread_t thread;
    struct host host;
    struct backend *backend;
    relive_status status;
    relive_error error;
    atomic_bool is_done;
};

static void *open_as_node(void *context)
{
    struct racer *racer = context;
    racer->host = rl_system_host();
    racer->status = rl_pg_open(&racer->host, database.url, RELIVE_CREATE, &(struct pg_settings){0},
                               &racer->backend, &racer->error);
    return NULL;
}

static void finish_race(struct racer *racers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pthread_join(racers[i].thread, NULL);
    for (size_t i = 0; i < count; i++)
        assert_status(racers[i].status, RELIVE_OK, &racers[i].error);
}

static void open_nodes(struct racer *racers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_int_equal(pthread_create(&racers[i].thread, NULL, open_as_node, &racers[i]), 0);
    finish_race(racers, count);
}

static void close_nodes(struct racer *racers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        racers[i].backend->table->close(racers[i].backend, NULL);
}

static void nodes_that_start_at_once_create_one_store(void **state)
{
    (void)state;
    struct racer racers[RACERS];
    open_nodes(racers, RACERS);
    assert_int_equal(sql("SELECT count(*) FROM store"), 1);
    assert_int_equal(sql("SELECT count(*) FROM nodes"), RACERS);
    close_nodes(racers, RACERS);
}

static void a_database_that_cannot_hold_every_name_is_refused(void **state)
{
    (void)state;
    sql("CREATE DATABASE western ENCODING 'LATIN1' TEMPLATE template0");
    expect_refusal("&dbname=western", RELIVE_CREATE, RELIVE_INVALID, "LATIN1");
}

static void unsafe_settings_are_warned_of(void **state)
{
    (void)state;
    open_store();
    assert_string_equal(fixture.log, "");
    change_setting("fsync", "off");
    change_setting("full_page_writes", "off");
    open_store();
    change_setting("fsync", "on");
    change_setting("full_page_writes", "on");
    assert_contains(fixture.log, "runs with fsync off");
    assert_contains(fixture.log, "runs with full_page_writes off");
}

static void a_roles_defaults_change_nothing(void **state)
{
    (void)state;
    sql("CREATE ROLE modest LOGIN; CREATE SCHEMA %s AUTHORIZATION modest;"
        "ALTER ROLE modest SET synchronous_commit = off;"
        "ALTER ROLE modest SET statement_timeout = 4321; ALTER ROLE modest SET lock_timeout = 1;"
        "ALTER ROLE modest SET default_transaction_isolation = serializable;"
        "ALTER ROLE modest SET client_encoding = LATIN1",
        database.schema);
    relive_error error;
    assert_ok(try_open("&user=modest", RELIVE_CREATE, &error));
    trap_commit("INSERT INTO gate SELECT WHERE current_setting('synchronous_commit') = 'on'"
                " AND current_setting('statement_timeout') = '0'"
                " AND current_setting('lock_timeout') = '0'"
                " AND current_setting('transaction_isolation') = 'read committed';",
                "");
    sql("GRANT ALL ON gate, commits TO modest");
    append_notes(&fixture, "é", 1);
    assert_int_equal(sql("SELECT count(*) FROM gate"), 1);
    assert_int_equal(sql("SELECT octet_length(actor) FROM events"), 2);
}

static void a_reader_needs_only_to_select(void **state)
{
    (void)state;
    open_store();
    append_notes(&fixture, "a", 3);
    delete_to(&fixture, "a", 1);
    append_notes(&fixture, "a", 1);
    sql("CREATE ROLE onlooker LOGIN");
    expect_refusal("&user=onlooker", RELIVE_READ, RELIVE_IO, "USAGE");
    sql("GRANT USAGE ON SCHEMA %s TO onlooker; GRANT SELECT ON ALL TABLES IN SCHEMA %s TO onlooker",
        database.schema, database.schema);
    relive_error error;
    assert_ok(try_open("&user=onlooker", RELIVE_READ, &error));
    assert_string_equal(read_history(&fixture, "a", NULL, &error), "a2 a3 a4");
    assert_int_equal(head_of(&fixture, "a").deleted_to, 1);
    assert_string_equal(find_problems(&fixture), "");
}

static void a_standby_is_read_but_not_written(void **state)
{
    (void)state;
    open_store();
    append_notes(&fixture, "a", 2);
    close_store();
    sql("DO $$ BEGIN EXECUTE format('COPY (SELECT) TO %%L',"
        " current_setting('data_directory') || '/standby.signal'); END $$");
    test_postgres_stop();
    test_postgres_start();
    relive_error refusal, error;
    relive_status to_write = try_open("", RELIVE_WRITE, &refusal);
    relive_status to_read = try_open("", RELIVE_READ, &error);
    const char *feed = to_read == RELIVE_OK ? read_feed(&fixture, NULL) : "";
    assert_true(sql("SELECT pg_promote(true, 180)"));
    assert_status(to_write, RELIVE_IO, &refusal);
    assert_contains(refusal.message, "standby");
    assert_status(to_read, RELIVE_OK, &error);
    assert_string_equal(feed, "a1 a2");
}

/* ---- What is stored ---- */

static void names_and_payloads_stay_text(void **state)
{
    (void)state;
    relive_error error;
    assert_ok(try_open("&relive_schema=A%22;%20DROP%20'%5C%25s$$", RELIVE_CREATE, &error));
    const char *name = "'); DROP TABLE records; -- \\ \"{,}\" NULL %s \xf0\x9f\x92\xb6";
    relive_raw json = relive_json("o'\\", "{\"a\": \"'\\u0000\\\\\"}");
    relive_raw bytes = relive_bytes("raw", "\0\xff'", 3);
    assert_ok(try_payload(fixture.journal, name, &json.base, NULL, &error).status);
    assert_ok(try_payload(fixture.journal, name, &bytes.base, NULL, &error).status);
    assert_int_equal(head_of(&fixture, name).seq, 2);
    assert_int_equal(sql("SELECT count(*) FROM \"A\"\"; DROP '\\%%s$$\".events"
                         " WHERE actor = $q$%s$q$ AND (seq = 1 AND type = $q$o'\\$q$"
                         " AND payload = $q$%s$q$ OR seq = 2 AND payload IS NULL"
                         " AND data = '\\x00ff27' AND encoding = 'bytes')",
                         name, (const char *)json.data),
                     2);

    /* Longer than an index takes, however well it is compressed. */
    char longest[RELIVE_MAX_NAME_BYTES + 1] = "";
    uint64_t seed = 1;
    for (size_t i = 0; i < RELIVE_MAX_NAME_BYTES; i++)
        longest[i] = (char)(1 + random_below(&seed, 127));
    append_notes(&fixture, longest, 3);
    assert_int_equal(head_of(&fixture, longest).seq, 3);
}

static void the_view_has_each_retained_event(void **state)
{
    (void)state;
    open_store();
    append_notes(&fixture, "a", 1000);
    append_notes(&fixture, "b", 2);
    delete_to(&fixture, "a", 700);
    assert_int_equal(sql("SELECT count(*) FROM events"), 302);
    assert_int_equal(sql("SELECT count(*) FROM events WHERE actor = 'a' AND seq > 700"
                         " AND position = seq AND payload = '{}' AND type = 'note'"
                         " AND time BETWEEN now() - interval '1 hour' AND now()"),
                     300);
    assert_int_equal(sql("SELECT position FROM events WHERE actor = 'b' AND seq = 2"), 1002);
}

static void a_changed_row_is_damage_to_its_actor_alone(void **state)
{
    (void)state;
    open_store();
    append_notes(&fixture, "a", 1);
    append_notes(&fixture, "b", 2);
    append_notes(&fixture, "c", 1);
    append_notes(&fixture, "d", 1);
    sql("UPDATE records SET record = set_byte(record, length(record) - 1, 93) WHERE actor = 'b';"
        "UPDATE records SET recorded = recorded + 1 WHERE actor = 'd'");
    relive_error error;
    relive_head head;
    assert_status(relive_journal_head(fixture.journal, "b", &head, &error), RELIVE_DAMAGED, &error);
    assert_contains(error.message, "positions 2 to 3");
    assert_string_equal(read_feed(&fixture, NULL), "a1 damaged c1 damaged");
    assert_string_equal(read_history(&fixture, "c", NULL, &error), "c1");
}

static void the_largest_event_goes_in_and_comes_out(void **state)
{
    (void)state;
    open_store();
    uint64_t *words = malloc(RELIVE_MAX_PAYLOAD_BYTES), seed = 1;
    assert_non_null(words);
    for (size_t i = 0; i < RELIVE_MAX_PAYLOAD_BYTES / sizeof *words; i++)
        words[i] = random_below(&seed, UINT64_MAX);
    relive_raw large = relive_bytes("large", words, RELIVE_MAX_PAYLOAD_BYTES);
    relive_error error;
    assert_ok(try_payload(fixture.journal, "a", &large.base, NULL, &error).status);
    free(words);
    append_notes(&fixture, "a", 1);
    assert_string_equal(read_feed(&fixture, NULL), "a1 a2");
}

/* ---- Commits that go wrong ---- */

#define DIE "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(600);"
#define WAIT_AT_GATE "WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.01); END LOOP;"

static void go_on_from(uint64_t kept)
{
    relive_error error;
    relive_status status = RELIVE_NOT_STORED;
    for (int waited = 0; status == RELIVE_NOT_STORED && waited < PATIENCE_MS; waited++) {
        usleep(1000);
        status = try_append(fixture.journal, "a", kept, 1, &error).status;
    }
    assert_status(status, RELIVE_OK, &error);
    assert_string_equal(read_feed(&fixture, NULL), kept ? "a1 a2" : "a1");
}

static void lose_a_commit_and_go_on(uint64_t kept)
{
    relive_error error;
    assert_status(try_append(fixture.journal, "a", 0, 1, &error).status, RELIVE_UNKNOWN, &error);
    go_on_from(kept);
}

static void end_the_writers_session(void)
{
    assert_true(sql("SELECT bool_and(pg_terminate_backend(pid, 100000)) FROM pg_stat_activity"
                    " WHERE query LIKE 'CALL commit_turns%%'"));
}

static void a_new_session_fails_a_commit_only_if_the_server_has_gone_back(void **state)
{
    (void)state;
    open_store();
    append_notes(&fixture, "a", 1);
    end_the_writers_session();
    append_notes(&fixture, "a", 1);
    end_the_writers_session();
    sql("DELETE FROM records WHERE position = 2;"
        "UPDATE store SET position = 1, turn_position = 1, events = 1");
    relive_error error;
    assert_status(try_append(fixture.journal, "b", 0, 1, &error).status, RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "lost the commit at position 2");
    go_on_from(1);
}

static void a_connection_lost_before_the_commit_stores_nothing(void **state)
{
    (void)state;
    open_store();
    trap_commit(DIE, "");
    lose_a_commit_and_go_on(0);
}

static void a_connection_lost_after_the_commit_finds_it_stored(void **state)
{
    (void)state;
    open_store();
    trap_commit("", DIE);
    lose_a_commit_and_go_on(1);
}

static void *commit_a_system_turn(void *context)
{
    struct racer *racer = context;
    struct buffer records = rl_buffer(racer->host.allocator);
    rl_record_write_epoch(&records);
    struct commit_turn turn = {.size = records.size};
    struct commit commit = {.records = rl_buffer_slice(&records), .turns = &turn, .turn_count = 1};
    racer->status = racer->backend->table->commit(racer->backend, &commit, &racer->error);
    rl_buffer_free(&records);
    atomic_store(&racer->is_done, true);
    return NULL;
}

static void no_commit_overtakes_one_with_an_earlier_position(void **state)
{
    (void)state;
    struct racer racers[2];
    open_nodes(racers, 2);
    trap_commit(WAIT_AT_GATE, "");
    pthread_create(&racers[0].thread, NULL, commit_a_system_turn, &racers[0]);
    await("SELECT is_called FROM commits");
    pthread_create(&racers[1].thread, NULL, commit_a_system_turn, &racers[1]);
    await("SELECT EXISTS (SELECT FROM records) OR EXISTS (SELECT FROM pg_stat_activity"
          " WHERE wait_event_type = 'Lock' AND query LIKE 'CALL commit_turns%%')");
    int64_t overtakers = sql("SELECT count(*) FROM records");
    sql("INSERT INTO gate DEFAULT VALUES");
    finish_race(racers, 2);
    assert_int_equal(overtakers, 0);
    assert_int_equal(sql("SELECT sum(position) FROM records"), 1 + 2);
    close_nodes(racers, 2);
}

static void *raise_epochs(void *context)
{
    struct racer *racer = context;
    racer->status = rl_pg_lease_rejoin(rl_pg_store_of(racer->backend)->lease, &racer->error);
    atomic_store(&racer->is_done, true);
    return NULL;
}

static void reopening_waits_for_a_commit_that_writes_to_no_shard(void **state)
{
    (void)state;
    struct racer racers[2] = {0};
    open_nodes(racers, 1);
    racers[1].backend = racers[0].backend;
    trap_commit(WAIT_AT_GATE, "");
    int64_t epochs = sql("SELECT sum(epoch) FROM shards");
    pthread_create(&racers[0].thread, NULL, commit_a_system_turn, &racers[0]);
    await("SELECT is_called FROM commits");
    pthread_create(&racers[1].thread, NULL, raise_epochs, &racers[1]);
    await("SELECT sum(epoch) > %" PRId64 " OR EXISTS (SELECT FROM pg_stat_activity"
          " WHERE wait_event_type = 'Lock' AND query LIKE 'CALL tend_lease%%') FROM shards",
          epochs);
    int64_t meanwhile = sql("SELECT sum(epoch) FROM shards");
    sql("INSERT INTO gate DEFAULT VALUES");
    finish_race(racers, 2);
    close_nodes(racers, 1);
    assert_int_equal(meanwhile, epochs);
}

static void *load_an_empty_store(void *context)
{
    struct racer *racer = context;
    char url[1000];
    snprintf(url, sizeof url, "%s&relive_schema=loaded", database.url);
    struct loader *loader;
    racer->status =
        rl_pg_start_loader(&racer->host, url, &(struct load_plan){0}, &loader, &racer->error);
    if (racer->status == RELIVE_OK) {
        struct backend *backend = loader->backend;
        racer->status = loader->table->seal(loader, 0, &(struct totals){0}, &racer->error);
        if (racer->status == RELIVE_OK)
            racer->status = loader->table->publish(loader, &racer->error);
        loader->table->free(loader);
        backend->table->close(backend, NULL);
    }
    atomic_store(&racer->is_done, true);
    return NULL;
}

/* `how` is "cancel" or "terminate", for the writer. Leases keep their sessions. */
static relive_status interrupt_waits(const char *how, void *(*work)(void *), struct racer *racer)
{
    atomic_store(&racer->is_done, false);
    assert_int_equal(pthread_create(&racer->thread, NULL, work, racer), 0);
    for (; !atomic_load(&racer->is_done); usleep(20000))
        sql("SELECT CASE WHEN query LIKE 'CALL commit_turns%%' THEN pg_%s_backend(pid)"
            " ELSE pg_cancel_backend(pid) END FROM pg_stat_activity WHERE wait_event = 'SyncRep'",
            how);
    pthread_join(racer->thread, NULL);
    return racer->status;
}

static void what_the_synchronous_standby_lacks_is_never_a_success(void **state)
{
    (void)state;
    size_t used = strlen(database.url);
    snprintf(database.url + used, sizeof database.url - used, "%s",
             "&options=-csynchronous_commit%3Dlocal%20-cclient_min_messages%3Derror");
    struct racer racers[2];
    open_nodes(racers, 2);
    sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    test_postgres_stop(); /* a reload takes effect at a moment that cannot be seen */
    test_postgres_start();
    const relive_status statuses[] = {
        interrupt_waits("cancel", commit_a_system_turn, &racers[0]),
        interrupt_waits("cancel", raise_epochs, &racers[0]),
        interrupt_waits("terminate", commit_a_system_turn, &racers[1]),
        interrupt_waits("cancel", load_an_empty_store, &racers[1]),
    };
    change_setting("synchronous_standby_names", "");
    close_nodes(racers, 2);
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        assert_int_equal(statuses[i], RELIVE_UNKNOWN);
}

/* The worst moment to freeze: the call is sent, but not the Sync that would end a transaction. */
static void a_client_frozen_in_a_commit_holds_no_lock(void **state)
{
    (void)state;
    open_store();
    char call[600];
    snprintf(call, sizeof call,
             "CALL commit_turns(%" PRId64 ", '{0}', '{%" PRId64 "}', 0, 1, 0, 0, 0, 0, 'shards',"
             " '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}', '{}',"
             " '{}', '{}', '{}', '{}', '{}', '{}', NULL)",
             sql("SELECT id FROM nodes"), sql("SELECT epoch FROM shards WHERE shard = 0"));
    PGconn *frozen = PQconnectdb(getenv("RELIVE_TEST_POSTGRES"));
    char path[100];
    snprintf(path, sizeof path, "SET search_path = %s", database.schema);
    PQclear(PQexec(frozen, path));
    assert_true(PQenterPipelineMode(frozen));
    assert_true(PQsendQueryParams(frozen, call, 0, NULL, NULL, NULL, NULL, 0));
    assert_int_equal(PQflush(frozen), 0);
    await("SELECT position FROM store");
    await("SELECT count(*) FROM (SELECT FROM shards WHERE shard = 0 FOR UPDATE SKIP LOCKED) free");
    assert_int_equal(append_notes(&fixture, "a", 1), 2);
    PQfinish(frozen);
}

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, finish)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(only_a_store_or_an_empty_schema_is_taken),
        STORE_TEST(nodes_that_start_at_once_create_one_store),
        STORE_TEST(a_database_that_cannot_hold_every_name_is_refused),
        STORE_TEST(unsafe_settings_are_warned_of),
        STORE_TEST(a_roles_defaults_change_nothing),
        STORE_TEST(a_reader_needs_only_to_select),
        STORE_TEST(a_standby_is_read_but_not_written),
        STORE_TEST(names_and_payloads_stay_text),
        STORE_TEST(the_view_has_each_retained_event),
        STORE_TEST(a_changed_row_is_damage_to_its_actor_alone),
        STORE_TEST(the_largest_event_goes_in_and_comes_out),
        STORE_TEST(a_new_session_fails_a_commit_only_if_the_server_has_gone_back),
        STORE_TEST(a_connection_lost_before_the_commit_stores_nothing),
        STORE_TEST(a_connection_lost_after_the_commit_finds_it_stored),
        STORE_TEST(no_commit_overtakes_one_with_an_earlier_position),
        STORE_TEST(reopening_waits_for_a_commit_that_writes_to_no_shard),
        STORE_TEST(what_the_synchronous_standby_lacks_is_never_a_success),
        STORE_TEST(a_client_frozen_in_a_commit_holds_no_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
