/* Any node takes a command for any durable actor. */
#include "bank.pb-c.h"
#include "journal/exchange.h"
#include "runtime/cluster/remote_state.h"
#include "runtime/control/sender.h"
#include "tests/postgres/patience.h"
#include "tests/postgres/tally.h"

#include <pthread.h>
#include <stdio.h>

enum {
    LARGE_BYTES = EXCHANGE_PAGE_BYTES + 1
};

static relive_error error;

static relive_answer *ask_with(relive_system *system, const char *name, relive_raw command,
                               const char *id)
{
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id,
                                         .correlation = "order 7", .timeout_ms = NODES_PATIENCE_MS};
    relive_answer *answer;
    relive_status status =
        relive_ask(system, relive_to_name(name), &command.base, &options, &answer, &error);
    if (!answer)
        assert_ok(status);
    return answer;
}

static relive_raw command(const char *type, const char *text)
{
    return relive_bytes(type, text, strlen(text));
}

static relive_status send_to(relive_inbox *inbox, const char *name, const char *type,
                             unsigned number)
{
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    relive_raw raw = command(type, text);
    return relive_send(inbox, relive_to_name(name), &raw.base, NULL, number, &error);
}

static relive_inbox *open_inbox(relive_system *system)
{
    relive_inbox *inbox;
    assert_ok(relive_inbox_open(system, &inbox, &error));
    return inbox;
}

/* Gives its tag. */
static uint64_t expect_answer(relive_inbox *inbox, relive_status status)
{
    relive_answer *answer = relive_inbox_take(inbox, NODES_PATIENCE_MS);
    assert_non_null(answer);
    if (answer->status != status)
        fail_msg("%s, not %s: %s", relive_status_name(answer->status), relive_status_name(status),
                 answer->error);
    uint64_t tag = answer->tag;
    relive_answer_free(answer);
    return tag;
}

static uint64_t seq_of(relive_system *system, const char *name)
{
    relive_answer *answer = ask_with(system, name, command("Echo", ""), NULL);
    assert_int_equal(answer->status, RELIVE_OK);
    uint64_t seq = answer->seq;
    relive_answer_free(answer);
    return seq;
}

static relive_counts shut_down(relive_system *system)
{
    relive_counts counts = {RELIVE_COUNTS_INIT};
    assert_ok(relive_shutdown(system, NODES_PATIENCE_MS, &error));
    assert_ok(relive_count(system, &counts, &error));
    assert_int_equal(counts.sent, counts.handled + counts.refused + counts.dead_letters);
    return counts;
}

/* Returns once the actor is inside its handler. */
static void block(relive_inbox *inbox, const char *name)
{
    unsigned entered = atomic_load(&tally_gate.entered);
    atomic_store(&tally_gate.is_shut, true);
    assert_ok(send_to(inbox, name, "Block", 0));
    AWAIT(atomic_load(&tally_gate.entered) > entered);
}

/* ---- Answers ---- */

static void assert_alike(const relive_answer *near, const relive_answer *far)
{
    assert_int_equal(far->status, near->status);
    assert_int_equal(far->seq, near->seq);
    assert_int_equal(far->duplicate, near->duplicate);
    assert_string_equal(far->error, near->error);
    assert_int_equal(!far->reply, !near->reply);
    if (!near->reply)
        return;
    relive_raw a = relive_message_raw(near->reply), b = relive_message_raw(far->reply);
    assert_string_equal(a.type, b.type);
    assert_int_equal(a.encoding, b.encoding);
    assert_true(rl_slice_equal(rl_slice(a.data, a.size), rl_slice(b.data, b.size)));
}

