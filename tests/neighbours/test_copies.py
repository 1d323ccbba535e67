"""Copies that nobody should trust: of a store in use, and of one that was killed in an erasure."""

import os
import random
import re
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

from command import (BANK, RELIVE, Result, Running, StoreTest, column, deposit, json_lines, relive,
                     stored_bytes)

SOAK = "RELIVE_SOAK" in os.environ
ACCOUNTS = 3
BURSTS = 8
BURST = 90
PAGE_BYTES = 4096

Files = dict[str, bytes]
Balances = dict[str, int]


def seeds() -> range:
    first = int(os.environ.get("RELIVE_SEED", os.environ.get("RELIVE_FIRST_SEED", 1)))
    return range(first, first + (1 if "RELIVE_SEED" in os.environ else 2000 if SOAK else 16))


def slow_copy(moments: list[Files], chance: random.Random) -> Files:
    """Takes the files in any order, each from its start, while time only goes forward."""
    now = chance.randrange(len(moments))
    names = chance.sample(sorted(moments[now]), len(moments[now]))
    haste = chance.choice([0, 0.01, 0.1])
    copy = {}
    for name in names:
        now = min(now + chance.choice([0, 0, 1, 2]), len(moments) - 1)
        if name not in moments[now]:
            continue
        data, size = b"", len(moments[now][name])
        source = moments[now][name]
        while len(data) < size:
            data += source[len(data):len(data) + PAGE_BYTES]
            now = min(now + (chance.random() < haste), len(moments) - 1)
            source = moments[now].get(name, source)
        copy[name] = data
    return copy


class Copies(StoreTest):
    def files(self) -> Files:
        return {str(path.relative_to(self.store)): path.read_bytes()
                for path in self.store.rglob("*") if path.is_file()}

    def watch_an_owner(self) -> tuple[list[Files], list[Balances]]:
        """The files at some moments, and the balances after each turn in commit order."""
        self.make_steady_bank(0)
        owner = self.start_send("--in-flight", 9)
        moments = []
        for burst in range(BURSTS):
            numbers = range(burst * BURST, (burst + 1) * BURST)
            owner.write(json_lines(deposit(n % ACCOUNTS, n + 1, f"{n:0100}") for n in numbers))
            for count in range(BURST):
                self.assertEqual(owner.read()["status"], "ok")
                if count % (BURST // 3) == 0:
                    owner.process.send_signal(signal.SIGSTOP)
                    os.waitpid(owner.process.pid, os.WUNTRACED)
                    moments.append(self.files())
                    owner.process.send_signal(signal.SIGCONT)
            if burst == BURSTS - 3:
                self.row("compact")
        owner.finish()
        history: list[Balances] = [{}]
        for event in self.rows("events"):
            actor, cents = event["actor"], int(event["data"]["cents"])
            history.append({**history[-1], actor: history[-1].get(actor, 0) + cents})
        self.assertEqual(sum(history[-1].values()), sum(range(BURSTS * BURST + 1)))
        return [*moments, self.files()], history

    def judge(self, copy: Path, history: list[Balances]) -> bool:
        """Whether it answered in full. Whatever it says must be true of one moment."""
        result = relive("state", copy, "--plugin", BANK, "--json", code=(0, 3))
        said = {row["actor"]: int(row["state"]["cents"]) for row in result.rows if "state" in row}
        if result.code:
            self.assertRegex(result.err + result.out, "(?i)damage|missing|truncated|empty")
            self.assertTrue(any(said.items() <= true.items() for true in history), said)
        else:
            self.assertTrue(said in history, said)
        return not result.code

    def test_a_copy_of_a_live_store_is_right_as_of_some_moment_or_refused(self) -> None:
        moments, history = self.watch_an_owner()
        outcomes: Counter[bool] = Counter()
        copy = self.folder / "copy"
        for seed in seeds():
            with self.subTest(f"RELIVE_SEED={seed} ./dev test neighbours_copies"):
                shutil.rmtree(copy, ignore_errors=True)
                for name, data in slow_copy(moments, random.Random(seed)).items():
                    (copy / name).parent.mkdir(parents=True, exist_ok=True)
                    (copy / name).write_bytes(data)
                outcomes[self.judge(copy, history)] += 1
                relive("send", copy, "--plugin", BANK, code=(0, 3))
                self.judge(copy, history)
        print(f"# summary: {outcomes[True]} copies right, {outcomes[False]} refused")
        self.assertTrue(outcomes[True] or len(seeds()) == 1)

    def test_a_broken_off_erasure_is_salvaged_as_not_begun_or_as_done(self) -> None:
        self.make_steady_bank(0)
        self.send([deposit(number % 2, 1, f"marker-{number % 2}-{number}") for number in range(40)])
        original, saved = self.copy(), self.folder / "saved"

        def erase_until(step: int) -> Result:
            words = ["erase", str(self.store), "account/1", "--yes"]
            return relive(*words, code=(0, -signal.SIGKILL), env={
                "LD_PRELOAD": os.environ["RELIVE_KILL_SWITCH"], "KILL_AT": str(step),
                "ASAN_OPTIONS": os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"})

        count = int(re.findall(r"steps: (\d+)", erase_until(0).err)[0])
        outcomes = set()
        for step in range(1, count + 1, 1 if SOAK else count // 4):
            for loses_current in (False, True)[:1 + (SOAK or step > count * 3 // 4)]:
                with self.subTest(step=step, loses_current=loses_current):
                    self.restore(original)
                    shutil.rmtree(saved, ignore_errors=True)
                    erase_until(step)
                    expected = self.balances()
                    if loses_current:
                        (self.store / "CURRENT").unlink()
                    relive("recover", self.store, "--salvage", saved)
                    rows = relive("state", saved, "--plugin", BANK, "--json").rows
                    self.assertEqual(dict(zip(column(rows, "actor"), (
                        int(state["cents"]) for state in column(rows, "state")))), expected)
                    relive("send", saved, "--plugin", BANK)
                    self.assertEqual(b"marker-1-" in stored_bytes(saved), expected["account/1"] > 0)
                    outcomes.add(expected["account/1"])
        self.assertEqual(outcomes, {0, 20})


class CopiesPutBack(StoreTest):
    def test_an_owner_in_another_pid_namespace_stays_the_only_one(self) -> None:
        apart = ["--map-root-user", "--pid", "--fork"]
        if subprocess.run(["unshare", *apart, "true"], capture_output=True).returncode:
            self.skipTest("no PID namespace can be made")
        owner = self.start_send()
        owner.ask(deposit(1, 1))
        # As a tool that synchronises folders would.
        Path(shutil.copy(self.store / "CURRENT", self.folder)).rename(self.store / "CURRENT")
        second = Running(self, *apart, RELIVE, "recover", self.store, program="unshare")
        self.assertIn("owns it", second.finish(code=4).err)
        self.assertEqual(owner.ask(deposit(1, 1))["seq"], 2)
        owner.finish()
