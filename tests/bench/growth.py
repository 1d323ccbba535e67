"""What the row `sustained` shows beside its ratio, and the conditions that it must meet too."""

import statistics

from candidate import Runs

MAX_GROWTH = 1.5
MAX_STALL_MS = 50
OPERATIONS = ("write", "wake", "read")
# What is 10 times as many in the first store as in the second.
PAIRS = {"events": ("large", "short"), "actors": ("short", "few")}


def describe(runs: Runs) -> tuple[dict[str, object], list[str]]:
    conditions: dict[str, bool] = {}
    fields: dict[str, object] = {"conditions": conditions}
    lines = []

    def judge(name: str, met: bool, figures: str) -> None:
        conditions[name] = met
        lines.append(f"{name}: {figures}, {'met' if met else 'not met'}")

    if "large" in runs:
        load = runs["large"][0]
        tenths = [load[f"tenth_{number}"] for number in range(1, 11)]
        fields |= {"tenths": tenths, "stall_ms": load["stall_ms"], "sync_ms": load["sync_ms"]}
        lines.append("thousands of events/s in each tenth of the load: "
                     + " ".join(f"{rate / 1000:,.0f}" for rate in tenths))
        judge("last tenth", tenths[0] <= MAX_GROWTH * tenths[-1],
              f"{tenths[0] / tenths[-1]:.2f} times the cost of the first; at most {MAX_GROWTH}")
        judge("longest stall", load["stall_ms"] <= MAX_STALL_MS,
              f"{load['stall_ms']:.1f} ms, beside the disk's worst sync of "
              f"{load['sync_ms']:.1f}; at most {MAX_STALL_MS}")

    growth = {}
    for what, pair in PAIRS.items():
        for operation in OPERATIONS if set(pair) <= set(runs) else ():
            more, fewer = (statistics.median(run[f"{operation}_us"] for run in runs[store])
                           for store in pair)
            name = f"{operation} at 10 times the {what}"
            growth[name] = more / fewer
            judge(name, more <= MAX_GROWTH * fewer,
                  f"{more:.1f} us, {more / fewer:.2f} times {fewer:.1f}; at most {MAX_GROWTH}")
    return fields | {"growth": growth}, lines
