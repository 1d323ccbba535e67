"""A PostgreSQL server of one's own, for tests, the cluster's demo and the benchmark.

    with Server() as server:
        url = server.store_url()

`python3 postgres.py COMMAND...` runs a command beside one, which `Server.inherited()` and
tests/support/postgres.h find by the environment.

The server has a temporary folder, listens only on a socket in it, and does not run as root. It is
the child of a keeper, a process that takes orders through a socket pair. When that is closed, as it
is when its user is killed, the keeper stops the server and removes the folder.
"""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

# Only a hang ever waits this long.
PATIENCE_SECONDS = 180
PORT = 6543  # only names the socket
OWNER = "relive"  # a superuser, who needs no password
GUARDED, PASSWORD = "guarded", "open-sesame-7391"  # one who does
SETTINGS = {"listen_addresses": "", "port": str(PORT), "max_connections": "200",
            "shared_buffers": "32MB", "dynamic_shared_memory_type": "mmap"}
# What `pg_ctl stop -m MODE` sends.
STOP_SIGNALS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}


def find_programs() -> Path:
    """The folder of the newest of Debian's servers, or of the one on the path."""
    found = sorted(Path("/usr/lib/postgresql").glob("[0-9]*/bin/initdb"),
                   key=lambda path: float(path.parts[-3]))
    initdb = str(found[-1]) if found else shutil.which("initdb")
    if not initdb:
        raise RuntimeError("no PostgreSQL server under /usr/lib/postgresql or on PATH")
    return Path(initdb).resolve().parent


class Keeper:
    """Runs in a process of its own, and has the server as its child."""

    def __init__(self, folder: Path, settings: list[str]) -> None:
        self.folder, self.data, self.log = folder, folder / "data", folder / "log"
        self.settings = [*settings, f"unix_socket_directories={folder}"]
        self.server: subprocess.Popen[bytes] | None = None
        self.identity: dict[str, Any] = {}
        if os.geteuid() == 0:
            users = {user.pw_name: user for user in pwd.getpwall()}
            user = users.get("postgres") or users["nobody"]
            os.chown(folder, user.pw_uid, user.pw_gid)
            self.identity = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}

    def spawn(self, program: str, *words: str | Path, **options: Any) -> "subprocess.Popen[bytes]":
        with self.log.open("ab") as log:
            return subprocess.Popen([find_programs() / program, *words], cwd=self.folder,
                                    env={"PGDATA": str(self.data), "LC_ALL": "C", "TZ": "UTC"},
                                    stdout=log, stderr=log, **self.identity, **options)

    def failure(self, what: str) -> RuntimeError:
        return RuntimeError(f"{what}: {self.log.read_text(errors='replace')[-2000:]}")

    def create(self) -> None:
        if self.spawn("initdb", "--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C",
                      f"--username={OWNER}").wait():
            raise self.failure("initdb failed")
        (self.data / "pg_hba.conf").write_text(
            f"local all {GUARDED} scram-sha-256\nlocal all all trust\n")
        alone = self.spawn("postgres", "--single", "-F", "--exit_on_error=on", "postgres",
                           stdin=subprocess.PIPE)
        alone.communicate(f"CREATE ROLE {GUARDED} LOGIN SUPERUSER PASSWORD '{PASSWORD}'\n".encode())
        if alone.returncode:
            raise self.failure("a role could not be made")

    def is_ready(self, server: "subprocess.Popen[bytes]") -> bool:
        try:
            lines = (self.data / "postmaster.pid").read_text().split("\n")
        except FileNotFoundError:
            return False
        return lines[0] == str(server.pid) and len(lines) > 7 and lines[7].strip() == "ready"

    def start(self) -> None:
        if self.server:
            return
        self.server = self.spawn("postgres", *(f"--{setting}" for setting in self.settings))
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not self.is_ready(self.server):
            if self.server.poll() is not None or time.monotonic() > deadline:
                raise self.failure("the server did not start")
            time.sleep(0.01)

    def stop(self, mode: str) -> None:
        if self.server:
            self.server.send_signal(STOP_SIGNALS[mode])
            self.server.send_signal(signal.SIGCONT)
            self.server.wait()
            self.server = None

    def serve(self, channel: socket.socket) -> None:
        """An order is a line. Its answer is an empty line, or what went wrong."""
        for line in channel.makefile():
            order, *words = line.split()
            answer = ""
            try:
                getattr(self, order)(*words)
            except (RuntimeError, OSError) as error:
                answer = str(error).replace("\n", " | ")
            channel.sendall(f"{answer}\n".encode())


def keep(parent: str, settings: list[str]) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    channel = socket.socket(fileno=0)
    folder = Path(tempfile.mkdtemp(prefix="relive-pg-", dir=parent))
    try:
        keeper = Keeper(folder, settings)
        try:
            channel.sendall(f"{folder}\n".encode())
            keeper.serve(channel)
        except ConnectionError:
            pass
        finally:
            keeper.stop("immediate")
    finally:
        shutil.rmtree(folder)


