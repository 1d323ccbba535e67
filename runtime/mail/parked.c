/* Retrying and discarding a parked letter. */
#include "runtime/mail/parked.h"

#include "journal/handle.h"
#include "runtime/mail/news.h"
#include "runtime/mail/post_state.h"

#include <stdlib.h>

struct change {
    struct submission submission;
    struct durables *durables;
    struct draft draft;
    struct envelope_queue copies;
    struct latch done;
    relive_error *error;
};

static relive_status parse_id(const char *id, struct place *place, relive_error *error)
{
    char *end;
    place->position = strtoull(id, &end, 10);
    place->index = *end == '.' ? (uint32_t)strtoul(end + 1, NULL, 10) : 0;
    if (strcmp(rl_place_text(*place).text, id) != 0)
        return rl_fail(error, RELIVE_INVALID, QUOTED " is not a message's id, such as 1042.0", id);
    return RELIVE_OK;
}

static void complete_changes(struct submission *first, const char *cause)
{
    for (struct submission *next; first; first = next) {
        next = first->next;
        struct change *change = CONTAINER_OF(first, struct change, submission);
        rl_mail_release(change->durables, &change->copies, first->status, first->position);
        if (first->status != RELIVE_OK)
            rl_error_set(change->error, first->status, "%s", cause);
        rl_latch_open(&change->done);
    }
}

static relive_status write_down(struct change *change, const struct agenda_entry *entry,
                                bool retries)
{
    struct parked parked;
    struct letter letter;
    relive_status status = rl_parked_parse(entry, &parked, &letter, change->error);
    if (status == RELIVE_OK)
        status = rl_draft_remove(&change->draft, &entry->key, change->error);
    if (status != RELIVE_OK)
        return status;
    if (retries)
        return rl_mail_add(change->durables, &change->draft, &letter, &change->copies,
                           change->error);
    return rl_news_add(change->durables, &change->draft, &letter,
                       (struct news){RELIVE_RETURNED, RELIVE_FAILED, parked.cause}, &change->copies,
                       change->error);
}

static relive_status carry_out(relive_journal *journal, struct durables *durables, const char *id,
                               bool retries, relive_error *error)
{
    struct place place;
    if (parse_id(id, &place, error) != RELIVE_OK)
        return RELIVE_INVALID;
    const struct host *host = &journal->host;
    struct change change = {.submission.complete = complete_changes,
                            .durables = durables,
                            .draft = rl_draft(host->allocator),
                            .error = error};
    change.draft.flags = RECORD_SYSTEM;
    struct turn_request request = {.draft = &change.draft,
                                   .shards = rl_shard_bit(PARKED_SHARD),
                                   .mark = rl_cluster_mark(rl_journal_cluster(journal))};
    struct agenda_key key = rl_parked_key(place);
    struct agenda_page page = rl_agenda_page(host->allocator);
    relive_status status = rl_writer_check_ready(journal->writer, &request.failures, error);
    if (status == RELIVE_OK)
        status = rl_agenda_get(journal, &key, &page, error);
    if (status == RELIVE_OK && !page.count)
        status = rl_fail(error, RELIVE_NOT_FOUND, "no such message is parked");
    if (status == RELIVE_OK)
        status = write_down(&change, &page.entries[0], retries);
    if (status == RELIVE_OK) {
        rl_writer_submit(journal->writer, &request, &change.submission);
        rl_wait(host, &change.done, DEADLINE_NEVER);
        status = change.submission.status;
    }
    rl_mail_release(durables, &change.copies, RELIVE_NOT_STORED, 0);
    rl_agenda_page_free(&page);
    rl_draft_free(&change.draft);
    return status == RELIVE_OK ? RELIVE_OK : rl_context(error, status, "the message %s", id);
}

relive_status rl_parked_change_here(struct post *post, const char *id, bool retries,
                                    relive_error *error)
{
    if (!rl_post_enter(post, PARKED_SHARD))
        return RELIVE_END;
    /* One at a time, or two callers could both find it parked. */
    struct durables *durables = post->durables;
    const struct host *host = &durables->system->host;
    for (struct latch never = {0}; atomic_exchange(&post->is_changing_parked, true);)
        rl_wait(host, &never, rl_deadline_in(host, 1));
    relive_status status = carry_out(durables->journal, durables, id, retries, error);
    atomic_store(&post->is_changing_parked, false);
    rl_post_leave(post, PARKED_SHARD);
    return status;
}

static relive_status change_parked(relive_system *system, const char *id, bool retries,
                                   relive_error *error)
{
    relive_status status = rl_system_check_open(system, error);
    if (status == RELIVE_OK)
        status = rl_system_check_may_wait(
            system, retries ? "relive_retry_parked" : "relive_discard_parked", error);
    if (status != RELIVE_OK)
        return status;
    if (!id || !system->directory)
        return rl_fail(error, RELIVE_MISUSE,
                       "a parked message needs an id, and a system with a store");

    struct post *post = rl_durables(system)->post;
    status = rl_parked_change_here(post, id, retries, error);
    if (status != RELIVE_END)
        return status;
    struct place place;
    status = parse_id(id, &place, error);
    return status == RELIVE_OK ? rl_orders_give(post, id, retries, error) : status;
}

relive_status rl_parked_change_alone(relive_journal *journal, const char *id, bool retries,
                                     relive_error *error)
{
    relive_status status = rl_journal_check_may_change(journal, error);
    return status == RELIVE_OK ? carry_out(journal, NULL, id, retries, error) : status;
}

relive_status relive_retry_parked(relive_system *system, const char *id, relive_error *error)
{
    return change_parked(system, id, true, error);
}

relive_status relive_discard_parked(relive_system *system, const char *id, relive_error *error)
{
    return change_parked(system, id, false, error);
}
