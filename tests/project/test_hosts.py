"""The examples that embed Relive, through kills: the job queue's poll loop, and the C++ host."""

import json
import os
import subprocess
import unittest
from pathlib import Path

from project import BUILD, scratch

JOBS, WORDS = BUILD / "examples/jobs/jobs", BUILD / "examples/words/words"
RELIVE = BUILD / "cli/relive"
SHELL = Path("/bin/sh")
LIMIT = 120

# It reports each attempt, and while `held` exists waits until the test closes its end of a pipe.
WORKER = """#!/bin/sh
echo "attempt $2 $1"
[ -e held ] && { echo holding; exec cat; } <gate
case $1 in
never) exit 3 ;;
flaky) [ -e "$2" ] || { touch "$2"; exit 1; } ;;
esac
"""


class Host(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = scratch(self)

    def call(self, program: Path, *arguments: str, text: str = "", code: int = 0) -> str:
        ended = subprocess.run(
            [program, *arguments], input=text, cwd=self.folder, timeout=LIMIT,
            capture_output=True, text=True)
        self.assertEqual(ended.returncode, code, ended.stderr)
        return ended.stdout

    def start(self, program: Path, *arguments: str) -> "subprocess.Popen[str]":
        process = subprocess.Popen(
            [program, *arguments], cwd=self.folder, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def rows(self, verb: str) -> list[dict[str, str]]:
        return [json.loads(row) for row in self.call(RELIVE, verb, "db", "--json").splitlines()]


class Jobs(Host):
    def setUp(self) -> None:
        super().setUp()
        (self.folder / "work").write_text(WORKER)
        (self.folder / "work").chmod(0o755)

    def histories(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for event in self.rows("events"):
            found.setdefault(event["actor"].removeprefix("job/"), []).append(event["type"])
        return found

    def attempts(self, output: str) -> list[tuple[str, str]]:
        rows = [line.split(" ", 2) for line in output.splitlines() if line.startswith("attempt ")]
        return sorted((name, key) for _, key, name in rows)

    def test_retries_under_one_key_and_gives_up(self) -> None:
        odd = "a b; $(touch x)"
        output = self.call(JOBS, "db", "./work", text=f"flaky\nnever\n\nflaky\n{odd}", code=1)
        attempts = self.attempts(output)
        self.assertEqual([name for name, _ in attempts], [odd] + ["flaky"] * 2 + ["never"] * 4)
        self.assertEqual(len(set(attempts)), 3)
        self.assertIn("line 4: known already", output)
        self.assertEqual(self.histories(), {
            odd: ["queued", "done"], "flaky": ["queued", "done"], "never": ["queued", "given_up"]})

    def test_a_kill_loses_no_job_and_keeps_the_keys(self) -> None:
        names = [f"job-{number}" for number in range(10)]
        (self.folder / "held").touch()
        os.mkfifo(self.folder / "gate")
        gate = os.open(self.folder / "gate", os.O_RDWR)
        try:
            queue = self.start(JOBS, "db", "./work")
            assert queue.stdin and queue.stdout
            print(*names, sep="\n", file=queue.stdin, flush=True)
            before = ""
            while before.count(": queued") < len(names) or before.count("holding") < 4:
                line = queue.stdout.readline()
                self.assertTrue(line, before)
                before += line
            queue.kill()
            queue.wait(LIMIT)
        finally:
            (self.folder / "held").unlink()
            os.close(gate)
        pending = sorted((row["actor"].removeprefix("job/"), row["key"])
                         for row in self.rows("effects"))
        self.assertEqual([name for name, _ in pending], names)
        self.assertLess(set(self.attempts(before)), set(pending))

        self.assertEqual(self.attempts(self.call(JOBS, "db", "./work")), pending)
        self.assertEqual(self.histories(), {name: ["queued", "done"] for name in names})
        self.assertEqual(self.rows("effects"), [])
        self.call(RELIVE, "verify", "db")

    def test_a_closed_input_is_named(self) -> None:
        said = self.call(SHELL, "-c", '"$0" db ./work 2>&1 <&-', str(JOBS), code=1)
        self.assertIn("the input: Bad file descriptor", said)


class Words(Host):
    def test_an_exception_fails_one_command_and_the_map_comes_back(self) -> None:
        lines = self.call(WORDS, "db", "to", "be", "or", "to", "", "a b", "to", code=1).splitlines()
        self.assertEqual(lines[:4] + lines[6:], ["to 1", "be 1", "or 1", "to 2", "to 3"])
        self.assertRegex(lines[4], "^failed: .*the word is empty")
        self.assertRegex(lines[5], "^rejected: ")
        self.assertTrue(self.rows("snapshots"))
        self.assertEqual(self.call(WORDS, "db", "be", "to"), "be 2\nto 4\n")

    def test_a_kill_loses_no_count(self) -> None:
        # It prints more than a pipe holds, so it cannot end before the kill.
        word = "w" * 1000
        host = self.start(WORDS, "db", *[word] * 500)
        assert host.stdout
        for count in range(1, 11):
            self.assertEqual(host.stdout.readline(), f"{word} {count}\n")
        host.kill()
        host.wait(LIMIT)
        stored = len(self.rows("events"))
        self.assertGreaterEqual(stored, 10 + host.stdout.read().count("\n"))
        self.assertEqual(self.call(WORDS, "db", word), f"{word} {stored + 1}\n")
