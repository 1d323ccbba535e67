-- Adding records, and folding them into the agenda. journal/postgres/rows.h makes the arrays.

-- Positions count from `base`. A record without a stamp of its own gets `stamp`.
CREATE FUNCTION add_records(
    base bigint, stamp bigint, positions bigint[], stamps bigint[], seqs bigint[], hashes bigint[],
    name_keys bigint[], command_keys bigint[], deleted_tos bigint[], event_counts bigint[],
    subject_sets bigint[], names text[], contents bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    -- In a select list, unnest yields the rows as it goes; in FROM it would first store them all.
    INSERT INTO records (position, recorded, seq, checksum, name_key, command_key, deleted_to,
                         event_count, subjects, actor, record)
    SELECT base + place, coalesce(own_stamp, stamp), seq,
           hash # (base + place) # coalesce(own_stamp, stamp), name_key, command_key, deleted_to,
           event_count, subjects, name, content
    FROM (SELECT unnest(positions) AS place, unnest(stamps) AS own_stamp, unnest(seqs) AS seq,
                 unnest(hashes) AS hash, unnest(name_keys) AS name_key,
                 unnest(command_keys) AS command_key, unnest(deleted_tos) AS deleted_to,
                 unnest(event_counts) AS event_count, unnest(subject_sets) AS subjects,
                 unnest(names) AS name, unnest(contents) AS content) AS given;
END $$;

-- A change without a value removes. Of the changes to one key, the last counts. A key that ends
-- after its owner is completed by its place, as every due is.
CREATE FUNCTION change_agenda(
    base bigint, positions bigint[], put_indexes bigint[], hashes bigint[], keys bytea[],
    dues bytea[], contents bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH given AS (
        SELECT base + place AS position, put_index, due, value, turn,
               CASE WHEN length(key) = 18 THEN key || int8send(base + place) || int8send(put_index)
                    ELSE key END AS key,
               hash # ((base + place) << 8)
                    # CASE WHEN length(key) = 18 THEN base + place ELSE 0 END AS checksum
        FROM unnest(positions, put_indexes, hashes, keys, dues, contents)
             WITH ORDINALITY AS change (place, put_index, hash, key, due, value, turn)
    ), last AS (
        SELECT DISTINCT ON (key) * FROM given ORDER BY key, turn DESC
    ), removed AS (
        DELETE FROM agenda WHERE key = ANY (ARRAY(SELECT key FROM last WHERE value IS NULL))
    )
    INSERT INTO agenda (position, checksum, put_index, list, shard, key, due, value)
    SELECT position, checksum, put_index, get_byte(key, 1), get_byte(key, 17) % 64, key,
           due || int8send(position) || int4send(put_index::integer), value
    FROM last WHERE value IS NOT NULL
    ON CONFLICT (key) DO UPDATE
    SET position = excluded.position, checksum = excluded.checksum, put_index = excluded.put_index,
        due = excluded.due, value = excluded.value;
END $$;

-- A group of turns. It ends its own transaction, so no lock waits for the client to go on.
CREATE PROCEDURE commit_turns(
    node bigint, shard_numbers bigint[], epochs bigint[],
    now_us bigint, position_count bigint, more_events bigint, more_actors bigint,
    more_deletions bigint, last_turn bigint, news text,
    positions bigint[], stamps bigint[], seqs bigint[], hashes bigint[], name_keys bigint[],
    command_keys bigint[], deleted_tos bigint[], event_counts bigint[], subject_sets bigint[],
    names text[], contents bytea[],
    change_positions bigint[], put_indexes bigint[], change_hashes bigint[], keys bytea[],
    dues bytea[], change_contents bytea[], rewound_by bigint,
    INOUT base bigint DEFAULT NULL
) LANGUAGE plpgsql AS $$
DECLARE
    stamp bigint;
BEGIN
    PERFORM fence_commit(node, shard_numbers, epochs);
    UPDATE store
    SET position = position + position_count, recorded = greatest(recorded, now_us),
        events = greatest(events + more_events, 0), actors = actors + more_actors,
        deletions = deletions + more_deletions,
        turn_position = CASE WHEN last_turn > 0 THEN position + last_turn ELSE turn_position END
    RETURNING position - position_count, recorded INTO STRICT base, stamp;
    -- With the counter locked, every commit that comes before this one can be seen. The key is that
    -- of the one entry of list 12.
    IF rewound_by IS NOT NULL THEN
        IF EXISTS (SELECT FROM agenda
                   WHERE key = decode(rpad('010c', 68, '0'), 'hex') AND position > rewound_by) THEN
            RAISE 'a projection was started or reset on another node while history was trimmed';
        END IF;
    END IF;
    PERFORM add_records(base, stamp, positions, stamps, seqs, hashes, name_keys, command_keys,
                        deleted_tos, event_counts, subject_sets, names, contents);
    IF cardinality(keys) > 0 THEN
        PERFORM change_agenda(base, change_positions, put_indexes, change_hashes, keys, dues,
                              change_contents);
    END IF;
    PERFORM announce(news);
    COMMIT;
END $$;
