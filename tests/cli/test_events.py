"""relive events, actors and status."""

import random
import signal
from datetime import datetime, timezone

from command import (NOTES, Row, Running, StoreTest, Word, column, command, deposit, relive,
                     withdraw)

TIME = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z$"


class Events(StoreTest):
    def test_an_event_is_decoded_without_a_plug_in(self) -> None:
        before = datetime.now(timezone.utc)
        self.send([deposit(1, 0, "first")])
        event = self.row("events")
        self.assertRegex(event["time"], TIME)
        self.assertLessEqual(before, datetime.fromisoformat(event["time"]))
        self.assertIsInstance(event.pop("position"), int)
        self.assertEqual(event.pop("time"), event.pop("recorded"))
        self.assertEqual(event, {"actor": "account/1", "seq": 1, "type": "bank.Deposited",
                                 "id": "first", "data": {"cents": "0"}})
        self.assertRegex(relive("events", self.store).out,
                         r'^POSITION +ACTOR +SEQ +TYPE +TIME +DATA\n'
                         r' +\d+  account/1 +1  bank.Deposited  \S+Z  {"cents":"0"}\n$')

    def test_metadata_is_shown_and_filtered_by(self) -> None:
        self.send([deposit(1, 1, "a") | {"correlation": "x\x1b"}, deposit(2, 1, "b"),
                   deposit(2, 1) | {"correlation": 7}, deposit(1, 1) | {"correlation": None}])
        self.fixture("append", "accounts/1", "seen", 5)
        event = self.row("events", "--correlation", "x\x1b")
        self.assertEqual((event["actor"], event["cause"]), ("account/1", "a"))
        self.assertNotIn("cause", self.row("events", "account/2", "--correlation", 7))
        event = self.row("events", "--tag", "old", "--last", 3)
        self.assertEqual((event["tags"], event["pairs"]), (["made", "old"], {"by": "fixture"}))
        self.assertEqual(len(self.rows("events", "--kind", "account")), 4)
        self.assertEqual(self.rows("events", "--kind", "account", "--tag", "old"), [])
        table = relive("events", self.store).out
        self.assertIn('{"cents":"1"}  correlation "x\\u001b"  cause "a"\n', table)
        self.assertIn('5  tags ["made","old"]  pairs {"by":"fixture"}\n', table)

    def test_a_correlation_must_be_short_text(self) -> None:
        replies = self.send([deposit(1, 1) | {"correlation": bad}
                             for bad in ("", [], "x" * 4097, "a\0b")], code=1)
        for reply in replies:
            self.assertEqual(reply["status"], "invalid")
            self.assertIn('"correlation"', reply["error"])

    def test_an_old_type_is_upcast_for_state_and_verify_but_listed_as_stored(self) -> None:
        self.fixture("append", "note/1", "line", 1, 2)
        self.fixture("append", "note/1", "doodle", 3)
        state = self.row("state", "note/1", "--plugin", NOTES)
        self.assertEqual((state["seq"], state["state"]), (3, 2))
        relive("verify", self.store, "--plugin", NOTES)
        self.assertEqual(column(self.rows("events"), "type"), ["line", "line", "doodle"])

    def test_an_unknown_actor_prints_nothing(self) -> None:
        self.send([deposit(1, 1)])
        self.assertEqual(relive("events", self.store, "account/2").out, "")
        self.assertEqual(self.rows("events", "account/2", "--last", 3), [])

    def test_every_mix_of_filters_equals_filtering_the_whole_feed(self) -> None:
        chance = random.Random(3)
        self.send([withdraw(0, 1, "rare")] +
                  [(withdraw if chance.random() < 0.02 else deposit)(chance.randrange(3), 1, n)
                   for n in range(6000)])
        feed = self.rows("events")
        self.assertEqual(column(feed, "position"), sorted(set(column(feed, "position"))))
        for trial in range(70):
            if trial == 45:
                self.row("compact", "--range-events", 1000)
            pivot, other = sorted(chance.sample(feed, 2), key=lambda event: event["position"])
            filters = [
                ([pivot["actor"]], lambda event: event["actor"] == pivot["actor"]),
                (["--from-seq", pivot["seq"]], lambda event: event["seq"] >= pivot["seq"]),
                (["--to-seq", other["seq"]], lambda event: event["seq"] <= other["seq"]),
                (["--after", pivot["position"]],
                 lambda event: event["position"] > pivot["position"]),
                (["--since", pivot["time"]], lambda event: event["time"] >= pivot["time"]),
                (["--until", other["time"]], lambda event: event["time"] <= other["time"]),
                (["--type", "bank.Withdrawn"], lambda event: event["type"] == "bank.Withdrawn"),
            ]
            words: list[Word] = []
            expected: list[Row] = feed
            for more, passes in filters:
                if chance.random() < 0.4:
                    words += more
                    expected = list(filter(passes, expected))
            if chance.random() < 0.6:
                last = chance.choice([0, 1, 5, 100, 5000, 2**64 - 1])
                words += ["--last", last]
                expected = expected[max(0, len(expected) - last):]
            if chance.random() < 0.3:
                limit = chance.choice([0, 1, 50])
                words += ["--limit", limit]
                expected = expected[:limit]
            self.assertTrue(self.rows("events", *words) == expected, words)
        self.assertEqual(self.row("events", "--id", "rare", "--last", 2)["seq"], 1)

    def test_times_are_the_events_own_and_need_not_rise(self) -> None:
        self.fixture("append", "sensor/1", "reading", 7200, 0, 3600, -1)
        event = self.row("events", "--limit", 1)
        self.assertEqual(event["time"], "1970-01-01T02:00:00.000000Z")
        self.assertGreater(event["recorded"], "2000")
        self.assertEqual(event["pairs"], {"by": "fixture"})
        for words, expected in [
            (["--since", "1970-01-01T01:00:00"], [7200, 3600]),
            (["--until", "1970-01-01"], [0, -1]),
            (["--since", "1970-01-01T03:00:00", "--timezone", "Europe/Prague"], [7200]),
            (["--since", "1970-01-01T01:00:00Z", "--timezone", "+05:00"], [7200, 3600]),
        ]:
            self.assertEqual(column(self.rows("events", *words), "data"), expected)

    def test_deleted_events_are_left_out(self) -> None:
        self.send([deposit(1, 1)] * 5)
        self.fixture("delete", "account/1", 3)
        for words in ([], ["account/1"], ["account/1", "--last", "4"]):
            self.assertEqual(column(self.rows("events", *words), "seq"), [4, 5])
        self.assertEqual(self.row("actors"), {"actor": "account/1", "seq": 5, "events": 2})
        self.assertEqual(self.row("status")["events"], 2)


