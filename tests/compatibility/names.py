"""What scripts rely on, found by using the command. Each name is a line of one of these forms:

    verb VERB                     flag VERB --FLAG [VALUE]      exit SITUATION CODE
    json VERB PATH TYPE           value VERB PATH WORD          csv VERB PLACE COLUMN
    metric NAME TYPE              label NAME LABEL              sql events COLUMN TYPE
    word SORT NUMBER WORD
"""

import json
import re
import tempfile
import unittest
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import stories
from command import Running, command, json_lines, relive
from fixtures import HOST, SCHEMA, Place, all_fixtures, empty_database
from forge import varint
from postgres import Server

FROZEN = Path(__file__).resolve().parent / "frozen" / "command.txt"
# These hold what users stored, or the format's own fields, which the fixtures guard.
OPAQUE = re.compile(r".*\.(data|reply|pairs|stored)|state \.state")
# Those that hold one of a few words.
WORDS = re.compile(r".*\.(status|state|health|is)|send \.cause")
TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", type(None): "null",
         list: "array", dict: "object"}
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z")


def fields(path: str, value: Any) -> Iterator[str]:
    """`path` starts with the verb and a space."""
    if OPAQUE.fullmatch(path):
        yield f"json {path} any"
        return
    if not path.endswith(" "):
        is_time = isinstance(value, str) and TIME.fullmatch(value)
        yield f"json {path} {'time' if is_time else TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from fields(f"{path}.{key}", member)
    elif isinstance(value, list):
        for member in value:
            yield from fields(f"{path}[]", member)
    elif WORDS.fullmatch(path):
        yield f"value {path} {value}"


def verbs_and_flags() -> Iterator[str]:
    verbs = relive("--help").out.split("Verbs:\n")[1].split("\n\n")[0]
    for verb in re.findall(r"(?m)^  (\S+)", verbs):
        yield f"verb {verb}"
        for flag, value in re.findall(r"(?m)^  (--\S+)( [A-Z]+\b)?", relive(verb, "--help").out):
            yield f"flag {verb} {flag}{' VALUE' * bool(value)}"
    for flag in "--help", "-h", "help", "--version", "--man", "--completion":
        relive(flag)
        yield f"flag relive {flag}"


def metrics(text: str) -> Iterator[str]:
    types = dict(re.findall(r"(?m)^# TYPE (\w+) (\w+)", text))
    yield from (f"metric {name} {sort}" for name, sort in types.items())
    for name, labels in re.findall(r"(?m)^(\w+?)(?:_bucket|_sum|_count)?\{(.*)\}", text):
        yield from (f"label {name} {label}" for label in re.findall(r'(\w+)="[^"]*"', labels))


