"""A candidate that reads a CSV file: flows.py RELIVE (import | FUNCTION) ROWS. See candidate.py.

Each run takes the whole file into a new store. The flow is a threshold that feeds a grouped stats,
whose state comes from FUNCTION. A batch function has all events so far as its batch, where a cost
that grows with the history would show; FUNCTION:sliding gives it a sliding window."""

import json
import math
import random
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from candidate import Figures, Runs
from imports import timed

SENSORS = 100
THRESHOLD = 10
WINDOW, SLIDE = 100, 10
FUNCTIONS = ("calc-local", "collect-local", "log-batch",
             "collect-local:sliding", "log-batch:sliding")
MAX_GROWTH = 12


def write_rows(count: int) -> list[float]:
    """Gives the values of sensor 0 that pass the threshold."""
    chance = random.Random(1)
    passed = []
    with open("rows.csv", "w") as file:
        file.write("sensor,number,time,value,note\n")
        for number in range(count):
            sensor, value = chance.randrange(SENSORS), chance.randrange(10_000) / 100
            if number == 0:
                sensor, value = 0, THRESHOLD
            if sensor == 0 and value >= THRESHOLD:
                passed.append(value)
            file.write(f"{sensor},{number},2024-05-17T09:{number // 60 % 60:02}:{number % 60:02}Z,"
                       f"{value},loop reading {chance.getrandbits(160):040x}\n")
    return passed


def write_flow(function: str) -> None:
    name, _, sliding = function.partition(":")
    update = {"update": {"sliding-window": {"size": WINDOW, "slide": SLIDE}}}
    Path("flow.json").write_text(json.dumps({
        "name": "road",
        "actors": [
            {"name": "moving", "type": "threshold",
             "params": {"key": "value", "threshold": THRESHOLD}},
            {"name": "speed", "type": "stats", "params": {"field": "value"},
             "group": {"by": "sensor"}, "state": {name: update if sliding else True}}],
        "links": [{"from": "moving", "to": "speed"}]}))


def run_flow(program: str, function: str, values: list[float]) -> tuple[float, float]:
    figures = timed([program, "run", "run/store", "flow.json", "rows.csv", "--time", "time"])
    state = json.loads(subprocess.check_output(
        [program, "state", "run/store", "road/speed/0", "--json"]))["state"]
    if ":" in function and len(values) >= WINDOW:
        values = values[(len(values) - WINDOW) // SLIDE * SLIDE:]
    if state["count"] != len(values) or not math.isclose(state["avg"], statistics.fmean(values)):
        sys.exit("the state is not that of the file")
    return figures


def run_once(program: str, function: str, count: int, values: list[float]) -> Figures:
    if function == "import":
        seconds, memory = timed([program, "import", "run/store", "rows.csv", "--actor", "sensor",
                                 "--time", "time"])
    else:
        seconds, memory = run_flow(program, function, values)
    return {"value": count / seconds, "seconds": seconds, "anonymous_mb": memory}


def describe_growth(runs: Runs) -> tuple[dict[str, object], list[str]]:
    seconds = {name: statistics.median(run["seconds"] for run in runs[name]) for name in runs}
    growth = {name: seconds[name] / seconds[f"{name}/10"] for name in FUNCTIONS
              if name in seconds and f"{name}/10" in seconds}
    conditions = {name: times <= MAX_GROWTH for name, times in growth.items()}
    return {"conditions": conditions, "growth": growth}, [
        f"{name}: {times:.1f} times as long; at most {MAX_GROWTH}, "
        f"{'met' if conditions[name] else 'not met'}" for name, times in growth.items()]


def main() -> None:
    program, function, count = sys.argv[1], sys.argv[2], int(sys.argv[3])
    values = write_rows(count)
    write_flow(function)
    print("ready", flush=True)
    for _ in sys.stdin:
        Path("run").mkdir()
        figures = run_once(program, function, count, values)
        shutil.rmtree("run")
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
