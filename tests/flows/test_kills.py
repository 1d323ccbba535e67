"""A run that is killed again and again ends with the states and log files of an unbroken one."""

import os
import random
import re
import shutil
import signal
import time

from command import Running, json_lines, relive
from flows import (START, TIMED, FlowTest, batch, flow_of, node, readings, sliding, stats,
                   threshold, values, window, zscore)

KILLS = 20
FLOW = flow_of([
    threshold("fast", ">", 55, copies=2, routing="round-robin"), zscore("odd", 2, by="g"),
    window("some", "count", 3, 2), window("recent", "time", 4000, 2000, by="g"),
    stats("rolling", by="g"), stats("all", state=batch(None, "log-batch")),
    stats("kept", by="g", state=batch(sliding(6, 2, "seconds"), "collect-local")),
    stats("shared", copies=3, routing="round-robin", state=batch(sliding(10, 3), "log-batch")),
    stats("spark", by="g", state=batch({"event-count": 25}, "spark-batch")),
    node("rows", "log"), node("out", "log"),
], "fast>some", "odd>some", "fast>recent", "some>out", "recent>out", "odd>out", "fast>shared")
ROWS = readings(20, 1500, disorder=0.03)


def kill_at(step: int) -> dict[str, str]:
    return {"LD_PRELOAD": os.environ["RELIVE_KILL_SWITCH"], "KILL_AT": str(step),
            "ASAN_OPTIONS": os.getenv("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}


class Kills(FlowTest):
    def take_outcome(self, *unlike: str) -> list[str]:
        """Every line of `state` and the logs. It leaves the place empty for another run."""
        self.assert_as_modelled(FLOW, ROWS)
        self.assertTrue(self.row("verify")["ok"])
        # A kill may lose a snapshot, which changes the way to a state and not the state.
        keys = "|".join(("replayed", "snapshot_seq", *unlike))
        states = re.sub(rf',"({keys})":\d+', "", relive("state", self.store, "--json").out)
        logs = self.log_bytes("rows") + self.log_bytes("out")
        shutil.rmtree(self.store)
        for name in ("rows", "out"):
            self.log_path(name).unlink()
        return (states + logs.decode()).split("\n")

    def assert_same(self, broken: list[str], unbroken: list[str]) -> None:
        for line, due in zip(broken, unbroken, strict=True):
            self.assertEqual(line, due)

    def test_kills_when_the_log_has_reached_seeded_rows(self) -> None:
        path, dice = self.file("rows.jsonl", ROWS), random.Random(1)
        self.run_flow(FLOW, path, *TIMED)
        # Counts are journaled once for all the rows that came together, so `seq` shows the pauses.
        unbroken = self.take_outcome("seq")
        for row in sorted(dice.sample(range(1, len(ROWS) - 100), KILLS)):
            running = Running(self, "run", self.store, self.flow_file(FLOW), "-", "--source",
                              "rows.jsonl", *TIMED)
            running.write(json_lines(ROWS[:row]))
            running.feed(json_lines(ROWS[row:row + dice.randrange(100)]))
            while self.log_bytes("rows").count(b"\n") < row:
                self.assertIsNone(running.process.poll())
                time.sleep(0.001)
            running.kill()
        self.run_flow(FLOW, path, *TIMED)
        self.assert_same(self.take_outcome("seq"), unbroken)

    def test_kills_just_before_seeded_writes_and_syncs(self) -> None:
        paths = [self.file(f"rows{at}", ROWS[at:at + 100]) for at in range(0, len(ROWS), 100)]

        def run_until(step: int, code: int) -> str:
            return self.run_flow(FLOW, *paths, *TIMED, env=kill_at(step), code=code).err

        self.run_flow(FLOW, "-", *TIMED)  # or most steps would only zero the new ring
        steps = int(re.findall(r"steps: (\d+)", run_until(0, 0))[0])
        unbroken = self.take_outcome()
        self.run_flow(FLOW, "-", *TIMED)
        dice, lengths = random.Random(2), set()
        for _ in range(KILLS):
            run_until(dice.randint(1, steps // KILLS * 3 // 2), -signal.SIGKILL)
            lengths.add(len(self.log_bytes("rows")))
        self.assertGreater(len(lengths), 2, "the kills must be spread over the input")
        self.run_flow(FLOW, *paths, *TIMED)
        self.assert_same(self.take_outcome(), unbroken)

    def test_over_64_mb_of_windows_close_at_once_and_outlast_kills(self) -> None:
        flow = flow_of([window("w", "time", 120_000, 1000), node("out", "log")], "w>out")
        # The rows are in 120 windows each, and the last row closes them all.
        rows = [{"t": START + at * 100, "pad": "x" * 15_000} for at in range(40)]
        rows.append({"t": START + 1_000_000})
        path = self.file("rows.jsonl", rows)

        def run_until(step: int, code: int) -> str:
            return self.run_flow(flow, path, *TIMED, env=kill_at(step), code=code).err

        self.run_flow(flow, "-", *TIMED)
        steps = int(re.findall(r"steps: (\d+)", run_until(0, 0))[0])
        self.assert_as_modelled(flow, rows)
        unbroken = self.log_bytes("out")
        self.assertGreater(len(unbroken), 64 << 20)
        self.use_store("broken")
        self.run_flow(flow, "-", *TIMED)
        run_until(steps // 2, -signal.SIGKILL)
        self.assertTrue(0 < self.states()["f/out"]["count"] < unbroken.count(b"\n"),
                        "the kill must come between two parts")
        self.run_flow(flow, path, *TIMED)
        self.assertTrue(self.log_bytes("out") == unbroken)
        self.assertEqual(self.states()["f/out"]["count"], unbroken.count(b"\n"))

    def test_what_a_log_file_holds_beyond_its_committed_length_is_cut_off(self) -> None:
        flow = flow_of([node("out", "log")])
        self.check(flow, values([1, 2]))
        with self.log_path("out").open("ab") as log:
            log.write(b'{"v":3}\n{"v":4}\n{"v"')
        self.check(flow, values([1, 2, 3]))
