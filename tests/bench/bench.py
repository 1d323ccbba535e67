"""Measures Relive beside its peers. docs/performance.md describes the method."""

import argparse
import json
import os
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path

from candidate import Failure, Figures, Process, Runs, is_in_memory, started
from rows import Row, all_rows

# Rounds, and the seconds of each run.
FULL = (5, 1.5)
QUICK = (3, 0.5)
MIN_ROUNDS = 3


def positive(text: str) -> float:
    if not 0 < float(text) < 1e6:
        raise ValueError(text)
    return float(text)


def parse_arguments() -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description=__doc__,
        epilog=f"rows: {' '.join(row.name for row in all_rows(Path(), 1))}")
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help="all of them, if none is named")
    add("--quick", action="store_true", help="fewer and shorter runs of the same work; "
        f"unless named, not {' '.join(row.name for row in all_rows(Path(), 1) if row.is_long)}")
    add("--json", action="store_true", help="one JSON object a row")
    add("--rounds", type=int, help=f"runs of each candidate; {FULL[0]}, at least {MIN_ROUNDS}")
    add("--seconds", type=positive, help=f"the length of a run; {FULL[1]}")
    add("--scale", type=positive, default=1, help="multiplies the actors, messages and preload")
    add("--folder", type=Path, help="where the stores go, on a real disk; .build/bench")
    add("--slow-sync", type=positive, default=0, metavar="MS",
        help="adds this to every sync, as a slower disk would")
    add("--only", metavar="CANDIDATE", help="run one candidate alone, such as relive")
    add("--attach", metavar="COMMAND",
        help="with --only: runs beside the timed runs, such as 'perf record -g -p {pid}'")
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    options = parser.parse_intermixed_args()

    rounds, seconds = QUICK if options.quick else FULL
    options.rounds = rounds if options.rounds is None else options.rounds
    options.seconds = options.seconds or seconds
    options.folder = options.folder or options.build
    if options.rounds < MIN_ROUNDS:
        parser.error(f"a median needs at least {MIN_ROUNDS} rounds")
    if options.attach and not options.only:
        parser.error("--attach needs --only")
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")

    known = {row.name: row for row in all_rows(options.build.resolve(), options.scale)}
    names = options.rows or [name for name in known if not (options.quick and known[name].is_long)]
    for name in names:
        if name not in known:
            parser.error(f"there is no row '{name}'; there are: {' '.join(known)}")
        if options.only and options.only not in known[name].commands:
            parser.error(f"{name} has no candidate '{options.only}'; "
                         f"it has: {' '.join(known[name].commands)}")
    return options, [known[name] for name in names]


@contextmanager
def attached(command: str, pid: int) -> Iterator[None]:
    words = shlex.split(command.replace("{pid}", str(pid)))
    with subprocess.Popen(words, stdout=sys.stderr) as tool:
        try:
            yield
        finally:
            tool.send_signal(signal.SIGINT)


def take_turns(row: Row, processes: list[Process], options: argparse.Namespace) -> Runs:
    runs: Runs = {process.name: [] for process in processes}
    for number in range(options.rounds * row.slices):
        first = number % len(processes)  # so that none always goes first
        for process in processes[first:] + processes[:first]:
            runs[process.name].append(process.run(options.seconds / row.slices, row.setting))
    return runs


def measure(rows: list[Row], options: argparse.Namespace) -> list[Runs]:
    """The rows have the same commands. These prepare and check side by side, but run in turn."""
    commands = rows[0].commands
    # The pool closes last: its threads end only when the processes that they wait for have.
    with ThreadPoolExecutor(len(commands)) as pool, ExitStack() as stack:
        processes = []
        for name in [options.only] if options.only else commands:
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="store-", dir=options.folder))
            processes.append(stack.enter_context(started(name, commands[name], Path(folder))))
        list(pool.map(Process.wait_until_ready, processes))

        with ExitStack() as profiling:
            if options.attach:
                profiling.enter_context(attached(options.attach, processes[0].child.pid))
            results = [take_turns(row, processes, options) for row in rows]

        for process in processes:
            process.start_check()
        for process in processes:
            process.finish_check()
    return results


def summarise(runs: list[Figures]) -> Figures:
    """The median of each figure, and the spread of the one that is compared."""
    values = [run["value"] for run in runs]
    medians = {key: statistics.median(run[key] for run in runs) for key in runs[0]}
    return {"median": medians.pop("value"), "min": min(values), "max": max(values), **medians}


def report(row: Row, runs: Runs, options: argparse.Namespace) -> str:
    candidates = {name: summarise(figures) for name, figures in runs.items()}
    peer = ratio = None
    if not options.only:
        best = min if row.lower_is_better else max
        bars = {name: candidates[name]["median"] for name in row.peers}
        if row.limit is not None:
            bars[f"{row.limit:g} {row.unit}"] = row.limit
        peer = best(bars, key=lambda name: bars[name])
        ours, theirs = candidates[next(iter(row.commands))]["median"], bars[peer]
        ratio = theirs / ours if row.lower_is_better else ours / theirs
    more_fields, more_lines = row.describe(runs) if row.describe else ({}, [])
    if options.json:
        return json.dumps({
            "row": row.name, "ratio": ratio and round(ratio, 3), "target": row.target, "to": peer,
            "unit": row.unit, "rounds": options.rounds * row.slices,
            "seconds": options.seconds / row.slices,
            "scale": options.scale, "slow_sync_ms": options.slow_sync,
            "candidates": candidates, **more_fields})

    lines = [f"{row.name}: {row.title}"]
    width = max(10, *map(len, candidates)) + 1
    for name, figures in candidates.items():
        lines.append(f"  {name:<{width}}{figures['median']:>12,.0f} {row.unit}   "
                     f"({figures['min']:,.0f} to {figures['max']:,.0f})")
        if "p50_us" in figures:
            lines[-1] += f"   p50 {figures['p50_us']:,.0f} us, p99 {figures['p99_us']:,.0f} us"
    if ratio is not None:
        verdict = "met" if ratio >= row.target else "not met"
        lines.append(f"  {'ratio':<{width}}{ratio:>12.2f} to {peer}; "
                     f"target {row.target:g}, {verdict}")
    return "\n".join(lines + [f"  {line}" for line in more_lines]) + "\n"


def main() -> int:
    options, rows = parse_arguments()
    if is_in_memory(options.folder):
        print(f"bench: {options.folder} is in memory, where a sync costs nothing. "
              "Name a folder on a real disk with --folder.", file=sys.stderr)
        return 1
    # Held candidates cannot end by themselves, so these signals too must reach the clean-up.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)

    if options.slow_sync:
        os.environ |= {"LD_PRELOAD": str(options.build.resolve() / "tests/bench/libslow_sync.so"),
                       "SLOW_SYNC_US": str(round(options.slow_sync * 1000))}
    if not options.json:
        print(f"Medians of {options.rounds} interleaved runs of {options.seconds:g} s, "
              "with the lowest and highest.\n", flush=True)
    failed = False
    # Most of a quick row's time would go on preparing, so neighbours that can share that, do.
    for _, neighbours in groupby(rows, lambda row: row.commands if options.quick else row.name):
        group = list(neighbours)
        try:
            for row, runs in zip(group, measure(group, options)):
                print(report(row, runs, options), flush=True)
        except (Failure, OSError) as failure:
            print(f"bench: {' '.join(row.name for row in group)}: {failure}", file=sys.stderr)
            failed = True
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
