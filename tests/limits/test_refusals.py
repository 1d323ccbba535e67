"""Past each limit there is a quick refusal that names it, in bounded memory."""

import base64
import json
import signal
import socket
import subprocess
from collections.abc import Callable
from typing import Any

import forge
from capped import BANK, EXCESS, MB, RELIVE, CappedTest
from command import PATIENCE_SECONDS, Result, Running, Word, column, command, deposit, json_lines

LEVELS = 100_000
NESTING = r"(?i)(nest|deep).*\b100\b|\b100\b.*(levels|deep)"
ROW_LIMIT = r"16 MB|16777216"


class EndlessLines(CappedTest):
    def endless(self, opening: str, *words: Word, code: int | tuple[int, ...] = 1) -> Result:
        feeder = subprocess.Popen(["sh", "-c", 'printf %s "$0"; exec tr "\\0" x </dev/zero',
                                   opening], stdout=subprocess.PIPE)
        with feeder:
            try:
                return self.program(RELIVE, *words, stdin=feeder.stdout, code=code)
            finally:
                feeder.kill()

    def test_send_refuses_it_and_then_stops_reading(self) -> None:
        for is_relayed in (False, True):
            if is_relayed:
                self.start_owner().ask(deposit(1, 1))
            result = self.endless('{"actor":"', "send", self.store, *BANK)
            self.assertIn("longer than the limit", result.row["error"])
            self.assertIn("not ended within the limit of 1073741824 bytes", result.err)

    def test_import_and_run_refuse_a_row_in_each_format(self) -> None:
        for opening in ("", "a,b\n1,", 'a,b\n1,"', '{"a":"', '[{"a":"'):
            for words in (("import", self.store, "-", "--actor", "a"),
                          ("run", self.store, self.flow(), "-")):
                self.assertRegex(self.endless(opening, *words).err, ROW_LIMIT)

    def test_a_flow_file(self) -> None:
        self.assertRegex(self.endless('{"name":"', "run", "--check", "/dev/stdin").err,
                         r"4 MB|4194304")

    def test_restore(self) -> None:
        self.verb("send", *BANK, input=json_lines([deposit(1, 1)]))
        first = self.verb("export").out.splitlines(keepends=True)[0]
        for opening, refusal in (("", "not what `relive export` writes"),
                                 (first, "line 2: it fails its check"),
                                 (first + '{"is":"', "line 2: .*limit for a line is 2147483648")):
            self.assertRegex(self.endless(opening, "restore", "-", "new", code=(1, 3)).err, refusal)
            self.assertEqual([path.name for path in self.folder.iterdir()], ["store"])


class Nesting(CappedTest):
    def test_json_in_a_command_a_row_or_a_flow(self) -> None:
        for opening, closing in ((b"[", b"]"), (b'{"inner":', b"}")):
            deep = opening * LEVELS + b"0" + closing * LEVELS
            line = b'{"actor":"nest/1","type":"limits.Nest","data":%s}\n' % deep
            self.assertRegex(self.verb("send", *EXCESS, input=line, code=1).row["error"],
                             "nested more than 201 levels")
            for words in (("import", "-", "--actor", "actor"), ("run", self.flow(), "-")):
                self.assertRegex(self.verb(*words, input=line, code=1).err, NESTING)
            flow = self.file("deep.json", b'{"name":"f","actors":%s}' % deep)
            self.assertRegex(self.verb("run", flow, code=1).err, NESTING)

    def test_a_protobuf_message_that_an_actor_stores(self) -> None:
        lines = [command(f"nest/{n}", "limits.Nest", {"levels": n}) for n in (100, 101, LEVELS)]
        fits, *refused = self.verb("send", *EXCESS, input=json_lines(lines), code=1).rows
        self.assertEqual(fits["status"], "ok")
        for reply in refused:
            self.assertRegex(reply["error"], NESTING)

    def test_a_protobuf_message_in_a_store(self) -> None:
        deep = forge.nested_wire(LEVELS)
        filler = b"x" * (len(deep) - 4)
        flat = b"\x12" + forge.varint(len(filler)) + filler
        self.verb("send", *EXCESS, input=json_lines(
            [command("nest/1", "limits.Nest", {"filler": base64.b64encode(filler).decode()})]))
        forged = forge.export(self.verb("export").out, "record",
                              lambda record, _: record.replace(flat, deep))
        self.store = self.folder / "forged"
        self.program(RELIVE, "restore", "-", self.store, input=forged)
        self.assertRegex(self.verb("events", "--json", code=(0, 1, 3)).err, NESTING)
        self.assertRegex(self.verb("state", *EXCESS, code=1).err,
                         "event 1 .* nested more than 100 levels")
        self.verb("export")


