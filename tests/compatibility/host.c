/* An application that does to a store what no verb does. It takes one order a line of input.
 *
 *     host STORE [ATTEMPTS [hold]]
 *
 * With ATTEMPTS, "poison" fails, and is parked after so many. `hold` keeps timers from firing.
 *
 *     ask ACTOR TYPE JSON        stop ACTOR            recreate ACTOR
 *     mail                       waits until all that can be delivered is
 *     reach ACTOR SEQ            gone ACTOR            wait until the store says so
 *     failed COUNT               waits until "poison" has failed so often
 *     parked COUNT               waits until so many letters are parked
 *     effect ACTOR OUTCOME       complete, done, fail, retry or hold; "rest" takes no more
 *     project NAME [ACTOR]       runs it up to the end: into the actor, or printing; "broken" fails
 *     stage                      spawns a plain actor in a stage, and prints a row
 *     words                      prints a row for each status, health and state of a projection
 *     die                        SIGKILL */
#include "kinds.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    PATIENCE_MS = 120000,
    MOST_OFFERS = 16,
    MOST_WORDS = 256,
};

struct host {
    relive_system *system;
    struct poison poison;
    relive_inbox *inbox;
    relive_answer *offers[MOST_OFFERS];
    size_t offer_count;
    relive_error error;
};

static bool is(const char *word, const char *other)
{
    return word && strcmp(word, other) == 0;
}

/* For a loop that polls. False once it has waited too long. */
static bool pause_briefly(int *round)
{
    usleep(1000);
    return ++*round < PATIENCE_MS;
}

static relive_status await_head(struct host *host, const char *actor, uint64_t seq, bool is_gone)
{
    int round = 0;
    do {
        relive_head head;
        relive_status status =
            relive_journal_head(relive_system_journal(host->system), actor, &head, &host->error);
        if (status != RELIVE_OK || (head.seq >= seq && head.gone == is_gone))
            return status;
    } while (pause_briefly(&round));
    return RELIVE_TIMEOUT;
}

static relive_status await_failures(struct host *host, long count)
{
    for (int round = 0; atomic_load(&host->poison.failures) < count;)
        if (!pause_briefly(&round))
            return RELIVE_TIMEOUT;
    return RELIVE_OK;
}

static relive_status count_letter(void *count, const relive_letter *letter)
{
    (void)letter;
    ++*(long *)count;
    return RELIVE_OK;
}

static relive_status await_parked(struct host *host, long wanted)
{
    int round = 0;
    do {
        long count = 0;
        relive_status status = relive_list_parked(relive_system_journal(host->system), count_letter,
                                                  &count, &host->error);
        if (status != RELIVE_OK || count >= wanted)
            return status;
    } while (pause_briefly(&round));
    return RELIVE_TIMEOUT;
}

/* Those of other actors are kept for later orders. */
static const relive_effect *await_effect(struct host *host, const char *actor)
{
    if (!host->inbox && (relive_inbox_open(host->system, &host->inbox, &host->error) ||
                         relive_inbox_carry_effects(host->inbox, &host->error)))
        return NULL;
    for (size_t i = 0; i < MOST_OFFERS; i++) {
        if (i == host->offer_count)
            host->offers[host->offer_count++] = relive_inbox_take(host->inbox, PATIENCE_MS);
        const relive_effect *effect = relive_answer_effect(host->offers[i]);
        if (!effect || is(effect->actor, actor))
            return effect;
    }
    return NULL;
}

static relive_status end_effect(struct host *host, const char *actor, const char *outcome)
{
    const relive_effect *effect = await_effect(host, actor);
    if (!effect)
        return RELIVE_TIMEOUT;
    printf("{\"key\":\"%s\",\"actor\":\"%s\"}\n", effect->key, actor);
    relive_raw receipt = relive_json("receipt", "{\"paid\":true}");
    if (is(outcome, "hold"))
        return RELIVE_OK;
    if (is(outcome, "retry"))
        return relive_effect_retry(host->system, effect->key, 86400000, "busy", &host->error);
    if (is(outcome, "fail"))
        return relive_effect_fail(host->system, effect->key, "declined", &host->error);
    return relive_effect_complete(host->system, effect->key,
                                  is(outcome, "done") ? NULL : &receipt.base, &host->error);
}

static relive_status close_inbox(struct host *host)
{
    while (host->offer_count)
        relive_answer_free(host->offers[--host->offer_count]);
    relive_inbox_close(host->inbox);
    host->inbox = NULL;
    return RELIVE_OK;
}

static relive_status print_batch(void *context, const relive_event_batch *batch,
                                 relive_error *error)
{
    (void)context;
    if (is(batch->projection, "broken")) {
        snprintf(error->message, sizeof error->message, "the read model is away");
        return RELIVE_IO;
    }
    for (size_t i = 0; i < batch->count; i++)
        printf("{\"projection\":\"%s\",\"actor\":\"%s\",\"seq\":%" PRIu64 "}\n", batch->projection,
               batch->events[i]->actor, batch->events[i]->seq);
    return RELIVE_OK;
}

static relive_status find_error(void *context, const relive_projection_info *projection)
{
    (void)context;
    return is(projection->name, "broken") && projection->last_error ? RELIVE_END : RELIVE_OK;
}

