"""Commands whose output nobody takes, and clients of the control socket that fall silent."""

import fcntl
import socket
import struct
import subprocess
import termios
import time
from pathlib import Path

from command import BANK, PATIENCE_SECONDS, Running, StoreTest, deposit, relive

NO_TRANSACTION = 2**64 - 1


def frame(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body) + 1) + kind + body


def take_all(client: socket.socket) -> bytes:
    return b"".join(iter(lambda: client.recv(1 << 16), b""))


class Stalls(StoreTest):
    def await_full_pipe(self, reader: Running) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and reader.process.poll() is None:
            (waiting,) = struct.unpack("i", fcntl.ioctl(reader.output, termios.FIONREAD, b"1234"))
            state = Path(f"/proc/{reader.process.pid}/stat").read_text().rsplit(") ")[1][0]
            if waiting and state == "S":
                return
            time.sleep(0.01)
        self.fail("it never filled its pipe")

    def transactions_of(self, reader: Running) -> list[int]:
        """From LMDB's table of readers: a header of 128 bytes, then slots of 64."""
        (table,) = self.store.glob("gen-*/lock.mdb")
        slots = struct.iter_unpack("Qi52x", table.read_bytes()[128:])
        return [number for number, process in slots if process == reader.process.pid]

    def test_a_verb_that_waits_on_a_full_pipe_holds_no_pages(self) -> None:
        self.make_steady_bank(0)
        self.send(deposit(f"{number:0200}", 1) for number in range(700))
        owner = self.start_send()
        owner.ask(deposit(1, 1))
        for verb, *words in (["events", "--follow", "--json"], ["export"], ["actors", "--json"],
                             ["state", "--plugin", BANK, "--json"]):
            with self.subTest(verb):
                reader = Running(self, verb, self.store, *words)
                self.await_full_pipe(reader)
                self.assertLessEqual(set(self.transactions_of(reader)), {NO_TRANSACTION})
                self.assertEqual(owner.ask(deposit(1, 1))["status"], "ok")
                reader.dispose()
        owner.finish()

    def connect(self, data: bytes) -> socket.socket:
        client = socket.socket(socket.AF_UNIX)
        self.addCleanup(client.close)
        client.connect(str(self.store / "control.sock"))
        client.settimeout(PATIENCE_SECONDS)
        client.sendall(data)
        return client

    def test_a_socket_that_outlives_its_owner_in_a_child_is_not_waited_on(self) -> None:
        self.make_steady_bank(0)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.store / "control.sock"))
            # The process that calls `listen` is the one that a client is told of.
            subprocess.run(["true"], preexec_fn=listener.listen, check=True)
            self.assertIn("no live owner", relive("metrics", self.store, code=1).err)

    def test_silent_clients_are_dropped_and_their_work_is_not_done(self) -> None:
        self.make_steady_bank(20)
        owner = self.start_send()
        owner.ask(deposit(1, 1))
        # Of all actors, with no bounds, taking snapshots, and with an archive to be confirmed.
        trim = frame(b"q", b"\1\5trim\0" + b"\1\0" + b"\0\0\0\0" + b"\1\1\0")
        silent, halting, unconfirming = map(self.connect, (b"", trim[:-1], trim))
        for client in (silent, halting):
            self.assertIn(b"no proper request", take_all(client))
        self.assertEqual(owner.ask(deposit("other", 1))["status"], "ok")
        self.assertIn(b"took no output for 30 seconds", take_all(unconfirming))
        self.assertEqual(len(self.rows("events")), 22)
        self.row("compact")
        owner.finish()
        print("# summary: 3 clients dropped")
