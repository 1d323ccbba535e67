/* The harness's plug-in. A command is a JSON string of events with commas between them. Each turn
 * also moves a durable timer, so that it changes the agenda. */
#include "tally.h"

#include <relive/relive.h>
#include <string.h>
#include <xxhash.h>

static relive_status decide(relive_turn *turn, const void *state, const relive_message *command)
{
    (void)state;
    int64_t seq = (int64_t)relive_seq(turn);
    for (const char *text = relive_message_text(command); text && text[1]; seq++) {
        size_t size = strcspn(++text, ",\"");
        relive_raw event = relive_bytes(TALLY_EVENT, text, size);
        relive_persist(turn, &event.base);
        text += size;
    }
    relive_raw alarm = relive_json("add", "\"late\"");
    return relive_schedule_at(turn, "newest", &alarm.base, TIMER_BASE + seq, 0);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    (void)edit;
    struct tally *tally = state;
    size_t size;
    const void *bytes = relive_message_data(event, &size);
    tally->events++;
    tally->digest = tally->digest * TALLY_FACTOR + XXH3_64bits(bytes, size);
    return RELIVE_OK;
}

static relive_status save(relive_edit *edit, const void *state)
{
    relive_raw saved = relive_bytes(TALLY_SNAPSHOT, state, sizeof(struct tally));
    return relive_save_as(edit, &saved.base);
}

static relive_status load(relive_edit *edit, void *state, const relive_message *snapshot)
{
    size_t size;
    const void *bytes = relive_message_data(snapshot, &size);
    if (size != sizeof(struct tally))
        return relive_edit_fail(edit, "the snapshot has %zu bytes", size);
    memcpy(state, bytes, size);
    return RELIVE_OK;
}

#define TALLY_KIND(kind_name)                                                                \
    {                                                                                        \
        RELIVE_KIND_INIT, .name = (kind_name), .state_size = sizeof(struct tally),           \
                          .raw_events = events, .json_commands = commands, .decide = decide, \
                          .apply = apply, .save = save, .load = load, .snapshot_every = 8    \
    }

static const char *const events[] = {TALLY_EVENT, NULL};
static const char *const commands[] = {"add", NULL};
static const relive_kind tally = TALLY_KIND("tally"), item = TALLY_KIND("item");

const relive_kind *const tally_kinds[] = {&tally, &item, NULL};

static const relive_kind *const served[] = {&tally, NULL};
RELIVE_PLUGIN(served);
