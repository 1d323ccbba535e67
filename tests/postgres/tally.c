/* The kind "tally". */
#include "tests/postgres/tally.h"

#include "bank.pb-c.h"

#include <stdio.h>
#include <unistd.h>

struct tally_gate tally_gate;
relive_kind tally_settings;

static relive_status count(relive_turn *turn)
{
    relive_raw event = relive_bytes("Counted", "", 0);
    return relive_persist(turn, &event.base);
}

static relive_status reply_with(relive_turn *turn, const void *data, size_t size)
{
    relive_raw reply = relive_bytes("Echoed", data, size);
    return relive_reply(turn, &reply.base);
}

static relive_status relay(relive_turn *turn, const char *to)
{
    char number[24];
    int size = snprintf(number, sizeof number, "%llu", (unsigned long long)relive_seq(turn) + 1);
    relive_raw command = relive_bytes("Count", number, (size_t)size);
    relive_status status = relive_turn_tell(turn, relive_to_name(to), &command.base, NULL);
    return status == RELIVE_OK ? count(turn) : status;
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    size_t size;
    const void *data = relive_message_data(command, &size);
    if (relive_message_is(command, "Echo"))
        return reply_with(turn, data, size);
    const char *text = relive_message_text(command);
    if (relive_message_is(command, "Count")) {
        if (strtoull(text, NULL, 10) == relive_seq(turn) + 1)
            return count(turn);
        atomic_fetch_add(&tally_gate.out_of_order, 1);
        return relive_reject(turn, "%s is out of order", text);
    }
    if (relive_message_is(command, "Facts"))
        return reply_with(turn, relive_correlation(turn), strlen(relive_correlation(turn)));
    if (relive_message_is(command, "Typed")) {
        Bank__Account account = BANK__ACCOUNT__INIT;
        account.cents = 42;
        return relive_reply(turn, &account.base);
    }
    if (relive_message_is(command, "Reject"))
        return relive_reject(turn, "not today");
    if (relive_message_is(command, "Fail"))
        return relive_fail(turn, 0, "broken");
    if (relive_message_is(command, "Block")) {
        atomic_fetch_add(&tally_gate.entered, 1);
        while (atomic_load(&tally_gate.is_shut))
            usleep(1000);
        return RELIVE_OK;
    }
    if (relive_message_is(command, "Relay"))
        return relay(turn, text);
    if (relive_message_is(command, "Pass")) {
        relive_raw echo = relive_bytes("Echo", "passed", 6);
        return relive_forward_as(turn, relive_to_name(text), &echo.base);
    }
    return relive_unhandled(turn);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    (void)event;
    ++*(uint64_t *)state;
    return RELIVE_OK;
}

int tally_set_up(void **state)
{
    static const char *const events[] = {"Counted", NULL};
    static const char *const commands[] = {"Count", "Typed", "Block", NULL};
    static const relive_kind *const kinds[] = {&tally_settings, NULL};
    tally_settings = (relive_kind){
        RELIVE_KIND_INIT,          .name = "tally",  .state_size = 8, .raw_events = events,
        .json_commands = commands, .decide = decide, .apply = apply};
    atomic_store(&tally_gate.entered, 0);
    atomic_store(&tally_gate.out_of_order, 0);
    nodes_set_up(state);
    ((struct nodes *)*state)->options.kinds = kinds;
    return 0;
}

int tally_tear_down(void **state)
{
    atomic_store(&tally_gate.is_shut, false);
    return nodes_tear_down(state);
}

struct account_name tally_named(unsigned number)
{
    struct account_name name;
    snprintf(name.text, sizeof name.text, "tally/%u", number);
    return name;
}

struct account_name tally_on(const struct nodes *nodes, size_t node, size_t index)
{
    shard_set open = rl_cluster_open_shards(nodes_cluster(nodes, node));
    assert_true(open != 0);
    for (unsigned number = 0;; number++) {
        struct account_name name = tally_named(number);
        if ((open & rl_shard_bit(rl_shard_of_name(rl_slice_of(name.text)))) && index-- == 0)
            return name;
    }
}
