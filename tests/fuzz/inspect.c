/* Reading all that a store holds, whatever has been done to it. */
#include "base/hash.h"
#include "base/proto_json.h"
#include "journal/journal.h"
#include "journal/loss.h"
#include "tests/fuzz/sample.h"

enum {
    MOST_STEPS = 2 * INPUT_MAX_BYTES
};

struct inspector {
    relive_journal *journal;
    bool may_refuse;
    struct buffer *text;
};

static bool is_read(const struct inspector *inspector, relive_status status)
{
    require(status == RELIVE_OK || inspector->may_refuse);
    return is_accepted(status, RELIVE_DAMAGED);
}

static void print(struct inspector *inspector, const relive_message *message, uint64_t position)
{
    const ProtobufCMessageDescriptor *type = NULL;
    if (relive_message_encoding(message) == RELIVE_PROTOBUF)
        relive_journal_schema(inspector->journal, relive_message_type(message), position, &type,
                              NULL);
    rl_buffer_clear(inspector->text);
    rl_message_to_json(inspector->text, message, type, NULL);
    require_json(rl_buffer_slice(inspector->text));
}

/* Closes the cursor, and gives a hash of its events. */
static uint64_t read_events(struct inspector *inspector, relive_cursor *cursor)
{
    uint64_t hash = 0;
    const relive_event *event;
    for (size_t steps = 0;; steps++) {
        relive_status status = relive_cursor_next(cursor, &event, &last_error);
        if (status == RELIVE_END)
            break;
        require(steps < MOST_STEPS);
        if (status == RELIVE_HISTORY_GONE || !is_read(inspector, status))
            continue;
        print(inspector, event->message, event->position);
        const uint64_t numbers[] = {event->position, event->seq, (uint64_t)event->time};
        hash = rl_hash(rl_slice(numbers, sizeof numbers), hash);
        hash = rl_hash(rl_slice_of(event->actor), rl_hash(event->message->data, hash));
        for (const char *const *tag = event->tags; *tag; tag++)
            hash = rl_hash(rl_slice_of(*tag), hash);
        for (const relive_pair *pair = event->pairs; pair->key; pair++)
            hash = rl_hash(rl_slice_of(pair->key), rl_hash(rl_slice_of(pair->value), hash));
    }
    relive_cursor_close(cursor);
    return hash;
}

static void read_actor(struct inspector *inspector, const char *actor)
{
    relive_journal *journal = inspector->journal;
    relive_cursor *cursor;
    if (is_read(inspector, relive_journal_read(journal, actor, NULL, &cursor, &last_error)))
        read_events(inspector, cursor);
    relive_snapshot *snapshot = NULL;
    relive_status status = relive_snapshot_load(journal, actor, NULL, &snapshot, &last_error);
    if (status != RELIVE_NEWER_FORMAT && is_read(inspector, status) && snapshot)
        print(inspector, snapshot->state, UINT64_MAX);
    relive_snapshot_free(snapshot);
    relive_replayed *replayed = NULL;
    if (relive_replay(journal, sample_kinds[0], actor, NULL, &replayed, NULL) == RELIVE_OK)
        relive_replayed_free(replayed);

    struct record_list records = rl_record_list(&metered);
    struct stored_answer answer;
    rl_journal_find_answer(journal, rl_slice_of(actor), rl_slice_of("0.2"), &records, &answer,
                           NULL);
    rl_journal_find_answer(journal, rl_slice_of(actor), rl_slice_of("1.1"), &records, &answer,
                           NULL);
    rl_record_list_free(&records);
}

static void see_problem(void *context, const relive_problem *problem)
{
    (void)context;
    require(problem->text[0]);
}

static relive_status see_actor(void *context, const relive_actor_info *actor)
{
    rl_json_write_string(context, rl_slice_of(actor->actor));
    return RELIVE_OK;
}

static relive_status see_letter(void *context, const relive_letter *letter)
{
    rl_json_write_string(context, rl_slice_of(letter->id));
    return RELIVE_OK;
}

static relive_status see_timer(void *context, const relive_timer *timer)
{
    rl_json_write_string(context, rl_slice_of(timer->actor));
    rl_json_write_string(context, rl_slice_of(timer->key));
    return RELIVE_OK;
}

static relive_status see_effect(void *context, const relive_effect *effect)
{
    rl_json_write_string(context, rl_slice_of(effect->actor));
    return RELIVE_OK;
}

struct inspection inspect(relive_journal *journal)
{
    struct inspector inspector = {.journal = journal, .text = scratch_buffer()};
    struct inspection found = {0};
    found.is_verified = relive_verify(journal, NULL, see_problem, NULL, &last_error) == RELIVE_OK;
    /* After a salvage, the feed may wait for a loss to be accepted. */
    inspector.may_refuse = !found.is_verified || rl_loss_check_feed(rl_journal_backend(journal),
                                                                    &metered, 0, NULL) != RELIVE_OK;
    relive_cursor *feed;
    if (is_read(&inspector, relive_journal_feed(journal, NULL, &feed, &last_error)))
        found.events = read_events(&inspector, feed);
    inspector.may_refuse = !found.is_verified;
    static const char *const actors[] = {"s/1", "s/2", "p/1"};
    for (size_t i = 0; i < COUNT_OF(actors); i++)
        read_actor(&inspector, actors[i]);
    is_read(&inspector, relive_list_actors(journal, see_actor, inspector.text, &last_error));
    /* Verifying compares the agenda with the log, and does not look into its values. */
    is_accepted(relive_list_pending(journal, see_letter, inspector.text, &last_error),
                RELIVE_DAMAGED);
    is_accepted(relive_list_parked(journal, see_letter, inspector.text, &last_error),
                RELIVE_DAMAGED);
    is_accepted(relive_list_timers(journal, NULL, see_timer, inspector.text, &last_error),
                RELIVE_DAMAGED);
    is_accepted(relive_list_effects(journal, see_effect, inspector.text, &last_error),
                RELIVE_DAMAGED);
    return found;
}