class Claims(CappedTest):
    """Sizes that are far beyond the bytes behind them: 100 GB, or all that the field can say."""

    def setUp(self) -> None:
        super().setUp()
        self.verb("send", *BANK, input=json_lines([deposit(1, 1)] * 250))

    def refused_restore(self, forged: bytes) -> str:
        return self.program(RELIVE, "restore", "-", "new", input=forged, code=(1, 3)).err

    def forge_blocks(self, name: str, change: Callable[[bytes], bytes]) -> None:
        (file,) = self.store.rglob(name)
        before = file.read_bytes()
        self.assertNotEqual(file.write_bytes(forge.blocks(before, change)) and file.read_bytes(),
                            before)

    def assert_damage_is_named(self) -> None:
        for words in (("verify",), ("events",), ("state", *BANK, "--no-snapshot"), ("compact",),
                      ("backup", "copy")):
            self.assertNotIn("memory", self.verb(*words, code=3).err)

    def test_a_snapshot(self) -> None:
        text = self.verb("export").out
        for size in (1 << 30, 2**32 - 1):
            forged = forge.export(text, "snapshot", lambda _, stored: forge.snapshot(
                b"account/1", stored["seq"], size))
            self.assertIn(f"declared size of {size} bytes", self.refused_restore(forged))

    def test_a_record_in_an_export(self) -> None:
        forged = forge.export(self.verb("export").out, "record",
                              lambda record, _: record[:1] + forge.varint(forge.CLAIM) + record[2:])
        self.assertRegex(self.refused_restore(forged), "line 2: .*(malformed|record)")

    def test_a_block(self) -> None:
        self.forge_blocks("data.mdb", lambda block: block[:36] + b"\xff" * 4 + block[40:])
        self.assert_damage_is_named()

    def test_a_block_in_the_ring(self) -> None:
        owner = self.start_owner()
        owner.ask(deposit(2, 1))
        owner.kill()
        self.forge_blocks("ring", lambda block: block[:36] + b"\xff" * 4 + block[40:])
        self.assertNotIn("memory", self.verb("recover", code=(0, 3)).err)
        self.assertEqual(len(self.verb("events", "account/1", "--json").rows), 250)

    def test_a_compressed_chunk(self) -> None:
        def claim(block: bytes) -> bytes:
            at = block.find(forge.ZSTD_MAGIC)
            end = at + len(forge.CLAIMING_FRAME)
            return block if at < 0 else block[:at] + forge.CLAIMING_FRAME + block[end:]

        self.verb("compact")
        self.forge_blocks("data.mdb", claim)
        self.assert_damage_is_named()

    def test_a_frame_on_the_control_socket(self) -> None:
        owner = self.start_owner()
        owner.ask(deposit(2, 1))
        for size in (1 << 30, 2**32 - 1):
            with socket.socket(socket.AF_UNIX) as client:
                client.settimeout(PATIENCE_SECONDS)
                client.connect(str(self.store / "control.sock"))
                with self.assertRaises(ConnectionError):
                    client.sendall(size.to_bytes(4, "big") + b"q" + bytes(8 * MB))
        self.assertEqual(owner.ask(deposit(2, 1))["seq"], 2)
        self.verb("metrics")
        owner.finish()


class Sizes(CappedTest):
    def test_a_name_an_id_and_a_payload_at_their_limits_and_past(self) -> None:
        def nest(size: int) -> dict[str, Any]:
            return command("nest/big", "limits.Nest",
                           {"filler": base64.b64encode(bytes(size - 5)).decode()})

        makers: list[tuple[int, Callable[[int], dict[str, Any]]]] = [
            (4096, lambda size: command("nest/".ljust(size, "x"), "limits.Nest", {})),
            (4096, lambda size: command("nest/1", "limits.Nest", {}, "i" * size)),
            (64 * MB, nest)]
        for limit, make in makers:
            fits, past = self.verb("send", *EXCESS, code=1,
                                   input=json_lines([make(limit), make(limit + 1)])).rows
            self.assertEqual((fits["status"], past["status"]), ("ok", "invalid"), (fits, past))
            self.assertRegex(past["error"], f"{limit}|{limit:,}|64 MB")

    def test_values_in_a_command(self) -> None:
        line = b'{"actor":"nest/1","type":"limits.Nest","data":[%s0]}\n' % (b"0," * 30_000_000)
        self.assertRegex(self.verb("send", *EXCESS, input=line, code=1).row["error"],
                         "10,?000,?000")

    def test_cells_in_a_row(self) -> None:
        self.assertRegex(self.verb("import", "-", "--actor", "a", code=1,
                                   input=b"a" + b",b" * 1_000_000 + b"\n1\n").err, "65,?536")

    def test_actors_in_a_flow(self) -> None:
        flow = self.flow(*({"name": f"n{n}", "type": "log"} for n in range(10_000)))
        self.assertRegex(self.verb("run", flow, code=1).err, "1,?024")


