"""Retrying and discarding parked messages, with a live owner and without."""

import os
import signal
from unittest import mock

from command import StoreTest, column, command, relive

POISON = os.environ["RELIVE_POISON_PLUGIN"]


class Parked(StoreTest):
    def park(self, count: int) -> list[str]:
        self.send([], plugin=POISON)
        rows = [command("box/source", "fan", [1, 0, 1])]
        for parked in range(count):
            self.send(rows, plugin=POISON, code=-signal.SIGKILL)
            while len(self.rows("dead-letters")) == parked:
                self.send([], plugin=POISON, code=(0, -signal.SIGKILL))
        cure = mock.patch.dict(os.environ, POISON_CURED="1")
        cure.start()
        self.addCleanup(cure.stop)
        return column(self.rows("dead-letters"), "id")

    def change(self, ids: list[str]) -> None:
        self.assertEqual(column(self.rows("dead-letters", "--discard", "all", "--dry-run"), "id"),
                         ids)
        self.rows("dead-letters", "--discard", ids[1], code=2)
        self.assertEqual(self.row("dead-letters", "--discard", ids[1], "--yes")["id"], ids[1])
        self.assertIn("no message", relive("dead-letters", self.store, "--retry", ids[1],
                                           code=1).err)
        self.assertEqual(self.row("dead-letters", "--retry", "all")["id"], ids[0])
        self.assertEqual(self.rows("dead-letters"), [])
        self.send([], plugin=POISON)
        self.assertEqual(len(self.rows("events", "box/0", "--type", "number")), 1)
        self.assertEqual(len(self.rows("events", "box/source", "--type", "relive.Returned")), 1)

    def test_with_no_owner_the_next_one_delivers(self) -> None:
        self.change(self.park(2))

    def test_a_live_owner_delivers_at_once(self) -> None:
        ids = self.park(2)
        owner = self.start_send(plugin=POISON)
        owner.ask(command("box/source", "fan", [0, 0, 1]))
        self.change(ids)
        owner.finish()
