"""`erase` and `trim`, alone and through a live owner, and compaction under load."""

import json
import threading

from command import (BANK, NOTES, Row, StoreTest, column, command, contents, deposit, relive,
                     stored_bytes, withdraw)

SECRET = "zebra-marker"


def notes(actor: str, marker: str, count: int) -> list[Row]:
    rows = [command(actor, "text", f"{marker} {number} " + "of a long note " * 20,
                    f"{marker}-id-{number}") for number in range(count)]
    return [*rows, command(actor, "snapshot", command_id=f"{marker}-last")]


class Erase(StoreTest):
    def test_no_file_holds_the_bytes_even_compressed_and_the_others_stay(self) -> None:
        secret, other = notes("note/1", SECRET, 1500), notes("note/2", "plain-marker", 1500)
        self.send(secret[:1400] + other, plugin=NOTES)
        self.row("compact")
        self.send([*secret[1400:], command("note/1", "remind", SECRET)], plugin=NOTES)
        self.assertGreater(stored_bytes(self.store).count(SECRET.encode()), 2900)
        kept, before = self.rows("events", "note/2"), self.rows("actors")[0]

        result = relive("erase", self.store, "note/1", "--yes", "--json")
        self.assertEqual((result.row["deleted"], result.row["timers"]), (before["events"], 2))
        self.assertIn("backups", result.err)
        found = stored_bytes(self.store)
        self.assertEqual(found.count(SECRET.encode()), 0)
        self.assertGreaterEqual(found.count(b"plain-marker"), 3000)
        self.assertEqual(self.rows("events"), kept)
        self.assertEqual(self.rows("timers") + self.rows("snapshots", "note/1"), [])
        after = self.rows("actors")[0]
        self.assertEqual((after["seq"], after["events"]), (before["seq"], 0))
        self.assertTrue(self.row("verify", "--plugin", NOTES)["ok"])

        self.row("compact")
        self.assertTrue(all(column(self.send(secret, plugin=NOTES), "duplicate")))
        self.assertEqual(stored_bytes(self.store).count(SECRET.encode()), 0)

    def test_an_actor_goes_on_from_an_empty_state_at_its_old_number(self) -> None:
        self.send([deposit(1, 5)] * 200 + [deposit(2, 7), deposit(3, 9)])
        self.assertEqual(self.row("erase", "account/1", "account/3", "--yes")["deleted"], 201)
        self.assertEqual(self.balances(), {"account/1": 0, "account/2": 7, "account/3": 0})
        relive("state", self.store, "account/1", "--plugin", BANK, "--at-seq", 100, code=1)
        last = self.send([deposit(1, 1)] * 150)[-1]
        self.assertEqual((last["seq"], last["reply"]), (350, {"cents": "150"}))
        self.assertEqual(self.balances("--no-snapshot")["account/1"], 150)
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])
        self.assertEqual(self.row("trim", "account/1", "--yes")["deleted"], 100)
        self.row("compact")
        self.assertEqual(self.balances()["account/1"], 150)
        self.assertEqual(self.row("status")["events"], 51)

    def test_a_time_before_the_erasure_has_no_state_and_a_later_one_has(self) -> None:
        self.send([deposit(1, 5)] * 3)
        self.row("erase", "account/1", "--yes")
        self.send([deposit(1, 2)])
        at = ["account/1", "--plugin", BANK, "--at"]
        self.assertEqual(self.row("state", *at, "2200-01-01")["state"]["cents"], "2")
        self.assertRegex(relive("state", self.store, *at, "1999-01-01", code=1).err,
                         "erased|deleted")

    def test_an_actor_with_nothing_but_a_rejection_can_be_erased(self) -> None:
        refused = [withdraw(1, 10**9, SECRET)]
        self.send(refused)
        self.row("erase", "account/1", "--yes")
        self.assertNotIn(SECRET.encode(), stored_bytes(self.store))
        (again,) = self.send(refused)
        self.assertEqual((again["status"], again["duplicate"]), ("rejected", True))
        self.assertTrue(self.row("verify")["ok"])

    def test_a_dry_run_an_unknown_actor_and_no_yes_erase_nothing(self) -> None:
        self.send([deposit(1, 5)])
        files = contents(self.store)
        self.assertEqual(self.row("erase", "account/1", "--dry-run")["deleted"], 1)
        self.assertIn("needs up to", relive("erase", self.store, "account/1", "--dry-run").err)
        relive("erase", self.store, "account/1", code=2)
        relive("erase", self.store, "--yes", code=2)
        self.assertEqual(contents(self.store), files)
        result = relive("erase", self.store, "account/1", "account/9", "--yes", code=1)
        self.assertIn("account/9", result.err)
        self.assertEqual(self.balances(), {"account/1": 5})

    def test_it_fails_while_an_old_file_cannot_be_removed(self) -> None:
        self.send([deposit(1, 5)])
        (old,) = self.store.glob("*/data.mdb")
        self.row("compact")
        old.mkdir(parents=True)
        result = relive("erase", self.store, "account/1", "--yes", code=1)
        self.assertIn(str(old), result.err)
        old.rmdir()
        self.row("erase", "account/1", "--yes")

    def test_it_lasts_through_export_and_restore(self) -> None:
        first = [deposit(1, 5, SECRET)]
        self.send(first)
        self.row("erase", "account/1", "--yes")
        self.send([deposit(1, 2)])
        export, self.store = relive("export", self.store).out, self.folder / "restored"
        relive("restore", "-", self.store, stdin=export.encode())
        self.assertTrue(self.send(first)[0]["duplicate"])
        self.assertEqual(self.balances(), {"account/1": 2})
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])

    def test_importing_again_brings_nobody_back(self) -> None:
        rows = self.folder / "rows.csv"
        rows.write_text(f"who,key,text\na,1,{SECRET}\nb,2,other\n")
        self.row("import", rows, "--actor", "who", "--id", "key")
        self.row("erase", "item/a", "--yes")
        for words in ([], ["--source", "another"]):
            again = self.row("import", rows, "--actor", "who", "--id", "key", *words)
            self.assertEqual((again["imported"], again["skipped"]), (0, 2))
        self.assertNotIn(SECRET.encode(), stored_bytes(self.store))

    def test_a_live_actor_forgets_its_state(self) -> None:
        owner = self.start_send()
        owner.ask(deposit(1, 5, SECRET))
        self.assertEqual(self.row("erase", "account/1", "--yes")["deleted"], 1)
        self.assertNotIn(SECRET.encode(), stored_bytes(self.store))
        self.assertTrue(owner.ask(deposit(1, 5, SECRET))["duplicate"])
        reply = owner.ask(deposit(1, 2))
        self.assertEqual((reply["seq"], reply["reply"]), (2, {"cents": "2"}))
        owner.finish()

    def test_rewrites_and_trims_under_load_lose_nothing(self) -> None:
        self.send([deposit(number % 20, 1) for number in range(6000)] + [deposit(99, 1)])
        owner, done, rounds = self.start_send(), threading.Event(), []
        owner.ask(deposit(99, 1))

        def work() -> None:
            while not done.is_set():
                owner.feed(b"".join(json.dumps(deposit(number % 20, 1)).encode() + b"\n"
                                    for number in range(200)))
                rounds.append({owner.read()["status"] for _ in range(200)})

        worker = threading.Thread(target=work)
        worker.start()
        try:
            for words in (["compact"], ["erase", "account/99", "--yes"], ["compact"]):
                trim = threading.Thread(target=self.row, args=("trim", "--yes"))
                trim.start()
                self.row(*words)
                trim.join()
                self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])
        finally:
            done.set()
            worker.join()
        owner.finish()
        self.assertEqual(set().union(*rounds), {"ok"})
        expected = {f"account/{number}": 300 + 10 * len(rounds) for number in range(20)}
        self.assertEqual(self.balances(), {**expected, "account/99": 0})
        status = self.row("status")
        self.assertEqual((status["events"], status["actors"]), (len(self.rows("events")), 21))


