/* Trims, dropped snapshots and erasures on the nodes of a shared store. */
#include "recovery/owned_kinds.h"
#include "recovery/trim/round.h"
#include "tests/postgres/notes.h"

static const relive_kind *const notes[] = {&note_kind, NULL};

static struct account_name add_note(const struct nodes *nodes, size_t node, const char *kind,
                                    size_t index)
{
    struct account_name name = notes_name_on(nodes, node, kind, index);
    notes_ask(nodes->systems[node], name.text, "add", "a secret");
    return name;
}

static uint64_t trim(const struct nodes *nodes, size_t node, uint64_t *elsewhere)
{
    relive_error error;
    uint64_t deleted;
    const relive_trim_options options = {RELIVE_TRIM_OPTIONS_INIT, .kinds = notes,
                                         .elsewhere = elsewhere};
    assert_ok(relive_trim(notes_journal(nodes, node), &options, &deleted, &error));
    return deleted;
}

static relive_status erase(const struct nodes *nodes, size_t node, const char *actor,
                           relive_error *error)
{
    const relive_erase_options options = {RELIVE_ERASE_OPTIONS_INIT,
                                          .actors = (const char *const[]){actor, NULL}};
    return relive_erase(notes_journal(nodes, node), &options, NULL, error);
}

static int64_t count_secrets(const struct nodes *nodes)
{
    return test_database_sql(
        &nodes->database, "SELECT count(*) FROM records WHERE position('a secret' IN record) > 0");
}

static int64_t count_entries(const struct nodes *nodes, enum agenda_list list)
{
    return test_database_sql(&nodes->database, "SELECT count(*) FROM agenda WHERE list = %d", list);
}

static void a_node_refuses_anothers_actor_and_says_what_it_left(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 2);
    relive_journal *journal = notes_journal(nodes, 0);
    add_note(nodes, 0, "note", 0);
    add_note(nodes, 1, "note", 1);
    const struct account_name theirs = add_note(nodes, 1, "note", 0);

    const relive_trim_options trimming = {RELIVE_TRIM_OPTIONS_INIT, .actor = theirs.text};
    assert_status(relive_trim(journal, &trimming, NULL, &error), RELIVE_OWNED, &error);
    assert_contains(error.message, theirs.text);
    relive_drop_options dropping = {RELIVE_DROP_OPTIONS_INIT, .actor = theirs.text};
    assert_status(relive_drop_snapshots(journal, &dropping, &error), RELIVE_OWNED, &error);
    assert_contains(error.message, theirs.text);
    assert_status(erase(nodes, 0, theirs.text, &error), RELIVE_OWNED, &error);
    assert_contains(error.message, theirs.text);

    uint64_t elsewhere;
    assert_int_equal(trim(nodes, 0, &elsewhere), 1);
    assert_int_equal(elsewhere, 2);
    assert_int_equal(trim(nodes, 1, &elsewhere), 2);
    assert_int_equal(elsewhere, 1);
    dropping = (relive_drop_options){RELIVE_DROP_OPTIONS_INIT, .elsewhere = &elsewhere};
    assert_ok(relive_drop_snapshots(journal, &dropping, &error));
    assert_int_equal(elsewhere, 2);
}

static relive_status ignore(void *context, const relive_event_batch *batch, relive_error *error)
{
    (void)context;
    (void)batch;
    (void)error;
    return RELIVE_OK;
}

static const relive_projection view = {RELIVE_PROJECTION_INIT, .name = "view", .handle = ignore};

/* It stays at the start, as the holder of its shard does not have it. Returns that holder. */
static size_t start_view_that_cannot_run(const struct nodes *nodes)
{
    relive_error error;
    size_t holder = notes_holder(nodes, view.name);
    assert_ok(relive_start_projection(nodes->systems[1 - holder], &view, &error));
    return holder;
}

