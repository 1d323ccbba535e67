/* Reading an export into a new store. Of each line it takes the check, and the object "stored". */
#include "recovery/copy/copy.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/number_text.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    READ_BYTES = 256 << 10
};

/* Well past the largest turn or snapshot, as both JSON and base64. */
#define LINE_MAX_BYTES ((size_t)2 << 30)
#define LINE_OPENING "{\"is\":\""

struct reading {
    struct copy *copy;
    int descriptor;
    struct buffer input;
    size_t start; /* of the next line */
    bool has_ended;
    uint64_t number; /* of the line at hand */
    uint64_t check;
    struct arena arena;
    struct buffer name;
    struct buffer bytes;
    const struct json *object; /* whose members are being read */
    const char *bad_member;    /* the last that was missing or malformed */
};

static relive_status read_more(struct reading *reading, relive_error *error)
{
    struct buffer *input = &reading->input;
    if (reading->start) {
        input->size -= reading->start;
        memmove(input->data, input->data + reading->start, input->size);
        reading->start = 0;
    }
    if (input->size > LINE_MAX_BYTES)
        return rl_fail(error, RELIVE_DAMAGED, "it is longer than the limit of %zu bytes",
                       LINE_MAX_BYTES);
    uint8_t *room = rl_buffer_reserve(input, READ_BYTES);
    if (!room)
        return rl_fail(error, RELIVE_NO_MEMORY,
                       "memory ran out after %zu bytes of it; the limit for a line is %zu",
                       input->size, LINE_MAX_BYTES);
    ssize_t size = read(reading->descriptor, room, READ_BYTES);
    if (size < 0)
        return errno == EINTR ? RELIVE_OK : rl_fail_errno(error, errno, "cannot read it");
    input->size += (size_t)size;
    reading->has_ended = size == 0;
    return RELIVE_OK;
}

/* Without its line break. RELIVE_END if there is none. */
static relive_status next_line(struct reading *reading, struct slice *line, relive_error *error)
{
    const struct buffer *input = &reading->input;
    reading->number++;
    rl_arena_reset(&reading->arena);
    for (size_t searched = 0;;) {
        size_t size = input->size - reading->start;
        const uint8_t *start = size ? input->data + reading->start : NULL;
        const uint8_t *end = size ? memchr(start + searched, '\n', size - searched) : NULL;
        /* The first line is short, and what is no export need have no line break. */
        bool is_foreign =
            size > READ_BYTES &&
            (reading->number == 1 || memcmp(start, LINE_OPENING, strlen(LINE_OPENING)) != 0);
        if (end || reading->has_ended || is_foreign) {
            *line = rl_slice(start, end ? (size_t)(end - start) : size);
            reading->start += line->size + (end != NULL);
            line->size -= line->size && start[line->size - 1] == '\r';
            return size ? RELIVE_OK : RELIVE_END;
        }
        searched = size;
        relive_status status = read_more(reading, error);
        if (status != RELIVE_OK)
            return status;
    }
}

static uint64_t take_magnitude(struct reading *reading, const char *key, bool *is_negative)
{
    const struct json *member = rl_json_member(reading->object, key);
    struct decimal decimal = {0};
    uint64_t value = 0;
    if (!member || member->kind != JSON_NUMBER || !rl_decimal_parse(member->text, &decimal) ||
        rl_decimal_to_integer(&decimal, &value) != INTEGER_FITS ||
        (decimal.negative && !is_negative))
        reading->bad_member = key;
    if (is_negative)
        *is_negative = decimal.negative;
    return value;
}

static uint64_t take_count(struct reading *reading, const char *key)
{
    return take_magnitude(reading, key, NULL);
}

static int64_t take_time(struct reading *reading)
{
    bool is_negative;
    uint64_t magnitude = take_magnitude(reading, "us", &is_negative);
    return (int64_t)(is_negative ? 0 - magnitude : magnitude);
}

static struct slice take_bytes(struct reading *reading, const char *key, struct buffer *room)
{
    const struct json *member = rl_json_member(reading->object, key);
    rl_buffer_clear(room);
    if (!member || member->kind != JSON_STRING || !rl_base64_decode(room, member->text))
        reading->bad_member = key;
    return rl_buffer_slice(room);
}

static relive_status check_members(const struct reading *reading, relive_error *error)
{
    if (reading->name.failed || reading->bytes.failed)
        return rl_no_memory(error);
    if (reading->bad_member)
        return rl_fail(error, RELIVE_DAMAGED, "\"%s\" is missing or malformed",
                       reading->bad_member);
    return RELIVE_OK;
}

static relive_status parse_object(struct reading *reading, struct slice text, relive_error *error)
{
    relive_status status = rl_json_parse(text, 2, &reading->arena, &reading->object, error);
    return status == RELIVE_INVALID ? rl_context(error, RELIVE_DAMAGED, "it is malformed") : status;
}

static relive_status read_start(struct reading *reading, relive_error *error)
{
    struct slice line = {0}, opening = rl_slice_of(EXPORT_OPENING);
    relive_status status = next_line(reading, &line, error);
    if (status != RELIVE_OK && status != RELIVE_END)
        return status;
    if (line.size < opening.size || memcmp(line.data, opening.data, opening.size) != 0)
        return rl_fail(error, RELIVE_NOT_A_STORE,
                       "this is not what `relive export` writes; unpack it if it is compressed, "
                       "and use `relive import` for other files");
    /* Before the rest of the line, which a later format may shape as it likes. */
    struct reader rest = rl_reader(rl_slice(line.data + opening.size, line.size - opening.size));
    struct decimal decimal;
    uint64_t format = 0;
    if (!rl_decimal_parse(rl_read_digits(&rest), &decimal) ||
        rl_decimal_to_integer(&decimal, &format) != INTEGER_FITS || !format)
        return rl_fail(error, RELIVE_DAMAGED, "it names no format");
    if (format > EXPORT_FORMAT)
        return rl_fail(error, RELIVE_NEWER_FORMAT,
                       "the export has format %" PRIu64 ", which is newer than format %d of this "
                       "version of Relive; upgrade Relive",
                       format, EXPORT_FORMAT);
    status = parse_object(reading, line, error);
    if (status != RELIVE_OK)
        return status;
    if (take_count(reading, "relive_export") != format) /* more than digits */
        reading->bad_member = "relive_export";
    reading->check = take_count(reading, "max_bytes");
    return check_members(reading, error);
}

