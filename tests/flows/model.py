"""What a flow should do, in exact arithmetic, with one row at a time and no store.

It shares nothing with the engine, and should stay that way: it is the second opinion."""

import graphlib
import math
import operator
import re
import statistics
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

Json = dict[str, Any]

BATCH_FUNCTIONS = ("spark-batch", "log-batch", "collect-local")
OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
             "==": operator.eq, "!=": operator.ne}
DECIMAL = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")


def number(value: Any) -> Fraction | None:
    is_number = DECIMAL.fullmatch(value) if isinstance(value, str) else type(value) in (int, float)
    return Fraction(float(value)) if is_number and math.isfinite(float(value)) else None


class Values:
    def __init__(self, values: Iterable[Fraction] = ()) -> None:
        self.all: list[Fraction] = []
        self.sum = self.squares = Fraction(0)
        for value in values:
            self.add(value)

    def add(self, value: Fraction) -> None:
        self.all.append(value)
        self.sum += value
        self.squares += value * value

    def moments(self) -> tuple[Fraction, Fraction]:
        mean = self.sum / len(self.all)
        return mean, self.squares / len(self.all) - mean * mean

    def summary(self) -> Json:
        if not self.all:
            return {"count": 0, **dict.fromkeys(("sum", "avg", "sd", "min", "max"))}
        mean, variance = self.moments()
        return {"count": len(self.all), "sum": float(self.sum), "avg": float(mean),
                "sd": math.sqrt(variance), "min": float(min(self.all)), "max": float(max(self.all))}


class CountWindows:
    def __init__(self, size: int, slide: int) -> None:
        self.size, self.slide = size, slide or size
        self.items: list[Any] = []

    def add(self, item: Any) -> list[list[Any]]:
        self.items.append(item)
        start = len(self.items) - self.size
        return [self.items[start:]] if start >= 0 and start % self.slide == 0 else []


class TimeWindows:
    """Window k is [k * slide, k * slide + size), in ms. One that holds nothing is passed over."""

    def __init__(self, size: int, slide: int) -> None:
        self.size, self.slide = size, slide or size
        self.open: dict[int, list[Any]] = {}
        self.now = -math.inf

    def starts(self, time: int) -> range:
        return range(time - time % self.slide, time - self.size, -self.slide)

    def is_late(self, time: int) -> bool:
        starts = self.starts(time)
        return bool(starts) and all(start + self.size <= self.now for start in starts)

    def advance(self, time: int) -> list[list[Any]]:
        self.now = max(self.now, time)
        return [self.open.pop(start) for start in sorted(self.open)
                if start + self.size <= self.now]

    def add(self, item: Any, time: int) -> None:
        for start in self.starts(time):
            if start + self.size > self.now:
                self.open.setdefault(start, []).append(item)


def enabled(spec: Json, function: str) -> bool:
    setting = spec.get("state", {}).get(function, function == "calc-local")
    return bool(setting.get("enabled", True) if isinstance(setting, dict) else setting)


def windows_of(setting: Json | bool) -> CountWindows | TimeWindows | None:
    update = setting.get("update", {}) if isinstance(setting, dict) else {}
    if "event-count" in update:
        return CountWindows(update["event-count"], 0)
    if "duration" in update:
        units = {"hours": 3_600_000, "minutes": 60_000, "seconds": 1000}
        return TimeWindows(sum(units[unit] * n for unit, n in update["duration"].items()), 0)
    if window := update.get("sliding-window"):
        if window.get("units") == "seconds":
            return TimeWindows(window["size"] * 1000, window["slide"] * 1000)
        return CountWindows(window["size"], window["slide"])
    return None


class Actor:
    """`take` gives what it emits. `state` gives the keys that are promised, if there are any."""

    def __init__(self, spec: Json) -> None:
        self.spec, self.params = spec, spec.get("params", {})

    def take(self, event: Json, time: int) -> list[Json]:
        return []

    def overhear(self, event: Json, time: int) -> None:
        """An event that went to another copy."""

    def state(self) -> Json:
        return {}


class Threshold(Actor):
    def take(self, event: Json, time: int) -> list[Json]:
        value, holds = number(event.get(self.params["key"])), OPERATORS[self.params.get("op", ">=")]
        return [event] if value is not None and holds(value, self.params["threshold"]) else []


class Filter(Actor):
    def take(self, event: Json, time: int) -> list[Json]:
        def holds(rule: Json) -> bool:
            starts = rule["field"] in event and event[rule["field"]].startswith(rule["param"])
            return bool(starts == (rule["function"] == "include"))

        return [event] if all(map(holds, self.params["filters"])) else []


class Fsm(Actor):
    def __init__(self, spec: Json) -> None:
        super().__init__(spec)
        self.s = self.params["s0"]

    def take(self, event: Json, time: int) -> list[Json]:
        self.s = self.params["table"].get(self.s, {}).get(event.get(self.params["key"]), self.s)
        return []

    def state(self) -> Json:
        return {"s": self.s}


