"""What the row `overload` shows beside its ratio, and the conditions that it must meet too."""

import statistics

from candidate import Runs

COUNTS = ("offered", "done", "refused", "dropped", "stored")
BOUNDED = ("1x", "2x", "10x")
# Memory swings by about this much as the queues fill and empty. Without bounds it grows by
# megabytes a second.
FLAT_KB = 512


def load_figures(runs: Runs) -> dict[str, dict[str, float]]:
    """Counts are summed, so that they still add up; the rest are medians."""
    return {name: {
        **{key: sum(run[key] for run in rounds) for key in COUNTS},
        **{key: statistics.median(run[key] for run in rounds)
           for key in ("offered_per_second", "p99_ms", "target_wait_ms", "early_kb", "late_kb")},
        "max_p99_ms": max(run["p99_ms"] for run in rounds),
        "grown_kb": statistics.median(run["late_kb"] - run["early_kb"] for run in rounds),
    } for name, rounds in runs.items() if name != "capacity"}


def broken_conditions(loads: dict[str, dict[str, float]]) -> dict[str, list[str]]:
    """For each condition, the loads that do not meet it."""
    bounded = {name: load for name, load in loads.items() if name in BOUNDED}
    return {
        "offered = done + refused + dropped": [
            name for name, load in loads.items()
            if load["offered"] != load["done"] + load["refused"] + load["dropped"]],
        "stored = done": [name for name, load in loads.items() if load["stored"] != load["done"]],
        "with bounds, p99 within twice the target wait": [
            name for name, load in bounded.items() if load["p99_ms"] > 2 * load["target_wait_ms"]],
        f"with bounds, memory flat within {FLAT_KB} KB": [
            name for name, load in bounded.items() if load["grown_kb"] > FLAT_KB],
    }


def describe(runs: Runs) -> tuple[dict[str, object], list[str]]:
    loads = load_figures(runs)
    columns = {"offered_per_second": "load/s", **{key: key for key in COUNTS}, "p99_ms": "p99 ms",
               "max_p99_ms": "highest", "target_wait_ms": "target", "early_kb": "early KB",
               "late_kb": "late KB"}
    lines = [" " * 11 + "".join(f"{title:>9}" for title in columns.values())]
    lines += [f"{name:<11}" + "".join(f"{load[key]:>9,.0f}" for key in columns)
              for name, load in loads.items()]
    broken = broken_conditions(loads)
    lines += [f"{condition}: {'not met at ' + ', '.join(names) if names else 'met'}"
              for condition, names in broken.items()]
    met = {condition: not names for condition, names in broken.items()}
    return {"loads": loads, "conditions": met}, lines
