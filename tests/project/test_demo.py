"""The demo runs, fits a screen, and notices books that do not balance."""

import shlex
import sys
import unittest

from project import BUILD, ROOT, run, scratch

DEMO = [sys.executable, ROOT / "examples/bank/demo.py"]


class Demo(unittest.TestCase):
    def test_it_balances_the_books_within_one_screen(self) -> None:
        lines = run(*DEMO, BUILD).splitlines()
        self.assertIn("200 of 200 accounts agree", lines[-1])
        self.assertLessEqual(len(lines), 40)
        self.assertEqual([line for line in lines if len(line) > 100], [])

    def test_it_fails_if_one_balance_is_wrong(self) -> None:
        build = scratch(self)
        (build / "examples").symlink_to(BUILD / "examples")
        (build / "cli").mkdir()
        relive = shlex.quote(str(BUILD / "cli/relive"))
        (build / "cli/relive").write_text(
            f'#!/bin/sh\n[ "$1" = state ] || exec {relive} "$@"\n'
            f'{relive} "$@" | sed \'1s/\\("cents":"[-0-9]*\\)/\\11/\'\n')
        (build / "cli/relive").chmod(0o755)
        with self.assertRaisesRegex(AssertionError, "(?s)199 of 200.*the books do not balance"):
            run(*DEMO, build)
