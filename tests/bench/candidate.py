"""Runs one candidate: a program of its own, in any language, that speaks this protocol.

1. It prepares, such as by filling a store, and prints the line `ready`.
2. Each line of input has a number of seconds, then the row's setting. It makes one run of about
   that length and prints one JSON object. `value` is the figure to compare; other numbers are
   reported beside it.
3. At the end of its input it checks all that it did, and exits 0 only if that is right.

Between its runs the program is held with SIGSTOP. So work that it leaves to background threads
neither slows another candidate nor gets done for free: its own next run pays for it.
"""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

Figures = dict[str, float]
Runs = dict[str, list[Figures]]  # of each candidate

SETTLE_STEP_SECONDS = 0.25
SETTLE_STEPS = 120


class Failure(Exception):
    """There is no figure to trust."""


def is_in_memory(folder: Path) -> bool:
    kind = subprocess.check_output(["stat", "--file-system", "--format=%T", folder], text=True)
    return kind.strip() in ("tmpfs", "ramfs")


class Process:
    def __init__(self, name: str, child: "subprocess.Popen[str]") -> None:
        assert child.stdin and child.stdout
        self.name = name
        self.child = child
        self.input = child.stdin
        self.output = child.stdout

    def read_line(self) -> str:
        line = self.output.readline()
        if not line:
            raise Failure(f"{self.name} ended early, with exit status {self.child.wait()}")
        return line

    def processor_ticks(self) -> int:
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    def resident_bytes(self) -> int:
        """Counted from the page tables: the kernel's running total lags behind."""
        summary = Path(f"/proc/{self.child.pid}/smaps_rollup").read_text()
        return int(summary.partition("Rss:")[2].split()[0]) * 1024

    def wait_until_ready(self) -> None:
        """Also waits for its threads to go quiet, so that no run pays for the preparation."""
        if (line := self.read_line()) != "ready\n":
            raise Failure(f"{self.name} printed {line!r}, not 'ready'")
        self.settle()

    def settle(self) -> None:
        """Lets it run until it is quiet, and holds it."""
        self.child.send_signal(signal.SIGCONT)
        for _ in range(SETTLE_STEPS):
            before = self.processor_ticks()
            time.sleep(SETTLE_STEP_SECONDS)
            if self.processor_ticks() - before <= 1:
                break
        self.child.send_signal(signal.SIGSTOP)

    def run(self, seconds: float, setting: str) -> Figures:
        os.sync()  # what the last candidate left unwritten
        self.child.send_signal(signal.SIGCONT)
        with suppress(BrokenPipeError):  # read_line says why
            print(seconds, setting, file=self.input, flush=True)
        line = self.read_line()
        self.child.send_signal(signal.SIGSTOP)
        figures: Figures = json.loads(line)
        return figures

    def start_check(self) -> None:
        self.child.send_signal(signal.SIGCONT)
        self.input.close()

    def finish_check(self) -> None:
        if (status := self.child.wait()) != 0:
            raise Failure(f"{self.name} failed its check, with exit status {status}")


@contextmanager
def started(name: str, command: list[str], folder: Path) -> Iterator[Process]:
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          text=True) as child:
        try:
            yield Process(name, child)
        finally:
            child.kill()
            # Or what could not be sent to a dead one would hide the failure that names it.
            with suppress(BrokenPipeError):
                assert child.stdin
                child.stdin.close()
