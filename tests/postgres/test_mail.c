/* Durable messages and timers between the nodes of a shared store. */
#include "tests/postgres/nodes.h"

#include "account.h"
#include "journal/agenda.h"
#include "tests/runtime/mail/relay.h"
#include "tests/runtime/schedule/alarm.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ACTORS = 12,
    /* An attempt that is cut off from the database counts, as one that killed its node does. */
    MORE_ATTEMPTS_THAN_CUTS = 100,
    KILLED = 42
};

static const relive_kind *const kinds[] = {&relay.kind, &alarms.kind, &bank_account, NULL};

/* Actors wait here with messages and timers in their mailboxes. */
static atomic_bool is_gate_open;
static atomic_int at_gate;

static int set_up(void **state)
{
    is_gate_open = false;
    at_gate = 0;
    nodes_set_up(state);
    relay_init();
    alarm_init();
    alarms.keeps_keys = false;
    struct nodes *nodes = *state;
    nodes->options.kinds = kinds;
    nodes->options.max_attempts = 2;
    nodes->options.stuck_ms = NODES_PATIENCE_MS;
    return 0;
}

/* A test that fails may have left an actor at the gate. */
static int tear_down(void **state)
{
    is_gate_open = true;
    return nodes_tear_down(state);
}

static struct account_name named(const char *kind, unsigned number)
{
    struct account_name name;
    snprintf(name.text, sizeof name.text, "%s/%u", kind, number);
    return name;
}

static struct account_name relay_on(const struct nodes *nodes, size_t node, size_t index)
{
    shard_set open = rl_cluster_open_shards(nodes_cluster(nodes, node));
    for (unsigned number = 0;; number++) {
        struct account_name name = named("relay", number);
        if ((open & rl_shard_bit(rl_shard_of_name(rl_slice_of(name.text)))) && index-- == 0)
            return name;
    }
}

static relive_status say(relive_system *system, const char *actor, const char *line,
                         relive_error *error)
{
    relive_raw command = relive_bytes("line", line, strlen(line));
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .timeout_ms = NODES_PATIENCE_MS};
    return relive_ask(system, relive_to_name(actor), &command.base, &options, NULL, error);
}

__attribute__((format(printf, 3, 4))) static void tell(relive_system *system, const char *actor,
                                                       const char *format, ...)
{
    char line[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    relive_error error;
    assert_ok(say(system, actor, line, &error));
}

static void await_mail(relive_system *system)
{
    relive_error error;
    assert_ok(relive_await_mail(system, NODES_PATIENCE_MS, &error));
}

static void await_entries(const struct nodes *nodes, enum agenda_list list, int count)
{
    test_database_await(&nodes->database, "SELECT count(*) = %d FROM agenda WHERE list = %d", count,
                        list);
}

/* Its history is the numbers from 1, whoever sent them. */
static void assert_counted_to(relive_system *system, const char *actor, long last)
{
    long count = 0;
    for (const char *at = relay_history(system, actor); (at = strchr(at, ':'));)
        assert_int_equal(strtol(++at, NULL, 10), ++count);
    assert_int_equal(count, last);
}

/* ---- Order ---- */

static void a_copy_from_memory_does_not_overtake_another_nodes_message(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 2);
    struct account_name receiver = relay_on(nodes, 0, 0);
    const struct account_name senders[] = {relay_on(nodes, 0, 1), relay_on(nodes, 1, 0)};
    /* Without news, only its own commit can tell it of the other's. */
    struct cluster *cluster = nodes_cluster(nodes, 0);
    cluster->table->listen(cluster, LISTENER_RUNTIME, NULL, NULL);
    for (int number = 1; number <= 30; number++) {
        size_t node = number % 3 == 1;
        tell(nodes->systems[node], senders[node].text, "post %s %d", receiver.text, number);
    }
    await_mail(nodes->systems[1]);
    assert_counted_to(nodes->systems[1], receiver.text, 30);
}