class Flows(CappedTest):
    """What is past a limit is named and left out, and the flow goes on."""

    def run_rows(self, flow: Word, rows: list[dict[str, Any]], code: int = 0) -> Result:
        return self.verb("run", flow, "-", *EXCESS, input=json_lines(rows), code=code)

    def windows(self, result: Result) -> list[list[int]]:
        return [column(row["data"], "n") for row in result.rows]

    def window(self, size: int, slide: int) -> Word:
        return self.flow({"name": "w", "type": "window",
                          "params": {"method": "count", "number": size, "sliding": slide}})

    def test_windows_that_are_too_large_among_those_that_overlap_them(self) -> None:
        flow = self.window(5, 2)
        sizes = [0, 0, 0, 0, 14, 14, 14, 14, 14, 0, 0, 0, 0]
        result = self.run_rows(flow, [{"n": n, "pad": "x" * size * MB}
                                      for n, size in enumerate(sizes)], code=1)
        self.assertRegex(result.err, r"f/w.: a window of 5 events .* limit is 41943040 bytes")
        self.assertIn("left out: 3;", result.err)
        self.assertEqual(self.windows(result), [[0, 1, 2, 3, 4], [8, 9, 10, 11, 12]])
        self.assertEqual(self.windows(self.run_rows(flow, [{"n": 13}, {"n": 14}])),
                         [[10, 11, 12, 13, 14]])
        self.assertEqual(self.verb("state", "f/w", "--json").row["state"]["emitted"], 3)

    def test_a_window_with_too_many_values(self) -> None:
        flow = self.window(101, 101)
        row = json.dumps({"n": 0, "v": [0] * 100_000}, separators=(",", ":")).encode() + b"\n"
        self.assertIn("10000000 JSON values", self.verb("run", flow, input=row * 101, code=1).err)
        self.assertEqual(self.windows(self.run_rows(flow, [{"n": 1}] * 101)), [[1] * 101])

    def test_a_type_that_emits_too_much(self) -> None:
        flow = self.flow({"name": "loud", "type": "flood"})
        result = self.run_rows(flow, [{"flood": 70}], code=1)
        self.assertRegex(result.err, r"f/loud.: its last 11 events .* is 62914560 bytes")
        self.assertEqual(result.out.count("\n"), 60)
        self.assertEqual(self.run_rows(flow, [{"n": 1}]).rows, [{"n": 1}])

    def test_a_type_that_emits_what_is_too_deep_for_the_window_after_it(self) -> None:
        flow = self.flow({"name": "deep", "type": "flood"},
                         {"name": "w", "type": "window",
                          "params": {"method": "count", "number": 1, "sliding": 1}})
        rows = [{"levels": levels} for levels in (98, 99, 101, LEVELS)]
        result = self.run_rows(flow, rows, code=1)
        self.assertRegex(result.err, r"f/deep.: an event .* more than 98 levels")
        self.assertIn("left out: 3;", result.err)
        self.assertEqual([row["data"] for row in result.rows[1:]], [[row] for row in rows])
        self.assertEqual(self.windows(self.run_rows(flow, [{"n": 1}])), [[1]])

    def test_an_interrupted_pipe_still_fails_for_what_it_left_out(self) -> None:
        flow = self.flow({"name": "deep", "type": "flood"})
        running = Running(self, "run", self.store, flow, *EXCESS, program=RELIVE)
        self.assertEqual(running.ask({"levels": LEVELS}), {"levels": LEVELS})
        running.process.send_signal(signal.SIGINT)
        self.assertIn("left out: 1;", running.wait(code=1).err)