class Following(StoreTest):
    def follow(self, *words: Word) -> Running:
        return Running(self, "events", self.store, "--json", "--follow", *words)

    def test_it_prints_each_new_event_across_owners_and_compaction_until_a_signal(self) -> None:
        self.send([deposit(1, 1), deposit(1, 2)])
        followers = {signal.SIGINT: self.follow("--last", 1),
                     signal.SIGTERM: self.follow("account/1", "--from-seq", 2)}
        for seq in (2, 3, 4):
            self.assertEqual([each.read()["seq"] for each in followers.values()], [seq, seq])
            self.row("compact")
            self.send([deposit(1, 1)])
        for number, follower in followers.items():
            self.assertEqual(follower.read()["seq"], 5)
            follower.process.send_signal(number)
            self.assertEqual(follower.wait().out, "")

    def test_beside_a_busy_owner_it_prints_every_event_once_and_ends_at_its_bound(self) -> None:
        owner = self.start_send()
        owner.ask(deposit(0, 1))
        followers = []
        for count in range(1, 600):
            owner.ask(deposit(count % 2, 1))
            if count % 100 == 1:
                followers.append((self.follow("account/1", "--to-seq", 300), ["account/1"]))
                followers.append((self.follow("--limit", 600), []))
        for follower, words in followers:
            self.assertEqual(follower.wait().rows, self.rows("events", *words))
        owner.finish()


class Overview(StoreTest):
    def test_actors_are_sorted_by_name_and_filtered_by_whole_kind(self) -> None:
        self.send([deposit(9, 1), deposit(10, 1), deposit(9, 1)])
        self.send([command("note/a/b", "text")], plugin=NOTES)
        self.assertEqual(self.rows("actors"), [{"actor": "account/10", "seq": 1, "events": 1},
                                               {"actor": "account/9", "seq": 2, "events": 2},
                                               {"actor": "note/a/b", "seq": 1, "events": 1}])
        self.assertEqual(self.row("actors", "--kind", "note")["actor"], "note/a/b")
        self.assertEqual(self.rows("actors", "--kind", "acc"), [])

    def test_refusing_actors_are_listed_with_their_cause(self) -> None:
        self.send([command("note/blob", "blob"), command("note/good", "text"),
                   command("note/trimmed", "text")], plugin=NOTES)
        self.assertEqual(self.rows("actors", "--refusing"), [])
        self.fixture("delete", "note/trimmed", 1)
        row = self.row("actors", "--refusing")
        self.assertEqual((row["actor"], row["status"]), ("note/trimmed", "history_gone"))
        rows = self.rows("actors", "--refusing", "--plugin", NOTES,
                         env={"NOTES_FAULT": "fail on blobs"})
        self.assertEqual(column(rows, "actor"), ["note/blob", "note/trimmed"])
        self.assertIn("this version reads no blobs", rows[0]["cause"])

    def test_status_agrees_with_the_listings(self) -> None:
        self.send([deposit(1, 1)] * 100 + [deposit(2, 1)])
        status = self.row("status")
        self.assertEqual([status[key] for key in ("events", "actors", "snapshots", "owner")],
                         [101, 2, 1, None])
        self.assertEqual(status["position"], self.row("events", "--last", 1)["position"])
        self.assertEqual(status["format"], 1)
        files = sum(path.stat().st_size for path in self.store.rglob("*") if path.is_file())
        self.assertAlmostEqual(status["bytes"], files, delta=files / 10)
        self.assertRegex(relive("status", self.store).out, r"(?s)^Events +101\n.*Owner +none\n")
