/* The back end's table beyond commits and reads of the log, and what its parts share. */
#ifndef RELIVE_JOURNAL_POSTGRES_UPKEEP_H
#define RELIVE_JOURNAL_POSTGRES_UPKEEP_H

#include "journal/postgres/store.h"

/* ---- As in the back end's table, and the cluster's ---- */

/* agenda.c */
relive_status rl_pg_read_agenda(struct backend *backend, struct agenda_span *span,
                                struct agenda_page *page, relive_error *error);
relive_status rl_pg_read_new(struct cluster *cluster, uint8_t list, shard_set shards,
                             struct place *after, size_t limit, struct agenda_page *page,
                             bool *more, relive_error *error);

/* snapshots.c */
relive_status rl_pg_list_snapshots(struct backend *backend, struct slice name,
                                   struct snapshot_list *list, relive_error *error);
relive_status rl_pg_read_snapshot(struct backend *backend, struct slice name, uint64_t seq,
                                  struct snapshot_entry *entry, struct buffer *content,
                                  relive_error *error);
relive_status rl_pg_change_snapshots(struct backend *backend, const struct snapshot_change *changes,
                                     size_t count, relive_error *error);

/* verify.c and rebuild.c */
relive_status rl_pg_verify(struct backend *backend, relive_problem_fn *each, void *context,
                           relive_error *error);
relive_status rl_pg_rebuild(struct backend *backend, relive_error *error);

/* weigh.c */
relive_status rl_pg_weigh(struct backend *backend, struct space *space, relive_error *error);
relive_status rl_pg_read_near(struct backend *backend, uint64_t after, struct record_list *list,
                              relive_error *error);

/* compact.c and reclaim.c */
relive_status rl_pg_compact(struct backend *backend, uint64_t range_events, keep_fn *keep,
                            void *context, relive_error *error);
relive_status rl_pg_attend(struct backend *backend, const struct keeper *keeper,
                           struct health *health, relive_error *error);
/* Waits for a step that is running. For closing, also of a store that was never attended to. */
void rl_pg_stop_reclaiming(struct pg_store *store);

/* ---- Shared ---- */

/* The columns that a query of the agenda starts with, for the call below. */
#define PG_ENTRY_COLUMNS "position, put_index, checksum, list, shard, key, due"

enum pg_entry_column {
    PG_ENTRY_POSITION,
    PG_ENTRY_PUT_INDEX,
    PG_ENTRY_CHECKSUM,
    PG_ENTRY_LIST,
    PG_ENTRY_SHARD,
    PG_ENTRY_KEY,
    PG_ENTRY_DUE,
    PG_ENTRY_VALUE, /* which comes next */
};

/* The value is lent by the rows. False if the row is damaged. */
bool rl_pg_row_entry(const PGresult *rows, int row, struct agenda_entry *entry);

/* Removes what uploads that never finished have left, of the shards that are held. */
relive_status rl_pg_remove_stray_parts(struct pg_store *store, relive_error *error);

/* Binds the three parameters that the procedures of upkeep.sql and snapshots.sql begin with.
 * RELIVE_NOT_STORED unless it holds those shards. */
relive_status rl_pg_begin_write(struct pg_store *store, shard_set shards,
                                struct pg_parameters *parameters, relive_error *error);
/* Calls such a procedure, and frees the parameters. `is_done` gets its answer, and may be NULL. A
 * shard that was taken is RELIVE_NOT_STORED. */
relive_status rl_pg_write(struct pg_store *store, const struct pg_statement *statement,
                          struct pg_parameters *parameters, bool *is_done, relive_error *error);

/* Where a fold of records begins whose count of events may go below zero. */
#define PG_EVENTS_BIAS (UINT64_C(1) << 62)

/* Binds four parameters, in the order of the fields. */
void rl_pg_bind_totals(struct pg_parameters *parameters, const struct totals *totals);

#endif
