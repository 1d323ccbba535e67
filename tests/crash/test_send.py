"""The bank is killed 20 times while it takes a file, which is sent again from the top each time."""

import os
import random
from pathlib import Path

import ledger
from command import BANK, Row, StoreTest, column, json_lines

KILLS = 20


class KilledWhileSending(StoreTest):
    def check_replies(self, books: ledger.Ledger, replies: list[Row], answered: list[Row]) -> None:
        """Adds the new answers to `answered`. Those given before must come again, as repeats."""
        for number, (reply, sent) in enumerate(zip(replies, books.commands)):
            status = "rejected" if sent["id"] in books.rejected else "ok"
            self.assertEqual((reply["id"], reply["status"]), (sent["id"], status))
            if number < len(answered):
                self.assertEqual(reply, {**answered[number], "duplicate": True})
            else:
                answered.append(reply)

    def check_journal(self, answered: list[Row]) -> None:
        events = self.rows("events")
        stored = {event["id"]: (event["actor"], event["seq"]) for event in events}
        self.assertEqual(len(stored), len(events), "a command took effect twice")
        self.assertEqual([reply for reply in answered if reply["status"] == "ok"
                          and stored.get(reply["id"]) != (reply["actor"], reply["seq"])], [])

    def check_books(self, books: ledger.Ledger) -> None:
        self.assertEqual(self.row("status")["events"], books.events)
        self.assertEqual(len(self.rows("events")), books.events)
        self.assertEqual(self.balances(), books.balances)
        self.assertEqual(self.balances("--no-snapshot"), books.balances)
        self.assertLess(sum(column(self.rows("state", "--plugin", BANK), "replayed")), books.events)
        self.assertEqual(self.row("verify", "--plugin", BANK), {"ok": True, "problems": []})

    def survive(self, books: ledger.Ledger, seed: int) -> None:
        data = json_lines(books.commands)
        answered: list[Row] = []
        # In rising order, so that each kill falls among commands that are new.
        for moment in sorted(random.Random(seed).sample(range(1, len(books.commands)), KILLS)):
            owner = self.start_send()
            owner.feed(data)
            replies = [owner.read() for _ in range(moment)]
            self.check_replies(books, replies + owner.kill().rows, answered)
            self.check_journal(answered)

        self.check_replies(books, self.send(data), answered)
        self.assertEqual(len(answered), len(books.commands))
        self.check_books(books)
        self.row("compact")
        self.check_books(books)
        self.check_journal(answered)

    def test_generated_transactions_take_effect_exactly_once(self) -> None:
        books = ledger.generated(seed=1, count=15000, accounts=60)
        self.assertTrue(books.rejected)
        self.survive(books, seed=2)

    def test_a_real_banks_transactions_give_its_balances(self) -> None:
        if "RELIVE_TEST_DATA" not in os.environ:
            self.skipTest("RELIVE_TEST_DATA is not set")
        books = ledger.real(Path(os.environ["RELIVE_TEST_DATA"], "data"))
        self.assertEqual((books.events, len(books.balances)), (30200, 354))
        self.survive(books, seed=3)
