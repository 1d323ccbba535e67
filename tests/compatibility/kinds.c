/* A tally adds numbers up and keeps notes. Its commands make it use each durable mechanism, and
 * whatever then reaches it from the store becomes a note. */
#include "kinds.h"

#include "tally.pb-c.h"

#include <stdio.h>
#include <string.h>

#define CENTURY_MS (UINT64_C(36525) * 24 * 3600 * 1000)
#define YEAR_2001 INT64_C(978307200000000)
#define YEAR_2400 INT64_C(13569465600000000)

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static relive_status note_arrival(relive_turn *turn, const relive_message *message, const char *way,
                                  const char *detail)
{
    char text[512];
    snprintf(text, sizeof text, "[\"%s\",\"%s\",\"%s\",\"%s\",%s]", way, detail,
             or_empty(relive_correlation(turn)), relive_message_type(message),
             relive_message_encoding(message) == RELIVE_JSON ? relive_message_text(message) : "0");
    relive_raw note = relive_json("note", text);
    return relive_persist(turn, &note.base);
}

/* A durable message, or a timer's. */
static relive_status take_message(relive_turn *turn, const relive_message *message)
{
    struct poison *poison = relive_host(turn);
    if (poison && relive_message_is(message, "poison")) {
        atomic_fetch_add(&poison->failures, 1);
        return relive_fail(turn, 7, "it is poison");
    }
    if (relive_message_is(message, "unwanted"))
        return relive_reject(turn, "not wanted");
    if (relive_turn_timer(turn))
        return note_arrival(turn, message, "timer", relive_turn_timer(turn));
    return note_arrival(turn, message, "message", relive_posted_by(turn));
}

/* Each of the commands "greet", "poison" and "unwanted" posts itself to the actor that it names. */
static relive_status post(relive_turn *turn, const relive_raw *command, const char *quoted)
{
    char to[64];
    snprintf(to, sizeof to, "%.*s", (int)strlen(quoted) - 2, quoted + 1);
    return relive_post(turn, to, &command->base);
}

static relive_status persist_tagged(relive_turn *turn, const char *text)
{
    static const char *const tags[] = {"watched", "gr\xc3\xbcn", NULL};
    static const relive_pair pairs[] = {{"till", "4"}, {"empty", ""}, {0}};
    const relive_persist_options options = {RELIVE_PERSIST_OPTIONS_INIT, .has_time = true,
                                            .time = YEAR_2001 + 1, .tags = tags, .pairs = pairs};
    relive_raw note = relive_json("note", text);
    return relive_persist_with(turn, &note.base, &options);
}

static relive_status schedule(relive_turn *turn, const relive_raw *message)
{
    relive_schedule_at(turn, "overdue", &message->base, YEAR_2001, 0);
    relive_schedule_at(turn, "distant", &message->base, YEAR_2400, 0);
    relive_schedule_at(turn, "spare", &message->base, YEAR_2400, 0);
    return relive_schedule_in(turn, "periodic", &message->base, CENTURY_MS, CENTURY_MS);
}

static relive_status take_command(relive_turn *turn, const relive_message *command)
{
    relive_raw raw = relive_message_raw(command);
    if (relive_message_is(command, "refuse"))
        return relive_reject(turn, "refused on request");
    if (relive_message_is(command, "fail"))
        return relive_fail(turn, 1, "failed on request");
    if (relive_message_is(command, "tagged"))
        return persist_tagged(turn, relive_message_text(command));
    if (relive_message_is(command, "greet") || relive_message_is(command, "poison") ||
        relive_message_is(command, "unwanted"))
        return post(turn, &raw, relive_message_text(command));
    if (relive_message_is(command, "schedule"))
        return schedule(turn, &raw);
    if (relive_message_is(command, "alarm")) {
        relive_raw poison = relive_json("poison", "{}");
        return relive_schedule_in(turn, "alarm", &poison.base, 0, 0);
    }
    if (relive_message_is(command, "unschedule"))
        return relive_unschedule(turn, "spare");
    if (relive_message_is(command, "effect"))
        return relive_request_effect(turn, &raw.base, NULL);
    if (relive_message_is(command, "snapshot"))
        return relive_take_snapshot(turn);
    if (relive_message_is(command, "finish"))
        return relive_finish(turn);
    if (relive_message_is(command, "riddle")) {
        /* Its one note is not UTF-8. */
        relive_raw riddle = relive_packed(&tally__tally__descriptor, "\x12\x01\xff", 3);
        return relive_reply(turn, &riddle.base);
    }
    if (relive_message_is(command, "thrice")) {
        relive_raw note = relive_json("note", relive_message_text(command));
        relive_persist(turn, &note.base);
        relive_persist(turn, &note.base);
        return relive_persist(turn, &note.base);
    }
    if (relive_message_as(command, &tally__add__descriptor))
        relive_reply_state(turn);
    return relive_persist(turn, &raw.base);
}

static relive_status decide(relive_turn *turn, const void *state, const relive_message *message)
{
    (void)state;
    const relive_returned *returned = relive_turn_returned(turn);
    if (returned)
        return note_arrival(turn, returned->message, relive_message_type(message), returned->to);
    const relive_effect_result *result = relive_turn_effect(turn);
    if (result) {
        note_arrival(turn, result->request, "request", or_empty(result->failure));
        return note_arrival(turn, message, "result", "");
    }
    const relive_projected *projected = relive_turn_projected(turn);
    if (projected)
        return note_arrival(turn, message, projected->projection, projected->event->actor);
    if (relive_posted_by(turn) || relive_turn_timer(turn))
        return take_message(turn, message);
    return take_command(turn, message);
}

static relive_status apply(relive_edit *edit, void *state, const relive_message *event)
{
    Tally__Tally *tally = state;
    if (relive_message_is(event, "note"))
        return relive_append_string(edit, &tally->base, "notes", relive_message_text(event));
    size_t size;
    const void *data = relive_message_data(event, &size);
    if (relive_message_is(event, "load"))
        return relive_set_bytes(edit, &tally->base, "load", data, size);
    const Tally__Add *add = relive_message_as(event, &tally__add__descriptor);
    tally->total += add ? add->amount : (int64_t)size;
    return RELIVE_OK;
}

static const ProtobufCMessageDescriptor *const messages[] = {&tally__add__descriptor, NULL};
static const char *const raw_events[] = {"note", "blob", "load", NULL};
static const char *const bytes_commands[] = {"blob", "load", NULL};
static const char *const json_commands[] = {
    "note",       "refuse", "fail",     "tagged", "greet",  "poison", "unwanted", "schedule",
    "unschedule", "effect", "snapshot", "finish", "thrice", "riddle", NULL};

#define TALLY                                                                                     \
    RELIVE_KIND_INIT, .state = &tally__tally__descriptor, .state_version = 3, .events = messages, \
                      .raw_events = raw_events, .commands = messages,                             \
                      .json_commands = json_commands, .bytes_commands = bytes_commands,           \
                      .decide = decide, .apply = apply

static const relive_kind tally = {TALLY, .name = "tally"};
/* It keeps as little as it may. */
static const relive_kind brief = {TALLY,         .name = "brief",     .snapshot_every = 20,
                                  .trims = true, .snapshots_kept = 1, .finished_kept_ms = 1};
/* Its expiries stay pending. */
static const relive_kind lasting = {TALLY, .name = "lasting", .trims = true,
                                    .least_age_ms = CENTURY_MS, .finished_kept_ms = CENTURY_MS};

const relive_kind *const tally_kinds[] = {&tally, &brief, &lasting, NULL};
RELIVE_PLUGIN(tally_kinds);
