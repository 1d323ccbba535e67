-- What a store holds. See docs/postgres-schema.md.
-- Unsigned numbers are kept as the bigint with the same bits. Times are microseconds since 1970 UTC.

-- One row. A commit locks it until it ends, so positions rise in the order of commits.
CREATE TABLE store (
    version integer NOT NULL,
    id uuid NOT NULL,
    position bigint NOT NULL DEFAULT 0, -- the last that was given out
    recorded bigint NOT NULL DEFAULT 0, -- the newest stamp
    -- Totals, as a fold of the records.
    events bigint NOT NULL DEFAULT 0,
    actors bigint NOT NULL DEFAULT 0,
    deletions bigint NOT NULL DEFAULT 0,
    turn_position bigint NOT NULL DEFAULT 0,
    -- How far records have been written again.
    rewritten_to bigint NOT NULL DEFAULT 0,
    rewrites bigint NOT NULL DEFAULT 0,
    forgotten_from bigint NOT NULL DEFAULT 0,
    forgotten_before bigint NOT NULL DEFAULT 0
);

-- The log. The columns but `position`, `recorded` and `record` are derived from those three.
CREATE TABLE records (
    position bigint PRIMARY KEY, -- the record's last
    recorded bigint NOT NULL,
    seq bigint NOT NULL,         -- the actor's number after it
    checksum bigint NOT NULL,
    name_key bigint NOT NULL,    -- a hash of the actor's or the type's name
    command_key bigint,          -- a hash of the name and the command id that it answers
    deleted_to bigint,           -- of a trim or an erasure
    event_count integer NOT NULL,
    subjects smallint NOT NULL,  -- what finds it: 2 history, 4 command, 8 deletion, 16 schema, 32 loss
    actor text COLLATE "C",      -- NULL in the store's own records
    record bytea NOT NULL
);
CREATE INDEX records_of_actor ON records (name_key, position) WHERE subjects & 2 <> 0;
CREATE INDEX records_of_command ON records (command_key, position) WHERE command_key IS NOT NULL;
CREATE INDEX records_of_note ON records (name_key, position) WHERE subjects & 56 <> 0;

-- Pending work, as a fold of the log. `key` and `due` are the ranks of journal/agenda/span.h.
CREATE TABLE agenda (
    position bigint NOT NULL,
    checksum bigint NOT NULL,
    put_index integer NOT NULL,
    list smallint NOT NULL,
    shard smallint NOT NULL,
    key bytea PRIMARY KEY,
    due bytea,
    value bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX agenda_by_due ON agenda (due) WHERE due IS NOT NULL;
CREATE INDEX agenda_by_place ON agenda (list, position, put_index);
