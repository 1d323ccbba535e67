"""The bank on several nodes, through kills, a pause, a join and a crash of the database.

It starts a PostgreSQL server of its own, and exits 1 as soon as a promise is broken. The seed
chooses the orders and the victims; how the processes interleave is up to the machine."""

import argparse
import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from books import CHECKS, Books, Wrong, require
from fleet import ACCOUNTS, PATIENCE_SECONDS, Fleet, Node

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "support"))
from postgres import Server, find_programs  # noqa: E402

SCHEMA = "bank"
LEASE_SECONDS = 5
SHARDS = 64
ANSWERS_BETWEEN_FAULTS = 500


class Digest(ctypes.Structure):
    _fields_ = [("low", ctypes.c_uint64), ("high", ctypes.c_uint64)]


def shard_of(name: str) -> int:
    """Clients need not know this. It is for aiming at a node's actors."""
    digest = ctypes.CDLL("libxxhash.so.0").XXH3_128bits
    digest.restype = Digest
    return int(digest(name.encode(), ctypes.c_size_t(len(name))).low % SHARDS)


def heading(text: str) -> None:
    is_bold = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(f"\033[1m# {text}\033[0m" if is_bold else f"# {text}", flush=True)


def say(text: str) -> None:
    print(f"  {text}", flush=True)


