"""Runs the long form of the fault harnesses, and shows how much each has tried."""

import argparse
import os
import random
import re
import sys
from pathlib import Path

from run_tests import Tally, choose, list_tests, run, spark_hidden

SEEDS = range(1, 1_000_000_000)


def seed(text: str) -> int:
    if not text.isdecimal() or int(text) not in SEEDS:
        raise argparse.ArgumentTypeError(f"a seed is a number from {SEEDS[0]} to {SEEDS[-1]}")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__, allow_abbrev=False)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--seed", type=seed, metavar="N",
                        default=os.environ.get("RELIVE_FIRST_SEED") or random.choice(SEEDS),
                        help="the first seed; by default a fresh one")
    parser.add_argument("--sanitize", action="store_true", help="run under ASan and UBSan")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a harness, or one of its tests")
    arguments = parser.parse_intermixed_args()

    harnesses = {name: suites for name, suites in list_tests(arguments.build).items()
                 if "harness" in suites}
    chosen = choose(harnesses, arguments.names)
    if not chosen:
        sys.exit(f"dev: {arguments.build} has no harness")
    sanitize = ["--sanitize"] if arguments.sanitize else []
    again = " ".join(["./dev soak", *arguments.names, *sanitize, f"--seed {arguments.seed}"])
    print(f"== {again}", flush=True)
    os.environ.update(RELIVE_SOAK="1", RELIVE_FIRST_SEED=str(arguments.seed))
    tally = Tally()
    with spark_hidden():
        results = run(arguments.build, chosen, "ASan and UBSan" if sanitize else "optimisation",
                      tally, ["--timeout-multiplier=0"])

    for result in sorted(results, key=lambda result: result.name):
        for summary in re.findall(r"^# summary: (.*)", result.output, re.MULTILINE):
            print(f"{result.name}: {summary}")
    print(f"To repeat this run: {again}")
    print(tally.report())
    return 1 if tally.failed else 0


if __name__ == "__main__":
    sys.exit(main())
