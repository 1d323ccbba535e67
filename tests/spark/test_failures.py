"""How spark-submit is started, and what follows when it goes wrong. Scripts stand in for it."""

import json
import os
import select
import shutil
import signal
import subprocess
import textwrap
from pathlib import Path

from command import PATIENCE_SECONDS, RELIVE, Result, Word, json_lines, relive
from submitting import SparkTest, node, summary

VALUES = [2, 6, 1, 9, 4.5, 7, 3]
EXPECTED = summary(VALUES[3:6])

# `rows` are the right results, and `write` leaves them.
COMPUTE = f"""
sys.path[:0] = [{str(Path(__file__).resolve().parent)!r}]
from submitting import lines_in, summary
values = [row["item"] for row in lines_in(job / "items")]
rows = [dict(batch=row["batch"], result=summary(values[row["start"]:row["stop"]]))
        for row in lines_in(job / "batches")]
def write(rows, tail=""):
    (job / "results").mkdir()
    (job / "results/part-0").write_text("".join(json.dumps(row) + "\\n" for row in rows) + tail)
"""

# It and its child hold the test's pipe open for as long as either lives.
HANG = f"""
pulse = os.open(here / "pulse", os.O_WRONLY)
if os.fork():
    os.write(pulse, b".")
signal.alarm({2 * PATIENCE_SECONDS})
signal.pause()
"""