static void an_answer_from_afar_is_the_same_as_one_from_near(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 2);
    struct account_name name = tally_on(nodes, 0, 0);
    relive_answer *first = ask_with(nodes->systems[1], name.text, command("Count", "1"), "a");
    assert_true(first->status == RELIVE_OK && first->seq == 1 && !first->duplicate);
    relive_answer_free(first);

    static const struct {
        const char *type, *text, *id;
        relive_status status;
    } cases[] = {
        {"Count", "1", "a", RELIVE_OK},        {"Count", "2", "a", RELIVE_INVALID},
        {"Echo", "", NULL, RELIVE_OK},         {"Facts", "", NULL, RELIVE_OK},
        {"Reject", "", NULL, RELIVE_REJECTED}, {"Unheard", "", NULL, RELIVE_INVALID},
        {"Fail", "", NULL, RELIVE_FAILED},     {"Typed", "", NULL, RELIVE_OK},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        relive_raw raw = command(cases[i].type, cases[i].text);
        relive_answer *near = ask_with(nodes->systems[0], name.text, raw, cases[i].id);
        relive_answer *far = ask_with(nodes->systems[1], name.text, raw, cases[i].id);
        assert_int_equal(near->status, cases[i].status);
        assert_alike(near, far);
        if (strcmp(cases[i].type, "Typed") == 0) {
            const Bank__Account *typed = relive_message_as(far->reply, &bank__account__descriptor);
            assert_true(typed && typed->cents == 42);
        }
        relive_answer_free(near);
        relive_answer_free(far);
    }
    relive_raw raw = command("Echo", "");
    for (size_t node = 0; node < 2; node++)
        assert_status(
            relive_tell(nodes->systems[node], relive_to_name("nobody/1"), &raw.base, NULL, &error),
            RELIVE_INVALID, &error);
    test_database_await(&nodes->database, "SELECT NOT EXISTS (SELECT FROM requests) "
                                          "AND NOT EXISTS (SELECT FROM replies)");
}

static void a_payload_larger_than_a_page_goes_there_and_back(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 2);
    uint8_t *bytes = malloc(LARGE_BYTES);
    memset(bytes, 0xa5, LARGE_BYTES);
    bytes[LARGE_BYTES - 1] = 0;
    relive_answer *answer = ask_with(nodes->systems[0], tally_on(nodes, 1, 0).text,
                                     relive_bytes("Echo", bytes, LARGE_BYTES), NULL);
    assert_string_equal(answer->error, "");
    relive_raw reply = relive_message_raw(answer->reply);
    assert_true(rl_slice_equal(rl_slice(reply.data, reply.size), rl_slice(bytes, LARGE_BYTES)));
    relive_answer_free(answer);
    free(bytes);
}

/* Tells and asks the actor that a message names, and counts the replies. */
static relive_status receive(relive_turn *turn, void *state, const relive_message *message)
{
    (void)state;
    const relive_answer *answer = relive_turn_answer(turn);
    if (relive_message_is(answer ? answer->reply : message, "Echoed")) {
        atomic_fetch_add(&tally_gate.entered, 1);
        return RELIVE_OK;
    }
    relive_address to = relive_to_name(relive_message_text(message));
    relive_raw echo = command("Echo", "");
    relive_status status = relive_turn_tell(turn, to, &echo.base, NULL);
    return status == RELIVE_OK ? relive_turn_ask(turn, to, &echo.base, NULL, 1) : status;
}

static void actors_tell_ask_and_forward_across_nodes(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 3);
    struct account_name second = tally_on(nodes, 1, 0), third = tally_on(nodes, 2, 0);
    relive_answer *answer =
        ask_with(nodes->systems[0], second.text, command("Pass", third.text), NULL);
    assert_string_equal(relive_message_text(answer->reply), "passed");
    relive_answer_free(answer);

    relive_ref plain;
    const relive_props props = {RELIVE_PROPS_INIT, .receive = receive};
    assert_ok(relive_spawn(nodes->systems[0], &props, NULL, &plain, &error));
    relive_raw go = command("Go", third.text);
    assert_ok(relive_tell(nodes->systems[0], relive_to(plain), &go.base, NULL, &error));
    AWAIT(atomic_load(&tally_gate.entered) == 2);

    relive_raw unheard = command("Unheard", "");
    assert_ok(
        relive_tell(nodes->systems[0], relive_to_name(second.text), &unheard.base, NULL, &error));
    assert_int_equal(shut_down(nodes->systems[0]).dead_letters, 1);
    shut_down(nodes->systems[1]);
    shut_down(nodes->systems[2]);
}

