/* How the host ends an attempt, and the system turn that stores it. */
#include "base/error.h"
#include "runtime/effects/effects.h"
#include "runtime/mail/post.h"

#include <inttypes.h>

static relive_status add_result(struct attempt *attempt, struct draft *draft, uint64_t failures,
                                relive_error *error)
{
    struct durables *durables = attempt->effects->durables;
    const struct ending *ending = &attempt->ending;
    struct request request;
    relive_status status = rl_effect_read_request(&request, &attempt->request, error);
    if (status == RELIVE_OK && ending->payload.descriptor)
        status = rl_writer_note_type(durables->writer, ending->payload.descriptor, failures, error);
    if (status != RELIVE_OK)
        return status;

    char key[RELIVE_EFFECT_KEY_BYTES];
    rl_effect_key_print(attempt->request.key.owner, key);
    struct buffer extra = rl_buffer(attempt->effects->host->allocator);
    rl_effect_write_extra(&extra, ending->kind == ENDING_FAILURE, attempt->progress.attempts,
                          &request.payload);
    const struct letter letter = {.sort = LETTER_EFFECT_RESULT,
                                  .to = request.actor,
                                  .correlation = request.correlation,
                                  .label = key,
                                  .extra = rl_buffer_slice(&extra),
                                  .payload = ending->payload};
    status = extra.failed ? rl_no_memory(error)
                          : rl_mail_add(durables, draft, &letter, &attempt->copies, error);
    rl_buffer_free(&extra);
    return status;
}

static relive_status write_ending(struct attempt *attempt, struct draft *draft, uint64_t failures,
                                  relive_error *error)
{
    struct digest key = attempt->request.key.owner;
    if (attempt->ending.kind == ENDING_RETRY) {
        const struct progress progress = {.attempts = attempt->progress.attempts,
                                          .cause = attempt->ending.payload.data,
                                          .due = {LANE_PUT_OFF, attempt->ending.retry_at}};
        /* Or the next open would take each earlier step of the wall clock for downtime. */
        int64_t skew = rl_wall_us(attempt->effects->host) - rl_effects_now(attempt->effects);
        relive_status status =
            attempt->effects->cluster ? RELIVE_OK : rl_effect_put_skew(draft, skew, error);
        return status == RELIVE_OK ? rl_effect_put_progress(draft, key, &progress, error) : status;
    }
    const struct agenda_key progress = rl_effect_entry(key, PART_PROGRESS);
    relive_status status = rl_draft_remove(draft, &progress, error);
    if (status == RELIVE_OK)
        status = rl_draft_remove(draft, &attempt->request.key, error);
    return status == RELIVE_OK ? add_result(attempt, draft, failures, error) : status;
}

/* Takes the attempt. Whatever goes wrong, the step tries again. */
static void submit_ending(struct attempt *attempt, uint64_t failures)
{
    struct draft draft = rl_draft(attempt->effects->host->allocator);
    if (write_ending(attempt, &draft, failures, NULL) == RELIVE_OK)
        rl_attempt_submit(attempt, &draft, failures);
    else
        rl_attempt_give_up(attempt);
    rl_draft_free(&draft);
}

relive_status rl_ending_repeat(struct attempt *attempt, relive_error *error)
{
    if (rl_attempt_is_stale(attempt)) {
        rl_intake_rewind(attempt->effects);
        rl_attempt_remove(attempt);
        return RELIVE_OK;
    }
    const struct durables *durables = attempt->effects->durables;
    struct agenda_page page = rl_agenda_page(attempt->effects->host->allocator);
    const struct agenda_key key = rl_effect_entry(attempt->request.key.owner, PART_PROGRESS);
    uint64_t failures;
    relive_status status = rl_writer_check_ready(durables->writer, &failures, error);
    if (status == RELIVE_OK)
        status = rl_agenda_get(durables->journal, &key, &page, error);
    if (status == RELIVE_DAMAGED) {
        /* It cannot be told whether there is a result, and a second one would be worse. */
        rl_log(attempt->effects->host, RELIVE_LOG_ERROR, status, NULL,
               "the outcome of an effect may not be stored; run `relive verify`: %s",
               error->message);
        status = RELIVE_OK;
    }
    if (status == RELIVE_OK && page.count)
        submit_ending(attempt, failures);
    else if (status == RELIVE_OK)
        rl_attempt_remove(attempt);
    rl_agenda_page_free(&page);
    return status;
}

static relive_status find_effects(relive_system *system, struct effects **effects,
                                  relive_error *error)
{
    if (!system)
        return rl_fail(error, RELIVE_MISUSE, "the system is NULL");
    if (!rl_durables(system))
        return rl_fail(error, RELIVE_MISUSE, "a system without a store has no effects");
    if (atomic_load(&system->state) == SYSTEM_STOPPING)
        return rl_fail(error, RELIVE_CLOSED,
                       "the system has shut down; the effect comes back at the next open");
    *effects = rl_durables(system)->effects;
    return RELIVE_OK;
}

