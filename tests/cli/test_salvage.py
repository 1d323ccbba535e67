"""Salvage, judged by a reader of its own. RELIVE_ALL_VERBS=1 runs every verb on every damage."""

import copy
import os
import random
import re
import shutil
import struct
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from command import (BANK, Result, Row, StoreTest, Word, column, command, contents,
                     deposit, json_lines, relive, stored_bytes)

PAGE = 4096
LEAF = 2
IS_TABLE = 2
MEMORY = "/dev/shm"
WORKERS = 3
SEEDS = int(os.environ.get("RELIVE_DAMAGE_SEEDS", 500))
ALL_VERBS = bool(os.environ.get("RELIVE_ALL_VERBS"))
# These make LMDB's own figures absurd, which only some verbs meet.
SEEDS_FOR_ALL_VERBS = {217, 412, 469}
STATE: list[Word] = ["state", "--plugin", BANK]
READING: list[list[Word]] = [
    ["events"], ["events", "account/1"], ["actors"], ["snapshots"], STATE,
    STATE + ["--no-snapshot"], ["timers"], ["dead-letters"], ["projections"], ["effects"]]


@dataclass
class Block:
    file: str
    offset: int
    data: bytes
    codec: int
    flags: int
    first: int
    last: int


def read_files(store: Path) -> dict[str, bytes]:
    return {name: next(store.glob(f"*/{name}")).read_bytes() for name in ("data.mdb", "ring")}


def find_blocks(files: dict[str, bytes]) -> list[Block]:
    """By docs/format.md alone, in files that are not damaged yet."""
    blocks = []
    for name, data in files.items():
        for found in re.finditer(b"RLVB", data):
            at = found.start()
            codec, flags, size, first, last = struct.unpack_from(">13xBB21xIQQ", data, at)
            blocks.append(Block(name, at, data[at:at + 72 + size], codec, flags, first, last))
    return blocks


def intact_positions(blocks: list[Block], damaged: dict[str, bytes]) -> set[int]:
    def is_intact(block: Block) -> bool:
        return damaged[block.file].startswith(block.data, block.offset)

    positions: set[int] = set()
    for block in blocks:
        parts = [other for other in blocks if other.codec == 2 and other.last == block.last]
        # What the ring has gone over since is no block, and only LMDB's copy is sure to be whole.
        is_whole = block.file == "data.mdb" or b"RLVB" not in block.data[4:]
        if block.codec < 2 and is_whole and is_intact(block) and all(map(is_intact, parts)):
            positions.update(range(block.first, block.last + 1))
    return positions


def tables_in(page: bytes) -> dict[bytes, slice]:
    """Where a list of tables has the number of each table's first page; empty if it is no list."""
    flags, lower = struct.unpack_from("=10xHH", page)
    tables = {}
    # Only nodes that are listed count: a page's unused part keeps what it held before.
    for (offset,) in struct.iter_unpack("=H", page[16:lower] if flags == LEAF else b""):
        size, flags, name_size = struct.unpack_from("=IHH", page, offset)
        value = offset + 8 + name_size
        if flags == IS_TABLE:
            tables[page[offset + 8:value]] = slice(value + size - 8, value + size)
    return tables


def newest_list_of_tables(data: bytes) -> bytes:
    metas = (struct.unpack_from("=Q8xQ", data, page + 128) for page in (0, PAGE))
    root = max(metas, key=lambda meta: meta[1])[0]
    return data[root * PAGE:(root + 1) * PAGE]


def facts(rows: list[Row]) -> set[str]:
    return {str({**row, "replayed": 0, "snapshot_seq": 0}) for row in rows
            if "damage" not in row and "undecoded" not in row}