static void a_malformed_request_is_refused_by_name(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 1);
    test_database_sql(
        &nodes->database,
        "INSERT INTO parties (id, silence) VALUES (2, '1 hour');"
        "INSERT INTO requests (asker, number, shard, sort, body) "
        "VALUES (2, 1, 0, 1, ''), (2, 2, 0, 1, '\\x0100ff'), (2, 3, 0, 1, '\\x010002ff00')");
    test_database_await(&nodes->database, "SELECT count(*) = 3 FROM replies "
                                          "WHERE position('malformed' IN body) > 0");
}

static void a_command_or_an_operation_of_a_newer_protocol_is_refused_by_name(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 1);
    test_database_sql(&nodes->database, "INSERT INTO parties (id, silence) VALUES (2, '1 hour');"
                                        "INSERT INTO requests (asker, number, shard, sort, body) "
                                        "VALUES (2, 1, 0, 1, '\\x02'), (2, 2, 0, 2, '\\x02')");
    test_database_await(&nodes->database, "SELECT count(*) = 2 FROM replies "
                                          "WHERE position('speaks only protocol 1' IN body) > 0");
}

/* ---- Order ---- */

enum {
    ACTORS = 12,
    IN_FLIGHT = 200
};

/* Has each actor count, directly and by way of a relay, until it is told to end. */
struct stream {
    relive_inbox *inbox;
    atomic_bool ends;
    atomic_uint rounds;
    unsigned failures;
};

static void *run_stream(void *context)
{
    struct stream *stream = context;
    for (unsigned waiting = 0; !atomic_load(&stream->ends) || waiting;) {
        if (waiting < IN_FLIGHT && !atomic_load(&stream->ends)) {
            char number[16];
            snprintf(number, sizeof number, "%u", atomic_fetch_add(&stream->rounds, 1) + 1);
            for (unsigned i = 0; i < 2 * ACTORS; i++, waiting++) {
                struct account_name to = tally_named(i), beyond = tally_named(i + ACTORS);
                relive_raw raw =
                    i < ACTORS ? command("Count", number) : command("Relay", beyond.text);
                if (relive_send(stream->inbox, relive_to_name(to.text), &raw.base, NULL, 0, NULL))
                    abort();
            }
            continue;
        }
        relive_answer *answer = relive_inbox_take(stream->inbox, NODES_PATIENCE_MS);
        if (answer->status != RELIVE_OK && !stream->failures++)
            fprintf(stderr, "%s: %s\n", relive_status_name(answer->status), answer->error);
        relive_answer_free(answer);
        waiting--;
    }
    return NULL;
}

static void let_flow(const struct nodes *nodes, struct stream *stream)
{
    nodes_await_shares(nodes);
    unsigned rounds = atomic_load(&stream->rounds);
    AWAIT(atomic_load(&stream->rounds) > rounds + 15);
}

static void order_is_kept_while_shards_move_to_from_and_between_nodes(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 1);
    struct stream stream = {.inbox = open_inbox(nodes->systems[0])};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, run_stream, &stream), 0);
    for (int cycle = 0; cycle < 2; cycle++) {
        for (size_t node = 1; node < 3; node++) {
            nodes_open(nodes, node);
            let_flow(nodes, &stream);
        }
        for (size_t node = 1; node < 3; node++) {
            assert_int_equal(shut_down(nodes->systems[node]).dead_letters, 0);
            nodes_close(nodes, node);
            let_flow(nodes, &stream);
        }
    }
    atomic_store(&stream.ends, true);
    pthread_join(thread, NULL);
    assert_int_equal(stream.failures, 0);
    for (unsigned i = 0; i < 3 * ACTORS; i++)
        AWAIT(atomic_load(&tally_gate.out_of_order) ||
              seq_of(nodes->systems[0], tally_named(i).text) == atomic_load(&stream.rounds));
    assert_int_equal(atomic_load(&tally_gate.out_of_order), 0);
    relive_inbox_close(stream.inbox);
    assert_int_equal(shut_down(nodes->systems[0]).dead_letters, 0);
}

