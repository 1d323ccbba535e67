"""A file system that is really full, and a limit on the size of files.

The file system is a small tmpfs in a mount namespace of this process's own. A seed picks how much
room is left, and the sizes of what is written."""

import atexit
import contextlib
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from command import (NOTES, PATIENCE_SECONDS, Result, Running, StoreTest, Word, column, command,
                     json_lines, relive)

MB = 1 << 20
RING_BYTES = 16 * MB
UNSHARE = ["unshare", "--map-root-user", "--mount"]
MOUNT = ["mount", "-t", "tmpfs", "-o", "size=160m", "tmpfs"]
FIRST_SEED = int(os.environ.get("RELIVE_FIRST_SEED", 1))
SEEDS = ([int(os.environ["RELIVE_SEED"])] if "RELIVE_SEED" in os.environ else
         range(FIRST_SEED, FIRST_SEED + (40 if os.environ.get("RELIVE_SOAK") else 1)))


def enter_namespace() -> str:
    """Starts this program again inside one. Gives the reason if that cannot be."""
    if os.environ.get("RELIVE_OWN_MOUNTS"):
        return ""
    with tempfile.TemporaryDirectory() as folder:
        try:
            trial = subprocess.run([*UNSHARE, *MOUNT, folder], capture_output=True, text=True)
        except FileNotFoundError as error:
            return str(error)
    if trial.returncode:
        return " ".join(trial.stderr.split()) or "unshare failed"
    os.execvpe("unshare", [*UNSHARE, sys.executable, *sys.argv],
               os.environ | {"RELIVE_OWN_MOUNTS": "1"})


NO_NAMESPACE = enter_namespace()
tally: Counter[str] = Counter()
atexit.register(lambda: print(f"# summary: {len(SEEDS)} seeds, {tally['shortages']} shortages, "
                              f"{tally['refusals']} refusals"))


