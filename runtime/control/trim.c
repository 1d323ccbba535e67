/* The operation `trim`. The client writes the archive, with its own rights and in its own folder.
 */
#include "runtime/control/trim.h"

#include "base/error.h"
#include "base/json.h"
#include "base/time_text.h"
#include "runtime/control/operation.h"
#include "runtime/control/showing.h"

#include <relive/retention.h>

struct trimming {
    struct control_call *call;
    relive_error failure; /* of a callback */
};

/* Nothing for NULL. */
static void write_member(struct buffer *to, const char *key, const char *text)
{
    if (!text)
        return;
    if (to->size && to->data[to->size - 1] != '{')
        rl_buffer_append_u8(to, ',');
    rl_json_write_string(to, rl_slice_of(key));
    rl_buffer_append_u8(to, ':');
    rl_json_write_string(to, rl_slice_of(text));
}

static void write_metadata(struct buffer *to, const relive_event *event)
{
    write_member(to, "id", event->command_id);
    write_member(to, "correlation", event->correlation);
    write_member(to, "cause", event->cause);
    for (size_t i = 0; event->tags[i]; i++) {
        rl_buffer_append_text(to, i ? "," : ",\"tags\":[");
        rl_json_write_string(to, rl_slice_of(event->tags[i]));
    }
    rl_buffer_append_text(to, event->tags[0] ? "]" : "");
    rl_buffer_append_text(to, event->pairs[0].key ? ",\"pairs\":{" : "");
    for (const relive_pair *pair = event->pairs; pair->key; pair++)
        write_member(to, pair->key, pair->value);
    rl_buffer_append_text(to, event->pairs[0].key ? "}" : "");
}

/* What cannot be decoded is archived in base64, with the reason. */
static relive_status write_data(struct buffer *to, relive_journal *journal,
                                const relive_event *event, relive_error *error)
{
    const struct schema_sources sources = {.journal = journal, .position = event->position};
    relive_error cause;
    rl_buffer_append_text(to, ",\"data\":");
    relive_status status = rl_show_message(to, event->message, sources, &cause);
    if (status == RELIVE_IO || status == RELIVE_NO_MEMORY)
        return rl_fail(error, status, "%s", cause.message);
    if (status != RELIVE_OK) {
        rl_buffer_append_text(to, ",\"undecoded\":");
        rl_json_write_string(to, rl_slice_of(cause.message));
    }
    return RELIVE_OK;
}

static relive_status archive(void *context, const relive_event *event)
{
    struct trimming *trimming = context;
    struct buffer *row = rl_control_row(trimming->call, TRIM_ROW_EVENT);
    rl_buffer_append_text(row, "{\"position\":");
    rl_json_write_u64(row, event->position);
    write_member(row, "actor", event->actor);
    rl_buffer_append_text(row, ",\"seq\":");
    rl_json_write_u64(row, event->seq);
    write_member(row, "type", relive_message_type(event->message));
    rl_buffer_append_text(row, ",\"time\":\"");
    rl_time_write(row, event->time);
    rl_buffer_append_text(row, "\",\"recorded\":\"");
    rl_time_write(row, event->recorded);
    rl_buffer_append_u8(row, '"');
    relive_status status = write_data(row, trimming->call->journal, event, &trimming->failure);
    write_metadata(row, event);
    rl_buffer_append_text(row, "}\n");
    return status == RELIVE_OK ? rl_control_emit(trimming->call, &trimming->failure) : status;
}

static relive_status sync_archive(void *context)
{
    struct trimming *trimming = context;
    rl_control_row(trimming->call, TRIM_ROW_SYNC);
    return rl_control_confirm(trimming->call, &trimming->failure);
}

static relive_status tell(void *context, const relive_trimmed *trimmed)
{
    struct trimming *trimming = context;
    if (rl_control_is_abandoned(trimming->call))
        return rl_fail(&trimming->failure, RELIVE_STOPPED,
                       "the trim was interrupted; run it again");
    if (!trimmed->text || rl_control_is_foreign(trimming->call, trimmed->actor))
        return RELIVE_OK;
    struct buffer *row = rl_control_row(trimming->call, TRIM_ROW_KEPT);
    rl_control_append_text(row, trimmed->actor);
    rl_control_append_text(row, trimmed->text);
    rl_buffer_append_varint(row, trimmed->head.seq - trimmed->head.deleted_to);
    return rl_control_emit(trimming->call, &trimming->failure);
}

static relive_status run(struct control_call *call, relive_error *error)
{
    struct reader *arguments = &call->arguments;
    struct trimming trimming = {.call = call};
    relive_trim_options options = {RELIVE_TRIM_OPTIONS_INIT, .each = tell, .context = &trimming};
    const char *actor = rl_read_text(arguments);
    options.actor = actor && *actor ? actor : NULL;
    options.has_seq = rl_read_varint(arguments);
    options.seq = rl_read_varint(arguments);
    options.has_before = rl_read_varint(arguments);
    options.before = (int64_t)rl_read_varint(arguments);
    /* A live owner has kinds whether or not they were asked for. */
    options.kinds = rl_read_varint(arguments) || !call->system ? call->kinds : NULL;
    if (rl_read_varint(arguments)) {
        options.archive = archive;
        options.sync = sync_archive;
    }
    options.dry_run = rl_read_varint(arguments);
    relive_status status = rl_control_check_arguments(call, error);
    if (status != RELIVE_OK)
        return status;
    uint64_t deleted;
    status = relive_trim(call->journal, &options, &deleted, error);
    if (trimming.failure.status != RELIVE_OK)
        return rl_fail(error, trimming.failure.status, "%s", trimming.failure.message);
    if (status != RELIVE_OK && !rl_control_is_of_some_actors(status) && !deleted)
        return status;
    rl_buffer_append_varint(rl_control_row(call, TRIM_ROW_DELETED), deleted);
    relive_status told = rl_control_emit(call, &trimming.failure);
    if (status == RELIVE_OK && told != RELIVE_OK)
        return rl_fail(error, told, "%s", trimming.failure.message);
    return status;
}

const struct operation rl_trim_operation = {.name = "trim",
                                            .run = run,
                                            .shards = rl_control_shards_of_actor,
                                            .sorted_tags = 1 << TRIM_ROW_KEPT};
