/* `payments LEDGER SOCKET` stands in for a card processor, and knows nothing of Relive.
 *
 * A request is one packet, "KEY CENTS REFERENCE", and its answer is "paid", "declined" or
 * "pending". The first request with a key is written to the ledger, a SQLite file, before it is
 * answered; later ones only ask how that went. It declines more than 1,000.00, and a price that
 * ends in 99 cents stays pending for a second. */
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/un.h>
#include <unistd.h>

static const char schema[] =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
    "CREATE TABLE IF NOT EXISTS charges (key TEXT PRIMARY KEY, reference TEXT, cents INT,"
    "  outcome TEXT, clears_at REAL, requests INT)";

static const char charge_once[] =
    "INSERT INTO charges VALUES (?1, ?2, ?3, iif(?3 > 100000, 'declined', 'paid'),"
    "  iif(?3 % 100 = 99, julianday('now', '+1 second'), 0), 1)"
    "ON CONFLICT (key) DO UPDATE SET requests = requests + 1 "
    "RETURNING iif(julianday('now') < clears_at, 'pending', outcome)";

static void answer(sqlite3_stmt *charge, int peer)
{
    char request[8192] = "", outcome[16] = "", *rest;
    const struct timeval patience = {.tv_sec = 5};
    setsockopt(peer, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    recv(peer, request, sizeof request - 1, 0);
    const char *key = strtok_r(request, " ", &rest);
    const char *cents = strtok_r(NULL, " ", &rest);
    const char *reference = strtok_r(NULL, "", &rest);
    if (!key || !cents || !reference)
        return;

    sqlite3_bind_text(charge, 1, key, -1, SQLITE_STATIC);
    sqlite3_bind_text(charge, 2, reference, -1, SQLITE_STATIC);
    sqlite3_bind_int64(charge, 3, strtoll(cents, NULL, 10));
    if (sqlite3_step(charge) == SQLITE_ROW)
        snprintf(outcome, sizeof outcome, "%s", (const char *)sqlite3_column_text(charge, 0));
    /* The second step commits. */
    if (*outcome && sqlite3_step(charge) == SQLITE_DONE) {
        printf("%s %s %s\n", reference, cents, outcome);
        fflush(stdout);
        send(peer, outcome, strlen(outcome), MSG_NOSIGNAL);
    }
    sqlite3_reset(charge);
    sqlite3_clear_bindings(charge);
}

/* It returns only if it fails. */
static void serve(sqlite3_stmt *charge, const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    struct stat old;
    if (lstat(path, &old) == 0 && S_ISSOCK(old.st_mode))
        unlink(path); /* a kill has left it */
    int listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    if (listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(listener, 16) == 0) {
        for (int peer; (peer = accept(listener, NULL, NULL)) >= 0; close(peer))
            answer(charge, peer);
    }
    perror(path);
    if (listener >= 0)
        close(listener);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fprintf(stderr, "usage: payments LEDGER SOCKET\n");
        return 2;
    }
    sqlite3 *ledger;
    sqlite3_stmt *charge = NULL;
    if (sqlite3_open(argv[1], &ledger) == SQLITE_OK &&
        sqlite3_busy_timeout(ledger, 10000) == SQLITE_OK &&
        sqlite3_exec(ledger, schema, NULL, NULL, NULL) == SQLITE_OK &&
        sqlite3_prepare_v2(ledger, charge_once, -1, &charge, NULL) == SQLITE_OK)
        serve(charge, argv[2]);
    else
        fprintf(stderr, "payments: %s: %s\n", argv[1], sqlite3_errmsg(ledger));
    sqlite3_finalize(charge);
    sqlite3_close(ledger);
    return 1;
}