class FileSizeLimit(StoreTest):
    cause = "File too large"
    ring_of_a_copy = 0  # the room that it takes from the other files
    options: dict[str, Any] = {}

    @contextlib.contextmanager
    def shortage(self, room: int, owner: Running | None = None) -> Iterator[None]:
        """New files get `room` bytes. So does an owner's data file, beyond the size of its ring."""
        tally["shortages"] += 1
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        limit = (room + (RING_BYTES if owner else 0), before[1])
        self.options = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)}
        if owner:
            resource.prlimit(owner.process.pid, resource.RLIMIT_FSIZE, limit)
        yield
        self.options = {}
        if owner and owner.process.poll() is None:
            resource.prlimit(owner.process.pid, resource.RLIMIT_FSIZE, before)

    def for_each_seed(self) -> Iterator[None]:
        for seed in SEEDS:
            self.doCleanups()
            self.setUp()
            self.random = random.Random(seed)
            print(f"# RELIVE_SEED={seed} ./dev test limits_full_disk", file=sys.stderr)
            yield

    def text(self, most: int = 200_000) -> str:
        return self.random.randbytes(self.random.randrange(most // 4, most // 2)).hex()

    def fill_store(self) -> None:
        self.send([command(f"note/{n % 4}", "text", self.text()) for n in range(16)], plugin=NOTES)

    def refused(self, *words: Word, **options: Any) -> Result:
        tally["refusals"] += 1
        result = relive(*words, code=1, **options, **self.options)
        self.assertRegex(result.err, f"{self.cause}|free some room")
        return result

    def history(self) -> list[Any]:
        return column(self.rows("events", **self.options), "data")

    def assert_no_leftovers(self) -> None:
        self.assertEqual({path.name for path in self.folder.iterdir()} - {"ballast"}, {"store"})
        self.assertEqual(sum(path.is_dir() for path in self.store.iterdir()), 1)

    def write_until_refused(self, owner: Running) -> tuple[list[str], dict[str, Any]]:
        stored: list[str] = []
        for number in range(1000):
            line = command("note/1", "text", self.text(), number)
            reply = owner.ask(line)
            if reply["status"] != "ok":
                tally["refusals"] += 1
                self.assertEqual(reply["status"], "not_stored")
                self.assertIn(self.cause, reply["error"])
                return stored, line
            stored.append(line["data"])
        raise AssertionError("nothing was refused")

    def test_an_owner_tells_serves_reads_and_resumes(self) -> None:
        for _ in self.for_each_seed():
            owner = self.start_send(plugin=NOTES)
            owner.ask(command("note/0", "echo", 1))
            with self.shortage(self.random.randrange(2 * MB), owner):
                stored, line = self.write_until_refused(owner)
                for actor in ("note/2", "note/1"):
                    reply = owner.ask(command(actor, "echo", 7))
                    self.assertEqual(reply.get("reply"), 7, reply)
                    self.assertEqual(owner.ask(line)["status"], "not_stored")
                self.assertEqual(reply["seq"], len(stored))
                self.assertEqual(self.row("status", **self.options)["events"], len(stored))
                self.assertTrue(self.history() == stored)
            # The store reopens after a backoff, and tells nobody outside the process.
            deadline = time.monotonic() + PATIENCE_SECONDS
            while owner.ask(line)["status"] != "ok":
                self.assertLess(time.monotonic(), deadline)
                time.sleep(0.05)
            owner.finish(1)
            self.assertTrue(self.history() == [*stored, line["data"]])
            self.assertTrue(self.row("verify")["ok"])

    def test_an_owner_that_ends_with_no_room_loses_nothing(self) -> None:
        for _ in self.for_each_seed():
            owner = self.start_send(plugin=NOTES)
            owner.ask(command("note/0", "echo", 1))
            with self.shortage(self.random.randrange(2 * MB), owner):
                stored, line = self.write_until_refused(owner)
                owner.kill()
                self.assertTrue(self.history()[:len(stored)] == stored)
                self.assertIsNone(self.row("status", **self.options)["owner"])
            self.send([line], plugin=NOTES)
            self.assertTrue(self.history() == [*stored, line["data"]])

    def test_making_a_store(self) -> None:
        for _ in self.for_each_seed():
            for room in (0, 4096, 8192, 70_000, self.random.randrange(RING_BYTES)):
                with self.shortage(room):
                    self.refused("send", self.store, "--plugin", NOTES)
            self.fill_store()
            self.assert_no_leftovers()

    def test_compact_and_erase_say_what_they_need_and_leave_the_store_whole(self) -> None:
        for _ in self.for_each_seed():
            self.fill_store()
            before = self.history()
            for words in (("compact", self.store, "--json"),
                          ("erase", self.store, "note/0", "--yes")):
                with self.shortage(self.random.randrange(RING_BYTES)):
                    self.assertRegex(self.refused(*words).err, r"needs up to \d+ MB")
                    self.assertTrue(self.history() == before)
                    self.assert_no_leftovers()
                relive(*words)
            self.assertEqual(len(self.history()), 12)
            self.assertTrue(self.row("verify")["ok"])

    def test_backup_and_restore_leave_nothing_half_made(self) -> None:
        for _ in self.for_each_seed():
            self.fill_store()
            exported = relive("export", self.store).out.encode()
            copy = self.folder / "copy"
            for room in (0, self.random.randrange(RING_BYTES),
                         self.ring_of_a_copy + self.random.randrange(MB // 2)):
                with self.shortage(room):
                    self.refused("backup", self.store, copy)
                    self.refused("restore", "-", copy, stdin=exported)
                    self.assert_no_leftovers()
            relive("restore", "-", copy, stdin=exported)
            self.assertTrue(column(relive("events", copy, "--json").rows, "data") == self.history())

    def test_an_import_goes_on_where_room_ran_out(self) -> None:
        for _ in self.for_each_seed():
            rows = [{"k": n % 5, "v": self.text()} for n in range(300)]
            words = ("import", self.store, "-", "--actor", "k", "--source", "rows")
            with self.shortage(RING_BYTES + MB + self.random.randrange(2 * MB)):
                self.refused(*words, stdin=json_lines(rows))
            self.assertGreater(relive(*words, "--json", stdin=json_lines(rows)).row["skipped"], 0)
            self.assertTrue(self.history() == rows)


class FullDisk(FileSizeLimit):
    cause = "No space left on device"
    ring_of_a_copy = RING_BYTES

    def setUp(self) -> None:
        if NO_NAMESPACE:
            self.skipTest(f"no tmpfs can be mounted: {NO_NAMESPACE}")
        super().setUp()
        subprocess.run([*MOUNT, self.folder], check=True)
        self.addCleanup(subprocess.run, ["umount", "--lazy", self.folder], check=True)

    @contextlib.contextmanager
    def shortage(self, room: int, owner: Running | None = None) -> Iterator[None]:
        """A file takes up all of the disk but `room` bytes."""
        tally["shortages"] += 1
        ballast = self.folder / "ballast"
        disk = os.statvfs(self.folder)
        with ballast.open("wb") as file:
            os.posix_fallocate(file.fileno(), 0, disk.f_bavail * disk.f_frsize - room)
        yield
        ballast.unlink()