static relive_status project(struct host *host, const char *name, const char *into)
{
    static const char *const kinds[] = {"tally", NULL}, *const tags[] = {"watched", NULL};
    const relive_filter filter = {RELIVE_FILTER_INIT, .kinds = kinds, .tags = tags};
    const relive_projection projection = {
        RELIVE_PROJECTION_INIT, .name = name, .filter = &filter,
        .version = 2,           .into = into, .handle = into ? NULL : print_batch};
    relive_status status = relive_start_projection(host->system, &projection, &host->error);
    if (status != RELIVE_OK)
        return status;
    if (is(name, "broken")) {
        relive_journal *journal = relive_system_journal(host->system);
        for (int round = 0; relive_list_projections(journal, find_error, NULL, NULL) != RELIVE_END;)
            if (!pause_briefly(&round))
                return RELIVE_TIMEOUT;
        return RELIVE_OK;
    }
    /* One that is stalled, as in a store with a new id, is a result like any other. */
    status = relive_await_projection(host->system, name, RELIVE_NEWEST, PATIENCE_MS, NULL);
    printf("{\"projection\":\"%s\",\"status\":\"%s\"}\n", name, relive_status_name(status));
    return RELIVE_OK;
}

static relive_status ignore(relive_turn *turn, void *state, const relive_message *message)
{
    (void)turn, (void)state, (void)message;
    return RELIVE_OK;
}

static relive_status spawn_stage(struct host *host)
{
    const relive_props props = {RELIVE_PROPS_INIT, .receive = ignore, .stage = "idle"};
    relive_status status = relive_spawn(host->system, &props, NULL, NULL, &host->error);
    puts("{\"stage\":\"idle\"}");
    return status;
}

/* A number that no enumerator has gets the same word as the last that is tried. */
static void print_word(const char *sort, unsigned number, const char *word, const char *no_word)
{
    if (!is(word, no_word))
        printf("{\"of\":\"%s\",\"number\":%u,\"word\":\"%s\"}\n", sort, number, word);
}

static relive_status print_words(void)
{
    const unsigned last = MOST_WORDS;
    for (unsigned i = 0; i < last; i++) {
        print_word("status", i, relive_status_name(i), relive_status_name(last));
        print_word("health", i, relive_health_name(i), relive_health_name(last));
        print_word("state", i, relive_projection_state_name(i), relive_projection_state_name(last));
    }
    return RELIVE_OK;
}

static relive_status ask(struct host *host, const char *actor, const char *type, const char *data)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .correlation = "by-host",
                                         .timeout_ms = PATIENCE_MS};
    relive_raw command = relive_json(type, data);
    return relive_ask(host->system, relive_to_name(actor), &command.base, &options, NULL,
                      &host->error);
}

static relive_status obey(struct host *host, char *line)
{
    char *rest = NULL;
    const char *order = strtok_r(line, " \n", &rest);
    const char *first = strtok_r(NULL, " \n", &rest), *second = strtok_r(NULL, " \n", &rest);
    if (is(order, "ask"))
        return ask(host, first, second, strtok_r(NULL, "\n", &rest));
    if (is(order, "stop"))
        return relive_stop(host->system, relive_to_name(first), RELIVE_STOP_NOW, PATIENCE_MS,
                           &host->error);
    if (is(order, "recreate"))
        return relive_recreate(host->system, first, &host->error);
    if (is(order, "mail")) {
        relive_status status = relive_await_mail(host->system, PATIENCE_MS, &host->error);
        return status == RELIVE_STOPPED ? RELIVE_OK : status;
    }
    if (is(order, "reach") && second)
        return await_head(host, first, strtoull(second, NULL, 10), false);
    if (is(order, "gone"))
        return await_head(host, first, 0, true);
    if (is(order, "failed") && first)
        return await_failures(host, strtol(first, NULL, 10));
    if (is(order, "parked") && first)
        return await_parked(host, strtol(first, NULL, 10));
    if (is(order, "effect") && first && second)
        return end_effect(host, first, second);
    if (is(order, "rest"))
        return close_inbox(host);
    if (is(order, "project"))
        return project(host, first, second);
    if (is(order, "stage"))
        return spawn_stage(host);
    if (is(order, "words"))
        return print_words();
    if (is(order, "die"))
        raise(SIGKILL);
    return RELIVE_INVALID;
}

int main(int count, char **words)
{
    if (count < 2)
        return 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    struct host host = {0};
    const relive_journal_options journal = {RELIVE_JOURNAL_OPTIONS_INIT, .ring_bytes = 256 << 10,
                                            .index_run_entries = 64};
    const relive_options options = {
        RELIVE_OPTIONS_INIT,
        .store = words[1],
        .kinds = tally_kinds,
        .host = count > 2 ? &host.poison : NULL,
        .journal = &journal,
        .hold_timers = count > 3,
        .max_attempts = count > 2 ? (uint32_t)strtoul(words[2], NULL, 10) : 0,
    };
    relive_status status = relive_open(&options, &host.system, &host.error);
    int number = 0;
    for (char line[256]; status == RELIVE_OK && fgets(line, sizeof line, stdin); number++)
        status = obey(&host, line);
    close_inbox(&host);
    relive_status closed = relive_close(host.system, status == RELIVE_OK ? &host.error : NULL);
    if (status == RELIVE_OK && closed == RELIVE_OK)
        return 0;
    fprintf(stderr, "order %d: %s: %s\n", number, relive_status_name(status), host.error.message);
    return 1;
}
