/* Turning records and their changes to the agenda into columns, and checking those read back. */
#include "journal/postgres/rows.h"

#include "base/hash.h"
#include "base/text.h"
#include "journal/agenda/change.h"
#include "journal/agenda/span.h"

/* How much of a rank comes before the place, which the server adds. */
enum {
    OWNED_RANK_BYTES = KEY_RANK_BYTES - 8 - 8,
    TIMED_RANK_BYTES = DUE_RANK_BYTES - 8 - 4,
};

static uint64_t name_key(struct slice name)
{
    return rl_hash(name, 0);
}

uint64_t rl_pg_subject_key(const struct subject *subject)
{
    return subject->kind == SUBJECT_COMMAND ? rl_subject_hash(subject) : name_key(subject->name);
}

static bool is_text(struct slice name)
{
    return !memchr(name.data, '\0', name.size) && rl_utf8_is_valid(name);
}

struct pg_record_columns rl_pg_record_columns(const struct record *record)
{
    struct pg_record_columns columns = {.seq = record->seq_before + record->event_count,
                                        .name_key = name_key(record->name)};
    struct subject subjects[RECORD_MAX_SUBJECTS];
    size_t count = rl_record_subjects(record, subjects);
    for (size_t i = 0; i < count; i++) {
        columns.subjects |= 1U << subjects[i].kind;
        if (subjects[i].kind == SUBJECT_COMMAND) {
            columns.has_command = true;
            columns.command_key = rl_pg_subject_key(&subjects[i]);
        }
    }
    struct deletion deletion;
    columns.has_deletion = rl_record_deletion(record, &deletion);
    columns.deleted_to = columns.has_deletion ? deletion.deleted_to : 0;
    if (!(record->flags & RECORD_SYSTEM) && is_text(record->name))
        columns.actor = record->name;
    return columns;
}

uint64_t rl_pg_record_checksum(struct slice bytes, uint64_t position, int64_t recorded)
{
    return rl_hash(bytes, 0) ^ position ^ (uint64_t)recorded;
}

/* The position is shifted, or it would cancel the `major` of a placed entry. */
uint64_t rl_pg_entry_checksum(const struct agenda_entry *entry)
{
    uint8_t head[1 + 16 + 8 + 4 + 1 + 4 + 8];
    head[0] = entry->key.list;
    rl_put_u64(head + 1, entry->key.owner.high);
    rl_put_u64(head + 9, entry->key.owner.low);
    rl_put_u64(head + 17, entry->key.minor);
    rl_put_u32(head + 25, entry->place.index);
    head[29] = entry->has_due;
    rl_put_u32(head + 30, entry->has_due ? entry->due.lane : 0);
    rl_put_u64(head + 34, entry->has_due ? (uint64_t)entry->due.time : 0);
    return rl_hash(entry->value, rl_hash(rl_slice(head, sizeof head), 0)) ^ entry->key.major ^
           entry->place.position << 8;
}

bool rl_pg_row_record(const PGresult *rows, int row, struct record *record, uint64_t *position,
                      int64_t *recorded)
{
    *position = (uint64_t)rl_pg_integer(rows, row, 0);
    *recorded = rl_pg_integer(rows, row, 1);
    struct slice bytes = rl_pg_bytes(rows, row, 3);
    struct reader reader = rl_reader(bytes);
    return (uint64_t)rl_pg_integer(rows, row, 2) ==
               rl_pg_record_checksum(bytes, *position, *recorded) &&
           rl_record_read(&reader, record) && !reader.left;
}

static void add_number(struct pg_array *array, bool is_given, uint64_t number)
{
    if (is_given)
        rl_pg_array_add_bigint(array, (int64_t)number);
    else
        rl_pg_array_add_null(array);
}

static void add_bytes(struct pg_array *array, bool is_given, struct slice bytes)
{
    if (is_given)
        rl_pg_array_add_bytes(array, bytes);
    else
        rl_pg_array_add_null(array);
}

/* Into the parameters if there are any, and else away. */
static void hand_over(struct pg_parameters *parameters, struct pg_array *const *arrays,
                      size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (parameters)
            rl_pg_bind_array(parameters, arrays[i]);
        rl_buffer_free(&arrays[i]->elements);
        *arrays[i] = rl_pg_array(arrays[i]->elements.allocator, arrays[i]->type);
    }
}

/* ---- Records ---- */

struct pg_record_rows rl_pg_record_rows(const struct allocator *allocator)
{
    struct pg_array numbers = rl_pg_array(allocator, PG_BIGINT);
    return (struct pg_record_rows){.positions = numbers,
                                   .stamps = numbers,
                                   .seqs = numbers,
                                   .hashes = numbers,
                                   .name_keys = numbers,
                                   .command_keys = numbers,
                                   .deleted_tos = numbers,
                                   .event_counts = numbers,
                                   .subject_sets = numbers,
                                   .names = rl_pg_array(allocator, PG_TEXT),
                                   .contents = rl_pg_array(allocator, PG_BYTEA)};
}

