"""The tests' own server: where it listens, who runs it, and that nothing of it is left."""

import os
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

import postgres
from postgres import Server


class ServerTest(unittest.TestCase):
    def setUp(self) -> None:
        self.server = Server.inherited()
        self.addCleanup(self.server.close)

    def test_it_syncs_has_no_port_and_is_not_root(self) -> None:
        self.assertEqual(self.server.sql("SHOW fsync; SHOW listen_addresses"), [["on"], [""]])
        self.assertNotEqual((self.server.folder / "data" / "postmaster.pid").stat().st_uid, 0)

    def test_one_role_needs_its_password(self) -> None:
        def connects(url: str) -> bool:
            return subprocess.run([postgres.find_programs() / "psql", "-Xwc", "", url],
                                  capture_output=True).returncode == 0

        self.assertTrue(connects(self.server.password_url))
        self.assertFalse(connects(self.server.url_as(f"{postgres.GUARDED}:wrong")))

    def test_an_immediate_stop_is_a_crash_that_it_recovers_from(self) -> None:
        self.server.sql("CREATE TABLE kept AS SELECT 7")
        self.server.stop("immediate")
        self.assertRaises(RuntimeError, self.server.sql, "SELECT")
        self.server.start()
        self.assertEqual(self.server.sql("TABLE kept"), [["7"]])
        self.assertIn("automatic recovery in progress", self.server.log())

    def test_nothing_is_left_when_its_user_is_killed(self) -> None:
        script = 'echo "$RELIVE_TEST_POSTGRES_FOLDER"; exec cat'
        with subprocess.Popen([sys.executable, postgres.__file__, "sh", "-c", script], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              start_new_session=True) as user:
            assert user.stdout
            folder = Path(user.stdout.readline().strip())
            server = (folder / "data" / "postmaster.pid").read_text().split()[0]
            os.killpg(user.pid, signal.SIGKILL)
        deadline = time.monotonic() + postgres.PATIENCE_SECONDS
        while folder.exists():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
        self.assertFalse(Path("/proc", server).exists())