/* ---- Overload ---- */

static void a_full_mailbox_afar_refuses_with_its_hint(void **state)
{
    struct nodes *nodes = *state;
    tally_settings.mailbox_capacity = 2;
    nodes_start(nodes, 2);
    struct account_name name = tally_on(nodes, 1, 0);
    relive_inbox *inbox = open_inbox(nodes->systems[0]);
    block(inbox, name.text);
    for (unsigned number = 1; number <= 3; number++)
        assert_ok(send_to(inbox, name.text, "Count", number));
    relive_answer *answer = relive_inbox_take(inbox, NODES_PATIENCE_MS);
    assert_true(answer->status == RELIVE_OVERLOADED && answer->tag == 3 && answer->retry_after_ms);
    assert_contains(answer->error, "is full");
    relive_answer_free(answer);
    atomic_store(&tally_gate.is_shut, false);
    for (unsigned number = 0; number <= 2; number++)
        assert_int_equal(expect_answer(inbox, RELIVE_OK), number);
    relive_inbox_close(inbox);
}

static void a_mailbox_that_holds_its_senders_loses_nothing_from_afar(void **state)
{
    static const relive_mailbox_policy holds = {RELIVE_MAILBOX_POLICY_INIT,
                                                .when_full = RELIVE_HOLD};
    struct nodes *nodes = *state;
    tally_settings.mailbox_capacity = 4;
    tally_settings.mailbox_policy = &holds;
    nodes_start(nodes, 2);
    struct account_name name = tally_on(nodes, 1, 0);
    relive_inbox *inbox = open_inbox(nodes->systems[0]);
    block(inbox, name.text);
    for (unsigned number = 1; number <= 100; number++)
        assert_ok(send_to(inbox, name.text, "Count", number));
    /* Others pass. */
    assert_int_equal(seq_of(nodes->systems[0], tally_on(nodes, 1, 1).text), 0);
    atomic_store(&tally_gate.is_shut, false);
    for (unsigned number = 0; number <= 100; number++)
        assert_int_equal(expect_answer(inbox, RELIVE_OK), number);
    relive_inbox_close(inbox);
}

enum {
    LINES = 300
};

struct lines {
    struct account_name name;
    char text[128];
    unsigned read;
    unsigned answered;
};

static bool next_line(void *context, struct line *line)
{
    struct lines *lines = context;
    if (lines->read == LINES)
        return false;
    lines->read++;
    snprintf(lines->text, sizeof lines->text, "{\"actor\":\"%s\",\"type\":\"%s\",\"data\":%u}",
             lines->name.text, lines->read < LINES ? "Count" : "Typed", lines->read);
    *line = (struct line){.number = lines->read, .text = rl_slice_of(lines->text)};
    return true;
}

static void check_reply(void *context, uint64_t number, relive_status status, struct buffer *reply)
{
    struct lines *lines = context;
    assert_int_equal(status, RELIVE_OK);
    rl_buffer_append_u8(reply, 0);
    if (number == LINES)
        assert_contains((const char *)reply->data, "\"cents\":\"42\"");
    lines->answered++;
}

