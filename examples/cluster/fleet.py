"""The nodes as processes, and clients that keep them busy and send again what is not answered."""

import os
import random
import select
import subprocess
import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable
from pathlib import Path

from books import Answer, Order, Wrong, require

ACCOUNTS = [f"account/{number}" for number in range(1, 101)]
IN_FLIGHT = 16  # for each node
BACKOFF_SECONDS = 0.05
# Only a hang ever waits this long.
PATIENCE_SECONDS = 120
FINAL = {"ok", "rejected"}
PASSING = {"unknown", "not_stored", "overloaded", "io"}


class Node:
    def __init__(self, name: str, program: Path, url: str) -> None:
        self.name = name
        self.errors = tempfile.TemporaryFile()
        self.process = subprocess.Popen([program, url], bufsize=0, stdin=subprocess.PIPE,
                                        stdout=subprocess.PIPE, stderr=self.errors)
        assert self.process.stdin and self.process.stdout
        self.input, self.output = self.process.stdin, self.process.stdout
        self.unread = b""
        self.unanswered: dict[int, Order] = {}
        self.takes_orders = True

    def fileno(self) -> int:
        return self.output.fileno()

    def log(self) -> str:
        return os.pread(self.errors.fileno(), 1 << 24, 0).decode(errors="replace")

    def dispose(self) -> None:
        self.process.kill()
        self.process.wait()
        for stream in (self.input, self.output, self.errors):
            stream.close()


class Fleet:
    def __init__(self, program: Path, url: str, seed: int) -> None:
        self.program, self.url, self.random = program, url, random.Random(seed)
        self.nodes: list[Node] = []
        self.orders: list[Order] = []
        self.again: deque[tuple[float, Order]] = deque()
        self.highest_seq: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()  # of all answers, with "repeat" as one more
        self.answered: Counter[str] = Counter()  # for each account
        self.is_busy = False

    def start(self, name: str) -> Node:
        self.nodes.append(Node(name, self.program, self.url))
        return self.nodes[-1]

    def serving(self) -> list[Node]:
        return [node for node in self.nodes if node.takes_orders]

    def order(self, verb: str, account: str, node: Node | None = None, base: int = 0) -> Order:
        number = len(self.orders) + 1
        order = Order(number, verb, account, cents=0 if verb == "balance" else base + number,
                      to=self.random.choice(ACCOUNTS) if verb == "transfer" else "",
                      least_seq=self.highest_seq[account])
        self.orders.append(order)
        self.send(order, node or self.random.choice(self.serving()))
        return order

    def send(self, order: Order, node: Node) -> None:
        if order.id not in node.unanswered:
            node.unanswered[order.id] = order
            try:
                node.input.write(order.line().encode())
            except BrokenPipeError:
                pass  # reading finds that it has ended

    def give_up_on(self, node: Node) -> int:
        """Sends its unanswered orders to others under the same ids, and says how many."""
        node.takes_orders = False
        self.again.extend((0, order) for order in node.unanswered.values())
        return len(node.unanswered)

    def hear(self, node: Node, line: str) -> None:
        number, status, which, seq, cents, why = line.split(" ", 5)
        require(int(number) in node.unanswered, f"node {node.name} answers unasked: {line}")
        order = node.unanswered.pop(int(number))
        self.statuses.update([status, which])
        if status in FINAL:
            order.answers.append(Answer(status, int(seq), int(cents)))
            self.answered[order.account] += 1
            self.highest_seq[order.account] = max(self.highest_seq[order.account], int(seq))
        else:
            require(status in PASSING, f"node {node.name} answers {order}: {status}: {why}")
            self.again.append((time.monotonic() + BACKOFF_SECONDS, order))

    def read(self, node: Node) -> bool:
        """False at the end of its output."""
        more = os.read(node.fileno(), 1 << 16)
        *lines, node.unread = (node.unread + more).split(b"\n")
        for line in lines:
            self.hear(node, line.decode())
        return bool(more)

    def reap(self, node: Node, code: int) -> None:
        """Hears a node that is ending out."""
        node.takes_orders = False
        while select.select([node], [], [], PATIENCE_SECONDS)[0] and self.read(node):
            pass
        ended = node.process.wait(PATIENCE_SECONDS)
        require(ended == code, f"node {node.name} ended with {ended}:\n{node.log()[-8000:]}")
        self.nodes.remove(node)
        node.dispose()

    def listen(self, seconds: float) -> None:
        for node in select.select(self.nodes, [], [], seconds)[0]:
            if not self.read(node):
                raise Wrong(f"node {node.name} has ended:\n{node.log()[-8000:]}")

    def top_up(self) -> None:
        self.listen(0)
        while self.again and self.again[0][0] <= time.monotonic():
            order = self.again.popleft()[1]
            if not order.answers:
                self.send(order, self.random.choice(self.serving()))
        for node in self.serving() if self.is_busy and len(self.again) < IN_FLIGHT else []:
            while len(node.unanswered) < IN_FLIGHT:
                verb = "balance" if self.random.random() < 0.25 else "transfer"
                beyond_the_overdraft = 10**12 if self.random.random() < 0.02 else 0
                self.order(verb, self.random.choice(ACCOUNTS), node, beyond_the_overdraft)

    def work_until(self, condition: Callable[[], object], what: str, every: float = 0) -> None:
        """Keeps the orders going. A condition that costs is looked at only `every` so often."""
        began = next_look = time.monotonic()
        while True:
            self.top_up()
            if time.monotonic() >= next_look:
                if condition():
                    return
                next_look = time.monotonic() + every
            if time.monotonic() - began > PATIENCE_SECONDS:
                raise Wrong(f"waited in vain for {what}\n{self.describe()}")
            self.listen(0.01)

    def await_answers(self, orders: list[Order], what: str) -> None:
        self.work_until(lambda: all(order.answers for order in orders), what)

    def describe(self) -> str:
        return "\n".join(f"node {node.name} owes {list(node.unanswered.values())[:3]}\n"
                         f"{node.log()[-2000:]}" for node in self.nodes)
