-- Writing records again, mending what is derived from them, and loading a new store.

-- One row. Whoever replaces records locks it, after the shards and before `store`.
CREATE TABLE rewritten (
    vacant bigint NOT NULL DEFAULT 0, -- positions that no record takes
    -- The totals in `store`, less what the records that are left add up to.
    events bigint NOT NULL DEFAULT 0,
    actors bigint NOT NULL DEFAULT 0,
    deletions bigint NOT NULL DEFAULT 0,
    turn_position bigint NOT NULL DEFAULT 0
);
INSERT INTO rewritten DEFAULT VALUES;

-- For each shard, the last pass through all its records, as of when that began.
CREATE TABLE passes (
    shard smallint PRIMARY KEY,
    position bigint NOT NULL DEFAULT 0, -- they hold no put that was dead by this one
    waste bigint NOT NULL DEFAULT 0     -- positions without a retained event, in the whole log
);
INSERT INTO passes SELECT generate_series(0, 63);

-- Statistics would keep samples of these past an erasure.
ALTER TABLE records ALTER record SET STATISTICS 0;
ALTER TABLE agenda ALTER value SET STATISTICS 0;

-- Without a node, the caller is a load, whose one transaction has made these tables.
CREATE FUNCTION begin_write(node bigint, shard_numbers bigint[], epochs bigint[])
RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF node IS NOT NULL THEN
        PERFORM fence(node, shard_numbers, epochs);
    ELSIF txid_current_if_assigned() IS NULL THEN
        RAISE 'the connection was lost, and with it all that was loaded';
    END IF;
END $$;

-- Removes records and adds what is kept of them. It does nothing unless they are all as they were
-- read, so no caller can bring back what another has dropped.
CREATE PROCEDURE replace_records(
    node bigint, shard_numbers bigint[], epochs bigint[],
    old_positions bigint[], old_checksums bigint[], vacated bigint, forgets_from bigint,
    more_events bigint, more_actors bigint, more_deletions bigint, last_turn bigint,
    positions bigint[], stamps bigint[], seqs bigint[], hashes bigint[], name_keys bigint[],
    command_keys bigint[], deleted_tos bigint[], event_counts bigint[], subject_sets bigint[],
    names text[], contents bytea[],
    INOUT is_done boolean DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM begin_write(node, shard_numbers, epochs);
    UPDATE rewritten
    SET vacant = vacant + vacated, events = events + more_events, actors = actors + more_actors,
        deletions = deletions + more_deletions, turn_position = greatest(turn_position, last_turn);
    WITH removed AS (
        DELETE FROM records WHERE position = ANY (old_positions) RETURNING position, checksum
    )
    SELECT array_agg(checksum ORDER BY position) IS NOT DISTINCT FROM old_checksums INTO is_done
    FROM removed;
    IF NOT is_done THEN
        ROLLBACK;
        RETURN;
    END IF;
    PERFORM add_records(0, 0, positions, stamps, seqs, hashes, name_keys, command_keys,
                        deleted_tos, event_counts, subject_sets, names, contents);
    UPDATE store
    SET rewrites = rewrites + 1,
        rewritten_to = greatest(rewritten_to, old_positions[cardinality(old_positions)]),
        forgotten_from = CASE WHEN forgets_from = 0 THEN forgotten_from
                              WHEN forgotten_before = 0 THEN forgets_from
                              ELSE least(forgotten_from, forgets_from) END,
        forgotten_before = CASE WHEN forgets_from = 0 THEN forgotten_before ELSE position END;
    COMMIT;
END $$;

CREATE PROCEDURE end_pass(
    node bigint, shard_numbers bigint[], epochs bigint[],
    passed bigint, last_position bigint, last_waste bigint
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM begin_write(node, shard_numbers, epochs);
    PERFORM FROM rewritten FOR UPDATE;
    UPDATE passes SET position = last_position, waste = last_waste
    WHERE (passed >> shard) & 1 = 1 AND position <= last_position;
    COMMIT;
END $$;

-- Puts right what an audit has found wrong, unless the log has changed since. A key without a value
-- has no entry, and totals that are NULL stay.
CREATE PROCEDURE mend(
    node bigint, shard_numbers bigint[], epochs bigint[],
    seen_position bigint, seen_rewrites bigint,
    all_events bigint, all_actors bigint, all_deletions bigint, last_turn bigint,
    positions bigint[], stamps bigint[], seqs bigint[], hashes bigint[], name_keys bigint[],
    command_keys bigint[], deleted_tos bigint[], event_counts bigint[], subject_sets bigint[],
    names text[], contents bytea[],
    put_positions bigint[], put_indexes bigint[], put_checksums bigint[], keys bytea[],
    dues bytea[], put_contents bytea[],
    INOUT is_done boolean DEFAULT NULL
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM begin_write(node, shard_numbers, epochs);
    PERFORM FROM rewritten FOR UPDATE;
    UPDATE store
    SET events = coalesce(all_events, events), actors = coalesce(all_actors, actors),
        deletions = coalesce(all_deletions, deletions),
        turn_position = coalesce(last_turn, turn_position)
    WHERE position = seen_position AND rewrites = seen_rewrites;
    is_done := FOUND;
    IF is_done THEN
        DELETE FROM records WHERE position = ANY (positions);
        PERFORM add_records(0, 0, positions, stamps, seqs, hashes, name_keys, command_keys,
                            deleted_tos, event_counts, subject_sets, names, contents);
        DELETE FROM agenda WHERE key = ANY (keys);
        INSERT INTO agenda (position, put_index, checksum, list, shard, key, due, value)
        SELECT place, put_index, checksum, get_byte(key, 1), get_byte(key, 17) % 64, key, due, value
        FROM unnest(put_positions, put_indexes, put_checksums, keys, dues, put_contents)
             AS given (place, put_index, checksum, key, due, value)
        WHERE value IS NOT NULL;
    END IF;
    COMMIT;
END $$;

CREATE PROCEDURE load_records(
    positions bigint[], stamps bigint[], seqs bigint[], hashes bigint[], name_keys bigint[],
    command_keys bigint[], deleted_tos bigint[], event_counts bigint[], subject_sets bigint[],
    names text[], contents bytea[],
    change_positions bigint[], put_indexes bigint[], change_hashes bigint[], keys bytea[],
    dues bytea[], change_contents bytea[]
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM begin_write(NULL, NULL, NULL);
    PERFORM add_records(0, 0, positions, stamps, seqs, hashes, name_keys, command_keys,
                        deleted_tos, event_counts, subject_sets, names, contents);
    PERFORM change_agenda(0, change_positions, put_indexes, change_hashes, keys, dues,
                          change_contents);
END $$;

CREATE PROCEDURE seal_load(
    last_position bigint, last_stamp bigint, last_vacant bigint, all_vacant bigint,
    forgets_from bigint, forgets_before bigint,
    all_events bigint, all_actors bigint, all_deletions bigint, last_turn bigint,
    more_events bigint, more_actors bigint, more_deletions bigint, last_carried_turn bigint
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM begin_write(NULL, NULL, NULL);
    UPDATE store
    SET position = last_position, recorded = last_stamp, rewritten_to = last_vacant,
        forgotten_from = forgets_from, forgotten_before = forgets_before, events = all_events,
        actors = all_actors, deletions = all_deletions, turn_position = last_turn;
    UPDATE rewritten
    SET vacant = all_vacant, events = more_events, actors = more_actors,
        deletions = more_deletions, turn_position = last_carried_turn;
    ANALYZE records, agenda, snapshots;
END $$;
