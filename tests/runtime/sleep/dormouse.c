/* The tally, for tests of sleep. */
#include "tests/runtime/sleep/dormouse.h"

#include <stdio.h>
#include <string.h>

struct dormouse_world dormouse;

static relive_kind plain_tally;

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const char *word = relive_message_text(command);
    relive_raw nothing = relive_bytes("words", "", 0);
    if (strcmp(word, "timer") == 0)
        return relive_set_transient_timer(turn, "key", &nothing.base, 60000, 0);
    if (strcmp(word, "ask") == 0)
        return relive_turn_ask(turn, relive_to(dormouse.silent), &nothing.base, NULL, 0);
    if (strcmp(word, "watch") == 0)
        return relive_watch(turn, tally.listener, &nothing.base);
    if (strcmp(word, "subscribe") == 0)
        return relive_subscribe_dead_letters(dormouse.system, relive_self(turn), NULL);
    if (strcmp(word, "orphan") == 0)
        return relive_stop_children(turn);
    if (strcmp(word, "self") != 0)
        return plain_tally.decide(turn, state, command);
    dormouse.self = relive_self(turn);
    return RELIVE_OK;
}

static relive_status pre_start(relive_turn *turn, void *context)
{
    (void)turn;
    assert_int_equal((*(int *)context)++, 0);
    dormouse.starts++;
    dormouse.contexts++;
    return RELIVE_OK;
}

static relive_status post_stop(relive_turn *turn, void *context)
{
    (void)context;
    if (!relive_is_falling_asleep(turn)) {
        dormouse.stops++;
        return RELIVE_OK;
    }
    dormouse.sleeps++;
    size_t used = strlen(dormouse.slept);
    snprintf(dormouse.slept + used, sizeof dormouse.slept - used, "%s ",
             strchr(relive_name(turn), '/') + 1);
    if (dormouse.on_sleep)
        dormouse.on_sleep(turn);
    return RELIVE_OK;
}

static void release_context(void *context)
{
    dormouse.contexts -= *(int *)context;
}

static relive_status never_answer(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    (void)message;
    relive_promise promise;
    return relive_defer(turn, &promise);
}

void dormouse_open(struct rig *rig, uint32_t sleep_after_ms, uint32_t max_awake)
{
    relive_error error;
    tally.kind.sleep_after_ms = sleep_after_ms;
    rig->options.max_awake = max_awake;
    tally_open(rig);
    dormouse = (struct dormouse_world){.system = rig->system};
    const relive_props props = {RELIVE_PROPS_INIT, .receive = never_answer};
    assert_ok(relive_spawn(rig->system, &props, NULL, &dormouse.silent, &error));
    rig_settle(rig);
}

int dormouse_set_up(void **state)
{
    rig_set_up(state);
    tally_init();
    plain_tally = tally.kind;
    tally.kind.decide = decide;
    tally.kind.context_size = sizeof(int);
    tally.kind.pre_start = pre_start;
    tally.kind.post_stop = post_stop;
    tally.kind.release_context = release_context;
    return 0;
}

void send_to(struct rig *rig, const char *name, const char *words)
{
    relive_raw command = relive_bytes("words", words, strlen(words));
    rig_send(rig, relive_to_name(name), &command.base, NULL, 0);
}

long call(struct rig *rig, const char *name, const char *words)
{
    send_to(rig, name, words);
    return tally_take(rig, RELIVE_OK);
}

relive_store_metrics figures(struct rig *rig)
{
    relive_error error;
    relive_metrics *metrics;
    assert_ok(relive_metrics_read(rig->system, &metrics, &error));
    relive_store_metrics copy = *metrics->store;
    relive_metrics_free(metrics);
    return copy;
}
