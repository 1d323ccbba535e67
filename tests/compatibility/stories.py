"""How each fixture comes about: by the product, from made-up data. See host.c for the orders."""

import base64
import hashlib
import json
import os
import shutil
import signal
from pathlib import Path
from typing import Any

from command import command, json_lines
from fixtures import SCHEMA, Place, load
from postgres import Server

KILLED = -signal.SIGKILL
IMPORT = ("import", "parcels.csv", "--kind", "parcel", "--actor", "parcel", "--type", "step",
          "--time", "at", "--json")
IMPORT_BY_ID = ("import", "scans.jsonl", "--kind", "scan", "--actor", "gate", "--id", "n", "--json")
RUN = ("run", "flow.json", "readings.csv", "--time", "at")
SEND = ("send", "--plugin", "PLUGIN")


def batched(function: str, update: dict[str, Any]) -> dict[str, Any]:
    return {function: {"update": update}}


LEVEL = {"field": "level"}
FLOW = {"name": "river", "actors": [
    {"name": "high", "type": "threshold", "params": {"key": "level", "threshold": 18}},
    {"name": "north", "type": "filter", "params": {"filters": [
        {"type": "startswith", "function": "include", "field": "gauge", "param": "n"}]}},
    {"name": "rolling", "type": "stats", "params": LEVEL, "group": "gauge"},
    {"name": "hourly", "type": "stats", "params": LEVEL,
     "state": batched("collect-local", {"duration": {"hours": 1}})},
    {"name": "sliding", "type": "stats", "params": LEVEL, "copies": 2,
     "state": batched("log-batch", {"sliding-window": {"size": 6, "slide": 4}})},
    {"name": "whole", "type": "stats", "params": LEVEL, "state": {"spark-batch": True}},
    {"name": "odd", "type": "zscore", "params": {**LEVEL, "score": 1},
     "state": batched("log-batch", {"event-count": 21})},
    {"name": "threes", "type": "window", "params": {"method": "count", "number": 3}},
    {"name": "spans", "type": "window", "params": {"method": "time", "number": 3600000}},
    {"name": "gate", "type": "fsm", "params": {"key": "gauge", "s0": "shut", "table": {
        "shut": {"north": "open"}, "open": {"south": "shut"}}}},
    {"name": "out", "type": "log"},
    {"name": "kept", "type": "log", "params": {"file": "alarms.jsonl"}},
], "links": [{"from": "north", "to": "threes"}, {"from": "threes", "to": "out"},
             {"from": "high", "to": "kept"}]}
# Its window is in recorded time, so a timer closes it.
TIMED_FLOW = {"name": "clock", "actors": [
    {"name": "spans", "type": "window", "params": {"method": "time", "number": 20}}]}


def inputs(rounds: int) -> dict[str, str]:
    """With more rounds, each file has more rows at its end."""
    return {
        "flow.json": json.dumps(FLOW),
        "readings.csv": "at,gauge,level\n" + "".join(
            f"2001-03-04T{n // 6:02}:{n % 6}0:00Z,{('north', 'south')[n % 2]},{n * 7 % 23}.5\n"
            for n in range(25 * rounds)),
        "parcels.csv": "parcel,step,at\n" + "".join(
            f"{n % 2},step{n},2001-02-03T04:05:{n:02}Z\n" for n in range(3 * rounds)),
        "scans.jsonl": "".join(f'{{"gate":"a","n":{n},"kg":1.50}}\n' for n in range(2 * rounds)),
    }


