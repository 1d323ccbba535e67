/* Many actors under a cap on those that are awake: relive STORE ACTORS MAX_AWAKE
 *
 * It prepares by giving every actor an event. Each run then goes on round them, so that every
 * command wakes one from its history. The figure is the most anonymous memory that the process has
 * had since it began, in MB. */
#include "ledger.pb-c.h"
#include "program.h"

#include <inttypes.h>
#include <pthread.h>
#include <relive/relive.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    IN_FLIGHT = 1024,
    ANSWER_TIMEOUT_MS = 120000,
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

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    const Ledger__Post *post = relive_message_as(command, &ledger__post__descriptor);
    if (!post)
        return relive_unhandled(turn);
    Ledger__Posted event = LEDGER__POSTED__INIT;
    event.cents = post->cents;
    relive_persist(turn, &event.base);
    return relive_reply_state(turn);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Ledger__Account *account = state;
    const Ledger__Posted *posted = relive_message_as(event, &ledger__posted__descriptor);
    if (!posted)
        return relive_edit_fail(edit, "not a ledger.Posted");
    account->cents += posted->cents;
    account->entries++;
    return RELIVE_OK;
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
    relive_system *system;
    relive_inbox *inbox;
    uint64_t actors;
    uint64_t sent;
    uint64_t answered;
    relive_error error;
};

static void require_ok(const struct tour *tour, relive_status status)
{
    if (status != RELIVE_OK)
        die("%s: %s", relive_status_name(status), tour->error.message);
}

/* Command n goes to actor n % actors, and posts as many cents as that number. */
static void take_answer(struct tour *tour)
{
    relive_answer *answer = relive_inbox_take(tour->inbox, ANSWER_TIMEOUT_MS);
    if (!answer || answer->status != RELIVE_OK)
        die("a command failed: %s", answer ? answer->error : "it was never answered");
    uint64_t entries = answer->tag / tour->actors + 1;
    const Ledger__Account *account = relive_message_as(answer->reply, &ledger__account__descriptor);
    if (!account || answer->seq != entries || account->entries != entries ||
        (uint64_t)account->cents != entries * (answer->tag % tour->actors))
        die("command %" PRIu64 " found its actor in another state", answer->tag);
    relive_answer_free(answer);
    tour->answered++;
}

static void touch(struct tour *tour, uint64_t count)
{
    for (uint64_t end = tour->sent + count; tour->sent < end; tour->sent++) {
        if (tour->sent - tour->answered == IN_FLIGHT)
            take_answer(tour);
        char name[32];
        Ledger__Post post = LEDGER__POST__INIT;
        post.cents = (int64_t)(tour->sent % tour->actors);
        snprintf(name, sizeof name, "account/%" PRId64, post.cents);
        require_ok(tour, relive_send(tour->inbox, relive_to_name(name), &post.base, NULL,
                                     tour->sent, &tour->error));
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
    while (tour->answered < tour->sent)
        take_answer(tour);
    return (double)(tour->sent - before) / (now_seconds() - start);
}

static void check_store(struct tour *tour, const char *store)
{
    relive_journal *journal;
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_inbox_close(tour->inbox);
    require_ok(tour, relive_close(tour->system, &tour->error));
    require_ok(tour, relive_journal_open(store, RELIVE_READ, NULL, &journal, &tour->error));
    require_ok(tour, relive_journal_describe(journal, &info, &tour->error));
    require_ok(tour, relive_journal_close(journal, &tour->error));
    if (info.events != tour->sent || info.actors != tour->actors)
        die("the store has %" PRIu64 " events of %" PRIu64 " actors", info.events, info.actors);
}

int main(int argc, char **argv)
{
    static const ProtobufCMessageDescriptor *const events[] = {&ledger__posted__descriptor, NULL};
    static const relive_kind account = {
        RELIVE_KIND_INIT,      .name = "account",     .state = &ledger__account__descriptor,
        .events = events,      .decide = decide,      .apply = apply,
        .snapshot_every = 100, .pre_start = count_in, .release_context = count_out};
    static const relive_kind *const kinds[] = {&account, NULL};
    pthread_t sampler;
    if (argc != 4)
        die("usage: relive STORE ACTORS MAX_AWAKE");
    if (pthread_create(&sampler, NULL, keep_sampling, NULL) != 0)
        die("cannot start a thread");
    struct tour tour = {.actors = parse_count(argv[2])};
    max_awake = parse_count(argv[3]);
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = argv[1], .kinds = kinds,
                                    .max_awake = (uint32_t)max_awake};
    require_ok(&tour, relive_open(&options, &tour.system, &tour.error));
    require_ok(&tour, relive_inbox_open(tour.system, &tour.inbox, &tour.error));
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
    check_store(&tour, argv[1]);
    return 0;
}