class Salvage(StoreTest):
    def setUp(self) -> None:
        # Most of the time would go into syncing and freeing each new store's ring.
        if os.access(MEMORY, os.W_OK) and shutil.disk_usage(MEMORY).free > 1 << 30:
            self.enterContext(mock.patch.object(tempfile, "tempdir", MEMORY))
        super().setUp()
        self.new = self.folder / "new"

    def write_files(self, files: dict[str, bytes]) -> None:
        for name, data in files.items():
            next(self.store.glob(f"*/{name}")).write_bytes(data)

    def spoil(self, marker: bytes) -> None:
        self.write_files({name: data.replace(marker, bytes(len(marker)))
                          for name, data in read_files(self.store).items()})

    def salvage(self, code: int | tuple[int, ...]) -> Row:
        """From here on, the store is the new one."""
        before = contents(self.store)
        report = self.row("recover", "--salvage", self.new, code=code)
        self.assertEqual(contents(self.store), before)
        self.store, self.new = self.new, self.new.with_name(self.new.name + "er")
        return report

    def refusing(self) -> list[str]:
        return column(self.rows("actors", "--refusing", code=(0, 3)), "actor")

    def test_meta_pages_and_current_are_not_needed(self) -> None:
        self.make_steady_bank(1000, 300)
        before = [self.rows(verb) for verb in ("events", "snapshots")]
        old_id = (self.store / "CURRENT").read_text().split()[-1]
        self.zero_metas()
        (self.store / "CURRENT").unlink()
        self.assertEqual(self.salvage(0)["lost"], [])
        self.assertEqual([self.rows(verb) for verb in ("events", "snapshots")], before)
        self.assertNotIn(old_id, (self.store / "CURRENT").read_text())
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])

    def test_an_absurd_size_in_a_meta_page_is_damage_and_no_lack_of_memory(self) -> None:
        self.make_steady_bank(10)
        data = bytearray(read_files(self.store)["data.mdb"])
        for page in (0, PAGE):
            struct.pack_into("=Q", data, page + 136, 1 << 45)  # the number of the last page
        self.write_files({"data.mdb": bytes(data)})
        self.assertIn("damaged", relive("events", self.store, code=3).err)
        self.assertEqual(self.salvage((0, 3))["events"], 10)

    def test_it_neither_overwrites_nor_reads_beside_an_owner(self) -> None:
        owner = self.start_send()
        owner.ask(deposit(1, 1))
        self.rows("recover", "--salvage", self.new, code=4)
        owner.finish()
        self.rows("recover", "--salvage", self.store, code=(1, 4))
        self.assertFalse(self.new.exists())

    def test_an_actor_with_a_hole_refuses_until_its_loss_is_accepted(self) -> None:
        self.send([deposit(name, 1) for name in ("hole", "tail", "safe")])
        self.send([deposit("hole", 10, "in the lost block")])
        self.send([deposit("tail", 10, "in the lost block")])
        self.send([deposit("hole", 100)])
        self.spoil(b"in the lost block")
        lost = self.salvage(3)["lost"]
        self.assertEqual(column(lost, "actor"), [None, None, "account/hole", "account/tail"])
        self.assertIn("events 2 to 2", lost[2]["text"])
        self.assertEqual(lost[2]["first_position"], lost[0]["first_position"])

        self.row("compact")
        exported = relive("export", self.store).out.encode()
        self.store = self.folder / "restored"
        relive("restore", "-", self.store, stdin=exported)
        self.salvage(0)
        self.assertEqual(self.refusing(), ["account/hole", "account/tail"])
        self.assertIn("--accept-loss", relive("events", self.store, "account/hole", code=3).err)
        self.assertFalse(self.row("verify", code=3)["ok"])
        replies = self.send([deposit(name, 0) for name in ("hole", "safe", "fresh")], code=3)
        self.assertEqual(column(replies, "status"), ["failed", "ok", "ok"])

        self.rows("recover", "--accept-loss", "account/nobody", code=1)
        self.assertEqual(self.row("recover", "--accept-loss", "account/hole")["accepted"], 1)
        self.assertEqual(self.refusing(), ["account/tail"])
        (reply,) = self.send([deposit("hole", 1000)])
        self.assertEqual((reply["seq"], reply["reply"]), (4, {"cents": "1101"}))
        self.assertEqual(column(self.rows("events", "account/hole"), "seq"), [1, 3, 4])
        self.row("recover", "--accept-loss", "all")
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])

    def test_an_actor_that_is_lost_whole_does_not_start_afresh(self) -> None:
        self.send([deposit("safe", 1)])
        self.send([deposit("vanished", 5)])
        self.spoil(b"vanished")
        self.salvage(3)
        replies = self.send([deposit("vanished", 1), deposit("safe", 1)], code=3)
        self.assertEqual(column(replies, "status"), ["failed", "ok"])
        self.row("recover", "--accept-loss", "account/other")
        self.send([deposit("other", 1)])
        self.row("recover", "--accept-loss", "all")
        self.send([deposit("vanished", 1)])

    def test_a_snapshot_past_the_hole_makes_an_actor_whole(self) -> None:
        self.send([deposit(1, 1)])
        self.send([deposit(1, 1000, "in the lost block")])
        self.send([deposit(1, 1)] * 120)
        self.spoil(b"in the lost block")
        self.assertEqual(self.salvage(3)["held"], 0)
        self.assertEqual(self.balances(), {"account/1": 1121})
        self.assertEqual(self.rows(*STATE, "--no-snapshot", code=3), [])
        self.row("recover", "--accept-loss", "all")
        self.assertEqual(self.rows(*STATE, "--no-snapshot", code=1), [])
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])

    def test_the_feed_and_projections_tell_of_a_hole_until_it_is_accepted(self) -> None:
        for name in ("before", "in the lost block", "after"):
            self.send([deposit(1, 1, name)])
        self.spoil(b"in the lost block")
        lost = self.salvage(3)["lost"][0]
        result = relive("events", self.store, "--json", code=3)
        self.assertEqual(column(result.rows, "seq"), [1, 3])
        self.assertEqual(result.err.count("--accept-loss all"), 1)
        self.assertEqual(self.row("events", "--after", lost["last_position"])["seq"], 3)

        def project() -> list[bytes]:
            return subprocess.run([os.environ["RELIVE_PROJECTOR"], self.store, "run"],
                                  capture_output=True, timeout=60).stdout.split()

        self.assertEqual(project(), [])
        stalled = self.rows("projections")[0]
        self.assertEqual(stalled["state"], "stalled")
        self.assertIn("salvage lost", stalled["last_error"])
        self.row("recover", "--accept-loss", "all")
        self.assertEqual(list(map(int, project())), column(result.rows, "position"))

    def zero_metas(self, *added_pages: bytes) -> None:
        data = bytes(2 * PAGE) + read_files(self.store)["data.mdb"][2 * PAGE:]
        for page in added_pages:
            data += struct.pack("=Q", len(data) // PAGE) + page[8:]
        self.write_files({"data.mdb": data})

    def list_of_tables(self) -> bytearray:
        return bytearray(newest_list_of_tables(read_files(self.store)["data.mdb"]))

    def trim_so_that_a_snapshot_is_needed(self) -> tuple[list[Row], dict[str, int]]:
        self.send([deposit(1, 1)] * 250)
        self.rows("trim", "--yes")
        return self.rows("events"), self.balances()

    def test_a_freed_tree_that_leads_to_the_newest_state_is_told_from_the_true_one(self) -> None:
        self.send([deposit(1, 1)])
        freed = self.list_of_tables()
        before = self.trim_so_that_a_snapshot_is_needed()
        newest = self.list_of_tables()
        # As when the page of its state is used again, for the newest state.
        freed[tables_in(bytes(freed))[b"meta"]] = newest[tables_in(bytes(newest))[b"meta"]]
        self.zero_metas(bytes(freed))
        self.assertEqual(self.salvage(0)["lost"], [])
        self.assertEqual((self.rows("events"), self.balances()), before)

    def test_a_tree_that_a_transaction_copied_unchanged_is_no_rival(self) -> None:
        before = self.trim_so_that_a_snapshot_is_needed()
        self.zero_metas(bytes(self.list_of_tables()))
        self.assertEqual(self.salvage(0)["lost"], [])
        self.assertEqual((self.rows("events"), self.balances()), before)

    def test_of_two_trees_with_one_stamp_and_other_tables_neither_is_trusted(self) -> None:
        before = self.trim_so_that_a_snapshot_is_needed()
        rival = self.list_of_tables()
        rival[tables_in(bytes(rival))[b"log"]] = bytes(8)
        self.zero_metas(bytes(rival))
        self.assertIn("was not dropped", str(self.salvage(3)["lost"]))
        self.assertEqual(self.refusing(), ["account/1"])
        self.row("recover", "--accept-loss", "all")
        self.assertEqual((self.rows("events"), self.balances()), before)

    def test_what_is_erased_or_trimmed_does_not_come_back(self) -> None:
        self.send([deposit("secret", 1, "a private id")] + [deposit("secret", 1)] * 110
                  + [deposit("trimmed", 1)] * 250)
        self.row("erase", "account/secret", "--yes")
        self.rows("trim", "--yes")
        before = self.rows("events"), self.balances()
        self.assertLess(len(before[0]), 250)
        self.zero_metas()
        self.assertEqual(self.salvage(0)["lost"], [])
        self.assertEqual((self.rows("events"), self.balances()), before)
        self.assertNotIn(b"a private id", stored_bytes(self.store))
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])

    def test_what_reclaiming_replaced_does_not_come_back(self) -> None:
        self.fixture("budget", 2 << 20)
        chance = random.Random(1)
        for _ in range(12):
            self.send([deposit(i % 5, 1, chance.randbytes(40).hex()) for i in range(700)])
            self.rows("trim", "--yes")
        files = read_files(self.store)
        self.assertTrue(any(block.codec == 2 for block in find_blocks(files)), "none was reclaimed")
        before, original = (self.rows("events"), self.balances()), self.store
        states = facts(self.rows(*STATE))
        self.zero_metas()
        self.assertEqual(self.salvage(0)["lost"], [])
        self.assertEqual((self.rows("events"), self.balances()), before)
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])
        self.store = original
        for seed in range(30):
            with self.subTest(seed=seed):
                self.write_files(self.damage(seed, files, 0))
                shutil.rmtree(self.new, ignore_errors=True)
                code = relive("recover", original, "--salvage", self.new, code=(0, 3)).code
                rows = relive(STATE[0], self.new, *STATE[1:], "--json", code=(0, 1, 3)).rows
                (self.assertLessEqual if code else self.assertEqual)(facts(rows), states)

    def test_an_actor_whose_long_turn_is_cut_is_held(self) -> None:
        self.send([deposit(1, 1)])
        self.fixture("turn", "note/cut", 3000)
        self.send([deposit(1, 1)])
        self.spoil(max((block for block in find_blocks(read_files(self.store))
                        if block.file == "data.mdb" and b"note/cut" in block.data),
                       key=lambda block: block.last).data)
        report = self.salvage(3)
        self.assertIn("the end of a turn", str(report["lost"]))
        self.assertEqual(self.refusing(), ["note/cut"])
        self.row("recover", "--accept-loss", "all")
        self.assertIn(len(self.rows("events", "note/cut")), range(1, 3000))
        self.assertTrue(self.row("verify")["ok"])

    def test_a_commit_that_never_reached_its_meta_page_is_left_out(self) -> None:
        self.send([deposit(1, 1)])
        files, events = read_files(self.store), self.rows("events")
        self.send([deposit(1, 10, "never committed")])
        (block,) = [block for block in find_blocks(read_files(self.store))
                    if block.file == "data.mdb" and b"never committed" in block.data][:1]
        self.write_files({**files, "data.mdb": files["data.mdb"] + block.data.ljust(PAGE, b"\0")})
        self.salvage(0)
        self.assertEqual(self.rows("events"), events)

    def test_a_dropped_snapshot_stays_dropped(self) -> None:
        self.send([deposit(1, 1)] * 100)
        data = read_files(self.store)["data.mdb"]
        freed = data[data.index(b"RLVS") // PAGE * PAGE:][:PAGE]
        self.rows("snapshots", "--drop", "--yes")
        self.write_files({"data.mdb": read_files(self.store)["data.mdb"] + freed})
        self.assertEqual(self.salvage(0)["snapshots"], 0)

    def lose_a_delivery(self) -> None:
        self.send([deposit("from", 100), deposit("to", 1)])
        self.send([command("account/from", "bank.Transfer", {"to": "account/to", "cents": 7})])
        files = read_files(self.store)
        last = max((block for block in find_blocks(files) if b"account/to" in block.data),
                   key=lambda block: block.last)
        self.spoil(last.data)

    def test_a_lost_delivery_is_not_made_twice(self) -> None:
        self.lose_a_delivery()
        self.salvage(3)
        self.row("recover", "--accept-loss", "all")
        self.send([deposit("from", 0)])
        self.assertEqual(self.balances(), {"account/from": 93, "account/to": 1})

    def test_without_the_agendas_table_pending_work_is_held(self) -> None:
        self.lose_a_delivery()
        self.spoil(b"agenda")
        self.assertIn("all of it is held", self.salvage(3)["lost"][-1]["text"])
        self.assertIn("--accept-loss all", relive("timers", self.store, code=3).err)
        self.row("recover", "--accept-loss", "all")
        self.send([deposit("from", 0)])
        self.assertEqual(self.balances(), {"account/from": 93, "account/to": 8})

    def test_real_files_survive_unchanged(self) -> None:
        if "RELIVE_TEST_DATA" not in os.environ:
            self.skipTest("RELIVE_TEST_DATA is not set")
        for name in ("receipt.csv", "bank.csv"):
            (path,) = Path(os.environ["RELIVE_TEST_DATA"]).glob(f"**/{name}")
            self.store = self.folder / name
            self.row("import", path, "--actor-from-filename")
            events = relive("events", self.store, "--json").out
            for _ in range(2):
                self.assertEqual(self.salvage(0)["lost"], [])
                self.assertTrue(relive("events", self.store, "--json").out == events)
                self.row("compact")

    def test_one_flipped_byte_in_a_pack_costs_one_chunk(self) -> None:
        self.make_steady_bank(12000, 12000)
        files = read_files(self.store)
        pack = next(block for block in find_blocks(files) if block.codec == 2)
        data = bytearray(files["data.mdb"])
        data[pack.offset + len(pack.data) // 2] ^= 1
        data[pack.offset + 20] ^= 1
        self.write_files({"data.mdb": bytes(data)})
        self.assertIn(self.salvage(3)["events"], range(11900, 12000))

    # ---- Seeded damage ----

    def damage(self, seed: int, files: dict[str, bytes], ring_end: int) -> dict[str, bytes]:
        chance = random.Random(seed)
        kind = chance.choice(["flip", "flip", "flips", "zero", "zero", "metas", "cut"])
        name = "ring" if ring_end and kind != "metas" and chance.random() < 0.2 else "data.mdb"
        data = bytearray(files[name])
        end = ring_end if name == "ring" else len(data)
        page = chance.randrange(end) // PAGE * PAGE
        if kind == "cut":
            del data[page + chance.choice([0, 100]):]
        elif kind == "zero":
            data[page:page + PAGE] = bytes(PAGE)
        elif kind == "metas":
            data[:2 * PAGE] = bytes(2 * PAGE)
        for _ in range({"flip": 1, "flips": 8, "metas": seed % 2}.get(kind, 0)):
            data[chance.randrange(end)] ^= chance.randrange(1, 256)
        return {**files, name: bytes(data)}

    def check_salvage(self, events: list[Row], intact: set[int], states: set[str]) -> None:
        result = relive("recover", self.store, "--salvage", self.new, "--json", code=(0, 3))
        if not self.new.exists():
            self.assertEqual((intact, result.code), (set(), 3))
            return
        lost = result.row["lost"]
        self.assertEqual(bool(lost), result.code == 3)
        found = relive("events", self.new, "--json", code=(0, 3)).rows
        self.assertLessEqual(facts(found), facts(events))
        self.assertEqual(result.row["events"], len(found))
        missing = set(column(events, "position")) - set(column(found, "position"))
        self.assertEqual(missing & intact, set())
        for loss in (loss for loss in lost if not loss["actor"]):
            missing -= set(range(loss.get("first_position", 1), loss.get("last_position", 0) + 1))
            if end := re.match(r"whatever came after position (\d+)", loss["text"]):
                missing = {position for position in missing if position <= int(end[1])}
        self.assertEqual(missing, set(), "lost, and not reported")
        if lost:
            state = relive(STATE[0], self.new, *STATE[1:], "--json", code=(0, 3))
            self.assertLessEqual(facts(state.rows), states)

    def check_verb(self, words: list[Word], right: Result, stdin: bytes) -> None:
        result = relive(words[0], self.store, *words[1:], "--json", stdin=stdin, code=(0, 3))
        if words in READING:
            check = self.assertLessEqual if result.code else self.assertEqual
            check(facts(result.rows), facts(right.rows), words)
        elif result.code == 0:
            for key in ("events", "ok", "reply", "seq", "deleted", "imported", "position"):
                self.assertEqual([row.get(key) for row in result.rows],
                                 [row.get(key) for row in right.rows], (words, key))

    def verbs(self) -> list[list[Word]]:
        return READING + [
            ["status"], ["verify"], ["export"], ["backup", self.new], ["recover"], ["compact"],
            ["send", "--plugin", BANK], ["trim", "--yes"], ["erase", "account/2", "--yes"],
            ["import", "-", "--actor", "type"]]

    def reset(self, original: Path, files: dict[str, bytes]) -> None:
        for store in (self.store, self.new):
            shutil.rmtree(store, ignore_errors=True)
        shutil.copytree(original, self.store)
        self.write_files(files)

    def survive(self, share: int, is_killed: bool = False) -> None:
        # LMDB copies out of bounds on a broken page, before the fault that must be contained.
        rules = self.folder / "suppressions"
        rules.write_text("interceptor_via_lib:liblmdb.so\n")
        options = f"{os.environ.get('ASAN_OPTIONS', '')}:suppressions='{rules}':detect_leaks=0"
        self.enterContext(mock.patch.dict(os.environ, ASAN_OPTIONS=options))
        original = shutil.copytree(self.store, self.folder / "original")
        files = read_files(self.store)
        blocks = find_blocks(files)
        # Damage to the very last commit cannot be told from one that never finished.
        starts = [block for block in blocks if block.file == "ring" and block.flags & 1]
        ring_end = max(starts, key=lambda block: block.last).offset if is_killed else 0
        stdin = json_lines([deposit(1, 0)])
        right = []
        for words in self.verbs():
            self.reset(original, files)
            right.append(relive(words[0], self.store, *words[1:], "--json", stdin=stdin))
        events, states = right[0].rows, facts(right[READING.index(STATE)].rows)

        def trial(seed: int) -> None:
            damaged = self.damage(seed, files, ring_end)
            with tempfile.TemporaryDirectory(dir=self.folder) as folder:
                own = copy.copy(self)
                own.store, own.new = Path(folder, "store"), Path(folder, "new")
                own.reset(original, damaged)
                own.check_salvage(events, intact_positions(blocks, damaged), states)
                takes_all = ALL_VERBS or seed in SEEDS_FOR_ALL_VERBS
                for index in range(len(right)) if takes_all else [seed // 3 % len(right)]:
                    own.reset(original, damaged)
                    own.check_verb(own.verbs()[index], right[index], stdin)

        with ThreadPoolExecutor(WORKERS) as pool:
            trials = {seed: pool.submit(trial, seed) for seed in range(share, SEEDS, 3)}
        for seed, ended in trials.items():
            with self.subTest(seed=seed):
                ended.result()

    def test_seeded_damage_to_a_live_log(self) -> None:
        self.make_steady_bank(600)
        self.survive(0)

    def test_seeded_damage_to_a_compacted_log(self) -> None:
        self.make_steady_bank(600, 200)
        self.survive(1)

    def test_seeded_damage_after_a_kill(self) -> None:
        self.make_steady_bank(600, 0)
        self.survive(2, is_killed=True)
