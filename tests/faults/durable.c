/* Workloads of durable actors, and of the services behind them. */
#include "tests/faults/tally.h"

#include <stdatomic.h>

static bool open_system(void)
{
    const relive_options options = tally_options();
    if (!tally_open_system(&options))
        return false;
    DO(relive_inbox_open(trial.system, &trial.inbox, &last_error));
    return true;
}

/* ---- Turns ---- */

static bool turns(void)
{
    relive_raw refuse = relive_json("refuse", "{}");
    if (!open_system() || !tally_ask(0, "add", "x") || !tally_ask(0, "add", "x"))
        return false;
    CHECK(trial.answer->duplicate && trial.answer->seq == 8);
    relive_address actor = relive_to_name("tally/0");
    relive_status status;
    UNTIL((status = relive_ask(trial.system, actor, &refuse.base, NULL, NULL, &last_error)) ==
              RELIVE_REJECTED ||
          JUDGE(status, last_error.message));
    CHECK(status == RELIVE_REJECTED);

    int owed[4];
    for (size_t tag = 0; tag < COUNT_OF(owed); tag++) {
        Faults__Added command = tally_event(tag, "a command");
        owed[tag] =
            SUCCEEDS(relive_send(trial.inbox, actor, &command.base, NULL, tag, &last_error));
    }
    trial_check_answers(owed, COUNT_OF(owed));
    return trial_read_metrics();
}

static relive_status watch(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    if (relive_message_is(message, "watch"))
        STEP(relive_watch_name(turn, "tally/0", NULL, NULL));
    return RELIVE_OK;
}

static bool ask_to_watch(void)
{
    static const relive_props props = {RELIVE_PROPS_INIT, .receive = watch};
    relive_raw message = relive_json("watch", "{}");
    relive_ref watcher;
    return SUCCEEDS(relive_spawn(trial.system, &props, NULL, &watcher, &last_error)) &&
           SUCCEEDS(relive_ask(trial.system, relive_to(watcher), &message.base, NULL, NULL,
                               &last_error));
}

static bool lives(void)
{
    static relive_kind kind;
    static const relive_kind *const kinds[] = {&kind, NULL};
    kind = tally_kind;
    kind.sleep_after_ms = 10;
    kind.trims = true;
    kind.snapshots_kept = 1;
    kind.finished_kept_ms = 10;
    relive_options options = tally_options();
    options.kinds = kinds;
    options.max_awake = 2;
    if (!tally_open_system(&options) || !tally_ask(0, "add", "a") || !tally_ask(0, "add", "b") ||
        !tally_ask(0, "add", "c") || !tally_ask(1, "finish", "a") || !tally_ask(2, "add", "a"))
        return false;
    trial_pause(5000);
    UNTIL(ask_to_watch());
    DO(relive_stop(trial.system, relive_to_name("tally/0"), RELIVE_STOP_NOW, PATIENCE_MS,
                   &last_error));
    DO(relive_recreate(trial.system, "tally/0", &last_error));
    if (!tally_ask(0, "add", "d"))
        return false;
    CHECK(trial.answer->seq == 4);
    return true;
}

/* ---- Work that must take effect exactly once ---- */

static uint64_t count_notes(const char *note)
{
    bool was_spared = inject_spares_me;
    inject_spares_me = true;
    uint64_t count = 0;
    relive_cursor *cursor;
    const relive_event *event;
    if (relive_journal_feed(trial.journal, NULL, &cursor, NULL) == RELIVE_OK) {
        while (relive_cursor_next(cursor, &event, NULL) == RELIVE_OK) {
            const Faults__Added *added =
                relive_message_as(event->message, &faults__added__descriptor);
            count += strcmp(added->note, note) == 0;
        }
        relive_cursor_close(cursor);
    }
    inject_spares_me = was_spared;
    return count;
}

static relive_status note_parked(void *context, const relive_letter *letter)
{
    snprintf(context, 64, "%s", letter->id);
    return RELIVE_OK;
}

/* Does what an operator would for work that a fault has held up. */
static void help_along(void)
{
    char id[64] = "";
    for (int i = 0; i < ACTORS; i++)
        (void)relive_recreate(trial.system, tally_names[i], NULL);
    if (SUCCEEDS(relive_list_parked(trial.journal, note_parked, id, &last_error)) && id[0])
        (void)SUCCEEDS(relive_retry_parked(trial.system, id, &last_error));
}

static bool await_notes(const char *note, uint64_t count)
{
    trial_pause(100);
    UNTIL(count_notes(note) >= count || (help_along(), false));
    CHECK(count_notes(note) == count);
    return true;
}

static void complete(void *host, relive_system *system, const relive_effect *effect)
{
    (void)host;
    if (!SUCCEEDS(relive_effect_complete(system, effect->key, NULL, &last_error)))
        (void)SUCCEEDS(relive_effect_fail(system, effect->key, "given up", &last_error));
}

static void check_exactly_once(void)
{
    relive_options options = tally_options();
    options.perform = complete;
    tally_open_system(&options);
    await_notes("credit", count_notes("post"));
    await_notes("tick", count_notes("timer"));
    await_notes("result", count_notes("effect"));
    MUST(relive_await_mail(trial.system, PATIENCE_MS, &last_error));
    CHECK(count_notes(RELIVE_EFFECT_DONE) == 0 && count_notes(RELIVE_EFFECT_FAILED) == 0);
}

static bool mail_and_timers(void)
{
    relive_options options = tally_options();
    options.hold_timers = true;
    options.perform = complete;
    if (!tally_open_system(&options) || !tally_ask(0, "post", "a") || !tally_ask(0, "timer", "b") ||
        !tally_ask(0, "effect", "c"))
        return false;
    DO(relive_trust_clock(trial.system, &last_error));
    if (!await_notes("credit", 1) || !await_notes("tick", 1) || !await_notes("result", 1))
        return false;
    DO(relive_await_mail(trial.system, trial_short_wait_ms(), &last_error));
    return true;
}