class StandIn(SparkTest):
    def setUp(self) -> None:
        super().setUp()
        self.write_flow([node("s", "spark-batch", {"event-count": 3})])
        self.input = self.folder / "values.jsonl"
        self.input.write_bytes(json_lines({"value": value} for value in VALUES))

    def run_flow(self, *words: Word, code: int = 0, **options: object) -> Result:
        return relive(*self.run_words(self.input, *words), env=self.environment, code=code,
                      **options)

    def assert_served_by(self, source: str) -> None:
        state = self.states()["f/s"]
        self.assertEqual(state["source"], source)
        self.assert_agrees(state, EXPECTED)
        self.assert_cleaned_up()

    def assert_falls_back(self, cause: str, *words: Word) -> None:
        """And that it is an error with --no-fallback, which a working Spark then makes good."""
        self.assertIn(cause, self.run_flow(*words).err)
        self.assert_served_by("log-batch")
        shutil.rmtree(self.store)
        self.assertIn(cause, self.run_flow("--no-fallback", *words, code=1).err)
        self.assert_cleaned_up()

    def listen(self) -> int:
        os.mkfifo(self.folder / "pulse")
        pulse = os.open(self.folder / "pulse", os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, pulse)
        self.write_submit(HANG)
        return pulse

    def assert_hears(self, pulse: int, expected: bytes) -> None:
        """Nothing is heard once all who held the pipe are dead."""
        self.assertTrue(select.select([pulse], [], [], PATIENCE_SECONDS)[0])
        self.assertEqual(os.read(pulse, 1), expected)

    def end_during_a_job(self, number: signal.Signals) -> None:
        pulse = self.listen()
        with subprocess.Popen([RELIVE, *map(str, self.run_words(self.input))],
                              env=os.environ | self.environment, stderr=subprocess.DEVNULL) as run:
            try:
                self.assert_hears(pulse, b".")
                run.send_signal(number)
                run.wait(PATIENCE_SECONDS)
            finally:
                run.kill()
        self.assert_hears(pulse, b"")

    def assert_recovers(self) -> None:
        self.write_submit(COMPUTE + "write(rows)")
        self.run_flow("--no-fallback")
        self.assert_served_by("spark-batch")

    def test_the_job_gets_its_arguments_whole_and_nothing_else_of_ours(self) -> None:
        self.write_submit(COMPUTE + textwrap.dedent("""
            (here / "seen").write_text(json.dumps({
                "open": [n for n in range(3, 256) if os.path.exists(f"/proc/self/fd/{n}")],
                "blocked": list(signal.pthread_sigmask(signal.SIG_BLOCK, [])),
                "leads": os.getpgrp() == os.getpid(),
                "mode": job.stat().st_mode & 0o777,
                "address": os.environ["SPARK_LOCAL_IP"]}))
            print("chatter")
            write(rows)"""))
        master = "local[2] $(x); 'y'"
        with self.input.open() as inherited:
            result = self.run_flow("--spark", master, pass_fds=[inherited.fileno()])
        self.assertNotIn("chatter", result.out + result.err)
        self.assertEqual(json.loads((self.folder / "seen").read_text()), {
            "open": [], "blocked": [], "leads": True, "mode": 0o700,
            "address": os.environ.get("SPARK_LOCAL_IP", "127.0.0.1")})
        (arguments,) = self.starts()
        self.assertEqual(arguments[:2], ["--master", master])
        self.assertTrue(Path(arguments[-2]).is_file())
        self.assertEqual(Path(arguments[-1]).parent, self.shared.resolve())
        self.assert_served_by("spark-batch")

    def test_spark_home_serves_when_the_path_has_none(self) -> None:
        self.environment = {"PATH": str(self.folder), "SPARK_HOME": str(self.folder / "spark")}
        self.assert_recovers()

    def test_a_host_that_ignores_its_children_still_gets_results(self) -> None:
        self.write_submit(COMPUTE + "write(rows)")
        self.run_flow(preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
        self.assert_served_by("spark-batch")

    def test_a_missing_spark_falls_back(self) -> None:
        self.environment["PATH"] = str(self.folder)
        self.assert_falls_back("SPARK_HOME")

    def test_a_folder_that_cannot_be_made_falls_back(self) -> None:
        self.write_submit("")
        self.shared = self.input / "below"
        self.assert_falls_back("cannot make a folder")

    def test_a_failed_job_falls_back_with_its_cause_though_it_left_results(self) -> None:
        self.write_submit(COMPUTE + "write(rows)\n"
                          r"sys.exit('ValueError: \x1b[2J\n\tat Exception\nINFO shutting down')")
        self.assert_falls_back(r'status 1; it said "ValueError: \u001b[2J"')
        self.assert_recovers()

    def test_a_killed_job_falls_back(self) -> None:
        self.write_submit("os.kill(os.getpid(), signal.SIGKILL)")
        self.assert_falls_back("killed by signal 9")

    def test_a_hung_job_is_killed_with_its_children_and_falls_back(self) -> None:
        pulse = self.listen()
        self.assert_falls_back("time limit", "--spark-timeout", 1)
        os.read(pulse, 2)
        self.assertEqual(os.read(pulse, 1), b"")

    def test_nonsense_falls_back(self) -> None:
        for script, cause in [
            ("pass", "left no results"),
            ("write(rows[:-1])", "no result for batch"),
            ("write(rows + rows)", "two results"),
            ("write(rows, '{\"batch\": 7')", "cannot be used"),
            ("write(rows + [[]])", "lacks 'batch'"),
            ("write(rows + [dict(rows[0], batch=99)])", "no batch 99"),
            ("rows[0]['result']['count'] = 2; write(rows)", "no summary"),
            ("rows[0]['result']['sum'] = 'NaN'; write(rows)", "no summary"),
            ("rows[0]['result']['median'] = 1e6; write(rows)", "no summary"),
        ]:
            with self.subTest(script):
                shutil.rmtree(self.store, ignore_errors=True)
                self.write_submit(COMPUTE + script)
                self.assert_falls_back(cause)

    def test_a_stop_ends_the_job_and_the_next_run_does_its_work(self) -> None:
        self.end_during_a_job(signal.SIGTERM)
        self.assert_cleaned_up()
        self.assert_recovers()

    def test_our_death_ends_the_job_and_the_next_run_clears_its_folder(self) -> None:
        self.end_during_a_job(signal.SIGKILL)
        self.assertEqual(len(list(self.shared.iterdir())), 1)
        self.assert_recovers()
