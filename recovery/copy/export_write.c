/* Writing an export. Each line says what it holds for people, and then has it as it is stored. It
 * is written from a private copy, so that a slow reader of it holds nothing in the live store. */
#include "recovery/copy/copy.h"

#include "base/hash.h"
#include "base/json.h"
#include "base/proto_json.h"
#include "base/text.h"
#include "base/time_text.h"
#include "journal/agenda/change.h"
#include "journal/handle.h"
#include "journal/lookup.h"
#include "journal/metadata.h"
#include "recovery/copy/portable.h"
#include "snapshot/stored.h"

#include <inttypes.h>
#include <relive/recovery.h>

struct exporter {
    relive_journal *journal;
    export_line_fn *each;
    void *context;
    bool is_damaged; /* then the journal is the source, and what cannot be read is left out */
    uint64_t lines;
    uint64_t check;
    struct buffer line;
    struct arena arena;
    relive_error failure; /* the machine's, while the line was made */
};

static void put_key(struct buffer *to, const char *key)
{
    if (to->size && !strchr("{[", to->data[to->size - 1]))
        rl_buffer_append_u8(to, ',');
    if (!key)
        return;
    rl_json_write_string(to, rl_slice_of(key));
    rl_buffer_append_u8(to, ':');
}

/* Without a key, as an item of an array. */
static void put_plain(struct buffer *to, const char *key, const char *json)
{
    put_key(to, key);
    rl_buffer_append_text(to, json);
}

static void put_count(struct buffer *to, const char *key, uint64_t count)
{
    put_key(to, key);
    rl_json_write_u64(to, count);
}

static void put_text(struct buffer *to, const char *key, struct slice text)
{
    put_key(to, key);
    rl_json_write_string(to, text);
}

static void put_time(struct buffer *to, const char *key, int64_t time)
{
    put_plain(to, key, "\"");
    rl_time_write(to, time);
    rl_buffer_append_u8(to, '"');
}

static void put_bytes(struct buffer *to, const char *key, struct slice bytes)
{
    put_plain(to, key, "\"");
    rl_base64_encode(to, bytes);
    rl_buffer_append_u8(to, '"');
}

static relive_status send_line(struct exporter *exporter, relive_error *error)
{
    rl_buffer_append_u8(&exporter->line, '\n');
    if (exporter->line.failed)
        return rl_no_memory(error);
    if (exporter->failure.status != RELIVE_OK)
        return rl_fail(error, exporter->failure.status, "%s", exporter->failure.message);
    exporter->lines++;
    relive_status status = exporter->each(exporter->context, rl_buffer_slice(&exporter->line));
    rl_buffer_clear(&exporter->line);
    rl_arena_reset(&exporter->arena);
    return status;
}

/* After the last member of "stored". */
static relive_status end_line(struct exporter *exporter, relive_error *error)
{
    rl_buffer_append_u8(&exporter->line, '}');
    exporter->check = rl_hash(rl_buffer_slice(&exporter->line), exporter->check);
    rl_buffer_printf(&exporter->line, EXPORT_CHECK, exporter->check);
    return send_line(exporter, error);
}

/* What has no schema, or does not fit it, is shown as base64. */
static void put_payload(struct exporter *exporter, const char *key, relive_message *message,
                        uint64_t position)
{
    const ProtobufCMessageDescriptor *descriptor = NULL;
    const char *type = (const char *)message->type.data;
    relive_error cause;
    relive_status found =
        message->encoding == RELIVE_PROTOBUF
            ? relive_journal_schema(exporter->journal, type, position, &descriptor, &cause)
            : RELIVE_OK;
    if (found == RELIVE_NO_MEMORY || found == RELIVE_IO)
        exporter->failure = cause;
    if (found != RELIVE_OK)
        descriptor = NULL;
    put_text(&exporter->line, "type", message->type);
    put_key(&exporter->line, key);
    if (rl_message_to_json(&exporter->line, rl_message_lend(message, &exporter->arena), descriptor,
                           &cause) == RELIVE_NO_MEMORY)
        exporter->failure = cause;
}

static void put_metadata(struct exporter *exporter, struct slice metadata)
{
    struct buffer *to = &exporter->line;
    relive_event lent = {0};
    if (!rl_metadata_lend(metadata, &lent, &exporter->arena)) {
        to->failed = true;
        return;
    }
    if (lent.correlation)
        put_text(to, "correlation", rl_slice_of(lent.correlation));
    if (lent.cause)
        put_text(to, "cause", rl_slice_of(lent.cause));
    put_plain(to, "tags", "[");
    for (const char *const *tag = lent.tags; tag && *tag; tag++)
        put_text(to, NULL, rl_slice_of(*tag));
    rl_buffer_append_text(to, "],\"pairs\":{");
    for (const relive_pair *pair = lent.pairs; pair && pair->key; pair++)
        put_text(to, pair->key, rl_slice_of(pair->value));
    rl_buffer_append_u8(to, '}');
}

