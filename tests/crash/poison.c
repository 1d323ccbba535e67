/* A plug-in whose handler kills the process on one durable message or timer.
 *
 * "fan" with [COUNT,KILLER,RECEIVERS] posts the numbers below COUNT to box/0, box/1 and so on in
 * turn, and "arm" sets as many timers. Each number that arrives is an event. The number KILLER is
 * deadly, unless POISON_CURED is in the environment. */
#include <relive/relive.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static relive_status spread(relive_turn *turn, const relive_message *command)
{
    char *rest;
    long count = strtol(relive_message_text(command) + 1, &rest, 10);
    long killer = strtol(rest + 1, &rest, 10);
    long receivers = strtol(rest + 1, &rest, 10);
    for (long i = 0; i < count; i++) {
        char number[32], to[32];
        snprintf(number, sizeof number, "%ld", i);
        snprintf(to, sizeof to, "box/%ld", i % receivers);
        relive_raw message = relive_json(i == killer ? "deadly" : "number", number);
        if (relive_message_is(command, "fan"))
            relive_post(turn, to, &message.base);
        else
            relive_schedule_in(turn, number, &message.base, 0, 0);
    }
    return RELIVE_OK;
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    if (relive_message_is(command, "fan") || relive_message_is(command, "arm"))
        return spread(turn, command);
    if (relive_message_is(command, "deadly") && !getenv("POISON_CURED"))
        raise(SIGKILL);
    const relive_returned *news = relive_turn_returned(turn);
    relive_raw event = relive_json(news ? relive_message_type(command) : "number",
                                   relive_message_text(news ? news->message : command));
    return relive_persist(turn, &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(long *)state;
    return RELIVE_OK;
}

static const char *const commands[] = {"fan", "arm", NULL};
static const char *const events[] = {"number", RELIVE_PARKED, RELIVE_RETURNED, NULL};
static const relive_kind box = {
    RELIVE_KIND_INIT,
    .name = "box",
    .state_size = sizeof(long),
    .json_commands = commands,
    .raw_events = events,
    .decide = decide,
    .apply = apply,
};
static const relive_kind *const kinds[] = {&box, NULL};
RELIVE_PLUGIN(kinds);
