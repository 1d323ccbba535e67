/* Workloads of plain actors: their calls on a turn, routers, stages, dispatchers and metrics. */
#include "tests/faults/tally.h"

#include <stdatomic.h>

#define IS(type) relive_message_is(message, type)

static _Atomic uint64_t host_promise;

static relive_status echo(relive_turn *turn, void *state, const relive_message *message)
{
    CHECK(relive_context(turn) == state && relive_host(turn) == &trial);
    CHECK(relive_path(turn)[0] || relive_turn_error(turn)[0]);
    (void)relive_argument(turn), (void)relive_sender(turn), (void)relive_parent(turn);
    if (IS("fail"))
        return relive_fail(turn, 1, "as asked");
    relive_raw same = relive_message_raw(message);
    return relive_reply(turn, &same.base);
}

static relive_status echo_all(void *state, const relive_item *items, size_t count)
{
    relive_status status = RELIVE_OK;
    for (size_t i = 0; i < count && status == RELIVE_OK; i++)
        status = echo(items[i].turn, state, items[i].message);
    return status;
}

static relive_status describe(void *argument, const relive_message *message, relive_traits *traits)
{
    (void)argument;
    traits->key = relive_message_text(message);
    traits->key_size = 1;
    return traits->key ? RELIVE_OK : RELIVE_NO_MEMORY;
}

static relive_directive direct(relive_turn *turn, void *context, relive_ref child,
                               const relive_failure *failure)
{
    (void)turn, (void)context, (void)child;
    CHECK(failure->text[0]);
    return relive_default_directive(failure);
}

static const relive_supervision patient = {RELIVE_SUPERVISION_INIT, .decider = direct,
                                           .backoff_min_ms = 1, .backoff_max_ms = 2};
static const relive_mailbox_policy holding = {RELIVE_MAILBOX_POLICY_INIT, .when_full = RELIVE_HOLD};
static const relive_props echoes = {RELIVE_PROPS_INIT, .receive = echo, .state_size = 8,
                                    .mailbox_policy = &holding, .stage = "echo"};
static const relive_props performer = {RELIVE_PROPS_INIT, .receive_bulk = echo_all};
static const relive_router by_key = {RELIVE_ROUTER_INIT, RELIVE_CONSISTENT_HASH, .copies = 2};
static const relive_router to_all = {RELIVE_ROUTER_INIT, RELIVE_BROADCAST, .copies = 2};
static const relive_stage stage = {RELIVE_STAGE_INIT, .performer = &performer, .performers = 2,
                                   .describe = describe};

static relive_status use_child(relive_turn *turn, const relive_message *message)
{
    const relive_send_options soon = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = 1000};
    relive_raw note = relive_json("note", "1"), fail = relive_json("fail", "1");
    relive_ref child, found;
    if (IS("router"))
        STEP(relive_turn_spawn_router(turn, &to_all, &echoes, NULL, &child));
    else if (IS("stage"))
        STEP(relive_turn_spawn_stage(turn, &stage, NULL, &child));
    else
        STEP(relive_turn_spawn(turn, &echoes, NULL, &child));
    STEP(relive_turn_find(turn, "/user/a", &found));
    CHECK(found.id == relive_self(turn).id && relive_turn_retry_after_ms(turn) == 0);
    if (!IS("child"))
        return IS("router") ? relive_forward(turn, relive_to(child))
                            : relive_forward_as(turn, relive_to(child), &note.base);
    STEP(relive_watch(turn, child, NULL));
    STEP(relive_unwatch(turn, child));
    STEP(relive_watch(turn, child, &note.base));
    STEP(relive_turn_tell(turn, relive_to(child), &fail.base, NULL));
    STEP(relive_turn_ask(turn, relive_to(child), &note.base, &soon, 7));
    return relive_turn_stop(turn, relive_to(child), RELIVE_STOP_AFTER_MAIL);
}

static relive_status unstash(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state, (void)message;
    STEP(relive_unbecome(turn));
    return relive_unstash_all(turn);
}

static relive_status run_errand(relive_turn *turn, void *state, const relive_message *message)
{
    bool *has_stashed = state;
    relive_raw note = relive_json("note", "1");
    relive_promise promise;
    if (IS("child") || IS("router") || IS("stage"))
        return use_child(turn, message);
    if (IS("stash") && !*has_stashed) {
        *has_stashed = true;
        STEP(relive_become(turn, run_errand));
        STEP(relive_become_on_top(turn, unstash));
        STEP(relive_set_transient_timer(turn, "wake", &note.base, 1, 0));
        STEP(relive_set_transient_timer(turn, "never", &note.base, PATIENCE_MS, 0));
        STEP(relive_cancel_transient_timer(turn, "never"));
        STEP(relive_set_receive_timeout(turn, PATIENCE_MS));
        return relive_stash(turn);
    }
    if (IS("defer") || IS("leave")) {
        STEP(relive_defer(turn, &promise));
        host_promise = promise.id;
        return IS("leave") ? RELIVE_OK : relive_turn_fulfil(turn, promise, &note.base, NULL);
    }
    if (IS("odd"))
        return relive_unhandled(turn);
    CHECK(!IS(RELIVE_ANSWER) || relive_turn_answer(turn)->tag == 7);
    CHECK(!IS(RELIVE_DEAD_LETTER) || relive_turn_dead_letter(turn)->text[0]);
    (void)relive_turn_terminated(turn);
    return IS("end") ? relive_stop_children(turn) : RELIVE_OK;
}