static void put_events(struct exporter *exporter, const struct record *record,
                       const struct record_place *place)
{
    struct buffer *to = &exporter->line;
    struct reader sections = rl_reader(record->sections);
    uint64_t position = place->position - record->event_count, seq = record->seq_before;
    put_plain(to, "events", "[");
    for (struct stored_event event; rl_event_read(&sections, &event);) {
        put_plain(to, NULL, "{");
        put_count(to, "position", ++position);
        put_count(to, "seq", ++seq);
        put_time(to, "time", event.has_time ? event.time : place->recorded);
        put_payload(exporter, "data", &event.message, position);
        if (event.metadata.size)
            put_metadata(exporter, event.metadata);
        rl_buffer_append_u8(to, '}');
    }
    rl_buffer_append_u8(to, ']');
}

static void put_turn(struct exporter *exporter, const struct record *record,
                     const struct record_place *place)
{
    struct buffer *to = &exporter->line;
    struct slice id;
    struct stored_answer answer;
    struct deletion deletion;
    put_text(to, "actor", record->name);
    if (rl_record_command_id(record, &id))
        put_text(to, "id", id);
    put_events(exporter, record, place);
    if (rl_record_answer(record, &answer)) {
        put_plain(to, "answer", "{");
        put_plain(to, "status", answer.status == RELIVE_OK ? "\"ok\"" : "\"rejected\"");
        if (answer.has_reply)
            put_payload(exporter, "reply", &answer.reply, place->position);
        else if (answer.status != RELIVE_OK)
            put_text(to, "error", answer.rejection);
        rl_buffer_append_u8(to, '}');
    }
    if (rl_record_deletion(record, &deletion))
        put_count(to, "deleted_to", deletion.deleted_to);
    if (record->flags & RECORD_FINISHED)
        put_plain(to, "finished", "true");
}

static void put_changes(struct buffer *to, const struct record *record, uint64_t position)
{
    struct reader sections = rl_reader(record->sections);
    put_plain(to, "agenda", "[");
    for (struct agenda_change change; rl_change_read(&sections, position, &change);) {
        put_plain(to, NULL, "{");
        put_count(to, change.is_remove ? "remove" : "put", change.entry.key.list);
        rl_buffer_append_u8(to, '}');
    }
    rl_buffer_append_u8(to, ']');
}

static relive_status write_record(void *context, const struct record *record,
                                  const struct record_place *place, relive_error *error)
{
    struct exporter *exporter = context;
    struct buffer *to = &exporter->line;
    bool is_turn = !(record->flags & RECORD_SYSTEM);
    rl_buffer_append_u8(to, '{');
    put_text(to, "is", rl_slice_of(is_turn ? "turn" : record->name.size ? "schema" : "system"));
    put_count(to, "position", place->position);
    put_time(to, "recorded", place->recorded);
    if (is_turn)
        put_turn(exporter, record, place);
    else if (record->name.size)
        put_text(to, "type", record->name);
    if (record->flags & RECORD_AGENDA)
        put_changes(to, record, place->position);
    rl_buffer_printf(to, ",\"stored\":{\"at\":%" PRIu64 ",\"us\":%" PRId64, place->position,
                     place->recorded);
    put_bytes(to, "record", record->bytes);
    return end_line(exporter, error);
}

static relive_status write_snapshots(struct exporter *exporter, relive_error *error)
{
    struct backend *backend = exporter->journal->backend;
    struct buffer *to = &exporter->line, content = rl_buffer(to->allocator);
    struct snapshot_list list = rl_snapshot_list(to->allocator);
    relive_status status = rl_snapshots_list(exporter->journal, rl_slice(NULL, 0), &list, error);
    if (status == RELIVE_DAMAGED && exporter->is_damaged)
        status = RELIVE_OK;
    for (size_t i = 0; i < list.count && status == RELIVE_OK; i++) {
        struct snapshot_entry entry;
        rl_buffer_clear(&content);
        status = backend->table->read_snapshot(backend, list.entries[i].name, list.entries[i].seq,
                                               &entry, &content, error);
        if (exporter->is_damaged && (status == RELIVE_DAMAGED || status == RELIVE_NOT_FOUND)) {
            status = RELIVE_OK;
            continue;
        }
        if (status != RELIVE_OK)
            break;
        rl_buffer_append_text(to, "{\"is\":\"snapshot\"");
        put_text(to, "actor", entry.name);
        put_count(to, "seq", entry.seq);
        put_time(to, "time", entry.time);
        rl_buffer_printf(to, ",\"stored\":{\"at\":%" PRIu64 ",\"us\":%" PRId64, entry.position,
                         entry.time);
        put_bytes(to, "name", entry.name);
        put_count(to, "seq", entry.seq);
        put_count(to, "state_version", entry.state_version);
        put_count(to, "partial_for", entry.partial_for);
        put_bytes(to, "snapshot", rl_buffer_slice(&content));
        status = end_line(exporter, error);
    }
    rl_snapshot_list_free(&list);
    rl_buffer_free(&content);
    return status;
}

