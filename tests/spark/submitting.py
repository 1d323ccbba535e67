"""Flows that are run with a spark-submit of the test's making."""

import json
import os
import statistics
import sys
import textwrap
from pathlib import Path
from typing import Any

from command import Row, StoreTest, Word

# Each start is noted. `job` is the job's folder, and `here` the test's.
PROLOGUE = """\
import json, os, signal, sys
from pathlib import Path
job, here = Path(sys.argv[-1]), Path({here!r})
with open(here / "starts", "a") as starts:
    print(json.dumps(sys.argv[1:]), file=starts)
"""


def node(name: str, function: str, update: Row | None, **more: Any) -> Row:
    state = {"calc-local": False, function: {"update": update} if update else True}
    return {"name": name, "type": "stats", "params": {"field": "value"}, "state": state, **more}


def summary(values: list[float]) -> Row:
    """In exact fractions, where it matters."""
    mean = statistics.mean(values)
    return {"count": len(values), "sum": mean * len(values), "avg": mean, "min": min(values),
            "max": max(values), "sd": statistics.pstdev(values),
            "median": statistics.median(values)}


def lines_in(folder: Path) -> list[Row]:
    return [json.loads(line) for path in sorted(folder.glob("part-*"))
            for line in path.read_text().splitlines()]


class SparkTest(StoreTest):
    def setUp(self) -> None:
        super().setUp()
        self.flow = self.folder / "flow.json"
        # What a shell, a URL or a pattern would take for its own.
        self.shared = self.folder / "shared $HOME; 'a' [1] 5%"
        self.submit = self.folder / "spark" / "bin" / "spark-submit"
        self.submit.parent.mkdir(parents=True)
        self.environment = {"PATH": f"{self.submit.parent}:{os.environ['PATH']}", "SPARK_HOME": ""}

    def write_submit(self, body: str) -> None:
        self.submit.write_text(f"#!{sys.executable}\n{PROLOGUE.format(here=str(self.folder))}"
                               f"{textwrap.dedent(body)}\n")
        self.submit.chmod(0o755)

    def write_flow(self, nodes: list[Row]) -> None:
        self.flow.write_text(json.dumps({"name": "f", "actors": nodes, "links": []}))

    def run_words(self, *words: Word) -> list[Word]:
        return ["run", self.store, self.flow, "--spark-dir", self.shared, *words]

    def starts(self) -> list[list[str]]:
        path = self.folder / "starts"
        return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []

    def states(self, *words: Word) -> dict[str, Row]:
        return {row["actor"]: row["state"] for row in self.rows("state", *words)}

    def assert_agrees(self, found: Row, expected: Row, where: object = "") -> None:
        for key, value in expected.items():
            self.assertAlmostEqual(found[key], value, delta=1e-9 * abs(value), msg=(where, key))

    def assert_cleaned_up(self) -> None:
        self.assertEqual(list(self.shared.glob("*")), [])
