/* The commands of the probe's scripts. */
#include "tests/runtime/core/probe.h"

enum {
    MAX_WORDS = 5
};

/* The verb, then its arguments; those that are left out are empty. */
struct command {
    char word[MAX_WORDS][TEXT_BYTES];
};

static const char *read_command(const char *at, struct command *command)
{
    memset(command, 0, sizeof *command);
    for (size_t i = 0; *(at += strspn(at, " ")) && *at != ';'; i++) {
        size_t size = strcspn(at, " ;");
        bool is_nested = *at == '{';
        if (is_nested) {
            size = 1;
            for (int depth = 1; depth; size++)
                depth += (at[size] == '{') - (at[size] == '}');
        }
        assert_true(i < MAX_WORDS);
        memcpy(command->word[i], at + is_nested, is_nested ? size - 2 : size);
        at += size;
    }
    return *at ? at + 1 : at;
}

static bool is(const struct command *command, const char *verb)
{
    return strcmp(command->word[0], verb) == 0;
}

static int number(const struct command *command, size_t index)
{
    return (int)strtol(command->word[index], NULL, 10);
}

static relive_address target(relive_turn *turn, const struct command *command)
{
    const char *name = command->word[1];
    return strcmp(name, "sender") == 0 ? relive_to(relive_sender(turn)) : address_of(name);
}

static relive_status second(relive_turn *turn, void *state, const relive_message *message)
{
    note(turn, "second");
    return probe_receive(turn, state, message);
}

static relive_status third(relive_turn *turn, void *state, const relive_message *message)
{
    note(turn, "third");
    return probe_receive(turn, state, message);
}

static relive_status spawn(relive_turn *turn, struct role *child)
{
    const relive_props props = props_of(child);
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = spawn_name_of(child)};
    relive_ref ref;
    relive_status status = relive_turn_spawn(turn, &props, &options, &ref);
    if (status == RELIVE_OK)
        child->ref = ref;
    return status;
}

/* Each group of commands returns RELIVE_END for a verb that is not its own. */

static relive_status run_own(relive_turn *turn, const struct command *command)
{
    struct context *context = relive_context(turn);
    const int *stored = relive_state(turn);
    if (is(command, "add") && stored) {
        const relive_raw event = relive_bytes("added", "", 0);
        return relive_persist(turn, &event.base);
    }
    if (is(command, "add"))
        context->count++;
    else if (is(command, "count"))
        note(turn, "%d", stored ? *stored : context->count);
    else if (is(command, "hold"))
        context->is_stashing = true;
    else if (is(command, "take")) /* milliseconds */
        play.rig.manual.now_ns += number(command, 1) * NANOSECONDS_PER_MS;
    else if (is(command, "call"))
        play.call(turn);
    else
        return RELIVE_END;
    return RELIVE_OK;
}

static relive_status run_sending(relive_turn *turn, const struct command *command)
{
    const relive_raw first = script(command->word[1]), message = script(command->word[2]);
    const relive_send_options timed = {RELIVE_SEND_OPTIONS_INIT,
                                       .timeout_ms = (uint32_t)number(command, 4)};
    if (is(command, "reply"))
        return relive_reply(turn, &first.base);
    if (is(command, "tell"))
        return relive_turn_tell(turn, target(turn, command), &message.base, NULL);
    if (is(command, "ask")) /* role, script, tag, timeout */
        return relive_turn_ask(turn, target(turn, command), &message.base, &timed,
                               (uint64_t)number(command, 3));
    if (is(command, "forward"))
        return relive_forward(turn, target(turn, command));
    if (is(command, "defer"))
        return relive_defer(turn, &play.promise);
    if (is(command, "fulfil"))
        return relive_turn_fulfil(turn, play.promise, &first.base, NULL);
    if (is(command, "timer")) /* key, script, delay, period */
        return relive_set_transient_timer(turn, command->word[1], &message.base,
                                          (uint64_t)number(command, 3),
                                          (uint64_t)number(command, 4));
    if (is(command, "cancel"))
        return relive_cancel_transient_timer(turn, command->word[1]);
    if (is(command, "timeout"))
        return relive_set_receive_timeout(turn, (uint64_t)number(command, 1));
    return RELIVE_END;
}

static relive_status run_family(relive_turn *turn, const struct command *command)
{
    const relive_raw message = script(command->word[2]);
    if (is(command, "spawn"))
        return spawn(turn, role(command->word[1]));
    if (is(command, "stop"))
        return relive_turn_stop(turn, target(turn, command), RELIVE_STOP_NOW);
    if (is(command, "poison"))
        return relive_turn_stop(turn, target(turn, command), RELIVE_STOP_AFTER_MAIL);
    if (is(command, "kill"))
        return relive_turn_stop(turn, target(turn, command), RELIVE_KILL);
    if (is(command, "stop-children"))
        return relive_stop_children(turn);
    if (is(command, "watch"))
        return relive_watch(turn, role(command->word[1])->ref, message.size ? &message.base : NULL);
    if (is(command, "unwatch"))
        return relive_unwatch(turn, role(command->word[1])->ref);
    return RELIVE_END;
}

static relive_status run_behaviour(relive_turn *turn, const struct command *command)
{
    struct context *context = relive_context(turn);
    relive_receive_fn *behaviour = number(command, 1) == 2 ? second : third;
    if (is(command, "become"))
        return relive_become(turn, behaviour);
    if (is(command, "push"))
        return relive_become_on_top(turn, behaviour);
    if (is(command, "unbecome"))
        return relive_unbecome(turn);
    if (is(command, "stash"))
        return relive_stash(turn);
    if (!is(command, "unstash"))
        return RELIVE_END;
    context->is_stashing = false;
    return relive_unstash_all(turn);
}

/* A word that is no command, such as "ping", is noted. */
relive_status run_script(relive_turn *turn, const char *text)
{
    static relive_status (*const groups[])(relive_turn *, const struct command *) = {
        run_own, run_sending, run_family, run_behaviour};
    while (*text) {
        struct command command;
        text = read_command(text, &command);
        if (is(&command, "fail"))
            return relive_fail(turn, number(&command, 1), "as told");
        if (is(&command, "reject"))
            return relive_reject(turn, "as told");
        if (is(&command, "unhandled"))
            return relive_unhandled(turn);
        if (is(&command, "return"))
            return (relive_status)number(&command, 1);
        relive_status status = RELIVE_END;
        for (size_t i = 0; i < COUNT_OF(groups) && status == RELIVE_END; i++)
            status = groups[i](turn, &command);
        if (status == RELIVE_END)
            note(turn, "%s", command.word[0]);
        else if (status != RELIVE_OK)
            note(turn, "!%s", relive_status_name(status));
    }
    return RELIVE_OK;
}
