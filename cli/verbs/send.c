/* relive send: runs actors on JSON Lines commands, as the store's owner or through it. One loop
 * serves the input and the answers, so neither waits for the other. */
#include "base/error.h"
#include "cli/output.h"
#include "cli/relay.h"
#include "cli/report.h"
#include "cli/stop.h"
#include "cli/store.h"

#include <poll.h>
#include <relive/mail.h>

enum {
    DEFAULT_IN_FLIGHT = 1024,
    LOOK_FOR_STOP_MS = 200,
};

struct sending {
    const struct invocation *call;
    struct commands commands;
    relive_system *system;
    bool may_own;
};

static void pump(struct commands *commands, struct sender *sender)
{
    for (;;) {
        bool is_stopping = commands_must_stop();
        struct sender_wait wait = rl_sender_step(sender, !is_stopping);
        if (wait.is_idle && (is_stopping || (wait.needs_input && commands->lines.ended)))
            return;
        commands_await(commands, wait.needs_input, wait.answers, POLLIN, wait.timeout_ms,
                       is_stopping);
    }
}

/* What stays is safe in the store, and so leaves the exit code alone. */
static void deliver_mail(relive_system *system)
{
    relive_error error;
    relive_status status;
    do
        status = relive_await_mail(system, LOOK_FOR_STOP_MS, &error);
    while (status == RELIVE_TIMEOUT && !stop_is_requested());
    if (status == RELIVE_TIMEOUT)
        report_note("durable messages are still pending; the next start delivers them");
    else if (status != RELIVE_OK)
        report_note("%s", error.message);
}

/* What went wrong with a command is in its reply. */
static void on_log(void *context, const relive_log_entry *entry)
{
    if (entry->status != RELIVE_FAILED)
        report_log(context, entry);
}

static relive_status open_system(void *context, relive_error *error)
{
    struct sending *sending = context;
    relive_options options = {
        RELIVE_OPTIONS_INIT,
        .store = sending->call->store,
        .kinds = sending->call->kinds,
        .log = on_log,
        .no_socket = sending->call->flags[FLAG_NO_SOCKET].given,
    };
    return relive_open(&options, &sending->system, error);
}

static void send_as_owner(struct sending *sending)
{
    const struct sender_setup setup = {.system = sending->system,
                                       .kinds = sending->call->kinds,
                                       .in_flight = sending->commands.in_flight,
                                       .next = commands_next,
                                       .print = commands_print,
                                       .context = &sending->commands};
    struct sender *sender;
    relive_error error;
    if (report_check(rl_sender_open(&setup, &sender, &error), &error)) {
        pump(&sending->commands, sender);
        commands_summarise(&sending->commands);
        deliver_mail(sending->system);
        rl_sender_close(sender);
    }
    /* Two runs that merely overlap both finish. Whoever stops this one wants the store free. */
    if (!stop_is_requested())
        rl_control_hand_over(sending->system);
    report_check(relive_close(sending->system, &error), &error);
}

static relive_status find_owner(struct sending *sending, struct remote *remote, bool *is_connected,
                                relive_error *error)
{
    const struct invocation *call = sending->call;
    *is_connected = !sending->may_own;
    if (call->flags[FLAG_NO_SOCKET].given || store_is_url(call->store))
        return open_system(sending, error);
    if (!sending->may_own)
        return remote_connect(remote, call->store, error);
    return remote_connect_or_own(remote, call->store, open_system, sending, is_connected, error);
}

static void serve(struct sending *sending)
{
    for (bool is_first = true, is_done = false; !is_done; is_first = false) {
        struct remote remote;
        bool is_connected;
        relive_error error;
        relive_status status = find_owner(sending, &remote, &is_connected, &error);
        if (status == RELIVE_OK && !is_connected) {
            send_as_owner(sending);
            return;
        }
        if (status == RELIVE_OK) {
            bool can_own = sending->call->kinds != NULL;
            is_done = relay_commands(&sending->commands, &remote, can_own) || commands_must_stop();
            sending->may_own = can_own && remote.hands_over;
            rl_link_close(&remote.link);
            output_flush();
            continue;
        }
        if (status != RELIVE_NOT_FOUND || sending->may_own)
            report_check(status, &error);
        else if (is_first)
            report_usage("send needs --plugin SO, unless a live owner serves the store's socket");
        else
            report_failure(status, "the store's owner has shut down; send the rest again");
        if (is_first)
            return;
        is_done = true;
    }
    commands_summarise(&sending->commands);
}

static void run(const struct invocation *call)
{
    const struct flag_value *in_flight = &call->flags[FLAG_IN_FLIGHT];
    struct sending sending = {
        .call = call,
        .may_own = call->kinds != NULL,
        .commands = {.in_flight = in_flight->given ? in_flight->count : DEFAULT_IN_FLIGHT,
                     .kept = rl_buffer(rl_system_allocator())},
    };
    relive_error error;
    if (call->types && !call->kinds) {
        report_failure(RELIVE_INVALID, "the plug-in has only types for flows, which `run` takes");
        return;
    }
    if (store_is_url(call->store) && !call->kinds) {
        report_usage("send needs --plugin SO on PostgreSQL, where it runs as one of the nodes");
        return;
    }
    if (!report_check(lines_open(&sending.commands.lines, call->operands[0], &error), &error))
        return;
    if (stop_listen())
        serve(&sending);
    rl_buffer_free(&sending.commands.kept);
    lines_close(&sending.commands.lines);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_PLUGIN, .help = "the shared object that holds the kinds"},
    {.flag = FLAG_IN_FLIGHT, .help = "how many commands may be unanswered (1024)"},
    {.flag = FLAG_NO_SOCKET,
     .help = "own the store alone: serve no socket, and use none",
     .needs = FLAG_PLUGIN},
    {0},
};

const struct verb send_verb = {
    .name = "send",
    .operands = "[FILE]",
    .max_operands = 1,
    .summary = "Run a plug-in's actors on JSON Lines commands",
    .details = "Each line of FILE, or of standard input, is {\"actor\",\"type\",\"data\",\"id\"},\n"
               "and may have a \"correlation\", which is stored with all that comes of it.\n"
               "Each gets one JSON reply, in input order, once its events are on disk. A command\n"
               "that comes again under its id gets its first answer and has no second effect, so\n"
               "after a crash send the whole file again. The store is made if it is absent.\n"
               "It delivers durable messages, those left over too, before it exits.\n"
               "If another process owns the store, the commands go through its socket, and its\n"
               "kinds run. It takes the store over only from another send that has finished.\n"
               "On PostgreSQL it is a node, and any number of them share the store.\n"
               "Exits 0 if every command was ok or rejected.",
    .example =
        "echo '{\"actor\":\"account/25\",\"type\":\"bank.Deposit\",\"data\":{\"cents\":900}}' |\n"
        "    relive send bank.db --plugin bank.so",
    .flags = flags,
    .run = run,
};
