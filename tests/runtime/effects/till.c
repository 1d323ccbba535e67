/* The actor and the host of the effects' tests. */
#include "tests/runtime/effects/till.h"

#include <stdio.h>
#include <string.h>

struct till_world till;

static relive_status request(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    const char *key;
    relive_raw charge = relive_message_raw(command);
    relive_request_effect(turn, &charge.base, &key);
    relive_raw reply = relive_bytes("key", key, strlen(key));
    return relive_reply(turn, &reply.base);
}

static relive_status note_result(relive_turn *turn, const relive_effect_result *result,
                                 const relive_message *message)
{
    const char *asked = relive_message_text(result->request), *data = relive_message_text(message);
    if (!asked || !data)
        return RELIVE_NO_MEMORY;
    char text[300];
    snprintf(text, sizeof text, "%s|%u|%s|%s|%s|%s|%s", asked, result->attempts,
             relive_message_type(message), data, result->failure ? result->failure : "-",
             relive_correlation(turn) ? relive_correlation(turn) : "-", result->key);
    relive_raw event = relive_bytes("result", text, strlen(text));
    return relive_persist(turn, &event.base);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const relive_effect_result *result = relive_turn_effect(turn);
    if (result)
        return note_result(turn, result, command);
    const char *text = relive_message_text(command);
    if (!text)
        return RELIVE_NO_MEMORY;
    if (strcmp(text, "then") == 0)
        return relive_then(turn, request);
    relive_status status = request(turn, state, command);
    if (strcmp(text, "finish") == 0)
        return relive_finish(turn);
    if (strcmp(text, "reject") == 0)
        return relive_reject(turn, "no");
    return strcmp(text, "fail") == 0 ? relive_fail(turn, 1, "no") : status;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit, (void)state, (void)event;
    return RELIVE_OK;
}

static const char *const events[] = {"result", NULL};
static const relive_kind kind = {RELIVE_KIND_INIT,     .name = "till",   .state_size = 1,
                                 .raw_events = events, .decide = decide, .apply = apply};
const relive_kind *const till_kinds[] = {&kind, NULL};

static relive_status note_offer(void *context, const relive_effect *effect)
{
    struct offers *offers = context;
    assert_true(offers->count < sizeof offers->each / sizeof *offers->each);
    assert_string_equal(effect->actor, "till/1");
    struct offer *offer = &offers->each[offers->count++];
    *offer = (struct offer){.attempt = effect->attempt, .retry_at = effect->retry_at};
    size_t size;
    const char *data = relive_message_data(effect->request, &size);
    memcpy(offer->key, effect->key, sizeof offer->key);
    snprintf(offer->request, sizeof offer->request, "%.*s", (int)size, data);
    snprintf(offer->cause, sizeof offer->cause, "%s", effect->last_error);
    return RELIVE_OK;
}

static void perform(void *host, relive_system *system, const relive_effect *effect)
{
    (void)host;
    note_offer(&till.offers, effect);
    if (till.react)
        till.react(system, effect);
}

void till_init(struct rig *rig)
{
    till.offers.count = 0;
    till.react = NULL;
    rig->options.perform = perform;
}

int till_set_up(void **state)
{
    rig_set_up(state);
    till_init(*state);
    return 0;
}

void till_send(struct rig *rig, const char *text)
{
    relive_raw command = relive_bytes("charge", text, strlen(text));
    rig_send(rig, relive_to_name("till/1"), &command.base, NULL, 0);
}

void till_request(struct rig *rig, const char *text)
{
    till_send(rig, text);
    relive_answer_free(rig_take(rig, RELIVE_OK));
}

void till_complete(struct rig *rig, size_t offer)
{
    relive_error error;
    assert_true(offer < till.offers.count);
    assert_ok(relive_effect_complete(rig->system, till.offers.each[offer].key, NULL, &error));
}

const char *till_results(struct rig *rig)
{
    static char results[16384];
    rl_manual_host_advance(&rig->manual, 10000);
    relive_error error;
    relive_cursor *cursor;
    assert_ok(
        relive_journal_read(relive_system_journal(rig->system), "till/1", NULL, &cursor, &error));
    size_t used = 0;
    results[0] = 0;
    for (const relive_event *event; relive_cursor_next(cursor, &event, &error) == RELIVE_OK;) {
        const char *text = relive_message_text(event->message), *key = strrchr(text, '|') + 1;
        bool is_known = !till.offers.count;
        for (size_t i = 0; i < till.offers.count; i++)
            is_known |= strcmp(till.offers.each[i].key, key) == 0;
        assert_true(is_known);
        used += (size_t)snprintf(results + used, sizeof results - used, "%.*s\n",
                                 (int)(key - 1 - text), text);
    }
    relive_cursor_close(cursor);
    return results;
}

const struct offers *till_list(relive_journal *journal)
{
    static struct offers listed;
    relive_error error;
    listed.count = 0;
    assert_ok(relive_list_effects(journal, note_offer, &listed, &error));
    return &listed;
}

size_t till_pending(struct rig *rig)
{
    return till_list(relive_system_journal(rig->system))->count;
}