void rl_pg_record_rows_add(struct pg_record_rows *rows, const struct record *record,
                           uint64_t position, const int64_t *recorded)
{
    struct pg_record_columns columns = rl_pg_record_columns(record);
    add_number(&rows->positions, true, position);
    if (recorded)
        rl_pg_array_add_bigint(&rows->stamps, *recorded);
    add_number(&rows->seqs, true, columns.seq);
    add_number(&rows->hashes, true, rl_pg_record_checksum(record->bytes, 0, 0));
    add_number(&rows->name_keys, true, columns.name_key);
    add_number(&rows->command_keys, columns.has_command, columns.command_key);
    add_number(&rows->deleted_tos, columns.has_deletion, columns.deleted_to);
    add_number(&rows->event_counts, true, record->event_count);
    add_number(&rows->subject_sets, true, columns.subjects);
    add_bytes(&rows->names, columns.actor.size, columns.actor);
    add_bytes(&rows->contents, true, record->bytes);
}

void rl_pg_bind_record_rows(struct pg_parameters *parameters, struct pg_record_rows *rows)
{
    struct pg_array *const arrays[] = {&rows->positions,   &rows->stamps,       &rows->seqs,
                                       &rows->hashes,      &rows->name_keys,    &rows->command_keys,
                                       &rows->deleted_tos, &rows->event_counts, &rows->subject_sets,
                                       &rows->names,       &rows->contents};
    hand_over(parameters, arrays, COUNT_OF(arrays));
}

void rl_pg_record_rows_free(struct pg_record_rows *rows)
{
    rl_pg_bind_record_rows(NULL, rows);
}

/* ---- Changes to the agenda ---- */

struct pg_change_rows rl_pg_change_rows(const struct allocator *allocator)
{
    struct pg_array numbers = rl_pg_array(allocator, PG_BIGINT);
    struct pg_array bytes = rl_pg_array(allocator, PG_BYTEA);
    return (struct pg_change_rows){.positions = numbers,
                                   .put_indexes = numbers,
                                   .hashes = numbers,
                                   .keys = bytes,
                                   .dues = bytes,
                                   .contents = bytes};
}

/* The change was read as if at position 0. */
static void add_change(struct pg_change_rows *rows, const struct agenda_change *change,
                       uint64_t position)
{
    const struct agenda_entry *entry = &change->entry;
    struct rank key = rl_rank_by_key(&entry->key);
    struct rank due = rl_rank_by_due(entry->key.list, entry->due, entry->place);
    bool is_put = !change->is_remove;
    add_number(&rows->positions, is_put, position);
    add_number(&rows->put_indexes, is_put, entry->place.index);
    add_number(&rows->hashes, is_put, is_put ? rl_pg_entry_checksum(entry) : 0);
    add_bytes(&rows->keys, true,
              rl_slice(key.bytes, change->is_placed ? OWNED_RANK_BYTES : KEY_RANK_BYTES));
    add_bytes(&rows->dues, entry->has_due, rl_slice(due.bytes, TIMED_RANK_BYTES));
    add_bytes(&rows->contents, is_put, entry->value);

    shard_set shard = rl_shard_bit(rl_shard_of_owner(entry->key.owner));
    if (is_put && entry->key.list < AGENDA_LIST_COUNT)
        rows->puts[entry->key.list] |= shard;
    if (!change->is_placed && entry->key.list != LIST_KINDS && entry->key.list != LIST_REWINDS)
        rows->replaced |= shard;
    if (entry->key.list == LIST_REWINDS && entry->key.minor == 1 &&
        (!rows->is_guarded || entry->key.major < rows->rewound_by)) {
        rows->is_guarded = true;
        rows->rewound_by = entry->key.major;
    }
}

bool rl_pg_change_rows_add(struct pg_change_rows *rows, const struct record *record,
                           uint64_t position)
{
    if (!(record->flags & RECORD_AGENDA))
        return true;
    struct reader sections = rl_reader(record->sections);
    for (struct agenda_change change; rl_change_read(&sections, 0, &change);)
        add_change(rows, &change, position);
    return !sections.failed;
}

void rl_pg_bind_change_rows(struct pg_parameters *parameters, struct pg_change_rows *rows)
{
    struct pg_array *const arrays[] = {&rows->positions, &rows->put_indexes, &rows->hashes,
                                       &rows->keys,      &rows->dues,        &rows->contents};
    hand_over(parameters, arrays, COUNT_OF(arrays));
}

void rl_pg_change_rows_free(struct pg_change_rows *rows)
{
    rl_pg_bind_change_rows(NULL, rows);
}
