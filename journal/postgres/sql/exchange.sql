-- Requests between processes, and their replies. journal/exchange.h has the rules.
--
-- The tables are unlogged, so a crash empties all three together and every party learns of it. A
-- logged table could come back without the fact that a request was taken, and it would run twice.

CREATE UNLOGGED TABLE parties (
    id bigint PRIMARY KEY, -- random, so that none is used again after a failover
    node bigint,           -- NULL for a client that is no node
    round bigint NOT NULL DEFAULT 0,  -- of its last call, so that an earlier one cannot land late
    posted bigint NOT NULL DEFAULT 0, -- the number of its last request
    silence interval NOT NULL,        -- after which it is taken for dead
    heard_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE UNLOGGED TABLE requests (
    place bigint GENERATED ALWAYS AS IDENTITY,
    asker bigint NOT NULL,
    number bigint NOT NULL,
    node bigint,            -- that it is for; NULL if it is for the holder of `shard`
    expires_at timestamptz, -- unless it has been taken
    taker bigint,
    taken_in bigint,        -- the taker's round
    shard integer NOT NULL,
    sort integer NOT NULL,  -- 1 command, 2 operation
    parts integer NOT NULL DEFAULT 0, -- how many replies it has had
    body bytea NOT NULL,
    PRIMARY KEY (asker, number)
);

CREATE INDEX requests_waiting ON requests (place) WHERE taker IS NULL;

CREATE UNLOGGED TABLE replies (
    asker bigint NOT NULL,
    place bigint GENERATED ALWAYS AS IDENTITY,
    number bigint NOT NULL,
    part integer NOT NULL,
    kind integer NOT NULL, -- 1 a part, 2 the last, 3 not run, 4 outcome unknown
    body bytea NOT NULL DEFAULT '',
    PRIMARY KEY (asker, place)
);

-- Statistics would keep samples of these past an erasure.
ALTER TABLE requests ALTER body SET STATISTICS 0;
ALTER TABLE replies ALTER body SET STATISTICS 0;

-- They live too briefly to be worth compressing.
ALTER TABLE requests ALTER body SET STORAGE EXTERNAL;
ALTER TABLE replies ALTER body SET STORAGE EXTERNAL;

CREATE PROCEDURE join_exchange(party bigint, its_node bigint, silence_ms bigint)
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO parties (id, node, silence)
    VALUES (party, nullif(its_node, 0), silence_ms * interval '1 millisecond');
    COMMIT;
END $$;

-- Every call of a party begins with this, which also makes them take turns.
CREATE FUNCTION hear_party(party bigint, its_round bigint) RETURNS parties
LANGUAGE plpgsql AS $$
DECLARE
    its_row parties;
BEGIN
    -- Locking a shard is logged, and is nothing that has to last. And statistics, which mostly find
    -- these tables empty, would have a scan of all their dead rows look cheap.
    PERFORM set_config('synchronous_commit', 'off', true), set_config('enable_seqscan', 'off', true),
        set_config('enable_bitmapscan', 'off', true), set_config('jit', 'off', true);
    UPDATE parties p SET round = its_round, heard_at = clock_timestamp()
    WHERE p.id = party AND p.round < its_round RETURNING * INTO its_row;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the server has forgotten this process''s requests' USING ERRCODE = 'RL001';
    END IF;
    RETURN its_row;
END $$;

CREATE FUNCTION announce_replies(askers bigint[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM announce('replies ' || p.node) FROM parties p
    WHERE p.id = ANY (askers) AND p.node IS NOT NULL;
END $$;

-- Ends the requests that nobody will answer, and drops what belongs to the dead. It waits for no
-- lock: what it passes over is left for the next time.
CREATE FUNCTION sweep_exchange() RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    askers bigint[];
BEGIN
    IF NOT pg_try_advisory_xact_lock((x'524c'::bigint << 32) | 'parties'::regclass::oid::bigint) THEN
        RETURN;
    END IF;
    DELETE FROM parties WHERE id = ANY (ARRAY(
        SELECT p.id FROM parties p WHERE p.heard_at + p.silence < clock_timestamp()
        FOR UPDATE SKIP LOCKED));
    DELETE FROM replies WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM replies r WHERE r.asker NOT IN (SELECT p.id FROM parties p)
        FOR UPDATE SKIP LOCKED));
    DELETE FROM requests WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM requests r WHERE r.asker NOT IN (SELECT p.id FROM parties p)
        FOR UPDATE SKIP LOCKED));

    -- One statement, so that nodes, shards and requests are all seen as of one moment.
    WITH living AS MATERIALIZED (
        SELECT n.id, n.is_leaving FROM nodes n WHERE is_alive(n)
    ), holders AS MATERIALIZED (
        SELECT s.shard, s.node FROM shards s WHERE s.node IN (SELECT l.id FROM living l)
    ), hopeless AS (
        SELECT r.ctid FROM requests r
        WHERE CASE
            WHEN r.taker IS NOT NULL AND r.node IS NOT NULL THEN
                r.taker NOT IN (SELECT p.id FROM parties p JOIN living l ON l.id = p.node)
            WHEN r.taker IS NOT NULL THEN
                (r.taker, r.shard) NOT IN (SELECT p.id, h.shard
                                           FROM parties p JOIN holders h ON h.node = p.node)
            WHEN r.expires_at < clock_timestamp() THEN true
            WHEN r.node IS NOT NULL THEN r.node NOT IN (SELECT l.id FROM living l)
            ELSE r.shard NOT IN (SELECT h.shard FROM holders h)
                AND NOT EXISTS (SELECT FROM living l WHERE NOT l.is_leaving)
        END
    ), ended AS (
        -- A row that has changed since has another ctid, and is left alone.
        DELETE FROM requests WHERE ctid = ANY (ARRAY(
            SELECT r.ctid FROM requests r WHERE r.ctid = ANY (ARRAY(SELECT h.ctid FROM hopeless h))
            FOR UPDATE SKIP LOCKED))
        RETURNING asker, number, parts, taker
    ), told AS (
        INSERT INTO replies (asker, number, part, kind)
        SELECT e.asker, e.number, e.parts, CASE WHEN e.taker IS NULL THEN 3 ELSE 4 END
        FROM ended e ORDER BY e.number RETURNING asker
    )
    SELECT array_agg(DISTINCT t.asker) INTO askers FROM told t;
    PERFORM announce_replies(askers);
