"""Verbs are killed just before a write, sync, rename or removal: see kill_switch.c."""

import os
import random
import re
import shutil
import signal
from unittest import mock

import ledger
from command import (BANK, NOTES, Result, StoreTest, Word, column, command, deposit, json_lines,
                     relive, stored_bytes)

# Many steps only zero the new ring. The last ones swap the files, so all of those are tried.
SEEDED_STEPS = 6
LAST_STEPS = 20


class KilledBetweenSteps(StoreTest):
    @staticmethod
    def kill_switch(step: int) -> dict[str, str]:
        """With step 0 it runs to the end. Threads make the count vary, so any other may too."""
        return {"LD_PRELOAD": os.environ["RELIVE_KILL_SWITCH"], "KILL_AT": str(step),
                "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"}

    def run_until(self, step: int, *words: Word, stdin: bytes = b"") -> Result:
        return relive(*words, self.store, stdin=stdin, code=(0, -signal.SIGKILL),
                      env=self.kill_switch(step))

    def choose_steps(self, *words: Word, stdin: bytes = b"") -> list[int]:
        count = int(re.findall(r"steps: (\d+)", self.run_until(0, *words, stdin=stdin).err)[0])
        steps = range(1, count + 1)
        return sorted({*random.Random(4).choices(steps, k=SEEDED_STEPS), *steps[-LAST_STEPS:]})

    def test_compaction_leaves_the_old_store_or_the_new_and_can_be_run_again(self) -> None:
        books = ledger.generated(seed=5, count=2000, accounts=8)
        self.make_steady_bank(0)  # for its small ring, which each step copies and each run zeroes
        self.send(books.commands)
        events = relive("events", self.store, "--json").out
        original = self.copy()
        old = (self.store / "CURRENT").read_bytes()
        words: list[Word] = ["compact", "--range-events", 500]
        steps = self.choose_steps(*words)
        files = len(list(self.store.rglob("*")))

        has_swapped = set()
        for step in steps:
            with self.subTest(step=step):
                self.restore(original)
                if self.run_until(step, *words).code:
                    has_swapped.add((self.store / "CURRENT").read_bytes() != old)
                self.assertTrue(relive("events", self.store, "--json").out == events)
                self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])
                self.row("compact")
                self.assertEqual(len(list(self.store.rglob("*"))), files, "files were left behind")
                self.assertTrue(all(column(self.send(books.commands[::50]), "duplicate")))
                self.assertEqual(self.balances(), books.balances)
        self.assertEqual(has_swapped, {False, True}, "kills must fall on both sides of the swap")

    def test_an_erasure_never_began_or_is_finished_by_the_next_open(self) -> None:
        self.make_steady_bank(0)
        self.send([deposit(number % 2, 1, f"marker-{number % 2}-{number}")
                   for number in range(240)])
        original = self.copy()
        words: list[Word] = ["erase", self.store, "account/1", "--yes", "--json"]

        def erase_until(step: int) -> Result:
            return relive(*words, code=(0, -signal.SIGKILL), env=self.kill_switch(step))

        count = int(re.findall(r"steps: (\d+)", erase_until(0).err)[0])
        outcomes = set()
        for step in sorted({*range(1, 14), *range(1, count, 9), *range(count - 14, count + 1)}):
            with self.subTest(step=step):
                self.restore(original)
                erase_until(step)
                balances = self.balances()
                had_bytes = b"marker-1-" in stored_bytes(self.store)
                self.send([])
                outcomes.add((balances["account/1"], had_bytes))
                self.assertEqual(balances["account/0"], 120)
                self.assertEqual(b"marker-1-" in stored_bytes(self.store),
                                 balances["account/1"] == 120)
                self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])
        self.assertEqual(outcomes, {(120, True), (0, True), (0, False)})

    def test_a_sweep_loses_no_state_and_is_finished_by_the_next_start(self) -> None:
        self.make_steady_bank(0)
        self.enterContext(mock.patch.dict(os.environ, NOTES_FAULT="forget finished notes"))
        work = [command(f"note/{number}", name, command_id=str(index)) for number in (1, 2)
                for index, name in enumerate(["text", "snapshot"] * 3 + ["text"])]
        data = json_lines([*work, command("note/2", "finish", command_id="end")])
        original = self.copy()
        words: list[Word] = ["send", "--plugin", NOTES]

        left = set()
        for step in self.choose_steps(*words, stdin=data):
            with self.subTest(step=step):
                self.restore(original)
                if self.run_until(step, *words, stdin=data).code:
                    left.add(sum(row["events"] for row in self.rows("actors")))
                self.assertTrue(self.row("verify", "--plugin", NOTES)["ok"])
                self.assertEqual(set(column(self.send(data, plugin=NOTES), "status")), {"ok"})
                self.send([], plugin=NOTES)
                self.assertEqual([(row["actor"], row["state"])
                                  for row in self.rows("state", "--plugin", NOTES)],
                                 [("note/1", 4)])
                self.assertEqual(self.rows("snapshots", "note/2"), [])
        self.assertLessEqual({8, 2}, left, "kills must fall on both sides of the deletions")

    def test_a_store_that_was_killed_while_it_was_being_made_can_be_sent_to(self) -> None:
        data = json_lines([deposit(1, 5, "only")])
        words: list[Word] = ["send", "--plugin", BANK]
        for step in self.choose_steps(*words, stdin=data):
            with self.subTest(step=step):
                shutil.rmtree(self.store, ignore_errors=True)
                self.run_until(step, *words, stdin=data)
                self.assertEqual(self.send(data)[0]["seq"], 1)
                self.assertEqual(self.balances(), {"account/1": 5})