static relive_status write_start(struct exporter *exporter, const uint8_t *store_id,
                                 relive_error *error)
{
    relive_journal_info info = {RELIVE_JOURNAL_INFO_INIT};
    relive_status status = relive_journal_describe(exporter->journal, &info, error);
    if (status == RELIVE_DAMAGED && exporter->is_damaged)
        status = RELIVE_OK;
    exporter->check = info.max_bytes;
    rl_buffer_printf(&exporter->line,
                     EXPORT_OPENING "%d,\"store_id\":\"%016" PRIx64 "%016" PRIx64
                                    "\",\"max_bytes\":%" PRIu64 "}",
                     EXPORT_FORMAT, rl_get_u64(store_id), rl_get_u64(store_id + 8), info.max_bytes);
    return status == RELIVE_OK ? send_line(exporter, error) : status;
}

static relive_status write_end(struct exporter *exporter, relive_error *error)
{
    struct backend *backend = exporter->journal->backend;
    struct buffer *to = &exporter->line;
    struct extent extent;
    struct totals totals;
    relive_status status = backend->table->read_extent(backend, &extent, error);
    if (status == RELIVE_OK)
        status = backend->table->totals(backend, &totals, error);
    if (status != RELIVE_OK)
        return status;
    rl_buffer_append_text(to, "{\"is\":\"end\"");
    put_count(to, "lines", exporter->lines + 1);
    put_plain(to, "stored", "{");
    put_count(to, "end", extent.last);
    put_count(to, "position", totals.position);
    put_count(to, "events", totals.events);
    put_count(to, "actors", totals.actors);
    put_count(to, "deletions", totals.deletions);
    put_count(to, "forgotten_from", extent.forgotten.from);
    put_count(to, "forgotten_before", extent.forgotten.before);
    return end_line(exporter, error);
}

static relive_status write_whole(struct exporter *exporter, relive_error *error)
{
    relive_status status = rl_copy_walk(exporter->journal, write_record, exporter, error);
    if (status == RELIVE_OK)
        status = write_snapshots(exporter, error);
    return status == RELIVE_OK ? write_end(exporter, error) : status;
}

/* It stops where the log ended at first, so that a busy owner cannot keep it going. */
static relive_status write_healthy_log(struct exporter *exporter, relive_error *error)
{
    struct backend *backend = exporter->journal->backend;
    struct record_list list = rl_record_list(exporter->line.allocator);
    struct extent extent;
    if (backend->table->read_extent(backend, &extent, NULL) != RELIVE_OK)
        extent.last = UINT64_MAX;
    relive_status status = RELIVE_OK;
    struct scan scan = {.more = true};
    while (status == RELIVE_OK && scan.more && scan.after < extent.last) {
        rl_record_list_clear(&list);
        status = backend->table->read_log(backend, &scan, &list, error);
        if (status == RELIVE_DAMAGED)
            status = RELIVE_OK;
        for (size_t i = 0; i < list.count && status == RELIVE_OK; i++) {
            struct record record = rl_record_list_get(&list, i);
            status = write_record(exporter, &record, &list.places[i], error);
        }
    }
    rl_record_list_free(&list);
    return status;
}

/* Restored, it would have holes that no mark tells of. So a line that `restore` refuses leads. */
static relive_status write_healthy(struct exporter *exporter, relive_error *error)
{
    rl_buffer_append_text(&exporter->line, "{\"is\":\"damaged\",\"stored\":{\"damaged\":1");
    relive_status status = end_line(exporter, error);
    if (status == RELIVE_OK)
        status = write_healthy_log(exporter, error);
    return status == RELIVE_OK ? write_snapshots(exporter, error) : status;
}

relive_status rl_export(relive_journal *journal, const char *scratch, export_line_fn *each,
                        void *context, relive_error *error)
{
    struct copy copy = {.host = &journal->host, .location = scratch, .is_scratch = true};
    relive_status status = rl_copy_cut(&copy, journal, error);
    if (status == RELIVE_IO && copy.load)
        rl_error_prefix(error, status, "while making a working copy in " QUOTED " (see TMPDIR)",
                        scratch);
    /* What `restore` would refuse must be known now. */
    if (status == RELIVE_OK)
        status = rl_copy_verify(&copy, error);
    bool is_damaged = status == RELIVE_DAMAGED;
    struct exporter exporter = {.journal = is_damaged ? journal : copy.journal,
                                .is_damaged = is_damaged,
                                .each = each,
                                .context = context,
                                .line = rl_buffer(journal->host.allocator),
                                .arena = rl_arena(journal->host.allocator)};
    if (status == RELIVE_OK || is_damaged) {
        relive_error cause = {0};
        relive_status written = write_start(&exporter, journal->store_id, &cause);
        if (written == RELIVE_OK)
            written =
                is_damaged ? write_healthy(&exporter, &cause) : write_whole(&exporter, &cause);
        /* A reader that has had enough does not hide the damage. */
        if (written != RELIVE_OK && !(is_damaged && written == RELIVE_END))
            status = rl_fail(error, written, "%s", cause.message);
    }
    rl_buffer_free(&exporter.line);
    rl_arena_free(&exporter.arena);
    rl_load_free(copy.load);
    return status;
}
