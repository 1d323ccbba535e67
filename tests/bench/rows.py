"""The rows of the benchmark. To add one, write its programs (see candidate.py) and list it here."""

import os
import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import flows
import growth
import imports
import loads
from candidate import Runs


@dataclass(frozen=True)
class Row:
    """The ratio is the first candidate's median to that of the best of `peers`, or if lower is
    better, its inverse.

    Each command runs in an empty folder of its own. Other candidates are only shown."""
    name: str
    title: str
    unit: str
    target: float
    commands: dict[str, list[str]]
    peers: tuple[str, ...]
    setting: str = ""  # handed to each run
    lower_is_better: bool = False
    limit: float | None = None  # stands in for a peer's median, in a row that has no peers
    # Each run is cut into this many shorter ones, where the gap to be seen is less than the drift.
    slices: int = 1
    # It is there to show a size, which takes minutes, so a quick run has it only if it is named.
    is_long: bool = False
    # What else it reports: fields for JSON, and the same as lines of text.
    describe: Callable[[Runs], tuple[dict[str, object], list[str]]] | None = None


def all_rows(build: Path, scale: float) -> list[Row]:
    programs = build / "tests" / "bench"
    return [
        *durable_rows(programs / "durable", scale),
        *reading_rows(programs / "durable", scale),
        reopen_row(programs / "durable", scale),
        sustained_row(programs / "durable", scale),
        postgres_row(programs / "durable", scale),
        *actor_rows(programs / "actors", scale),
        *metrics_rows(programs, scale),
        overload_row(programs / "overload", scale),
        sleep_row(programs / "sleep", scale),
        send_row(programs / "durable", build / "cli" / "relive", scale),
        *import_rows(build / "cli" / "relive", scale),
        *flow_rows(build / "cli" / "relive", scale),
    ]


def durable_rows(programs: Path, scale: float) -> list[Row]:
    many = max(1, round(1_000_000 * scale))
    preload = max(1, round(2_000_000 * scale))

    def durable(program: str, actors: int) -> list[str]:
        return [f"{programs}/{program}", "store", str(actors), str(preload)]

    def beside_peers(name: str, actors: int, in_flight: int, target: float) -> Row:
        commands = {program: durable(program, actors)
                    for program in ("relive", "sqlite", "rocksdb", "floor")}
        title = f"{actors:,} actor{'s' * (actors > 1)}, {in_flight:,} in flight"
        return Row(name, title, "events/s", target, commands, ("sqlite", "rocksdb"), str(in_flight))

    plain = durable("relive", many)
    lone = beside_peers("durable-1", many, 1, target=0.9)
    lone.commands.update({"relive": plain + ["run_here"], "relive-default": plain})
    return [
        beside_peers("durable-1024", many, 1024, target=2),
        beside_peers("durable-64", many, 64, target=1.3),
        lone,
        beside_peers("durable-hot", 1, 1024, target=2.5),
        Row("durable-ids", f"{many:,} actors, 1,024 in flight, an id on each command", "events/s",
            0.6, {"relive-ids": plain + ["ids"], "relive": plain}, ("relive",), "1024"),
        Row("transfers", f"{many:,} accounts, 1,024 in flight, until each credit is consumed",
            "commands/s", 0.25,
            {work: durable("transfers", many) + [work] for work in ("transfers", "deposits")},
            ("deposits",), "1024"),
    ]


def reading_rows(programs: Path, scale: float) -> list[Row]:
    def commands(*work: object) -> dict[str, list[str]]:
        return {program: [f"{programs}/{program}_reads", "store", *map(str, work)]
                for program in ("relive", "sqlite")}

    def reading(name: str, title: str, target: float, *work: object) -> Row:
        return Row(name, title, "events/s", target, commands(*work), ("sqlite",), "read")

    long, actors = (max(1, round(count * scale)) for count in (1_000_000, 100_000))
    many = f"{actors:,} histories of 20 events"
    compacted = (actors, 20 * actors, "compact")
    return [
        reading("read-one", f"one history of {long:,} events", 5, 1, long),
        reading("read-many", f"{many}, in random order", 1, actors, 20 * actors),
        reading("read-compacted", f"{many}, in random order, after compacting", 4, *compacted),
        Row("size", f"the files for {many}, after compacting", "bytes an event", 2,
            commands(*compacted), ("sqlite",), "size", lower_is_better=True),
    ]


