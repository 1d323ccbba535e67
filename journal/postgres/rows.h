/* Records and changes to the agenda as rows, on their way into the tables and out of them. */
#ifndef RELIVE_JOURNAL_POSTGRES_ROWS_H
#define RELIVE_JOURNAL_POSTGRES_ROWS_H

#include "journal/cluster.h"
#include "journal/postgres/connection.h"
#include "journal/record.h"

/* What `records` derives from a record. */
struct pg_record_columns {
    uint64_t seq;
    uint64_t name_key;
    bool has_command;
    uint64_t command_key;
    bool has_deletion;
    uint64_t deleted_to;
    unsigned subjects;  /* 1 << each subject_kind that finds it */
    struct slice actor; /* empty for NULL */
};

struct pg_record_columns rl_pg_record_columns(const struct record *record);
/* What `name_key` holds, or for a command, `command_key`. */
uint64_t rl_pg_subject_key(const struct subject *subject);

/* The server gives out positions and stamps, so it mixes them in by exclusive or. */
uint64_t rl_pg_record_checksum(struct slice bytes, uint64_t position, int64_t recorded);
uint64_t rl_pg_entry_checksum(const struct agenda_entry *entry);

/* The arrays of the SQL function add_records. */
struct pg_record_rows {
    struct pg_array positions, stamps, seqs, hashes, name_keys, command_keys, deleted_tos,
        event_counts, subject_sets, names, contents;
};

struct pg_record_rows rl_pg_record_rows(const struct allocator *allocator);
/* The position counts from the function's `base`. Give every row a stamp, or give all NULL. */
void rl_pg_record_rows_add(struct pg_record_rows *rows, const struct record *record,
                           uint64_t position, const int64_t *recorded);
/* Binds 11 parameters, and frees the rows. */
void rl_pg_bind_record_rows(struct pg_parameters *parameters, struct pg_record_rows *rows);
void rl_pg_record_rows_free(struct pg_record_rows *rows);

/* The arrays of the SQL function change_agenda. */
struct pg_change_rows {
    bool is_guarded; /* no rewind may have come after `rewound_by`: see LIST_REWINDS */
    uint64_t rewound_by;
    struct pg_array positions, put_indexes, hashes, keys, dues, contents;
    shard_set puts[AGENDA_LIST_COUNT]; /* for each list, the shards that get entries */
    shard_set replaced;                /* the shards of the keys that may lose an entry */
};

struct pg_change_rows rl_pg_change_rows(const struct allocator *allocator);
/* Adds the record's changes, if it has any. False if they are malformed. */
bool rl_pg_change_rows_add(struct pg_change_rows *rows, const struct record *record,
                           uint64_t position);
/* Binds 6 parameters, and frees the rows. */
void rl_pg_bind_change_rows(struct pg_parameters *parameters, struct pg_change_rows *rows);
void rl_pg_change_rows_free(struct pg_change_rows *rows);

/* The columns that a query starts with, for the call below. */
#define PG_RECORD_COLUMNS "position, recorded, checksum, record"

/* The record borrows from the rows. False if it is damaged; the position is set all the same. */
bool rl_pg_row_record(const PGresult *rows, int row, struct record *record, uint64_t *position,
                      int64_t *recorded);

#endif
