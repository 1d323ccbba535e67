"""Damaged stores: every verb gives the right answer or exits 3. docs/format.md has the bytes."""

import json
import os
import random
import re
import shutil
from pathlib import Path
from unittest import mock

from command import BANK, Result, StoreTest, Word, column, contents, deposit, json_lines, relive

PAGE_BYTES = 4096
BLOCK_MAGIC = b"RLVB"
SNAPSHOT_MAGIC = b"RLVS"
TRIALS = int(os.environ.get("RELIVE_DAMAGE_TRIALS", 16))

LISTINGS: list[list[Word]] = [
    ["events"], ["events", "account/1", "--last", 150], ["actors"], ["snapshots"],
    ["state", "--plugin", BANK], ["state", "--plugin", BANK, "--no-snapshot"]]


class Damage(StoreTest):
    @property
    def data_file(self) -> Path:
        (path,) = self.store.glob("*/data.mdb")
        return path

    def run_verb(self, words: list[Word], code: int | tuple[int, ...] = 0) -> Result:
        return relive(words[0], self.store, *words[1:], "--json", code=code)

    def spoil(self, marker: bytes, offset: int = 0) -> None:
        """Flips a bit at this distance from each place of the marker, stale copies included."""
        data = bytearray(self.data_file.read_bytes())
        places = [found.start() for found in re.finditer(re.escape(marker), data)]
        self.assertTrue(places)
        for place in places:
            data[place + offset] ^= 1
        self.data_file.write_bytes(data)

    def test_a_newer_format_is_refused_by_name_and_left_alone(self) -> None:
        self.send([deposit(1, 1)])
        current = self.store / "CURRENT"
        current.write_text(current.read_text().replace("format 1", "format 99"))
        before = contents(self.store)
        for words in LISTINGS + [["status"], ["verify"], ["compact"], ["recover"],
                                 ["send", "--plugin", BANK]]:
            self.assertRegex(self.run_verb(words, code=1).err, "format 99.*newer")
        self.assertEqual(contents(self.store), before)

    def test_a_damaged_block_stops_only_the_actor_that_it_touches(self) -> None:
        self.send([deposit("early", 1)])
        self.send([deposit("hit", 1, "in the damaged block")])
        self.send([deposit("hit", 1), deposit("late", 1)])
        self.spoil(b"in the damaged block")

        events = relive("events", self.store, "--json", code=3)
        self.assertEqual([(row["actor"], row["seq"]) for row in events.rows if row["seq"] == 1],
                         [("account/early", 1), ("account/late", 1)])
        self.assertRegex(events.err, r"(?s)position.*relive verify")
        self.assertEqual(column(self.rows("state", "--plugin", BANK, code=3), "actor"),
                         ["account/early", "account/late"])
        self.assertEqual(self.row("actors", "--refusing", code=3)["actor"], "account/hit")
        self.assertIn("account/hit", column(self.row("verify", code=3)["problems"], "actor"))
        result = self.run_verb(["recover"], code=3)
        self.assertIn("account/hit", column(result.row["lost"], "actor"))
        self.assertIn("--refusing", result.err)
        self.assertEqual(self.rows("compact", code=3), [])

        refused, served = self.send([deposit("hit", 1), deposit("late", 1)], code=3)
        self.assertEqual((refused["status"], refused["cause"]), ("failed", "damaged"))
        self.assertEqual(served["reply"], {"cents": "2"})

    def test_events_whose_schema_is_damaged_are_marked_and_reported_once(self) -> None:
        self.send([deposit(1, 1)])
        self.send([deposit(2, 5)] * 3)
        self.spoil(b"cents")
        result = self.run_verb(["events", "account/2"], code=3)
        self.assertEqual(column(result.rows, "data"), ["CAU="] * 3)
        self.assertTrue(all(column(result.rows, "undecoded")))
        self.assertEqual(result.err.count("base64"), 1)

    def test_an_archive_marks_such_events_as_the_listing_does(self) -> None:
        self.send([deposit(1, 1)] * 100)  # stores the schemas, of the state too, in other blocks
        self.send([deposit(2, 5)] * 100)
        self.spoil(b"cents")
        listed = self.run_verb(["events", "account/2"], code=3).rows
        self.assertIsInstance(listed[0]["undecoded"], str)
        archive = Path(f"{self.store}.jsonl")
        relive("trim", self.store, "account/2", "--archive", archive, "--yes")
        self.assertEqual([json.loads(line) for line in archive.read_text().splitlines()], listed)

    def test_a_damaged_snapshot_loses_nothing_and_can_be_dropped(self) -> None:
        self.send([deposit(1, 1)] * 100)
        self.spoil(SNAPSHOT_MAGIC, 40)
        result = relive("state", self.store, "--plugin", BANK, "--json", code=3)
        self.assertEqual((result.row["state"], result.row["replayed"]), ({"cents": "100"}, 100))
        self.assertEqual(result.err.count("warning"), 1)
        self.assertEqual(self.rows("state", code=3), [])
        self.assertIn("damage", self.row("snapshots", code=3))
        result = self.run_verb(["recover"], code=3)
        self.assertEqual((result.row["lost"], column(result.row["problems"], "actor")),
                         ([], ["account/1"]))
        self.assertRegex(result.err, "nothing is lost.*--drop")
        self.rows("snapshots", "--drop", "--yes")
        self.assertTrue(self.row("verify")["ok"])

    def test_recover_rebuilds_a_damaged_index(self) -> None:
        self.make_steady_bank(3000, 3000)
        balances = self.balances()
        original = self.copy()
        rebuilt = []
        for page in range(2 * PAGE_BYTES, self.data_file.stat().st_size, PAGE_BYTES):
            self.restore(original)
            data = bytearray(self.data_file.read_bytes())
            data[page + 100] ^= 1
            self.data_file.write_bytes(data)
            # Where one of LMDB's own pointers is hit, it cannot even drop the index.
            if any(problem["derived"] and "MDB_" not in problem["text"]
                   for problem in self.row("verify", code=(0, 3))["problems"]):
                report = self.row("recover")
                self.assertEqual((report["events"], report["lost"]), (3000, []))
                self.assertTrue(self.row("verify")["ok"])
                self.assertEqual(self.balances(), balances)
                rebuilt.append(report["rebuilt"])
        self.assertIn(True, rebuilt)

    def test_compact_and_recover_mend_the_headers_of_lmdbs_pages(self) -> None:
        self.send([deposit(1, 1)])
        events = self.rows("events")
        for verb in ["compact", "recover"]:
            data = bytearray(self.data_file.read_bytes())
            for start in range(2 * PAGE_BYTES, len(data), PAGE_BYTES):
                data[start + 4] ^= 1  # in the page's own number
            self.data_file.write_bytes(data)
            self.assertIn("relive compact", self.run_verb(["verify"], code=3).out)
            self.assertIn("nothing is lost", self.run_verb([verb]).err)
            self.assertTrue(self.row("verify")["ok"])
            self.assertEqual(self.rows("events"), events)

    def test_a_damaged_copy_of_a_ranges_description_is_no_loss(self) -> None:
        self.make_steady_bank(100, 100)
        events = self.rows("events")
        # LMDB keeps a value right after its key, which here is a position and the part's number.
        key = self.row("status")["position"].to_bytes(8, "big") + bytes(4)
        self.spoil(key + BLOCK_MAGIC, 32)

        result = self.run_verb(["recover"], code=3)
        self.assertEqual((result.row["lost"], len(result.row["problems"])), ([], 1))
        self.assertNotIn("backup", result.err)
        self.row("compact")
        self.assertTrue(self.row("verify")["ok"])
        self.assertEqual(self.rows("events"), events)

    def test_verify_and_recover_print_their_object_for_a_store_that_will_not_open(self) -> None:
        self.send([deposit(1, 1)])
        self.data_file.write_bytes(b"")
        verdict = self.row("verify", code=3)
        self.assertEqual((verdict["ok"], len(verdict["problems"])), (False, 1))
        result = self.run_verb(["recover"], code=3)
        self.assertTrue(result.row["lost"])
        self.assertIn("restore a backup", result.err)
        self.assertNotIn("--refusing", result.err)
        self.assertEqual(self.send([deposit(1, 1)], code=3), [])

    def test_a_file_that_is_cut_short_under_a_running_owner_is_exit_3_and_no_signal(self) -> None:
        self.send([deposit(number, 1) for number in range(1000)])
        self.row("compact")
        owner = self.start_send()
        owner.ask(deposit(0, 1))
        os.truncate(self.data_file, 0)
        owner.write(json_lines([deposit(999, 1)]))
        self.assertIn(f"the store '{self.store}' is damaged: reading it crashed (SIGBUS)",
                      owner.finish(3).err)

    def damage_at_random(self, chance: random.Random) -> str:
        data = bytearray(self.data_file.read_bytes())
        page = chance.randrange(len(data) // PAGE_BYTES) * PAGE_BYTES
        kind = chance.choice(["header", "header", "byte", "byte", "zeroed", "noise", "cut"])
        if kind in ("header", "byte"):
            place = page + chance.randrange(32 if kind == "header" else PAGE_BYTES)
            data[place] ^= chance.randrange(1, 256)
        elif kind == "cut":
            del data[page + chance.choice([0, 100]):]
        else:
            data[page:page + PAGE_BYTES] = (bytes if kind == "zeroed" else chance.randbytes)(
                PAGE_BYTES)
        self.data_file.write_bytes(data)
        return f"{kind} in page {page // PAGE_BYTES}"

    def check_answer(self, words: list[Word], result: Result, right: Result) -> None:
        """With exit 3 there may be fewer rows, but none is wrong unless it says so."""
        def facts(answer: Result) -> list[str]:
            return [str({**row, "replayed": 0, "snapshot_seq": 0}) for row in answer.rows
                    if "damage" not in row and "undecoded" not in row]

        if result.code == 0:
            self.assertTrue(facts(result) == facts(right), f"{words} is wrong, with exit 0")
        elif "--last" not in words:
            self.assertEqual(sorted(set(facts(result)) - set(facts(right)))[:3], [], words)

    def let_lmdb_fault(self) -> None:
        """A broken page makes LMDB copy out of bounds. The sanitizer would end the command there,
        before the fault that it must contain. Relive's own code is still checked."""
        rules = self.folder / "suppressions"
        rules.write_text("interceptor_via_lib:liblmdb.so\n")
        options = f"{os.environ.get('ASAN_OPTIONS', '')}:suppressions='{rules}'"
        self.enterContext(mock.patch.dict(os.environ, ASAN_OPTIONS=options))

    def survive_seeded_damage(self, seed: int) -> None:
        original = self.copy()
        right = [self.run_verb(words) for words in LISTINGS]
        cents = self.balances()["account/1"]
        codes = set()
        self.let_lmdb_fault()
        for trial in range(TRIALS):
            self.restore(original)
            with self.subTest(self.damage_at_random(random.Random(seed + trial)), trial=trial):
                verdict = relive("verify", self.store, "--json", code=(0, 3))
                self.assertEqual(verdict.row["ok"], verdict.code == 0)
                codes.add(verdict.code)
                allowed = (0, verdict.code)
                for words, expected in zip(LISTINGS, right):
                    result = self.run_verb(words, code=allowed)
                    self.check_answer(words, result, expected)
                self.rows("status", code=allowed)
                # LMDB's list of free pages is read only by a writer, so `verify` cannot vouch.
                self.row("recover", code=(0, 3))
                for reply in self.send([deposit(1, 0)], code=(0, 3)):
                    self.assertEqual(reply.get("reply", {"cents": str(cents)})["cents"], str(cents))
                self.rows("compact", code=(0, 3))
        self.assertIn(3, codes)

    def test_the_store_that_gets_seeded_damage_is_the_same_in_every_run(self) -> None:
        for range_events in ([], [300]):
            made = []
            for _ in range(2):
                self.make_steady_bank(1000, *range_events)
                made.append(contents(self.store))
                self.assertEqual(self.row("status")["events"], 1000)
                shutil.rmtree(self.store)
            self.assertEqual(made[0], made[1])

    def test_seeded_damage_to_a_live_log_never_gives_a_wrong_answer(self) -> None:
        self.make_steady_bank(1000)
        self.survive_seeded_damage(seed=1000)

    def test_seeded_damage_to_a_compacted_log_never_gives_a_wrong_answer(self) -> None:
        self.make_steady_bank(1000, 300)
        self.survive_seeded_damage(seed=2000)
