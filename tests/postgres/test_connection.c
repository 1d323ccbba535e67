/* URLs, and what a connection does when its server is slow, silent or gone. */
#include "journal/postgres/address.h"
#include "journal/postgres/connection.h"
#include "tests/support/postgres.h"

#include <fcntl.h>
#include <relive/journal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static const struct pg_statement who_am_i = {.purpose = "asking",
                                             .text = "SELECT pg_backend_pid()"};

struct session {
    struct test_database database;
    struct host host;
    struct pg_address *address;
    struct pg_connection *connection;
};

static struct pg_address *parse(const char *url)
{
    relive_error error;
    struct pg_address *address = NULL;
    assert_ok(rl_pg_address_parse(rl_system_allocator(), url, &address, &error));
    return address;
}

static int set_up(void **state)
{
    static struct session session;
    test_database_create(&session.database, TEST_LONG_LEASE_MS);
    session.host = rl_system_host();
    session.address = parse(session.database.url);
    session.connection = rl_pg_connection_create(&session.host, session.address);
    *state = &session;
    return 0;
}

static int tear_down(void **state)
{
    struct session *session = *state;
    rl_pg_connection_free(session->connection);
    rl_pg_address_free(session->address);
    return 0;
}

static void what_is_shown_of_a_url_has_no_password(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"postgresql://ada:secret@db:6000/books", "postgresql://ada@db:6000/books"},
        {"POSTGRES://db/books?password=secret&sslpassword=secret", "postgresql://db/books"},
        {"postgresql://db/?pass%77ord=sec@ret&user=a@b", "postgresql://a%40b@db/"},
        {"postgresql://ada:se%40c&ret@a:1,b:2/x", "postgresql://ada@/x?host=a,b&port=1,2"},
        {"postgresql:///x?relive_schema=a%1B%22&host=/run/x&relive_lease_ms=100",
         "postgresql:///x?host=/run/x&relive_schema=a%1B%22"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct pg_address *address = parse(cases[i][0]);
        assert_string_equal(address->shown, cases[i][1]);
        rl_pg_address_free(address);
    }
}

static void a_malformed_url_is_refused_without_being_repeated(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"postgresql://ada:x@secret@db/books", "an @"},
        {"postgresql://ada:12/secret@db/books", "an @"},
        {"postgresql://db:1?password=x@secret", "an @"},
        {"postgresql://ada:secret/books", "port"},
        {"postgresql://ada:secret%zz@db/books", "form"},
        {"postgresql://ada:secret@[::1/books", "form"},
        {"postgresql://db/books?password=x&secret", "number 2"},
        {"postgresql://db/books?password=secret=", "number 1"},
        {"postgresql://db/books&password=secret", "its dbname holds"},
        {"postgresql://db;Password=secret", "its host holds"},
        {"postgresql://db/?dbname=postgresql://ada:secret@db/books", "its dbname holds"},
        {"postgresql://db/books?relive_schema=a?password=secret", "its relive_schema holds"},
        {"postgresql://db/books?relive_lease_ms=secret", "relive_lease_ms must"},
        {"postgresql://db/books?relive_timeout_ms=99999999999999999999", "relive_timeout_ms must"},
        {"postgresql://db/books?relive_schema=", "relive_schema must"},
        {"postgresql://db/books?relive_schema=pg_secret", "relive_schema must"},
        {"postgresql://db/books?relive_schema=$user", "relive_schema must"},
        {"postgresql://db/books?relive_schema=a%00", "relive_schema must"},
        {"postgresql://db/books?relive_schema=a%ff", "relive_schema must"},
        {"postgresql://db/books?relive_schema=a%2", "relive_schema must"},
        {"postgresql://db/books?relive_schema="
         "0123456789012345678901234567890123456789012345678901234567890123",
         "relive_schema must"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        relive_error error;
        struct pg_address *address;
        assert_status(rl_pg_address_parse(rl_system_allocator(), cases[i][0], &address, &error),
                      RELIVE_INVALID, &error);
        assert_contains(error.message, cases[i][1]);
        assert_null(strstr(error.message, "secret"));
    }
}

static void a_mistyped_address_is_not_taken_for_a_folder(void **state)
{
    (void)state;
    static const char *const cases[] = {" postgresql://ada:secret@db/books",
                                        "postgresql+psycopg://ada:secret@db/books",
                                        "host=db password=secret"};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        relive_error error;
        relive_journal *journal;
        assert_status(relive_journal_open(cases[i], RELIVE_READ, NULL, &journal, &error),
                      RELIVE_INVALID, &error);
        assert_null(strstr(error.message, "secret"));
    }
}

static void a_password_opens_the_server_and_is_in_no_error(void **state)
{
    (void)state;
    const char *url = getenv("RELIVE_TEST_POSTGRES_PASSWORD_URL");
    assert_non_null(url);
    relive_error error;
    relive_journal *journal;
    assert_status(relive_journal_open(url, RELIVE_READ, NULL, &journal, &error), RELIVE_NOT_FOUND,
                  &error);
    assert_null(strstr(error.message, "sesame"));

    char wrong[800];
    snprintf(wrong, sizeof wrong, "%s&password=not-sesame", url);
    assert_status(relive_journal_open(wrong, RELIVE_CREATE, NULL, &journal, &error), RELIVE_IO,
                  &error);
    assert_contains(error.message, "password authentication failed");
    assert_null(strstr(error.message, "sesame"));
}