static bool open_plain(void)
{
    static const relive_dispatcher own = {RELIVE_DISPATCHER_INIT, .name = "own",
                                          .thread_per_actor = true};
    static const relive_dispatcher *const dispatchers[] = {&own, NULL};
    relive_options options = tally_options();
    options.store = NULL;
    options.kinds = NULL;
    options.host = &trial;
    options.dispatchers = dispatchers;
    if (!tally_open_system(&options))
        return false;
    DO(relive_inbox_open(trial.system, &trial.inbox, &last_error));
    CHECK(relive_inbox_fd(trial.inbox) >= 0);
    return true;
}

static bool ask(relive_ref actor, const char *type)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .key = "key",
                                         .correlation = "request", .timeout_ms = PATIENCE_MS};
    relive_raw message = relive_json(type, "1");
    DO(relive_ask(trial.system, relive_to(actor), &message.base, &options, NULL, &last_error));
    return true;
}

/* Sends a burst and shuts down: each send that was accepted has one answer, and no other has. */
static void send_and_shut_down(const relive_ref *actors, size_t count)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .key = "key"};
    relive_raw message = relive_json("note", "1");
    int owed[6];
    for (size_t tag = 0; tag < COUNT_OF(owed); tag++)
        owed[tag] = SUCCEEDS(relive_send(trial.inbox, relive_to(actors[tag % count]), &message.base,
                                         &options, tag, &last_error));
    trial_check_answers(owed, COUNT_OF(owed));
}

static bool keep_promise(relive_ref actor)
{
    relive_raw leave = relive_json("leave", "1");
    host_promise = 0;
    DO(relive_send(trial.inbox, relive_to(actor), &leave.base, NULL, 0, &last_error));
    if (!ask(actor, "note"))
        return false;
    relive_status status = RELIVE_NOT_FOUND;
    if (host_promise)
        UNTIL((status = relive_fulfil(trial.system, (relive_promise){host_promise}, &leave.base,
                                      NULL, &last_error)) == RELIVE_NOT_FOUND ||
              JUDGE(status, last_error.message));
    relive_answer *answer = relive_inbox_take(trial.inbox, PATIENCE_MS);
    CHECK(answer && (answer->status == RELIVE_OK) == (status == RELIVE_OK));
    JUDGE(answer->status, answer->error);
    relive_answer_free(answer);
    return true;
}

static bool find(const char *path, relive_ref actor)
{
    relive_ref found;
    DO(relive_find(trial.system, path, &found, &last_error));
    CHECK(found.id == actor.id);
    return true;
}

/* An actor that cannot start is stopped, and another is spawned in its place. */
static bool is_alive(relive_ref actor)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .key = "key",
                                         .timeout_ms = PATIENCE_MS};
    relive_raw note = relive_json("note", "1");
    if (SUCCEEDS(
            relive_ask(trial.system, relive_to(actor), &note.base, &options, NULL, &last_error)))
        return true;
    DO(relive_stop(trial.system, relive_to(actor), RELIVE_STOP_NOW, PATIENCE_MS, &last_error));
    return false;
}

static bool turns(void)
{
    static const relive_props props = {RELIVE_PROPS_INIT, .receive = run_errand, .state_size = 1,
                                       .supervision = &patient};
    const relive_spawn_options named = {RELIVE_SPAWN_OPTIONS_INIT, .name = "a", .argument = "text",
                                        .argument_size = 5};
    relive_raw odd = relive_json("odd", "1");
    relive_ref actor;
    if (!open_plain())
        return false;
    UNTIL(SUCCEEDS(relive_spawn(trial.system, &props, &named, &actor, &last_error)) &&
          is_alive(actor));
    if (!find("/user/a", actor) || !ask(actor, "stash") || !keep_promise(actor))
        return false;
    DO(relive_subscribe_dead_letters(trial.system, actor, &last_error));
    DO(relive_tell(trial.system, relive_to(actor), &odd.base, NULL, &last_error));
    if (!ask(actor, "defer") || !ask(actor, "child"))
        return false;
    trial_pause(100);
    DO(relive_unsubscribe_dead_letters(trial.system, actor, &last_error));
    if (!ask(actor, "router") || !ask(actor, "stage") || !ask(actor, "end"))
        return false;
    send_and_shut_down(&actor, 1);
    return true;
}

static bool pools(void)
{
    relive_props alone = echoes;
    alone.dispatcher = "own";
    relive_ref actors[3];
    if (!open_plain())
        return false;
    relive_system *system = trial.system;
    UNTIL(SUCCEEDS(relive_spawn(system, &alone, NULL, &actors[0], &last_error)) &&
          is_alive(actors[0]));
    UNTIL(SUCCEEDS(relive_spawn_router(system, &by_key, &echoes, NULL, &actors[1], &last_error)) &&
          is_alive(actors[1]));
    UNTIL(SUCCEEDS(relive_spawn_stage(system, &stage, NULL, &actors[2], &last_error)) &&
          is_alive(actors[2]));
    DO(relive_stop(system, relive_to(actors[0]), RELIVE_KILL, PATIENCE_MS, &last_error));
    send_and_shut_down(actors + 1, 2);
    return trial_read_metrics();
}

const struct workload plain_workloads[] = {
    {"actors", "turns", .run = turns},
    {"actors", "pools", .run = pools},
    {"threads", "pools_on_threads", .run = pools, .needs_threads = true},
    {0},
};
