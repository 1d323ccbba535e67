/* Props, names, paths and references. */
#include "tests/runtime/core/probe.h"

static uint64_t found_at(const char *path)
{
    relive_error error;
    relive_ref actor;
    relive_status status = relive_find(play.rig.system, path, &actor, &error);
    assert_status(status, actor.id ? RELIVE_OK : RELIVE_NOT_FOUND, &error);
    return actor.id;
}

static void check_paths(relive_turn *turn)
{
    relive_ref actor;
    assert_int_equal(relive_turn_find(turn, relive_path(turn), &actor), RELIVE_OK);
    assert_int_equal(actor.id, relive_self(turn).id);
    assert_int_equal(relive_turn_find(turn, "..", &actor), RELIVE_OK);
    assert_int_equal(actor.id, relive_parent(turn).id);
    assert_int_equal(
        relive_turn_find(turn, play.flavour == PLAIN ? "../../a/kid" : "../../a/a/kid", &actor),
        RELIVE_OK);
    assert_int_equal(actor.id, role("kid")->ref.id);
    assert_int_equal(relive_turn_find(turn, "kid", &actor), RELIVE_NOT_FOUND);
    assert_contains(relive_turn_error(turn), "'kid'");
    note(turn, "%s", relive_path(turn));
}

static void an_actor_is_found_at_its_path_while_it_lives(void)
{
    static const char *const paths[] = {
        [PLAIN] = "/user/p/a/kid", [SPAWNED] = "/user/p/a/a/kid", [WOKEN] = "/durable/a/a/kid"};
    const char *path = paths[play.flavour];
    play.call = check_paths;
    begin_with("a");
    tell("a", "spawn kid; tell kid call");
    char notes[TEXT_BYTES];
    snprintf(notes, sizeof notes, "start %s", path);
    expect_of("kid", notes);
    assert_int_equal(found_at(path), role("kid")->ref.id);
    stop("a", RELIVE_STOP_NOW);
    forget_notes();
    assert_int_equal(found_at(path), 0);
}

static void a_path_that_leads_nowhere_finds_and_wakes_nobody(void)
{
    static const char *const paths[] = {"/user/",
                                        "/user//p",
                                        "/user/a",
                                        "/user/p/",
                                        "/user/..",
                                        "/user/$",
                                        "/user/$ffffffffffffffffff",
                                        "/user/$1",
                                        "/durable/",
                                        "/durable/a",
                                        "/durable/a/other",
                                        "/durable/..",
                                        "/user/a/a"};
    relive_error error;
    relive_ref actor;
    begin_with("a");
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_int_equal(found_at(paths[i]), 0);
    assert_int_not_equal(found_at("/user"), 0);
    assert_status(relive_find(play.rig.system, "p", &actor, &error), RELIVE_INVALID, &error);
    assert_status(relive_find(play.rig.system, "", &actor, &error), RELIVE_INVALID, &error);
    expect("");
}

static void a_name_is_unique_among_siblings_or_for_a_durable_actor_in_the_system(void)
{
    begin_with("a b");
    tell("p", "spawn a");
    expect("p:!exists");
    tell("b", "spawn a");
    expect(play.flavour == PLAIN ? "a:start" : "b:!exists");
}

static relive_status reply_with_path(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    if (relive_message_is(message, "fail"))
        return RELIVE_FAILED;
    const relive_raw reply =
        script(relive_argument(turn) ? relive_argument(turn) : relive_path(turn));
    return relive_reply(turn, &reply.base);
}

static const relive_props teller = {RELIVE_PROPS_INIT, .receive = reply_with_path};

static void check_found_by_own_word(const char *name)
{
    relive_error error;
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .name = name};
    assert_ok(relive_spawn(play.rig.system, &teller, &options, &role("x")->ref, &error));
    request("x", "");
    relive_answer *answer = rig_take(&play.rig, RELIVE_OK);
    assert_int_equal(found_at(relive_message_text(answer->reply)), role("x")->ref.id);
    relive_answer_free(answer);
}

