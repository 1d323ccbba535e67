"""The bank, through a failure, a stop, a SIGKILL and a compaction: demo.py BUILD_FOLDER

It keeps its own books beside the bank's, and exits 1 as soon as the two differ."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

ACCOUNTS = 200
MORNING = 10_000
AFTERNOON = 40_000
LOWEST_CENTS = -10_000_000
SEND = "relive send bank.db --plugin ./bank.so"
STATE = "relive state bank.db --plugin ./bank.so --json"

Objects = list[dict[str, Any]]


class Books:
    """Makes up transactions, and works out what the bank must make of them."""

    def __init__(self) -> None:
        self.random = random.Random(1)
        self.cents: Counter[str] = Counter()
        self.events: Counter[str] = Counter()
        self.statuses: dict[str, str] = {}

    def next_command(self) -> dict[str, Any]:
        actor = f"account/{self.random.randint(1, ACCOUNTS)}"
        cents = self.random.choices(
            [self.random.randint(1, 90_000), -self.random.randint(1, 60_000), 9 * LOWEST_CENTS],
            weights=[500, 498, 2])[0]
        allowed = self.cents[actor] + cents >= LOWEST_CENTS
        if allowed:
            self.cents[actor] += cents
            self.events[actor] += 1
        command_id = f"t{len(self.statuses) + 1}"
        self.statuses[command_id] = "ok" if allowed else "rejected"
        return {"actor": actor, "type": "bank.Deposit" if cents > 0 else "bank.Withdraw",
                "id": command_id, "data": {"cents": abs(cents)}}

    def write(self, file: str, count: int) -> None:
        Path(file).write_text("".join(json.dumps(self.next_command()) + "\n" for _ in range(count)))

    def balance_answer(self, actor: str) -> str:
        return f"ok, balance {self.cents[actor]} cents, seq {self.events[actor]}"


def require(holds: bool, otherwise: str) -> None:
    if not holds:
        sys.exit(f"demo: FAILED: {otherwise}")


def styled(code: int, text: str) -> str:
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"\033[{code}m{text}\033[0m" if colour else text


def heading(text: str) -> None:
    print(styled(1, f"# {text}"))


def say(text: str) -> None:
    for line in text.splitlines():
        print(f"  {line}")


def run(command: str) -> str:
    print(styled(36, f"$ {command}"), flush=True)
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    require(result.returncode == 0, f"exit status {result.returncode}\n{result.stderr}")
    return result.stdout


def parse(text: str) -> Objects:
    return [json.loads(line) for line in text.splitlines()]


def send(books: Books, file: str, count: int) -> Objects:
    replies = parse(run(f"{SEND} {file}"))
    require(len(replies) == count, f"{len(replies)} replies to {count} commands")
    for reply in replies:
        require(reply["status"] == books.statuses[reply["id"]], f"a wrong answer: {reply}")
    return replies


def take_transactions(books: Books) -> None:
    heading(f"The bank takes {MORNING:,} generated transactions")
    books.write("morning.jsonl", MORNING)
    statuses = Counter(reply["status"] for reply in send(books, "morning.jsonl", MORNING))
    say(f"{statuses['ok']:,} are on disk in {len(books.events)} accounts; "
        f"{statuses['rejected']} went past the overdraft limit and were rejected")


def converse(actor: str, verbs: str, expected: list[str]) -> None:
    """Gives the bank program a line for each verb. An answer may go on with a reason."""
    answers = run(f"printf '%s {actor}\\n' {verbs} | bank bank.db").splitlines()
    say("\n".join(answers))
    require(len(answers) == len(expected), "a line went unanswered")
    for answer, start in zip(answers, expected):
        require(f"{answer}: ".startswith(f"{actor}: {start}: "), f"expected '{start}'")


def fail_and_stop(books: Books) -> None:
    heading("An actor fails, and comes back with its balance")
    balance = books.balance_answer("account/7")
    converse("account/7", "balance fail balance", [balance, "failed", balance])
    heading("Another is stopped, refuses, and is recreated")
    balance = books.balance_answer("account/9")
    converse("account/9", "balance stop balance recreate balance",
             [balance, "stopped", "stopped", "recreated", balance])


def send_until_killed(file: str, replies: int) -> Objects:
    """Returns every whole reply that the process had written when it died."""
    command = f"{SEND} {file}"
    print(styled(36, f"$ {command} &"), flush=True)
    with subprocess.Popen(command.split(), stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        lines = list(islice(process.stdout, replies))
        process.send_signal(signal.SIGKILL)
        print(styled(36, f"$ kill -KILL {process.pid}"))
        lines += process.stdout
    require(process.returncode == -signal.SIGKILL, "the process ended before it was killed")
    return [json.loads(line) for line in lines if line.endswith("\n")]


def kill_and_resend(books: Books) -> None:
    heading(f"The process is killed in the middle of {AFTERNOON:,} more")
    events_before = sum(books.events.values())
    books.write("afternoon.jsonl", AFTERNOON)
    answered = send_until_killed("afternoon.jsonl", AFTERNOON // 3)
    acknowledged = [reply for reply in answered if reply["status"] == "ok"]
    stored = {(event["actor"], event["seq"])
              for event in parse(run("relive events bank.db --json"))}
    lost = sum((reply["actor"], reply["seq"]) not in stored for reply in acknowledged)
    say(f"{len(acknowledged):,} were acknowledged; the journal holds "
        f"{len(stored) - events_before:,} new events; {lost} acknowledged events are missing")
    require(lost == 0, "acknowledged events were lost")
    require(len(stored) < sum(books.events.values()), "the kill came after the last transaction")

    heading("It reopens, and gets the whole file again under the same ids")
    replies = send(books, "afternoon.jsonl", AFTERNOON)
    repeats = sum(bool(reply.get("duplicate")) for reply in replies)
    say(f"{repeats:,} were repeats and got their first answer; {len(replies) - repeats:,} were new")
    require(repeats >= len(answered), "an answered command was taken for a new one")


def audit(books: Books, command: str) -> None:
    states = parse(run(command))
    found = {state["actor"]: (int(state["state"]["cents"]), state["seq"]) for state in states}
    expected = {actor: (books.cents[actor], books.events[actor]) for actor in books.events}
    agreeing = len(found.items() & expected.items())
    say(f"{agreeing} of {len(expected)} accounts agree: "
        f"{sum(cents for cents, _ in found.values()):,} cents held, "
        f"{sum(books.cents.values()):,} expected "
        f"({sum(state['replayed'] for state in states):,} events replayed)")
    require(found == expected, "the books do not balance")


def inspect_and_compact(books: Books) -> None:
    heading("The journal is inspected and compacted, and the books still balance")
    say(run("relive events bank.db account/7 --last 2"))
    say(run("relive compact bank.db && relive verify bank.db --plugin ./bank.so"))
    audit(books, f"{STATE} --no-snapshot")


def main(build: Path) -> None:
    bank = build / "examples" / "bank"
    os.environ["PATH"] = os.pathsep.join([str(build / "cli"), str(bank), os.environ["PATH"]])
    with tempfile.TemporaryDirectory(prefix="relive-demo-") as folder:
        os.chdir(folder)
        Path("bank.so").symlink_to(bank / "bank.so")
        books = Books()
        take_transactions(books)
        fail_and_stop(books)
        kill_and_resend(books)
        heading("The books balance")
        audit(books, STATE)
        inspect_and_compact(books)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve())
