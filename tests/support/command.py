"""Runs the `relive` command as a user would. Meson gives the programs' paths by environment."""

import ctypes
import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import threading
import unittest
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from postgres import Server

RELIVE = os.environ["RELIVE_COMMAND"]
BANK = os.environ["RELIVE_BANK_PLUGIN"]
NOTES = os.environ["RELIVE_NOTES_PLUGIN"]
FIXTURE = os.environ["RELIVE_FIXTURE"]
STEADY_BANK = os.environ["RELIVE_STEADY_BANK"]

# Only a hang ever waits this long.
PATIENCE_SECONDS = 180
SANITIZER_REPORT = re.compile(r"Sanitizer|runtime error:")

Row = dict[str, Any]
Word = str | Path | int


def command(actor: str, type_name: str, data: Any = None, command_id: Any = None) -> Row:
    row = {"actor": actor, "type": type_name, "data": data, "id": command_id}
    return {key: value for key, value in row.items() if value is not None}


def deposit(account: int | str, cents: int, command_id: Any = None) -> Row:
    return command(f"account/{account}", "bank.Deposit", {"cents": cents}, command_id)


def withdraw(account: int | str, cents: int, command_id: Any = None) -> Row:
    return command(f"account/{account}", "bank.Withdraw", {"cents": cents}, command_id)


def json_lines(rows: Iterable[Row]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def column(rows: Iterable[Row], key: str) -> list[Any]:
    return [row[key] for row in rows]


def raw_bytes(store: Path | str) -> bytes:
    """Of all files, or of all values in the tables."""
    if isinstance(store, Path):
        return b"".join(path.read_bytes() for path in store.rglob("*") if path.is_file())
    (schema,) = re.findall(r"relive_schema=(\w+)", store)
    with Server.inherited() as server:
        tables = server.sql(f"SELECT tablename FROM pg_tables WHERE schemaname = '{schema}'")
        rows = server.sql("".join(f'TABLE "{table}";' for (table,) in tables), schema)
    return b"\0".join(bytes.fromhex(value[2:]) if value.startswith("\\x") else value.encode()
                      for row in rows for value in row)


def stored_bytes(store: Path | str) -> bytes:
    """Those, and what each zstd frame in them holds, without a dictionary or with any there."""
    files = raw_bytes(store)
    zstd, size, pointer = ctypes.CDLL("libzstd.so.1"), ctypes.c_size_t, ctypes.c_void_p
    zstd.ZSTD_createDCtx.restype = pointer
    zstd.ZSTD_findFrameCompressedSize.restype = zstd.ZSTD_decompress_usingDict.restype = size
    context, room = pointer(zstd.ZSTD_createDCtx()), ctypes.create_string_buffer(1 << 20)
    # A range's description is a block of codec 1, with the dictionary after 60 bytes of payload.
    starts = [match.start() for match in re.finditer(rb"(?s)RLVB.{8}\x01\x01", files)]
    dictionaries = {files[at + 132:at + 72 + int.from_bytes(files[at + 36:at + 40], "big")]
                    for at in starts} | {b""}
    parts = [files]
    for match in re.finditer(rb"\x28\xb5\x2f\xfd", files):
        frame = files[match.start():match.start() + (1 << 16)]
        frame = frame[:zstd.ZSTD_findFrameCompressedSize(frame, size(len(frame)))]
        for words in dictionaries:
            count = zstd.ZSTD_decompress_usingDict(context, room, size(len(room)), frame,
                                                   size(len(frame)), words, size(len(words)))
            if count <= len(room):
                parts.append(ctypes.string_at(room, count))
    zstd.ZSTD_freeDCtx(context)
    return b"\0".join(parts)


def contents(folder: Path) -> dict[str, str]:
    """A hash of each file. LMDB's lock file is left out: every reader signs in there."""
    return {str(path.relative_to(folder)): hashlib.sha1(path.read_bytes()).hexdigest()
            for path in folder.rglob("*") if path.is_file() and path.name != "lock.mdb"}


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def rows(self) -> list[Row]:
        """Fails unless the output is whole lines of JSON."""
        *lines, rest = self.out.split("\n")
        if rest:
            raise AssertionError(f"the output ends in half a line: {rest[:200]}")
        return [json.loads(line) for line in lines]

    @property
    def row(self) -> Row:
        (only,) = self.rows
        return only


def checked(code: int, out: bytes, err: bytes, expected: Iterable[int]) -> Result:
    result = Result(code, out.decode(), err.decode())
    if SANITIZER_REPORT.search(result.err) or code not in expected:
        raise AssertionError(f"exit {code}, expected {expected}\n"
                             f"{result.out[:2000]}\n{result.err[:8000]}")
    return result


def relive(*words: Word, stdin: bytes = b"", code: int | tuple[int, ...] = 0,
           env: dict[str, str] | None = None, **options: Any) -> Result:
    """Fails on a sanitizer's report, and on any other exit code than `code`."""
    options.setdefault("stdout", subprocess.PIPE)
    ended = subprocess.run([RELIVE, *map(str, words)], input=stdin, stderr=subprocess.PIPE,
                           env={**os.environ, **(env or {})}, timeout=PATIENCE_SECONDS, **options)
    return checked(ended.returncode, ended.stdout or b"", ended.stderr,
                   (code,) if isinstance(code, int) else code)


class Running:
    """A command that goes on while the test talks to it."""

    def __init__(self, test: unittest.TestCase, *words: Word, program: str = RELIVE) -> None:
        self.errors = tempfile.TemporaryFile()
        self.process = subprocess.Popen([program, *map(str, words)], stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, stderr=self.errors)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.feeder: threading.Thread | None = None
        self.watchdog = threading.Timer(PATIENCE_SECONDS, self.process.kill)
        self.watchdog.start()
        test.addCleanup(self.dispose)

    def dispose(self) -> None:
        self.watchdog.cancel()
        self.process.kill()
        self.process.wait()
        if self.feeder:
            self.feeder.join()
        for stream in (self.input, self.output, self.errors):
            stream.close()

    def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self.input.fileno(), rest):]

    def feed(self, data: bytes) -> None:
        """Writes in the background, for as long as the command reads. The input stays open."""
        def write_all() -> None:
            try:
                self.write(data)
            except BrokenPipeError:
                pass

        self.feeder = threading.Thread(target=write_all)
        self.feeder.start()

    def read(self) -> Row:
        line = self.output.readline()
        if not line:
            self.errors.seek(0)
            raise AssertionError(f"the output ended:\n{self.errors.read().decode()}")
        row: Row = json.loads(line)
        return row

    def ask(self, row: Row) -> Row:
        self.write(json_lines([row]))
        return self.read()

    def wait(self, code: int = 0) -> Result:
        """The result holds the output that was not read yet."""
        out = b"" if self.output.closed else self.output.read()
        self.process.wait()
        self.watchdog.cancel()
        self.errors.seek(0)
        return checked(self.process.returncode, out, self.errors.read(), (code,))

    def finish(self, code: int = 0) -> Result:
        self.input.close()
        return self.wait(code)

    def kill(self) -> Result:
        self.process.kill()
        return self.wait(-signal.SIGKILL)


