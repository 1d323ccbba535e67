"""Transfers are killed 50 times and sent again. Money is conserved, and each happens once."""

import random
from collections import Counter

from command import BANK, Row, StoreTest, command, deposit, json_lines

TRANSFERS = 20000
ACCOUNTS = 100
KILLS = 50
# These hold the most that an account can, so they return every credit. They send nothing.
FULL = {f"account/{number}": 2**63 - 1 for number in range(95, ACCOUNTS)}
LOWEST_BALANCE = -10_000_000


def random_transfers(chance: random.Random) -> list[Row]:
    """No two have the same amount, so that names a transfer in the events. Some overdraw."""
    amounts = [number if number % 150 else number << 30 for number in range(1, TRANSFERS + 1)]
    chance.shuffle(amounts)
    return [command(f"account/{chance.randrange(ACCOUNTS - len(FULL))}", "bank.Transfer",
                    {"to": f"account/{chance.randrange(ACCOUNTS)}" if number % 200 else "nobody",
                     "cents": cents}, str(number))
            for number, cents in enumerate(amounts)]


def events_of(transfer: Row) -> list[tuple[str, str, str, int]]:
    sender, to, cents = transfer["actor"], transfer["data"]["to"], transfer["data"]["cents"]
    return [(sender, "bank.Sent", to, cents),
            (sender, "bank.Refunded", to, cents) if to in FULL
            else (to, "bank.Received", sender, cents)]


def summary(event: Row) -> tuple[str, str, str, int]:
    data = event["data"]
    return event["actor"], event["type"], data.get("to") or data["from"], int(data["cents"])


class KilledWhileTransferring(StoreTest):
    def setUp(self) -> None:
        super().setUp()
        self.answers: list[Row] = []

    def note(self, first: int, replies: list[Row]) -> None:
        """An answer that was given before must come again, as a repeat."""
        for number, reply in enumerate(replies, first):
            self.assertEqual(reply["id"], str(number))
            self.assertIn(reply["status"], ("ok", "rejected"), reply)
            if number < len(self.answers):
                self.assertEqual(reply, {**self.answers[number], "line": reply["line"],
                                         "duplicate": True})
            else:
                self.answers.append(reply)

    def check_events(self, accepted: list[Row]) -> None:
        events = [summary(event) for event in self.rows("events")
                  if event["type"] != "bank.Deposited"]
        found = Counter(events)
        wanted = Counter(event for transfer in accepted for event in events_of(transfer))
        self.assertEqual(list(found - wanted)[:5], [], "these happened too often")
        self.assertEqual(list(wanted - found)[:5], [], "these never happened")

        # By a stable sort, what is left is the order within each pair.
        sent = [(actor, to, cents) for actor, kind, to, cents in events
                if kind == "bank.Sent" and to not in FULL]
        received = [(sender, actor, cents) for actor, kind, sender, cents in events
                    if kind == "bank.Received"]
        self.assertTrue(sorted(sent, key=lambda each: each[:2])
                        == sorted(received, key=lambda each: each[:2]), "a pair's order changed")

    def check_books(self, accepted: list[Row]) -> None:
        books = Counter(FULL)
        for transfer in accepted:
            if transfer["data"]["to"] not in FULL:
                books[transfer["actor"]] -= transfer["data"]["cents"]
                books[transfer["data"]["to"]] += transfer["data"]["cents"]
        balances = self.balances()
        self.assertEqual(sum(balances.values()), sum(FULL.values()))
        self.assertEqual(balances, dict(books))
        self.assertGreaterEqual(min(balances.values()), LOWEST_BALANCE)
        self.assertEqual(self.rows("dead-letters"), [])
        self.assertEqual(self.rows("dead-letters", "--pending"), [])
        self.assertEqual(self.row("verify", "--plugin", BANK), {"ok": True, "problems": []})

    def test_money_is_conserved_and_each_transfer_happens_once(self) -> None:
        chance = random.Random(5)
        transfers = random_transfers(chance)
        lines = [json_lines([transfer]) for transfer in transfers]
        self.send(deposit(name.partition("/")[2], cents) for name, cents in FULL.items())

        left_pending = 0
        for kill, moment in enumerate(sorted(chance.sample(range(1, TRANSFERS), KILLS))):
            # From the top every time would spend the minute on repeats.
            first = 0 if kill % 10 == 0 else max(0, min(moment, len(self.answers)) - 200)
            owner = self.start_send("--in-flight", 256)
            owner.feed(b"".join(lines[first:]))
            replies = [owner.read() for _ in range(first, moment)]
            self.note(first, replies + owner.kill().rows)
            if kill % 5 == 2:
                left_pending += len(self.rows("dead-letters", "--pending"))
            if kill == KILLS // 2:
                self.row("compact")
            # Else every kill would fall while leftovers run alone, and none at full speed.
            if chance.random() < 0.5:
                self.send(b"")
        self.assertGreater(left_pending, 0)

        self.note(0, self.send(b"".join(lines)))
        self.assertEqual(len(self.answers), TRANSFERS)
        accepted = [transfer for transfer, answer in zip(transfers, self.answers)
                    if answer["status"] == "ok"]
        self.assertEqual({answer["error"] for answer in self.answers if "error" in answer},
                         {"over the overdraft limit",
                          "`to` is not the name of an account, such as account/25"})
        self.assertGreater(len(accepted), TRANSFERS * 0.9)
        self.assertGreater(sum(transfer["data"]["to"] in FULL for transfer in accepted), 500)
        self.check_events(accepted)
        self.check_books(accepted)
