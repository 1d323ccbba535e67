"""`relive run`: its input, its logs, and the other verbs on what it leaves."""

import json
import os
import resource
import signal
from pathlib import Path
from typing import Any

from command import Result, Row, Running, StoreTest, Word, column, json_lines, relive

PASS = {"name": "big", "type": "threshold", "params": {"key": "v", "threshold": 2}}
STATS = {"name": "all", "type": "stats", "params": {"field": "v"}}
OUT = {"name": "out", "type": "log"}


def log(name: str, file: Path | str, **more: Any) -> Row:
    return {"name": name, "type": "log", "params": {"file": str(file)}, **more}


def values(*numbers: int) -> bytes:
    return json_lines({"v": number} for number in numbers)


class RunTest(StoreTest):
    def write(self, name: str, data: bytes) -> Path:
        (self.folder / name).write_bytes(data)
        return self.folder / name

    def flow(self, *actors: Row, links: tuple[tuple[str, str], ...] = ()) -> Path:
        return self.write("flow.json", json.dumps({
            "name": "f", "actors": actors,
            "links": [{"from": one, "to": other} for one, other in links]}).encode())

    def run_flow(self, *words: Word, **options: Any) -> Result:
        return relive("run", self.store, *words, **options)

    def state(self, actor: str) -> Any:
        return self.row("state", actor)["state"]


class Input(RunTest):
    def test_running_again_adds_only_new_rows_and_a_changed_file_is_refused(self) -> None:
        flow = self.flow(PASS, OUT, STATS, links=(("big", "out"),))
        rows = self.write("rows.csv", b"v,w\n1,a\n2,b\n")
        first = self.run_flow(flow, rows)
        self.assertEqual((first.rows, first.err), ([{"v": "2", "w": "b"}], ""))
        self.assertEqual(self.run_flow(flow, rows).rows, [])
        self.write("rows.csv", b"v,w\n1,a\n2,b\n3,c\n")
        self.assertEqual(column(self.run_flow(flow, rows).rows, "v"), ["3"])
        self.write("rows.csv", b"v,w\n7,a\n2,b\n3,c\n4,d\n")
        self.assertIn("--source", self.run_flow(flow, rows, code=1).err)
        self.assertEqual(self.state("f/all")["count"], 3)

    def test_files_go_in_argument_order_with_their_names_as_a_field(self) -> None:
        files = [self.write(name, b'{"v":1,"at":"old"}\n{}\n') for name in ("b.x.json", "a.json")]
        self.assertEqual(self.run_flow(self.flow(OUT), *files, "--filename-field", "at").rows,
                         [{"v": 1, "at": "b.x"}, {"at": "b.x"}, {"v": 1, "at": "a"}, {"at": "a"}])

    def test_a_bad_row_stores_nothing_unless_it_is_left_out(self) -> None:
        words = self.flow(OUT), self.write("rows.jsonl", values(1) + b"{oops\n" + values(2))
        self.assertIn("line 2", self.run_flow(*words, code=1).err)
        self.assertFalse(self.store.exists())
        self.assertEqual(column(self.run_flow(*words, "--skip-bad").rows, "v"), [1, 2])

    def test_numbers_of_a_semicolon_file_are_read_rightly_or_refused(self) -> None:
        flow = self.flow(STATS)
        self.assertIn("1.234", self.run_flow(flow, self.write("a.csv", b"v;w\n1.234;a\n"),
                                             code=1).err)
        self.run_flow(flow, self.write("a.csv", b"v;w\n1.250;a\n2.5;b\n"),
                      self.write("b.csv", b"v;w\n1.234,5;a\n"))
        self.assertEqual(self.state("f/all")["sum"], 1238.25)

    def test_rows_of_an_open_pipe_flow_at_once_and_an_interrupt_ends_it_cleanly(self) -> None:
        running = Running(self, "run", self.store, self.flow(OUT))
        self.assertEqual([running.ask({"v": number}) for number in (1, 2)], [{"v": 1}, {"v": 2}])
        running.process.send_signal(signal.SIGINT)
        self.assertEqual(running.wait().out, "")
        self.assertEqual(self.run_flow(self.flow(OUT)).out, "")

    def test_a_timer_closes_a_window_while_the_pipe_is_silent(self) -> None:
        window = {"name": "w", "type": "window", "params": {"method": "time", "number": 100}}
        running = Running(self, "run", self.store, self.flow(window, OUT, links=(("w", "out"),)))
        self.assertEqual(running.ask({"v": 1}), {"data": [{"v": 1}]})
        running.finish()


