"""relive snapshots, verify, compact and recover, on healthy files."""

import os
import pty
import subprocess

from command import (BANK, NOTES, PATIENCE_SECONDS, RELIVE, StoreTest, column, command, contents,
                     deposit, relive)


class Snapshots(StoreTest):
    def take(self, actor: str, fault: str = "") -> None:
        """Adds an event, and a snapshot of it."""
        self.send([command(actor, "text"), command(actor, "snapshot")], plugin=NOTES,
                  env={"NOTES_FAULT": fault})

    def listed(self, *words: str | int) -> list[tuple[str, int]]:
        return [(row["actor"], row["seq"]) for row in self.rows("snapshots", *words)]

    def test_they_are_listed_by_name_and_number(self) -> None:
        for actor in ("note/b", "note/a", "note/b", "note/b"):
            self.take(actor)
        self.assertEqual(self.listed(), [("note/a", 1), ("note/b", 2), ("note/b", 3)])
        self.assertGreater(self.row("snapshots", "note/a")["bytes"], 0)
        self.assertEqual(self.listed("note/c"), [])

    def test_dropping_needs_yes_and_a_dry_run_changes_nothing(self) -> None:
        self.take("note/a")
        self.take("note/b")
        before = contents(self.store)
        self.assertIn("--yes", relive("snapshots", self.store, "--drop", stdin=b"y\n", code=2).err)
        self.assertEqual(self.listed("--drop", "--dry-run", "--yes"), self.listed())
        self.assertEqual(contents(self.store), before)
        self.assertEqual(self.listed("note/a", "--drop", "--yes"), [("note/a", 1)])
        self.assertEqual(self.listed(), [("note/b", 1)])

    def test_on_a_terminal_it_asks(self) -> None:
        self.take("note/a")
        for answer, code, left in [(b"\n", 2, 1), (b"y\n", 0, 0)]:
            keyboard, terminal = pty.openpty()
            os.write(keyboard, answer)
            ended = subprocess.run([RELIVE, "snapshots", self.store, "--drop"], stdin=terminal,
                                   stdout=terminal, stderr=terminal, timeout=PATIENCE_SECONDS)
            screen = b""
            last_words = b"nothing was changed" if code else b"dropped"
            while last_words not in screen and ended.returncode == code:
                screen += os.read(keyboard, 4096)
            os.close(keyboard)
            os.close(terminal)
            self.assertIn(b"Drop 1 snapshot? [y/N]", screen)
            self.assertEqual(len(self.listed()), left)

    def test_one_that_stands_in_for_deleted_events_stays(self) -> None:
        self.take("note/a")
        self.fixture("delete", "note/a", 1)
        result = relive("snapshots", self.store, "--drop", "--yes", "--json")
        self.assertEqual(result.rows, [])
        self.assertIn("'note/a', snapshot 1 stays", result.err)
        self.assertEqual(self.row("state", "--plugin", NOTES)["state"], 1)

    def test_verify_finds_those_of_a_bad_deploy_and_drop_after_removes_them(self) -> None:
        self.take("note/a")
        deployed = self.row("status")["position"]
        self.take("note/a", "count double")
        self.assertTrue(self.row("verify")["ok"])
        result = relive("verify", self.store, "--plugin", NOTES, "--json", code=3)
        self.assertIn("--drop", result.err)
        verdict = result.row
        self.assertEqual((verdict["ok"], column(verdict["problems"], "actor")), (False, ["note/a"]))
        self.assertEqual(self.listed("--after", deployed), [("note/a", 2)])
        self.assertEqual(self.listed("--drop", "--after", deployed, "--yes"), [("note/a", 2)])
        self.assertEqual(self.row("verify", "--plugin", NOTES), {"ok": True, "problems": []})
        self.assertEqual(self.row("state", "--plugin", NOTES)["state"], 2)


class Upkeep(StoreTest):
    def test_verify_tells_people_what_it_checked(self) -> None:
        self.send([deposit(1, 1)] * 100 + [deposit(2, 1)])
        self.assertRegex(relive("verify", self.store, "--plugin", BANK).out,
                         r"^ok: 101 events, 2 actors and 1 snapshot.* agree with replay\n$")

    def test_compact_shrinks_the_store_and_keeps_events_snapshots_and_ids(self) -> None:
        commands = [deposit(number % 20, number, number) for number in range(10000)]
        self.send(commands)
        before = [self.rows(verb) for verb in ("events", "actors", "snapshots")]
        size = self.row("status")["bytes"]
        sizes = self.row("compact")
        self.assertEqual(sizes, {"bytes_before": size, "bytes_after": self.row("status")["bytes"]})
        self.assertLess(sizes["bytes_after"], size)
        self.assertTrue([self.rows(verb) for verb in ("events", "actors", "snapshots")] == before)
        self.assertTrue(all(column(self.send(commands), "duplicate")))
        self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])

    def test_an_empty_store_passes_through_every_verb(self) -> None:
        self.send([])
        self.assertIn("Bytes after", relive("compact", self.store).out)
        self.assertEqual(self.row("recover")["events"], 0)
        self.assertTrue(self.row("verify")["ok"])
        for verb in ("events", "actors", "state", "snapshots"):
            self.assertEqual(relive(verb, self.store).out, "")

    def test_recover_tells_of_an_unclean_stop_once(self) -> None:
        owner = self.start_send()
        for _ in range(3):
            owner.ask(deposit(1, 1))
        owner.kill()
        self.assertTrue(self.row("status")["unclean"])
        report = self.row("recover")
        self.assertEqual((report["events"], report["lost"], report["unclean"]), (3, [], True))
        self.assertEqual(relive("recover", self.store).out,
                         "Events     3\nLast stop  clean\nLost       nothing\n")
