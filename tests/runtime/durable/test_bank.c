/* The bank of the examples: on one thread over storage in memory, then on threads over a disk. */
#include "tests/runtime/rig.h"

#include "account.h"
#include "bank.pb-c.h"

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    ACCOUNTS = 20,
    PATIENCE_MS = 120000
};

static const relive_kind *const kinds[] = {&bank_account, NULL};

struct name {
    char text[32];
};

static struct name account(uint64_t number)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "account/%lu", number);
    return name;
}

static int64_t cents_in(const relive_answer *answer)
{
    const Bank__Account *reply = relive_message_as(answer->reply, &bank__account__descriptor);
    assert_non_null(reply);
    return reply->cents;
}

static int64_t balance_of(relive_system *system, uint64_t number)
{
    relive_error error;
    relive_answer *answer;
    Bank__GetBalance read = BANK__GET_BALANCE__INIT;
    assert_ok(relive_ask(system, relive_to_name(account(number).text), &read.base, NULL, &answer,
                         &error));
    int64_t cents = cents_in(answer);
    relive_answer_free(answer);
    return cents;
}

static relive_status move_money(relive_system *system, uint64_t number, bool is_deposit,
                                int64_t cents)
{
    Bank__Deposit deposit = BANK__DEPOSIT__INIT;
    Bank__Withdraw withdraw = BANK__WITHDRAW__INIT;
    deposit.cents = withdraw.cents = cents;
    const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .run_here = is_deposit};
    return relive_ask(system, relive_to_name(account(number).text),
                      is_deposit ? &deposit.base : &withdraw.base, &options, NULL, NULL);
}

static size_t thread_count(void)
{
    size_t count = 0;
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    for (const struct dirent *entry; (entry = readdir(tasks));)
        count += entry->d_name[0] != '.';
    closedir(tasks);
    return count;
}

static void upset(struct rig *rig, uint64_t number, uint64_t how)
{
    relive_error error;
    struct name name = account(number);
    relive_address to = relive_to_name(name.text);
    Bank__Fail fail = BANK__FAIL__INIT;
    if (how == 0) {
        assert_status(relive_ask(rig->system, to, &fail.base, NULL, NULL, &error), RELIVE_FAILED,
                      &error);
    } else if (how == 1) {
        assert_ok(relive_stop(rig->system, to, RELIVE_STOP_NOW, 1000, &error));
        assert_status(move_money(rig->system, number, true, 1), RELIVE_STOPPED, NULL);
        assert_ok(relive_recreate(rig->system, name.text, &error));
    } else if (how == 2) {
        rl_memory_store_fail_commit(rig->store, COMMIT_REFUSED, 0);
        assert_status(move_money(rig->system, number, true, 1), RELIVE_NOT_STORED, NULL);
    } else {
        rig_reopen(rig, kinds);
    }
}

static void the_books_balance_on_one_thread_over_memory(void **state)
{
    struct rig *rig = *state;
    relive_error error;
    size_t threads = thread_count();
    int64_t books[ACCOUNTS] = {0};
    uint64_t seed = 11;
    rig_open(rig, kinds);
    for (int i = 0; i < 5000; i++) {
        uint64_t number = random_below(&seed, ACCOUNTS);
        int64_t cents = (int64_t)random_below(&seed, 4000000);
        bool is_deposit = random_below(&seed, 2);
        bool is_allowed = is_deposit || books[number] - cents >= -10000000;
        assert_status(move_money(rig->system, number, is_deposit, cents),
                      is_allowed ? RELIVE_OK : RELIVE_REJECTED, NULL);
        if (is_allowed)
            books[number] += is_deposit ? cents : -cents;
        if (i % 50 == 0)
            upset(rig, number, random_below(&seed, 4));
    }
    for (uint64_t number = 0; number < ACCOUNTS; number++)
        assert_int_equal(balance_of(rig->system, number), books[number]);
    assert_ok(relive_verify(relive_system_journal(rig->system), kinds, NULL, NULL, &error));
    assert_int_equal(thread_count(), threads);
}