class StoreTest(unittest.TestCase):
    """Each case has an empty folder, and in it the path of a store that does not exist yet.
    With RELIVE_TEST_STORES=postgres the store is a URL instead."""

    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(prefix="relive-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.store: Any = self.folder / "store"
        if os.environ.get("RELIVE_TEST_STORES") == "postgres":
            with Server.inherited() as server:
                self.store = server.store_url()

    def send(self, rows: Iterable[Row] | bytes, *words: Word, plugin: str = BANK,
             **options: Any) -> list[Row]:
        data = rows if isinstance(rows, bytes) else json_lines(rows)
        return relive("send", self.store, "--plugin", plugin, *words, stdin=data, **options).rows

    def start_send(self, *words: Word, plugin: str = BANK) -> Running:
        return Running(self, "send", self.store, "--plugin", plugin, *words)

    def rows(self, verb: str, *words: Word, **options: Any) -> list[Row]:
        return relive(verb, self.store, "--json", *words, **options).rows

    def row(self, verb: str, *words: Word, **options: Any) -> Row:
        return relive(verb, self.store, "--json", *words, **options).row

    def balances(self, *words: Word) -> dict[str, int]:
        return {row["actor"]: int(row["state"]["cents"])
                for row in self.rows("state", "--plugin", BANK, *words)}

    def copy(self) -> Path:
        """Without the socket that a killed owner leaves, which cannot be copied."""
        original = self.folder / "original"
        shutil.copytree(self.store, original, ignore=shutil.ignore_patterns("control.sock"))
        return original

    def restore(self, copy: Path) -> None:
        shutil.rmtree(self.store)
        shutil.copytree(copy, self.store)

    def make_steady_bank(self, deposits: int, *range_events: int) -> None:
        """A small store, with the same bytes in every run: see tests/cli/steady_bank.c."""
        subprocess.run([STEADY_BANK, self.store, *map(str, (deposits, *range_events))], check=True)

    def fixture(self, *words: Word) -> None:
        """Does to the store what no verb does: see tests/cli/fixture.c."""
        subprocess.run([FIXTURE, self.store, *map(str, words)], check=True)