class Checking(RunTest):
    def test_an_invalid_flow_lists_all_errors_and_stores_nothing(self) -> None:
        flow = self.flow({"name": "a", "type": "stat"}, {**STATS, "params": {}})
        for more in ([], ["--check"], ["--dot"]):
            result = self.run_flow(flow, *more, code=1)
            self.assertRegex(result.err, r"(?s)actors\[0\]\.type.*actors\[1\]\.params")
            self.assertFalse(result.out or self.store.exists())

    def test_check_and_dot_touch_no_store(self) -> None:
        flow = self.flow(PASS, OUT, links=(("big", "out"),))
        self.assertEqual(self.run_flow(flow, "--check").out, "")
        self.assertIn("digraph", relive("run", flow, "--dot").out)
        self.assertFalse(self.store.exists())

    def test_a_changed_flow_is_not_stored_if_its_input_is_refused(self) -> None:
        self.run_flow(self.flow(OUT), stdin=values(1))
        for rows in (self.folder / "missing.csv", self.write("bad.jsonl", b"{}\n{oops\n")):
            self.run_flow(self.flow(OUT, STATS), rows, code=1)
            self.assertEqual(self.run_flow(self.flow(OUT)).err, "")

    def test_a_link_from_a_log_is_warned_of(self) -> None:
        flow = self.flow(OUT, STATS, links=(("out", "all"),))
        self.assertIn("emits nothing", self.run_flow(flow, "--check").err)

    def test_other_verbs_need_neither_the_flow_nor_a_plug_in(self) -> None:
        flow = self.flow({**STATS, "group": {"by": "v"}})
        self.run_flow(flow, stdin=values(1, 2, 2))
        flow.unlink()
        counts = {row["actor"]: row["state"]["count"] for row in self.rows("state")}
        self.assertEqual(counts, {"f/all/1": 1, "f/all/2": 2})
        self.assertEqual(self.row("state", "f/all/2", "--no-snapshot")["state"]["count"], 2)
        self.assertEqual(self.rows("actors", "--refusing"), [])
        self.assertIn("agree with replay", relive("verify", self.store).out)
        self.assertGreater(self.row("trim", "--yes")["deleted"], 0)
        self.assertEqual(self.state("f/all/2")["count"], 2)

    def test_trim_keeps_what_a_batch_from_the_log_will_read(self) -> None:
        batches = {"log-batch": {"update": {"event-count": 3}}}
        flow = self.flow({**STATS, "state": batches})
        self.run_flow(flow, stdin=values(1, 2, 3, 4, 5))
        trial = self.row("trim", "f/all", "--dry-run")
        self.assertIn("still reads", trial["kept_for"][0]["reason"])
        self.assertEqual(self.row("trim", "f/all", "--yes")["deleted"], trial["deleted"])
        self.assertEqual(self.run_flow(flow, stdin=values(9)).err, "")
        self.assertEqual([self.state("f/all")[key] for key in ("sum", "source")], [18, "log-batch"])


