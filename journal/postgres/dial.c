/* Making a connection, within a time limit. */
#include "journal/postgres/dial.h"

#include "base/error.h"
#include "base/host.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

enum {
    MAX_KEYWORDS = 128
};

/* Of two with one name, the later counts. */
struct keywords {
    const char *names[MAX_KEYWORDS + 1];
    const char *values[MAX_KEYWORDS + 1];
    size_t count;
};

bool rl_pg_await(const PGconn *handle, short events, int timeout_ms)
{
    struct host machine = rl_system_host();
    struct pollfd socket = {.fd = PQsocket(handle), .events = events};
    int64_t deadline = timeout_ms > 0 ? rl_deadline_in(&machine, (uint32_t)timeout_ms) : 0;
    while (socket.fd >= 0) {
        int ready = poll(&socket, 1, timeout_ms);
        if (ready >= 0 || errno != EINTR)
            return ready > 0;
        if (timeout_ms > 0) {
            int64_t left_ns = deadline - rl_monotonic_ns(&machine);
            timeout_ms = left_ns > 0 ? (int)((left_ns - 1) / NANOSECONDS_PER_MS) + 1 : 0;
        }
    }
    return true; /* libpq's next call says what is wrong */
}

void rl_pg_explain(const char *message, relive_status status, relive_error *error)
{
    char line[RELIVE_ERROR_BYTES / 2];
    size_t size = 0;
    for (; *message && size < sizeof line - 1; message++) {
        if (!isspace((unsigned char)*message))
            line[size++] = *message;
        else if (size && message[1] && !isspace((unsigned char)message[1]))
            line[size++] = ' ';
    }
    line[size] = '\0';
    rl_error_set(error, status, "%s", size ? line : "the connection was lost");
}

static void add(struct keywords *keywords, const char *name, const char *value)
{
    if (value && keywords->count < MAX_KEYWORDS) {
        keywords->names[keywords->count] = name;
        keywords->values[keywords->count++] = value;
    }
}

/* What is left of a list after so many commas; NULL if it has fewer. */
static const char *skip_items(const char *list, unsigned count)
{
    for (; list && count; count--) {
        list = strchr(list, ',');
        list = list ? list + 1 : NULL;
    }
    return list;
}

static bool is_list_of_hosts(const char *keyword)
{
    return !strcmp(keyword, "host") || !strcmp(keyword, "hostaddr") || !strcmp(keyword, "port");
}

static void choose_keywords(const struct pg_address *address, unsigned first_host,
                            struct keywords *keywords)
{
    *keywords = (struct keywords){.count = 0};
    add(keywords, "fallback_application_name", "relive");
    /* A server that has vanished is noticed within 25 seconds, also during a slow statement. */
    add(keywords, "keepalives_idle", "10");
    add(keywords, "keepalives_interval", "5");
    add(keywords, "keepalives_count", "3");
    add(keywords, "tcp_user_timeout", "25000");
    for (const PQconninfoOption *option = address->options; option->keyword; option++) {
        const char *rest =
            is_list_of_hosts(option->keyword) ? skip_items(option->val, first_host) : NULL;
        add(keywords, option->keyword, rest ? rest : option->val);
    }
    add(keywords, "client_encoding", "UTF8");
    /* A standby's answers may be stale, so a writer does not even read there. */
    add(keywords, "target_session_attrs", address->needs_primary ? "primary" : NULL);
}

static relive_status shake_hands(PGconn *handle, int timeout_ms, relive_error *error)
{
    PostgresPollingStatusType step =
        PQstatus(handle) == CONNECTION_BAD ? PGRES_POLLING_FAILED : PGRES_POLLING_WRITING;
    while (step == PGRES_POLLING_READING || step == PGRES_POLLING_WRITING) {
        if (!rl_pg_await(handle, step == PGRES_POLLING_READING ? POLLIN : POLLOUT, timeout_ms))
            return rl_fail(error, RELIVE_TIMEOUT,
                           "the server at " QUOTED " did not accept a connection within %d ms",
                           PQhost(handle), timeout_ms);
        step = PQconnectPoll(handle);
    }
    if (step == PGRES_POLLING_OK && PQsetnonblocking(handle, 1) == 0)
        return RELIVE_OK;
    rl_pg_explain(PQerrorMessage(handle), RELIVE_NOT_STORED, error);
    return RELIVE_NOT_STORED;
}

static bool has_host(const struct pg_address *address, unsigned index)
{
    return skip_items(rl_pg_address_option(address, "host"), index) ||
           skip_items(rl_pg_address_option(address, "hostaddr"), index);
}

/* libpq goes on to the next host after a refusal, but not after silence. */
relive_status rl_pg_dial(const struct pg_address *address, int timeout_ms, PQnoticeReceiver hear,
                         void *context, PGconn **handle, relive_error *error)
{
    const char *given = rl_pg_address_option(address, "connect_timeout");
    long seconds = given ? strtol(given, NULL, 10) : 0;
    if (seconds > 0 && seconds <= timeout_ms / 1000)
        timeout_ms = (int)seconds * 1000;
    for (unsigned first_host = 0;; first_host++) {
        struct keywords keywords;
        choose_keywords(address, first_host, &keywords);
        PGconn *made = PQconnectStartParams(keywords.names, keywords.values, 0);
        if (!made)
            return rl_no_memory(error);
        PQsetNoticeReceiver(made, hear, context);
        relive_status status = shake_hands(made, timeout_ms, error);
        if (status == RELIVE_OK) {
            *handle = made;
            return RELIVE_OK;
        }
        PQfinish(made);
        if (status != RELIVE_TIMEOUT || !has_host(address, first_host + 1))
            return rl_context(error, RELIVE_NOT_STORED, "cannot connect");
    }
}
