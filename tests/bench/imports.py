"""A candidate that imports a CSV file: imports.py (RELIVE | sqlite3) ROWS. See candidate.py.

Each run is one whole import into a new store, however long that takes. Actors are picked at random
from as many as there are rows, so about 63% of that number are distinct."""

import json
import random
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from candidate import Figures, Runs

PROBE = "probe"  # an actor with as many rows in a file of any size
PROBE_ROWS = 20
READINGS = 15
MAX_ANONYMOUS_MB = 256
MAX_SLOWDOWN = 2

SQLITE_SCRIPT = """
PRAGMA journal_mode=WAL;
PRAGMA synchronous=FULL;
PRAGMA locking_mode=EXCLUSIVE;
PRAGMA cache_size=-524288;
CREATE TABLE events(account, number, time, cents, note);
CREATE INDEX by_actor ON events(account);
.import --csv --skip 1 rows.csv events
"""


def write_rows(count: int) -> None:
    chance = random.Random(1)
    probes = {count * share // PROBE_ROWS for share in range(PROBE_ROWS)}
    with open("rows.csv", "w") as file:
        file.write("account,number,time,cents,note\n")
        for number in range(count):
            account = PROBE if number in probes else int(chance.random() * count)
            file.write(f"{account},{number},2024-05-17T09:{number // 60 % 60:02}:{number % 60:02}Z,"
                       f"{chance.getrandbits(20)},card payment {chance.getrandbits(160):040x}\n")


def anonymous_kb(pid: int) -> int:
    words = Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()
    return int(words[0]) if words else 0


def timed(command: list[str], script: str = "") -> tuple[float, float]:
    """Its seconds, and its peak of anonymous memory in MB."""
    began, peak = time.perf_counter(), 0
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as child:
        assert child.stdin
        child.stdin.write(script.encode())
        child.stdin.close()
        while child.poll() is None:
            peak = max(peak, anonymous_kb(child.pid))
            time.sleep(0.005)
    if child.returncode:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - began, peak / 1024


def read(command: list[str]) -> tuple[float, list[str]]:
    """The median of its milliseconds, and its lines."""
    times = []
    for _ in range(READINGS):
        began = time.perf_counter()
        output = subprocess.check_output(command, text=True)
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times), output.splitlines()


def run_relive(program: str, count: int) -> Figures:
    seconds, memory = timed([program, "import", "run/store", "rows.csv", "--kind", "account",
                             "--actor", "account", "--time", "time"])
    status_ms, status = read([program, "status", "run/store", "--json"])
    events_ms, events = read([program, "events", "run/store", f"account/{PROBE}", "--json"])
    if json.loads(status[0])["events"] != count or len(events) != PROBE_ROWS:
        sys.exit("the store holds other events than the file")
    return {"value": count / seconds, "anonymous_mb": memory, "status_ms": status_ms,
            "events_ms": events_ms}


def run_sqlite(count: int) -> Figures:
    seconds, memory = timed(["sqlite3", "-bail", "run/store"], SQLITE_SCRIPT)
    query = f"SELECT count(*), sum(account = '{PROBE}') FROM events"
    if subprocess.check_output(["sqlite3", "run/store", query], text=True).split() != [
            f"{count}|{PROBE_ROWS}"]:
        sys.exit("the table holds other rows than the file")
    return {"value": count / seconds, "anonymous_mb": memory}


def describe_growth(runs: Runs) -> tuple[dict[str, object], list[str]]:
    if set(runs) != {"large", "small"}:
        return {}, []
    memory = max(run["anonymous_mb"] for run in runs["large"])
    conditions = {"memory": memory < MAX_ANONYMOUS_MB}
    lines = [f"anonymous memory: {memory:,.0f} MB; under {MAX_ANONYMOUS_MB}"]
    for verb in ("status", "events"):
        large, small = (statistics.median(run[f"{verb}_ms"] for run in runs[name])
                        for name in ("large", "small"))
        conditions[verb] = large <= MAX_SLOWDOWN * small
        lines.append(f"{verb}: {large:.1f} ms; within {MAX_SLOWDOWN} times {small:.1f}")
    return {"conditions": conditions}, [f"{line}, {'met' if met else 'not met'}"
                                        for line, met in zip(lines, conditions.values())]


def main() -> None:
    program, count = sys.argv[1], max(int(sys.argv[2]), PROBE_ROWS)
    write_rows(count)
    print("ready", flush=True)
    for _ in sys.stdin:
        Path("run").mkdir()
        figures = run_sqlite(count) if program == "sqlite3" else run_relive(program, count)
        shutil.rmtree("run")
        print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
