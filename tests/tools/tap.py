"""Runs one unittest file and reports each case in TAP: tap.py FILE"""

import sys
import unittest
from pathlib import Path


def main(file: Path) -> int:
    sys.path.insert(0, str(file.parent))
    groups = unittest.defaultTestLoader.loadTestsFromName(file.stem)
    cases = [case for group in groups if isinstance(group, unittest.TestSuite) for case in group]
    print(f"1..{len(cases)}", flush=True)
    failed = not cases
    for number, case in enumerate(cases, 1):
        result = unittest.TestResult()
        case.run(result)
        verdict = "ok" if result.wasSuccessful() else "not ok"
        skip = f" # SKIP {result.skipped[0][1]}" if result.skipped else ""
        print(f"{verdict} {number} - {case}{skip}", flush=True)
        for _, trace in result.errors + result.failures:
            print(trace, file=sys.stderr)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
