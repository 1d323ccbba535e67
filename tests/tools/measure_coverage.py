"""Runs the tests in a build that counts, and reports the lines and branches reached, by room."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from run_tests import Tally, choose, list_tests, run, spark_hidden

ROOMS = ["base", "journal", "snapshot", "recovery", "runtime", "cli"]
LEAST_PERCENT_OF_LINES = {"journal": 90, "snapshot": 90, "recovery": 90}
# `project` mostly runs a build of its own, random input reaches lines without checking much of
# what they do, and `limits` caps the CPU below what counting takes.
SUITES_LEFT_OUT = {"project", "fuzz", "limits"}


@dataclass
class Share:
    reached: int = 0
    total: int = 0

    def __str__(self) -> str:
        # Rounded down, so that a room which fails never shows its bound.
        tenths = 1000 * self.reached // self.total if self.total else 0
        return f"{tenths / 10:5.1f}% of {self.total:6,}"


def share_of(files: Iterable[Mapping[str, Any]], room: str, measure: str) -> Share:
    """Sums gcovr's `line` or `branch` figures over a room's files."""
    inside = [file for file in files if Path(file["filename"]).parts[0] == room]
    return Share(reached=sum(file[f"{measure}_covered"] for file in inside),
                 total=sum(file[f"{measure}_total"] for file in inside))


def shortfalls(files: list[Mapping[str, Any]]) -> list[str]:
    lines = {room: share_of(files, room, "line") for room in LEAST_PERCENT_OF_LINES}
    return [f"{room}/ has under {least}% of its lines reached"
            for room, least in LEAST_PERCENT_OF_LINES.items()
            if not lines[room].total or 100 * lines[room].reached < least * lines[room].total]


def gather(build: Path, report: Path) -> list[Mapping[str, Any]]:
    """Writes gcovr's reports, and returns its figures for each file."""
    report.mkdir(exist_ok=True)
    # The objects of the library and the command. Tests' own copies of inline functions stay out.
    objects = [*build.glob("librelive.so*.p"), build / "cli"]
    subprocess.run(["gcovr", "--root", ".", *(f"--filter={room}/" for room in ROOMS),
                    "--json-summary", report / "summary.json", "--txt", report / "missed.txt",
                    "--html-details", report / "index.html", *objects], check=True)
    files: list[Mapping[str, Any]] = json.loads((report / "summary.json").read_text())["files"]
    return files


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev coverage", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--add", action="store_true", help="add to the counts of earlier runs")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a test or a suite")
    arguments = parser.parse_intermixed_args()
    build = arguments.build

    tests = list_tests(build)
    chosen = [name for name in choose(tests, arguments.names)
              if arguments.names or not tests[name] & SUITES_LEFT_OUT]
    if not arguments.add:
        for counts in build.rglob("*.gcda"):
            counts.unlink()
    # A program that cannot write its counts would say so where a test reads its errors.
    os.environ["GCOV_ERROR_FILE"] = os.devnull
    tally = Tally()
    with spark_hidden():
        if not run(build, chosen, "gcov", tally, ["--timeout-multiplier=3"]):
            sys.exit(tally.report())

    report = build / "report"
    files = gather(build, report)
    print(f"{'Room':10}{'Lines':>18}{'Branches':>20}")
    for room in ROOMS:
        print(f"{room + '/':10}  {share_of(files, room, 'line')}"
              f"    {share_of(files, room, 'branch')}")
    print(f"Line by line: {report / 'index.html'} and {report / 'missed.txt'}")
    tally.failed += shortfalls(files)
    print(tally.report())
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