static void backlogs_keep_their_order_while_their_shards_move(void **state)
{
    struct nodes *nodes = *state;
    relive_system *first = nodes_open(nodes, 0);
    for (unsigned i = 0; i < ACTORS; i++)
        tell(first, "relay/source", "burst relay/%u 600", i);
    nodes_open(nodes, 1);
    nodes_open(nodes, 2);
    for (unsigned number = 601; number <= 610; number++) {
        for (unsigned i = 0; i < ACTORS; i++)
            tell(nodes->systems[1 + i % 2], named("relay", 100 + number).text, "post relay/%u %u",
                 i, number);
        if (number == 603)
            nodes_close(nodes, 0);
    }
    await_mail(nodes->systems[1]);
    for (unsigned i = 0; i < ACTORS; i++)
        assert_counted_to(nodes->systems[2], named("relay", i).text, 610);
}

static void a_damaged_row_past_the_logs_end_holds_up_no_other_message(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 2);
    relive_system *system = nodes->systems[1];
    struct account_name receiver = relay_on(nodes, 0, 0), sender = relay_on(nodes, 1, 0);
    tell(system, "alarm/1", "in far 3600000 > ring");
    test_database_sql(&nodes->database,
                      "UPDATE agenda SET list = %d, shard = %u, position = 1000000 WHERE list = %d",
                      LIST_MESSAGES, rl_shard_of_name(rl_slice_of(receiver.text)), LIST_TIMERS);
    for (int number = 1; number <= 5; number++) {
        tell(system, sender.text, "post %s %d", receiver.text, number);
        await_entries(nodes, LIST_MESSAGES, 1);
    }
    assert_counted_to(system, receiver.text, 5);
    assert_int_equal(relive_await_mail(system, NODES_PATIENCE_MS, NULL), RELIVE_STOPPED);
}

struct teller {
    pthread_t thread;
    relive_system *system;
    atomic_bool must_stop;
    atomic_long transfers;
    int64_t gains[ACTORS];
    relive_error error;
};

static void *transfer_round_and_round(void *context)
{
    struct teller *teller = context;
    for (unsigned i = 0; !teller->must_stop; i++) {
        unsigned from = i % ACTORS, to = (from + 1 + i / ACTORS % (ACTORS - 1)) % ACTORS;
        int64_t cents = 1 + i % 7;
        if (bank_transfer(teller->system, named("account", from).text, named("account", to).text,
                          cents, NULL, &teller->error) != RELIVE_OK)
            break;
        teller->gains[from] -= cents;
        teller->gains[to] += cents;
        teller->transfers++;
    }
    teller->must_stop = true;
    return NULL;
}

static void await_more_transfers(const struct teller *teller)
{
    for (long enough = teller->transfers + 30; teller->transfers < enough && !teller->must_stop;)
        usleep(1000);
}

static void transfers_conserve_money_while_nodes_come_and_go(void **state)
{
    struct nodes *nodes = *state;
    relive_error error;
    static struct teller teller;
    teller.system = nodes_open(nodes, 0);
    for (unsigned i = 0; i < ACTORS; i++)
        assert_ok(bank_deposit(teller.system, named("account", i).text, 1000000, NULL, &error));
    assert_int_equal(pthread_create(&teller.thread, NULL, transfer_round_and_round, &teller), 0);
    for (size_t step = 0; step < 6; step++) {
        size_t node = 1 + step % 2;
        if (nodes->systems[node])
            nodes_close(nodes, node);
        else
            nodes_open(nodes, node);
        nodes_await_shares(nodes);
        await_more_transfers(&teller);
    }
    teller.must_stop = true;
    pthread_join(teller.thread, NULL);
    assert_string_equal(teller.error.message, "");
    await_mail(teller.system);
    for (unsigned i = 0; i < ACTORS; i++)
        assert_int_equal(bank_balance(nodes->systems[1], named("account", i).text),
                         1000000 + teller.gains[i]);
}

