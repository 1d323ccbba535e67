"""The cluster's demo keeps its promises, and each of its checks notices one that is broken."""

import contextlib
import copy
import dataclasses
import io
import os
import sys
import textwrap
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

from postgres import Server

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples" / "cluster"))
import books as checks  # noqa: E402
from books import Books, Order, Wrong  # noqa: E402
from chaos import Chaos  # noqa: E402

BUILD = Path(os.environ["RELIVE_BUILD"])
IS_SOAK = bool(os.environ.get("RELIVE_SOAK"))
FIRST_SEED = int(os.environ.get("RELIVE_SEED") or os.environ.get("RELIVE_FIRST_SEED") or 1)
SEEDS = range(FIRST_SEED, FIRST_SEED + (4 if IS_SOAK and "RELIVE_SEED" not in os.environ else 1))
MORE_FAULTS = 20 if IS_SOAK else 0


def last_event(books: Books, type_name: str) -> dict[str, Any]:
    return [event for event in books.events if event["type"] == type_name][-1]


def last_order(books: Books, verb: str) -> Order:
    return [order for order in books.orders
            if order.verb == verb and order.answers[0].status == "ok"][-1]


def change_answer(order: Order, **changes: Any) -> None:
    order.answers = [dataclasses.replace(order.answers[0], **changes)]


def outdate(read: Order) -> None:
    read.least_seq = read.answers[0].seq + 1


HARMS: list[tuple[Callable[[Books], str], Callable[[Books], object]]] = [
    (checks.money_is_conserved, lambda books: books.balances.popitem()),
    (checks.commands_took_effect_once,
     lambda books: books.events.append(last_event(books, "bank.Sent"))),
    (checks.commands_took_effect_once,
     lambda books: books.events.remove(last_event(books, "bank.Received"))),
    (checks.commands_took_effect_once,
     lambda books: change_answer(last_order(books, "transfer"), status="rejected")),
    (checks.numbers_have_one_writer, lambda books: books.numbers.append(books.numbers[0])),
    (checks.numbers_have_one_writer,
     lambda books: change_answer(last_order(books, "transfer"), seq=1)),
    (checks.projection_saw_each_once,
     lambda books: books.events.append(last_event(books, "audit.Seen"))),
    (checks.projection_saw_each_once,
     lambda books: books.events.remove(last_event(books, "audit.Seen"))),
    (checks.no_read_was_stale, lambda books: outdate(last_order(books, "balance"))),
    (checks.no_read_was_stale, lambda books: change_answer(last_order(books, "balance"), cents=1)),
]


class Cluster(unittest.TestCase):
    def run_seed(self, seed: int) -> tuple[Books, list[float]]:
        story = io.StringIO()
        try:
            with Server.inherited() as server, contextlib.redirect_stdout(story):
                server.sql("DROP SCHEMA IF EXISTS bank CASCADE")
                chaos = Chaos(BUILD, server, seed)
                return chaos.run(MORE_FAULTS), chaos.failovers
        finally:
            print(textwrap.indent(f"seed {seed}\n{story.getvalue()}", "# "), flush=True)

    def test_the_promises_hold_through_every_fault_and_each_check_can_fail(self) -> None:
        orders, failovers = 0, []
        for seed in SEEDS:
            books, seconds = self.run_seed(seed)
            orders += len(books.orders)
            failovers += seconds
        for check, harm in HARMS:
            harmed = Books([copy.copy(order) for order in books.orders], list(books.events),
                           dict(books.balances), list(books.numbers))
            harm(harmed)
            self.assertRaises(Wrong, check, harmed)
        print(f"# summary: {orders:,} orders through {len(SEEDS) * (6 + MORE_FAULTS)} faults; "
              f"the slowest of {len(failovers)} failovers took {max(failovers):.1f} s")