static void a_projection_holds_trims_from_its_start_on_any_node(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 2);
    size_t holder = start_view_that_cannot_run(nodes);
    add_note(nodes, holder, "note", 0);
    assert_int_equal(trim(nodes, holder, NULL), 0);
    assert_ok(relive_forget_projection(notes_journal(nodes, holder), view.name, &error));
    assert_int_equal(trim(nodes, holder, NULL), 1);
}

static void the_next_holder_sweeps_what_a_projection_held_back(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 2);
    size_t holder = start_view_that_cannot_run(nodes);
    const struct account_name slips[] = {add_note(nodes, 0, "slip", 0),
                                         add_note(nodes, 1, "slip", 0)};
    test_database_await(&nodes->database, "SELECT count(*) = 2 FROM snapshots");
    nodes_close(nodes, holder);
    for (size_t i = 0; i < 2; i++)
        AWAIT(notes_head(nodes->systems[1 - holder], slips[i].text).deleted_to == 1);
    AWAIT(count_entries(nodes, LIST_EXPIRIES) == 0);
}

static void each_node_sweeps_its_own_actors(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 2);
    const struct account_name slips[] = {add_note(nodes, 0, "slip", 0),
                                         add_note(nodes, 1, "slip", 0)};
    for (size_t i = 0; i < 2; i++) {
        AWAIT(notes_head(nodes->systems[i], slips[i].text).deleted_to == 1);
        assert_int_equal(rl_writer_failures(rl_journal_writer(notes_journal(nodes, i))), 0);
    }
}

static struct {
    atomic_bool is_stopped, may_go_on, has_landed;
} race;

static void stop_writer(struct submission *first, const char *cause)
{
    (void)first;
    (void)cause;
    race.is_stopped = true;
    AWAIT(race.may_go_on);
}

static void note_landing(struct trim_round *round)
{
    (void)round;
    race.has_landed = true;
}

/* The deletion has passed every check of its own node, and waits in that node's writer. */
static void overtake_a_trim(struct nodes *nodes, bool by_reset)
{
    relive_error error;
    race.is_stopped = race.may_go_on = race.has_landed = false;
    nodes_start(nodes, 2);
    size_t holder = notes_holder(nodes, view.name), trimmer = 1 - holder;
    const struct account_name name = add_note(nodes, trimmer, "note", 0);
    if (by_reset) {
        assert_ok(relive_start_projection(nodes->systems[holder], &view, &error));
        assert_ok(relive_await_projection(nodes->systems[holder], view.name, RELIVE_NEWEST,
                                          NODES_PATIENCE_MS, &error));
    }
    relive_journal *journal = notes_journal(nodes, trimmer);
    static struct trim_round round;
    static struct submission barrier;
    assert_ok(rl_round_begin(&round, journal, ALL_SHARDS, false, &error));
    assert_ok(rl_round_delete(&round, rl_slice_of(name.text), 1, &error));
    barrier = (struct submission){.complete = stop_writer};
    rl_writer_submit(rl_journal_writer(journal), &(struct turn_request){.failures = round.failures},
                     &barrier);
    AWAIT(race.is_stopped);
    assert_ok(rl_round_submit(&round, note_landing, &error));

    if (by_reset)
        assert_ok(relive_reset_projection(notes_journal(nodes, holder), view.name, 0, &error));
    else
        assert_ok(relive_start_projection(nodes->systems[holder], &view, &error));
    race.may_go_on = true;
    AWAIT(race.has_landed);
    relive_status status = rl_round_conclude(&round, &error);
    rl_round_end(&round);
    assert_status(status, RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "started or reset");
    assert_int_equal(notes_head(nodes->systems[holder], name.text).deleted_to, 0);
}

static void the_database_refuses_a_trim_that_a_start_has_overtaken(void **state)
{
    overtake_a_trim(*state, false);
}

static void the_database_refuses_a_trim_that_a_reset_has_overtaken(void **state)
{
    overtake_a_trim(*state, true);
}

static relive_status discard(void *context, const relive_event *event)
{
    (void)context;
    (void)event;
    return RELIVE_OK;
}

