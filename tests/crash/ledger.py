"""Bank commands, and what must come of them, worked out without Relive."""

import csv
import random
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from command import Row, deposit, withdraw

LOWEST_BALANCE = -10_000_000


@dataclass
class Ledger:
    commands: list[Row]
    rejected: set[str]
    balances: dict[str, int]

    @property
    def events(self) -> int:
        return len(self.commands) - len(self.rejected)


def generated(seed: int, count: int, accounts: int) -> Ledger:
    """Some withdrawals pass the overdraft, and would be accepted if they were decided again."""
    chance = random.Random(seed)
    ledger = Ledger([], set(), {})
    for number in range(count):
        account, cents = chance.randrange(accounts), chance.randrange(-4_000_000, 4_000_000)
        row = (deposit if cents >= 0 else withdraw)(account, abs(cents), str(number))
        ledger.commands.append(row)
        balance = ledger.balances.get(row["actor"], 0) + cents
        if balance < LOWEST_BALANCE:
            ledger.rejected.add(row["id"])
        else:
            ledger.balances[row["actor"]] = balance
    return ledger


def real(folder: Path) -> Ledger:
    with open(folder / "bank.csv", newline="") as file:
        commands = [(deposit if row["type"] == "credit" else withdraw)(
                        row["account_id"], int(Decimal(row["amount"]) * 100), row["trans_id"])
                    for row in csv.DictReader(file, delimiter=";")]
    with open(folder / "bank-balances.csv", newline="") as file:
        balances = {f"account/{row['account_id']}": int(row["cents"])
                    for row in csv.DictReader(file)}
    return Ledger(commands, set(), balances)
