"""backup, export and restore."""

import os
import subprocess
from pathlib import Path
from unittest import mock

from command import (BANK, NOTES, PATIENCE_SECONDS, Row, Running, StoreTest, Word, column, command,
                     contents, deposit, json_lines, relive, stored_bytes, withdraw)


def transfer(source: int, target: int) -> Row:
    return command(f"account/{source}", "bank.Transfer", {"to": f"account/{target}", "cents": 3})


def listed(verb: str, store: Path, *words: Word) -> list[Row]:
    return relive(verb, store, "--json", *words).rows


class Copies(StoreTest):
    def setUp(self) -> None:
        super().setUp()
        self.new = self.folder / "new"

    def assert_round_trips(self, *verbs: str) -> None:
        exported = relive("export", self.store).out
        backup, back = self.folder / "backup", self.folder / "back"
        relive("restore", "-", self.new, stdin=exported.encode())
        relive("backup", self.store, backup)
        relive("restore", backup, back)
        stores = (self.store, self.new, backup, back)
        states = [listed("status", store)[0] for store in stores]
        self.assertEqual(len(set(column(states, "store_id"))), 4)
        for key in ("events", "actors", "snapshots", "position"):
            self.assertEqual(column(states, key), [states[0][key]] * 4)
        for verb in verbs:
            self.assertTrue(listed(verb, self.new) == listed(verb, self.store), verb)
        # `back` was made from `backup`, and so vouches for it.
        for store, state in zip(stores[1::2], states[1::2]):
            again = relive("export", store).out.replace(state["store_id"], states[0]["store_id"])
            self.assertTrue(again == exported, store)

    def spoil(self) -> None:
        for name in ("data.mdb", "ring"):
            path = self.store / "gen-000001" / name
            path.write_bytes(path.read_bytes().replace(b"needle", b"noodle"))

    def refusal(self, source: Word, *words: Word, code: int = 1, stdin: bytes = b"") -> str:
        before = set(self.folder.iterdir())
        said = relive("restore", source, self.new, *words, code=code, stdin=stdin).err
        self.assertEqual(set(self.folder.iterdir()), before)
        return said