def reopen_row(programs: Path, scale: float) -> Row:
    actors, events_a_run = (max(1, round(count * scale)) for count in (100_000, 30_000))

    def store(count: int) -> list[str]:
        return [f"{programs}/reopen", "store", str(count), str(10 * count), str(events_a_run)]

    # The time rises and falls with the part of the index that a kill loses. Even a quick row's
    # kills are spread over a whole such cycle.
    return Row("reopen", f"from a kill to the first reply, at {100 * actors:,} events and a tenth",
               "us", 0.67, {"large": store(10 * actors), "small": store(actors)}, ("small",),
               lower_is_better=True, slices=3)


def sustained_row(programs: Path, scale: float) -> Row:
    many, load, probes, writes = (max(1, round(count * scale))
                                  for count in (1_000_000, 50_000_000, 10_000, 100_000))
    few = max(1, many // 10)

    def store(actors: int, events: int) -> list[str]:
        """Each actor's first event comes before the load."""
        counts = (actors, max(10, events - actors), probes, writes)
        return [f"{programs}/sustained", *map(str, counts)]

    tenth = (many + load) // 10
    return Row("sustained", f"writing after a load of {load:,} events to {many:,} actors (large), "
               "at a tenth of the events (short), and of the actors too (few)", "events/s", 0.67,
               {"large": store(many, many + load), "short": store(many, tenth),
                "few": store(few, tenth)}, ("short",), is_long=True, describe=growth.describe)


def postgres_row(programs: Path, scale: float) -> Row:
    actors, preload = (max(1, round(count * scale)) for count in (100_000, 2_000_000))
    served = [sys.executable, str(Path(__file__).resolve().parent / "served.py")]
    commands = {program: [*served, f"{programs}/{program}", str(actors), str(preload)]
                for program in ("relive", "inserts")}
    return Row("postgres", f"one node, {actors:,} actors, 1,024 in flight", "events/s", 5, commands,
               ("inserts",), "1024")


def actor_rows(programs: Path, scale: float) -> list[Row]:
    many = max(1, round(1_000_000 * scale))

    def candidates(row: str, count: int) -> dict[str, list[str]]:
        """Each peer runs on all processors and on one: which is faster depends on the machine."""
        work = [row, str(count)]
        caf = [f"{programs}/caf", *work]
        erlang = ["erl", "-noshell", "+P", str(2 * count + 1024), "-pa", str(programs),
                  "-run", "actors", "main", *work]
        policy = "stealing" if row == "ping-pong" else "sharing"
        policy_alone = "sharing" if row == "spawn" else "stealing"
        return {"relive": [f"{programs}/relive", *work],
                "caf": caf + [f"--scheduler.policy={policy}"],
                "caf-1": caf + [f"--scheduler.policy={policy_alone}", "--scheduler.max-threads=1"],
                "erlang": erlang, "erlang-1": erlang + ["+S", "1"]}

    def speed(name: str, title: str, unit: str, count: int, target: float) -> Row:
        commands = candidates(name, count)
        return Row(name, title, unit, target, commands, tuple(commands)[1:],
                   slices=1 if name == "spawn" else 5)

    crowd = max(many, 10_000)  # fewer would be lost in a runtime's own changes of size
    resident = [sys.executable, str(Path(__file__).resolve().parent / "resident.py"), str(crowd)]
    idle = candidates("idle-memory", crowd)
    return [
        speed("ping-pong", "one message between two actors", "messages/s", max(1, many // 20), 2),
        speed("flood", f"{many:,} messages from 100 actors to one", "messages/s", many, 1.5),
        speed("spawn", f"{many:,} actors that answer a message and end", "actors/s", many, 2),
        Row("idle-memory", f"{crowd:,} idle actors", "bytes each", 3,
            {name: resident + idle[name] for name in ("relive", "caf", "erlang")}, ("caf",),
            lower_is_better=True),
    ]


def metrics_rows(programs: Path, scale: float) -> list[Row]:
    def cost(name: str, title: str, unit: str, folder: str, work: list[str], setting: str) -> Row:
        # Ping-pong uses one processor, and two virtual ones can differ twofold for minutes.
        pin = ["taskset", "-c", str(min(os.sched_getaffinity(0)))] if folder == "actors" else []
        commands = {"relive": [*pin, f"{programs}/{folder}/relive", *work, "scraped"],
                    "unmetered": [*pin, f"{programs}/{folder}/unmetered", *work, "unmetered"]}
        return Row(name, f"{title}, with metrics that are scraped each second, and without", unit,
                   0.95, commands, ("unmetered",), setting, slices=10)

    many = max(1, round(100_000 * scale))
    return [
        cost("metrics", "ping-pong", "messages/s", "actors",
             ["ping-pong", str(max(1, many // 2))], ""),
        cost("metrics-durable", f"{many:,} actors, 1,024 in flight", "events/s", "durable",
             ["store", str(many), str(2 * many)], "1024"),
    ]


def overload_row(programs: Path, scale: float) -> Row:
    capacity = [f"{programs}/relive", "store"]
    seconds = str(max(0.05, min(scale, 0.5)))  # for which each load first measures the capacity
    commands = {f"{times}x{suffix}": capacity + [seconds, str(times), bounds]
                for bounds, suffix in [("bounded", ""), ("lifted", "-lifted")]
                for times in (10, 2, 1)}
    return Row("overload", "the example pipeline, offered 10, 2 and 1 times its capacity", "done/s",
               0.9, commands | {"capacity": capacity}, ("capacity",), describe=loads.describe)


def sleep_row(programs: Path, scale: float) -> Row:
    def rates(runs: Runs) -> tuple[dict[str, object], list[str]]:
        new, woken = (statistics.median(run[key] for run in runs["relive"])
                      for key in ("new_per_second", "woken_per_second"))
        return {}, [f"commands/s: {new:,.0f} to new actors, {woken:,.0f} to sleeping ones"]

    actors, awake = (max(1, round(count * scale)) for count in (5_000_000, 100_000))
    return Row("sleep", f"peak anonymous memory for {actors:,} actors, {awake:,} awake at most",
               "MB", 1, {"relive": [f"{programs}/relive", "store", str(actors), str(awake)]}, (),
               lower_is_better=True, limit=512, is_long=True, describe=rates)


def send_row(programs: Path, relive: Path, scale: float) -> Row:
    def listing(runs: Runs) -> tuple[dict[str, object], list[str]]:
        if "send" not in runs:
            return {}, []
        rate = statistics.median(run["listed_per_second"] for run in runs["send"])
        return {}, [f"events --json then lists {rate:,.0f} events/s"]

    actors, commands = (max(1, round(count * scale)) for count in (100_000, 1_000_000))
    api = [f"{programs}/send", str(actors), str(commands)]
    return Row("send", f"{commands:,} commands to {actors:,} actors, as JSON and through the API",
               "commands/s", 0.33,
               {"send": [*api, str(relive), f"{programs}/account.so"], "api": api}, ("api",),
               describe=listing)


def import_rows(relive: Path, scale: float) -> list[Row]:
    def candidate(program: Path | str, rows: int) -> list[str]:
        return [sys.executable, str(Path(imports.__file__).resolve()), str(program), str(rows)]

    rows = max(1, round(1_000_000 * scale))
    small = candidate(relive, rows)
    return [
        Row("import", f"a CSV file of {rows:,} rows", "rows/s", 1,
            {"relive": small, "sqlite": candidate("sqlite3", rows)}, ("sqlite",)),
        Row("import-growth", f"{10 * rows:,} rows, and a tenth of that", "rows/s", 0.67,
            {"large": candidate(relive, 10 * rows), "small": small}, ("small",),
            is_long=True, describe=imports.describe_growth),
    ]


def flow_rows(relive: Path, scale: float) -> list[Row]:
    def candidate(function: str, rows: int) -> list[str]:
        script = Path(flows.__file__).resolve()
        return [sys.executable, str(script), str(relive), function, str(rows)]

    rows = 10 * max(1, round(100_000 * scale))
    return [
        Row("flow", f"{rows:,} rows through a threshold and a grouped stats", "rows/s", 0.33,
            {"flow": candidate("calc-local", rows), "import": candidate("import", rows)},
            ("import",)),
        Row("flow-growth", f"{rows:,} rows, and a tenth of that, for each state function",
            "rows/s", round(10 / flows.MAX_GROWTH, 3),
            {function + suffix: candidate(function, count) for function in flows.FUNCTIONS
             for suffix, count in [("", rows), ("/10", rows // 10)]},
            ("calc-local/10",), is_long=True, describe=flows.describe_growth),
    ]