static void relive_send_waits_for_room_afar_and_prints_any_reply(void **state)
{
    struct nodes *nodes = *state;
    tally_settings.mailbox_capacity = 4;
    nodes_start(nodes, 2);
    struct lines lines = {.name = tally_on(nodes, 1, 0)};
    const struct sender_setup setup = {.system = nodes->systems[0],
                                       .kinds = nodes->options.kinds,
                                       .in_flight = LINES,
                                       .next = next_line,
                                       .print = check_reply,
                                       .context = &lines};
    struct sender *sender;
    assert_ok(rl_sender_open(&setup, &sender, &error));
    AWAIT((rl_sender_step(sender, true), lines.answered == LINES));
    rl_sender_close(sender);
}

/* ---- Trouble ---- */

/* A node that lives, holds a shard of the real one's, and takes nothing. */
static struct account_name add_deaf_node(const struct nodes *nodes)
{
    test_database_sql(
        &nodes->database,
        "INSERT INTO nodes (id, host, pid, lease, expires_at, round, server_started_at)"
        "VALUES (99, '', 0, '1 hour', 'infinity', 0, '-infinity');"
        "SELECT 0 FROM announce('shards')");
    test_database_await(&nodes->database, "SELECT count(*) = 32 FROM shards WHERE node IS NULL");
    test_database_sql(&nodes->database, "SELECT FROM shards ORDER BY shard FOR UPDATE; "
                                        "UPDATE shards SET node = 99 WHERE node IS NULL");
    for (unsigned number = 0;; number++) {
        struct account_name name = tally_named(number);
        if (!(rl_cluster_open_shards(nodes_cluster(nodes, 0)) &
              rl_shard_bit(rl_shard_of_name(rl_slice_of(name.text)))))
            return name;
    }
}

static void when_a_node_dies_what_it_took_is_unknown_and_the_rest_waits(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 1);
    struct account_name name = add_deaf_node(nodes);
    relive_inbox *inbox = open_inbox(nodes->systems[0]);
    assert_ok(send_to(inbox, name.text, "Count", 7));
    for (unsigned number = 1; number <= 3; number++)
        assert_ok(send_to(inbox, name.text, "Count", number));
    test_database_await(&nodes->database, "SELECT count(*) = 4 FROM requests");
    test_database_sql(&nodes->database,
                      "INSERT INTO parties (id, node, silence) VALUES (2, 99, '1 hour');"
                      "UPDATE requests SET taker = 2 WHERE number = 1;"
                      "UPDATE nodes SET expires_at = '-infinity', lease = '0' WHERE id = 99");
    assert_int_equal(expect_answer(inbox, RELIVE_UNKNOWN), 7);
    test_database_sql(&nodes->database, "SELECT 0 FROM announce('shards')");
    for (unsigned number = 1; number <= 3; number++)
        assert_int_equal(expect_answer(inbox, RELIVE_OK), number);
    assert_int_equal(atomic_load(&tally_gate.out_of_order), 0);
    relive_inbox_close(inbox);
}

static void what_is_on_its_way_is_bounded_and_answered_at_shutdown(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 1);
    struct account_name name = add_deaf_node(nodes);
    relive_inbox *inbox = open_inbox(nodes->systems[0]);
    unsigned accepted = 0;
    relive_status status;
    while ((status = send_to(inbox, name.text, "Count", accepted)) == RELIVE_OK)
        assert_true(++accepted < 100000);
    assert_true(status == RELIVE_OVERLOADED && error.retry_after_ms);
    test_database_await(&nodes->database, "SELECT count(*) = %u FROM requests", accepted);
    test_database_sql(&nodes->database,
                      "INSERT INTO parties (id, node, silence) VALUES (2, 99, '1 hour');"
                      "UPDATE requests SET taker = 2 WHERE number = 1");

    assert_status(relive_shutdown(nodes->systems[0], 1, &error), RELIVE_TIMEOUT, &error);
    assert_int_equal(shut_down(nodes->systems[0]).dead_letters, accepted);
    for (unsigned number = 1; number < accepted; number++)
        assert_int_equal(expect_answer(inbox, RELIVE_NOT_STORED), number);
    assert_int_equal(expect_answer(inbox, RELIVE_UNKNOWN), 0);
    assert_null(relive_inbox_take(inbox, 0));
    assert_int_equal(test_database_sql(&nodes->database, "SELECT count(*) FROM requests"), 0);
    relive_inbox_close(inbox);
}

