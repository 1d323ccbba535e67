/* Appending and deleting for callers who wait: submit the turns, then sleep until they complete. */
#include "journal/handle.h"

#include "base/options.h"
#include "journal/writer.h"

#include <inttypes.h>
#include <relive/limits.h>

/* One call's submissions. They all go under one failure count, so that none is stored after an
 * earlier one was lost. */
struct flight {
    relive_journal *journal;
    struct draft draft;
    bool has_failures;
    uint64_t failures;
    atomic_size_t outstanding; /* one more until the caller begins to wait */
    struct latch landed;
    bool has_cause; /* these two are the completions', until the latch opens */
    relive_error cause;
};

struct pending {
    struct submission submission;
    struct flight *flight;
    struct stream *stream;
    uint64_t seq;
};

static void flight_init(struct flight *flight, relive_journal *journal)
{
    flight->journal = journal;
    flight->draft = rl_draft(journal->host.allocator);
    flight->has_failures = flight->has_cause = false;
    atomic_init(&flight->outstanding, 1);
    atomic_init(&flight->landed.state, 0);
}

static void on_complete(struct submission *next, const char *cause)
{
    while (next) {
        struct flight *flight = CONTAINER_OF(next, struct pending, submission)->flight;
        relive_status status = next->status;
        next = next->next; /* before the latch gives the memory back */
        if (status != RELIVE_OK && status != RELIVE_CONFLICT && !flight->has_cause) {
            rl_error_set(&flight->cause, status, "%s", cause);
            flight->has_cause = true;
        }
        if (atomic_fetch_sub(&flight->outstanding, 1) == 1)
            rl_latch_open(&flight->landed);
    }
}

/* Submits the flight's draft under the pending turn's stream, or a barrier if it has none. */
static void submit(struct flight *flight, struct pending *pending, uint64_t expected_seq)
{
    struct turn_request request = {.stream = pending->stream,
                                   .draft = &flight->draft,
                                   .expected_seq = expected_seq,
                                   .failures = flight->failures};
    pending->submission.complete = on_complete;
    pending->flight = flight;
    atomic_fetch_add(&flight->outstanding, 1);
    pending->seq = rl_writer_submit(flight->journal->writer, &request, &pending->submission).seq;
}

/* Waits for all that has been submitted. The flight can take more afterwards. */
static void land(struct flight *flight)
{
    /* There is no giving up: the writer holds this call's memory. */
    if (atomic_fetch_sub(&flight->outstanding, 1) > 1)
        while (!rl_wait(&flight->journal->host, &flight->landed, DEADLINE_NEVER))
            continue;
    atomic_store(&flight->outstanding, 1);
    atomic_store(&flight->landed.state, 0);
}

/* One wait is enough to bound memory, by a turn for each thread, and it starves nobody. */
static void wait_for_room(struct flight *flight)
{
    if (rl_writer_has_room(flight->journal->writer))
        return;
    struct pending barrier = {0};
    submit(flight, &barrier, RELIVE_ANY_SEQ);
    land(flight);
}

static relive_status open_stream(struct flight *flight, struct pending *pending, struct slice name,
                                 relive_error *error)
{
    struct writer *writer = flight->journal->writer;
    relive_head head;
    uint64_t failures;
    relive_status status = rl_stream_open(writer, name, &pending->stream, error);
    if (status == RELIVE_OK)
        status = rl_stream_load(writer, pending->stream, &head, &failures, error);
    if (status == RELIVE_OK && !flight->has_failures) {
        flight->failures = failures;
        flight->has_failures = true;
    }
    return status;
}

/* Reads an element of a caller's array, whose elements may be of another version than ours. */
static relive_status read_element(void *ours, size_t our_size, const void *array, size_t index,
                                  const char *type_name, relive_error *error)
{
    size_t stride, size;
    memcpy(&stride, array, sizeof stride);
    const uint8_t *element = (const uint8_t *)array + index * stride;
    memcpy(&size, element, sizeof size);
    if (size != stride)
        return rl_fail(error, RELIVE_INVALID,
                       "%s: its size is not that of the first; start each with its _INIT macro",
                       type_name);
    return rl_options_read(ours, our_size, element, type_name, error);
}

