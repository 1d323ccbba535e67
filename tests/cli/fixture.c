/* Does to a store what no verb does, for the command's tests:
 *
 *     fixture STORE delete ACTOR TO_SEQ
 *     fixture STORE budget MAX_BYTES
 *     fixture STORE expire ids                    compacts, and keeps trimmed ids for only 1 ms
 *     fixture STORE append ACTOR TYPE TIME...     an event at each time, in seconds, with metadata
 *     fixture STORE turn ACTOR COUNT              one turn of so many events
 */
#include <relive/relive.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static relive_status append(relive_journal *journal, const char *actor, const char *type,
                            const char *seconds, relive_error *error)
{
    relive_raw payload = relive_json(type, seconds);
    static const relive_pair pairs[] = {{"by", "fixture"}, {0}};
    static const char *const tags[] = {"made", "old", NULL};
    relive_new_event event = {
        RELIVE_NEW_EVENT_INIT, .payload = &payload.base,
        .tags = tags,          .pairs = pairs,
        .has_time = true,      .time = strtoll(seconds, NULL, 10) * 1000000,
    };
    relive_append turn = {
        RELIVE_APPEND_INIT, .actor = actor,   .expected_seq = RELIVE_ANY_SEQ,
        .events = &event,   .event_count = 1,
    };
    return relive_journal_append(journal, &turn, 1, error);
}

static relive_status append_turn(relive_journal *journal, const char *actor, size_t count,
                                 relive_error *error)
{
    relive_raw payload = relive_json("tick", "{}");
    relive_new_event *events = calloc(count, sizeof *events);
    if (!events)
        return RELIVE_NO_MEMORY;
    for (size_t i = 0; i < count; i++)
        events[i] = (relive_new_event){RELIVE_NEW_EVENT_INIT, .payload = &payload.base};
    relive_append turn = {
        RELIVE_APPEND_INIT, .actor = actor,       .expected_seq = RELIVE_ANY_SEQ,
        .events = events,   .event_count = count,
    };
    relive_status status = relive_journal_append(journal, &turn, 1, error);
    free(events);
    return status;
}

int main(int count, char **words)
{
    bool sets_budget = count == 4 && strcmp(words[2], "budget") == 0;
    bool expires = count == 4 && strcmp(words[2], "expire") == 0;
    if (count < 5 && !expires && !sets_budget)
        return 2;
    relive_journal_options options = {RELIVE_JOURNAL_OPTIONS_INIT, .ids_kept_ms = expires,
                                      .max_bytes = sets_budget ? strtoull(words[3], NULL, 10) : 0};
    relive_journal *journal = NULL;
    relive_error error;
    relive_status status = relive_journal_open(words[1], RELIVE_CREATE, &options, &journal, &error);
    if (status == RELIVE_OK && strcmp(words[2], "delete") == 0)
        status = relive_journal_delete(journal, words[3], strtoull(words[4], NULL, 10), &error);
    if (status == RELIVE_OK && strcmp(words[2], "turn") == 0)
        status = append_turn(journal, words[3], strtoull(words[4], NULL, 10), &error);
    if (status == RELIVE_OK && expires)
        status = relive_journal_compact(journal, NULL, &error);
    for (int i = 5; i < count && status == RELIVE_OK; i++)
        status = append(journal, words[3], words[4], words[i], &error);
    if (status != RELIVE_OK)
        fprintf(stderr, "fixture: %s\n", error.message);
    return relive_journal_close(journal, NULL) != RELIVE_OK || status != RELIVE_OK;
}
