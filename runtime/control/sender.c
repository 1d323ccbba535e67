/* Sending JSON lines as commands, while there is room for them. */
#include "runtime/control/sender.h"

#include "base/error.h"
#include "runtime/control/replies.h"
#include "runtime/core/core.h"
#include "runtime/core/inbox.h"

enum {
    /* With nothing of ours in flight, no answer will say that there is room. So we try again after
     * a pause, and take the refusal for final only after ten seconds of that. */
    RETRY_MS = 10,
    MAX_IDLE_RETRIES = 1000,
};

struct sender {
    struct sender_setup setup;
    relive_inbox *inbox;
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
    if (status == RELIVE_CLOSED && sender->setup.is_relayed &&
        !atomic_load(&sender->setup.system->fatal))
        return false;
    if (status == RELIVE_OVERLOADED && rl_replies_are_awaited(&sender->replies))
        return false;
    if (status == RELIVE_OVERLOADED && sender->idle_retries < MAX_IDLE_RETRIES) {
        sender->idle_retries++;
        return false;
    }
    if (status == RELIVE_OK)
        sender->idle_retries = 0;
    rl_replies_add(&sender->replies, &sender->line, request, status == RELIVE_OK ? NULL : &error);
    return true;
}

/* Sends the lines that have been read, for as long as there is room. */
static void send_lines(struct sender *sender)
{
    while (rl_replies_have_room(&sender->replies)) {
        if (!sender->holds_request) {
            if (!sender->setup.next(sender->setup.context, &sender->line)) {
                sender->needs_input = true;
                return;
            }
            relive_error error;
            if (rl_request_parse(&sender->request, &sender->line, sender->setup.kinds, &error) !=
                RELIVE_OK) {
                rl_replies_add(&sender->replies, &sender->line, &sender->request, &error);
                continue;
            }
        }
        sender->holds_request = !offer(sender);
        if (sender->holds_request)
            return;
    }
}

struct sender_wait rl_sender_step(struct sender *sender, bool may_send)
{
    struct replies *replies = &sender->replies;
    sender->needs_input = false;
    if (may_send)
        send_lines(sender);
    uint64_t printed = replies->printed;
    for (relive_answer *answer; (answer = relive_inbox_take(sender->inbox, 0));)
        rl_replies_answer(replies, answer);
    rl_replies_print(replies);

    struct sender_wait wait = {.answers = relive_inbox_fd(sender->inbox),
                               .timeout_ms = -1,
                               .needs_input = sender->needs_input,
                               .is_idle = !rl_replies_are_awaited(replies)};
    /* Printing has made room, which lines that are already read can take. */
    if (replies->printed != printed && !sender->needs_input)
        wait.timeout_ms = 0;
    else if (may_send && wait.is_idle && sender->holds_request)
        wait.timeout_ms = RETRY_MS;
    return wait;
}

relive_status rl_sender_open(const struct sender_setup *setup, struct sender **opened,
                             relive_error *error)
{
    const struct allocator *allocator = setup->system->host.allocator;
    struct sender *sender = rl_allocate_zeroed(allocator, 1, sizeof *sender);
    if (!sender)
        return rl_no_memory(error);
    sender->setup = *setup;
    sender->request =
        rl_request_create(allocator, setup->is_relayed ? "the store's owner" : "the plug-in");
    relive_status status =
        rl_replies_init(&sender->replies, allocator, setup->in_flight, setup->print, setup->context)
            ? relive_inbox_open(setup->system, &sender->inbox, error)
            : rl_fail(error, RELIVE_NO_MEMORY, "out of memory; give a lower --in-flight");
    sender->replies.journal = relive_system_journal(setup->system);
    if (status != RELIVE_OK) {
        rl_sender_close(sender);
        return status;
    }
    rl_inbox_make_patient(sender->inbox);
    *opened = sender;
    return RELIVE_OK;
}

void rl_sender_close(struct sender *sender)
{
    relive_inbox_close(sender->inbox);
    rl_replies_free(&sender->replies);
    rl_request_free(&sender->request);
    rl_release(sender->setup.system->host.allocator, sender);
}

void rl_sender_refuse(const struct line *line, const relive_error *cause, reply_fn *print,
                      void *context)
{
    const struct allocator *allocator = rl_system_allocator();
    struct request request = rl_request_create(allocator, "");
    struct replies replies;
    if (rl_replies_init(&replies, allocator, 1, print, context)) {
        /* For the id and the actor, as far as the line has them. */
        static const relive_kind *const no_kinds[] = {NULL};
        relive_error ignored;
        (void)rl_request_parse(&request, line, no_kinds, &ignored);
        rl_replies_add(&replies, line, &request, cause);
        rl_replies_print(&replies);
    } else {
        replies.line.failed = true;
        print(context, line->number, cause->status, &replies.line);
    }
    rl_replies_free(&replies);
    rl_request_free(&request);
}
