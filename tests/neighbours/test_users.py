"""Who may read and write what a store and its verbs make."""

import ctypes
import json
import os
import signal
import stat
import subprocess
from pathlib import Path

from command import BANK, Result, StoreTest, Word, contents, deposit, json_lines, relive

PR_CAPBSET_DROP = 24
CAP_DAC_OVERRIDE = 1
NOBODY = 65534


def heed_modes() -> None:
    """Root gives up its right to write anything, and can still reach the build."""
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0):
        raise OSError("cannot drop CAP_DAC_OVERRIDE")


def permissions(store: Path) -> dict[str, tuple[int, int, int]]:
    return {path.name.split("-")[0]: (path.stat().st_mode, path.stat().st_uid, path.stat().st_gid)
            for path in store.rglob("*")}


class Users(StoreTest):
    def test_all_that_is_made_is_private_with_no_umask(self) -> None:
        self.addCleanup(os.umask, os.umask(0))
        inputs, made = self.folder / "inputs", self.folder / "made"
        inputs.mkdir()
        made.mkdir()
        self.store = made / "store"
        owner = self.start_send()
        for account in [1] * 101 + [2]:
            owner.ask(deposit(account, 1))
        self.row("compact")
        self.row("erase", "account/2", "--yes")
        self.row("backup", made / "backup")
        (inputs / "export").write_text(relive("export", self.store).out)
        relive("restore", inputs / "export", made / "restored")
        relive("recover", made / "backup", "--salvage", made / "salvaged")
        relive("trim", self.store, "account/1", "--archive", made / "archive", "--yes")
        (inputs / "flow").write_text(json.dumps({"name": "f", "actors": [
            {"name": "out", "type": "log", "params": {"file": str(made / "log")}}]}))
        relive("run", made / "flow", inputs / "flow", stdin=b'{"v":1}\n')
        paths = list(made.rglob("*"))
        self.assertLessEqual({"control.sock", "archive", "log", "salvaged"},
                             {path.name for path in paths})
        for path in paths:
            self.assertEqual(stat.S_IMODE(path.stat().st_mode), 0o700 if path.is_dir() else 0o600,
                             path)
        owner.finish()
        print(f"# summary: {len(paths)} files and folders are private")

    def test_rewrites_keep_the_sharing_and_the_owner_even_if_root_runs_them(self) -> None:
        self.make_steady_bank(8)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.store], check=True)
        subprocess.run(["chmod", "-R", "g+rX", self.store], check=True)
        (self.store / "gen-000001/lock.mdb").chmod(0o660)
        before = permissions(self.store)
        self.row("compact")
        self.row("erase", "account/1", "--yes")
        self.assertEqual(permissions(self.store), before)

        for name in ("lock.mdb", "ring"):
            next(self.store.glob(f"*/{name}")).unlink()
        self.rows("actors")
        self.send([])
        self.assertEqual(permissions(self.store), {**before, "lock.mdb": before["data.mdb"]})

    def test_a_read_only_store_is_read_and_every_change_is_refused_by_name(self) -> None:
        self.make_steady_bank(8, 0)
        events, before = relive("events", self.store).out, contents(self.store)
        subprocess.run(["chmod", "-R", "a-w", self.store], check=True)
        self.addCleanup(subprocess.run, ["chmod", "-R", "u+w", self.store])

        def run(verb: str, *words: Word, code: int | tuple[int, ...] = 0) -> Result:
            return relive(verb, self.store, *words, code=code, preexec_fn=heed_modes,
                          stdin=json_lines([deposit(1, 1)]))

        self.assertEqual(run("events").out, events)
        run("verify", "--plugin", BANK)
        run("export")
        run("backup", self.folder / "backup")
        for verb, *words in (["send", "--plugin", BANK], ["compact"],
                             ["erase", "account/1", "--yes"]):
            self.assertRegex(run(verb, *words, code=(1, 2)).err, "store.*Permission denied")
        run("events")
        self.assertEqual(contents(self.store), before)

    def test_a_second_writer_is_told_the_owner_under_any_name_even_a_stopped_one(self) -> None:
        owner = self.start_send()
        owner.ask(deposit(1, 1))
        self.row("compact")
        owner.process.send_signal(signal.SIGSTOP)
        os.waitpid(owner.process.pid, os.WUNTRACED)
        (self.folder / "link").symlink_to(self.store)
        for name in (self.folder / "link", self.store / "../store/."):
            refusal = relive("send", name, "--plugin", BANK, "--no-socket", code=4)
            self.assertIn(f"process {owner.process.pid} owns it", refusal.err)
        owner.process.send_signal(signal.SIGCONT)
        self.assertEqual(owner.ask(deposit(1, 1))["seq"], 2)
        owner.finish()
