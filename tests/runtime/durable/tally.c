/* A durable actor for tests. */
#include "tests/runtime/durable/tally.h"

#include <stdio.h>
#include <string.h>

struct tally_world tally;

static long number_in(const relive_message *message)
{
    const char *text = relive_message_text(message);
    return text ? strtol(text, NULL, 10) : -1;
}

static relive_raw number_as(const char *type, char text[32], long number)
{
    snprintf(text, 32, "%ld", number);
    return relive_json(type, text);
}

static relive_status listen(relive_turn *turn, void *state, const relive_message *message)
{
    (void)turn;
    (void)state;
    tally.heard++;
    tally.last_heard = number_in(message);
    return RELIVE_OK;
}

static relive_status child_started(relive_turn *turn, void *context)
{
    (void)turn;
    (void)context;
    tally.children_started++;
    return RELIVE_OK;
}

static relive_status reply_after(relive_turn *turn, const void *state,
                                 const relive_message *command)
{
    if (strstr(relive_message_text(command), "sour"))
        return relive_fail(turn, 7, "sour");
    char text[64];
    int size = snprintf(text, sizeof text, "%lu:%ld", relive_seq(turn), *(const long *)state);
    relive_raw reply = relive_bytes("after", text, (size_t)size);
    return relive_reply(turn, &reply.base);
}

static relive_status act(relive_turn *turn, long sum, const char *word)
{
    static const relive_props child = {RELIVE_PROPS_INIT, .receive = listen,
                                       .pre_start = child_started};
    static const relive_spawn_options named = {RELIVE_SPAWN_OPTIONS_INIT, .name = "child"};
    char text[32];
    relive_raw news = number_as("news", text, sum);
    if (strcmp(word, "tell") == 0)
        return relive_turn_tell(turn, relive_to(tally.listener), &news.base, NULL);
    if (strcmp(word, "spawn") == 0)
        return relive_turn_spawn(turn, &child, &named, NULL);
    if (strcmp(word, "stop") == 0)
        return relive_turn_stop(turn, relive_to(relive_self(turn)), RELIVE_STOP_NOW);
    if (strcmp(word, "pass") == 0)
        return strcmp(relive_name(turn), "tally/1") == 0
                   ? relive_forward(turn, relive_to_name("tally/2"))
                   : RELIVE_OK;
    if (strcmp(word, "defer") == 0)
        return relive_defer(turn, &tally.promise);
    if (strcmp(word, "stash") == 0)
        return sum > 0 ? RELIVE_OK : relive_stash(turn);
    if (strcmp(word, "unstash") == 0)
        return relive_unstash_all(turn);
    return relive_unhandled(turn);
}

static relive_status obey(relive_turn *turn, long sum, const char *word, char **rest)
{
    if (strcmp(word, "add") == 0 || strcmp(word, "bad") == 0 || strcmp(word, "stray") == 0) {
        relive_raw event = word[0] == 'a' ? relive_json("added", strtok_r(NULL, " ", rest))
                                          : relive_json(word, "0");
        return relive_persist(turn, &event.base);
    }
    if (strcmp(word, "reply") == 0)
        return relive_reply_state(turn);
    if (strcmp(word, "then") == 0 || strcmp(word, "sour") == 0)
        return relive_then(turn, reply_after);
    if (strcmp(word, "snapshot") == 0)
        return relive_take_snapshot(turn);
    if (strcmp(word, "finish") == 0)
        return relive_finish(turn);
    if (strcmp(word, "reject") == 0)
        return relive_reject(turn, "not at %ld", sum);
    if (strcmp(word, "fail") == 0)
        return relive_fail(turn, 7, "it was told to");
    return act(turn, sum, word);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    char words[128], *rest;
    snprintf(words, sizeof words, "%s", relive_message_text(command));
    relive_status status = RELIVE_OK;
    for (char *word = strtok_r(words, " ", &rest); word && status == RELIVE_OK;
         word = strtok_r(NULL, " ", &rest))
        status = obey(turn, *(const long *)state, word, &rest);
    return status;
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    /* It spoils the state first, as a half-finished apply would. */
    *(long *)state += relive_message_is(event, "bad") ? 1000000 : number_in(event);
    tally.applied++;
    return relive_message_is(event, "bad") ? relive_edit_fail(edit, "a bad event") : RELIVE_OK;
}

static relive_status init(relive_edit *edit, void *state)
{
    (void)edit;
    (void)state;
    if (++tally.states > tally.most_states)
        tally.most_states = tally.states;
    return RELIVE_OK;
}

static void release(void *state)
{
    (void)state;
    tally.states--;
}

static relive_status save(relive_edit *edit, const void *state)
{
    char text[32];
    relive_raw sum = number_as("sum", text, *(const long *)state);
    return relive_save_as(edit, &sum.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    (void)edit;
    *(long *)state = number_in(snapshot);
    return RELIVE_OK;
}

static relive_status recovered(relive_turn *turn, void *context)
{
    (void)turn;
    (void)context;
    tally.recoveries++;
    return RELIVE_OK;
}

void tally_init(void)
{
    static const char *const events[] = {"added", "bad", NULL};
    tally = (struct tally_world){
        .kinds = {&tally.kind, NULL},
        .kind = {RELIVE_KIND_INIT, .name = "tally", .state_size = sizeof(long),
                 .raw_events = events, .decide = decide, .apply = apply, .init = init,
                 .release = release, .save = save, .load = load, .recovered = recovered}};
}

void tally_open(struct rig *rig)
{
    relive_error error;
    if (rig->system)
        rig_close(rig);
    rig_open(rig, tally.kinds);
    const relive_props props = {RELIVE_PROPS_INIT, .receive = listen};
    assert_ok(relive_spawn(rig->system, &props, NULL, &tally.listener, &error));
    tally.applied = 0;
}

int tally_set_up(void **state)
{
    rig_set_up(state);
    tally_init();
    tally_open(*state);
    return 0;
}

void tally_send(struct rig *rig, const char *words, const char *id)
{
    relive_raw command = relive_bytes("words", words, strlen(words));
    rig_send(rig, relive_to_name("tally/1"), &command.base, id, 0);
}

long tally_take(struct rig *rig, relive_status status)
{
    relive_answer *answer = rig_take(rig, status);
    long number = number_in(answer->reply);
    relive_answer_free(answer);
    return number;
}

long tally_sum(struct rig *rig)
{
    tally_send(rig, "reply", NULL);
    return tally_take(rig, RELIVE_OK);
}

uint64_t tally_stored(struct rig *rig)
{
    relive_error error;
    relive_head head;
    assert_ok(relive_journal_head(relive_system_journal(rig->system), "tally/1", &head, &error));
    return head.seq;
}