def noise(size: int) -> str:
    return hashlib.shake_128(b"noise").hexdigest(size // 2)


def add(actor: str, amount: int, command_id: str | None = None) -> dict[str, Any]:
    return command(actor, "tally.Add", {"amount": amount}, command_id)


def blob(actor: str, size: int) -> dict[str, Any]:
    return command(actor, "blob", base64.b64encode(bytes(range(100)) * (size // 100)).decode())


# Sent again, each gets its first answer.
WITH_IDS = [
    {**add("tally/ada", 5, "first"), "correlation": "visit-1"},
    command("tally/ada", "refuse", {}, "refused"),
    command("tally/ada", "snapshot", {}, "eventless"),
    command("tally/long", "thrice", "long " * 400, "long"),
    add("brief/trimmed", 7, "trimmed"),
    add("tally/erased", 9, "erased"),
    command("tally/erased", "refuse", {}, "erased-refusal"),
    add("tally/finished", 1, "finished"),
]


def send(place: Place, *rows: dict[str, Any]) -> None:
    place.run(*SEND, stdin=json_lines(rows).decode())


def host(place: Place, orders: str, *words: str, code: int = 0) -> None:
    lines = [order.strip() for line in orders.strip().split("\n") for order in line.split(";")]
    place.run("host", *words, stdin="\n".join(lines) + "\n", codes=(code,))


def fill(place: Place) -> None:
    """All that is done with, or that waits whoever opens the store."""
    host(place, "mail")  # with a small ring
    place.write({**inputs(1), "timed.json": json.dumps(TIMED_FLOW)})
    place.run(*IMPORT)
    place.run(*IMPORT_BY_ID)
    place.run(*RUN)
    for _ in range(2):
        place.run("run", "timed.json", "-", stdin='{"n":1}\n')
    # This gives each actor of the flows a snapshot, and the bound keeps their events.
    place.run("trim", "--plugin", "PLUGIN", "--before", "1990-01-01", "--yes")
    place.write(inputs(2))
    place.run(*RUN)
    send(place, *WITH_IDS, add("tally/ada", -2), blob("tally/ada", 9000),
         add("tally/zoë/with/slashes", 2**62),
         command("tally/ada", "tagged", {"seen": 1.0}), command("tally/ada", "greet", "tally/bob"),
         command("tally/long", "note", noise(9000)), command("tally/long", "snapshot"),
         command("brief/trimmed", "snapshot"), add("brief/trimmed", 1),
         command("tally/erased", "snapshot"), command("tally/finished", "finish"),
         add("brief/gone", 1), command("brief/gone", "finish"),
         add("lasting/young", 1), command("lasting/young", "snapshot"),
         add("lasting/finished", 1), command("lasting/finished", "finish"))
    host(place, """
        gone brief/gone
        ask tally/alarmed alarm 0; parked 1
        ask tally/poisoner poison "tally/parked"; parked 2; mail
        ask tally/paid effect 1; effect tally/paid done; reach tally/paid 2
        ask tally/declined effect 2; effect tally/declined fail; reach tally/declined 2
        project printer; project reset; project feeder tally/fed; project broken
        """, "1")
    place.run("projections", "--reset", "reset")


def leave_work(place: Place, ending: str = "", code: int = 0) -> None:
    """Pending work of every sort. It comes last, for the next system to open would do it."""
    host(place, f"""
        ask tally/timed schedule {{"wake":true}}; ask tally/timed unschedule 0
        ask tally/absent note 0; stop tally/absent; ask tally/ada greet "tally/absent"
        ask tally/choosy note 0; stop tally/choosy; ask tally/spurned unwanted "tally/choosy"
        stop tally/spurned; recreate tally/choosy; mail
        ask tally/waiting effect 3; stop tally/waiting; effect tally/waiting complete
        ask tally/begun effect 4; effect tally/begun hold
        ask tally/put-off effect 5; effect tally/put-off retry
        rest; ask tally/new effect 6
        project feeder tally/fed; ask tally/fed note 0; stop tally/fed
        ask tally/ada tagged {{"seen":2}}; mail
        ask tally/ada poison "tally/failing"; failed 3
        {ending}""", "1000", "hold", code=code)


def raw(place: Place) -> None:
    fill(place)
    leave_work(place)


def killed(place: Place) -> None:
    fill(place)
    leave_work(place, 'ask tally/ada note "in the ring"; ask tally/ada greet "tally/absent"; die',
               KILLED)


def abandoned(place: Place) -> None:
    """In PostgreSQL: the row of a node that was killed, and a state that only parts hold."""
    send(place, command("tally/loaded", "load", base64.b64encode(load()).decode()))
    place.run("trim", "tally/loaded", "--plugin", "PLUGIN", "--yes")
    place.run("compact")
    killed(place)
    # The host's name is this machine's, and a server that starts gives each node a whole lease.
    with Server.inherited() as server:
        server.sql("UPDATE nodes SET host = 'example', lease = '0', expires_at = '2001-01-01'",
                   SCHEMA)


def erasing(place: Place) -> None:
    """Killed at the first step by which the erasure is committed, and so before its rewrite."""
    raw(place)
    store, before = place.folder / "store", place.folder / "before"
    store.rename(before)
    for step in range(1, 100):
        shutil.copytree(before, store)
        place.run("erase", "tally/erased", "--yes", codes=(KILLED,), env={
            "LD_PRELOAD": os.environ["RELIVE_KILL_SWITCH"], "KILL_AT": str(step),
            "ASAN_OPTIONS": "verify_asan_link_order=0"})
        if not place.run("events", "tally/erased", "--json").rows:
            return
        shutil.rmtree(store)
    raise AssertionError("the erasure was never committed")


def compacted(place: Place) -> None:
    """Several ranges, one of them large enough for a dictionary, and then blocks."""
    host(place, "mail")
    place.run("import", "-", "--kind", "bulk", "--actor", "n", stdin="n,text\n" + "".join(
        f"{n % 3},{f'row {n % 10} of many. ' * 130}\n" for n in range(300)))
    fill(place)
    # No compression shrinks these, so the second has a plain chunk to itself.
    send(place, *(command("tally/random", "blob", base64.b64encode(
        hashlib.shake_128(bytes(seed)).digest(3500)).decode()) for seed in range(2)))
    leave_work(place)
    place.run("erase", "tally/erased", "--yes")
    place.run("compact", "--range-events", "400")
    place.run("import", "-", "--kind", "late", "--actor", "n", stdin="n\n1\n")


def reclaimed(place: Place) -> None:
    """Under a budget, with ranges that a pass has put in the place of blocks."""
    fill(place)
    place.run("budget", "4MB")
    for _ in range(12):
        send(place, *[blob("brief/churn", 9000)] * 20)
    send(place, blob("tally/ada", 9000))
    leave_work(place)


def spoil(store: Path, marker: bytes) -> None:
    for path in [*store.glob("*/data.mdb"), *store.glob("*/ring")]:
        path.write_bytes(path.read_bytes().replace(marker, bytes(len(marker))))


def salvaged(place: Place) -> None:
    """One actor and all pending work are held, and another actor's loss is accepted."""
    fill(place)
    for amount, command_id in (1, None), (10, "in the lost block"), (100, None):
        send(place, add("tally/held", amount, command_id),
             add("tally/accepted", amount, command_id))
    leave_work(place, 'ask tally/lost greet "tally/absent"; ask tally/ada note "after the loss"')
    for marker in b"in the lost block", b"tally/lost":  # the second is in the agenda too
        spoil(place.folder / "store", marker)
    place.run("recover", "--salvage", "new", codes=(3,))
    shutil.rmtree(place.folder / "store")
    (place.folder / "new").rename(place.folder / "store")
    place.run("recover", "--accept-loss", "tally/accepted")