static void *shut_down_beside(void *system)
{
    return relive_shutdown(system, NODES_PATIENCE_MS, NULL) == RELIVE_OK ? NULL : system;
}

static void nodes_that_shut_down_together_do_not_wait_for_each_other(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 2);
    relive_inbox *inboxes[2];
    for (size_t node = 0; node < 2; node++) {
        struct account_name name = tally_on(nodes, 1 - node, 0);
        inboxes[node] = open_inbox(nodes->systems[node]);
        for (unsigned number = 1; number <= 2000; number++)
            assert_ok(send_to(inboxes[node], name.text, "Count", number));
    }
    pthread_t thread;
    void *failed;
    assert_int_equal(pthread_create(&thread, NULL, shut_down_beside, nodes->systems[1]), 0);
    shut_down(nodes->systems[0]);
    pthread_join(thread, &failed);
    assert_null(failed);
    assert_int_equal(atomic_load(&tally_gate.out_of_order), 0);
    for (size_t node = 0; node < 2; node++) {
        unsigned count = 0;
        for (relive_answer *answer; (answer = relive_inbox_take(inboxes[node], 0)); count++) {
            assert_true(answer->status == RELIVE_OK || answer->status == RELIVE_NOT_STORED);
            relive_answer_free(answer);
        }
        assert_int_equal(count, 2000);
        relive_inbox_close(inboxes[node]);
    }
}

static void what_waits_for_room_keeps_its_order_when_shards_come_and_go(void **state)
{
    static const relive_mailbox_policy holds = {
        RELIVE_MAILBOX_POLICY_INIT, .when_full = RELIVE_HOLD, .hold_timeout_ms = NODES_PATIENCE_MS};
    struct nodes *nodes = *state;
    tally_settings.mailbox_capacity = 1;
    tally_settings.mailbox_policy = &holds;
    nodes_start(nodes, 3);
    struct account_name name = tally_on(nodes, 0, 0), other = tally_on(nodes, 0, 1);
    relive_inbox *near = open_inbox(nodes->systems[0]), *far = open_inbox(nodes->systems[1]);
    struct remote *remote =
        CONTAINER_OF(nodes->systems[0]->switchboard, struct remote, switchboard);
    AWAIT(!atomic_load(&remote->has_newcomers));
    block(near, name.text);
    /* The second finds no room, and starts a lane. */
    for (int i = 0; i < 2; i++)
        assert_ok(send_to(far, name.text, "Echo", 0));
    for (int i = 0; i < 2; i++)
        seq_of(nodes->systems[1], other.text);
    /* As for a command that is sent just when its shard arrives: it joins the lane. */
    atomic_fetch_and(&remote->clear, ~rl_shard_bit(rl_shard_of_name(rl_slice_of(name.text))));
    assert_ok(send_to(near, name.text, "Count", 1));
    nodes_close(nodes, 2);
    nodes_await_shares(nodes);
    seq_of(nodes->systems[1], other.text);
    assert_ok(send_to(near, name.text, "Count", 2));
    seq_of(nodes->systems[1], other.text);

    pthread_t thread;
    void *failed;
    assert_int_equal(pthread_create(&thread, NULL, shut_down_beside, nodes->systems[0]), 0);
    test_database_await(&nodes->database,
                        "SELECT count(*) = 2 FROM requests WHERE position('Count' IN body) > 0");
    atomic_store(&tally_gate.is_shut, false);
    pthread_join(thread, &failed);
    assert_null(failed);
    for (unsigned number = 0; number <= 2; number++)
        assert_int_equal(expect_answer(near, RELIVE_OK), number);
    relive_inbox_close(near);
    relive_inbox_close(far);
}

