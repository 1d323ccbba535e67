"""The shop of examples/orders and its payment service are killed while they work."""

import os
import random
import signal
import sqlite3
import subprocess
import threading
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

from command import PATIENCE_SECONDS, StoreTest, checked, relive

SHOP = os.environ["RELIVE_SHOP"]
PAYMENTS = os.environ["RELIVE_PAYMENTS"]
PLUGIN = os.environ["RELIVE_ORDERS_PLUGIN"]

STOCK = {"tea": 1000, "jam": 1000, "O'Neil's": 12}
NEVER_MS = 3_600_000
KILLS = 16


@dataclass
class Order:
    number: int
    item: str
    quantity: int
    cents: int
    timeout_ms: int

    def __str__(self):
        return f"order {self.number} {self.item} {self.quantity} {self.cents} {self.timeout_ms}"


def some_order(chance, number):
    """One in ten is declined, one is slow to pay, and one's deadline races its payment."""
    cents = chance.randrange(1, 900) * 100
    cents, timeout_ms = chance.choice(
        [(cents, NEVER_MS)] * 7
        + [(cents + 100_000, chance.choice((1, NEVER_MS))), (cents + 99, 1),
           (cents, chance.randrange(30))])
    return Order(number, chance.choice(list(STOCK)), chance.randrange(1, 4), cents, timeout_ms)


class Shop(StoreTest):
    def start(self, *words, **options):
        """In the test's folder, where the socket's path is short."""
        process = subprocess.Popen(words, cwd=self.folder, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE, **options)
        watchdog = threading.Timer(PATIENCE_SECONDS, process.kill)
        watchdog.start()

        def dispose():
            watchdog.cancel()
            with process:
                process.kill()

        self.addCleanup(dispose)
        return process

    def start_payments(self):
        return self.start(PAYMENTS, "ledger.db", "payments.socket")

    def start_shop(self, orders):
        lines = [f"stock first {item} {count}" for item, count in STOCK.items()] + orders
        path = self.folder / "input.txt"
        path.write_text("".join(f"{line}\n" for line in lines))
        with path.open() as text:
            return self.start(SHOP, self.store, "table.db", "payments.socket", stdin=text)

    def end(self, process, *codes):
        out, err = process.communicate()
        return checked(process.returncode, out, err, codes)

    def kill(self, process):
        process.kill()
        self.end(process, -signal.SIGKILL, 0)
        return process.returncode != 0

    def query(self, database, sql):
        with closing(sqlite3.connect(self.folder / database)) as connection:
            return connection.execute(sql).fetchall()

    def check_books(self, orders):
        """Returns each order's status."""
        states = {row["actor"]: row for row in self.rows("state", "--plugin", PLUGIN)}
        sold = Counter()
        expected_rows, expected_charges, statuses = [], [], []
        for order in orders:
            name = f"order/{order.number}"
            actor = states.pop(name)
            status, terms = actor["state"]["status"], actor["state"]["terms"]
            statuses.append(status)
            self.assertEqual((terms["item"], terms["quantity"], int(terms["cents"])),
                             (order.item, order.quantity, order.cents))
            expected_rows.append((name, order.item, order.quantity, order.cents, status,
                                  actor["seq"]))
            charges = {"PAID": [order.cents], "REFUNDED": [order.cents, -order.cents],
                       "CANCELLED": []}[status]
            expected_charges += [(name, cents) for cents in charges]
            sold[order.item] += order.quantity if status == "PAID" else 0

        self.assertCountEqual(self.query("table.db", "SELECT * FROM orders"), expected_rows)
        self.assertCountEqual(
            self.query("ledger.db", "SELECT reference, cents FROM charges WHERE outcome = 'paid'"),
            expected_charges)
        self.assertEqual({name: int(row["state"]["available"]) for name, row in states.items()},
                         {f"stock/{item}": count - sold[item] for item, count in STOCK.items()})
        for verb in ("effects", "timers", "dead-letters"):
            self.assertEqual(self.rows(verb), [], verb)
        self.assertEqual(self.row("verify", "--plugin", PLUGIN), {"ok": True, "problems": []})
        return statuses

    def test_each_path_of_the_saga_reaches_its_end(self):
        orders = [Order(1, "tea", 2, 900, NEVER_MS), Order(2, "tea", 1, 200_000, NEVER_MS),
                  Order(3, "tea", 5000, 900, NEVER_MS), Order(4, "jam", 1, 499, 1),
                  Order(5, "jam", 1, 200_099, 1), Order(6, "jam", 1, 499, NEVER_MS)]
        self.start_payments()
        self.end(self.start_shop(orders), 0)
        self.assertEqual(self.check_books(orders),
                         ["PAID", "CANCELLED", "CANCELLED", "REFUNDED", "CANCELLED", "PAID"])

    def test_each_order_is_charged_once_however_the_processes_are_killed(self):
        chance = random.Random(1)
        orders = [some_order(chance, number) for number in range(15 * KILLS)]
        kills = 0
        payments = self.start_payments()
        # Each run has the input so far and fifteen more orders, so each kill falls on new work.
        for run in range(1, KILLS + 1):
            shop = self.start_shop(orders[:15 * run])
            if chance.random() < 0.3:
                for _ in range(len(STOCK) + 15 * run - chance.randrange(15)):
                    shop.stdout.readline()
            else:
                # The service prints a charge once it has made it, and before it answers.
                wanted = {f"order/{order.number}".encode() for order in orders[15 * (run - 1):]}
                for _ in range(chance.randrange(1, 6)):
                    while payments.stdout.readline().split()[0] not in wanted:
                        pass
            if chance.random() < 0.4:
                self.kill(payments)
                payments = self.start_payments()
            kills += self.kill(shop)
        self.end(self.start_shop(orders), 0)

        statuses = self.check_books(orders)
        self.assertEqual(set(statuses), {"PAID", "CANCELLED", "REFUNDED"})
        self.assertGreater(kills, KILLS // 2)
        self.assertTrue(self.query("ledger.db", "SELECT * FROM charges"
                                                "  WHERE requests > 1 AND clears_at = 0"),
                        "no kill fell between a charge and its result")

    def test_the_command_lists_a_charge_that_waits_for_the_service(self):
        orders = [Order(1, "tea", 2, 900, NEVER_MS)]
        shop = self.start_shop(orders)
        for _ in range(len(STOCK) + 1):
            shop.stdout.readline()
        effects = []
        while shop.poll() is None and not (effects and effects[0]["attempts"] > 1):
            effects = self.rows("effects")
        self.kill(shop)
        self.row("compact")

        (effect,) = self.rows("effects")
        self.assertEqual(effect["key"], effects[0]["key"])
        self.assertEqual([effect[key] for key in ("actor", "type", "last_error", "data")],
                         ["order/1", "orders.Charge", "no answer", {"cents": "900"}])
        self.assertRegex(relive("effects", self.store).out, rf"\n{effect['key']} +order/1 ")

        self.start_payments()
        self.end(self.start_shop([]), 0)
        self.assertEqual(self.check_books(orders), ["PAID"])
        self.assertEqual(self.query("ledger.db", "SELECT key FROM charges"), [(effect["key"],)])
