"""A fixture is a store that a release made, with a transcript of what that release then printed.

stores/RELEASE/NAME.FORM.xz is the store, in one of FORMS. NAME.json.xz beside it is the transcript:
the `files` that its `steps` need, and for each step its `words`, `input`, `exit` and `rows`.

Two things keep them small. A dump has `<load FROM TO>` in place of those hex digits of `load()`,
and a transcript has a hash in place of a very long text.
"""

import functools
import hashlib
import json
import lzma
import os
import re
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from command import PATIENCE_SECONDS, RELIVE, Result, Row, checked
from postgres import Server, find_programs

STORES = Path(__file__).resolve().parent / "stores"
PLUGIN = os.environ["RELIVE_TALLY_PLUGIN"]
HOST = os.environ["RELIVE_TALLY_HOST"]
FORMS = FOLDER, EXPORT, DUMP = "tar", "jsonl", "sql"
SCHEMA = "fixture"
HAS_SERVER = "RELIVE_TEST_POSTGRES" in os.environ
# LMDB's pages are those of the machine that wrote them.
READS_FOLDERS = (sys.byteorder, sys.maxsize) == ("little", 2**63 - 1)
LONGEST_TEXT = 1 << 16


@functools.cache
def load() -> bytes:
    """No compression shrinks it, so PostgreSQL keeps a snapshot of it in two parts."""
    return hashlib.shake_128(b"load").digest((8 << 20) + LONGEST_TEXT)


def without_load(sql: str) -> str:
    """Each part ends with a stretch of it."""
    digits = load().hex()

    def shortened(match: re.Match[str]) -> str:
        end = digits.index(match[0][-64:]) + 64
        start = max(end - len(match[0]), 0)
        if not match[0].endswith(digits[start:end]):
            return match[0]
        return f"{match[0][:len(match[0]) - (end - start)]}<load {start} {end}>"

    return re.sub(rf"(?<=\\x)[0-9a-f]{{{LONGEST_TEXT},}}", shortened, sql)


def with_load(sql: str) -> str:
    return re.sub(r"<load (\d+) (\d+)>", lambda at: load().hex()[int(at[1]):int(at[2])], sql)


def abridged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: abridged(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(abridged, value))
    if isinstance(value, str) and len(value) > LONGEST_TEXT:
        return f"<sha256 {hashlib.sha256(value.encode()).hexdigest()}>"
    return value


@dataclass
class Place:
    """A folder to work in, and a store in it or elsewhere."""

    folder: Path
    store: str = "store"

    def run(self, *words: str, stdin: str = "", codes: tuple[int, ...] = (0,),
            env: dict[str, str] | None = None) -> Result:
        """The first word is a verb, or "host"; the store follows it. Spark is never found."""
        program = [HOST] if words[0] == "host" else [RELIVE, words[0]]
        rest = [PLUGIN if word == "PLUGIN" else word for word in words[1:]]
        ended = subprocess.run([*program, self.store, *rest], input=stdin.encode(), cwd=self.folder,
                               env={**os.environ, "PATH": "/nowhere", "SPARK_HOME": "/nowhere",
                                    **(env or {})},
                               capture_output=True, timeout=PATIENCE_SECONDS)
        return checked(ended.returncode, ended.stdout, ended.stderr, codes)

    def write(self, files: dict[str, str]) -> None:
        for name, text in files.items():
            (self.folder / name).write_text(text)


def empty_database() -> str:
    """The URL of a store that is not there, in the schema of the dumps."""
    with Server.inherited() as server:
        server.sql(f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE")
        return server.store_url(SCHEMA)


def dump(*options: str) -> str:
    """As plain SQL, without the lines that tell of the server or of the client."""
    text = subprocess.run([find_programs() / "pg_dump", "--no-owner", "--no-privileges",
                           f"--schema={SCHEMA}", *options, os.environ["RELIVE_TEST_POSTGRES"]],
                          capture_output=True, text=True, check=True).stdout
    return "".join(line for line in text.splitlines(keepends=True)
                   if not line.startswith(("-- Dumped ", "\\restrict ", "\\unrestrict ")))


@dataclass
class Fixture:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name.split(".")[0]

    @property
    def form(self) -> str:
        return self.path.name.split(".")[1]

    @property
    def transcript_path(self) -> Path:
        return self.path.with_name(f"{self.name}.json.xz")

    def content(self) -> bytes:
        return lzma.decompress(self.path.read_bytes())

    def transcript(self) -> Row:
        transcript: Row = json.loads(lzma.decompress(self.transcript_path.read_bytes()))
        return transcript

    def obstacle(self) -> str | None:
        if self.form == DUMP and not HAS_SERVER:
            return "it is built without PostgreSQL"
        if self.form == FOLDER and not READS_FOLDERS:
            return "the folders are those of a little-endian 64-bit machine"
        return None

    def unpack(self, folder: Path) -> Place:
        if self.form == DUMP:
            url = empty_database()
            with Server.inherited() as server:
                server.sql(with_load(self.content().decode()))
            return Place(folder, url)
        if self.form == EXPORT:
            Place(folder, "-").run("restore", "store", stdin=self.content().decode())
        else:
            with tarfile.open(self.path) as archive:
                archive.extractall(folder)
        return Place(folder)


def all_fixtures() -> list[Fixture]:
    return [Fixture(path) for form in FORMS for path in sorted(STORES.glob(f"*/*.{form}.xz"))]


def as_frozen(found: Any, frozen: Any) -> Any:
    """`found`, less the keys that its objects have gained. Users' data gains none."""
    if isinstance(found, dict) and isinstance(frozen, dict):
        return {key: value if key == "data" else as_frozen(value, frozen[key])
                for key, value in found.items() if key in frozen}
    if isinstance(found, list) and isinstance(frozen, list):
        return [*map(as_frozen, found, frozen), *found[len(frozen):]]
    return found


def replay(place: Place, transcript: Row) -> None:
    """Fails at the first step that ends or prints otherwise."""
    place.write(transcript["files"])
    for number, step in enumerate(transcript["steps"], 1):
        frozen = step["rows"]
        result = place.run(*step["words"], stdin=step["input"], codes=(step["exit"],))
        found = as_frozen(abridged(result.rows), frozen)
        if found != frozen:
            mine, theirs = next(pair for pair in zip([*found, None], [*frozen, None])
                                if pair[0] != pair[1])
            raise AssertionError(f"step {number}, {' '.join(step['words'])}, prints\n"
                                 f"  {mine!s:.1000}\nin place of\n  {theirs!s:.1000}")