static void a_malformed_reply_is_an_unknown_outcome(void **state)
{
    /* Empty, cut short, two statuses that there are not, and a payload that is none. */
    static const char *const bodies[] = {"", "0000", "63000000010000", "8080808010000000010000",
                                         "00000000010000ff"};
    struct nodes *nodes = *state;
    nodes_start(nodes, 1);
    struct account_name name = add_deaf_node(nodes);
    relive_inbox *inbox = open_inbox(nodes->systems[0]);
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        assert_ok(send_to(inbox, name.text, "Count", 1));
        test_database_await(&nodes->database, "SELECT count(*) FROM requests");
        test_database_sql(&nodes->database,
                          "WITH ended AS (DELETE FROM requests RETURNING asker, number) "
                          "INSERT INTO replies (asker, number, part, kind, body) "
                          "SELECT asker, number, 0, 2, decode('%s', 'hex') FROM ended",
                          bodies[i]);
        expect_answer(inbox, RELIVE_UNKNOWN);
    }
    relive_inbox_close(inbox);
}

static void a_lost_connection_loses_nothing_and_a_lost_server_is_told(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 2);
    struct account_name name = tally_on(nodes, 1, 0);
    relive_inbox *inbox = open_inbox(nodes->systems[0]);
    block(inbox, name.text);
    test_database_await(&nodes->database,
                        "SELECT count(pg_terminate_backend(pid)) > 0 FROM pg_stat_activity "
                        "WHERE query ~ '^CALL (take_requests|collect_replies)'");
    assert_ok(send_to(inbox, name.text, "Count", 1));
    atomic_store(&tally_gate.is_shut, false);
    assert_int_equal(expect_answer(inbox, RELIVE_OK), 0);
    assert_int_equal(expect_answer(inbox, RELIVE_OK), 1);

    block(inbox, name.text);
    test_postgres_stop();
    expect_answer(inbox, RELIVE_UNKNOWN);
    assert_ok(send_to(inbox, name.text, "Count", 2));
    expect_answer(inbox, RELIVE_NOT_STORED);
    test_postgres_start();
    atomic_store(&tally_gate.is_shut, false);
    relive_inbox_close(inbox);
    relive_raw raw = command("Count", "2");
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = "again"};
    AWAIT(relive_ask(nodes->systems[0], relive_to_name(name.text), &raw.base, &options, NULL,
                     NULL) == RELIVE_OK);
    assert_int_equal(atomic_load(&tally_gate.entered), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TALLY_TEST(an_answer_from_afar_is_the_same_as_one_from_near),
        TALLY_TEST(a_payload_larger_than_a_page_goes_there_and_back),
        TALLY_TEST(actors_tell_ask_and_forward_across_nodes),
        TALLY_TEST(a_malformed_request_is_refused_by_name),
        TALLY_TEST(a_command_or_an_operation_of_a_newer_protocol_is_refused_by_name),
        TALLY_TEST(order_is_kept_while_shards_move_to_from_and_between_nodes),
        TALLY_TEST(a_full_mailbox_afar_refuses_with_its_hint),
        TALLY_TEST(a_mailbox_that_holds_its_senders_loses_nothing_from_afar),
        TALLY_TEST(relive_send_waits_for_room_afar_and_prints_any_reply),
        TALLY_TEST(when_a_node_dies_what_it_took_is_unknown_and_the_rest_waits),
        TALLY_TEST(what_is_on_its_way_is_bounded_and_answered_at_shutdown),
        TALLY_TEST(nodes_that_shut_down_together_do_not_wait_for_each_other),
        TALLY_TEST(what_waits_for_room_keeps_its_order_when_shards_come_and_go),
        TALLY_TEST(a_malformed_reply_is_an_unknown_outcome),
        TALLY_TEST(a_lost_connection_loses_nothing_and_a_lost_server_is_told),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