static void the_bank_rejects_negative_amounts_overflow_and_overdraft(void **state)
{
    struct rig *rig = *state;
    rig_open(rig, kinds);
    relive_system *system = rig->system;
    assert_status(move_money(system, 1, true, -1), RELIVE_REJECTED, NULL);
    assert_status(move_money(system, 1, false, INT64_MIN), RELIVE_REJECTED, NULL);
    assert_status(move_money(system, 1, false, 10000000), RELIVE_OK, NULL);
    assert_status(move_money(system, 1, false, 1), RELIVE_REJECTED, NULL);
    assert_status(move_money(system, 1, false, INT64_MAX), RELIVE_REJECTED, NULL);
    assert_status(move_money(system, 1, true, INT64_MAX), RELIVE_OK, NULL);
    assert_status(move_money(system, 1, true, 10000001), RELIVE_REJECTED, NULL);
    assert_status(move_money(system, 1, false, INT64_MAX), RELIVE_OK, NULL);
    assert_int_equal(balance_of(system, 1), -10000000);
}

static relive_system *open_bank(const struct scratch *scratch)
{
    relive_error error;
    relive_system *system;
    const relive_options options = {RELIVE_OPTIONS_INIT, .store = scratch->store, .kinds = kinds,
                                    .workers = 3};
    assert_ok(relive_open(&options, &system, &error));
    return system;
}

static bool is_readable(int descriptor, int timeout_ms)
{
    struct pollfd wanted = {descriptor, POLLIN, 0};
    return poll(&wanted, 1, timeout_ms) == 1;
}

enum {
    CLIENTS = 4,
    SENDS = 2000
};

struct client {
    relive_system *system;
    pthread_t thread;
    int fresh;
    int repeats;
};

/* Every client sends the same commands under the same ids, from a poll loop of its own. */
static void *run_client(void *argument)
{
    struct client *client = argument;
    relive_inbox *inbox;
    if (relive_inbox_open(client->system, &inbox, NULL) != RELIVE_OK)
        return NULL;
    Bank__Deposit deposit = BANK__DEPOSIT__INIT;
    deposit.cents = 1;
    for (int sent = 0, answered = 0; answered < SENDS;) {
        for (; sent < SENDS && sent - answered < 100; sent++) {
            struct name id = account((uint64_t)sent);
            const relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = id.text};
            relive_send(inbox, relive_to_name(account((uint64_t)sent % ACCOUNTS).text),
                        &deposit.base, &options, (uint64_t)sent, NULL);
        }
        relive_answer *answer =
            is_readable(relive_inbox_fd(inbox), PATIENCE_MS) ? relive_inbox_take(inbox, 0) : NULL;
        if (!answer)
            break;
        answered++;
        if (answer->status == RELIVE_OK && answer->seq == answer->tag / ACCOUNTS + 1)
            ++*(answer->duplicate ? &client->repeats : &client->fresh);
        relive_answer_free(answer);
    }
    if (is_readable(relive_inbox_fd(inbox), 0))
        client->fresh = -SENDS;
    relive_inbox_close(inbox);
    return NULL;
}

static void threads_that_race_with_the_same_ids_take_effect_once(void **state)
{
    (void)state;
    relive_error error;
    struct scratch scratch;
    scratch_create(&scratch);
    relive_system *system = open_bank(&scratch);
    struct client clients[CLIENTS] = {0};
    for (int i = 0; i < CLIENTS; i++) {
        clients[i].system = system;
        assert_int_equal(pthread_create(&clients[i].thread, NULL, run_client, &clients[i]), 0);
    }
    int fresh = 0, repeats = 0;
    for (int i = 0; i < CLIENTS; i++) {
        pthread_join(clients[i].thread, NULL);
        fresh += clients[i].fresh;
        repeats += clients[i].repeats;
    }
    assert_int_equal(fresh, SENDS);
    assert_int_equal(repeats, SENDS * (CLIENTS - 1));
    assert_ok(relive_close(system, &error));

    system = open_bank(&scratch);
    for (uint64_t number = 0; number < ACCOUNTS; number++)
        assert_int_equal(balance_of(system, number), SENDS / ACCOUNTS);
    assert_ok(relive_close(system, &error));
    scratch_remove(&scratch);
}

