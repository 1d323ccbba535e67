/* `shop STORE TABLE SOCKET` obeys its input, and exits once every order has reached its end.
 *
 *     stock ID ITEM QUANTITY
 *     order ID ITEM QUANTITY CENTS TIMEOUT_MS
 *
 * Kill it at any moment, and give it the same input again: a line takes effect once for its ID. */
#include "shop.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <threads.h>

enum {
    MAX_WORDS = 6,
    PATIENCE_MS = 60000,
};

static bool parse_number(const char *word, uint32_t *number)
{
    char *end;
    unsigned long long value = strtoull(word, &end, 10);
    *number = (uint32_t)value;
    return *end == '\0' && value <= UINT32_MAX;
}

static bool ask(relive_system *system, const char *kind, const char *actor_id, const char *id,
                const ProtobufCMessage *command)
{
    char name[RELIVE_MAX_NAME_BYTES + 2]; /* so a name that was cut short is still refused */
    snprintf(name, sizeof name, "%s/%s", kind, actor_id);
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id};
    relive_error error;
    relive_status status =
        relive_ask(system, relive_to_name(name), command, &options, NULL, &error);
    printf("%s: %s\n", name, status == RELIVE_OK ? "accepted" : error.message);
    fflush(stdout);
    return status == RELIVE_OK;
}

static bool obey(relive_system *system, char *line)
{
    char *words[MAX_WORDS + 1], *rest;
    size_t count = 0;
    while (count <= MAX_WORDS && (words[count] = strtok_r(count ? NULL : line, " \r\n", &rest)))
        count++;

    Orders__Restock restock = ORDERS__RESTOCK__INIT;
    if (count == 4 && strcmp(words[0], "stock") == 0 && parse_number(words[3], &restock.quantity))
        return ask(system, "stock", words[2], words[1], &restock.base);
    Orders__Place place = ORDERS__PLACE__INIT;
    uint32_t cents;
    if (count == 6 && strcmp(words[0], "order") == 0 && parse_number(words[3], &place.quantity) &&
        parse_number(words[4], &cents) && parse_number(words[5], &place.timeout_ms)) {
        place.item = words[2];
        place.cents = cents;
        return ask(system, "order", words[1], words[1], &place.base);
    }
    if (count)
        fprintf(stderr, "shop: expected `stock ID ITEM QUANTITY` or "
                        "`order ID ITEM QUANTITY CENTS TIMEOUT_MS`\n");
    return count == 0;
}

static relive_status await_orders(relive_system *system, sqlite3 *table, relive_error *error)
{
    relive_status status =
        relive_await_projection(system, "table", RELIVE_NEWEST, PATIENCE_MS, error);
    while (status == RELIVE_OK && table_count_unfinished(table) != 0) {
        thrd_sleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
        status = relive_await_projection(system, "table", RELIVE_NEWEST, PATIENCE_MS, error);
    }
    /* The last cancellation may not have reached the stock yet. */
    return status == RELIVE_OK ? relive_await_mail(system, PATIENCE_MS, error) : status;
}

static bool serve(const char *store, sqlite3 *to_write, sqlite3 *to_read, char *socket_path)
{
    const relive_filter orders = {RELIVE_FILTER_INIT, .kinds = (const char *[]){"order", NULL}};
    const relive_projection table = {
        RELIVE_PROJECTION_INIT, .name = "table",      .filter = &orders,
        .handle = table_handle, .clear = table_clear, .context = to_write,
    };
    const relive_options options = {
        RELIVE_OPTIONS_INIT,
        .store = store,
        .kinds = (const relive_kind *[]){&order_kind, &stock_kind, NULL},
        .projections = (const relive_projection *[]){&table, NULL},
        .perform = gateway_perform,
        .host = socket_path,
    };
    relive_system *system;
    relive_error error;
    bool all_accepted = true;
    relive_status status = relive_open(&options, &system, &error);
    if (status == RELIVE_OK) {
        char *line = NULL;
        for (size_t capacity = 0; getline(&line, &capacity, stdin) >= 0;)
            all_accepted &= obey(system, line);
        free(line);
        status = await_orders(system, to_read, &error);
        relive_status closed = relive_close(system, status == RELIVE_OK ? &error : NULL);
        status = status == RELIVE_OK ? closed : status;
    }
    if (status != RELIVE_OK)
        fprintf(stderr, "shop: %s\n", error.message);
    return status == RELIVE_OK && all_accepted;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fprintf(stderr, "usage: shop STORE TABLE SOCKET <orders.txt\n");
        return 2;
    }
    /* The projection runs on another thread, so it gets a connection of its own. */
    sqlite3 *to_write = table_open(argv[2]);
    sqlite3 *to_read = to_write ? table_open(argv[2]) : NULL;
    bool is_done = to_read && serve(argv[1], to_write, to_read, argv[3]);
    sqlite3_close(to_read);
    sqlite3_close(to_write);
    return is_done ? 0 : 1;
}
