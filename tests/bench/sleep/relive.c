/* Many actors under a cap on those that are awake: relive STORE ACTORS MAX_AWAKE
 *
 * It prepares by giving every actor an event. Each run then goes on round them, so that every
 * command wakes one from its history. The figure is the most anonymous memory that the process has
 * had since it began, in MB. */
#include "bank.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    IN_FLIGHT = 1024,
    SAMPLE_US = 2000,
};

static atomic_uint_fast64_t peak_kb, states;
static uint64_t max_awake;

/* The kernel keeps a peak only for all resident memory, which takes in the store's mapped pages. */
static void sample_memory(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    uint64_t kb = 0;
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "RssAnon:", 8) == 0)
            kb = strtoull(line + 8, NULL, 10);
    if (!status || fclose(status) != 0 || !kb)
        die("cannot read RssAnon from /proc/self/status");
    for (uint_fast64_t peak = peak_kb; kb > peak;)
        if (atomic_compare_exchange_weak(&peak_kb, &peak, kb))
            break;
}

static void *keep_sampling(void *unused)
{
    for (;; usleep(SAMPLE_US))
        sample_memory();
    return unused;
}

static relive_status count_in(relive_turn *turn, void *context)
{
    (void)turn;
    (void)context;
    if (++states > max_awake)
        die("more than %" PRIu64 " actors are awake", max_awake);
    return RELIVE_OK;
}

static void count_out(void *context)
{
    (void)context;
    states--;
}

struct tour {
    struct bank bank;
    uint64_t actors;
    uint64_t sent;
};

/* Command n goes to actor n % actors, and posts as many cents as that number. */
static void take_answer(struct tour *tour)
{
    relive_answer *answer = bank_take(&tour->bank);
    uint64_t entries = answer->tag / tour->actors + 1;
    if ((uint64_t)bank_reply(answer)->cents != entries * (answer->tag % tour->actors))
        die("command %" PRIu64 " found its actor in another state", answer->tag);
    bank_check_answer(answer, entries);
}

static void touch(struct tour *tour, uint64_t count)
{
    for (uint64_t end = tour->sent + count; tour->sent < end; tour->sent++) {
        if (tour->bank.unanswered == IN_FLIGHT)
            take_answer(tour);
        char name[32];
        Ledger__Post post = LEDGER__POST__INIT;
        post.cents = (int64_t)(tour->sent % tour->actors);
        snprintf(name, sizeof name, "account/%" PRId64, post.cents);
        bank_send(&tour->bank, name, &post.base, NULL, tour->sent);
    }
}

/* Touches actors until the count and the time are both reached. Returns how many a second. */
static double go_on(struct tour *tour, uint64_t count, double seconds)
{
    uint64_t before = tour->sent;
    double start = now_seconds();
    touch(tour, count);
    while (now_seconds() - start < seconds)
        touch(tour, IN_FLIGHT);
    while (tour->bank.unanswered)
        take_answer(tour);
    return (double)(tour->sent - before) / (now_seconds() - start);
}

int main(int argc, char **argv)
{
    relive_kind account = account_kind;
    account.pre_start = count_in;
    account.release_context = count_out;
    const relive_kind *const kinds[] = {&account, NULL};
    pthread_t sampler;
    if (argc != 4)
        die("usage: relive STORE ACTORS MAX_AWAKE");
    if (pthread_create(&sampler, NULL, keep_sampling, NULL) != 0)
        die("cannot start a thread");
    struct tour tour = {.actors = parse_count(argv[2])};
    max_awake = parse_count(argv[3]);
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = argv[1], .kinds = kinds,
                                    .max_awake = (uint32_t)max_awake};
    bank_open(&tour.bank, options);
    double new_per_second = go_on(&tour, tour.actors, 0);
    puts("ready");
    fflush(stdout);
    for (char line[64]; fgets(line, sizeof line, stdin);) {
        double woken_per_second = go_on(&tour, IN_FLIGHT, strtod(line, NULL));
        sample_memory();
        printf("{\"value\": %.1f, \"new_per_second\": %.0f, \"woken_per_second\": %.0f}\n",
               (double)peak_kb * 1024 / 1e6, new_per_second, woken_per_second);
        fflush(stdout);
    }
    bank_close(&tour.bank);
    bank_check_counts(&tour.bank, tour.sent, tour.actors);
    return 0;
}
