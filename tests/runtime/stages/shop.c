/* A stage for tests. */
#include "tests/runtime/stages/shop.h"

#include "runtime/core/core.h"

#include <stdio.h>

struct shop shop;

/* What follows `word` in the job, or NULL. */
static const char *after(const relive_message *message, const char *word)
{
    const char *text = relive_message_text(message);
    const char *at = text ? strstr(text, word) : NULL;
    return at ? at + strlen(word) : NULL;
}

static relive_status describe(void *argument, const relive_message *message, relive_traits *traits)
{
    assert_non_null(argument);
    if (!relive_message_text(message))
        return RELIVE_NO_MEMORY;
    const char *key = after(message, " k="), *group = after(message, " g=");
    const char *priority = after(message, " p=");
    traits->key = key;
    traits->key_size = key ? strcspn(key, " ") : 0;
    traits->group = group;
    traits->group_size = group ? strcspn(group, " ") : 0;
    traits->priority = priority ? strtoll(priority, NULL, 10) : 0;
    if (after(message, " long"))
        traits->key_size = RELIVE_MAX_NAME_BYTES + 1;
    return after(message, " odd") ? RELIVE_REJECTED : RELIVE_OK;
}

static relive_raw name_of(const relive_message *message)
{
    size_t size;
    const char *text = relive_message_data(message, &size);
    const char *space = memchr(text, ' ', size);
    return relive_bytes("done", text, space ? (size_t)(space - text) : size);
}

static void note(char *notes, const relive_message *message, char end)
{
    relive_raw name = name_of(message);
    size_t used = strlen(notes);
    snprintf(notes + used, NOTES_BYTES - used, "%.*s%c", (int)name.size, (const char *)name.data,
             end);
}

static void try_to_keep(relive_turn *turn)
{
    relive_promise promise;
    assert_int_equal(relive_defer(turn, &promise), RELIVE_MISUSE);
    assert_int_equal(relive_stash(turn), RELIVE_MISUSE);
    relive_reject(turn, "%s", relive_turn_error(turn));
}

static void do_job(relive_turn *turn, const relive_message *message)
{
    const relive_raw name = name_of(message);
    shop.last_sender = relive_sender(turn);
    relive_reply(turn, &name.base);
    if (after(message, " reject"))
        relive_reject(turn, "not today");
    if (after(message, " unhandled"))
        relive_unhandled(turn);
    const relive_ref *next = relive_argument(turn);
    if (after(message, " pass") && next->id)
        relive_forward(turn, relive_to(*next));
    const relive_raw result = job("result");
    if (after(message, " convert"))
        relive_forward_as(turn, relive_to(*next), &result.base);
    if (after(message, " name"))
        relive_forward(turn, relive_to_name("nobody/1"));
    if (after(message, " quit"))
        relive_turn_stop(turn, relive_to(relive_self(turn)), RELIVE_STOP_NOW);
    if (after(message, " slow"))
        shop.rig->manual.now_ns += 10 * NANOSECONDS_PER_MS;
    if (after(message, " keep"))
        try_to_keep(turn);
    bool is_fatal = after(message, " fatal") != NULL;
    if ((is_fatal || after(message, " fail")) && shop.failures_left-- > 0)
        relive_fail(turn, is_fatal ? RELIVE_CAUSE_FATAL : 1, "it broke");
}

static relive_status perform(void *state, const relive_item *items, size_t count)
{
    (void)state;
    if (relive_message_is(items[0].message, "stall"))
        return RELIVE_FAILED;
    for (size_t i = 0; i < count; i++) {
        note(shop.batches, items[i].message, i + 1 < count ? ' ' : '|');
        do_job(items[i].turn, items[i].message);
    }
    return RELIVE_OK;
}

static relive_status start(relive_turn *turn, void *state)
{
    (void)state;
    shop.starts++;
    return shop.fails_to_start ? relive_fail(turn, 1, "no device") : RELIVE_OK;
}

static relive_status stop(relive_turn *turn, void *state)
{
    (void)turn;
    (void)state;
    shop.stops++;
    return RELIVE_OK;
}

