"""The verbs on a store with a disk budget."""

import random

from command import BANK, Row, StoreTest, column, command, deposit, relive

BUDGET = 2 << 20


class Budget(StoreTest):
    def setUp(self) -> None:
        super().setUp()
        self.fixture("budget", BUDGET)
        self.stored = 0
        self.random = random.Random(1)

    def assert_within(self) -> None:
        self.assertLessEqual(sum(path.stat().st_size for path in self.store.rglob("*")), BUDGET)

    def fill(self) -> Row:
        """Long ids that do not compress fill it in few turns. Gives the refusal of a lone one."""
        for _ in range(40):
            replies = self.send([deposit(i % 5, 1, self.random.randbytes(100).hex())
                                 for i in range(500)], code=(0, 1))
            self.stored += column(replies, "status").count("ok")
            self.assert_within()
            if self.row("status")["health"] != "full":
                continue
            # The next open first reclaims what it can, which may make room once more.
            (reply,) = self.send([deposit(1, 1)], code=(0, 1))
            if reply["status"] != "ok":
                return reply
            self.stored += 1
        self.fail("the store never filled")

    def test_a_full_store_refuses_turns_by_name_and_every_other_verb_works(self) -> None:
        reply = self.fill()
        self.assertEqual(self.row("status")["max_bytes"], BUDGET)
        self.assertEqual(reply["status"], "not_stored")
        self.assertIn("max_bytes", reply["error"])
        self.assertIn("--exceed-budget", relive("compact", self.store, code=1).err)
        for words in (["recover"], ["compact", "--exceed-budget"]):
            self.row(*words)
            self.assert_within()
            self.assertTrue(self.row("verify", "--plugin", BANK)["ok"])
            self.assertEqual(sum(self.balances().values()), self.stored)

    def test_transfers_that_fill_it_wait_for_room_and_lose_no_money(self) -> None:
        self.send([deposit(i, 100000) for i in range(5)])
        for _ in range(40):
            self.send([command(f"account/{i % 5}", "bank.Transfer",
                               {"to": f"account/{(i + 1) % 5}", "cents": 1},
                               self.random.randbytes(100).hex()) for i in range(300)], code=(0, 1))
            self.assert_within()
            if self.row("status")["health"] == "full":
                break
        self.assertEqual(self.row("status")["health"], "full")
        self.assertEqual(self.row("budget", 4 * BUDGET)["health"], "ok")
        self.send([])
        self.assertEqual(sum(self.balances().values()), 500000)
