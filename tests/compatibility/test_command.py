"""The command keeps its verbs, flags, exit codes, JSON fields and metrics: see names.py."""

import unittest

from fixtures import HAS_SERVER, READS_FOLDERS
from names import breaks, fields, frozen_names, survey


class Names(unittest.TestCase):
    @unittest.skipUnless(HAS_SERVER and READS_FOLDERS, "not every fixture can be opened here")
    def test_all_that_are_frozen_are_there_with_their_types(self) -> None:
        found = survey(self)
        problems = breaks(frozen_names(), found)
        self.assertFalse(problems, "\n".join(problems))
        verbs, surveyed = ({name.split()[1] for name in found if name.startswith(sort)}
                           for sort in ("verb ", "json "))
        # What `run` prints is the user's own rows.
        self.assertEqual(verbs - surveyed, {"run"}, "names.py must use each verb")

    def test_only_growth_passes(self) -> None:
        row = {"seq": 1, "work": {"lag": 2}, "time": "2001-01-01T00:00:00.000000Z"}
        frozen = set(fields("status ", row))
        self.assertEqual(breaks(frozen, set(fields("status ", {**row, "novel": [1]}))), [])
        for change in {"seq": "1"}, {"seq": 1.0}, {"work": {"behind": 2}}, {"time": "2001-01-01"}:
            self.assertTrue(breaks(frozen, set(fields("status ", {**row, **change}))), change)
        self.assertEqual(breaks(frozen, frozen | set(fields("status ", {"seq": None}))),
                         ["another type: json status .seq null"])