/* ---- Parking ---- */

static relive_status keep_letter(void *text, const relive_letter *letter)
{
    snprintf(text, 256, "%s %u %s", letter->id, letter->attempts, letter->last_error);
    return RELIVE_OK;
}

struct changer {
    pthread_t thread;
    relive_system *system;
    const char *id;
    bool retries;
    relive_status status;
};

static void *change_parked(void *context)
{
    struct changer *changer = context;
    changer->status = (changer->retries ? relive_retry_parked : relive_discard_parked)(
        changer->system, changer->id, NULL);
    return NULL;
}

static void change_from_every_node(struct nodes *nodes, bool retries)
{
    relive_error error;
    char id[256] = "";
    assert_ok(
        relive_list_parked(relive_system_journal(nodes->systems[2]), keep_letter, id, &error));
    assert_non_null(strstr(id, " 2 "));
    *strchr(id, ' ') = '\0';
    struct changer changers[3];
    for (size_t i = 0; i < 3; i++) {
        changers[i] = (struct changer){.system = nodes->systems[i], .id = id, .retries = retries};
        /* Discarding is left to those that have to ask. */
        if (!retries && (rl_cluster_open_shards(nodes_cluster(nodes, i)) & 1))
            changers[i].system = nodes->systems[(i + 1) % 3];
        assert_int_equal(pthread_create(&changers[i].thread, NULL, change_parked, &changers[i]), 0);
    }
    size_t changed = 0, missed = 0;
    for (size_t i = 0; i < 3; i++) {
        pthread_join(changers[i].thread, NULL);
        changed += changers[i].status == RELIVE_OK;
        missed += changers[i].status == RELIVE_NOT_FOUND;
    }
    assert_int_equal(changed, 1);
    assert_int_equal(missed, 2);
    await_mail(nodes->systems[0]);
}

static size_t count_of(const char *text, const char *word)
{
    size_t count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

static void a_parked_letter_is_changed_once_from_any_node(void **state)
{
    struct nodes *nodes = *state;
    nodes_start(nodes, 3);
    relive_system *system = nodes->systems[0];
    struct account_name sender = relay_on(nodes, 0, 0), receiver = relay_on(nodes, 1, 0);
    tell(system, sender.text, "post %s fail", receiver.text);
    await_mail(system);
    change_from_every_node(nodes, true);
    assert_int_equal(relay.attempts, 4);
    change_from_every_node(nodes, false);
    tell(system, sender.text, "post %s reject", receiver.text);
    await_mail(system);
    const char *history = relay_history(system, sender.text);
    assert_int_equal(count_of(history, RELIVE_PARKED), 2);
    assert_int_equal(count_of(history, RELIVE_RETURNED), 2);
    assert_int_equal(
        test_database_sql(&nodes->database, "SELECT count(*) FROM agenda WHERE list <= 3"), 0);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(relive_retry_parked(nodes->systems[i], "x", NULL), RELIVE_INVALID);
}

static relive_status (*ordinary_decide)(relive_turn *, const void *, const relive_message *);

static relive_status decide_or_die(relive_turn *turn, const void *state,
                                   const relive_message *command)
{
    if (strcmp(relive_message_text(command), "die") == 0)
        _exit(KILLED);
    return ordinary_decide(turn, state, command);
}

static void run_a_node_to_its_death(struct nodes *nodes, bool is_first)
{
    pid_t child = fork();
    if (child == 0) {
        alarm(NODES_PATIENCE_MS / 1000);
        relive_system *system;
        if (relive_open(&nodes->options, &system, NULL) != RELIVE_OK)
            _exit(1);
        if (is_first) {
            say(system, "alarm/1", "many 5 300 1 > ring", NULL);
            say(system, "relay/source", "burst relay/1 20", NULL);
            say(system, "relay/source", "post relay/1 die", NULL);
        }
        for (;;)
            pause();
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), KILLED);
}

