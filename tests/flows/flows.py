"""Writes flows and their input, runs them through the command, and compares with the model."""

import json
import math
import os
import random
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import model
from command import Result, StoreTest, Word, json_lines, relive
from model import Json

# A whole number of hours since 1970, in ms. Rows hold their time in "t".
START = 1_600_002_000_000
TIMED = ("--time", "t", "--time-format", "ms")


def node(name: str, kind: str, params: Json | None = None, by: str = "", **more: Any) -> Json:
    return {"name": name, "type": kind, **({"params": params} if params else {}),
            **({"group": {"by": by}} if by else {}), **more}


def stats(name: str, **more: Any) -> Json:
    return node(name, "stats", {"field": "v"}, **more)


def threshold(name: str, op: str, bound: float, **more: Any) -> Json:
    return node(name, "threshold", {"key": "v", "threshold": bound, "op": op}, **more)


def window(name: str, method: str, number: int, sliding: int = 0, **more: Any) -> Json:
    slides = {"sliding": sliding} if sliding else {}
    return node(name, "window", {"method": method, "number": number, **slides}, **more)


def zscore(name: str, score: float, **more: Any) -> Json:
    return node(name, "zscore", {"field": "v", "score": score}, **more)


def starts(function: str, field: str, param: str) -> Json:
    return {"type": "startswith", "function": function, "field": field, "param": param}


def sliding(size: int, slide: int, units: str = "events") -> Json:
    return {"sliding-window": {"size": size, "slide": slide, "units": units}}


def batch(update: Json | None, *functions: str, rolls: bool = True) -> Json:
    setting = {"update": update} if update else True
    return {"calc-local": rolls, **dict.fromkeys(functions, setting)}


def flow_of(actors: Iterable[Json], *links: str) -> Json:
    """A link is written "from>to"."""
    return {"name": "f", "actors": list(actors),
            "links": [dict(zip(("from", "to"), link.split(">"))) for link in links]}


def logged(*actors: Json) -> Json:
    """A flow in which each actor has a log of its own, called NAME-log."""
    names = [actor["name"] for actor in actors]
    return flow_of([*actors, *(node(f"{name}-log", "log") for name in names)],
                   *(f"{name}>{name}-log" for name in names))


def values(numbers: Iterable[Any], **more: Any) -> list[Json]:
    return [{"v": number, **more} for number in numbers]


def readings(seed: int, count: int, disorder: float = 0) -> list[Json]:
    """Rows with gaps in time, spikes, numbers as text, and values and groups that are missing."""
    dice, now, rows = random.Random(seed), START, []
    for index in range(count):
        now += 40_000 if dice.random() < 0.01 else dice.choice((0, 1, 250, 500, 999, 1000))
        value = round(dice.gauss(50, 10) + 90 * (dice.random() < 0.04), 3)
        row = {"n": index, "t": now - (dice.random() < disorder) * dice.randrange(12_000),
               "g": dice.choice(("a", "ab", "b")),
               "v": dice.choices((value, str(value), "", "n/a", None), (30, 10, 1, 1, 1))[0]}
        rows.append({key: cell for key, cell in row.items()
                     if key in "nt" or dice.random() > 0.02})
    return rows


def strict_json(line: str) -> Any:
    def refuse(word: str) -> None:
        raise AssertionError(f"{word} is not JSON: {line[:200]}")

    return json.loads(line, parse_constant=refuse)


def agree(got: Any, expected: Any) -> bool:
    if isinstance(expected, float) and type(got) in (int, float):
        return math.isclose(got, expected, rel_tol=1e-13, abs_tol=1e-9)
    return bool(got == expected and type(got) is type(expected))


class FlowTest(StoreTest):
    """Spark is hidden. A log without parameters is given a file beside the store."""

    def setUp(self) -> None:
        super().setUp()
        self.enterContext(mock.patch.dict(os.environ, PATH=str(self.folder)))
        os.environ.pop("SPARK_HOME", None)

    def use_store(self, name: str) -> None:
        self.store = self.folder / name

    def file(self, name: str, content: bytes | Iterable[Json]) -> Path:
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else json_lines(content))
        return path

    def log_path(self, name: str) -> Path:
        return Path(f"{self.store}.{name}.jsonl")

    def log_bytes(self, name: str) -> bytes:
        return self.log_path(name).read_bytes() if self.log_path(name).exists() else b""

    def log(self, name: str) -> list[Json]:
        return [strict_json(line) for line in self.log_bytes(name).decode().splitlines()]

    def flow_file(self, flow: Json) -> Path:
        actors = [{"params": {"file": str(self.log_path(actor["name"]))}, **actor}
                  if actor["type"] == "log" else actor for actor in flow["actors"]]
        return self.file("flow.json", [{**flow, "actors": actors}])

    def run_flow(self, flow: Json, *words: Word, **options: Any) -> Result:
        return relive("run", self.store, self.flow_file(flow), *words, **options)

    def states(self) -> dict[str, Json]:
        """Without the flow's own record of its files."""
        lines = relive("state", self.store, "--json").out.splitlines()
        return {row["actor"]: row["state"] for row in map(strict_json, lines)
                if row["actor"] != "f/#input"}

    def assert_state(self, state: Json, **expected: Any) -> None:
        wrong = {key: value for key, value in expected.items() if not agree(state.get(key), value)}
        self.assertFalse(wrong, f"was expected, but the state is {state}")

    def assert_as_modelled(self, flow: Json, rows: list[Json]) -> dict[str, Json]:
        expected, states, faults = model.Flow(flow), self.states(), []
        for row in rows:
            expected.take(row, row.get("t", 0))
        for name, promised in expected.states().items():
            state = states.get(name, {})
            if wrong := {key: (state.get(key), value) for key, value in promised.items()
                         if not agree(state.get(key), value)}:
                faults.append(f"{name} (is, should be): {wrong}")
        for name, by_row in expected.logs.items():
            # Nothing is promised of the order in which two paths deliver the same source row.
            lines = [json.dumps(event, sort_keys=True) for event in self.log(name)]
            for index, events in enumerate(by_row):
                due = sorted(json.dumps(event, sort_keys=True) for event in events)
                if sorted(lines[:len(due)]) != due:
                    faults.append(f"{name} row {index}: {lines[:len(due)]!s:.600} for {due!s:.600}")
                    break
                del lines[:len(due)]
            else:
                faults += [f"{name} goes on with {line:.600}" for line in lines[:1]]
        if faults:
            self.fail(f"{len(faults)} differ from the model:\n" + "\n".join(faults[:12]))
        return states

    def check(self, flow: Json, rows: list[Json], *words: Word) -> dict[str, Json]:
        """Runs the flow, holds all states and logs against the model, and gives the states."""
        self.result = self.run_flow(flow, self.file("rows.jsonl", rows), *words)
        return self.assert_as_modelled(flow, rows)
