"""`./dev mutate` and `./dev coverage` can fail, and each mutant fits the sources."""

import sys
import unittest

from project import ROOT

sys.path.append(str(ROOT / "tests" / "tools"))
from measure_coverage import shortfalls  # noqa: E402 (these need the path above)
from mutate import Change, Mutant, load_mutants  # noqa: E402
from run_tests import Result  # noqa: E402


def is_caught(output: str, ended_well: bool = False, timed_out: bool = False) -> bool:
    mutant = Mutant("name", "fault", ["harness"], "lost", [])
    return mutant.judge([Result("harness", output, "", ended_well, timed_out)])[0]


def rooms_short(**reached: int) -> list[str]:
    files = [{"filename": f"{room}/deep/file.c", "line_covered": count, "line_total": 1000}
             for room, count in reached.items()]
    return [line.split("/")[0] for line in shortfalls(files)]


class Mutants(unittest.TestCase):
    def test_each_fits_the_sources_and_changes_them(self) -> None:
        mutants = load_mutants()
        self.assertTrue(mutants)
        for mutant in mutants.values():
            for file, content in mutant.changed_files().items():
                self.assertNotEqual(content, (ROOT / file).read_bytes(), mutant.name)

    def test_text_that_is_missing_or_ambiguous_is_refused(self) -> None:
        for old in "no such text", "subdir":
            with self.assertRaisesRegex(ValueError, "out of date"):
                Mutant("name", "fault", [], "", [Change("meson.build", old, "")]).changed_files()

    def test_only_a_failure_that_names_the_reason_is_a_catch(self) -> None:
        self.assertTrue(is_caught("# a turn is lost\n"))
        self.assertFalse(is_caught("# a turn is lost\n", ended_well=True))
        self.assertFalse(is_caught("# a turn is lost\n", timed_out=True))
        self.assertFalse(is_caught("Segmentation fault\nnot ok 1 - no turn is lost\n"))


class Coverage(unittest.TestCase):
    def test_a_room_of_storage_fails_just_under_the_bound(self) -> None:
        self.assertEqual(rooms_short(journal=900, snapshot=899, recovery=1000, cli=0), ["snapshot"])

    def test_a_room_with_no_counts_fails(self) -> None:
        self.assertEqual(rooms_short(journal=900, snapshot=900), ["recovery"])