static void a_letter_that_kills_one_node_after_another_is_parked(void **state)
{
    struct nodes *nodes = *state;
    ordinary_decide = relay.kind.decide;
    relay.kind.decide = decide_or_die;
    for (int death = 0; death < 3; death++)
        run_a_node_to_its_death(nodes, death == 0);
    relive_system *system = nodes_open(nodes, 0);
    await_mail(system);
    await_entries(nodes, LIST_PARKED, 1);
    await_entries(nodes, LIST_TIMERS, 0);
    relive_error error;
    char letter[256] = "";
    assert_ok(relive_list_parked(relive_system_journal(system), keep_letter, letter, &error));
    assert_non_null(strstr(letter, " 2 the process died"));
    assert_counted_to(system, "relay/1", 20);
    assert_int_equal(alarm_rings(system, "alarm/1"), 5);
}

/* ---- Waiting ---- */

static relive_status decide_to_bounce(relive_turn *turn, const void *state,
                                      const relive_message *command)
{
    if (strcmp(relive_message_text(command), "ball") != 0)
        return ordinary_decide(turn, state, command);
    relive_raw ball = relive_bytes("line", "ball", 4);
    return relive_post(turn, relive_posted_by(turn), &ball.base);
}

static void waiting_in_slices_ends_under_traffic_that_never_does(void **state)
{
    struct nodes *nodes = *state;
    ordinary_decide = relay.kind.decide;
    relay.kind.decide = decide_to_bounce;
    nodes_start(nodes, 2);
    struct account_name receiver = relay_on(nodes, 1, 0), between = relay_on(nodes, 1, 1);
    tell(nodes->systems[1], between.text, "post %s ball", relay_on(nodes, 1, 2).text);
    tell(nodes->systems[0], relay_on(nodes, 0, 0).text, "post %s burst %s 300", between.text,
         receiver.text);
    relive_status status = RELIVE_TIMEOUT;
    for (int slice = 0; status == RELIVE_TIMEOUT && slice < NODES_PATIENCE_MS / 50; slice++)
        status = relive_await_mail(nodes->systems[0], 50, NULL);
    assert_int_equal(status, RELIVE_OK);
    assert_counted_to(nodes->systems[0], receiver.text, 300);
    assert_int_equal(relay_pending(nodes->systems[0]), 1);
}

static void waiting_reports_a_message_that_its_holder_cannot_deliver(void **state)
{
    struct nodes *nodes = *state;
    nodes->options.stuck_ms = 100;
    nodes_open(nodes, 0);
    nodes->options.kinds = kinds + 1;
    nodes_open(nodes, 1);
    nodes_await_shares(nodes);
    struct account_name receiver = relay_on(nodes, 1, 0);
    tell(nodes->systems[0], relay_on(nodes, 0, 0).text, "post %s 1", receiver.text);
    for (size_t node = 0; node < 2; node++) {
        relive_error error;
        assert_int_equal(relive_await_mail(nodes->systems[node], NODES_PATIENCE_MS, &error),
                         RELIVE_STOPPED);
        assert_non_null(strstr(error.message, receiver.text));
    }
    nodes_close(nodes, 1);
    await_entries(nodes, LIST_MESSAGES, 0);
    assert_counted_to(nodes->systems[0], receiver.text, 1);
}

/* ---- Timers ---- */

static void timers_fire_once_and_cancelled_ones_never_while_shards_move(void **state)
{
    struct nodes *nodes = *state;
    relive_system *first = nodes_open(nodes, 0);
    for (unsigned i = 0; i < ACTORS; i++) {
        tell(first, named("alarm", i).text, "many 100 0 10 > ring");
        tell(first, named("alarm", i).text, "in far 3600000 in moved 3600000 > ring");
    }
    nodes_open(nodes, 1);
    nodes_open(nodes, 2);
    nodes_await_shares(nodes);
    for (unsigned i = 0; i < ACTORS; i++) {
        tell(first, named("alarm", i).text, "in moved 200 in never 100 cancel never > ring");
        if (i % 2)
            tell(first, named("alarm", i).text, "cancel far");
    }
    nodes_close(nodes, 0);
    await_entries(nodes, LIST_TIMERS, ACTORS / 2);
    for (unsigned i = 0; i < ACTORS; i++)
        assert_int_equal(alarm_rings(nodes->systems[1], named("alarm", i).text), 101);
}

