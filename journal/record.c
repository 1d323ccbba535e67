/* Reading and writing records, their subjects, the totals, and lists of records. */
#include "journal/record.h"

#include "base/hash.h"

#include "journal/metadata.h"
#include "journal/record_parse.h"
#include <stdlib.h>

enum {
    LIST_KEPT_BYTES = 4 << 20
};

/* A varint, that many bytes, and a NUL. */
static struct slice read_text(struct reader *reader)
{
    struct slice text = rl_read_sized(reader);
    if (rl_read_u8(reader) != 0)
        reader->failed = true;
    return text;
}

bool rl_record_read(struct reader *reader, struct record *record)
{
    if (!reader->failed && rl_record_parse(rl_slice(reader->at, reader->left), record)) {
        reader->at += record->bytes.size;
        reader->left -= record->bytes.size;
        return true;
    }
    *record = (struct record){0};
    reader->failed = true;
    reader->left = 0;
    return false;
}

static size_t body_size(const struct record *record)
{
    return 1 + rl_varint_size(record->name.size) + record->name.size + 1 +
           rl_varint_size(record->seq_before) + rl_varint_size(record->event_count) +
           record->sections.size;
}

size_t rl_record_header_size(const struct record *record)
{
    size_t body = body_size(record);
    return rl_varint_size(body) + body - record->sections.size;
}

uint8_t *rl_record_put_header(uint8_t *to, const struct record *record)
{
    to = rl_put_varint(to, body_size(record));
    *to++ = record->flags;
    to = rl_put_slice(rl_put_varint(to, record->name.size), record->name);
    *to++ = 0;
    return rl_put_varint(rl_put_varint(to, record->seq_before), record->event_count);
}

void rl_record_write(struct buffer *to, const struct record *record)
{
    uint8_t *room = rl_buffer_extend(to, rl_record_header_size(record) + record->sections.size);
    if (room)
        rl_put_slice(rl_record_put_header(room, record), record->sections);
}

void rl_record_write_epoch(struct buffer *to)
{
    rl_record_write(to, &(struct record){.flags = RECORD_SYSTEM | RECORD_END});
}

bool rl_record_find_section(const struct record *record, uint8_t tag, struct slice *bytes)
{
    struct reader sections = rl_reader(record->sections);
    for (struct section section; rl_section_read(&sections, &section);) {
        if (section.tag == tag) {
            *bytes = section.bytes;
            return true;
        }
    }
    return false;
}

bool rl_record_command_id(const struct record *record, struct slice *id)
{
    struct slice bytes;
    if (!(record->flags & RECORD_COMMAND) ||
        !rl_record_find_section(record, SECTION_COMMAND, &bytes))
        return false;
    struct reader reader = rl_reader(bytes);
    *id = read_text(&reader);
    return !reader.failed;
}

bool rl_record_erased_command(const struct record *record, struct slice *bytes)
{
    return rl_record_starts_with(record, SECTION_ERASED_COMMAND) &&
           rl_record_find_section(record, SECTION_ERASED_COMMAND, bytes) &&
           bytes->size == ERASED_COMMAND_BYTES;
}

bool rl_event_read(struct reader *sections, struct stored_event *event)
{
    event->metadata = rl_slice(NULL, 0);
    event->has_time = false;
    bool well_formed = true;
    for (struct section section; well_formed && rl_section_read(sections, &section);) {
        if (section.tag == SECTION_EVENT) {
            if (rl_message_parse(&event->message, section.bytes))
                return true;
            well_formed = false;
        } else if (section.tag == SECTION_METADATA) {
            event->metadata = section.bytes;
            well_formed = rl_metadata_is_well_formed(section.bytes);
        } else if (section.tag == SECTION_EVENT_TIME) {
            struct reader time = rl_reader(section.bytes);
            event->time = (int64_t)rl_read_u64(&time);
            well_formed = event->has_time = !time.failed;
        }
    }
    if (!well_formed)
        *sections = (struct reader){.failed = true};
    return false;
}

enum deletion_flag {
    DELETION_STANDS_IN = 1,
    DELETION_GONE = 2,
    DELETION_ERASED = 4,
};

bool rl_record_deletion(const struct record *record, struct deletion *deletion)
{
    struct slice bytes;
    if (!(record->flags & RECORD_DELETION) ||
        !rl_record_find_section(record, SECTION_DELETION, &bytes))
        return false;
    struct reader reader = rl_reader(bytes);
    deletion->deleted_to = rl_read_varint(&reader);
    deletion->events = rl_read_varint(&reader);
    uint8_t flags = rl_read_u8(&reader);
    deletion->stands_in = flags & DELETION_STANDS_IN;
    deletion->is_gone = flags & DELETION_GONE;
    deletion->is_erased = flags & DELETION_ERASED;
    deletion->replaces = deletion->stands_in ? rl_read_varint(&reader) : 0;
    return !reader.failed && deletion->deleted_to <= record->seq_before;
}