static void a_host_that_stays_silent_is_passed_over(void **state)
{
    struct session *session = *state;
    char folder[] = "/tmp/relive-silent-XXXXXX", url[800];
    assert_non_null(mkdtemp(folder));
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s/.s.PGSQL.%s", folder,
             rl_pg_address_option(session->address, "port"));
    int silent = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_true(silent >= 0);
    assert_int_equal(bind(silent, (struct sockaddr *)&name, sizeof name), 0);
    assert_int_equal(listen(silent, 8), 0);

    relive_error error;
    relive_journal *journal;
    snprintf(url, sizeof url, "%s&host=%s&relive_timeout_ms=100", session->database.url, folder);
    assert_status(relive_journal_open(url, RELIVE_READ, NULL, &journal, &error), RELIVE_IO, &error);
    assert_contains(error.message, "did not accept a connection within 100 ms");

    snprintf(url, sizeof url, "%s&host=%s,%s&connect_timeout=3", session->database.url, folder,
             rl_pg_address_option(session->address, "host"));
    assert_status(relive_journal_open(url, RELIVE_READ, NULL, &journal, &error), RELIVE_NOT_FOUND,
                  &error);
    close(silent);
    unlink(name.sun_path);
    rmdir(folder);
}

static void a_statement_that_takes_too_long_is_unknown(void **state)
{
    static const struct pg_statement nap = {.purpose = "napping", .text = "SELECT pg_sleep(600)"};
    struct session *session = *state;
    relive_error error;
    assert_ok(rl_pg_run(session->connection, &who_am_i, NULL, NULL, &error));
    rl_pg_connection_set_timeout(session->connection, 50);
    assert_status(rl_pg_run_script(session->connection, &nap, &error), RELIVE_UNKNOWN, &error);
    assert_contains(error.message, "napping: the server did not answer within 50 ms");
    rl_pg_connection_set_timeout(session->connection, TEST_LONG_LEASE_MS);
    assert_ok(rl_pg_run(session->connection, &who_am_i, NULL, NULL, &error));
}

static void a_failure_says_whether_the_statement_can_have_had_an_effect(void **state)
{
    static const struct {
        struct pg_statement statement;
        relive_status status;
    } cases[] = {
        {{.purpose = "a", .text = "SELECT 1 / 0"}, RELIVE_NOT_STORED},
        {{.purpose = "b", .text = "not SQL"}, RELIVE_NOT_STORED},
        {{.purpose = "c", .text = "DO $$ BEGIN RAISE SQLSTATE 'RL001'; END $$"}, RELIVE_CONFLICT},
        {{.purpose = "d", .text = "DO $$ BEGIN RAISE data_corrupted; END $$"}, RELIVE_DAMAGED},
        {{.purpose = "e", .text = "DO $$ BEGIN COMMIT; RAISE query_canceled; END $$"},
         RELIVE_UNKNOWN},
        {{.purpose = "f", .text = "SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(600)"},
         RELIVE_UNKNOWN},
        {{.purpose = "g", .text = "DO $$ BEGIN RAISE WARNING 'unheard'; END $$"}, RELIVE_OK},
    };
    struct session *session = *state;
    FILE *printed = tmpfile();
    assert_non_null(printed);
    int saved = dup(STDERR_FILENO);
    relive_status statuses[COUNT_OF(cases)];
    dup2(fileno(printed), STDERR_FILENO);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        statuses[i] = rl_pg_run(session->connection, &cases[i].statement, NULL, NULL, NULL);
    dup2(saved, STDERR_FILENO);
    close(saved);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(statuses[i], cases[i].status);
    assert_int_equal(lseek(fileno(printed), 0, SEEK_END), 0);
    fclose(printed);
    assert_true(fcntl(PQsocket(rl_pg_connection_handle(session->connection)), F_GETFD) &
                FD_CLOEXEC);
}

static void a_pool_outlives_its_sessions(void **state)
{
    struct session *session = *state;
    struct pg_pool *pool = rl_pg_pool_create(&session->host, session->address);
    relive_error error;
    for (int round = 0; round < 4; round++) {
        PGresult *rows;
        assert_ok(
            (round % 2 ? rl_pg_pool_run : rl_pg_pool_read)(pool, &who_am_i, NULL, &rows, &error));
        int pid = (int)rl_pg_integer(rows, 0, 0);
        PQclear(rows);
        assert_true(
            test_database_sql(&session->database, "SELECT pg_terminate_backend(%d, 100000)", pid));
    }
    rl_pg_pool_free(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_shown_of_a_url_has_no_password),
        cmocka_unit_test(a_malformed_url_is_refused_without_being_repeated),
        cmocka_unit_test(a_mistyped_address_is_not_taken_for_a_folder),
        cmocka_unit_test(a_password_opens_the_server_and_is_in_no_error),
        cmocka_unit_test(a_host_that_stays_silent_is_passed_over),
        cmocka_unit_test(a_statement_that_takes_too_long_is_unknown),
        cmocka_unit_test(a_failure_says_whether_the_statement_can_have_had_an_effect),
        cmocka_unit_test(a_pool_outlives_its_sessions),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