static relive_status decide_behind_gate(relive_turn *turn, const void *state,
                                        const relive_message *command)
{
    if (strcmp(relive_message_text(command), "10") == 0)
        for (at_gate++; !is_gate_open;)
            usleep(1000);
    return ordinary_decide(turn, state, command);
}

static void waiting_outlasts_a_slow_handler_of_the_nodes_own(void **state)
{
    struct nodes *nodes = *state;
    ordinary_decide = relay.kind.decide;
    relay.kind.decide = decide_behind_gate;
    nodes->options.stuck_ms = 1;
    nodes->options.workers = 2;
    relive_system *system = nodes_open(nodes, 0);
    tell(system, "relay/source", "burst relay/1 10");
    relive_status status = RELIVE_TIMEOUT;
    for (int slices = 0; status == RELIVE_TIMEOUT && slices < 5; slices += at_gate)
        status = relive_await_mail(system, 20, NULL);
    is_gate_open = true;
    assert_int_equal(status, RELIVE_TIMEOUT);
    await_entries(nodes, LIST_MESSAGES, 0);
    assert_counted_to(system, "relay/1", 10);
}

static void what_was_read_before_shards_were_taken_has_no_second_effect(void **state)
{
    struct nodes *nodes = *state;
    ordinary_decide = relay.kind.decide;
    relay.kind.decide = decide_behind_gate;
    nodes->options.max_attempts = MORE_ATTEMPTS_THAN_CUTS;
    nodes_start(nodes, 2);
    relive_system *system = nodes->systems[1];
    struct account_name receiver = relay_on(nodes, 0, 0);
    for (unsigned i = 0; i < ACTORS; i++)
        tell(system, named("alarm", i).text, "many 100 0 10 > ring");
    tell(system, relay_on(nodes, 1, 0).text, "burst %s 500", receiver.text);
    for (int i = 0; !at_gate && i < NODES_PATIENCE_MS; i++)
        usleep(1000);
    assert_int_equal(at_gate, 1);
    for (int loss = 0; loss < 3; loss++) {
        uint64_t mark = rl_cluster_mark(nodes_cluster(nodes, 0));
        test_database_sql(
            &nodes->database,
            "SELECT FROM shards ORDER BY shard FOR UPDATE; UPDATE shards SET epoch = epoch + 1");
        for (int i = 0; rl_cluster_mark(nodes_cluster(nodes, 0)) == mark && i < NODES_PATIENCE_MS;
             i++)
            usleep(1000);
        is_gate_open = true;
    }
    await_entries(nodes, LIST_MESSAGES, 0);
    await_entries(nodes, LIST_TIMERS, 0);
    assert_counted_to(system, receiver.text, 500);
    for (unsigned i = 0; i < ACTORS; i++)
        assert_int_equal(alarm_rings(system, named("alarm", i).text), 100);
}