struct slice rl_deletion_put(uint8_t to[DELETION_MAX_BYTES], const struct deletion *deletion)
{
    size_t size = rl_varint_size(deletion->deleted_to) + rl_varint_size(deletion->events) + 1;
    if (deletion->stands_in)
        size += rl_varint_size(deletion->replaces);
    uint8_t *at = rl_section_put_header(to, SECTION_DELETION, size);
    at = rl_put_varint(rl_put_varint(at, deletion->deleted_to), deletion->events);
    *at++ = (deletion->stands_in ? DELETION_STANDS_IN : 0) |
            (deletion->is_gone ? DELETION_GONE : 0) | (deletion->is_erased ? DELETION_ERASED : 0);
    if (deletion->stands_in)
        rl_put_varint(at, deletion->replaces);
    return rl_slice(to, rl_section_size(size));
}

size_t rl_record_subjects(const struct record *record, struct subject subjects[RECORD_MAX_SUBJECTS])
{
    size_t count = 0;
    if (record->flags & RECORD_LOSS)
        subjects[count++] = (struct subject){.kind = SUBJECT_LOSS, .name = record->name};
    if (record->flags & RECORD_SYSTEM) {
        if (record->name.size)
            subjects[count++] = (struct subject){.kind = SUBJECT_SCHEMA, .name = record->name};
        return count;
    }
    if (rl_record_is_history(record))
        subjects[count++] = (struct subject){.kind = SUBJECT_HISTORY, .name = record->name};
    if (record->flags & RECORD_DELETION)
        subjects[count++] = (struct subject){.kind = SUBJECT_DELETION, .name = record->name};
    struct slice id;
    if ((record->flags & RECORD_END) && rl_record_command_id(record, &id))
        subjects[count++] = (struct subject){SUBJECT_COMMAND, record->name, id, false};
    else if (rl_record_erased_command(record, &id))
        subjects[count++] = (struct subject){SUBJECT_COMMAND, record->name, id, true};
    return count;
}

static bool is_same_id(const struct subject *stored, const struct subject *wanted)
{
    if (!stored->is_erased || wanted->is_erased)
        return rl_slice_equal(stored->id, wanted->id);
    uint8_t hash[16];
    rl_hash_wide(wanted->id, hash);
    return memcmp(stored->id.data + sizeof(uint64_t), hash, sizeof hash) == 0;
}

/* By value, so that the caller's record can stay in registers. */
OUT_OF_LINE static bool has_subject(struct record record, const struct subject *subject)
{
    struct subject subjects[RECORD_MAX_SUBJECTS];
    size_t count = rl_record_subjects(&record, subjects);
    for (size_t i = 0; i < count; i++)
        if (subjects[i].kind == subject->kind)
            return subject->kind != SUBJECT_COMMAND || is_same_id(&subjects[i], subject);
    return false;
}

bool rl_record_matches(const struct record *record, const struct subject *subject)
{
    if (!rl_short_equal(record->name, subject->name))
        return false;
    if (subject->kind == SUBJECT_HISTORY)
        return !(record->flags & RECORD_SYSTEM) && rl_record_is_history(record);
    return has_subject(*record, subject);
}

uint64_t rl_subject_hash(const struct subject *subject)
{
    if (subject->is_erased)
        return rl_get_u64(subject->id.data);
    uint64_t hash = rl_hash(subject->name, subject->kind);
    return subject->kind == SUBJECT_COMMAND ? rl_hash(subject->id, hash) : hash;
}

void rl_totals_add(struct totals *totals, const struct record *record, uint64_t position)
{
    if (record->flags & RECORD_SYSTEM)
        return;
    if (position > totals->position)
        totals->position = position;
    totals->events += record->event_count;
    if (record->event_count && record->seq_before == 0)
        totals->actors++;
    if (!(record->flags & RECORD_DELETION))
        return;
    totals->deletions++;
    struct deletion deletion;
    if (rl_record_deletion(record, &deletion)) {
        /* Where damage hid the events, there are fewer to take off. */
        totals->events -= deletion.events < totals->events ? deletion.events : totals->events;
        totals->actors += deletion.stands_in;
        totals->deletions += deletion.replaces;
    }
}

OUT_OF_LINE static bool grow_places(struct record_list *list, size_t needed)
{
    struct record_place *places =
        rl_grow_array(list->bytes.allocator, list->places, &list->capacity, needed, sizeof *places);
    if (places)
        list->places = places;
    return places;
}

bool rl_record_list_add(struct record_list *list, struct slice bytes, uint64_t position,
                        int64_t recorded)
{
    if (list->count == list->capacity && !grow_places(list, list->count + 1))
        return false;
    size_t offset = list->bytes.size;
    uint8_t *room = rl_buffer_extend(&list->bytes, bytes.size);
    if (!room)
        return false;
    rl_put_slice(room, bytes);
    list->places[list->count++] = (struct record_place){position, recorded, offset};
    return true;
}

struct record rl_record_list_get(const struct record_list *list, size_t index)
{
    return rl_record_list_parse(list, index);
}

static int compare_places(const void *left, const void *right)
{
    const struct record_place *a = left, *b = right;
    return (a->position > b->position) - (a->position < b->position);
}

void rl_record_list_sort(struct record_list *list, size_t first)
{
    if (list->count > first)
        qsort(list->places + first, list->count - first, sizeof *list->places, compare_places);
}

void rl_record_list_clear(struct record_list *list)
{
    rl_buffer_reset(&list->bytes, LIST_KEPT_BYTES);
    list->count = 0;
}

void rl_record_list_free(struct record_list *list)
{
    rl_buffer_free(&list->bytes);
    rl_release(list->bytes.allocator, list->places);
    *list = rl_record_list(list->bytes.allocator);
}
