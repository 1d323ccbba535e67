/* Relive, the whole way, through its public API and at its defaults: a command, an awake actor, the
 * disk, and a reply that is checked. */
#include "candidate.h"
#include "scraper.h"

#include <inttypes.h>
#include <relive/relive.h>
#include <stdlib.h>
#include <string.h>

enum {
    ANSWER_TIMEOUT_MS = 120000,
};

struct candidate {
    const struct settings *settings;
    relive_system *system;
    struct scraper scraper;
    relive_inbox *inbox;
    relive_journal *journal; /* takes the place of the system, for reading */
    uint64_t unanswered;
    relive_error error;
};

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    const Ledger__Account *account = state;
    const Ledger__Post *post = relive_message_as(command, &ledger__post__descriptor);
    if (!post)
        return relive_unhandled(turn);
    if (post->cents < 0 || account->cents > INT64_MAX - post->cents)
        return relive_reject(turn, "the amount is out of range");

    Ledger__Posted event = LEDGER__POSTED__INIT;
    event.cents = post->cents;
    event.booked_at = post->booked_at;
    event.reference = post->reference;
    event.counterparty = post->counterparty;
    event.memo = post->memo;
    relive_persist(turn, &event.base);
    return relive_reply_state(turn);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Ledger__Account *account = state;
    const Ledger__Posted *posted = relive_message_as(event, &ledger__posted__descriptor);
    if (!posted)
        return relive_edit_fail(edit, "not a ledger.Posted");
    account->cents += posted->cents;
    account->entries++;
    return RELIVE_OK;
}

static const ProtobufCMessageDescriptor *const events[] = {&ledger__posted__descriptor, NULL};

static const relive_kind account_kind = {
    RELIVE_KIND_INIT,      .name = "account", .state = &ledger__account__descriptor,
    .events = events,      .decide = decide,  .apply = apply,
    .snapshot_every = 100, /* as in the bank example */
};

static const relive_kind *const kinds[] = {&account_kind, NULL};

static void require_ok(struct candidate *candidate, relive_status status)
{
    if (status != RELIVE_OK)
        die("%s: %s", relive_status_name(status), candidate->error.message);
}

struct candidate *candidate_open(const struct settings *settings)
{
    struct candidate *candidate = allocate(1, sizeof *candidate);
    candidate->settings = settings;
    candidate->scraper = scraper_for(settings->metrics);
    relive_options options = {RELIVE_OPTIONS_INIT, .store = settings->store, .kinds = kinds};
    require_ok(candidate, relive_open(&options, &candidate->system, &candidate->error));
    require_ok(candidate,
               relive_inbox_open(candidate->system, &candidate->inbox, &candidate->error));
    return candidate;
}

static void check_answer(relive_answer *answer, uint64_t seq)
{
    if (answer->status != RELIVE_OK)
        die("a command was answered %s: %s", relive_status_name(answer->status), answer->error);
    const Ledger__Account *account = relive_message_as(answer->reply, &ledger__account__descriptor);
    if (answer->duplicate || answer->seq != seq || !account || account->entries != seq)
        die("the answer to an actor's command %" PRIu64 " is that of another", seq);
    relive_answer_free(answer);
}

static void take_answer(struct candidate *candidate)
{
    relive_answer *answer = relive_inbox_take(candidate->inbox, ANSWER_TIMEOUT_MS);
    if (!answer)
        die("%" PRIu64 " commands were never answered", candidate->unanswered);
    check_answer(answer, answer->tag);
    candidate->unanswered--;
}

void candidate_store(struct candidate *candidate, struct work *work, uint64_t count,
                     uint64_t in_flight)
{
    for (uint64_t i = 0; i < count; i++) {
        struct item item;
        work_next(work, &item);
        Ledger__Post post = LEDGER__POST__INIT;
        post.cents = item.event.cents;
        post.booked_at = item.event.booked_at;
        post.reference = item.event.reference;
        post.counterparty = item.event.counterparty;
        post.memo = item.event.memo;
        relive_address to = relive_to_name(item.actor);
        relive_send_options options = {RELIVE_SEND_OPTIONS_INIT,
                                       .id = candidate->settings->ids ? item.reference : NULL};

        if (in_flight == 1) {
            relive_answer *answer;
            require_ok(candidate, relive_ask(candidate->system, to, &post.base, &options, &answer,
                                             &candidate->error));
            check_answer(answer, item.seq);
            continue;
        }
        if (candidate->unanswered == in_flight)
            take_answer(candidate);
        require_ok(candidate, relive_send(candidate->inbox, to, &post.base, &options, item.seq,
                                          &candidate->error));
        candidate->unanswered++;
    }
    /* Once an answer has come, the metrics have something to show. */
    if (work->made > candidate->unanswered)
        scraper_poll(&candidate->scraper, candidate->system);
}

void candidate_drain(struct candidate *candidate)
{
    while (candidate->unanswered > 0)
        take_answer(candidate);
}

static void read_cursor(struct candidate *candidate, relive_cursor *cursor, struct digest *digest)
{
    const relive_event *event;
    relive_status status;
    while ((status = relive_cursor_next(cursor, &event, &candidate->error)) != RELIVE_END) {
        require_ok(candidate, status);
        if (candidate->settings->ids && !event->command_id)
            die("%s: event %" PRIu64 " has no command id", event->actor, event->seq);
        size_t size;
        const void *data = relive_message_data(event->message, &size);
        digest_add(digest, event->actor, strlen(event->actor), event->seq, data, size);
    }
    relive_cursor_close(cursor);
}

static void close_store(struct candidate *candidate)
{
    if (candidate->journal) {
        require_ok(candidate, relive_journal_close(candidate->journal, &candidate->error));
        return;
    }
    relive_inbox_close(candidate->inbox);
    require_ok(candidate, relive_close(candidate->system, &candidate->error));
}

void candidate_start_reading(struct candidate *candidate, bool compact)
{
    close_store(candidate);
    require_ok(candidate, relive_journal_open(candidate->settings->store, RELIVE_WRITE, NULL,
                                              &candidate->journal, &candidate->error));
    if (compact)
        require_ok(candidate, relive_journal_compact(candidate->journal, NULL, &candidate->error));
}

void candidate_read_history(struct candidate *candidate, const char *actor, struct digest *digest)
{
    relive_cursor *cursor;
    require_ok(candidate,
               relive_journal_read(candidate->journal, actor, NULL, &cursor, &candidate->error));
    const relive_event *event;
    relive_status status;
    while ((status = relive_cursor_next(cursor, &event, &candidate->error)) != RELIVE_END) {
        require_ok(candidate, status);
        size_t size;
        const void *data = relive_message_data(event->message, &size);
        digest_add_next(digest, event->seq, data, size);
    }
    relive_cursor_close(cursor);
}

bool candidate_read_back(struct candidate *candidate, const char *actor, struct digest *all,
                         struct digest *history)
{
    relive_error *error = &candidate->error;
    close_store(candidate);

    relive_journal *journal;
    relive_cursor *cursor;
    require_ok(candidate,
               relive_journal_open(candidate->settings->store, RELIVE_READ, NULL, &journal, error));
    require_ok(candidate, relive_journal_feed(journal, NULL, &cursor, error));
    read_cursor(candidate, cursor, all);
    require_ok(candidate, relive_journal_read(journal, actor, NULL, &cursor, error));
    read_cursor(candidate, cursor, history);
    require_ok(candidate, relive_journal_close(journal, error));
    free(candidate);
    return true;
}