class Survey:
    def __init__(self, test: unittest.TestCase) -> None:
        self.test = test
        self.names = set(verbs_and_flags())

    def scratch(self) -> Path:
        return Path(self.test.enterContext(tempfile.TemporaryDirectory(prefix="relive-test-")))

    def unpack(self, name: str) -> Place:
        """The first release's fixtures, which never change."""
        fixture = next(each for each in all_fixtures() if each.name == name)
        place = fixture.unpack(self.scratch())
        place.write(fixture.transcript()["files"])
        return place

    def use(self, place: Place, line: str, label: str = "", stdin: str = "", code: int = 0) -> None:
        words = line.split()
        for row in place.run(*words, "--json", stdin=stdin, codes=(code,)).rows:
            self.names.update(fields(f"{label or words[0]} ", row))

    def archive(self, place: Place, line: str) -> None:
        place.run(*line.split(), "--archive", "archive", "--yes")
        for row in (place.folder / "archive").read_text().splitlines():
            self.names.update(fields("trim/archive ", json.loads(row)))

    def exit(self, situation: str, place: Place, line: str, stdin: str = "") -> None:
        code = place.run(*line.split(), stdin=stdin, codes=(0, 1, 2, 3, 4)).code
        self.names.add(f"exit {situation} {code}")

    def reading(self) -> None:
        place = self.unpack("raw")
        for line in ("status", "actors", "events", "snapshots", "timers", "dead-letters", "effects",
                     "projections", "verify", "export", "budget", "backup copy",
                     "state tally/ada --plugin PLUGIN"):
            self.use(place, line)
        self.use(place, "dead-letters --pending", "dead-letters/pending")
        self.use(Place(place.folder, "copy"), "restore again")
        self.use(Place(place.folder, "project"), "new")
        for label, line in {"events": "events", "actors": "actors",
                            "actors/refusing": "actors --refusing",
                            "state": "state tally/ada --plugin PLUGIN"}.items():
            header = place.run(*line.split(), "--csv").out.splitlines()[0]
            self.names.update(f"csv {label} {number:02} {column}"
                              for number, column in enumerate(header.split(","), 1))
        self.names.update("word {of} {number:02} {word}".format(**row)
                          for row in Place(place.folder, "empty").run("host", stdin="words").rows)
        self.exit("events-of-an-unknown-actor", place, "events tally/nobody")
        self.exit("state-of-an-unknown-actor", place, "state tally/nobody --plugin PLUGIN")
        self.exit("trimmed-history", place, "state brief/trimmed --plugin PLUGIN --no-snapshot")
        self.exit("unknown-flag", place, "status --unheard-of")
        self.exit("unconfirmed", place, "erase tally/ada")
        self.exit("bad-plugin", place, "verify --plugin flow.json")
        self.exit("bad-flow", place, "run parcels.csv")
        self.exit("taken-destination", place, "backup copy")
        self.exit("no-live-owner", place, "metrics")
        self.exit("missing-store", Place(place.folder, "absent"), "status")
        current = place.folder / "store" / "CURRENT"
        current.write_text(re.sub(r"format \d+", "format 999", current.read_text()))
        self.exit("newer-format", place, "status")

    def writing(self) -> None:
        place = self.unpack("raw")
        self.use(place, "dead-letters --retry all", "dead-letters/change")
        self.use(place, "dead-letters --pending", "dead-letters/pending")
        self.use(place, "projections --reset printer", "projections/reset")
        self.use(place, "snapshots tally/long --drop --yes", "snapshots/drop")
        for line in (" ".join(stories.IMPORT[:-1]), "recover", "compact", "budget 1GB", "status",
                     "trim tally/ada --dry-run", "trim tally/ada --yes",
                     "erase tally/erased --dry-run", "erase tally/erased --yes"):
            self.use(place, line)
        rows = [*stories.WITH_IDS, stories.add("tally/ada", 1), command("tally/ada", "fail"), {},
                command("tally/ada", "riddle"), command("tally/ada", "note", 1, 7)]
        self.use(place, "send --plugin PLUGIN", stdin=json_lines(rows).decode(), code=1)
        for situation, type_name in ("rejected-command", "refuse"), ("failed-command", "fail"):
            self.exit(situation, place, "send --plugin PLUGIN",
                      json.dumps(command("tally/ada", type_name)))
        place = self.unpack("raw")
        for name in "reset", "broken":  # they hold every event back
            place.run("projections", "--forget", name, "--yes")
        self.archive(place, "trim --plugin PLUGIN")

    def damaged_log(self) -> None:
        place = self.unpack("raw")
        stories.spoil(place.folder / "store", b"tally/long")
        for line in "verify", "export", "recover":
            self.use(place, line, code=3)
        self.use(place, "actors --refusing", "actors/refusing", code=3)
        self.use(place, "send --plugin PLUGIN", stdin=json.dumps(stories.add("tally/long", 1)),
                 code=3)
        self.exit("damage", place, "verify")
        self.use(place, "recover --salvage new", "recover/salvage", code=3)
        salvaged = Place(place.folder, "new")
        self.use(salvaged, "actors", code=3)
        self.use(salvaged, "recover --accept-loss all", "recover/accept-loss")

    def other_damage(self) -> None:
        place = Place(self.scratch())
        store = place.folder / "store"
        place.run("host")
        stories.send(place, stories.add("tally/first", 1, "with the schemas"))
        stories.send(place, stories.add("tally/bob", 1), command("tally/bob", "snapshot"),
                     *[stories.add("tally/eve", 10**17 + 1)] * 3, command("tally/eve", "snapshot"))
        stories.spoil(store, varint(3 * (10**17 + 1)))  # which only the snapshot holds
        for line in "snapshots", "recover":
            self.use(place, line, code=3)
        stories.spoil(store, b"amount")
        stories.spoil(store, b"notes")
        for line in "events tally/bob", "state tally/bob":
            self.use(place, line, code=3)
        (store / "CURRENT").write_text("relive store\nformat 1\n")
        self.use(place, "recover", code=3)

    def live(self, store: str, *words: str) -> None:
        place = Place(self.scratch(), store)
        owner = Running(self.test, store, *words, program=HOST)
        owner.write(b"ask tally/ada note 1\nproject printer\nstage\n")
        while "stage" not in owner.read():
            pass
        for line in "status", "metrics", "top --limit 1 --interval-ms 1":
            self.use(place, line)
        self.names.update(metrics(place.run("metrics").out))
        self.exit("owned", place, "recover")
        owner.finish()
        self.use(place, "status")

    def view(self) -> None:
        with Server.inherited() as server:
            columns = server.sql("SELECT column_name, udt_name FROM information_schema.columns "
                                 f"WHERE table_schema = '{SCHEMA}' AND table_name = 'events'")
        self.names.update(f"sql events {column} {sort}" for column, sort in columns)


def survey(test: unittest.TestCase) -> set[str]:
    """`test` cleans up afterwards."""
    found = Survey(test)
    found.reading()
    found.writing()
    found.damaged_log()
    found.other_damage()
    found.live(str(found.scratch() / "store"))
    found.live(empty_database())
    found.live(empty_database(), "1", "hold")  # a sole owner
    found.view()
    found.use(found.unpack("abandoned"), "status")
    return found.names


def frozen_names() -> set[str]:
    return set(FROZEN.read_text().splitlines())


def breaks(frozen: set[str], found: set[str]) -> list[str]:
    """A field that takes one more type breaks its readers as much as one that is gone."""
    def subjects(names: Iterable[str]) -> set[str]:
        return {name.rpartition(" ")[0] for name in names if name.startswith("json ")}

    return sorted([f"gone: {name}" for name in frozen - found]
                  + [f"another type: {name}" for name in found - frozen
                     if subjects([name]) & subjects(frozen)])
