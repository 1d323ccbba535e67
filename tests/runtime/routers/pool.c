/* The copies, their bosses, and the calls that tests make on them. */
#include "tests/runtime/routers/pool.h"

#include <stdio.h>
#include <string.h>

struct pool_world world;

static relive_raw word_of(const char *word)
{
    return relive_bytes("word", word, strlen(word));
}

static relive_status note_start(relive_turn *turn, void *state)
{
    (void)state;
    assert_ptr_equal(relive_argument(turn), &world);
    world.starts++;
    return RELIVE_OK;
}

static relive_status note_word(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    const relive_dead_letter *letter = relive_turn_dead_letter(turn);
    const char *word = relive_message_text(letter ? letter->message : message);
    char *got = world.got[relive_name(turn)[0] - '0'];
    snprintf(got + strlen(got), sizeof world.got[0] - strlen(got), "%s%s ", letter ? "dead:" : "",
             word);
    if (strcmp(word, "fail") == 0 || strcmp(word, "fatal") == 0)
        return relive_fail(turn, strcmp(word, "fail") == 0 ? 1 : RELIVE_CAUSE_FATAL, "as told");
    if (strcmp(word, "slow") == 0)
        world.rig.manual.now_ns += 10 * NANOSECONDS_PER_MS;
    relive_raw name = relive_bytes("name", relive_name(turn), 1);
    return letter ? RELIVE_OK : relive_reply(turn, &name.base);
}

static relive_status obey(relive_turn *turn, const relive_message *message)
{
    world.boss_replies += relive_message_is(message, "name");
    world.boss_answers += relive_turn_answer(turn) != NULL;
    if (!relive_message_is(message, "word"))
        return RELIVE_OK;
    world.boss_messages++;
    const char *order = relive_message_text(message), *space = strchr(order, ' ');
    relive_raw word = word_of(space ? space + 1 : "");
    relive_address pool = relive_to(world.pool);
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = "pool",
                                          .argument = &world};
    if (strcmp(order, "spawn") == 0)
        return relive_turn_spawn_router(turn, &world.router, &world.props, &options, &world.pool);
    if (!space)
        return relive_forward(turn, pool);
    if (order[0] == 'a')
        return relive_turn_ask(turn, pool, &word.base, NULL, 0);
    for (int i = order[0] == 'f' ? 3 : 1; i > 0; i--)
        assert_int_equal(relive_turn_tell(turn, pool, &word.base, NULL), RELIVE_OK);
    return RELIVE_OK;
}

static relive_status receive(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    return obey(turn, message);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    relive_raw event = word_of("obeyed");
    if (relive_message_is(command, "word"))
        relive_persist(turn, &event.base);
    return obey(turn, command);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(int *)state;
    return RELIVE_OK;
}

relive_address spawn_plain_boss(void)
{
    relive_error error;
    relive_ref boss;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = receive};
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = "boss"};
    assert_ok(relive_spawn(world.rig.system, &props, &options, &boss, &error));
    return relive_to(boss);
}

relive_status try_spawn_pool(relive_error *error)
{
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = "pool",
                                          .argument = &world};
    return relive_spawn_router(world.rig.system, &world.router, &world.props, &options, &world.pool,
                               error);
}

void spawn_pool(relive_routing routing, uint32_t copies)
{
    relive_error error;
    world.router.routing = routing;
    world.router.copies = copies;
    assert_ok(try_spawn_pool(&error));
}

relive_address copy_at(int index)
{
    relive_error error;
    relive_ref copy;
    char path[32];
    snprintf(path, sizeof path, "/user/pool/%d", index);
    assert_ok(relive_find(world.rig.system, path, &copy, &error));
    return relive_to(copy);
}

bool is_alive(const char *path)
{
    relive_ref actor;
    rig_settle(&world.rig);
    return relive_find(world.rig.system, path, &actor, NULL) == RELIVE_OK;
}

void stop_and_wait(relive_address actor, relive_stop_mode mode)
{
    relive_error error;
    assert_ok(relive_stop(world.rig.system, actor, mode, 60000, &error));
}

relive_status try_tell(relive_address to, const char *word, const char *key, relive_error *error)
{
    relive_raw message = word_of(word);
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .key = key};
    return relive_tell(world.rig.system, to, &message.base, &options, error);
}

void tell(relive_address to, const char *word)
{
    relive_error error;
    assert_ok(try_tell(to, word, NULL, &error));
}

void tell_letters(const char *letters)
{
    for (; *letters; letters++)
        tell(relive_to(world.pool), (char[]){*letters, '\0'});
}

int ask_pool(const char *word, const char *key)
{
    relive_error error;
    relive_raw message = word_of(word);
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .key = key};
    assert_ok(
        relive_send(world.rig.inbox, relive_to(world.pool), &message.base, &options, 0, &error));
    relive_answer *answer = rig_take(&world.rig, RELIVE_OK);
    int copy = relive_message_text(answer->reply)[0] - '0';
    relive_answer_free(answer);
    rig_expect_silence(&world.rig);
    return copy;
}

void expect_words(const char *expected)
{
    char all[sizeof world.got + MOST_COPIES] = "";
    rig_settle(&world.rig);
    for (uint32_t i = 0; i < world.router.copies; i++)
        snprintf(all + strlen(all), sizeof all - strlen(all), "%s|", world.got[i]);
    memset(world.got, 0, sizeof world.got);
    assert_string_equal(all, expected);
}

int pool_set_up(void **state)
{
    (void)state;
    static const char *const events[] = {"word", NULL};
    static const relive_kind boss = {RELIVE_KIND_INIT,          .name = "boss",
                                     .state_size = sizeof(int), .raw_events = events,
                                     .decide = decide,          .apply = apply};
    static const relive_kind *const kinds[] = {&boss, NULL};
    world = (struct pool_world){.router = {RELIVE_ROUTER_INIT, .routing = RELIVE_ROUND_ROBIN,
                                           .copies = 2, .supervision = &world.supervision},
                                .supervision = {RELIVE_SUPERVISION_INIT},
                                .props = {RELIVE_PROPS_INIT, .receive = note_word,
                                          .pre_start = note_start, .mailbox_policy = &world.policy},
                                .policy = {RELIVE_MAILBOX_POLICY_INIT}};
    rig_init(&world.rig, 1);
    rig_open(&world.rig, kinds);
    return 0;
}

int pool_tear_down(void **state)
{
    (void)state;
    rig_free(&world.rig);
    return 0;
}