def can_hold_server(folder: Path) -> bool:
    """Not if a socket's path would be too long there, or the server's user is kept out."""
    is_open = all(path.stat().st_mode & 0o001 for path in (folder, *folder.parents))
    fits = len(bytes(folder)) < 60 and "," not in str(folder)
    return fits and (is_open or os.geteuid() != 0)


def usual_parent() -> Path:
    wanted = Path(tempfile.gettempdir()).resolve()
    return wanted if can_hold_server(wanted) else Path("/tmp")


class Server:
    """Runs from its making until `close`. Its own process forgets the PG* variables."""

    def __init__(self, settings: Mapping[str, str] | None = None,
                 parent: Path | None = None) -> None:
        for name in [name for name in os.environ if name.startswith("PG")]:
            del os.environ[name]
        words = [f"{name}={value}" for name, value in {**SETTINGS, **(settings or {})}.items()]
        self.channel, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, it outlives a signal to our whole group.
            self.keeper: subprocess.Popen[bytes] | None = subprocess.Popen(
                [sys.executable, __file__, "--keep", parent or usual_parent(), *words],
                stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True)
        try:
            self.folder = Path(self.answer())
            self.order("create")
            self.start()
        except BaseException:
            self.close()
            raise

    @classmethod
    def inherited(cls) -> "Server":
        """The server of the wrapper that this program runs under. Closing leaves it running."""
        server = cls.__new__(cls)
        server.keeper = None
        server.folder = Path(os.environ["RELIVE_TEST_POSTGRES_FOLDER"])
        descriptor = int(os.environ["RELIVE_TEST_POSTGRES_KEEPER"])
        server.channel = socket.socket(fileno=os.dup(descriptor))
        return server

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.keeper:
            self.channel.shutdown(socket.SHUT_WR)
            self.keeper.wait()
            self.keeper = None
        self.channel.close()

    def answer(self) -> str:
        with self.channel.makefile() as lines:
            line = lines.readline()
        if not line:
            raise RuntimeError("the server's keeper has ended")
        return line.removesuffix("\n")

    def order(self, line: str) -> None:
        self.channel.sendall(f"{line}\n".encode())
        if failure := self.answer():
            raise RuntimeError(failure)

    def start(self) -> None:
        """Returns once it takes connections, after any recovery."""
        self.order("start")

    def stop(self, mode: str = "immediate") -> None:
        self.order(f"stop {mode}")

    def restart(self, mode: str = "immediate") -> None:
        self.stop(mode)
        self.start()

    def url_as(self, user: str) -> str:
        """`user` may be "name:password". The URL has a query, so more can follow an `&`."""
        return f"postgresql://{user}@/postgres?host={quote(str(self.folder))}&port={PORT}"

    @property
    def url(self) -> str:
        return self.url_as(OWNER)

    @property
    def password_url(self) -> str:
        return self.url_as(f"{GUARDED}:{PASSWORD}")

    def store_url(self, schema: str | None = None, lease_ms: int = 60_000) -> str:
        """Of a store that does not exist yet, unless a schema is named."""
        schema = schema or f"test_{uuid.uuid4().hex[:12]}"
        return f"{self.url}&relive_schema={quote(schema)}&relive_lease_ms={lease_ms}"

    def sql(self, text: str, schema: str | None = None) -> list[list[str]]:
        """The rows that the statements give, as text."""
        path = f'SET search_path TO "{schema}";' if schema else ""
        ended = subprocess.run(
            [find_programs() / "psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only",
             "--field-separator=\x1f", "--record-separator-zero", "--set=ON_ERROR_STOP=1",
             self.url], input=path + text, capture_output=True, text=True,
            timeout=PATIENCE_SECONDS, env={"LC_ALL": "C", "PGCLIENTENCODING": "UTF8"})
        if ended.returncode:
            raise RuntimeError(ended.stderr)
        return [row.split("\x1f") for row in ended.stdout.split("\0")[:-1]]

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")


def wrap(command: list[str]) -> int:
    with Server() as server:
        keeper = server.channel.fileno()
        code = subprocess.run(command, pass_fds=[keeper], env={
            **os.environ,
            "RELIVE_TEST_POSTGRES": server.url,
            "RELIVE_TEST_POSTGRES_PASSWORD_URL": server.password_url,
            "RELIVE_TEST_POSTGRES_FOLDER": str(server.folder),
            "RELIVE_TEST_POSTGRES_KEEPER": str(keeper),
        }).returncode
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: postgres.py COMMAND...")
    if sys.argv[1] == "--keep":
        keep(sys.argv[2], sys.argv[3:])
    else:
        sys.exit(wrap(sys.argv[1:]))
