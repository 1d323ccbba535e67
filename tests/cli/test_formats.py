"""The stored bytes are those of docs/format.md, and what a later version wrote is refused."""

import base64
import json
import struct
from collections.abc import Callable

import forge
from command import BANK, Row, StoreTest, column, command, contents, deposit, json_lines, relive

FLOW = {"name": "f", "actors": [{"name": "all", "type": "stats", "params": {"field": "v"}}]}
SNAPSHOT_HEADER_BYTES = 22
SNAPSHOT_KEY_BYTES = 28


def sealed(data: bytes, seed: int) -> bytes:
    return struct.pack(">Q", forge.checksum(data, seed)) + data


class Stores(StoreTest):
    def restore_forged(self, key: str, change: Callable[[bytes, dict[str, int]], bytes]) -> None:
        text = relive("export", self.store).out
        self.store = self.folder / "later"
        relive("restore", "-", self.store, stdin=forge.export(text, key, change))

    def test_the_state_has_its_fields_and_its_stamp_where_the_page_says(self) -> None:
        self.make_steady_bank(300)
        status = self.row("status")
        (path,) = self.store.glob("*/data.mdb")
        data = path.read_bytes()
        transaction, root = max(struct.unpack_from("=Q8xQ", data, meta + 128)[::-1]
                                for meta in (0, 4096))
        tables = data[root * 4096:][:4096]
        (page,) = struct.unpack_from("=Q", tables, tables.rindex(b"\4\0meta") + 46)
        meta = data[page * 4096:][:4096]
        state = meta[meta.rindex(b"state1") + 6:][:8 + 16 + 27 * 8]
        checksum, store_id, *fields = struct.unpack(">Q16s27Q", state)
        self.assertEqual(checksum, forge.checksum(state[8:], forge.checksum(b"state1")))
        self.assertEqual(store_id.hex(), status["store_id"].replace("-", ""))
        ring_bytes = path.with_name("ring").stat().st_size
        self.assertEqual([fields[i] for i in (5, 7, 9, 10, 26)],
                         [ring_bytes, status["snapshots"], 64, 1, transaction])
        self.assertIn(b"stamp" + struct.pack(">Q", forge.checksum(state[8:])), tables)

    def salvage_is_refused(self, marker: bytes) -> None:
        """Once the blocks that hold the marker have format 2, and `CURRENT` is lost."""
        def raise_format(block: bytes) -> bytes:
            return block[:12] + b"\2" + block[13:] if marker in block else block

        (self.store / "CURRENT").unlink()
        for path in (*self.store.glob("*/data.mdb"), *self.store.glob("*/ring")):
            path.write_bytes(forge.blocks(path.read_bytes(), raise_format))
        before = contents(self.folder)
        result = relive("recover", self.store, "--salvage", self.folder / "new", code=1)
        self.assertRegex(result.err, "format 2, which is newer")
        self.assertEqual(contents(self.folder), before)

    def test_salvage_does_not_take_newer_blocks_for_lost_ones(self) -> None:
        self.send([deposit(1, 1)])
        self.send([deposit(1, 1, "written later")])
        self.salvage_is_refused(b"written later")

    def test_salvage_names_a_newer_format_of_which_it_can_read_nothing(self) -> None:
        self.send([deposit(1, 1)])
        (path,) = self.store.glob("*/data.mdb")
        path.write_bytes(path.read_bytes().replace(b"state", b"other"))
        self.salvage_is_refused(b"RLVB")

    def assert_newer_is_no_damage(self, place: str) -> None:
        for verb in "verify", "recover":
            result = relive(verb, self.store, "--json", code=1)
            self.assertEqual(set(column(result.row["problems"], "status")), {"newer_format"})
            self.assertNotIn("'relive ", result.err)
        self.assertEqual((result.row["lost"], result.row["unclean"]), ([], False))
        for verb, *words in (("verify",), ("recover",), ("export",), ("backup", "copy")):
            result = relive(verb, self.store, *words, cwd=self.folder, code=1)
            self.assertRegex(result.err, f"{place}.* has version 2, which is newer")

    def test_a_newer_schema_is_named_and_stops_no_actor(self) -> None:
        self.send([deposit(1, 5)])
        (path,) = self.store.glob("*/data.mdb")
        rest = b"\1\0\x0ebank.Deposited"
        path.write_bytes(forge.last_block(path.read_bytes(),
                                          lambda block: block.replace(b"\1" + rest, b"\2" + rest)))
        (event,) = self.rows("events", code=1)
        self.assertEqual(event["data"], "CAU=")
        self.assertIn("version 2, which is newer", event["undecoded"])
        self.assert_newer_is_no_damage("the schema of 'bank.Deposited'")
        self.assertEqual(self.balances(), {"account/1": 5})

    def raise_snapshots(self, actor: bytes) -> None:
        """Each must be small enough to stand right behind its key."""
        (path,) = self.store.glob("*/data.mdb")
        data = bytearray(path.read_bytes())
        for stored in (row["stored"] for row in self.rows("export") if row.get("is") == "snapshot"):
            content = base64.b64decode(stored["snapshot"])
            covered = b"\2" + content[9:]
            later = sealed(covered, forge.checksum(actor, stored["seq"]))
            while (at := data.find(content)) >= 0:
                start, end = data.rindex(b"RLVS", 0, at) - 8, at + len(content)
                chunk = data[start + 8:at - 9] + sealed(later, 0)[:8] + b"\0" + later
                key = bytes(data[start - SNAPSHOT_KEY_BYTES:start])
                data[start:end] = sealed(bytes(chunk), forge.checksum(key))
        path.write_bytes(data)

    def test_a_newer_snapshot_is_passed_over(self) -> None:
        self.send([deposit(1, 1)] * 100)
        self.raise_snapshots(b"account/1")
        result = relive("state", self.store, "--plugin", BANK, "--json", code=(0, 1))
        self.assertEqual(result.row["replayed"], 100)
        self.assertIn("version 2, which is newer", result.err)
        self.assert_newer_is_no_damage("the snapshot at 100")

    def test_a_newer_snapshot_hides_no_loss(self) -> None:
        self.send([deposit(1, 1)] * 100)
        for command_id in None, "in the lost block", None:
            self.send([deposit(2, 1, command_id)])
        for path in (*self.store.glob("*/data.mdb"), *self.store.glob("*/ring")):
            path.write_bytes(path.read_bytes().replace(b"the lost block", b"the last block"))
        self.rows("recover", "--salvage", self.folder / "new", code=3)
        self.store = self.folder / "new"
        self.raise_snapshots(b"account/1")
        self.assertEqual(set(column(self.row("verify", code=3)["problems"], "status")),
                         {"damaged", "newer_format"})
        self.assertTrue(self.row("recover", code=3)["lost"])
        result = relive("backup", self.store, self.folder / "copy", code=(1, 3))
        self.assertIn("version 2, which is newer", result.err)

    def test_a_newer_snapshot_that_is_needed_stops_only_its_actor(self) -> None:
        self.send([deposit(1, 1)] * 100)
        self.rows("trim", "--yes")
        self.raise_snapshots(b"account/1")
        refused, *served = self.send([deposit(1, 1)] + [deposit(2, 1)] * 100, code=1)
        self.assertEqual((refused["status"], refused["cause"]), ("failed", "newer_format"))
        self.assertEqual(set(column(served, "status")), {"ok"})
        self.assertEqual(self.row("trim", "--yes", code=(0, 1))["deleted"], 100)
        self.assertEqual(self.row("actors", "--refusing")["status"], "newer_format")

    def test_what_a_later_version_may_add_is_ignored_and_kept(self) -> None:
        section = b"\x63\x05later"
        put = b"\x08\x1a" + b"\0\0\xc8" + bytes(16) + b"\0\0value"  # to list 200

        def add(record: bytes, _: dict[str, int]) -> bytes:
            if b"the marked one" not in record:
                return record
            flags, *rest = record[1 if record[0] < 128 else 2:]
            body = bytes([flags | 16 | 32, *rest]) + section + put
            return forge.varint(len(body)) + body

        def flags_of_the_marked() -> list[int]:
            records = (base64.b64decode(row.get("stored", {}).get("record", ""))
                       for row in self.rows("export"))
            return [record[1 if record[0] < 128 else 2] & 48
                    for record in records if section + put in record]

        self.send([deposit(1, 5, "the marked one")] + [deposit(1, 1)] * 250)
        self.restore_forged("record", add)
        self.assertEqual(self.balances("--no-snapshot"), {"account/1": 255})
        self.assertTrue(self.send([deposit(1, 5, "the marked one")])[0]["duplicate"])
        self.assertGreater(self.row("trim", "--yes")["deleted"], 0)
        self.row("compact")
        self.assertEqual(flags_of_the_marked(), [48])
        self.assertTrue(self.row("verify")["ok"])
        self.row("erase", "account/1", "--yes")
        self.assertEqual(flags_of_the_marked(), [])

    def test_strings_that_are_not_utf8_are_complained_of_once(self) -> None:
        self.send([deposit(1, 5), *(command("account/1", "bank.Transfer", {"to": to, "cents": 1})
                                    for to in ("account/cafe", "account/le-cafe"))])
        self.restore_forged("record", lambda record, _: record.replace(b"cafe\x10", b"caf\xe9\x10"))
        result = relive("events", self.store, "account/1", "--json", code=1)
        self.assertEqual([row["undecoded"][-7:] for row in result.rows[1:]], ["byte 12", "byte 15"])
        self.assertEqual(result.err.count("is not UTF-8"), 1)

    def test_a_string_that_is_not_utf8_is_listed_exported_and_archived_whole(self) -> None:
        self.send([deposit(1, 5), command("account/1", "bank.Transfer",
                                          {"to": "account/cafe", "cents": 1})])
        self.restore_forged("record", lambda record, _: record.replace(
            b"\x0a\x0caccount/cafe", b"\x0a\x0caccount/caf\xe9"))
        result = relive("events", self.store, "account/1", "--json", code=1)
        sent = result.rows[1]
        self.assertEqual(base64.b64decode(sent["data"]), b"\x0a\x0caccount/caf\xe9\x10\1")
        self.assertIn("bank.Sent.to is not UTF-8, at byte 12", sent["undecoded"])
        self.assertRegex(result.err, "'account/1', event 2.*bank.Sent.to is not UTF-8")
        self.assertIn(sent["data"], [event["data"] for row in self.rows("export")
                                     if row.get("is") == "turn" for event in row["events"]])
        self.assertEqual(self.balances()["account/1"], 4)

        self.send([deposit(1, 1)] * 300)
        archive = self.folder / "archive"
        self.rows("trim", "account/1", "--archive", archive, "--yes")
        self.assertEqual(json.loads(archive.read_text().splitlines()[1]), sent)


