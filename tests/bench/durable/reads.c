/* Drives one candidate of the rows that read, in the protocol of ../candidate.py. The setting
 * `read` times whole histories, and `size` weighs the working folder, which holds only the store.
 */
#include "check.h"

#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EVENTS_A_LOOK_AT_THE_CLOCK = 1000,
};

struct history {
    char actor[ACTOR_NAME_BYTES];
    struct digest expected;
};

struct reading {
    struct candidate *candidate;
    struct history *histories; /* in random order */
    uint64_t count;
    uint64_t next; /* a run goes on where the last one ended */
};

static struct history *shuffled_histories(const struct settings *settings)
{
    struct history *histories = allocate(settings->actors, sizeof *histories);
    struct work work;
    work_open(&work, settings->actors);
    while (work.made < settings->preload) {
        struct item item;
        uint8_t data[PACKED_EVENT_BYTES];
        work_next(&work, &item);
        digest_add_next(&histories[item.actor_number].expected, item.seq, data,
                        ledger__posted__pack(&item.event, data));
    }
    work_close(&work);

    unsigned short seed[3] = {1, 2, 3};
    for (uint64_t i = 0; i < settings->actors; i++) {
        struct history history = histories[i];
        uint64_t place = (uint64_t)nrand48(seed) % (i + 1);
        actor_name(i, history.actor);
        histories[i] = histories[place];
        histories[place] = history;
    }
    return histories;
}

/* Returns its number of events. */
static uint64_t read_next(struct reading *reading)
{
    const struct history *history = &reading->histories[reading->next++];
    if (reading->next == reading->count)
        reading->next = 0;
    struct digest found = {0};
    candidate_read_history(reading->candidate, history->actor, &found);
    require_equal(history->actor, found, history->expected);
    return found.events;
}

static void time_reads(struct reading *reading, double seconds)
{
    uint64_t events = 0;
    double start = now_seconds(), elapsed;
    do {
        for (uint64_t goal = events + EVENTS_A_LOOK_AT_THE_CLOCK; events < goal;)
            events += read_next(reading);
        elapsed = now_seconds() - start;
    } while (elapsed < seconds);
    printf("{\"value\":%.1f,\"events\":%" PRIu64 "}\n", (double)events / elapsed, events);
}

static uint64_t folder_bytes; /* ftw hands its callback no context */

static int add_file(const char *path, const struct stat *file, int kind)
{
    (void)path;
    folder_bytes += kind == FTW_F ? (uint64_t)file->st_size : 0;
    return kind != FTW_F && kind != FTW_D;
}

static void weigh(uint64_t events)
{
    folder_bytes = 0;
    if (ftw(".", add_file, 8) != 0)
        die("cannot list the store's files");
    printf("{\"value\":%.2f,\"bytes\":%" PRIu64 "}\n", (double)folder_bytes / (double)events,
           folder_bytes);
}

int main(int argc, char **argv)
{
    bool compact = argc == 5 && strcmp(argv[4], "compact") == 0;
    if (argc != 4 && !compact)
        die("usage: STORE ACTORS EVENTS [compact]; each line of input is SECONDS (read | size)");
    struct settings settings = {
        .store = argv[1], .actors = parse_count(argv[2]), .preload = parse_count(argv[3])};
    setvbuf(stdout, NULL, _IOLBF, 0);

    struct work work;
    work_open(&work, settings.actors);
    struct candidate *candidate = candidate_open(&settings);
    candidate_store(candidate, &work, settings.preload, PRELOAD_IN_FLIGHT);
    candidate_drain(candidate);
    work_close(&work);
    candidate_start_reading(candidate, compact);

    struct reading reading = {candidate, shuffled_histories(&settings), settings.actors, 0};
    /* Reading everything once fills the caches. */
    for (uint64_t i = 0; i < reading.count; i++)
        read_next(&reading);
    puts("ready");

    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        char *rest;
        double seconds = strtod(line, &rest);
        if (strcmp(rest, " read\n") == 0)
            time_reads(&reading, seconds);
        else if (strcmp(rest, " size\n") == 0)
            weigh(settings.preload);
        else
            die("a run's setting is `read` or `size`");
    }
    check(candidate, settings.actors, settings.preload);
    free(reading.histories);
    return 0;
}
