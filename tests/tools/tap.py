"""Runs one unittest file and reports each case in TAP: tap.py FILE [CASE...]"""

import importlib
import sys
import unittest
from collections.abc import Iterator
from pathlib import Path


def cases_of(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from cases_of(test) if isinstance(test, unittest.TestSuite) else [test]


def main(file: Path, names: list[str]) -> int:
    """Runs the cases with these names, or all."""
    sys.path.insert(0, str(file.parent))
    module = importlib.import_module(file.stem)
    cases = list(cases_of(unittest.defaultTestLoader.loadTestsFromModule(module)))
    if names:
        by_name = {case.id().rpartition(".")[2]: case for case in cases}
        cases = [by_name[name] for name in names]
    print(f"1..{len(cases)}", flush=True)
    failed = not cases
    for number, case in enumerate(cases, 1):
        # In a suite of its own, a case gets the fixtures of its class and module, and their fate.
        result = unittest.TestSuite([case]).run(unittest.TestResult())
        passed = result.wasSuccessful()
        skip = f" # SKIP {result.skipped[0][1]}" if passed and result.skipped else ""
        print(f"{'ok' if passed else 'not ok'} {number} - {case}{skip}", flush=True)
        for source, trace in result.errors + result.failures:
            print(source, trace, sep="\n", file=sys.stderr, flush=True)
        failed |= not passed
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
