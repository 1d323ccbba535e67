"""The rows of the benchmark. To add one, write its programs (see candidate.py) and list it here."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """The ratio is the first candidate's median to that of the best of `peers`.

    Each command runs in an empty folder of its own. Other candidates are only shown."""
    name: str
    title: str
    unit: str
    target: float
    commands: dict[str, list[str]]
    peers: tuple[str, ...]
    setting: str = ""  # handed to each run


def all_rows(build: Path, scale: float) -> list[Row]:
    programs = build / "tests" / "bench"
    many = max(1, round(1_000_000 * scale))
    preload = max(1, round(2_000_000 * scale))

    def durable(program: str, actors: int) -> list[str]:
        return [f"{programs}/durable/{program}", "store", str(actors), str(preload)]

    def beside_peers(name: str, actors: int, in_flight: int, target: float) -> Row:
        commands = {program: durable(program, actors)
                    for program in ("relive", "sqlite", "rocksdb", "floor")}
        title = f"{actors:,} actor{'s' * (actors > 1)}, {in_flight:,} in flight"
        return Row(name, title, "events/s", target, commands, ("sqlite", "rocksdb"), str(in_flight))

    plain = durable("relive", many)
    return [
        beside_peers("durable-1024", many, 1024, target=2),
        beside_peers("durable-64", many, 64, target=1.3),
        beside_peers("durable-1", many, 1, target=0.9),
        beside_peers("durable-hot", 1, 1024, target=2.5),
        Row("durable-ids", f"{many:,} actors, 1,024 in flight, an id on each command", "events/s",
            0.6, {"relive-ids": plain + ["ids"], "relive": plain}, ("relive",), "1024"),
    ]
