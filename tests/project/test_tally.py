"""The last line of `./dev test` counts single cases, and hides no failure."""

import sys
import unittest

from project import ROOT

sys.path.append(str(ROOT / "tests" / "tools"))
from run_tests import Tally  # noqa: E402 (it needs the path above)


def last_line(output: str, ended_well: bool) -> str:
    tally = Tally()
    tally.add_program("program", output, ended_well)
    return tally.report().splitlines()[-1]


class LastLine(unittest.TestCase):
    def test_cases_are_counted_over_groups_with_both_ways_to_skip(self) -> None:
        output = "1..2\nok 1 - a\nnot ok 2 - b\n# not ok\n1..2\nnot ok 1 # SKIP c\nok 2 # SKIP\n"
        self.assertEqual(last_line(output, False), "1 passed, 1 failed, 2 skipped")

    def test_a_leak_after_the_last_case_is_a_failure(self) -> None:
        self.assertEqual(last_line("1..1\nok 1 - a\n", False), "1 passed, 1 failed, 0 skipped")

    def test_an_early_end_is_a_failure_whatever_the_exit_status(self) -> None:
        self.assertEqual(last_line("1..3\nok 1 - a\n", True), "1 passed, 1 failed, 0 skipped")

    def test_silence_is_a_failure(self) -> None:
        self.assertEqual(last_line("", True), "0 passed, 1 failed, 0 skipped")