class Window(Actor):
    def __init__(self, spec: Json) -> None:
        super().__init__(spec)
        shape = self.params["number"], self.params.get("sliding", 0)
        by_time = self.params["method"] == "time"
        self.windows = TimeWindows(*shape) if by_time else CountWindows(*shape)
        self.late = 0

    def take(self, event: Json, time: int) -> list[Json]:
        if isinstance(self.windows, CountWindows):
            closed = self.windows.add(event)
        else:
            self.late += self.windows.is_late(time)
            closed = self.windows.advance(time)
            self.windows.add(event, time)
        return [{"data": data} for data in closed]

    def state(self) -> Json:
        return {"late": self.late} if self.late else {}


class Stats(Actor):
    def __init__(self, spec: Json) -> None:
        super().__init__(spec)
        self.rolls = enabled(spec, "calc-local")
        self.functions = [name for name in BATCH_FUNCTIONS if enabled(spec, name)]
        self.windows = windows_of(spec["state"][self.functions[0]]) if self.functions else None
        self.values = Values()
        self.batch: list[Fraction] = []
        self.skipped = self.late = 0

    def replace(self, batches: list[list[Fraction]]) -> None:
        if batches:
            self.batch, self.values = batches[-1], Values(batches[-1])

    def update(self, event: Json, time: int, is_own: bool) -> None:
        value = number(event.get(self.params["field"]))
        if isinstance(self.windows, TimeWindows):
            if self.windows.is_late(time):
                self.late += is_own
                return
            self.replace(self.windows.advance(time))
        if value is None:
            self.skipped += is_own
        elif self.functions and not self.windows:
            self.values.add(value)
            self.batch = self.values.all
        else:
            if self.rolls and is_own:
                self.values.add(value)
            if isinstance(self.windows, TimeWindows):
                self.windows.add(value, time)
            elif self.windows:
                self.replace(self.windows.add(value))

    def take(self, event: Json, time: int) -> list[Json]:
        self.update(event, time, is_own=True)
        return []

    def overhear(self, event: Json, time: int) -> None:
        if {"log-batch", "spark-batch"} & set(self.functions):
            self.update(event, time, is_own=False)

    def source(self) -> str:
        """The tests hide Spark, so the next one down serves."""
        return next((name for name in self.functions if name != "spark-batch"), "log-batch")

    def state(self) -> Json:
        batch = {"median": float(statistics.median(self.batch)),
                 "source": self.source()} if self.batch else {"median": None, "source": None}
        return {**self.values.summary(), "skipped": self.skipped, **batch,
                **({"late": self.late} if self.late else {})}


class Zscore(Stats):
    def take(self, event: Json, time: int) -> list[Json]:
        value, is_outlier = number(event.get(self.params["field"])), False
        if value is not None and len(self.values.all) > 20:
            mean, variance = self.values.moments()
            score = Fraction(self.params["score"])
            is_outlier = value > mean and (value - mean) ** 2 > score * score * variance
        super().take(event, time)
        return [{**event, "outlier": True}] if is_outlier else []


TYPES = {"threshold": Threshold, "filter": Filter, "stats": Stats, "window": Window,
         "zscore": Zscore, "fsm": Fsm, "log": Actor}


class Flow:
    def __init__(self, flow: Json) -> None:
        self.name = flow["name"]
        self.specs = {spec["name"]: spec for spec in flow["actors"]}
        self.feeders = {name: [link["from"] for link in flow.get("links", []) if link["to"] == name]
                        for name in self.specs}
        self.order = list(graphlib.TopologicalSorter(self.feeders).static_order())
        self.copies: dict[str, list[Actor]] = {}
        self.turns: dict[str, int] = {}
        # For each log, the events that each source row led to.
        self.logs: dict[str, list[list[Json]]] = {
            name: [] for name, spec in self.specs.items() if spec["type"] == "log"}

    def deliver(self, spec: Json, event: Json, time: int) -> list[Json]:
        name = f"{self.name}/{spec['name']}"
        if "group" in spec:
            if spec["group"]["by"] not in event:
                return []
            name += f"/{event[spec['group']['by']]}"
        if name not in self.copies:
            self.copies[name] = [TYPES[spec["type"]](spec) for _ in range(spec.get("copies", 1))]
        copies = self.copies[name]
        turn = self.turns[name] = (self.turns.get(name, -1) + 1) % len(copies)
        emitted = []
        for index, actor in enumerate(copies):
            if index == turn or spec.get("routing") == "broadcast":
                emitted += actor.take(event, time)
            else:
                actor.overhear(event, time)
        return emitted

    def take(self, row: Json, time: int) -> None:
        emitted: dict[str, list[Json]] = {}
        for name in self.order:
            feeders = self.feeders[name]
            events = [out for feeder in feeders for out in emitted[feeder]] if feeders else [row]
            emitted[name] = [out for event in events
                             for out in self.deliver(self.specs[name], event, time)]
            if name in self.logs:
                self.logs[name].append(events)

    def states(self) -> dict[str, Json]:
        return {f"{name}#{index}" if len(copies) > 1 else name: state
                for name, copies in self.copies.items() for index, actor in enumerate(copies)
                if (state := actor.state())}
