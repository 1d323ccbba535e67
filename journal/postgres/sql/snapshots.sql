-- Snapshots, and changing them.

CREATE TABLE snapshots (
    owner uuid NOT NULL, -- the digest of the name, which may be too long for an index
    seq bigint NOT NULL,
    position bigint NOT NULL,
    time bigint NOT NULL,
    state_version bigint NOT NULL,
    partial_for bigint NOT NULL,
    bytes bigint NOT NULL,
    content_hash bigint NOT NULL,
    checksum bigint NOT NULL, -- of the columns above, and the name
    actor text COLLATE "C" NOT NULL,
    content bytea,            -- NULL if it is in parts
    PRIMARY KEY (owner, seq)
);

-- Content that is too large for one statement. It is stored first, and counts once a snapshot
-- names it.
CREATE TABLE snapshot_parts (
    owner uuid NOT NULL,
    content_hash bigint NOT NULL,
    start bigint NOT NULL, -- in bytes
    content bytea NOT NULL,
    PRIMARY KEY (owner, content_hash, start)
);

-- Content is compressed already, and statistics would keep samples of it past an erasure.
ALTER TABLE snapshots ALTER content SET STORAGE EXTERNAL, ALTER content SET STATISTICS 0;
ALTER TABLE snapshot_parts ALTER content SET STORAGE EXTERNAL, ALTER content SET STATISTICS 0;

CREATE PROCEDURE add_snapshot_part(
    node bigint, shard_numbers bigint[], epochs bigint[],
    of_owner uuid, of_hash bigint, at_byte bigint, part bytea
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM begin_write(node, shard_numbers, epochs);
    INSERT INTO snapshot_parts VALUES (of_owner, of_hash, at_byte, part)
    ON CONFLICT (owner, content_hash, start) DO UPDATE SET content = excluded.content;
    IF node IS NOT NULL THEN COMMIT; END IF;
END $$;

CREATE FUNCTION remove_stray_parts(owners uuid[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM snapshot_parts AS part
    WHERE owner = ANY (owners) AND NOT EXISTS (
        SELECT FROM snapshots
        WHERE owner = part.owner AND content_hash = part.content_hash AND content IS NULL);
END $$;

CREATE PROCEDURE sweep_snapshot_parts(node bigint, shard_numbers bigint[], epochs bigint[])
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM begin_write(node, shard_numbers, epochs);
    PERFORM remove_stray_parts(ARRAY(
        SELECT DISTINCT owner FROM snapshot_parts
        WHERE get_byte(uuid_send(owner), 15) % 64 = ANY (shard_numbers)));
    COMMIT;
END $$;

-- A change without a name removes. No two are to the same snapshot.
CREATE PROCEDURE change_snapshots(
    node bigint, shard_numbers bigint[], epochs bigint[],
    owners uuid[], seqs bigint[], positions bigint[], times bigint[], state_versions bigint[],
    partial_fors bigint[], sizes bigint[], content_hashes bigint[], checksums bigint[],
    names text[], contents bytea[]
) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM begin_write(node, shard_numbers, epochs);
    FOR i IN 1 .. cardinality(owners) LOOP
        DELETE FROM snapshots WHERE owner = owners[i] AND seq = seqs[i];
    END LOOP;
    INSERT INTO snapshots
    SELECT * FROM (SELECT unnest(owners), unnest(seqs), unnest(positions), unnest(times),
                          unnest(state_versions), unnest(partial_fors), unnest(sizes),
                          unnest(content_hashes), unnest(checksums), unnest(names) AS name,
                          unnest(contents)) AS given
    WHERE name IS NOT NULL;
    PERFORM remove_stray_parts(owners);
    IF node IS NOT NULL THEN COMMIT; END IF;
END $$;