class Exports(StoreTest):
    def test_a_newer_one_is_named_whatever_follows_its_number(self) -> None:
        for rest in (b',"more":{"deep":[[1]]}}\n', b" no JSON\n"):
            result = relive("restore", "-", self.store, stdin=b'{"relive_export":2' + rest, code=1)
            self.assertIn("format 2, which is newer", result.err)

    def test_one_without_a_format_is_damaged(self) -> None:
        for number in (b"0", b'"1"', b"9" * 30):
            text = b'{"relive_export":' + number + b',"max_bytes":0}\n'
            result = relive("restore", "-", self.store, stdin=text, code=3)
            self.assertIn("names no format", result.err)

    def test_a_format_that_only_starts_like_ours_is_damaged(self) -> None:
        for number in (b"1.5", b"1e3"):
            text = b'{"relive_export":' + number + b',"max_bytes":0}\n'
            result = relive("restore", "-", self.store, stdin=text, code=3)
            self.assertIn('"relive_export" is missing or malformed', result.err)


class Flows(StoreTest):
    def export_trimmed_flow(self) -> str:
        path = self.folder / "flow.json"
        path.write_text(json.dumps(FLOW))
        relive("run", self.store, path, stdin=json_lines({"v": v} for v in (2, 4, 9)))
        self.rows("trim", "f/all", "--yes")
        return relive("export", self.store).out

    def test_a_state_has_the_bytes_that_the_page_gives(self) -> None:
        rows: list[Row] = list(map(json.loads, self.export_trimmed_flow().splitlines()))
        (stored,) = [row["stored"] for row in rows
                     if row.get("is") == "snapshot" and row["actor"] == "f/all"]
        self.assertEqual(stored["state_version"], 1)
        payload = base64.b64decode(stored["snapshot"])[SNAPSHOT_HEADER_BYTES:]
        numbers = bytes([3, 3, 3, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0])
        figures = struct.pack(">Q8d", 3, 2, 9, 15, 0, 2, 3, 26, 0)
        self.assertEqual(payload, b"\1\12flow.State\0" + numbers + figures + bytes(4))

    def test_a_newer_state_is_refused_by_name(self) -> None:
        text = self.export_trimmed_flow().replace('"state_version":1', '"state_version":2')
        self.store = self.folder / "later"
        relive("restore", "-", self.store, stdin=forge.export(text, "", lambda data, _: data))
        self.assertIn("the flow's state has version 2, which is newer",
                      relive("state", self.store, "f/all", code=1).err)
        refusing = {row["actor"]: row["status"] for row in self.rows("actors", "--refusing")}
        self.assertEqual(refusing, {"f/all": "newer_format"})
