/* The row `sustained`, in the protocol of ../candidate.py: sustained ACTORS LOAD PROBES WRITES
 *
 * It prepares by waking every actor. Its first run begins with the load, which has no break. Every
 * run then times writes, wakes and history reads, and repeats the load's figures.
 *
 * An account's history grows with the store. So wakes and reads are those of the probes: actors
 * that soon sleep, and whose histories have one length in any store, spread over the whole load. */
#include "bank.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    IN_FLIGHT = 1024,
    TENTHS = 10,
    PROBE_EVENTS = 20,
    PROBE_SLEEPS_AFTER_MS = 50,
    SYNC_PAUSE_US = 10000,
    PAGE_BYTES = 4096,
};

struct load {
    struct bank bank;
    struct work work;
    uint64_t events;
    uint64_t probes;
    uint64_t probe_events; /* sent so far */
    double rates[TENTHS];
    double last_answer;
    double longest_stall;
    double worst_sync; /* the syncing thread's, until it is joined */
    atomic_bool is_over;
};

static atomic_uint_fast64_t probes_woken, probes_gone;

static relive_status count_in(relive_turn *turn, void *context)
{
    (void)turn;
    (void)context;
    probes_woken++;
    return RELIVE_OK;
}

static void count_out(void *context)
{
    (void)context;
    probes_gone++;
}

/* An empty ledger.Account asks for the state. */
static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    return relive_message_as(command, &ledger__account__descriptor)
               ? relive_reply_state(turn)
               : account_kind.decide(turn, state, command);
}

static void name_probe(uint64_t probe, char name[ACTOR_NAME_BYTES])
{
    snprintf(name, ACTOR_NAME_BYTES, "probe/%" PRIu64, probe);
}

/* What a program that only syncs a page meets, on the same disk and at the same time. */
static void *keep_syncing(void *context)
{
    static const uint8_t page[PAGE_BYTES];
    struct load *load = context;
    int file = open("page", O_WRONLY | O_CREAT | O_EXCL, 0600);
    do {
        double start = now_seconds();
        if (pwrite(file, page, sizeof page, 0) != sizeof page || fdatasync(file) != 0)
            die("cannot write and sync a page");
        double seconds = now_seconds() - start;
        if (seconds > load->worst_sync)
            load->worst_sync = seconds;
        usleep(SYNC_PAUSE_US);
    } while (!load->is_over);
    close(file);
    return NULL;
}

static void settle_and_watch(struct load *load, uint64_t left)
{
    while (load->bank.unanswered > left) {
        bank_settle(&load->bank, load->bank.unanswered - 1);
        double now = now_seconds();
        if (now - load->last_answer > load->longest_stall)
            load->longest_stall = now - load->last_answer;
        load->last_answer = now;
    }
}

/* The next command of the load, and a copy for each probe whose turn has come. */
static void send_loading(struct load *load, uint64_t number)
{
    struct item item;
    work_next(&load->work, &item);
    Ledger__Post post = bank_post_for(&item);
    settle_and_watch(load, IN_FLIGHT - 1);
    bank_send(&load->bank, item.actor, &post.base, NULL, item.seq);
    for (; load->probe_events * load->events < number * load->probes * PROBE_EVENTS;
         load->probe_events++) {
        char name[ACTOR_NAME_BYTES];
        name_probe(load->probe_events % load->probes, name);
        settle_and_watch(load, IN_FLIGHT - 1);
        bank_send(&load->bank, name, &post.base, NULL, load->probe_events / load->probes + 1);
    }
}

static uint64_t count_answered(const struct load *load)
{
    return load->work.made + load->probe_events - load->bank.unanswered;
}

static void run_load(struct load *load)
{
    pthread_t syncer;
    if (pthread_create(&syncer, NULL, keep_syncing, load) != 0)
        die("cannot start a thread");
    load->last_answer = now_seconds();
    for (uint64_t tenth = 1, sent = 0; tenth <= TENTHS; tenth++) {
        uint64_t before = count_answered(load);
        double start = now_seconds();
        while (sent < load->events * tenth / TENTHS)
            send_loading(load, ++sent);
        /* So that a tenth which is smaller than the number in flight has answers too. */
        if (tenth == TENTHS || count_answered(load) == before)
            settle_and_watch(load, 0);
        load->rates[tenth - 1] = (double)(count_answered(load) - before) / (now_seconds() - start);
    }
    load->is_over = true;
    pthread_join(syncer, NULL);
}

