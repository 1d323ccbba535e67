"""A candidate that measures another's memory: resident.py COUNT COMMAND...

Each run starts the command afresh, since a process that has freed memory would use it again. The
figure is what one run of the command adds to its resident bytes, divided by COUNT.
"""

import json
import sys
from pathlib import Path

from candidate import Failure, started


def growth(command: list[str]) -> int:
    # If this process is killed, setpriv ends the command, which may be held and cannot notice.
    tied = ["setpriv", "--pdeathsig", "KILL", *command]
    with started(Path(command[0]).name, tied, Path()) as process:
        process.wait_until_ready()
        before = process.resident_bytes()
        process.run(0, "")
        process.settle()
        after = process.resident_bytes()
        process.start_check()
        process.finish_check()
    if after <= before:
        raise Failure(f"{process.name} did not grow: raise --scale")
    return after - before


def main(count: str, *command: str) -> None:
    print("ready", flush=True)
    for _ in sys.stdin:
        print(json.dumps({"value": round(growth(list(command)) / int(count), 1)}), flush=True)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Failure as failure:
        sys.exit(f"resident: {failure}")
