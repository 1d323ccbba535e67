/* A durable counter: each run of `counter STORE` adds one. */
#include <relive/relive.h>
#include <stdio.h>
#include <stdlib.h>

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    if (!relive_message_is(command, "add"))
        return relive_unhandled(turn);
    char count[32];
    snprintf(count, sizeof count, "%ld", *(const long *)state + 1);
    relive_raw reply = relive_json("count", count);
    relive_reply(turn, &reply.base); /* it leaves once the event is on disk */
    relive_raw event = relive_json("added", "1");
    return relive_persist(turn, &event.base);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    const char *amount = relive_message_text(event);
    if (!amount)
        return relive_edit_fail(edit, "out of memory");
    *(long *)state += strtol(amount, NULL, 10);
    return RELIVE_OK;
}

static const char *const events[] = {"added", NULL};
static const relive_kind counter = {
    RELIVE_KIND_INIT,     .name = "counter", .state_size = sizeof(long),
    .raw_events = events, .decide = decide,  .apply = apply,
};

int main(int argc, char **argv)
{
    const relive_kind *const kinds[] = {&counter, NULL};
    relive_options options = {RELIVE_OPTIONS_INIT, .kinds = kinds};
    options.store = argc > 1 ? argv[1] : "counter.db";
    relive_raw add = relive_json("add", "{}");
    relive_system *system = NULL;
    relive_answer *answer = NULL;
    relive_error error;

    relive_status status = relive_open(&options, &system, &error);
    if (status == RELIVE_OK)
        status = relive_ask(system, relive_to_name("counter/1"), &add.base, NULL, &answer, &error);
    if (status == RELIVE_OK)
        printf("%s\n", relive_message_text(answer->reply));
    else
        fprintf(stderr, "counter: %s\n", error.message);
    relive_answer_free(answer);
    relive_close(system, NULL);
    return status == RELIVE_OK ? 0 : 1;
}