class Trim(StoreTest):
    def setUp(self) -> None:
        super().setUp()
        self.send([deposit(1, 1, number) for number in range(250)] + [deposit(2, 1)])
        self.events = self.rows("events", "account/1")
        self.archive = self.folder / "archive.jsonl"

    def archived(self) -> list[Row]:
        return [json.loads(line) for line in self.archive.read_text().splitlines()]

    def test_it_says_what_it_kept_and_adds_to_an_archive(self) -> None:
        relive("trim", self.store, code=2)
        dry = self.row("trim", "--dry-run", "--archive", self.archive)
        self.assertFalse(self.archive.exists())
        self.assertEqual((dry["deleted"], column(dry["kept_for"], "actor")),
                         (100, ["account/1", "account/2"]))
        self.assertIn("no snapshot", dry["kept_for"][1]["reason"])
        self.assertEqual(self.row("trim", "--before", "2001-01-01", "--yes")["deleted"], 0)
        for bound, deleted in ((30, 30), (1000, 70)):
            row = self.row("trim", "--to-seq", bound, "--archive", self.archive, "--yes")
            self.assertEqual(row["deleted"], deleted)
        self.assertEqual(self.archived(), self.events[:100])
        self.assertEqual(self.rows("events", "account/1"), self.events[100:])

    def test_nothing_is_deleted_if_the_archive_cannot_be_written(self) -> None:
        self.archive.write_text("precious")
        for path in (self.archive, self.folder / "missing" / "archive", self.folder):
            result = relive("trim", self.store, "--archive", path, "--yes", code=1)
            self.assertIn("cannot write the archive", result.err)
        self.assertEqual(self.archive.read_text(), "precious")
        self.assertEqual(self.rows("events", "account/1"), self.events)

    def test_it_goes_through_a_live_owner(self) -> None:
        owner = self.start_send()
        owner.ask(deposit(2, 1))
        relive("trim", self.store, "--archive", self.folder, "--yes", code=1)
        row = self.row("trim", "--plugin", BANK, "--archive", self.archive, "--yes")
        self.assertEqual(row["deleted"], 202)
        self.assertEqual(self.archived()[:200], self.events[:200])
        self.assertEqual(owner.ask(deposit(1, 1))["reply"], {"cents": "251"})
        owner.finish()