/* Between the trim's judging and its deletions. */
static relive_status let_a_node_join(void *context)
{
    struct nodes *nodes = context;
    nodes_open(nodes, 1);
    AWAIT(rl_cluster_open_shards(nodes_cluster(nodes, 0)) != ALL_SHARDS);
    /* Commits, in whose time a hand-over that did not wait would be done. */
    for (size_t i = 0; i < 50; i++)
        add_note(nodes, 0, "copy", 0);
    return RELIVE_OK;
}

static void a_hand_over_waits_for_a_trim(void **state)
{
    enum {
        NOTES = 40
    };
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 1);
    for (size_t i = 0; i < NOTES; i++)
        add_note(nodes, 0, "note", i);
    uint64_t deleted;
    const relive_trim_options options = {RELIVE_TRIM_OPTIONS_INIT, .kinds = notes,
                                         .archive = discard, .sync = let_a_node_join,
                                         .context = nodes};
    assert_ok(relive_trim(notes_journal(nodes, 0), &options, &deleted, &error));
    assert_int_equal(deleted, NOTES);
    nodes_await_shares(nodes);
}

static void an_erasure_takes_a_parked_letter_from_another_nodes_shard(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes->options.max_attempts = 1;
    nodes_start(nodes, 2);
    size_t node = rl_cluster_open_shards(nodes_cluster(nodes, 0)) & rl_shard_bit(0) ? 1 : 0;
    const struct account_name name = add_note(nodes, node, "note", 0);
    notes_ask(nodes->systems[1 - node], notes_name_on(nodes, 1 - node, "note", 0).text, "send",
              name.text);
    AWAIT(count_entries(nodes, LIST_PARKED) == 1 && count_entries(nodes, LIST_MESSAGES) == 0);
    assert_int_equal(count_secrets(nodes), 1);
    assert_ok(erase(nodes, node, name.text, &error));
    assert_int_equal(count_entries(nodes, LIST_PARKED), 0);
    assert_int_equal(count_secrets(nodes), 0);
}

static void the_next_holder_finishes_an_erasure(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    nodes_start(nodes, 2);
    const struct account_name name = add_note(nodes, 0, "note", 0);
    test_database_sql(
        &nodes->database,
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'cut short'; "
        "END $$;"
        "CREATE TRIGGER refuse BEFORE UPDATE OR DELETE ON records EXECUTE FUNCTION refuse()");
    assert_status(erase(nodes, 0, name.text, &error), RELIVE_NOT_STORED, &error);
    assert_contains(error.message, "unfinished");
    nodes_close(nodes, 0);
    assert_int_equal(count_secrets(nodes), 1);
    test_database_sql(&nodes->database, "DROP TRIGGER refuse ON records");
    AWAIT(count_entries(nodes, LIST_ERASURES) == 0);
    assert_int_equal(count_secrets(nodes), 0);
}

static void a_node_that_joins_notes_its_kinds(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    const relive_kind *const *all = nodes->options.kinds;
    nodes->options.kinds = notes;
    nodes_open(nodes, 0);
    nodes->options.kinds = all;
    nodes_open(nodes, 1);
    for (size_t i = 0; all[i]; i++) {
        bool is_owned;
        assert_ok(rl_kind_is_owned(notes_journal(nodes, 0), all[i]->name, &is_owned, &error));
        assert_true(is_owned);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        NOTES_TEST(a_node_refuses_anothers_actor_and_says_what_it_left),
        NOTES_TEST(a_projection_holds_trims_from_its_start_on_any_node),
        NOTES_TEST(the_next_holder_sweeps_what_a_projection_held_back),
        NOTES_TEST(each_node_sweeps_its_own_actors),
        NOTES_TEST(the_database_refuses_a_trim_that_a_start_has_overtaken),
        NOTES_TEST(the_database_refuses_a_trim_that_a_reset_has_overtaken),
        NOTES_TEST(a_hand_over_waits_for_a_trim),
        NOTES_TEST(an_erasure_takes_a_parked_letter_from_another_nodes_shard),
        NOTES_TEST(the_next_holder_finishes_an_erasure),
        NOTES_TEST(a_node_that_joins_notes_its_kinds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