class RoundTrips(Copies):
    def test_everything_survives_and_the_copy_goes_on(self) -> None:
        self.send([deposit(1, 1)] * 230 + [deposit(2, 5, "a"), withdraw(2, 10**9, "b")])
        self.send([command("note/1", "remind", {"é": 1}), command("note/2", "text"),
                   command("note/2", "finish")], plugin=NOTES)
        self.fixture("append", "old/1", "made", -5, 7)
        self.row("trim", "account/1", "--yes")
        self.assert_round_trips("events", "actors", "snapshots", "timers")
        self.store = self.new
        replies = self.send([deposit(2, 5, "a"), withdraw(2, 10**9, "b"), deposit(1, 1)])
        self.assertEqual([row.get("duplicate") for row in replies], [True, True, None])
        self.assertEqual(replies[2]["reply"], {"cents": "231"})
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])

    def test_a_budget_survives(self) -> None:
        self.fixture("budget", 16 << 20)
        self.assert_round_trips()
        self.store = self.new
        self.send([deposit(1, 1)])
        self.assertEqual(self.row("budget")["max_bytes"], 16 << 20)

    def test_an_erased_actor_stays_erased(self) -> None:
        self.send([deposit(1, 5, "secret"), deposit(2, 1)])
        self.row("erase", "account/1", "--yes")
        self.assert_round_trips("events", "actors")
        self.store = self.folder / "back"
        self.assertNotIn(b"secret", stored_bytes(self.store))
        self.assertTrue(self.send([deposit(1, 5, "secret"), deposit(1, 2)])[0]["duplicate"])
        self.assertEqual(self.balances(), {"account/1": 2, "account/2": 1})

    def test_marks_of_loss_survive(self) -> None:
        for row in (deposit(1, 1), deposit(1, 2, "needle"), deposit(1, 4)):
            self.send([row])
        self.spoil()
        self.rows("recover", "--salvage", self.folder / "salvaged", code=3)
        relive("backup", self.folder / "salvaged", self.folder / "backup")
        exported = relive("export", self.folder / "backup").out
        relive("restore", "-", self.new, stdin=exported.encode())
        self.assertIn("--accept-loss", relive("state", self.new, "--plugin", BANK, code=3).err)

    def test_the_working_copy_is_private_and_has_no_name(self) -> None:
        self.send([deposit(1, 1)] * 600)
        self.new.mkdir()
        with mock.patch.dict(os.environ, TMPDIR=str(self.new)):
            running = Running(self, "export", self.store)
        running.read()
        held = [path for path in Path(f"/proc/{running.process.pid}/fd").iterdir()
                if os.readlink(path).startswith(str(self.new.resolve()))]
        self.assertEqual({(path.stat().st_mode & 0o77, path.stat().st_nlink) for path in held},
                         {(0, 0)})
        running.kill()
        self.assertEqual(list(self.new.iterdir()), [])

    def test_an_export_shows_events_as_json(self) -> None:
        self.send([deposit(1, 7, "x")])
        (turn,) = [row for row in self.rows("export") if row.get("is") == "turn"]
        self.assertEqual([turn["actor"], turn["id"], turn["events"][0]["data"]],
                         ["account/1", "x", {"cents": "7"}])

    def test_a_correlation_is_shown_in_an_export_and_survives_it(self) -> None:
        self.send([deposit(1, 7) | {"correlation": 'order "9"'}])
        (turn,) = [row for row in self.rows("export") if row.get("is") == "turn"]
        self.assertEqual(turn["events"][0]["correlation"], 'order "9"')
        self.assert_round_trips("events")

    def survives(self, name: str, *words: Word) -> None:
        if "RELIVE_TEST_DATA" not in os.environ:
            self.skipTest("RELIVE_TEST_DATA is not set")
        path = Path(os.environ["RELIVE_TEST_DATA"], "data", name)
        imported = self.row("import", path, *words)["imported"]
        self.assert_round_trips("actors")
        events = self.rows("events")
        self.assertEqual(len(events), imported)
        self.store = self.new
        self.row("compact")
        self.assertEqual(self.row("import", path, *words)["imported"], 0)
        self.assertTrue(self.rows("events") == events)

    def test_receipts_survive_unchanged(self) -> None:
        self.survives("receipt.csv", "--actor", "case:concept:name", "--type", "concept:name",
                      "--time", "time:timestamp")

    def test_bank_transactions_survive_unchanged(self) -> None:
        self.survives("bank.csv", "--actor", "account_id")

    def test_a_projection_into_actors_goes_on_and_one_into_a_callback_stalls(self) -> None:
        def project() -> None:
            subprocess.run([os.environ["RELIVE_PROJECTOR"], self.store, "run"],
                           capture_output=True, timeout=PATIENCE_SECONDS)

        self.send([deposit(1, 1)])
        project()
        self.send([deposit(1, 2)])
        self.assertIn("--reset", relive("restore", self.store, self.new).err)
        self.store = self.new
        project()
        self.assertEqual({row["projection"]: row["state"] for row in self.rows("projections")},
                         {"printer": "stalled", "sender": "ok"})

    def test_copies_under_load_trims_and_compaction_hold_all_the_money(self) -> None:
        self.send([deposit(account, 1000) for account in range(4)])
        owner = self.start_send()
        owner.ask(transfer(0, 1))
        for number in range(3):
            owner.write(json_lines(transfer(i % 4, (i + 1) % 4) for i in range(400)))
            running = [Running(self, "backup", self.store, self.folder / str(number)),
                       Running(self, "trim", self.store, "--yes")]
            self.row("compact")
            for _ in range(400):
                owner.read()
            for each in running:
                each.finish()
        owner.finish()
        for number in range(3):
            self.store = self.folder / str(number)
            self.send([])
            self.assertEqual(sum(self.balances().values()), 4000)