END $$;

CREATE PROCEDURE leave_exchange(party bigint)
LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM parties p WHERE p.id = party;
    DELETE FROM requests r WHERE r.asker = party;
    DELETE FROM replies r WHERE r.asker = party;
    PERFORM sweep_exchange();
    COMMIT;
END $$;

CREATE PROCEDURE post_requests(
    party bigint, its_round bigint, numbers bigint[], sorts bigint[], node_ids bigint[],
    shard_numbers bigint[], patiences_ms bigint[], bodies bytea[])
LANGUAGE plpgsql AS $$
DECLARE
    earlier bigint := (hear_party(party, its_round)).posted;
BEGIN
    INSERT INTO requests (asker, number, sort, node, shard, expires_at, body)
    SELECT party, g.number, g.sort, nullif(g.node, 0), g.shard,
        clock_timestamp() + nullif(g.patience_ms, 0) * interval '1 millisecond', g.body
    FROM (SELECT unnest(numbers) AS number, unnest(sorts) AS sort, unnest(node_ids) AS node,
                 unnest(shard_numbers) AS shard, unnest(patiences_ms) AS patience_ms,
                 unnest(bodies) AS body) g
    WHERE g.number > earlier;
    UPDATE parties p SET posted = greatest(earlier, numbers[cardinality(numbers)])
    WHERE p.id = party;
    PERFORM announce(format('requests %s %s',
                            bit_or(CASE WHEN g.node = 0 THEN 1::bigint << g.shard::integer ELSE 0 END),
                            g.node))
    FROM unnest(node_ids, shard_numbers) AS g (node, shard) GROUP BY g.node;
    COMMIT;
END $$;

