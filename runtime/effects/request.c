/* The actor's side of an effect: requesting one, and reading its result. */
#include "base/error.h"
#include "journal/handle.h"
#include "runtime/durable/wishes.h"
#include "runtime/effects/effects.h"
#include "runtime/mail/post.h"

#include <inttypes.h>

/* An ending holds the request and the result. Admission reckons each four times, for the log and
 * the agenda, and the request is still stored in both: ten sixteenths, which an empty store has. */
enum {
    BUDGET_SHARE = 16
};

relive_status rl_effect_check_size(const struct durables *durables, const struct payload *payload,
                                   relive_error *error)
{
    uint64_t limit = durables->journal->max_bytes / BUDGET_SHARE;
    if (!limit || payload->size <= limit)
        return RELIVE_OK;
    return rl_fail(error, RELIVE_INVALID,
                   "it has %zu bytes, and the store's budget allows an effect %" PRIu64
                   "; keep the data elsewhere, or raise max_bytes",
                   payload->size, limit);
}

static void announce(struct courier *courier, struct envelope *envelope)
{
    /* After an unknown outcome, only the agenda can tell. */
    if (courier->status != RELIVE_NOT_STORED)
        rl_effects_announce(rl_durables(courier->system)->effects);
    rl_envelope_free(envelope);
}

static relive_status record_request(relive_turn *turn, const ProtobufCMessage *given,
                                    const char **key_text)
{
    struct request request = {.actor = relive_name(turn),
                              .correlation = relive_correlation(turn),
                              .time = relive_now(turn)};
    relive_status status = rl_durable_check_payload(turn, &request.payload, given);
    if (status == RELIVE_OK)
        status = rl_effect_check_size(rl_durables(turn->system), &request.payload, &turn->error);
    if (status != RELIVE_OK)
        return status;
    struct digest key = rl_effect_key_make(&turn->system->host, request.time);
    const struct progress progress = {.cause = "", .due.lane = LANE_NEW};
    status = rl_effect_put_request(&turn->draft, key, &request, &turn->error);
    if (status == RELIVE_OK)
        status = rl_effect_put_progress(&turn->draft, key, &progress, &turn->error);
    if (status != RELIVE_OK)
        return status;

    char *text = rl_arena_allocate(&turn->arena, RELIVE_EFFECT_KEY_BYTES);
    struct envelope *pledge = text ? rl_envelope_create(turn->system, NULL, NULL, false) : NULL;
    if (!pledge)
        return rl_no_memory(&turn->error);
    rl_durable_pledge(turn, pledge, announce);
    rl_effect_key_print(key, text);
    *key_text = text;
    return RELIVE_OK;
}

relive_status relive_request_effect(relive_turn *turn, const ProtobufCMessage *request,
                                    const char **key)
{
    const char *unwanted;
    if (!key)
        key = &unwanted;
    *key = "";
    relive_status status = rl_durable_check_storing(turn, "relive_request_effect");
    if (status != RELIVE_OK)
        return status;
    status = record_request(turn, request, key);
    if (status == RELIVE_OK)
        return RELIVE_OK;
    return rl_durable_give_up(turn, rl_context(&turn->error, status, "cannot request an effect"));
}

struct lent_result {
    relive_effect_result result;
    struct result_extra extra;
};

const relive_effect_result *relive_turn_effect(relive_turn *turn)
{
    const struct delivery *delivery = rl_turn_is_live(turn) ? rl_turn_delivery(turn) : NULL;
    if (!delivery || delivery->letter.sort != LETTER_EFFECT_RESULT)
        return NULL;
    const struct letter *letter = &delivery->letter;
    struct lent_result *lent = rl_arena_allocate(&turn->arena, sizeof *lent);
    if (lent && (!letter->label || !rl_effect_parse_extra(&lent->extra, letter->extra))) {
        rl_turn_break(turn,
                      rl_fail(&turn->error, RELIVE_DAMAGED, "an effect's result is malformed"));
        return NULL;
    }
    const char *failure = NULL;
    if (lent && lent->extra.has_failed)
        failure = rl_arena_copy_text(&turn->arena, letter->payload.data, letter->payload.size);
    /* The turn must not go on as if this were some other message. */
    if (!lent || (lent->extra.has_failed && !failure)) {
        rl_turn_break(turn, rl_no_memory(&turn->error));
        return NULL;
    }
    lent->extra.request.descriptor = NULL;
    lent->result =
        (relive_effect_result){.key = letter->label,
                               .request = rl_message_lend(&lent->extra.request, &turn->arena),
                               .failure = failure,
                               .attempts = lent->extra.attempts};
    return &lent->result;
}
