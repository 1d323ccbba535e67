"""Each verb that the help lists, with an output that is full, and one that nobody reads."""

import os
import re
from typing import Any

from command import BANK, StoreTest, Word, deposit, json_lines, relive

# They have nothing to print about a plain bank.
SILENT = {"timers", "projections", "dead-letters", "effects"}
NEED_AN_OWNER = {"top", "metrics"}


class EveryVerb(StoreTest):
    def words(self, verb: str) -> list[Word]:
        store, new = self.store, self.folder / f"made-by-{verb}"
        special: dict[str, list[Word]] = {
            "new": [new],
            "send": [store, "--plugin", BANK],
            "state": [store, "--plugin", BANK],
            "import": [new, self.folder / "rows.csv", "--actor", "who"],
            "run": [new, self.folder / "flow.json", self.folder / "rows.csv"],
            "trim": [store, "--yes"],
            "erase": [store, "account/2", "--yes"],
            "backup": [store, new],
            "restore": [self.folder / "made-by-backup", new],
        }
        return [verb, *special.get(verb, [store]), "--json"]

    def errors(self, output: Any, code: tuple[int, ...]) -> dict[str, str]:
        self.send([deposit(1, 1)] * 200 + [deposit(2, 1)])
        (self.folder / "rows.csv").write_text("who,what\na,1\n")
        (self.folder / "flow.json").write_text(
            '{"name": "echo", "actors": [{"name": "out", "type": "log"}]}')
        verbs = set(re.findall(r"^  (\w[\w-]*) +[A-Z]", relive("--help").out, re.M)) - SILENT
        errors = {}
        for verb in sorted(verbs):
            owner = self.start_send() if verb in NEED_AN_OWNER else None
            if owner:
                owner.ask(deposit(1, 1))
            errors[verb] = relive(*self.words(verb), stdout=output, code=code,
                                  stdin=json_lines([deposit(1, 1)])).err
            if owner:
                owner.finish()
        return errors

    def test_a_full_disk_is_an_error(self) -> None:
        with open("/dev/full", "wb") as full:
            for verb, text in self.errors(full, (1,)).items():
                self.assertIn("No space left", text, verb)

    def test_a_reader_that_has_gone_is_none(self) -> None:
        reading, writing = os.pipe()
        os.close(reading)
        self.addCleanup(os.close, writing)
        for verb, text in self.errors(writing, (0,)).items():
            self.assertNotRegex(text, "(?i)pipe|standard output", verb)
