"""The command on a URL, with nodes that are runs of `relive send`."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

from command import BANK, PATIENCE_SECONDS, Running, StoreTest, column, relive
from postgres import Server

Found = TypeVar("Found")


def until(look: Callable[[], Found]) -> Found:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        if time.monotonic() > deadline:
            raise AssertionError("it never came about")
        time.sleep(0.02)
    return found


class UrlTest(StoreTest):
    """Commands run in the case's empty folder, where a URL taken for a path would show."""

    def setUp(self) -> None:
        super().setUp()
        self.server = Server.inherited()
        self.addCleanup(self.server.close)
        self.url = self.server.store_url()
        self.store = self.url  # type: ignore[assignment]
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)

    def tearDown(self) -> None:
        self.assertEqual(list(self.folder.glob("*ostgres*")), [])

    def await_shares(self, *shares: int) -> None:
        def are_shared_out() -> bool:
            result = relive("status", self.url, "--json", code=(0, 1))
            return not result.code and sorted(column(result.row["nodes"], "shards")) == [*shares]

        until(are_shared_out)

    def start_nodes(self, plugin: str = BANK) -> list[Running]:
        nodes = [self.start_send(plugin=plugin) for _ in range(2)]
        self.await_shares(32, 32)
        return nodes
