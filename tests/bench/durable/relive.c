/* Relive, the whole way, through its public API and at its defaults: a command, an awake actor, the
 * disk, and a reply that is checked. */
#include "bank.h"
#include "candidate.h"
#include "scraper.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct candidate {
    const struct settings *settings;
    struct bank bank;
    struct scraper scraper;
    relive_journal *journal; /* takes the place of the system, for reading */
};

struct candidate *candidate_open(const struct settings *settings)
{
    struct candidate *candidate = allocate(1, sizeof *candidate);
    candidate->settings = settings;
    candidate->scraper = scraper_for(settings->metrics);
    bank_open(&candidate->bank, (relive_options){RELIVE_OPTIONS_INIT, .store = settings->store});
    return candidate;
}

void candidate_store(struct candidate *candidate, struct work *work, uint64_t count,
                     uint64_t in_flight)
{
    struct bank *bank = &candidate->bank;
    for (uint64_t i = 0; i < count; i++) {
        struct item item;
        work_next(work, &item);
        Ledger__Post post = bank_post_for(&item);
        relive_send_options options = {RELIVE_SEND_OPTIONS_INIT,
                                       .id = candidate->settings->ids ? item.reference : NULL};

        if (in_flight == 1) {
            relive_answer *answer;
            options.run_here = candidate->settings->run_here;
            bank_require(bank, relive_ask(bank->system, relive_to_name(item.actor), &post.base,
                                          &options, &answer, &bank->error));
            bank_check_answer(answer, item.seq);
            continue;
        }
        bank_settle(bank, in_flight - 1);
        bank_send(bank, item.actor, &post.base, &options, item.seq);
    }
    /* Once an answer has come, the metrics have something to show. */
    if (work->made > bank->unanswered)
        scraper_poll(&candidate->scraper, bank->system);
}

void candidate_drain(struct candidate *candidate)
{
    bank_settle(&candidate->bank, 0);
}

static void read_cursor(struct candidate *candidate, relive_cursor *cursor, struct digest *digest)
{
    struct bank *bank = &candidate->bank;
    const relive_event *event;
    relive_status status;
    while ((status = relive_cursor_next(cursor, &event, &bank->error)) != RELIVE_END) {
        bank_require(bank, status);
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
    struct bank *bank = &candidate->bank;
    if (candidate->journal)
        bank_require(bank, relive_journal_close(candidate->journal, &bank->error));
    else
        bank_close(bank);
}

void candidate_start_reading(struct candidate *candidate, bool compact)
{
    struct bank *bank = &candidate->bank;
    close_store(candidate);
    bank_require(bank, relive_journal_open(bank->store, RELIVE_WRITE, NULL, &candidate->journal,
                                           &bank->error));
    if (compact)
        bank_require(bank, relive_journal_compact(candidate->journal, NULL, &bank->error));
}

void candidate_read_history(struct candidate *candidate, const char *actor, struct digest *digest)
{
    struct bank *bank = &candidate->bank;
    relive_cursor *cursor;
    bank_require(bank, relive_journal_read(candidate->journal, actor, NULL, &cursor, &bank->error));
    const relive_event *event;
    relive_status status;
    while ((status = relive_cursor_next(cursor, &event, &bank->error)) != RELIVE_END) {
        bank_require(bank, status);
        size_t size;
        const void *data = relive_message_data(event->message, &size);
        digest_add_next(digest, event->seq, data, size);
    }
    relive_cursor_close(cursor);
}

bool candidate_read_back(struct candidate *candidate, const char *actor, struct digest *all,
                         struct digest *history)
{
    struct bank *bank = &candidate->bank;
    relive_error *error = &bank->error;
    close_store(candidate);

    relive_journal *journal;
    relive_cursor *cursor;
    bank_require(bank, relive_journal_open(bank->store, RELIVE_READ, NULL, &journal, error));
    bank_require(bank, relive_journal_feed(journal, NULL, &cursor, error));
    read_cursor(candidate, cursor, all);
    bank_require(bank, relive_journal_read(journal, actor, NULL, &cursor, error));
    read_cursor(candidate, cursor, history);
    bank_require(bank, relive_journal_close(journal, error));
    free(candidate);
    return true;
}
