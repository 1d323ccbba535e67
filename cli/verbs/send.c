/* relive send: runs a plug-in's actors on JSON Lines commands. One loop serves the input and the
 * answers, so neither waits for the other. */
#include "base/error.h"
#include "cli/output.h"
#include "cli/replies.h"
#include "cli/report.h"
#include "cli/stop.h"
#include "cli/verb.h"

#include <inttypes.h>
#include <poll.h>
#include <relive/mail.h>

enum {
    DEFAULT_IN_FLIGHT = 1024,
    /* With nothing of ours in flight, no answer will say that there is room. So we try again after
     * a pause, and take the refusal for final only after ten seconds of that. */
    RETRY_MS = 10,
    MAX_IDLE_RETRIES = 1000,
    LOOK_FOR_STOP_MS = 200,
};

struct sender {
    const struct invocation *call;
    relive_inbox *inbox;
    struct lines lines;
    struct replies replies;
    struct line line;
    struct request request;
    bool holds_request; /* it is parsed, and waits for room */
    unsigned idle_retries;
    bool needs_input;
};

/* False if the command must wait for room. */
static bool offer(struct sender *sender)
{
    const struct request *request = &sender->request;
    relive_send_options options = {RELIVE_SEND_OPTIONS_INIT, .id = request->id,
                                   .correlation = request->correlation};
    relive_error error;
    relive_status status = relive_send(sender->inbox, relive_to_name(request->actor),
                                       request->message, &options, sender->replies.added, &error);
    if (status == RELIVE_OVERLOADED && replies_are_awaited(&sender->replies))
        return false;
    if (status == RELIVE_OVERLOADED && sender->idle_retries < MAX_IDLE_RETRIES) {
        sender->idle_retries++;
        return false;
    }
    if (status == RELIVE_OK)
        sender->idle_retries = 0;
    replies_add(&sender->replies, &sender->line, request, status == RELIVE_OK ? NULL : &error);
    return true;
}

/* Sends the lines that have been read, for as long as there is room. */
static void send_lines(struct sender *sender)
{
    sender->needs_input = false;
    while (replies_have_room(&sender->replies)) {
        if (!sender->holds_request) {
            if (!lines_next(&sender->lines, &sender->line)) {
                sender->needs_input = true;
                return;
            }
            relive_error error;
            if (request_parse(&sender->request, &sender->line, sender->call->kinds, &error) !=
                RELIVE_OK) {
                replies_add(&sender->replies, &sender->line, &sender->request, &error);
                continue;
            }
        }
        sender->holds_request = !offer(sender);
        if (sender->holds_request)
            return;
    }
}

static void print_answers(struct sender *sender)
{
    for (relive_answer *answer; (answer = relive_inbox_take(sender->inbox, 0));)
        replies_answer(&sender->replies, answer);
    replies_print(&sender->replies);
}

/* Waits for an answer, for input or for a request to stop, and reads the input if it has come. */
static void await_progress(struct sender *sender, bool is_stopping, int timeout_ms)
{
    bool wants_input = !is_stopping && sender->needs_input && !sender->lines.ended;
    struct pollfd watched[] = {
        {.fd = wants_input ? sender->lines.descriptor : -1, .events = POLLIN},
        {.fd = relive_inbox_fd(sender->inbox), .events = POLLIN},
        {.fd = is_stopping ? -1 : stop_descriptor(), .events = POLLIN},
    };
    relive_error error;
    if (poll(watched, COUNT_OF(watched), timeout_ms) > 0 && watched[0].revents)
        report_check(lines_read(&sender->lines, &error), &error);
}

static void pump(struct sender *sender)
{
    struct replies *replies = &sender->replies;
    for (;;) {
        bool is_stopping = stop_is_requested() || !output_is_open();
        if (!is_stopping)
            send_lines(sender);
        uint64_t printed = replies->printed;
        print_answers(sender);
        output_flush();

        bool is_idle = !replies_are_awaited(replies);
        if (is_idle && (is_stopping || (sender->needs_input && sender->lines.ended)))
            return;
        /* Printing has made room, which lines that are already read can take. */
        if (replies->printed != printed && !sender->needs_input)
            continue;
        if (!is_stopping && !output_is_open())
            continue;
        await_progress(sender, is_stopping, is_idle && sender->holds_request ? RETRY_MS : -1);
    }
}

static void summarise(struct sender *sender)
{
    const struct replies *replies = &sender->replies;
    struct lines *lines = &sender->lines;
    if (replies->bad)
        report_note("%s, line %" PRIu64 ": %" PRIu64 " of %" PRIu64 " commands did not succeed, "
                    "starting here; each reply says why",
                    lines->name, replies->first_bad_line, replies->bad, replies->added);
    if (sender->holds_request || lines_remain(lines))
        report_failure(RELIVE_CLOSED, "%s: stopped early; nothing after line %" PRIu64 " was sent",
                       lines->name, lines->number - sender->holds_request);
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

static void serve(struct sender *sender)
{
    relive_options options = {
        RELIVE_OPTIONS_INIT,
        .store = sender->call->store,
        .kinds = sender->call->kinds,
        .log = on_log,
    };
    relive_system *system = NULL;
    relive_error error;
    if (!report_check(relive_open(&options, &system, &error), &error))
        return;
    sender->replies.journal = relive_system_journal(system);
    if (report_check(relive_inbox_open(system, &sender->inbox, &error), &error)) {
        pump(sender);
        summarise(sender);
        deliver_mail(system);
        relive_inbox_close(sender->inbox);
    }
    report_check(relive_close(system, &error), &error);
}

static void run(const struct invocation *call)
{
    const struct flag_value *in_flight = &call->flags[FLAG_IN_FLIGHT];
    struct sender sender = {.call = call, .request = request_create()};
    relive_error error;
    if (!report_check(lines_open(&sender.lines, call->operands[0], &error), &error))
        return;
    if (!replies_init(&sender.replies, in_flight->given ? in_flight->count : DEFAULT_IN_FLIGHT))
        report_failure(RELIVE_NO_MEMORY, "out of memory; give a lower --in-flight");
    else if (stop_listen())
        serve(&sender);
    replies_free(&sender.replies);
    request_free(&sender.request);
    lines_close(&sender.lines);
}

static const struct verb_flag flags[] = {
    {.flag = FLAG_PLUGIN, .help = "the shared object that holds the kinds", .required = true},
    {.flag = FLAG_IN_FLIGHT, .help = "how many commands may be unanswered (1024)"},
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
               "Exits 0 if every command was ok or rejected.",
    .example =
        "echo '{\"actor\":\"account/25\",\"type\":\"bank.Deposit\",\"data\":{\"cents\":900}}' |\n"
        "    relive send bank.db --plugin bank.so",
    .flags = flags,
    .run = run,
};