static relive_status check_payload(struct flight *flight, struct payload *payload,
                                   const ProtobufCMessage *given, relive_error *error)
{
    relive_journal *journal = flight->journal;
    relive_status status =
        rl_payload_check(payload, given, RELIVE_MAX_PAYLOAD_BYTES, journal->host.allocator, error);
    if (status != RELIVE_OK)
        return status;
    return rl_writer_note_type(journal->writer, payload->descriptor, flight->failures, error);
}

static relive_status draft_event(struct flight *flight, const relive_new_event *events,
                                 size_t index, relive_error *error)
{
    relive_new_event event;
    struct payload payload;
    relive_status status =
        read_element(&event, sizeof event, events, index, "relive_new_event", error);
    if (status == RELIVE_OK)
        status = check_payload(flight, &payload, event.payload, error);
    if (status != RELIVE_OK)
        return status;
    const struct metadata metadata = {event.correlation, event.cause, event.tags, event.pairs};
    status = rl_metadata_check(&metadata, error);
    if (status != RELIVE_OK)
        return status;
    return rl_draft_add_event(&flight->draft, &payload, &metadata,
                              event.has_time ? &event.time : NULL, error);
}

static relive_status submit_append(struct flight *flight, struct pending *pending,
                                   const relive_append *append, relive_error *error)
{
    struct slice name;
    relive_status status = rl_actor_name_check(append->actor, &name, error);
    if (status != RELIVE_OK)
        return status;
    if (!append->events || !append->event_count)
        return rl_fail(error, RELIVE_INVALID,
                       QUOTED ": the turn has no events; give it one or more", append->actor);
    status = open_stream(flight, pending, name, error);
    if (status != RELIVE_OK)
        return status;
    wait_for_room(flight);
    status = rl_writer_check_budget(flight->journal->writer, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, QUOTED ": the turn was not stored", append->actor);
    rl_draft_clear(&flight->draft);
    for (size_t i = 0; i < append->event_count; i++) {
        status = draft_event(flight, append->events, i, error);
        if (status != RELIVE_OK)
            return rl_context(error, status, QUOTED ": event %zu of the turn", append->actor,
                              i + 1);
    }
    submit(flight, pending, append->expected_seq);
    return RELIVE_OK;
}

/* Returns the index of the first turn that was refused here, which `refusal` describes; else
 * `count`. A refusal is left in the turn's submission. */
static size_t submit_appends(struct flight *flight, struct pending *pending,
                             const relive_append *appends, size_t count, relive_error *refusal)
{
    size_t first_refused = count;
    bool lost = false;
    for (size_t i = 0; i < count; i++) {
        relive_error *error = first_refused == count ? refusal : NULL;
        relive_append append;
        relive_status status =
            lost ? RELIVE_NOT_STORED
                 : read_element(&append, sizeof append, appends, i, "relive_append", error);
        if (status == RELIVE_OK)
            status = submit_append(flight, &pending[i], &append, error);
        if (status == RELIVE_OK)
            continue;
        pending[i].submission.status = status;
        lost = status != RELIVE_INVALID && status != RELIVE_DAMAGED;
        if (first_refused == count)
            first_refused = i;
    }
    return first_refused;
}

static relive_status explain(const struct flight *flight, const struct pending *pending,
                             const char *actor, uint64_t expected_seq, relive_error *error)
{
    relive_status status = pending->submission.status;
    if (status == RELIVE_CONFLICT &&
        (expected_seq == RELIVE_ANY_SEQ || expected_seq == pending->seq))
        return rl_fail(error, status,
                       QUOTED " is finished, and takes no more events; use another name", actor);
    if (status == RELIVE_CONFLICT)
        return rl_fail(error, status,
                       QUOTED " is at sequence number %" PRIu64 ", not the expected %" PRIu64
                              "; read what it has, and decide again",
                       actor, pending->seq, expected_seq);
    return rl_fail(error, status, QUOTED ": %s: %s", actor,
                   status == RELIVE_UNKNOWN ? "the turn may or may not be stored"
                                            : "the turn was not stored",
                   flight->cause.message);
}