static void any_name_up_to_the_limit_has_a_path_and_so_has_none(void)
{
    static char longest[RELIVE_MAX_NAME_BYTES + 1];
    begin_with("");
    check_found_by_own_word(NULL);
    check_found_by_own_word(NULL);
    check_found_by_own_word("Žluťoučký kůň 7");
    for (size_t size = 22; size < 26; size++)
        check_found_by_own_word((char *)memset(longest, 'x', RELIVE_MAX_NAME_BYTES) +
                                RELIVE_MAX_NAME_BYTES - size);
    check_found_by_own_word(longest);
}

static void every_instance_gets_the_copied_argument(void)
{
    relive_error error;
    char argument[] = "kept";
    const relive_spawn_options options = {RELIVE_SPAWN_OPTIONS_INIT, .argument = argument,
                                          .argument_size = sizeof argument};
    const relive_raw failing = relive_bytes("fail", "", 0);
    begin_with("");
    assert_ok(relive_spawn(play.rig.system, &teller, &options, &role("x")->ref, &error));
    argument[0] = '?';
    assert_ok(relive_tell(play.rig.system, address_of("x"), &failing.base, NULL, &error));
    ask("x", "", RELIVE_OK, "kept");
    assert_int_equal(rig_counts(&play.rig).restarts, 1);
}

static void a_stale_reference_never_reaches_the_actor_that_took_its_place(void)
{
    relive_error error;
    begin_with("a");
    role("old")->ref = role("a")->ref;
    tell("p", "watch a {spawn a}; stop a");
    forget_notes();
    assert_false(is_alive("old"));
    assert_ok(relive_stop(play.rig.system, address_of("old"), RELIVE_KILL, 10, &error));
    assert_status(relive_subscribe_dead_letters(play.rig.system, role("old")->ref, &error),
                  RELIVE_STOPPED, &error);
    tell("p", "tell old x; ask old x 1; stop old; poison old; kill old; watch old gone");
    expect("p:!stopped p:!stopped p:gone");
    assert_true(is_alive("a"));
}

static void a_made_up_reference_reaches_nobody(void)
{
    begin_with("a");
    const uint64_t real = role("a")->ref.id;
    const uint64_t made_up[] = {1, UINT64_MAX, real + 1, real + 100000, real + (UINT64_C(1) << 32)};
    for (size_t i = 0; i < COUNT_OF(made_up); i++) {
        role("x")->ref.id = made_up[i];
        assert_false(is_alive("x"));
        tell("a", "stop x; kill x; watch x gone");
        expect("a:gone");
    }
}

static void live_actors_are_bounded(void)
{
    play.rig.options.max_actors = 2;
    begin_with("a");
    tell("p", "spawn b; watch a {spawn b}; stop a");
    expect("p:!overloaded a:stop b:start");
}

static relive_status nest(relive_turn *turn, void *state)
{
    (void)state;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = reply_with_path, .pre_start = nest};
    play.instances++;
    if (relive_turn_spawn(turn, &props, NULL, NULL) != RELIVE_OK)
        assert_contains(relive_turn_error(turn), "100 deep");
    return RELIVE_OK;
}

static void nesting_is_bounded(void)
{
    relive_error error;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = reply_with_path, .pre_start = nest};
    begin_with("");
    assert_ok(relive_spawn(play.rig.system, &props, NULL, NULL, &error));
    rig_settle(&play.rig);
    assert_int_equal(play.instances, RELIVE_MAX_ACTOR_DEPTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCENE(an_actor_is_found_at_its_path_while_it_lives, ALL),
        SCENE(a_path_that_leads_nowhere_finds_and_wakes_nobody, ALL),
        SCENE(a_name_is_unique_among_siblings_or_for_a_durable_actor_in_the_system, CHILDREN),
        SCENE(any_name_up_to_the_limit_has_a_path_and_so_has_none, PLAIN),
        SCENE(every_instance_gets_the_copied_argument, PLAIN),
        SCENE(a_stale_reference_never_reaches_the_actor_that_took_its_place, CHILDREN),
        SCENE(a_made_up_reference_reaches_nobody, PLAIN),
        SCENE(live_actors_are_bounded, PLAIN),
        SCENE(nesting_is_bounded, PLAIN),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
