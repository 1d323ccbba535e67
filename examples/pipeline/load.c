/* The source of requests: one thread that sends what is due, and takes the answers in between. */
#include "load.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    BUSY_IN_FLIGHT = 128,
    MAX_WAIT_MS = 30000,
    /* Without bounds the backlog could take nine times as long as the load did. */
    LIFTED_DRAIN_MS = 250,
};

struct run {
    const struct load *load;
    struct outcome *outcome;
    struct pipeline pipeline;
    relive_inbox *inbox;
    double start;
    uint64_t done_sum; /* of the requests' numbers */
    uint32_t answers_by_ms[MAX_WAIT_MS + 1];
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static relive_status fail(relive_error *error, const char *text)
{
    *error = (relive_error){.status = RELIVE_FAILED};
    snprintf(error->message, sizeof error->message, "%s", text);
    return RELIVE_FAILED;
}

static relive_status read_memory(uint64_t *kb, relive_error *error)
{
    static const char label[] = "Anonymous:";
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    for (char line[256]; file && fgets(line, sizeof line, file);)
        if (strncmp(line, label, strlen(label)) == 0)
            *kb = strtoull(line + strlen(label), NULL, 10);
    if (file)
        fclose(file);
    return *kb ? RELIVE_OK : fail(error, "cannot read /proc/self/smaps_rollup");
}

static uint64_t in_flight(const struct outcome *outcome)
{
    return outcome->offered - outcome->refused - outcome->done - outcome->dropped;
}

static bool is_due(const struct run *run, double elapsed)
{
    if (run->load->per_second == 0)
        return in_flight(run->outcome) < BUSY_IN_FLIGHT;
    return (double)run->outcome->offered < elapsed * run->load->per_second;
}

static relive_status offer(struct run *run, relive_error *error)
{
    uint64_t number = run->outcome->offered++;
    char text[64];
    snprintf(text, sizeof text, "%" PRIu64 " shop-%" PRIu64 " %" PRIu64, number, number % 100,
             1 + number % 9999);
    relive_raw request = relive_bytes(PIPELINE_REQUEST, text, strlen(text));
    relive_status status = relive_send(run->inbox, relive_to(run->pipeline.entrance), &request.base,
                                       NULL, number, error);
    if (status != RELIVE_OVERLOADED)
        return status;
    /* A real source would pass this on to its client, as a Retry-After. */
    run->outcome->refused++;
    run->outcome->retry_after_ms = error->retry_after_ms;
    return RELIVE_OK;
}

/* From when it was due, not from when it was sent: a source that runs late hides no wait. */
static void note_wait(struct run *run, uint64_t number)
{
    double ms = (now() - run->start - (double)number / run->load->per_second) * 1000;
    run->answers_by_ms[ms < MAX_WAIT_MS ? (size_t)ms + 1 : MAX_WAIT_MS]++;
}

static relive_status take_answers(struct run *run, uint32_t timeout_ms, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (relive_answer *answer; (answer = relive_inbox_take(run->inbox, timeout_ms));) {
        timeout_ms = 0;
        if (run->load->per_second > 0)
            note_wait(run, answer->tag);
        if (answer->status == RELIVE_OK) {
            run->outcome->done++;
            run->done_sum += answer->tag;
        } else if (answer->status == RELIVE_OVERLOADED || answer->status == RELIVE_CLOSED) {
            run->outcome->dropped++;
        } else {
            status = fail(error, answer->error);
        }
        relive_answer_free(answer);
    }
    return status;
}

static relive_status offer_until(struct run *run, double end, relive_error *error)
{
    relive_status status = RELIVE_OK;
    for (double elapsed = 0; status == RELIVE_OK && elapsed < end;) {
        status = take_answers(run, 1, error);
        elapsed = now() - run->start;
        while (status == RELIVE_OK && is_due(run, elapsed < end ? elapsed : end))
            status = offer(run, error);
    }
    return status;
}

static relive_status drain(struct run *run, relive_error *error)
{
    double deadline = now() + (run->load->is_bounded ? MAX_WAIT_MS : LIFTED_DRAIN_MS) / 1e3;
    relive_status status = RELIVE_OK;
    while (status == RELIVE_OK && in_flight(run->outcome) && now() < deadline)
        status = take_answers(run, 1, error);
    /* After it every accepted request has its answer, which for those left is RELIVE_CLOSED. */
    if (status == RELIVE_OK)
        status = relive_shutdown(run->pipeline.system, 1, error);
    return status == RELIVE_OK || status == RELIVE_TIMEOUT ? take_answers(run, 0, error) : status;
}

static uint32_t p99_ms(const struct run *run)
{
    uint64_t above = 0, accepted = run->outcome->done + run->outcome->dropped;
    uint32_t ms = MAX_WAIT_MS;
    while (ms > 0 && (above += run->answers_by_ms[ms]) <= accepted / 100)
        ms--;
    return ms;
}

static relive_status measure(struct run *run, relive_error *error)
{
    struct outcome *outcome = run->outcome;
    run->start = now();
    relive_status status = offer_until(run, run->load->seconds / 2, error);
    if (status == RELIVE_OK)
        status = read_memory(&outcome->early_kb, error);
    if (status == RELIVE_OK)
        status = offer_until(run, run->load->seconds, error);
    /* A capacity of 0 would say only that the time was too short. */
    while (status == RELIVE_OK && run->load->per_second == 0 && !outcome->done &&
           in_flight(outcome))
        status = take_answers(run, 1, error);
    outcome->done_per_second = (double)outcome->done / (now() - run->start);
    if (status == RELIVE_OK)
        status = read_memory(&outcome->late_kb, error);
    if (status == RELIVE_OK)
        status = drain(run, error);
    outcome->p99_ms = p99_ms(run);
    return status;
}

static relive_status check_counts(const struct run *run, relive_error *error)
{
    const struct outcome *outcome = run->outcome;
    relive_counts counts = {RELIVE_COUNTS_INIT};
    relive_status status = relive_count(run->pipeline.system, &counts, error);
    if (status != RELIVE_OK)
        return status;
    if (outcome->offered != outcome->done + outcome->refused + outcome->dropped)
        return fail(error, "offered is not done + refused + dropped");
    if (counts.refused != outcome->refused || counts.dead_letters != outcome->dropped)
        return fail(error, "the library counted other refusals or dead letters than the source");
    return RELIVE_OK;
}

static relive_status check_store(const struct run *run, const char *store, uint64_t seq_before,
                                 relive_error *error)
{
    const relive_range added = {seq_before + 1, UINT64_MAX, UINT64_MAX};
    relive_journal *journal = NULL;
    relive_cursor *cursor = NULL;
    const relive_event *event;
    uint64_t sum = 0;
    relive_status status = relive_journal_open(store, RELIVE_READ, NULL, &journal, error);
    if (status == RELIVE_OK)
        status = relive_journal_read(journal, PIPELINE_LEDGER, &added, &cursor, error);
    while (status == RELIVE_OK &&
           (status = relive_cursor_next(cursor, &event, error)) == RELIVE_OK) {
        const Pipeline__Signed *entry =
            relive_message_as(event->message, &pipeline__signed__descriptor);
        run->outcome->stored++;
        sum += entry && entry->payment ? (uint64_t)entry->payment->number : 0;
    }
    relive_cursor_close(cursor);
    relive_journal_close(journal, NULL);
    if (status != RELIVE_END)
        return status;
    if (run->outcome->stored != run->outcome->done || sum != run->done_sum)
        return fail(error, "the store holds other payments than those that were done");
    return RELIVE_OK;
}

relive_status load_run(const char *store, const struct load *load, struct outcome *outcome,
                       relive_error *error)
{
    struct run run = {.load = load, .outcome = outcome};
    relive_head before = {0};
    *outcome = (struct outcome){0};
    relive_status status = pipeline_open(&run.pipeline, store, load->is_bounded, error);
    relive_system *system = run.pipeline.system;
    if (status == RELIVE_OK)
        status =
            relive_journal_head(relive_system_journal(system), PIPELINE_LEDGER, &before, error);
    if (status == RELIVE_OK)
        status = relive_inbox_open(system, &run.inbox, error);
    if (status == RELIVE_OK)
        status = measure(&run, error);
    if (status == RELIVE_OK)
        status = check_counts(&run, error);
    relive_inbox_close(run.inbox);
    relive_close(system, NULL);
    return status == RELIVE_OK ? check_store(&run, store, before.seq, error) : status;
}
