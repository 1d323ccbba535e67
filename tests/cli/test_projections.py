"""`relive projections`, and projections as other processes see them and kills leave them."""

import os
import random
import shutil
import subprocess
import threading

from command import (PATIENCE_SECONDS, StoreTest, Word, checked, column, contents, deposit, relive,
                     withdraw)

PROJECTOR = os.environ["RELIVE_PROJECTOR"]


class Projections(StoreTest):
    def start(self, *words: Word) -> subprocess.Popen:
        process = subprocess.Popen([PROJECTOR, self.store, *map(str, words)], bufsize=0,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        self.addCleanup(process.kill)
        return process

    def finish(self, process: subprocess.Popen, *codes: int) -> list[int]:
        out, err = process.communicate()
        result = checked(process.returncode, out, err, codes or (0,))
        self.errors = result.err
        return [int(line) for line in result.out.split()]

    def deposited(self) -> list[int]:
        return column(self.rows("events", "--type", "bank.Deposited"), "position")

    def test_a_store_without_any_lists_nothing(self) -> None:
        self.send([deposit(1, 1)])
        self.assertEqual(self.rows("projections"), [])

    def test_the_listing_has_offset_and_lag_and_works_beside_an_owner(self) -> None:
        self.send([deposit(1, 1), withdraw(1, 1), deposit(2, 2)])
        self.assertEqual(self.finish(self.start("run")), self.deposited())
        before = contents(self.store)
        rows = self.rows("projections")
        self.assertEqual(contents(self.store), before)
        self.assertEqual([[row[key] for key in ("projection", "state", "lag", "last_error")]
                          for row in rows], [["printer", "ok", 0, None], ["sender", "ok", 0, None]])
        self.assertGreaterEqual(rows[0]["position"], self.deposited()[-1])

        owner = self.start_send()
        for _ in range(3):
            owner.ask(deposit(1, 1))
        self.assertEqual(column(self.rows("projections"), "lag"), [3, 3])
        self.assertEqual(self.row("status")["work"]["lag"], 3)
        self.assertRegex(relive("projections", self.store).out,
                         r"^PROJECTION +STATE +POSITION +LAG +LAST ERROR\nprinter +ok +\d+ +3\b")

    def test_the_last_error_is_listed_and_stays_text(self) -> None:
        self.send([deposit(1, 1)])
        text = "no \"room\"\x1b[2J\n" + "é" * 600
        self.finish(self.start("fail", text))
        row = self.row("projections")
        self.assertEqual([row["projection"], row["state"], row["position"]], [text, "retrying", 0])
        self.assertEqual(self.row("status")["work"]["failing_projections"], 1)
        self.assertIn("`handle` returned 'io': " + text[:100], row["last_error"])
        self.assertRegex(row["last_error_at"], r"^\d{4}-.*Z$")
        shown = relive("projections", self.store).out
        self.assertNotIn("\x1b", shown)
        self.assertEqual(shown.count("\n"), 2)

    def test_a_damaged_block_stalls_it_after_the_events_before(self) -> None:
        self.send([deposit(1, 1)])
        self.send([deposit(2, 1, "in the damaged block")])
        self.send([deposit(3, 1)])
        before = self.deposited()[:1]
        (path,) = self.store.glob("*/data.mdb")
        path.write_bytes(path.read_bytes().replace(b"damaged block", b"damaged blocK"))
        printed = []
        for _ in range(2):
            printed += self.finish(self.start("run"), 1)
            self.assertIn("'sender' is stalled", self.errors)
        self.assertIn(printed, ([], before))
        self.assertEqual(column(self.rows("events", "ledger/1", code=(0, 3)), "data"), before)
        row = self.rows("projections")[1]
        self.assertEqual((row["state"], row["position"]), ("stalled", before[0]))

    def test_kills_lose_no_event_and_repeat_none_into_an_actor(self) -> None:
        self.send(deposit(number % 7, number) for number in range(1500))
        chance, printed, kills = random.Random(5), [], 0
        while kills < 12:
            process = self.start("run")
            lines = [process.stdout.readline() for _ in range(chance.randrange(1, 40))]
            if not lines[-1]:
                # The printer is through, so only more deposits give it something to be killed at.
                printed += [int(line) for line in lines if line] + self.finish(process)
                self.send(deposit(1, number) for number in range(500))
                continue
            process.kill()
            printed += [int(line) for line in lines] + self.finish(process, -9, 0)
            kills += process.returncode == -9
        printed += self.finish(self.start("run"))
        expected = self.deposited()
        self.assertEqual(list(dict.fromkeys(printed)), expected)
        self.assertEqual(column(self.rows("events", "ledger/1"), "data"), expected)
        self.assertTrue(self.row("verify")["ok"])

    def test_a_second_process_follows_a_live_store_with_its_own_bookmark(self) -> None:
        bookmark = self.folder / "bookmark"
        owner = self.start_send()
        owner.ask(deposit(1, 1))
        follower, seen = self.start("follow", bookmark, 4), []
        for _ in range(3):
            seen.append(int(follower.stdout.readline()))
            owner.ask(withdraw(1, 1))
            owner.ask(deposit(2, 1))
        seen += self.finish(follower)
        owner.ask(deposit(3, 1))
        owner.finish()
        relive("compact", self.store)
        seen += self.finish(self.start("follow", bookmark, 1))
        self.assertEqual(seen, self.deposited())
        self.assertEqual(self.rows("projections"), [])

        shutil.rmtree(self.store)
        self.send(deposit(1, 1) for _ in range(20))
        self.assertEqual(self.finish(self.start("follow", bookmark, 1), 1), [])
        self.assertIn("from another store", self.errors)
