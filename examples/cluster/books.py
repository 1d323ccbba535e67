"""What the clients were told, and the checks of that against what the store holds."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

SIGNS = {"bank.Deposited": 1, "bank.Received": 1, "bank.Sent": -1}


@dataclass(frozen=True)
class Answer:
    status: str
    seq: int
    cents: int


@dataclass
class Order:
    """No two have the same amount, so that names an order in the events."""

    id: int
    verb: str
    account: str
    cents: int = 0
    to: str = ""
    least_seq: int = 0  # the highest that any client had been told of the account before this
    answers: list[Answer] = field(default_factory=list)  # those that are final

    def line(self) -> str:
        return f"{self.id} {self.verb} {self.account} {self.cents or ''} {self.to}\n"

    def effects(self) -> list[tuple[str, str, int]]:
        if self.verb == "balance" or self.answers[0].status != "ok":
            return []
        if self.verb == "deposit":
            return [(self.account, "bank.Deposited", self.cents)]
        return [(self.account, "bank.Sent", self.cents), (self.to, "bank.Received", self.cents)]


@dataclass
class Books:
    orders: list[Order]
    events: list[dict[str, Any]]  # as `relive events` gives them
    balances: dict[str, int]  # by replay
    numbers: list[tuple[str, int]]  # each event's actor and number, from the table

    def of_accounts(self) -> list[dict[str, Any]]:
        return [event for event in self.events if event["actor"].startswith("account/")]

    def past_balances(self) -> dict[tuple[str, int], int]:
        cents: Counter[str] = Counter()
        past = defaultdict(int)
        for event in self.of_accounts():
            cents[event["actor"]] += SIGNS.get(event["type"], 0) * int(event["data"]["cents"])
            past[event["actor"], event["seq"]] = cents[event["actor"]]
        return past


class Wrong(Exception):
    """The cluster has broken a promise."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Wrong(otherwise)


def require_same(found: Counter[Any], wanted: Counter[Any], what: str) -> None:
    require(found == wanted, f"{what}: too often {list(found - wanted)[:5]}, "
                             f"too seldom {list(wanted - found)[:5]}")


def money_is_conserved(books: Books) -> str:
    held = sum(books.balances.values())
    paid_in = sum(order.cents for order in books.orders if order.verb == "deposit")
    require(held == paid_in, f"{held} cents are held, and {paid_in} were paid in")
    return f"money is conserved: replay finds the {held:,} cents that were paid in"


def commands_took_effect_once(books: Books) -> str:
    commands = [order for order in books.orders if order.verb != "balance"]
    for order in commands:
        require(len(set(order.answers)) == 1, f"a command has not exactly one answer: {order}")
    found = Counter((event["actor"], event["type"], int(event["data"]["cents"]))
                    for event in books.of_accounts())
    require_same(found, Counter(each for order in commands for each in order.effects()), "events")
    accepted = sum(bool(order.effects()) for order in commands)
    return (f"{accepted:,} acknowledged commands took effect once, "
            f"and {len(commands) - accepted:,} rejected ones never")


def numbers_have_one_writer(books: Books) -> str:
    counts = Counter(event["actor"] for event in books.events)
    wanted = Counter((actor, seq + 1) for actor in counts for seq in range(counts[actor]))
    require_same(Counter(books.numbers), wanted, "sequence numbers")
    past = books.past_balances()
    stored = {(event["actor"], event["seq"]): int(event["data"]["cents"])
              for event in books.of_accounts()}
    for order in books.orders:
        if order.effects():
            place = order.account, order.answers[0].seq
            require((stored.get(place), past[place]) == (order.cents, order.answers[0].cents),
                    f"an answer rests on a history that is not the stored one: {order}")
    return f"no sequence number has two writers: {len(books.numbers):,} in the table, with no gap"


def projection_saw_each_once(books: Books) -> str:
    seen = Counter((event["data"]["actor"], int(event["data"]["seq"]))
                   for event in books.events if event["type"] == "audit.Seen")
    wanted = Counter((event["actor"], event["seq"]) for event in books.of_accounts())
    require_same(seen, wanted, "projected")
    return f"the projection saw each of {len(seen):,} events once"


def no_read_was_stale(books: Books) -> str:
    past = books.past_balances()
    reads = [(order, answer) for order in books.orders if order.verb == "balance"
             for answer in order.answers]
    for order, answer in reads:
        require(answer.status == "ok" and answer.seq >= order.least_seq
                and answer.cents == past[order.account, answer.seq], f"a stale read: {order}")
    return f"none of {len(reads):,} reads was older than an answer given before it"


CHECKS = [money_is_conserved, commands_took_effect_once, numbers_have_one_writer,
          projection_saw_each_once, no_read_was_stale]