/* This and the next two give the seconds for each. */
static double time_writes(struct load *load, uint64_t count)
{
    double start = now_seconds();
    for (uint64_t i = 0; i < count; i++) {
        struct item item;
        work_next(&load->work, &item);
        Ledger__Post post = bank_post_for(&item);
        bank_settle(&load->bank, IN_FLIGHT - 1);
        bank_send(&load->bank, item.actor, &post.base, NULL, item.seq);
    }
    bank_settle(&load->bank, 0);
    return (now_seconds() - start) / (double)count;
}

/* The probes in an order that is not that of their events: the factor is a prime above any count.
 */
static void name_scattered(const struct load *load, uint64_t index, char name[ACTOR_NAME_BYTES])
{
    name_probe(index * UINT64_C(2654435761) % load->probes, name);
}

static void await_sleep(void)
{
    for (double start = now_seconds(); probes_gone != probes_woken; usleep(1000))
        if (now_seconds() - start > BANK_TIMEOUT_MS / 1000.0)
            die("the probes do not fall asleep");
}

static double time_wakes(struct load *load)
{
    static const Ledger__Account question = LEDGER__ACCOUNT__INIT;
    uint64_t before = probes_woken;
    double start = now_seconds();
    for (uint64_t i = 0; i < load->probes; i++) {
        char name[ACTOR_NAME_BYTES];
        name_scattered(load, i, name);
        bank_settle(&load->bank, IN_FLIGHT - 1);
        bank_send(&load->bank, name, &question.base, NULL, PROBE_EVENTS);
    }
    bank_settle(&load->bank, 0);
    if (probes_woken - before != load->probes)
        die("not every probe was woken");
    return (now_seconds() - start) / (double)load->probes;
}

static double time_reads(struct load *load)
{
    struct bank *bank = &load->bank;
    relive_journal *journal = relive_system_journal(bank->system);
    double start = now_seconds();
    for (uint64_t i = 0; i < load->probes; i++) {
        char name[ACTOR_NAME_BYTES];
        relive_cursor *cursor;
        const relive_event *event;
        relive_status status;
        uint64_t count = 0;
        name_scattered(load, i, name);
        bank_require(bank, relive_journal_read(journal, name, NULL, &cursor, &bank->error));
        while ((status = relive_cursor_next(cursor, &event, &bank->error)) != RELIVE_END) {
            bank_require(bank, status);
            if (event->seq != ++count)
                die("%s lacks event %" PRIu64, name, count);
        }
        relive_cursor_close(cursor);
        if (count != PROBE_EVENTS)
            die("%s has %" PRIu64 " events, not %d", name, count, PROBE_EVENTS);
    }
    return (now_seconds() - start) / (double)load->probes;
}

static void run(struct load *load, uint64_t writes)
{
    if (!load->is_over)
        run_load(load);
    await_sleep();
    double writing = time_writes(load, writes);
    double waking = time_wakes(load);
    await_sleep();
    double reading = time_reads(load);
    printf("{\"value\":%.1f,\"write_us\":%.3f,\"wake_us\":%.3f,\"read_us\":%.3f,\"stall_ms\":%.3f,"
           "\"sync_ms\":%.3f",
           1 / writing, writing * 1e6, waking * 1e6, reading * 1e6, load->longest_stall * 1e3,
           load->worst_sync * 1e3);
    for (int i = 0; i < TENTHS; i++)
        printf(",\"tenth_%d\":%.1f", i + 1, load->rates[i]);
    puts("}");
}

int main(int argc, char **argv)
{
    if (argc != 5)
        die("usage: ACTORS LOAD PROBES WRITES");
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct load load = {.events = parse_count(argv[2]), .probes = parse_count(argv[3])};
    uint64_t writes = parse_count(argv[4]);
    relive_kind probe = account_kind;
    probe.name = "probe";
    probe.commands = NULL;
    probe.decide = decide;
    probe.sleep_after_ms = PROBE_SLEEPS_AFTER_MS;
    probe.pre_start = count_in;
    probe.release_context = count_out;
    const relive_kind *const kinds[] = {&account_kind, &probe, NULL};
    bank_open(&load.bank, (relive_options){RELIVE_OPTIONS_INIT, .store = "store", .kinds = kinds});
    work_open(&load.work, parse_count(argv[1]));
    time_writes(&load, load.work.actors);
    puts("ready");

    for (char line[64]; fgets(line, sizeof line, stdin);)
        run(&load, writes);
    bank_close(&load.bank);
    bank_check_counts(&load.bank, load.work.made + load.probe_events,
                      load.work.actors + (load.is_over ? load.probes : 0));
    work_close(&load.work);
    return 0;
}