class Refusals(Copies):
    def test_nothing_is_overwritten(self) -> None:
        self.send([deposit(1, 1)])
        self.new.mkdir()
        relive("backup", self.store, self.new)
        (self.folder / "letter").write_text("mine")
        before = contents(self.folder)
        for verb in ("backup", "restore"):
            relive(verb, self.store, code=2)
            for place in (self.new, self.store, self.folder, self.folder / "letter"):
                self.assertIn("exists already", relive(verb, self.store, place, code=1).err)
        self.assertEqual(contents(self.folder), before)

    def test_a_spoiled_export_is_refused_by_line(self) -> None:
        self.send([deposit(1, 71), deposit(1, 72)])
        whole = relive("export", self.store).out.encode()
        lines = whole.splitlines(keepends=True)
        at = next(i for i, line in enumerate(lines) if b'"71"' in line)
        for text, line in [(b"".join(lines[:-1]), len(lines)), (whole[:-9], len(lines)),
                           (whole.replace(b'"71"', b'"17"'), at + 1),
                           (b"".join(lines[:at] + lines[at + 1:]), at + 1),
                           (whole + whole, len(lines) + 1)]:
            self.assertIn(f"line {line}:", self.refusal("-", stdin=text, code=3))
        self.assertIn("newer", self.refusal("-", stdin=whole.replace(b'port":1', b'port":2')))
        for text in (b"", b"a,b\n", b"\0" * 600000):
            self.assertIn("not what", self.refusal("-", stdin=text))

    def test_a_killed_restore_leaves_no_store_and_the_next_one_works(self) -> None:
        self.send([deposit(1, 1)] * 1500)
        whole = relive("export", self.store).out.encode()
        running = Running(self, "restore", "-", self.new)
        running.write(whole[:-1])
        running.kill()
        self.assertFalse(self.new.exists())
        relive("restore", "-", self.new, stdin=whole)
        self.assertEqual(set(self.folder.iterdir()), {self.store, self.new})

    def test_a_damaged_source_points_to_salvage(self) -> None:
        self.send([deposit(1, 1, "needle")])
        self.spoil()
        for words in (["backup", self.new], ["restore", self.new], ["export"]):
            self.assertIn("--salvage", relive(words[0], self.store, *words[1:], code=3).err)
        self.assertFalse(self.new.exists())

    def test_a_damaged_store_exports_what_is_healthy_and_that_is_not_restored(self) -> None:
        for rows in ([deposit(1, 1)] * 100, [deposit(2, 1, "needle")], [deposit(3, 1)]):
            self.send(rows)
        self.spoil()
        result = relive("export", self.store, code=3)
        self.assertEqual([(row["is"], row["actor"]) for row in result.rows if "actor" in row],
                         [("turn", "account/1")] * 100
                         + [("turn", "account/3"), ("snapshot", "account/1")])
        self.assertIn("--salvage", self.refusal("-", stdin=result.out.encode(), code=3))


class EarlierPositions(Copies):
    def rewind(self, position: int) -> Row:
        result = relive("restore", self.store, self.new, "--to-position", position, "--json")
        self.assertIn("will run again", result.err)
        self.store = self.new
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])
        return result.row

    def test_later_events_and_snapshots_are_dropped(self) -> None:
        for _ in range(2):
            self.send([deposit(1, 1)] * 110)
        self.row("compact")
        position = self.rows("events")[149]["position"]
        self.assertIn("ends at", self.refusal(self.store, "--to-position", 10**6))
        self.assertEqual(self.rewind(position)["position"], position)
        self.assertEqual(self.balances(), {"account/1": 150})
        self.assertEqual(len(self.rows("snapshots")), 1)

    def test_trimmed_history_is_refused_by_name_unless_a_snapshot_stands_for_it(self) -> None:
        self.send([deposit(1, 1)] * 100)
        self.send([deposit(1, 1)] * 20)
        positions = column(self.rows("events"), "position")
        self.row("trim", "--yes")
        self.row("compact")
        self.assertIn("account/1", self.refusal(self.store, "--to-position", positions[50]))
        self.assertEqual(self.rewind(positions[109])["events"], 10)
        self.assertEqual(self.balances(), {"account/1": 110})

    def test_pending_work_runs_again_unless_compaction_has_hidden_it(self) -> None:
        self.send([deposit(1, 10), transfer(1, 2)])
        sent = self.rows("events", "account/1")[1]["position"]
        early = self.folder / "early"
        relive("backup", self.store, early)
        self.row("compact")
        exported = relive("export", self.store).out.encode()
        self.assertIn("cannot be known", self.refusal("-", "--to-position", sent, stdin=exported))
        self.store = early
        self.assertEqual(self.rewind(sent)["messages"], 1)
        self.send([])
        self.assertEqual(self.balances(), {"account/1": 7, "account/2": 3})
