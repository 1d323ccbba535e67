"""Makes a release's fixtures, and writes down what the release prints for each."""

import getpass
import io
import json
import lzma
import re
import socket
import tarfile
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import stories
from command import Row, json_lines
from fixtures import (DUMP, EXPORT, FOLDER, Fixture, Place, abridged, dump, empty_database, replay,
                      without_load)

STORIES: dict[str, Callable[[Place], None]] = {
    f"raw.{FOLDER}": stories.raw,
    f"killed.{FOLDER}": stories.killed,
    f"erasing.{FOLDER}": stories.erasing,
    f"compacted.{FOLDER}": stories.compacted,
    f"reclaimed.{FOLDER}": stories.reclaimed,
    f"salvaged.{FOLDER}": stories.salvaged,
    f"export.{EXPORT}": stories.compacted,
    f"postgres.{DUMP}": stories.compacted,
    f"abandoned.{DUMP}": stories.abandoned,
}

STATE = ("state", "--plugin", "PLUGIN", "--json")
VERIFY = ("verify", "--plugin", "PLUGIN", "--json")
WORK = ("timers",), ("dead-letters",), ("dead-letters", "--pending"), ("effects",), ("projections",)
RESUME = """project printer\nproject reset\nproject feeder tally/fed\nreach tally/timed 1
effect tally/begun complete\nreach tally/begun 2\neffect tally/new complete\nreach tally/new 2
mail\n"""

# A step's words, its input, and the keys to keep; with none, all but messages for people.
Step = tuple[tuple[str, ...], str, str]


def steps(fixture: Fixture) -> Iterator[Step]:
    """Everything is read, and then everything that was pending or begun is taken up."""
    totals = "events actors snapshots position format unclean max_bytes work nodes"
    yield ("status", "--json"), "", totals + " store_id" * (fixture.form != EXPORT)
    for words in ("events",), ("events", "tally/ada"), ("actors",), ("snapshots",), *WORK:
        yield (*words, "--json"), "", ""
    yield STATE, "", ""
    yield VERIFY, "", ""
    if fixture.name == "salvaged":
        yield ("actors", "--refusing", "--json"), "", "actor seq status"
        yield ("recover", "--accept-loss", "all", "--json"), "", ""
        yield from (((*words, "--json"), "", "") for words in WORK)
    if fixture.name == "killed":
        yield ("recover", "--json"), "", ""
    yield ("dead-letters", "--retry", "all", "--json"), "", ""
    yield ("host",), RESUME, ""
    news = [stories.add(actor, 1000) for actor in
            ("tally/ada", "brief/trimmed", "tally/erased", "tally/finished", "brief/gone")]
    # These two may be rewritten by now, which drops the id of a turn that was trimmed long ago.
    again = [row for row in stories.WITH_IDS
             if row["id"] != "trimmed" or fixture.name not in ("erasing", "reclaimed")]
    yield stories.SEND, json_lines(again + news).decode(), "id status seq reply duplicate"
    yield stories.IMPORT, "", ""
    yield stories.IMPORT_BY_ID, "", ""
    yield stories.RUN, "", ""
    yield ("compact", "--exceed-budget", "--json"), "", "-"
    yield STATE, "", "actor seq state"
    yield ("timers", "tally/timed", "--json"), "", "key period_ms data"
    yield VERIFY, "", ""


def kept(row: Row, keys: str) -> Row:
    for node in row.get("nodes") or []:
        del node["lease_left_ms"]  # it goes with the clock
    if keys:
        return {key: value for key, value in row.items() if key in keys.split()}
    for problem in row.get("problems", []):
        del problem["text"]
    return row


def record(fixture: Fixture, files: dict[str, str], folder: Path) -> Row:
    place = fixture.unpack(folder)
    place.write(files)
    recorded = []
    for words, stdin, keys in steps(fixture):
        # Imported rows have no state, and a salvaged store tells of its loss.
        codes = (0, 1) if words == STATE else (0,)
        result = place.run(*words, stdin=stdin, codes=codes + (3,) * (fixture.name == "salvaged"))
        recorded.append({"words": words, "input": stdin, "exit": result.code,
                         "rows": [kept(row, keys) for row in abridged(result.rows)]})
    return {"files": files, "steps": recorded}


def pack(place: Place, form: str) -> bytes:
    if form == EXPORT:
        return place.run("export").out.encode()
    if form == DUMP:
        return without_load(dump()).encode()
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for path in sorted((place.folder / place.store).rglob("*")):
            if path.is_file() and path.name != "lock.mdb":
                entry = tarfile.TarInfo(str(path.relative_to(place.folder)))
                entry.size, entry.mode = path.stat().st_size, 0o600
                archive.addfile(entry, io.BytesIO(path.read_bytes()))
    return packed.getvalue()


def refuse_traces(content: bytes, place: Place) -> None:
    """Of this machine, as they are or in a dump's hex. A short name has to stand as a text."""
    paths = [str(place.folder.parent), str(Path(__file__).parents[2]), f"{Path.home()}/"]
    patterns = [re.escape(form).encode() for path in paths for form in (path, path.encode().hex())]
    patterns += [rf'[\0\t"]{re.escape(name)}[\0\t"]'.encode()
                 for name in (socket.gethostname(), getpass.getuser())]
    if found := re.search(b"|".join(patterns), content):
        raise AssertionError(f"a fixture would hold {found[0]!r}")


def save(path: Path, content: bytes, place: Place) -> None:
    refuse_traces(content, place)
    path.write_bytes(lzma.compress(content))


def make(fixture: Fixture, story: Callable[[Place], None], scratch: Path) -> None:
    making, recording, checking = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(3))
    place = Place(making, empty_database()) if fixture.form == DUMP else Place(making)
    story(place)
    save(fixture.path, pack(place, fixture.form), place)
    if fixture.form != DUMP:
        refuse_traces(place.run("export").out.encode(), place)
    files = {**stories.inputs(3), "alarms.jsonl": (making / "alarms.jsonl").read_text()}
    save(fixture.transcript_path, json.dumps(record(fixture, files, recording)).encode(), place)
    replay(fixture.unpack(checking), fixture.transcript())


def make_all(release: Path) -> None:
    """The folder appears whole, or not at all."""
    release.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=release.parent.parent) as beside, \
            tempfile.TemporaryDirectory(prefix="relive-test-") as scratch:
        made = Path(beside, release.name)
        made.mkdir()
        for name, story in STORIES.items():
            print(f"Making {name}", flush=True)
            make(Fixture(made / f"{name}.xz"), story, Path(scratch))
        made.rename(release)