class Chaos:
    def __init__(self, build: Path, server: Server, seed: int) -> None:
        self.build, self.server = build, server
        self.url = server.store_url(SCHEMA, LEASE_SECONDS * 1000)
        self.fleet = Fleet(build / "examples/cluster/node", self.url, seed)
        self.shards = {account: shard_of(account) for account in ACCOUNTS}
        self.failovers: list[float] = []

    def sql(self, text: str) -> list[list[str]]:
        return self.server.sql(text, SCHEMA)

    def holders(self) -> dict[int, int]:
        """The process that holds each shard."""
        if self.sql("SELECT to_regclass('shards') IS NULL") == [["t"]]:
            return {}
        rows = self.sql("SELECT shard, pid FROM shards JOIN nodes ON nodes.id = node")
        return {int(shard): int(pid) for shard, pid in rows}

    def accounts_of(self, node: Node) -> list[str]:
        holders = self.holders()
        return [account for account, shard in self.shards.items()
                if holders.get(shard) == node.process.pid]

    def await_shares(self) -> str:
        nodes = sorted(self.fleet.nodes, key=lambda node: node.name)
        counts: list[int] = []

        def are_fair() -> bool:
            held = Counter(self.holders().values())
            counts[:] = [held[node.process.pid] for node in nodes]
            return sum(counts) == SHARDS and max(counts) - min(counts) <= 1

        self.fleet.work_until(are_fair, "the shards to be shared out", every=0.1)
        return "shards: " + ", ".join(f"{node.name} {count}" for node, count in zip(nodes, counts))

    def run_a_while(self) -> None:
        fleet = self.fleet
        more = fleet.random.randint(ANSWERS_BETWEEN_FAULTS // 2, ANSWERS_BETWEEN_FAULTS)
        goal = fleet.answered.total() + more
        fleet.work_until(lambda: fleet.answered.total() >= goal, "transfers to go on")

    @contextlib.contextmanager
    def moment(self, in_mid_commit: bool) -> Iterator[None]:
        """In mid-commit, each node has sent a commit, which waits for a row that is locked here."""
        fleet = self.fleet
        if not in_mid_commit:
            fleet.top_up()
            yield
            return
        targets = [(node, account) for node in fleet.nodes
                   for account in self.accounts_of(node)[:1]]
        with subprocess.Popen([find_programs() / "psql", "-XqAt", self.server.url], text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.DEVNULL) as session:
            assert session.stdin and session.stdout
            print(f"BEGIN; SELECT 1 FROM {SCHEMA}.store FOR UPDATE;",
                  file=session.stdin, flush=True)
            session.stdout.readline()
            for node, account in targets:
                fleet.order("transfer", account, node)
            waiting = ("SELECT count(*) FROM pg_stat_activity "
                       "WHERE wait_event_type = 'Lock' AND query LIKE 'CALL commit_turns%'")
            fleet.work_until(lambda: int(self.sql(waiting)[0][0]) >= len(targets),
                             "each node to commit", every=0.05)
            yield

    def time_failover(self, accounts: list[str], struck: float) -> None:
        require(accounts, "the node had no accounts")
        self.fleet.await_answers([self.fleet.order("transfer", account) for account in accounts],
                                 "the lost node's accounts to answer")
        seconds = time.monotonic() - struck
        say(f"its {len(accounts)} accounts all took a new transfer within {seconds:.1f} s "
            f"({seconds / LEASE_SECONDS:.2f} lease times)")
        require(seconds <= 2 * LEASE_SECONDS, "that is more than two lease times")
        self.failovers.append(seconds)

    # Each fault says whether it has hit work in flight.

    def kill(self, in_mid_commit: bool) -> bool:
        fleet = self.fleet
        victim = fleet.random.choice(fleet.nodes)
        heading(f"Node {victim.name} is killed{' in mid-commit' * in_mid_commit}, "
                "and started again")
        accounts, repeats = self.accounts_of(victim), fleet.statuses["repeat"]
        with self.moment(in_mid_commit):
            victim.process.kill()
            struck = time.monotonic()
        fleet.reap(victim, -signal.SIGKILL)
        unanswered = fleet.give_up_on(victim)
        self.time_failover(accounts, struck)
        fleet.await_answers(list(victim.unanswered.values()), "its orders to be answered")
        say(f"it left {unanswered} orders unanswered; of all that were sent again, "
            f"{fleet.statuses['repeat'] - repeats} had been stored already")
        fleet.start(victim.name)
        return unanswered > 0

    def pause(self, in_mid_commit: bool) -> bool:
        fleet = self.fleet
        victim = fleet.random.choice(fleet.nodes)
        heading(f"Node {victim.name} gets SIGSTOP{' in mid-commit' * in_mid_commit}, "
                "and SIGCONT once its lease has passed")
        accounts = self.accounts_of(victim)
        with self.moment(in_mid_commit):
            victim.process.send_signal(signal.SIGSTOP)
            struck = time.monotonic()
            os.waitid(os.P_PID, victim.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        fleet.give_up_on(victim)
        self.time_failover(accounts, struck)
        require(not self.accounts_of(victim), "its accounts answer, but it holds their shards")
        unanswered = len(victim.unanswered)

        # All that it remembers of these is out of date, and they are the first that it reads.
        traps = [fleet.order(verb, account, victim)
                 for account in accounts for verb in ("balance", "transfer")]
        victim.process.send_signal(signal.SIGCONT)
        fleet.work_until(lambda: not victim.unanswered, "the resumed node to answer")
        victim.takes_orders = True
        fleet.await_answers(traps, "the orders for its former accounts")
        say(f"it woke with {unanswered} orders under way, and {len(traps)} new ones "
            "for the accounts that it had lost")
        return unanswered > 0

    def join(self, _: bool) -> bool:
        fleet = self.fleet
        name = min(set("ABCDE") - {node.name for node in fleet.nodes})
        heading(f"Node {name} joins")
        before = fleet.answered.copy()
        node = fleet.start(name)
        say(self.await_shares())
        moved = self.accounts_of(node)
        orders = sum(fleet.answered[account] - before[account] for account in moved)
        orders += sum(order.account in moved for each in fleet.nodes
                      for order in each.unanswered.values())
        say(f"{len(moved)} accounts moved to it, with {orders} orders for them meanwhile")
        return orders > 0

    def leave(self, _: bool) -> bool:
        fleet = self.fleet
        node = fleet.random.choice(fleet.nodes)
        heading(f"Node {node.name} shuts down")
        fleet.top_up()
        under_way = len(node.unanswered)
        node.input.close()
        fleet.reap(node, 0)
        require(not node.unanswered, "it left orders unanswered")
        say(f"it first answered its {under_way} orders; {self.await_shares()}")
        return under_way > 0

    def crash(self, in_mid_commit: bool) -> bool:
        fleet = self.fleet
        heading(f"PostgreSQL is stopped with -m immediate{' in mid-commit' * in_mid_commit}, "
                "and started again")
        before = fleet.statuses.copy()
        with self.moment(in_mid_commit):
            self.server.stop("immediate")
        self.server.start()
        started = time.monotonic()
        fleet.await_answers([fleet.order("transfer", account) for account in ACCOUNTS],
                            "every account to answer")
        since = fleet.statuses - before
        say(f"{since['unknown']} answers were 'unknown' and {since['not_stored']} 'not_stored'; "
            f"every account answered {time.monotonic() - started:.1f} s after the start")
        return since["unknown"] > 0

    def strike(self, fault: Callable[[bool], bool], in_mid_commit: bool = False) -> None:
        """A fault that has hit nothing has shown nothing, so it comes again."""
        for _ in range(5):
            self.await_shares()
            self.run_a_while()
            if fault(in_mid_commit):
                return
            require(fault not in (self.join, self.leave), "no order was under way")
        raise Wrong("a fault never hit work in flight")

    def open_bank(self) -> None:
        heading(f"Three nodes share one database, with leases of {LEASE_SECONDS} s")
        for name in "ABC":
            self.fleet.start(name)
        say(self.await_shares())
        self.fleet.await_answers([self.fleet.order("deposit", account, base=10**8)
                                  for account in ACCOUNTS], "the deposits")
        say(f"clients send transfers and reads for {len(ACCOUNTS)} accounts to any node, "
            "and go on throughout")
        self.fleet.is_busy = True

    def close_bank(self) -> None:
        fleet = self.fleet
        self.run_a_while()
        fleet.is_busy = False
        fleet.await_answers([order for order in fleet.orders if not order.answers], "all answers")
        # Each event of an account makes one of the auditor's.
        events = 2 * sum(len(order.effects()) for order in fleet.orders)
        fleet.work_until(lambda: int(self.sql("SELECT events FROM store")[0][0]) >= events,
                         "the last credits and the projection", every=0.1)
        for node in fleet.nodes:
            node.input.close()
        for node in list(fleet.nodes):
            fleet.reap(node, 0)

    def relive(self, verb: str, *words: str | Path) -> list[dict[str, Any]]:
        ended = subprocess.run([self.build / "cli/relive", verb, self.url, "--json", *words],
                               capture_output=True, text=True, timeout=10 * PATIENCE_SECONDS)
        require(ended.returncode == 0, f"relive {verb}: {ended.stdout[-2000:]}{ended.stderr}")
        return [json.loads(line) for line in ended.stdout.splitlines()]

    def read_books(self) -> Books:
        plugin = self.build / "examples/cluster/cluster.so"
        self.relive("verify", "--plugin", plugin)
        left = self.relive("dead-letters") + self.relive("dead-letters", "--pending")
        require(not left, f"messages are left over: {left[:3]}")
        numbers = self.sql("SELECT actor, generate_series(seq - event_count + 1, seq) FROM records")
        return Books(self.fleet.orders, self.relive("events"),
                     {row["actor"]: int(row["state"]["cents"])
                      for row in self.relive("state", "--plugin", plugin, "--no-snapshot")
                      if row["actor"] in ACCOUNTS},
                     [(actor, int(seq)) for actor, seq in numbers])

    def run(self, more_faults: int = 0) -> Books:
        chance = self.fleet.random
        try:
            self.open_bank()
            self.strike(self.kill, in_mid_commit=True)
            self.strike(self.kill)
            self.strike(self.pause, in_mid_commit=True)
            self.strike(self.join)
            self.strike(self.crash, in_mid_commit=True)
            self.strike(self.leave)
            for _ in range(more_faults):
                resize = self.join if len(self.fleet.nodes) < 4 else self.leave
                self.strike(chance.choice([self.kill, self.pause, self.crash, resize]),
                            in_mid_commit=chance.random() < 0.4)
            self.close_bank()
        finally:
            for node in self.fleet.nodes:
                node.dispose()
        heading("The books are checked, from the tables and by replay")
        books = self.read_books()
        for check in CHECKS:
            say(check(books))
        return books


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder that Relive was built in")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--more-faults", type=int, default=0, metavar="N")
    arguments = parser.parse_args()
    try:
        with Server() as server:
            Chaos(arguments.build.resolve(), server, arguments.seed).run(arguments.more_faults)
    except Wrong as wrong:
        sys.exit(f"demo: FAILED: {wrong}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