CREATE PROCEDURE withdraw_requests(party bigint, its_round bigint)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hear_party(party, its_round);
    WITH ended AS (DELETE FROM requests r WHERE r.asker = party AND r.taker IS NULL RETURNING number)
    INSERT INTO replies (asker, number, part, kind)
    SELECT party, e.number, 0, 3 FROM ended e ORDER BY e.number;
    COMMIT;
END $$;

-- A page is one value, because a procedure cannot return rows. Its items each end with a body,
-- behind four bytes of size. `read` are the places of the page before.
CREATE PROCEDURE collect_replies(
    party bigint, its_round bigint, sweeps boolean, read bigint[], most bigint, most_bytes bigint,
    INOUT page bytea DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hear_party(party, its_round);
    IF cardinality(read) > 0 THEN
        DELETE FROM replies r WHERE r.asker = party AND r.place = ANY (read);
    END IF;
    IF sweeps THEN
        PERFORM sweep_exchange();
    END IF;
    SELECT string_agg(int8send(f.place) || int8send(f.number) || int4send(f.part) ||
                      int4send(f.kind) || int4send(length(f.body)) || f.body, ''::bytea
                      ORDER BY f.place)
    INTO page
    FROM (SELECT n.*, sum(length(n.body)) OVER (ORDER BY n.place) - length(n.body) AS before
          FROM (SELECT * FROM replies r WHERE r.asker = party ORDER BY r.place LIMIT most) n) f
    WHERE f.before < most_bytes;
    COMMIT;
END $$;

-- Has requests that a node took, and has not begun, wait again in their places. Those of a shard
-- that it has lost end instead, since the next holder may have run later ones of the same asker.
CREATE FUNCTION give_back(its_node bigint, given tid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    held integer[] := ARRAY(SELECT s.shard FROM shards s WHERE s.node = its_node
                            ORDER BY s.shard FOR SHARE);
    askers bigint[];
BEGIN
    WITH ended AS (
        DELETE FROM requests r
        WHERE r.ctid = ANY (given) AND r.node IS NULL AND r.shard <> ALL (held)
        RETURNING r.asker, r.number, r.parts
    ), told AS (
        INSERT INTO replies (asker, number, part, kind)
        SELECT e.asker, e.number, e.parts, 3 FROM ended e ORDER BY e.number RETURNING asker
    )
    SELECT array_agg(DISTINCT t.asker) INTO askers FROM told t;
    PERFORM announce_replies(askers);
    UPDATE requests r SET taker = NULL WHERE r.ctid = ANY (given);
END $$;

-- `seen` is the round of the last take whose result arrived: what later ones took waits again.
CREATE PROCEDURE take_requests(
    party bigint, its_round bigint, sweeps boolean, seen bigint, its_sort bigint, wanted bigint,
    only_from_leaving boolean, most bigint, most_bytes bigint,
    INOUT page bytea DEFAULT NULL, INOUT own_waiting bigint DEFAULT NULL)
LANGUAGE plpgsql AS $$
DECLARE
    its_node bigint := (hear_party(party, its_round)).node;
    held integer[];
    askers bigint[]; -- NULL for any
    chosen tid[];
BEGIN
    IF seen IS NOT NULL THEN
        PERFORM give_back(its_node, ARRAY(
            SELECT r.ctid FROM requests r WHERE r.taker = party AND r.taken_in > seen));
    END IF;
    IF only_from_leaving THEN
        askers := party || ARRAY(SELECT p.id FROM parties p JOIN nodes n ON n.id = p.node
                                 WHERE n.is_leaving);
    END IF;
    held := ARRAY(SELECT s.shard FROM shards s WHERE s.node = its_node AND has_shard(wanted, s.shard));
    -- The fence: a shard cannot change hands while its requests are being taken. Only those that
    -- have some are locked, so that an idle node writes nothing to the log.
    held := ARRAY(
        SELECT s.shard FROM shards s
        WHERE s.node = its_node AND s.shard = ANY (ARRAY(
            SELECT DISTINCT w.shard FROM (
                SELECT r.shard FROM requests r
                WHERE r.taker IS NULL AND r.sort = its_sort AND r.node IS NULL
                    AND r.shard = ANY (held) AND coalesce(r.asker = ANY (askers), true)
                ORDER BY r.place LIMIT most) w))
        ORDER BY s.shard FOR SHARE);
    chosen := ARRAY(
        SELECT f.ctid
        FROM (SELECT n.ctid, sum(n.size) OVER (ORDER BY n.place) - n.size AS before
              FROM (SELECT r.ctid, r.place, length(r.body) AS size FROM requests r
                    WHERE r.taker IS NULL AND r.sort = its_sort
                        AND coalesce(r.node = its_node, r.shard = ANY (held))
                        AND coalesce(r.asker = ANY (askers), true)
                    ORDER BY r.place LIMIT most FOR UPDATE) n) f
        WHERE f.before < most_bytes);
    WITH taken AS (
        UPDATE requests r SET taker = party, taken_in = its_round WHERE r.ctid = ANY (chosen)
        RETURNING r.*
    )
    SELECT string_agg(int8send(t.asker) || int8send(t.number) || int8send(coalesce(t.node, 0)) ||
                      int4send(t.shard) || int4send(length(t.body)) || t.body, ''::bytea
                      ORDER BY t.place)
    INTO page FROM taken t;
    SELECT bit_or(1::bigint << r.shard) INTO own_waiting FROM requests r
    WHERE r.asker = party AND r.taker IS NULL AND r.node IS NULL;
    COMMIT;
    -- Apart, so that it neither waits for a shard with its rows locked, nor keeps one locked.
    IF sweeps THEN
        PERFORM sweep_exchange();
        COMMIT;
    END IF;
END $$;

CREATE PROCEDURE add_replies(
    party bigint, its_round bigint, askers bigint[], numbers bigint[], indexes bigint[],
    kinds bigint[], bodies bytea[])
LANGUAGE plpgsql AS $$
DECLARE
    its_node bigint := (hear_party(party, its_round)).node;
    g record;
BEGIN
    -- First, since shards are locked before requests.
    IF 3 = ANY (kinds) THEN
        PERFORM give_back(its_node, ARRAY(
            SELECT (SELECT r.ctid FROM requests r
                    WHERE r.asker = u.asker AND r.number = u.number AND r.taker = party)
            FROM unnest(askers, numbers, kinds) AS u (asker, number, kind) WHERE u.kind = 3));
    END IF;
    FOR g IN SELECT unnest(askers) AS asker, unnest(numbers) AS number, unnest(indexes) AS part,
                    unnest(kinds) AS kind, unnest(bodies) AS body LOOP
        IF g.kind = 1 THEN
            UPDATE requests r SET parts = g.part + 1
            WHERE r.asker = g.asker AND r.number = g.number AND r.taker = party AND r.parts <= g.part;
            IF FOUND THEN
                INSERT INTO replies (asker, number, part, kind, body)
                VALUES (g.asker, g.number, g.part, g.kind, g.body);
            END IF;
        ELSIF g.kind = 2 THEN
            WITH ended AS (
                DELETE FROM requests r
                WHERE r.asker = g.asker AND r.number = g.number AND r.taker = party RETURNING 1
            )
            INSERT INTO replies (asker, number, part, kind, body)
            SELECT g.asker, g.number, g.part, g.kind, g.body FROM ended;
        END IF;
    END LOOP;
    PERFORM announce_replies(askers);
    COMMIT;
END $$;

-- NULL if nobody waits for the request any more.
CREATE PROCEDURE count_unread(
    party bigint, its_round bigint, its_asker bigint, its_number bigint,
    INOUT unread bigint DEFAULT NULL)
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM hear_party(party, its_round);
    SELECT (SELECT count(*) FROM replies a WHERE a.asker = r.asker AND a.number = r.number)
    INTO unread
    FROM requests r JOIN parties p ON p.id = r.asker
    WHERE r.asker = its_asker AND r.number = its_number AND r.taker = party
        AND p.heard_at + p.silence >= clock_timestamp();
    COMMIT;
END $$;