/* Leaves the line's "stored" as the object at hand. */
static relive_status open_line(struct reading *reading, struct slice line, relive_error *error)
{
    char expected[2 * EXPORT_CHECK_BYTES];
    size_t size = line.size > EXPORT_CHECK_BYTES ? line.size - EXPORT_CHECK_BYTES : 0;
    reading->check = rl_hash(rl_slice(line.data, size), reading->check);
    snprintf(expected, sizeof expected, EXPORT_CHECK, reading->check);
    /* It holds only numbers and base64, so the last brace that opens is its own. */
    const uint8_t *stored = size ? memrchr(line.data, '{', size) : NULL;
    if (!stored || memcmp(line.data + size, expected, EXPORT_CHECK_BYTES) != 0)
        return rl_fail(error, RELIVE_DAMAGED,
                       "it fails its check: the export was cut short or altered here, or a line "
                       "before this one is missing; use an untouched copy");
    return parse_object(reading, rl_slice(stored, (size_t)(line.data + size - stored)), error);
}

static relive_status read_record(struct reading *reading, relive_error *error)
{
    uint64_t position = take_count(reading, "at");
    int64_t recorded = take_time(reading);
    struct slice bytes = take_bytes(reading, "record", &reading->bytes);
    relive_status status = check_members(reading, error);
    return status == RELIVE_OK
               ? rl_load_record(reading->copy->load, bytes, position, recorded, error)
               : status;
}

static relive_status read_snapshot(struct reading *reading, relive_error *error)
{
    struct snapshot_entry entry = {0};
    entry.name = take_bytes(reading, "name", &reading->name);
    entry.seq = take_count(reading, "seq");
    entry.position = take_count(reading, "at");
    entry.time = take_time(reading);
    entry.state_version = (uint32_t)take_count(reading, "state_version");
    entry.partial_for = take_count(reading, "partial_for");
    struct slice content = take_bytes(reading, "snapshot", &reading->bytes);
    relive_status status = check_members(reading, error);
    return status == RELIVE_OK ? rl_load_snapshot(reading->copy->load, &entry, content, error)
                               : status;
}

static relive_status read_end(struct reading *reading, relive_error *error)
{
    struct totals totals;
    struct forgotten forgotten;
    uint64_t last = take_count(reading, "end");
    totals.position = take_count(reading, "position");
    totals.events = take_count(reading, "events");
    totals.actors = take_count(reading, "actors");
    totals.deletions = take_count(reading, "deletions");
    forgotten.from = take_count(reading, "forgotten_from");
    forgotten.before = take_count(reading, "forgotten_before");
    relive_status status = check_members(reading, error);
    struct slice line = {0};
    while (status == RELIVE_OK && !line.size)
        status = next_line(reading, &line, error);
    if (status == RELIVE_OK)
        return rl_fail(error, RELIVE_DAMAGED,
                       "it comes after the export's end; restore one export at a time");
    if (status != RELIVE_END)
        return status;
    rl_load_set_forgotten(reading->copy->load, forgotten);
    return rl_load_seal(reading->copy->load, last, &totals, &reading->copy->journal, error);
}

static relive_status read_line(struct reading *reading, relive_error *error)
{
    struct slice line;
    relive_status status = next_line(reading, &line, error);
    if (status == RELIVE_END)
        return rl_fail(error, RELIVE_DAMAGED,
                       "the export stops here, without its last line: it was cut short; use a "
                       "whole copy");
    if (status == RELIVE_OK)
        status = open_line(reading, line, error);
    if (status != RELIVE_OK)
        return status;
    if (rl_json_member(reading->object, "damaged"))
        return rl_fail(error, RELIVE_DAMAGED,
                       "this export is of a damaged store, and may lack events; run 'relive "
                       "recover --salvage' on that store, or use an earlier export");
    if (rl_json_member(reading->object, "record"))
        return read_record(reading, error);
    return rl_json_member(reading->object, "snapshot") ? read_snapshot(reading, error)
                                                       : read_end(reading, error);
}

relive_status rl_copy_export(struct copy *copy, int descriptor, const char *name,
                             relive_error *error)
{
    const struct allocator *allocator = copy->host->allocator;
    struct reading reading = {.copy = copy,
                              .descriptor = descriptor,
                              .input = rl_buffer(allocator),
                              .arena = rl_arena(allocator),
                              .name = rl_buffer(allocator),
                              .bytes = rl_buffer(allocator)};
    relive_status status = read_start(&reading, error);
    relive_status begun =
        status == RELIVE_OK ? rl_copy_begin(copy, reading.check, error) : RELIVE_OK;
    while (status == RELIVE_OK && begun == RELIVE_OK && !copy->journal)
        status = read_line(&reading, error);
    rl_buffer_free(&reading.input);
    rl_arena_free(&reading.arena);
    rl_buffer_free(&reading.name);
    rl_buffer_free(&reading.bytes);
    return status == RELIVE_OK
               ? begun
               : rl_context(error, status, QUOTED ", line %" PRIu64, name, reading.number);
}
