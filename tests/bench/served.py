"""Runs a candidate beside a PostgreSQL server of its own: served.py PROGRAM ARGUMENT...

The server's URL comes before the arguments. The program takes this process's place, and the server
goes when it ends.
"""

import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "support"))
from candidate import is_in_memory  # noqa: E402 (it stands after the path, as the next must)
from postgres import Server, can_hold_server  # noqa: E402

# The tables stay in memory, and no checkpoint falls into a run.
TUNING = {"shared_buffers": "2GB", "wal_buffers": "64MB", "min_wal_size": "1GB",
          "max_wal_size": "16GB", "checkpoint_timeout": "1h", "synchronous_commit": "on"}


def main(program: str, *arguments: str) -> None:
    places = [place for place in (Path.cwd().parent, Path("/var/tmp"))
              if can_hold_server(place) and not is_in_memory(place)]
    if not places:
        sys.exit("bench: the server needs a folder on a real disk that its user can enter, and "
                 "whose path is short enough for a socket; name one with --folder")
    server = Server(TUNING, places[0])
    os.set_inheritable(server.channel.fileno(), True)
    os.execv(program, [program, server.url, *arguments])


if __name__ == "__main__":
    main(*sys.argv[1:])
