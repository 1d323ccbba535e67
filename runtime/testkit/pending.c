/* Work that waits in the store: durable timers and effects. */
#include "runtime/testkit/kit.h"

#include <inttypes.h>
#include <relive/effect.h>
#include <relive/schedule.h>

struct search {
    struct comparison comparison;
    const char *wanted;                /* a timer's key, or an effect's actor */
    char key[RELIVE_EFFECT_KEY_BYTES]; /* of the effect that was found */
};

static relive_status show_timer(void *context, const relive_timer *timer)
{
    struct search *search = context;
    struct comparison *comparison = &search->comparison;
    if (strcmp(timer->key, search->wanted) != 0)
        return RELIVE_OK;
    int64_t in_us = timer->due - relive_kit_now(comparison->kit);
    rl_buffer_printf(&comparison->actual,
                     "{\"in_ms\":%" PRId64 ",\"message\":", in_us > 0 ? (in_us + 999) / 1000 : 0);
    rl_kit_show_message(&comparison->actual, comparison->kit->system, timer->message);
    rl_buffer_append_u8(&comparison->actual, '}');
    return RELIVE_OK;
}

relive_status relive_kit_then_timer(relive_kit *kit, const char *actor, const char *key,
                                    const ProtobufCMessage *message, uint64_t in_ms)
{
    const struct durable_kind *kind;
    relive_status status = rl_kit_find_kind(kit, actor, &kind);
    if (status != RELIVE_OK)
        return status;
    if (!key)
        return rl_kit_fail(kit, RELIVE_MISUSE, "the timer's key is NULL");
    struct search search = {.comparison = rl_comparison(kit, true), .wanted = key};
    struct comparison *comparison = &search.comparison;
    comparison->status = relive_list_timers(relive_system_journal(kit->system), actor, show_timer,
                                            &search, &kit->error);
    if (message) {
        rl_buffer_printf(&comparison->expected, "{\"in_ms\":%" PRIu64 ",\"message\":", in_ms);
        rl_comparison_expect(comparison, message);
        rl_buffer_append_u8(&comparison->expected, '}');
    }
    relive_error complaint;
    rl_error_set(&complaint, RELIVE_FAILED, "differs in its timer " QUOTED, key);
    return rl_comparison_end(comparison, actor, complaint.message);
}

/* Lists the actor's effects, until one is what is expected: then that alone stands. */
static relive_status show_effect(void *context, const relive_effect *effect)
{
    struct search *search = context;
    struct buffer *actual = &search->comparison.actual;
    const struct buffer *expected = &search->comparison.expected;
    if (strcmp(effect->actor, search->wanted) != 0)
        return RELIVE_OK;
    size_t start = actual->size + (actual->size != 0);
    rl_kit_show_message(actual, search->comparison.kit->system, effect->request);
    if (actual->failed || !rl_slice_equal(rl_slice(actual->data + start, actual->size - start),
                                          rl_buffer_slice(expected)))
        return RELIVE_OK;
    rl_buffer_clear(actual);
    rl_buffer_append(actual, expected->data, expected->size);
    memcpy(search->key, effect->key, sizeof search->key);
    return RELIVE_END;
}

static relive_status find_effect(relive_kit *kit, const char *actor,
                                 const ProtobufCMessage *request, struct search *search)
{
    const struct durable_kind *kind;
    relive_status status = rl_kit_find_kind(kit, actor, &kind);
    if (status != RELIVE_OK)
        return status;
    *search = (struct search){.comparison = rl_comparison(kit, true), .wanted = actor};
    struct comparison *comparison = &search->comparison;
    if (request)
        rl_comparison_expect(comparison, request);
    if (comparison->status == RELIVE_OK) {
        status = relive_list_effects(relive_system_journal(kit->system), show_effect, search,
                                     &kit->error);
        comparison->status = status == RELIVE_END ? RELIVE_OK : status;
    }
    return rl_comparison_end(comparison, actor, "has other unfinished effects");
}

relive_status relive_kit_then_effect(relive_kit *kit, const char *actor,
                                     const ProtobufCMessage *request)
{
    struct search search;
    return find_effect(kit, actor, request, &search);
}

/* Begins an action, with the effect in the host's hands. */
static relive_status take_effect(relive_kit *kit, const char *actor,
                                 const ProtobufCMessage *request, struct search *search)
{
    relive_status status = rl_kit_check(kit);
    if (status != RELIVE_OK)
        return status;
    if (!request)
        return rl_kit_fail(kit, RELIVE_MISUSE, "the effect's request is NULL");
    /* It refuses if somebody takes them already, which is as good. */
    relive_inbox_carry_effects(kit->inbox, NULL);
    status = find_effect(kit, actor, request, search);
    relive_kit_answer(kit);
    return status == RELIVE_OK ? rl_kit_begin_action(kit) : status;
}

/* An effect that is stored may not have been offered yet, as after a failed commit. */
static relive_status note_ending(relive_kit *kit, relive_status status)
{
    if (status == RELIVE_NOT_FOUND)
        return rl_kit_fail(kit, RELIVE_FAILED,
                           "the effect is requested, but no attempt at it is under way; advance "
                           "the clock to its next");
    return rl_kit_note(kit, status);
}

relive_status relive_kit_complete_effect(relive_kit *kit, const char *actor,
                                         const ProtobufCMessage *request,
                                         const ProtobufCMessage *result)
{
    struct search search;
    relive_status status = take_effect(kit, actor, request, &search);
    if (status == RELIVE_OK)
        status =
            note_ending(kit, relive_effect_complete(kit->system, search.key, result, &kit->error));
    return status == RELIVE_OK ? rl_kit_settle(kit) : status;
}

relive_status relive_kit_fail_effect(relive_kit *kit, const char *actor,
                                     const ProtobufCMessage *request, const char *text)
{
    struct search search;
    relive_status status = take_effect(kit, actor, request, &search);
    if (status == RELIVE_OK)
        status = note_ending(kit, relive_effect_fail(kit->system, search.key, text, &kit->error));
    return status == RELIVE_OK ? rl_kit_settle(kit) : status;
}