static bool take_effect(char *key)
{
    relive_answer *answer;
    UNTIL((answer = relive_inbox_take(trial.inbox, trial_short_wait_ms())));
    memcpy(key, relive_answer_effect(answer)->key, RELIVE_EFFECT_KEY_BYTES);
    relive_answer_free(answer);
    return true;
}

static bool effects(void)
{
    char key[RELIVE_EFFECT_KEY_BYTES], again[sizeof key];
    if (!open_system())
        return false;
    DO(relive_inbox_carry_effects(trial.inbox, &last_error));
    if (!tally_ask(0, "effect", "a") || !take_effect(key))
        return false;
    DO(relive_effect_retry(trial.system, key, 1, "not yet", &last_error));
    if (!take_effect(again))
        return false;
    CHECK(strcmp(key, again) == 0);
    DO(relive_effect_fail(trial.system, key, "no", &last_error));
    return await_notes("result", 1);
}

/* A call whose outcome was unknown may find, when it is repeated, that its work is done. */
static relive_status once_is_enough(relive_status status)
{
    return status == RELIVE_NOT_FOUND && inject_victim() ? RELIVE_OK : status;
}

static bool find_parked(char *id)
{
    id[0] = 0;
    trial_pause(1000);
    (void)relive_recreate(trial.system, "tally/2", NULL);
    return SUCCEEDS(relive_list_parked(trial.journal, note_parked, id, &last_error)) && id[0];
}

static bool parked(void)
{
    char id[64];
    if (!open_system())
        return false;
    UNTIL(find_parked(id));
    DO(once_is_enough(relive_retry_parked(trial.system, id, &last_error)));
    UNTIL(find_parked(id));
    DO(once_is_enough(relive_discard_parked(trial.system, id, &last_error)));
    trial_pause(1000);
    CHECK(count_notes(RELIVE_PARKED) == 0 && count_notes(RELIVE_RETURNED) == 0);
    return true;
}

/* ---- Projections ---- */

static _Atomic uint64_t projected_to;

static relive_status follow(void *context, const relive_event_batch *batch, relive_error *error)
{
    (void)context, (void)error;
    for (size_t i = 0; i < batch->count; i++) {
        CHECK(batch->events[i]->seq <= projected_to + 1);
        if (batch->events[i]->seq > projected_to)
            projected_to++;
    }
    return RELIVE_OK;
}

static relive_status clear(void *context, uint64_t position, relive_error *error)
{
    (void)context, (void)position, (void)error;
    projected_to = 0;
    return RELIVE_OK;
}

static bool await_projection(const char *name)
{
    UNTIL(SUCCEEDS(relive_await_projection(trial.system, name, RELIVE_NEWEST, trial_short_wait_ms(),
                                           &last_error)) ||
          (help_along(), false));
    return true;
}

/* A reset that cannot start its thread again says that the projection has stopped. */
static relive_status start_unless_running(const relive_projection *projection)
{
    relive_status status = relive_start_projection(trial.system, projection, &last_error);
    CHECK(status == RELIVE_EXISTS || inject_victim());
    return status == RELIVE_EXISTS ? RELIVE_OK : status;
}

static bool projection_to_callback(void)
{
    const relive_projection view = {RELIVE_PROJECTION_INIT, .name = "view", .handle = follow,
                                    .clear = clear, .save_ms = 1};
    projected_to = 0;
    if (!open_system() || !tally_ask(0, "add", "a"))
        return false;
    DO(relive_start_projection(trial.system, &view, &last_error));
    if (!tally_ask(0, "add", "b") || !await_projection("view"))
        return false;
    CHECK(projected_to == 2);
    DO(relive_reset_projection(trial.journal, "view", 0, &last_error));
    DO(start_unless_running(&view));
    if (!await_projection("view") || !trial_read_metrics())
        return false;
    CHECK(projected_to == 2 && relive_projection_state_name(RELIVE_PROJECTION_OK)[0]);
    DO(once_is_enough(relive_stop_projection(trial.system, "view", &last_error)));
    DO(once_is_enough(relive_forget_projection(trial.journal, "view", &last_error)));
    return true;
}

static bool open_with_projection(void)
{
    static const relive_projection copy = {RELIVE_PROJECTION_INIT, .name = "copy",
                                           .into = "tally/1"};
    static const relive_projection *const projections[] = {&copy, NULL};
    relive_options options = tally_options();
    options.projections = projections;
    return tally_open_system(&options);
}

static bool projection_to_actor(void)
{
    return open_with_projection() && tally_ask(0, "add", "a") && tally_ask(0, "add", "b") &&
           await_projection("copy") && await_notes("projected", 2);
}

static void check_projected_once(void)
{
    open_with_projection();
    await_projection("copy");
    await_notes("projected", count_notes("add"));
}

const struct workload durable_workloads[] = {
    {"actors", "durable_turns", .run = turns, .prepare = tally_prepare},
    {"actors", "lives", .run = lives},
    {"services", "mail_and_timers", .run = mail_and_timers, .check = check_exactly_once},
    {"services", "effects", .run = effects, .check = check_exactly_once},
    {"services", "parked", .run = parked, .prepare = tally_prepare},
    {"services", "projection_to_callback", .run = projection_to_callback},
    {"services", "projection_to_actor", .run = projection_to_actor, .check = check_projected_once},
    {"threads", "durable_turns_on_threads", turns, .prepare = tally_prepare, .needs_threads = true},
    {0},
};