static void messages_and_timers_take_effect_once_while_sessions_are_cut(void **state)
{
    struct nodes *nodes = *state;
    nodes->options.max_attempts = MORE_ATTEMPTS_THAN_CUTS;
    nodes_start(nodes, 2);
    for (unsigned i = 0; i < ACTORS; i++)
        tell(nodes->systems[0], named("alarm", i).text, "many 30 0 20 > ring");
    for (unsigned i = 0; i < ACTORS; i++)
        tell(nodes->systems[0], "relay/source", "burst relay/%u 100", i);
    for (int64_t left; (left = test_database_sql(&nodes->database, "SELECT count(*) FROM agenda "
                                                                   "WHERE list IN (1, 4)")) > 0;) {
        test_database_sql(&nodes->database,
                          "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE "
                          "backend_type = 'client backend' AND pid <> pg_backend_pid()");
        test_database_await(&nodes->database,
                            "SELECT count(*) <= %lld / 2 FROM agenda WHERE list IN (1, 4)",
                            (long long)left);
    }
    /* These two may have yet to find their sessions gone, by a command that fails. */
    nodes_close(nodes, 0);
    nodes_close(nodes, 1);
    relive_system *system = nodes_open(nodes, 2);
    nodes_await_shares(nodes);
    for (unsigned i = 0; i < ACTORS; i++) {
        assert_counted_to(system, named("relay", i).text, 100);
        assert_int_equal(alarm_rings(system, named("alarm", i).text), 30);
    }
}

static relive_status keep_timer(void *kept, const relive_timer *timer)
{
    *(relive_timer *)kept = *timer;
    return RELIVE_OK;
}

static int64_t database_us(const struct nodes *nodes)
{
    return test_database_sql(&nodes->database,
                             "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint");
}

static void a_sole_owners_lanes_go_on_by_the_databases_clock(void **state)
{
    struct nodes *nodes = *state;
    const char *clocks = "SELECT sum(position) FROM agenda WHERE list = 5";
    nodes->options.hold_timers = true;
    int64_t began = database_us(nodes);
    relive_system *system = nodes_open(nodes, 0);
    assert_false(rl_cluster_is_shared(nodes_cluster(nodes, 0)));
    tell(system, "alarm/old", "in once 1500 > ring");
    nodes_close(nodes, 0);
    int64_t clocks_before = test_database_sql(&nodes->database, "%s", clocks);
    assert_true(clocks_before > 0);

    nodes->options.hold_timers = false;
    nodes_start(nodes, 2);
    system = nodes->systems[1];
    tell(system, "alarm/new", "every 3600000 in again 0 > ring");
    test_database_await(&nodes->database, "SELECT sum(event_count) = 2 FROM records");
    assert_true(test_database_sql(&nodes->database,
                                  "SELECT max(recorded) FROM records WHERE actor = 'alarm/old'") >=
                began + 1500000);
    assert_int_equal(test_database_sql(&nodes->database, "%s", clocks), clocks_before);

    relive_error error;
    relive_timer timer = {0};
    assert_ok(relive_list_timers(relive_system_journal(system), NULL, keep_timer, &timer, &error));
    assert_true(timer.relative);
    assert_int_equal(timer.period_ms, HOUR_MS);
    assert_in_range(timer.due - HOUR_MS * 1000, began, database_us(nodes));
}

#define MAIL_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        MAIL_TEST(a_letter_that_kills_one_node_after_another_is_parked),
        MAIL_TEST(a_copy_from_memory_does_not_overtake_another_nodes_message),
        MAIL_TEST(backlogs_keep_their_order_while_their_shards_move),
        MAIL_TEST(a_damaged_row_past_the_logs_end_holds_up_no_other_message),
        MAIL_TEST(transfers_conserve_money_while_nodes_come_and_go),
        MAIL_TEST(a_parked_letter_is_changed_once_from_any_node),
        MAIL_TEST(waiting_in_slices_ends_under_traffic_that_never_does),
        MAIL_TEST(waiting_reports_a_message_that_its_holder_cannot_deliver),
        MAIL_TEST(waiting_outlasts_a_slow_handler_of_the_nodes_own),
        MAIL_TEST(timers_fire_once_and_cancelled_ones_never_while_shards_move),
        MAIL_TEST(what_was_read_before_shards_were_taken_has_no_second_effect),
        MAIL_TEST(messages_and_timers_take_effect_once_while_sessions_are_cut),
        MAIL_TEST(a_sole_owners_lanes_go_on_by_the_databases_clock),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