static void a_storm_of_recoveries_answers_all_and_refuses_only_the_broken(void **state)
{
    enum {
        STORM = 10000
    };
    (void)state;
    relive_error error;
    struct scratch scratch;
    scratch_create(&scratch);
    relive_system *system = open_bank(&scratch);
    Bank__Deposited good = BANK__DEPOSITED__INIT;
    good.cents = 7;
    relive_raw foreign = relive_json("bank.Renamed", "{}");
    const relive_new_event events[] = {{RELIVE_NEW_EVENT_INIT, .payload = &good.base},
                                       {RELIVE_NEW_EVENT_INIT, .payload = &foreign.base}};
    static struct name names[STORM];
    static relive_append appends[STORM];
    for (uint64_t i = 0; i < STORM; i++) {
        names[i] = account(i);
        appends[i] = (relive_append){RELIVE_APPEND_INIT, .actor = names[i].text, .events = events,
                                     .event_count = i % 100 ? 1 : 2};
    }
    assert_ok(relive_journal_append(relive_system_journal(system), appends, STORM, &error));

    relive_inbox *inbox;
    assert_ok(relive_inbox_open(system, &inbox, &error));
    Bank__GetBalance read = BANK__GET_BALANCE__INIT;
    for (uint64_t i = 0; i < STORM; i++)
        assert_ok(relive_send(inbox, relive_to_name(names[i].text), &read.base, NULL, i, &error));
    /* The inbox and its answers outlive the system. */
    assert_ok(relive_shutdown(system, PATIENCE_MS, &error));
    assert_ok(relive_close(system, &error));
    for (int i = 0; i < STORM; i++) {
        relive_answer *answer = relive_inbox_take(inbox, 0);
        assert_non_null(answer);
        assert_int_equal(answer->status, answer->tag % 100 ? RELIVE_OK : RELIVE_INCOMPATIBLE);
        if (answer->status == RELIVE_OK)
            assert_int_equal(cents_in(answer), 7);
        else
            assert_contains(answer->error, "bank.Renamed");
        relive_answer_free(answer);
    }
    assert_null(relive_inbox_take(inbox, 0));
    relive_inbox_close(inbox);
    scratch_remove(&scratch);
}

/* If a library thread took the signal, its default action would end this process. */
static void library_threads_leave_signals_to_the_host(void **state)
{
    (void)state;
    relive_error error;
    struct scratch scratch;
    scratch_create(&scratch);
    relive_system *system = open_bank(&scratch);
    assert_status(move_money(system, 1, true, 1), RELIVE_OK, NULL);
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    kill(getpid(), SIGUSR1);
    assert_int_equal(sigwaitinfo(&signals, NULL), SIGUSR1);
    assert_ok(relive_close(system, &error));
    scratch_remove(&scratch);
}

static void a_bad_kind_is_named_and_makes_no_store(void **state)
{
    (void)state;
    relive_error error;
    struct scratch scratch;
    scratch_create(&scratch);
    relive_kind mute = bank_account;
    mute.decide = NULL;
    const relive_kind *const lists[][3] = {{&mute}, {&bank_account, &bank_account}};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        relive_system *system;
        const relive_options options = {RELIVE_OPTIONS_INIT, .store = scratch.store,
                                        .kinds = lists[i]};
        assert_status(relive_open(&options, &system, &error), RELIVE_INVALID, &error);
        assert_contains(error.message, "'account'");
        assert_int_not_equal(access(scratch.store, F_OK), 0);
    }
    scratch_remove(&scratch);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_books_balance_on_one_thread_over_memory),
        RIG_TEST(the_bank_rejects_negative_amounts_overflow_and_overdraft),
        cmocka_unit_test(threads_that_race_with_the_same_ids_take_effect_once),
        cmocka_unit_test(a_storm_of_recoveries_answers_all_and_refuses_only_the_broken),
        cmocka_unit_test(library_threads_leave_signals_to_the_host),
        cmocka_unit_test(a_bad_kind_is_named_and_makes_no_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
