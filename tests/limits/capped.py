"""Runs programs under a cap of 1 GB of address space and 10 seconds of CPU."""

import atexit
import json
import os
import resource
import subprocess
from pathlib import Path
from typing import Any

from command import PATIENCE_SECONDS, Result, Running, StoreTest, Word, checked
from project import unsanitized_build

CAP_BYTES = 1 << 30
CAP_SECONDS = 10
MB = 1 << 20
BUILD = unsanitized_build()
RELIVE = BUILD / "cli/relive"
BANK = ("--plugin", BUILD / "examples/bank/bank.so")
EXCESS = ("--plugin", os.environ["RELIVE_EXCESS_PLUGIN"])
# Each thread gets a stack of the last, so it is part of the cap.
LIMITS = {resource.RLIMIT_AS: CAP_BYTES, resource.RLIMIT_CPU: CAP_SECONDS,
          resource.RLIMIT_STACK: 8 * MB}

runs: list[Word] = []
atexit.register(lambda: print(f"# summary: {len(runs)} runs under the cap"))


def cap() -> None:
    for limit, value in LIMITS.items():
        resource.setrlimit(limit, (value, value))


class CappedTest(StoreTest):
    environment: dict[str, str] = {}

    def program(self, *words: Word, code: int | tuple[int, ...] = 0, **options: Any) -> Result:
        """Past the cap on CPU it ends in a signal, which is never an expected code."""
        runs.append(words[0])
        if "stdin" not in options:
            options.setdefault("input", b"")
        ended = subprocess.run(list(map(str, words)), capture_output=True, preexec_fn=cap,
                               cwd=self.folder, env=os.environ | self.environment,
                               timeout=PATIENCE_SECONDS, **options)
        return checked(ended.returncode, ended.stdout, ended.stderr,
                       (code,) if isinstance(code, int) else code)

    def verb(self, verb: str, *words: Word, **options: Any) -> Result:
        return self.program(RELIVE, verb, self.store, *words, **options)

    def start_owner(self) -> Running:
        runs.append(RELIVE)
        settings = [f"{name}={value}" for name, value in self.environment.items()]
        return Running(self, f"--as={CAP_BYTES}", f"--cpu={CAP_SECONDS}", f"--stack={8 * MB}",
                       "env", *settings, RELIVE, "send", self.store, *BANK, program="prlimit")

    def file(self, name: str, data: bytes) -> Path:
        (self.folder / name).write_bytes(data)
        return self.folder / name

    def flow(self, *actors: dict[str, Any]) -> Path:
        """These actors in a row, and then a log."""
        chain = [*actors, {"name": "out", "type": "log"}]
        links = [{"from": a["name"], "to": b["name"]} for a, b in zip(chain, chain[1:])]
        return self.file("flow.json",
                         json.dumps({"name": "f", "actors": chain, "links": links}).encode())
