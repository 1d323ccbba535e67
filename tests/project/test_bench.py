"""The benchmark works, at a tiny scale. No figure is judged here."""

import json
import subprocess
import sys
import unittest
from pathlib import Path

from project import BUILD, ROOT, run, scratch

sys.path.append(str(ROOT / "tests" / "bench"))
from bench import is_in_memory  # noqa: E402 (it needs the path above)

BENCH = [sys.executable, str(ROOT / "tests/bench/bench.py"), "--build", str(BUILD),
         "--scale=0.001", "--seconds=0.02", "--quick"]


class Bench(unittest.TestCase):
    @unittest.skipIf(is_in_memory(BUILD), "the build folder is not on a real disk")
    def test_every_row_gives_the_ratio_to_its_better_peer(self) -> None:
        rows = {row["row"]: row for row in map(json.loads, run(*BENCH, "--json").splitlines())}
        self.assertLessEqual({f"durable-{name}" for name in ["1024", "64", "1", "hot", "ids"]},
                             set(rows))
        single = rows["durable-1"]["candidates"]
        best = max(single["sqlite"]["median"], single["rocksdb"]["median"])
        self.assertAlmostEqual(rows["durable-1"]["ratio"], single["relive"]["median"] / best, 2)
        self.assertLessEqual(single["relive"]["p50_us"], single["relive"]["p99_us"])

    @unittest.skipUnless(Path("/dev/shm").is_dir() and is_in_memory(Path("/dev/shm")), "no tmpfs")
    def test_a_folder_in_memory_is_refused(self) -> None:
        result = subprocess.run([*BENCH, "--folder=/dev/shm"], capture_output=True, text=True)
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("real disk", result.stderr)

    def test_a_store_that_holds_other_events_fails_the_check(self) -> None:
        """The store is changed for one with as many events, but of other actors."""
        program, folder = BUILD / "tests/bench/durable/sqlite", scratch(self)
        run(program, "other", "7", "100", cwd=folder)
        (folder / "place").mkdir()
        with subprocess.Popen([program, "place/other", "9", "100"], cwd=folder, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE) as child:
            self.assertEqual(child.stdout.readline(), "ready\n")
            (folder / "place").rename(folder / "aside")
            (folder / "place").symlink_to(folder)
            self.assertIn("other events", child.communicate()[1])
        self.assertEqual(child.returncode, 1)