static relive_append *append_at(relive_append *appends, size_t index)
{
    return (relive_append *)(void *)((uint8_t *)appends + index * appends->size);
}

static void set_result(relive_append *append, relive_status status, uint64_t seq, uint64_t position)
{
    append->status = status;
    append->seq = status == RELIVE_OK || status == RELIVE_CONFLICT ? seq : 0;
    append->position = position;
}

static relive_status append_all(relive_journal *journal, struct pending *pending,
                                relive_append *appends, size_t count, relive_error *error)
{
    struct flight flight;
    flight_init(&flight, journal);
    relive_error refusal;
    size_t first_refused = submit_appends(&flight, pending, appends, count, &refusal);
    rl_draft_free(&flight.draft);
    land(&flight);

    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < count; i++) {
        relive_append *append = append_at(appends, i);
        const struct submission *done = &pending[i].submission;
        rl_stream_close(journal->writer, pending[i].stream);
        set_result(append, done->status, pending[i].seq, done->position);
        if (status != RELIVE_OK || done->status == RELIVE_OK)
            continue;
        status = i == first_refused
                     ? rl_fail(error, done->status, "%s", refusal.message)
                     : explain(&flight, &pending[i], append->actor, append->expected_seq, error);
        if (count > 1)
            rl_error_prefix(error, status, "append %zu of %zu", i + 1, count);
    }
    return status;
}

relive_status relive_journal_append(relive_journal *journal, relive_append *appends, size_t count,
                                    relive_error *error)
{
    if (!count)
        return rl_journal_check_may_change(journal, error);
    if (!appends)
        return rl_null_argument(error, "the turns to append");
    /* The first one's size says where the others are. */
    relive_append first;
    relive_status status = read_element(&first, sizeof first, appends, 0, "relive_append", error);
    if (status != RELIVE_OK)
        return status;
    /* Every version has room for the results. */
    if (appends->size < offsetof(relive_append, position) + sizeof first.position)
        return rl_fail(error, RELIVE_INVALID,
                       "relive_append: its size is too small; start it with its _INIT macro");

    status = rl_journal_check_may_change(journal, error);
    if (status == RELIVE_OK) {
        struct pending *pending =
            rl_allocate_zeroed(journal->host.allocator, count, sizeof *pending);
        if (pending) {
            status = append_all(journal, pending, appends, count, error);
            rl_release(journal->host.allocator, pending);
            return status;
        }
        status = rl_no_memory(error);
    }
    for (size_t i = 0; i < count; i++)
        set_result(append_at(appends, i), status, 0, 0);
    return status;
}

static relive_status delete_events(relive_journal *journal, const char *actor, struct slice name,
                                   uint64_t to_seq, relive_error *error)
{
    struct flight flight;
    struct pending pending = {0};
    flight_init(&flight, journal);
    relive_status status = open_stream(&flight, &pending, name, error);
    if (status == RELIVE_OK) {
        rl_draft_set_deletion(&flight.draft, to_seq);
        submit(&flight, &pending, RELIVE_ANY_SEQ);
        land(&flight);
        if (pending.submission.status != RELIVE_OK)
            status = explain(&flight, &pending, actor, RELIVE_ANY_SEQ, error);
    }
    rl_stream_close(journal->writer, pending.stream);
    return status;
}

relive_status relive_journal_delete(relive_journal *journal, const char *actor, uint64_t to_seq,
                                    relive_error *error)
{
    struct slice name;
    relive_status status = rl_journal_check_may_change(journal, error);
    if (status == RELIVE_OK)
        status = rl_actor_name_check(actor, &name, error);
    if (status != RELIVE_OK)
        return status;
    relive_error cause;
    status = delete_events(journal, actor, name, to_seq, &cause);
    /* It may have shared a commit with the turns that filled the store, which now stay away. */
    if (status == RELIVE_NOT_STORED && rl_writer_check_budget(journal->writer, NULL) != RELIVE_OK)
        status = delete_events(journal, actor, name, to_seq, &cause);
    return status == RELIVE_OK ? status : rl_fail(error, status, "%s", cause.message);
}
