-- The events as plain rows, for people. Relive itself does not read these.

CREATE FUNCTION read_varint(bytes bytea, INOUT at integer, OUT number bigint)
LANGUAGE plpgsql IMMUTABLE STRICT AS $$
DECLARE
    shift integer := 0;
BEGIN
    number := 0;
    LOOP
        number := number | ((get_byte(bytes, at) & 127)::bigint << shift);
        at := at + 1;
        EXIT WHEN get_byte(bytes, at - 1) < 128;
        shift := shift + 7;
    END LOOP;
END $$;

-- NULL for a time that PostgreSQL cannot hold.
CREATE FUNCTION time_of(microseconds bigint) RETURNS timestamptz
LANGUAGE sql STABLE AS $$
    SELECT CASE WHEN microseconds BETWEEN -2e17 AND 9e18
        THEN to_timestamp(microseconds / 1000000) + microseconds % 1000000 * interval '1 microsecond'
    END
$$;

-- Takes a record apart, as journal/record.h describes it.
CREATE FUNCTION events_in(record bytea)
RETURNS TABLE (number integer, command_id text, own_time bigint, encoding integer, type text,
               data bytea)
LANGUAGE plpgsql IMMUTABLE STRICT ROWS 1 SET search_path FROM CURRENT AS $$
DECLARE
    bytes bytea := record || ''::bytea; -- in memory, however it is stored
    at integer;
    size integer;
    tag integer;
    inner_at integer;
    inner_size integer;
BEGIN
    at := (read_varint(bytes, 0)).at + 1;
    SELECT * INTO at, size FROM read_varint(bytes, at);
    at := (read_varint(bytes, (read_varint(bytes, at + size + 1)).at)).at;
    number := 0;
    WHILE at < length(bytes) LOOP
        tag := get_byte(bytes, at);
        SELECT * INTO at, size FROM read_varint(bytes, at + 1);
        IF tag = 4 THEN
            SELECT * INTO inner_at, inner_size FROM read_varint(bytes, at);
            command_id := convert_from(substr(bytes, inner_at + 1, inner_size), 'UTF8');
        ELSIF tag = 3 THEN
            own_time := ('x' || encode(substr(bytes, at + 1, 8), 'hex'))::bit(64)::bigint;
        ELSIF tag = 1 THEN
            number := number + 1;
            encoding := get_byte(bytes, at);
            SELECT * INTO inner_at, inner_size FROM read_varint(bytes, at + 1);
            type := convert_from(substr(bytes, inner_at + 1, inner_size), 'UTF8');
            inner_at := inner_at + inner_size + 1;
            data := substr(bytes, inner_at + 1, at + size - inner_at);
            RETURN NEXT;
            own_time := NULL;
        END IF;
        at := at + size;
    END LOOP;
END $$;

-- Without what was trimmed or erased, though it may still be among the records.
CREATE VIEW events AS
SELECT r.position - r.event_count + e.number AS position,
       r.actor,
       r.seq - r.event_count + e.number AS seq,
       e.type,
       time_of(coalesce(e.own_time, r.recorded)) AS time,
       CASE WHEN e.encoding = 2 THEN convert_from(e.data, 'UTF8') END AS payload,
       (ARRAY['bytes', 'json', 'protobuf'])[e.encoding] AS encoding,
       e.data,
       e.command_id,
       time_of(r.recorded) AS recorded
FROM records r CROSS JOIN LATERAL events_in(r.record) e
WHERE r.event_count > 0 AND NOT EXISTS (
    SELECT FROM records d
    WHERE d.subjects & 56 <> 0 AND d.name_key = r.name_key AND d.actor = r.actor
        AND d.deleted_to >= r.seq - r.event_count + e.number);