class Logs(RunTest):
    def setUp(self) -> None:
        super().setUp()
        self.file = self.folder / "out.jsonl"

    def logged(self) -> list[int]:
        return [json.loads(line)["v"] for line in self.file.read_text().splitlines()]

    def test_what_the_file_held_before_stays(self) -> None:
        self.file.write_text('{"v":0}')
        self.run_flow(self.flow(log("out", self.file)), stdin=values(1, 2))
        self.assertEqual(self.logged(), [0, 1, 2])

    def test_groups_can_share_a_file(self) -> None:
        flow = self.flow(log("a", self.file, group={"by": "v"}))
        for number in (1, 3):
            self.run_flow(flow, stdin=values(number, number + 1))
        self.assertEqual(self.logged(), [1, 2, 3, 4])

    def test_two_spellings_of_one_file_are_refused(self) -> None:
        flow = self.flow(log("a", self.file), log("b", "./out.jsonl"))
        self.assertIn("two ways", self.run_flow(flow, cwd=self.folder, code=1).err)

    def test_what_follows_the_committed_length_is_cut_off(self) -> None:
        flow = self.flow(log("out", self.file))
        self.run_flow(flow, stdin=values(1))
        self.file.write_bytes(self.file.read_bytes() + b'{"v":2}\n{"v')
        self.run_flow(flow, stdin=values(2))
        self.assertEqual(self.logged(), [1, 2])

    def test_another_file_of_the_same_name_is_left_as_it_is(self) -> None:
        flow = self.flow(log("out", self.file.name))
        other = self.folder / "other" / self.file.name
        other.parent.mkdir()
        self.run_flow(flow, cwd=self.folder)
        for number, held in enumerate((b"mine\n" * 9, b"mine\n" * 9, None)):
            held = held or self.file.read_bytes() + b"mine\n"
            other.write_bytes(held)
            words = flow, self.write(f"{number}.jsonl", values(number))
            self.assertIn("left as it is", self.run_flow(*words, cwd=other.parent, code=1).err)
            self.assertEqual(other.read_bytes(), held)
            self.run_flow(*words, cwd=self.folder)
        self.assertEqual(self.logged(), [0, 1, 2])

    def test_after_a_full_disk_each_line_is_there_once_even_in_a_copy(self) -> None:
        most = 1 << 26
        self.file.touch()
        os.truncate(self.file, most - 13)
        words = self.flow(log("out", self.file)), self.write("rows.jsonl", values(1, 2, 3))
        result = self.run_flow(*words, code=1, preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (most, most)))
        self.assertIn("the next run writes what is missing", result.err)
        self.assertEqual(self.file.stat().st_size, most - 12)
        self.write("copy", self.file.read_bytes() + b'{"v":1}\n{"').replace(self.file)
        self.run_flow(*words)
        self.assertEqual(self.file.read_bytes()[most - 13:], b'\n{"v":1}\n{"v":2}\n{"v":3}\n')

    def test_a_path_that_cannot_be_written_can_be_mended(self) -> None:
        for path in (self.folder / "missing" / "out.jsonl", self.store / "CURRENT"):
            self.assertIn("cannot write the log",
                          self.run_flow(self.flow(log("out", path)), stdin=values(1), code=1).err)
        self.run_flow(self.flow(log("out", self.file)), stdin=values(1))
        self.assertEqual(self.logged(), [1])

    def test_a_file_that_was_removed_or_shortened_goes_on_with_a_warning(self) -> None:
        flow = self.flow(log("out", self.file))
        self.run_flow(flow, stdin=values(1, 2, 3))
        self.file.write_text('{"v":1}\n')
        self.assertIn("out.jsonl", self.run_flow(flow, stdin=values(4)).err)
        self.assertEqual(self.logged(), [1, 4])
        self.file.unlink()
        self.assertIn("out.jsonl", self.run_flow(flow, stdin=values(5)).err)
        self.assertEqual(self.logged(), [5])

    def test_lines_that_output_did_not_take_come_in_the_next_run(self) -> None:
        words = self.flow(OUT), self.write("rows.jsonl", values(1, 2))
        with open("/dev/full", "wb") as full:
            self.assertIn("standard output", self.run_flow(*words, stdout=full, code=1).err)
        reader, writer = os.pipe()
        os.close(reader)
        self.run_flow(*words, stdout=writer)
        os.close(writer)
        self.assertEqual(column(self.run_flow(*words).rows, "v"), [1, 2])