void shop_init(struct rig *rig)
{
    shop = (struct shop){.rig = rig,
                         .stage = {RELIVE_STAGE_INIT, .performer = &shop.performer,
                                   .describe = describe, .supervision = &shop.supervision,
                                   .mailbox_policy = &shop.policy},
                         .performer = {RELIVE_PROPS_INIT, .receive_bulk = perform,
                                       .pre_start = start, .post_stop = stop, .stage = "shop"},
                         .policy = {RELIVE_MAILBOX_POLICY_INIT},
                         .supervision = {RELIVE_SUPERVISION_INIT, .backoff_min_ms = STALL_MS,
                                         .backoff_max_ms = STALL_MS}};
}

int shop_set_up(void **state)
{
    rig_set_up(state);
    shop_init(*state);
    return 0;
}

static relive_system *open_system(void)
{
    if (!shop.rig->system)
        rig_open(shop.rig, NULL);
    return shop.rig->system;
}

relive_status shop_try_spawn(const char *name, relive_ref next, relive_error *error)
{
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = name,
                                          .argument = &next, .argument_size = sizeof next};
    return relive_spawn_stage(open_system(), &shop.stage, &options, &shop.ref, error);
}

relive_ref shop_spawn(const char *name, relive_ref next)
{
    relive_error error;
    assert_ok(shop_try_spawn(name, next, &error));
    rig_settle(shop.rig);
    return shop.ref;
}

void shop_open(void)
{
    shop_spawn("shop", (relive_ref){0});
}

static relive_status listen(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    const relive_dead_letter *letter = relive_turn_dead_letter(turn);
    note(shop.heard, letter ? letter->message : message, ' ');
    return RELIVE_OK;
}

relive_ref shop_listener(void)
{
    const relive_props props = {RELIVE_PROPS_INIT, .receive = listen};
    relive_error error;
    relive_ref listener;
    assert_ok(relive_spawn(open_system(), &props, NULL, &listener, &error));
    return listener;
}

relive_ref shop_performer(const char *stage, int number)
{
    char path[64];
    relive_error error;
    relive_ref performer;
    snprintf(path, sizeof path, "/user/%s/performer-%d", stage, number);
    assert_ok(relive_find(shop.rig->system, path, &performer, &error));
    return performer;
}

void shop_stall(const char *stage)
{
    relive_error error;
    const relive_raw stall = relive_bytes("stall", "", 0);
    assert_ok(relive_tell(shop.rig->system, relive_to(shop_performer(stage, 1)), &stall.base, NULL,
                          &error));
    rig_settle(shop.rig);
}

relive_raw job(const char *text)
{
    return relive_bytes("job", text, strlen(text));
}

relive_status offer(const char *text, relive_error *error)
{
    const relive_raw message = job(text);
    return relive_send(shop.rig->inbox, relive_to(shop.ref), &message.base, NULL, 0, error);
}

void submit(const char *text)
{
    relive_error error;
    assert_ok(offer(text, &error));
}

void tell_from(relive_ref sender, const char *text)
{
    relive_error error;
    const relive_raw message = job(text);
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .sender = sender};
    assert_ok(relive_tell(shop.rig->system, relive_to(shop.ref), &message.base, &options, &error));
}

void advance(int64_t milliseconds)
{
    rl_manual_host_advance(&shop.rig->manual, milliseconds);
}

void expect_answer(relive_status status, const char *text)
{
    relive_answer *answer = rig_take(shop.rig, status);
    if (status == RELIVE_OK)
        assert_string_equal(answer->reply ? relive_message_text(answer->reply) : "", text);
    else
        assert_contains(answer->error, text);
    relive_answer_free(answer);
}

void expect_answers(int count, relive_status status)
{
    while (count--)
        relive_answer_free(rig_take(shop.rig, status));
}

const char *take_notes(char *notes)
{
    static char taken[NOTES_BYTES];
    rig_settle(shop.rig);
    memcpy(taken, notes, sizeof taken);
    notes[0] = '\0';
    return taken;
}

struct meter *shop_meter(void)
{
    return rl_cell_at(&shop.rig->system->cells, shop.ref)->actor_class->meter;
}

uint64_t shop_depth(void)
{
    rig_settle(shop.rig);
    return rl_meter_read(shop_meter(), TICK_QUEUED) - rl_meter_read(shop_meter(), TICK_DEQUEUED);
}