/* Gives the ending its own copy of the payload, which is encoded by that. */
static relive_status keep_payload(const struct effects *effects, struct ending *ending,
                                  const ProtobufCMessage *given, relive_error *error)
{
    const struct allocator *allocator = effects->host->allocator;
    struct payload *payload = &ending->payload;
    relive_status status =
        rl_payload_check(payload, given, RELIVE_MAX_PAYLOAD_BYTES, allocator, error);
    if (status == RELIVE_OK)
        status = rl_effect_check_size(effects->durables, payload, error);
    if (status != RELIVE_OK)
        return rl_context(error, status, "the effect's result");
    uint8_t *memory = rl_allocate(allocator, payload->type.size + 1 + payload->size + 1);
    if (!memory)
        return rl_no_memory(error);
    uint8_t *data = rl_put_slice(memory, rl_slice(payload->type.data, payload->type.size + 1));
    rl_payload_encode(payload, data);
    data[payload->size] = 0;
    payload->type.data = memory;
    payload->data = data;
    payload->unpacked = NULL;
    ending->memory = memory;
    return RELIVE_OK;
}

/* NULL unless the host holds it. Of two calls at once, one gets it. */
static struct attempt *claim(struct effects *effects, struct digest key)
{
    pthread_mutex_lock(&effects->lock);
    struct attempt *attempt = rl_attempt_find(effects, key);
    if (attempt && attempt->stage == ATTEMPT_HELD && !rl_attempt_has_moved(attempt))
        attempt->stage = ATTEMPT_ENDING;
    else
        attempt = NULL;
    pthread_mutex_unlock(&effects->lock);
    return attempt;
}

/* By rl_effects_now, at the latest that it can be: a node knows the database's clock only within
 * bounds, and another node may be the one to make the next attempt. */
static int64_t time_after(const struct effects *effects, uint64_t delay_ms)
{
    if (!delay_ms)
        return rl_effects_now(effects);
    int64_t at_zero = effects->cluster
                          ? atomic_load(&effects->cluster->highest_clock_offset_us) - effects->skew
                          : effects->wall_at_zero;
    return at_zero + rl_delay_start_us(effects->host) + (int64_t)delay_ms * 1000;
}

static relive_status end(relive_system *system, const char *key_text, enum ending_kind kind,
                         const ProtobufCMessage *payload, uint64_t delay_ms, relive_error *error)
{
    struct effects *effects;
    relive_status status = find_effects(system, &effects, error);
    if (status != RELIVE_OK)
        return status;
    struct digest key;
    if (!key_text || !rl_effect_key_parse(&key, key_text))
        return rl_fail(error, RELIVE_INVALID, QUOTED " is not the key of an effect",
                       key_text ? key_text : "");
    struct ending ending = {.kind = kind, .retry_at = time_after(effects, delay_ms)};
    status = keep_payload(effects, &ending, payload, error);
    if (status != RELIVE_OK)
        return status;
    struct attempt *attempt = claim(effects, key);
    if (!attempt) {
        rl_release(effects->host->allocator, ending.memory);
        return rl_fail(
            error, RELIVE_NOT_FOUND,
            "the host holds no attempt at the effect %s: it has ended, or was not offered%s",
            key_text, effects->cluster ? ", or its shard has moved and it is attempted again" : "");
    }
    attempt->ending = ending;
    /* No count can be too new here: only this attempt removes the effect, and it has not tried. */
    submit_ending(attempt, rl_writer_failures(effects->durables->writer));
    return RELIVE_OK;
}

/* Cut to the length of an error's message, between characters. */
static relive_raw text_payload(const char *text)
{
    struct slice bytes = rl_slice(text, text ? strnlen(text, RELIVE_ERROR_BYTES - 1) : 0);
    while (bytes.size && (bytes.data[bytes.size] & 0xc0) == 0x80)
        bytes.size--;
    return relive_bytes(RELIVE_EFFECT_FAILED, bytes.data, bytes.size);
}

relive_status relive_effect_complete(relive_system *system, const char *key,
                                     const ProtobufCMessage *result, relive_error *error)
{
    relive_raw done = relive_bytes(RELIVE_EFFECT_DONE, NULL, 0);
    return end(system, key, ENDING_RESULT, result ? result : &done.base, 0, error);
}

relive_status relive_effect_fail(relive_system *system, const char *key, const char *text,
                                 relive_error *error)
{
    relive_raw failure = text_payload(text);
    return end(system, key, ENDING_FAILURE, &failure.base, 0, error);
}

relive_status relive_effect_retry(relive_system *system, const char *key, uint64_t delay_ms,
                                  const char *text, relive_error *error)
{
    if (delay_ms > RELIVE_MAX_DELAY_MS)
        return rl_fail(error, RELIVE_INVALID, "a delay of %" PRIu64 " ms is more than 1,000 years",
                       delay_ms);
    relive_raw cause = text_payload(text);
    return end(system, key, ENDING_RETRY, &cause.base, delay_ms, error);
}
